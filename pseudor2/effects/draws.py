"""Draws of a model's parameters: (draws, k), in the layout of `Model.params`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..core.arrays import Array
from ..core.escapes import harmless, onward
from ..core.fits import Fits
from ..core.frames import as_frame, is_frame, numeric
from ..core.model import Model
from ..errors import DataError, ModelError, listing, warn
from ..inference.bootstrap import bootstrap_params
from .coding import is_bayesian
from .unequal import UnequalErrors

_ROUNDING = 1e-14  # an eigenvalue of the correlations below this counts as zero
_VAGUE_PREDICTOR = 2.0  # an error from which the likelihood may be far from normal
_WALL = 5.0  # how many times a normal's loss of likelihood, two errors out, marks a wall
_VAGUE_SCALE = 0.5  # from this spread on, the log of a scale is far from normal


def parameter_names(model: Model) -> list[str]:
    """Each term, as ``category:term`` in a multinomial model, then cut-points or the scale."""
    bare = (None, "mean") if isinstance(model.family, UnequalErrors) else (None,)
    return [term if at in bare else f"{at}:{term}" for at, term, _ in model.labels]


def point_estimates(model: Model) -> Array:
    assert model.estimates is not None
    return _unbiased_scale(model, model.estimates[None])[0] + onward(model)


def check_covariance(model: Model, purpose: str) -> None:
    if (why := model.lacks.get("covariance")) and why.code == "penalised":
        raise ModelError(f"Cannot {purpose}: {why}. Fit it without the penalty, or use pr.fit.")
    model.demand(purpose, "covariance")
    if model.basis is None:
        raise ModelError(f"Cannot {purpose}: {model.title} has no covariance.")
    if not np.min(model.df) >= 1:
        raise ModelError(f"Cannot {purpose}: its variance has no degrees of freedom left.")


def normal_draws(model: Model, centre: Array, count: int, rng: np.random.Generator) -> Array:
    """Draw from the estimates' sampling distribution.

    That is Student's t wherever the model's own intervals are.
    """
    check_covariance(model, "simulate")
    assert model.basis is not None
    root, df = model.basis.restore(_root(model.working_vcov).T), model.df
    if np.ndim(df):
        # Each parameter, from the best known down, adds one independent part with its own df.
        order = np.argsort(-df, kind="stable")
        root = np.linalg.qr(root[:, order]).R[:, np.argsort(order)]
        df = np.minimum(df[order][: len(root)], 1e6)
    normal, stretch = rng.standard_normal((count, len(root))), np.ones((count, 1))
    if np.ndim(df):
        stretch = np.sqrt(df / special.chdtri(df, rng.random((count, 1))))
    elif np.isfinite(df):
        stretch = np.sqrt(df / rng.chisquare(df, (count, 1)))
    if "two_part" in model.kinds and not np.ndim(df):
        normal = _within_reach(model, normal, root)
    steps, ancillary = (normal * stretch) @ root, model.family.ancillary
    if _least_squares(model) and model.variance.trusts_model:
        ancillary(steps)[:] = np.log(stretch)  # a scaled inverse χ² for the errors' variance
    return _stepped(model, centre[None], steps)


def _within_reach(model: Model, normal: Array, root: Array) -> Array:
    """Shorten each side of an axis on which the likelihood falls far faster than a normal's.

    A nearly separated zero part has huge errors, as it is flat on one side. On the other it meets
    a wall. This is Geweke's (1989) split normal, on the principal axes of the working parameters.
    """
    fits, chain = model.fits, model.family.chain(model.fits.sample)
    assert model.basis is not None
    turn, sizes, axes = np.linalg.svd(model.basis.reduce(root), full_matrices=False)
    turned, information = normal @ turn, np.linalg.pinv(fits.covariance[0], hermitian=True)
    for own, axis in zip(turned.T, sizes[:, None] * axes, strict=True):
        if np.abs(chain.times(axis[None])).max() > _VAGUE_PREDICTOR:
            loss = _WALL * 2 * axis @ information @ axis
            up, down = (_reach(fits, side * axis, loss) for side in (2, -2))
            own *= np.where(own > 0, up, down)
    return turned @ turn.T


def _reach(fits: Fits, step: Array, loss: float) -> float:
    """The share of a step that costs no more than so much log-likelihood."""
    for share in 0.7 ** np.arange(20):
        if harmless(fits, share * step, loss)[0]:
            break
    return share


def _stepped(model: Model, params: Array, steps: Array) -> Array:
    family, moved = model.family, params + steps
    if family.n_ancillary:
        own = family.ancillary(params)
        family.ancillary(moved)[:] = family.stepped(own[0], family.ancillary(steps))
    return moved


def bootstrap_draws(model: Model, count: int, cluster: Any, rng: np.random.Generator) -> Array:
    return _unbiased_scale(model, bootstrap_params(model, draws=count, cluster=cluster, rng=rng))


def imputation_centres(models: Sequence[Model], points: Array) -> Array:
    """Spread m fits' estimates, so that their pooled draws have Rubin's total variance.

    Pooling alone gives (m - 1) / m of the variance between fits; his rule asks for (m + 1) / m.
    """
    m, first = len(models), models[0]
    gaps = points - points.mean(axis=0)
    scales = np.array([label.kind == "scale" for label in first.labels])
    gaps[:, scales & (gaps.std(axis=0) > _VAGUE_SCALE)] = 0  # it may be near minus infinity
    for model in models:
        gaps[:, [] if model.infinite is None else model.infinite] = 0
    steps = (np.sqrt((m + 1) / (m - 1)) - 1) * gaps
    return np.vstack([_stepped(first, points[[i]], steps[[i]]) for i in range(m)])


def supplied_draws(model: Model, given: Any, rng: np.random.Generator) -> tuple[Array, list[str]]:
    """Check the user's draws, and bring them into the model's layout."""
    names, point, family = parameter_names(model), point_estimates(model), model.family
    edge = len(names) - family.n_ancillary
    if is_frame(given):
        given = _by_name(as_frame(given), names, edge)
    draws = np.array(numeric(given, "draws"))
    if draws.ndim == 3 and draws.shape[1:] == (len(model.columns), len(model.equations)):
        draws = draws.mT.reshape(len(draws), -1)  # MNLogit's layout
    widths = {len(names)} | (set() if _has_cuts(model) else {edge})
    if draws.ndim != 2 or draws.shape[1] not in widths or len(draws) < 2:
        raise DataError(
            f"draws must be a number, or have one row a draw and these {len(names)} columns: "
            f"{listing(names, 40)}. Its shape is {draws.shape}."
        )
    notes = []
    if draws.shape[1] < len(names):
        scales = normal_draws(model, point, len(draws), rng)[:, edge:]
        draws = np.column_stack([draws, scales])
        notes.append(f"{names[-1]} was not among the draws, and comes from the fit.")
    elif family.n_ancillary:
        draws[:, edge:], reading = _ancillary(model, draws[:, edge:], point[edge:])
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


def _ancillary(model: Model, given: Array, point: Array) -> tuple[Array, list[str]]:
    """Read cut-points or a scale as they are, or as statsmodels keeps them if that fits better."""
    ordinal = _has_cuts(model)
    with np.errstate(all="ignore"):
        other = _from_log_gaps(given) if ordinal else np.log(given)
        misses = [np.abs(np.median(reading, axis=0) - point).sum() for reading in (given, other)]
    if misses[1] < misses[0] and np.isfinite(other).all():
        scale = model.labels[-1].term.removeprefix("log_")
        what = "the first cut-point and the logs of the gaps" if ordinal else f"{scale} itself"
        return other, [f"The draws were read as holding {what}."]
    if ordinal and (np.diff(given) <= 0).any() and _negative_chances(model, given):
        raise DataError(
            "Some draws have cut-points out of order, which gives negative probabilities. "
            "Draw the logs of the gaps instead."
        )
    return given, []


def _negative_chances(model: Model, cuts: Array) -> bool:
    eta = np.zeros((len(cuts), model.family.n_equations, 1))
    return bool((model.family.mean(eta, cuts) < 0).any())


def _from_log_gaps(free: Array) -> Array:
    return np.column_stack([free[:, 0], np.exp(free[:, 1:])]).cumsum(axis=1)


def _has_cuts(model: Model) -> bool:
    return any(label.kind == "cut" for label in model.labels)


def _least_squares(model: Model) -> bool:
    return model.family.least_squares and not ("multilevel" in model.kinds or is_bayesian(model))


def _unbiased_scale(model: Model, params: Array) -> Array:
    """Least squares divides by the residual degrees of freedom, not by N."""
    params = np.array(params)
    if _least_squares(model):
        params[:, -1] += 0.5 * np.log(model.nobs / max(model.nobs - model.fits.n_params + 1, 1))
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
