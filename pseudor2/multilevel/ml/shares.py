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

    roots = [np.linalg.qr(f.Z.T, mode="r") / np.sqrt(len(f.codes)) for f in layout.factors]

    def ratio(params: Array) -> Array:  # z'Σz averages |root L|² over the rows
        _, Ls, ancillary = marginal.split(params)
        U = sum(np.square(root @ L).sum(axis=(-2, -1)) for root, L in zip(roots, Ls, strict=True))
        return np.sqrt(U) / layout.outcome.residual_sd(ancillary)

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
    at, origin = maximum.at(centres), hierarchy.deviations(np.zeros((1, len(layout.to_user))))
    lengths = hierarchy.deviations(layout.to_user[:, :p].T) - origin
    deviations, estimates, sds = hierarchy.deviations(at.params), [], []
    for some in np.array_split(np.arange(_SPREADS), 20):
        root = np.linalg.cholesky(restricted.information(centres[some[len(some) // 2]]))
        along, sd = _principal_axes(deviations[some], np.linalg.solve(root, lengths))
        estimates.append(along.repeat(_EACH, axis=0))
        sds.append(np.broadcast_to(sd, estimates[-1].shape))
    errors = np.vstack(sds) * rng.standard_normal((len(sd), _SPREADS * _EACH)).T

    error = hierarchy.variances(at).error.repeat(_EACH)
    groups = ratios**2
    if layout.outcome.normal:
        df = len(hierarchy.y) - p
        error *= df / np.random.default_rng(1).chisquare(df, len(error))
        groups *= error
    return [Variances(V, groups, error) for V in _fixed_variances(np.vstack(estimates), errors)]


def _principal_axes(estimates: Array, noise: Array) -> tuple[Array, Array]:
    """The estimates along the axes of their errors z @ `noise`, and the errors' SDs there.

    Unlike the columns, these axes do not depend on base levels or units, and so neither do the
    draws. Each points towards the estimate, and of axes with equal SDs the first takes all of it.
    """
    _, found, axes = np.linalg.svd(noise)
    sds = np.zeros(len(axes))
    sds[: len(found)] = found
    firsts = np.flatnonzero(-np.diff(sds, prepend=np.inf) > 1e-6 * sds.max(initial=0))
    squares = np.zeros(estimates.shape)
    squares[:, firsts] = np.add.reduceat(np.square(estimates @ axes.T), firsts, axis=1)
    return np.sqrt(squares), sds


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
