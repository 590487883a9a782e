"""The binary family: P(y = 1) = cdf(eta)."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, total_log
from ..core.family import CategoricalFamily, Derivatives
from ..core.links import Link, Logit
from ..core.sample import Sample
from .scalar import ScalarFamily, Terms, chain

_TINY = 1e-30


@dataclass(frozen=True)
class Binary(CategoricalFamily, ScalarFamily):
    link: Link
    name = "binary"
    n_categories = 2

    def loglik(self, sample: Sample, eta: Array, ancillary: Array) -> Array:
        link, x = self.link, eta[:, 0]
        if link.symmetric:
            return link.log_cdf(x * _signs(sample))
        return np.where(sample.y, link.log_cdf(x), link.log_sf(x))

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        loglik = self.loglik(sample, eta[:, None], ancillary)
        d_eta = np.exp(self.link.log_pdf(eta) - loglik) * _signs(sample)
        return Terms(loglik, d_eta, d_eta * (d_eta - self.link.slope(eta)))

    def derivatives(self, sample: Sample, params: Array) -> Derivatives:
        """Work with probabilities, which is quick, unless one is too small to trust."""
        link, signs = self.link, _signs(sample)
        if not link.symmetric:
            return super().derivatives(sample, params)
        margin = self.predictors(sample, params)[:, 0] * signs
        if isinstance(link, Logit):
            observed, ratio, curvature = logit_terms(np.negative(margin, out=margin))
        else:
            observed, ratio, slope = link.curves(margin)
            ratio /= observed
            curvature = ratio * (ratio - slope)
        if not observed.min() > _TINY:
            return super().derivatives(sample, params)
        ratio *= signs
        return Derivatives(total_log(observed, sample.weights), *chain(sample, ratio, curvature))

    def mean(self, eta: Array, ancillary: Array) -> Array:
        event = self.link.cdf(eta)
        return np.concatenate([1 - event, event], axis=1)

    def guess(self, sample: Sample) -> Array:
        return self.link.ppf(self.shares(sample)[:, 1:])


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
