"""What the caller asked of a file."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from ..errors import DataError, unknown
from .missing import MissingCodes
from .spelling import MISSING, find_name, tidy, tidy_all

Columns = Iterable[str] | Callable[[list[str]], Iterable[str]] | None


@dataclass
class Options:
    """The arguments of `read_data`, and the `notes` that reading gathers for the user."""

    columns: Columns
    sep: str | None
    decimal: str | None
    encoding: str | None
    header: int | None
    sheet: str | int | None
    missing: MissingCodes
    text: frozenset[str]
    notes: list[str] = field(default_factory=list)

    def is_missing(self, cell: str) -> bool:
        """Say whether a cell could be a gap, before its column is known."""
        return cell in MISSING or any(code.word == cell.casefold() for code in self.missing.codes)

    def select(self, header: Iterable[Any]) -> dict[int, str]:
        """Return the position and name of each column that is needed."""
        names = {at: name for at, name in enumerate(map(tidy, header)) if name}
        known = list(dict.fromkeys(names.values()))
        asked = self.columns(known.copy()) if callable(self.columns) else self.columns
        needed = set(known if asked is None else tidy_all(asked))
        self.text = frozenset(find_name(name, known) or name for name in self.text)
        if absent := (needed | self.text).difference(known):
            raise DataError(unknown("column", min(absent), known))
        self.missing.check_columns(known)
        positions: dict[str, int] = {}
        for at, name in names.items():
            if name in needed and positions.setdefault(name, at) != at:
                raise DataError(
                    f"Columns {positions[name] + 1} and {at + 1} are both named {name!r}. "
                    "Rename one of them."
                )
        return {at: name for name, at in positions.items()}
