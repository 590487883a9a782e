"""The mixing probabilities as a smooth function of one variable, with no parametric form.

The whole mixture is refitted with log-odds that are cubic splines, under penalties on their
curvature from almost none to a straight line. This is done on the variable's own scale and on that
of its normal scores, since a skewed variable often acts most where its values crowd. The fits are
averaged by their marginal likelihood, so the band carries the choice of scale and of smoothness,
and the uncertainty of the theories.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from ..core.arrays import Array
from ..core.design import Design
from .likelihood import Likelihood
from .posterior import Modes, Prior

_KNOTS = 8
_PENALTIES = 10.0 ** np.arange(0.5, -6, -0.75)  # for a variable that runs from 0 to 1
_DRAWS = 4_000


def smooth_draws(likelihood: Likelihood, params: Array, seen: Array, grid: Array) -> Array:
    """Draws (draws, theories, grid) of the curves, for units whose variable is `seen`."""
    scales = (seen, grid), _normal_scores(seen, grid)
    with likelihood.watched(None) as watched:
        fits = [_splines(watched, params, *scale) for scale in scales]
    pairs = np.rint(special.softmax([modes.evidence for modes, _ in fits]) * _DRAWS / 2)
    rng, n_equations, odds = np.random.default_rng(0), likelihood.n_theories - 1, []
    for (modes, basis), count in zip(fits, 2 * pairs.astype(int), strict=True):
        draws = modes.draw(count, rng, tails=1e6)[:, likelihood.slices[-1].start :]
        odds.append(draws.reshape(count, n_equations, len(basis)) @ basis)
    return special.softmax(np.pad(np.vstack(odds), ((0, 0), (1, 0), (0, 0))), axis=1)


def _normal_scores(seen: Array, grid: Array) -> tuple[Array, Array]:
    """Both on a smooth scale that makes the units' distinct values about normal."""
    from scipy.interpolate import PchipInterpolator

    values = np.unique(seen)
    reach = -special.ndtri(0.5 / len(values))
    anchors = np.linspace(-reach, reach, _KNOTS + 2)
    scores = special.ndtri((np.arange(len(values)) + 0.5) / len(values))
    at, first = np.unique(np.interp(anchors, scores, values), return_index=True)
    score = PchipInterpolator(at, anchors[first])
    return score(seen), score(grid)


def _splines(
    likelihood: Likelihood, params: Array, seen: Array, grid: Array
) -> tuple[Modes, Array]:
    """The posterior under every penalty, and the splines' basis (splines, grid)."""
    from scipy.interpolate import BSpline

    low, width = seen.min(), np.ptp(seen)
    inner = np.quantile(np.unique(seen - low) / width, np.linspace(0, 1, _KNOTS + 2))
    spline = BSpline(np.pad(inner, 3, mode="edge"), np.eye(_KNOTS + 4), 3)
    design = Design(np.ascontiguousarray(spline((seen - low) / width).T)[None])
    flexible = replace(likelihood, units=replace(likelihood.units, design=design))
    mixing, n_equations = flexible.slices[-1], likelihood.n_theories - 1

    edges = np.interp(np.linspace(0, _KNOTS + 1, 20 * _KNOTS + 21), np.arange(_KNOTS + 2), inner)
    bends = spline((edges[1:] + edges[:-1]) / 2, nu=2)
    contrasts = np.eye(n_equations) - 1 / likelihood.n_theories  # so that no theory is special
    roughness = np.kron(2 * contrasts, bends.T * np.diff(edges) @ bends)
    prior = Prior.of(flexible)
    precisions = np.repeat(prior.precision[None], len(_PENALTIES), axis=0)
    precisions[:, mixing, mixing] += _PENALTIES[:, None, None] * roughness

    starts = np.zeros((len(_PENALTIES), flexible.n_params))
    starts[:, : mixing.start] = params[: mixing.start]
    modes = Modes.of(flexible, Prior(prior.centre, precisions), starts)
    return modes, spline((grid - low) / width).T
