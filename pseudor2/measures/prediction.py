"""Measures that compare predicted probabilities with the outcomes."""

from functools import partial

import numpy as np
from scipy import special

from ..core.arrays import Array, Indices
from ..core.fits import Fits
from ..core.sets import Sets
from .registry import register_measure

accuracy = partial(register_measure, families=["categorical"], group="prediction", range=(0, 1))


@accuracy(
    "efron",
    label="Efron R²",
    interval="share",
    formula="1 - Σ(y - p)² / Σ(y - ȳ)², summed over the categories' indicators",
    reference="Lave (1970); Efron (1978); the sum over several categories is ours",
)
def efron(fits: Fits) -> Array:
    guess, shares = fits.null_shares, fits.counts / fits.nobs[:, None]
    return 1 - fits.squared_error / (1 + np.vecdot(guess, guess - 2 * shares))


@accuracy(
    "tjur",
    label="Tjur R²",
    interval="share",
    families=["binary", "heteroskedastic_binary"],
    range=(-1, 1),
    formula="mean p of the events - mean p of the others",
    reference="Tjur (2009)",
)
def tjur(fits: Fits) -> Array:
    rate = fits.counts[:, 1] / fits.nobs
    p = fits.probability
    return (fits.mean(p * fits.y) - rate * fits.mean(p)) / (rate * (1 - rate))


@accuracy(
    "count",
    label="Count R²",
    families=["categorical", "conditional"],
    interval="optimism",
    formula="share predicted right",
    reference="Long (1997)",
)
def count(fits: Fits) -> Array:
    if fits.sample.sets is not None:
        return _sets_predicted(fits, Sets(fits.sample.sets))
    return fits.mean(fits.predicted == fits.y)


def _sets_predicted(fits: Fits, sets: Sets) -> Array:
    """The share of sets whose cases are their likeliest rows. Ties are broken at random."""
    p, y = fits.probability, fits.y == 1
    edge = sets.spread(sets.reduce(np.minimum, np.where(y, p, 1.0)))
    tied = np.abs(p - edge) <= 1e-12 * edge
    beaten = sets.sums(~y & ~tied & (p > edge)) > 0
    right = np.where(beaten, 0, 1 / special.binom(sets.sums(tied), sets.sums(tied & y)))
    return fits.mean(sets.spread(right / sets.sizes))


@accuracy(
    "count_adj",
    label="Count R², adjusted",
    interval="optimism",
    range=(-np.inf, 1),
    formula="(count - m) / (1 - m), m the commonest category's share",
    reference="Long (1997)",
)
def count_adj(fits: Fits) -> Array:
    guess = fits.null_shares.argmax(axis=1)[:, None]
    commonest = np.take_along_axis(fits.counts, guess, axis=1)[:, 0] / fits.nobs
    return (count(fits) - commonest) / (1 - commonest)


@accuracy(
    "auc",
    label="Area under the ROC curve",
    interval="rank",
    families=["binary", "heteroskedastic_binary"],
    formula="P(an event's p exceeds a non-event's), ties counting half",
    reference="Hanley and McNeil (1982)",
)
def auc(fits: Fits) -> Array:
    # Scores become integers, so that rounding noise cannot break a tie, and carry the outcome
    # in their last bit, so that one sort of plain values orders both. The π keeps round
    # numbers away from the integers' edges.
    score = fits.ranking
    reach = np.maximum(np.maximum(score.max(axis=-1), -score.min(axis=-1)), 1e-3)[:, None]
    keys = np.empty(score.shape, dtype=np.int64)
    np.multiply(score, np.pi * 1e12 / reach, out=keys, casting="unsafe")
    keys <<= 1
    keys = keys | fits.y
    weights = fits.sample.weights
    if weights is None:
        keys.sort(axis=-1)
        events = keys & 1
        others = 1 - events
    else:
        keys, order = _sorted(keys)
        order = order + np.arange(0, weights.size, weights.shape[1])[:, None]
        weights = weights.take(order)
        events = weights * (keys & 1)
        others = weights - events
    below = others.cumsum(axis=-1, out=others)  # at an event, with the non-events tied to it
    wins = np.vecdot(events, below)
    keys >>= 1
    fresh = keys[:, 1:] != keys[:, :-1]
    if not fresh.all():
        strictly = np.maximum.accumulate(below[:, :-1] * fresh, axis=-1)
        wins = (wins + np.einsum("bn,bn->b", events[:, 1:], strictly)) / 2
    return wins / fits.counts.prod(axis=1)


def _sorted(keys: Indices) -> tuple[Indices, Indices]:
    """Sort keys (batch, rows) that are below 2⁴³ in size, and say where each came from."""
    if keys.shape[1] > 2**20:
        return np.sort(keys), np.argsort(keys)
    keys <<= 20  # with its place in the spare bits, a plain sort does what a slow argsort would
    keys |= np.arange(keys.shape[1])
    keys.sort()
    return keys >> 20, keys & (2**20 - 1)


@accuracy(
    "brier",
    label="Brier score",
    interval="loss",
    range=(0, 2),
    better="lower",
    formula="mean (y - p)²; with several categories, summed over them",
    reference="Brier (1950)",
)
def brier(fits: Fits) -> Array:
    return fits.squared_error / (2 if fits.counts.shape[1] == 2 else 1)
