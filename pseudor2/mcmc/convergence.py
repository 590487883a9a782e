"""Whether chains have mixed: the diagnostics, and what they must reach."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.arrays import Array, Indices

_ENOUGH = 400
_STRETCHES = 10


@dataclass(frozen=True)
class Targets:
    """The least effective size and the largest R-hat that count as mixed."""

    ess: float
    rhat: float

    @classmethod
    def of(cls, chains: int, draws: int) -> Self:
        """400 and 1.01 (Vehtari et al. 2021), eased for runs too short ever to show them."""
        return cls(min(_ENOUGH, chains * draws / 4), float(np.clip(1 + 8 / draws, 1.01, 1.05)))

    def shortfall(self, ess: Array, rhat: Array) -> Array:
        """By what factor each parameter misses its worse target: at most 1 if it has mixed."""
        factor = np.maximum(self.ess / ess, (rhat - 1) / (self.rhat - 1))
        return np.where(np.isnan(factor), np.inf, factor)


def diagnose(values: Array) -> tuple[Array, Array]:
    """Bulk effective size and rank-normalised split R-hat of values (..., chain, draw)."""
    from arviz_stats.base import array_stats

    halves = values
    if values.shape[-2] == 1:  # R-hat needs two chains
        halves = values[..., : values.shape[-1] // 2 * 2].reshape(*values.shape[:-2], 2, -1)
    with np.errstate(all="ignore"):
        return array_stats.ess(values), array_stats.rhat(halves)


def slowest(values: Array, count: int = 2) -> Indices:
    """Which of many parameters (chain, draw, parameter) differ most between stretches of the run.

    This takes one pass, so thousands of latent values can be screened for `diagnose`.
    """
    stretches = [part for chain in values for part in np.array_split(chain, _STRETCHES)]
    between = np.var([part.mean(axis=0) for part in stretches], axis=0)
    within = np.mean([part.var(axis=0) for part in stretches], axis=0)
    return np.argsort(between / np.maximum(within, 1e-300))[-count:]
