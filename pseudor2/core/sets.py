"""Arithmetic within sets of rows, such as the alternatives that one chooser faces."""

from functools import cached_property

import numpy as np

from .arrays import Array, Indices
from .design import Design, Factor

_SHORT = 12  # up to this size, equal sets are quicker column by column


class Sets:
    """Rows grouped by their codes. Results for the sets come in the order of the codes."""

    def __init__(self, codes: Indices) -> None:
        steps = np.diff(codes, prepend=codes[:1] - 1)
        self.order = None if (steps >= 0).all() else np.argsort(codes, kind="stable")
        if self.order is not None:
            steps = np.diff(codes[self.order], prepend=-1)
        self.starts = np.flatnonzero(steps != 0)
        self.sizes = np.diff(self.starts, append=len(codes))
        self._equal = len(codes) > 0 and self.sizes.min() == self.sizes.max()

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def codes(self) -> Indices:
        """Each row's set, numbered from 0."""
        codes = np.repeat(np.arange(len(self)), self.sizes)
        return codes if self.order is None else codes[np.argsort(self.order)]

    @property
    def firsts(self) -> Indices:
        """The first row of each set."""
        return self.starts if self.order is None else self.order[self.starts]

    def spread(self, values: np.ndarray) -> np.ndarray:
        """From (..., sets) to (..., rows)."""
        return values.take(self.codes, axis=-1)

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """From (..., rows) to (..., sets), by `np.maximum`, say."""
        values = values if self.order is None else values[..., self.order]
        if not (self._equal and 1 < (size := self.sizes[0]) <= _SHORT):
            return operation.reduceat(values, self.starts, axis=-1)
        result = operation(values[..., ::size], values[..., 1::size])
        for member in range(2, size):
            operation(result, values[..., member::size], out=result)
        return result

    def sums(self, values: np.ndarray) -> np.ndarray:
        if self._equal and self.order is None:
            sums = values.reshape(-1, self.sizes[0]) @ np.ones(self.sizes[0])
            return sums.reshape(*values.shape[:-1], len(self))
        return self.reduce(np.add, values * 1.0 if values.dtype.kind in "bi" else values)

    def project(self, design: Design, weights: Array) -> Array:
        """Sum each column times weights (batch, rows) within the sets: (batch, columns, sets)."""
        if design.factors or design.order is not None:
            return design.against(Factor(self.codes, len(self)), weights[:, None])[:, 0]
        return self.sums(design.numbers * weights[:, None])

    def softmax(self, values: Array) -> tuple[Array, Array]:
        """Each row's share of its set's sum of exponentials, and the logarithms of those sums."""
        top = self.reduce(np.maximum, values)
        shares = np.exp(values - self.spread(top))
        whole = self.sums(shares)
        shares /= self.spread(whole)
        return shares, top + np.log(whole)

    def varies(self, values: np.ndarray) -> np.ndarray:
        """Which rows (..., rows) differ from the first of their set."""
        return values != self.spread(values.take(self.firsts, axis=-1))
