"""Metropolis moves on the logit likelihood itself, for where Pólya-Gamma weights drag.

The weights overstate what a row with a probability near 0 or 1 can tell, so with rare events or
separation the Gibbs steps are far shorter than the posterior is wide. These moves are not.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..core.arrays import Array

if TYPE_CHECKING:
    from .gibbs import Sampler

_SLOW = 0.6  # the autocorrelation from which a direction gets a move of its own
MOST_DIRECTIONS = 3


def slow_directions(history: Array, least: float = _SLOW) -> Array:
    """The directions (some, k), one SD long, in which draws (sweep, chain, k) move slowest."""
    sweeps, chains, k = history.shape
    if not 0 < 6 * k < sweeps * chains:
        return np.empty((0, k))
    centred = history.reshape(-1, k) - history.mean(axis=(0, 1))
    _, lengths, axes = np.linalg.svd(centred / np.sqrt(len(centred)), full_matrices=False)
    lengths = np.maximum(lengths, 1e-9 * lengths[0])
    steps = np.diff(history, axis=0).reshape(-1, k) @ axes.T / lengths
    mobility, vectors = np.linalg.eigh(steps.T @ steps / len(steps))
    slow = np.flatnonzero(1 - mobility / 2 > least)[:MOST_DIRECTIONS]
    return (vectors[:, slow].T * lengths) @ axes


def jump(sampler: Sampler, directions: list[Array]) -> None:
    """Offer each group an effect from its prior, then step along each slow direction."""
    loglik = _group_loglik(sampler, sampler.beta, sampler.effects)
    if len(sampler.effects):
        noise = sampler.rng.standard_normal(sampler.effects.shape)
        if sampler.spread is None:
            effects = noise / np.sqrt(sampler.precision[0])
        else:
            effects = _transform(sampler.spread.factor(sampler.spread.params), noise)
        offered = _group_loglik(sampler, sampler.beta, effects)
        taken = sampler.rng.standard_exponential(loglik.shape) > loglik - offered
        sampler.effects = np.where(taken, effects, sampler.effects)
        loglik = np.where(taken, offered, loglik)
    total = loglik.sum(axis=1)
    for direction in directions:
        total = _step(sampler, direction, total)


def _step(sampler: Sampler, direction: Array, loglik: Array) -> Array:
    """Move the coefficients and the covariance, the group effects stretching with the latter."""
    rng, spread, p = sampler.rng, sampler.spread, sampler.beta.shape[1]
    length = rng.standard_normal((sampler.chains, 1)) * rng.choice([1.0, 2.0, 3.0, 6.0])
    beta, effects = sampler.beta + length * direction[:p], sampler.effects
    middle = (beta + sampler.beta) / 2
    gain = np.vecdot(beta - sampler.beta, sampler.prior_shift - middle @ sampler.prior_precision)
    if spread is not None:
        moved = spread.candidates(spread.params + length * direction[p:])
        stretch = spread.factor(moved[:, : spread.size]) @ np.linalg.inv(
            spread.factor(spread.params)
        )
        effects = _transform(stretch, effects)
        gain += spread.log_prior(moved) - spread.log_prior(spread.current)
    offered = _group_loglik(sampler, beta, effects).sum(axis=1)
    taken = (rng.standard_exponential(sampler.chains) > loglik - offered - gain)[:, None]
    sampler.beta = np.where(taken, beta, sampler.beta)
    sampler.effects = np.where(taken, effects, sampler.effects)
    if spread is not None:
        spread.current = np.where(taken, moved, spread.current)
    return np.where(taken[:, 0], offered, loglik)


def _transform(matrices: Array, effects: Array) -> Array:
    return (matrices @ effects.swapaxes(0, 1)).swapaxes(0, 1)


def _group_loglik(sampler: Sampler, beta: Array, effects: Array) -> Array:
    layout = sampler.layout
    eta = layout.predictor(beta, effects)[:, None]
    return layout.total(layout.family.loglik(layout.sample, eta, beta[:, :0]))
