"""What clusters, weights and a survey's design do to a fit's likelihood."""

from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from ..core.arrays import Array
from ..core.few_clusters import corrects, testable
from ..core.fits import MOST_WRITTEN, Fits
from ..core.hypotheses import design_effects
from ..core.restrictions import to_null
from .registry import register_measure

NO_EFFECTS = (
    "the design effects are unknown, as the slopes are not given or are too many for the clusters, "
    f"or the absorbed levels are over {MOST_WRITTEN:,} or in a separated fit; C() in place of "
    "absorb= cures the last"
)
_EFFECTS: WeakKeyDictionary[Fits, Array] = WeakKeyDictionary()

detail = partial(
    register_measure, group="detail", needs=[], range=(0, np.inf), better=None, interval=None
)


def has_slopes(fits: Fits) -> bool:
    """Whether the estimates are at hand, and are those of a plain maximum."""
    return type(fits) is Fits and fits.estimates is not None and fits.at_maximum


def has_effects(fits: Fits) -> bool:
    """Whether the criteria count design effects. Weights that are precisions bring none."""
    return fits.design_based and not fits.variance.trusts_model


def slope_effects(fits: Fits) -> Array:
    """The design effects (batch, slopes) of all the slopes and absorbed levels; NaN if unknown."""
    if not has_slopes(fits) or (whole := fits.with_dummies) is None:
        return np.full((1, 1), np.nan)
    # So many slopes could fit each cluster exactly, and their variance would then seem to be 0.
    if corrects(whole) and not testable(whole, whole.n_params - whole.n_params_null):
        return np.full((1, 1), np.nan)
    if whole not in _EFFECTS:
        _EFFECTS[whole] = design_effects(whole, to_null(whole), corrected=corrects(whole))
    return _EFFECTS[whole]


@detail(
    "effective_params",
    label="Effective number of slopes",
    families=["design_based"],
    needs=["design", "maximum"],
    formula="the sum of the slopes' design effects",
    reference="Lumley and Scott (2015)",
    undefined=NO_EFFECTS,
)
def effective_params(fits: Fits) -> Array:
    return slope_effects(fits).sum(axis=1)


def counted_params(fits: Fits) -> Array:
    """The number of parameters; under a design, each slope counts as its design effect."""
    if not has_effects(fits):
        return fits.n_params
    return fits.n_params - slope_effects(fits).shape[1] + effective_params(fits)


@detail(
    "design_df",
    label="Design degrees of freedom",
    families=["survey"],
    formula="clusters - strata, or the rank of the replicate weights - 1",
)
def design_df(fits: Fits) -> float:
    return fits.variance.df


@detail("n_replicates", label="Replicates", families=["replicated"], formula="R")
def n_replicates(fits: Fits) -> int:
    return len(fits.variance.scales)  # type: ignore[attr-defined]
