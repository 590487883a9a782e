"""The profile of the restricted likelihood along any function of the spreads.

A maximum of the likelihood less a penalty on the function's distance from a target is a point
of the profile, wherever it lands. So no constraint has to be solved.
"""

from collections.abc import Callable

import numpy as np

from ...core.arrays import Array
from .climbing import ascend
from .marginal import MOST_SD
from .restricted import Restricted

_STIFFNESS = 50.0
_NEAR = 0.03
_MOST_POINTS = 14


class Profile:
    """Points (z, value, params), z being the signed root of the likelihood-ratio statistic.

    `function` maps parameters (..., all) to values (...) that lie within `bounds`.
    """

    def __init__(
        self,
        restricted: Restricted,
        function: Callable[[Array], Array],
        bounds: tuple[float, float] = (0, np.inf),
    ) -> None:
        self.restricted, self.function, self.bounds = restricted, function, bounds
        self.peak = restricted.peak
        self.points = [(0.0, float(function(self.peak.params)), self.peak.params)]

    def limit(self, z: float) -> float:
        """The function's value where the signed root is `z`, or the bound that comes first."""
        side, bound = np.sign(z), self.bounds[int(z > 0)]
        for _ in range(_MOST_POINTS):
            known = sorted((p for p in self.points if p[0] * side >= 0), key=lambda p: abs(p[0]))
            beyond = next((i for i, p in enumerate(known) if abs(p[0]) >= abs(z)), len(known) - 1)
            (z0, value0, _), (z1, value1, _) = known[max(beyond - 1, 0)], known[beyond]
            nearest = min(known, key=lambda p: abs(p[0] - z))
            start = self.restricted.off_the_edge(nearest[2])
            error = float(np.linalg.norm(self._slopes(start)))
            pace = error if z1 == z0 else abs((value1 - value0) / (z1 - z0))  # per unit of z
            short, covered = abs(z1) < abs(z), abs(value1 - known[0][1])
            if short:  # never go much beyond what is known
                pace = min(max(pace, 0.1 * error), max(error, 2 * covered / abs(z - z1)))
            target = float(np.clip(value1 + pace * (z - z1), *self.bounds))
            if abs(nearest[0] - z) < _NEAR or not pace > 0:
                return target
            if short and (abs(value1 - bound) <= 0.03 * min(pace, error) or self._absurd(start)):
                return bound
            before = len(self.points)
            slack = z * pace / _STIFFNESS  # by which the penalty will fall short
            self._visit(float(np.clip(target + slack, *self.bounds)), start, side, pace)
            if len(self.points) == before:  # the likelihood cannot be worked out so far away
                break
        return bound if short else target

    def trace(self, z: Array) -> Array:
        """The parameters (some, all) along the points that `limit` has visited."""
        known = sorted(self.points, key=lambda p: p[:2])
        roots, params = [p[0] for p in known], np.array([p[2] for p in known])
        return np.transpose([np.interp(z, roots, column) for column in params.T])

    def _absurd(self, params: Array) -> bool:
        """Whether the spreads have run so far that the data evidently set them no limit."""
        normal = self.restricted.marginal.layout.outcome.normal
        return not normal and np.abs(params[self.restricted.spreads]).max() > MOST_SD / 2

    def _slopes(self, params: Array) -> Array:
        """The function's gradient, in standard errors."""
        return self._gradient(params) @ self.peak.scale

    def _gradient(self, params: Array) -> Array:
        sizes = 1e-4 * self.restricted.units
        steps, gradient = np.diag(sizes)[self.restricted.spreads], np.zeros(len(params))
        gradient[self.restricted.spreads] = self.function(params + steps) - self.function(
            params - steps
        )
        return np.nan_to_num(gradient / (2 * sizes))

    def _visit(self, target: float, start: Array, side: float, pace: float) -> None:
        slopes, scale = self._slopes(start), self.peak.scale
        error = max(float(np.linalg.norm(slopes)), 1e-300)
        along, stiffness = slopes / error, _STIFFNESS / pace**2

        def penalised(params: Array) -> tuple[float, Array]:
            value, gradient = self.restricted(params)
            miss = float(self.function(params)) - target
            return value - stiffness * miss**2 / 2, gradient - stiffness * miss * self._gradient(
                params
            )

        distance = (target - self.function(start)) / error
        guess = start + scale @ along * distance
        if abs(self.function(guess) - target) < abs(distance) * error:
            start = guess
        narrowed = scale - np.outer(scale @ along, along) * (1 - (1 + stiffness * error**2) ** -0.5)
        params, value = ascend(penalised, start, narrowed, 0.02, most_steps=50)
        reached = float(self.function(params))
        drop = self.peak.value - value - stiffness * (reached - target) ** 2 / 2
        if np.isfinite(drop):
            self.points.append((side * np.sqrt(max(2 * drop, 1e-6)), reached, params))
