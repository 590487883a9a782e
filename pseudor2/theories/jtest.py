"""The p-value of the J test, which allows for the rival's having been fitted to the same rows.

The rival's fit leans towards the very residuals that it is then asked to explain. So the score
statistic is set against its distribution when the rival is refitted to each new sample: the
bootstrap of Davidson and MacKinnon (2002), taken to first order so that nothing is refitted.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..core.arrays import Array, Indices
from ..core.sample import Sample
from ..core.solver import evaluate, invert
from ..families import Family
from .sampling import SEED, Units, root

_DRAWS = (1_000, 10_000)


@dataclass(frozen=True, eq=False)
class Fit:
    """A regression at its estimates (1, k), on columns of full rank."""

    family: Family
    sample: Sample
    params: Array

    @property
    def scores(self) -> Array:
        return self.family.scores(self.sample, self.params)[0]

    @property
    def information(self) -> Array:
        return evaluate(self.family, self.sample, self.params).information[0]

    @property
    def score_changes(self) -> Array:
        """How the rows' scores would change if each row had another outcome."""
        values, places = np.unique(self.sample.y[0], return_inverse=True)
        other = replace(self.sample, y=np.roll(values, len(values) // 2)[None, places])
        return replace(self, sample=other).scores - self.scores

    def widened(self, new: Array) -> "Fit":
        """The same fit with further columns, whose coefficients are 0."""
        beta, ancillary = self.family.split(self.params)
        beta = np.pad(beta, ((0, 0), (0, 0), (0, len(new))))
        sample = replace(self.sample, X=np.concatenate([self.sample.X, new[None]], axis=1))
        return Fit(self.family, sample, np.hstack([beta.reshape(1, -1), ancillary]))


def j_p_value(model: Fit, rival: Fit, added: Array, units: Units, *, robust: bool) -> float:
    """Test `model` against the columns `added` (columns, rows), which come from `rival`."""
    weights, Z = units.weights, rival.sample.X[0]
    new, coordinates = _new_columns(model, np.vstack([added, Z]), weights)
    wider = model.widened(new)
    tested, own, along, information = _partial_out(wider, len(new))
    every = wider.scores
    scores = every[tested] - along @ every[own]
    if robust:
        spread, dimension = _sandwich(model, scores, units)
    else:
        spread, dimension = root(information), np.inf
        if model.family.link_name == "identity":
            dimension = units.count - model.sample.n_columns
            spread *= np.sqrt(units.count / dimension)
    whiten = np.linalg.pinv(spread)
    observed = whiten @ scores @ weights

    # How the added columns move with the model's scores, through the rival's coefficients.
    changes = wider.score_changes
    changes = np.vstack([whiten @ (changes[tested] - along @ changes[own]), changes[own]])
    moves = invert(rival.information[None], concave=False)[0][0] @ rival.score_changes
    pull = _regress(moves, changes, weights)[:, : len(whiten)].T
    eta = rival.family.predictors(rival.sample, rival.params)[0]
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


def _new_columns(model: Fit, columns: Array, weights: Array) -> tuple[Array, Array]:
    """An orthonormal basis of what `columns` add to the model's, and their coordinates in it."""
    own, scale = model.sample.X[0], np.sqrt(weights)
    if not model.family.has_intercept:
        own = np.vstack([own, np.ones(len(weights))])
    lengths = np.maximum(np.linalg.norm(columns * scale, axis=1, keepdims=True), 1e-300)
    span = np.linalg.qr((own * scale).T)[0]
    left = columns * scale / lengths
    left -= left @ span @ span.T
    vectors, sizes, basis = np.linalg.svd(left, full_matrices=False)
    kept = sizes > 1e-9
    return basis[kept] / scale, lengths * vectors[:, kept] * sizes[kept]


def _partial_out(wider: Fit, n_new: int) -> tuple[Indices, Indices, Array, Array]:
    """Set the last columns' parameters against the model's own.

    Returns the places of both, the slopes of the new scores on the own ones, and the information
    that is left for the new parameters.
    """
    family, information = wider.family, wider.information
    places = family.split(np.arange(wider.params.size)[None])[0][0]
    tested = places[:, -n_new:].ravel()
    # A normal variance is orthogonal to the mean, though not in the observed information.
    k = places.size if family.link_name == "identity" else wider.params.size
    own = np.setdiff1d(np.arange(k), tested)
    cross = information[np.ix_(tested, own)]
    along = cross @ invert(information[np.ix_(own, own)][None], concave=False)[0][0]
    return tested, own, along, information[np.ix_(tested, tested)] - along @ cross.T


def _sandwich(model: Fit, scores: Array, units: Units) -> tuple[Array, float]:
    """The root of the scores' empirical covariance, and the effective number of units behind it.

    A unit's score is first raised by what fitting the model to that unit took away.
    """
    X = np.vstack([model.sample.X[0], np.ones(len(units.weights))])
    sums = units.totals(X)
    solved = np.linalg.pinv((X * units.weights) @ X.T, hermitian=True) @ sums[:, :]
    leverage = np.vecdot(sums, solved, axis=0) / sums[-1]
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
