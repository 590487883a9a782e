"""Plain text for terminals."""

import re
import textwrap
from collections.abc import Iterable

from .numbers import split_number
from .parts import Grid, Section, body, column, top_row
from .widths import width

_GAP = "  "
_PROSE_WIDTHS = (72, 100)  # notes wrap at the table's width, kept within these limits
_STRING = re.compile(r'''(?<=[(=])"(?:\\.|[^"\\])*"''')  # in a call, which must survive pasting


def to_text(grid: Grid) -> str:
    """Render with rules of hyphens, and numbers aligned on the decimal point."""
    columns = [_aligned(grid, index) for index in range(len(grid.columns))]
    for spanner in grid.spanners:
        under = columns[spanner.start : spanner.stop]
        lacking = width(spanner.label) - width(_GAP.join(cells[0] for cells in under))
        for turn, cells in enumerate(under if lacking > 0 else ()):
            size = width(cells[0]) + (lacking + turn) // len(under)
            share = 0 if spanner.start + turn in grid.text_columns else 0.5
            cells[:] = [_pad(cell, size, share) for cell in cells]
    rows = map(_GAP.join, zip(*columns, strict=True))
    header = next(rows)
    headings = [row.title for row in grid.rows if isinstance(row, Section)]
    rule = "-" * _widest([header, *headings])

    lines = [rule]
    if top := top_row(grid):
        sizes = [width(_GAP.join(cells[0] for cells in columns[s.start : s.stop])) for s in top]
        spans = [(spanner.label, size) for spanner, size in zip(top, sizes, strict=True)]
        lines.append(_GAP.join(_pad(label, size, 0.5) for label, size in spans))
        lines.append(_GAP.join(("-" if label else " ") * size for label, size in spans))
    if any(grid.columns):
        lines.append(header)
    if len(lines) > 1 and grid.rows:
        lines.append(rule)
    for ruled, row in body(grid):
        if ruled:
            lines.append(rule)
        lines.append(row.title if isinstance(row, Section) else next(rows))

    limit = min(max(len(rule), _PROSE_WIDTHS[0]), _PROSE_WIDTHS[1])
    above = _wrapped([grid.title, *grid.lead], _PROSE_WIDTHS[1])
    return "\n".join(line.rstrip() for line in [*above, *lines, rule, *_wrapped(grid.notes, limit)])


def _aligned(grid: Grid, index: int) -> list[str]:
    """Pad a column's header and cells to one width."""
    header, cells = grid.columns[index], column(grid, index)
    if index in grid.text_columns:
        size = _widest([header, *cells])
        return [_pad(cell, size, 0) for cell in [header, *cells]]
    numbers = {cell: parts for cell in cells if (parts := split_number(cell))}
    left, right = (_widest(parts[side] for parts in numbers.values()) for side in (0, 1))
    padded = {cell: a.rjust(left) + b.ljust(right) for cell, (a, b) in numbers.items()}
    cells = [padded.get(cell, cell) for cell in cells]
    block = _widest(cells)
    size = max(block, width(header))
    return [_pad(header, size, 0.5), *(_pad(_pad(cell, block, 0.5), size, 1) for cell in cells)]


def _widest(texts: Iterable[str]) -> int:
    return max(map(width, texts), default=0)


def _pad(text: str, size: int, share: float) -> str:
    """Pad to `size`, with `share` of the blanks in front."""
    blanks = size - width(text)
    front = int(blanks * share)
    return " " * front + text + " " * (blanks - front)


def _wrapped(paragraphs: Iterable[str], limit: int) -> list[str]:
    wrapper = textwrap.TextWrapper(
        limit, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    glued = (_STRING.sub(lambda found: found[0].replace(" ", "\0"), text) for text in paragraphs)
    return [line.replace("\0", " ") for text in glued for line in wrapper.wrap(text)]
