"""Hold a transformed outcome's model to the one mean that is known: that of its own rows."""

from dataclasses import replace

import numpy as np

from ..core.chain import Scores
from ..core.model import Model
from ..errors import ModelError
from .outcomes import Outcome
from .smearing import log_sd_of, shape_of
from .unequal import with_unequal_errors

_CLEAR, _LARGE = 3.0, 0.1  # a miss exceeds so many errors of the observed mean, and this share
_KEPT = (
    "The errors' SD seems to differ between the rows, but an equation for it made the model miss "
    "the observed mean, so one SD is kept for all."
)
_CURE = (
    "That points to a predictor with the wrong shape. Log or bend any with a long tail, or model "
    "the mean itself with family='poisson' and cov_type='robust'."
)


def refitted(fits: list[Model], outcome: Outcome, forced: bool) -> list[Model]:
    """The fits with the fullest equation for the SD that does their overall mean no harm.

    Where a predictor's shape is wrong, rows that are predicted far too high have large residuals.
    These pass for a large SD, which raises those rows' means still further.
    """
    if outcome.transform is None:
        return [with_unequal_errors(fit) for fit in fits]
    for groups_only in (False, True):
        tried = [with_unequal_errors(fit, groups_only) for fit in fits]
        if groups_only and tried[0].sample.parts[0].n_columns < 2:
            break
        gap = _gap(tried, outcome)
        if gap < 1 or gap < _gap(fits, outcome):
            return tried
    if forced:
        raise ModelError(
            f"With unequal SDs, the model misses the observed mean of {outcome.name}. {_CURE}"
        )
    return [replace(fit, notes=(*fit.notes, _KEPT)) for fit in fits]


def missed_mean(fit: Model, shaped: Outcome) -> str:
    """What to say if the fit's mean in the outcome's own units is far from the observed one."""
    if fit.has_groups:
        return ""
    implied, observed, margin = _means(fit, shaped)
    if not abs(implied - observed) > margin:
        return ""
    return (
        f"The model gives its own rows a mean {shaped.name} of {implied:.4g}, but theirs is "
        f"{observed:.4g}. {_CURE}"
    )


def _gap(fits: list[Model], outcome: Outcome) -> float:
    with np.errstate(all="ignore"):
        means = [_means(fit, replace(outcome, shape=shape_of(fit, outcome.undo))) for fit in fits]
    implied, observed, margin = np.transpose(means)
    return float(np.nan_to_num(np.abs(implied - observed) / margin, nan=np.inf).max())


def _means(fit: Model, shaped: Outcome) -> tuple[float, float, float]:
    """The mean that a fit implies for its rows, the observed one, and the gap to allow."""
    fits, weights = fit.fits, fit.sample.row_weights
    with np.errstate(all="ignore"):
        implied = shaped.mean_back(fits.linear_predictor[:, 0], np.exp(log_sd_of(fit)))
        y = shaped.undo(fits.y)
        variance = fit.variance.of_total(Scores((y - fits.mean(y))[:, None]), fits.sample)
        observed, se = fits.mean(y).item(), np.sqrt(variance.item()) / weights.sum()
        return fits.mean(implied).item(), observed, max(_CLEAR * se, _LARGE * abs(observed))
