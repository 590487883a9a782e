"""The model space: count its specifications, and find any of them from its number.

A specification is a set of terms that holds a focus term, and at most one term of each exclusive
set. Nothing is ever listed whole, so blocks and random samples cost no more than their length.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise
from typing import Self

import numpy as np

from ..core.arrays import Indices
from ..errors import OptionError

_MOST_BRANCHES = 20_000
_MOST_INT = 2**62  # larger spaces are numbered with Python's integers


@dataclass(frozen=True, eq=False)
class _Branch:
    """The specifications that add, to some fixed terms, at most one term from each slot.

    Slot `g` holds `members[starts[g]:starts[g + 1]]`, and `ways[r, g]` counts the choices of
    `r` terms from the first `g` slots.
    """

    fixed: tuple[int, ...]
    members: Indices
    starts: Indices
    ways: np.ndarray

    @classmethod
    def of(cls, fixed: tuple[int, ...], slots: list[list[int]], most: int) -> Self:
        widths = np.array([len(slot) for slot in slots], dtype=np.intp)
        ways = np.zeros((most - len(fixed) + 1, len(slots) + 1), dtype=object)
        ways[0] = 1
        for fewer, more in pairwise(ways):
            more[1:] = np.cumsum(fewer[:-1] * widths)
        members = np.array([term for slot in slots for term in slot], dtype=np.intp)
        exact = ways if ways.max() >= _MOST_INT else ways.astype(np.int64)
        return cls(fixed, members, np.append(0, widths.cumsum()), exact)

    def count(self, n_terms: int) -> int:
        return int(self.ways[n_terms - len(self.fixed), -1]) if n_terms >= len(self.fixed) else 0

    def terms(self, n_terms: int, ranks: np.ndarray) -> Indices:
        found = np.empty((n_terms, len(ranks)), dtype=np.intp)
        found[: len(self.fixed)] = np.array(self.fixed)[:, None]
        ranks = ranks.astype(self.ways.dtype)
        for row, r in zip(
            found[len(self.fixed) :], range(n_terms - len(self.fixed), 0, -1), strict=True
        ):
            slot = self.ways[r].searchsorted(ranks, side="right") - 1
            ranks = ranks - self.ways[r, slot]
            if len(self.members) >= len(self.starts):  # some slot offers a choice
                each = self.ways[r - 1, slot]
                slot, ranks = self.starts[slot] + (ranks // each).astype(np.intp), ranks % each
            row[:] = self.members[slot]
        return found


@dataclass(frozen=True, eq=False)
class Block:
    """Specifications of one size: their ranks within it, and the run's number for the first."""

    size: int
    ranks: range | np.ndarray
    first: int


class Space:
    """Every choice of a focus term and `size` other terms, each counted once.

    Terms are numbered from 0, and the first `n_focus` are the focus terms.
    """

    def __init__(
        self, n_terms: int, n_focus: int, sizes: Sequence[int], exclusive: Sequence[set[int]]
    ) -> None:
        most = max(sizes) + 1
        splits = (
            split
            for focus in range(n_focus)  # a specification is filed under its first focus term
            for split in _split((focus,), set(range(focus + 1, n_terms)), exclusive, most)
        )
        found = list(islice(splits, _MOST_BRANCHES + 1))
        if len(found) > _MOST_BRANCHES:
            raise OptionError(
                "The exclusive sets overlap in too many ways to count the specifications. "
                "Merge sets that share most of their terms."
            )
        self._branches = [_Branch.of(fixed, slots, most) for fixed, slots in found]
        self._edges = {
            size: [0, *accumulate(branch.count(size + 1) for branch in self._branches)]
            for size in sizes
        }
        self.counts = {size: edges[-1] for size, edges in self._edges.items()}
        self.total = sum(self.counts.values())

    def terms(self, block: Block) -> Indices:
        """The terms of each specification of a block: (size + 1, specifications)."""
        ranks, edges = block.ranks, self._edges[block.size]
        ranks = np.arange(ranks.start, ranks.stop) if isinstance(ranks, range) else ranks
        cuts = ranks.searchsorted(np.array(edges, dtype=ranks.dtype))
        parts = [
            self._branches[b].terms(block.size + 1, ranks[cuts[b] : cuts[b + 1]] - edges[b])
            for b in np.flatnonzero(np.diff(cuts))
        ]
        return np.concatenate(parts, axis=1)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The sorted ranks of a simple random sample, without replacement."""
        if self.total < _MOST_INT:
            return np.sort(rng.choice(self.total, count, replace=False, shuffle=False))
        n_bytes, ranks = self.total.bit_length() // 8 + 9, set[int]()
        while len(ranks) < count:
            ranks.add(int.from_bytes(rng.bytes(n_bytes)) % self.total)
        return np.array(sorted(ranks), dtype=object)

    def blocks(self, length: int, drawn: np.ndarray | None = None) -> Iterator[Block]:
        """Cut the whole space, or the ranks `drawn` from it, into blocks."""
        before = done = 0
        for size, count in self.counts.items():
            ranks: range | np.ndarray = range(count)
            if drawn is not None:
                ranks = drawn[done : drawn.searchsorted(before + count)] - before
            for start in range(0, len(ranks), length):
                yield Block(size, ranks[start : start + length], done + start)
            before, done = before + count, done + len(ranks)


def _split(
    fixed: tuple[int, ...], others: set[int], exclusive: Sequence[set[int]], most: int
) -> Iterator[tuple[tuple[int, ...], list[list[int]]]]:
    """Branch on each term that several exclusive sets share, until the sets are disjoint slots."""
    if len(fixed) == most:
        yield fixed, []
        return
    others = others.difference(*(rivals for rivals in exclusive if fixed[-1] in rivals))
    while True:
        slots = [rivals & others for rivals in exclusive if len(rivals & others) > 1]
        seen = Counter(term for slot in slots for term in slot)
        shared = min((term for term in seen if seen[term] > 1), default=None)
        if shared is None:
            break
        others = others - {shared}
        yield from _split((*fixed, shared), others, exclusive, most)
    yield fixed, sorted([*map(sorted, slots), *([term] for term in others - set(seen))])
