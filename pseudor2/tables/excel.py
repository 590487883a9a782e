"""Excel workbooks, in which plain numbers are numbers and all else is text."""

import io
import re
import tempfile
from collections.abc import Sequence
from typing import Any

from ..errors import DataError, OptionError, require
from .numbers import PLAIN_NUMBER
from .parts import Grid, Section, body, top_row
from .widths import LONG_LABEL, column_ems, ems, fillers

_TOO_LONG = re.compile(r"^-?\d{16}")  # Excel keeps 15 digits, which would alter a seed
_MOST_ROWS, _MOST_COLUMNS = 1_000_000, 16_384


def to_xlsx(grid: Grid) -> bytes:
    """Render a workbook of one sheet."""
    if len(grid.rows) > _MOST_ROWS or len(grid.columns) > _MOST_COLUMNS:
        raise OptionError(
            f"A sheet holds {_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns, and this table has "
            f"{len(grid.rows):,} and {len(grid.columns):,}. Save it as .csv."
        )
    book = require("openpyxl", "office", "Saving a table for Excel").Workbook()
    book.properties.creator = None
    _Sheet(book.active, grid).fill()
    stream = io.BytesIO()
    try:
        book.save(stream)
    except Exception as error:  # an OSError, or lxml's own where that is installed
        raise DataError(
            f"Cannot write the workbook ({error}). Its draft needs room in the temporary folder "
            f"{tempfile.tempdir!r}. Free some space there, or save the table as .csv."
        ) from error
    return stream.getvalue()


class _Sheet:
    """Writes a table into a worksheet, row by row."""

    def __init__(self, sheet: Any, grid: Grid) -> None:
        from openpyxl import styles

        self.sheet, self.grid, self.styles = sheet, grid, styles
        self.row = 0  # the last one written
        self.room = [fillers(grid, index) for index in range(len(grid.columns))]
        self.widths = [  # in digits, which are half an em wide
            3 + 2 * max([size, *(ems(cell + "".join(room[cell])) for cell in room)])
            for size, room in zip(column_ems(grid), self.room, strict=True)
        ]

    def fill(self) -> None:
        from openpyxl.utils import get_column_letter

        grid, sheet = self.grid, self.sheet
        sheet.title = "Table"
        sheet.sheet_view.showGridLines = False
        sheet.sheet_properties.pageSetUpPr.fitToPage = True
        sheet.page_setup.fitToHeight = 0
        for index, size in enumerate(self.widths, 1):
            sheet.column_dimensions[get_column_letter(index)].width = min(size, 255)
        if grid.title:
            self.prose(grid.title, bold=True)
        for line in grid.lead:
            self.prose(line)
        first = self.row + 1
        self.head()
        for ruled, row in body(grid):
            if ruled:
                self.rule(self.row, "bottom", "thin")
            if isinstance(row, Section):
                self.prose(row.title, italic=True)
            else:
                self.cells(row)
        self.rule(first, "top", "medium")
        self.rule(max(self.row, first), "bottom", "medium")
        for line in grid.notes:
            self.prose(line, size=9)

    def head(self) -> None:
        if self.grid.spanners:
            self.row += 1
            for spanner in top_row(self.grid):
                if spanner.label:
                    self.text(spanner.start, spanner.label, "center")
                    self.merge(spanner.start, spanner.stop)
                    self.rule(self.row, "bottom", "thin", range(spanner.start, spanner.stop))
        if any(self.grid.columns):
            self.row += 1
            for index, name in enumerate(self.grid.columns):
                self.text(index, name, "left" if index in self.grid.text_columns else "center")
            self.rule(self.row, "bottom", "thin")

    def cells(self, row: Sequence[str]) -> None:
        self.row += 1
        for index, content in enumerate(row):
            cell = self.text(
                index, content, "left" if index in self.grid.text_columns else "center"
            )
            if content not in self.room[index]:
                continue
            left, right = map(_blanks, self.room[index][content])
            pattern = "@"
            plain = PLAIN_NUMBER.fullmatch(content)
            if plain and not _TOO_LONG.search(content):
                cell.value, pattern = _number(plain)
            cell.number_format = left + pattern + right
            if content.startswith("-") and pattern != "@":  # the sign goes after the blanks
                cell.number_format += f";{left}-{pattern}{right}"

    def prose(self, text: str, size: int = 11, **font: bool) -> None:
        """Write a line across the table. Merged cells do not grow by themselves as text wraps."""
        self.row += 1
        cell = self.text(0, text, "left")
        cell.font = self.styles.Font(name="Calibri", size=size, **font)
        cell.alignment = self.styles.Alignment(wrap_text=True, vertical="top")
        self.merge(0, len(self.widths))
        lines = 1 + 2 * ems(text) * size // (11 * sum(self.widths))
        self.sheet.row_dimensions[self.row].height = lines * (size + 4)

    def text(self, index: int, text: str, side: str) -> Any:
        cell = self.sheet.cell(self.row, index + 1)
        if text:
            cell.value = text
            cell.data_type = "s"  # openpyxl takes a leading "=" for a formula
            cell.number_format = "@"
            long = len(text) > LONG_LABEL
            cell.alignment = self.styles.Alignment(side, "top", wrap_text=long)
        return cell

    def merge(self, start: int, stop: int) -> None:
        if stop - start > 1:
            self.sheet.merge_cells(None, self.row, start + 1, self.row, stop)

    def rule(self, row: int, edge: str, weight: str, columns: range | None = None) -> None:
        for index in columns or range(len(self.widths)):
            cell = self.sheet.cell(row, index + 1)
            edges = {"top": cell.border.top, "bottom": cell.border.bottom}
            cell.border = self.styles.Border(**{**edges, edge: self.styles.Side(weight)})


def _number(plain: re.Match[str]) -> tuple[float, str]:
    """Return a cell's value, and the number format that shows it as it was written."""
    written, unit = plain[0], plain["unit"] or ""
    pattern = ("#,##0" if "," in written else "0") + re.sub(r"\d", "0", plain["decimals"] or "")
    value = float(written.replace(",", "").replace("%", "e-2"))
    return value, pattern + ("E+00" if unit.startswith("e") else unit)


def _blanks(glyphs: str) -> str:
    """Write the number format for empty room as wide as `glyphs`."""
    return "".join("_." if g in ". " else "_(" if g in "([" else "_0" for g in glyphs)
