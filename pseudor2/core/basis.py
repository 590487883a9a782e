"""A full-rank, well-conditioned version of a design, and the way back to the user's columns."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..errors import DataError
from ..families import Family
from .arrays import Array, Indices, combine, row_blocks
from .sample import Sample

_WELL_CONDITIONED = 1e-6  # smallest eigenvalue of the columns' cosines
_ALIASED = 1e-11  # share of a column's length left after the columns before it


@dataclass(frozen=True, eq=False)
class Basis:
    """Working columns Z = `forward`' (X - `centre`) that span the same models as the design X.

    A design that is already well conditioned is left alone, and `forward` is None.

    Attributes
    ----------
    kept : the columns that do not depend on earlier ones; their number is the rank.
    spans_constant : whether the model holds an intercept, spelled out or not.
    gram, sums : ZZ' and Z1, unweighted.
    """

    family: Family
    n_columns: int
    kept: Indices
    spans_constant: bool
    gram: Array
    sums: Array
    forward: Array | None = None
    backward: Array | None = None
    centre: Array | None = None

    @classmethod
    def of(cls, family: Family, X: Array) -> Self:
        """Examine a design (columns, rows)."""
        p, n = X.shape
        with np.errstate(invalid="ignore", over="ignore"):
            gram, sums = np.zeros((p, p)), np.zeros(p)
            for block in (X[:, rows] for rows in row_blocks(n, p)):
                gram += block @ block.T
                sums += block @ np.ones(block.shape[1])
        if not np.isfinite(gram).all():
            raise DataError("The predictors hold missing or infinite values. Drop those rows.")
        moments = gram if family.has_intercept else np.block([[n, sums], [sums[:, None], gram]])
        lengths = np.sqrt(np.diag(moments))
        if lengths.all():
            cosines = moments / np.outer(lengths, lengths)
            if np.linalg.eigvalsh(cosines).min(initial=1) > _WELL_CONDITIONED:
                reach = sums / lengths if family.has_intercept else None
                spans = reach is None or reach @ np.linalg.solve(cosines, reach) > n * (1 - 1e-8)
                return cls(family, p, np.arange(p), bool(spans), gram, sums)
        return cls._orthogonal(family, X, sums)

    @classmethod
    def _orthogonal(cls, family: Family, X: Array, sums: Array) -> Self:
        p, n = X.shape
        R: Any = np.zeros((0, p + 1))
        for rows in row_blocks(n, p):
            block = np.vstack([np.ones(X[:, rows].shape[1]), X[:, rows]])
            R = np.linalg.qr(np.vstack([R, block.T]), mode="r")
        ones, columns = R[:, 0], R[:, 1:]
        if not family.has_intercept:
            columns = np.vstack([np.zeros(p), columns[1:]])  # centred
        directions, kept = _independent(columns, np.linalg.norm(R[:, 1:], axis=0))
        backward = directions.T @ columns / np.sqrt(n)
        forward = np.zeros((p, len(kept)))
        forward[kept] = np.linalg.inv(np.triu(backward[:, kept]))
        left = ones - directions @ (directions.T @ ones)
        spans = not family.has_intercept or left @ left < 1e-8 * n
        centre = None if family.has_intercept else sums / n
        working_sums = directions.T @ ones * np.sqrt(n)
        gram = n * np.eye(len(kept))
        return cls(family, p, kept, bool(spans), gram, working_sums, forward, backward, centre)

    @property
    def aliased(self) -> Indices:
        """The columns that earlier ones determine."""
        return np.setdiff1d(np.arange(self.n_columns), self.kept, assume_unique=True)

    @property
    def n_params(self) -> int:
        return self.family.n_params(len(self.kept))

    def working(self, sample: Sample) -> Sample:
        """The sample with the working columns."""
        if self.forward is None:
            return sample
        Z = np.empty((1, len(self.kept), sample.n_rows))
        for rows in row_blocks(sample.n_rows, self.n_columns):
            X = sample.X[..., rows]
            X = X if self.centre is None else X - self.centre[:, None]
            Z[..., rows] = combine(self.forward.T[None], X)
        if self.family.has_intercept and Z.size and np.allclose(Z[0, 0], 1, rtol=0, atol=1e-12):
            Z[0, 0] = 1.0
        return replace(sample, X=Z)

    def reduce(self, params: Array) -> Array:
        """Turn the user's parameters (batch, k) into working ones."""
        if self.backward is None:
            return params
        beta, ancillary = self.family.split(params)
        if self.centre is not None:
            ancillary = ancillary - beta @ self.centre
        return np.concatenate([(beta @ self.backward.T).reshape(len(beta), -1), ancillary], axis=1)

    def restore(self, params: Array) -> Array:
        """Turn working parameters (batch, k) into the user's. Aliased columns get 0."""
        if self.forward is None:
            return params
        gamma, ancillary = self.family.split(params)
        beta = gamma @ self.forward.T
        if self.centre is not None:
            ancillary = ancillary + beta @ self.centre
        return np.concatenate([beta.reshape(len(beta), -1), ancillary], axis=1)

    def restore_covariance(self, covariance: Array) -> Array:
        """Turn a working covariance (k, k) into the user's."""
        return self.restore(self.restore(covariance).T)


def _independent(columns: Array, lengths: Array) -> tuple[Array, Indices]:
    """Orthonormal directions of the columns, skipping each that the earlier ones span."""
    directions = np.empty((len(columns), 0))
    kept = []
    for j, column in enumerate(columns.T):
        for _ in range(2):  # the second pass removes the rounding of the first
            column = column - directions @ (directions.T @ column)
        length = np.linalg.norm(column)
        if length > _ALIASED * lengths[j]:
            directions = np.column_stack([directions, column / length])
            kept.append(j)
    return directions, np.array(kept, dtype=np.intp)
