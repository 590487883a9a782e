"""The printed table of a mixture."""

from typing import Any

import numpy as np
import pandas as pd

from ..core.coefficients import coefficient_rows
from ..tables import Table, format_number


def mixture_table(mix: Any, digits: int) -> Table:
    """A `Mixture`'s shares, then each theory's coefficients, then the mixing equations."""
    shares = mix.share_intervals().rename(columns={"theory": "term"})
    shares = shares.assign(equation="Population shares", kind="share")
    frame = pd.concat([shares, mix.to_frame()], ignore_index=True)
    rows = coefficient_rows(frame, digits, tests=mix.run is None)
    lead, notes = list(mix.describe()), list(mix.notes)
    if mix.run is None:
        statistic = "z" if np.isinf(mix.df) else "t"
        header = ["", "Estimate", "Std. error", statistic, "p", "95% interval"]
        lead.append(f"The maximum was reached by {mix.n_best} of {mix.n_starts} starts")
        if "counted" not in mix.lacks:
            lead.insert(-1, f"Log-likelihood: {format_number(mix.loglik, digits)}")
    else:
        header = ["", "Posterior mean", "Std. dev.", "95% interval"]
        lead.append(
            f"{len(mix.draws):,} draws; at least {mix.run.ess.min():,.0f} effective, "
            f"R-hat at most {mix.run.rhat.max():.3f}"
        )
    if not mix.variance.trusts_model:
        notes.insert(0, f"Standard errors: {mix.variance.describe()}.")
    title = mix.title
    if mix.doubt:
        title, header = f"{title}: not to be trusted, see below", header[:2]
        rows = [row[:2] if isinstance(row, list) else row for row in rows]
    return Table(header, rows, title=title, lead=lead, notes=notes)
