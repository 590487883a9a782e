"""Sweep the core out of the pool once, so that a specification is a small triangular system.

One QR factorisation of all the centred columns replaces the rows. A specification then needs the
Cholesky factor of a few cosines. That squares the condition number, so wherever digits could be
lost the factor is taken again, by QR. Here the batch is the last axis, which suits tiny matrices.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..core.arrays import CACHE_FLOATS, Array, Indices, Mask
from ..core.sample import Sample

COLLINEAR = 1e14
"""The variance inflation at which the other columns leave 1e-7 of a column's spread."""
_ROUNDING = 1e-8  # a variance below this share of the mean square is taken to be that large
_DELICATE = 1e4  # past this inflation, cosines would give fewer than 12 digits


@dataclass(frozen=True, eq=False)
class Factors:
    """Orthonormal directions for the pool columns of a batch of specifications.

    Attributes
    ----------
    columns : (q, batch), counted within the pool.
    triangle : (q + 1, q + 1, batch), the R factor of those swept columns and the outcome.
    inverse : (q, q, batch), of its leading part.
    loadings : (core + q, q, batch), the user's coefficients for a unit of each direction.
    precision : (core + q, batch), the diagonal of the inverse of the predictors' covariance.
    """

    columns: Indices
    triangle: Array
    inverse: Array
    loadings: Array
    precision: Array
    vif: Array
    collinear: Mask


@dataclass(frozen=True, eq=False)
class Sweep:
    """What all specifications share. The last of the swept columns is the outcome.

    Attributes
    ----------
    centres, variances : of every column, weighted.
    core : (core, core), the user's coefficients for a unit of each direction of the core.
    along : (core, pool + 1), each column's coordinates in those directions.
    lengths : (pool + 1,), the standard deviation that the core leaves of each column.
    swept, cosines : what it leaves, at unit length in a few rows; and its cross-products.
    aliased : the core columns that earlier ones determine.
    """

    centres: Array
    variances: Array
    core: Array
    along: Array
    lengths: Array
    swept: Array
    cosines: Array
    aliased: Indices

    @classmethod
    def of(cls, sample: Sample, n_core: int) -> Self:
        """Factorise a sample whose design has no constant."""
        data = np.concatenate([sample.design.numbers[0], sample.y])
        shares = sample.row_weights
        shares, centres = shares / shares.sum(), np.zeros(len(data))
        for _ in range(2):  # the second pass removes the rounding of the first
            means = data @ shares
            data -= means[:, None]
            centres += means
        data *= np.sqrt(shares)
        R: Any = np.zeros((n_core + 1, len(data)))
        step = max(8 * CACHE_FLOATS // len(data), 4 * len(data))
        for start in range(0, sample.n_rows, step):
            R = np.linalg.qr(np.hstack([R.T, data[:, start : start + step]]).T, mode="r")
        variances = np.square(R).sum(axis=0)
        reach = np.maximum(variances, _ROUNDING * centres**2)[:n_core]
        aliased = np.flatnonzero(np.diagonal(R)[:n_core] ** 2 * COLLINEAR <= reach)
        core: Any = np.eye(n_core) if len(aliased) else np.linalg.inv(R[:n_core, :n_core])
        lengths = np.maximum(np.linalg.norm(R[n_core:, n_core:], axis=0), 1e-100)
        swept = np.ascontiguousarray((R[n_core:, n_core:] / lengths).T)
        along = R[:n_core, n_core:]
        return cls(centres, variances, core, along, lengths, swept, swept @ swept.T, aliased)

    def directions(self, sample: Sample) -> tuple[Array, Array]:
        """The rows of the core's directions, and of the swept columns at unit variance."""
        data = np.concatenate([sample.design.numbers[0], sample.y]) - self.centres[:, None]
        core = self.core.T @ data[: len(self.core)]
        return core, (data[len(core) :] - self.along.T @ core) / self.lengths[:, None]

    def factor(self, columns: Indices) -> Factors:
        """Factorise the specifications that hold these pool columns (q, batch)."""
        (q, batch), c = columns.shape, len(self.core)
        places = np.concatenate([columns, np.full((1, batch), len(self.lengths) - 1)])
        with np.errstate(all="ignore"):  # collinear columns give inf or NaN
            triangle = _cholesky(self.cosines, places)
            inverse = _invert(triangle[:q, :q])
            inflation = np.einsum("ijb,ijb->b", inverse, inverse)
            delicate = np.flatnonzero(~(inflation < _DELICATE * q * triangle[q, q] ** 2))
            step = max(8 * CACHE_FLOATS // (self.swept.shape[1] * (q + 1)), 1)
            for start in range(0, len(delicate), step):
                some = delicate[start : start + step]
                R: Any = np.linalg.qr(self.swept[places[:, some].T].mT, mode="r")
                R = R.transpose(1, 2, 0)
                triangle[..., some], inverse[..., some] = R, _invert(R[:q, :q])

            loadings = np.empty((c + q, q, batch))
            np.divide(inverse, self.lengths[columns][:, None], out=loadings[c:])
            through = (-self.core @ self.along).take(columns, axis=1)
            np.einsum("cib,ijb->cjb", through, loadings[c:], out=loadings[:c])
            precision = np.einsum("ijb,ijb->ib", loadings, loadings)
            precision[:c] += np.vecdot(self.core, self.core)[:, None]
            vif = precision * self._spread(self.variances, columns)
            rounding = precision * self._spread(_ROUNDING * self.centres**2, columns)
            collinear = ~(np.maximum(vif, rounding).max(axis=0) < COLLINEAR)
        collinear |= (self.variances[c:] == 0)[columns].any(axis=0)
        return Factors(columns, triangle, inverse, loadings, precision, vif, collinear)

    def _spread(self, values: Array, columns: Indices) -> Array:
        """Lay a value for each column out as the coefficients are: (core + q, batch)."""
        c = len(self.core)
        core = np.broadcast_to(values[:c, None], (c, columns.shape[1]))
        return np.concatenate([core, values[c:][columns]])


def _cholesky(cosines: Array, places: Indices) -> Array:
    R = np.zeros((len(places), *places.shape))
    for i, place in enumerate(places):
        row = cosines.take(place * len(cosines) + places[i:])
        if i:
            row -= np.einsum("kb,kjb->jb", R[:i, i], R[:i, i:])
        np.divide(row, np.sqrt(row[0]), out=R[i, i:])
    return R


def _invert(R: Array) -> Array:
    inverse = np.zeros(R.shape)
    for i in reversed(range(len(R))):
        inverse[i, i] = 1 / R[i, i]
        later = np.einsum("kb,kjb->jb", R[i, i + 1 :], inverse[i + 1 :, i + 1 :])
        np.multiply(later, -inverse[i, i], out=inverse[i, i + 1 :])
    return inverse
