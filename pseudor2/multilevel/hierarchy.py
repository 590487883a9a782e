"""A model's rows, fixed columns and group terms."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..core.arrays import Array, Indices, Mask, row_blocks
from ..core.basis import Basis
from ..core.family import Label
from ..core.fits import Fits
from ..core.problem import Problem
from ..measures.multilevel import Variances
from ..models.separation import separation, without_extremes
from .draws import Draws
from .grouping import Grouping, group_part

_MANY_LEVELS = 8


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """The fixed part, with one row an observation, and the group terms in the formula's order."""

    problem: Problem
    groupings: tuple[Grouping, ...] = ()

    @cached_property
    def X(self) -> Array:
        return self.problem.sample.design.dense()[0]

    @property
    def y(self) -> np.ndarray:
        return self.problem.sample.y[0]

    @property
    def linear(self) -> bool:
        return self.problem.family.least_squares

    @cached_property
    def unit(self) -> float:
        """The scale of the linear predictor: the outcome's SD in a linear model, else 1."""
        return float(self.response.std()) if self.linear else 1.0

    @cached_property
    def response(self) -> Array:
        """A linear model's outcome, less its offset."""
        offset = self.problem.sample.offset
        return self.y - (0.0 if offset is None else offset[0])

    @cached_property
    def basis(self) -> Basis:
        return Basis.of(self.problem.family, self.problem.sample)

    @property
    def kept(self) -> Indices:
        """The columns that do not depend on earlier ones."""
        return self.basis.blocks[0].kept

    def on(self, problem: Problem) -> Self:
        """The same group terms for a problem whose rows are among these."""
        rows = np.empty(problem.source.n_given, dtype=np.intp)
        rows[self.problem.source.positions] = np.arange(len(self.y))
        rows = rows[problem.source.positions]
        return type(self)(problem, tuple(grouping.rows(rows) for grouping in self.groupings))

    def null(self) -> Self:
        """No predictors, and a varying intercept for each set of groups."""
        problem, family = self.problem, self.problem.family
        source = replace(problem.source, columns=("Intercept",) if family.has_intercept else ())
        problem = replace(problem, sample=family.null_sample(problem.sample), source=source)
        return type(self)(problem, tuple(g.intercept_only() for g in self.distinct))

    @property
    def distinct(self) -> list[Grouping]:
        """One grouping for each set of groups, which several terms can share."""
        return list({grouping.name: grouping for grouping in self.groupings}.values())

    def count_between(self, grouping: Grouping) -> int:
        """How many coefficients, a constant included, belong to columns fixed within the groups."""
        between = int((~grouping.varies_within(self.X[self.kept])).sum())
        return between if self.problem.family.has_intercept else between + 1

    # The parameters as users see them

    @cached_property
    def shown(self) -> Indices:
        """The places of the coefficients and cut-points that are estimated."""
        scales = [label.kind == "scale" for label in self.problem.labels]
        return np.flatnonzero(~(self.basis.aliased | scales))

    @cached_property
    def spread_labels(self) -> dict[str, str]:
        """Names and labels of the SDs and correlations. No name is a predictor's."""
        names: dict[str, str] = {}
        for grouping in self.groupings:
            names |= grouping.spread_names(alone=len(self.groupings) == 1)
        if self.linear:
            names["sigma"] = "SD of the residuals"
        taken = self.problem.columns
        return {f"{name}_" if name in taken else name: text for name, text in names.items()}

    @property
    def labels(self) -> list[Label]:
        """What `values` holds."""
        spreads = [Label(None, name, "scale") for name in self.spread_labels]
        return [*(self.problem.labels[j] for j in self.shown), *spreads]

    def values(self, draws: Draws) -> Array:
        """The `shown` parameters, the groups' spreads, and a residual SD: (draws, some)."""
        sigma = [np.exp(draws.params[:, -1:])] if self.linear else []
        return np.hstack([draws.params[:, self.shown], draws.spreads, *sigma])

    # The rows under given parameters

    def predictor(self, draws: Draws, rows: Indices | slice = slice(None)) -> Array:
        """The linear predictor (draws, rows), with the group effects."""
        eta = self.problem.family.predictors(self.problem.sample.rows(rows), draws.params)[:, 0]
        if self.groupings:
            eta += self.group_part(draws, rows)
        return eta

    def group_part(self, draws: Draws, rows: Indices | slice = slice(None)) -> Array:
        terms = zip(draws.effects, self.groupings, strict=True)
        first, *rest = (group_part(own, g.codes[rows], g.Z[:, rows]) for own, g in terms)
        return sum(rest, first)

    def loglik(self, eta: Array, params: Array, rows: Indices | slice = slice(None)) -> Array:
        """Each row's log-likelihood (draws, rows), given a linear predictor of that shape."""
        family = self.problem.family
        return family.loglik(self.problem.sample.rows(rows), eta[:, None], family.ancillary(params))

    def draw(self, draws: Draws, rng: np.random.Generator, *, new_groups: bool) -> np.ndarray:
        """Outcomes (draws, rows), under the given or under fresh group effects."""
        family = self.problem.family
        eta = self.predictor(draws.with_fresh_groups(rng) if new_groups else draws)
        return family.draw(eta[:, None], family.ancillary(draws.params), rng)

    def deviations(self, params: Array) -> Array:
        """Vectors (draws, some) whose squared lengths are the variances of the fixed part."""
        beta = params[:, : len(self.X)]
        if self.problem.sample.offset is not None:
            beta = np.column_stack([beta, np.ones(len(beta))])
        return beta @ self._root.T

    def variances(self, draws: Draws) -> Variances:
        """Split the latent variance under each draw, from the columns' moments alone."""
        family, zeros = self.problem.family, np.zeros(len(draws.params))
        terms = zip(draws.covariances, self.groupings, strict=True)
        groups = sum(
            (np.einsum("sij,ij->s", S, g.Z @ g.Z.T / len(g.codes)) for S, g in terms), zeros
        )
        error = zeros + np.ravel(family.error_variance(family.ancillary(draws.params)))
        return Variances(np.square(self.deviations(draws.params)).sum(axis=1), groups, error)

    @cached_property
    def _root(self) -> Array:
        """A factor of the columns' covariance, which keeps digits that its square loses."""
        offset = self.problem.sample.offset
        X = self.X if offset is None else np.vstack([self.X, offset])
        root: Any = np.zeros((0, len(X)))
        centres = X.mean(axis=1)
        for rows in row_blocks(len(self.y), len(X) // 64):
            root = np.linalg.qr(np.vstack([root, X[:, rows].T - centres]), mode="r")
        return root / np.sqrt(len(self.y))

    # Fixed effects

    @cached_property
    def indicators(self) -> Mask:
        """Which columns hold nothing but 0 and 1."""
        return np.array([((x == 0) | (x == 1)).all() for x in self.X], dtype=bool)

    @cached_property
    def dummies(self) -> Indices:
        """The columns of a factor with many levels, which play the groups' part if none do."""
        factors, names = defaultdict(list), self.problem.columns
        for j in self.kept:
            name, bracket, _ = names[j].partition("[")
            if bracket and self.indicators[j] and "]:" not in names[j]:
                factors[name].append(j)
        columns = max(factors.values(), key=len, default=[])
        many = not self.groupings and len(columns) >= _MANY_LEVELS
        exclusive = many and np.max(sum(self.X[j] for j in columns)) == 1
        return np.array(columns if exclusive else [], dtype=np.intp)

    @cached_property
    def separated(self) -> list[str]:
        """The terms whose coefficients the data do not bound, with or without group effects."""
        problem, basis = self.problem, self.basis
        if self.linear:
            return []
        fits = Fits.fit(problem.family, basis.working(problem.sample))
        if fits.finite[0]:
            return []
        found = separation(problem, *without_extremes(problem, basis, fits))
        places = () if found is None else np.flatnonzero(found.infinite)
        return [problem.labels[j].term for j in places]

    @property
    def fixed_groups(self) -> str | None:
        """The variable behind the `dummies`."""
        if not len(self.dummies):
            return None
        factor = self.problem.columns[self.dummies[0]].partition("[")[0]
        name = re.sub(r"^C\(`?([^`,]+)`?.*\)$", r"\1", factor)
        return name if name in self.problem.source.variables else None
