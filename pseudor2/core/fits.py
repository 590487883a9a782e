"""A batch of fitted models, as the measures see it."""

from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy import special

from ..families import CategoricalFamily, Family
from .arrays import Array, gram, project, row_blocks, total, weigh
from .covariance import sandwich
from .sample import Sample
from .solver import evaluate, invert, null_sample, solve


class Fits:
    """Everything that a measure may ask of a batch of fits, each computed on first use.

    Every array leads with the batch axis (or with 1, where the batch shares it) and ends with
    the rows. A single model is a batch of one.

    Parameters
    ----------
    family, sample, params
        The models. `params` is (batch, k), or None if `known` gives the predictions.
    **known
        Values of the attributes below that the caller already has.
    """

    ddof: int = 0
    """Subtracted from the number of observations in the latent variance."""
    sampling: bool = False
    """Whether the weights are sampling weights, scaled to a mean of 1."""
    firth: bool = False
    """Whether the estimates are Firth's, so that refits must be too."""
    at_maximum: bool = True
    """False where the estimates come from other rows or other weights, or are penalised."""
    fixed_null: bool = False
    """Whether the null comes from other rows, through `pointwise_loglik_null`."""

    def __init__(self, family: Family, sample: Sample, params: Array | None, **known: Any) -> None:
        self.family, self.sample, self._params = family, sample, params
        self.__dict__.update(known)

    def but(self, **known: Any) -> "Fits":
        """A copy with some attributes set. What was computed from the old ones is kept."""
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__, **known)
        return copy

    # The models

    @property
    def params(self) -> Array:
        return cast(Array, self._params)

    @cached_property
    def batch(self) -> int:
        return max(self.sample.batch, 1 if self._params is None else len(self._params))

    @cached_property
    def ancillary(self) -> Array:
        """Cut-points or a log scale: (batch, ancillary)."""
        return self.family.split(self.params)[1]

    @cached_property
    def n_params(self) -> Any:
        """Free parameters, intercepts and cut-points included."""
        return self.params.shape[1]

    @property
    def n_params_null(self) -> int:
        return self.family.n_params(int(self.family.has_intercept))

    @cached_property
    def covariance(self) -> Array:
        """The inverse observed information: (batch, k, k)."""
        information = evaluate(self.family, self.sample, self.params).information
        return invert(information, concave=self.family.concave)[0]

    @cached_property
    def sampling_covariance(self) -> Array:
        """How the estimates vary: `covariance`, or with sampling weights a sandwich."""
        if not self.sampling:
            return self.covariance
        each = zip(self.params, self.covariance, strict=True)
        return np.stack(
            [
                sandwich(self.family, self.sample.select([i]), params[None], bread, sampling=True)
                for i, (params, bread) in enumerate(each)
            ]
        )

    @cached_property
    def design_covariance(self) -> Array:
        """The covariance of the design's columns over the rows: (batch, columns, columns)."""
        moments, sums = np.zeros(1), np.zeros(1)
        for block in self.sample.blocks(self.sample.batch):
            weights = (
                np.ones((len(block.X), block.n_rows)) if block.weights is None else block.weights
            )
            moments = moments + gram(block.X, weights[:, None])[:, 0]
            sums = sums + project(weights[:, None], block.X)
        nobs = self.nobs[:, None, None]
        return moments / nobs - sums.mT * sums / nobs**2

    # The outcome

    @property
    def y(self) -> np.ndarray:
        """Category codes from 0 (1 is the event), or the measured outcome: (batch, rows)."""
        return self.sample.y

    @cached_property
    def nobs(self) -> Array:
        return self.sample.size

    @cached_property
    def counts(self) -> Array:
        """Observations in each category: (batch, categories)."""
        return cast(CategoricalFamily, self.family).counts(self.sample)

    @cached_property
    def null_shares(self) -> Array:
        """The category shares that a forecaster with no predictors would use."""
        return self.counts / self.nobs[:, None]

    @cached_property
    def null_mean(self) -> Array:
        """What a linear model with no predictors expects of each row: (batch, 1 or rows)."""
        return self.null_mean_on(self.sample)

    def null_mean_on(self, sample: Sample) -> Array:
        own, other = (0.0 if s.offset is None else s.offset for s in (self.sample, sample))
        return self.mean(self.y - own)[:, None] + other

    def mean(self, values: np.ndarray) -> Array:
        """Average values (batch, rows) or (batch, m, rows) over the rows, with the weights."""
        nobs = self.nobs if values.ndim == 2 else self.nobs[:, None]
        return total(values, self.sample.weights) / nobs

    def variance_of_mean(self, deviations: Array) -> Array:
        """The sampling variance of `mean`, for values that are centred on it."""
        weights = self.sample.weights if self.sampling else None
        nobs = self.nobs if deviations.ndim == 2 else self.nobs[:, None]
        weighted = weigh(weigh(deviations, weights), self.sample.weights)
        return np.vecdot(weighted, deviations) / nobs**2

    # Predictions

    @cached_property
    def linear_predictor(self) -> Array:
        """(batch, equations, rows), offset included."""
        return self.family.predictors(self.sample, self.params)

    @cached_property
    def probabilities(self) -> Array:
        """(batch, categories, rows); for a measured outcome, its expected value."""
        return self.family.mean(self.linear_predictor, self.ancillary)

    @cached_property
    def probability(self) -> Array:
        """The probability of the event in a binary model: (batch, rows)."""
        if "probabilities" in self.__dict__:
            return self.probabilities[:, 1]
        return cast(CategoricalFamily, self.family).link.cdf(self.linear_predictor[:, 0])

    @property
    def ranking(self) -> Array:
        """Scores that order a binary model's rows as `probability` does, without saturating."""
        if self._params is None and "linear_predictor" not in self.__dict__:
            ranks = np.unique(self.probability, return_inverse=True)[1]
            return ranks.reshape(self.probability.shape).astype(float)
        return self.linear_predictor[:, 0]

    @cached_property
    def predictor_covariance(self) -> Array:
        """The covariance of the linear predictors over the rows: (batch, equations, equations)."""
        eta, weights = self.linear_predictor, self.sample.weights
        centred = eta - self.mean(eta)[:, :, None]
        weighted = centred if weights is None else centred * weights[:, None, :]
        if eta.shape[1] == 1:
            return np.vecdot(weighted, centred)[:, :, None] / self.nobs[:, None, None]
        return weighted @ centred.mT / self.nobs[:, None, None]

    @property
    def predictor_variance(self) -> Array:
        """Each equation's explained latent variance, divided by N - `ddof`: (batch, equations)."""
        variance = np.diagonal(self.predictor_covariance, axis1=1, axis2=2)
        return variance * (self.nobs / (self.nobs - self.ddof))[:, None]

    @property
    def error_variance(self) -> float:
        """The variance of the latent error, which the link fixes."""
        return cast(CategoricalFamily, self.family).link.variance

    @cached_property
    def squared_error(self) -> Array:
        """The mean squared gap between category indicators and probabilities, summed over them."""
        if self.family.name == "binary":
            miss = self.y - self.probability
            return 2 * np.vecdot(weigh(miss, self.sample.weights), miss) / self.nobs
        miss = cast(CategoricalFamily, self.family).indicators(self.y) - self.probabilities
        return self.mean(np.einsum("bjn,bjn->bn", miss, miss))

    @cached_property
    def predicted(self) -> np.ndarray:
        """The most probable category of each row; the first of them in a tie."""
        if self.family.name == "binary":
            return (self.probability > 0.5).view(np.int8)
        p = self.probabilities
        best, choice = p[:, 0].copy(), np.zeros((len(p), p.shape[-1]), dtype=np.int16)
        for category in range(1, p.shape[1]):
            np.maximum(choice, (p[:, category] > best) * np.int16(category), out=choice)
            np.maximum(best, p[:, category], out=best)
        return choice

    # Likelihoods

    @cached_property
    def pointwise_loglik(self) -> Array:
        """Each row's unweighted log-likelihood: (batch, rows)."""
        eta, ancillary = self.linear_predictor, self.ancillary
        blocks = row_blocks(self.sample.n_rows, len(eta) * (eta.shape[1] + 4))
        parts = [self.family.loglik(self.sample.rows(r), eta[..., r], ancillary) for r in blocks]
        return np.concatenate(parts, axis=-1)

    @cached_property
    def loglik(self) -> Array:
        return total(self.pointwise_loglik, self.sample.weights)

    @cached_property
    def loglik_null(self) -> Array:
        """The maximum with intercepts or cut-points only, keeping the weights and the offset."""
        if self.fixed_null:
            return total(self.pointwise_loglik_null, self.sample.weights)
        if isinstance(self.family, CategoricalFamily) and self.sample.offset is None:
            return special.xlogy(self.counts, self.null_shares).sum(axis=1)
        return solve(self.family, null_sample(self.family, self.sample)).value

    @cached_property
    def pointwise_loglik_null(self) -> Array:
        return self.null_on(self.sample)

    def null_on(self, sample: Sample) -> Array:
        """The log-likelihood of each of any rows under these fits' nulls: (batch, rows)."""
        family = self.family
        if isinstance(family, CategoricalFamily) and self.sample.offset is None:
            with np.errstate(divide="ignore"):
                return np.take_along_axis(np.log(self.null_shares), sample.y.astype(np.intp), 1)
        params = solve(family, null_sample(family, self.sample)).params
        return Fits(family, null_sample(family, sample), params).pointwise_loglik

    @property
    def lr(self) -> Array:
        """Twice the gain in log-likelihood over the null."""
        gain = self.loglik - self.loglik_null
        return np.where(np.abs(gain) < 1e-13 * np.abs(self.loglik_null), 0.0, 2 * gain)
