"""Check the numbers that come one to a row, and tell what weights mean."""

from typing import Any

import numpy as np

from ..errors import DataError, OptionError
from .arrays import Array
from .frames import numeric

WEIGHT_TYPES = ("frequency", "sampling")


def weight_type_of(weights: Array, declared: str | None = None) -> str:
    """Fractions cannot be counts. Whole numbers can be either, so their meaning must be said."""
    if declared is not None:
        return declared
    if not is_whole(weights):
        return "sampling"
    if weights.max() <= 1:  # both meanings give the same model
        return "frequency"
    raise OptionError(
        f"The weights are whole numbers (up to {weights.max():,.0f}), which can mean two things. "
        "Pass weight_type='frequency' if each row stands for that many observations, or "
        "weight_type='sampling' if they are survey weights."
    )


def check_declared(declared: str | None, found: str | None) -> None:
    """Refuse a `weight_type` for a fit that has no weights, which were probably forgotten."""
    if declared is not None and found is None:
        raise OptionError(
            f"weight_type={declared!r} says what the weights mean, but there are none. Give the "
            "weights, or leave weight_type out."
        )


def check_weights(weights: Any, n_rows: int, what: str = "weights") -> Array:
    weights = one_a_row(weights, n_rows, what)
    if (weights < 0).any():
        raise DataError(
            f"The {what} hold {(weights < 0).sum():,} negative values (as low as "
            f"{weights.min():g}). Recode or drop those rows."
        )
    if not weights.any():
        raise DataError(f"The {what} are all zero, so no rows are left.")
    return weights


def one_a_row(values: Any, n_rows: int, what: str) -> Array:
    """Check that there is a finite number for each row, and copy them."""
    array = np.array(numeric(values, what)).squeeze()
    if array.shape != (n_rows,) and (n_rows, array.size) != (1, 1):
        raise DataError(
            f"The {what} have {array.size:,} values, but there are {n_rows:,} rows. "
            "Give one value a row."
        )
    return array.reshape(n_rows)


def is_whole(values: Array, tolerance: Array | float = 1e-6) -> bool:
    nearest = np.rint(values)
    return bool((np.abs(values - nearest) <= tolerance * (nearest != 0)).all())
