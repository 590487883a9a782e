"""Firth's penalised likelihood for binary models, whose maximum is finite under separation."""

from dataclasses import replace

import numpy as np

from .arrays import Array, Indices, weigh
from .chain import Derivatives
from .family import CategoricalFamily
from .information import invert
from .sample import Sample
from .solver import Solution, evaluate, maximize


def solve_firth(
    family: CategoricalFamily,
    sample: Sample,
    start: Array | None = None,
    *,
    tol: float | None = None,
) -> Solution:
    """Maximise the log-likelihood plus half the log-determinant of the Fisher information."""

    def objective(params: Array, fits: Indices | slice) -> Derivatives:
        some = sample.select(fits)
        plain = evaluate(family, some, params)
        with np.errstate(all="ignore"):
            weight, growth = _fisher_weights(family, some, params)
            fisher = some.design.gram(weight)[:, 0]
            leverage = weight * some.design.quadratic(invert(fisher)[0][:, None])
            return Derivatives(
                plain.value + 0.5 * np.linalg.slogdet(fisher)[1],
                plain.gradient + 0.5 * some.design.project(leverage * growth)[:, 0],
                # Each row's leverage acts as extra observations, which speeds the climb.
                fisher + some.design.gram(leverage * _unit(weight, some))[:, 0],
            )

    start = family.start(sample) if start is None else np.repeat(start, sample.batch, axis=0)
    solution = maximize(
        objective, start, tol=1e-18 if tol is None else min(tol, 1e-8), max_iter=1000
    )
    fisher = sample.design.gram(_fisher_weights(family, sample, solution.params)[0])[:, 0]
    return replace(solution, inverse=invert(fisher)[0])


def _fisher_weights(
    family: CategoricalFamily, sample: Sample, params: Array
) -> tuple[Array, Array]:
    """Each row's expected information, and the derivative of its logarithm."""
    link, eta = family.link, family.predictors(sample, params)
    log_pdf = link.log_pdf(eta)
    on_event, on_other = np.exp(log_pdf - link.log_cdf(eta)), np.exp(log_pdf - link.log_sf(eta))
    return weigh(on_event * on_other, sample.weights), 2 * link.slope(eta) - on_event + on_other


def _unit(weight: Array, sample: Sample) -> Array:
    return (
        weight if sample.weights is None else weight / np.maximum(sample.weights[:, None], 1e-300)
    )
