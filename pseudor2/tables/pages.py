"""How a table is fitted to a page of A4 or Letter paper. Lengths are in points."""

from collections.abc import Sequence
from dataclasses import replace

from .parts import Grid, Section, Spanner
from .widths import column_ems

UPRIGHT, SIDEWAYS = 450, 648  # the width of the text, inside margins of an inch
GAP = 10  # between two columns
SMALLEST = 8  # type size
_COMFORTABLE = 9


def points(grid: Grid, size: float) -> float:
    """Estimate the width of a table in type of this size."""
    return sum(em * size + GAP for em in column_ems(grid))


def fits_page(grid: Grid) -> bool:
    """Tell whether a table fits an upright page in type that is easy to read."""
    return points(grid, _COMFORTABLE) <= UPRIGHT


def panels(grid: Grid, room: float) -> list[Grid]:
    """Cut a table that even the smallest type cannot fit into several, each with the labels.

    The columns under one spanner stay together unless they alone are too wide.
    """
    widths = [em * SMALLEST + GAP for em in column_ems(grid)]
    if sum(widths) <= room or len(widths) < 3:
        return [grid]
    room -= widths[0]
    spans = {spanner.start: sum(widths[spanner.start : spanner.stop]) for spanner in grid.spanners}
    groups: list[list[int]] = [[]]
    used = 0.0
    for index in range(1, len(widths)):
        ahead = spans[index] if spans.get(index, room) < room else widths[index]
        if groups[-1] and used + ahead > room:
            groups.append([])
            used = 0.0
        groups[-1].append(index)
        used += widths[index]
    parts = [replace(_select(grid, [0, *group]), notes=()) for group in groups]
    parts[1:] = [replace(part, title="", lead=["(continued)"]) for part in parts[1:]]
    parts[-1] = replace(parts[-1], notes=grid.notes)
    return parts


def _select(grid: Grid, kept: Sequence[int]) -> Grid:
    spanners = []
    for spanner in grid.spanners:
        under = [place for place, i in enumerate(kept) if spanner.start <= i < spanner.stop]
        if under:
            spanners.append(Spanner(spanner.label, under[0], under[-1] + 1))
    return replace(
        grid,
        columns=[grid.columns[i] for i in kept],
        rows=[row if isinstance(row, Section) else [row[i] for i in kept] for row in grid.rows],
        spanners=spanners,
        text_columns=[place for place, i in enumerate(kept) if i in grid.text_columns],
    )
