"""Firth's penalised likelihood for binary models, whose maximum is finite under separation."""

from dataclasses import replace

import numpy as np

from ..families import Binary, Derivatives
from .arrays import Array, Indices, gram, project, quadratic, weigh
from .sample import Sample
from .solver import Solution, evaluate, invert, maximize


def solve_firth(
    family: Binary, sample: Sample, start: Array | None = None, *, tol: float = 1e-18
) -> Solution:
    """Maximise the log-likelihood plus half the log-determinant of the Fisher information."""

    def objective(params: Array, fits: Indices | slice) -> Derivatives:
        some = sample.select(fits)
        plain = evaluate(family, some, params)
        with np.errstate(all="ignore"):
            weight, growth = _fisher_weights(family, some, params)
            fisher = gram(some.X, weight)[:, 0]
            leverage = weight * quadratic(some.X, invert(fisher)[0][:, None])
            return Derivatives(
                plain.value + 0.5 * np.linalg.slogdet(fisher)[1],
                plain.gradient + 0.5 * project(leverage * growth, some.X)[:, 0],
                # Each row's leverage acts as extra observations, which speeds the climb.
                fisher + gram(some.X, leverage * _unit(weight, some))[:, 0],
            )

    start = family.start(sample) if start is None else np.repeat(start, sample.batch, axis=0)
    solution = maximize(objective, start, tol=tol, max_iter=1000)
    fisher = gram(sample.X, _fisher_weights(family, sample, solution.params)[0])[:, 0]
    return replace(solution, covariance=invert(fisher)[0])


def _fisher_weights(family: Binary, sample: Sample, params: Array) -> tuple[Array, Array]:
    """Each row's expected information, and the derivative of its logarithm."""
    link, eta = family.link, family.predictors(sample, params)
    log_pdf = link.log_pdf(eta)
    on_event, on_other = np.exp(log_pdf - link.log_cdf(eta)), np.exp(log_pdf - link.log_sf(eta))
    return weigh(on_event * on_other, sample.weights), 2 * link.slope(eta) - on_event + on_other


def _unit(weight: Array, sample: Sample) -> Array:
    return (
        weight if sample.weights is None else weight / np.maximum(sample.weights[:, None], 1e-300)
    )
