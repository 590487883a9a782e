"""Measures of multilevel and Bayesian models, and what they ask of such a model's fits."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import comb
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..core.arrays import Array
from ..core.coefficients import boundary_p
from ..core.fits import Fits
from .registry import MEASURES, register_measure


class Variances(NamedTuple):
    """The parts of the (latent) outcome's variance, each (batch,).

    `fixed` is the variance of the fixed part over the rows, divided by N. `groups` is the mean
    over the rows of z'Σz, which for varying intercepts is the sum of their variances.
    """

    fixed: Array
    groups: Array
    error: Array


class Pointwise(NamedTuple):
    """What the criteria need of the draws × rows matrix of log-likelihoods.

    `deviance` and `predictor_variance` are (draws,), and the others (rows,).
    """

    deviance: Array
    predictor_variance: Array
    lppd: Array
    p_waic: Array
    elpd_loo: Array
    pareto_k: Array


class Integrated(Protocol):
    """A maximum of the likelihood with the group effects integrated out."""

    @property
    def loglik_pooled(self) -> float: ...

    @property
    def loglik_null_groups(self) -> float: ...

    @property
    def n_spreads(self) -> int: ...


class Sampled(Protocol):
    """A posterior."""

    @property
    def pointwise(self) -> Pointwise: ...


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MultilevelFits(Fits):
    """Fits whose predictions include the group effects, with a batch of `parts` of the variance."""

    parts: Variances
    n_groups: int
    maximum: Integrated | Any = None
    posterior: Sampled | Any = None

    @cached_property
    def batch(self) -> int:
        return len(self.parts.fixed)

    @property
    def variances(self) -> Variances:
        """The parts, the fixed one divided by N - `ddof`."""
        return self.parts._replace(fixed=self.parts.fixed * self.nobs / (self.nobs - self.ddof))

    @property
    def error_variance(self) -> Array:
        return self.parts.error[:, None]


entry: Any = partial(register_measure, needs=[], group="detail", better=None, interval=None)

_NAKAGAWA = "Nakagawa and Schielzeth (2013); Johnson (2014)"
_POSITIVE = (0, np.inf)
part = partial(entry, families=["multilevel", "bayesian"], needs=["latent"], range=_POSITIVE)
share = partial(part, group="latent", range=(0, 1), better="higher")


@share(
    "r2_marginal",
    label="Marginal R² (fixed part)",
    formula="V / (V + U + s), U being the variance of the group effects",
    reference=_NAKAGAWA,
)
def r2_marginal(fits: MultilevelFits) -> Array:
    fixed, groups, error = fits.variances
    return fixed / (fixed + groups + error)


@share(
    "r2_conditional",
    label="Conditional R² (with groups)",
    formula="(V + U) / (V + U + s)",
    reference=_NAKAGAWA,
)
def r2_conditional(fits: MultilevelFits) -> Array:
    fixed, groups, error = fits.variances
    return (fixed + groups) / (fixed + groups + error)


@share(
    "mckelvey_zavoina_fixed",
    label="McKelvey-Zavoina R², fixed part alone",
    families=["multilevel"],
    formula="V / (V + s), leaving the group effects out",
    reference="Langer (2017)",
)
def mckelvey_zavoina_fixed(fits: MultilevelFits) -> Array:
    fixed, _, error = fits.variances
    return fixed / (fixed + error)


@share("icc", label="Intraclass correlation", better=None, formula="U / (U + s)")
def icc(fits: MultilevelFits) -> Array:
    _, groups, error = fits.variances
    return groups / (groups + error)


@share(
    "icc_unadjusted",
    label="Intraclass correlation, unadjusted",
    better=None,
    formula="U / (V + U + s)",
    reference="Nakagawa, Johnson and Schielzeth (2017)",
)
def icc_unadjusted(fits: MultilevelFits) -> Array:
    fixed, groups, error = fits.variances
    return groups / (fixed + groups + error)


@part("var_fixed", label="Variance of the fixed part", formula="V")
def var_fixed(fits: MultilevelFits) -> Array:
    return fits.variances.fixed


@part("var_random", label="Variance of the group effects", formula="U")
def var_random(fits: MultilevelFits) -> Array:
    return fits.variances.groups


GROUP_SHARES = ("icc", "icc_unadjusted", "var_random")
SHARES = ("r2_marginal", "r2_conditional", "mckelvey_zavoina_fixed", "var_fixed", *GROUP_SHARES)
"""The measures that read nothing but the parts of the variance."""
OF_FIXED_PART = (*set(SHARES) - {"icc", "var_random"}, "mckelvey_zavoina", "var_ystar")
"""The measures that grow without limit, or towards one, with an infinite coefficient."""

# Of the other models' measures, a posterior has only these.
for _shared in (MEASURES[name] for name in ("mckelvey_zavoina", "var_error", "nobs")):
    MEASURES[_shared.name] = replace(_shared, families=(*_shared.families, "bayesian"))

bayesian = partial(entry, families=["bayesian"])
criterion = partial(bayesian, group="criteria", better="lower")
_DIC = "Spiegelhalter, Best, Carlin and van der Linde (2002)"
_LOO = "Vehtari, Gelman and Gabry (2017)"
_ROWS_SE = "√(N × variance of the rows' parts)"


@criterion("dic", label="DIC", formula="mean_deviance + pd", reference=_DIC)
def dic(fits: MultilevelFits) -> Array:
    return mean_deviance(fits) + pd(fits)


@criterion("dic_pv", label="DIC with pV in place of pD", formula="mean_deviance + pv")
def dic_pv(fits: MultilevelFits) -> Array:
    return mean_deviance(fits) + pv(fits)


@criterion(
    "waic", label="WAIC", formula="-2 (Σ ln mean likelihood - p_waic)", reference="Watanabe (2010)"
)
def waic(fits: MultilevelFits) -> Array:
    return -2 * (fits.posterior.pointwise.lppd.sum() - p_waic(fits))


@criterion(
    "looic", label="LOOIC", formula="-2 Σ ln p(row | the other rows), by PSIS", reference=_LOO
)
def looic(fits: MultilevelFits) -> Array:
    return -2 * fits.posterior.pointwise.elpd_loo.sum()


@bayesian(
    "mean_deviance",
    label="Mean deviance",
    formula="the posterior mean of -2 L, given the group effects",
)
def mean_deviance(fits: MultilevelFits) -> Array:
    return fits.posterior.pointwise.deviance.mean()


@bayesian(
    "deviance_at_mean",
    label="Deviance at the posterior mean",
    formula="-2 L at the mean parameters",
)
def deviance_at_mean(fits: MultilevelFits) -> Array:
    return -2 * fits.pointwise_loglik.sum(axis=-1)


@bayesian(
    "pd",
    label="Effective parameters, pD",
    formula="mean_deviance - deviance_at_mean",
    reference=_DIC,
)
def pd(fits: MultilevelFits) -> Array:
    return mean_deviance(fits) - deviance_at_mean(fits)


@bayesian(
    "pv", label="Effective parameters, pV", formula="half the posterior variance of the deviance"
)
def pv(fits: MultilevelFits) -> Array:
    return fits.posterior.pointwise.deviance.var(ddof=1) / 2


@bayesian(
    "p_waic",
    label="Effective parameters, WAIC",
    formula="Σ posterior variance of a row's log-likelihood",
)
def p_waic(fits: MultilevelFits) -> Array:
    return fits.posterior.pointwise.p_waic.sum()


@bayesian(
    "p_loo",
    label="Effective parameters, LOO",
    formula="Σ ln mean likelihood + looic / 2",
    reference=_LOO,
)
def p_loo(fits: MultilevelFits) -> Array:
    return fits.posterior.pointwise.lppd.sum() + looic(fits) / 2


@bayesian("waic_se", label="Standard error of WAIC", formula=_ROWS_SE)
def waic_se(fits: MultilevelFits) -> Array:
    rows = fits.posterior.pointwise
    return 2 * np.sqrt(fits.nobs * (rows.lppd - rows.p_waic).var(ddof=1))


@bayesian("looic_se", label="Standard error of LOOIC", formula=_ROWS_SE)
def looic_se(fits: MultilevelFits) -> Array:
    return 2 * np.sqrt(fits.nobs * fits.posterior.pointwise.elpd_loo.var(ddof=1))


def spreads_p(chi2: float, df: float, bounded: int) -> float:
    """The p-value of an LR test of `df` parameters, of which `bounded` are new groups' spreads.

    Each of those stays at zero about half of the time, so χ² loses a binomial number of degrees
    of freedom. In large samples that is exact for one spread or for independent variances, and
    close for correlated ones.
    """
    others = range(bounded)
    return sum(comb(bounded - 1, j) * boundary_p(chi2, df - j) for j in others) / 2 ** (bounded - 1)


marginal = partial(entry, families=["multilevel"], needs=["maximum"])
_NO_NULL = "that null's maximum was not reached"


@marginal(
    "mcfadden_groups",
    label="McFadden R², null with varying intercepts",
    group="likelihood",
    better="higher",
    formula="1 - L / loglik_null_groups",
    undefined=_NO_NULL,
)
def mcfadden_groups(fits: MultilevelFits) -> Array:
    return 1 - fits.loglik / loglik_null_groups(fits)


@marginal(
    "loglik_null_groups",
    label="Log-likelihood of the null with varying intercepts",
    formula="L of y ~ 1 + (1 | g), for each set of groups g",
    undefined=_NO_NULL,
)
def loglik_null_groups(fits: MultilevelFits) -> float:
    return fits.maximum.loglik_null_groups


@marginal(
    "lr_pooled_chi2",
    label="LR χ² against the pooled model",
    group="test",
    formula="2 (L - L pooled)",
)
def lr_pooled_chi2(fits: MultilevelFits) -> Array:
    gain = fits.loglik - fits.maximum.loglik_pooled
    return np.where(gain > 1e-7, 2 * gain, 0.0)


@marginal(
    "lr_pooled_p",
    label="LR p-value against the pooled model",
    group="test",
    formula="from a binomial mixture of χ² with 0 to m degrees of freedom, for m spreads",
    reference="Self and Liang (1987)",
)
def lr_pooled_p(fits: MultilevelFits) -> list[float]:
    spreads = fits.maximum.n_spreads
    return [spreads_p(chi2, spreads, spreads) for chi2 in lr_pooled_chi2(fits)]


@entry(
    "n_groups",
    label="Groups",
    families=["multilevel"],
    range=_POSITIVE,
    formula="the number of groups; of several sets, the largest",
)
def n_groups(fits: MultilevelFits) -> int:
    return fits.n_groups
