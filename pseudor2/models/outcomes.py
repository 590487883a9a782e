"""Check and code outcomes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.frames import numeric
from ..errors import DataError, OptionError, listing

MOST_CATEGORIES = 200


def plain(value: Any) -> Any:
    """A category as a Python value, with 1.0 as 1."""
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def as_series(values: Any, what: str = "outcomes") -> pd.Series:
    """Accept a series of any library, a list, or an array or frame of one column."""
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        return values.iloc[:, 0]
    if isinstance(values, pd.Series | pd.Categorical):
        return pd.Series(values)
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    array = array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array
    if array.ndim != 1:
        raise DataError(f"The {what} must be one value a row, not an array of shape {array.shape}.")
    return pd.Series(array, name=getattr(values, "name", None) or None).infer_objects()


def code_categories(
    values: pd.Series, categories: Sequence[Any] | None = None, *, ordered: bool = False
) -> tuple[np.ndarray, tuple[Any, ...]]:
    """Code a categorical outcome from 0.

    The order is that of `categories`, of a Categorical, or else sorted. With `ordered`, text is
    refused unless its order was given.
    """
    name = "The outcome" if values.name is None else f"The outcome {values.name!r}"
    try:
        codes, uniques = pd.factorize(values, sort=categories is None)
    except TypeError as error:
        raise DataError(f"{name} mixes kinds of values that cannot be sorted.") from error
    found = [plain(value) for value in uniques]
    if (codes < 0).any():
        raise DataError(f"{name} has {(codes < 0).sum():,} missing values. Drop those rows.")
    if len(found) > MOST_CATEGORIES:
        raise DataError(
            f"{name} has {len(found):,} distinct values, past the limit of {MOST_CATEGORIES} "
            "categories. Group them, or use family='linear'."
        )
    if categories is not None:
        order = _given_order(categories)
        places = np.array([_place(value, order) for value in found], dtype=np.int16)
        if (places < 0).any():
            strays = listing(value for value, at in zip(found, places, strict=True) if at < 0)
            raise DataError(f"{name} holds {strays}, not among the categories {listing(order)}.")
        return places[codes], order
    declared = isinstance(values.dtype, pd.CategoricalDtype) and (
        values.cat.ordered or not values.cat.categories.is_monotonic_increasing
    )
    if ordered and not declared and len(found) > 1 and any(isinstance(v, str) for v in found):
        raise DataError(
            f"{name} is text ({listing(found)}), which has no order of its own. List its "
            "categories from lowest to highest in categories= (--categories in the CLI)."
        )
    return codes.astype(np.int16), tuple(found)


def check_measured(values: Any, family: str, name: str) -> np.ndarray:
    """Check an outcome that is an amount, a count or a duration."""
    y = numeric(values, f"values of the outcome {name!r}")
    if family in ("poisson", "negative_binomial") and ((y < 0) | (y != np.rint(y))).any():
        raise DataError(f"A {family} outcome must be whole counts from 0; {name!r} is not.")
    if family == "weibull" and (y <= 0).any():
        raise DataError(f"Durations must be above 0, but {name!r} has {y.min():g}. Drop or recode.")
    if len(y) and y.min() == y.max():
        raise DataError(f"The outcome {name!r} is {y[0]:g} in every row: nothing to explain.")
    return y


def _given_order(categories: Sequence[Any]) -> tuple[Any, ...]:
    if isinstance(categories, str | set) or not np.iterable(categories):
        raise OptionError(f"categories must be a list in order, not {categories!r}.")
    order = tuple(plain(category) for category in categories)
    if len(set(order)) < len(order):
        raise OptionError(f"categories names a category twice: {listing(order)}.")
    return order


def _place(value: Any, order: tuple[Any, ...]) -> int:
    """Match by value, then by spelling, since the CLI and statsmodels give labels as text."""
    for spell in (lambda v: v, str, lambda v: str(v).strip().casefold()):
        spelled = [spell(category) for category in order]
        if spelled.count(spell(value)) == 1:
            return spelled.index(spell(value))
    return -1
