"""The delta method: from gradients to errors, through a model's own variance and Rubin's rules."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..core.arrays import Array
from ..core.few_clusters import corrects
from ..core.hypotheses import refer
from ..core.model import Model
from ..inference import rubin
from .absorbed import Absorbed
from .coding import Coding, is_bayesian, posterior
from .group_effects import GroupEffects
from .smearing import Noise

_AT_ONCE = 16
_ROUNDING = 1e-6  # of the errors that a difference is made from


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """That of one fit's parameters and extras.

    Gradients are (quantities, all of those), and may go on with independent noises of SD 1.
    `noise` brings those in the shape of a linear model's errors into that form.
    """

    model: Model
    coding: Coding
    absorbed: Absorbed | None = None
    noise: Noise | None = None
    groups: GroupEffects | None = None

    def covariance(self, gradients: Array) -> Array:
        own, further = np.split(gradients, [len(self.coding.point)], axis=1)
        return self._of_parameters(own) + further @ further.T

    def _of_parameters(self, gradients: Array) -> Array:
        model, k = self.model, len(self.model.labels)
        if is_bayesian(model):
            return np.atleast_2d(np.cov(gradients @ self.posterior.T))
        own, of_groups = gradients[:, :k], np.zeros(())
        if self.groups is not None:
            by_effect = gradients[:, -len(self.groups.following) :]
            own, of_groups = (
                own + by_effect @ self.groups.following,
                self.groups.covariance(by_effect),
            )
        working = own if self._restore is None else own @ self._restore.T
        if self.absorbed is None:
            return working @ self._vcov @ working.T + of_groups
        return self.absorbed.covariance(working, gradients[:, -self.absorbed.following.shape[1] :])

    def variances(self, gradients: Array) -> Array:
        starts = range(0, len(gradients), _AT_ONCE)
        return np.hstack([np.diag(self.covariance(gradients[i : i + _AT_ONCE])) for i in starts])

    def df(self, gradients: Array) -> Array:
        """Each quantity's degrees of freedom. A multilevel fit's depend on the gradient."""
        model: Any = self.model
        df = np.full(len(gradients), np.min(model.df), dtype=float)
        if hasattr(model, "contrast_df"):
            for i, gradient in enumerate(gradients[:, : len(model.labels)]):
                df[i] = model.contrast_df(gradient) if gradient.any() else df[i]
        return df

    @cached_property
    def _vcov(self) -> Array:
        """The model's own, but exact where another library's is a numerical version of ours."""
        model, own = self.model, self.model.working_vcov
        if model.reported is None or model.family.least_squares or "design" in model.lacks:
            return own
        exact = model.fits.sampling_covariance[0]
        scale = np.sqrt(np.abs(np.diag(exact)))
        near = (np.abs(own - exact) < 2e-3 * np.outer(scale, scale)).all()
        return exact if near and model.variance.trusts_model else own

    @cached_property
    def posterior(self) -> Array:
        """A Bayesian fit's draws of the parameters and extras."""
        return posterior(self.model, self.coding)

    @cached_property
    def _restore(self) -> Array | None:
        basis = self.model.basis
        return None if basis is None or basis.unchanged else basis.restore(np.eye(basis.n_params))


@dataclass(frozen=True, eq=False)
class Linearised:
    """Quantities with their gradients, in one fit or in each imputation.

    `values` is (fits, quantities, 1 + parameters). A missing gradient gives a missing error.
    """

    values: Array
    sources: Sequence[Uncertainty]

    @property
    def estimate(self) -> Array:
        return self.values[:, :, 0].mean(axis=0)

    @cached_property
    def se(self) -> Array:
        return np.sqrt(self._variances[0] if len(self.values) == 1 else self._pooled.variance)

    @cached_property
    def df(self) -> Array:
        return self.sources[0].df(self._gradients[0]) if len(self.values) == 1 else self._pooled.df

    @property
    def covariance(self) -> Array:
        m, total = len(self.values), self._within
        if m > 1:
            total += (1 + 1 / m) * np.cov(self.values[:, :, 0].T)
        return np.where(np.isnan(self.se[:, None] + self.se), np.nan, total)

    def with_noise(self, roots: Array) -> Self:
        """Add independent noise, given as a root (fits, quantities, some) of its covariance."""
        return replace(self, values=np.concatenate([self.values, roots], axis=2))

    def minus(self, later: np.ndarray, earlier: np.ndarray) -> Self:
        """The differences between pairs. Those that the model fixes at 0 lose their rounding."""
        gaps = replace(self, values=self.values[:, later] - self.values[:, earlier])
        rounding = gaps.se < _ROUNDING * np.minimum(self.se[later], self.se[earlier])
        return replace(gaps, values=np.where(rounding[:, None], 0, gaps.values))

    def all_zero(self) -> tuple[float, ...]:
        """Wald's test that every quantity is 0: the statistic, both df, and p."""
        if np.isnan(self.se).any() or not self.se.any():
            return (np.nan,) * 4
        scale = np.where(self.se > 0, self.se, 1)
        values, vectors = np.linalg.eigh(self._within / np.outer(scale, scale))
        kept = values > _ROUNDING
        gaps = self.values[:, :, 0] / scale @ vectors[:, kept] / np.sqrt(values[kept])
        q, fits = int(kept.sum()), self.sources[0].model.fits
        if q >= fits.variance.df:
            return (np.nan,) * 4
        if len(gaps) > 1:
            return rubin.d1(gaps, np.eye(q), self._complete_df)[:4]
        # Hotelling's factor allows for the noise in a covariance that rests on few clusters.
        share = 1 - (q - 1) / fits.variance.df if corrects(fits, q) else 1.0
        test = refer(share * np.sum(gaps**2), q, share * self.df.min())
        return tuple(float(part[0]) for part in test)

    @cached_property
    def _gradients(self) -> Array:
        return np.nan_to_num(self.values[:, :, 1:])

    @property
    def _within(self) -> Array:
        each = zip(self.sources, self._gradients, strict=True)
        return np.mean([source.covariance(own) for source, own in each], axis=0)

    @cached_property
    def _variances(self) -> Array:
        each = zip(self.sources, self._gradients, strict=True)
        variances = np.maximum([source.variances(own) for source, own in each], 0)
        return np.where(np.isnan(self.values).any(axis=2), np.nan, variances)

    @property
    def _complete_df(self) -> float:
        return float(np.min(rubin.complete_df(self.sources[0].model)))

    @cached_property
    def _pooled(self) -> rubin.Combined:
        return rubin.combine(self.values[:, :, 0], self._variances, self._complete_df)
