"""Fit one sample on many subsets of its columns, without copying a design out for each.

A subset is given by the `places` of its parameters among all of them. It starts from a quadratic
approximation of the likelihood, which is formed once. Where the family can work in single
precision, cheap steps then bring it so near that Newton's method mostly needs one pass.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..core.arrays import CACHE_FLOATS, Array, Indices, combine, gram, project, weigh
from ..core.chain import Derivatives, Scores
from ..core.design import Design
from ..core.family import Family
from ..core.information import invert, times
from ..core.sample import Sample
from ..core.solver import Solution, evaluate, maximize

_SETTLED = 1e-3  # the most that the last step may move any row's linear predictor
_MOST_STEPS = 8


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
            quick = self._scores(single, anchor[None]).values.dtype == np.float32
        self.single = single if quick else None
        # A dozen fits repay the shared products even outside the cache, while memory allows.
        fitting = CACHE_FLOATS / (sample.n_rows * family.n_equations**2)
        self.batch = int(min(max(fitting, min(12, 32 * fitting), 1), 512))

    def start(self, places: Indices) -> Array:
        """The quadratic's maximum (batch, p), with all other parameters held at 0."""
        inverse = invert(_block(self.information[None], places), concave=self.family.concave)[0]
        return times(inverse, self.pull[places])

    def solve(self, places: Indices, start: Array, tol: float, max_iter: int = 6) -> Solution:
        """Fit a `batch` of subsets (batch, p). One that may be separated is left unconverged."""
        with np.errstate(all="ignore"):
            if self.single is not None:
                start = self._approach(self._view(self.single, places), start, tol)
            view = self._view(self.sample, places)
            solution = maximize(
                lambda params, fits: view.select(fits).derivatives(self.family, params),
                start,
                concave=self.family.concave,
                tol=tol,
                max_iter=max_iter,
            )
            settled = np.vecdot(np.abs(solution.step), self.reach[places]) < _SETTLED
        return replace(solution, converged=solution.converged & settled)

    def _view(self, sample: Sample, places: Indices) -> "_View":
        """Whole designs with some coefficients at 0, or only the chosen columns if few differ."""
        family, X = self.family, sample.design.numbers
        columns = places[:, : (places.shape[1] - family.n_ancillary) // family.n_equations]
        split = int((columns == columns[0]).all(axis=0).cumprod().sum())
        tied = sample.parts or sample.sets is not None
        if tied or 12 * columns[0, split:].size * columns.shape[1] > X.shape[1] ** 2:
            return _View(sample, places, self.size)
        design = Branched(X[:, columns[0, :split]], own=X[0, columns[:, split:]])
        return _View(replace(sample, design=design), None, self.size)

    def _approach(self, view: "_View", start: Array, tol: float) -> Array:
        """Take Newton steps with the first one's information, and keep those that converge."""
        _, gradient, information = view.derivatives(self.family, start)
        inverse, here, gains = invert(information)[0], start, list[Array]()
        for _ in range(_MOST_STEPS):
            step = times(inverse, gradient)
            here = here + step
            gains.append(np.vecdot(step, gradient))
            if len(gains) > 1 and not (gains[-1] ** 2 > 0.2 * tol * gains[-2]).any():
                break
            gradient = view.gradient(self._scores, here)
        return np.where((gains[-1] < 0.1 * gains[0])[:, None], here, start)

    def _scores(self, sample: Sample, params: Array) -> Scores:
        family = self.family
        eta = family.predictors(sample, params.astype(sample.design.numbers.dtype))
        scores = family.row_scores(sample, eta, family.ancillary(params))
        return Scores(weigh(scores, sample.weights), family.chain(sample))


@dataclass(frozen=True, eq=False)
class _View:
    """A batch of subsets. With `places`, the sample holds the columns of all `size` parameters."""

    sample: Sample
    places: Indices | None
    size: int

    def select(self, fits: Any) -> Self:
        places = None if self.places is None else self.places[fits]
        return replace(self, sample=self.sample.select(fits), places=places)

    def derivatives(self, family: Family, params: Array) -> Derivatives:
        if self.places is None:
            return evaluate(family, self.sample, params)
        value, gradient, information = evaluate(family, self.sample, self._padded(params))
        return Derivatives(value, self._own(gradient), _block(information, self.places))

    def gradient(self, scores: Callable[[Sample, Array], Scores], params: Array) -> Array:
        return self._own(scores(self.sample, self._padded(params)).total(None))

    def _padded(self, params: Array) -> Array:
        return params if self.places is None else padded(params, self.places, self.size)

    def _own(self, values: Array) -> Array:
        return values if self.places is None else np.take_along_axis(values, self.places, axis=1)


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
        split, coefficients = self.numbers.shape[1], coefficients.astype(self.own.dtype)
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
    np.put_along_axis(whole, places, params, axis=1)
    return whole


def _block(matrices: Array, places: Indices) -> Array:
    """Each subset's rows and columns of matrices (batch or 1, k, k)."""
    fits = np.arange(len(matrices))[:, None, None]
    return matrices[fits, places[:, :, None], places[:, None, :]]
