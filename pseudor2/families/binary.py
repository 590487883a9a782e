"""The binary family: P(y = 1) = cdf(eta)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..core.arrays import Array, total_log, weigh
from ..core.chain import Second
from ..core.family import CategoricalFamily, Terms, Weighted
from ..core.links import LINKS, Link, Logit
from ..core.reasons import Lacks, Reason
from ..core.sample import Sample
from ..errors import ModelError, check_choice, warn
from .measured import least_squares
from .registry import register_family

_TINY = 1e-30
_WALL = 1e4  # the curvature that holds a log-binomial probability at 1


@register_family(aliases=["binomial"])
@dataclass(frozen=True)
class Binary(CategoricalFamily):
    link: Link

    name = "binary"
    n_categories = 2

    @classmethod
    def create(cls, link: str | None, n_categories: int, base: int, **options: Any) -> Self:
        if check_choice("link", link, [*LINKS, "log", None]) == "log":
            return LogBinomial(Log())  # type: ignore[return-value]
        return cls(LINKS[link or "logit"])

    @property
    def ratio_name(self) -> str | None:  # type: ignore[override]
        return {"logit": "odds ratios", "cloglog": "hazard ratios"}.get(self.link.name)

    @property
    def rough_terms(self) -> Any:  # type: ignore[override]
        return _rough_logit if isinstance(self.link, Logit) else None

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

    def row_scores(self, sample: Sample, eta: Array, ancillary: Array) -> Array:
        if not isinstance(self.link, Logit):
            return super().row_scores(sample, eta, ancillary)
        signs = _signs(sample, eta.dtype)[:, None]
        with np.errstate(over="ignore"):
            return signs / (1 + np.exp(signs * eta))

    def weighted(self, sample: Sample, eta: Array, ancillary: Array) -> Weighted:
        """Work with probabilities, which is quick, unless one is too small to trust."""
        link, weights = self.link, sample.weights
        if not link.symmetric:
            return super().weighted(sample, eta, ancillary)
        signs = _signs(sample, eta.dtype)
        towards = eta[:, 0] * signs
        if isinstance(link, Logit):
            observed, ratio, curvature = logit_terms(np.negative(towards, out=towards))
        else:
            observed, ratio, slope = link.curves(towards)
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


class Log(Link):
    """P(event) = exp(eta), up to 1. It is no link for ordered categories, so `LINKS` omits it."""

    name, variance, symmetric = "log", np.nan, False

    def cdf(self, x: Array) -> Array:
        return np.exp(self.log_cdf(x))

    def sf(self, x: Array) -> Array:
        return -np.expm1(self.log_cdf(x))

    def log_cdf(self, x: Array) -> Array:
        return np.minimum(x, 0.0)

    def log_sf(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.sf(x))

    def log_pdf(self, x: Array) -> Array:
        return np.where(x < 0, x, -np.inf)

    def slope(self, x: Array) -> Array:
        return np.ones(np.shape(x))

    def ppf(self, p: Array) -> Array:
        return np.log(p)


@dataclass(frozen=True)
class LogBinomial(Binary):
    """Risk ratios. The likelihood is continued beyond a probability of 1, to find such maxima."""

    title, ratio_name = "Log-binomial regression", "risk ratios"
    takes_firth = False

    @property
    def lacks(self) -> Lacks:
        return {"latent": Reason("link", "the log link has no latent outcome")}

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        x, event = eta[:, 0], sample.y == 1
        over = np.maximum(x, 0)
        with np.errstate(divide="ignore", over="ignore"):
            odds = 1 / np.expm1(over - x)
        return Terms(
            np.where(event, x - _WALL * over**2 / 2, self.link.log_sf(x)),
            [np.where(event, 1 - _WALL * over, -odds)],
            [np.where(event, _WALL * (x > 0), odds * (1 + odds))],
        )

    def start(self, sample: Sample) -> Array:
        """Low enough that no offset lifts a row's probability to 1."""
        offset = sample.offset
        if offset is not None:
            sample = replace(sample, offset=offset.max(axis=1, keepdims=True) + 0 * offset)
        return least_squares(sample, self.guess(sample) + np.zeros(sample.n_rows), None)[0]

    def margins(self) -> None:  # type: ignore[override]
        return None

    def check_means(self, means: Array) -> None:
        if over := np.count_nonzero(means[-1] >= 1):
            warn(f"The log link gives {over:,} rows a risk of 1 or more, which is shown as 1.")

    def remarks(self, sample: Sample, params: Array) -> list[str]:
        if over := np.count_nonzero(self.predictors(sample, params) > 0):
            raise ModelError(
                f"The log-binomial maximum lies where the risk reaches 1 (in {over:,} rows), so it "
                "has no valid errors. For risk ratios, fit family='poisson' with "
                "cov_type='robust' to the 0/1 outcome; or use the logit link."
            )
        return []


def logit_terms(against: Array) -> tuple[Array, Array, Array]:
    """A logit's probability, gradient and curvature, from the log-odds against each row's outcome.

    The argument is overwritten.
    """
    miss = np.exp(against, out=against)
    observed = miss + 1
    np.divide(1, observed, out=observed)
    miss *= observed
    return observed, miss, miss * observed


def _rough_logit(y: Array, against: Array) -> tuple[Array, Array]:
    """As `logit_terms`, in fewer passes that lose the far tails. `against` is overwritten."""
    p = np.exp(against, out=against)
    p += 1
    np.divide(1, p, out=p)
    curvature = 1 - p
    curvature *= p
    return np.subtract(y, p, out=p), curvature


def _signs(sample: Sample, dtype: Any = float) -> Array:
    return (sample.y * 2 - 1).astype(dtype)
