"""The p-value of the J test, which allows for the rival's having been fitted to the same rows.

The rival's fit leans towards the very residuals that it is then asked to explain. So the score
statistic is set against its distribution when the rival is refitted to each new sample: the
bootstrap of Davidson and MacKinnon (2002), taken to first order so that nothing is refitted.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from ..core.arrays import Array, Indices
from ..core.fits import Fits
from ..core.information import invert
from ..core.solver import evaluate
from .sampling import SEED, Units, root

_DRAWS = (1_000, 10_000)


def j_p_value(model: Fits, rival: Fits, added: Array, units: Units) -> float:
    """Test `model` against the columns `added` (columns, rows), which come from `rival`."""
    weights, Z = units.weights, rival.sample.design.dense()[0]
    new, coordinates = _new_columns(model, np.vstack([added, Z]), weights)
    wider = _widened(model, new)
    tested, own, along, information = _partial_out(wider, len(new))
    every = wider.scores.dense()[0]
    scores = every[tested] - along @ every[own]
    if not units.variance.trusts_model:
        spread, dimension = _sandwich(model, scores, units)
    else:
        spread, dimension = root(information), np.inf
        if model.family.least_squares:
            dimension = units.count - model.sample.n_columns
            spread *= np.sqrt(units.count / dimension)
    whiten = np.linalg.pinv(spread)
    observed = whiten @ scores @ weights

    # How the added columns move with the model's scores, through the rival's coefficients.
    changes = _score_changes(wider)
    changes = np.vstack([whiten @ (changes[tested] - along @ changes[own]), changes[own]])
    moves = rival.covariance[0] @ _score_changes(rival)
    pull = _regress(moves, changes, weights)[:, : len(whiten)].T
    eta = rival.linear_predictor[0]
    precision = weights * ((whiten @ scores) ** 2).sum(axis=0)
    slopes = _regress(added, np.vstack([eta, np.ones(len(weights))]), precision)[:, :-1]
    pull = slopes @ rival.family.split(pull)[0] @ coordinates[len(added) :]

    rank, m = len(observed), model.family.n_equations
    count = int(np.clip(2e6 // (rank * m * len(added)), *_DRAWS))
    draws = np.vstack([observed, _null_scores(count, rank, dimension)])
    directions = coordinates[: len(added)] + np.tensordot(draws - observed, pull, 1)
    directions = np.tensordot(directions, spread.reshape(m, len(new), rank), (2, 1))
    statistics = _projected(draws, directions.reshape(len(draws), -1, rank))
    simulated = (1 + np.count_nonzero(statistics[1:] >= statistics[0] * (1 - 1e-9))) / len(draws)
    # No choice of direction can find more than the joint test of all of them.
    bound = _joint_tail(statistics[0], rank, dimension)
    return bound if rank <= m * len(added) else min(simulated, bound)


def _new_columns(model: Fits, columns: Array, weights: Array) -> tuple[Array, Array]:
    """An orthonormal basis of what `columns` add to the model's, and their coordinates in it."""
    own, scale = model.sample.design.dense()[0], np.sqrt(weights)
    if not model.family.has_intercept:
        own = np.vstack([own, np.ones(len(weights))])
    lengths = np.maximum(np.linalg.norm(columns * scale, axis=1, keepdims=True), 1e-300)
    span = np.linalg.qr((own * scale).T)[0]
    left = columns * scale / lengths
    left -= left @ span @ span.T
    vectors, sizes, basis = np.linalg.svd(left, full_matrices=False)
    kept = sizes > 1e-9
    return basis[kept] / scale, lengths * vectors[:, kept] * sizes[kept]


def _widened(model: Fits, new: Array) -> Fits:
    """The same fit with further columns, whose coefficients are 0."""
    beta, ancillary = model.family.split(model.params)
    beta = np.pad(beta, ((0, 0), (0, 0), (0, len(new))))
    sample = replace(model.sample, design=model.sample.design.plus(new[None]))
    return Fits(model.family, sample, np.hstack([beta.reshape(1, -1), ancillary]))


def _score_changes(fits: Fits) -> Array:
    """How the rows' scores would change if each row had another outcome."""
    values, places = np.unique(fits.y[0], return_inverse=True)
    other = replace(fits.sample, y=np.roll(values, len(values) // 2)[None, places])
    return (Fits(fits.family, other, fits.params).scores.dense() - fits.scores.dense())[0]


def _partial_out(wider: Fits, n_new: int) -> tuple[Indices, Indices, Array, Array]:
    """Set the last columns' parameters against the model's own.

    Returns the places of both, the slopes of the new scores on the own ones, and the information
    that is left for the new parameters.
    """
    family = wider.family
    information = evaluate(family, wider.sample, wider.params).information[0]
    places = np.arange(wider.params.size - family.n_ancillary).reshape(family.n_equations, -1)
    tested = places[:, -n_new:].ravel()
    # A normal variance is orthogonal to the mean, though not in the observed information.
    k = places.size if family.least_squares else wider.params.size
    own = np.setdiff1d(np.arange(k), tested)
    cross = information[np.ix_(tested, own)]
    along = cross @ invert(information[np.ix_(own, own)][None], concave=False)[0][0]
    return tested, own, along, information[np.ix_(tested, tested)] - along @ cross.T


def _sandwich(model: Fits, scores: Array, units: Units) -> tuple[Array, float]:
    """The root of the scores' empirical covariance, and the effective number of units behind it.

    A unit's score is first raised by what fitting the model to that unit took away.
    """
    X = np.vstack([model.sample.design.dense()[0], np.ones(len(units.weights))])
    sums = units.totals(X)
    solved = np.linalg.pinv((X * units.weights) @ X.T, hermitian=True) @ sums
    leverage = (sums * solved).sum(axis=0) / sums[-1]
    totals = units.totals(scores) / np.sqrt(1 - np.where(leverage < 0.99, leverage, 0))
    spread = root((totals * units.copies) @ totals.T)
    shares, rank = ((np.linalg.pinv(spread) @ totals) ** 2).sum(axis=0), spread.shape[1]
    return spread, max(rank * (rank + 2) / (shares**2 @ units.copies) - 2, rank + 1e-6)


def _regress(outcomes: Array, columns: Array, weights: Array) -> Array:
    """Weighted least-squares coefficients: (outcomes, columns)."""
    weighted = columns * weights
    half = np.linalg.pinv(root(weighted @ columns.T))
    return outcomes @ weighted.T @ half.T @ half


def _null_scores(count: int, rank: int, dimension: float) -> Array:
    """Scores divided by their spread: normal if that is known, else a shadow of a sphere."""
    rng = np.random.default_rng(SEED)
    z = rng.standard_normal((count, rank))
    if np.isinf(dimension):
        return z
    length = (z**2).sum(axis=1) + rng.chisquare(max(dimension - rank, 1e-6), count)
    return z * np.sqrt(dimension / length)[:, None]


def _projected(scores: Array, directions: Array) -> Array:
    """The squared length of scores (draws, rank) within directions (draws, some, rank)."""
    directions = directions / np.maximum(np.linalg.norm(directions, axis=2, keepdims=True), 1e-300)
    along = np.vecdot(directions, scores[:, None])
    gram = directions @ directions.mT + 1e-11 * np.eye(directions.shape[1])
    return np.vecdot(along, np.linalg.solve(gram, along[..., None])[..., 0])


def _joint_tail(statistic: float, rank: int, dimension: float) -> float:
    if np.isinf(dimension):
        return float(special.chdtrc(rank, statistic))
    rest = max(dimension - rank, 1e-6) / 2
    return float(special.betainc(rest, rank / 2, max(1 - statistic / dimension, 0)))
