"""Tests and intervals that hold with few groups.

Maximum likelihood understates the spreads, since it ignores what the coefficients have used up,
and its errors treat the spreads as known. The restricted likelihood (Cox and Reid 1987) mends
the first fault, and Satterthwaite's (1946) degrees of freedom the second. For a linear model
these are REML and the t tests of lmerTest.
"""

from functools import cached_property, partial

import numpy as np

from ...core.arrays import Array
from .climbing import Objective, Summit, ascend, bends, rescale, standard_units
from .marginal import Marginal, coarsen

_TINY = 1e-7


class Restricted:
    """The log-likelihood less half the log determinant of the coefficients' information.

    That information is the one of generalised least squares, with the rows' weights at the fit.
    """

    def __init__(self, summit: Summit) -> None:
        self.summit, self.marginal = summit, summit.marginal
        marginal, layout = self.marginal, self.marginal.layout
        sd = layout.outcome.residual_sd(marginal.split(summit.params).ancillary)
        self.weight = marginal.modes(summit.params).curve.weight * sd**2
        weighted = layout.X * self.weight
        self.XX = weighted @ layout.X.T
        self.ZX = [factor.project(weighted) for factor in marginal.joint.factors]
        self.spreads = slice(marginal.k - layout.outcome.normal, None)

    def information(self, params: Array) -> Array:
        """The coefficients' information under the spreads in `params`."""
        return self._eliminate(params)[0]

    def __call__(self, params: Array) -> tuple[float, Array]:
        marginal, (information, Ls, solved) = self.marginal, self._eliminate(params)
        value, gradient = self.likelihood(params)
        root = np.linalg.cholesky(information)
        whitened = [np.linalg.inv(root) @ part for part in solved]
        by_L = [
            np.linalg.solve(L.T, np.tensordot(u, u, ([1, 2], [1, 2])))
            for L, u in zip(Ls, whitened, strict=True)
        ]
        beta, _, ancillary = marginal.split(np.zeros(len(params)))
        if marginal.layout.outcome.normal:  # scaling every spread alike scales the information
            ancillary += marginal.p - sum(np.vdot(u, u) for u in whitened)
        gradient += marginal.join(beta, marginal.formula_order(by_L), ancillary)
        return value - np.log(np.diag(root)).sum(), gradient

    @cached_property
    def likelihood(self) -> Objective:
        """The likelihood by fewer points if they will do, tilted to keep its maximum in place."""
        marginal, best = self.marginal, self.summit
        if (coarse := coarsen(marginal, best.params, best.value)) is marginal:
            return marginal
        return partial(_tilted, coarse, coarse(best.params)[1], best.params)

    @cached_property
    def peak(self) -> Summit:
        """The restricted maximum."""
        marginal, best = self.marginal, self.summit
        start = self.off_the_edge(best.params)
        scale = best.scale if start is best.params else standard_units(marginal, start)
        params = ascend(self, start, scale, 2e-3)[0]
        value, gradient = self(params)
        # Only the spreads' rows of the information are measured again.
        inverse, p = np.linalg.inv(best.scale), marginal.p
        information = inverse.T @ inverse
        information[:p, :p] += self.information(params) - self.information(best.params)
        units = standard_units(marginal, params)
        steps = units[:, self.spreads]
        rows = bends(self, params, gradient, steps) / np.diag(units)[self.spreads]
        information[:, self.spreads], information[self.spreads] = rows, rows.T
        return Summit(marginal, params, value, rescale(units, units.T @ information @ units, 0.04))

    def off_the_edge(self, params: Array) -> Array:
        """Lift each L's diagonal off zero, where every gradient in it vanishes."""
        diagonal = self.marginal.diagonal
        units = self.units[diagonal]
        low = np.abs(params[diagonal]) < 0.2 * units
        if not low.any():
            return params
        params = params.copy()
        params[diagonal[low]] = 0.4 * units[low]
        return params

    @cached_property
    def widening(self) -> Array:
        """What the restricted spreads add to the covariance of the coefficients."""
        return self._covariance(self.peak.params) - self._covariance(self.summit.params)

    @cached_property
    def wobbles(self) -> Array:
        """How that covariance (some, p, p) moves with one standard error of the spreads."""
        params, scale = self.peak.params, self.peak.scale[self.spreads]
        steps = np.zeros((len(scale), len(params)))
        steps[:, self.spreads] = 1e-4 * np.linalg.qr(scale.T).R
        return (
            np.array([self._covariance(params + s) - self._covariance(params - s) for s in steps])
            / 2e-4
        )

    @cached_property
    def units(self) -> Array:
        return np.diag(standard_units(self.marginal, self.summit.params))

    def _covariance(self, params: Array) -> np.ndarray:
        return np.linalg.inv(self.information(params))

    def _eliminate(self, params: Array) -> tuple[Array, list[Array], list[Array]]:
        """The information, each L (kept invertible), and H⁻¹A'WX."""
        marginal, (_, Ls, ancillary) = self.marginal, self.marginal.split(params)
        sd = marginal.layout.outcome.residual_sd(ancillary)
        Ls = [L + np.diag(_TINY * sd * (np.abs(np.diag(L)) < _TINY * sd / 2)) for L in Ls]
        Ls = marginal.inner_first(Ls)
        cross = [np.tensordot(L.T, ZX, 1) / sd**2 for L, ZX in zip(Ls, self.ZX, strict=True)]
        solved = marginal.joint.curvature(Ls, self.weight / sd**2).solve(cross)
        used = sum(np.tensordot(a, b, ([0, 2], [0, 2])) for a, b in zip(cross, solved, strict=True))
        return self.XX / sd**2 - used, Ls, solved


def _tilted(marginal: Marginal, tilt: Array, centre: Array, params: Array) -> tuple[float, Array]:
    """A column of L counts the same in either sign, and so must the tilt."""
    value, gradient = marginal(params)
    beta, Ls, ancillary = marginal.split(params * centre)
    signs = [np.where(L.sum(axis=0) < 0, -1.0, np.ones(L.shape)) for L in Ls]
    tilt = tilt * marginal.join(np.ones(len(beta)), signs, np.ones(len(ancillary)))
    return value - float(tilt @ params), gradient - tilt
