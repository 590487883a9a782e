"""How far a run has come, and the file that keeps it.

The file holds one array for each part of `Tally`, joined over the cells, and the tests' counts as
JSON. A part that a file lacks, because it is newer than the file, stays at zero.
"""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from .manifest import FORMAT
from .plan import Plan
from .tally import Tally

_SUMS = [name for name in Tally._fields if name != "rejections"]


@dataclass
class Progress:
    """The sums of the first `blocks` blocks, whose values fill `written` bytes if they are kept."""

    tallies: list[Tally]
    keeps_values: bool = False
    blocks: int = 0
    written: int = 0

    @classmethod
    def start(cls, plan: Plan, keeps_values: bool = False) -> "Progress":
        return cls([Tally.empty(cell) for cell in plan.cells], keeps_values)

    @property
    def done(self) -> int:
        """The number of replications so far."""
        return int(sum(tally.status.sum() for tally in self.tallies))


def dump(state: Progress, fingerprint: str) -> bytes:
    content = io.BytesIO()
    parts = {
        name: np.concatenate([getattr(tally, name).ravel() for tally in state.tallies])
        for name in _SUMS
    }
    if any(tally.rejections for tally in state.tallies):
        counts = [list(tally.rejections.items()) for tally in state.tallies]
        parts["rejections"] = np.array(json.dumps(counts).encode())
    position = [state.keeps_values, state.blocks, state.written]
    np.savez(content, format=FORMAT, study=fingerprint, position=position, **parts)  # type: ignore[arg-type]
    return content.getvalue()


def load(path: Path, plan: Plan, fingerprint: str) -> Progress | None:
    """Read a checkpoint. None if it is damaged, or another study's."""
    try:
        with path.open("rb") as file, np.load(file) as archive:
            saved = dict(archive)
        if saved["study"] != fingerprint:
            return None
        keeps_values, blocks, written = map(int, saved["position"])
        state = Progress(Progress.start(plan).tallies, bool(keeps_values), blocks, written)
        _read_sums(saved, state.tallies)
    except Exception:  # damage to an archive surfaces as almost any error
        return None
    counted = sum(
        len(block.replications) for _, block in zip(range(blocks), plan.blocks(), strict=False)
    )
    return state if counted == state.done and written >= 0 else None


def _read_sums(saved: Mapping[str, Array], tallies: list[Tally]) -> None:
    if saved["format"] == 1:  # one array, with three benchmarks and no pairs
        parts = [(t.status, t.values, t.errors[:, :3], t.intervals) for t in tallies]
        _fill([part for cell in parts for part in cell], saved["sums"])
        return
    for name in saved.keys() & _SUMS:
        _fill([getattr(tally, name) for tally in tallies], saved[name])
    if "rejections" in saved:
        for tally, counts in zip(tallies, json.loads(saved["rejections"].tobytes()), strict=True):
            tally.rejections.update({tuple(outcome): count for outcome, count in counts})


def _fill(parts: list[Array], numbers: Array) -> None:
    edges = np.cumsum([part.size for part in parts])[:-1]
    for part, piece in zip(parts, np.split(numbers, edges), strict=True):
        part[...] = piece.reshape(part.shape)
