"""Values of a multilevel model's parameters: posterior draws, or a maximum as a single draw."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.arrays import Array, Indices


@dataclass(frozen=True, eq=False)
class Draws:
    """Values for the user's own columns. The leading axis holds chain after chain.

    Attributes
    ----------
    params : (draws, k), in the family's layout: the coefficients, then cut-points or a log SD.
    covariances, effects : for each group term, (draws, q, q) and (draws, q, groups).
    """

    params: Array
    covariances: tuple[Array, ...] = ()
    effects: tuple[Array, ...] = ()

    @property
    def spreads(self) -> Array:
        """For each group term its SDs, then its correlations: (draws, spreads)."""
        return np.hstack([self.params[:, :0], *map(spreads, self.covariances)])

    def take(self, some: Indices) -> Self:
        covariances, effects = (
            tuple(a[some] for a in part) for part in (self.covariances, self.effects)
        )
        return type(self)(self.params[some], covariances, effects)

    def with_fresh_groups(self, rng: np.random.Generator) -> Self:
        """The same parameters, with each group's effects drawn anew from their distribution."""
        effects = []
        for covariance, old in zip(self.covariances, self.effects, strict=True):
            values, vectors = np.linalg.eigh(covariance)
            effects.append(vectors * np.sqrt(values.clip(0))[:, None] @ rng.normal(size=old.shape))
        return type(self)(self.params, self.covariances, tuple(effects))


def spreads(covariance: Array) -> Array:
    """The SDs, then the correlations, of covariances (..., q, q)."""
    sd = np.sqrt(np.einsum("...ii->...i", covariance))
    a, b = np.triu_indices(sd.shape[-1], 1)
    with np.errstate(invalid="ignore"):
        correlations = covariance[..., a, b] / (sd[..., a] * sd[..., b])
    return np.concatenate([sd, np.clip(correlations, -1, 1)], axis=-1)
