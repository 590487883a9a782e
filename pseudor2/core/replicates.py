"""Variances from replicate weights: a jackknife of the design, or columns that the data hold."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .arrays import Array, Indices, weigh
from .chain import Scores
from .runner import progress_bar
from .sample import Sample
from .solver import evaluate
from .stratified import Stratified, Surveyed
from .variance import UNSEEN, rescaled

_TOL = 1e-5
_ASTRAY = 1e6  # standard errors, past which rounding would spoil the finite directions
_BATCH_FLOATS = 2**20


@dataclass(frozen=True, eq=False)
class Replicated(Surveyed):
    """The spread of a statistic over fits under other weights."""

    kinds = ("survey", "replicated")

    @property
    def scales(self) -> Array:
        """What multiplies each replicate's squared deviation."""
        raise NotImplementedError

    def factors(self, replicates: slice) -> Array:
        """What multiplies each row's weight in some of the replicates: (replicates, rows)."""
        raise NotImplementedError

    def covariance(self, fits: Any) -> Array:
        if fits.batch > 1 or not (fits.at_maximum or fits.penalty):
            return super().covariance(fits)

        def estimates(again: Any) -> Array:
            return again.params if again is fits or again.finite.all() else _mended(fits, again)

        return self.of_statistic(fits, estimates)[None] + self.lone_part(fits)

    def of_statistic(self, fits: Any, statistic: Callable[[Any], Array]) -> Array:
        """The covariance (m, m) of a statistic (batch, m) of a single fit."""
        size = _BATCH_FLOATS // max(fits.sample.n_rows, fits.params.shape[1] ** 2)
        size, values = int(np.clip(size, 1, 50)), []
        with progress_bar(None, len(self.scales), "replicate") as advance:
            for first in range(0, len(self.scales), size):
                factors = self.factors(slice(first, first + size))
                weights = rescaled(weigh(factors, fits.sample.weights), fits.sample)
                start = _step(fits, weights) if fits.at_maximum else fits.params
                values.append(statistic(fits.refit(weights=weights, start=start, tol=_TOL)))
                advance(len(weights))
        return self._spread(np.concatenate(values)[None], statistic(fits))[0]

    def _spread(self, values: Array, estimate: Array) -> Array:
        """From values (batch, replicates, m) and the whole sample's (batch, m)."""
        centre = values.mean(axis=1) if self.survey.centre == "mean" else estimate
        deviations = values - centre[:, None]
        return (deviations.mT * self.scales) @ deviations


@dataclass(frozen=True, eq=False)
class Jackknife(Replicated, Stratified):
    """Each replicate drops one cluster, and the rest of its stratum makes up for it."""

    @cached_property
    def dropped(self) -> Indices:
        """The cluster of each replicate. A stratum that was sampled in full has none."""
        first = self.stages[0]
        return np.flatnonzero(first.scale[first.strata])

    @cached_property
    def scales(self) -> Array:
        first = self.stages[0]
        n = first.sampled
        return (first.scale * (np.maximum(n - 1, 1) / n) ** 2)[first.strata[self.dropped]]

    def factors(self, replicates: slice) -> Array:
        first, dropped = self.stages[0], self.dropped[replicates, None]
        n = first.sampled[first.strata[dropped]]
        factors = np.where(first.strata == first.strata[dropped], n / np.maximum(n - 1, 1), 1.0)
        np.put_along_axis(factors, dropped, 0.0, axis=1)
        return factors[:, first.codes]

    def describe(self) -> str:
        return f"design-based, from {len(self.scales):,} jackknife replicates ({self._parts()})"


@dataclass(frozen=True, eq=False)
class Supplied(Replicated):
    """Replicate weights from the data. `ratios` (replicates, rows) divides them by the weights."""

    ratios: Array

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.survey.columns, *self.survey.replicates)

    @cached_property
    def scales(self) -> Array:
        return np.broadcast_to(np.asarray(self.survey.scale, float), len(self.ratios))

    def factors(self, replicates: slice) -> Array:
        return self.ratios[replicates]

    @cached_property
    def df(self) -> float:
        squares = np.linalg.eigvalsh(self.ratios @ self.ratios.T)
        return int((squares > 1e-10 * squares[-1]).sum()) - 1  # rounded weights add no rank

    def describe(self) -> str:
        return (
            f"design-based, from {len(self.scales):,} replicate weights "
            f"({self.df:,} design degrees of freedom)"
        )

    def rows(self, rows: np.ndarray | slice) -> Self:
        return replace(self, ratios=self.ratios[:, rows])

    def units(self, sample: Sample) -> Indices:
        """The clusters are hidden, but their rows lose weight in the same replicates."""
        patterns = np.ascontiguousarray(np.packbits(self.ratios < 0.75, axis=0).T)
        return np.unique(patterns.view(f"V{patterns.shape[1]}")[:, 0], return_inverse=True)[1]

    def of_total(self, scores: Scores, sample: Sample) -> Array:
        totals = [scores.total(weigh(ratios[None], sample.weights)) for ratios in self.ratios]
        return self._spread(np.stack(totals, axis=1), scores.total(sample.weights))

    def resample(self, sample: Sample, draws: int, rng: np.random.Generator) -> Array:
        return self.reweight(sample, draws, rng, 1)

    def reweight(self, sample: Sample, draws: int, rng: np.random.Generator, times: int) -> Array:
        """Mix the replicates with random signs, which gives totals the replicates' covariance."""
        signs = rng.choice([-1.0, 1.0], (draws, len(self.scales))) * np.sqrt(self.scales / times)
        factors = 1 + signs @ self.ratios - signs.sum(axis=1, keepdims=True)
        return rescaled(weigh(np.maximum(factors, 1e-3), sample.weights), sample)


def _mended(fits: Any, again: Any) -> Array:
    """The replicates' estimates, with one Newton step wherever a replicate has no finite one.

    That happens under separation, and where it loses the only rows of a level.
    """
    params, steps = again.params.copy(), _step(fits, again.sample.weights)
    root = np.linalg.cholesky(fits.covariance[0])
    for i in np.flatnonzero(~again.finite):
        information = evaluate(fits.family, again.sample.select([i]), params[[i]]).information[0]
        shares, axes = np.linalg.eigh(np.nan_to_num(root.T @ information @ root))
        gap = np.linalg.solve(root, np.nan_to_num(params[i] - steps[i]))
        sound = again.solution.converged[i] and np.abs(gap).max() < _ASTRAY
        known = axes[:, (shares > UNSEEN) & sound]
        params[i] = steps[i] + root @ known @ (known.T @ gap)
    return params


def _step(fits: Any, weights: Array) -> Array:
    """Where one Newton step takes a single fit under each of a batch of weights."""
    return fits.params + fits.scores.total(weights) @ fits.covariance[0]
