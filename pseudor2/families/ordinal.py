"""The ordinal family: P(y <= j) = cdf(cut_j - eta)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ..core.arrays import Array, project, total, weigh
from ..core.chain import Second
from ..core.family import Block, CategoricalFamily, Label, Terms, Weighted
from ..core.links import Link, Logit, get_link
from ..core.sample import Sample
from .registry import register_family

_FAR = 1e100  # stands for infinity, but keeps products finite


@dataclass(frozen=True)
class OrderedFamily(CategoricalFamily):
    """Categories in order. The ancillary parameters are a cut-point between each two."""

    link: Link
    n_categories: int

    ordered = True
    blocks = (Block(constant="cuts"),)

    @classmethod
    def create(cls, link: str | None, n_categories: int, base: int, **options: Any) -> Self:
        return cls(get_link(link or "logit"), n_categories, **options)

    @property
    def n_ancillary(self) -> int:  # type: ignore[override]
        return self.n_categories - 1

    @property
    def ratio_name(self) -> str | None:  # type: ignore[override]
        return "odds ratios" if isinstance(self.link, Logit) else None

    def describe(self, categories: Sequence[Any]) -> str:
        names = [str(category) for category in categories]
        return " < ".join(names if len(names) <= 12 else [*names[:3], "...", *names[-2:]])

    def ancillary_labels(self, categories: Sequence[Any]) -> list[Label]:
        return [Label(None, f"{low}/{high}", "cut") for low, high in pairwise(categories)]


@dataclass(frozen=True)
class CumulativeFamily(OrderedFamily):
    """P(y <= j) = cdf(threshold j). Derivatives are in a shift of all thresholds, and in each."""

    def stepped(self, ancillary: Array, steps: Array) -> Array:
        """The gaps move on the log scale, so that they stay positive."""
        gaps = np.diff(ancillary)
        widening = (gaps * np.expm1(np.diff(steps) / gaps)).cumsum(axis=1)
        return ancillary + steps[:, :1] + np.pad(widening, [(0, 0), (1, 0)])

    def thresholds(self, eta: Array, cuts: Array) -> Array:
        """Each row's thresholds: (batch, cut-points, rows)."""
        return cuts[:, :, None] - eta[:, :1]

    def bounds(self, sample: Sample, eta: Array, cuts: Array) -> tuple[Array, Array]:
        """The thresholds below and above each row's category."""
        edges = np.empty((len(cuts), self.n_categories + 1))
        edges[:, 0], edges[:, 1:-1], edges[:, -1] = -_FAR, cuts, _FAR
        place = sample.y + np.arange(0, edges.size, edges.shape[1])[:, None]
        return edges.ravel().take(place) - eta[:, 0], edges.ravel()[1:].take(place) - eta[:, 0]

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        loglik, at_low, at_high, with_low, with_high = self._bends(sample, eta, ancillary)
        member, both = self.indicators(sample.y), -at_low * at_high
        cuts, zero = range(self.n_ancillary), np.zeros(1)
        curvature = [-(with_low + with_high)]
        curvature += [member[:, j] * with_high + member[:, j + 1] * with_low for j in cuts]
        for j in cuts:
            own = -(with_high + both) * member[:, j] - member[:, j + 1] * (with_low + both)
            curvature += [own, member[:, j + 1] * both, *[zero] * len(cuts)][: len(cuts) - j]
        scores = [member[:, j] * at_high - member[:, j + 1] * at_low for j in cuts]
        return Terms(loglik, [at_low - at_high, *scores], curvature)

    def loglik(self, sample: Sample, eta: Array, ancillary: Array) -> Array:
        return self._edges(sample, eta, ancillary)[0]

    def mean(self, eta: Array, ancillary: Array, sample: Sample | None = None) -> Array:
        below = self.link.cdf(self.thresholds(eta, ancillary))
        probabilities = np.empty((len(below), self.n_categories, below.shape[-1]))
        probabilities[:, 0] = below[:, 0]
        np.subtract(below[:, 1:], below[:, :-1], out=probabilities[:, 1:-1])
        np.subtract(1, below[:, -1], out=probabilities[:, -1])
        return probabilities

    def guess(self, sample: Sample) -> Array:
        return self.link.ppf(self.shares(sample).cumsum(axis=1)[:, :-1])

    def _bends(self, sample: Sample, eta: Array, cuts: Array) -> tuple[Array, ...]:
        """As `_edges`, but ending with the negated second derivatives in eta and each edge."""
        loglik, at_low, at_high, slope_low, slope_high = self._edges(sample, eta, cuts)
        d_eta = at_low - at_high
        return (
            loglik,
            at_low,
            at_high,
            -at_low * (d_eta + slope_low),
            at_high * (d_eta + slope_high),
        )

    def _edges(self, sample: Sample, eta: Array, cuts: Array) -> tuple[Array, ...]:
        """Log-probability, then density over probability and `slope` at each row's two edges."""
        low, high = self.bounds(sample, eta, cuts)
        cdf_low, at_low, slope_low = self.link.curves(low)
        cdf_high, at_high, slope_high = self.link.curves(high)
        probability = cdf_high - cdf_low
        small = np.nonzero(probability < 1e-5) if probability.min() < 1e-5 else None
        if small is not None:
            probability[small] = 1.0
        loglik = np.log(probability)
        at_low /= probability
        at_high /= probability
        if small is not None:  # the difference has lost its digits: redo these rows in logs
            loglik[small] = self.link.log_between(low[small], high[small])
            at_low[small] = np.exp(self.link.log_pdf(low[small]) - loglik[small])
            at_high[small] = np.exp(self.link.log_pdf(high[small]) - loglik[small])
        return loglik, at_low, at_high, slope_low, slope_high


@register_family()
@dataclass(frozen=True)
class Ordinal(CumulativeFamily):
    name = "ordinal"

    def row_scores(self, sample: Sample, eta: Array, ancillary: Array) -> Array:
        _, at_low, at_high, _, _ = self._edges(sample, eta, ancillary)
        member = self.indicators(sample.y)
        cuts = member[:, :-1] * at_high[:, None] - member[:, 1:] * at_low[:, None]
        return np.concatenate([(at_low - at_high)[:, None], cuts], axis=1)

    def weighted(self, sample: Sample, eta: Array, ancillary: Array) -> Weighted:
        """A row touches only its two cut-points, so their sums are taken by category."""
        loglik, at_low, at_high, with_low, with_high = self._bends(sample, eta, ancillary)
        weights = sample.weights
        member = weigh(self.indicators(sample.y).astype(float), weights)
        rows = np.stack([at_low, at_high, with_low, with_high, -at_low * at_high], axis=1)
        low, high, low_eta, high_eta, both = project(rows, member).transpose(1, 0, 2)
        cross = member[:, :-1] * with_high[:, None] + member[:, 1:] * with_low[:, None]
        j = np.arange(self.n_ancillary)
        among = np.zeros((len(loglik), self.n_ancillary, self.n_ancillary))
        among[:, j, j] = -(high_eta + both)[:, :-1] - (low_eta + both)[:, 1:]
        among[:, j[1:], j[:-1]] = among[:, j[:-1], j[1:]] = both[:, 1:-1]
        in_order = (np.diff(ancillary, axis=1) > 0).all(axis=1)
        return Weighted(
            np.where(in_order, total(loglik, weights), -np.inf),
            weigh(at_low - at_high, weights)[:, None],
            Second(weigh(-(with_low + with_high), weights)[:, None], cross[:, None], among),
            high[:, :-1] - low[:, 1:],
        )

    def margins(self) -> Array:
        J = self.n_categories
        above = np.hstack([np.ones((J - 1, 1)), -np.eye(J - 1)])  # eta minus each cut-point
        none = np.zeros((1, J))
        return np.stack([np.vstack([none, above]), np.vstack([-above, none])], axis=1)

    def bias_scores(self, eta: Array, ancillary: Array, noise: Second) -> Array:
        assert noise.cross is not None and noise.ancillary is not None
        variance = noise.among - 2 * noise.cross[:, 0]
        variance += np.diagonal(noise.ancillary, axis1=1, axis2=2)[:, :, None]
        below, density, slope = self.link.curves(ancillary[:, :, None] - eta)
        bend = np.diff(0.5 * density * slope * variance, axis=1, prepend=0, append=0)
        probabilities = np.maximum(np.diff(below, axis=1, prepend=0, append=1), 1e-15)
        lean = -density * np.diff(bend / probabilities, axis=1)
        return np.concatenate([-lean.sum(axis=1, keepdims=True), lean], axis=1)
