"""The columns that a formula reads, in three types: NumPy numbers, Categoricals and text."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Number
from typing import Any, Self

import numpy as np
import pandas as pd

from ..core.arrays import Indices
from ..core.frames import Labels, plain, value_labels
from ..errors import DataError, listing, unknown
from ..files.precision import as_typed

_WIDE = {"i": np.int64, "u": np.int64, "f": np.float64}


@dataclass(frozen=True, eq=False)
class Columns:
    """Some columns of a frame as arrays, with the labels of those that have any.

    `converted` names those that `standard` gave another type. `whole` holds them with every row.
    """

    values: dict[str, Any]
    n_rows: int
    labels: Mapping[str, Labels]
    converted: tuple[str, ...] = ()
    whole: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, frame: pd.DataFrame, names: Iterable[str]) -> Self:
        """Take these columns, with every row."""
        bare = pd.DataFrame(frame) if frame.attrs else frame  # each column would copy the attrs
        values, converted = {}, []
        for name in dict.fromkeys(names):
            try:
                column = bare[name]
            except KeyError:
                raise DataError(unknown("variable", name, frame.columns)) from None
            if column.ndim > 1:
                raise DataError(f"The data have several columns named {name!r}. Keep one.")
            values[name] = standard(column)
            if values[name].dtype != column.dtype:
                converted.append(name)
        labels = {name: value_labels(frame, name) for name in values} if frame.attrs else {}
        labels = {name: own for name, own in labels.items() if own}
        return cls(values, len(frame), labels, tuple(converted), values)

    def complete(self) -> np.ndarray:
        """Which rows have a value in every column."""
        missing = np.zeros(self.n_rows, dtype=bool)
        for values in self.values.values():
            missing |= is_missing(values)
        if missing.all():
            counts = {name: is_missing(values).sum() for name, values in self.values.items()}
            worst = sorted(filter(counts.get, counts), key=lambda name: -counts[name])
            cause = (
                f"every row misses one of {listing(worst)}" if worst else "the data have no rows"
            )
            raise DataError(f"No rows are left to fit: {cause}.")
        return ~missing

    def tidy(self, rows: Indices | None = None) -> Self:
        """Keep some rows, and give numbers their NumPy type."""
        values = {k: tidy(v if rows is None else v[rows]) for k, v in self.values.items()}
        n_rows = self.n_rows if rows is None else len(rows)
        return type(self)(values, n_rows, self.labels, whole=self.whole)

    def like(self, fitted: "Columns", levels: Mapping[str, tuple[Any, ...]]) -> Self:
        """Give new rows the types of the `fitted` ones, and refuse values outside their `levels`.

        A labelled variable may come as codes or as labels.
        """
        values = dict(self.values)
        for name, old in fitted.values.items():
            labels = fitted.labels.get(name, {})
            values[name] = _conform(name, values[name], old, levels.get(name), labels)
        return type(self)(values, self.n_rows, fitted.labels)


def standard(column: pd.Series) -> Any:
    """A column's array, with Arrow's dictionaries as Categoricals and fractions as NumPy's."""
    dtype = column.dtype
    if isinstance(dtype, pd.SparseDtype):
        return standard(column.sparse.to_dense())
    if dtype.kind == "f" and not isinstance(dtype, np.dtype):  # Arrow's NaN is a gap too
        return standard(pd.Series(column.to_numpy(dtype.numpy_dtype, na_value=np.nan)))
    if dtype == np.float32:
        return as_typed(column.to_numpy())
    if isinstance(dtype, np.dtype) and dtype.kind not in "mM":
        return _from_objects(column.values) if dtype.kind == "O" else column.values
    if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "ordered"):
        return column.array.__arrow_array__().to_pandas().array
    if dtype.kind == "O" and pd.api.types.is_numeric_dtype(dtype):
        return column.to_numpy(float, na_value=np.nan)
    return column.array


def tidy(values: Any) -> Any:
    """Turn any kind of numbers into 64-bit NumPy ones, whose products do not overflow."""
    kind = values.dtype.kind
    if kind == "O" and isinstance(values, np.ndarray):
        values = _numbers_if_all(values)
        kind = values.dtype.kind
    if kind not in "biuf":
        return values
    if not isinstance(values, np.ndarray):
        if values.isna().any():
            return values.to_numpy(float, na_value=np.nan)
        values = values.to_numpy(values.dtype.numpy_dtype)
    return values.astype(_WIDE.get(kind, bool), copy=False)


def is_missing(values: Any) -> np.ndarray:
    is_float = isinstance(values, np.ndarray) and values.dtype.kind == "f"
    return np.isnan(values) if is_float else np.asarray(pd.isna(values))


def factorize(values: Any, name: Any) -> tuple[Indices, tuple[Any, ...]]:
    """Code the values in use from 0, sorted or in a Categorical's order, and gaps as -1."""
    try:
        codes, levels = pd.factorize(values, sort=True)
    except TypeError as error:
        raise DataError(f"{name!r} mixes kinds of values that cannot be sorted.") from error
    found = tuple(levels.tolist())
    if values.dtype == object:
        texts = {level for level in found if isinstance(level, str)}
        if twins := [v for v in found if isinstance(v, Number) and str(plain(v)) in texts]:
            raise DataError(
                f"{name!r} holds {listing(twins, 3)} both as numbers and as text. Convert the "
                "column to one of the two."
            )
    return codes, found


def snapshot(frame: pd.DataFrame, read: Columns) -> pd.DataFrame:
    """Copy a frame lazily, with the columns that `standard` converted in their new types."""
    copy = frame.copy(deep=False)
    for name in read.converted:
        copy[name] = read.values[name]
    return copy


def complete_rows(frame: pd.DataFrame, variables: Collection[str]) -> np.ndarray:
    """Which rows have a value for each of these variables."""
    return Columns.read(frame, variables).complete()


def _from_objects(values: np.ndarray) -> Any:
    """Python objects as numbers, or as pandas' own text, which is quicker to search and code."""
    inferred = pd.Series(values, copy=False)
    return inferred.array if isinstance(inferred.dtype, pd.StringDtype) else _numbers_if_all(values)


def _numbers_if_all(values: np.ndarray) -> Any:
    """Convert Python objects that are all numbers, such as Decimals, or else missing."""
    if not all(isinstance(v, Number | np.bool_) or v is None or v is pd.NA for v in values):
        return values
    kind = pd.api.types.infer_dtype(values)
    if kind in ("boolean", "integer"):
        return pd.array(values)
    return np.where(pd.isna(values), np.nan, values).astype(float)


def _conform(name: str, new: Any, old: Any, levels: tuple[Any, ...] | None, labels: Labels) -> Any:
    is_factor, is_number = isinstance(old, pd.Categorical), old.dtype.kind in "iuf"
    if levels is None and is_number and new.dtype.kind in "biuf":
        return new
    codes, found = factorize(new, name)
    if is_factor:
        own = set(old.categories)
        found = tuple(value if value in own else labels.get(value, value) for value in found)
    elif is_number:
        code_of = {label: code for code, label in labels.items()}
        found = tuple(code_of.get(value, value) for value in found)
    known = set(found if levels is None else levels)
    if strays := [value for value in found if value not in known]:
        raise DataError(
            f"{name!r} has no level {listing(strays)} in the fitted model. "
            f"Its levels are {listing(levels or (), 40)}."
        )
    if is_factor and own.issuperset(found):
        place = {level: at for at, level in enumerate(old.categories)}
        recode = np.array([*(place[value] for value in found), -1])
        return pd.Categorical.from_codes(recode[codes], dtype=old.dtype)
    if words := [value for value in found if is_number and not isinstance(value, Number)]:
        raise DataError(
            f"Cannot build the predictors for the new rows: {name!r} was a number in the fit, "
            f"but now holds {listing(words, 3)}."
        )
    table = [*found, None] if (codes < 0).any() else found
    values = tidy(np.array(table, dtype=object))[codes]
    return values.astype(bool) if old.dtype.kind == "b" and levels else values
