"""Excel and OpenDocument workbooks."""

import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import DataError, listing, require, unknown
from .cells import clean_column, whole_if_possible
from .layout import SAMPLE, check_last_row, check_sums, find_layout
from .numerals import proven_marks, read_numeral
from .options import Options
from .spelling import tidy


def read_sheet(path: Path, options: Options) -> pd.DataFrame:
    """Read the one sheet that holds data, or the one that was asked for."""
    calamine = require("python_calamine", "files", "Reading a spreadsheet")
    with path.open("rb") as file:
        book = calamine.CalamineWorkbook.from_filelike(file)
    visible = [
        s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible
    ]
    # Some versions warn that they load merged cells, and older ones have no switch for it.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        sheet = _choose(book, visible, options.sheet)
    grid = sheet.to_python(skip_empty_area=False)
    rows = {number: row for number, row in enumerate(grid, 1) if any(map(tidy, row))}
    numbers = list(rows)
    head = {n: [*map(tidy, rows[n])] for n in numbers[: SAMPLE + (options.header or 0)]}
    layout = find_layout(head, options, "row")
    check_last_row(head | {n: [*map(tidy, rows[n])] for n in numbers[-2:]}, layout, options, "row")

    merged = path.suffix.lower() != ".ods" and sheet.merged_cell_ranges
    for (top, left), (bottom, _) in merged or []:
        for row in grid[top + 1 : bottom + 1] if top >= layout.line and left < len(grid[0]) else []:
            row[left] = grid[top][left]  # a cell merged downward holds for each of its rows
    # A sheet's own numbers have no decimal mark, so only those typed as text are evidence.
    typed = (rows[n][at] for n in head if n > layout.line for at in layout.numeric)
    marks = proven_marks(read_numeral(tidy(c)) for c in typed if isinstance(c, str)) or {".", ","}

    index = pd.Index([number for number in numbers if number > layout.line], name="row")
    body, columns = [rows[number] for number in index], {}
    for at, name in options.select(layout.names).items():
        cells = pd.Series([None if row[at] == "" else row[at] for row in body], index, object, name)
        kind = pd.api.types.infer_dtype(cells)
        if kind in ("floating", "integer", "mixed-integer-float"):
            cells = whole_if_possible(cells.astype(float))
        elif kind in ("date", "datetime"):
            cells = pd.to_datetime(cells)
        columns[name] = clean_column(cells, options, marks)
    frame = pd.DataFrame(columns, index=index)
    check_sums(frame)
    return frame


def _choose(book: Any, visible: list[str], wanted: str | int | None) -> Any:
    if wanted is not None:
        names = {str(number): name for number, name in enumerate(visible, 1)}
        names |= {tidy(name): name for name in book.sheet_names}
        if tidy(wanted) not in names:
            raise DataError(unknown("--sheet", wanted, book.sheet_names))
        return book.get_sheet_by_name(names[tidy(wanted)])
    sheets = [book.get_sheet_by_name(name) for name in visible]
    filled = [sheet for sheet in sheets if sheet.height] or sheets[:1]
    if len(filled) > 1:
        names_shown = listing(sheet.name for sheet in filled)
        raise DataError(f"Several sheets hold data: {names_shown}. Choose one with --sheet.")
    return filled[0]
