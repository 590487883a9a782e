"""Average predictions and average slopes over rows, each with its gradient in the parameters.

A result is an array (..., labels, 1 + parameters): the value, followed by its gradient.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, Indices
from ..core.design import Design, Factor
from ..errors import DataError
from .coding import Coding, width
from .jacobians import Response
from .population import Population, Setting

_TILE_FLOATS = 2**16
_STEP = 1e-4  # of a variable's SD
_STEEP = 10.0  # a slope that would cross its column's range so often in one SD may be a jump


class Extent(NamedTuple):
    """A numeric variable's observed limits and SD."""

    low: float
    high: float
    sd: float


def mean_predictions(
    population: Population, response: Response, coefficients: Array, settings: Sequence[Setting]
) -> Array:
    """The mean outcome under each setting, for coefficients (1, equations, columns)."""
    (_, m, p), a, n_labels = coefficients.shape, response.ancillary.size, _labels(response)
    shape = (len(settings), n_labels)
    values, totals, by_column = np.zeros(shape), np.zeros((*shape, m + a)), np.zeros((*shape, m, p))
    for block in population.blocks(settings):
        base = block.X.times(coefficients[:, :, block.varying])
        shifts = block.fixed.times(coefficients[:, :, block.constant]).T
        for at, shift, fixed in zip(block.scenarios, shifts, block.fixed.dense()[0].T, strict=True):
            for rows in _tiles(block.X, n_labels * (m + a)):
                means, slopes = response.first(base[..., rows] + shift)
                weights = block.weights[rows]
                sums = slopes[0] @ weights
                values[at] += means[0] @ weights
                totals[at] += sums
                own = _project(block.X.rows(rows), slopes[0, :, :m] * weights)
                by_column[at][..., block.varying] += own
                by_column[at][..., block.constant] += sums[:, :m, None] * fixed
    packed = _pack(population.coding, values, by_column, totals[..., m:])
    return packed / population.weights.sum()


def mean_slopes(
    population: Population, response: Response, coefficients: Array, extents: Mapping[str, Extent]
) -> Array:
    """The mean slope in each variable; NaN for one that the formula does not use smoothly."""
    coding, m = population.coding, coefficients.shape[1]
    columns = {name: np.flatnonzero(coding.reading([name])) for name in extents}
    bent = [name for name, own in columns.items() if not all(j in coding.plain for j in own)]
    size, p = (_labels(response), m + response.ancillary.size), coefficients.shape[2]
    # A variable that enters as it stands moves every row alike, so all such share their sums.
    shared, own = _Sums.zeros(m, *size, m, p), _Sums.zeros(len(bent), *size, m, p)
    moved = np.zeros(len(bent), dtype=bool)
    for chunk in population.chunks():
        changes = [derivative(chunk, name, columns[name], extents[name]) for name in bent]
        for rows in _tiles(chunk.design, m * size[0] * size[1]):
            X, weights = chunk.design.rows(rows), chunk.weights[rows]
            slopes, bends = response.second(X.times(coefficients))
            slopes, bends = slopes[:, :m] * weights, np.multiply(bends, weights, out=bends)
            shared.add(slice(None), slopes.sum(axis=2).T, bends, X)
            for i, change in enumerate(changes):
                change, at = change.rows(rows), columns[bent[i]]
                pace = change.times(coefficients[:, :, at])[0]
                value = np.einsum("len,en->l", slopes, pace)
                own.add(i, value, np.einsum("elqn,en->lqn", bends, pace), X)
                own.by_column[i][..., at] += _project(change, slopes)
                moved[i] |= pace.any()

    found = dict(zip(bent, _pack(coding, *own), strict=True))
    for name in np.array(bent)[~moved]:
        found[name][:] = np.nan
    for name in extents.keys() - found.keys():
        pace = coefficients[0][:, columns[name]].sum(axis=1)
        value, by_column, by_ancillary = (np.tensordot(pace, part, 1) for part in shared)
        by_column[..., columns[name]] += shared.values.T[:, :, None]
        found[name] = _pack(coding, value, by_column, by_ancillary)
    return np.array([found[name] for name in extents]) / population.weights.sum()


def row_slopes(
    population: Population, response: Response, coefficients: Array, name: str, extent: Extent
) -> Array:
    """Each row's slope in one variable: (labels, rows)."""
    columns, parts = np.flatnonzero(population.coding.reading([name])), []
    for chunk in population.chunks():
        pace = derivative(chunk, name, columns, extent).times(coefficients[:, :, columns])[0]
        slopes = response.first(chunk.design.times(coefficients))[1][0, :, : len(pace)]
        parts.append(np.einsum("len,en->ln", slopes, pace))
    return np.hstack(parts)


class _Sums(NamedTuple):
    values: Array
    by_column: Array
    by_ancillary: Array

    @classmethod
    def zeros(cls, count: int, n_labels: int, q: int, m: int, p: int) -> "_Sums":
        return cls(*(np.zeros((count, n_labels, *rest)) for rest in [(), (m, p), (q - m,)]))

    def add(self, at: int | slice, values: Array, bends: Array, X: Design) -> None:
        m = self.by_column.shape[2]
        self.values[at] += values
        self.by_column[at] += _project(X, bends[..., :m, :])
        self.by_ancillary[at] += bends[..., m:, :].sum(axis=-1)


def derivative(population: Population, name: str, columns: Indices, extent: Extent) -> Design:
    """Some columns' slopes in a variable, row by row; NaN where they jump or are infinite."""
    slope, spans = _difference(population, name, columns, extent, _STEP)
    entries = _entries(slope)
    steep = [int(np.abs(own).argmax()) for own in entries]
    largest = np.array([own[row] for own, row in zip(entries, steep, strict=True)])
    if (np.abs(largest) * extent.sd > _STEEP * spans).any():
        again = _difference(population.subset(np.array(steep)), name, columns, extent, _STEP / 4)
        closer = np.array([own[j] for j, own in enumerate(_entries(again[0]))])
        if (np.abs(closer) > 1.2 * np.abs(largest) + 1e-6 * np.abs(largest).max()).any():
            return _undefined(slope)
    return slope


def _difference(
    population: Population, name: str, columns: Indices, extent: Extent, step: float
) -> tuple[Design, Array]:
    """Central differences of some columns, and the range of each of their `_entries`."""
    x = population.frame[name].to_numpy(dtype=float, na_value=np.nan)
    steps = step * np.where((x > 0) & (extent.low >= 0), np.minimum(x, extent.sd), extent.sd)
    above, below = x + steps, x - steps
    try:
        up, down = population.code_pair(name, (above, below), columns)
    except DataError:  # a root or a spline may end where the data do
        above, below = np.minimum(above, np.maximum(x, extent.high)), np.maximum(below, extent.low)
        up, down = population.code_pair(name, (above, below), columns)
    gap = np.nan_to_num(above - below, nan=1.0)
    factors = tuple(
        replace(a, values=(_values(a) - _values(b)) / np.where(a.codes == b.codes, gap, np.nan))
        for a, b in zip(up.factors, down.factors, strict=True)
    )
    slope = Design((up.numbers - down.numbers) / gap, factors, up.order)
    return slope, np.array([np.ptp(own) for own in _entries(up)])


def _undefined(design: Design) -> Design:
    factors = tuple(replace(f, values=np.full(design.n_rows, np.nan)) for f in design.factors)
    return Design(design.numbers * np.nan, factors, design.order)


def _values(factor: Factor) -> Array:
    return np.ones(len(factor.codes)) if factor.values is None else factor.values


def _entries(design: Design) -> list[Array]:
    return [*design.numbers[0], *map(_values, design.factors)]


def _project(X: Design, values: Array) -> Array:
    """From (..., rows) to (..., columns)."""
    return X.project(values.reshape(1, -1, X.n_rows)).reshape(*values.shape[:-1], X.n_columns)


def _pack(coding: Coding, values: Array, by_column: Array, by_ancillary: Array) -> Array:
    return np.concatenate([values[..., None], coding.gather(by_column, by_ancillary)], axis=-1)


def _labels(response: Response) -> int:
    return len(response.outcome.labels)


def _tiles(X: Design, per_row: int) -> Iterator[slice]:
    """Rows that fit the cache, but many more than the factors have levels."""
    levels = X.n_columns - X.numbers.shape[1]
    size = max(2 * _TILE_FLOATS // (2 * per_row + width(X) // 4), 128, 4 * levels)
    return (slice(start, start + size) for start in range(0, X.n_rows, size))
