"""A design as an operator: times coefficients, transposed times rows, and cross-products.

Numbers are dense columns. A factor of many levels stays a vector of codes, so its cost does not
grow with its levels. The batch axis comes first and rows come last, as everywhere.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .arrays import Array, Indices, combine, gram, group_sums, project, quadratic

FEW_LEVELS = 12
"""Up to this many columns, a factor is quicker as dense columns than as codes."""


@dataclass(frozen=True, eq=False)
class Factor:
    """Columns of which at most one is not 0 in any row. A whole batch shares them.

    Attributes
    ----------
    codes : (rows,) each row's column, or `n_columns` where it has none, as at the base level.
    values : (rows,) the entry in that column, for a slope by level; by default 1.
    """

    codes: Indices
    n_columns: int
    values: Array | None = None

    def times(self, coefficients: Array) -> Array:
        """From (..., columns) to (..., rows)."""
        padded = np.concatenate([coefficients, np.zeros((*coefficients.shape[:-1], 1))], axis=-1)
        return self._scaled(padded.take(self.codes, axis=-1))

    def project(self, values: Array) -> Array:
        """From (..., rows) to (..., columns)."""
        return group_sums(self._scaled(values), self.codes, self.n_columns + 1)[..., :-1]

    def squares(self, weights: Array) -> Array:
        """The diagonal of the weighted cross-product, which has nothing else."""
        return self.project(self._scaled(weights))

    def quadratic(self, diagonal: Array) -> Array:
        """Form f' D f for each row, from (..., columns) to (..., rows)."""
        return self._scaled(self.times(diagonal))

    def cross(self, other: "Factor", weights: Array) -> Array:
        """The weighted cross-product (..., columns, other's columns)."""
        shape = (self.n_columns + 1, other.n_columns + 1)
        cells = self.codes * shape[1] + other.codes
        sums = group_sums(other._scaled(self._scaled(weights)), cells, shape[0] * shape[1])
        return sums.reshape(*weights.shape[:-1], *shape)[..., :-1, :-1]

    def rows(self, rows: np.ndarray | slice) -> "Factor":
        values = None if self.values is None else self.values[rows]
        return Factor(self.codes[rows], self.n_columns, values)

    def keep(self, columns: Indices) -> "Factor":
        recode = np.full(self.n_columns + 1, len(columns))
        recode[columns] = np.arange(len(columns))
        return Factor(recode[self.codes], len(columns), self.values)

    def dense(self) -> Array:
        return self._scaled((self.codes == np.arange(self.n_columns)[:, None]).astype(float))

    def _scaled(self, values: Array) -> Array:
        return values if self.values is None else values * self.values


@dataclass(frozen=True, eq=False)
class Design:
    """The columns of a batch of regressions.

    Attributes
    ----------
    numbers : (batch or 1, columns, rows) the dense columns.
    factors : the columns that are kept as codes. They are stored after the dense ones.
    order : for each column of the design, its place in storage; None if they are the same.
    """

    numbers: Array
    factors: tuple[Factor, ...] = ()
    order: Indices | None = None

    @classmethod
    def of(cls, parts: Sequence[Array | Factor], n_rows: int) -> Self:
        """Join columns (rows,), blocks (columns, rows) and factors, in the order given."""
        parts = [
            p.dense() if isinstance(p, Factor) and p.n_columns <= FEW_LEVELS else p for p in parts
        ]
        widths = [p.n_columns if isinstance(p, Factor) else len(np.atleast_2d(p)) for p in parts]
        coded = np.repeat(np.array([isinstance(p, Factor) for p in parts], dtype=bool), widths)
        numbers, start = np.empty((1, len(coded) - coded.sum(), n_rows)), 0
        for part, width in zip(parts, widths, strict=True):
            if not isinstance(part, Factor):
                numbers[0, start : (start := start + width)] = part
        factors = tuple(part for part in parts if isinstance(part, Factor))
        return cls(numbers, factors, _order(np.argsort(np.argsort(coded, kind="stable"))))

    @classmethod
    def constant(cls, n_rows: int, present: bool = True) -> Self:
        """A column of ones, or no column at all."""
        return cls(np.ones((1, int(present), n_rows)))

    @property
    def n_columns(self) -> int:
        if not self.factors:
            return self.numbers.shape[1]
        return self.numbers.shape[1] + sum(factor.n_columns for factor in self.factors)

    @property
    def n_rows(self) -> int:
        return self.numbers.shape[2]

    @property
    def batch(self) -> int:
        return len(self.numbers)

    @property
    def leads_with_constant(self) -> bool:
        first = self.numbers.shape[1] and (self.order is None or self.order[0] == 0)
        return bool(first and (self.numbers[:, 0] == 1).all())

    # Products

    def times(self, coefficients: Array) -> Array:
        """Multiply coefficients (batch, m, columns) by the design: (batch, m, rows)."""
        if not self.factors:
            return combine(self._stored(coefficients), self.numbers)
        dense, *coded = np.split(self._stored(coefficients), self._edges, axis=-1)
        result = combine(dense, self.numbers)
        for factor, part in zip(self.factors, coded, strict=True):
            result += factor.times(part)
        return result

    def project(self, values: Array) -> Array:
        """Sum values (batch, m, rows) times each column: (batch, m, columns)."""
        sums = project(values, self.numbers)
        if self.factors:
            sums = _join([sums, *(factor.project(values) for factor in self.factors)], -1)
        return self._listed(sums)

    def gram(self, weights: Array) -> Array:
        """Form X diag(w) X' for weights (batch, m, rows): (batch, m, columns, columns)."""
        corner = gram(self.numbers, weights)
        if not self.factors:
            return corner if self.order is None else self._listed(self._listed(corner).mT)
        matrix = np.zeros((*corner.shape[:2], self.n_columns, self.n_columns))
        matrix[..., : corner.shape[2], : corner.shape[2]] = corner
        for i, (factor, start) in enumerate(zip(self.factors, self._edges, strict=True)):
            own = np.arange(start, start + factor.n_columns)
            border = Design(self.numbers, self.factors[:i]).against(factor, weights)
            matrix[..., :start, start : start + len(own)] = border
            matrix[..., start : start + len(own), :start] = border.mT
            matrix[..., own, own] = factor.squares(weights)
        return self._listed(self._listed(matrix).mT)

    def against(self, factor: Factor, weights: Array) -> Array:
        """The cross-product with a factor: (batch, m, columns, its columns)."""
        batch, m, d = max(len(weights), self.batch), weights.shape[1], self.numbers.shape[1]
        dense = np.empty((batch, m, d, factor.n_columns))
        for j in range(d):
            dense[:, :, j] = factor.project(weights * self.numbers[:, None, j])
        sums = _join([dense, *(own.cross(factor, weights) for own in self.factors)], -2)
        return self._listed(sums.mT).mT

    def cross(self, other: "Design", weights: Array) -> Array:
        """Form X diag(w) Z' with another design Z: (batch, m, columns, its columns)."""
        weighted = weights[:, :, None] * other.numbers[:, None]
        batch, m, q, n = weighted.shape
        dense = self.project(weighted.reshape(batch, m * q, n))
        parts = [dense.reshape(len(dense), m, q, self.n_columns).mT]
        parts += [self.against(factor, weights) for factor in other.factors]
        return other._listed(_join(parts, -1))

    def quadratic(self, matrices: Array) -> Array:
        """Form x' A x for each row x and matrices (batch, m, p, p): (batch, m, rows)."""
        matrices = self._stored(self._stored(matrices).mT).mT
        d = self.numbers.shape[1]
        forms = quadratic(self.numbers, matrices[..., :d, :d])
        for i, (factor, start) in enumerate(zip(self.factors, self._edges, strict=True)):
            own = slice(start, start + factor.n_columns)
            border = matrices[..., :start, own] + matrices[..., own, :start].mT
            forms += Design(self.numbers, self.factors[:i]).between(factor, border)
            forms += factor.quadratic(np.einsum("...ii->...i", matrices[..., own, own]))
        return forms

    def between(self, factor: Factor, matrices: Array) -> Array:
        """Form x' A f for each row, f being a factor's columns: (batch, m, rows)."""
        dense, *coded = np.split(self._stored(matrices.mT).mT, self._edges, axis=-2)
        forms = np.zeros((max(len(matrices), self.batch), matrices.shape[1], self.n_rows))
        for j in range(dense.shape[2]):
            forms += factor.times(dense[:, :, j]) * self.numbers[:, None, j]
        for own, block in zip(self.factors, coded, strict=True):
            cells = np.pad(block, [(0, 0), (0, 0), (0, 1), (0, 1)]).reshape(*block.shape[:2], -1)
            found = cells.take(own.codes * (factor.n_columns + 1) + factor.codes, axis=-1)
            forms += own._scaled(factor._scaled(found))
        return forms

    # Parts

    def rows(self, rows: np.ndarray | slice) -> Self:
        """Keep, or repeat, some rows."""
        if isinstance(rows, slice) or rows.dtype == bool:
            numbers = self.numbers[..., rows]
        else:
            numbers = self.numbers.take(rows, axis=-1)
        return type(self)(numbers, tuple(factor.rows(rows) for factor in self.factors), self.order)

    def select(self, fits: np.ndarray | slice | list[int]) -> Self:
        """Keep some members of the batch."""
        return self if self.batch == 1 else replace(self, numbers=self.numbers[fits])

    def keep(self, columns: Sequence[int] | Indices) -> Self:
        """Keep some columns, in the order given."""
        places = self.places[np.asarray(columns, dtype=np.intp)]
        stored = np.sort(places)
        dense, *coded = np.split(stored, np.searchsorted(stored, self._edges))
        factors = zip(self.factors, coded, self._edges, strict=True)
        return type(self)(
            self.numbers if len(dense) == self.numbers.shape[1] else self.numbers[:, dense],
            tuple(factor.keep(own - start) for factor, own, start in factors if len(own)),
            _order(np.searchsorted(stored, places)),
        )

    def plus(self, numbers: Array) -> Self:
        """Append dense columns (batch or 1, columns, rows)."""
        d, added = self.numbers.shape[1], numbers.shape[1]
        places = np.append(self.places + added * (self.places >= d), d + np.arange(added))
        return type(self)(_join([self.numbers, numbers], 1), self.factors, _order(places))

    def dense(self) -> Array:
        """Every column written out: (batch, columns, rows). Use it on a few rows or columns."""
        if not self.factors and self.order is None:
            return self.numbers
        stored = _join([self.numbers, *(factor.dense()[None] for factor in self.factors)], 1)
        return stored if self.order is None else stored[:, self.order]

    @property
    def places(self) -> Indices:
        """Each column's place in storage."""
        return np.arange(self.n_columns) if self.order is None else self.order

    @cached_property
    def _edges(self) -> list[int]:
        """Where each factor starts in storage."""
        widths = [self.numbers.shape[1], *(factor.n_columns for factor in self.factors)]
        return np.cumsum(widths[:-1], dtype=np.intp).tolist()

    def _stored(self, values: Array) -> Array:
        return values if self.order is None else values[..., np.argsort(self.order)]

    def _listed(self, values: Array) -> Array:
        return values if self.order is None else values[..., self.order]


def _order(places: Indices) -> Indices | None:
    return None if (places == np.arange(len(places))).all() else places


def _join(parts: Sequence[Array], axis: int) -> Array:
    """Concatenate arrays whose batch axis may be 1."""
    batch = max(len(part) for part in parts)
    return np.concatenate([np.broadcast_to(p, (batch, *p.shape[1:])) for p in parts], axis=axis)
