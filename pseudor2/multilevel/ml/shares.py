"""Plausible values of the parts of the variance, whose quantiles are confidence limits.

The groups' share follows its profile likelihood, so the limits of the ICC are the profile's.
At each such value the coefficients are normal, which gives them Student's tails in all.
"""

import numpy as np
from scipy import special

from ...core.arrays import Array
from ...measures.multilevel import Variances
from .maximum import Maximum
from .profile import Profile

_SPREADS, _EACH = 400, 25


def plausible_variances(maximum: Maximum, level: float) -> list[Variances]:
    """Two sets, with lower and with higher fixed parts. They are the same at every call."""
    hierarchy, marginal, restricted = maximum.hierarchy, maximum.summit.marginal, maximum.restricted
    layout, rng, p = marginal.layout, np.random.default_rng(0), marginal.p

    def ratio(params: Array) -> Array:  # working columns are orthonormal, so z'Σz averages |L|²
        residual = layout.outcome.residual_sd(params[..., p : marginal.k])
        return np.linalg.norm(params[..., marginal.k :], axis=-1) / residual

    profile, z = Profile(restricted, ratio), maximum.critical_root(level)
    knots = z * np.array([-1.4, -1, -0.5, 0, 0.5, 1, 1.4])
    with np.errstate(all="ignore"):
        limits = np.array([profile.limit(knot) if knot else profile.points[0][1] for knot in knots])
    scores = special.ndtri((np.arange(_SPREADS) + 0.5) / _SPREADS)
    scores *= z / special.ndtri(0.5 + level / 2)
    ratios = np.interp(scores, knots, np.maximum.accumulate(limits.clip(0, 1e6))).repeat(_EACH)

    # Along the profile the coefficients grow with the spread, and so does their noise.
    centres = profile.trace(scores)
    centres[:, :p] += maximum.summit.params[:p] - restricted.peak.params[:p]
    noise = rng.standard_normal((_SPREADS, _EACH, p))
    for some in np.array_split(np.arange(_SPREADS), 20):
        root = np.linalg.cholesky(restricted.information(centres[some[len(some) // 2]]))
        noise[some] = noise[some] @ np.linalg.inv(root)
    at = maximum.at(centres)
    moved = noise.reshape(-1, p) @ layout.to_user[:, :p].T
    errors = hierarchy.deviations(moved) - hierarchy.deviations(0 * moved[:1])
    estimates = hierarchy.deviations(at.params).repeat(_EACH, axis=0)

    error = hierarchy.variances(at).error.repeat(_EACH)
    groups = ratios**2
    if layout.outcome.normal:
        error *= (len(hierarchy.y) - p) / rng.chisquare(len(hierarchy.y) - p, len(error))
        groups *= error
    return [Variances(fixed, groups, error) for fixed in _fixed_variances(estimates, errors)]


def _fixed_variances(estimates: Array, errors: Array) -> tuple[Array, Array]:
    """Low and high values for the squared length of the truth, for each error of its estimate.

    Noise across the truth lengthens an estimate, so with many weak predictors the plain squared
    length is too large. The low values take all that noise off. The high ones allow that the
    truth may lie in the noisiest direction, such as that of a group-level predictor.
    """
    squares = np.vecdot(estimates, estimates)
    along = np.vecdot(errors, estimates) / np.sqrt(np.maximum(squares, 1e-300))
    across = np.vecdot(errors, errors) - along**2
    low = np.maximum(np.sqrt(np.maximum(squares - across, 0)) - along, 0) ** 2
    noise = np.linalg.eigvalsh(errors.T @ errors / len(errors))
    return low, np.maximum(np.square(estimates - errors).sum(axis=1) - 2 * noise[:-1].sum(), low)
