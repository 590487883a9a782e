"""The one Newton solver. It climbs a whole batch of objectives at once."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .arrays import Array, Indices, Mask
from .chain import Derivatives
from .family import Family
from .information import Inverse, dense, invert_any, times
from .sample import Sample

Objective = Callable[[Array, Indices | slice], Derivatives]
"""Evaluates parameters (some, k) for the named members of the batch."""

_MOVING = 0.02
_LARGE = 30_000


@dataclass(frozen=True, eq=False)
class Solution:
    """Where each climb ended.

    Attributes
    ----------
    params, value : (batch, k), (batch,)
    inverse
        The inverse of the observed information, taken just before the last, tiny step.
    start_value : (batch,)
    step : (batch, k)
        That last step.
    converged : (batch,)
        Nothing more is to be gained.
    unbounded : (batch,)
        The information is singular, or the estimates keep running though the likelihood has
        levelled off: collinear columns, or separation.
    """

    params: Array
    value: Array
    inverse: Inverse
    start_value: Array
    step: Array
    converged: Mask
    unbounded: Mask

    @property
    def covariance(self) -> Array:
        """The `inverse` written out: (batch, k, k)."""
        return dense(self.inverse)

    @property
    def ok(self) -> Mask:
        """Which fits reached a finite, unique maximum."""
        return self.converged & ~self.unbounded


def evaluate(family: Family, sample: Sample, params: Array) -> Derivatives:
    """A family's log-likelihood and derivatives over all rows, the information written out."""
    value, gradient, information = accumulate(family, sample, params)
    return Derivatives(value, gradient, dense(information))


def accumulate(family: Family, sample: Sample, params: Array) -> Derivatives:
    """Sum the derivatives a block of rows at a time. The information may be an `Arrow`."""
    width = len(params) * (family.n_equations**2 // 2 + family.n_ancillary + 2)
    with np.errstate(all="ignore"):  # a wild trial step gives inf or NaN, and is then halved
        blocks = (family.derivatives(block, params) for block in sample.blocks(width))
        sums = next(blocks)
        for block in blocks:
            sums = Derivatives(*(a + b for a, b in zip(sums, block, strict=True)))
    return sums


def solve(
    family: Family,
    sample: Sample,
    start: Array | None = None,
    *,
    tol: float | None = None,
    max_iter: int = 100,
    lengths: Array | None = None,
) -> Solution:
    """Maximise a family's likelihood for every fit of a batch.

    The design must have full rank and not be nearly collinear; see `Basis`. `start` is
    (batch or 1, k). A fit stops when its next step would gain less than `tol`, and takes that
    step, so its error is of the order of `tol` standard errors. Up to 1e-6 is safe where the
    covariance is not needed to many digits. The `lengths` (k,) of the parameters' columns, if
    known, save a pass.
    """
    if start is None:
        start = _start(family, sample)
    start = np.broadcast_to(start, (max(len(start), sample.batch), start.shape[1]))
    solution = maximize(
        lambda params, fits: accumulate(family, sample.select(fits), params),
        start,
        concave=family.concave,
        tol=min(1e-14 * float(sample.size.max()), 1e-8) if tol is None else tol,
        max_iter=max_iter,
    )
    if lengths is not None and (np.abs(solution.step) @ lengths < _MOVING).all():
        return solution
    return replace(solution, unbounded=solution.unbounded | _running(family, sample, solution))


def maximize(
    objective: Objective,
    start: Array,
    *,
    concave: bool = True,
    tol: float = 1e-10,
    max_iter: int = 100,
) -> Solution:
    """Newton's method with step halving, on every row of `start` (batch, k)."""
    batch, k = start.shape
    here = np.array(start, dtype=float)
    value, gradient, information = objective(here, slice(None))
    inverse, singular = invert_any(information, concave=concave)
    end = Solution(
        here.copy(),
        value.copy(),
        inverse.copy(),
        value.copy(),
        np.empty((batch, k)),
        np.zeros(batch, dtype=bool),
        np.zeros(batch, dtype=bool),
    )
    active, stuck = np.arange(batch), np.zeros(batch, dtype=bool)
    for iteration in range(max_iter + 1):
        with np.errstate(invalid="ignore", over="ignore"):
            step = times(inverse, gradient)
            gain = 0.5 * np.vecdot(step, gradient)
        broken = ~np.isfinite(gain + value)
        level = (np.abs(gain) < tol) & ~broken
        done = level | stuck | broken | (iteration == max_iter)
        if done.any():
            ended, last = active[done], (level & ~singular)[done]
            end.params[ended] = here[done] + np.where(last[:, None], step[done], 0)
            end.value[ended] = value[done] + np.where(last, gain[done], 0)
            end.inverse[ended], end.step[ended] = inverse[done], step[done]  # type: ignore[assignment]
            end.converged[ended] = (level | (stuck & (np.abs(gain) < 1e-5)))[done]
            end.unbounded[ended] = (singular & ~broken)[done]
            if done.all():
                break
            active, here, step, value = active[~done], here[~done], step[~done], value[~done]
        members = slice(None) if len(active) == batch else active
        here, (value, gradient, information), stuck = _advance(
            objective, members, active, here, step, value
        )
        inverse, singular = invert_any(information, concave=concave)
    return end


def _advance(
    objective: Objective,
    members: Indices | slice,
    active: Indices,
    here: Array,
    step: Array,
    value: Array,
) -> tuple[Array, Derivatives, Mask]:
    """Take the steps, halving those that lead downhill. Also say which fits cannot move."""
    floor = value - 1e-13 * np.abs(value)
    there = here + step
    found = objective(there, members)
    stuck = np.zeros(len(here), dtype=bool)
    worse = np.flatnonzero(~(found.value >= floor))
    for attempt in range(1, 32):
        if not len(worse):
            break
        stuck[worse] = attempt == 31
        fraction = 0.0 if attempt == 31 else 0.5 ** (attempt * (attempt + 5) // 6)
        there[worse] = here[worse] + fraction * step[worse]
        retried = objective(there[worse], active[worse])
        for whole, part in zip(found, retried, strict=True):
            whole[worse] = part
        worse = worse[~(retried.value >= floor[worse])]
    return there, found, stuck


def _start(family: Family, sample: Sample) -> Array:
    """Start a large single fit from the maximum for a sixteenth of its rows."""
    k = family.n_params(*(design.n_columns for design in sample.designs))
    if sample.batch == 1 and sample.sets is None and sample.n_rows > max(_LARGE, 400 * k):
        rows = np.sort(np.random.default_rng(0).integers(sample.n_rows, size=sample.n_rows // 16))
        pilot = solve(family, sample.rows(rows), tol=1e-4, max_iter=12)
        if pilot.ok[0]:
            return pilot.params
    return family.start(sample)


def _running(family: Family, sample: Sample, solution: Solution) -> Mask:
    """Whether the last step still moved some row's linear predictor, though it gained nothing."""
    if family.least_squares:
        return np.zeros(len(solution.step), dtype=bool)
    moves = family.chain(sample).times(np.nan_to_num(solution.step))
    if sample.weights is not None:
        moves *= sample.weights[:, None, :] > 0
    return np.maximum(moves.max(axis=(1, 2)), -moves.min(axis=(1, 2))) > _MOVING
