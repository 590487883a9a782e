"""Metropolis moves on the logit likelihood itself, for where Pólya-Gamma weights drag.

The weights overstate what a row with a probability near 0 or 1 can tell, so with rare events or
separation the Gibbs steps are far shorter than the posterior is wide. These moves are not.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ...core.arrays import Array

if TYPE_CHECKING:
    from .gibbs import Level, Sampler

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
    levels, eta = sampler.levels[: len(sampler.layout.factors)], sampler.predictor()
    loglik = _loglik(sampler, eta)
    for level in levels:
        factor = level.factor
        effects = level.spread.colour(sampler.rng.standard_normal(level.effects.shape))
        moved = eta + factor.predict(effects - level.effects)
        offered = _loglik(sampler, moved)
        loss = factor.total(loglik - offered)
        taken = sampler.rng.standard_exponential(loss.shape) > loss
        level.effects, rows = np.where(taken, effects, level.effects), factor.spread(taken)
        eta, loglik = np.where(rows, moved, eta), np.where(rows, offered, loglik)
    total = loglik.sum(axis=1)
    for direction in directions:
        total = _step(sampler, levels, direction, total)


def _step(sampler: Sampler, levels: list[Level], direction: Array, loglik: Array) -> Array:
    """Move the coefficients and the covariances, the group effects stretching with the latter."""
    rng = sampler.rng
    length = rng.standard_normal((sampler.chains, 1)) * rng.choice([1.0, 2.0, 3.0, 6.0])
    step, *steps = sampler.split(length * direction)
    beta = sampler.beta + step
    gain = np.vecdot(step, sampler.prior_shift - (beta - step / 2) @ sampler.prior_precision)
    if sampler.gaps is not None:
        gain += sampler.gaps.log_factor(beta) - sampler.gaps.log_factor(sampler.beta)
    eta = sampler.layout.fixed(beta)
    moves = [
        level.spread.stretch(own, level.effects) for level, own in zip(levels, steps, strict=False)
    ]
    for level, move in zip(levels, moves, strict=True):
        eta += level.factor.predict(move.effects)
        gain += move.gain
    offered = _loglik(sampler, eta).sum(axis=1)
    taken = (rng.standard_exponential(sampler.chains) > loglik - offered - gain)[:, None]
    sampler.beta = np.where(taken, beta, sampler.beta)
    for level, move in zip(levels, moves, strict=True):
        level.effects = np.where(taken, move.effects, level.effects)
        level.spread.current = np.where(taken, move.candidate, level.spread.current)
    return np.where(taken[:, 0], offered, loglik)


def _loglik(sampler: Sampler, eta: Array) -> Array:
    return sampler.layout.outcome.at(eta, np.empty(0)).loglik
