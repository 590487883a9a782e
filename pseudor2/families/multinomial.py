"""The multinomial logit: one equation for each category against the base."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from ..core.arrays import Array, Indices, total, triangle, weigh
from ..core.chain import Second
from ..core.family import Block, CategoricalFamily, Family, Terms, Weighted
from ..core.links import LINKS
from ..core.sample import Sample
from .registry import register_family
from .stepwise import AdjacentCategory


@register_family()
@dataclass(frozen=True)
class Multinomial(CategoricalFamily):
    n_categories: int
    base: int = 0
    name = "multinomial"
    link = LINKS["logit"]
    has_base, ratio_name = True, "relative-risk ratios"

    @classmethod
    def create(cls, link: str | None, n_categories: int, base: int, **options: Any) -> Self:
        return cls(n_categories, base).with_only_link(link)

    @property
    def others(self) -> Indices:
        """The category of each equation."""
        codes = np.arange(self.n_categories)
        return codes[codes != self.base]

    def contrasts(self, base: int) -> Array:
        """The matrix that turns these equations into those against another base."""
        logits = np.eye(self.n_categories)[:, self.others]
        return np.delete(logits - logits[base], base, axis=0)

    @property
    def blocks(self) -> tuple[Block, ...]:  # type: ignore[override]
        return (Block(n_equations=self.n_categories - 1),)

    def describe(self, categories: Sequence[Any]) -> str:
        return f"{len(categories)} categories, base: {categories[self.base]}"

    def equation_labels(self, categories: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(categories[j] for j in self.others)

    def nests(self, other: Family) -> Literal["inside", "boundary"] | None:
        """Adjacent categories are a multinomial logit whose slopes rise in equal steps."""
        logits = isinstance(other, Multinomial | AdjacentCategory)
        return "inside" if logits and other.n_categories == self.n_categories else None  # type: ignore[attr-defined]

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        loglik, scores, p = self._terms(sample, eta)
        return Terms(loglik, list(scores.swapaxes(0, 1)), list(_covariances(p, p).swapaxes(0, 1)))

    def loglik(self, sample: Sample, eta: Array, ancillary: Array) -> Array:
        return self._terms(sample, eta)[0]

    def row_scores(self, sample: Sample, eta: Array, ancillary: Array) -> Array:
        return self._terms(sample, eta)[1]

    def weighted(self, sample: Sample, eta: Array, ancillary: Array) -> Weighted:
        (loglik, scores, p), weights = self._terms(sample, eta), sample.weights
        second = Second(_covariances(p, weigh(p, weights)))
        return Weighted(total(loglik, weights), weigh(scores, weights), second)

    def margins(self) -> Array:
        logits = np.eye(self.n_categories)[:, self.others]
        return np.stack([np.delete(own - logits, j, axis=0) for j, own in enumerate(logits)])

    def bias_scores(self, eta: Array, ancillary: Array, noise: Second) -> Array:
        shares = self.mean(eta, ancillary)[:, self.others]
        covariance = noise.among[:, triangle(self.n_equations)]
        with_mean = np.einsum("brsn,bsn->brn", covariance, shares)
        spread = np.einsum("brrn->brn", covariance) - 2 * with_mean
        return 0.5 * shares * (spread - np.sum(shares * spread, axis=1, keepdims=True))

    def mean(self, eta: Array, ancillary: Array, sample: Sample | None = None) -> Array:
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


def _covariances(p: Array, weighted: Array) -> Array:
    """The weighted covariances of the categories' indicators, packed."""
    batch, m, n = weighted.shape
    packed, start = np.empty((batch, m * (m + 1) // 2, n)), 0
    for j in range(m):
        row = packed[:, start : (start := start + m - j)]
        np.multiply(-weighted[:, j, None], p[:, j:], out=row)
        row[:, 0] += weighted[:, j]
    return packed
