"""Adaptive quadrature for nested groups: at each node of an outer group, the inner integrals."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Array
from ..layout import Factor
from ..outcomes import Outcome
from .laplace import Gradient, Integral, Laplace, hermite

_SETTLED = 0.05  # nodes stay where they are until they are this many SDs off
_LONGEST = 2.0  # a step of the nodes, on the scale of the linear predictor


def quadrature(
    outcome: Outcome, factors: Sequence[Factor], points: Sequence[int]
) -> "Laplace | Nested":
    """The integral over factors that are each nested in the next."""
    if len(factors) == 1:
        return Laplace(outcome, factors, points[0])
    return Nested(outcome, factors, points)


class Nested:
    """The integral over the last of `factors`, which has one varying column.

    The inner factors see one copy of the rows for each node.
    """

    def __init__(self, outcome: Outcome, factors: Sequence[Factor], points: Sequence[int]) -> None:
        *inner, self.factor = factors
        (self.nodes,), self.weights = hermite(max(points[-1], 3))
        copies = len(self.nodes)
        rows = np.tile(np.arange(len(outcome.y)), copies)
        self.inner = quadrature(
            outcome.rows(rows), [f.repeated(copies) for f in inner], points[:-1]
        )
        parents = inner[-1].parents(self.factor)
        assert parents is not None
        self.children = Factor(parents, np.ones((1, len(parents))))
        self.centre, self.width = np.zeros(self.factor.n_groups), np.full(self.factor.n_groups, 0.5)

    def __call__(self, fixed: Array, Ls: Sequence[Array], ancillary: Array) -> Integral:
        factor, nodes, sd = self.factor, self.nodes[:, None], Ls[-1][0, 0]
        for attempt in range(50):
            v, width = self.centre + nodes * self.width, self.width
            inner = self.inner((fixed + factor.predict(sd * v[None])).ravel(), Ls[:-1], ancillary)
            logs = self.children.total(inner.values.reshape(len(nodes), -1)) - 0.5 * v * v
            if not self._adapt(logs, sd, damping=1 + attempt // 4):
                break
        logs += 0.5 * nodes**2 + np.log(self.weights)[:, None]
        top = logs.max(axis=0)
        shares = np.exp(logs - top)
        total = shares.sum(axis=0)

        def gradient(mass: Array) -> Gradient:
            found = inner.gradient(self.children.spread(shares * (mass / total)).ravel())
            by_eta = found.eta.reshape(len(nodes), -1)
            by_sd = np.sum(factor.project(by_eta)[0] * v).reshape(1, 1)
            return Gradient(by_eta.sum(axis=0), [*found.Ls, by_sd], found.ancillary)

        return Integral(top + np.log(total * width), gradient)

    def _adapt(self, logs: Array, sd: float, damping: int) -> bool:
        """Move the nodes to the parabola that fits the log integrand; say whether they moved."""
        if not np.isfinite(logs).all():
            return False
        slope = (self.weights * self.nodes) @ logs
        curvature = np.maximum((self.weights * (1 - self.nodes**2)) @ logs, self.width**2)
        off = np.maximum(np.abs(slope), np.abs(curvature - 1) / 2)
        if off.max() < _SETTLED:
            return False
        longest = _LONGEST / max(abs(sd), 1e-9)
        step = np.clip(self.width * slope / curvature, -longest, longest)
        self.centre = self.centre + step / damping
        self.width = self.width * curvature ** (-0.5 / damping)
        return True
