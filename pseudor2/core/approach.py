"""Bring fits next to their maxima cheaply, so that Newton's method needs a single pass.

The steps read the design in single precision. For one large fit they are quasi-Newton ones (BFGS),
which need no second derivatives. Nothing but the starting point depends on them.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .arrays import Array, weigh
from .chain import Scores
from .family import Family
from .information import invert, times
from .sample import Sample

Rough = Callable[[Array], Array]
"""Multiplies a vector (k,) by a rough covariance of the estimates."""

LIMIT = 1e-13
"""The gain at which a fit whose estimates keep running is left."""

_RUNNING = 0.01  # below this gain, steps that keep halving it are those of a separated fit
_MOST_STEPS = 30
_MOST_NEWTON_STEPS = 5
_MOST_INFLATION = 1e4  # of the variances by collinearity, past which single precision fails
_WORTH_A_COPY = 2**14  # fits times rows
_LARGEST_COPY = 2**25  # a design of more numbers is read as it is, to spare the memory


def approach(family: Family, sample: Sample, start: Array, rough: Rough, tol: float) -> Array:
    """Climb from `start` (1, k), and return the best point seen."""
    precision = np.float32 if sample.design.numbers.size < _LARGEST_COPY else np.float64
    blocks = [_as(precision, sample.rows(rows)) for rows in sample.slices(2 * family.n_equations)]
    here, best, least, history = start[0], start[0], np.inf, list[tuple[Array, Array]]()
    gains = [np.inf, np.inf]
    with np.errstate(all="ignore"):
        gradient = _gradient(family, blocks, here)
        for _ in range(_MOST_STEPS):
            step = _step(gradient, history, rough)
            gain = float(step @ gradient) / 2
            if not 0 <= gain < 4 * least:  # diverging, or down to the rounding
                break
            if gain < 20 * tol:
                return (here + step)[None]
            gains.append(gain)
            if gain < _RUNNING and np.allclose(np.divide(gains[-3:-1], gain), [4, 2], rtol=0.15):
                return (here + step * np.log2(gain / LIMIT))[None]  # along an infinite direction
            best, least = (here, gain) if gain < least else (best, least)
            here, before, gradient = here + step, gradient, _gradient(family, blocks, here + step)
            history.append((step, before - gradient))
    return best[None]


def approach_together(family: Family, sample: Sample, start: Array, tol: float) -> Array:
    """Take Newton steps for a batch (batch, k). A fit that does not close in keeps its start."""
    if (
        family.rough_terms is None
        or sample.design.factors
        or sample.absorbed
        or len(start) * sample.n_rows < _WORTH_A_COPY
        or sample.design.numbers.size >= _LARGEST_COPY
    ):
        return start
    y = sample.y.astype(np.float32)
    weights: Any = None if sample.weights is None else sample.weights.astype(np.float32)
    single = _as(np.float32, replace(sample, y=y, weights=weights))
    blocks = list(single.blocks(len(start)))
    here, earlier, sound = start, np.full(len(start), np.inf), np.ones(len(start), dtype=bool)
    with np.errstate(all="ignore"):
        for _ in range(_MOST_NEWTON_STEPS):
            gradient, information = _rough_derivatives(family.rough_terms, blocks, here)
            inverse, singular = invert(information)
            step = times(inverse, gradient)
            gain = np.vecdot(step, gradient) / 2
            inflation = np.einsum("bii,bii->b", inverse, information)
            sound &= ~singular & (inflation < _MOST_INFLATION) & (gain < earlier / 2 + tol)
            here, earlier = np.where(sound[:, None], here + step, start), gain
            # The next gain would be about a hundredth of this one's square.
            if np.count_nonzero(sound & (gain**2 > 100 * tol)) <= len(start) // 16:
                break
    return here


def _rough_derivatives(
    terms: Callable[[Array, Array], tuple[Array, Array]], blocks: list[Sample], at: Array
) -> tuple[Array, Array]:
    against = -at[:, None].astype(blocks[0].design.numbers.dtype)
    gradient, information = np.zeros(1), np.zeros(1)
    for block in blocks:
        eta = block.design.times(against)
        if block.offset is not None:
            eta -= block.offset[:, None]
        scores, curvature = terms(block.y[:, None], eta)
        gradient = gradient + block.design.project(weigh(scores, block.weights))[:, 0]
        information = information + block.design.gram(weigh(curvature, block.weights))[:, 0]
    return gradient, information


def _step(gradient: Array, history: list[tuple[Array, Array]], rough: Rough) -> Array:
    """Multiply by the rough covariance, corrected for each earlier step and change of gradient."""
    if not history:
        return rough(gradient)
    *earlier, (step, change) = history
    along = step @ gradient / (step @ change)
    rest = _step(gradient - along * change, earlier, rough)
    return rest + (along - change @ rest / (step @ change)) * step


def _as(precision: type, sample: Sample) -> Sample:
    designs = [replace(d, numbers=d.numbers.astype(precision, copy=False)) for d in sample.designs]
    return sample.with_designs(designs)


def _gradient(family: Family, blocks: list[Sample], at: Array) -> Array:
    precision = blocks[0].design.numbers.dtype
    params, total = at[None].astype(precision), np.zeros(len(at))
    for block in blocks:
        scores = family.row_scores(
            block, family.predictors(block, params), family.ancillary(at[None])
        )
        if block.weights is not None:
            scores = scores * block.weights[:, None]
        total += Scores(scores.astype(precision, copy=False), family.chain(block)).total(None)[0]
    return total
