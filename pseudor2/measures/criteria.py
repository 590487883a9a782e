"""The LR test, the information criteria, and the figures that they rest on."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special

from ..core.arrays import Array
from ..core.few_clusters import corrects, testable
from ..core.fits import MOST_WRITTEN, Fits
from ..core.hypotheses import by_effects, design_effects, model_based_wald, wald
from ..core.restrictions import to_null
from ..core.thin_cells import score_p, too_thin
from .design import (
    NO_EFFECTS,
    counted_params,
    effective_params,
    has_effects,
    has_slopes,
    slope_effects,
)
from .registry import register_measure

_POSITIVE = (0, np.inf)
_RAFTERY = "Raftery (1995)"
entry = partial(register_measure, families=["any"], better=None, interval=None)
test = partial(entry, group="test", needs=["likelihood", "maximum", "nested"], range=_POSITIVE)
criterion = partial(
    entry, group="criteria", needs=["likelihood", "maximum"], better="lower", undefined=NO_EFFECTS
)
detail = partial(entry, group="detail", needs=["likelihood"])


@test("lr_chi2", label="LR χ²", formula="G = 2 (L - L0)")
def lr_chi2(fits: Fits) -> Array:
    return np.maximum(fits.lr, 0)


@test("lr_df", label="LR degrees of freedom", needs=["maximum", "nested"], formula="k - k0")
def lr_df(fits: Fits) -> Array:
    return fits.n_params - fits.n_params_null


@test(
    "lr_p",
    label="LR p-value",
    range=(0, 1),
    formula="P(χ² with lr_df degrees of freedom > G), or Rao and Scott's or the score test",
    undefined=(
        "the slopes are none, unknown or too many for the clusters, or the design effects of over "
        f"{MOST_WRITTEN:,} absorbed levels would be needed; anova and compare can still test "
        "some of them"
    ),
)
def lr_p(fits: Fits) -> Any:
    if fits.variance.trusts_model:
        p = np.where(lr_df(fits) > 0, special.chdtrc(lr_df(fits), lr_chi2(fits)), np.nan)
        by_score = thin_p(fits)
        return np.where(np.isnan(by_score), p, by_score)
    df, whole = lr_df(fits), fits.with_dummies
    if not (has_slopes(fits) and df and whole and testable(whole, df)):
        return np.nan
    slopes = to_null(whole)
    alike = corrects(whole, df) == corrects(whole)
    effects = slope_effects(whole) if alike else design_effects(whole, slopes)
    return by_effects(whole, slopes, lr_chi2(fits), df, effects).p


def thin_p(fits: Fits) -> Array:
    """The score test against the null where thin cells call for it, and otherwise NaN."""
    if not has_slopes(fits) or not (thin := too_thin(fits, lr_df(fits))).any():
        return np.full(1, np.nan)
    return np.where(thin, score_p(fits, fits.null, lr_df(fits)), np.nan)


@criterion("aic", label="AIC", formula="-2 L + 2 k", reference="Akaike (1973)")
def aic(fits: Fits) -> Array:
    return deviance(fits) + 2 * (effective_params(fits) if has_effects(fits) else fits.n_params)


@criterion("aic_per_obs", label="AIC / N", formula="aic / N")
def aic_per_obs(fits: Fits) -> Array:
    return aic(fits) / fits.nobs


@criterion("bic", label="BIC", formula="-2 L + k ln N", reference="Schwarz (1978)")
def bic(fits: Fits) -> Array:
    """A survey's is that of the largest model of a comparison (Lumley and Scott 2015)."""
    if "survey" in fits.variance.kinds:
        return deviance(fits) + fits.n_params * np.log(fits.nobs)
    return composite_bic(fits)


def composite_bic(fits: Fits) -> Array:
    """The BIC with each slope counted as its design effect (Gao and Song 2010)."""
    return deviance(fits) + counted_params(fits) * np.log(fits.nobs)


def bic_gap(fits: Fits, restrictions: Array) -> Array:
    """How far a restricted model's BIC lies above a survey model's (Lumley and Scott 2015).

    With few clusters, single design effects are mostly noise, so each is replaced by their mean.
    """
    effects, q = design_effects(fits, restrictions), restrictions.shape[-2]
    if q and corrects(fits, q):
        mean = effects.mean(axis=1) if testable(fits, q) else np.nan
        return model_based_wald(fits, restrictions) / mean + q * np.log(mean / fits.nobs)
    test = wald(fits, restrictions)
    with np.errstate(divide="ignore"):
        return test.statistic * test.df + np.log(effects / fits.nobs[:, None]).sum(axis=1)


@criterion(
    "bic_deviance",
    label="BIC, deviance form",
    families=["categorical"],
    formula="-2 L - (N - k) ln N",
    reference=_RAFTERY,
)
def bic_deviance(fits: Fits) -> Array:
    return bic(fits) - fits.nobs * np.log(fits.nobs)


@criterion(
    "bic_prime",
    label="BIC′, against the null",
    needs=["likelihood", "maximum", "nested"],
    formula="-G + lr_df ln N",
    reference=_RAFTERY,
)
def bic_prime(fits: Fits) -> Array:
    by_wald = "survey" in fits.variance.kinds and not fits.separated
    if by_wald and has_slopes(fits) and (whole := fits.with_dummies):
        return -bic_gap(whole, to_null(whole)) if lr_df(fits) else 0 * fits.lr
    return (counted_params(fits) - fits.n_params_null) * np.log(fits.nobs) - fits.lr


@detail("loglik", label="Log-likelihood", better="higher", formula="L")
def loglik(fits: Fits) -> Array:
    return fits.loglik


@detail("loglik_null", label="Log-likelihood of the null", needs=[], formula="L0")
def loglik_null(fits: Fits) -> Array:
    return fits.loglik_null


@detail("deviance", label="Deviance", families=["categorical"], better="lower", formula="-2 L")
def deviance(fits: Fits) -> Array:
    return -2 * fits.loglik


@detail(
    "deviance_df",
    label="Deviance degrees of freedom",
    families=["categorical"],
    needs=["maximum"],
    formula="N - k",
)
def deviance_df(fits: Fits) -> Array:
    return fits.nobs - fits.n_params


@detail("n_params", label="Parameters", needs=["parameters"], range=_POSITIVE, formula="k")
def n_params(fits: Fits) -> Array:
    return fits.n_params


@detail("nobs", label="Observations", needs=[], range=_POSITIVE, formula="N")
def nobs(fits: Fits) -> Array:
    return fits.nobs
