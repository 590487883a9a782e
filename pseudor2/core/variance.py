"""How a sample's totals vary from sample to sample.

Every error, test and interval goes through one of these objects, which gives the covariance, the
degrees of freedom and the units to resample. So none of them can forget the clusters.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..errors import DataError
from .arrays import Array, Indices, weigh
from .chain import Scores
from .information import invert
from .sample import Sample

FEWEST_CLUSTERS = 5
UNSEEN = 1e-6
"""A smaller design effect is that of a direction in which the units show no variance."""


@dataclass(frozen=True, eq=False)
class Variance:
    """Independent rows and a right likelihood: the covariance is the inverse information."""

    name = "classical"
    trusts_model = True
    """Whether the inverse information is the estimates' covariance."""
    kinds: ClassVar[tuple[str, ...]] = ()
    """Names that select further measures."""

    @property
    def small_sample(self) -> bool | None:
        """Whether tests and criteria allow for few clusters; None leaves it to each test's need."""
        return bool(np.isfinite(self.df))

    @property
    def shows_each_unit(self) -> bool:
        """Whether this is a sandwich to which every unit should add some variance."""
        return False

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of the data that this variance reads."""
        return ()

    def on(self, frame: Any, rows: Indices) -> "Variance":
        """The like variance for some rows of other data, which hold the `columns`."""
        return self

    @property
    def df(self) -> float:
        """The degrees of freedom that the variance itself is estimated with."""
        return np.inf

    def design_based(self, sample: Sample) -> bool:
        """Whether clusters or sampling weights keep likelihood ratios from being χ²."""
        return sample.sampling

    def describe(self) -> str:
        """The kind of standard errors, to follow "Standard errors: "."""
        return self.name

    @property
    def resampled(self) -> str:
        """What a bootstrap draws, to follow "reweightings of"."""
        return "the rows"

    def rows(self, rows: np.ndarray | slice) -> Self:
        """The same variance for some of the rows."""
        return self

    def units(self, sample: Sample) -> Indices | None:
        """Each row's independent unit, coded from 0; None if rows are independent."""
        return None if sample.sets is None else np.unique(sample.sets, return_inverse=True)[1]

    @property
    def unit_strata(self) -> Indices | None:
        """The stratum of each of the `units`, if they were drawn within strata."""
        return None

    def of_total(self, scores: Scores, sample: Sample) -> Array:
        """The covariance (batch, k, k) of weighted totals over the rows, whose mean is 0.

        A frequency weight stands for so many independent units; a sampling weight scales one.
        """
        weights, units = sample.weights, self.units(sample)
        if weights is not None and sample.sampling:
            weights = weights**2
        if units is None:
            return scores.outer(weights)
        by_set = Scores(scores.by_group(None, units, int(units[-1]) + 1))
        return by_set.outer(None if weights is None else weights[:, sample.set_starts])

    def score_parts(self, fits: Any) -> list[Array]:
        """Row scores (batch, q, rows) of a `Fits`, whose variances add up to `of_gradient`."""
        return [fits.family.row_scores(fits.sample, fits.linear_predictor, fits.ancillary)]

    def of_gradient(self, fits: Any) -> Array:
        """The covariance (batch, k, k) of the gradient of a `Fits`."""
        return self.of_total(fits.scores, fits.sample)

    def covariance(self, fits: Any) -> Array:
        """The covariance (batch, k, k) of the estimates of a `Fits`."""
        if self.trusts_model:
            return fits.covariance
        return fits.sandwich + self.lone_part(fits)

    def lone_part(self, fits: Any, covariance: Array | None = None) -> Array | float:
        """What a sandwich (batch, k, k) leaves out where an estimate rests on one cluster or row.

        That unit is fitted exactly, so its residuals show no variance. Such a direction gets the
        largest design effect. With no more units than parameters, it cannot be told apart.
        """
        if not self.shows_each_unit or not 0 < fits.params.shape[1] < self.df or fits.penalty:
            return 0.0
        if covariance is None:
            covariance = fits.sandwich
        model = fits.covariance
        with suppress(np.linalg.LinAlgError):  # the usual case, told quickly
            np.linalg.cholesky(covariance - UNSEEN * model)
            return 0.0
        sound = (fits.finite | fits.separated) & np.isfinite(covariance).all(axis=(1, 2))
        model = np.where(sound[:, None, None], model, np.eye(model.shape[-1]))
        scale = np.sqrt(np.einsum("bii->bi", model))[:, :, None]
        values, axes = np.linalg.eigh(model / scale / scale.mT)
        lengths = np.sqrt(np.maximum(values, 1e-14))[:, None]
        root, white = scale * axes * lengths, axes / scale / lengths
        seen = np.where(sound[:, None, None], covariance, model)
        effects, axes = np.linalg.eigh(white.mT @ seen @ white)
        moves = root @ (axes * (effects < UNSEEN)[:, None])
        return np.maximum(effects[:, -1:, None], 1) * moves @ moves.mT

    def resample(self, sample: Sample, draws: int, rng: np.random.Generator) -> Array:
        """The weights (draws, rows) of bootstrap resamples of a single sample."""
        weights, units = sample.weights, self.units(sample)
        if weights is not None and self._counts_units(sample):
            counts = weights[0, sample.set_starts]
            drawn = rng.multinomial(round(counts.sum()), counts / counts.sum(), draws)
            return _for_rows(drawn.astype(float), units)
        n = sample.n_rows if units is None else int(units.max()) + 1
        picks = rng.integers(n, size=(draws, n)) + n * np.arange(draws)[:, None]
        drawn = np.bincount(picks.ravel(), minlength=picks.size).reshape(draws, n)
        return weigh(_for_rows(drawn.astype(float), units), weights)

    def reweight(self, sample: Sample, draws: int, rng: np.random.Generator, times: int) -> Array:
        """Gamma weights (draws, rows) that vary as a resample of `times` the sample's size would.

        No row's weight is ever 0, so no resample is separated or loses a category.
        """
        weights, units = sample.weights, self.units(sample)
        if weights is not None and self._counts_units(sample):
            shapes = times * weights[:, sample.set_starts]
            drawn = _for_rows(rng.standard_gamma(shapes, (draws, shapes.shape[1])), units)
        else:
            n = sample.n_rows if units is None else int(units.max()) + 1
            drawn = weigh(_for_rows(rng.standard_gamma(times, (draws, n)), units), weights)
        return rescaled(drawn, sample)

    def _counts_units(self, sample: Sample) -> bool:
        """Whether a weight stands for so many independent units."""
        return not sample.sampling


@dataclass(frozen=True, eq=False)
class Robust(Variance):
    """Independent rows, whatever the likelihood: the sandwich, with Stata's N / (N - 1)."""

    name: str = "robust"
    trusts_model = False

    @property
    def shows_each_unit(self) -> bool:
        return self.name == Robust.name

    def of_total(self, scores: Scores, sample: Sample) -> Array:
        n = sample.size[:, None, None]
        return super().of_total(scores, sample) * (n / (n - 1))


@dataclass(frozen=True, eq=False)
class Clustered(Variance):
    """Independent clusters, coded from 0, with Stata's factor G / (G - 1)."""

    codes: Indices
    label: str = ""

    name = "clustered"
    trusts_model = False

    @classmethod
    def of(cls, codes: Indices, label: str = "") -> Self:
        """Refuse too few clusters to estimate a variance from."""
        variance = cls(codes, label)
        if variance.n_clusters < FEWEST_CLUSTERS:
            raise DataError(
                f"{variance.n_clusters} clusters are too few for standard errors; at least "
                f"{FEWEST_CLUSTERS} are needed. If they are numbered within strata, name both in "
                "survey=pr.Survey(strata=..., clusters=...). If there really are so few, enter "
                "them as a factor instead."
            )
        return variance

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.label,) if self.label else ()

    def on(self, frame: Any, rows: Indices) -> Variance:
        if not self.label:
            return INDEPENDENT
        return self.of(frame[self.label].iloc[rows].factorize()[0], self.label)

    @property
    def shows_each_unit(self) -> bool:
        return True

    @property
    def n_clusters(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def df(self) -> float:
        return self.n_clusters - 1

    def design_based(self, sample: Sample) -> bool:
        return True

    def describe(self) -> str:
        by = f" by {self.label}" if self.label else ""
        return f"clustered{by} ({self.n_clusters:,} clusters)"

    @property
    def resampled(self) -> str:
        return f"{self.n_clusters:,} whole clusters"

    def rows(self, rows: np.ndarray | slice) -> Self:
        return type(self)(np.unique(self.codes[rows], return_inverse=True)[1], self.label)

    def units(self, sample: Sample) -> Indices:
        return self.codes

    def of_total(self, scores: Scores, sample: Sample) -> Array:
        G = self.n_clusters
        sums = scores.by_group(sample.weights, self.codes, G)
        sums -= sums.mean(axis=2, keepdims=True)
        return sums @ sums.mT * (G / (G - 1))

    def reweight(self, sample: Sample, draws: int, rng: np.random.Generator, times: int) -> Array:
        G = self.n_clusters
        drawn = rng.standard_gamma((times * (G - 1) - 1) / G, (draws, G))  # holds G / (G - 1)
        return rescaled(weigh(drawn[:, self.codes], sample.weights), sample)

    def _counts_units(self, sample: Sample) -> bool:
        return False


@dataclass(frozen=True, eq=False)
class ByRow(Clustered):
    """Independent rows of counts, each of which the sample splits into successes and failures."""

    @classmethod
    def of(cls, codes: Indices, label: str = "") -> Self:
        if (n_rows := int(codes.max()) + 1) < FEWEST_CLUSTERS:
            raise DataError(
                f"With sampling weights or robust errors, a row of counts is one sampled unit, and "
                f"{n_rows} are too few for standard errors. Give each observation its own row, or "
                "pass weight_type='frequency' if the weights count observations."
            )
        return cls(codes, label)

    def describe(self) -> str:
        return f"robust, with each of the {self.n_clusters:,} rows of counts as one unit"

    @property
    def resampled(self) -> str:
        return "the rows"


@dataclass(frozen=True, eq=False)
class TwoWay(Variance):
    """Rows that depend on each other if they share either of two groupings.

    The covariance is that of Cameron, Gelbach and Miller (2011). `first` has the fewer clusters.
    """

    first: Clustered
    second: Clustered

    name = "clustered in two ways"
    trusts_model = False

    @classmethod
    def of(cls, *ways: Clustered) -> Self:
        return cls(*sorted(ways, key=lambda way: way.n_clusters))

    @property
    def df(self) -> float:
        return self.first.df

    def design_based(self, sample: Sample) -> bool:
        return True

    def describe(self) -> str:
        return f"{self.name} ({self.first.n_clusters:,} and {self.second.n_clusters:,} clusters)"

    @property
    def resampled(self) -> str:
        return "both kinds of cluster"

    def on(self, frame: Any, rows: Indices) -> Variance:
        return INDEPENDENT

    def rows(self, rows: np.ndarray | slice) -> Self:
        return self.of(self.first.rows(rows), self.second.rows(rows))

    def units(self, sample: Sample) -> Indices:
        return self.first.codes

    def of_total(self, scores: Scores, sample: Sample) -> Array:
        pairs = self.first.codes * self.second.n_clusters + self.second.codes
        cells = Clustered(np.unique(pairs, return_inverse=True)[1])
        first, second, both = (w.of_total(scores, sample) for w in (self.first, self.second, cells))
        # The difference can be indefinite. It is mended on a scale that ignores the units.
        scale = np.sqrt(np.maximum(np.einsum("bii->bi", first + second), 1e-300))[:, :, None]
        values, axes = np.linalg.eigh(np.nan_to_num((first + second - both) / scale / scale.mT))
        return (axes * scale * np.maximum(values, 0)[:, None]) @ (axes * scale).mT

    def resample(self, sample: Sample, draws: int, rng: np.random.Generator) -> Array:
        """Owen's (2007) pigeonhole bootstrap, which errs on the side of too much variance."""
        weighted = replace(sample, weights=self.first.resample(sample, draws, rng))
        return self.second.resample(weighted, draws, rng)

    def reweight(self, sample: Sample, draws: int, rng: np.random.Generator, times: int) -> Array:
        other = self.second.reweight(replace(sample, weights=None), draws, rng, times)
        return rescaled(self.first.reweight(sample, draws, rng, times) * other, sample)


@dataclass(frozen=True, eq=False, kw_only=True)
class Reported(Robust):
    """Another library's covariance of one fit's working parameters, such as Newey and West's."""

    matrix: Array

    def design_based(self, sample: Sample) -> bool:
        return True

    def covariance(self, fits: Any) -> Array:
        return self.matrix[None]


@dataclass(frozen=True, eq=False)
class Scaled(Variance):
    """A quasi-likelihood: outcomes vary `scale` times as much as the likelihood says."""

    scale: float

    name = "quasi-likelihood"
    trusts_model = False

    def design_based(self, sample: Sample) -> bool:
        return True

    def describe(self) -> str:
        return f"{self.name} (scale {self.scale:.3g})"

    def of_gradient(self, fits: Any) -> Array:
        return self.scale * invert(fits.covariance)[0]

    def covariance(self, fits: Any) -> Array:
        return self.scale * fits.covariance

    def of_total(self, scores: Scores, sample: Sample) -> Array:
        return self._unseen(sample) * super().of_total(scores, sample)

    def reweight(self, sample: Sample, draws: int, rng: np.random.Generator, times: Any) -> Array:
        return super().reweight(sample, draws, rng, times / self._unseen(sample))

    def _unseen(self, sample: Sample) -> float:
        """Rows show their own dispersion, unless they are the successes and failures of trials."""
        trials = sample.weights is not None and not sample.sampling and sample.y.dtype.kind != "f"
        return self.scale if trials else 1.0


INDEPENDENT = Variance()


def rescaled(weights: Array, sample: Sample) -> Array:
    """Give each of a batch of weightings the total of a single sample's own weights."""
    return weights * (sample.row_weights.sum() / weights.sum(axis=1))[:, None]


def _for_rows(values: Array, units: Indices | None) -> Array:
    return values if units is None else values[:, units]
