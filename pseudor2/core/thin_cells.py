"""The score test, which stands in for a likelihood ratio that thin cells inflate."""

from dataclasses import replace

import numpy as np
from scipy import special

from .arrays import Array, Mask
from .family import CategoricalFamily
from .fits import Fits
from .information import invert_any, times
from .restrictions import absorbs_alike, comparable, embedded
from .solver import accumulate

THIN = "with so few outcomes for each coefficient the ratio is not χ², so p is the score test's"
_MANY = 10  # coefficients; with fewer, thin cells cannot move the ratio far from its χ²
_TOLERATED_SHIFT = 0.1  # standard deviations of that χ², which take a level of 5% to about 6%


def too_thin(fits: Fits, q: float) -> Mask:
    """Whether the rarest outcome, spread over so many coefficients, inflates the ratio.

    A cell that expects e outcomes adds about 1 / (6 e) to its mean (Williams 1976).
    """
    family = fits.family
    if q < _MANY or not isinstance(family, CategoricalFamily) or fits.sample.sets is not None:
        return np.zeros(1, bool)
    cells = q / family.blocks[0].n_equations
    return cells**2 > 6 * fits.counts.min(axis=1) * _TOLERATED_SHIFT * np.sqrt(2 * q)


def score_p(fits: Fits, small: Fits, q: float) -> Array:
    """Test a nested model with q parameters fewer; NaN where its estimates cannot be placed."""
    fits, small = comparable(fits, small)
    if not absorbs_alike(fits, small) or (point := embedded(fits, small)) is None:
        return np.full(1, np.nan)
    sample = fits.sample
    if sample.absorbed:  # the effects and the cut-points are the smaller model's
        sample = replace(sample, effects=None)
        gap = small.linear_predictor - fits.family.predictors(sample, point)
        point[:, point.shape[1] - fits.family.n_ancillary :] = small.ancillary
        sample = replace(sample, effects=gap[:, 0])
    value, gradient, information = accumulate(fits.family, sample, point)[:3]
    step = times(invert_any(information, concave=fits.family.concave)[0], gradient)
    placed = np.isclose(value, small.loglik, rtol=1e-8)
    return np.where(placed, special.chdtrc(q, np.vecdot(step, gradient)), np.nan)
