"""What a table is made of, and the layout that all renderers share."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import OptionError

_BREAKS = re.compile(r"\r\n|[\t-\r\x85\u2028\u2029]")
# Controls, overrides of the writing direction, and code points that XML forbids.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def one_line(text: Any) -> str:
    """Turn line breaks and tabs into spaces, and spell out other control characters."""
    text = _BREAKS.sub(" ", str(text))
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text).rstrip(" ")


@dataclass(frozen=True)
class Section:
    """A row that starts a group: a heading across the table, or a rule if it has no title."""

    title: str = ""


@dataclass(frozen=True)
class Spanner:
    """A heading over ``columns[start:stop]``."""

    label: str
    start: int
    stop: int


@dataclass(frozen=True, repr=False)
class Grid:
    """The checked content of a table, every text on one line."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str] | Section]
    title: str = ""
    lead: Sequence[str] = ()
    notes: Sequence[str] = ()
    spanners: Sequence[Spanner] = ()
    text_columns: Sequence[int] = (0,)

    def __post_init__(self) -> None:
        spanners = (Spanner(one_line(s.label), s.start, s.stop) for s in self.spanners)
        tidy = {
            "columns": _lines(self.columns),
            "rows": tuple(
                Section(one_line(row.title)) if isinstance(row, Section) else _lines(row)
                for row in self.rows
            ),
            "title": one_line(self.title or ""),
            "lead": tuple(filter(None, _lines(self.lead))),
            "notes": tuple(filter(None, _lines(self.notes))),
            "spanners": tuple(sorted(spanners, key=lambda spanner: spanner.start)),
            "text_columns": tuple(self.text_columns),
        }
        for name, value in tidy.items():
            object.__setattr__(self, name, value)
        self._check()

    def _check(self) -> None:
        count, taken = len(self.columns), 0
        if not count:
            raise OptionError("A table needs at least one column.")
        for row in self.rows:
            if not isinstance(row, Section) and len(row) != count:
                raise OptionError(
                    f"The row {list(row)} has {len(row)} cells, but the table has {count} "
                    'columns. Write "" for an empty cell.'
                )
        for spanner in self.spanners:
            if not taken <= spanner.start < spanner.stop <= count:
                raise OptionError(
                    f"{spanner} must cover some of the {count} columns and overlap no other."
                )
            taken = spanner.stop


def _lines(texts: Any) -> tuple[str, ...]:
    texts = [texts] if isinstance(texts, str) else texts
    return tuple("" if text is None else one_line(text) for text in texts)


def body(grid: Grid) -> Iterator[tuple[bool, Sequence[str] | Section]]:
    """Yield each row or titled section, and whether a rule stands above it."""
    started = ruled = False
    for row in grid.rows:
        if isinstance(row, Section):
            ruled = started
            if not row.title:
                continue
        yield ruled, row
        started, ruled = True, False


def column(grid: Grid, index: int) -> list[str]:
    """List the cells of one column."""
    return [row[index] for row in grid.rows if not isinstance(row, Section)]


def continues(row: Sequence[str] | Section) -> bool:
    """Tell whether a row belongs to the one above, as a standard error to its estimate."""
    return not isinstance(row, Section) and not row[0]


def indent(label: str) -> int:
    """Count the spaces that indent a label."""
    return len(label) - len(label.lstrip(" "))


def top_row(grid: Grid) -> list[Spanner]:
    """List the spanners with blank ones in the gaps, or nothing if the table has none."""
    if not grid.spanners:
        return []
    covered = {index for s in grid.spanners for index in range(s.start, s.stop)}
    gaps = [Spanner("", i, i + 1) for i in range(len(grid.columns)) if i not in covered]
    return sorted([*grid.spanners, *gaps], key=lambda spanner: spanner.start)


def flat_header(grid: Grid) -> list[str]:
    """Join each column's name to its spanner, for formats with a single header row."""
    names = list(grid.columns)
    for spanner in grid.spanners:
        for index in range(spanner.start, spanner.stop):
            names[index] = ": ".join(filter(None, (spanner.label, names[index])))
    return names
