"""The one Newton solver. It climbs a whole batch of objectives at once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from . import absorption
from .approach import LIMIT, approach, approach_together
from .arrays import Array, Indices, Mask, total
from .chain import Derivatives
from .family import Family
from .information import ArrowInverse, Inverse, dense, invert_any, times
from .sample import Sample

Objective = Callable[[Array, Indices | slice], Derivatives]
"""Evaluates parameters (some, k) for the named members of the batch."""

_MOVING = 0.02
_CERTAIN = 1e-8  # the score of a row that is predicted perfectly
_CREEP = 1e-9  # a gain that counts as none once the iterations have run out
_LARGE = 200_000  # rows times parameters, from which a start is worth some work
_LONGEST = 3.0  # the furthest that the logarithm of a dispersion moves in one step
_ROUGH = 1e-3  # from this tolerance on, a fit is not examined for separation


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
    gain : (batch,)
        What the last step gained.
    effects : (batch, rows)
        The summed effects of any absorbed factors.
    """

    params: Array
    value: Array
    inverse: Inverse
    start_value: Array
    step: Array
    converged: Mask
    unbounded: Mask
    gain: Array
    effects: Array | None = None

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
    if sample.absorbed:
        return absorption.profile(family, sample, params)[0]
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
    tol = min(1e-14 * float(sample.size.max()), 1e-8) if tol is None else tol
    guessed = start is None
    start = _start(family, sample, tol) if start is None else start
    start = np.broadcast_to(start, (max(len(start), sample.batch), start.shape[1]))
    if len(start) > 1 and tol <= _ROUGH:
        start = approach_together(family, sample, start, tol)
    solution = _climb(family, sample, start, tol, max_iter)
    if guessed and not solution.converged.all() and sample.batch == 1:  # a shortcut went astray
        solution = _climb(family, sample, family.start(sample), tol, max_iter)
    if family.least_squares or tol > _ROUGH:
        return solution
    still = lengths is not None and (np.abs(solution.step) @ lengths < _MOVING).all()
    if still and not solution.unbounded.any():
        return solution
    moving = _moves(family, sample, solution).max(axis=1) > _MOVING
    doubtful = np.flatnonzero((moving | solution.unbounded) & solution.converged)
    if len(doubtful):
        _examine(family, sample, solution, doubtful, min(max_iter, 30))
    return solution


def maximize(
    objective: Objective,
    start: Array,
    *,
    concave: bool = True,
    tol: float = 1e-10,
    max_iter: int = 100,
    scales: slice | None = None,
) -> Solution:
    """Newton's method with step halving, on every row of `start` (batch, k).

    `scales` are logarithms of dispersions. Their steps are kept short, since a long one can land
    on the plateau at a dispersion of 0, far from the maximum.
    """
    batch = len(start)
    here = np.array(start, dtype=float)
    value, gradient, information = objective(here, slice(None))
    inverse, singular = invert_any(information, concave=concave)
    first, end = value.copy(), None
    active, stuck = np.arange(batch), np.zeros(batch, dtype=bool)
    earlier = np.full((2, batch), np.inf)  # the last two gains
    for iteration in range(max_iter + 1):
        with np.errstate(invalid="ignore", over="ignore"):
            step = times(inverse, gradient)
            gain = 0.5 * np.vecdot(step, gradient)
        broken = ~np.isfinite(gain + value)
        level = (np.abs(gain) < tol) & ~broken
        done = level | stuck | broken | (iteration == max_iter)
        if len(active) == batch and level.all() and not singular.any():  # the usual end
            return Solution(here + step, value + gain, inverse, first, step, level, singular, gain)
        if done.any():
            end = end or _blank(here, first, inverse)
            ended, last = active[done], (level & ~singular)[done]
            end.params[ended] = here[done] + np.where(last[:, None], step[done], 0)
            end.value[ended] = value[done] + np.where(last, gain[done], 0)
            end.inverse[ended], end.step[ended] = inverse[done], step[done]  # type: ignore[assignment]
            # Along a direction with less curvature than rounding can show, a fit only creeps.
            creeping = singular & ~broken & (np.abs(gain) < _CREEP) & concave
            end.converged[ended] = (level | creeping | (stuck & (np.abs(gain) < 1e-5)))[done]
            end.unbounded[ended], end.gain[ended] = (singular & ~broken)[done], gain[done]
            if done.all():
                break
            active, here, step, value = active[~done], here[~done], step[~done], value[~done]
            gain, earlier = gain[~done], earlier[:, ~done]
        if iteration > 3:
            step *= _leap(gain, earlier)[:, None]
        if scales is not None:
            step /= np.maximum(np.abs(step[:, scales]).max(axis=1) / _LONGEST, 1)[:, None]
        earlier[0], earlier[1] = earlier[1], gain
        members = slice(None) if len(active) == batch else active
        here, (value, gradient, information), stuck = _advance(
            objective, members, active, here, step, value
        )
        inverse, singular = invert_any(information, concave=concave)
    assert end is not None
    return end


def _blank(params: Array, start_value: Array, inverse: Inverse) -> Solution:
    """A solution of the right shapes, to be filled in."""
    flags, values = np.zeros((2, len(params)), dtype=bool), np.empty((2, len(params)))
    return Solution(
        params.copy(),
        values[0],
        inverse.copy(),
        start_value,
        params.copy(),
        flags[0],
        flags[1],
        values[1],
    )


def _leap(gain: Array, earlier: Array) -> Array:
    """How many steps to take at once.

    Along an infinite direction every step is the same, and gains 1/e of the one before. The
    more nearly that holds, the further it is safe to go.
    """
    with np.errstate(all="ignore"):
        ratios = np.array([gain / earlier[1], earlier[1] / earlier[0]])
        unsteadiness = np.abs(ratios - np.exp(-1)).max(axis=0)
        length = np.minimum(np.log(gain / LIMIT) + 1, 0.1 / unsteadiness)
        return np.where((unsteadiness < 0.03) & (gain < 0.1), np.maximum(length, 1), 1)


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


def _start(family: Family, sample: Sample, tol: float) -> Array:
    """Start a large single fit from what a part of its rows says, and approach the maximum."""
    k, n = family.n_params(*(design.n_columns for design in sample.designs)), sample.n_rows
    tied = sample.sets is not None or sample.absorbed
    if (
        sample.batch > 1
        or tied
        or family.least_squares
        or tol > 1e-5
        or n * k < _LARGE
        or n < 60 * k
    ):
        return family.start(sample)
    start, coded = family.start(sample), bool(sample.design.factors)
    size = max(n // 32, (100 if coded else 20) * k)  # levels are known from fewer rows than slopes
    part = (
        sample
        if size > n / 2
        else sample.rows(np.sort(np.random.default_rng(0).integers(n, size=size)))
    )
    if size > 100 * k:
        pilot = solve(family, part, tol=0.1, max_iter=8)
        near, inverse, sound = pilot.params, pilot.inverse, pilot.ok
    else:
        information = accumulate(family, part, start).information
        inverse, singular = invert_any(information, concave=family.concave)
        near, sound = start, ~singular
    if not sound[0]:
        return start
    share = part.size / sample.size
    near = approach(family, sample, near, lambda v: times(inverse, v[None])[0] * share, tol)
    return near if np.isfinite(near).all() else start


def _climb(family: Family, sample: Sample, start: Array, tol: float, max_iter: int) -> Solution:
    options: dict[str, Any] = {"concave": family.concave, "tol": tol, "max_iter": max_iter}
    if family.ancillary_names and not family.concave:
        options["scales"] = slice(start.shape[1] - family.n_ancillary, start.shape[1])
    if not sample.absorbed:
        return maximize(
            lambda at, fits: accumulate(family, sample.select(fits), at), start, **options
        )
    k, crossed = start.shape[1], absorption.Crossed(sample.absorbed)
    if sample.effects is None:
        sample = replace(sample, effects=absorption.first_effects(family, sample))
    found = maximize(
        lambda at, fits: absorption.derivatives(family, sample.select(fits), at, crossed),
        absorption.padded(sample, start),
        **options,
    )
    assert isinstance(found.inverse, ArrowInverse)
    effects = sample.effects + crossed.design.times(found.params[:, None, k:])[:, 0]  # type: ignore[operator]
    own: dict[str, Any] = {
        "params": found.params[:, :k],
        "step": found.step[:, :k],
        "inverse": found.inverse.corner,
    }
    return replace(found, effects=effects, **own)


def _moves(family: Family, sample: Sample, solution: Solution) -> Array:
    """How far the last step moved each row's linear predictors: (batch, rows)."""
    moves = family.chain(sample).times(np.nan_to_num(solution.step))
    np.abs(moves, out=moves)
    moves = moves[:, 0] if moves.shape[1] == 1 else moves.max(axis=1)
    return moves if sample.weights is None else moves * (sample.weights > 0)


def _examine(family: Family, sample: Sample, end: Solution, fits: Indices, max_iter: int) -> None:
    """Run some fits to their limit, and mark those whose estimates still move.

    An extreme value of a predictor also moves its row a long way. The mark needs more: that the
    rows which move are those that the gain comes from.
    """
    sample = (
        replace(sample, effects=end.effects).select(fits)
        if sample.absorbed
        else sample.select(fits)
    )
    found = _climb(family, sample, end.params[fits], LIMIT, max_iter)
    end.params[fits], end.value[fits], end.step[fits] = found.params, found.value, found.step
    end.inverse[fits] = found.inverse  # type: ignore[assignment]
    if end.effects is not None:
        end.effects[fits], sample = found.effects, replace(sample, effects=found.effects)
    moves, eta = _moves(family, sample, found), family.predictors(sample, found.params)
    with np.errstate(all="ignore"):
        scores = family.row_scores(sample, eta, family.ancillary(found.params))
        pull = np.abs(scores[:, : family.n_equations]).max(axis=1)
        running = total(pull * moves * (moves > _MOVING), sample.weights) > 1e-3 * found.gain
        # Rounding in nearly collinear columns can halt the run, on rows that are all but certain.
        halted = total(pull * moves**2 * (pull < _CERTAIN), sample.weights) > 0.1 * abs(found.gain)
    end.unbounded[fits] |= found.unbounded | halted | (running & (moves.max(axis=1) > _MOVING))
