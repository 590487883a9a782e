"""Confidence limits for Shapley values and their shares, from how resamples move the values."""

from collections.abc import Callable

import numpy as np

from ..core.arrays import Array, Mask
from ..core.coefficients import critical_value
from ..errors import ModelError

_WIDEST = (-1.0, 2.0)  # a share whose limit lies beyond has none
_HALVINGS = 22


def limits(
    general: Array, moves: Array, level: float, df: float, monotone: bool
) -> dict[str, Array]:
    """The limits (equations, players), given the moves (draws, equations, players).

    A share is a ratio, whose resamples mislead when the whole gain is small. So its interval holds
    each s for which that of (value - s × the sum of the values) holds 0, as in Fieller's method.
    A `monotone` measure cannot fall when a term enters.
    """
    failed = np.isnan(moves[:, np.isfinite(general)]).any(axis=1)
    if failed.mean() > 0.02:
        raise ModelError(
            f"{failed.sum():,} of {len(moves):,} resamples could not be fitted, so there are too "
            "few rows for intervals. Leave out ci, or use fewer terms."
        )
    resampled, bias = general + moves[~failed], moves[~failed].mean(axis=0)
    totals, widening = (
        resampled.sum(axis=-1, keepdims=True),
        critical_value(level, df) / critical_value(level),
    )
    tails = [0.5 - level / 2, 0.5, 0.5 + level / 2]

    def around(share: Array) -> tuple[Array, Array]:
        """Percentile limits for (value - share × sum), moved against each value's bias.

        Noise alone gives every term some gain, once in the sample and twice in a resample. So the
        limit on the side of 0 moves by twice the bias. The other moves by it once, because the
        resamples of a gain that came out near 0 vary too little.
        """
        low, middle, high = np.quantile(resampled - share * totals, tails, 0, method="weibull")
        parts = (np.eye(share.shape[-1]) - share[..., None]) * bias[:, None]
        low = middle + widening * (low - middle) - np.maximum(parts, 2 * parts).sum(axis=-1)
        high = middle + widening * (high - middle) - np.minimum(parts, 2 * parts).sum(axis=-1)
        return low, high

    low, high = around(np.zeros(general.shape))
    share, (least, most) = shares(general), (0.0, 1.0) if monotone else _WIDEST
    lower = _edge(lambda s: around(s)[0] <= 0, share, least)
    upper = _edge(lambda s: around(s)[1] >= 0, share, most)
    return {
        "lower": lower if monotone else np.where(lower <= least, -np.inf, lower),
        "upper": upper if monotone else np.where(upper >= most, np.inf, upper),
        "general_lower": np.minimum(low.clip(0 if monotone else -np.inf), general),
        "general_upper": np.maximum(high, general),
    }


def shares(general: Array) -> Array:
    """Each value over their sum; NaN where the terms together gain nothing."""
    total = general.sum(axis=-1, keepdims=True)
    return general / np.where(total > 1e-12, total, np.nan)


def _edge(accepts: Callable[[Array], Mask], inside: Array, bound: float) -> Array:
    """Bisect for the last accepted value on the way from `inside` to the `bound`."""
    outside = np.where(np.isnan(inside), np.nan, bound)
    inside = np.where(accepts(outside), outside, inside)
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        accepted = accepts(middle)
        inside, outside = np.where(accepted, middle, inside), np.where(accepted, outside, middle)
    return inside
