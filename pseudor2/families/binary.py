"""The binary family: P(y = 1) = cdf(eta)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..core.arrays import Array, total_log, weigh
from ..core.chain import Second
from ..core.family import CategoricalFamily, Terms, Weighted
from ..core.links import Link, Logit, get_link
from ..core.sample import Sample
from .registry import register_family

_TINY = 1e-30


@register_family(aliases=["binomial"])
@dataclass(frozen=True)
class Binary(CategoricalFamily):
    link: Link

    name = "binary"
    n_categories = 2

    @classmethod
    def create(cls, link: str | None, n_categories: int, base: int, **options: Any) -> Self:
        return cls(get_link(link or "logit"))

    @property
    def ratio_name(self) -> str | None:  # type: ignore[override]
        return {"logit": "odds ratios", "cloglog": "hazard ratios"}.get(self.link.name)

    def describe(self, categories: Sequence[Any]) -> str:
        return f"event: {categories[1]}, against {categories[0]}"

    def loglik(self, sample: Sample, eta: Array, ancillary: Array) -> Array:
        link, x = self.link, eta[:, 0]
        if link.symmetric:
            return link.log_cdf(x * _signs(sample))
        return np.where(sample.y, link.log_cdf(x), link.log_sf(x))

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        loglik, x = self.loglik(sample, eta, ancillary), eta[:, 0]
        score = np.exp(self.link.log_pdf(x) - loglik) * _signs(sample)
        return Terms(loglik, [score], [score * (score - self.link.slope(x))])

    def weighted(self, sample: Sample, eta: Array, ancillary: Array) -> Weighted:
        """Work with probabilities, which is quick, unless one is too small to trust."""
        link, signs, weights = self.link, _signs(sample), sample.weights
        if not link.symmetric:
            return super().weighted(sample, eta, ancillary)
        margin = eta[:, 0] * signs
        if isinstance(link, Logit):
            observed, ratio, curvature = logit_terms(np.negative(margin, out=margin))
        else:
            observed, ratio, slope = link.curves(margin)
            ratio /= observed
            curvature = ratio * (ratio - slope)
        if not observed.min() > _TINY:
            return super().weighted(sample, eta, ancillary)
        ratio *= signs
        second = Second(weigh(curvature, weights)[:, None])
        return Weighted(total_log(observed, weights), weigh(ratio, weights)[:, None], second)

    def mean(self, eta: Array, ancillary: Array, sample: Sample | None = None) -> Array:
        event = self.link.cdf(eta)
        return np.concatenate([1 - event, event], axis=1)

    def event_probability(self, eta: Array, ancillary: Array, sample: Sample) -> Array:
        return self.link.cdf(eta[:, 0])

    def guess(self, sample: Sample) -> Array:
        return self.link.ppf(self.shares(sample)[:, 1:])

    def margins(self) -> Array:
        return np.array([[[-1.0]], [[1.0]]])

    def bias_scores(self, eta: Array, ancillary: Array, noise: Second) -> Array:
        link, p = self.link, self.link.cdf(eta)
        if isinstance(link, Logit):
            return p * (1 - p) * (0.5 - p) * noise.among
        bend = link.pdf(eta) ** 2 * link.slope(eta) * noise.among
        return bend / np.maximum(2 * p * (1 - p), 1e-15)


def logit_terms(against: Array) -> tuple[Array, Array, Array]:
    """A logit's probability, gradient and curvature, from the log-odds against each row's outcome.

    The argument is overwritten.
    """
    miss = np.exp(against, out=against)
    observed = miss + 1
    np.divide(1, observed, out=observed)
    miss *= observed
    return observed, miss, miss * observed


def _signs(sample: Sample) -> Array:
    return (sample.y * 2 - 1).astype(float)
