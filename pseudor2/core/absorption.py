"""Factors that are fitted without being parameters of the model: their effects are profiled out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .arrays import Array, Indices
from .chain import Derivatives
from .design import Design, Factor
from .family import Family
from .information import Arrow, invert
from .sample import Sample

_DIRECT = 200  # up to so many further levels, their reduced system is inverted outright
_MOST_CELLS = 20_000_000  # of a cross-product of factors that is searched for dependence
_DETERMINED = 1e-9  # share of a column's squared length
_PRECISION = 1e-11
_MOST_STEPS = 5000


class Crossed:
    """Solves with the weighted cross-product of some factors, of which the first is the largest.

    That one is eliminated exactly. The rest are solved for directly if they are small, and else
    by conjugate gradients on sparse matrices.
    """

    def __init__(self, factors: Sequence[Factor]) -> None:
        self.first, self.others = factors[0], tuple(factors[1:])
        self.design = Design(np.empty((1, 0, len(self.first.codes))), tuple(factors))
        self._prepared: tuple[Any, Any] = (None, None)

    def solve(self, pivots: Array, right: Array) -> Array:
        """Multiply right sides (batch, c, levels) by the inverse, for row weights (batch, rows)."""
        if self._prepared[0] is not pivots:  # a Newton step solves twice with the same weights
            self._prepared = (pivots, self._prepare(pivots))
        inverse, systems = self._prepared[1]
        own = right[..., : self.first.n_columns] * inverse[:, None]
        if not self.others:
            return own
        solved = np.empty(right.shape)
        for i, (cross, reduced) in enumerate(systems):
            rest = reduced(right[i, :, self.first.n_columns :].T - cross @ own[i].T)
            solved[i] = np.hstack([own[i] - (cross.T @ rest).T * inverse[i], rest.T])
        return solved

    def _prepare(self, weights: Array) -> tuple[Array, list[tuple[Any, Any]]]:
        totals = self.first.squares(weights)
        inverse = (totals != 0) / np.maximum(np.abs(totals), 1e-150)
        rest, n_rows = replace(self.design, factors=self.others), self.design.n_rows
        if not self.others:
            return inverse, []
        if rest.n_columns > _DIRECT or rest.n_columns * self.first.n_columns > 8 * n_rows:
            return inverse, [self._sparse(*each) for each in zip(weights, inverse, strict=True)]
        cross = rest.against(self.first, weights[:, None])[:, 0]
        reduced = rest.gram(weights[:, None])[:, 0] - cross * inverse[:, None] @ cross.mT
        return inverse, [(c, r.__matmul__) for c, r in zip(cross, invert(reduced)[0], strict=True)]

    def _sparse(self, weights: Array, inverse: Array) -> tuple[Any, Any]:
        from scipy import sparse

        def block(a: Factor, b: Factor) -> Any:
            shape = (a.n_columns + 1, b.n_columns + 1)
            return sparse.csr_array((weights, (a.codes, b.codes)), shape)[:-1, :-1]

        cross = sparse.vstack([block(other, self.first) for other in self.others], format="csr")
        back = sparse.csr_array(cross.T.multiply(inverse[:, None]))
        among = sparse.block_array(
            [[block(a, b) for b in self.others] for a in self.others]
        ).tocsr()
        scale = among.diagonal()[:, None]
        scale = (scale != 0) / np.maximum(np.abs(scale), 1e-150)
        return cross, lambda right: _conjugate(
            lambda v: among @ v - cross @ (back @ v), scale, right
        )


def derivatives(family: Family, sample: Sample, params: Array, crossed: Crossed) -> Derivatives:
    """Derivatives in the parameters and then in changes to each level's effect, as an arrow."""
    k = params.shape[1] - crossed.design.n_columns
    own, chain = params[:, :k], family.chain(sample)
    eta = family.predictors(sample, own)
    eta[:, :1] += crossed.design.times(params[:, None, k:])
    with np.errstate(all="ignore"):
        value, scores, second, ancillary = family.weighted(sample, eta, family.ancillary(own))
        by_level = crossed.design.project(scores[:, :1])[:, 0]
        parts = [chain.project(scores), *([] if ancillary is None else [ancillary]), by_level]
        border = np.concatenate([chain.border(f, second) for f in crossed.design.factors], axis=2)
        places = np.split(np.arange(params.shape[1]), [k])
        arrow = Arrow(chain.gram(second), border, second.among[:, 0].copy(), *places, crossed)  # type: ignore[call-arg, arg-type]
    return Derivatives(value, np.hstack(parts), arrow)  # type: ignore[arg-type]


def first_effects(family: Family, sample: Sample) -> Array:
    """Effects (batch or 1, rows) to start from: the null's intercept."""
    if not family.has_intercept:
        return np.zeros((1, sample.n_rows))
    shift = 0.0 if sample.offset is None else sample.offset.mean(axis=1, keepdims=True)
    return np.repeat(family.guess(sample)[:, :1] - shift, sample.n_rows, axis=1)


def effects_of(sample: Sample, examples: Sequence[Indices]) -> Array:
    """The summed effects (1, new rows), given for each factor a fitted row of the same level."""
    assert sample.effects is not None
    kept = identified(sample.absorbed, with_constant=True)
    crossed = Crossed(list(kept.values()))
    solved = crossed.solve(
        np.ones((1, sample.n_rows)), crossed.design.project(sample.effects[None])
    )
    factors = tuple(factor.rows(examples[i]) for i, factor in kept.items())
    return Design(np.empty((1, 0, len(examples[0]))), factors).times(solved)[:, 0]


def written_out(family: Family, sample: Sample, params: Array) -> tuple[Sample, Array]:
    """A working sample with its absorbed factors as columns, and the parameters for it."""
    assert sample.effects is not None
    crossed, design, n = Crossed(sample.absorbed), sample.design, sample.n_rows
    by_level = crossed.design.project(sample.effects[:, None])
    levels = crossed.solve(np.ones((len(by_level), n)), by_level)[:, 0]
    levels = np.broadcast_to(levels, (len(params), levels.shape[1]))
    first, *others = sample.absorbed
    own, rest = np.split(levels, [first.n_columns], axis=1)
    numbers, (slopes, later) = design.numbers, np.split(params, [design.n_columns], axis=1)
    if family.has_intercept:  # the first level's effect becomes the intercept
        numbers, slopes = np.insert(numbers, 0, 1.0, axis=1), np.hstack([own[:, :1], slopes])
        first, own = first.keep(np.arange(1, first.n_columns)), own[:, 1:] - own[:, :1]
    factors = tuple(f for f in (*design.factors, *others, first) if f.n_columns)
    whole = replace(sample, design=Design(numbers, factors), absorbed=(), effects=None)
    return whole, np.hstack([slopes, rest, own, later])


def padded(sample: Sample, params: Array) -> Array:
    """Parameters followed by no change to any effect."""
    levels = sum(factor.n_columns for factor in sample.absorbed)
    params = np.broadcast_to(params, (max(len(params), sample.batch), params.shape[1]))
    return np.hstack([params, np.zeros((len(params), levels))])


def profile(family: Family, sample: Sample, params: Array) -> tuple[Derivatives, Array]:
    """The derivatives with the effects following the parameters, and how the levels' follow."""
    k, crossed = params.shape[1], Crossed(sample.absorbed)
    value, gradient, arrow = derivatives(family, sample, padded(sample, params), crossed)
    complement, reach = arrow.complement()  # type: ignore[attr-defined]
    own = gradient[:, :k] - (reach @ gradient[:, k:, None])[:, :, 0]
    return Derivatives(value, own, complement), -reach


def identified(factors: Sequence[Factor], *, with_constant: bool) -> dict[int, Factor]:
    """Complete factors by their place, largest first, less the levels that the others determine.

    Each further factor loses one level for every block that it forms with the first. With three
    or more, as with age, period and cohort, the rest is found from their cross-products.
    """
    at, *others = sorted(range(len(factors)), key=lambda i: -factors[i].n_columns)
    first = factors[at]
    kept = {at: first if with_constant else first.keep(np.arange(1, first.n_columns))}
    for i in others:
        bases = np.unique(_blocks(first, factors[i]), return_index=True)[1]
        repeated = any(is_nested(factors[i], factors[j]) for j in kept if j != at)
        if len(bases) < factors[i].n_columns and not repeated:
            kept[i] = factors[i].keep(np.delete(np.arange(factors[i].n_columns), bases))
    later = [i for i in kept if i != at]
    width = sum(kept[i].n_columns for i in later)
    if len(later) > 1 and width * max(width, first.n_columns) <= _MOST_CELLS:
        rest = Design(np.empty((1, 0, len(first.codes))), tuple(kept[i] for i in later))
        edges = np.cumsum([factor.n_columns for factor in rest.factors])
        for i, lost in zip(later, np.split(determined(rest, [first]), edges), strict=False):
            kept[i] = kept[i].keep(np.flatnonzero(~lost))
    return {i: factor for i, factor in kept.items() if factor.n_columns or i == at}


def determined(design: Design, factors: Sequence[Factor]) -> np.ndarray:
    """Which columns of a design the factors and the earlier columns determine."""
    ones, lost = np.ones((1, 1, design.n_rows)), np.zeros(design.n_columns, dtype=bool)
    border = np.concatenate([design.against(factor, ones)[0] for factor in factors], axis=2)
    gram = design.gram(ones)[0, 0]
    left = gram - (Crossed(factors).solve(ones[0], border) @ border.mT)[0]
    root = np.zeros(left.shape)  # Cholesky's, passing over the columns that add nothing
    for j in range(len(left)):
        column = left[j:, j] - root[j:, :j] @ root[j, :j]
        lost[j] = column[0] <= _DETERMINED * gram[j, j]
        if not lost[j]:
            root[j:, j] = column / np.sqrt(column[0])
    return lost


def is_nested(coarse: Factor, fine: Factor) -> bool:
    """Whether each level of `fine`, a base included, lies in one level of `coarse`."""
    within = np.empty(fine.n_columns + 1, dtype=np.intp)
    within[fine.codes] = coarse.codes
    return bool((within[fine.codes] == coarse.codes).all())


def _blocks(first: Factor, other: Factor) -> np.ndarray:
    """The connected block of each level of `other`."""
    from scipy.sparse import coo_array, csgraph

    within = np.empty(first.n_columns, dtype=np.intp)
    within[first.codes] = other.codes
    a, b, size = within[first.codes], other.codes, other.n_columns
    if size**2 < len(a):  # far fewer pairs than rows
        a, b = np.divmod(np.flatnonzero(np.bincount(a * size + b)), size)
    return csgraph.connected_components(coo_array((np.ones(len(a)), (a, b)), (size, size)))[1]


def _conjugate(times: Any, scale: Array, right: Array) -> Array:
    """Preconditioned conjugate gradients, on all columns of `right` at once."""
    solved, residual = np.zeros(right.shape), np.array(right, order="C")
    direction = scale * residual
    size = np.einsum("lc,lc->c", residual, direction)
    enough = _PRECISION**2 * size
    for _ in range(_MOST_STEPS):
        active = size > enough
        if not active.any():
            break
        image = times(direction)
        bend = np.einsum("lc,lc->c", direction, image)
        length = np.divide(size, bend, out=np.zeros(len(size)), where=active & (bend > 0))
        solved += length * direction
        residual -= length * image
        before, size = size, np.einsum("lc,lc,l->c", residual, residual, scale[:, 0]) * (length > 0)
        direction = scale * residual + size / np.maximum(before, 1e-300) * direction
    return solved
