"""How an outcome's mean moves with its linear predictors and ancillary parameters."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..families import Binary, Multinomial, Ordinal
from .outcomes import Outcome

_FIRST_STEP, _SECOND_STEP = 1e-5, 1e-4


@dataclass(frozen=True, eq=False)
class Response:
    """An outcome at one value (1, a) of its ancillary parameters.

    `units` (equations,) is a natural size for each linear predictor, to scale numerical steps.
    """

    outcome: Outcome
    ancillary: Array
    units: Array

    def first(self, eta: Array) -> tuple[Array, Array]:
        """Means (batch, labels, rows), and their slopes (batch, labels, equations + a, rows)."""
        outcome, family = self.outcome, self.outcome.family
        for kind, exact in _EXACT.items():
            if outcome.is_plain(kind):
                return exact(family, eta, self.ancillary)
        if outcome.rate == 0:
            slopes = np.zeros((len(eta), 1, 1 + family.n_ancillary, eta.shape[2]))
            slopes[:, :, 0] = 1
            return eta, slopes
        return outcome.mean(eta, self.ancillary), self._numerical(eta)

    def second(self, eta: Array) -> tuple[Array, Array]:
        """For one fit, the slopes of `first`, and how each equation moves them (on a new axis)."""
        m, sizes = eta.shape[1], _SECOND_STEP * self.units
        steps = np.vstack([np.zeros(m), np.diag(sizes), -np.diag(sizes)])
        slopes = self.first(eta + steps[:, :, None])[1]
        bends = slopes[1 : m + 1]
        bends -= slopes[m + 1 :]
        bends /= 2 * sizes[:, None, None, None]
        return slopes[0], bends

    def _numerical(self, eta: Array) -> Array:
        m, mean, slopes = eta.shape[1], self.outcome.mean, []
        for step in np.diag(_FIRST_STEP * np.append(self.units, np.ones(self.ancillary.size))):
            up, down = (mean(eta + s[:m, None], self.ancillary + s[m:]) for s in (step, -step))
            slopes.append((up - down) / (2 * step.sum()))
        return np.stack(slopes, axis=2)


def _binary(family: Any, eta: Array, ancillary: Array) -> tuple[Array, Array]:
    chance, density, _ = family.link.curves(eta)
    return chance, density[:, None]


def _ordinal(family: Any, eta: Array, cuts: Array) -> tuple[Array, Array]:
    below, density, _ = family.link.curves(cuts[:, :, None] - eta)
    J, j = family.n_categories, np.arange(family.n_ancillary)
    slopes = np.zeros((len(eta), J, J, eta.shape[2]))
    slopes[:, j, 1 + j], slopes[:, 1 + j, 1 + j] = density, -density
    slopes[:, :, 0] = -np.diff(density, axis=1, prepend=0, append=0)
    return np.diff(below, axis=1, prepend=0, append=1), slopes


def _multinomial(family: Any, eta: Array, ancillary: Array) -> tuple[Array, Array]:
    shares = family.mean(eta, ancillary)
    own = shares[:, family.others]
    slopes = shares[:, :, None] * -own[:, None]
    for equation, category in enumerate(family.others):
        slopes[:, category, equation] += own[:, equation]
    return shares, slopes


_EXACT: dict[Any, Any] = {Binary: _binary, Ordinal: _ordinal, Multinomial: _multinomial}
