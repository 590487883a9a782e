"""Expectation propagation (Minka 2001), for groups that quadrature cannot take apart.

Laplace's method replaces each row's likelihood by the normal curve that fits it at the mode. Here
that curve, the row's site, fits it on average over the values that the other rows leave
plausible, its cavity. What remains is that a small group's effect is skewed, and `skew` measures
that by quadrature, one group at a time (Cseke and Heskes 2011).
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from ...core.arrays import CACHE_FLOATS, Array
from ..outcomes import Curve, Outcome
from ..triangles import cholesky, forward
from .laplace import Gradient, Integral, Laplace, hermite

_MOST_SWEEPS, _PATIENCE = 80, 20
_MOST_POINTS = 100
_MEMORY = 6  # the sweeps from which the next sites are extrapolated


class Cavity:
    """The normal distribution of each row's linear predictor, at so many `points`."""

    def __init__(
        self, outcome: Outcome, ancillary: Array, centre: Array, variance: Array, points: int
    ) -> None:
        self.outcome, self.ancillary, self.centre = outcome, ancillary, centre
        self.width = np.sqrt(np.maximum(variance, 1e-10))
        (self.nodes,), self.weights = hermite(points)

    @cached_property
    def moments(self) -> Array:
        """The log of each row's mean likelihood, its slope in the centre, and its negated bend."""
        parts = []
        for curve, shares, log_mean in self._blocks():
            shares *= curve.score
            parts.append([log_mean, shares.sum(axis=0), self.nodes @ shares])
        log_mean, score, stretch = np.hstack(parts)
        return np.array([log_mean, score, score**2 - stretch / self.width])

    def by_ancillary(self) -> Array:
        if not len(self.ancillary):
            return self.ancillary
        return np.sum([curve.by_ancillary(shares) for curve, shares, _ in self._blocks()], axis=0)

    def _blocks(self) -> Iterator[tuple[Curve, Array, Array]]:
        size = CACHE_FLOATS // 8 // len(self.nodes)
        for rows in (slice(start, start + size) for start in range(0, len(self.centre), size)):
            eta = self.nodes[:, None] * self.width[rows] + self.centre[rows]
            curve = self.outcome.rows(rows).at(eta, self.ancillary)
            top = curve.loglik.max(axis=0)
            shares = np.exp(curve.loglik - top) * self.weights[:, None]
            total = shares.sum(axis=0)
            yield curve, np.divide(shares, total, out=shares), top + np.log(total)


class Sweep:
    """The normal distribution of the effects that some `sites` imply, and the next sites.

    The sites (2, rows) are each row's w and b in exp(b eta - w eta² / 2).
    """

    def __init__(
        self,
        joint: Laplace,
        points: int,
        sites: Array,
        fixed: Array,
        Ls: Sequence[Array],
        ancillary: Array,
    ) -> None:
        self.joint, self.points, self.fixed, self.ancillary = joint, points, fixed, ancillary
        self.weight, self.pull = sites[0], sites[1] - sites[0] * fixed
        self.curvature = joint.curvature(Ls, self.weight)
        self.v, self.reach = self.curvature.solve(joint.pull(Ls, self.pull)), self.curvature.reach()
        self.mean = joint.predict(Ls, self.v)
        self.variance = self.curvature.row_variances(self.reach)
        self.cavity, self.log_ratio = self.without_sites(self.mean, self.variance, points)

    def without_sites(self, mean: Array, variance: Array, points: int) -> tuple[Cavity, Array]:
        """The cavities for these moments of the rows' group parts, and log E(likelihood / site)."""
        left = 1 - self.weight * variance
        centre, spread = (mean - variance * self.pull) / left, variance / left
        cavity = Cavity(self.joint.outcome, self.ancillary, self.fixed + centre, spread, points)
        site = self.pull * (self.pull * spread + 2 * centre) - self.weight * centre**2
        return cavity, cavity.moments[0] - (np.log(left) + left * site) / 2

    @cached_property
    def next_sites(self) -> Array:
        """Those that give each row the mean and variance that its likelihood gives it."""
        (_, score, bend), spread = self.cavity.moments, self.cavity.width**2
        kept = np.maximum(1 - bend * spread, 2 / self.points)  # the nodes see nothing narrower
        weight = np.maximum(bend, 0) / kept
        return np.array([weight, score + weight * (self.cavity.centre + spread * score)])

    @property
    def value(self) -> Array:
        normal = (self.pull @ self.mean - self.curvature.log_dets.sum()) / 2
        return np.array([normal + self.log_ratio.sum()])

    def gradient(self, mass: Array) -> Gradient:
        """At settled sites the value is flat in them, so their movement adds nothing."""
        score = self.cavity.moments[1] * mass
        by_L = [
            factor.project(score) @ v.T - (factor.Z * (self.weight * mass)) @ reach.T
            for factor, v, reach in zip(self.joint.factors, self.v, self.reach, strict=True)
        ]
        return Gradient(score, by_L, self.cavity.by_ancillary() * mass)

    def skew(self, t: int, points: int) -> float:
        """What the log-likelihood gains when the effects of factor `t` need not be normal."""
        factor, root = self.joint.factors[t], cholesky(self._covariances[t])
        ties = np.array(forward([[*map(factor.spread, row)] for row in root], self.reach[t]))
        rest = np.maximum(self.variance - np.square(ties).sum(axis=0), 0)
        nodes, weights = hermite(points, factor.q)
        total = np.full(factor.n_groups, -np.inf)
        for node, weight in zip(nodes.T, weights, strict=True):
            given = self.without_sites(self.mean + node @ ties, rest, self.points)[1]
            gain = factor.total(given - self.log_ratio)
            total = np.logaddexp(total, gain + np.log(weight / weights.sum()))
        return float(total.sum())

    @cached_property
    def _covariances(self) -> list[Array]:
        return self.curvature.covariances()


class Propagation:
    """The integral over the factors of `joint`, with so many `points` for each row's cavity."""

    def __init__(self, joint: Laplace, points: int) -> None:
        self.joint, self.points = joint, points
        self.sites: Array | None = None  # the last ones start the next

    def __call__(self, fixed: Array, Ls: Sequence[Array], ancillary: Array) -> Integral:
        sweep = self.settle(fixed, Ls, ancillary)
        return Integral(sweep.value, sweep.gradient)

    def settle(self, fixed: Array, Ls: Sequence[Array], ancillary: Array) -> Sweep:
        """Update all sites at once, with Anderson's acceleration, until they stand still."""
        if (sites := self.sites) is None:
            at = self.joint.modes(fixed, Ls, ancillary)
            eta = fixed + self.joint.predict(Ls, at.v)
            sites = np.array([at.curve.weight, at.curve.score + at.curve.weight * eta])
        targets, steps, close = list[Array](), list[Array](), None
        for count in range(1, _MOST_SWEEPS):
            sweep = Sweep(self.joint, self.points, sites, fixed, Ls, ancillary)
            step = (sweep.next_sites - sites).ravel()
            if not np.isfinite(off := np.abs(step).max()):
                break
            close = close or np.clip(1e-3 * off, 1e-9, 1e-4)
            if off < close:
                self.sites = sweep.next_sites
                return sweep
            if count % _PATIENCE == 0 and self.points < _MOST_POINTS:  # too few for wider cavities
                self.points, targets, steps = 2 * self.points + 1, [], []
                continue
            targets, steps = [*targets[-_MEMORY:], sweep.next_sites], [*steps[-_MEMORY:], step]
            changes = np.diff(steps, axis=0)
            mix = np.linalg.lstsq(changes @ changes.T, changes @ step)[0]
            sites = sweep.next_sites - np.tensordot(mix, np.diff(targets, axis=0), 1)
            sites[0] = sites[0].clip(0)
        raise np.linalg.LinAlgError("The sites did not settle.")
