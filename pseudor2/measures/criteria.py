"""The LR test, the information criteria, and the figures that they rest on."""

from functools import partial

import numpy as np
from scipy import special

from ..core.arrays import Array
from ..core.fits import Fits
from .registry import register_measure

_SCALED = ["likelihood", "counted"]
_POSITIVE = (0, np.inf)
_RAFTERY = "Raftery (1995)"
entry = partial(register_measure, families=["any"], better=None, interval=None)
test = partial(entry, group="test", needs=[*_SCALED, "maximum", "nested"], range=_POSITIVE)
criterion = partial(entry, group="criteria", needs=[*_SCALED, "maximum"], better="lower")
detail = partial(entry, group="detail", needs=_SCALED)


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
    formula="P(χ² with lr_df degrees of freedom > G)",
    undefined="the model has no predictors to test",
)
def lr_p(fits: Fits) -> Array:
    return np.where(lr_df(fits) > 0, special.chdtrc(lr_df(fits), lr_chi2(fits)), np.nan)


@criterion("aic", label="AIC", formula="-2 L + 2 k", reference="Akaike (1973)")
def aic(fits: Fits) -> Array:
    return deviance(fits) + 2 * fits.n_params


@criterion("aic_per_obs", label="AIC / N", formula="aic / N")
def aic_per_obs(fits: Fits) -> Array:
    return aic(fits) / fits.nobs


@criterion("bic", label="BIC", formula="-2 L + k ln N", reference="Schwarz (1978)")
def bic(fits: Fits) -> Array:
    return deviance(fits) + fits.n_params * np.log(fits.nobs)


@criterion(
    "bic_deviance",
    label="BIC, deviance form",
    families=["categorical"],
    formula="-2 L - (N - k) ln N",
    reference=_RAFTERY,
)
def bic_deviance(fits: Fits) -> Array:
    return deviance(fits) - deviance_df(fits) * np.log(fits.nobs)


@criterion(
    "bic_prime",
    label="BIC′, against the null",
    needs=[*_SCALED, "maximum", "nested"],
    formula="-G + lr_df ln N",
    reference=_RAFTERY,
)
def bic_prime(fits: Fits) -> Array:
    return lr_df(fits) * np.log(fits.nobs) - fits.lr


@detail("loglik", label="Log-likelihood", better="higher", formula="L")
def loglik(fits: Fits) -> Array:
    return fits.loglik


@detail("loglik_null", label="Log-likelihood of the null", needs=["counted"], formula="L0")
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
