"""Turn a column of cells into numbers, booleans or text, working on its distinct values.

A column's index says where each cell stands in the file, and the index's name is "line" or "row".
"""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ..errors import DataError, listing
from .numerals import FEW, Numeral, proven_marks, read_numeral
from .options import Options
from .precision import WHOLE, as_typed
from .spelling import MISSING, one_spelling, tidy

_BAND = re.compile(  # 3+, <5, 10-19, 4 or more, under 18
    r"([<>≤≥]=?|over|under|(more|less|fewer) than) ?\d.*|\d+ ?(\+|[-–] ?\d+|to \d+|(or|and) \w+)",
    re.IGNORECASE,
)
_QUANTITY = re.compile(r"[-+]?\d[\d.,]* ?(\D+)")  # 12 kg
_TRUTH = {"true": True, "false": False}


def whole_if_possible(numbers: pd.Series) -> pd.Series:
    """Return floats as integers if all are whole, as pandas would have read them from text."""
    whole = ((numbers == numbers.round()) & (numbers.abs() < WHOLE)).all()
    return numbers.astype(np.int64) if whole else numbers


def clean_column(column: pd.Series, options: Options, marks: Collection[str] | None) -> pd.Series:
    """Clean one column.

    `marks` are the decimal marks that the rest of the file shows. It is None for a format that
    declares its types, whose text is never taken for numbers.
    """
    if marks is None and isinstance(column.dtype, pd.CategoricalDtype):
        counts = column.value_counts()
        gaps = [
            level
            for level, count in counts.items()
            if options.missing.claim(column.name, tidy(level), count)
        ]
        return column.cat.remove_categories(gaps)
    if column.name in options.text or column.dtype.kind == "O":
        column = _Cells(column, options, marks).read()
    if column.dtype.kind not in "iuf":
        return column
    return widen(options.missing.mask(column, {}))


def widen(numbers: pd.Series) -> pd.Series:
    """Return numbers in 64 bits, since age ** 2 would overflow a byte."""
    if numbers.dtype == np.float32:
        return pd.Series(as_typed(numbers.to_numpy()), numbers.index, name=numbers.name)
    if numbers.dtype.itemsize < 8:
        return numbers.astype(float if numbers.dtype.kind == "f" else np.int64)
    return numbers


class _Cells:
    """The distinct cells of a column, as `words` keyed by their code; gaps are left out."""

    def __init__(self, column: pd.Series, options: Options, marks: Collection[str] | None) -> None:
        self.column, self.options, self.marks = column, options, marks
        self.codes, distinct = pd.factorize(column)
        self.cells, self.counts = distinct.tolist(), np.bincount(self.codes + 1)[1:]
        self.as_text = f"--text {shlex.quote(str(column.name))}"
        words = dict(enumerate(map(tidy, self.cells)))
        declared = options.missing.words(column.name)
        self.declared = {code: word for code, word in words.items() if word.casefold() in declared}
        gaps = {""} if marks is None else MISSING
        gaps = gaps | set(self.declared.values())
        self.words = {code: word for code, word in words.items() if word not in gaps}
        may_be_place = marks is not None and "NA" in words.values() and "na" not in declared
        if may_be_place and self._holds_places():
            self.words |= {code: word for code, word in words.items() if word == "NA"}
            if column.name not in options.text:
                code = list(words.values()).index("NA")
                cure = f"Pass {self.as_text} if it is a category, or --missing NA if it is not"
                self.refuse(code, "among codes like it", cure)

    def _holds_places(self) -> bool:
        """Say whether NA could be Namibia or North America here."""
        words = set(self.words.values())
        two_letters = len(words) > 1 and all(re.fullmatch("[A-Z]{2}", word) for word in words)
        return two_letters or not words.isdisjoint({"EU", "EMEA", "APAC", "LATAM"})

    def refuse(self, code: int, problem: str, cure: str) -> NoReturn:
        index, word = self.column.index, tidy(self.cells[code])
        place = f"{index.name} {index[np.argmax(self.codes == code)]}"
        raise DataError(f"Column {self.column.name!r} has {word!r} on {place}, {problem}. {cure}.")

    def spread(self, values: dict[int, Any], dtype: Any = None) -> pd.Series:
        """Give each row the value of its code."""
        distinct = pd.Series(
            [values.get(code, np.nan) for code in range(len(self.cells))], dtype=dtype
        )
        rows = distinct.array.take(self.codes, allow_fill=True)
        return pd.Series(rows, index=self.column.index, name=self.column.name)

    def read(self) -> pd.Series:
        words = set(self.words.values())
        if self.column.name in self.options.text:
            return self._categories(self.words)
        if words - {"None"} and all(word.lower() in _TRUTH for word in words - {"None"}):
            truths = {code: _TRUTH.get(word.lower()) for code, word in self.words.items()}
            flags = self._categories(truths, "boolean")
            return flags if flags.hasnans else flags.astype(bool)
        if self.marks is not None and (numerals := self._numerals()) is not None:
            values = self._values(numerals, self.marks)
            self._check_identifiers(values)
            for code, word in self.declared.items():
                number = self.options.missing.words(self.column.name)[word.casefold()].number
                if number is None:
                    self.options.missing.claim(self.column.name, word, self.counts[code])
                else:  # judged later, beside the column's other numbers
                    values[code] = number
            return whole_if_possible(self.spread(values, float))
        spelling = one_spelling(words)
        return self._categories({at: spelling.get(word, word) for at, word in self.words.items()})

    def _check_identifiers(self, values: dict[int, float]) -> None:
        """Refuse long whole numbers that would become one."""
        first: dict[float, str] = {}
        for code, value in values.items():
            word = self.words[code]
            if value >= WHOLE and word.isdigit() and first.setdefault(value, word) != word:
                problem = f"which is too long to tell from {first[value]} as a number"
                self.refuse(code, problem, f"Pass {self.as_text} if the column holds identifiers")

    def _categories(self, values: dict[int, Any], dtype: Any = None) -> pd.Series:
        """Spread the categories, and tell the user what was dropped and what was merged."""
        for code, word in self.declared.items():
            self.options.missing.claim(self.column.name, word, self.counts[code])
        if len(set(values.values())) < len(values):
            spellings = defaultdict(list)
            for code, value in values.items():
                spellings[value].append(self.cells[code])
            merges = [
                f"{listing(cells)} as {value!r}"
                for value, cells in spellings.items()
                if len(cells) > 1
            ]
            note = f"Column {self.column.name!r} reads {'; '.join(merges)}."
            if len(spellings) < len(set(self.words.values())):
                note += f" Pass {self.as_text} if letter case or a full stop tells them apart."
            self.options.notes.append(note)
        return self.spread(values, dtype)

    def _numerals(self) -> dict[int, Numeral] | None:
        """Read every cell as a number, or return None if the column is a factor."""
        numerals, strays = {}, {}
        for code, word in self.words.items():
            if isinstance(cell := self.cells[code], float):  # a spreadsheet's own number
                numerals[code] = Numeral({".": cell, ",": cell})
            elif numeral := read_numeral(word):
                numerals[code] = numeral
            else:
                strays[code] = word
        if not strays:
            return numerals
        if 0 < len(numerals) <= FEW and all(self.words[n].lstrip("-").isdigit() for n in numerals):
            strays = {code: word for code, word in strays.items() if not _BAND.fullmatch(word)}
        in_numbers = self.counts[list(numerals)].sum()
        in_words = self.counts[list(self.words)].sum() - in_numbers
        if numerals and strays and (2 * len(numerals) >= len(self.words) or in_numbers >= in_words):
            code, word = next(iter(strays.items()))
            self.refuse(
                code,
                "among numbers",
                f"Correct it, pass --missing {shlex.quote(word)} if it marks a missing value, "
                f"or pass {self.as_text} if the column holds categories",
            )
        measured = len(strays) > FEW and all(map(_QUANTITY.fullmatch, strays.values()))
        if measured and len({_QUANTITY.sub(r"\1", word) for word in strays.values()}) == 1:
            cure = f"Remove the unit, or pass {self.as_text} if the column holds categories"
            self.refuse(next(iter(strays)), "a number with a unit", cure)
        return None

    def _values(self, numerals: dict[int, Numeral], marks: Collection[str]) -> dict[int, float]:
        """Settle the decimal mark: by the option, else by the column, else by the file."""
        own = Counter(mark for n in numerals.values() for mark in proven_marks([n]))
        choices = self.options.decimal or [mark for mark, _ in own.most_common(1)] or marks or ".,"
        units = Counter(n.unit for n in numerals.values())
        unit = max(units, key=units.__getitem__, default="")
        values, unitless = {}, {"0", *self.options.missing.words(self.column.name)}
        for code, numeral in numerals.items():
            readings = {numeral.values[mark] for mark in choices if mark in numeral.values}
            if not marks and "," not in self.words[code] and len(readings) > 1:
                readings = {numeral.values["."]}
            if len(readings) > 1:
                problem = "which may mean {:.15g} or {:.15g}".format(*sorted(readings, key=abs))
                self.refuse(code, problem, "Pass --decimal , or --decimal . to name the mark")
            if not readings:
                cure = f"Correct it, or pass --decimal {''.join(numeral.values)} or {self.as_text}"
                self.refuse(code, f"but the decimal mark is {''.join(choices)!r}", cure)
            values[code] = readings.pop()
            if numeral.unit != unit and tidy(values[code]) not in unitless:
                cure = f"Write the whole column in one unit, or pass {self.as_text}"
                self.refuse(code, f"among numbers with {unit or 'no'} sign", cure)
        return values
