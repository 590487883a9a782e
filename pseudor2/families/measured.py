"""Families for measured outcomes: amounts, counts and durations."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..core.arrays import Array, total
from ..core.sample import Sample
from .scalar import ScalarFamily, Terms, chain

_LARGE_COUNT = 1e4  # from here on, the terms of the plain log-likelihood nearly cancel
_LARGE_SHAPE = 100.0  # from here on, three terms of Stirling's series are exact


class MeasuredFamily(ScalarFamily):
    """A family whose outcome is a number. Here `eta` is (batch, 1, rows), as are the results."""

    @abstractmethod
    def survival(self, eta: Array, ancillary: Array, value: float) -> Array:
        """The probability of an outcome above `value`."""

    @abstractmethod
    def quantile(self, eta: Array, ancillary: Array, q: float) -> Array: ...


@dataclass(frozen=True)
class Linear(MeasuredFamily):
    """Normal errors. The ancillary is the log of their maximum-likelihood standard deviation."""

    name, link_name, ancillary_name = "linear", "identity", "log_sigma"
    n_ancillary, concave, title = 1, False, "Linear regression"

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        precision = np.exp(-2 * ancillary)
        error = sample.y - eta
        d_eta = error * precision
        squared = error * d_eta
        loglik = -0.5 * squared - (ancillary + 0.5 * np.log(2 * np.pi))
        h_eta = np.broadcast_to(precision, d_eta.shape)
        return Terms(loglik, d_eta, h_eta, squared - 1, 2 * d_eta, 2 * squared)

    def mean(self, eta: Array, ancillary: Array) -> Array:
        return eta

    def draw(self, eta: Array, ancillary: Array, rng: np.random.Generator) -> Array:
        return eta[:, 0] + np.exp(ancillary) * rng.standard_normal(eta[:, 0].shape)

    def survival(self, eta: Array, ancillary: Array, value: float) -> Array:
        return special.ndtr((eta - value) / np.exp(ancillary)[:, :, None])

    def quantile(self, eta: Array, ancillary: Array, q: float) -> Array:
        return eta + special.ndtri(q) * np.exp(ancillary)[:, :, None]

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
class Poisson(MeasuredFamily):
    name, link_name, title = "poisson", "log", "Poisson regression"

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        y, mu = sample.y, np.exp(eta)
        counts, place = _distinct(y)
        if counts[-1] < _LARGE_COUNT:
            return Terms(y * eta - mu - special.gammaln(counts + 1)[place], y - mu, mu)
        gap = eta - np.log(np.maximum(y, 1))
        shortfall = np.where(y > 0, y * (gap - np.expm1(gap)), -mu)
        return Terms(shortfall + _saturated(counts)[place], y - mu, mu)

    def mean(self, eta: Array, ancillary: Array) -> Array:
        return np.exp(eta)

    def draw(self, eta: Array, ancillary: Array, rng: np.random.Generator) -> np.ndarray:
        return _poisson(np.exp(eta[:, 0]), rng)

    def survival(self, eta: Array, ancillary: Array, value: float) -> Array:
        return special.pdtrc(np.floor(value), np.exp(eta)) if value >= 0 else np.ones(eta.shape)

    def quantile(self, eta: Array, ancillary: Array, q: float) -> Array:
        from scipy.stats import poisson

        return poisson.ppf(q, np.exp(eta))

    def guess(self, sample: Sample) -> Array:
        return np.log(total(sample.y, sample.weights) / sample.size + 1e-12)[:, None]

    def start(self, sample: Sample) -> Array:
        """Weighted least squares on the log scale, which is near the maximum in any units."""
        level = (total(sample.y, sample.weights) / sample.size)[:, None]
        near = sample.y + np.minimum(level, 1) / 2 + 1e-12
        working = np.log(near) + (sample.y - near) / near
        weights = near if sample.weights is None else near * sample.weights
        return Linear().start(replace(sample, y=working, weights=weights))[:, :-1]


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """Counts with variance mu + alpha mu². The ancillary is log alpha.

    The formulas keep their digits as alpha falls to 0, where the model becomes the Poisson.
    """

    name, ancillary_name = "negative_binomial", "log_alpha"
    n_ancillary, concave, title = 1, False, "Negative binomial regression"

    def shape(self, ancillary: Array) -> Array:
        """The gamma distribution's shape, 1 / alpha: (batch, 1)."""
        return np.exp(-ancillary)

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        y, mu, r = sample.y, np.exp(eta), self.shape(ancillary)
        counts, place = _distinct(y)
        peak, first, second = (np.take_along_axis(t, place, axis=1) for t in _peak(counts, r))
        # The log-likelihood is its value at mu = y, less half the deviance.
        whole, above = r + mu, y + r
        error = (y - mu) / whole
        log_ratio = np.where(error > -0.5, np.log1p(np.maximum(error, -0.5)), np.log(above / whole))
        surprise = r * (y - mu) / (mu * above)  # y (r + mu) / (mu (r + y)) - 1
        d_deviance = r * (error - log_ratio)
        return Terms(
            peak + r * log_ratio - special.xlog1py(y, surprise),
            r * error,
            r * mu * above / whole**2,
            first + d_deviance,
            r * mu * error / whole,
            second + d_deviance - (r * error) ** 2 / above,
        )

    def draw(self, eta: Array, ancillary: Array, rng: np.random.Generator) -> np.ndarray:
        r = self.shape(ancillary)
        return _poisson(rng.gamma(r, np.exp(eta[:, 0]) / r), rng)

    def survival(self, eta: Array, ancillary: Array, value: float) -> Array:
        mu, r = np.exp(eta), self.shape(ancillary)[:, :, None]
        return special.betainc(value // 1 + 1, r, mu / (mu + r)) if value >= 0 else mu**0

    def quantile(self, eta: Array, ancillary: Array, q: float) -> Array:
        from scipy.stats import nbinom

        mu = np.exp(eta)
        r = np.minimum(self.shape(ancillary)[:, :, None], 1e9 * mu)
        return nbinom.ppf(q, r, r / (r + mu))

    def guess(self, sample: Sample) -> Array:
        log_mean = super().guess(sample)
        return np.column_stack([log_mean, np.full(len(log_mean), -0.5)])

    def start(self, sample: Sample) -> Array:
        """Least squares on the log scale, and alpha from the moments of its residuals."""
        level = (total(sample.y, sample.weights) / sample.size)[:, None]
        if level.max() > 5:  # Poisson weights would let the few largest counts decide
            beta = Linear().start(replace(sample, y=np.log(sample.y + 0.5)))[:, :-1]
        else:
            beta = super().start(sample)
        mu = np.exp(Poisson().predictors(sample, beta)[:, 0])
        share = (mu / (1 + mu)) ** 2
        excess = total(((sample.y - mu) ** 2 - sample.y) / (1 + mu) ** 2, sample.weights)
        alpha = excess / total(share, sample.weights)
        floor = 0.01 / (1 + level[:, 0])
        return np.column_stack([beta, *[np.log(np.clip(alpha, floor, 2))] * self.n_ancillary])


@dataclass(frozen=True)
class KnownDispersion(NegativeBinomial):
    """The negative binomial with alpha given, as in a generalised linear model."""

    alpha: float = 1.0
    n_ancillary, concave = 0, True

    def shape(self, ancillary: Array) -> Array:
        return np.full((len(ancillary), 1), 1 / self.alpha)

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        return Terms(*super().terms(sample, eta, ancillary)[:3])

    def guess(self, sample: Sample) -> Array:
        return Poisson().guess(sample)


@dataclass(frozen=True)
class Weibull(MeasuredFamily):
    """Durations with log T = eta + sigma W, W a smallest extreme value."""

    name, link_name, ancillary_name = "weibull", "log", "log_sigma"
    n_ancillary, concave, title = 1, False, "Weibull regression"

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        ended = 1.0 if sample.event is None else sample.event
        log_time, shape = np.log(sample.y), np.exp(-ancillary)
        z = (log_time - eta) * shape
        hazard = np.exp(z)
        excess = hazard - ended
        return Terms(
            ended * (z - ancillary - log_time) - hazard,
            excess * shape,
            hazard * shape**2,
            excess * z - ended,
            (hazard * z + excess) * shape,
            (hazard * z + excess) * z,
        )

    def mean(self, eta: Array, ancillary: Array) -> Array:
        return np.exp(eta + special.gammaln(1 + np.exp(ancillary))[:, :, None])

    def draw(self, eta: Array, ancillary: Array, rng: np.random.Generator) -> Array:
        return np.exp(eta[:, 0]) * rng.standard_exponential(eta[:, 0].shape) ** np.exp(ancillary)

    def survival(self, eta: Array, ancillary: Array, value: float) -> Array:
        if value <= 0:
            return np.ones(eta.shape)
        return np.exp(-np.exp((np.log(value) - eta) / np.exp(ancillary)[:, :, None]))

    def quantile(self, eta: Array, ancillary: Array, q: float) -> Array:
        return np.exp(eta + np.log(-np.log1p(-q)) * np.exp(ancillary)[:, :, None])

    def guess(self, sample: Sample) -> Array:
        return Linear().guess(replace(sample, y=np.log(sample.y)))

    def start(self, sample: Sample) -> Array:
        return Linear().start(replace(sample, y=np.log(sample.y)))


def _distinct(y: np.ndarray) -> tuple[Array, np.ndarray]:
    """Sorted values that cover the counts, and each count's place: gamma functions are slow."""
    top = y.max(initial=0)
    if top < y.size:
        return np.arange(top + 1.0), y.astype(np.intp)
    counts, place = np.unique(y, return_inverse=True)
    return counts.astype(float), place.reshape(y.shape)


def _stirling(x: Array) -> tuple[Array, Array, Array]:
    """What Stirling's formula leaves of log Gamma(x), with its first two derivatives."""
    small, u = np.minimum(x, _LARGE_SHAPE), 1 / np.maximum(x, _LARGE_SHAPE)
    v, log = u * u, np.log(small)
    exact = (
        special.gammaln(small) - (small - 0.5) * log + small - 0.5 * np.log(2 * np.pi),
        special.digamma(small) - log + 0.5 / small,
        special.zeta(2, small) - 1 / small - 0.5 / small**2,
    )
    series = (
        u * (1 / 12 - v * (1 / 360 - v / 1260)),
        -v * (1 / 12 - v * (1 / 120 - v / 252)),
        u * v * (1 / 6 - v * (1 / 30 - v / 42)),
    )
    value, slope, bend = np.where(x < _LARGE_SHAPE, exact, series)
    return value, slope, bend


def _saturated(counts: Array) -> Array:
    """The Poisson log-likelihood of each count at its own mean."""
    y = np.maximum(counts, 1)
    return np.where(counts > 0, -0.5 * np.log(2 * np.pi * y) - _stirling(y)[0], 0)


def _peak(counts: Array, r: Array) -> tuple[Array, Array, Array]:
    """The same for the negative binomial, with its slope and negated curvature in -log r."""
    value, slope, bend = (a - b for a, b in zip(_stirling(counts + r), _stirling(r), strict=True))
    share = counts / (counts + r)
    return (
        _saturated(counts) - 0.5 * np.log1p(counts / r) + value,
        -0.5 * share - r * slope,
        0.5 * share * (1 - share) - r * slope - r * r * bend,
    )


def _poisson(mu: Array, rng: np.random.Generator) -> np.ndarray:
    """NumPy refuses means near 2⁶³, where a count equals its mean to eight digits."""
    huge = mu > 1e17
    return np.where(huge, mu, rng.poisson(np.where(huge, 0, mu))) if huge.any() else rng.poisson(mu)
