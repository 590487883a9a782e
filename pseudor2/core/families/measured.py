"""Families for measured outcomes: amounts, counts and durations."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..arrays import Array, total
from ..sample import Sample
from .scalar import ScalarFamily, Terms, chain


@dataclass(frozen=True)
class Linear(ScalarFamily):
    """Normal errors. The extra is the log of their maximum-likelihood standard deviation."""

    name, link_name, extra_name = "linear", "identity", "log_sigma"
    n_extra, concave, title = 1, False, "Linear regression"

    def terms(self, sample: Sample, eta: Array, extra: Array) -> Terms:
        precision = np.exp(-2 * extra)
        error = sample.y - eta
        d_eta = error * precision
        squared = error * d_eta
        loglik = -0.5 * squared - (extra + 0.5 * np.log(2 * np.pi))
        h_eta = np.broadcast_to(precision, d_eta.shape)
        return Terms(loglik, d_eta, h_eta, squared - 1, 2 * d_eta, 2 * squared)

    def mean(self, eta: Array, extra: Array) -> Array:
        return eta

    def draw(self, eta: Array, extra: Array, rng: np.random.Generator) -> Array:
        return eta[:, 0] + np.exp(extra) * rng.standard_normal(eta[:, 0].shape)

    def guess(self, sample: Sample) -> Array:
        return self.start(replace(sample, X=np.ones((1, 1, sample.n_rows)), offset=None))

    def start(self, sample: Sample) -> Array:
        """Least squares, which is the maximum itself."""
        y = sample.y if sample.offset is None else sample.y - sample.offset
        y = np.broadcast_to(y, (sample.batch, sample.n_rows))
        moments, gram = chain(sample, y, np.ones(y.shape))
        scale = 1 / np.sqrt(np.maximum(np.diagonal(gram, axis1=1, axis2=2), 1e-300))
        inverse = np.linalg.pinv(gram * scale[:, :, None] * scale[:, None, :], hermitian=True)
        beta = scale * (inverse @ (scale * moments)[:, :, None])[:, :, 0]
        error = y - (beta[:, None] @ sample.X)[:, 0]
        variance = total(error * error, sample.weights) / sample.size
        return np.column_stack([beta, 0.5 * np.log(np.maximum(variance, 1e-300))])


@dataclass(frozen=True)
class Poisson(ScalarFamily):
    name, link_name, title = "poisson", "log", "Poisson regression"

    def terms(self, sample: Sample, eta: Array, extra: Array) -> Terms:
        y, mu = sample.y, np.exp(eta)
        return Terms(y * eta - mu - special.gammaln(y + 1), y - mu, mu)

    def mean(self, eta: Array, extra: Array) -> Array:
        return np.exp(eta)

    def draw(self, eta: Array, extra: Array, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(np.exp(eta[:, 0]))

    def guess(self, sample: Sample) -> Array:
        return np.log(total(sample.y, sample.weights) / sample.size + 1e-12)[:, None]


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """Counts with variance mu + alpha mu². The extra is log alpha."""

    name, extra_name = "negative_binomial", "log_alpha"
    n_extra, concave, title = 1, False, "Negative binomial regression"

    def terms(self, sample: Sample, eta: Array, extra: Array) -> Terms:
        y, mu, r = sample.y, np.exp(eta), np.exp(-extra)
        log_ratio, whole = np.log1p(mu / r), r + mu
        # The gamma functions depend on the count alone, and counts repeat.
        counts, place = np.unique(y, return_inverse=True)
        gammas = (
            -special.betaln(counts + 1, r) - np.log(counts + r),
            special.digamma(counts + r) - special.digamma(r),
            special.zeta(2, counts + r) - special.zeta(2, r),
        )
        ways, first, second = (
            np.take_along_axis(table, place.reshape(y.shape), axis=1) for table in gammas
        )
        error = (y - mu) / whole
        d_r = first - log_ratio - error
        dd_r = second + mu / (r * whole) + error / whole
        return Terms(
            ways + y * (eta + extra) - (y + r) * log_ratio,
            r * error,
            r * mu * (y + r) / whole**2,
            -r * d_r,
            r * mu * error / whole,
            -r * d_r - r * r * dd_r,
        )

    def draw(self, eta: Array, extra: Array, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(rng.gamma(np.exp(-extra), np.exp(eta[:, 0] + extra)))

    def guess(self, sample: Sample) -> Array:
        log_mean = super().guess(sample)
        return np.column_stack([log_mean, np.full(len(log_mean), -0.5)])


@dataclass(frozen=True)
class Weibull(ScalarFamily):
    """Durations with log T = eta + sigma W, W a smallest extreme value. The extra is log sigma."""

    name, link_name, extra_name = "weibull", "log", "log_sigma"
    n_extra, concave, title = 1, False, "Weibull regression"

    def terms(self, sample: Sample, eta: Array, extra: Array) -> Terms:
        ended = 1.0 if sample.event is None else sample.event
        log_time, shape = np.log(sample.y), np.exp(-extra)
        z = (log_time - eta) * shape
        hazard = np.exp(z)
        excess = hazard - ended
        return Terms(
            ended * (z - extra - log_time) - hazard,
            excess * shape,
            hazard * shape**2,
            excess * z - ended,
            (hazard * z + excess) * shape,
            (hazard * z + excess) * z,
        )

    def mean(self, eta: Array, extra: Array) -> Array:
        return np.exp(eta + special.gammaln(1 + np.exp(extra))[:, :, None])

    def draw(self, eta: Array, extra: Array, rng: np.random.Generator) -> Array:
        return np.exp(eta[:, 0]) * rng.standard_exponential(eta[:, 0].shape) ** np.exp(extra)

    def guess(self, sample: Sample) -> Array:
        return Linear().guess(replace(sample, y=np.log(sample.y)))

    def start(self, sample: Sample) -> Array:
        return Linear().start(replace(sample, y=np.log(sample.y)))
