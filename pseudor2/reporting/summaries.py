"""`summary`: statsmodels' own summary, with the fit statistics appended."""

from typing import Any

import numpy as np

from ..core.model import Model
from ..inference import lineup
from ..inference.lineup import Names
from ..measures.statistics import FitStats, format_interval, format_measure
from ..tables import Section, Table, format_number, format_p
from . import cells
from .comparison import COMPARED
from .estimates import Estimate, cautions, describe, estimates_of, statistic_name
from .labels import Labels

_THRESHOLDS = (
    "Among its coefficients, statsmodels lists the first cut-point and then the logarithms of "
    "the gaps. Report the table of cut-points instead."
)
_DESIGN = (
    "The errors and the likelihood that statsmodels lists do not treat the weights as sampling "
    "weights. Report the design-based errors instead."
)


def summary(
    result: Any,
    *,
    measures: Names = None,
    base: Any = None,
    ddof: int = 0,
    ci: float | None = None,
    cluster: Any = None,
    draws: int | None = None,
    rng: Any = None,
    digits: int = 4,
    **options: Any,
) -> Any:
    """Return statsmodels' summary of a fit, with the fit statistics and their notes appended.

    The result is a statsmodels ``Summary``, with `as_text`, `as_html`, `as_latex` and `as_csv`.
    An ordinal model also gets its true cut-points, a fit with sampling weights its design-based
    errors, and a model that has no summary of its own its coefficients.

    Parameters
    ----------
    measures, base, ddof, ci, cluster, draws, rng
        As in `fitstat`; the default measures are a selection.
    digits
        The decimals of the appended figures.
    **options
        Passed to the result's own ``summary``: `alpha`, `title`, `yname`, `xname`.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> data = sm.datasets.spector.load_pandas()
    >>> result = sm.Logit(data.endog, sm.add_constant(data.exog)).fit(disp=0)
    >>> summary(result, measures="tjur").as_csv().splitlines()[-1].replace(" ", "")
    'TjurR²,0.4286'
    """
    from .statsmodels_summaries import FitSummary, own_summary

    models = lineup.models_of({"": result}, base=base)
    model = models[""]
    chosen, found = lineup.measure_all(
        models, measures, COMPARED, ddof=ddof, ci=ci, cluster=cluster, draws=draws, rng=rng
    )
    stats = found[""]

    original = own_summary(result, options)
    level = 1 - options.get("alpha", 0.05)
    estimates = estimates_of(model, level)
    notes = lineup.remarks(stats, chosen, cautions(model))
    title = options.get("title") or describe(model, Labels()).rstrip(".")
    if original is not None and model.sample.sampling and model.reported is None:
        title = "Estimates with design-based errors"
        notes.insert(0, _DESIGN)
    elif original is not None:
        estimates, title = [e for e in estimates if e.kind == "cut"], "Cut-points"
        if estimates:
            notes.insert(0, _THRESHOLDS)
    tables = [_estimates(model, estimates, title, level, digits)] if estimates else []
    tables.append(_statistics(stats, [measure.name for measure in chosen], digits))
    return FitSummary.of(original, tables, notes)


def _estimates(
    model: Model, estimates: list[Estimate], title: str, level: float, digits: int
) -> Table:
    rows = []
    for e in estimates:
        se, lower, upper = (
            format_number(value, digits, keep_small=True) for value in (e.se, e.lower, e.upper)
        )
        test = [format_number(e.statistic, 3), format_p(e.p)]
        label = e.term if e.equation is None else f"{e.equation}: {e.term}"
        test = test if e.kind == "coefficient" else ["", ""]
        rows.append([label, cells.estimate(e, (), digits), se, *test, lower, upper])
    letter = statistic_name(model)
    tail = (1 - level) / 2
    columns = ["", "coef", "std err", letter, f"P>|{letter}|", f"[{tail:g}", f"{1 - tail:g}]"]
    used = [j for j in range(len(columns)) if any(row[j] for row in rows)]
    return Table([columns[j] for j in used], [[row[j] for j in used] for row in rows], title)


def _statistics(stats: FitStats, shown: list[str], digits: int) -> Table:
    ranged = any(not np.isnan(entry.lower) for entry in stats.entries)
    rows: list[list[str] | Section] = []
    for e in (entry for entry in stats.entries if entry.measure in shown):
        label = stats.labels[e.measure][0]
        if e.equation is not None:
            label += f": {lineup.contrast(e.equation, stats.base)}"
        row = [label, format_measure(e.measure, e.estimate, digits)]
        rows.append([*row, format_interval(e.lower, e.upper, digits)] if ranged else row)
    columns = ["", "value"]
    if ranged:
        columns.append(f"{100 * (stats.level or 0.95):g}% interval")
    return Table(columns, rows, "Fit statistics")
