"""Fit one sample on many subsets of its columns, without copying a design out for each.

A subset is given by the `places` of its parameters among all of them. It starts from a quadratic
approximation of the likelihood, which is formed once. Where the family can work in single
precision, cheap steps then bring it so near that Newton's method mostly needs one pass.
"""

from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Self

import numpy as np

from ..core.arrays import CACHE_FLOATS, Array, Indices, combine, gram, project, weigh
from ..core.chain import Derivatives
from ..core.design import Design
from ..core.family import Family
from ..core.information import invert, times
from ..core.sample import Sample
from ..core.solver import Solution, evaluate, maximize

_SETTLED = 1e-3  # the most that the last step may move any row's linear predictor
_MOST_STEPS = 8
_FAR = 2.0  # a step that gains more changes the information too much to go on with it


class Subsets:
    """The subsets of a single sample with dense designs, expanded about the parameters `anchor`."""

    def __init__(self, family: Family, sample: Sample, anchor: Array) -> None:
        self.family, self.sample, self.size = family, sample, len(anchor)
        _, gradient, information = evaluate(family, sample, anchor[None])
        self.information, self.pull = information[0], gradient[0] + information[0] @ anchor
        self.reach = np.ones(self.size)
        blocks = family.chain(sample).coefficients(self.reach[None])
        for own, design in zip(blocks, sample.designs, strict=True):
            own[:] = np.abs(design.numbers).max(axis=2)
        single = sample.with_designs([Design(d.numbers.astype(np.float32)) for d in sample.designs])
        if sample.weights is not None:
            single = replace(single, weights=sample.weights.astype(np.float32))
        with np.errstate(all="ignore"):
            eta = family.predictors(single, anchor[None].astype(np.float32))
            scores = family.row_scores(single, eta, family.ancillary(anchor[None]))
        plain = not family.n_ancillary and sample.sets is None
        self.single = single if plain and scores.dtype == np.float32 else None

    def start(self, places: Indices, near: Array | None = None) -> Array:
        """The quadratic's maximum (batch, p), with all other parameters held at 0.

        `near` (batch, all parameters) moves its peak, for each subset, to a larger one's maximum.
        """
        pull = self.pull[places]
        if near is not None:
            pull = np.take_along_axis(near @ self.information, places, axis=1)
        information = self.information[places[:, :, None], places[:, None, :]]
        return times(invert(information, concave=self.family.concave)[0], pull)

    def solve(self, places: Indices, start: Array, tol: float, max_iter: int = 6) -> Solution:
        """Fit a batch of subsets (batch, p). One that may be separated is left unconverged."""
        with np.errstate(all="ignore"):
            if self.single is not None:
                start = self._approach(places, start, tol)[0]
            return self._climb(places, start, tol, max_iter)

    def maxima(self, places: Indices, start: Array, tol: float) -> tuple[Array, Array]:
        """Only the parameters (batch, p) and log-likelihoods; NaN where a fit did not converge.

        With no covariance to give, the last step can use the information in single precision.
        """
        params, value = start.copy(), np.full(len(places), np.nan)
        with np.errstate(all="ignore"):
            if self.single is not None:
                params, inverse = self._approach(places, params, tol)
                value, gradient = _Batch(self, self.sample, places).first_order(params)
                step = times(inverse, gradient)
                gain = np.vecdot(step, gradient) / 2
                done = (gain >= 0) & (gain < tol)
                params[done] += step[done]
                value = np.where(done, value + gain, np.nan)
            if (rest := np.isnan(value)).any():
                found = self._climb(places[rest], params[rest], tol, 25)
                params[rest], value[rest] = found.params, np.where(found.ok, found.value, np.nan)
        return params, value

    def _climb(self, places: Indices, start: Array, tol: float, max_iter: int) -> Solution:
        solution = maximize(
            lambda params, fits: _Batch(self, self.sample, places[fits]).derivatives(params),
            start,
            concave=self.family.concave,
            tol=tol,
            max_iter=max_iter,
        )
        settled = np.vecdot(np.abs(solution.step), self.reach[places]) < _SETTLED
        return replace(solution, converged=solution.converged & settled)

    def _approach(self, places: Indices, start: Array, tol: float) -> tuple[Array, Array]:
        """Take Newton steps in single precision. Only a long step calls for a new information."""
        assert self.single is not None
        batch, here, gains = _Batch(self, self.single, places), start, list[Array]()
        for _ in range(_MOST_STEPS):
            if not gains or np.median(gains[-1]) > _FAR:
                _, gradient, information = batch.derivatives(here)
                inverse = invert(information.astype(float))[0]
            else:
                gradient = batch.gradient(here)
            step = times(inverse, gradient)
            here = here + step
            gains.append(np.vecdot(step, gradient) / 2)
            # The gains fall geometrically. A few stragglers are cheaper to finish on their own.
            if len(gains) > 1 and np.mean(gains[-1] ** 2 > 0.3 * tol * gains[-2]) < 0.05:
                break
        return np.where((gains[-1] <= 0.1 * gains[0])[:, None], here, start), inverse


class _Batch:
    """Some subsets, in blocks of rows that fit the cache.

    If they differ in only a few columns, their designs are `Branched`. Otherwise all use the whole
    design, with some coefficients at 0.
    """

    def __init__(self, subsets: Subsets, sample: Sample, places: Indices) -> None:
        family, X = subsets.family, sample.design.numbers
        self.family, self.size, self.precision = family, subsets.size, X.dtype
        columns = places[:, : (places.shape[1] - family.n_ancillary) // family.n_equations]
        split = int((columns == columns[0]).all(axis=0).cumprod().sum())
        tied = bool(sample.parts) or sample.sets is not None
        if not tied and 12 * columns[0, split:].size * columns.shape[1] <= X.shape[1] ** 2:
            design = Branched(X[:, columns[0, :split]], own=X[0, columns[:, split:]])
            sample, self.size = replace(sample, design=design), places.shape[1]
            places = np.broadcast_to(np.arange(self.size), places.shape)
        self.places, self.own = places, (np.arange(len(places))[:, None], places)
        width = len(places) * family.n_equations**2
        if sample.sets is not None:
            self.blocks = list(sample.blocks(width))
        else:
            step = -(-sample.n_rows // -(-sample.n_rows * width // CACHE_FLOATS))
            self.blocks = [
                sample.rows(slice(at, at + step)) for at in range(0, sample.n_rows, step)
            ]

    def derivatives(self, params: Array) -> Derivatives:
        params = self._padded(params)
        each = zip(*(self.family.derivatives(block, params) for block in self.blocks), strict=True)
        value, gradient, information = (reduce(np.add, parts) for parts in each)
        fits, places = self.own[0][:, None], self.places
        own = information[fits, places[:, :, None], places[:, None, :]]
        return Derivatives(value, gradient[self.own], own)

    def first_order(self, params: Array) -> tuple[Array, Array]:
        params, value, gradient = self._padded(params), np.zeros(1), np.zeros(1)
        for block in self.blocks:
            rows = self.family.weighted(block, self.family.predictors(block, params), params[:, :0])
            value = value + rows.value
            gradient = gradient + self.family.chain(block).project(rows.scores)
        return value, gradient[self.own]

    def gradient(self, params: Array) -> Array:
        family, params, total = self.family, self._padded(params), np.zeros(1)
        for block in self.blocks:
            scores = family.row_scores(block, family.predictors(block, params), params[:, :0])
            total = total + family.chain(block).project(weigh(scores, block.weights))
        return total[self.own]

    def _padded(self, params: Array) -> Array:
        return padded(params, self.places, self.size).astype(self.precision, copy=False)


@dataclass(frozen=True, eq=False)
class Branched(Design):
    """Designs that share their leading `numbers`, and end with their `own` (batch, r, rows).

    It offers what the solver needs. One matrix product serves the whole batch's shared columns.
    """

    own: Array = field(kw_only=True)

    @property
    def n_columns(self) -> int:
        return self.numbers.shape[1] + self.own.shape[1]

    @property
    def batch(self) -> int:
        return len(self.own)

    def times(self, coefficients: Array) -> Array:
        split = self.numbers.shape[1]
        eta = combine(coefficients[..., :split], self.numbers)
        if self.own.size:
            eta += np.einsum("bmr,brn->bmn", coefficients[..., split:], self.own)
        return eta

    def project(self, values: Array) -> Array:
        values = values.astype(self.own.dtype, copy=False)
        own = np.vecdot(self.own[:, None], values[:, :, None])
        return np.concatenate([project(values, self.numbers), own], axis=-1)

    def gram(self, weights: Array) -> Array:
        (batch, m, n), split, p = weights.shape, self.numbers.shape[1], self.n_columns
        weights, matrix = weights.astype(self.own.dtype, copy=False), np.empty((batch, m, p, p))
        weighted = (weights[:, :, None] * self.own[:, None]).reshape(batch, m * (p - split), n)
        matrix[..., :split, :split] = gram(self.numbers, weights)
        matrix[..., split:, :] = self.project(weighted).reshape(batch, m, p - split, p)
        matrix[..., :split, split:] = matrix[..., split:, :split].mT
        return matrix

    def rows(self, rows: np.ndarray | slice) -> Self:
        return replace(self, numbers=self.numbers[..., rows], own=self.own[..., rows])

    def select(self, fits: np.ndarray | slice | list[int]) -> Self:
        return replace(self, own=self.own[fits])

    def dense(self) -> Array:
        return Design(self.numbers).plus(self.own).dense()


def padded(params: Array, places: Indices, size: int) -> Array:
    """Subsets' parameters (batch, p) among all `size` of them, the others being 0."""
    whole = np.zeros((len(params), size))
    whole[np.arange(len(params))[:, None], places] = params
    return whole
