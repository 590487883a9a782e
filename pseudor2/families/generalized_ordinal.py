"""Generalised and partial proportional odds: P(y <= j) = cdf(cut_j - eta - eta_j)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..core.arrays import Array
from ..core.basis import Columns
from ..core.design import Design
from ..core.family import Block, Family, Terms
from ..core.reasons import Lacks, Reason
from ..core.sample import Sample
from ..errors import DataError, ModelError, warn
from .ordinal import CumulativeFamily, Ordinal
from .registry import register_family

if TYPE_CHECKING:
    from ..core.problem import Problem

_ROUNDING = 1e-9
_SWAPPED = -0.999  # a probability this low means that two curves have run to opposite ends


def _split_terms(problem: "Problem") -> "Problem":
    """Take the columns whose slopes vary out of the common equation."""
    source, (varying,) = problem.source, problem.part_sources
    kept = [j for j, name in enumerate(source.columns) if name not in varying.columns]
    common, (own,) = problem.sample.design.keep(kept), problem.sample.parts
    both = Design(np.hstack([common.numbers, own.numbers]), (*common.factors, *own.factors))
    ranks = [len(Columns.of(design, "cuts").kept) for design in (common, own, both)]
    if ranks[2] < ranks[0] + ranks[1]:
        raise DataError(
            "The terms of nonparallel= overlap with other terms of the formula. Spell each just "
            "as the formula does, and list with an interaction the terms that it contains."
        )
    return replace(
        problem, source=source.select(kept), sample=replace(problem.sample, design=common)
    )


@register_family("ordinal", when=["nonparallel"], formulas=["nonparallel"], arrange=_split_terms)
@dataclass(frozen=True)
class GeneralizedOrdinal(CumulativeFamily):
    """Some terms have a slope of their own at each cut-point (Williams 2006)."""

    name = "generalized_ordinal"

    @property
    def title(self) -> str:
        return f"Generalised ordinal {self.link.name}"

    @property
    def blocks(self) -> tuple[Block, ...]:  # type: ignore[override]
        varying = Block("nonparallel", self.n_ancillary, "none", self.ratio_name, True)
        return (Block(constant="cuts"), varying)

    @property
    def lacks(self) -> Lacks:
        return {"latent": Reason("family", "each cut-point has a latent outcome of its own")}

    def equation_labels(self, categories: Sequence[Any]) -> tuple[Any, ...]:
        return ("parallel", *(label.term for label in self.ancillary_labels(categories)))

    def nests(self, other: Family) -> Literal["inside", "boundary"] | None:
        return "inside" if other in (self, Ordinal(self.link, self.n_categories)) else None

    def check_means(self, means: Array) -> None:
        if text := _crossing(means):
            warn(text)

    def advice(self, sample: Sample, params: Array) -> str:
        return (
            "The cumulative curves can cross without limit where some value of a term in "
            "nonparallel= never has a middle category. Merge levels or categories, or keep that "
            "term parallel."
        )

    def remarks(self, sample: Sample, params: Array) -> list[str]:
        means = self.mean(self.predictors(sample, params), self.ancillary(params))[0]
        if means.min() < _SWAPPED:
            raise ModelError(f"The model has no valid maximum. {self.advice(sample, params)}")
        self.check_means(means)
        return [text] if (text := _crossing(means)) else []

    def stepped(self, ancillary: Array, steps: Array) -> Array:
        """The cut-points need be in order only together with their slopes."""
        return ancillary + steps

    def thresholds(self, eta: Array, cuts: Array) -> Array:
        return super().thresholds(eta, cuts) - eta[:, 1:]

    def bounds(self, sample: Sample, eta: Array, cuts: Array) -> tuple[Array, Array]:
        low, high = super().bounds(sample, eta, cuts)
        y = sample.y[:, None]  # the outermost bounds are infinite, so any predictor will do there
        below, above = (
            np.take_along_axis(eta, j, 1)[:, 0] for j in (y, np.minimum(y + 1, self.n_ancillary))
        )
        return low - below, high - above

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        """A cut-point's own predictor acts as the cut-point does, with the sign turned."""
        plain, cuts = super().terms(sample, eta, ancillary), range(1, self.n_categories)
        variables = [(0, 1), *((j, -1) for j in cuts), *((j, 1) for j in cuts)]
        return Terms(
            plain.loglik,
            [sign * plain.scores[j] for j, sign in variables],
            [
                plain.bend(i, j) if sign == other else -plain.bend(i, j)
                for at, (i, sign) in enumerate(variables)
                for j, other in variables[at:]
            ],
        )


def _crossing(means: Array) -> str:
    crossed = np.count_nonzero((means < -_ROUNDING).any(axis=0))
    if not crossed:
        return ""
    return (
        f"The cumulative curves cross, so {crossed:,} of {means.shape[1]:,} rows have a negative "
        f"probability (down to {means.min():.2g}), and the model cannot hold for them. Free fewer "
        "terms, merge rare categories, or use family='multinomial'."
    )
