"""Take users' tables and arrays in."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError, OptionError, unknown
from ..files.precision import keep_whole
from .arrays import Array

Labels = Mapping[Any, str]
"""The label of each code of a variable from Stata, SPSS or SAS."""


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
    if frame.implementation.is_pyarrow():
        return frame.to_pandas()
    columns: dict[str, Any] = {}
    for name, kind in frame.schema.items():
        column = frame[name].cast(nw.Float64) if isinstance(kind, nw.Decimal) else frame[name]
        if isinstance(kind, nw.String | nw.Categorical | nw.Enum) and find_spec("pyarrow"):
            values = column.cast(nw.String).to_pandas().array  # ten times as fast as by NumPy
        else:
            values = column.to_numpy()
        if kind.is_integer() and values.dtype.kind == "f":
            values = keep_whole(values, column.to_list)
        if isinstance(kind, nw.Enum):
            values = pd.Categorical(values, kind.categories, ordered=True)
        columns[name] = values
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


def check_order(values: Any, rows: Any, name: str, other: str = "X") -> None:
    """Refuse values that will be taken by position, if their labels say otherwise."""
    if (
        all(isinstance(each, pd.Series | pd.DataFrame) for each in (values, rows))
        and not values.index.equals(rows.index)
        and values.index.is_unique
        and len(values) == len(rows)
        and values.index.isin(rows.index).all()
    ):
        raise DataError(
            f"{name} and {other} have the same row labels in different orders. Pass "
            f"{name}.loc[{other}.index] to match the rows by label, or {name}.to_numpy() to match "
            "them by position."
        )


def plain(value: Any) -> Any:
    """A category as a Python value, with 1.0 as 1."""
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def value_labels(data: pd.DataFrame | pd.Series | None, name: Any) -> Labels:
    """The labels that a file gave to the codes of a column, if any."""
    return {} if data is None else data.attrs.get("value_labels", {}).get(name, {})


def find_category(
    category: Any, categories: Sequence[Any], labels: Labels | None = None
) -> int | None:
    """Find a category by its value, by its code or label, or else by its spelling."""
    twins = {**(labels or {}), **{label: code for code, label in (labels or {}).items()}}
    searches = [(category, categories)]
    if twins:
        searches += [(category, [twins.get(known, known) for known in categories])]
        searches += [(twins.get(category, category), categories)]
    for spell in (lambda v: v, lambda v: str(plain(v)), lambda v: str(plain(v)).strip().casefold()):
        for wanted, names in searches:
            matches = [at for at, name in enumerate(names) if spell(name) == spell(wanted)]
            if len(matches) == 1:
                return matches[0]
    return None


def category_code(
    category: Any, categories: Sequence[Any], what: str = "category", labels: Labels | None = None
) -> int:
    """The position of a category that the user named, as `find_category` finds it."""
    at = find_category(category, categories, labels) if np.ndim(category) == 0 else None
    if at is None:
        raise OptionError(unknown(what, category, categories))
    return at
