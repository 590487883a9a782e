"""The mixing probabilities as a smooth function of one variable, with no parametric form.

The whole mixture is refitted with log-odds that are cubic splines, under penalties on their
curvature from almost none to a straight line. The fits are averaged by their marginal likelihood,
so the band carries the choice of smoothness and the uncertainty of the theories.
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
    draws = modes.draw(_DRAWS, np.random.default_rng(0), tails=1e6)[:, mixing]
    odds = draws.reshape(_DRAWS, n_equations, -1) @ spline((grid - low) / width).T
    return special.softmax(np.pad(odds, ((0, 0), (1, 0), (0, 0))), axis=1)
