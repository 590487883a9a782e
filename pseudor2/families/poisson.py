"""Poisson regression, and the arithmetic of counts."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..core.arrays import Array, total
from ..core.family import Terms
from ..core.sample import Sample
from ..errors import DataError
from .measured import MeasuredFamily, least_squares
from .registry import register_family

_LARGE_COUNT = 1e4  # from here on, the terms of the plain log-likelihood nearly cancel
_LARGE_SHAPE = 100.0  # from here on, three terms of Stirling's series are exact


@register_family()
@dataclass(frozen=True)
class Poisson(MeasuredFamily):
    name, link_name, title = "poisson", "log", "Poisson regression"
    ratio_name = "incidence-rate ratios"
    traits = ("count", "discrete")

    def check_outcome(self, y: Array, name: str) -> None:
        if ((y < 0) | (y != np.rint(y))).any():
            raise DataError(f"A {self.name} outcome must be whole counts from 0; {name!r} is not.")

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        y, eta = sample.y, eta[:, 0]
        mu = np.exp(eta)
        counts, place = distinct(y)
        if counts[-1] < _LARGE_COUNT:
            return Terms(y * eta - mu - special.gammaln(counts + 1)[place], [y - mu], [mu])
        gap = eta - np.log(np.maximum(y, 1))
        shortfall = np.where(y > 0, y * (gap - np.expm1(gap)), -mu)
        return Terms(shortfall + saturated(counts)[place], [y - mu], [mu])

    def at_zero(self, eta: Array, ancillary: Array) -> Terms:
        """The `terms` of counts of 0."""
        mu = np.exp(eta[:, 0])
        return Terms(-mu, [-mu], [mu])

    def mean(self, eta: Array, ancillary: Array, sample: Sample | None = None) -> Array:
        return np.exp(eta)

    def draw(
        self, eta: Array, ancillary: Array, rng: np.random.Generator, sample: Sample | None = None
    ) -> np.ndarray:
        return draw_poisson(np.exp(eta[:, 0]), rng)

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
        return least_squares(sample, working, weights)[0]


def distinct(y: np.ndarray) -> tuple[Array, np.ndarray]:
    """Sorted values that cover the counts, and each count's place: gamma functions are slow."""
    top = y.max(initial=0)
    if top < y.size:
        return np.arange(top + 1.0), y.astype(np.intp)
    counts, place = np.unique(y, return_inverse=True)
    return counts.astype(float), place.reshape(y.shape)


def stirling(x: Array) -> tuple[Array, Array, Array]:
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


def saturated(counts: Array) -> Array:
    """The Poisson log-likelihood of each count at its own mean."""
    y = np.maximum(counts, 1)
    return np.where(counts > 0, -0.5 * np.log(2 * np.pi * y) - stirling(y)[0], 0)


def draw_poisson(mu: Array, rng: np.random.Generator) -> np.ndarray:
    """NumPy refuses means near 2⁶³, where a count equals its mean to eight digits."""
    huge = mu > 1e17
    return np.where(huge, mu, rng.poisson(np.where(huge, 0, mu))) if huge.any() else rng.poisson(mu)
