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
    moves = _unit_rows(moves)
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


def ways_to_infinity(fits: Fits, free: Array, count: int) -> tuple[Array, Array] | None:
    """The cone of the steps along `free` (directions, k) that harm no row; None if out of reach.

    The answer is a step (k,) that widens every separated margin by at least 1, and up to `count`
    steps (some, k), about as long, on the cone's edges and faces.
    """
    from scipy.optimize import nnls

    if (mixes := unbounded_mixes(fits, free)) is None or not len(mixes):
        return None
    moves = _margin_moves(fits, free := mixes @ free)
    assert moves is not None
    faces = np.unique(_unit_rows(moves).round(9), axis=0)
    faces, sizes, axes = np.linalg.svd(faces, full_matrices=False)
    if len(sizes) < len(free) or sizes[-1] < 1e-7:
        return None
    faces, back = _unit_rows(faces), axes / sizes[:, None]
    if len(faces) == len(free):  # on these axes the faces make right angles, and are the edges
        few = len(faces) <= count
        chosen = np.eye(len(faces)) if few else _draws(count, len(faces)) > 0
        inner, edges = faces.sum(axis=0), chosen @ faces
    else:  # the shortest step that clears every face (Lawson and Hanson 1974), and projections
        weights = nnls(np.vstack([faces.T, np.ones(len(faces))]), np.eye(len(free) + 1)[-1])[0]
        inner, aims = weights @ faces, _draws(count // 2, len(free))
        edges = np.array([aim + nnls(faces.T, -aim)[0] @ faces for aim in (*aims, *-aims)])
        edges = edges[np.linalg.norm(edges, axis=1) > 1e-6]
    if not (least := (moves @ (inner @ back)).min()) > 0:
        return None
    edges = np.unique(_unit_rows(edges).round(14), axis=0) * np.linalg.norm(inner)
    return inner @ back @ free / least, edges @ back @ free / least


def _draws(*shape: int) -> Array:
    return np.random.default_rng(0).standard_normal(shape)


def _unit_rows(matrix: Array) -> Array:
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def _margin_moves(fits: Fits, free: Array) -> Array | None:
    """How the wide margins that move at all do so: (margins, directions)."""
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
    return moves[lengths > 1e-5 * lengths.max(initial=0)]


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
