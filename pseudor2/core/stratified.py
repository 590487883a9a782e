"""The variance of a stratified sample of clusters, by linearisation."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from .arrays import Array, Indices, group_sums, weigh
from .chain import Scores
from .sample import Sample
from .variance import Variance, rescaled


@dataclass(frozen=True, eq=False)
class Stage:
    """One stage of sampling. It keeps every sampled unit, even those with no row in use.

    Attributes
    ----------
    codes : (rows,) each row's unit.
    strata : (units,) each unit's stratum. At a later stage, that is the unit of the stage before.
    scale : (strata,) what multiplies a stratum's sum of squares: (1 - n/N) n / (n - 1).
    """

    codes: Indices
    strata: Indices
    scale: Array

    @cached_property
    def sampled(self) -> Indices:
        """The number of units in each stratum."""
        return np.bincount(self.strata, minlength=len(self.scale))

    @cached_property
    def used(self) -> Indices:
        return np.flatnonzero(np.bincount(self.codes))

    @cached_property
    def n_strata(self) -> int:
        """The strata with a row in use."""
        return int(np.count_nonzero(np.bincount(self.strata[self.used])))

    def of_total(self, scores: Scores, weights: Array | None) -> Array:
        """The scaled squares of the units' totals about their strata's means."""
        scale = self.scale[self.strata]
        if len(self.used) == len(self.codes):  # a unit is a row, so no totals need writing out
            squares = scores.outer(weigh(weigh(scale[None, self.codes], weights), weights))
            sums = scores.by_group(weights, self.strata[self.codes], len(self.scale))
        else:
            totals = scores.by_group(weights, self.codes, len(self.strata))
            squares = (totals * scale) @ totals.mT
            sums = group_sums(totals, self.strata, len(self.scale))
        # A unit that is alone in its stratum varies about 0, the mean of all strata.
        return squares - (sums * (self.scale / self.sampled * (self.sampled > 1))) @ sums.mT

    def resample(self, draws: int, rng: np.random.Generator) -> Array:
        """Rao and Wu's (1988) factors (draws, rows): n - 1 units are drawn from each stratum."""
        order, n = np.argsort(self.strata, kind="stable"), self.sampled
        owners = np.repeat(np.arange(len(n)), n - 1)
        picks = order[(n.cumsum() - n)[owners] + rng.integers(n[owners], size=(draws, len(owners)))]
        picks += len(order) * np.arange(draws)[:, None]
        counts = np.bincount(picks.ravel(), minlength=draws * len(order)).reshape(draws, -1)
        n, alone = n[self.strata], np.flatnonzero(n[self.strata] == 1)
        moves = counts * (n / np.maximum(n - 1, 1)) - 1
        moves[:, alone] = rng.choice([-1.0, 1.0], (draws, len(alone)))
        reach = np.sqrt(self.scale[self.strata] * np.maximum(n - 1, 1) / n)
        return np.maximum(1 + reach * moves, 0)[:, self.codes]

    def reweight(self, draws: int, rng: np.random.Generator, times: int) -> Array:
        """Dirichlet factors (draws, rows) within strata, with 1 / `times` of the variance."""
        n = self.sampled
        shapes = np.maximum(times / np.maximum(self.scale, 1e-12) - (n > 1) / n, 0.1)
        drawn = rng.standard_gamma(shapes[self.strata], (draws, len(self.strata)))
        means = np.where(n > 1, group_sums(drawn, self.strata, len(n)) / n, shapes)
        return (drawn / means[:, self.strata])[:, self.codes]


@dataclass(frozen=True, eq=False)
class Surveyed(Variance):
    """What all variances from a `Survey` share."""

    survey: Any

    name = "design-based"
    trusts_model = False
    kinds: ClassVar[tuple[str, ...]] = ("survey",)

    @property
    def small_sample(self) -> bool | None:
        return self.survey.small_sample

    @property
    def columns(self) -> tuple[str, ...]:
        return self.survey.columns

    @property
    def resampled(self) -> str:
        return "the survey's sampling units"

    def on(self, frame: Any, rows: Indices) -> Variance:
        lonely = "adjust" if self.survey.lonely == "fail" else self.survey.lonely
        return replace(self.survey, lonely=lonely).variance(frame, rows)  # a split can leave some

    def design_based(self, sample: Sample) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class Stratified(Surveyed):
    """Units drawn within strata, at one stage or at several."""

    stages: tuple[Stage, ...]

    @property
    def df(self) -> float:
        first = self.stages[0]
        return len(first.used) - first.n_strata

    @property
    def shows_each_unit(self) -> bool:
        return self.small_sample is not False and bool(self.stages[0].scale.all())

    def describe(self) -> str:
        return f"design-based, by linearisation ({self._parts()})"

    def rows(self, rows: np.ndarray | slice) -> Self:
        return replace(self, stages=tuple(replace(s, codes=s.codes[rows]) for s in self.stages))

    def units(self, sample: Sample) -> Indices:
        first = self.stages[0]
        return np.searchsorted(first.used, first.codes)

    @property
    def unit_strata(self) -> Indices | None:
        first = self.stages[0]
        return first.strata[first.used] if first.n_strata > 1 else None

    def of_total(self, scores: Scores, sample: Sample) -> Array:
        return np.sum([stage.of_total(scores, sample.weights) for stage in self.stages], axis=0)

    def resample(self, sample: Sample, draws: int, rng: np.random.Generator) -> Array:
        factors = np.prod([stage.resample(draws, rng) for stage in self.stages], axis=0)
        return rescaled(weigh(factors, sample.weights), sample)

    def reweight(self, sample: Sample, draws: int, rng: np.random.Generator, times: int) -> Array:
        factors = np.prod([stage.reweight(draws, rng, times) for stage in self.stages], axis=0)
        return rescaled(weigh(factors, sample.weights), sample)

    def _parts(self) -> str:
        survey, first, parts = self.survey, self.stages[0], []
        if survey.strata:
            parts.append(f"{first.n_strata:,} strata by {survey.strata}")
        if survey.clusters:
            parts.append(f"{len(first.used):,} clusters by {', then '.join(survey.clusters)}")
        if survey.fpc:
            parts.append("finite-population correction")
        return "; ".join([*parts, f"{self.df:,} design degrees of freedom"])
