"""From efficient scores and quadratic forms to p values."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..core.arrays import Array, total
from ..core.family import CategoricalFamily
from ..core.fits import Fits
from ..core.hypotheses import refer
from .registry import Statistic, Totals
from .scoring import Extension, project

MOST_SCORES = 100_000_000
_LOWEST_ROOT = 0.4  # a cell without events shows almost no variance


def score_test(fits: Fits, build: Callable[[], Extension], *, guarded: bool = True) -> Statistic:
    """Test the added parameters that `build` makes. It is kept, to make them again if needed."""
    direction, columns = extension = build()
    r = fits.family.blocks[0].n_equations if direction is None else direction.scores.shape[1]
    if r * columns.shape[1] * fits.sample.n_rows > MOST_SCORES:
        why = f"its parameters times the rows pass {MOST_SCORES:,}; test a sample of the rows"
        return Statistic(np.nan, reason=why)
    rows, _, white = project(fits, extension)
    return replace(score_statistic(fits, rows, white, guarded=guarded), extension=build)


def score_statistic(fits: Fits, rows: Array, white: Array, *, guarded: bool) -> Statistic:
    """Test that efficient scores (batch, P, rows) sum to zero.

    Their covariance can come from the model or from the rows. With rare outcomes each gives one
    tail that is far too heavy: the first where an unlikely outcome occurred, the second where
    none did. The `guarded` test uses both. For categories it mixes them two to one, and then
    agrees with the likelihood ratio to the next order. Where the model's own may be too small,
    through a design or the spread of a measured outcome, it takes the larger in every direction.
    """
    sums, df = total(rows, fits.sample.weights), white.any(axis=1).sum(axis=1)
    signed, variances = (sums[:, None] @ white)[:, 0], np.ones(1)
    details = {} if fits.design_based else {"plain": np.square(signed).sum(axis=1)}
    if guarded or not fits.variance.trusts_model:
        means = sums / total(np.ones((1, 1, fits.sample.n_rows)), fits.sample.weights)
        seen = white.mT @ fits.variance_of_total(rows - means[..., None]) @ white
        variances, axes = np.linalg.eigh(np.where(np.isfinite(seen), seen, 0))
        if fits.variance.trusts_model and isinstance(fits.family, CategoricalFamily):
            variances = (2 + variances) / 3
        else:
            variances = np.maximum(variances, _least_variance(fits, df))
        signed = (signed[:, None] @ axes)[:, 0]
    statistic = (signed**2 / variances).sum(axis=1)
    if guarded:  # residuals are smaller than errors
        statistic *= 1 - fits.n_params / (fits.nobs * fits.family.n_equations)
    if sums.shape[1] == 1:
        details["z"] = np.copysign(np.sqrt(statistic), sums[:, 0])
    return replace(chi_squared(fits, statistic, df), details=details, totals=Totals(sums, white))


def _least_variance(fits: Fits, df: Array) -> Array:
    """The share (batch, 1) of the model's own variance below which a design's is not believed.

    With few clusters, chance alone makes some directions' variance small, and Hotelling's F allows
    for that already. So the floor gives way by the spread of a Wishart matrix's eigenvalues.
    """
    if not isinstance(fits.family, CategoricalFamily):
        return np.ones((1, 1))
    return np.maximum(1 - 1.5 * np.sqrt(df / fits.variance.df), _LOWEST_ROOT)[:, None] ** 2


def chi_squared(fits: Fits, statistic: Array, df: Array) -> Statistic:
    """Refer a quadratic form to χ², or to Hotelling's F if its covariance has few df itself."""
    room = fits.variance.df
    statistic = np.where((df > 0) & (df < room), statistic, np.nan)
    found = Statistic(statistic, df, refer(statistic * (1 - (df - 1) / room), df, room - df + 1).p)
    if np.all(df < room):
        return found
    return replace(found, reason="there are too few clusters for so many parameters")


def z_test(fits: Fits, z: Array, **details: Array) -> Statistic:
    """Refer z to the normal distribution, or to t under clusters or a survey."""
    return Statistic(z, np.nan, refer(z * z, 1, fits.variance.df).p, details=details)
