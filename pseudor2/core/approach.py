"""Bring one large fit next to its maximum cheaply, so that Newton's method needs a single pass.

The steps are quasi-Newton ones (BFGS), which need no second derivatives, and they read the design
in single precision. Nothing but the starting point depends on them.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .arrays import Array
from .chain import Scores
from .family import Family
from .sample import Sample

Rough = Callable[[Array], Array]
"""Multiplies a vector (k,) by a rough covariance of the estimates."""

_MOST_STEPS = 30
_LARGEST_COPY = 2**25  # a design of more numbers is read as it is, to spare the memory


def approach(family: Family, sample: Sample, start: Array, rough: Rough, tol: float) -> Array:
    """Climb from `start` (1, k), and return the best point seen."""
    precision = np.float32 if sample.design.numbers.size < _LARGEST_COPY else np.float64
    blocks = [_as(precision, sample.rows(rows)) for rows in sample.slices(2 * family.n_equations)]
    here, best, least, history = start[0], start[0], np.inf, list[tuple[Array, Array]]()
    with np.errstate(all="ignore"):
        gradient = _gradient(family, blocks, here)
        for _ in range(_MOST_STEPS):
            step = _step(gradient, history, rough)
            gain = float(step @ gradient) / 2
            if not 0 <= gain < 4 * least:  # diverging, or down to the rounding
                break
            if gain < 20 * tol:
                return (here + step)[None]
            best, least = (here, gain) if gain < least else (best, least)
            here, before, gradient = here + step, gradient, _gradient(family, blocks, here + step)
            history.append((step, before - gradient))
    return best[None]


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
