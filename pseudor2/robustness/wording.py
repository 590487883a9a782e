"""What a result says in words: what was run, what was left out, and the verdicts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.problem import Problem
from ..errors import listing
from .estimates import Run
from .fitter import Method, Status
from .pool import Pool
from .tally import Tally


def title(problem: Problem) -> str:
    """Name the model. `fit` would give a 0/1 outcome a logit, so least squares is spelled out."""
    if is_linear_probability(problem):
        return "Extreme bounds: least squares on a 0/1 outcome (linear probability, not a logit)"
    return f"Extreme bounds: {problem.family.title.lower()}"


def is_linear_probability(problem: Problem) -> bool:
    return problem.family.least_squares and bool(np.isin(problem.sample.y, (0, 1)).all())


def describe(pool: Pool, method: Method, run: Run, n_focus: int, gapped: bool) -> tuple[str, ...]:
    problem, space = pool.problem, run.estimator.space
    coding = problem.family.describe(problem.categories)
    outcome = f"Outcome: {problem.outcome} ({coding})" if coding else f"Outcome: {problem.outcome}"
    rows = f"{'up to ' if gapped else ''}{problem.sample.size[0]:,.10g} observations"
    rows += f", {problem.weight_type} weights" if problem.weight_type else ""
    *fewer, most = (str(size) for size, count in space.counts.items() if count)
    sizes = f"{', '.join(fewer)} or {most}" if fewer else most
    sampled = "" if run.drawn is None else f" drawn at random from {space.total:,}"
    errors = method.variance.describe()
    if np.isfinite(method.variance.df):
        errors += ", with t limits"
    return (
        f"{outcome}; {rows}",
        f"Specifications: {run.total:,}{sampled}, each with {'a' if n_focus > 1 else 'the'} focus "
        f"term and {sizes} of {len(pool.widths) - 1} controls",
        f"Weights: {method.weighting.label}; standard errors: {errors}",
    )


def lost_rows(pool: Pool, common: bool) -> list[str]:
    """How many rows missing values cost, and which variables are to blame."""
    if pool.missing.empty:
        return []
    counts = [f"{name!r} misses {rows:,}" for name, rows, _ in pool.missing.to_numpy()]
    blame = ", ".join(counts[:6])
    if len(counts) > 6:
        blame += f" and {len(counts) - 6} more have gaps"
    source = pool.problem.source
    n_lost = source.n_given - len(np.unique(source.positions)) - sum(pool.certain.values())
    lost = f"{n_lost:,} of {source.n_given:,} rows"
    if common:
        return [f"To keep one common sample, {lost} were left out: {blame}."]
    return [f"Each specification uses its own complete rows, so samples can differ: {blame}."]


def certain_rows(pool: Pool) -> list[str]:
    return [
        f"{count:,} rows were left out because the outcome is constant in their level of {name!r}, "
        "so that they say nothing about the other terms."
        for name, count in pool.certain.items()
    ]


def doubts(tally: Tally, terms: Sequence[str], method: Method) -> list[str]:
    """Count the specifications that were not averaged in, and name the terms they tend to hold."""
    separated = "separated, and only the infinite estimates were left out"
    if method.family.least_squares:
        separated = "left out (a perfect fit)"
    elif method.weighting.needs_finite:
        separated = "left out (separated, so that this weight is undefined)"
    causes = {
        Status.COLLINEAR: "left out (collinear)",
        Status.SEPARATED: separated,
        Status.FAILED: "left out (no maximum was reached, or their rows were too few)",
    }
    found = []
    for status, cause in causes.items():
        count, held = tally.by_status[status], tally.by_term[status]
        if count:
            order = np.argsort(-held, kind="stable")
            usual = listing((terms[t] for t in order if 2 * held[t] > held.max()), 6)
            found.append(
                f"{count:,} of {tally.by_status.sum():,} specifications "
                f"{'was' if count == 1 else 'were'} {cause}; "
                f"the commonest terms there are {usual}."
            )
    return found


def caveats(problem: Problem, tally: Tally, run: Run, max_vif: float | None) -> list[str]:
    found = []
    if is_linear_probability(problem):
        found.append(
            "Coefficients are changes in probability. For logits, use "
            "pr.extreme_bounds(..., family='logit')."
        )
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
        return f"robustly {sign}{' in the sample' if sampled else ''}"
    if np.isnan(row.cdf0_generic):
        return "fragile by the bounds; every weight is zero"
    if max(row.cdf0_generic, 1 - row.cdf0_generic) >= level:
        return f"{'negative' if row.cdf0_generic > 0.5 else 'positive'} by CDF(0) only"
    return "fragile"
