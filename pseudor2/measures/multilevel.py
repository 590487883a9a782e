"""Measures of multilevel and Bayesian models.

The variance shares read `fits.variances`, for the estimates or for a batch of posterior draws.
The other measures need more than a batch of fits holds, so a record supplies them.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.fits import Fits
from .registry import register_measure


class Variances(NamedTuple):
    """The parts of the (latent) outcome's variance, each (batch,).

    `fixed` is the variance of the fixed part over the rows, divided by N. `groups` is the mean
    over the rows of z'Σz, which for a varying intercept is its variance (Johnson 2014).
    """

    fixed: Array
    groups: Array
    error: Array


def _variances(fits: Any) -> Variances:
    parts: Variances = fits.variances
    return parts._replace(fixed=parts.fixed * fits.nobs / (fits.nobs - fits.ddof))


_NAKAGAWA = "Nakagawa and Schielzeth (2013); Johnson (2014)"
_POSITIVE = (0, np.inf)
share = partial(
    register_measure,
    families=["multilevel", "bayesian"],
    needs=["latent"],
    group="latent",
    range=(0, 1),
)
part = partial(share, group="detail", range=_POSITIVE, better=None)


@share(
    "r2_marginal",
    label="Marginal R² (fixed part)",
    formula="V / (V + U + s), U being the variance of the group effects",
    reference=_NAKAGAWA,
)
def r2_marginal(fits: Fits) -> Array:
    fixed, groups, error = _variances(fits)
    return fixed / (fixed + groups + error)


@share(
    "r2_conditional",
    label="Conditional R² (with groups)",
    formula="(V + U) / (V + U + s)",
    reference=_NAKAGAWA,
)
def r2_conditional(fits: Fits) -> Array:
    fixed, groups, error = _variances(fits)
    return (fixed + groups) / (fixed + groups + error)


@share(
    "mckelvey_zavoina_fixed",
    label="McKelvey-Zavoina R², fixed part alone",
    families=["multilevel"],
    formula="V / (V + s), leaving the group effects out",
    reference="Langer (2017)",
)
def mckelvey_zavoina_fixed(fits: Fits) -> Array:
    fixed, _, error = _variances(fits)
    return fixed / (fixed + error)


@share("icc", label="Intraclass correlation", better=None, formula="U / (U + s)")
def icc(fits: Fits) -> Array:
    _, groups, error = _variances(fits)
    return groups / (groups + error)


@share(
    "icc_unadjusted",
    label="Intraclass correlation, unadjusted",
    better=None,
    formula="U / (V + U + s)",
    reference="Nakagawa, Johnson and Schielzeth (2017)",
)
def icc_unadjusted(fits: Fits) -> Array:
    fixed, groups, error = _variances(fits)
    return groups / (fixed + groups + error)


@part("var_fixed", label="Variance of the fixed part", formula="V")
def var_fixed(fits: Fits) -> Array:
    return _variances(fits).fixed


@part("var_random", label="Variance of the group effects", formula="U")
def var_random(fits: Fits) -> Array:
    return _variances(fits).groups


def _supplied(name: str, label: str, formula: str, **traits: Any) -> None:
    """Register a measure whose value comes from `Record.supplied`."""
    traits = {"needs": [], "group": "detail", "better": None, "interval": None} | traits
    register_measure(name, label=label, formula=formula, **traits)(lambda fits: np.nan)


_bayesian = partial(_supplied, families=["bayesian"])
_criterion = partial(_bayesian, group="criteria", better="lower")
_DIC = "Spiegelhalter, Best, Carlin and van der Linde (2002)"
_LOO = "Vehtari, Gelman and Gabry (2017)"
_criterion("dic", "DIC", "mean_deviance + pd", reference=_DIC)
_criterion("dic_pv", "DIC with pV in place of pD", "mean_deviance + pv")
_criterion("waic", "WAIC", "-2 (Σ ln mean likelihood - p_waic)", reference="Watanabe (2010)")
_criterion("looic", "LOOIC", "-2 Σ ln p(row | the other rows), by PSIS", reference=_LOO)
_bayesian("mean_deviance", "Mean deviance", "the posterior mean of -2 L, given the group effects")
_bayesian("deviance_at_mean", "Deviance at the posterior mean", "-2 L at the mean parameters")
_bayesian("pd", "Effective parameters, pD", "mean_deviance - deviance_at_mean", reference=_DIC)
_bayesian("pv", "Effective parameters, pV", "half the posterior variance of the deviance")
_bayesian("p_waic", "Effective parameters, WAIC", "Σ posterior variance of a row's log-likelihood")
_bayesian("p_loo", "Effective parameters, LOO", "Σ ln mean likelihood + looic / 2", reference=_LOO)
_bayesian("waic_se", "Standard error of WAIC", "√(N × variance of the rows' parts)")
_bayesian("looic_se", "Standard error of LOOIC", "√(N × variance of the rows' parts)")

_maximum = partial(_supplied, families=["multilevel"], needs=["maximum"])
_maximum(
    "mcfadden_groups",
    "McFadden R², null with varying intercept",
    "1 - L / loglik_null_groups",
    group="likelihood",
    better="higher",
)
_maximum(
    "loglik_null_groups",
    "Log-likelihood of the null with varying intercept",
    "L of y ~ 1 + (1 | g)",
)
_maximum("lr_pooled_chi2", "LR χ² against the pooled model", "2 (L - L pooled)", group="test")
_maximum(
    "lr_pooled_p",
    "LR p-value against the pooled model",
    "from an equal mixture of χ² with m - 1 and m degrees of freedom, for m spreads",
    group="test",
    reference="Self and Liang (1987)",
)
_supplied("n_groups", "Groups", "the number of groups", families=["multilevel"], range=_POSITIVE)
