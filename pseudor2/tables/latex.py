"""LaTeX as one would write it by hand: a plain tabular, with booktabs and no other package."""

import math
import re
from collections.abc import Sequence

from ..errors import OptionError
from .latex_text import FALLBACK, escape
from .numbers import split_number, true_minus
from .pages import SMALLEST, UPRIGHT, panels, points
from .parts import Grid, Section, body, column, continues, indent, top_row
from .widths import LONG_LABEL, column_ems, ems

_MOST_ROWS, _ROWS_A_PART = 46, 36  # a float cannot break, so a longer table goes on in another
_TIGHT = r"\setlength{\tabcolsep}{3pt}"
# In a document of 11 points, whose Computer Modern is wider than the Times that we measure.
_SIZES = {12: [], 10.5: [r"\small"], 9: [r"\footnotesize", _TIGHT]}
_TINY = [r"\scriptsize", _TIGHT]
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
    grids = panels(grid, UPRIGHT)
    fitting = (size for size in _SIZES if all(points(g, size) <= UPRIGHT for g in grids))
    size = next(fitting, SMALLEST)
    floats: list[str] = []
    for panel in grids:
        pages = _pages(list(body(panel)))
        for rows in pages:
            lines = [r"\begin{table}[!htbp]", r"\centering", *([] if floats else caption)]
            lines += _SIZES.get(size, _TINY)
            if lead := ["(continued)"] if floats else panel.lead:
                lines += [*_paragraphs(panel, lead, ""), r"\par\smallskip"]
            lines += [*_head(panel), *_body(panel, rows)]
            if panel.notes and rows is pages[-1]:
                smaller = r"\footnotesize" if size > 9 else ""
                lines += [r"\par\smallskip", *_paragraphs(panel, panel.notes, smaller)]
            floats.append("\n".join([*lines, r"\end{table}"]))
    latex = "\n\\clearpage\n".join(floats)
    return f"{FALLBACK}\n{latex}" if r"\unicodeor" in latex else latex


def _pages(rows: Rows) -> list[Rows]:
    """Cut the rows into pages, never between an estimate and its error or after a heading."""
    if len(rows) <= _MOST_ROWS:
        return [rows]
    target = len(rows) / math.ceil(len(rows) / _ROWS_A_PART)
    pages: list[Rows] = [[]]
    heading: Rows = []  # repeated where its group goes on
    for ruled, row in rows:
        filled = len(pages[-1])
        may_cut = filled >= target and not (continues(row) or isinstance(pages[-1][-1][1], Section))
        if isinstance(row, Section) or ruled:
            heading = []
        if may_cut or filled >= _MOST_ROWS:
            pages.append(list(heading))
        pages[-1].append((ruled and bool(pages[-1]), row))
        if isinstance(row, Section):
            heading = [(False, row)]
    return pages


def _paragraphs(grid: Grid, lines: Sequence[str], size: str) -> list[str]:
    """Set lead or notes about as wide as the table."""
    needed = round(sum(1.05 * em + 1.2 for em in column_ems(grid)))
    width = r"\linewidth" if needed > 34 else f"{max(needed, 24)}em"
    text = [_prose(line) + r"\par" for line in lines]
    return [rf"\begin{{minipage}}{{{width}}}{size}\raggedright", *text, r"\end{minipage}"]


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
        return "p{17em}" if any(len(c) > LONG_LABEL and ems(c) > 17 for c in cells) else "l"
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
        lines.append(_row(cells) + ("[2pt]" if continues(row) else ""))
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
