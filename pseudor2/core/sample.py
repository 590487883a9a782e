"""The numbers that a batch of models is fitted to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .arrays import Array, row_blocks


@dataclass(frozen=True, eq=False)
class Sample:
    """Outcomes and designs for a batch of fits. A leading axis of 1 is shared by the batch.

    Attributes
    ----------
    y : (batch, rows)
        Integer category codes from 0, or the measured outcome.
    X : (batch, columns, rows)
        The design. Rows come last, so that each column is contiguous.
    weights, offset : (batch, rows), optional
    event : (batch, rows), optional
        For durations: 1 where the ending was seen, 0 where it is right-censored.
    """

    y: np.ndarray
    X: Array
    weights: Array | None = None
    offset: Array | None = None
    event: Array | None = None

    @property
    def n_rows(self) -> int:
        return self.y.shape[-1]

    @property
    def n_columns(self) -> int:
        return self.X.shape[1]

    @property
    def batch(self) -> int:
        return max(len(part) for part in self._parts() if part is not None)

    @property
    def size(self) -> Array:
        """The number of observations of each fit, weights counted out."""
        if self.weights is None:
            return np.full(1, float(self.n_rows))
        return self.weights.sum(axis=-1)

    @property
    def row_weights(self) -> Array:
        """The weights (rows,) of a batch of one: ones if it has none."""
        return np.ones(self.n_rows) if self.weights is None else self.weights[0]

    def select(self, fits: np.ndarray | slice | list[int]) -> Self:
        """Keep some fits of the batch."""
        return self._map(lambda part: part if len(part) == 1 else part[fits])

    def rows(self, rows: np.ndarray | slice) -> Self:
        """Keep some rows of every fit."""
        if isinstance(rows, slice) or rows.dtype == bool:
            return self._map(lambda part: part[..., rows])
        return self._map(lambda part: part.take(rows, axis=-1))

    def blocks(self, width: int = 0) -> Iterator[Self]:
        """Walk the rows in blocks that fit the cache, for `width` more numbers a row."""
        for rows in row_blocks(self.n_rows, len(self.X) * self.n_columns + width):
            block = self.rows(rows)
            # A design that is read many times is worth copying so that its columns are contiguous.
            strided = width > 4 and block.X.strides[-1] != block.X.itemsize
            yield replace(block, X=np.ascontiguousarray(block.X)) if strided else block

    def _parts(self) -> tuple[np.ndarray | None, ...]:
        return self.y, self.X, self.weights, self.offset, self.event

    def _map(self, change: Callable[[np.ndarray], np.ndarray]) -> Self:
        parts = [None if part is None else change(part) for part in self._parts()]
        return type(self)(*parts)  # type: ignore[arg-type]
