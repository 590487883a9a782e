"""Climb from a batch of starts, by EM and then by Newton's method, and say where each ended."""

from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Array, Indices, Mask
from ..core.information import dense, invert
from ..core.solver import maximize
from .likelihood import Likelihood

REGULAR, UNBOUNDED, EMPTIED, COLLAPSED = "regular", "unbounded", "emptied", "collapsed"

_EM_STEPS = 25
_EM_GAIN = 0.02  # once a step gains less, Newton's method is quicker
_SAME = 0.25  # a squared distance, in standard errors, within which two climbs are one
_NEWTON_ROUNDS = (6, 10, 20, 60)
_FLAT = 1e-5  # least share of the complete-data information that an identified mixture keeps
_NARROW = ((0.2, 3), (0.1, 5))  # a spike: sigma over the typical one, and rows a parameter
_ENDLESS = 1e3  # a standard error that moves some linear predictor this far


@dataclass(frozen=True, eq=False)
class Peak:
    """Where some starts ended.

    Attributes
    ----------
    params, loglik, covariance
        On the working columns.
    status
        REGULAR: a strict, finite maximum. UNBOUNDED: coefficients run to infinity, or along a
        ridge. EMPTIED: a theory has too few rows to be fitted. COLLAPSED: a variance spike.
    culprit
        The theory at fault; for the mixing model, the number of theories.
    sizes : (theories,)
        The observations that each theory holds.
    starts
        How many starts ended here.
    """

    params: Array
    loglik: float
    covariance: Array
    status: str
    culprit: int
    sizes: Array
    starts: int

    @property
    def degenerate(self) -> bool:
        return self.status in (EMPTIED, COLLAPSED)


def climb(
    likelihood: Likelihood, params: Array, counts: Indices | None = None, *, em: bool = True
) -> list[Peak]:
    """Climb from each row of `params`, which stands for `counts` starts. Paths that meet merge."""
    counts = np.ones(len(params), dtype=np.intp) if counts is None else counts.copy()
    if em:
        params, counts = _em(likelihood, params.copy(), counts)
    peaks = []
    for steps in _NEWTON_ROUNDS:
        end = maximize(
            lambda here, _: likelihood.derivatives(here),
            params,
            concave=False,
            tol=1e-9,
            max_iter=steps,
        )
        params, complete = end.params, likelihood.derivatives(end.params, observed=False)
        covariance = dense(end.inverse)
        _merge(params, end.value, complete.information, counts, np.arange(len(params)))
        for i in np.flatnonzero(counts):
            sizes = likelihood.expectation(params[i, None])[1][0] @ likelihood.unit_sizes
            fault = _degeneracy(likelihood, params[i], sizes)
            hopeless = _spiked(likelihood, params[i, None])[0] or not sizes.min() > 1e-3
            if end.converged[i] or hopeless or steps == _NEWTON_ROUNDS[-1]:
                status, culprit = fault or regularity(
                    likelihood, covariance[i], complete.information[i], end.ok[i]
                )
                place = params[i], float(end.value[i]), covariance[i]
                peaks.append(Peak(*place, status, culprit, sizes, int(counts[i])))
                counts[i] = 0
        params, counts = params[counts > 0], counts[counts > 0]
        if not len(params):
            break
    return distinct(peaks)


def distinct(peaks: list[Peak]) -> list[Peak]:
    """Sort peaks from the highest down, and join those that are the same."""
    kept: list[Peak] = []
    for peak in sorted(peaks, key=lambda peak: np.nan_to_num(-peak.loglik, nan=np.inf)):
        for i, known in enumerate(kept):
            alike = np.allclose(known.sizes, peak.sizes, rtol=0.01, atol=0.01)
            level = abs(known.loglik - peak.loglik) < 1e-3 or peak.status == COLLAPSED
            if known.status == peak.status and alike and level:
                kept[i] = replace(known, starts=known.starts + peak.starts)
                break
        else:
            kept.append(peak)
    return kept


def _em(likelihood: Likelihood, params: Array, counts: Indices) -> tuple[Array, Indices]:
    """EM whose M step is one Newton step (Lange 1995), halved if it leads downhill."""
    before, value = params.copy(), np.full(len(params), -np.inf)
    active = np.arange(len(params))
    for _ in range(_EM_STEPS):
        found, gradient, information = likelihood.derivatives(params[active], observed=False)
        up = found >= value[active]
        back, active = active[~up], active[up]
        params[back] = (params[back] + before[back]) / 2
        gain = found[up] - value[active]
        before[active], value[active] = params[active], found[up]
        gradient, information = gradient[up], information[up]
        with np.errstate(all="ignore"):
            if likelihood.family.least_squares:
                _exact_for_variances(likelihood, gradient, information)
            step = np.vecdot(invert(information)[0], gradient[:, None])
        params[active] += np.nan_to_num(step)
        _merge(params, value, information, counts, active)
        active = active[(gain > _EM_GAIN) & ~_spiked(likelihood, params[active])]
        active = np.union1d(active, back)
        active = active[counts[active] > 0]
        if not len(active):
            break
    return before[counts > 0], counts[counts > 0]


def _exact_for_variances(likelihood: Likelihood, gradient: Array, information: Array) -> None:
    """Bend the information so that a Newton step is least squares, and the best sigma."""
    for own in likelihood.slices[:-1]:
        j = own.stop - 1
        squares = information[:, j, j] / 2
        ratio = np.log(squares / (squares - gradient[:, j]))
        information[:, j] = information[:, :, j] = 0
        information[:, j, j] = 2 * np.where(np.abs(ratio) > 1e-6, gradient[:, j] / ratio, squares)


def _merge(
    params: Array, value: Array, information: Array, counts: Indices, members: Indices
) -> None:
    """Hand each member's count to a higher climb close by. `information` is the members'."""
    for i, metric in zip(members, information, strict=True):
        higher = np.flatnonzero((counts > 0) & (value >= value[i]) & (value < value[i] + 2))
        higher = higher[higher != i]
        with np.errstate(all="ignore"):
            gaps = params[higher] - params[i]
            near = higher[np.abs(np.vecdot(gaps @ metric, gaps)) < _SAME]
        if len(near):
            counts[near[0]] += counts[i]
            counts[i] = 0


def _log_sigmas(likelihood: Likelihood, params: Array) -> Array:
    return params[..., [own.stop - 1 for own in likelihood.slices[:-1]]]


def _spiked(likelihood: Likelihood, params: Array) -> Mask:
    """Whether a standard deviation has all but vanished beside the outcome's."""
    if not likelihood.family.least_squares:
        return np.zeros(len(params), dtype=bool)
    floor = np.log(1e-5 * likelihood.theories[0].y.std())
    return _log_sigmas(likelihood, params).min(axis=1) < floor


def _degeneracy(likelihood: Likelihood, params: Array, sizes: Array) -> tuple[str, int] | None:
    """Find a theory that fits a handful of rows by chance, some rows exactly, or no rows."""
    n_params = np.array([own.stop - own.start for own in likelihood.slices[:-1]])
    if likelihood.family.least_squares and sizes.min() > 0.5:
        log_sigmas = _log_sigmas(likelihood, params)
        ratios = np.exp(log_sigmas - np.average(log_sigmas, weights=sizes))
        by_chance = [(ratios < ratio) & (sizes < rows * n_params) for ratio, rows in _NARROW]
        if _spiked(likelihood, params[None])[0] or np.any(by_chance):
            return COLLAPSED, int(log_sigmas.argmin())
    if not (sizes >= n_params + 1).all():
        return EMPTIED, int((sizes - n_params).argmin())
    return None


def _typical_size(column: Array) -> float:
    """A large value of a column, which a few extreme rows do not decide."""
    sizes = np.abs(column[column != 0])
    return float(np.quantile(sizes[:: len(sizes) // 1000 + 1], 0.9, method="lower"))


def regularity(
    likelihood: Likelihood, covariance: Array, complete: Array, ok: bool
) -> tuple[str, int]:
    """Tell a strict maximum from a ridge, and from estimates on their way to infinity."""
    reach = []
    for sample in (*likelihood.theories, likelihood.units):
        family = likelihood.mixing if sample is likelihood.units else likelihood.family
        X, columns = sample.design.numbers[0], np.zeros(sample.n_columns)
        if not family.least_squares:  # working designs list their factors last
            columns[:] = 1
            columns[: len(X)] = [_typical_size(x) for x in X]
        reach += [*np.tile(columns, family.n_equations), *[1.0] * family.n_ancillary]
    with np.errstate(all="ignore"):
        endless = np.sqrt(np.abs(np.diag(covariance))) * reach / _ENDLESS
        flat = np.abs(np.vecdot(covariance, complete)) * _FLAT
    doubt = np.nan_to_num(np.maximum(endless, flat), nan=np.inf)
    if ok and doubt.max() < 1:
        return REGULAR, -1
    return UNBOUNDED, int(np.argmax([doubt[own].max(initial=0) for own in likelihood.slices]))
