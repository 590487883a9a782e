"""How the J test's scores vary under weights, clusters or a robust variance.

A sandwich sees only the events that happened. A level that happened to have few gets a large score
and a small variance at once. So where the model expects few events, it supplies the variance.
"""

from dataclasses import replace

import numpy as np

from ..core.arrays import Array
from ..core.chain import Scores
from ..core.few_clusters import between_clusters
from ..core.fits import Fits
from ..core.solver import evaluate
from .sampling import Units, root

_EVENTS = 50  # a variance that rests on so many events counts as much as the model's


def robust_spread(model: Fits, wider: Fits, efficient: Array, units: Units) -> tuple[Array, float]:
    """The root of the covariance of the `efficient` scores, and how many units' worth it has.

    `wider` is the `model` with the tested columns. The scores are not centred, since their mean is
    0 under the hypothesis, so their form cannot exceed the number of units.
    """
    scores, count = efficient @ wider.scores.dense()[0], units.df + 1
    covariance = units.variance.of_total(Scores(scores[None]), units.sample)[0] * (1 - 1 / count)
    if np.isfinite(units.variance.df):  # such a variance has centred its units
        covariance += np.outer(scores @ units.weights, scores @ units.weights) / count
    leverage = model.sample.n_columns / units.count
    if units.clustered:
        totals = units.totals(scores)
        leverage = _mean_leverage(replace(model, variance=units.variance), totals.shape[1])
        count = min(count, _effective_count(totals))
    spread = root(covariance)
    if not model.family.least_squares and model.sample.sets is None:
        spread = _steadying(wider, efficient, scores) @ spread
    rank = spread.shape[1]
    dimension = rank + max((count - rank) * (1 - leverage), 1e-6)
    return spread * np.sqrt(max(count, rank) / dimension), dimension


def _mean_leverage(model: Fits, n_clusters: int) -> float:
    """The share of the variation between clusters that fitting the model takes away."""
    share = (1 + between_clusters(model).total) / n_clusters
    return share if share < 0.9 else 0.0  # a dummy for each leaves the scores within them free


def _effective_count(totals: Array) -> float:
    """How many equal clusters would give these totals (scores, clusters) their kurtosis."""
    half = root(totals @ totals.T)
    shares, rank = ((np.linalg.pinv(half) @ totals) ** 2).sum(axis=0), half.shape[1]
    return float(rank * (rank + 2) / (shares @ shares) - 2)


def _steadying(wider: Fits, efficient: Array, scores: Array) -> Array:
    """A map that takes the rows' own variance towards the model's, in the thin directions.

    It keeps the factor by which clusters or strata change that variance.
    """
    family, sample = wider.family, wider.sample
    sizes = sample.row_weights if sample.sampling else np.ones(sample.n_rows)
    weights = sample.row_weights * sizes

    def information(weights: Array) -> Array:
        return evaluate(family, replace(sample, weights=weights[None]), wider.params).information[0]

    # Overdispersion, and weights that depend on the outcome, scale the variance of every score.
    terms = family.terms(sample, wider.linear_predictor, wider.ancillary)
    squares = sum(terms.scores[j][0] ** 2 for j in range(family.n_equations))
    bends = sum(terms.bend(j, j)[0] for j in range(family.n_equations))
    scale = np.sum(weights * squares) / np.sum(weights * bends)
    half = root(scale * efficient @ information(weights) @ efficient.T)
    whiten = np.linalg.pinv(half)
    seen = whiten @ (scores * weights) @ scores.T @ whiten.T

    # How far one event would move each row's whitened score, squared.
    reach = family.split(whiten @ efficient)[0]
    jumps = sample.design.quadratic(np.einsum("rjp,rjq->pq", reach, reach)[None, None])[0, 0]
    jumps *= sizes**2 * np.average(squares, weights=weights * squares) / family.n_equations
    noise = whiten @ efficient @ information(scale * weights * jumps) @ efficient.T @ whiten.T
    identity = np.eye(len(seen))
    trust = _power(identity + _EVENTS * noise, -0.5)
    steady = identity + trust @ (seen - identity) @ trust
    return half @ _power(steady, 0.5) @ _power(seen, -0.5) @ whiten


def _power(covariance: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.maximum(values, 1e-12) ** exponent @ vectors.T
