"""Cubic splines that are linear beyond their outer knots, and keep their knots for new rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from formulaic.transforms import stateful_transform

from ..core.arrays import Array
from ..errors import DataError, OptionError, check_count

MOST_KNOTS = 100


@stateful_transform
def ns(
    x: Any,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    boundary_knots: Sequence[float] | None = None,
    _state: Any = None,
) -> dict[int, Array]:
    """A natural cubic spline of `df` columns, in the basis of R's ``splines::ns``.

    The inner `knots` are by default `df` - 1 evenly spaced quantiles, and the `boundary_knots`
    are the ends of the data.
    """
    from scipy.interpolate import BSpline

    x = np.asarray(x, dtype=float)
    if not _state:
        _state["knots"] = _natural_knots(x[np.isfinite(x)], df, knots, boundary_knots)
    low, *inner, high = _state["knots"]
    padded = np.array([low] * 4 + inner + [high] * 4)
    identity = np.eye(len(inner) + 4)[:, 1:]  # the first B-spline gives way to the intercept
    curvature = BSpline(padded, identity, 3)([low, high], nu=2)
    natural = np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
    spline = BSpline(padded, identity @ natural, 3)
    slopes = spline([low, high], nu=1)
    basis = spline(np.clip(x, low, high)).T
    basis += slopes.T @ [np.minimum(x - low, 0), np.maximum(x - high, 0)]
    return dict(enumerate(basis, start=1))


@stateful_transform
def rcs(x: Any, knots: int | Sequence[float] = 5, _state: Any = None) -> dict[int, Array]:
    """A restricted cubic spline in the basis of R's ``rms::rcs``, whose first column is `x`.

    `knots` is their number, or their places. See Harrell (2015), Regression Modeling Strategies.
    """
    x = np.asarray(x, dtype=float)
    if not _state:
        given: Any = knots
        if np.ndim(given) == 0:
            given = _harrell_knots(x[np.isfinite(x)], check_count("knots", given, 3, MOST_KNOTS))
        _state["knots"] = np.unique(np.asarray(given, dtype=float))
    places = _state["knots"]
    if len(places) < 3:
        raise DataError("rcs needs three distinct knots. List them, or use a factor")
    *cubes, before_last, last = np.maximum(x - places[:, None], 0) ** 3
    share = (places[-1] - places[:-2, None]) / (places[-1] - places[-2])
    bends = (cubes - share * before_last + (share - 1) * last) / (places[-1] - places[0]) ** 2
    return dict(enumerate([x, *bends], start=1))


def _natural_knots(x: Array, df: Any, knots: Any, boundary: Any) -> list[float]:
    if (df is None) == (knots is None):
        raise OptionError("ns takes either df or knots, as in ns(x, df=3)")
    low, high = (x.min(), x.max()) if boundary is None else sorted(boundary)
    if knots is None:
        shares = np.linspace(0, 1, check_count("df", df, 1, MOST_KNOTS) + 1)[1:-1]
        knots = np.quantile(x[(low <= x) & (x <= high)], shares)
        free = knots[(low < knots) & (knots < high)]
        if len(free):  # as in R, a quantile tied with an end moves a little inward
            knots = np.clip(knots, low + (free[0] - low) / 8 * (knots == low), None)
            knots = np.clip(knots, None, high - (high - free[-1]) / 8 * (knots == high))
    knots = np.sort(np.atleast_1d(knots))
    if not (low < high and ((low < knots) & (knots < high)).all()):
        raise DataError(
            f"The knots of ns must lie strictly between {low:g} and {high:g}. "
            "List such places in knots=, or use a factor"
        )
    return [low, *knots.tolist(), high]


def _harrell_knots(x: Array, n_knots: int) -> Array:
    """Evenly spaced quantiles, kept away from sparse ends and from heaps at the ends."""
    values, counts = np.unique(x, return_counts=True)
    if len(values) - 2 <= n_knots:
        return values[1:-1]
    heaped = counts >= 0.05 * len(x)
    first, last = heaped[[0, -1]] & ~heaped[1:-1].any()
    beside_heaps = values[[1, -2]][[first, last]]
    x = np.sort(x[(x > values[1] if first else True) & (x < values[-2] if last else x == x)])
    outer = 0.1 if n_knots == 3 else 0.05 if n_knots < 7 else 0.025
    n_free = n_knots - len(beside_heaps)
    knots = np.quantile(x, np.linspace(0.5 if n_free < 3 else outer, 1 - outer, n_free))
    if n_free > 1 and 5 <= len(x) < 100:
        knots[0], knots[-1] = knots[0] if first else x[4], knots[-1] if last else x[-5]
    return np.append(knots, beside_heaps)
