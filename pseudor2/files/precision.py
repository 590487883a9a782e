"""Numbers that are stored in less precision than they were typed in."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

WHOLE = 2**53
"""From here on, a float cannot tell neighbouring whole numbers apart."""

_BLOCK = 2**14
# By sign and exponent: the finest power of ten whose steps a single-precision float can tell apart.
_SCALES = np.tile(10.0 ** np.floor((150 - np.arange(256)) * np.log10(2)).clip(0, 22), 2)


def as_typed(singles: np.ndarray) -> np.ndarray:
    """Widen single-precision floats, such as Stata's, to the decimals that they stand for.

    Plain widening turns 0.1 into 0.10000000149, which is above 0.1. A value that is no short
    decimal is widened plainly.
    """
    wide = singles.astype(float)
    for start in range(0, len(wide), _BLOCK):
        stored, values = singles[start : start + _BLOCK], wide[start : start + _BLOCK]
        scales = _SCALES.take(stored.view(np.uint32) >> 23)
        short = np.rint(values * scales) / scales
        values[:] = np.where(short.astype(np.float32) == stored, short, values)
    return wide


def keep_whole(floats: np.ndarray, exact: Callable[[], list[Any]]) -> Any:
    """Integers that their gaps turned into floats, or the `exact` ones if digits were lost."""
    return pd.array(exact()) if (np.abs(floats) >= WHOLE).any() else floats
