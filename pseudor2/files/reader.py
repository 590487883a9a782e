"""The one entry point, which picks a reader by the file's suffix."""

import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from ..errors import DataError, OptionError, Pseudor2Error, check_choice, check_count, unknown
from .delimited import read_delimited
from .options import Columns, Options, tidy, tidy_all
from .sheets import read_sheet
from .typed import read_parquet, read_spss, read_stata

_READERS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ".dat", ""], read_delimited),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], read_sheet),
    **dict.fromkeys([".sav", ".zsav"], read_spss),
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
    ".dta": read_stata,
}


def read_data(
    path: str | os.PathLike[str],
    *,
    columns: Columns = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    header: int | None = None,
    sheet: str | int | None = None,
    missing: Iterable[str | float] = (),
    text: Iterable[str] = (),
) -> pd.DataFrame:
    """Read a CSV, Stata, SPSS, Excel or Parquet file into a clean data frame.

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
    encoding : str
        The encoding of a text file.
    header : int, optional
        The line, or the sheet's row, that holds the column names, counted from 1.
    sheet : str or int, optional
        The sheet's name, or its position counted from 1.
    missing : collection of str or float
        Further words, numbers or value labels that mean a missing value in any column.
    text : collection of str
        Columns to keep as categories, spelled as they are in the file.

    Returns
    -------
    pandas.DataFrame
        The columns in the file's order. Fully labelled Stata and SPSS variables are ordered
        categoricals.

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
    options = Options(
        columns=columns,
        sep=sep,
        decimal=None if decimal is None else check_choice("--decimal", decimal, ".,"),
        encoding=encoding,
        header=None if header is None else check_count("--header", header),
        sheet=sheet,
        missing=frozenset(map(str.casefold, tidy_all(missing))),
        text=frozenset(tidy_all(text)),
    )
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in _READERS:
        raise DataError(f"{path.name}: {unknown('file type', suffix, filter(None, _READERS))}")
    try:
        path.stat()
        frame = _READERS[suffix](path, options)
    except DataError as error:
        raise DataError(f"{path.name}: {error}") from None
    except (Pseudor2Error, MemoryError):
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        reason = getattr(error, "strerror", None) or f"not a valid {suffix} file ({tidy(error)})"
        raise DataError(f"Cannot read {path}: {reason}.") from error
    frame.index = pd.RangeIndex(len(frame))
    return frame
