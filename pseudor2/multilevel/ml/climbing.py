"""Find the maximum of the marginal likelihood, and its curvature."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...errors import ModelError
from ..layout import Layout
from .crossed import Propagated
from .marginal import MOST_SD, Marginal, everywhere, first_choice, is_tree, refine

Objective = Callable[[Array], tuple[float, Array]]
Tick = Callable[[], object]

_STEP = 1e-4
_ASTRAY = 4.0  # with rare events in small groups, Laplace's SDs can run far beyond the truth
_LEVEL = 2e-3  # a gradient, for each standard error, at which a climb ends
_ZERO = 2e-3  # a cell of L this many of its standard errors from zero is zero


class Summit(NamedTuple):
    """A maximum. ``scale @ scale.T`` is the inverse of the information there."""

    marginal: Marginal
    params: Array
    value: float
    scale: Array


def ascend(
    objective: Objective, start: Array, scale: Array, tolerance: float, most_steps: int = 300
) -> tuple[Array, float]:
    """Climb by BFGS. `scale` turns steps of about one standard error into the parameters' own."""
    from scipy.optimize import minimize

    def downhill(x: Array) -> tuple[float, Array]:
        try:
            with np.errstate(all="ignore"):
                value, gradient = objective(start + scale @ x)
        except np.linalg.LinAlgError:
            value, gradient = np.nan, x
        usable = np.isfinite(value) and np.isfinite(gradient).all()
        return (-value, -gradient @ scale) if usable else (np.inf, np.zeros(len(x)))

    origin = np.zeros(len(start))
    found = minimize(
        downhill,
        origin,
        jac=True,
        method="BFGS",
        options={"gtol": tolerance, "maxiter": most_steps},
    )
    return start + scale @ found.x, -found.fun


def bends(objective: Objective, params: Array, gradient: Array, directions: Array) -> Array:
    """The information times each of `directions` (parameters, some), by finite differences."""
    return np.transpose([gradient - objective(params + _STEP * d)[1] for d in directions.T]) / _STEP


def rescale(scale: Array, information: Array, floor: float = 1e-6) -> Array:
    """Make a `scale` exact, given the information in its units. Flat directions get the `floor`."""
    values, vectors = np.linalg.eigh((information + information.T) / 2)
    return scale @ vectors / np.sqrt(np.maximum(np.abs(values), floor))


def ticking(objective: Objective, tick: Tick) -> Objective:
    def counted(params: Array) -> tuple[float, Array]:
        tick()
        return objective(params)

    return counted


def climb(layout: Layout, pooled: Array, points: int | None, tick: Tick) -> Summit:
    """Climb from the `pooled` fit. Without `points`, use as many as the likelihood needs."""
    rough = Marginal(layout)
    beta, ancillary = pooled[: rough.p], pooled[rough.p :]
    size = 0.6 * layout.outcome.residual_sd(ancillary)
    start = rough.join(beta, [size * np.eye(f.q) for f in layout.factors], ancillary)
    try:
        summit = _finish(rough, *_choose(rough, start, points, tick), points is None, tick)
    except np.linalg.LinAlgError:
        summit = None
    if summit is None:
        raise ModelError(
            "The likelihood's maximum was not reached, as when the group effects predict the "
            "outcome all but exactly. Let fewer terms vary, or use method='bayes'."
        )
    return summit


def _choose(
    rough: Marginal, start: Array, points: int | None, tick: Tick
) -> tuple[Marginal, Array, float]:
    """The way to integrate, where to go on from, and a constant that its values lack."""
    layout, laplace = rough.layout, ticking(rough, tick)
    params = ascend(laplace, start, standard_units(rough, start), 1.0, most_steps=12)[0]
    if points == 1 or layout.outcome.normal:
        return rough, params, 0.0
    if points is not None and is_tree(layout):
        return Marginal(layout, everywhere(layout, points)), params, 0.0
    if points is None and (exact := first_choice(layout, params)) is not None:
        return exact, params, 0.0
    params = ascend(laplace, params, standard_units(rough, params), 0.1, most_steps=12)[0]
    if np.abs(params[rough.k :]).max() > _ASTRAY:
        return Propagated(layout, start, points), start, 0.0
    propagated = Propagated(layout, params, points)
    error = None if points else propagated.laplace_error(params, standard_units(rough, params))
    return (propagated, params, 0.0) if error is None else (rough, params, error)


def _finish(
    rough: Marginal, marginal: Marginal, params: Array, lift: float, adapt: bool, tick: Tick
) -> Summit | None:
    limit = np.inf if rough.layout.outcome.normal else MOST_SD / 2
    saddle = -np.inf
    for _ in range(10):
        objective, scale = ticking(marginal, tick), standard_units(rough, params)
        params = ascend(objective, params, scale, _LEVEL)[0]
        if isinstance(marginal, Propagated) and marginal.recentre(params, scale):
            continue
        if adapt and (finer := refine(marginal, params)) is not marginal:
            marginal = finer
            continue
        value, gradient = objective(params)
        information = scale.T @ bends(objective, params, gradient, scale)
        if not np.isfinite(information + value).all() or np.abs(params[rough.k :]).max() > limit:
            break
        values, vectors = np.linalg.eigh((information + information.T) / 2)
        # A saddle, as at an SD of zero when a larger one fits better, unless leaving it was no use.
        if values[0] < -1e-3 and value > saddle + 1e-3:
            params, saddle = params + scale @ vectors[:, 0], value
            continue
        exact, units = rescale(scale, information), np.diag(scale)
        top = _polish(objective, params, gradient, exact)
        # Beside an SD of zero a correlation is all but free, and Newton's steps fly off its ridge.
        singular = (np.abs(params) < 0.2 * units)[rough.diagonal].any()
        if top is None and singular and np.abs(gradient @ scale).max() < 2 * _LEVEL:
            top = params, value
        if top is not None:
            params, cells = top[0], slice(rough.k, None)
            params[cells] *= np.abs(params[cells]) > _ZERO * units[cells]
            return Summit(marginal, params, top[1] + lift, exact)
        params = params + exact @ (exact.T @ gradient).clip(-1, 1)
    return None


def _polish(
    objective: Objective, params: Array, gradient: Array, scale: Array
) -> tuple[Array, float] | None:
    """The maximum and its value by Newton's method, which is slow only at a singular fit."""
    for _ in range(30):
        step = scale.T @ gradient
        params = params + scale @ step / np.maximum(np.linalg.norm(step), 1)
        value, gradient = objective(params)
        if not np.isfinite(value):
            break
        if step @ step < 1e-8:
            return params, value
    return None


def standard_units(marginal: Marginal, params: Array) -> Array:
    """A rough `scale`, from the curvature at the modes."""
    layout, at = marginal.layout, marginal.modes(params)
    factors, Ls, weight = at.curvature.factors, at.curvature.Ls, at.curve.weight
    weighted = layout.X * weight
    cross = [np.tensordot(L.T, f.project(weighted), 1) for f, L in zip(factors, Ls, strict=True)]
    information = weighted @ layout.X.T
    for own, solved in zip(cross, at.curvature.solve(cross), strict=True):
        information -= np.tensordot(own, solved, ([0, 2], [0, 2]))
    errors = [layout.outcome.start()[1]]
    for factor, L in zip(layout.factors, marginal.split(params).Ls, strict=True):
        noise = factor.n_groups / (factor.Z**2 @ weight)
        errors.append(
            np.sqrt((np.vecdot(L, L) + noise) / factor.n_groups)[np.tril_indices(len(L))[0]]
        )
    return _block_scale(information, np.concatenate(errors))


def _block_scale(information: Array, errors: Array) -> Array:
    values, vectors = np.linalg.eigh(information)
    p = len(values)
    scale = np.diag(np.append(np.ones(p), errors))
    scale[:p, :p] = vectors / np.sqrt(np.maximum(values, 1e-15 * values.max(initial=0)))
    return scale
