"""What the data say of each group's effects, given a maximum-likelihood fit's parameters.

A probability at an effect's mode is not its mean over the effects that are plausible. The gap has
one sign in most small groups, so it does not average out. Means over rows therefore use the normal
distribution closest to each group's conditional one (its variational approximation). Under it the
expected scores balance the effects' prior, which keeps mean predictions at the observed rates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from ..core.arrays import Array, Indices, group_sums
from ..errors import ModelError

Places = Sequence[tuple[Indices, Array]]
"""For each group term, some rows' groups and their varying columns."""

_MOST_STEPS = 500
_TOLERANCE = 1e-7  # in a row's linear predictor


@dataclass(frozen=True, eq=False)
class Conditional:
    """For each group term, its effects' means (q, groups) and covariance roots (groups, q, q)."""

    means: Sequence[Array]
    roots: Sequence[Array]

    def of_rows(self, places: Places) -> Array:
        """The mean and the SD (2, rows) of what the effects add to the linear predictor."""
        each = zip(places, self.means, strict=True)
        mean = sum((means[:, codes] * Z).sum(axis=0) for (codes, Z), means in each)
        return np.array([mean, np.linalg.norm(self.loadings(places), axis=0)])

    def loadings(self, places: Places) -> Array:
        """How independent errors of SD 1 enter the rows: (errors, rows)."""
        each = zip(places, self.roots, strict=True)
        return np.vstack([np.einsum("an,nab->bn", Z, roots[codes]) for (codes, Z), roots in each])


_KNOWN = WeakKeyDictionary[Any, Conditional]()


def conditional_of(model: Any) -> Conditional | None:
    """None without such a fit's groups, and for a linear model, whose modes are the means."""
    if not hasattr(model, "maximum") or model.hierarchy.linear:
        return None
    if model not in _KNOWN:
        _KNOWN[model] = _closest_normal(model)
    return _KNOWN[model]


def normal_rule(sd: Array) -> tuple[Array, Array]:
    """Standard normal nodes and masses, enough for a probability under the largest of some SDs."""
    nodes, masses = np.polynomial.hermite_e.hermegauss(3 + 2 * min(int(3 * sd.max() + 0.8), 12))
    return nodes, masses / masses.sum()


def expected_derivatives(fits: Any, offsets: Array) -> tuple[Array, Array, Array | None]:
    """Each row's score, curvature and cross curvature, averaged over `Conditional.of_rows`."""
    centre = fits.linear_predictor - fits.sample.effects + offsets[0]
    score = curvature = cross = np.zeros(())
    for node, mass in zip(*normal_rule(offsets[1]), strict=True):
        rows = fits.family.weighted(fits.sample, centre + node * offsets[1], fits.ancillary)
        score = score + mass * rows.scores[0, 0]
        curvature = curvature + mass * rows.second.among[0, 0].clip(0)
        if rows.second.cross is not None:
            cross = cross + mass * rows.second.cross[0, 0]
    return score, curvature, cross if cross.ndim else None


def prior_root(covariance: Array) -> Array:
    """A root of a group term's covariance, which may be singular."""
    variances, axes = np.linalg.eigh(covariance)
    return axes * np.sqrt(variances.clip(0))


def effects_design(groupings: Sequence[Any], columns: Sequence[Array]) -> Any:
    """The sparse design (effects, rows) of each group term's columns (q, rows)."""
    each = zip(groupings, columns, strict=True)
    parts = [(z, (g.codes, np.arange(len(z)))) for g, Z in each for z in Z]
    return sparse.vstack([sparse.csr_array(part) for part in parts]).tocsr()


def _closest_normal(model: Any) -> Conditional:
    """Alternate the covariances with Newton steps for the means, in standardised effects."""
    groupings, point = model.hierarchy.groupings, model.point
    roots = [prior_root(covariance[0]) for covariance in point.covariances]
    places = [(g.codes, root.T @ g.Z) for g, root in zip(groupings, roots, strict=True)]
    design = effects_design(groupings, [Z for _, Z in places])
    modes = [np.linalg.pinv(r, 1e-8) @ u[0] for r, u in zip(roots, point.effects, strict=True)]
    flat, edges = np.concatenate(modes, axis=None), np.cumsum([m.size for m in modes[:-1]])
    offsets = np.array([flat @ design, np.zeros(design.shape[1])])
    covariances, share, last = [np.zeros(()) for _ in roots], 1.0, np.zeros_like(offsets)
    for _ in range(_MOST_STEPS):
        score, curvature, _ = expected_derivatives(model.fits, offsets)
        flat = flat + share * _solve(design, curvature, design @ score - flat)
        means = [
            part.reshape(m.shape) for part, m in zip(np.split(flat, edges), modes, strict=True)
        ]
        for t, (codes, Z) in enumerate(places):
            seen = group_sums(Z[:, None] * Z * curvature, codes, groupings[t].n_groups).T
            aim = np.linalg.inv(seen + np.eye(len(Z)))
            covariances[t] = covariances[t] + share * (aim - covariances[t])
        factors: list[Any] = [np.linalg.cholesky(own) for own in covariances]
        found = Conditional(means, factors)
        change = found.of_rows(places) - offsets
        if np.abs(change).max() < share * _TOLERANCE:
            return Conditional(
                [root @ own for root, own in zip(roots, means, strict=True)],
                [root @ own for root, own in zip(roots, found.roots, strict=True)],
            )
        if np.vdot(change, last) < -0.5 * np.vdot(last, last):  # it swings back and forth
            share *= 0.7
        offsets, last = offsets + change, change
    raise ModelError(
        "The groups' effects are too uncertain to average over. Fit with method='bayes'."
    )


def _solve(design: Any, curvature: Array, gradient: Array) -> Array:
    """One Newton step, by conjugate gradients, since crossed terms would fill a factorisation."""
    from scipy.sparse.linalg import LinearOperator, cg

    shape, diagonal = (len(gradient),) * 2, 1 + design.power(2) @ curvature
    system = LinearOperator(shape, lambda v: v + design @ (curvature * (v @ design)), dtype=float)
    return cg(system, gradient, rtol=1e-4, M=sparse.diags_array(1 / diagonal))[0]
