"""Firth's penalised likelihood for categorical models, whose maximum is finite under separation."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .arrays import Array, Indices, total, triangle, weigh
from .chain import Derivatives, Scores, Second
from .family import CategoricalFamily
from .information import invert
from .sample import Sample
from .solver import Solution, maximize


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
    rows = _row_information(family, sample, solution.params)
    return replace(solution, inverse=invert(_summed(family, sample, rows, sample.weights))[0])


def _penalised(family: CategoricalFamily, sample: Sample, params: Array) -> Derivatives:
    chain, weights, m = family.chain(sample), sample.weights, family.n_equations
    rows = _row_information(family, sample, params)
    fisher = _summed(family, sample, rows, weights)
    noise = chain.spread(invert(fisher)[0])
    covariance = np.empty(rows.shape)
    covariance[:, :m, :m] = noise.among[:, triangle(m)]
    if noise.cross is not None and noise.ancillary is not None:
        covariance[:, :m, m:], covariance[:, m:, :m] = noise.cross, noise.cross.swapaxes(1, 2)
        covariance[:, m:, m:] = noise.ancillary[..., None]

    eta, ancillary = family.predictors(sample, params), family.ancillary(params)
    pull = family.row_scores(sample, eta, ancillary)
    for chance, scores, curvature in _outcomes(family, sample, params):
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


def _outcomes(
    family: CategoricalFamily, sample: Sample, params: Array
) -> Iterator[tuple[Array, Array, Array]]:
    """For each category: its chance, and the scores and curvature had every row fallen in it."""
    eta, ancillary = family.predictors(sample, params), family.ancillary(params)
    for category in range(family.n_categories):
        imagined = replace(sample, y=np.full((1, sample.n_rows), category, dtype=np.int16))
        loglik, *derivatives = family.terms(imagined, eta, ancillary)
        scores, curvature = (
            np.nan_to_num(np.stack(np.broadcast_arrays(loglik, *each)[1:], axis=1))
            for each in derivatives
        )
        yield np.exp(loglik)[:, None], scores, curvature


def _row_information(family: CategoricalFamily, sample: Sample, params: Array) -> Array:
    """Each row's expected information in its predictors and the ancillary parameters."""
    outcomes = _outcomes(family, sample, params)
    return sum((chance * s)[:, :, None] * s[:, None] for chance, s, _ in outcomes)  # type: ignore[return-value]


def _summed(family: CategoricalFamily, sample: Sample, rows: Array, weights: Array | None) -> Array:
    m, rows = family.n_equations, rows if weights is None else rows * weights[:, None, None]
    second = Second(rows[:, *np.triu_indices(m)])
    if family.n_ancillary:
        second = Second(second.among, rows[:, :m, m:], rows[:, m:, m:].sum(axis=-1))
    return family.chain(sample).gram(second)
