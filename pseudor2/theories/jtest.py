"""The p-value of the J test, which allows for the rival's having been fitted to the same rows.

The rival's fit leans towards the very residuals that it is then asked to explain. So the score
statistic is set against its distribution when the rival is refitted to each new sample: the
bootstrap of Davidson and MacKinnon (2002). In the data and in each draw alike, the rival's fit is
one Newton step from the model's. That is linear in the scores, and finite under separation.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from ..core.arrays import Array, Indices, weigh
from ..core.design import Design
from ..core.fits import Fits
from ..core.information import invert
from ..core.solver import evaluate
from ..errors import ModelError
from .sampling import SEED, Units, root
from .score_spread import robust_spread

NOTHING_TO_ADD = (
    "The rival's fit is a linear function of one model's own predictors, so the J test has "
    "nothing to add. For models that differ only in their link, use fitted='response'."
)
_DRAWS = (1_000, 10_000)


def j_p_value(model: Fits, rival: Fits, added: Array, units: Units) -> float:
    """Test `model` against the columns `added` (columns, rows), which come from `rival`."""
    family, columns = model.family, np.vstack([added, _with_constant(rival).dense()[0]])
    new, coordinates = _new_columns(model, columns)
    if not len(new):
        raise ModelError(NOTHING_TO_ADD)
    wider = _widened(model, new)
    _, gradient, information = (each[0] for each in evaluate(family, wider.sample, wider.params))
    places = np.arange(len(gradient) - family.n_ancillary).reshape(family.n_equations, -1)
    if family.least_squares:  # a normal variance is orthogonal to the mean, though not as observed
        information[places.size :, : places.size] = information[: places.size, places.size :] = 0
    efficient = _efficient(information, places[:, -len(new) :].ravel())
    if units.variance.trusts_model:
        spread, dimension = root(efficient @ information @ efficient.T), np.inf
        if family.least_squares:
            dimension = units.count - model.sample.n_columns
            spread *= np.sqrt(units.count / dimension)
    else:
        spread, dimension = robust_spread(model, wider, efficient, units)
    observed, rank, m = efficient @ gradient, spread.shape[1], family.n_equations
    slopes = _efficient(information, places.ravel())
    beta = family.split(wider.params)[0][0]
    start, pull = _directions(
        slopes @ information @ slopes.T, beta, observed, *np.split(coordinates, [len(added)])
    )

    def statistic(scores: Array) -> Array:
        directions = start + np.tensordot(scores, pull, 1)
        along = scores.reshape(-1, m, len(new)) @ directions.mT
        reach = np.tensordot(directions, spread.reshape(m, len(new), rank), (2, 1))
        return _form(along.mT.reshape(len(scores), -1), reach.reshape(len(scores), -1, rank))

    found = statistic(observed[None])[0]
    # No choice of direction can find more than the joint test of all of them.
    bound = _joint_tail(found, rank, dimension)
    count = int(np.clip(2e6 // (rank * m * len(added)), *_DRAWS))
    if rank <= m * len(added) or bound < 1 / count:
        return bound
    beyond = statistic(_null_scores(count, rank, dimension) @ spread.T) >= found * (1 - 1e-9)
    return min((1 + np.count_nonzero(beyond)) / (1 + count), bound)


def _directions(
    information: Array, beta: Array, observed: Array, added: Array, rival: Array
) -> tuple[Array, Array]:
    """The added columns at scores of 0 (added, new), and their slopes (scores, added, new).

    All is in the wider model's columns, the new ones last: the `information` of its coefficients
    `beta` (equations, columns), and the `added` and the `rival`'s columns, one a row.
    """
    (m, p), n_new = beta.shape, len(observed) // len(beta)
    metric = np.einsum("jpjq->pq", information.reshape(m, p, m, p))
    span = np.kron(np.eye(m), rival)
    step = span.T @ _inverse(span @ information @ span.T) @ span
    start = (step @ information @ beta.ravel()).reshape(m, p)
    pull = step.reshape(m, p, m, p)[:, -n_new:].reshape(-1, m, p)
    # What the rival's columns cannot give, such as an offset or the bend of a link, stays fixed.
    linear = added @ metric @ rival.T @ _inverse(rival @ metric @ rival.T) @ rival
    fit = (start + np.tensordot(observed, pull, 1))[:, -n_new:]
    metric = _inverse(_inverse(metric)[-n_new:, -n_new:])
    scale = linear[:, -n_new:] @ metric @ fit.T @ _inverse(fit @ metric @ fit.T)
    return (added - linear + scale @ start)[:, -n_new:], (scale @ pull)[..., -n_new:]


def _with_constant(fits: Fits) -> Design:
    design = fits.sample.design
    return design if fits.family.has_intercept else design.plus(np.ones((1, 1, design.n_rows)))


def _new_columns(model: Fits, columns: Array) -> tuple[Array, Array]:
    """An orthonormal basis of what `columns` add to the model's, and their coordinates in both."""
    design, weights = _with_constant(model), model.sample.row_weights
    weighted = weigh(columns[None], model.sample.weights)
    lengths = np.sqrt(np.maximum(np.vecdot(weighted[0], columns), 1e-300))[:, None]
    own = design.project(weighted) @ invert(design.gram(weights[None, None])[0])[0]
    left = columns - design.times(own)[0]
    gram = weigh(left[None], model.sample.weights)[0] @ left.T
    squares, vectors = np.linalg.eigh(gram / lengths / lengths.T)
    sizes, vectors = np.sqrt(squares[squares > 1e-14]), vectors[:, squares > 1e-14]
    coordinates = np.hstack([own[0, :, : model.sample.n_columns], lengths * vectors * sizes])
    return (vectors / sizes / lengths).T @ left, coordinates


def _widened(model: Fits, new: Array) -> Fits:
    """The same fit with further columns, whose coefficients are 0."""
    beta, ancillary = model.family.split(model.params)
    beta = np.pad(beta, ((0, 0), (0, 0), (0, len(new))))
    sample = replace(model.sample, design=model.sample.design.plus(new[None]))
    return Fits(model.family, sample, np.hstack([beta.reshape(1, -1), ancillary]))


def _efficient(information: Array, kept: Indices) -> Array:
    """The map from all scores to the `kept` ones, freed of the others."""
    efficient, others = np.eye(len(information))[kept], np.setdiff1d(range(len(information)), kept)
    if len(others):
        inverse = invert(information[np.ix_(others, others)][None], concave=False)[0][0]
        efficient[:, others] = -information[np.ix_(kept, others)] @ inverse
    return efficient


def _inverse(gram: Array) -> Array:
    """A generalised inverse that ignores the units of the columns."""
    scale = np.sqrt(np.abs(np.diag(gram)))
    scale[scale < 1e-10 * scale.max(initial=0)] = np.inf
    half = np.linalg.pinv(root(gram) / scale[:, None]) / scale
    return half.T @ half


def _null_scores(count: int, rank: int, dimension: float) -> Array:
    """Scores divided by their spread: normal if that is known, else a shadow of a sphere."""
    rng = np.random.default_rng(SEED)
    z = rng.standard_normal((count, rank))
    if np.isinf(dimension):
        return z
    length = (z**2).sum(axis=1) + rng.chisquare(max(dimension - rank, 1e-6), count)
    return z * np.sqrt(dimension / length)[:, None]


def _form(along: Array, reach: Array) -> Array:
    """The χ² of scores (draws, some) whose covariance has the root `reach` (draws, some, rank)."""
    lengths = np.maximum(np.linalg.norm(reach, axis=2), 1e-300)
    along, reach = along / lengths, reach / lengths[..., None]
    gram = reach @ reach.mT + 1e-11 * np.eye(along.shape[1])
    return np.vecdot(along, np.linalg.solve(gram, along[..., None])[..., 0])


def _joint_tail(statistic: float, rank: int, dimension: float) -> float:
    if np.isinf(dimension):
        return float(special.chdtrc(rank, statistic))
    rest = max(dimension - rank, 1e-6) / 2
    return float(special.betainc(rest, rank / 2, max(1 - statistic / dimension, 0)))
