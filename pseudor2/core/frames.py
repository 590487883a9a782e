"""Take users' tables and arrays in."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError
from .arrays import Array


def is_frame(data: Any) -> bool:
    return isinstance(data, Mapping) or hasattr(data, "columns")


def as_frame(data: Any) -> pd.DataFrame:
    """Accept a pandas frame, a dict of columns, or any frame that narwhals knows."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping):
        try:
            return pd.DataFrame(data)
        except ValueError as error:
            raise DataError(f"The columns do not form a table: {error}.") from error
    import narwhals as nw

    try:
        frame = nw.from_native(data)
    except TypeError as error:
        raise DataError(
            f"The data must be a pandas or polars data frame, not {type(data).__name__}."
        ) from error
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    columns: dict[str, Any] = {}
    for name, kind in frame.schema.items():
        if isinstance(kind, nw.Enum):
            columns[name] = pd.Categorical(frame[name].to_list(), kind.categories, ordered=True)
        else:
            columns[name] = frame[name].to_numpy()
    return pd.DataFrame(columns, copy=False)


def numeric(values: Any, what: str) -> Array:
    """Convert to finite floats, or say why that cannot be done."""
    try:
        if isinstance(values, pd.Series | pd.DataFrame):
            array = values.to_numpy(dtype=float, na_value=np.nan)
        else:
            array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(f"The {what} must be numbers: {error}.") from error
    bad = array.size - np.count_nonzero(np.isfinite(array))
    if bad:
        raise DataError(f"The {what} hold {bad:,} missing or infinite values. Drop those rows.")
    return array
