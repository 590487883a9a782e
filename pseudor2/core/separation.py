"""Decide exactly whether a categorical outcome is separated, and by which columns.

The estimates are infinite if some direction of the parameters raises one row's likelihood and
lowers none. That is a linear programme; the sparsest such direction names the columns.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from .arrays import Array, Indices
from .design import Design
from .family import CategoricalFamily
from .fits import Fits
from .sample import Sample

_ROWS_A_ROUND = 1000
_MOST_SEARCHES = 8


def separating_columns(family: CategoricalFamily, sample: Sample) -> Indices:
    """The columns of a single fit's design that separate its outcome.

    The answer is empty if none do, or if they do so in too many ways to find them all.
    """
    X = sample.design.dense()[0]
    varies = np.ptp(X, axis=1) > 0
    shift = X.mean(axis=1) * varies if not (family.has_intercept and varies.all()) else 0 * varies
    spread = np.where(varies, X.std(axis=1), np.maximum(np.abs(X[:, 0]), 1e-300))
    sample = replace(
        sample, design=Design(((X - shift[:, None]) / spread[:, None])[None]), offset=None
    )
    found = np.zeros(len(X), dtype=bool)
    for _ in range(_MOST_SEARCHES):
        direction = _direction(family, sample, varies, found)
        if direction is None:
            break
        size = np.abs(family.split(direction[None])[0][0]).max(axis=0) * varies
        if not size.any():
            break
        found |= size > 1e-7 * size.max()
    else:
        found[:] = False
    return np.flatnonzero(found)


def unbounded_mixes(fits: Fits, free: Array) -> Array | None:
    """The mixes (some, directions) of a single fit's `free` directions that lead to infinity.

    These directions (directions, k) move only rows that are predicted with near certainty. If
    every step that helps one such row harms another, the maximum is finite after all. The answer
    is None where that cannot be told quickly.
    """
    if (moves := _margin_moves(fits, free)) is None or not len(moves):
        return None
    if (moves @ np.linalg.lstsq(moves, np.ones(len(moves)))[0] > 0.01).all():  # the usual case
        return np.eye(len(free))
    moves = np.unique(moves.round(9), axis=0)
    if len(moves) > _ROWS_A_ROUND:
        return None
    from scipy.optimize import linprog

    n, d = moves.shape  # each margin gains up to 1; the slack allows for rounding in `free`
    answer = linprog(
        np.append(np.zeros(d), -np.ones(n)),
        A_ub=np.hstack([-moves, np.eye(n)]),
        b_ub=np.full(n, 0.01),
        bounds=[(-1e4, 1e4)] * d + [(0, 1)] * n,
    )
    return None if answer.status else null_space(moves[answer.x[d:] < 0.5], 1e-5).T


def _margin_moves(fits: Fits, free: Array) -> Array | None:
    """How the wide margins that move at all do so, each to length 1: (margins, directions)."""
    family, sample = fits.family, fits.sample
    if sample.parts or sample.absorbed or sample.sets is not None:
        return None
    if isinstance(family, CategoricalFamily):
        contrasts, y = family.margins(), sample.y[0]
    else:  # a count of 0 is likelier as its mean falls
        contrasts = -np.eye(1, 1 + family.n_ancillary)[None] if "count" in family.kinds else None
        y = np.zeros(sample.n_rows, dtype=np.intp)
    if contrasts is None:
        return None
    m, found = family.n_equations, []
    eta = np.concatenate([fits.linear_predictor, family.chain(sample).times(free)])
    ancillary = np.vstack([fits.ancillary, family.ancillary(free)])
    for category, contrast in enumerate(contrasts):
        margins = contrast[:, :m] @ eta[..., y == category]
        margins += (ancillary @ contrast[:, m:].T)[..., None]
        found.append(margins[1:, margins[0] > 1].T)
    moves = np.vstack(found)
    lengths = np.linalg.norm(moves, axis=1)
    moved = lengths > 1e-5 * lengths.max(initial=0)
    return moves[moved] / lengths[moved, None]


def _direction(
    family: CategoricalFamily, sample: Sample, costly: np.ndarray, banned: np.ndarray
) -> Array | None:
    """Solve the programme on a few rows, adding those that its answer harms until none is."""
    from scipy.optimize import linprog

    def spread(flags: np.ndarray) -> np.ndarray:
        return np.append(
            np.tile(flags, family.n_equations), np.zeros(family.n_ancillary, dtype=bool)
        )

    contrasts = family.margins()
    assert contrasts is not None
    k = family.n_params(sample.n_columns)
    mean_margin = _gradients(family, sample, contrasts.sum(axis=1, keepdims=True), summed=True)
    cost = np.tile(spread(costly) + 1e-6, 2)
    bounds = [(0, 0 if out else None) for out in np.tile(spread(banned), 2)]
    rows = np.unique(np.linspace(0, sample.n_rows - 1, _ROWS_A_ROUND).astype(np.intp))
    while True:
        margins = _gradients(family, sample.rows(rows), contrasts)
        answer = linprog(
            cost,
            A_ub=np.hstack([-margins, margins]),
            b_ub=np.zeros(len(margins)),
            A_eq=np.hstack([mean_margin, -mean_margin]) / sample.n_rows,
            b_eq=[1.0],
            bounds=bounds,
        )
        if answer.status != 0:
            return None
        direction = answer.x[:k] - answer.x[k:]
        eta = family.predictors(sample, direction[None])[0]
        ancillary = direction[k - family.n_ancillary :]
        worst = np.empty(sample.n_rows)
        for category, contrast in enumerate(contrasts):
            member = sample.y[0] == category
            moves = contrast[:, : len(eta)] @ eta[:, member]
            worst[member] = (moves + (contrast[:, len(eta) :] @ ancillary)[:, None]).min(axis=0)
        harmed = np.setdiff1d(np.flatnonzero(worst < -1e-6), rows)
        if not len(harmed):
            return direction
        rows = np.union1d(rows, harmed[np.argsort(worst[harmed])[:_ROWS_A_ROUND]])


def _gradients(
    family: CategoricalFamily, sample: Sample, contrasts: Array, summed: bool = False
) -> Array:
    """How each margin of each row moves with the parameters: (margins, k)."""
    m, parts = family.n_equations, []
    for category, contrast in enumerate(contrasts):
        X = sample.design.dense()[0][:, sample.y[0] == category].T
        ones = np.ones((len(X), 1))
        if summed:
            X, ones = X.sum(axis=0, keepdims=True), ones.sum(axis=0, keepdims=True)
        parts.append(np.hstack([np.kron(contrast[:, :m], X), np.kron(contrast[:, m:], ones)]))
    gradients = np.vstack(parts)
    return gradients.sum(axis=0, keepdims=True) if summed else gradients
