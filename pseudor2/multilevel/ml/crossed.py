"""The marginal likelihood where quadrature cannot take every group, as with crossed groups."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from ...core.arrays import Array
from ..layout import Layout
from .marginal import Marginal, ladder
from .propagation import Propagation, Sweep

_NEGLIGIBLE = 0.2  # a shift of the estimates, in standard errors
_CLOSE = 5e-3  # in the log-likelihood of up to 10,000 rows
_MOST_NODES = 700
_STEP = 1e-2


class Propagated(Marginal):
    """Expectation propagation, plus the groups' skew as a plane that touches it at `centre`.

    The skew is smooth and bends little, but has no cheap gradient. `asked` fixes its points.
    """

    def __init__(self, layout: Layout, params: Array, asked: int | None = None) -> None:
        super().__init__(layout)
        self.asked, self.integrate = asked, Propagation(self.joint, 15)
        self.centre: Array | None = None
        self.lift, self.tilt = 0.0, np.zeros(len(params))
        self._choose_points(params)

    def __call__(self, params: Array, *, differentiate: bool = True) -> tuple[float, Array]:
        value, gradient = super().__call__(params, differentiate=differentiate)
        beta, tilts, ancillary = self.split(self.tilt)
        by_L = []
        for S, L in zip(tilts, self.split(params).Ls, strict=True):
            pulled = (S + S.T) @ L / _damper(L)
            by_L.append(pulled - L * np.vdot(pulled, L) / (2 * _damper(L) ** 2))
        value += self.lift + float(self.tilt @ self._coordinates(params))
        return value, gradient + self.join(beta, by_L, ancillary)

    def recentre(self, params: Array, scale: Array) -> bool:
        """Lay the plane afresh, unless `params` are near its centre. Say whether it was laid."""
        moved = np.inf if self.centre is None else np.linalg.solve(scale, params - self.centre)
        if np.abs(moved).max() < _NEGLIGIBLE:
            return False
        self._choose_points(params)
        places = [params, *self._neighbours(params, scale)]
        skews = np.array([self._skew(self._settle(place)) for place in places])
        where = np.array([self._coordinates(place) for place in places])
        self.tilt = np.linalg.solve(where[1:] - where[0], skews[1:] - skews[0])
        self.centre, self.lift = params, skews[0] - self.tilt @ where[0]
        return True

    def laplace_error(self, params: Array, scale: Array) -> float | None:
        """What Laplace's log-likelihood lacks, if that is nearly constant around `params`."""
        laplace = Marginal(self.layout)
        laplace.joint = self.joint
        (rough, slopes), (value, gradient) = laplace(params), self(params)
        if np.abs((gradient - slopes) @ scale).max() > _NEGLIGIBLE:
            return None
        error = value + self._skew(self._settle(params)) - rough
        # Every gradient vanishes at an SD of zero, so look also where the upper limits will lie.
        wider = params.copy()
        wider[self.diagonal] += np.copysign(2 * np.diag(scale), params)[self.diagonal]
        sweep = self._settle(wider)
        change = sweep.value[0] + self._skew(sweep) - laplace.value(wider) - error
        return error if abs(change) < 2 * _NEGLIGIBLE else None

    @property
    def _blocks(self) -> list[tuple[slice, Any]]:  # type: ignore[override]
        return [(slice(None), self.integrate)]

    def _coordinates(self, params: Array) -> Array:
        """Those of the plane. Like the skew, they grow as a small variance and as a large SD."""
        beta, Ls, ancillary = self.split(params)
        return self.join(beta, [L @ L.T / _damper(L) for L in Ls], ancillary)

    def _neighbours(self, params: Array, scale: Array) -> Iterator[Array]:
        """One a coordinate. Covariances only grow, since a singular one cannot shrink."""
        yield from params + _STEP * scale.T[: self.k]
        beta, Ls, ancillary = self.split(params)
        for t, (L, errors) in enumerate(zip(Ls, self.split(np.diag(scale)).Ls, strict=True)):
            for cell in zip(*self.cells[t], strict=True):
                extra = np.isin(np.arange(len(L)), cell) * np.sqrt(_STEP * errors.max() / 2)
                wider = np.linalg.qr(np.vstack([L.T, extra])).R.T
                yield self.join(beta, [*Ls[:t], wider, *Ls[t + 1 :]], ancillary)

    def _settle(self, params: Array) -> Sweep:
        """Symmetric roots stand in for each L, so that the nodes do not jump with its signs."""
        beta, Ls, ancillary = self.split(params)
        roots = [U * sizes @ U.T for U, sizes, _ in map(np.linalg.svd, self.inner_first(Ls))]
        return self.integrate.settle(self.layout.fixed(beta), roots, ancillary)

    def _skew(self, sweep: Sweep) -> float:
        return sum(sweep.skew(t, points) for t, points in enumerate(self.skew_points) if points > 1)

    def _choose_points(self, params: Array) -> None:
        sweep, close = self._settle(params), _CLOSE * max(len(self.layout.outcome.y) / 10_000, 1)

        def rows(points: int) -> float:
            return sweep.without_sites(sweep.mean, sweep.variance, points)[1].sum()

        self.integrate.points = _enough(rows, ladder(1, 99), close / 10)
        sweep = self._settle(params)
        self.skew_points = [
            self.asked or _enough(partial(sweep.skew, t), ladder(factor.q, _MOST_NODES), close)
            for t, factor in enumerate(self.joint.factors)
        ]


def _damper(L: Array) -> float:
    return float(np.sqrt(4 + np.vdot(L, L)))


def _enough(value: Callable[[int], float], ladder: list[int], close: float) -> int:
    """The first of the points on the `ladder` after which the `value` stands still."""
    value = cache(value)
    still = (few for few, more in pairwise(ladder) if abs(value(more) - value(few)) < close)
    return next(still, max(ladder, default=1))
