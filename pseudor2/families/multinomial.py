"""The multinomial logit: one equation for each category against the base."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, Indices, gram, project, total, triangle, weigh
from ..core.family import CategoricalFamily, Derivatives
from ..core.links import LINKS
from ..core.sample import Sample


@dataclass(frozen=True)
class Multinomial(CategoricalFamily):
    n_categories: int
    base: int = 0
    name = "multinomial"
    link = LINKS["logit"]

    @property
    def n_equations(self) -> int:
        return self.n_categories - 1

    @property
    def others(self) -> Indices:
        """The category of each equation."""
        codes = np.arange(self.n_categories)
        return codes[codes != self.base]

    def contrasts(self, base: int) -> Array:
        """The matrix that turns these equations into those against another base."""
        logits = np.eye(self.n_categories)[:, self.others]
        return np.delete(logits - logits[base], base, axis=0)

    def loglik(self, sample: Sample, eta: Array, ancillary: Array) -> Array:
        return self._terms(sample, eta)[0]

    def residuals(self, sample: Sample, eta: Array, ancillary: Array) -> Array:
        return self._terms(sample, eta)[1]

    def derivatives(self, sample: Sample, params: Array) -> Derivatives:
        loglik, residuals, p = self._terms(sample, self.predictors(sample, params))
        m, k, weighted = self.n_equations, params.shape[1], weigh(p, sample.weights)
        blocks = []
        for j in range(m):
            covariances = -weighted[:, j, None] * p[:, j:]
            covariances[:, 0] += weighted[:, j]
            blocks.append(covariances)
        grams = gram(sample.X, np.concatenate(blocks, axis=1))[:, triangle(m)]
        return Derivatives(
            total(loglik, sample.weights),
            project(weigh(residuals, sample.weights), sample.X).reshape(len(grams), k),
            grams.transpose(0, 1, 3, 2, 4).reshape(len(grams), k, k),
        )

    def mean(self, eta: Array, ancillary: Array) -> Array:
        odds, at_base, _ = _odds(eta)
        whole = odds.sum(axis=1) + at_base
        probabilities = np.empty((len(eta), self.n_categories, eta.shape[-1]))
        probabilities[:, self.others], probabilities[:, self.base] = odds, at_base
        probabilities /= whole[:, None]
        return probabilities

    def guess(self, sample: Sample) -> Array:
        logs = np.log(self.shares(sample))
        return logs[:, self.others] - logs[:, self.base, None]

    def _terms(self, sample: Sample, eta: Array) -> tuple[Array, Array, Array]:
        member = (sample.y[:, None, :] == self.others[:, None]).astype(float)
        p, at_base, shift = _odds(eta)
        whole = p.sum(axis=1) + at_base
        p /= whole[:, None]
        loglik = np.einsum("bjn,bjn->bn", member, eta) - shift - np.log(whole)
        return loglik, member - p, p


def _odds(eta: Array) -> tuple[Array, Array | float, Array | float]:
    """The odds of the other categories and of the base, all divided by exp(shift); and shift."""
    if eta.max(initial=0) < 500:
        return np.exp(eta), 1.0, 0.0
    shift = np.maximum(eta.max(axis=1), 0)
    return np.exp(eta - shift[:, None]), np.exp(-shift), shift
