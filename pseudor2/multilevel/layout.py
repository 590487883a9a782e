"""A model as both methods work on it: rows sorted by group, columns well conditioned."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, Indices, group_sums, typical_rows
from ..core.family import CategoricalFamily
from .hierarchy import Hierarchy
from .outcomes import Events, Measured, Ordered, Outcome


@dataclass(frozen=True, eq=False)
class Factor:
    """One group term: each row's group, and the columns Z (q, rows) that vary between groups."""

    codes: Indices
    Z: Array

    @property
    def q(self) -> int:
        return len(self.Z)

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.codes)

    @property
    def n_groups(self) -> int:
        return len(self.sizes)

    @cached_property
    def starts(self) -> Indices | None:
        """The first row of each group, if the rows are in the groups' order."""
        return None if (np.diff(self.codes) < 0).any() else self.sizes.cumsum() - self.sizes

    @cached_property
    def plain(self) -> bool:
        """Whether the intercept alone varies."""
        return self.q == 1 and bool((self.Z == 1).all())

    def total(self, values: Array) -> Array:
        """Sum values (..., rows) within groups."""
        if self.starts is None:
            return group_sums(values, self.codes, self.n_groups)
        return np.add.reduceat(values, self.starts, axis=-1)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Give each row its group's values (..., groups)."""
        if self.starts is None:
            return values.take(self.codes, axis=-1)
        return values.repeat(self.sizes, axis=-1)

    def project(self, values: Array) -> Array:
        """Sum values (..., rows) times each column within groups: (q, ..., groups)."""
        if self.plain:
            return self.total(values)[None]
        return np.array([self.total(values * z) for z in self.Z])

    def predict(self, effects: Array) -> Array:
        """What effects (q, ..., groups) add to each row: (..., rows)."""
        if self.plain:
            return self.spread(effects[0])
        return np.einsum("q...n,qn->...n", self.spread(effects), self.Z)

    def parents(self, other: "Factor") -> Indices | None:
        """For each group, the group of `other` that holds all its rows; None unless nested."""
        parents = np.empty(self.n_groups, dtype=np.intp)
        parents[self.codes] = other.codes
        return parents if np.array_equal(parents[self.codes], other.codes) else None

    def runs(self, rows: Indices) -> "Factor":
        """Some rows, in which each group stands together, with the groups numbered afresh."""
        return Factor((np.diff(self.codes[rows], prepend=-1) != 0).cumsum() - 1, self.Z[:, rows])

    def repeated(self, times: int) -> "Factor":
        """So many copies of the rows, each with groups of its own."""
        codes = np.add.outer(np.arange(times) * self.n_groups, self.codes)
        return Factor(codes.ravel(), np.tile(self.Z, times))


@dataclass(frozen=True, eq=False)
class Layout:
    """The outcome, the working columns X (p, rows), and the group terms in the formula's order.

    Attributes
    ----------
    to_user, origin
        The user's parameters are ``origin + to_user @ (beta, log SD or gaps)``.
    effect_maps
        For each factor, the matrix that turns its working effects into the user's.
    """

    outcome: Outcome
    X: Array
    offset: Array | float
    factors: tuple[Factor, ...]
    to_user: Array
    origin: Array
    effect_maps: tuple[Array, ...]

    @cached_property
    def outward(self) -> list[int]:
        """The factors' positions, from the one with the most groups to the one with the fewest."""
        sizes = [(-factor.n_groups, -factor.q) for factor in self.factors]
        return sorted(range(len(sizes)), key=sizes.__getitem__)

    @cached_property
    def nested(self) -> bool:
        """Whether each factor's groups lie within those of the next coarser one."""
        factors = [self.factors[t] for t in self.outward]
        return all(inner.parents(outer) is not None for inner, outer in pairwise(factors))

    def fixed(self, beta: Array) -> Array:
        """The fixed part, offset included, for coefficients (..., p)."""
        eta = beta @ self.X
        eta += self.offset
        return eta

    def working(self, params: Array) -> Array:
        """Beta and the ancillary parameters, for the user's parameters less the `origin`."""
        scale = np.linalg.norm(self.to_user, axis=1).clip(1e-300)
        found = np.linalg.lstsq(self.to_user / scale[:, None], params / scale)[0]
        if isinstance(self.outcome, Ordered):
            found[len(self.X) :] = np.log(np.diff(params[-len(self.outcome.steps) :]))
        return found


class Limit(NamedTuple):
    """The rows that are not predicted perfectly, and the columns that they identify.

    `origin` holds parameters that leave those rows alone, and make the others certain.
    """

    rows: Indices
    columns: Indices
    origin: Array


def arrange(
    hierarchy: Hierarchy, dummies: Sequence[int] | Indices = (), limit: Limit | None = None
) -> Layout:
    """Lay a model out. The `dummies` of a large fixed factor become groups, which is quicker."""
    family, unit, n = hierarchy.problem.family, hierarchy.unit, len(hierarchy.y)
    maps = [whitening(g.Z if hierarchy.linear else _typical(g.Z)) for g in hierarchy.groupings]
    factors = [Factor(g.codes, M.T @ g.Z) for g, M in zip(hierarchy.groupings, maps, strict=True)]
    if len(dummies):
        levels = hierarchy.X[np.asarray(dummies)]  # the base level's rows keep a zero
        factors, maps = [Factor(levels.argmax(axis=0), levels.max(axis=0)[None])], [np.eye(1)]
    finest = max(factors, key=lambda factor: (factor.n_groups, factor.q), default=None)
    order = np.arange(n) if finest is None else np.argsort(finest.codes, kind="stable")
    columns = np.setdiff1d(hierarchy.kept if limit is None else limit.columns, dummies).astype(
        np.intp
    )
    X, y = hierarchy.X[np.ix_(columns, order)], hierarchy.y[order]
    offset = hierarchy.problem.sample.offset
    shift: Array | float = 0.0 if offset is None else offset[0, order]
    if not family.has_intercept:
        X = np.vstack([np.ones(n), X])
    p, k, outcome = len(X), len(hierarchy.problem.labels), outcome_of(hierarchy, y)
    if limit is None:
        M, origin = whitening(X), np.zeros(k)
    else:
        M, origin = whitening(X[:, np.isin(order, limit.rows)]), limit.origin
        beta, held = np.split(origin, [len(hierarchy.X)])
        shift = shift + beta @ hierarchy.X[:, order] - (held.mean() if len(held) else 0)
    X = M.T @ X
    to_user = np.zeros((k, p + len(outcome.start()[0])))
    to_user[columns, :p] = unit * M[p - len(columns) :]
    if isinstance(outcome, Ordered):
        cuts = slice(len(hierarchy.X), None)
        to_user[cuts, :p], to_user[cuts, p:] = -M[0], outcome.steps
    elif outcome.normal:  # what least squares leaves, in the outcome's SDs
        least = X @ (y - shift) / n
        outcome, shift = Measured((y - shift - least @ X) / unit), 0.0
        origin[columns], origin[-1], to_user[-1, -1] = M @ least, np.log(unit), 1
    factors = [Factor(f.codes[order], np.ascontiguousarray(f.Z[:, order])) for f in factors]
    return Layout(outcome, X, shift, (*factors,), to_user, origin, tuple(unit * M for M in maps))


def outcome_of(hierarchy: Hierarchy, y: np.ndarray) -> Outcome:
    family = hierarchy.problem.family
    if not isinstance(family, CategoricalFamily):
        return Measured(y)
    return Events(y, family.link) if family.has_intercept else Ordered.of(y, family.link)


def _typical(Z: Array) -> Array:
    """Z less the far outliers that it can spare, which would set the scale of a slope's SD."""
    some = Z[:, typical_rows(Z, Z.shape[1])]
    return some if some.shape == Z.shape or np.linalg.matrix_rank(some) == len(Z) else Z


def whitening(columns: Array) -> Array:
    """The upper-triangular M for which M' `columns` are orthogonal, with a mean square of 1."""
    R = np.linalg.qr(columns.T, mode="r") / np.sqrt(columns.shape[1])
    R *= np.sign(np.diag(R))[:, None]
    if len(R) and (columns[0] == 1).all():
        R[0, 0] = 1  # exactly, so that a constant stays one
    return np.linalg.inv(R)
