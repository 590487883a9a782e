"""Find the table among the titles, units and totals of a text file or a sheet."""

import re
import shlex
from collections import Counter
from dataclasses import dataclass
from itertools import zip_longest
from statistics import median_low

import numpy as np
import pandas as pd

from ..errors import DataError, listing
from .numerals import proven_marks, read_numeral
from .options import Options

SAMPLE = 100  # rows at each end of a file from which its layout is judged
Rows = dict[int, list[str]]  # the tidy cells of rows that are not empty, by line number

_TOTAL = re.compile(r"((grand |sub)?totals?|sum|mean|average|gesamt|summe):?( \(.*\))?", re.I)
_NOTE = re.compile(r"(notes?|sources?)\b.*:.*|[*#©].*", re.I)


@dataclass(frozen=True)
class Layout:
    """What the first rows of a table show."""

    line: int  # of the header
    names: list[str]
    numeric: set[int]  # columns that hold mostly numbers
    repetitive: set[int]  # other columns with few distinct cells
    marks: set[str]  # the decimal marks in evidence


def find_layout(rows: Rows, options: Options, place: str) -> Layout:
    """Judge a table from its first rows; `place` is "line" or "row"."""
    if not rows:
        raise DataError("The file is empty.")
    numerals = {cell: read_numeral(cell) for cell in set().union(*rows.values())}
    words = {cell for cell, n in numerals.items() if not n and not options.is_missing(cell)}
    columns = list(zip_longest(*rows.values(), fillvalue=""))
    numeric = set()
    for at, cells in enumerate(columns):
        below = cells[next((i + 1 for i, cell in enumerate(cells) if cell), 0) :]
        if sum(bool(numerals.get(cell)) for cell in below) > sum(cell in words for cell in below):
            numeric.add(at)

    line = options.header or _find_header(rows, columns, numeric, words, place)
    if line not in rows:
        raise DataError(f"--header names {place} {line}, which holds no column names.")
    body = [row for number, row in rows.items() if number > line]
    if not body:
        raise DataError(f"There are no data below the column names on {place} {line}.")
    first = [cell for at, cell in enumerate(body[0]) if at in numeric]
    if (
        not options.header
        and sum(c in words for c in first) > 1
        and not any(map(numerals.get, first))
    ):
        second = min(number for number in rows if number > line)
        raise DataError(
            f"{place.title()} {second} ({_show(body[0])}) looks like units or a second header. "
            f"Delete it, pass --header {second} if it holds the column names, or pass --missing "
            "WORD if its words mark missing values."
        )
    filled = {at for row in body for at, cell in enumerate(row) if cell}
    names = [
        f"Unnamed: {at}" if at in filled and not name else name
        for at, name in enumerate(rows[line])
    ]
    cells_below = (cell for row in body for at, cell in enumerate(row) if at in numeric)
    few = {at for at, cells in enumerate(columns) if 2 * len(set(cells)) < len(cells)}
    return Layout(line, names, numeric, few - numeric, proven_marks(map(numerals.get, cells_below)))


def _find_header(
    rows: Rows, columns: list[tuple[str, ...]], numeric: set[int], words: set[str], place: str
) -> int:
    """Return the line with the most names above the first full row of data."""
    counts = [Counter(cells) for cells in columns]

    def is_data(row: list[str]) -> bool:
        if numeric:
            cells = [cell for at, cell in enumerate(row) if at in numeric]
            return any(cells) and words.isdisjoint(cells)
        return all(counts[at][cell] > 1 for at, cell in enumerate(row) if cell)

    sizes = {line: sum(map(bool, row)) for line, row in rows.items()}
    full = median_low(sizes.values())
    start = next((line for line in rows if sizes[line] >= full and is_data(rows[line])), None)
    # An index column has no name, so the first cell does not count. A gap ends a title.
    scores = {
        line: (sum(cell in words for cell in rows[line][1:]), line - at if numeric else 0)
        for at, line in enumerate(rows)
        if (start is None or line < start) and 2 * sizes[line] >= full and not is_data(rows[line])
    }
    if not scores:
        start = start or min(rows)
        raise DataError(
            f"{place.title()} {start} ({_show(rows[start])}) looks like data, with no header above "
            "it. Add a row of column names, or pass --header LINE to say where they are."
        )
    return max(scores, key=scores.__getitem__)


def check_last_row(rows: Rows, layout: Layout, options: Options, place: str) -> None:
    """Refuse a table that ends in a labelled total or a footnote."""
    *above, line = sorted(rows)
    at, label = next((at, cell) for at, cell in enumerate(rows[line]) if cell)
    name = "".join(layout.names[at : at + 1])
    is_level = any(rows[number][at : at + 1] == [label] for number in above)
    if is_level or name in options.text or options.is_missing(label) or read_numeral(label):
        return
    alone = sum(map(bool, rows[line])) == 1 < sum(map(bool, layout.names))
    apart = line > above[-1] + 1 or _NOTE.fullmatch(label)
    if _TOTAL.fullmatch(label) or (alone and apart):
        raise DataError(
            f"{place.title()} {line} ({_show(rows[line])}) looks like a total or a footnote. "
            f"Delete it, or pass --text {shlex.quote(name)} if it is an observation."
        )


def check_sums(frame: pd.DataFrame) -> None:
    """Refuse a last row that adds up the rows above it, whatever its label."""
    sums, tried = [], 0
    for name, column in frame.items():
        values = column.to_numpy() if column.dtype.kind in "if" else np.zeros(1)
        if np.isfinite(values[-1]) and values[-1]:
            tried += 1
            above, last = values[:-1], values[-1]
            if abs(last) > 2 * np.nanmax(np.abs(above[-SAMPLE:]), initial=0):
                adds_up = abs(np.nansum(above) - last) < 1e-6 * abs(last)
                sums += [name] if adds_up else []
    if sums and len(sums) >= min(2, tried):
        raise DataError(
            f"{str(frame.index.name).title()} {frame.index[-1]} holds the total of {listing(sums)} "
            f"({frame[sums[0]].iloc[-1]:.15g}), not an observation. Delete it."
        )


def _show(row: list[str]) -> str:
    return listing([cell[:40] for cell in row if cell], 4)
