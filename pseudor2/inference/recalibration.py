"""Logits of the outcome on the predicted log-odds: the calibration line and the smooth curve."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..core.arrays import Array, weigh
from ..core.coefficients import critical_value
from ..core.design import Design
from ..core.fits import Fits
from ..core.model import Model
from ..core.reasons import UNKNOWN_CLUSTERS
from ..core.sample import Sample
from ..families import Binary, get_family
from ..measures.registry import Measure
from ..models.splines import rcs
from .forecasts import View, as_binary

_POINTS = 200
_SETTLED = 0.02  # a Newton step this short is right to about its square
_KNOTS = {
    3: (0.1, 0.5, 0.9),
    4: (0.05, 0.35, 0.65, 0.95),
    5: (0.05, 0.275, 0.5, 0.725, 0.95),
}
_NO_LINE = "the predictions are constant or separate an outcome, so no line fits"
_CERTAIN = "some predictions of exactly 0 or 1 were wrong, so no line fits"


def log_odds(chance: Array) -> Array:
    chance = np.clip(chance, 1e-300, 1 - 1e-16)
    return np.log(chance / (1 - chance))


def line(fitted: Model, view: View, name: str) -> dict[str, Any]:
    """The calibration "slope", or the "intercept" with the slope held at 1, and its interval."""
    if _wrongly_certain(view.happened, view.chance):
        return {"note": _CERTAIN}
    x = log_odds(view.chance)
    found = (
        _logit(fitted, view, [x - np.median(x)]) if name == "slope" else _logit(fitted, view, [], x)
    )
    if not found.finite[0]:
        return {"note": _NO_LINE}
    estimate = found.params[0, -1]
    if fitted.lacks.get("intervals") == UNKNOWN_CLUSTERS:
        return {"estimate": estimate, "note": UNKNOWN_CLUSTERS.text}
    se = np.sqrt(found.sampling_covariance[0, -1, -1])
    reach = critical_value(0.95, fitted.variance.df) * se
    limits = {"lower": estimate - reach, "upper": estimate + reach}
    return {"estimate": estimate, "se": se, **limits, "note": ""}


def curve(fitted: Model, view: View) -> tuple[pd.DataFrame, dict[str, float]]:
    """The smooth calibration curve with its 95% band, and how far the rows lie from it.

    It is a logit on a restricted cubic spline of the log-odds. Both are empty if none fits.
    """
    weights = fitted.sample.row_weights
    x = np.clip(log_odds(view.chance), -12, 12)  # beyond that, no sample tells chances apart
    rarer = min(weights @ view.happened, weights @ ~view.happened)
    most = 5 if rarer >= 200 else 4 if rarer >= 50 else 3
    for n_knots in range(most, 1, -1):
        knots = np.unique(_quantile(x, weights, _KNOTS.get(n_knots, ())))
        if n_knots > 2 and len(knots) < n_knots:
            continue
        found = _logit(fitted, view, _spline(x, knots))
        if found.finite[0]:
            break
    else:
        return pd.DataFrame(columns=["predicted", "observed", "lower", "upper"], dtype=float), {}
    errors = np.abs(found.probability[0] - view.chance)
    predicted = np.linspace(special.expit(x.min()), special.expit(x.max()), _POINTS)
    grid = np.vstack([np.ones(_POINTS), *_spline(log_odds(predicted), knots)])
    se = np.sqrt(np.maximum((grid * (found.sampling_covariance[0] @ grid)).sum(axis=0), 0))
    if fitted.lacks.get("intervals") == UNKNOWN_CLUSTERS:
        se *= np.nan
    eta, reach = found.params[0] @ grid, critical_value(0.95, fitted.variance.df) * se
    observed, lower, upper = special.expit([eta, eta - reach, eta + reach])
    points = {"predicted": predicted, "observed": observed, "lower": lower, "upper": upper}
    return pd.DataFrame(points), {
        "mean_error": float(np.average(errors, weights=weights)),
        "error_90": float(_quantile(errors, weights, 0.9)),
        "max_error": float(errors.max()),
    }


def common_line(fits: Fits, *, slope: bool) -> Array:
    """For a batch, one slope or one shift for all the views. A slope has an intercept for each."""
    happened, chances = as_binary(fits)
    (batch, n_views, n), weights = chances.shape, fits.sample.weights
    sound: Any
    logit = type(fits.family) is Binary and fits.family.link_name == "logit"
    if logit and fits.estimates is not None:
        x, sound = fits.linear_predictor, np.ones(batch, dtype=bool)
    else:
        x, sound = log_odds(chances), ~_wrongly_certain(happened, chances).any(axis=-1)
    step = _first_step(
        weigh(happened - chances, weights),
        weigh(chances * (1 - chances), weights),
        x if slope else None,
    )
    ideal = np.eye(step.shape[1])[-1:] * slope
    reach = np.abs(step).max(axis=1, keepdims=True)
    if (reach < _SETTLED).all():
        return np.where(sound, (ideal + step)[:, -1], np.nan)
    x, y = x.reshape(batch, -1), happened.reshape(len(happened), -1).view(np.int8)
    weights = None if weights is None else np.tile(weights, n_views)
    if slope:
        own = np.broadcast_to(np.eye(n_views).repeat(n, axis=1), (batch, n_views, n_views * n))
        sample = Sample(y, Design(np.concatenate([own, x[:, None]], axis=1)), weights)
    else:
        sample = Sample(y, Design.constant(n_views * n, True), weights, x)
    start = ideal + np.where(reach < 0.5, step, 0)
    found = Fits.fit(get_family("binary"), sample, start, tol=0.02)
    return np.where(sound & found.finite, found.params[:, -1], np.nan)


def _first_step(misses: Array, spread: Array, x: Array | None) -> Array:
    """Newton's step from the ideal line, where the chances are known and need no new pass."""
    miss, mass = misses.sum(axis=-1), spread.sum(axis=-1)
    if x is None:
        return miss.sum(axis=1, keepdims=True) / mass.sum(axis=1, keepdims=True)
    centre, squares = np.vecdot(spread, x) / mass, np.vecdot(spread * x, x)
    within = (squares - mass * centre**2).sum(axis=1, keepdims=True)
    within[within < 1e-9 * squares.sum(axis=1, keepdims=True)] = np.nan
    tilt = (np.vecdot(misses, x) - miss * centre).sum(axis=1, keepdims=True) / within
    return np.hstack([miss / mass - centre * tilt, tilt])


LINES = {
    f"calibration_{name}": Measure(
        f"calibration_{name}",
        partial(common_line, slope=name == "slope"),
        f"Calibration {name} (ideally {ideal})",
        families,
        better=None,
        undefined="the predictions are constant, or separate the outcome, or are wrongly 0 or 1",
    )
    for name, ideal, families in (
        ("intercept", 0, ("binary", "ordinal")),
        ("slope", 1, ("categorical",)),
    )
}
"""Measures for validation alone, since on the fitted rows they say little."""


def _logit(fitted: Model, view: View, columns: list[Array], offset: Array | None = None) -> Fits:
    own = fitted.sample
    design = Design(np.vstack([np.ones(own.n_rows), *columns])[None])
    sample = Sample(view.happened.view(np.int8)[None], design, own.weights, sampling=own.sampling)
    if offset is not None:
        sample = replace(sample, offset=offset[None])
    return Fits.fit(get_family("binary"), sample, variance=fitted.variance)


def _spline(x: Array, knots: Array) -> list[Array]:
    return list(rcs(x, knots, _state={}).values()) if len(knots) else [x]


def _quantile(values: Array, weights: Array, shares: Any) -> Array:
    return np.quantile(values, shares, weights=weights, method="inverted_cdf")


def _wrongly_certain(happened: np.ndarray, chance: Array) -> np.ndarray:
    return (((chance <= 0) & happened) | ((chance >= 1) & ~happened)).any(axis=-1)
