"""The multinomial logit: one equation for each category against the base."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Indices, gram, project, total, triangle, weigh
from ..links import LINKS
from ..sample import Sample
from .base import CategoricalFamily, Derivatives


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

    def loglik(self, sample: Sample, eta: Array, extra: Array) -> Array:
        return self._terms(sample, eta)[0]

    def residuals(self, sample: Sample, eta: Array, extra: Array) -> Array:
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

    def mean(self, eta: Array, extra: Array) -> Array:
        p, log_total = _softmax(eta)
        at_base = np.exp(-log_total)[:, None]
        return np.concatenate([p[:, : self.base], at_base, p[:, self.base :]], axis=1)

    def guess(self, sample: Sample) -> Array:
        logs = np.log(self.shares(sample))
        return logs[:, self.others] - logs[:, self.base, None]

    def _terms(self, sample: Sample, eta: Array) -> tuple[Array, Array, Array]:
        member = (sample.y[:, None, :] == self.others[:, None]).astype(float)
        p, log_total = _softmax(eta)
        return (member * eta).sum(axis=1) - log_total, member - p, p


def _softmax(eta: Array) -> tuple[Array, Array]:
    """The probabilities of all but the base, and the log of the odds' total."""
    if eta.max() < 500:
        odds, shift, at_base = np.exp(eta), np.zeros(1), np.ones(1)
    else:
        shift = np.maximum(eta.max(axis=1), 0)
        odds, at_base = np.exp(eta - shift[:, None]), np.exp(-shift)
    whole = odds.sum(axis=1) + at_base
    odds /= whole[:, None]
    return odds, np.log(whole) + shift
