"""Information matrices and their inverses: dense, or with a large factor eliminated.

A factor's own block of the information is diagonal, so the matrix looks like an arrow. Its Schur
complement gives Newton steps and variances at a cost that is linear in the levels.
"""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from .arrays import Array, Indices, Mask

_RIDGE = 1e-14
_SINGULAR = 1e11


class Pivots(Protocol):
    """How to solve with the eliminated block, given the array that describes it."""

    def solve(self, pivots: Array, right: Array) -> Array:
        """Multiply right sides (batch, c, eliminated) by the block's inverse."""


class Levels:
    """One factor: `pivots` (batch, m, m, levels) holds a small matrix for each level."""

    def solve(self, pivots: Array, right: Array) -> Array:
        batch, m, _, n_levels = pivots.shape
        if m == 1:
            return right * self.invert(pivots)[:, 0]
        stacked = right.reshape(batch, -1, m, n_levels)
        return np.einsum("bijl,bcjl->bcil", self.invert(pivots), stacked).reshape(right.shape)

    def invert(self, pivots: Array) -> Array:
        """A level with no weight gets 0, so that it takes no step."""
        batch, m, _, n_levels = pivots.shape
        if m == 1:
            return (pivots != 0) / np.maximum(np.abs(pivots), 1e-150)
        inverse = invert(np.moveaxis(pivots, 3, 1).reshape(-1, m, m), concave=False)[0]
        return np.moveaxis(inverse.reshape(batch, n_levels, m, m), 1, 3) * (pivots != 0)


@dataclass(frozen=True, eq=False)
class _Partitioned:
    """A batch of matrices whose parameters are split into the `kept` and the `eliminated`."""

    corner: Array
    border: Array
    pivots: Array
    kept: Indices
    eliminated: Indices
    block: Pivots

    @property
    def size(self) -> int:
        return len(self.kept) + len(self.eliminated)

    def __getitem__(self, fits: Any) -> Self:
        parts = {name: getattr(self, name)[fits] for name in ("corner", "border", "pivots")}
        return replace(self, **parts)

    def __setitem__(self, fits: Any, other: Self) -> None:
        self.corner[fits], self.border[fits] = other.corner, other.border
        self.pivots[fits] = other.pivots

    def copy(self) -> Self:
        return self[np.arange(len(self.corner))]

    def _with_levels(self, matrix: Array, blocks: Array) -> Array:
        """Add each level's own small matrix (batch, m, m, levels) to full matrices."""
        places = self.eliminated.reshape(blocks.shape[2:])
        matrix[:, places[:, None], places[None]] += blocks
        return matrix


class Arrow(_Partitioned):
    """Symmetric matrices as `corner` (batch, r, r), `border` (batch, r, eliminated), `pivots`."""

    def __add__(self, other: "Arrow") -> "Arrow":
        corner, border = self.corner + other.corner, self.border + other.border
        return replace(self, corner=corner, border=border, pivots=self.pivots + other.pivots)

    def complement(self) -> tuple[Array, Array]:
        """The Schur complement, and the border times the eliminated block's inverse."""
        reach = self.block.solve(self.pivots, self.border)
        return self.corner - reach @ self.border.mT, reach

    def dense(self) -> Array:
        matrix = np.zeros((len(self.corner), self.size, self.size))
        matrix[:, self.kept[:, None], self.kept] = self.corner
        matrix[:, self.kept[:, None], self.eliminated] = self.border
        matrix[:, self.eliminated[:, None], self.kept] = self.border.mT
        return self._with_levels(matrix, self.pivots)


class ArrowInverse(_Partitioned):
    """The inverse of an `Arrow`: loadings' · corner · loadings, plus that of the pivots."""

    def times(self, vectors: Array) -> Array:
        """Multiply vectors (batch, c, k)."""
        own = vectors[..., self.eliminated]
        kept = (vectors[..., self.kept] - own @ self.border.mT) @ self.corner
        result = np.empty((*kept.shape[:2], self.size))
        result[..., self.kept] = kept
        result[..., self.eliminated] = self.block.solve(self.pivots, own) - kept @ self.border
        return result

    @property
    def loadings(self) -> Array:
        """How all parameters move with each of the kept ones: (batch, r, k)."""
        loadings = np.zeros((*self.corner.shape[:2], self.size))
        loadings[:, np.arange(len(self.kept)), self.kept] = 1
        loadings[..., self.eliminated] = -self.border
        return loadings

    @property
    def own_variances(self) -> Array:
        """The part (batch, k) of each variance that does not come through the kept parameters."""
        variances, inverse = np.zeros((len(self.corner), self.size)), Levels().invert(self.pivots)
        variances[:, self.eliminated] = np.einsum("biil->bil", inverse).reshape(len(inverse), -1)
        return variances

    def on_pattern(self) -> Arrow:
        """The entries of the inverse where the arrow has any."""
        border = -self.corner @ self.border
        shape = (*border.shape[:2], *self.pivots.shape[2:])
        shared = np.einsum("bril,brjl->bijl", border.reshape(shape), self.border.reshape(shape))
        pivots = Levels().invert(self.pivots) - shared
        return Arrow(self.corner, border, pivots, self.kept, self.eliminated, self.block)

    def dense(self) -> Array:
        loadings = self.loadings
        return self._with_levels(loadings.mT @ self.corner @ loadings, Levels().invert(self.pivots))


Information = Array | Arrow
Inverse = Array | ArrowInverse


def dense(matrices: Information | Inverse) -> Array:
    """Write matrices out: (batch, k, k)."""
    return matrices if isinstance(matrices, np.ndarray) else matrices.dense()


def times(inverse: Inverse, vectors: Array) -> Array:
    """Multiply vectors (batch, k) by an inverse."""
    if isinstance(inverse, ArrowInverse):
        return inverse.times(vectors[:, None])[:, 0]
    return (inverse @ vectors[:, :, None])[:, :, 0]


def rows_times(rows: Array, inverse: Inverse) -> Array:
    """Multiply rows (batch, c, k) by an inverse."""
    return inverse.times(rows) if isinstance(inverse, ArrowInverse) else rows @ inverse


def sandwich(inverse: Inverse, filling: Array) -> Array:
    """Put symmetric matrices (batch, k, k) between two inverses."""
    return rows_times(rows_times(filling, inverse).mT, inverse)


def invert_any(information: Information, *, concave: bool = True) -> tuple[Inverse, Mask]:
    """As `invert`, keeping an arrow's shape."""
    if not isinstance(information, Arrow):
        return invert(information, concave=concave)
    with np.errstate(all="ignore"):
        complement, reach = information.complement()
        # Where the levels take up all of a column's information, the rest is only rounding.
        np.einsum("bii->bi", complement)[:] += (
            10 * _RIDGE * np.einsum("bii->bi", information.corner)
        )
        corner, singular = invert(complement, concave=concave)
        inflation = np.einsum("bii,bii->bi", corner, information.corner)
    shape = (information.kept, information.eliminated, information.block)
    inverse = ArrowInverse(corner, reach, information.pivots, *shape)
    singular |= (inflation > _SINGULAR).any(axis=1)
    if isinstance(information.block, Levels):
        singular |= ~np.einsum("biil->bil", information.pivots).all(axis=(1, 2))
    return inverse, singular


def invert(information: Array, *, concave: bool = True) -> tuple[Array, Mask]:
    """Invert information matrices (batch, k, k), and say which are singular.

    Rows and columns are scaled first, so the predictors' units do not matter. Without
    `concave`, negative curvature is reflected, which keeps a Newton step uphill; such a
    matrix counts as singular.
    """
    identity = np.eye(information.shape[-1])
    scale = np.maximum(np.abs(information.diagonal(0, 1, 2)), 1e-150) ** -0.5
    outer = scale[:, :, None] * scale[:, None, :]
    with np.errstate(invalid="ignore"):
        scaled = information * outer + _RIDGE * identity
    broken = ~np.isfinite(scaled).all(axis=(1, 2))
    scaled[broken] = identity
    if concave:
        try:
            inverse, bent = np.linalg.inv(scaled), broken
        except np.linalg.LinAlgError:
            return invert(information, concave=False)
    else:
        values, vectors = np.linalg.eigh(scaled)
        inverse = (vectors / np.maximum(np.abs(values), _RIDGE)[:, None, :]) @ vectors.mT
        bent = broken | (values < 0).any(axis=1)
    inflation = inverse.diagonal(0, 1, 2)
    singular = bent | ((inflation > _SINGULAR) | (inflation <= 0)).any(axis=1)
    inverse[broken] = np.nan
    return inverse * outer, np.asarray(singular)
