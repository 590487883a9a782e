"""Array kernels shared by every family. The batch axis comes first and rows come last."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

CACHE_FLOATS = 2**17
"""How many numbers one block of work may hold and still stay in the processor's cache."""

_NARROW, _WIDE = 7, 96  # numbers of columns


def row_blocks(n_rows: int, width: int, least: int = 0) -> Iterator[slice]:
    """Cut rows into even blocks that fit the cache, for `width` numbers a row."""
    most = max(CACHE_FLOATS // max(width, 1), 2048, least)
    size = -(-n_rows // -(-n_rows // most)) if n_rows else 1
    return (slice(start, start + size) for start in range(0, n_rows, size))


def weigh(values: Array, weights: Array | None) -> Array:
    """Multiply values (batch, ..., rows) by weights (batch, rows), if there are any."""
    if weights is None:
        return values
    return values * (weights if values.ndim == 2 else weights[:, None, :])


def total(values: np.ndarray, weights: Array | None) -> Array:
    """Sum values (batch, ..., rows) over rows, with weights (batch, rows)."""
    if weights is None:
        if values.dtype == bool:
            return np.add.reduce(values.view(np.uint8), axis=-1, dtype=np.uint32).astype(float)
        return values.sum(axis=-1)
    return np.vecdot(values, weights if values.ndim == 2 else weights[:, None, :])


def total_log(values: Array, weights: Array | None) -> Array:
    """Sum the logarithms of values (batch, rows), none of which is below 1e-30."""
    whole = values.shape[-1] // 8 * 8
    if weights is not None or values.size < 1024:
        return total(np.log(values), weights)
    # A product of eight cannot underflow, and saves seven logarithms.
    products = values[:, :whole].reshape(len(values), 8, -1).prod(axis=1)
    return np.log(products).sum(axis=-1) + np.log(values[:, whole:]).sum(axis=-1)


def combine(coefficients: Array, X: Array) -> Array:
    """Multiply coefficients (batch, m, p) by a design (batch or 1, p, rows)."""
    batch, m, p = coefficients.shape
    if len(X) == 1:
        return (coefficients.reshape(batch * m, p) @ X[0]).reshape(batch, m, X.shape[-1])
    return coefficients @ X


def project(values: Array, X: Array) -> Array:
    """Sum values (batch, m, rows) times each column of a design: (batch, m, p)."""
    batch, m, n = values.shape
    if len(X) == 1:
        return (values.reshape(batch * m, n) @ X[0].T).reshape(batch, m, X.shape[1])
    return values @ X.mT


def gram(X: Array, weights: Array) -> Array:
    """Form X diag(w) X' for weights (batch, m, rows): (batch, m, p, p)."""
    if not X.shape[1]:
        return np.zeros((max(len(X), len(weights)), weights.shape[1], 0, 0))
    if _shared_widely(X, weights):
        return project(weights, _pairs(X))[..., triangle(X.shape[1])]
    if X.shape[1] <= _NARROW and _long(X, weights):
        return _narrow_gram(X, weights)
    if weights.shape[1] == 1 and X.shape[1] > 24 and weights.min() >= 0:
        scaled = X * np.sqrt(weights)  # a product with its own transpose takes half the work
        return (scaled @ scaled.mT)[:, None]
    if weights.shape[1] == 1:
        return ((X * weights) @ X.mT)[:, None]
    return np.stack([(X * weights[:, j, None]) @ X.mT for j in range(weights.shape[1])], axis=1)


def _long(X: Array, weights: Array) -> bool:
    return X.strides[-1] == X.itemsize and X.shape[-1] >= 200 and weights.size >= 4096


def _narrow_gram(X: Array, weights: Array) -> Array:
    """For a few long columns, dot products over one triangle beat a product of matrices."""
    X, p = X[:, None], X.shape[1]
    packed = [np.vecdot(X[:, :, j:], (X[:, :, j] * weights)[:, :, None]) for j in range(p)]
    return np.concatenate(packed, axis=-1).take(triangle(p), axis=-1)


def quadratic(X: Array, matrices: Array) -> Array:
    """Form x' A x for each row x and matrices (batch, m, p, p): (batch, m, rows)."""
    if _shared_widely(X, matrices):
        first, second = upper_cells(X.shape[1])
        packed = matrices[..., first, second] + matrices[..., second, first] * (first != second)
        return combine(packed, _pairs(X))
    if X.shape[1] >= _WIDE:  # in halves, of which the two that mix them are one product
        half = X.shape[1] // 2
        top, rest = X[:, :half], X[:, half:]
        mixed = matrices[..., :half, half:] + matrices[..., half:, :half].mT
        own = quadratic(top, matrices[..., :half, :half])
        own += quadratic(rest, matrices[..., half:, half:])
        return own + np.einsum("bmpn,bpn->bmn", mixed @ rest[:, None], top)
    if X.strides[-1] > X.strides[-2] and matrices.shape[1] == 1:  # follow the memory's order
        return np.einsum("bnp,bnp->bn", X.mT @ matrices[:, 0], X.mT)[:, None]
    forms = [np.einsum("bpn,bpn->bn", matrices[:, j] @ X, X) for j in range(matrices.shape[1])]
    return np.stack(forms, axis=1)


def _shared_widely(X: Array, many: Array) -> bool:
    """Whether one design serves so many products that its column pairs are worth forming."""
    _, p, n = X.shape
    return (
        len(X) == 1
        and many.shape[0] * many.shape[1] > max(p / 2, 1)
        and p > 0
        and p * p * n < 2**24
    )


def _pairs(X: Array) -> Array:
    p = X.shape[1]
    pairs, start = np.empty((1, p * (p + 1) // 2, X.shape[2]), X.dtype), 0
    for j in range(p):
        np.multiply(X[0, j], X[0, j:], out=pairs[0, start : (start := start + p - j)])
    return pairs


@cache
def upper_cells(size: int) -> tuple[Indices, Indices]:
    """The rows and the columns of a packed upper triangle's cells."""
    rows, columns = np.triu_indices(size)
    return rows, columns


@cache
def triangle(size: int) -> Indices:
    """Map each cell of a symmetric matrix to its place in the packed upper triangle."""
    places = np.zeros((size, size), dtype=np.intp)
    places[upper_cells(size)] = np.arange(size * (size + 1) // 2)
    return np.maximum(places, places.T)


def bordered(corner: Array, border: Array, rest: Array) -> Array:
    """Assemble symmetric matrices from blocks (batch, p, p), (batch, a, p) and (batch, a, a)."""
    p, a = corner.shape[-1], rest.shape[-1]
    matrix = np.empty((len(corner), p + a, p + a))
    matrix[:, :p, :p], matrix[:, p:, p:] = corner, rest
    matrix[:, p:, :p], matrix[:, :p, p:] = border, border.mT
    return matrix


def group_sums(values: Array, groups: Indices, n_groups: int) -> Array:
    """Sum values (..., rows) within groups coded from 0: (..., n_groups)."""
    flat = values.reshape(-1, values.shape[-1])
    if len(flat) == 1:
        return np.bincount(groups, flat[0], n_groups).reshape(*values.shape[:-1], n_groups)  # type: ignore[return-value]
    if len(flat) > 3 and len(groups) and (groups[1:] >= groups[:-1]).all():  # runs are quicker
        starts = np.flatnonzero(np.diff(groups, prepend=-1))
        by_run = np.zeros((*values.shape[:-1], n_groups))
        by_run[..., groups[starts]] = np.add.reduceat(values, starts, axis=-1, dtype=float)
        return by_run
    sums = [np.bincount(groups, row, n_groups) for row in flat]
    return np.reshape(sums, (*values.shape[:-1], n_groups))


def typical_rows(columns: Iterable[Array], n_rows: int) -> Mask | slice:
    """The rows in which no column holds a far outlier; all rows, unless most are such.

    That is a value more than ten interquartile ranges from the median of the distinct values.
    """
    typical = np.ones(n_rows, dtype=bool)
    for column in columns:
        low, middle, high = np.quantile(np.unique(column), [0.25, 0.5, 0.75])
        typical &= np.abs(column - middle) <= 10 * (high - low)
    return typical if 0.5 < typical.mean() < 1 else slice(None)
