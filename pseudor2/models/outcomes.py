"""Check and code outcomes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.frames import Labels, find_category, numeric, plain, value_labels
from ..errors import DataError, OptionError, listing
from ..files.missing import NON_RESPONSE
from .columns import factorize, standard

__all__ = ["as_series", "check_measured", "check_scale", "code_categories", "plain"]

MOST_CATEGORIES = 200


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


def check_scale(name: str, categories: Sequence[Any], counts: np.ndarray, labels: Labels) -> None:
    """Refuse an ordinal outcome with a category that looks like a code for no answer."""
    code_of = {label: code for code, label in labels.items()}
    codes = [code_of.get(category, category) for category in categories]
    odd = {code for code in codes if NON_RESPONSE.search(labels.get(code, ""))}
    if len(codes) > 2 and all(isinstance(code, int) for code in codes):
        order = np.argsort(codes)
        odd.update(_off_scale(np.array(codes)[order], counts[order]))
    if odd:
        shown = (f"{c} ({labels[c]})" if c in labels else str(c) for c in codes if c in odd)
        raise DataError(
            f"The outcome {name!r} holds {', '.join(shown)}, which does not look like a point of "
            "its scale. If it means no answer, set it to missing. If it "
            "belongs, list all the categories in order in categories=."
        )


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


def _natural_order(name: str, found: list[Any], labels: Labels) -> list[Any]:
    """Sort numbers by value and labels by code. Other text has no order."""
    code_of = {label: code for code, label in labels.items()}
    if len(found) > 1 and any(isinstance(code_of.get(value, value), str) for value in found):
        raise DataError(
            f"{name} is text ({listing(found)}), which has no order of its own. List its "
            "categories from lowest to highest in categories=."
        )
    return sorted(found, key=lambda value: code_of.get(value, value))


def _off_scale(codes: np.ndarray, counts: np.ndarray) -> list[int]:
    """Walk outward from the run of sorted codes with most rows, until a step trebles in size."""
    gaps = np.diff(codes)
    if codes[-1] == 9 and gaps[-1] > 1 and (gaps[:-1] == 1).all():  # 9 beside a scale of 1 to 7
        return [9]
    run = np.append(0, np.cumsum(gaps >= 3 * gaps.min()))
    sizes = np.where(np.bincount(run) > 1, np.bincount(run, counts), 0)
    first, last = np.flatnonzero(run == sizes.argmax())[[0, -1]]
    off = []
    for side in (codes[first::-1], codes[last:]):
        steps = np.append(gaps[first:last].max(), np.abs(np.diff(side)))
        jumps = steps[1:] >= 3 * np.maximum.accumulate(steps)[:-1]
        off += side[1:][np.cumsum(jumps) > 0].tolist()
    return off
