"""What a result says in words: what was run, what was left out, and the verdicts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import listing
from .design import Design
from .estimates import Run
from .fitter import Method, Status
from .tally import Tally


def describe(
    design: Design, method: Method, run: Run, n_focus: int, cluster: Any, gapped: bool
) -> tuple[str, ...]:
    problem, space = design.problem, run.estimator.space
    names = [str(category) for category in problem.categories]
    outcome = f"Outcome: {problem.outcome}"
    if names:
        binary = problem.family.name == "binary"
        outcome += f" (event: {names[1]})" if binary else f" ({' < '.join(names)})"
    rows = f"{'up to ' * gapped}{problem.sample.size[0]:,.10g} observations"
    rows += f", {problem.weight_type} weights" if problem.weight_type else ""
    *fewer, most = (str(size) for size, count in space.counts.items() if count)
    sizes = f"{', '.join(fewer)} or {most}" if fewer else most
    sampled = "" if run.drawn is None else f" drawn at random from {space.total:,}"
    errors = f"clustered by {cluster}" if isinstance(cluster, str) else method.cov_type
    return (
        f"{outcome}; {rows}",
        f"Specifications: {run.total:,}{sampled}, each with {'a' if n_focus > 1 else 'the'} focus "
        f"term and {sizes} of {len(design.widths) - 1} controls",
        f"Weights: {method.weighting.label}; standard errors: {errors}",
    )


def lost_rows(design: Design, common: bool) -> list[str]:
    """How many rows missing values cost, and which variables are to blame."""
    if design.missing.empty:
        return []
    counts = [f"{name!r} misses {rows:,}" for name, rows, _ in design.missing.to_numpy()]
    blame = ", ".join(counts[:6]) + (f" and {len(counts) - 6} more have gaps" * (len(counts) > 6))
    source = design.problem.source
    lost = f"{source.n_given - len(np.unique(source.positions)):,} of {source.n_given:,} rows"
    if common:
        return [f"To keep one common sample, {lost} were left out: {blame}."]
    return [f"Each specification uses its own complete rows, so samples can differ: {blame}."]


def doubts(tally: Tally, terms: Sequence[str], family: str) -> list[str]:
    """Count the specifications that were not averaged in, and name the terms they tend to hold."""
    causes = {
        Status.COLLINEAR: "collinear",
        Status.SEPARATED: "a perfect fit" if family == "linear" else "separated",
        Status.FAILED: "no maximum was reached, or their rows were too few",
    }
    found = []
    for status, cause in causes.items():
        count, held = tally.by_status[status], tally.by_term[status]
        if count:
            order = np.argsort(-held, kind="stable")
            usual = listing((terms[t] for t in order if 2 * held[t] > held.max()), 6)
            found.append(
                f"{count:,} of {tally.by_status.sum():,} specifications "
                f"{'was' if count == 1 else 'were'} left out ({cause}); "
                f"the commonest terms there are {usual}."
            )
    return found


def caveats(tally: Tally, run: Run, max_vif: float | None) -> list[str]:
    found = []
    over = tally.statistics()["n_over_vif"].sum()
    if over:
        found.append(
            f"Estimates left out for a variance inflation factor above {max_vif:g}: {over:,}."
        )
    if run.drawn is not None:
        found.append("A sample can miss the extremes: the whole space's bounds may be wider.")
    return found


def verdict(row: Any, level: float, sampled: bool) -> str:
    """Judge one row of the statistics by Leamer's test, and failing that by Sala-i-Martin's."""
    if not row.n_used:
        return "no usable estimate" if row.n_models else "in no specification"
    if row.leamer_robust:
        sign = "positive" if row.leamer_lower > 0 else "negative"
        return f"robustly {sign}{' in the sample' * sampled}"
    if np.isnan(row.cdf0_generic):
        return "fragile by the bounds; every weight is zero"
    if max(row.cdf0_generic, 1 - row.cdf0_generic) >= level:
        return f"{'negative' if row.cdf0_generic > 0.5 else 'positive'} by CDF(0) only"
    return "fragile"
