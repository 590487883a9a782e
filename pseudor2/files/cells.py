"""Turn a column of cells into numbers, booleans or text, working on its distinct values.

A column's index says where each cell stands in the file, and the index's name is "line" or "row".
"""

import re
import shlex
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ..errors import DataError
from .numerals import Numeral, proven_marks, read_numeral
from .options import Options, tidy

_FEW = 12  # more distinct numbers than this are a measurement, not the levels of a factor
_BAND = re.compile(  # 3+, <5, 10-19, 4 or more, under 18
    r"([<>≤≥]=?|over|under|(more|less|fewer) than) ?\d.*|\d+ ?(\+|[-–] ?\d+|to \d+|(or|and) \w+)",
    re.IGNORECASE,
)
_QUANTITY = re.compile(r"[-+]?\d[\d.,]* ?(\D+)")  # 12 kg
_TRUTH = {"true": True, "false": False}


def is_code(values: pd.Series, options: Options) -> pd.Series:
    """Mark the numbers that the user declared missing."""
    numerals = [n.values for n in map(read_numeral, options.missing) if n]
    codes = [n.get(options.decimal or ".", next(iter(n.values()))) for n in numerals]
    # Stata stores 99.9 in single precision.
    return values.isin(np.array(codes, np.float32 if values.dtype == np.float32 else float))


def whole_if_possible(numbers: pd.Series) -> pd.Series:
    """Return floats as integers if all are whole, as pandas would have read them from text."""
    whole = ((numbers == numbers.round()) & (numbers.abs() < 2**53)).all()
    return numbers.astype(np.int64) if whole else numbers


def clean_column(column: pd.Series, options: Options, marks: Collection[str] | None) -> pd.Series:
    """Clean one column.

    `marks` are the decimal marks that the rest of the file shows. It is None for a format that
    declares its types, whose text is never taken for numbers.
    """
    if marks is None and isinstance(column.dtype, pd.CategoricalDtype):
        gaps = [
            level for level in column.cat.categories if tidy(level).casefold() in options.missing
        ]
        return column.cat.remove_categories(gaps)
    if column.name in options.text or column.dtype.kind == "O":
        column = _Cells(column, options).read(marks)
    if column.dtype.kind not in "iuf":
        return column
    if options.missing:
        column = column.mask(is_code(column, options))
    if column.dtype.itemsize < 8:  # age ** 2 would overflow a Stata byte
        return column.astype(float if column.dtype.kind == "f" else np.int64)
    return column


class _Cells:
    """The distinct cells of a column, as `words` keyed by their code; gaps are left out."""

    def __init__(self, column: pd.Series, options: Options) -> None:
        self.column, self.options = column, options
        self.codes, distinct = pd.factorize(column)
        self.cells = distinct.tolist()
        self.as_text = f"--text {shlex.quote(str(column.name))}"
        words = dict(enumerate(map(tidy, self.cells)))
        self.words = {code: word for code, word in words.items() if not options.is_missing(word)}
        if "NA" in words.values() and "na" not in options.missing and self._holds_places():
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

    def read(self, marks: Collection[str] | None) -> pd.Series:
        if self.column.name in self.options.text:
            return self.spread(self.words)
        words = self.words.values()
        if all(word.lower() in _TRUTH or word == "None" for word in words) and set(words) - {
            "None"
        }:
            truths = {code: _TRUTH.get(word.lower()) for code, word in self.words.items()}
            flags = self.spread(truths, "boolean")
            return flags if flags.hasnans else flags.astype(bool)
        if marks is not None and (numerals := self._numerals()) is not None:
            return whole_if_possible(self.spread(self._values(numerals, marks), float))
        spelling = _one_spelling(words)
        return self.spread({code: spelling.get(word, word) for code, word in self.words.items()})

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
        if 0 < len(numerals) <= _FEW and all(self.words[n].lstrip("-").isdigit() for n in numerals):
            strays = {code: word for code, word in strays.items() if not _BAND.fullmatch(word)}
        rows = np.bincount(self.codes + 1)[1:]
        in_numbers = rows[list(numerals)].sum()
        in_words = rows[list(self.words)].sum() - in_numbers
        if numerals and strays and (2 * len(numerals) >= len(self.words) or in_numbers >= in_words):
            code, word = next(iter(strays.items()))
            self.refuse(
                code,
                "among numbers",
                f"Correct it, pass --missing {shlex.quote(word)} if it marks a missing value, "
                f"or pass {self.as_text} if the column holds categories",
            )
        measured = len(strays) > _FEW and all(map(_QUANTITY.fullmatch, strays.values()))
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
        values = {}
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
            if numeral.unit != unit and tidy(values[code]) not in {"0", *self.options.missing}:
                cure = f"Write the whole column in one unit, or pass {self.as_text}"
                self.refuse(code, f"among numbers with {unit or 'no'} sign", cure)
        return values


def _essence(word: str) -> str:
    """Return what all spellings of a category share."""
    key = unicodedata.normalize("NFKC", word).casefold().rstrip(".")
    is_genotype = len(key) == 2 and key[0] == key[1]  # AA, Aa and aa
    return word if is_genotype else key


def _one_spelling(words: Collection[str]) -> dict[str, str]:
    """Map yes, Yes and YES to one of them, by the column's style and never by their counts."""
    if len(set(map(_essence, words))) == len(set(words)):
        return {}
    groups = defaultdict(list)
    for word in set(words):
        groups[_essence(word)].append(word)

    def style(word: str) -> int:
        return 0 if word.islower() else 2 if word.isupper() else 1

    settled = Counter(style(group[0]) for group in groups.values() if len(group) == 1)
    offered = Counter(kind for group in groups.values() for kind in set(map(style, group)))
    usual = max(range(3), key=lambda kind: (offered[kind], settled[kind]))

    def rank(word: str) -> tuple[bool, bool, int, str]:
        return word[0].islower() != (usual == 0), style(word) != usual, len(word), word

    chosen = {word: min(group, key=rank) for group in groups.values() for word in group}
    if len({word[0].islower() for word in chosen.values() if word[0].isalpha()}) > 1:
        return {word: best.lower() for word, best in chosen.items()}  # "Yes" sorts before "no"
    return chosen
