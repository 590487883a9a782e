"""Other parameters that fit the data as well as the estimates do.

Collinear columns and separation both leave directions in which the likelihood is flat. A quantity
that changes along one of them is not determined by the data.
"""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import orth

from ..core.arrays import Array
from ..core.fits import Fits
from ..core.information import dense
from ..core.limits import uncertain_rows
from ..core.model import Model
from ..core.separation import ways_to_infinity
from ..core.solver import accumulate
from ..errors import ModelError, listing

_REACHES = np.array([2.0, 8.0, 32.0, 128.0])  # how far a probe moves a linear predictor
_FAR = (1000.0, 40.0)  # how far the separated margins are sent, if rounding allows
_FURTHER = 100
_MOST_PROBES = 32
_NO_LOSS = 1e-5
_WAYS: WeakKeyDictionary[Fits, tuple[Array, Array]] = WeakKeyDictionary()

UNDETERMINED = (
    "Separation leaves some results undetermined, and they are missing: they depend on how fast "
    "the infinite estimates grow."
)

AT_LIMIT = (
    "‡ Separation makes a probability or a mean exactly 0 or 1 here, as it is in the sample. The "
    "draws cannot show its uncertainty, so there is no interval."
)


def cure(model: Model) -> str:
    """What would make a separated model's estimates finite."""
    if model.fits.takes_firth and "multilevel" not in model.kinds:
        return "Merge the separated levels, or fit with penalty='firth'."
    return "Merge the separated levels."


def is_separated(model: Model) -> bool:
    return model.infinite is not None and bool(model.infinite.any())


def ties(model: Model, size: int) -> tuple[Array, tuple[str, ...]]:
    """For each collinear column, a step (columns, size) that changes no fitted row, and its name.

    `size` counts the parameters and the extras. Absorbed effects make up for a step through the
    first extras after the offset's; see `Absorbed`.
    """
    steps, names = own_ties(model)
    k = len(model.labels)
    extras = np.eye(len(steps), size - k, int(model.sample.offset is not None))
    return np.hstack([steps, extras if model.sample.absorbed else 0 * extras]), names


def own_ties(model: Model) -> tuple[Array, tuple[str, ...]]:
    """The parameters' part of `ties`."""
    basis, k = model.basis, len(model.labels)
    if basis is None or not basis.aliased.any():
        return np.empty((0, k)), ()
    aliased, sample = np.flatnonzero(basis.aliased), model.sample
    steps = np.equal.outer(aliased, np.arange(k)).astype(float)
    some = sample.rows(slice(None, None, max(sample.n_rows // 1000, 1)))
    sizes = np.abs(model.family.chain(some).times(steps)).max(axis=(1, 2))
    steps /= np.where(sizes > 0, sizes, 1)[:, None]
    return steps - basis.restore(basis.reduce(steps)), tuple(model.labels[j].term for j in aliased)


def onward(model: Model) -> Array:
    """A step (k,) from where the solver stopped to all but the limit of separation."""
    return _ways(model)[0]


def escapes(model: Model) -> Array:
    """Further long steps (some, k) that separation allows, since they lose no likelihood."""
    return _ways(model)[1]


def _ways(model: Model) -> tuple[Array, Array]:
    if not is_separated(model):
        return np.zeros(len(model.labels)), np.empty((0, len(model.labels)))
    if model.fits not in _WAYS:
        rays = _free_rays(model)
        steps = _through_cone(model.fits, rays)
        steps = np.vstack([0 * rays[0], _by_trial(model.fits, rays)]) if steps is None else steps
        assert model.basis is not None
        steps = model.basis.restore(steps)
        _WAYS[model.fits] = steps[0], steps[1:]
    return _WAYS[model.fits]


def _free_rays(model: Model) -> Array:
    """For each infinite estimate, a direction of the working parameters that is free."""
    fits, family, basis = model.fits, model.family, model.basis
    assert basis is not None and model.infinite is not None
    weights = uncertain_rows(fits)
    information = accumulate(family, replace(fits.sample, weights=weights), fits.params).information
    # The inverse has the free directions pinned, so what it fails to undo is free.
    rays = basis.reduce(np.eye(len(model.labels))[model.infinite])
    return rays - rays @ dense(information)[0] @ fits.covariance[0]


def _harmless(fits: Fits, steps: Array) -> np.ndarray:
    with np.errstate(all="ignore"):
        return Fits(fits.family, fits.sample, fits.params + steps).loglik > fits.loglik - _NO_LOSS


def _through_cone(fits: Fits, rays: Array) -> Array | None:
    """The onward step and then the escapes, for a family whose margins are linear."""
    free = orth((rays / (np.linalg.norm(rays, axis=1, keepdims=True) + 1e-300)).T, 1e-6).T
    if (ways := ways_to_infinity(fits, free, _MOST_PROBES)) is None:
        return None
    inner, edges = ways
    for reach in _FAR:
        if _harmless(fits, reach * np.vstack([inner, inner + _FURTHER * edges])).all():
            return reach * np.vstack([inner, _FURTHER * edges])
    return None


def _by_trial(fits: Fits, rays: Array) -> Array:
    """The escapes of any other family: each ray, as far as it loses nothing."""
    family, steps = fits.family, []
    for ray in (*rays, *-rays):
        moves = np.append(family.chain(fits.sample).times(ray[None]), family.ancillary(ray[None]))
        tries = np.outer(_REACHES / max(np.abs(moves).max(), 1e-300), ray)
        if (harmless := _harmless(fits, tries))[0]:
            steps.append((tries[harmless][-1], harmless.all()))
    found = np.array([step for step, _ in steps]).reshape(len(steps), rays.shape[1])
    if len(found) > _MOST_PROBES:  # any sum of endless steps is allowed, and any mean of the rest
        endless = np.array([whole for _, whole in steps])
        mixes = np.random.default_rng(0).random((_MOST_PROBES, len(found))) ** 2
        found = mixes / np.where(endless, 1, max((~endless).sum(), 1)) @ found
    return found


def undetermined(values: Array, probed: Array, names: np.ndarray) -> np.ndarray:
    """Which quantities an escape moves, given their estimates and draws. Refuse if a tie does.

    `probed` holds them at each probe, and `names` is a tie's column, or "" for an escape.
    """
    if not len(names):
        return np.zeros(values.shape[1], dtype=bool)
    with np.errstate(all="ignore"):  # a mean that separation sends to infinity has no value either
        gaps, sd = np.nan_to_num(np.abs(probed - values[0]), nan=np.inf), values[1:].std(axis=0)
    sd = np.where(np.isfinite(sd), sd, 0)
    tied = (gaps > 1e-7 * np.abs(values[0]) + 1e-4 * sd + 1e-12).any(axis=1) & (names != "")
    if tied.any():
        raise ModelError(
            f"The fit cannot answer this scenario: in the data, other columns determine "
            f"{listing(dict.fromkeys(names[tied]))}, and the scenario breaks that tie. Set the "
            "tied variables together, or drop one and fit again."
        )
    return (gaps[names == ""] > np.maximum(0.01 * sd, 1e-4)).any(axis=0)


def at_limit(values: Array, chances: bool = False) -> np.ndarray:
    """Which means run to 0, or as `chances` to 1, given them at the estimates and the `escapes`."""
    if len(values) == 1:
        return np.zeros(values.shape[1:], dtype=bool)
    gap = np.abs(values - (chances & (values[0] > 0.5)))
    return (gap.max(axis=0) < 1e-5) & (gap[1:].min(axis=0) <= 1e-3 * gap[0] + 1e-13)
