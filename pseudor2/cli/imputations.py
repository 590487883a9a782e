"""Split a file that stacks several imputed data sets."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..errors import DataError, DataNote, warn

if TYPE_CHECKING:
    import pandas as pd


def imputed_copies(frame: pd.DataFrame, column: str) -> list[pd.DataFrame]:
    """The rows of each number in `column`.

    mice, Stata and SPSS keep the data before imputation as number 0. That copy is left out if it
    has more missing values than every other.
    """
    if frame[column].isna().any():
        raise DataError(f"The column {column!r} numbers the imputations, but has missing values.")
    copies = {number: rows for number, rows in frame.groupby(column, observed=True)}  # noqa: C416
    sizes = sorted({len(rows) for rows in copies.values()})
    if len(sizes) > 1:
        raise DataError(
            f"The imputations in {column!r} have from {sizes[0]:,} to {sizes[-1]:,} rows. Each "
            "must hold every row; in Stata, save the data after `mi convert flong`."
        )
    missing = {number: int(rows.isna().sum().sum()) for number, rows in copies.items()}
    if missing.pop(0, 0) > max(missing.values(), default=0):
        del copies[0]
        warn(
            f"The rows with {column} = 0 are the data before imputation, and were left out.",
            DataNote,
        )
    if len(copies) < 2:
        raise DataError(f"The column {column!r} numbers fewer than two imputed data sets.")
    return list(copies.values())
