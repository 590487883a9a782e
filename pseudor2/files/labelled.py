"""Stata, SPSS and SAS files, whose variables carry labels."""

import re
import shlex
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError, OptionError, listing
from .cells import clean_column, widen
from .missing import NON_RESPONSE
from .options import Options
from .spelling import tidy

FORMATS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
_XPORT_MEMBER = re.compile(rb"HEADER RECORD\*{7}MEMB")
_USUAL_CODE = re.compile(r"-\d+|9+[6-9]|(66|77|88)\d*")


def read_labelled(path: Path, options: Options) -> pd.DataFrame:
    """Read a file in which every value that it declares missing is missing."""
    import pyreadstat

    suffix = path.suffix.lower()
    if suffix not in FORMATS:
        raise DataError("Only text files can be read compressed. Unpack it first.")
    if suffix == ".xpt" and len(_XPORT_MEMBER.findall(path.read_bytes())) > 1:
        # pyreadstat would take the later data sets for rows of the first.
        raise DataError("It holds several data sets. Export the one you need to a file of its own.")
    read = partial(getattr(pyreadstat, FORMATS[suffix]), str(path), dates_as_pandas_datetime=True)
    if options.encoding and suffix == ".por":
        raise OptionError("A .por file holds its own table of characters. Leave --encoding out.")
    if options.encoding:
        read = partial(read, encoding=options.encoding)
    try:
        names = read(metadataonly=True)[1].column_names
        needed = {names[at]: name for at, name in options.select(names).items()}
        raw, meta = _read_columns(read, list(needed))
    except (pyreadstat.ReadstatError, UnicodeError) as error:
        raise DataError(
            f"It cannot be read as a {suffix} file ({tidy(error)}). Either it is damaged, or its "
            "text needs another --encoding."
        ) from error
    raw.index = pd.RangeIndex(1, len(raw) + 1, name="row")

    columns, value_labels, doubtful = {}, {}, []
    for stored, name in needed.items():
        column = _typed(raw[stored].rename(name), meta.readstat_variable_types[stored])
        labels = meta.variable_value_labels.get(stored, {})
        labels = {code: tidy(label) or tidy(code) for code, label in labels.items()}
        if labels and column.dtype.kind in "if":
            columns[name], value_labels[name] = _label_numbers(column, labels, options)
            doubtful += suspects(columns[name], value_labels[name])
        elif labels and column.dtype.kind == "O":
            columns[name], value_labels[name] = _label_text(column, labels, options)
        else:
            columns[name] = clean_column(column, options, None)
    if doubtful:
        name, code, _ = doubtful[0]
        shown = listing(f"{name}: {code} {label}" for name, code, label in doubtful)
        options.notes.append(
            f"These labelled values count as numbers, though they look like non-response: {shown}. "
            f"If so, declare them, as in --missing {shlex.quote(f'{name}={code}')}."
        )
    frame = pd.DataFrame(columns, index=raw.index)
    titles = {name: meta.column_names_to_labels.get(stored) for stored, name in needed.items()}
    frame.attrs = {
        "value_labels": {name: labels for name, labels in value_labels.items() if labels},
        "variable_labels": {name: tidy(title) for name, title in titles.items() if title},
    }
    return frame


def _read_columns(read: Callable[..., Any], names: list[str]) -> Any:
    """Read these columns. If a date is out of range, find its column by halving."""
    try:
        return read(usecols=names)
    except (OverflowError, pd.errors.OutOfBoundsDatetime):
        if len(names) == 1:
            raise DataError(
                f"Column {names[0]!r} holds a date that is out of range. Correct it, or read only "
                "the other columns."
            ) from None
        _read_columns(read, names[: len(names) // 2])
        _read_columns(read, names[len(names) // 2 :])
        raise


def _typed(column: pd.Series, stored_as: str) -> pd.Series:
    """Undo two habits of pyreadstat: integers with gaps are objects, and floats are widened."""
    if stored_as != "string" and column.dtype.kind == "O":
        is_number = pd.api.types.infer_dtype(column) not in ("date", "datetime", "time")
        column = column.astype(float) if is_number else column
    return column.astype(np.float32) if stored_as == "float" and column.dtype == float else column


def _label_numbers(
    column: pd.Series, labels: dict[Any, str], options: Options
) -> tuple[pd.Series, dict[Any, str]]:
    """Make a fully labelled variable an ordered factor, and leave a partly labelled one numeric."""
    labels = {code: label for code, label in labels.items() if not isinstance(code, str)}  # .a
    column = widen(options.missing.mask(column, labels))
    codes, distinct = pd.factorize(column, sort=True)
    values = [int(value) if value % 1 == 0 else value for value in distinct.tolist()]
    is_factor = column.name in options.text or all(value in labels for value in values)
    if not is_factor or not values:
        return column, {value: labels[value] for value in values if value in labels}
    levels = _levels(values, labels)
    factor = pd.Categorical.from_codes(codes, list(levels.values()), ordered=True)
    return pd.Series(factor, column.index), levels


def _label_text(
    column: pd.Series, labels: dict[Any, str], options: Options
) -> tuple[pd.Series, dict[Any, str]]:
    """Replace text codes, which have no order, with their labels."""
    claim = partial(options.missing.claim, column.name)
    kept = [
        code
        for code, rows in column.value_counts().items()
        if tidy(code) and not claim(tidy(code), rows) and not claim(labels.get(code, ""), rows)
    ]
    levels = _levels(sorted(kept), labels)
    return column.map(levels), levels


def _levels(codes: list[Any], labels: dict[Any, str]) -> dict[Any, str]:
    """Give each code a name of its own, also where two share a label or one has none."""
    names = {code: labels.get(code, tidy(code)) for code in codes}
    uses = Counter(names.values())
    return {c: name if uses[name] == 1 else f"{name} ({tidy(c)})" for c, name in names.items()}


def suspects(column: pd.Series, labels: dict[Any, str]) -> list[tuple[Any, Any, str]]:
    """Return the labelled values of a numeric variable that look like non-response."""
    if column.dtype.kind == "O":
        return []
    plain = column[~column.isin(list(labels))]
    low, high = plain.min() - 1, plain.max() + 1  # the ends of a scale often have labels

    def stands_apart(code: float, label: str) -> bool:
        is_top_code = re.search(r"\d", label)  # "99 or older"
        return bool(_USUAL_CODE.fullmatch(str(code))) and not (low <= code <= high or is_top_code)

    return [
        (column.name, code, label)
        for code, label in labels.items()
        if NON_RESPONSE.search(label) or stands_apart(code, label)
    ]
