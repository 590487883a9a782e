"""The one entry point, which picks a reader by the file's suffix."""

import codecs
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ..errors import (
    DataError,
    DataNote,
    OptionError,
    Pseudor2Error,
    check_choice,
    check_count,
    unknown,
    warn,
)
from .delimited import read_delimited
from .labelled import FORMATS, read_labelled
from .missing import Missing, MissingCodes
from .options import Columns, Options
from .parquet import read_parquet
from .sheets import read_sheet
from .spelling import tidy, tidy_all

_READERS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ".dat", ""], read_delimited),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], read_sheet),
    **dict.fromkeys(FORMATS, read_labelled),
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
}


def read_data(
    path: str | os.PathLike[str],
    *,
    columns: Columns = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
    sheet: str | int | None = None,
    missing: Missing = (),
    text: Iterable[str] = (),
) -> pd.DataFrame:
    """Read a CSV, Stata, SPSS, SAS, Excel or Parquet file into a clean data frame.

    Parameters
    ----------
    path : str or path
        A local file, whose suffix gives its format. Text files may end in ``.gz``.
    columns : collection of str or callable, optional
        The columns to check and return, or a function that picks them from the list of names.
    sep : str, optional
        The character between fields, or ``"tab"`` or ``"space"``. By default it is inferred.
    decimal : {".", ","}, optional
        The decimal mark. By default it is inferred.
    encoding : str, optional
        The file's encoding. By default text is UTF-8, and other formats use their own.
    header : int, optional
        The line, or the sheet's row, that holds the column names, counted from 1.
    sheet : str or int, optional
        The sheet's name, or its position counted from 1.
    missing : mapping or collection
        Further words, numbers or value labels that mean a missing value: ``{"educ": [66, 77]}``
        for named columns, or ``[-99, "refused"]`` for all. A `DataNote` says what each removed.
    text : collection of str
        Columns to keep as categories, spelled as they are in the file.

    Returns
    -------
    pandas.DataFrame
        The columns in the file's order. Fully labelled Stata and SPSS variables are ordered
        categoricals. ``attrs["value_labels"]`` holds ``{column: {code: label}}``, and
        ``attrs["variable_labels"]`` holds ``{column: text}``.

    Raises
    ------
    DataError
        If the file cannot be read, or can be read in two ways. The message names the line, the
        value and the option that settles it.
    """
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"path must be the name of a file, not a {type(path).__name__}.")
    path = Path(path).expanduser()
    if sep is not None:
        sep = {"tab": "\t", r"\t": "\t", "space": " "}.get(sep, sep)
        if not isinstance(sep, str) or len(sep.encode()) != 1 or sep in '"\r\n':
            raise OptionError(f"--sep must be one ASCII character, 'tab' or 'space', not {sep!r}.")
    try:
        encoding = None if encoding is None else codecs.lookup(encoding).name
    except (LookupError, TypeError):
        raise OptionError(f"Unknown --encoding {encoding!r}. Try cp1252 or utf-16.") from None
    options = Options(
        columns=columns,
        sep=sep,
        decimal=None if decimal is None else check_choice("--decimal", decimal, ".,"),
        encoding=encoding,
        header=None if header is None else check_count("--header", header),
        sheet=sheet,
        missing=MissingCodes(missing, decimal),
        text=frozenset(tidy_all(text)),
    )
    try:
        frame = _read(path, options)
        if columns is not None and options.missing.unseen():
            _search_other_columns(path, options, list(frame))
        options.missing.check()
    except DataError as error:
        named = DataError(f"{path.name}: {error}")
        if re.search(r" --\w", str(error)):
            named.add_note("In Python, an option such as --text zip is written text='zip'.")
        raise named from error.__cause__
    for note in [*options.missing.report(), *options.notes]:
        warn(f"{path.name}: {note}", DataNote)
    frame.index = pd.RangeIndex(len(frame))
    return frame


def _read(path: Path, options: Options) -> pd.DataFrame:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in _READERS:
        raise DataError(unknown("file type", suffix, filter(None, _READERS)))
    try:
        path.stat()
        return _READERS[suffix](path, options)
    except (Pseudor2Error, MemoryError):
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        if reason := getattr(error, "strerror", None):
            raise DataError(f"Cannot read {path.absolute()}: {reason}.") from error
        raise DataError(f"It is not a valid {suffix} file ({tidy(error)}).") from error


def _search_other_columns(path: Path, options: Options, done: list[str]) -> None:
    """Look for unseen codes in the rest of the file, since one list may serve many models."""
    others = [name for name in options.missing.header if name not in done]
    probe = options.missing.probe()
    as_text = options.text | frozenset(others)
    with suppress(DataError):  # a fault in a column that nobody asked for is not the user's problem
        _read(path, replace(options, columns=others, text=as_text, missing=probe, notes=[]))
    options.missing.seen |= probe.seen
