"""A batch of fitted models, as the measures and the tests see it."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, Protocol, Self, TypedDict, TypeVar, Unpack, cast

import numpy as np
from scipy import special

from . import absorption
from .arrays import Array, Mask, total, weigh
from .chain import Scores
from .family import CategoricalFamily, Family
from .information import Inverse, dense, invert_any, sandwich
from .sample import Sample
from .solver import Solution, accumulate, solve
from .variance import INDEPENDENT, Reported, Variance

T = TypeVar("T")
MOST_WRITTEN = 1000
"""Up to so many absorbed levels, their covariance takes under a second."""


class Penalty(Protocol):
    """An estimator other than maximum likelihood, called as `solve` is."""

    def __call__(
        self, family: Any, sample: Sample, start: Array | None = None, *, tol: float | None = None
    ) -> Solution: ...


class Known(TypedDict, total=False):
    """Values of `Fits` that a caller has already, or that no parameters imply."""

    ancillary: Array
    counts: Array
    design_covariance: Array
    free_directions: Array
    infinite_equations: Mask
    inverse: Inverse
    linear_predictor: Array
    loglik: Array
    loglik_null: Array
    n_params: float
    nobs: Array
    null_mean: Array
    null_shares: Array
    pointwise_loglik: Array
    pointwise_loglik_null: Array
    predicted: np.ndarray
    probabilities: Array
    sampling_covariance: Array


def unless_known(compute: Callable[[Any], T]) -> cached_property[T]:
    """A property that is worked out on first use, unless it is among the `known` values."""

    @wraps(compute)
    def value(fits: Any) -> T:
        name = compute.__name__
        return fits.known[name] if name in fits.known else compute(fits)

    return cached_property(value)


@dataclass(frozen=True, eq=False, repr=False)
class Fits:
    """Everything that a measure may ask of a batch of fits, each computed on first use.

    Every array leads with the batch axis (or with 1, where the batch shares it) and ends with
    the rows. A single model is a batch of one.

    Attributes
    ----------
    family, sample, estimates
        The models. `estimates` is (batch, k), or None if `known` gives the predictions.
    variance, penalty
        How the rows depend on each other, and the estimator if it is not maximum likelihood.
    ddof
        Subtracted from the number of observations in the latent variance.
    at_maximum
        False where the estimates come from other rows or other weights, or are penalised.
    solution
        Where the solver ended, if it made these fits.
    """

    family: Family
    sample: Sample
    estimates: Array | None = None
    _: KW_ONLY
    variance: Variance = INDEPENDENT
    penalty: Penalty | None = None
    ddof: int = 0
    at_maximum: bool = True
    solution: Solution | None = None
    known: Known = field(default_factory=lambda: Known())

    @classmethod
    def fit(
        cls,
        family: Family,
        sample: Sample,
        start: Array | None = None,
        *,
        tol: float | None = None,
        **traits: Any,
    ) -> Self:
        """Fit a batch, whose designs must have full rank. `traits` are further attributes."""
        estimator = traits.get("penalty") or solve
        return cls.solved(family, sample, estimator(family, sample, start, tol=tol), **traits)

    @classmethod
    def solved(cls, family: Family, sample: Sample, solution: Solution, **traits: Any) -> Self:
        """Wrap what a solver found."""
        known = Known(inverse=solution.inverse)
        if traits.get("penalty") is None:
            known["loglik"] = solution.value
        known.update(traits.pop("known", {}))
        if solution.effects is not None:
            sample = replace(sample, effects=solution.effects)
        return cls(family, sample, solution.params, solution=solution, known=known, **traits)

    def refit(
        self,
        sample: Sample | None = None,
        *,
        weights: Array | None = None,
        start: Array | None = None,
        tol: float | None = None,
    ) -> "Fits":
        """Fit again in the same way, to other outcomes or columns, or under a batch of weights."""
        sample = self.sample if sample is None else sample
        sample = sample if weights is None else replace(sample, weights=weights)
        traits = {"variance": self.variance, "penalty": self.penalty, "ddof": self.ddof}
        return Fits.fit(self.family, sample, start, tol=tol, **traits)

    def knowing(self, **known: Unpack[Known]) -> Self:
        """The same fits, with some values given."""
        return replace(self, known={**self.known, **known})

    def reweighted(self, weights: Array) -> "Fits":
        """A single model's predictions, held fixed, under each of a batch of weights."""
        held = ["linear_predictor", "probabilities", "pointwise_loglik", "ancillary", "n_params"]
        if self.fixed_null:
            held += ["pointwise_loglik_null", "null_shares", "null_mean"]
        known: Any = {name: value for name, value in self.known.items() if name in held}
        if self.estimates is not None and "probabilities" not in known:
            known |= {name: getattr(self, name) for name in held[:3]}
        sample, traits = replace(self.sample, weights=weights), {"ddof": self.ddof, "known": known}
        return Fits(self.family, sample, self.estimates, at_maximum=False, **traits)

    def select(self, members: np.ndarray | slice | list[int]) -> Self:
        """Keep some fits of the batch."""
        known: Any = dict(self.known)
        for name, value in known.items():
            shared = np.isscalar(value) or (isinstance(value, np.ndarray) and len(value) == 1)
            known[name] = value if shared else value[members]
        estimates = None if self.estimates is None else self.estimates[members]
        sample = self.sample.select(members)
        return replace(self, sample=sample, estimates=estimates, solution=None, known=known)

    # The models

    @property
    def params(self) -> Array:
        return cast(Array, self.estimates)

    @cached_property
    def batch(self) -> int:
        return max(self.sample.batch, 1 if self.estimates is None else len(self.estimates))

    @property
    def takes_firth(self) -> bool:
        """Whether these models could be fitted with Firth's penalty."""
        return self.family.takes_firth and not self.sample.absorbed

    @property
    def usable(self) -> Mask:
        """Which fits converged and lack no category."""
        usable = np.ones(self.batch, bool) if self.solution is None else self.solution.converged
        if isinstance(self.family, CategoricalFamily):
            return usable & self.counts.all(axis=1)
        return usable

    @property
    def finite(self) -> Mask:
        """Which fits are usable, and have finite, unique estimates."""
        return self.usable if self.solution is None else self.usable & self.solution.ok

    @property
    def separated(self) -> bool:
        """Whether this is a single fit at its limit, whose `inverse` pins the free directions."""
        return "free_directions" in self.known

    @unless_known
    def ancillary(self) -> Array:
        """Cut-points or a log scale: (batch, ancillary)."""
        return self.family.ancillary(self.params)

    @unless_known
    def n_params(self) -> Any:
        """Free parameters, intercepts, cut-points and absorbed effects included."""
        return self.params.shape[1] + sum(factor.n_columns for factor in self.sample.absorbed)

    @cached_property
    def n_params_null(self) -> int:
        null = self.family.null_sample(self.sample.rows(slice(0)))
        return self.family.null_family.n_params(*(design.n_columns for design in null.designs))

    @unless_known
    def inverse(self) -> Inverse:
        """The inverse observed information, which a large factor keeps in a compact form."""
        information = accumulate(self.family, self.sample, self.params).information
        return invert_any(information, concave=self.family.concave)[0]

    @cached_property
    def covariance(self) -> Array:
        """The `inverse` written out: (batch, k, k)."""
        return dense(self.inverse)

    @cached_property
    def sandwich(self) -> Array:
        """The covariance of the gradient between two inverses: (batch, k, k)."""
        return sandwich(self.inverse, self.variance.of_gradient(self))

    @unless_known
    def sampling_covariance(self) -> Array:
        """How the estimates vary, given the clusters, the weights or the survey's design."""
        return self.variance.covariance(self)

    @property
    def design_based(self) -> bool:
        """Whether clusters or sampling weights keep likelihood ratios from being χ²."""
        return self.variance.design_based(self.sample)

    @cached_property
    def scores(self) -> Scores:
        """Each row's unweighted gradient in the parameters."""
        return self.gradients(self._by_blocks(self.family.row_scores))

    def gradients(self, values: Array) -> Scores:
        """Row scores (batch, q, rows) as gradients in the parameters."""
        scores = Scores(values, self.family.chain(self.sample))
        if not self.sample.absorbed:
            return scores
        return Scores(scores.dense() + scores.values[:, :1] * self.effect_slopes)

    @cached_property
    def effect_slopes(self) -> Array:
        """How each row's absorbed effects follow the parameters: (batch, k, rows)."""
        levels = absorption.profile(self.family, self.sample, self.params)[1]
        return absorption.Crossed(self.sample.absorbed).design.times(levels)

    @property
    def with_dummies(self) -> "Fits | None":
        """The same fits with any absorbed levels as parameters; None if that is out of reach."""
        return self._written_out if self.sample.absorbed else self

    @property
    def can_write_out(self) -> bool:
        """Whether the absorbed levels' covariance can be had. One factor's inverse is compact."""
        compact = self.variance.trusts_model and not self.sample.parts
        levels = sum(factor.n_columns for factor in self.sample.absorbed[int(compact) :])
        regular = self.at_maximum and self.estimates is not None and self.finite.all()
        return bool(levels <= MOST_WRITTEN and regular and not isinstance(self.variance, Reported))

    @cached_property
    def _written_out(self) -> "Fits | None":
        if not self.can_write_out:
            return None
        whole = absorption.written_out(self.family, self.sample, self.params)
        known = Known(loglik=self.loglik, linear_predictor=self.linear_predictor)
        return Fits(self.family, *whole, variance=self.variance, ddof=self.ddof, known=known)

    @unless_known
    def design_covariance(self) -> Array:
        """The covariance of the design's columns over the rows: (batch, columns, columns)."""
        moments, sums = np.zeros(1), np.zeros(1)
        for block in self.sample.blocks(self.sample.batch):
            weights = block.weights
            weights = np.ones((block.design.batch, block.n_rows)) if weights is None else weights
            moments = moments + block.design.gram(weights[:, None])[:, 0]
            sums = sums + block.design.project(weights[:, None])
        nobs = self.nobs[:, None, None]
        return moments / nobs - sums.mT * sums / nobs**2

    # The outcome

    @property
    def y(self) -> np.ndarray:
        """Category codes from 0 (1 is the event), or the measured outcome: (batch, rows)."""
        return self.sample.y

    @unless_known
    def nobs(self) -> Array:
        return self.sample.size

    @unless_known
    def counts(self) -> Array:
        """Observations in each category: (batch, categories)."""
        return cast(CategoricalFamily, self.family).counts(self.sample)

    @unless_known
    def null_shares(self) -> Array:
        """The category shares that a forecaster with no predictors would use."""
        return self.counts / self.counts.sum(axis=1, keepdims=True)

    @unless_known
    def null_mean(self) -> Array:
        """What a linear model with no predictors expects of each row: (batch, 1 or rows)."""
        return self.null_mean_on(self.sample)

    def null_mean_on(self, sample: Sample) -> Array:
        own, other = (0.0 if s.offset is None else s.offset for s in (self.sample, sample))
        return self.mean(self.y - own)[:, None] + other

    def mean(self, values: np.ndarray) -> Array:
        """Sum values (batch, rows) or (batch, m, rows) with the weights, and divide by N."""
        nobs = self.nobs if values.ndim == 2 else self.nobs[:, None]
        return total(values, self.sample.weights) / nobs

    def variance_of_total(self, deviations: Array) -> Array:
        """The sampling covariance (batch, m, m) of the weighted sums of (batch, m, rows).

        Each sum must have a mean of 0, as scores and centred values do.
        """
        return self.variance.of_total(Scores(deviations), self.sample)

    def variance_of_mean(self, deviations: Array) -> Array:
        """The sampling variance of `mean`, for values that are centred on it."""
        if deviations.ndim == 2:
            return self.variance_of_total(deviations[:, None])[:, 0, 0] / self.nobs**2
        return np.einsum("bii->bi", self.variance_of_total(deviations)) / self.nobs[:, None] ** 2

    # Predictions

    @unless_known
    def linear_predictor(self) -> Array:
        """(batch, equations, rows), offset included."""
        return self.family.predictors(self.sample, self.params)

    @unless_known
    def probabilities(self) -> Array:
        """(batch, categories, rows); for a measured outcome, its expected value."""
        return self.family.mean(self.linear_predictor, self.ancillary, self.sample)

    @cached_property
    def probability(self) -> Array:
        """The probability of the event in a binary model: (batch, rows)."""
        if "probabilities" in self.known:
            return self.probabilities[:, 1]
        family = cast(CategoricalFamily, self.family)
        return family.event_probability(self.linear_predictor, self.ancillary, self.sample)

    @property
    def ranking(self) -> Array:
        """Scores that order a binary model's rows as `probability` does, without saturating."""
        has_predictor = self.estimates is not None or "linear_predictor" in self.known
        if has_predictor and self.family.n_equations == 1 and self.sample.sets is None:
            return self.linear_predictor[:, 0]
        ranks = np.unique(self.probability, return_inverse=True)[1]
        return ranks.reshape(self.probability.shape).astype(float)

    @cached_property
    def predictor_covariance(self) -> Array:
        """The covariance of the linear predictors over the rows: (batch, equations, equations)."""
        eta = self.linear_predictor
        centred = eta - self.mean(eta)[:, :, None]
        if "infinite_equations" in self.known:
            centred[np.broadcast_to(self.known["infinite_equations"], eta.shape[:2])] = np.nan
        weighted = weigh(centred, self.sample.weights)
        if eta.shape[1] == 1:
            return np.vecdot(weighted, centred)[:, :, None] / self.nobs[:, None, None]
        return weighted @ centred.mT / self.nobs[:, None, None]

    @property
    def predictor_variance(self) -> Array:
        """Each equation's explained latent variance, divided by N - `ddof`: (batch, equations)."""
        variance = np.diagonal(self.predictor_covariance, axis1=1, axis2=2)
        return variance * (self.nobs / (self.nobs - self.ddof))[:, None]

    @property
    def error_variance(self) -> Any:
        """The variance of the latent error: a number where the link fixes it, else (batch, 1)."""
        ancillary = self.known.get("ancillary") if self.estimates is None else self.ancillary
        return self.family.error_variance(cast(Array, ancillary))

    @cached_property
    def squared_error(self) -> Array:
        """The mean squared gap between category indicators and probabilities, summed over them."""
        family = cast(CategoricalFamily, self.family)
        if family.n_categories == 2:
            miss = self.y - self.probability
            return 2 * np.vecdot(weigh(miss, self.sample.weights), miss) / self.nobs
        miss = family.indicators(self.y) - self.probabilities
        return self.mean(np.einsum("bjn,bjn->bn", miss, miss))

    @unless_known
    def predicted(self) -> np.ndarray:
        """The most probable category of each row; the first of them in a tie."""
        if cast(CategoricalFamily, self.family).n_categories == 2:
            return (self.probability > 0.5).view(np.int8)
        p = self.probabilities
        best, choice = p[:, 0].copy(), np.zeros((len(p), p.shape[-1]), dtype=np.int16)
        for category in range(1, p.shape[1]):
            np.maximum(choice, (p[:, category] > best) * np.int16(category), out=choice)
            np.maximum(best, p[:, category], out=best)
        return choice

    # Likelihoods

    @unless_known
    def pointwise_loglik(self) -> Array:
        """Each row's unweighted log-likelihood: (batch, rows)."""
        return self._by_blocks(self.family.loglik)

    @unless_known
    def loglik(self) -> Array:
        return total(self.pointwise_loglik, self.sample.weights)

    @property
    def fixed_null(self) -> bool:
        """Whether the null comes from other rows, through a known `pointwise_loglik_null`."""
        return "pointwise_loglik_null" in self.known

    @cached_property
    def null(self) -> "Fits":
        """The fits with intercepts or cut-points only, keeping the weights and the offset."""
        sample = self.family.null_sample(self.sample)
        return Fits.fit(self.family.null_family, sample, variance=self.variance)

    @unless_known
    def loglik_null(self) -> Array:
        if self.fixed_null:
            return total(self.pointwise_loglik_null, self.sample.weights)
        if self._null_is_shares:
            return special.xlogy(self.counts, self.null_shares).sum(axis=1)
        return self.null.loglik

    @unless_known
    def pointwise_loglik_null(self) -> Array:
        return self.null_on(self.sample)

    def null_on(self, sample: Sample) -> Array:
        """The log-likelihood of each of any rows under these fits' nulls: (batch, rows)."""
        if self._null_is_shares:
            with np.errstate(divide="ignore"):
                return np.take_along_axis(np.log(self.null_shares), sample.y.astype(np.intp), 1)
        null = self.null
        return Fits(null.family, self.family.null_sample(sample), null.params).pointwise_loglik

    @property
    def lr(self) -> Array:
        """Twice the gain in log-likelihood over the null."""
        gain = self.loglik - self.loglik_null
        return np.where(np.abs(gain) < 1e-13 * np.abs(self.loglik_null), 0.0, 2 * gain)

    @property
    def _null_is_shares(self) -> bool:
        family = self.family
        return isinstance(family, CategoricalFamily) and family.null_is_shares(self.sample)

    def _by_blocks(self, function: Callable[[Sample, Array, Array], Array]) -> Array:
        eta, ancillary = self.linear_predictor, self.ancillary
        blocks = self.sample.slices(len(eta) * (eta.shape[1] + 4))
        parts = [function(self.sample.rows(rows), eta[..., rows], ancillary) for rows in blocks]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)
