"""Ordered models that compare each category with the next, or with all the higher ones."""

from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Self

import numpy as np

from ..core.arrays import Array
from ..core.family import Terms
from ..core.links import LINKS
from ..core.reasons import Lacks, Reason
from ..core.sample import Sample
from .binary import Binary
from .ordinal import OrderedFamily
from .registry import register_family

_NO_LATENT = {"latent": Reason("family", "the model has no single latent outcome")}


@register_family()
@dataclass(frozen=True)
class AdjacentCategory(OrderedFamily):
    """log P(j + 1) / P(j) = eta - cut_j. The cut-points need not be in order."""

    name, title = "adjacent_category", "Adjacent-category logit"

    @classmethod
    def create(cls, link: str | None, n_categories: int, base: int, **options: Any) -> Self:
        return cls(LINKS["logit"], n_categories).with_only_link(link)

    @property
    def lacks(self) -> Lacks:
        return _NO_LATENT

    def guess(self, sample: Sample) -> Array:
        return -np.diff(np.log(self.shares(sample)), axis=1)

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        """The curvature is the covariance of the indicators of passing each cut-point."""
        logs, cuts = self._log_probabilities(eta, ancillary), range(self.n_ancillary)
        p = list(np.exp(logs).swapaxes(0, 1))
        below, above = list(accumulate(p[:-1])), list(accumulate(p[:0:-1]))[::-1]
        pairs = {(i, j): below[i] * above[j] for i in cuts for j in cuts[i:]}
        across = [-sum(pairs[min(i, j), max(i, j)] for j in cuts) for i in cuts]
        scores = [np.where(sample.y > j, -below[j], above[j]) for j in cuts]
        loglik = np.take_along_axis(logs, sample.y[:, None], axis=1)[:, 0]
        return Terms(loglik, [-sum(scores), *scores], [-sum(across), *across, *pairs.values()])  # type: ignore[list-item]

    def mean(self, eta: Array, ancillary: Array, sample: Sample | None = None) -> Array:
        return np.exp(self._log_probabilities(eta, ancillary))

    def _log_probabilities(self, eta: Array, cuts: Array) -> Array:
        steps = np.arange(self.n_categories)[:, None]
        logits = steps * eta - np.insert(cuts.cumsum(axis=1), 0, 0, axis=1)[:, :, None]
        logits -= logits.max(axis=1, keepdims=True)
        return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


@register_family()
@dataclass(frozen=True)
class ContinuationRatio(OrderedFamily):
    """P(y > j | y >= j) = cdf(eta - cut_j): a binary model of each step that a row reaches."""

    name = "continuation_ratio"

    @property
    def title(self) -> str:
        return f"Continuation-ratio {self.link.name}"

    @property
    def lacks(self) -> Lacks:
        return _NO_LATENT

    def guess(self, sample: Sample) -> Array:
        reached = self.shares(sample)[:, ::-1].cumsum(axis=1)[:, ::-1]
        return -self.link.ppf(reached[:, 1:] / reached[:, :-1])

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        step, cuts, rows = Binary(self.link), range(self.n_ancillary), []
        for j in cuts:
            passed = replace(sample, y=(sample.y > j).view(np.int8))
            loglik, (score,), (bend,) = step.terms(
                passed, eta - ancillary[:, j, None, None], ancillary
            )
            rows.append([np.where(sample.y >= j, value, 0) for value in (loglik, score, bend)])
        logliks, scores, bends = (np.array(each) for each in zip(*rows, strict=True))
        curvature = [bends.sum(axis=0), *-bends]
        for j in cuts:
            curvature += [bends[j], *[np.zeros(1)] * len(cuts[j + 1 :])]
        return Terms(logliks.sum(axis=0), [scores.sum(axis=0), *-scores], curvature)

    def mean(self, eta: Array, ancillary: Array, sample: Sample | None = None) -> Array:
        margins = eta - ancillary[:, :, None]
        probabilities = np.insert(self.link.cdf(margins).cumprod(axis=1), 0, 1, axis=1)
        probabilities[:, :-1] *= self.link.sf(margins)
        return probabilities
