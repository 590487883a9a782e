"""Firth's penalised likelihood for categorical models, whose maximum is finite under separation."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import tee

import numpy as np

from .arrays import Array, Indices, total, triangle, upper_cells, weigh
from .chain import Derivatives, Scores, Second
from .family import CategoricalFamily
from .information import invert
from .sample import Sample
from .solver import Solution, maximize

Outcomes = Iterator[tuple[Array, Array, Array]]


def solve_firth(
    family: CategoricalFamily,
    sample: Sample,
    start: Array | None = None,
    *,
    tol: float | None = None,
) -> Solution:
    """Maximise the log-likelihood plus half the log-determinant of the Fisher information."""

    def objective(params: Array, fits: Indices | slice) -> Derivatives:
        with np.errstate(all="ignore"):
            return _penalised(family, sample.select(fits), params)

    start = family.start(sample) if start is None else start
    start = np.broadcast_to(start, (max(len(start), sample.batch), start.shape[1]))
    solution = maximize(
        objective, start, tol=1e-18 if tol is None else min(tol, 1e-8), max_iter=1000
    )
    eta, ancillary = family.predictors(sample, solution.params), family.ancillary(solution.params)
    rows = _row_information(_outcomes(family, sample, eta, ancillary))
    return replace(solution, inverse=invert(_summed(family, sample, rows, sample.weights))[0])


def _penalised(family: CategoricalFamily, sample: Sample, params: Array) -> Derivatives:
    chain, weights, m = family.chain(sample), sample.weights, family.n_equations
    eta, ancillary = family.predictors(sample, params), family.ancillary(params)
    outcomes = partial(_outcomes, family, sample, eta, ancillary)
    # Many categories would fill the memory, so theirs are worked out twice.
    first, second = tee(outcomes()) if family.n_categories <= 3 else (outcomes(), outcomes())
    rows = _row_information(first)
    fisher = _summed(family, sample, rows, weights)
    noise = chain.spread(invert(fisher)[0])
    covariance = np.empty(rows.shape)
    covariance[:, :m, :m] = noise.among[:, triangle(m)]
    if noise.cross is not None and noise.ancillary is not None:
        covariance[:, :m, m:], covariance[:, m:, :m] = noise.cross, noise.cross.swapaxes(1, 2)
        covariance[:, m:, m:] = noise.ancillary[..., None]

    pull = family.row_scores(sample, eta, ancillary)
    for chance, scores, curvature in second:
        spread = np.einsum("bijn,bjn->bin", covariance, scores)
        length = np.einsum("bin,bin->bn", spread, scores)[:, None]
        bend = np.einsum("bijn,bjn->bin", curvature[:, triangle(len(scores[0]))], spread)
        pull = pull + chance * (0.5 * length * scores - bend)
    # Each row's leverage acts as further observations, which speeds the climb.
    leverage = weigh(np.einsum("bijn,bijn->bn", covariance, rows), weights)
    loglik = total(family.loglik(sample, eta, ancillary), weights)
    return Derivatives(
        loglik + 0.5 * np.linalg.slogdet(fisher)[1],
        Scores(pull, chain).total(weights),
        fisher + _summed(family, sample, rows, leverage),
    )


def _outcomes(family: CategoricalFamily, sample: Sample, eta: Array, ancillary: Array) -> Outcomes:
    """For each category: its chance, and the scores and curvature had every row fallen in it."""
    for category in range(family.n_categories):
        imagined = replace(sample, y=np.full((1, sample.n_rows), category, dtype=np.int16))
        loglik, scores, curvature = family.terms(imagined, eta, ancillary)
        found = np.empty((len(loglik), len(scores) + len(curvature), sample.n_rows))
        for j, values in enumerate([*scores, *curvature]):
            found[:, j] = values
        found[~np.isfinite(found)] = 0  # where the category has no chance
        yield np.exp(loglik)[:, None], found[:, : len(scores)], found[:, len(scores) :]


def _row_information(outcomes: Outcomes) -> Array:
    """Each row's expected information in its predictors and the ancillary parameters."""
    return sum((chance * s)[:, :, None] * s[:, None] for chance, s, _ in outcomes)  # type: ignore[return-value]


def _summed(family: CategoricalFamily, sample: Sample, rows: Array, weights: Array | None) -> Array:
    m, rows = family.n_equations, rows if weights is None else rows * weights[:, None, None]
    second = Second(rows[:, *upper_cells(m)])
    if family.n_ancillary:
        second = Second(second.among, rows[:, :m, m:], rows[:, m:, m:].sum(axis=-1))
    return family.chain(sample).gram(second)
