"""The codes that the user declares missing: where they apply, and what they removed."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from copy import copy
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..errors import DataError, listing, unknown
from .numerals import FEW, read_numeral
from .spelling import MISSING, find_name, tidy_all

Missing = Mapping[Any, Any] | Iterable[str | float] | str | float | None

NON_RESPONSE = re.compile(
    r"\b(refus\w+|declined|(do ?n.?t|do not|not) know\w*|no (answer|response)|non-?response|missing"
    r"|not (applicable|asked|answered|ascertained|stated|available)|inapplicable|unknown)\b"
    r"|^(dk|na|n/a|iap)$",
    re.IGNORECASE,
)
_NAMED = re.compile(r"([^\d=<>][^=<>]*)=(.+)")  # educ,income=66,77


class Code(NamedTuple):
    """A word or number as typed, and the column it is meant for; "" stands for every column."""

    text: str
    number: float | None
    column: str
    entry: int  # shared by the columns that one list was given for

    @property
    def word(self) -> str:
        return self.text.casefold()


class MissingCodes:
    """The declared codes, with a tally of their effect on one reading of a file."""

    def __init__(self, missing: Missing, decimal: str | None) -> None:
        self.codes = [
            Code(part, number, column, entry)
            for entry, (columns, text) in enumerate(_entries(missing))
            for part, number in _read_codes(text, decimal)
            for column in columns
        ]
        self.header: list[str] = []
        self.seen: set[Code] = set()
        self.removed: dict[str, Counter[str]] = defaultdict(Counter)
        self.looks_real: dict[Code, dict[str, bool]] = defaultdict(dict)

    def probe(self) -> "MissingCodes":
        """Return the same codes with an empty tally."""
        fresh = copy(self)
        fresh.seen, fresh.removed, fresh.looks_real = set(), defaultdict(Counter), defaultdict(dict)
        return fresh

    def check_columns(self, header: list[str]) -> None:
        """Match the named columns with the file's, in any letter case."""
        self.header = header
        for at, code in enumerate(self.codes):
            if code.column:
                name = find_name(code.column, header)
                if name is None:
                    raise DataError(unknown("--missing column", code.column, header))
                self.codes[at] = code._replace(column=name)

    def _of(self, column: Hashable) -> list[Code]:
        """Return the codes for a column, those that name it first."""
        return [code for scope in (column, "") for code in self.codes if code.column == scope]

    def words(self, column: Hashable) -> dict[str, Code]:
        return {code.word: code for code in self._of(column)}

    def claim(self, column: Hashable, word: str, rows: int) -> bool:
        """Say whether a word is a code in this column, and if so tally its rows."""
        codes = [code for code in self._of(column) if code.word == word.casefold()]
        if codes:
            self.seen.update(codes)
            self.looks_real[codes[0]][str(column)] = False
            self.removed[repr(codes[0].text)][str(column)] += int(rows)
        return bool(codes)

    def mask(self, column: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
        """Blank the numbers that are codes, or whose labels are."""
        codes, name = self._of(column.name), str(column.name)
        if not codes:
            return column
        hits: dict[float, Code] = {}
        for code in codes:
            numbers = [value for value, label in labels.items() if label.casefold() == code.word]
            if code.number is not None:  # Stata stores 99.9 in single precision
                number = np.float32(code.number) if column.dtype == np.float32 else code.number
                if number in labels or (column == number).any():
                    numbers.append(float(number))
            if numbers:
                self.seen.add(code)
            hits |= {number: code for number in numbers if number not in hits}
        if not hits:
            return column
        counts = column.value_counts()
        others = counts[~counts.index.isin(list(hits))]
        for number, code in hits.items():
            rows, label = int(counts.get(number, 0)), labels.get(number, "")
            is_sure = code.column or code.number is None or NON_RESPONSE.search(label)
            if rows:
                self.looks_real[code][name] = not is_sure and _looks_real(number, rows, others)
            shown = f"{number:.7g} {label!r}" if label else code.text
            self.removed[shown][name] += rows
        return column.mask(column.isin(list(hits)))

    def unseen(self) -> list[Code]:
        """Return the codes met nowhere. One list for several columns need not occur in each."""
        met = {(code.entry, code.word) for code in self.seen}
        usual = {gap.casefold() for gap in MISSING}  # pandas drops these without a count
        return [c for c in self.codes if (c.entry, c.word) not in met and c.word not in usual]

    def check(self) -> None:
        """Refuse a code that occurs nowhere, or that seems to hit real values."""
        for code in self.unseen():
            place = f"column {code.column!r}" if code.column else "the file"
            raise DataError(
                f"The missing code {code.text!r} occurs nowhere in {place}. Correct it or leave it "
                "out. Several codes are listed as --missing 66,77, or by repeating the option."
            )
        for code, verdicts in self.looks_real.items():
            doubted = [name for name, is_real in verdicts.items() if is_real]
            if not doubted:
                continue
            clear = [name for name in verdicts if name not in doubted]
            example = shlex.quote(f"{','.join(clear) or 'COLUMN'}={code.text}")
            raise DataError(
                f"The missing code {code.text} looks like a real value of {listing(doubted)}. "
                f"Name the columns in which it means missing, as in --missing {example}."
            )

    def report(self) -> list[str]:
        """Say what each code removed from which column."""
        notes = []
        for code, columns in self.removed.items():
            parts = [f"{rows:,} in {name!r}" for name, rows in columns.items() if rows]
            if parts:
                notes.append(f"Values removed by the missing code {code}: {', '.join(parts)}.")
        return notes


def _entries(missing: Missing) -> Iterator[tuple[list[str], str]]:
    """Yield each entry's columns and its codes as text."""
    if isinstance(missing, Mapping):
        for columns, codes in missing.items():
            yield from ((tidy_all(columns), text) for text in tidy_all(codes))
    elif missing is not None:
        for text in tidy_all(missing):
            named = _NAMED.fullmatch(text)
            yield (tidy_all(named[1].split(",")), named[2].strip()) if named else ([""], text)


def _read_codes(text: str, decimal: str | None) -> Iterator[tuple[str, float | None]]:
    """Split a list at its commas, but not a phrase ("No, never") or a declared decimal comma."""
    parts = tidy_all(text.split(","))
    if decimal == "," and read_numeral(text):
        parts = [text]
    elif not all(map(read_numeral, parts)):
        parts = tidy_all(re.split(r",(?! )", text))
    for part in parts:
        values = numeral.values if (numeral := read_numeral(part)) else {}
        yield part, values.get(decimal or ".", next(iter(values.values()), None))


def _looks_real(number: float, rows: int, others: pd.Series) -> bool:
    """Say whether a number blends in with the other values, whose counts are `others`.

    A code stands apart from them, ends a short scale, or is far commoner than its neighbours.
    """
    values = others.index.to_numpy(float)
    if len(values) < 2:
        return False
    if number % 1 == 0 and np.average(values % 1 == 0, weights=others) < 0.05:
        return False  # a measurement with decimals is seldom a whole number by chance
    distances = np.abs(values - number)
    inside = values.min() < number < values.max()
    close = distances.min() <= 2 * np.median(np.diff(np.sort(values)))
    heaped = rows > 5 * others.iloc[np.argsort(distances)[:10]].max()
    return sum([inside, close, len(values) > FEW]) >= 2 and not heaped
