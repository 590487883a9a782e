"""Counts with an equation of their own for the zeros: zero-inflated and hurdle models."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from ..core.arrays import Array, total
from ..core.family import Block, Family, Terms
from ..core.information import Inverse
from ..core.links import LINKS
from ..core.sample import Sample
from ..core.solver import solve
from ..errors import DataError, sentence
from .binary import Binary
from .measured import MeasuredFamily
from .negative_binomial import NegativeBinomial
from .poisson import Poisson
from .registry import register_family

_LOGIT = LINKS["logit"]
_NEVER = 1e-250
_VAGUE = 0.05  # a sampling variance of the zero part's log-odds


@dataclass(frozen=True)
class TwoPart(MeasuredFamily):
    """The `counts`' probabilities above zero, all multiplied by a factor that a logit sets."""

    counts: ClassVar[Poisson] = Poisson()

    link_name, concave, traits = "log", False, ("two_part", "count", "discrete")
    ratio_name = "incidence-rate ratios"
    blocks = (Block("count"), Block("zero", ratio_name="odds ratios"))
    fit_notes = ("The null has an intercept in each part.",)

    @property
    def n_ancillary(self) -> int:  # type: ignore[override]
        return self.counts.n_ancillary

    @property
    def ancillary_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.counts.ancillary_names

    def nests(self, other: Family) -> Literal["inside", "boundary"] | None:
        """Not the plain counts: with no inflation its slopes are undefined, and no χ² holds."""
        alike = isinstance(other, TwoPart) and other.name == self.name
        return self.counts.nests(other.counts) if alike else None  # type: ignore[attr-defined]

    def check_outcome(self, y: Array, name: str) -> None:
        self.counts.check_outcome(y, name)

    def check_estimable(self, y: Array, name: str) -> None:
        if y.all():
            raise DataError(f"{name!r} has no zeros to model. Leave out inflation= and hurdle=.")
        if y.max() == 1:
            raise DataError(
                f"{name!r} is only 0 or 1, so it has no count part. Fit a binary model."
            )

    def scale_vanished(self, sample: Sample, params: Array) -> bool:
        return self.counts.scale_vanished(sample, params)

    def remarks(self, sample: Sample, params: Array) -> list[str]:
        if self.scale_vanished(sample, params):
            return ["The counts show no overdispersion: alpha is 0, and their part is Poisson."]
        return []

    def stepped(self, ancillary: Array, steps: Array) -> Array:
        return self.counts.stepped(ancillary, steps)

    @abstractmethod
    def factor(self, eta: Array, ancillary: Array) -> Array:
        """What multiplies the counts' probability of each value above 0: (batch, 1, rows)."""

    def mean(self, eta: Array, ancillary: Array, sample: Sample | None = None) -> Array:
        factor = self.factor(eta, ancillary)  # at its floor no count occurs, however large
        return factor * np.exp(np.where(factor < _NEVER, 0, eta[:, :1]))

    def survival(self, eta: Array, ancillary: Array, value: float) -> Array:
        above = self.counts.survival(eta[:, :1], ancillary, value)
        return above * self.factor(eta, ancillary) if value >= 0 else above

    def quantile(self, eta: Array, ancillary: Array, q: Any) -> Array:
        rest = np.clip(1 - (1 - q) / self.factor(eta, ancillary), 1e-300, 1 - 1e-16)
        return self.counts.quantile(eta[:, :1], ancillary, rest)

    def draw(
        self, eta: Array, ancillary: Array, rng: np.random.Generator, sample: Sample | None = None
    ) -> np.ndarray:
        return self.quantile(eta, ancillary, rng.random(eta[:, :1].shape))[:, 0]

    def guess(self, sample: Sample) -> Array:
        counts = self.counts.guess(sample)
        zeros = np.clip(total(sample.y == 0, sample.weights) / sample.size, 1e-6, 1 - 1e-6)
        return np.insert(counts, 1, self.zero_intercept(zeros), axis=1)

    @abstractmethod
    def zero_intercept(self, zeros: Array) -> Array:
        """A start for the zero part, from the share of zeros."""

    def start(self, sample: Sample) -> Array:
        params = super().start(sample)
        counts, p = self.counts.start(replace(sample, parts=())), sample.n_columns
        params[:, :p], self.ancillary(params)[:] = counts[:, :p], counts[:, p:]
        return params


@register_family("poisson", when=["inflation"], formulas=["inflation"])
@dataclass(frozen=True)
class ZeroInflated(TwoPart):
    """The logit gives the probability of a row that can only be zero (Lambert 1992)."""

    name, title = "zero_inflated", "Zero-inflated Poisson regression"

    @property
    def in_the_limit(self) -> Family:
        return self.counts

    def describe(self, categories: Any) -> str:
        return "zero part: the log-odds of an excess zero"

    def remarks(self, sample: Sample, params: Array) -> list[str]:
        notes, why = super().remarks(sample, params), self.why_at_limit(sample, params)
        return [*notes, sentence(why)] if why else notes

    def why_at_limit(self, sample: Sample, params: Array) -> str:
        if self.predictors(sample, params)[0, 1].max() >= -12:
            return ""
        return (
            "there are no excess zeros: their probability runs to 0, so its log-odds are infinite, "
            "and the fit is that of the plain counts. Leave inflation out"
        )

    def advice(self, sample: Sample, params: Array) -> str:
        return "The zeros may be too few for so many terms. Give inflation= fewer, or use hurdle=."

    def other_starts(self, sample: Sample, inverse: Inverse) -> list[Array]:
        """A vague zero part often has several maxima. Try the logit of all zeros, and steeper."""
        (design,), p = sample.parts, sample.n_columns
        some = sample.rows(slice(None, None, sample.n_rows // 500 + 1))
        if self.chain(some).spread(inverse).among[0, -1].mean() < _VAGUE:
            return []
        zeros = Sample((sample.y == 0).view(np.int8), design, sample.weights)
        logit = solve(Binary(_LOGIT), zeros, tol=1e-2, max_iter=4).params
        starts = np.repeat(self.start(sample)[None], 3, axis=0)
        starts[:, :, p : p + design.n_columns] = [logit, 3 * logit, 3 * logit]
        if design.leads_with_constant:  # only the likeliest tenth are excess zeros
            starts[2, :, p] -= np.quantile(design.times(3 * logit[:, None]), 0.9)
        return list(starts)

    def zero_intercept(self, zeros: Array) -> Array:
        return _LOGIT.ppf(zeros / 2)

    def factor(self, eta: Array, ancillary: Array) -> Array:
        return _LOGIT.cdf(-np.minimum(eta[:, 1:], 600))

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        """A mixture: the count's terms, weighted by the chance that the row is no excess zero."""
        (loglik, scores, curvature), logit = (
            self.counts.terms(sample, eta[:, :1], ancillary),
            eta[:, 1],
        )
        zero, prior, gap = sample.y == 0, _LOGIT.cdf(logit), logit - loglik
        excess = _LOGIT.cdf(gap) * zero
        counted = 1 - excess
        doubt = excess * counted
        pairs = zip(curvature, _products(scores), strict=True)
        mixed = Terms(
            np.where(zero, np.logaddexp(logit, loglik), loglik) + _LOGIT.log_sf(logit),
            [counted * score for score in scores],
            [counted * bend - doubt * product for bend, product in pairs],
        )
        across = [doubt * score for score in scores]
        return mixed.with_second(excess - prior, across, prior * (1 - prior) - doubt)


@register_family("poisson", when=["hurdle"], formulas=["hurdle"])
@dataclass(frozen=True)
class Hurdle(TwoPart):
    """The logit gives P(y > 0), and the counts are cut off below 1 (Mullahy 1986)."""

    name, title = "hurdle", "Hurdle Poisson regression"

    def describe(self, categories: Any) -> str:
        return "zero part: the log-odds of a count above 0"

    def zero_intercept(self, zeros: Array) -> Array:
        return -_LOGIT.ppf(zeros)

    def factor(self, eta: Array, ancillary: Array) -> Array:
        above = self.counts.survival(eta[:, :1], ancillary, 0)
        return _LOGIT.cdf(np.maximum(eta[:, 1:], -600)) / np.maximum(above, 1e-300)

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        positive, logit = sample.y > 0, eta[:, 1]
        # The zeros' mean has no effect, and a positive count needs a mean above 0.
        log_mean = np.where(positive, np.maximum(eta[:, 0], -300), 0)[:, None]
        seen = self.counts.terms(sample, log_mean, ancillary)
        zero = self.counts.at_zero(log_mean, ancillary)
        above = -np.expm1(zero.loglik)
        odds, side = np.exp(zero.loglik) / above, np.where(positive, 1.0, -1.0)
        miss = _LOGIT.sf(side * logit)
        bends = zip(seen.curvature, zero.curvature, _products(zero.scores), strict=True)
        truncated = Terms(
            positive * (seen.loglik - np.log(above)) + _LOGIT.log_cdf(side * logit),
            [positive * (a + odds * b) for a, b in zip(seen.scores, zero.scores, strict=True)],
            [positive * (a + odds * (b - product / above)) for a, b, product in bends],
        )
        across = [np.zeros(1)] * len(seen.scores)
        return truncated.with_second(side * miss, across, miss * _LOGIT.cdf(side * logit))


@register_family("negative_binomial", when=["inflation"], formulas=["inflation"])
@dataclass(frozen=True)
class ZeroInflatedNegativeBinomial(ZeroInflated):
    counts, title = NegativeBinomial(), "Zero-inflated negative binomial regression"


@register_family("negative_binomial", when=["hurdle"], formulas=["hurdle"])
@dataclass(frozen=True)
class HurdleNegativeBinomial(Hurdle):
    counts, title = NegativeBinomial(), "Hurdle negative binomial regression"


def _products(scores: Any) -> list[Array]:
    """The scores' outer product, packed as the curvature is."""
    return [first * second for i, first in enumerate(scores) for second in scores[i:]]
