"""LaTeX as one would write it by hand: a plain tabular, with booktabs and no other package."""

import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from ..errors import OptionError
from .latex_text import FALLBACK, escape
from .numbers import split_number, true_minus
from .pages import UPRIGHT, panels, points
from .parts import Grid, Section, body, column, continues, indent, top_row
from .widths import LONG_LABEL, ems


class _Size(NamedTuple):
    """A type size in a document of 11 points, whose font is wider than the Times we measure."""

    commands: tuple[str, ...]
    em: float
    line: float


_TIGHT = r"\setlength{\tabcolsep}{3pt}"
_SIZES = (
    _Size((), 12, 13.6),
    _Size((r"\small",), 10.5, 12),
    _Size((r"\footnotesize", _TIGHT), 9, 11),
    _Size((r"\scriptsize", _TIGHT), 8, 9.5),
)
_HEIGHT = 570  # the points of a page that caption and header leave
_TEXT_EMS = 17  # the width of a column whose text wraps
_STARS = re.compile(r"\*+")
_LEGEND_STARS = re.compile(r"(?<!\S)(\*+)(?= ?p ?[<≤])")
_PADDED = 44  # the source lines its ampersands up, after cells of up to this length

Rows = list[tuple[bool, Sequence[str] | Section]]


def to_latex(grid: Grid, label: str = "") -> str:
    """Render a table float, or several if the rows or columns would run off the page."""
    if not re.fullmatch(r"[\w:./-]*", label, re.ASCII):
        raise OptionError(f"label may hold letters, digits and : . / - _ only, not {label!r}.")
    caption = [rf"\caption{{{escape(grid.title)}}}"] if grid.title or label else []
    if label:
        caption.append(rf"\label{{{label}}}")
    if caption:
        caption.append(r"\medskip")
    grids = [_labels_broken(panel) for panel in panels(grid, UPRIGHT)]
    size = _size(grids)
    floats: list[str] = []
    for panel in grids:
        pages = _pages(panel, size)
        for rows in pages:
            lines = [r"\begin{table}[!htbp]", r"\centering", *([] if floats else caption)]
            lines += size.commands
            if lead := ["(continued)"] if floats else panel.lead:
                lines += [*_paragraphs(panel, lead, size), r"\par\smallskip"]
            lines += [*_head(panel), *_body(panel, rows)]
            if panel.notes and rows is pages[-1]:
                smaller = r"\footnotesize" if size in _SIZES[:2] else ""
                lines += [r"\par\smallskip", *_paragraphs(panel, panel.notes, size, smaller)]
            floats.append("\n".join([*lines, r"\end{table}"]))
    latex = "\n\\clearpage\n".join(floats)
    return f"{FALLBACK}\n{latex}" if r"\unicodeor" in latex else latex


def _labels_broken(grid: Grid) -> Grid:
    """Let a long label go on beside its standard error, which thus stays under its estimate."""
    rows = list(grid.rows)
    for place, (row, below) in enumerate(pairwise(grid.rows)):
        if isinstance(row, Section) or isinstance(below, Section) or below[0]:
            continue
        if len(row[0]) > LONG_LABEL and not indent(row[0]):
            half = max(LONG_LABEL, len(row[0]) // 2 + 5)
            first = textwrap.wrap(row[0], half, break_long_words=False)[0]
            rows[place] = [first, *row[1:]]
            rows[place + 1] = ["  " + row[0].removeprefix(first).lstrip(), *below[1:]]
    return replace(grid, rows=rows)


def _size(grids: Sequence[Grid]) -> _Size:
    """The largest type that fits the width, or a smaller one if that saves a page."""
    fitting = [s for s in _SIZES if all(points(grid, s.em) <= UPRIGHT for grid in grids)]
    choices = [size for size in fitting if size != _SIZES[-1]] or [_SIZES[-1]]
    return min(choices, key=lambda size: len(_pages(grids[0], size)))


def _pages(grid: Grid, size: _Size) -> list[Rows]:
    """Cut the rows into floats, at a rule if possible, and never above a standard error."""
    rows = list(body(grid))
    heights = [_height(ruled, row, size) for ruled, row in rows]
    prose = sum(12 * math.ceil(len(line) / 70) for line in (*grid.lead, *grid.notes))
    room = _HEIGHT - min(prose, _HEIGHT / 2)
    if sum(heights) <= room:
        return [rows]
    rules = [place for place, (ruled, _) in enumerate(rows) if ruled]
    groups = {start: sum(heights[start:stop]) for start, stop in pairwise([*rules, len(rows)])}
    pages: list[Rows] = [[]]
    heading: Rows = []  # repeated where its group goes on
    filled = 0.0
    for place, (ruled, row) in enumerate(rows):
        if isinstance(row, Section) or ruled:
            heading = []
        at_rule = ruled and room / 2 < filled and room < filled + groups[place]
        nearly_full = filled >= room - 3 * size.line and not _tied(pages[-1][-1][1], row)
        if at_rule or nearly_full or filled >= room:
            pages.append(list(heading))
            filled = 0.0
        pages[-1].append((ruled and bool(pages[-1]), row))
        filled += heights[place]
        if isinstance(row, Section):
            heading = [(False, row)]
    return pages


def _height(ruled: bool, row: Sequence[str] | Section, size: _Size) -> float:
    long = [] if isinstance(row, Section) else [cell for cell in row if _wraps(cell)]
    lines = max((math.ceil(1.2 * ems(cell) / _TEXT_EMS) for cell in long), default=1)
    return lines * size.line + (6 if ruled else 0) + (2 if _under(row) else 0)


def _wraps(cell: str) -> bool:
    return len(cell) > LONG_LABEL + 5


def _under(row: Sequence[str] | Section) -> bool:
    """Tell whether a row holds standard errors or intervals, perhaps beside the end of a label."""
    if isinstance(row, Section):
        return False
    figures = [cell for cell in row[1:] if cell]
    bracketed = bool(figures) and all(cell[0] in "([" for cell in figures)
    return continues(row) or (bracketed and indent(row[0]) > 0)


def _tied(above: Sequence[str] | Section, row: Sequence[str] | Section) -> bool:
    return isinstance(above, Section) or _under(row)


def _paragraphs(grid: Grid, lines: Sequence[str], size: _Size, command: str = "") -> list[str]:
    """Set lead or notes about as wide as the table."""
    share = min(max(points(grid, size.em) / 480, 0.55), 1)
    start = rf"\begin{{minipage}}{{{share:.2f}\linewidth}}{command}\raggedright"
    return [start, *(_prose(line) + r"\par" for line in lines), r"\end{minipage}"]


def _head(grid: Grid) -> list[str]:
    kinds = "".join(_alignment(grid, index) for index in range(len(grid.columns)))
    lines = [rf"\begin{{tabular}}{{{kinds}}}", r"\toprule"]
    if top := top_row(grid):
        lines.append(_row([_across(s.stop - s.start, "c", escape(s.label)) for s in top]))
        lines.append(" ".join(rf"\cmidrule(lr){{{s.start + 1}-{s.stop}}}" for s in top if s.label))
    if any(grid.columns):
        lines.append(_row([escape(name) for name in grid.columns]))
    if grid.rows and (top or any(grid.columns)):
        lines.append(r"\midrule")
    return lines


def _alignment(grid: Grid, index: int) -> str:
    """Bare numbers are set flush right; among stars, errors or intervals they are centred."""
    cells = column(grid, index)
    if index in grid.text_columns:
        return f"p{{{_TEXT_EMS}em}}" if any(map(_wraps, cells)) else "l"
    bare = all(cell[-1].isdigit() for cell in cells if split_number(cell))
    return "r" if bare else "c"


def _body(grid: Grid, rows: Rows) -> list[str]:
    written = {
        place: [_cell(cell, index in grid.text_columns) for index, cell in enumerate(row)]
        for place, (_, row) in enumerate(rows)
        if not isinstance(row, Section)
    }
    sizes = [min(max(map(len, cells)), _PADDED) for cells in zip(*written.values(), strict=True)]
    lines = []
    for place, (ruled, row) in enumerate(rows):
        if ruled:
            lines.append(r"\midrule")
        if isinstance(row, Section):
            cells = [_across(len(grid.columns), "l", rf"\textit{{{escape(row.title)}}}")]
        else:
            cells = [cell.ljust(size) for cell, size in zip(written[place], sizes, strict=True)]
        lines.append(_row(cells) + ("[2pt]" if _under(row) else ""))
    return [*lines, r"\bottomrule", r"\end{tabular}"]


def _across(count: int, kind: str, content: str) -> str:
    return rf"\multicolumn{{{count}}}{{{kind}}}{{{content}}}" if content or count > 1 else ""


def _row(cells: list[str]) -> str:
    line = " & ".join(cells) + r" \\"
    # The line break or rule before would take a leading "[" or "*" for its own option.
    return "{}" + line if line.lstrip().startswith(("[", "*", "(")) else line


def _cell(cell: str, is_text: bool) -> str:
    if not is_text and split_number(cell):
        return _number(true_minus(cell))
    return r"\quad " * math.ceil(indent(cell) / 2) + escape(cell.lstrip(" "))


def _number(text: str) -> str:
    return _STARS.sub(r"$^{\g<0>}$", escape(text))


def _prose(text: str) -> str:
    """Escape a line of lead or notes, raising the stars of a legend as in the cells."""
    pieces = _LEGEND_STARS.split(true_minus(text))
    return "".join((_number if odd % 2 else escape)(piece) for odd, piece in enumerate(pieces))
