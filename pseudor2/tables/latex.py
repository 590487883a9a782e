"""LaTeX that needs the booktabs package and no other."""

import math
import re
from collections.abc import Sequence

from ..errors import OptionError
from .latex_text import FALLBACK, escape
from .numbers import true_minus
from .parts import Grid, Section, body, continues, indent, top_row
from .widths import LONG_LABEL, Sides, column_ems, ems, halves, widest

_MOST_ROWS, _ROWS_A_PART = 46, 36  # a float cannot break, so a longer table goes on in another
# The type size for tables up to so many em wide.
_SIZES = (
    (38, ""),
    (46, r"\small\setlength{\tabcolsep}{4pt}"),
    (60, r"\footnotesize\setlength{\tabcolsep}{3pt}"),
    (math.inf, r"\scriptsize\setlength{\tabcolsep}{2pt}"),
)
# Without dcolumn or siunitx, a command for each column sets two halves around its point.
# \dec finds the halves, so that the numbers stay whole in the source.
_DEC = r"\def\dec#1#2{\cut#1#2\relax}\def\cut#1#2.#3\relax{#1{#2}{.#3}}% aligns decimal points"
_COLUMN = r"\def%s#1#2{\hphantom{%s}\llap{#1}\rlap{#2}\hphantom{%s}}%%"
_STARS = re.compile(r"\*+")
_LEGEND_STARS = re.compile(r"(?<!\S)(\*+)(?= ?p ?[<≤])")

Rows = list[tuple[bool, Sequence[str] | Section]]


def to_latex(grid: Grid, label: str = "") -> str:
    """Render a table float, or several if the rows would run off the page."""
    if not re.fullmatch(r"[\w:./-]*", label, re.ASCII):
        raise OptionError(f"label may hold letters, digits and : . / - _ only, not {label!r}.")
    numbers = [halves(grid, index) for index in range(len(grid.columns))]
    parts = _parts(list(body(grid)))
    needed = sum(em + 1.2 for em in column_ems(grid))
    setup = [next(command for limit, command in _SIZES if needed <= limit), _DEC * any(numbers)]
    setup += [
        _COLUMN % (_command(index), *map(_number, widest(cells)))
        for index, cells in enumerate(numbers)
        if cells
    ]
    caption = [rf"\caption{{{escape(grid.title)}}}"] * bool(grid.title or label)
    caption += [rf"\label{{{label}}}"] * bool(label)
    head, floats = _head(grid), []
    for number, rows in enumerate(parts):
        lead = ["(continued)"] if number else grid.lead
        notes = grid.notes if rows is parts[-1] else ()
        above = [*caption, r"\medskip"] if caption and not number else []
        block = _with_prose([*head, *_body(rows, numbers)], lead, notes)
        lines = [r"\begin{table}[!htbp]", r"\centering", *above, *setup, *block, r"\end{table}"]
        floats.append("\n".join(filter(None, lines)))
    latex = "\n\\clearpage\n".join(floats)
    return f"{FALLBACK}\n{latex}" if r"\unicodeor" in latex else latex


def _parts(rows: Rows) -> list[Rows]:
    """Cut the rows into pages, never between an estimate and its error or after a heading."""
    if len(rows) <= _MOST_ROWS:
        return [rows]
    target = len(rows) / math.ceil(len(rows) / _ROWS_A_PART)
    parts: list[Rows] = [[]]
    for ruled, row in rows:
        filled = len(parts[-1])
        may_cut = filled >= target and not (continues(row) or isinstance(parts[-1][-1][1], Section))
        if may_cut or filled >= _MOST_ROWS:
            parts.append([])
        parts[-1].append((ruled and bool(parts[-1]), row))
    return parts


def _with_prose(tabular: list[str], lead: Sequence[str], notes: Sequence[str]) -> list[str]:
    """Set lead and notes to the table's width. Too wide a table spills into both margins."""
    if not lead and not notes:
        return [r"\makebox[\linewidth]{%", *tabular, "}"]
    return [
        r"\sbox0{%",
        *tabular,
        "}%",
        r"\makebox[\linewidth]{\begin{minipage}{\ifdim\wd0<16em 24em\else\wd0\fi}",
        r"\raggedright",
        *(_prose(line) + r"\par" for line in lead),
        r"\smallskip" * bool(lead),
        r"\centerline{\usebox0}",
        r"\smallskip\ifdim1em>8.5pt \footnotesize\fi" * bool(notes),  # never above the cells' size
        *(_prose(line) + r"\par" for line in notes),
        r"\end{minipage}}",
    ]


def _head(grid: Grid) -> list[str]:
    count = len(grid.columns)
    kinds = "".join("l" if index in grid.text_columns else "c" for index in range(count))
    lines = [rf"\begin{{tabular}}{{{kinds}}}", r"\toprule"]
    if top := top_row(grid):
        lines.append(_row([_across(s.stop - s.start, "c", escape(s.label)) for s in top]))
        lines.append(" ".join(rf"\cmidrule(lr){{{s.start + 1}-{s.stop}}}" for s in top if s.label))
    if any(grid.columns):
        lines.append(_row(_names(grid)))
    if grid.rows and (top or any(grid.columns)):
        lines.append(r"\midrule")
    return lines


def _body(rows: Rows, numbers: list[Sides]) -> list[str]:
    lines, after_pair = [], False
    for ruled, row in rows:
        if ruled:
            lines.append(r"\midrule")
        elif after_pair and not continues(row):
            lines.append(r"\addlinespace[2pt]")
        after_pair = continues(row)
        if isinstance(row, Section):
            cells = [_across(len(numbers), "l", rf"\textit{{{escape(row.title)}}}")]
        else:
            cells = [_cell(cell, index, numbers[index]) for index, cell in enumerate(row)]
        lines.append(_row(cells))
    return [*lines, r"\bottomrule", r"\end{tabular}%"]


def _names(grid: Grid) -> list[str]:
    """Widen the columns under a long spanner evenly; TeX would widen only the last."""
    names, sizes = [escape(name) for name in grid.columns], column_ems(grid)
    for spanner in grid.spanners:
        under = range(spanner.start, spanner.stop)
        if len(under) > 1 and math.isclose(ems(spanner.label), sum(sizes[i] for i in under)):
            for index in set(under) - set(grid.text_columns):
                names[index] = rf"\makebox[{sizes[index]:.1f}em]{{{names[index]}}}"
    return names


def _across(count: int, kind: str, content: str) -> str:
    return rf"\multicolumn{{{count}}}{{{kind}}}{{{content}}}" if content or count > 1 else ""


def _row(cells: list[str]) -> str:
    line = " & ".join(cells) + r" \\"
    # The line break or rule before would take a leading "[" or "*" for its own option.
    return "{}" + line if line.lstrip().startswith(("[", "*", "(")) else line


def _command(index: int) -> str:
    """Name a column's command. TeX allows only letters."""
    return r"\col" + "".join(chr(ord("A") + int(digit)) for digit in str(index))


def _cell(cell: str, index: int, numbers: Sides) -> str:
    if cell in numbers:
        left, right = map(_number, numbers[cell])
        if right.startswith("."):
            return rf"\dec{_command(index)}{{{left}{right}}}"
        return f"{_command(index)}{{{left}}}{{{right}}}"
    text = r"\enspace{}" * indent(cell) + escape(cell.lstrip(" "))
    if len(cell) > LONG_LABEL:
        return rf"\parbox[t]{{18em}}{{\raggedright\hangindent=1em\relax {text}\strut}}"
    return text


def _number(text: str) -> str:
    return _STARS.sub(r"$^{\g<0>}$", escape(text).replace(" ", "~"))


def _prose(text: str) -> str:
    """Escape a line of lead or notes, raising the stars of a legend as in the cells."""
    pieces = _LEGEND_STARS.split(true_minus(text))
    return "".join((_number if odd % 2 else escape)(piece) for odd, piece in enumerate(pieces))
