"""Tests of predicted against observed frequencies, under any variance."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from ..core.arrays import Array, Indices
from ..core.chain import Chain, Scores
from ..core.coefficients import two_sided_p
from ..core.design import Design, Factor
from ..core.model import Model
from ..core.reasons import UNKNOWN_CLUSTERS
from ..core.variance import Scaled
from .forecasts import View
from .recalibration import log_odds

_MOST_CELLS = 2000
_MANY_LEVELS = 15
_ROWS_A_LEVEL = 10
_OWN_EFFECTS = (
    "the groups' effects were estimated from these same outcomes, so the predictions cannot be "
    "tested against them; use pr.check or pr.cross_validate"
)


class ChiSquared(NamedTuple):
    """A test. Where it is undefined the numbers are NaN, and `note` says why."""

    statistic: float
    df: float
    p: float
    note: str = ""


def why_untestable(fitted: Model) -> str:
    """Why no test of calibration would hold its level; empty if one would."""
    if "rows" in fitted.lacks:
        return fitted.lacks["rows"].text
    if fitted.lacks.get("intervals") == UNKNOWN_CLUSTERS:
        return UNKNOWN_CLUSTERS.text
    return _OWN_EFFECTS if not fitted.held_out and _follows_outcomes(fitted) else ""


def _follows_outcomes(fitted: Model) -> bool:
    """Whether groups' effects are varying, or are fixed and rest on too few rows each."""
    sample = fitted.fits.sample
    if sample.effects is not None and not sample.absorbed:
        return True
    levels = sum(factor.n_columns for factor in (*sample.absorbed, *sample.design.factors))
    # The tests' bias grows about as √N over the squared size of a group.
    needed = max(_ROWS_A_LEVEL, fitted.nobs**0.25)
    return levels >= _MANY_LEVELS and fitted.nobs < needed * levels


def hosmer_lemeshow(fitted: Model, group: Indices, observed: Array, expected: Array) -> ChiSquared:
    """Pearson's statistic for a table (groups, categories), referred to its own distribution."""
    (g, J), reason = observed.shape, why_untestable(fitted)
    if g < 3 and not fitted.held_out:
        reason = "the predictions take too few distinct values for the Hosmer-Lemeshow test"
    elif ((expected <= 0) & (observed > 0)).any():
        reason = "an outcome occurred in a group of rows that gave it no chance"
    elif fitted.fits.design_based and g * J > _MOST_CELLS:
        reason = f"the design-based test takes at most {_MOST_CELLS // J:,} groups"
    if reason:
        return ChiSquared(np.nan, np.nan, np.nan, reason)
    expected = np.maximum(expected, 1e-300)
    if fitted.fits.design_based:
        statistic, df = _design_based(fitted, group, observed, expected)
        return ChiSquared(statistic, df, float(special.chdtrc(df, statistic)))
    statistic, df = float(((observed - expected) ** 2 / expected).sum()), g * (J - 1)
    statistic /= fitted.variance.scale if isinstance(fitted.variance, Scaled) else 1
    if not fitted.held_out:
        df -= J if getattr(fitted.family, "ordered", False) else 2 * (J - 1)
    p = max(special.chdtrc(df, statistic), _from_one_cell(expected, max(statistic - df, df)))
    return ChiSquared(statistic, df, float(p))


def _from_one_cell(expected: Array, excess: float) -> float:
    """The chance that one cell adds so much to the statistic, which χ² misses if cells are thin."""
    thin = expected[expected < 1]
    return float(-np.expm1(-special.pdtrc(np.floor(thin + np.sqrt(excess * thin)), thin).sum()))


def spiegelhalter(fitted: Model, view: View) -> dict[str, float | str]:
    """Spiegelhalter's (1986) z: is the Brier score what calibrated predictions would give?"""
    fits, p, reason = fitted.fits, view.chance, why_untestable(fitted)
    weights, lean = fitted.sample.row_weights, 1 - 2 * p
    spread = weights * p * (1 - p)
    if not fitted.held_out:  # the fit has used up an intercept and a slope
        line = np.stack([np.ones(len(p)), log_odds(p)])
        lean = lean - np.linalg.lstsq((line * spread) @ line.T, line @ (spread * lean))[0] @ line
    parts = (view.happened - p) * lean
    variance = spread @ lean**2
    if not reason and variance < 1e-12 * spread.sum() + 1e-300:
        reason = "the predictions take too few distinct values for Spiegelhalter's test"
    if reason:
        return {"estimate": np.nan, "p": np.nan, "note": reason}
    if fits.design_based or isinstance(fitted.variance, Scaled):
        variance = fits.variance_of_total(parts[None, None])[0, 0, 0]
    z, df = weights @ parts / np.sqrt(variance), fitted.variance.df
    return {"estimate": z, "p": float(two_sided_p(z, df)), "note": ""}


def by_cell(values: Array, group: Indices) -> Scores:
    """The rows' parts in the totals of values (1, m, rows) within groups, laid out m by groups."""
    groups = Design(np.empty((1, 0, len(group))), (Factor(group, int(group.max()) + 1),))
    return Scores(values, Chain([groups], [values.shape[1]]))


def _design_based(
    fitted: Model, group: Indices, observed: Array, expected: Array
) -> tuple[float, float]:
    """Scale the statistic to the mean and variance of a χ² (Rao and Scott's second order).

    The cells' covariance comes from the model's variance. A unit's square is in both the
    statistic and its estimated mean, so only the products of different units make it vary.
    """
    (g, J), sample, variance = observed.shape, fitted.sample, fitted.variance
    member = sample.y[:, None] == np.arange(J)[:, None]
    residuals = (member - fitted.fits.probabilities) / np.sqrt(expected.T[:, group])
    scores = by_cell(residuals, group)
    free = np.eye(g * J) if fitted.held_out else linalg.null_space(_fitted_away(fitted, expected))
    gaps = scores.total(sample.weights)[0] @ free
    covariance = free.T @ variance.of_total(scores, sample)[0] @ free
    units = variance.units(sample)
    if units is None or units.max() + 1 == sample.n_rows:  # a row touches only its group's cells
        blocks = free.reshape(J, g, -1).swapaxes(0, 1)
        squares, own = np.zeros(sample.n_rows), residuals[0] * sample.row_weights
        for (j, k), inner in zip(
            np.ndindex(J, J), (blocks @ blocks.mT).reshape(g, -1).T, strict=True
        ):
            squares += own[j] * own[k] * inner[group]
    else:
        totals = free.T @ scores.by_group(sample.weights, units, int(units.max()) + 1)[0]
        squares = (totals**2).sum(axis=0)
    mean = np.trace(covariance)
    share = (covariance**2).sum() / mean**2 - squares @ squares / squares.sum() ** 2
    df = 1 / max(share, 1 / (3 * g * (J - 1)))
    return float(df * (gaps @ gaps) / mean), float(df)


def _fitted_away(fitted: Model, expected: Array) -> Array:
    """How the scaled cells move with the intercepts and slopes: (directions, cells)."""
    E = expected.T
    n, J = E.sum(axis=0), len(E)
    p = E / n
    if getattr(fitted.family, "ordered", False):
        above = p[:0:-1].cumsum(axis=0)[::-1]
        steps = np.eye(J - 1, J, 1) - np.eye(J - 1, J)
        moves = steps[:, :, None] * (n * above * (1 - above))[:, None]
        slopes = (moves * log_odds(above)[:, None]).sum(axis=0, keepdims=True)
    else:
        moves = ((np.eye(J)[:, :, None] - p[:, None]) * E)[1:]
        slopes = moves * np.log(p[1:] / p[0])[:, None]
    directions = np.concatenate([moves, slopes]) / np.sqrt(E)
    return directions.reshape(len(directions), -1)
