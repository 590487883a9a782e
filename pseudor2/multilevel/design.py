"""A model's rows, fixed columns and grouping, checked and ready to fit."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array, Indices, Mask, group_sums
from ..core.basis import Basis
from ..core.frames import as_frame
from ..core.source import Source
from ..errors import DataError, ModelError, listing, warn
from ..models.formula import parse
from ..models.preparation import prepare
from ..models.problem import Problem, is_whole
from .terms import split_formula

MOST_VARYING = 6
MOST_COLUMNS = 2500
MOST_OBSERVATIONS = 20_000_000
_MANY_LEVELS = 8


@dataclass(frozen=True, eq=False)
class Grouping:
    """The groups, each row's code among them, and the columns Z (terms, rows) that vary."""

    name: str
    labels: pd.Index
    codes: Indices
    Z: Array
    terms: tuple[str, ...]
    source: Source

    @property
    def n_groups(self) -> int:
        return len(self.labels)

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.codes)

    def means(self, values: Array) -> Array:
        """Average values (..., rows) within each group."""
        return group_sums(values, self.codes, self.n_groups) / self.sizes

    def varies_within(self, values: Array) -> Mask:
        """Whether each row of values (m, rows) takes several values in some group."""
        left = values - self.means(values)[:, self.codes]
        return np.abs(left).max(axis=1) > 1e-10 * np.abs(values).max(axis=1)

    @property
    def spread_labels(self) -> dict[str, str]:
        """The name of each standard deviation and correlation, and its label in tables."""
        terms = ["intercept" if term == "Intercept" else term for term in self.terms]
        short = sum(term != "Intercept" for term in self.terms) == 1
        labels = {f"sd_{'slope' if short and t != 'intercept' else t}": f"SD of {t}" for t in terms}
        for a, b in combinations(terms, 2):
            labels["correlation" if short else f"correlation_{a}_{b}"] = f"Correlation: {a}, {b}"
        return labels


@dataclass(frozen=True, eq=False)
class Design:
    """The fixed part, with one row an observation, and the grouping of a hierarchical model."""

    problem: Problem
    grouping: Grouping | None

    @property
    def X(self) -> Array:
        return self.problem.sample.X[0]

    @property
    def y(self) -> np.ndarray:
        return self.problem.sample.y[0]

    @property
    def linear(self) -> bool:
        return self.problem.family.name == "linear"

    @cached_property
    def unit(self) -> float:
        """The scale of the linear predictor: 1 for log-odds, else the outcome's SD."""
        return float(self.response.std()) if self.linear else 1.0

    @cached_property
    def response(self) -> Array:
        """A linear model's outcome, less its offset."""
        offset = self.problem.sample.offset
        return self.y - (0.0 if offset is None else offset[0])

    @cached_property
    def basis(self) -> Basis:
        return Basis.of(self.problem.family, self.X)

    @cached_property
    def indicators(self) -> Mask:
        """Which columns hold nothing but 0 and 1."""
        return np.array([((x == 0) | (x == 1)).all() for x in self.X], dtype=bool)

    @cached_property
    def dummies(self) -> Indices:
        """The columns of a factor with many levels, which play the groups' part if none do."""
        factors = defaultdict(list)
        for j in self.basis.kept:
            name, bracket, _ = self.problem.terms[j].partition("[")
            if bracket and self.indicators[j] and "]:" not in self.problem.terms[j]:
                factors[name].append(j)
        columns = max(factors.values(), key=len, default=[])
        many = self.grouping is None and len(columns) >= _MANY_LEVELS
        exclusive = many and np.max(sum(self.X[j] for j in columns)) == 1
        return np.array(columns if exclusive else [], dtype=np.intp)

    @cached_property
    def separated(self) -> list[str]:
        """The `dummies` whose rows all have the same binary outcome."""
        alike = (j for j in self.dummies if not np.ptp(self.y[self.X[j] > 0]))
        return [] if self.linear else [self.problem.terms[j] for j in alike]

    @property
    def group_column(self) -> str | None:
        """The variable behind the group term, or else behind the fixed effects."""
        if not len(self.dummies):
            return None if self.grouping is None else self.grouping.name
        factor = self.problem.terms[self.dummies[0]].partition("[")[0]
        name = re.sub(r"^C\(`?([^`,]+)`?.*\)$", r"\1", factor)
        return name if name in self.problem.source.variables else None

    @property
    def spread_labels(self) -> dict[str, str]:
        """Names and labels of the parameters beyond the coefficients, never a predictor's."""
        labels = self.grouping.spread_labels if self.grouping else {}
        labels |= {"sigma": "SD of the residuals"} if self.linear else {}
        return {name + "_" * (name in self.problem.terms): text for name, text in labels.items()}

    @property
    def notes(self) -> tuple[str, ...]:
        names = listing(self.problem.terms[j] for j in self.basis.aliased)
        collinear = [f"Collinear with other columns, and left out: {names}."] if names else []
        return (*self.problem.notes, *collinear)


def build_design(
    formula: str, data: Any, context: Mapping[str, Any] | None, **options: Any
) -> Design:
    """Build both parts of a formula on the same complete rows. `options` go to `prepare`."""
    fixed, term = split_formula(formula)
    frame = as_frame(data)
    if term is None:
        return _checked(Design(_counted(prepare(fixed, frame, context=context, **options)), None))
    varying = f"{fixed.partition('~')[0]}~ {term.varying}"
    shared = [term.group, *(v for f in (fixed, varying) for v in parse(f, frame.columns).variables)]
    problem = _counted(prepare(fixed, frame, context=context, also=shared, **options))
    terms: tuple[str, ...] = ("Intercept",)
    Z, source = np.ones((1, problem.sample.n_rows)), problem.source
    if term.varying != "1":
        second = _counted(prepare(varying, frame, context=context, also=shared, **options))
        Z, terms, source = second.sample.X[0], second.terms, second.source
        if not np.array_equal(source.positions, problem.source.positions):
            raise DataError(
                "A transformation leaves the fixed and the varying terms with different rows. "
                "Drop the rows where it has no value."
            )
    if problem.source.column(term.group, "groups").nunique() < 2:
        raise DataError(
            f"{term.group!r} holds a single group in these rows, so nothing can vary between "
            f"groups. Fit {fixed!r} instead."
        )
    codes, labels = problem.source.groups(term.group, "groups")
    return _checked(Design(problem, Grouping(term.group, labels, codes, Z, terms, source)))


def _counted(problem: Problem) -> Problem:
    """Repeat each row as often as its frequency weight or its trials say."""
    weights = problem.sample.weights
    if weights is None:
        return problem
    if problem.weight_type == "sampling" or not is_whole(weights):
        raise ModelError(
            "Multilevel models take whole-number frequency weights only. Sampling weights need "
            "a weight at each level; use pr.fit(..., weights=, cluster=) for those."
        )
    if weights.sum() > MOST_OBSERVATIONS:
        raise DataError(
            f"The weights or trials add up to {weights.sum():,.0f} observations, past the limit "
            f"of {MOST_OBSERVATIONS:,}. Are they population weights? Use pr.fit for those."
        )
    problem = problem.keep(np.repeat(np.arange(weights.size), np.rint(weights[0]).astype(int)))
    return replace(problem, sample=replace(problem.sample, weights=None))


def _checked(design: Design) -> Design:
    problem = design.problem
    problem.check_categories()
    if len(problem.terms) > MOST_COLUMNS:
        raise DataError(
            f"The model has {len(problem.terms):,} coefficients, past the limit of "
            f"{MOST_COLUMNS:,}. Is an identifier or a measurement being treated as a factor?"
        )
    if not len(design.basis.kept):
        raise DataError("The model has no intercept and no predictors. Add 1 to the formula.")
    if design.linear:
        X = np.vstack([np.ones(len(design.y)), design.X, design.response - design.response.mean()])
        if len(X) - 1 in Basis.of(problem.family, X).aliased:
            raise DataError(
                f"The predictors give {problem.outcome!r} exactly, or it is constant, so no "
                "error is left to model."
            )
    if design.grouping is not None:
        _check_grouping(design, design.grouping)
    return design


def _check_grouping(design: Design, grouping: Grouping) -> None:
    name, terms, problem = grouping.name, grouping.terms, design.problem
    if not 0 < len(terms) <= MOST_VARYING:
        raise ModelError(
            f"The group term has {len(terms)} columns, but from 1 to {MOST_VARYING} may vary."
        )
    aliased = Basis.of(problem.family, grouping.Z).aliased
    if len(aliased):
        raise DataError(
            f"{listing(terms[j] for j in aliased)} is constant, or collinear with other "
            "varying terms. Take it out of the group term."
        )
    if grouping.sizes.max() == 1:
        raise DataError(
            f"Every group of {name!r} has a single row, so the groups' spread cannot be told "
            "from the rows' own. Is it a row identifier?"
        )
    if not grouping.varies_within(design.y[None].astype(float))[0]:
        raise DataError(
            f"The outcome {problem.outcome!r} never varies within a group of {name!r}. "
            "Fit a model with one row a group instead."
        )
    level = [t for t, v in zip(terms, grouping.varies_within(grouping.Z), strict=True) if not v]
    if "Intercept" in level and len(level) > 1:
        raise ModelError(
            f"{listing(level[1:])} is constant within each group of {name!r}, so no group has a "
            "slope of its own. Keep it among the fixed terms only."
        )
    between = (~grouping.varies_within(design.X[design.basis.kept])).sum()
    if "Intercept" in terms and between >= grouping.n_groups:
        raise ModelError(
            f"The fixed terms already give each group of {name!r} its own intercept, so none is "
            f"left to vary. Use either C({name}) or (1 | {name}), and fewer group-level "
            "predictors than groups."
        )
    if design.linear and len(design.y) <= grouping.n_groups * len(terms):
        raise DataError(
            f"{len(design.y):,} rows cannot separate {grouping.n_groups * len(terms):,} group "
            "effects from the residuals. Let fewer terms vary."
        )
    if grouping.n_groups < 5:
        warn(
            f"{name!r} has only {grouping.n_groups} groups, which say little about their "
            f"spread. Consider fixed effects, C({name})."
        )
