"""Which rows of a set are its cases, given how many there are, in time linear in the set's size.

Let each row be a case by itself, with the odds exp(eta + tilt). Given the number of cases, the
tilt drops out, so it is chosen to make that number a likely one. Its probability, and moments
given it, are then short Fourier sums of the count's characteristic function. They are exact to
rounding: what is left out is below exp(-40).
"""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.links import LINKS
from ..core.sets import Sets

_LOGIT = LINKS["logit"]
_NEGLIGIBLE = 40.0


class Subsets(NamedTuple):
    """The distribution of the cases.

    Attributes
    ----------
    loglik : (batch, sets)
    chances : (batch, rows) that each row is a case.
    weights, waves : (batch, frequencies, sets), (batch, frequencies, rows)
        Complex. Two different rows are both cases with the real part of Σ weight · wave · wave.
    """

    loglik: Array
    chances: Array
    weights: np.ndarray
    waves: np.ndarray


def subsets(sets: Sets, eta: Array, y: np.ndarray) -> Subsets:
    cases = sets.sums(y)
    eta, p = tilted(sets, eta, cases)
    angles, period = _frequencies(sets, cases, sets.sums(p * (1 - p)))
    waves = sets.spread(np.exp(1j * angles)) * p[:, None]
    each = waves + (1 - p[:, None])
    waves /= each
    weights = sets.reduce(np.multiply, each) * np.exp(-1j * angles * cases[:, None])
    weights[:, 1:] *= 2  # for the negative frequencies, which are their conjugates
    whole = weights.real.sum(axis=1)
    weights /= whole[:, None]
    loglik = sets.sums(_LOGIT.log_cdf(np.where(y, eta, -eta))) - np.log(whole / period)
    return Subsets(loglik, (sets.spread(weights) * waves).real.sum(axis=1), weights, waves)


def tilted(sets: Sets, eta: Array, cases: Array) -> tuple[Array, Array]:
    """Log-odds and probabilities whose expected count is within a quarter of each set's cases."""
    even = _LOGIT.ppf(np.clip(cases, 0.1, sets.sizes - 0.1) / sets.sizes)
    low, high = even - sets.reduce(np.maximum, eta), even - sets.reduce(np.minimum, eta)
    tilt = even - sets.sums(eta) / sets.sizes
    for _ in range(200):  # Newton's method, bisecting wherever it leaves the bracket
        shifted = eta + sets.spread(tilt)
        p = _LOGIT.cdf(shifted)
        excess = sets.sums(p) - cases
        far = np.abs(excess) > 0.25
        if not far.any():
            break
        low, high = np.where(excess < 0, tilt, low), np.where(excess > 0, tilt, high)
        newton = tilt - excess / (sets.sums(p * (1 - p)) + 1e-100)
        inside = (low < newton) & (newton < high)
        tilt = np.where(far, np.where(inside, newton, (low + high) / 2), tilt)
    return shifted, p


def _frequencies(sets: Sets, cases: Array, variances: Array) -> tuple[Array, Array]:
    """Angles (frequencies, sets), and each set's period: an odd number, so no factor vanishes.

    Counts a whole period away must be impossible, or negligible by Bernstein's inequality. The
    characteristic function is at most exp(-variance (1 - cos angle)).
    """
    variance = np.nan_to_num(variances)
    third = _NEGLIGIBLE / 3
    unlikely = third + np.sqrt(third**2 + 2 * _NEGLIGIBLE * variance)
    reach = np.minimum(np.maximum(cases, sets.sizes - cases), unlikely).max(axis=0)
    period = 2 * np.ceil(reach / 2) + 1
    widest = np.arccos(1 - _NEGLIGIBLE / np.maximum(variance.min(axis=0), _NEGLIGIBLE / 2))
    last = int((period * widest / (2 * np.pi)).max())
    period = np.maximum(period, 2 * last + 1)
    return np.arange(last + 1)[:, None] * (2 * np.pi / period), period
