"""Check and code outcomes."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.family import Family
from ..core.frames import Labels, find_category, numeric, plain, value_labels
from ..errors import DataError, OptionError, listing
from .columns import factorize, standard

__all__ = ["as_series", "check_event", "check_measured", "code_categories", "plain"]

MOST_CATEGORIES = 200
_NON_EVENT = re.compile(
    r"(no|not|never|(did|does|do) not)\b.*|non[- ].+|none|false|controls?|absent", re.I
)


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

    The order is that of `categories`, of a Categorical, or else sorted. With `ordered`, it must
    be one that the user gave, or that of numbers: the categories of an unordered Categorical
    may only be in order of appearance.
    """
    name = "The outcome" if values.name is None else f"The outcome {values.name!r}"
    column, labels = standard(values), value_labels(values, values.name)
    codes, levels = factorize(column, values.name)
    found = [plain(value) for value in levels]
    if (codes < 0).any():
        raise DataError(f"{name} has {(codes < 0).sum():,} missing values. Drop those rows.")
    if len(found) > MOST_CATEGORIES:
        raise DataError(
            f"{name} has {len(found):,} distinct values, past the limit of {MOST_CATEGORIES} "
            "categories. Group them, or use family='linear'."
        )
    if categories is None and ordered and not getattr(column, "ordered", False):
        categories = _natural_order(name, found, labels)
    if categories is None:
        return codes.astype(np.int16), tuple(found)
    order = _given_order(categories)
    places = [find_category(value, order, labels) for value in found]
    if None in places:
        strays = listing(value for value, at in zip(found, places, strict=True) if at is None)
        raise DataError(
            f"{name} holds {strays}, not among the categories {listing(order)}. "
            "List them, or set them to missing."
        )
    if labels and isinstance(column, pd.Categorical):  # a code in `categories` shows as its label
        shown = dict(zip(places, found, strict=True))
        order = tuple(shown.get(at, category) for at, category in enumerate(order))
    return np.array(places, dtype=np.int16)[codes], order


def check_event(name: str, categories: Sequence[Any]) -> None:
    """Refuse a binary outcome whose order would make "control" or "No" the event."""
    first, second = (bool(_NON_EVENT.fullmatch(str(label).strip())) for label in categories)
    if second and not first:
        raise DataError(
            f"The outcome {name!r} has {categories[1]!r} second, which would make it the event. "
            f"To model {categories[0]!r}, pass categories={list(categories[::-1])!r}. To model "
            f"{categories[1]!r}, list them the other way round."
        )


def check_measured(values: Any, family: Family, name: str) -> np.ndarray:
    """Check an outcome that is an amount, a count or a duration."""
    y = numeric(values, f"values of the outcome {name!r}")
    family.check_estimable(y, name)
    family.check_outcome(y, name)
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


def _natural_order(name: str, found: list[Any], labels: Labels) -> list[Any]:
    """Sort numbers by value and labels by code. Other text has no order."""
    code_of = {label: code for code, label in labels.items()}
    if len(found) > 1 and any(isinstance(code_of.get(value, value), str) for value in found):
        raise DataError(
            f"{name} is text ({listing(found)}), which has no order of its own. List its "
            "categories from lowest to highest in categories=."
        )
    return sorted(found, key=lambda value: code_of.get(value, value))
