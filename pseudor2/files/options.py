"""What the caller asked of a file, and the spellings that every format shares."""

import string
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ..errors import DataError, unknown

Columns = Iterable[str] | Callable[[list[str]], Iterable[str]] | None

# "None" is absent: it is a real answer far more often than a gap. So are "Na" and "Nan".
_GAPS = ["NA", "N/A", "N.A.", "#N/A", "#NA", "<NA>", "NULL", "#NULL!", "NAN"]
MISSING = frozenset(
    ["", ".", "NaN", "N/a", "Null", *_GAPS, *map(str.lower, _GAPS)]
    + [f".{letter}" for letter in string.ascii_lowercase]
)
_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\ufeff"))


def tidy(cell: Any) -> str:
    """Spell a cell or a name with composed accents and without padding."""
    text = f"{cell:.15g}" if isinstance(cell, float) else str(cell)
    if not text.isprintable():
        text = text.translate(_INVISIBLE)
    return unicodedata.normalize("NFC", " ".join(text.split()))


def tidy_all(items: Any) -> list[str]:
    """Tidy a collection of names or codes, or a single one."""
    single = isinstance(items, str) or not isinstance(items, Iterable)
    return [tidy(item) for item in ([items] if single else items)]


@dataclass(frozen=True)
class Options:
    """The arguments of `read_data`, with `missing` tidied and case-folded."""

    columns: Columns
    sep: str | None
    decimal: str | None
    encoding: str
    header: int | None
    sheet: str | int | None
    missing: frozenset[str]
    text: frozenset[str]

    def is_missing(self, cell: str) -> bool:
        return cell in MISSING or cell.casefold() in self.missing

    def select(self, header: Iterable[Any]) -> dict[int, str]:
        """Return the position and name of each column that is needed."""
        names = {at: name for at, name in enumerate(map(tidy, header)) if name}
        known = list(dict.fromkeys(names.values()))
        asked = self.columns(known.copy()) if callable(self.columns) else self.columns
        needed = set(known if asked is None else tidy_all(asked))
        if absent := (needed | self.text).difference(known):
            raise DataError(unknown("column", min(absent), known))
        positions: dict[str, int] = {}
        for at, name in names.items():
            if name in needed and positions.setdefault(name, at) != at:
                raise DataError(
                    f"Columns {positions[name] + 1} and {at + 1} are both named {name!r}. "
                    "Rename one of them."
                )
        return {at: name for name, at in positions.items()}
