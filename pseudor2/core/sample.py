"""The numbers that a batch of models is fitted to."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import pairwise
from typing import Self

import numpy as np

from .arrays import Array, Indices, row_blocks
from .design import Design, Factor


@dataclass(frozen=True, eq=False)
class Sample:
    """Outcomes and designs for a batch of fits. A leading axis of 1 is shared by the batch.

    Attributes
    ----------
    y : (batch, rows)
        Integer category codes from 0, or the measured outcome.
    design, parts
        The design of the family's first block, and those of its further blocks in order.
    weights, offset : (batch, rows), optional
    sampling
        Whether the weights are sampling weights, scaled to a mean of 1, and not frequencies.
    side
        Further data (batch, rows) that the family reads, such as which durations are censored.
    sets : (rows,), optional
        Rising codes, where the likelihood's unit is a set of rows. A set has one weight, which
        each of its rows repeats, and counts as one observation.
    absorbed, effects
        Factors that are fitted but have no place among the parameters, and their summed effect
        (batch, rows) on the first linear predictor.
    """

    y: np.ndarray
    design: Design
    weights: Array | None = None
    offset: Array | None = None
    _: KW_ONLY
    sampling: bool = False
    parts: tuple[Design, ...] = ()
    side: Mapping[str, np.ndarray] = field(default_factory=dict)
    sets: Indices | None = None
    absorbed: tuple[Factor, ...] = ()
    effects: Array | None = None

    @property
    def designs(self) -> tuple[Design, ...]:
        return (self.design, *self.parts)

    @property
    def n_rows(self) -> int:
        return self.y.shape[-1]

    @property
    def n_columns(self) -> int:
        """The columns of the first block."""
        return self.design.n_columns

    @property
    def batch(self) -> int:
        arrays = (self.y, self.weights, self.offset, self.effects, *self.side.values())
        return max(*(len(a) for a in arrays if a is not None), *(d.batch for d in self.designs))

    @property
    def set_starts(self) -> Indices:
        """The first row of each unit of the likelihood."""
        if self.sets is None:
            return np.arange(self.n_rows)
        return np.flatnonzero(np.diff(self.sets, prepend=-1))

    @property
    def size(self) -> Array:
        """The number of observations of each fit, weights counted out."""
        if self.weights is None:
            return np.full(1, float(self.n_rows if self.sets is None else len(self.set_starts)))
        size = (self.weights if self.sets is None else self.weights[:, self.set_starts]).sum(-1)
        return size.round(6) if self.sampling else size

    @property
    def row_weights(self) -> Array:
        """The weights (rows,) of a batch of one: ones if it has none."""
        return np.ones(self.n_rows) if self.weights is None else self.weights[0]

    def with_designs(self, designs: list[Design] | tuple[Design, ...]) -> Self:
        return replace(self, design=designs[0], parts=tuple(designs[1:]))

    def select(self, fits: np.ndarray | slice | list[int]) -> Self:
        """Keep some fits of the batch."""
        if isinstance(fits, slice) and fits == slice(None):
            return self
        designs = [design.select(fits) for design in self.designs]
        return self._map(lambda a: a if len(a) == 1 else a[fits], designs, self.sets, self.absorbed)

    def rows(self, rows: np.ndarray | slice) -> Self:
        """Keep some rows of every fit."""
        plain = isinstance(rows, slice) or rows.dtype == bool
        return self._map(
            lambda array: array[..., rows] if plain else np.take(array, rows, axis=-1),  # type: ignore[arg-type]
            [design.rows(rows) for design in self.designs],
            None if self.sets is None else self.sets[rows],
            tuple(factor.rows(rows) for factor in self.absorbed),
        )

    def slices(self, width: int = 0) -> list[slice]:
        """Cut the rows into blocks that fit the cache, for `width` more numbers a row.

        No set is split, and a block has many more rows than its factors have levels.
        """
        levels = 0
        for design in self.designs:
            width += design.batch * design.numbers.shape[1]
            levels += sum(factor.n_columns for factor in design.factors)
        blocks = list(row_blocks(self.n_rows, width, least=64 * levels))
        if self.sets is None:
            return blocks
        starts = np.unique(np.searchsorted(self.sets, self.sets[[b.start for b in blocks]]))
        return [slice(*ends) for ends in pairwise([*starts, self.n_rows])]

    def blocks(self, width: int = 0) -> Iterator[Self]:
        """Walk the rows in `slices`."""
        slices = self.slices(width)
        for rows in slices:
            block = self if len(slices) == 1 else self.rows(rows)
            numbers = block.design.numbers
            # A design that is read many times is worth copying so that its columns are contiguous.
            if width > 4 and numbers.strides[-1] != numbers.itemsize:
                design = replace(block.design, numbers=np.ascontiguousarray(numbers))
                block = replace(block, design=design)
            yield block

    def _map(
        self,
        change: Callable[[np.ndarray], np.ndarray],
        designs: list[Design],
        sets: Indices | None,
        absorbed: tuple[Factor, ...],
    ) -> Self:
        weights, offset, effects = (
            None if array is None else change(array)
            for array in (self.weights, self.offset, self.effects)
        )
        return type(self)(
            change(self.y),
            designs[0],
            weights,
            offset,
            sampling=self.sampling,
            parts=tuple(designs[1:]),
            side={name: change(values) for name, values in self.side.items()},
            sets=sets,
            absorbed=absorbed,
            effects=effects,
        )
