"""The marginal likelihood as a function of one vector, and the choice of quadrature points."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import CACHE_FLOATS, Array, Indices
from ..layout import Layout
from .laplace import Laplace, Modes
from .nested import quadrature

Points = tuple[int, ...]
"""The quadrature points in each dimension, for each factor from the innermost outward."""

MOST_SD = 60.0  # of log-odds; nothing can be integrated, or meant, beyond it
MOST_NODES = 10_000
_LADDER = (3, 5, 7, 11, 15, 21, 31, 45, 65, 99)
_CLOSE = 5e-4  # in the log-likelihood of up to 10,000 rows
_MATTERS = 0.25  # in the log-likelihood
_ROUGHLY = 1e-3  # in the log-likelihood of one group
_USUAL_NODES = 2500


class Parts(NamedTuple):
    """The coefficients, each factor's lower-triangular L, and the ancillary parameters."""

    beta: Array
    Ls: list[Array]
    ancillary: Array


class Marginal:
    """The log-likelihood of (beta, ancillary parameters, the cells of each L)."""

    def __init__(self, layout: Layout, points: Points | None = None) -> None:
        self.layout, self.points = layout, points or (1,) * len(layout.factors)
        self.p = len(layout.X)
        self.k = layout.to_user.shape[1]
        self.cells = [np.tril_indices(factor.q) for factor in layout.factors]
        self.edges = self.k + np.cumsum([0, *(len(rows) for rows, _ in self.cells)])
        self.diagonal = self.k + np.flatnonzero(np.concatenate([a == b for a, b in self.cells]))

    def split(self, params: Array) -> Parts:
        """Take parameters (..., all) apart."""
        Ls = [np.zeros((*params.shape[:-1], f.q, f.q)) for f in self.layout.factors]
        for t, L in enumerate(Ls):
            L[..., *self.cells[t]] = params[..., self.edges[t] : self.edges[t + 1]]
        return Parts(params[..., : self.p], Ls, params[..., self.p : self.k])

    def join(self, beta: Array, Ls: Sequence[Array], ancillary: Array) -> Array:
        return np.concatenate(
            [beta, ancillary, *(L[c] for L, c in zip(Ls, self.cells, strict=True))]
        )

    def inner_first(self, values: Sequence[Any]) -> list[Any]:
        """Put one value a factor into the order that the integrals use."""
        return [values[t] for t in self.layout.outward]

    def formula_order(self, values: Sequence[Any]) -> list[Any]:
        return [values[t] for t in np.argsort(self.layout.outward)]

    @cached_property
    def joint(self) -> Laplace:
        """Laplace's method over all rows and factors."""
        return Laplace(self.layout.outcome, self.inner_first(self.layout.factors))

    def modes(self, params: Array) -> Modes:
        beta, Ls, ancillary = self.split(params)
        return self.joint.modes(self.layout.fixed(beta), self.inner_first(Ls), ancillary)

    def by_group(self, params: Array) -> Array:
        """The log-likelihood of each outermost group, where the groups are nested."""
        if max(self.points) == 1 and len(self.points) > 1:  # joint Laplace gives only the sum
            return Marginal(self.layout, everywhere(self.layout, _LADDER[0])).by_group(params)
        beta, Ls, ancillary = self.split(params)
        fixed, Ls = self.layout.fixed(beta), self.inner_first(Ls)
        return np.concatenate([f(fixed[rows], Ls, ancillary).values for rows, f in self._blocks])

    def value(self, params: Array) -> float:
        return self(params, differentiate=False)[0]

    def __call__(self, params: Array, *, differentiate: bool = True) -> tuple[float, Array]:
        """The value and its gradient."""
        layout, (beta, Ls, ancillary) = self.layout, self.split(params)
        if not layout.outcome.normal and np.abs(params[self.k :]).max() > MOST_SD:
            return np.nan, np.zeros(len(params))
        fixed, Ls = layout.fixed(beta), self.inner_first(Ls)
        value, by_eta, gradient = 0.0, np.zeros(len(fixed)), np.zeros(len(params))
        for rows, integrate in self._blocks:
            integral = integrate(fixed[rows], Ls, ancillary)
            value += integral.values.sum()
            if differentiate:
                by_eta[rows], by_L, by_ancillary = integral.gradient(np.ones(len(integral.values)))
                gradient += self.join(np.zeros(self.p), self.formula_order(by_L), by_ancillary)
        gradient[: self.p] = layout.X @ by_eta
        return float(value), gradient

    @cached_property
    def _blocks(self) -> list[tuple[Indices | slice, Any]]:
        """Whole outer groups, in blocks whose nodes fit the cache."""
        factors = self.inner_first(self.layout.factors)
        nodes, n = count_nodes(self.layout, self.points), len(self.layout.outcome.y)
        if nodes == 1 and (len(factors) > 1 or n < CACHE_FLOATS // 2):
            return [(slice(None), self.joint)]
        order, ends = np.lexsort([f.codes for f in factors]), factors[-1].sizes.cumsum()
        size = max(CACHE_FLOATS // max(nodes, 8), 200)
        cuts = ends[:-1][np.diff(ends // size) > 0]
        outcome = self.layout.outcome
        return [
            (rows, quadrature(outcome.rows(rows), [f.runs(rows) for f in factors], self.points))
            for rows in np.split(order, cuts)
        ]


def count_nodes(layout: Layout, points: Points) -> int:
    """How many times each row's likelihood is worked out."""
    dimensions = [layout.factors[t].q for t in layout.outward]
    return int(np.prod(np.power(points, dimensions, dtype=float)))


def is_tree(layout: Layout) -> bool:
    """Whether the groups are nested, with several varying columns in the innermost at most."""
    return layout.nested and all(layout.factors[t].q == 1 for t in layout.outward[1:])


def everywhere(layout: Layout, points: int) -> Points:
    """So many points for each factor of a tree. Linear models need only one."""
    if points == 1 or layout.outcome.normal or not is_tree(layout):
        return (1,) * len(layout.factors)
    return (points, *[max(points, _LADDER[0])] * (len(layout.factors) - 1))


def ladder(q: int, most_nodes: int) -> list[int]:
    """The points to try in each of q dimensions. Three cannot see a skew."""
    return [points for points in _LADDER[1:] if points**q <= most_nodes]


def first_choice(layout: Layout, params: Array) -> Marginal | None:
    """Quadrature at every level, where that is feasible."""
    points = everywhere(layout, _LADDER[0])
    if 1 < count_nodes(layout, points) <= _USUAL_NODES:
        return refine(Marginal(layout, points), params)
    return None


def refine(marginal: Marginal, params: Array) -> Marginal:
    """Add points, a factor at a time, until more would leave the likelihood as it is.

    Past the usual number of nodes they come singly, and only for a change that matters.
    """
    layout, close = marginal.layout, _CLOSE * max(len(marginal.layout.outcome.y) / 10_000, 1)
    rounds = (_LADDER, _USUAL_NODES, close), (range(_LADDER[-1]), MOST_NODES, max(_MATTERS, close))
    short = list(np.flatnonzero(np.greater(marginal.points, 1)))
    value = marginal.value(params) if short else np.nan
    for steps, most_nodes, enough in rounds:
        for t in short.copy():
            for more in (step for step in steps if step > marginal.points[t]):
                points = (*marginal.points[:t], more, *marginal.points[t + 1 :])
                if count_nodes(layout, points) > most_nodes:
                    break
                finer = Marginal(layout, points)
                if abs((after := finer.value(params)) - value) < enough:
                    short.remove(t)
                    break
                marginal, value = finer, after
    return marginal


def coarsen(marginal: Marginal, params: Array, value: float) -> Marginal:
    """Fewer points, if they cost far less and give nearly the same `value`."""
    layout = marginal.layout
    close = _ROUGHLY * min(factor.n_groups for factor in layout.factors)
    for most in _LADDER:
        points = tuple(min(count, most) for count in marginal.points)
        if count_nodes(layout, points) > count_nodes(layout, marginal.points) / 2.5:
            break
        if abs((coarse := Marginal(layout, points)).value(params) - value) < close:
            return coarse
    return marginal
