"""The table that every result prints as, and the base class of those results."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from ..errors import OptionError, check_choice, check_count, listing
from . import csv, excel, frames, html, latex, markdown, text, word
from .files import write_file
from .numbers import MAX_DIGITS
from .parts import Grid, Section, Spanner

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["FORMATS", "SUFFIXES", "Result", "Section", "Spanner", "Table"]

FORMATS = ("text", "markdown", "latex", "html", "csv")


def _csv_file(table: Table) -> str:
    content = table.to_csv()
    return content if content.isascii() else "\ufeff" + content  # Excel needs the mark for UTF-8


_FILES: dict[str, Callable[[Table], str | bytes]] = {
    ".txt": lambda table: table.to_text() + "\n",
    ".md": lambda table: table.to_markdown() + "\n",
    ".tex": lambda table: table.to_latex() + "\n",
    ".html": html.to_page,
    ".csv": _csv_file,
    ".docx": word.to_docx,
    ".xlsx": excel.to_xlsx,
}
SUFFIXES = tuple(_FILES)


class Table(Grid):
    """An immutable table of plain strings, which no format reads as markup.

    Parameters
    ----------
    columns : sequence of str
        The header row.
    rows : sequence of (sequence of str, or Section)
        One cell for each column. A row whose first cell is empty is kept close to the row above,
        as a standard error to its estimate. Leading spaces indent a label.
    title : str
    lead, notes : sequence of str
        Lines between title and table, and under the table.
    spanners : sequence of Spanner
        Headings over several columns.
    text_columns : sequence of int
        The left-aligned columns. In all others, numbers are aligned on the decimal point,
        intervals on their comma, and words are centred.

    Examples
    --------
    >>> Table(["", "Vote"], [["Age", "-0.025**"], ["", "(0.009)"], Section(), ["N", "944"]])
    --------------
           Vote
    --------------
    Age   -0.025**
          (0.009)
    --------------
    N    944
    --------------
    """

    def reworded(self, reword: Callable[[str], str]) -> Self:
        """Apply a function to each line above and under the table."""
        return replace(self, lead=[*map(reword, self.lead)], notes=[*map(reword, self.notes)])

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        *,
        digits: int = 3,
        title: str = "",
        lead: Sequence[str] = (),
        notes: Sequence[str] = (),
    ) -> Table:
        """Format a data frame, with its index unless that merely numbers the rows."""
        grid = frames.to_grid(frame, _check_digits(digits))
        return cls(grid.columns, grid.rows, title, lead, notes, grid.spanners, grid.text_columns)

    def to_text(self) -> str:
        """Render as plain text."""
        return text.to_text(self)

    def to_markdown(self) -> str:
        """Render as a Markdown pipe table."""
        return markdown.to_markdown(self)

    def to_latex(self, *, label: str = "") -> str:
        r"""Render as a LaTeX float that needs ``\usepackage{booktabs}``; `label` is for \ref."""
        return latex.to_latex(self, label)

    def to_html(self) -> str:
        """Render as an HTML fragment that carries its own style."""
        return html.to_html(self)

    def to_csv(self) -> str:
        """Render as CSV: the header, the rows, then title, lead and notes in the first column."""
        return csv.to_csv(self)

    def render(self, format: str = "text") -> str:
        """Render in one of `FORMATS`."""
        return getattr(self, f"to_{check_choice('format', format, FORMATS)}")()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .txt, .md, .tex, .html, .csv, .docx or .xlsx file, as the suffix says.

        Word and Excel need the ``office`` extra. If saving fails, an existing file is kept.
        """
        named = isinstance(path, str | os.PathLike)
        suffix = os.path.splitext(path)[1].lower() if named else ""
        if suffix not in _FILES:
            raise OptionError(
                f"Cannot tell the format of {str(path)!r}. "
                f"Give a file name that ends in one of {listing(SUFFIXES)}."
            )
        write_file(path, _FILES[suffix](self))

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()


class Result:
    """The base of every result: a subclass gives `table` and `to_frame`, and gets every format.

    In each method, `digits` is the number of decimals, and None leaves the result's own default.
    Declare a dataclass with ``repr=False``, so that it prints as its table.
    """

    def table(self, digits: int = 3) -> Table:
        """Return the result as a table of rounded numbers."""
        raise NotImplementedError

    def to_frame(self) -> pd.DataFrame:
        """Return the unrounded numbers."""
        raise NotImplementedError

    def to_text(self, digits: int | None = None) -> str:
        """Render as plain text."""
        return self._rounded(digits).to_text()

    def to_markdown(self, digits: int | None = None) -> str:
        """Render as a Markdown pipe table."""
        return self._rounded(digits).to_markdown()

    def to_latex(self, digits: int | None = None, *, label: str = "") -> str:
        r"""Render as a LaTeX float that needs ``\usepackage{booktabs}``; `label` is for \ref."""
        return self._rounded(digits).to_latex(label=label)

    def to_html(self, digits: int | None = None) -> str:
        """Render as an HTML fragment that carries its own style."""
        return self._rounded(digits).to_html()

    def to_csv(self, digits: int | None = None) -> str:
        """Render the printed table as CSV. `to_frame` has the unrounded numbers."""
        return self._rounded(digits).to_csv()

    def to_json(self) -> str:
        """Return the rows of `to_frame` as strict JSON: unrounded, with null for NaN."""
        return frames.to_json(self.to_frame())

    def save(self, path: str | os.PathLike[str], digits: int | None = None) -> None:
        """Write a .txt, .md, .tex, .html, .csv, .docx or .xlsx file, as the suffix says."""
        self._rounded(digits).save(path)

    def _rounded(self, digits: int | None) -> Table:
        return self.table() if digits is None else self.table(digits=_check_digits(digits))

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()


def _check_digits(digits: int) -> int:
    return check_count("digits", digits, 0, MAX_DIGITS)
