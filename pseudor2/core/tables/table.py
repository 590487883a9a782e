"""The table that every result prints as."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..errors import check_choice
from .numbers import format_number
from .parts import Grid, Section, Spanner
from .text import to_text

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["FORMATS", "Result", "Section", "Spanner", "Table"]
FORMATS = ("text", "markdown", "latex", "html", "csv")


class Table(Grid):
    """A table of plain strings."""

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
        """Format a data frame."""
        text = [i for i, dtype in enumerate(frame.dtypes) if dtype.kind not in "iuf"]
        rows = [
            [str(v) if i in text else format_number(v, digits) for i, v in enumerate(row)]
            for row in frame.itertuples(index=False)
        ]
        return cls(list(frame.columns), rows, title, lead, notes, text_columns=text)

    def to_text(self) -> str:
        """Render as plain text."""
        return to_text(self)

    def render(self, format: str = "text") -> str:
        """Render in one of `FORMATS`."""
        return getattr(self, f"to_{check_choice('format', format, FORMATS)}")()

    def __repr__(self) -> str:
        return self.to_text()


class Result:
    """The base of every result."""

    def table(self, digits: int = 3) -> Table:
        raise NotImplementedError

    def to_frame(self) -> Any:
        raise NotImplementedError

    def to_text(self, digits: int | None = None) -> str:
        return (self.table() if digits is None else self.table(digits=digits)).to_text()

    def __repr__(self) -> str:
        return self.to_text()
