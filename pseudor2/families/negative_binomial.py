"""Negative binomial regression (NB2)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from ..core.arrays import Array, total
from ..core.family import Family, Terms
from ..core.sample import Sample
from .measured import least_squares
from .poisson import Poisson, distinct, draw_poisson, saturated, stirling
from .registry import register_family


@register_family()
@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """Counts with variance mu + alpha mu². The ancillary parameter is log alpha.

    The formulas keep their digits as alpha falls to 0, where the model becomes the Poisson.
    """

    name, title = "negative_binomial", "Negative binomial regression"
    n_ancillary, concave = 1, False
    ancillary_names = ("log_alpha",)

    def nests(self, other: Family) -> Literal["inside", "boundary"] | None:
        if self.n_ancillary and type(other) is Poisson:
            return "boundary"
        if self.n_ancillary and isinstance(other, KnownDispersion):
            return "inside"
        return super().nests(other)

    def scale_vanished(self, sample: Sample, params: Array) -> bool:
        return bool(self.n_ancillary and params[0, -1] + np.log1p(sample.y.mean()) < -12)

    def remarks(self, sample: Sample, params: Array) -> list[str]:
        if self.scale_vanished(sample, params):
            return ["The counts show no overdispersion: alpha is 0, and the fit is the Poisson's."]
        return []

    def stepped(self, ancillary: Array, steps: Array) -> Array:
        """Near the Poisson, log alpha is far from normal; alpha itself nearly is, cut off at 0."""
        vague = steps.std(axis=0) > 0.5
        return ancillary + np.where(vague, np.log(np.maximum(1 + steps, 1e-12)), steps)

    def shape(self, ancillary: Array) -> Array:
        """The gamma distribution's shape, 1 / alpha: (batch, 1)."""
        return np.exp(-ancillary)

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        y, r = sample.y, self.shape(ancillary)
        mu = np.exp(np.maximum(eta[:, 0], -300))  # a mean of exactly 0 would give 0 / 0
        counts, place = distinct(y)
        peak, first, second = (np.take_along_axis(t, place, axis=1) for t in _peak(counts, r))
        # The log-likelihood is its value at mu = y, less half the deviance.
        whole, above = r + mu, y + r
        error = (y - mu) / whole
        log_ratio = np.where(error > -0.5, np.log1p(np.maximum(error, -0.5)), np.log(above / whole))
        surprise = r * (y - mu) / (mu * above)  # y (r + mu) / (mu (r + y)) - 1
        d_deviance = r * (error - log_ratio)
        return Terms(
            peak + r * log_ratio - special.xlog1py(y, surprise),
            [r * error, first + d_deviance],
            [
                r * mu * above / whole**2,
                r * mu * error / whole,
                second + d_deviance - (r * error) ** 2 / above,
            ],
        )

    def at_zero(self, eta: Array, ancillary: Array) -> Terms:
        mu, r = np.exp(eta[:, 0]), self.shape(ancillary)
        loglik, share = -r * np.log1p(mu / r), mu / (r + mu)
        by_eta, both = -r * share, -r * share**2
        by_alpha = by_eta - loglik
        return Terms(loglik, [by_eta, by_alpha], [r * share * r / (r + mu), both, by_alpha + both])

    def draw(
        self, eta: Array, ancillary: Array, rng: np.random.Generator, sample: Sample | None = None
    ) -> np.ndarray:
        r = self.shape(ancillary)
        return draw_poisson(rng.gamma(r, np.exp(eta[:, 0]) / r), rng)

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
            beta = least_squares(sample, np.log(sample.y + 0.5), sample.weights)[0]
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
    ancillary_names = ()  # type: ignore[assignment]

    def shape(self, ancillary: Array) -> Array:
        return np.full((len(ancillary), 1), 1 / self.alpha)

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        loglik, scores, curvature = super().terms(sample, eta, ancillary)
        return Terms(loglik, scores[:1], curvature[:1])

    def guess(self, sample: Sample) -> Array:
        return Poisson().guess(sample)


def _peak(counts: Array, r: Array) -> tuple[Array, Array, Array]:
    """The same for the negative binomial, with its slope and negated curvature in -log r."""
    value, slope, bend = (a - b for a, b in zip(stirling(counts + r), stirling(r), strict=True))
    share = counts / (counts + r)
    return (
        saturated(counts) - 0.5 * np.log1p(counts / r) + value,
        -0.5 * share - r * slope,
        0.5 * share * (1 - share) - r * slope - r * r * bend,
    )
