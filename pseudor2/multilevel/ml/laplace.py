"""Integrate the group effects out around their modes: Laplace's method, and adaptive quadrature.

A factor's effects are L v for standard normal v. L is free in sign, so a variance of zero is an
ordinary point of the likelihood rather than an edge.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product, zip_longest
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ..layout import Factor
from ..outcomes import Curve, Outcome
from .curvature import Curvature, JointCurvature, Pattern


class Gradient(NamedTuple):
    """Derivatives in each row's fixed part, in each factor's L, and in the ancillary parameters."""

    eta: Array
    Ls: list[Array]
    ancillary: Array


class Integral(NamedTuple):
    """The log-likelihoods of independent groups, and the gradient of any weighted sum of them."""

    values: Array
    gradient: Callable[[Array], Gradient]


class Modes(NamedTuple):
    """The most likely v (q, groups) of each factor, and the likelihood around them."""

    v: list[Array]
    values: Array  # the log of likelihood times prior, less the prior's constant
    curve: Curve
    curvature: Curvature


@cache
def hermite(points: int, q: int = 1) -> tuple[Array, Array]:
    """Nodes (q, some) and weights for the mean over q standard normals."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(points)
    places = np.array(list(product(range(points), repeat=q))).T
    weights = (weights / weights.sum())[places].prod(axis=0)
    kept = (weights > 1e-7 * points**-q) | (q == 1)  # the grid's corners carry nothing
    return nodes[places[:, kept]], weights[kept]


class Laplace:
    """The integral over `factors`, of which the first has the most groups.

    Only a lone factor can have more `points` than Laplace's one.
    """

    def __init__(self, outcome: Outcome, factors: Sequence[Factor], points: int = 1) -> None:
        self.outcome, self.factors, self.points = outcome, factors, points
        self.pattern = Pattern(factors) if len(factors) > 1 else None
        self.v = [np.zeros((f.q, f.n_groups)) for f in factors]  # the last modes start the next

    def curvature(self, Ls: Sequence[Array], weight: Array) -> Curvature:
        if self.pattern is None:
            return Curvature(self.factors, Ls, weight)
        return JointCurvature(self.factors, Ls, weight, self.pattern)

    def modes(self, fixed: Array, Ls: Sequence[Array], ancillary: Array) -> Modes:
        """Newton's method in every group at once, shortening the steps that lead downhill."""
        v, before = self.v, np.inf
        values, curve = self._at(fixed, Ls, ancillary, v)
        for _ in range(100):
            curvature = self.curvature(Ls, curve.weight)
            slopes = [pull - own for pull, own in zip(self.pull(Ls, curve.score), v, strict=True)]
            steps = curvature.solve(slopes)
            gain = max((a * b).sum(axis=0).max() for a, b in zip(steps, slopes, strict=True))
            if not gain > 1e-18 or before / 2 < gain < 1e-10:  # the latter is rounding
                break
            before = gain
            floor, length = values - 1e-11 * (1 + np.abs(values)), np.ones(len(values))
            for _ in range(16):
                moved = [own + length * step for own, step in zip(v, steps, strict=True)]
                values, curve = self._at(fixed, Ls, ancillary, moved)
                if not (worse := ~(values >= floor)).any():
                    break
                length[worse] /= 4
            else:
                return Modes(v, np.full(len(values), np.nan), curve, curvature)
            v = moved
            if self.outcome.normal:
                break
        if np.isfinite(values).all():
            self.v = v
        return Modes(v, values, curve, curvature)

    def __call__(self, fixed: Array, Ls: Sequence[Array], ancillary: Array) -> Integral:
        at = self.modes(fixed, Ls, ancillary)
        if self.points > 1:
            return self._quadrature(fixed, Ls[0], ancillary, at)
        return self._laplace(at)

    def _laplace(self, at: Modes) -> Integral:
        def gradient(mass: Array) -> Gradient:
            rows = self.factors[0].spread(mass) if self.pattern is None else mass
            score = rows * at.curve.score
            by_L = [f.project(score) @ v.T for f, v in zip(self.factors, at.v, strict=True)]
            direct = Gradient(score, by_L, at.curve.by_ancillary(rows))
            return self._follow(at, direct, [rows * part for part in at.curvature.reach()], ())

        return Integral(at.values - 0.5 * at.curvature.log_dets, gradient)

    def _quadrature(self, fixed: Array, L: Array, ancillary: Array, at: Modes) -> Integral:
        factor, root = self.factors[0], at.curvature.root
        nodes, weights = hermite(self.points, factor.q)
        v = at.v[0][:, None] + np.einsum("ijg,jk->ikg", root, nodes)  # (q, nodes, groups)
        eta = factor.predict(np.tensordot(L, v, 1))
        curve = self.outcome.at(np.add(eta, fixed, out=eta), ancillary)
        logs = factor.total(curve.loglik) - 0.5 * (v * v).sum(axis=0) - at.values
        shares = np.exp(logs + (np.log(weights) + 0.5 * (nodes**2).sum(axis=0))[:, None])
        total = shares.sum(axis=0)

        def gradient(mass: Array) -> Gradient:
            share = shares * (mass / total)
            rows, pulls = factor.spread(share), factor.project(curve.score)
            score = np.einsum("kn,kn->n", rows, curve.score)
            by_L = np.einsum("ikg,jkg->ij", pulls * share, v)
            slopes = (np.tensordot(L.T, pulls, 1) - v) * share
            # Wider nodes change the value too, by a matrix that an exact rule would make zero.
            stretch = np.einsum("jig,jlg->ilg", root, nodes @ slopes)
            stretch += np.eye(factor.q)[:, :, None] * mass
            below = np.tril_indices(factor.q, -1)
            stretch[below] = stretch[below[::-1]]
            direct = Gradient(score, [by_L], curve.by_ancillary(rows))
            return self._follow(at, direct, at.curvature.reach(stretch), [slopes.sum(axis=1)])

        return Integral(at.values + np.log(total) - 0.5 * at.curvature.log_dets, gradient)

    def _follow(
        self, at: Modes, direct: Gradient, reach: list[Array], drift: Sequence[Array]
    ) -> Gradient:
        """Add what comes from the movement of the modes and their curvature.

        `drift` is the gradient in the modes, if any, at a fixed curvature.
        """
        curve, curvature, Ls = at.curve, at.curvature, at.curvature.Ls
        on_weight = -0.5 * curvature.row_variances(reach)
        by_eta, by_L = on_weight * curve.bend, direct.Ls
        if not self.outcome.normal:
            pulls = zip_longest(self.pull(Ls, by_eta), drift, fillvalue=0.0)
            shifts = curvature.solve([np.add(*pair) for pair in pulls])
            on_score = self.predict(Ls, shifts)
            by_eta -= on_score * curve.weight
            for t, (factor, v, shift) in enumerate(zip(self.factors, at.v, shifts, strict=True)):
                by_L[t] += factor.project(by_eta) @ v.T + factor.project(curve.score) @ shift.T
        else:
            on_score = by_eta  # zero: the curvature does not depend on the modes
        for t, factor in enumerate(self.factors):
            by_L[t] -= (factor.Z * curve.weight) @ reach[t].T
        ancillary = direct.ancillary + curve.shape_by_ancillary(on_score, on_weight)
        return Gradient(direct.eta + by_eta, by_L, ancillary)

    def _at(
        self, fixed: Array, Ls: Sequence[Array], ancillary: Array, v: list[Array]
    ) -> tuple[Array, Curve]:
        curve = self.outcome.at(fixed + self.predict(Ls, v), ancillary)
        if self.pattern is None:
            return self.factors[0].total(curve.loglik) - 0.5 * (v[0] * v[0]).sum(axis=0), curve
        return np.array([curve.loglik.sum() - 0.5 * sum(np.vdot(own, own) for own in v)]), curve

    def predict(self, Ls: Sequence[Array], v: list[Array]) -> Array:
        first, *others = (f.predict(L @ own) for f, L, own in zip(self.factors, Ls, v, strict=True))
        return sum(others, first)

    def pull(self, Ls: Sequence[Array], values: Array) -> list[Array]:
        return [L.T @ factor.project(values) for factor, L in zip(self.factors, Ls, strict=True)]
