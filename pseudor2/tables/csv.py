"""CSV in which numbers are numbers and no text becomes a formula."""

from __future__ import annotations

import csv
import io
import re
from typing import TYPE_CHECKING, Any

from .frames import with_labels
from .numbers import PLAIN_NUMBER, split_number
from .parts import Grid, Section, body, flat_header, one_line

if TYPE_CHECKING:
    import pandas as pd

_NEGATIVE = re.compile(r"-\d+(\.\d+)?", re.ASCII)
_FORMULA = re.compile(r"\s*[-=+@－＝＋＠]")
_ALTERED = re.compile(r"0\d+|\d{16,}|\d+(\.\d+)?[eE][-+]?\d+")  # if read as a number
_INNER_FORMULA = re.compile(r"(?<=;)(?==|[-+@][^\d.])")  # where ";" separates the fields


def safe_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula or alter.

    Examples
    --------
    >>> [safe_text(text) for text in ("=1+1", "007", "-1.5", "age")]
    ["'=1+1", "'007", '-1.5', 'age']
    """
    text = _INNER_FORMULA.sub("'", one_line(text))
    risky = _ALTERED.fullmatch(text) or (_FORMULA.match(text) and not _NEGATIVE.fullmatch(text))
    return "'" + text if risky else text


def safe_csv(frame: pd.DataFrame) -> str:
    """Write a data frame as CSV that a spreadsheet opens without running anything.

    Numbers keep every digit. Text and column names pass through `safe_text`. An index that holds
    labels is written; plain row numbers are not.
    """
    import pandas as pd

    def guard(value: Any) -> Any:
        return safe_text(value) if isinstance(value, str) else value

    frame = with_labels(frame).rename(columns=guard)
    for index, (_, values) in enumerate(list(frame.items())):
        if values.dtype.kind in "OU":
            frame.isetitem(index, pd.Series(map(guard, values), frame.index, dtype=object))
    return frame.to_csv(index=False, lineterminator="\n")


def to_csv(grid: Grid) -> str:
    """Render one header row and the cells, then title, lead and notes in the first column."""

    def line(text: str) -> list[str]:
        return [safe_text(text), *[""] * (len(grid.columns) - 1)]

    def field(index: int, cell: str) -> str:
        if index in grid.text_columns or not split_number(cell) or "inf" in cell:
            return safe_text(cell)
        return cell.replace(",", "") if PLAIN_NUMBER.fullmatch(cell) else cell

    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(safe_text, flat_header(grid)))
    for _, row in body(grid):
        writer.writerow(
            line(row.title) if isinstance(row, Section) else map(field, range(len(row)), row)
        )
    writer.writerows(line(text) for text in (grid.title, *grid.lead, *grid.notes) if text)
    return stream.getvalue()
