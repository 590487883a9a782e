"""From a formula with group terms to a checked hierarchy."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from ..core.basis import Columns
from ..core.design import Design
from ..core.frames import as_frame
from ..core.problem import Problem
from ..core.weights import check_declared, is_whole
from ..errors import DataError, ModelError, OptionError, listing, warn
from ..models.formula import parse
from ..models.preparation import prepare
from .grouping import Grouping
from .hierarchy import Hierarchy
from .terms import split_formula

MOST_VARYING = 6
MOST_TERMS = 8
MOST_COLUMNS = 2500
MOST_CELLS = 500_000_000
MOST_OBSERVATIONS = 20_000_000
_NO_SAMPLING = "Sampling weights need a weight at each level; use pr.fit(..., cluster=) for those."


def build_hierarchy(
    formula: str, data: Any, context: Mapping[str, Any] | None = None, **options: Any
) -> Hierarchy:
    """Build every part of a formula on the same complete rows. `options` go to `prepare`."""
    fixed, terms = split_formula(formula)
    if len(terms) > MOST_TERMS:
        raise ModelError(
            f"The formula has {len(terms)} group terms, past the limit of {MOST_TERMS}."
        )
    frame, left = as_frame(data), fixed.partition("~")[0]
    formulas = [fixed, *(f"{left}~ {term.varying}" for term in terms)]
    shared = [name for term in terms for name in term.columns]
    shared += [name for text in formulas for name in parse(text, frame.columns).variables]
    declared = options.get("weight_type")
    options |= {"context": context, "also": shared, "weight_type": declared or "frequency"}
    problem = prepare(fixed, frame, **options)
    check_declared(declared, problem.weight_type)
    if options.get("weights") is not None and declared is None:
        _check_meaning(problem, shares=len(parse(fixed, frame.columns).outcomes) == 1)
    problem, groupings = counted_out(problem), []
    for term, text in zip(terms, formulas[1:], strict=True):
        Z, source = np.ones((1, problem.sample.n_rows)), None
        if term.varying != "1":
            second = counted_out(prepare(text, frame, **_with_intercept(problem, options)))
            Z, source = second.sample.design.dense()[0], second.source
            if not np.array_equal(source.positions, problem.source.positions):
                raise DataError(
                    "A transformation leaves the fixed and the varying terms with different rows. "
                    "Drop the rows where it has no value."
                )
        groupings.append(Grouping.of(term.columns, problem.source, Z, source))
    return Hierarchy(problem, tuple(groupings))


def _with_intercept(problem: Problem, options: dict[str, Any]) -> dict[str, Any]:
    """Options under which the varying terms keep the intercept that cut-points would replace."""
    if problem.family.has_intercept:
        return options
    return options | {"family": "multinomial", "link": None}


def _check_meaning(problem: Problem, *, shares: bool) -> None:
    """Refuse weights of unstated meaning, unless they are the trials behind proportions."""
    weights, positions = problem.sample.row_weights, problem.source.positions
    trials = shares and len(np.unique(positions)) < len(positions)
    if is_whole(weights) and weights.max() > 1 and not trials:
        raise OptionError(
            "Say what the weights mean: pass weight_type='frequency' if each row stands for that "
            f"many observations. {_NO_SAMPLING}"
        )


def counted_out(problem: Problem) -> Problem:
    """Repeat each row as often as its frequency weight or its trials say."""
    weights = problem.sample.weights
    if weights is None:
        return problem
    if problem.weight_type == "sampling" or not is_whole(weights):
        raise ModelError(
            f"Multilevel models take whole-number frequency weights only. {_NO_SAMPLING}"
        )
    if weights.sum() > MOST_OBSERVATIONS:
        raise DataError(
            f"The weights or trials add up to {weights.sum():,.0f} observations, past the limit "
            f"of {MOST_OBSERVATIONS:,}. Are they population weights? Use pr.fit for those."
        )
    problem = problem.keep(np.repeat(np.arange(weights.size), np.rint(weights[0]).astype(int)))
    return replace(problem, sample=replace(problem.sample, weights=None))


def check_hierarchy(hierarchy: Hierarchy) -> None:
    """Refuse a model that the rows cannot support."""
    problem, n = hierarchy.problem, len(hierarchy.y)
    problem.check_categories()
    if (p := len(problem.columns)) > MOST_COLUMNS or p * n > MOST_CELLS:
        raise DataError(
            f"The model has {p:,} coefficients and {n:,} rows, past the limit of {MOST_COLUMNS:,} "
            f"coefficients or {MOST_CELLS:,} cells. Is an identifier or a measurement being "
            "treated as a factor? A factor of many levels can be a group term, (1 | g)."
        )
    if not len(hierarchy.shown):
        raise DataError("The model has no intercept and no predictors. Add 1 to the formula.")
    if hierarchy.linear:
        X = np.vstack([np.ones(n), hierarchy.X, hierarchy.response - hierarchy.response.mean()])
        if len(X) - 1 in _aliased(X):
            raise DataError(
                f"The predictors give {problem.outcome!r} exactly, or it is constant, so no "
                "error is left to model."
            )
    for grouping in hierarchy.groupings:
        _check_grouping(hierarchy, grouping)
    for a, b in combinations(hierarchy.groupings, 2):
        if a.same_groups(b) and len(_aliased(np.vstack([a.Z, b.Z]))):
            raise ModelError(
                f"The terms for {a.name!r} and {b.name!r} let the same effects vary between the "
                "same groups, so their spreads cannot be told apart. Drop one of them."
            )
    for grouping in hierarchy.distinct:
        if grouping.n_groups < 5:
            warn(
                f"{grouping.name!r} has only {grouping.n_groups} groups, which say little about "
                "their spread. Consider fixed effects for them."
            )


def _aliased(columns: np.ndarray) -> np.ndarray:
    return np.setdiff1d(np.arange(len(columns)), Columns.of(Design(columns[None])).kept)


def _check_grouping(hierarchy: Hierarchy, grouping: Grouping) -> None:
    name, terms, y = grouping.name, grouping.terms, hierarchy.y
    if grouping.n_groups < 2:
        raise DataError(
            f"{name!r} holds a single group in these rows, so nothing can vary between groups. "
            "Take its term out of the formula."
        )
    if not 0 < len(terms) <= MOST_VARYING:
        raise ModelError(
            f"The group term has {len(terms)} columns, but from 1 to {MOST_VARYING} may vary."
        )
    if len(aliased := _aliased(grouping.Z)):
        raise DataError(
            f"{listing(terms[j] for j in aliased)} is constant, or collinear with other "
            "varying terms. Take it out of the group term."
        )
    if grouping.sizes.max() == 1:
        raise DataError(
            f"Every group of {name!r} has a single row, so the groups' spread cannot be told "
            "from the rows' own. Is it a row identifier?"
        )
    if not grouping.varies_within(y[None].astype(float))[0]:
        raise DataError(
            f"The outcome {hierarchy.problem.outcome!r} never varies within a group of {name!r}. "
            "Fit a model with one row a group instead."
        )
    level = [t for t, v in zip(terms, grouping.varies_within(grouping.Z), strict=True) if not v]
    if "Intercept" in level and len(level) > 1:
        raise ModelError(
            f"{listing(level[1:])} is constant within each group of {name!r}, so no group has a "
            "slope of its own. Keep it among the fixed terms only."
        )
    if "Intercept" in terms and hierarchy.count_between(grouping) >= grouping.n_groups:
        raise ModelError(
            f"The fixed terms already give each group of {name!r} its own intercept, so none is "
            f"left to vary. Use either fixed effects or (1 | {name}), and fewer group-level "
            "predictors than groups."
        )
    if hierarchy.linear and len(y) <= grouping.n_groups * len(terms):
        raise DataError(
            f"{len(y):,} rows cannot separate {grouping.n_groups * len(terms):,} group "
            "effects from the residuals. Let fewer terms vary."
        )
