"""Draws of a model's parameters: (draws, k), in the layout of `Model.params`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.frames import as_frame, is_frame, numeric
from ..core.model import Model
from ..errors import DataError, ModelError, listing, warn
from ..families import Ordinal
from ..inference.bootstrap import bootstrap_params

_ROUNDING = 1e-14  # an eigenvalue of the correlations below this counts as zero
_VAGUE_DISPERSION = 0.5  # from this standard error on, log alpha is far from normal


def parameter_names(record: Model) -> list[str]:
    """Each term, as ``category:term`` in a multinomial model, then cut-points or the scale."""
    return [term if at is None else f"{at}:{term}" for at, term, _ in record.labels]


def point_estimates(record: Model) -> Array:
    assert record.estimates is not None
    return _unbiased_scale(record, record.estimates[None])[0]


def normal_draws(
    record: Model, centre: Array, count: int, rng: np.random.Generator
) -> tuple[Array, list[str]]:
    """Draw from the estimates' sampling distribution. Also return any doubts about it."""
    record.demand("simulate", "covariance")
    if record.vcov is None:
        raise ModelError(
            f"Cannot simulate: {record.title} has no covariance. Refit it so that it has standard "
            "errors, or pass your own parameter draws as draws=."
        )
    covariance = record.working_vcov
    root = _root(covariance)
    steps = rng.standard_normal((count, root.shape[1])) @ root.T
    steps = steps if record.basis is None else record.basis.restore(steps)
    family = record.family
    coefficient_steps, ancillary_steps = family.split(steps)
    ancillary = centre[len(centre) - family.n_ancillary :]
    if isinstance(family, Ordinal):  # the gaps move on the log scale, so they stay positive
        gaps = np.diff(ancillary)
        widening = gaps * np.expm1(np.diff(ancillary_steps) / gaps)
        ancillary_steps[:, 1:] = ancillary_steps[:, :1] + widening.cumsum(axis=1)
    elif _least_squares(record):  # Student's t, as in the model's own intervals
        df = record.df
        stretch = np.sqrt(df / rng.chisquare(df, (count, 1)))
        coefficient_steps *= stretch[:, :, None]
        if record.variance.trusts_model:
            ancillary_steps[:] = np.log(stretch)
    elif (
        record.family.ancillary_names == ("log_alpha",)
        and covariance[-1, -1] > _VAGUE_DISPERSION**2
    ):
        # Near the Poisson, alpha itself is about normal, cut off at 0.
        ancillary_steps[:] = np.log(np.maximum(1 + ancillary_steps, 1e-12))
    doubts, free = [], min(record.fits.n_params, len(covariance))
    if record.variance.df < free:
        doubts.append(
            f"{record.variance.df + 1:g} clusters are too few to give {free:g} parameters a "
            "covariance of full rank. Intervals that rest on few clusters are too narrow."
        )
    return centre + steps, doubts


def bootstrap_draws(record: Model, count: int, cluster: Any, rng: np.random.Generator) -> Array:
    return _unbiased_scale(record, bootstrap_params(record, draws=count, cluster=cluster, rng=rng))


def imputation_centres(records: Sequence[Model], points: Array) -> Array:
    """Spread m fits' estimates, so that their pooled draws have Rubin's total variance.

    Pooling alone gives (m - 1) / m of the variance between fits; his rule asks for (m + 1) / m.
    """
    m, family = len(records), records[0].family
    cuts = slice(points.shape[1] - family.n_ancillary, None)
    free = points.copy()
    if isinstance(family, Ordinal):
        free[:, cuts][:, 1:] = np.log(np.diff(points[:, cuts]))
    mean = free.mean(axis=0)
    free = mean + np.sqrt((m + 1) / (m - 1)) * (free - mean)
    if isinstance(family, Ordinal):
        free[:, cuts] = _from_log_gaps(free[:, cuts])
    elif records[0].family.ancillary_names == (
        "log_alpha",
    ):  # it may be near minus infinity in some fits
        free[:, -1] = points[:, -1]
    return free


def supplied_draws(record: Model, given: Any, rng: np.random.Generator) -> tuple[Array, list[str]]:
    """Check the user's draws, and bring them into the record's layout."""
    names, point, family = parameter_names(record), point_estimates(record), record.family
    edge = len(names) - family.n_ancillary
    if is_frame(given):
        given = _by_name(as_frame(given), names, edge)
    draws = np.array(numeric(given, "draws"))
    if draws.ndim == 3 and draws.shape[1:] == (len(record.columns), len(record.equations)):
        draws = draws.mT.reshape(len(draws), -1)  # MNLogit's layout
    widths = {len(names)} | (set() if isinstance(family, Ordinal) else {edge})
    if draws.ndim != 2 or draws.shape[1] not in widths or len(draws) < 2:
        raise DataError(
            f"draws must be a number, or have one row a draw and these {len(names)} columns: "
            f"{listing(names, 40)}. Its shape is {draws.shape}."
        )
    notes = []
    if draws.shape[1] < len(names):
        scales = normal_draws(record, point, len(draws), rng)[0][:, edge:]
        draws = np.column_stack([draws, scales])
        notes.append(f"{names[-1]} was not among the draws, and comes from the fit.")
    elif family.n_ancillary:
        draws[:, edge:], reading = _ancillary(record, draws[:, edge:], point[edge:])
        notes += reading
    far = np.abs(draws.mean(axis=0) - point) > 5 * draws.std(axis=0) + 1e-6 * np.abs(point)
    if far.any():
        notes.append(
            f"The draws of {listing(np.array(names)[far])} lie far from the fit's estimates. "
            f"Check that their columns are {listing(names)}."
        )
        warn(notes[-1])
    return draws, notes


def _by_name(frame: pd.DataFrame, names: list[str], edge: int) -> pd.DataFrame:
    flat = [":".join(map(str, c)) if isinstance(c, tuple) else str(c) for c in frame.columns]
    if flat == [str(j) for j in range(len(flat))]:
        return frame
    frame = frame.set_axis(flat, axis=1)
    absent = [name for name in names[:edge] if name not in flat]
    if absent:
        raise DataError(f"The draws have no column {listing(absent)}. They need {listing(names)}.")
    ancillary = [n if n in flat else n.removeprefix("log_") for n in names[edge:]]
    return frame[names[:edge] + [name for name in ancillary if name in flat]]


def _ancillary(record: Model, given: Array, point: Array) -> tuple[Array, list[str]]:
    """Read cut-points or a scale as they are, or as statsmodels keeps them if that fits better."""
    ordinal = isinstance(record.family, Ordinal)
    with np.errstate(all="ignore"):
        other = _from_log_gaps(given) if ordinal else np.log(given)
        misses = [np.abs(np.median(reading, axis=0) - point).sum() for reading in (given, other)]
    if misses[1] < misses[0] and np.isfinite(other).all():
        scale = record.family.ancillary_names[0].removeprefix("log_")
        what = "the first cut-point and the logs of the gaps" if ordinal else f"{scale} itself"
        return other, [f"The draws were read as holding {what}."]
    if ordinal and (np.diff(given) <= 0).any():
        raise DataError(
            "Some draws have cut-points out of order, which gives negative probabilities. "
            "Draw the logs of the gaps instead."
        )
    return given, []


def _from_log_gaps(free: Array) -> Array:
    return np.column_stack([free[:, 0], np.exp(free[:, 1:])]).cumsum(axis=1)


def _least_squares(record: Model) -> bool:
    return record.family.least_squares and not hasattr(record, "hierarchy")


def _residual_df(record: Model) -> float:
    df = record.nobs - record.fits.n_params + 1
    if df < 1:
        raise ModelError("Cannot simulate: the fit has no residual degrees of freedom.")
    return float(df)


def _unbiased_scale(record: Model, params: Array) -> Array:
    """Least squares divides by the residual degrees of freedom, where the record divides by N."""
    params = np.array(params)
    if _least_squares(record):
        params[:, -1] += 0.5 * np.log(record.nobs / _residual_df(record))
    return params


def _root(covariance: Array) -> Array:
    """A matrix R (k, rank) with RR' equal to the covariance, whatever the parameters' units."""
    variances = np.diag(covariance)
    if np.isfinite(covariance).all() and variances.max() > 0:
        # A parameter that a constraint fixes has a variance of rounding error, of either sign.
        scale = np.sqrt(np.abs(variances))
        scale[variances <= 0] = np.sqrt(variances.max())
        values, vectors = np.linalg.eigh((covariance + covariance.T) / 2 / np.outer(scale, scale))
        if values[0] > -1e-6:
            kept = values > _ROUNDING
            return (scale * (variances > 0))[:, None] * vectors[:, kept] * np.sqrt(values[kept])
    raise ModelError(
        "Cannot simulate: the model's covariance is not finite and positive semi-definite, so "
        "nothing can be drawn from it. Refit with another kind of standard errors, or use "
        "method='bootstrap'."
    )
