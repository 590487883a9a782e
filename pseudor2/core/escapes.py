"""Where a separated fit can go at no loss of likelihood, and what that leaves of a prediction."""

from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Any, cast
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import orth

from ..errors import warn
from .arrays import Array
from .fits import Fits
from .gaps import Predict
from .information import dense
from .limits import uncertain_rows
from .separation import ways_to_infinity
from .solver import accumulate

if TYPE_CHECKING:
    from .model import Model

_REACHES = np.array([2.0, 8.0, 32.0, 128.0])  # how far a probe moves a linear predictor
_FAR = (1000.0, 40.0)  # how far the separated margins are sent, if rounding allows
_FURTHER = 100
_MOST_PROBES = 32
_NO_LOSS = 1e-5
_MOVED = 0.01  # a change in a prediction that no rounding explains
_WAYS: WeakKeyDictionary[Fits, tuple[Array, Array]] = WeakKeyDictionary()


def cure(model: "Model") -> str:
    """What would make a separated model's estimates finite."""
    if model.fits.takes_firth and "multilevel" not in model.kinds:
        return "Merge the separated levels, or fit with penalty='firth'."
    return "Merge the separated levels."


def is_separated(model: "Model") -> bool:
    return model.infinite is not None and bool(model.infinite.any())


def onward(model: "Model") -> Array:
    """A step (k,) from where the solver stopped to all but the limit of separation."""
    return _ways(model)[0]


def escapes(model: "Model") -> Array:
    """Further long steps (some, k) that separation allows, since they lose no likelihood."""
    return _ways(model)[1]


def _ways(model: "Model") -> tuple[Array, Array]:
    if not is_separated(model):
        return np.zeros(len(model.labels)), np.empty((0, len(model.labels)))
    if model.fits not in _WAYS:
        rays = _free_rays(model)
        steps = _through_cone(model.fits, rays)
        steps = _by_trial(model.fits, rays) if steps is None else steps
        assert model.basis is not None
        steps = model.basis.restore(steps)
        _WAYS[model.fits] = steps[0], steps[1:]
    return _WAYS[model.fits]


def _free_rays(model: "Model") -> Array:
    """For each infinite estimate, a direction of the working parameters that is free."""
    fits, family, basis = model.fits, model.family, model.basis
    assert basis is not None and model.infinite is not None
    weights = uncertain_rows(fits)
    information = accumulate(family, replace(fits.sample, weights=weights), fits.params).information
    # The inverse has the free directions pinned, so what it fails to undo is free.
    rays = basis.reduce(np.eye(len(model.labels))[model.infinite])
    return rays - rays @ dense(information)[0] @ fits.covariance[0]


def harmless(fits: Fits, steps: Array, loss: float = _NO_LOSS) -> np.ndarray:
    """Which steps in the working parameters cost less than so much log-likelihood."""
    with np.errstate(all="ignore"):
        return Fits(fits.family, fits.sample, fits.params + steps).loglik > fits.loglik - loss


def _through_cone(fits: Fits, rays: Array) -> Array | None:
    """The onward step and then the escapes, for a family whose margins are linear."""
    free = orth((rays / (np.linalg.norm(rays, axis=1, keepdims=True) + 1e-300)).T, 1e-6).T
    if (ways := ways_to_infinity(fits, free, _MOST_PROBES)) is None:
        return None
    inner, edges = ways
    for reach in _FAR:
        if harmless(fits, reach * np.vstack([inner, inner + _FURTHER * edges])).all():
            return reach * np.vstack([inner, _FURTHER * edges])
    return None


def _by_trial(fits: Fits, rays: Array) -> Array:
    """The same for any other family: each ray, as far as it loses nothing."""
    family, steps = fits.family, []
    for ray in (*rays, *-rays):
        moves = np.append(family.chain(fits.sample).times(ray[None]), family.ancillary(ray[None]))
        tries = np.outer(_REACHES / max(np.abs(moves).max(), 1e-300), ray)
        if (free := harmless(fits, tries))[0]:
            steps.append((tries[free][-1], free.all()))
    found = np.array([step for step, _ in steps]).reshape(len(steps), rays.shape[1])
    endless, ahead = np.array([whole for _, whole in steps], dtype=bool), 0 * rays[0]
    if "two_part" in family.kinds:  # the zero part reaches its limit before any count runs away
        counts = family.chain(fits.sample).times(found)[:, 0]
        gates = endless & (np.abs(counts).max(axis=1) < 1e-6)
        ahead = _FAR[0] / _REACHES[-1] * found[gates].sum(axis=0)  # opposite steps cancel
        further = np.where(gates[:, None], _FURTHER * gates.sum(), 1) * found
        if harmless(fits, np.vstack([ahead, ahead + further])).all():
            found = further
        else:
            ahead *= 0
    if len(found) > _MOST_PROBES:  # any sum of endless steps is allowed, and any mean of the rest
        mixes = np.random.default_rng(0).random((_MOST_PROBES, len(found))) ** 2
        found = mixes / np.where(endless, 1, max((~endless).sum(), 1)) @ found
    return np.vstack([ahead, found])


def at_the_limit(predict: Predict) -> Predict:
    """Make a separated model's `predict` give new rows their limits, or NaN if they have none."""

    @wraps(predict)
    def limiting(model: "Model", data: Any = None, *, params: Any = None, **options: Any) -> Any:
        found = predict(model, data, params=params, **options)
        if data is None or params is not None or not is_separated(model):
            return found
        point, lost = np.asarray(model.estimates) + onward(model), np.zeros(found.shape, dtype=bool)
        with np.errstate(all="ignore"):
            limit = predict(model, data, params=point, **options).to_numpy()
            for step in escapes(model):
                further = predict(model, data, params=point + step, **options)
                lost |= ~np.isclose(further, limit, _MOVED, _MOVED)
        lost |= ~np.isfinite(limit)
        if lost.any():
            rows = lost.reshape(len(lost), -1).any(axis=1).sum()
            warn(
                f"Separation leaves {rows:,} of the {len(lost):,} new rows with a prediction that "
                f"is infinite or undetermined, so it is NaN. {cure(model)}"
            )
        settled = np.isclose(found, limit, 1e-6, 1e-6)  # there the long step only adds rounding
        return found.where(settled, limit).mask(lost)

    return cast(Predict, limiting)
