"""A maximum at which separation makes some estimates infinite, while the others are regular.

Each theory and the mixing model is examined as `fit` would examine it, its rows weighted by their
posteriors. The free directions are pinned, which leaves the other estimates' errors right.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from ..core.arrays import Array, Mask
from ..core.fits import Fits
from ..core.information import dense, invert
from ..core.limits import find_limit, limit_signs
from ..core.solver import maximize
from ..errors import listing
from .climbing import REGULAR, Peak, regularity
from .likelihood import Likelihood
from .specification import Specification

_NO_SHARE = 1e-7  # a posterior this small gives a theory nothing of the unit


@dataclass(frozen=True, eq=False)
class Separated:
    """A peak's limit on the working columns, and a `Model`'s `infinite` and `signs`."""

    params: Array
    covariance: Array
    infinite: Mask
    signs: Array
    why: str


def separated(spec: Specification, peak: Peak) -> Separated | None:
    """Run an unbounded peak to its limit. None unless all but the infinite estimates are regular.

    An equation that predicts all its rows perfectly is no such limit: a mixture can do that by
    chance, since it chooses the rows.
    """
    likelihood = spec.likelihood
    end = maximize(
        lambda at, _: likelihood.derivatives(at), peak.params[None], concave=False, tol=1e-13
    )
    parts = _weighted_fits(likelihood, end.params)
    limits = [find_limit(fits, basis) for fits, basis in zip(parts, spec.bases, strict=True)]
    infinite = np.concatenate([limit.infinite for limit in limits])
    if not infinite.any() or any(len(own.directions) == own.directions.shape[1] for own in limits):
        return None

    _, gradient, information = likelihood.derivatives(end.params)
    complete = likelihood.derivatives(end.params, observed=False).information[0]
    pinned = invert(linalg.block_diag(*(dense(limit.inverse)[0] for limit in limits))[None])[0][0]
    (covariance,), (singular,) = invert(information - complete + pinned, concave=False)
    stationary = not singular and gradient[0] @ covariance @ gradient[0] < 1e-6
    status = regularity(likelihood, covariance, pinned, stationary)[0]
    free = linalg.block_diag(*(limit.directions for limit in limits))
    if status != REGULAR or not _identified(likelihood, end.params[0], free):
        return None

    slopes = spec.split(np.array([[label.term != "Intercept" for label in spec.labels]]))
    each = zip(parts, spec.bases, limits, slopes, strict=True)
    signs = np.concatenate([limit_signs(fit, basis, at, own[0]) for fit, basis, at, own in each])
    return Separated(end.params[0], covariance, infinite, signs, _why(spec, infinite))


def _weighted_fits(likelihood: Likelihood, params: Array) -> list[Fits]:
    """Each theory on the rows that it holds, then the mixing model on each unit and theory."""
    posterior = likelihood.expectation(params)[1][0]
    posterior[posterior < _NO_SHARE] = 0
    parts = [
        Fits(likelihood.family, likelihood.weighted(m, posterior[m, None]), params[:, own])
        for m, own in enumerate(likelihood.slices[:-1])
    ]
    theories, units = np.nonzero(posterior)
    weights = posterior[theories, units] * likelihood.units.row_weights[units]
    pairs = replace(likelihood.units.rows(units), y=theories[None], weights=weights[None])
    return [*parts, Fits(likelihood.mixing, pairs, params[:, likelihood.slices[-1]])]


def _identified(likelihood: Likelihood, params: Array, free: Array) -> bool:
    """Whether the limit is more than the end of a ridge, along which every estimate would move.

    On a ridge of single rows, the scores are collinear even without the `free` directions' part.
    """
    if likelihood.edges is not None:
        return True
    scores = likelihood.scores(params - params @ np.linalg.pinv(free) @ free)
    return not invert((scores @ scores.T)[None])[1][0]


def _why(spec: Specification, infinite: Mask) -> str:
    labels = [spec.labels[j] for j in np.flatnonzero(infinite)]
    names = listing(f"{label.equation}: {label.term}" for label in labels)
    return (
        f"separation leaves no finite estimate of {names}, as when a level has no events among a "
        "theory's rows, or all its units follow one theory. The other estimates and their errors "
        "hold. To estimate these too, drop or merge those terms or levels"
    )
