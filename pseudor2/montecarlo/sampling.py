"""How rows enter a sample: in clusters, and with chances that depend on their outcome.

Both act on normal scores, which are then turned into predictors and errors. So every marginal
law, the right link and the true R² are what they would be with independent rows.
"""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, Indices, Mask


class Sampling(NamedTuple):
    """The factors of these names; see docs/studies.md."""

    clusters: int = 0
    icc: float = 0.0
    predictor_icc: float = 0.5
    informative_weights: float = 1.0

    @property
    def touches_errors(self) -> bool:
        return self.icc > 0 or self.informative_weights > 1

    def codes(self, n: int) -> Indices | None:
        """Each row's cluster. Their sizes differ by one at most."""
        return np.arange(n) * self.clusters // n if self.clusters else None

    def select(
        self, rng: np.random.Generator, scores: Array, high: Mask
    ) -> tuple[Array, Array | None]:
        """Favour the rows whose error is positive where `high`, and negative elsewhere.

        Half of the population is like that, whatever its predictors, so their law is unchanged.
        Returns the sample's scores (batch, rows), and the weights that undo the selection.
        """
        ratio = self.informative_weights
        if ratio == 1:
            return scores, None
        favoured = rng.random(scores.shape) < ratio / (1 + ratio)
        weights = np.where(favoured, 1, ratio)
        weights /= weights.mean(axis=1, keepdims=True)
        return np.where(favoured == high, 1, -1) * np.abs(scores), weights


def clustered(rng: np.random.Generator, scores: Array, codes: Indices | None, icc: float) -> Array:
    """Make standard normals (..., rows) correlate within clusters, in place."""
    if codes is not None and icc:
        shared = rng.standard_normal((*scores.shape[:-1], int(codes.max()) + 1))
        scores *= np.sqrt(1 - icc)
        scores += np.sqrt(icc) * shared.take(codes, axis=-1)
    return scores
