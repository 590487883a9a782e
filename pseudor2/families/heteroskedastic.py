"""Binary and ordinal models whose latent error has the standard deviation exp(eta of the scale)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from ..core.arrays import Array
from ..core.basis import Columns
from ..core.family import Block, CategoricalFamily, Family, Terms
from ..core.links import Link, get_link
from ..core.reasons import Lacks, Reason
from ..core.sample import Sample
from ..core.solver import solve
from ..errors import ModelError
from .binary import Binary
from .ordinal import CumulativeFamily, Ordinal
from .registry import register_family

_REACH = 100  # of the log of sigma
_SCALE = Block("scale", constant="none", ratio_name="standard-deviation ratios")


class Heteroskedastic(CategoricalFamily):
    """What a second block for the log of the error's scale does to a `plain` family."""

    concave = False
    ratio_name = None  # an odds ratio would differ from row to row

    @property
    def plain(self) -> CategoricalFamily:
        raise NotImplementedError

    @property
    def lacks(self) -> Lacks:
        return {"latent": Reason("family", "the latent error's variance differs between rows")}

    def describe(self, categories: Sequence[Any]) -> str:
        return self.plain.describe(categories)

    def nests(self, other: Family) -> Literal["inside", "boundary"] | None:
        return "inside" if other in (self, self.plain) else None

    def advice(self, sample: Sample, params: Array) -> str:
        return (
            "The scale is identified only by slopes that are clearly not 0, and some rows' may "
            "be running to 0 or infinity. Give scale= fewer terms, and centre them."
        )

    def remarks(self, sample: Sample, params: Array) -> list[str]:
        """With two categories, a change of scale must differ from every change of the slopes."""
        if self.n_categories == 2:
            margin = self.predictors(sample, params)[:, :1] - self.ancillary(params).sum()
            moves = sample.design.plus(margin * sample.parts[0].dense())
            if len(Columns.of(moves, self.blocks[0].constant).kept) < moves.n_columns:
                raise ModelError(
                    "The scale is not identified: the formula's own terms can do all that it does. "
                    "It needs a predictor whose slope the groups of scale= share."
                )
        return []

    def guess(self, sample: Sample) -> Array:
        return self.plain.guess(sample)

    def start(self, sample: Sample) -> Array:
        """The plain fit: with flat slopes, a binary model says nothing of the scale."""
        (scale,), p = sample.parts, sample.n_columns
        found = solve(self.plain, replace(sample, parts=()), tol=1e-2, max_iter=6).params
        start = np.insert(found, [p] * scale.n_columns, 0.0, axis=1)
        centre = scale.numbers.mean(axis=2, keepdims=True)
        if sample.offset is not None or (np.abs(centre[..., 0]) <= 3 * scale.numbers.std(2)).all():
            return start
        # Far from 0, as a year is, a term of the scale multiplies all else. So climb centred.
        centred = replace(scale, numbers=scale.numbers - centre)
        found = solve(self, replace(sample, parts=(centred,)), start).params
        slopes = found[:, None, p : p + scale.n_columns]
        shift = (scale.times(slopes) - centred.times(slopes))[:, 0, :1]
        start = found * np.exp(np.clip(shift, -_REACH, _REACH))
        start[:, p : p + scale.n_columns] = slopes[:, 0]
        return start


@register_family("binary", aliases=["binomial"], when=["scale"], formulas=["scale"])
@dataclass(frozen=True)
class HeteroskedasticBinary(Heteroskedastic):
    """P(y = 1) = cdf(eta / sigma) (Harvey 1976)."""

    link: Link

    name = "heteroskedastic_binary"
    n_categories = 2
    blocks = (Block(), _SCALE)

    @classmethod
    def create(cls, link: str | None, n_categories: int, base: int, **options: Any) -> Self:
        return cls(get_link(link or "logit"))

    @property
    def plain(self) -> Binary:
        return Binary(self.link)

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        shrink = _shrink(eta)
        scaled = eta[:, 0] * shrink
        return _with_scale(self.plain.terms(sample, scaled[:, None], ancillary), [scaled], shrink)

    def mean(self, eta: Array, ancillary: Array, sample: Sample | None = None) -> Array:
        return self.plain.mean(eta[:, :1] * _shrink(eta)[:, None], ancillary)


@register_family("ordinal", when=["scale"], formulas=["scale"])
@dataclass(frozen=True)
class HeteroskedasticOrdinal(Heteroskedastic, CumulativeFamily):
    """P(y <= j) = cdf((cut_j - eta) / sigma) (Williams 2009)."""

    name = "heteroskedastic_ordinal"
    blocks = (Block(constant="cuts"), _SCALE)  # type: ignore[assignment]

    @property
    def plain(self) -> Ordinal:
        return Ordinal(self.link, self.n_categories)

    def thresholds(self, eta: Array, cuts: Array) -> Array:
        return super().thresholds(eta, cuts) * _shrink(eta)[:, None]

    def bounds(self, sample: Sample, eta: Array, cuts: Array) -> tuple[Array, Array]:
        (low, high), shrink = super().bounds(sample, eta, cuts), _shrink(eta)
        return low * shrink, high * shrink

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        shrink = _shrink(eta)
        scaled = [eta[:, 0] * shrink, *(cut[:, None] * shrink for cut in ancillary.T)]
        return _with_scale(super().terms(sample, eta, ancillary), scaled, shrink)


def _shrink(eta: Array) -> Array:
    """1 / sigma, kept where its products stay finite."""
    return np.exp(-np.clip(eta[:, 1], -_REACH, _REACH))


def _with_scale(plain: Terms, scaled: Sequence[Array], shrink: Array) -> Terms:
    """The chain rule, from terms in the `scaled` variables to the unscaled ones and log sigma."""
    each, square = range(len(scaled)), shrink * shrink
    pulls = [
        sum((plain.bend(i, j) * scaled[j] for j in each if abs(i - j) < 2 or 0 in (i, j)), -score)
        for i, score in enumerate(plain.scores)
    ]  # cut-points that are not neighbours share no row
    unscaled = Terms(
        plain.loglik,
        [score * shrink for score in plain.scores],
        [bend * square for bend in plain.curvature],
    )
    return unscaled.with_second(
        -np.sum([scaled[i] * plain.scores[i] for i in each], axis=0),
        [-shrink * pull for pull in pulls],
        np.sum([scaled[i] * pulls[i] for i in each], axis=0),
    )
