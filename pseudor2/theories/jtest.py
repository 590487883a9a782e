"""The p-value of the J test, which allows for the rival's having been fitted to the same rows.

The rival's fit leans towards the very residuals that it is then asked to explain. So the score
statistic is set against its distribution when the rival is refitted to each new sample: the
bootstrap of Davidson and MacKinnon (2002), taken to first order so that nothing is refitted.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from ..core.arrays import Array, Indices, weigh
from ..core.family import Family
from ..core.fits import Fits
from ..core.information import invert
from ..core.solver import evaluate
from .sampling import SEED, Units, root

_DRAWS = (1_000, 10_000)


def j_p_value(model: Fits, rival: Fits, added: Array, units: Units) -> float:
    """Test `model` against the columns `added` (columns, rows), which come from `rival`."""
    family, columns = model.family, np.vstack([added, rival.sample.design.dense()[0]])
    new, coordinates = _new_columns(model, columns)
    wider = _widened(model, new)
    _, gradient, information = evaluate(family, wider.sample, wider.params)
    efficient, own = _partial_out(family, information[0], len(new))
    if units.variance.trusts_model:
        spread, dimension = root(efficient @ information[0] @ efficient.T), np.inf
        if family.least_squares:
            dimension = units.count - model.sample.n_columns
            spread *= np.sqrt(units.count / dimension)
    else:
        spread, dimension = _sandwich(model, efficient @ wider.scores.dense()[0], units)
    whiten = np.linalg.pinv(spread) @ efficient
    observed, rank, m = whiten @ gradient[0], len(whiten), family.n_equations

    def statistic(scores: Array, directions: Array) -> Array:
        tested = np.tensordot(directions, spread.reshape(m, len(new), rank), (2, 1))
        return _projected(scores, tested.reshape(len(scores), -1, rank))

    found = statistic(observed[None], coordinates[None, : len(added)])[0]
    # No choice of direction can find more than the joint test of all of them.
    bound = _joint_tail(found, rank, dimension)
    count = int(np.clip(2e6 // (rank * m * len(added)), *_DRAWS))
    if rank <= m * len(added) or bound < 1 / count:
        return bound
    rows = _telling_rows(np.vstack([new, model.sample.design.dense()[0]]))
    pull = _pull(_on(wider, rows), _on(rival, rows), added[:, rows], whiten, own, rival.covariance)
    draws = _null_scores(count, rank, dimension)
    moves = np.tensordot(draws - observed, pull @ coordinates[len(added) :], 1)
    beyond = statistic(draws, coordinates[: len(added)] + moves) >= found * (1 - 1e-9)
    return min((1 + np.count_nonzero(beyond)) / (1 + count), bound)


def _pull(
    wider: Fits, rival: Fits, added: Array, whiten: Array, own: Indices, covariance: Array
) -> Array:
    """How the rival's share of each added column moves with each whitened score.

    The shape is (scores, added, the rival's columns). With a canonical link, both models' scores
    are linear in the outcome, so the regression between their changes is exact.
    """
    weights, changes = wider.sample.row_weights, _score_changes(wider)
    moves = covariance[0] @ _score_changes(rival)
    pull = _regress(moves, np.vstack([whiten @ changes, changes[own]]), weights)[:, : len(whiten)]
    precisions = weights * ((whiten @ wider.scores.dense()[0]) ** 2).sum(axis=0)
    eta = np.vstack([rival.linear_predictor[0], np.ones(len(weights))])
    return _regress(added, eta, precisions)[:, :-1] @ rival.family.split(pull.T)[0]


def _telling_rows(columns: Array) -> Indices:
    """Enough rows for an exact regression: evenly spaced ones, and each column's extremes."""
    spaced = np.arange(0, columns.shape[1], columns.shape[1] // (2000 + 20 * len(columns)) + 1)
    return np.unique(np.concatenate([spaced, columns.argmax(axis=1), columns.argmin(axis=1)]))


def _on(fits: Fits, rows: Indices) -> Fits:
    return Fits(fits.family, fits.sample.rows(rows), fits.params)


def _new_columns(model: Fits, columns: Array) -> tuple[Array, Array]:
    """An orthonormal basis of what `columns` add to the model's, and their coordinates in it."""
    design, weights = model.sample.design, model.sample.row_weights
    if not model.family.has_intercept:
        design = design.plus(np.ones((1, 1, len(weights))))
    weighted = weigh(columns[None], model.sample.weights)
    lengths = np.sqrt(np.maximum(np.vecdot(weighted[0], columns), 1e-300))[:, None]
    inverse = invert(design.gram(weights[None, None])[0])[0]
    left = columns - design.times(design.project(weighted) @ inverse)[0]
    gram = weigh(left[None], model.sample.weights)[0] @ left.T
    squares, vectors = np.linalg.eigh(gram / lengths / lengths.T)
    sizes, vectors = np.sqrt(squares[squares > 1e-14]), vectors[:, squares > 1e-14]
    return (vectors / sizes / lengths).T @ left, lengths * vectors * sizes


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


def _partial_out(family: Family, information: Array, n_new: int) -> tuple[Array, Indices]:
    """The map from all scores to the last columns' efficient ones, and the other scores' places."""
    k = len(information)
    places = np.arange(k - family.n_ancillary).reshape(family.n_equations, -1)
    tested = places[:, -n_new:].ravel()
    # A normal variance is orthogonal to the mean, though not in the observed information.
    own = np.setdiff1d(np.arange(places.size if family.least_squares else k), tested)
    inverse = invert(information[np.ix_(own, own)][None], concave=False)[0][0]
    efficient = np.eye(k)[tested]
    efficient[:, own] = -information[np.ix_(tested, own)] @ inverse
    return efficient, own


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
