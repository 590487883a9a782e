"""Pseudo-R²s built from the log-likelihoods of the model and of the null."""

from functools import partial

import numpy as np

from ..core.arrays import Array
from ..core.fits import Fits
from ..core.replicates import Replicated
from .design import NO_EFFECTS, counted_params
from .registry import register_measure

ratio = partial(
    register_measure,
    families=["discrete"],  # the likelihood is a probability, so a perfect model has L = 0
    needs=["likelihood"],
    group="likelihood",
    range=(0, 1),
    interval="likelihood",
)


_WITH_TOBIT = ["discrete", "tobit"]  # as in Stata, though there they change with the unit of y
_NOT_NEGATIVE = "it needs negative log-likelihoods, and those of a density in small units are not"


@ratio(
    "mcfadden",
    label="McFadden R²",
    families=_WITH_TOBIT,
    formula="1 - L / L0",
    reference="McFadden (1974)",
    undefined=_NOT_NEGATIVE,
)
def mcfadden(fits: Fits) -> Array:
    return np.where(fits.loglik < 1e-6, fits.lr / (-2 * fits.loglik_null), np.nan)


@ratio(
    "mcfadden_adj",
    label="McFadden R², adjusted",
    families=_WITH_TOBIT,
    needs=["likelihood", "maximum"],
    range=(-np.inf, 1),
    adjusts="mcfadden",
    formula="1 - (L - k) / L0",
    reference="Ben-Akiva and Lerman (1985)",
    undefined=NO_EFFECTS,
)
def mcfadden_adj(fits: Fits) -> Array:
    return mcfadden(fits) + counted_params(fits) / fits.loglik_null


@register_measure(
    "mcfadden_se",
    label="Standard error of McFadden R²",
    families=["replicated"],
    needs=["likelihood", "design"],
    group="detail",
    range=(0, np.inf),
    better=None,
    interval=None,
    formula="its spread over the replicates, with the model and the null refitted",
    undefined="McFadden's R² needs a discrete outcome",
)
def mcfadden_se(fits: Fits) -> Array | float:
    if "discrete" not in fits.family.kinds or not isinstance(fits.variance, Replicated):
        return np.nan
    return np.sqrt(fits.variance.of_statistic(fits, lambda each: mcfadden(each)[:, None]))


@ratio(
    "cox_snell",
    label="Cox-Snell R²",
    families=["discrete", "duration", "tobit"],
    formula="1 - exp(-G / N)",
    reference="Maddala (1983); Cox and Snell (1989)",
)
def cox_snell(fits: Fits) -> Array:
    return -np.expm1(-fits.lr / fits.nobs)


@ratio(
    "nagelkerke",
    label="Nagelkerke R²",
    families=_WITH_TOBIT,
    formula="cox_snell / (1 - exp(2 L0 / N))",
    reference="Cragg and Uhler (1970); Nagelkerke (1991)",
    undefined=_NOT_NEGATIVE,
)
def nagelkerke(fits: Fits) -> Array:
    most = np.where(fits.loglik < 1e-6, -np.expm1(2 * fits.loglik_null / fits.nobs), np.nan)
    return cox_snell(fits) / most


_WORSE_THAN_NULL = "the model is so much worse than the null that G + N is not positive"


@ratio(
    "aldrich_nelson",
    label="Aldrich-Nelson R²",
    formula="G / (G + N)",
    reference="Aldrich and Nelson (1984)",
    undefined=_WORSE_THAN_NULL,
)
def aldrich_nelson(fits: Fits) -> Array:
    return np.where(fits.lr + fits.nobs > 0, fits.lr / (fits.lr + fits.nobs), np.nan)


@ratio(
    "veall_zimmermann",
    label="Veall-Zimmermann R²",
    formula="aldrich_nelson (N - 2 L0) / (-2 L0)",
    reference="Veall and Zimmermann (1992)",
    undefined=_WORSE_THAN_NULL,
)
def veall_zimmermann(fits: Fits) -> Array:
    return aldrich_nelson(fits) * (1 - fits.nobs / (2 * fits.loglik_null))


@ratio(
    "ugba_gertheiss",
    label="Ugba-Gertheiss R²",
    families=["categorical"],
    formula="1 - (L / L0)^√(2J)",
    reference="Ugba and Gertheiss (2023)",
)
def ugba_gertheiss(fits: Fits) -> Array:
    return 1 - np.maximum(1 - mcfadden(fits), 0) ** np.sqrt(2 * fits.counts.shape[1])


@ratio(
    "estrella",
    label="Estrella R²",
    families=["categorical", "conditional"],
    formula="1 - (L / L0)^(-2 L0 / N)",
    reference="Estrella (1998), who derived it for two categories",
)
def estrella(fits: Fits) -> Array:
    return _estrella(mcfadden(fits), fits)


@ratio(
    "estrella_adj",
    label="Estrella R², adjusted",
    families=["categorical", "conditional"],
    needs=["likelihood", "maximum"],
    range=(-np.inf, 1),
    adjusts="estrella",
    formula="1 - ((L - k) / L0)^(-2 L0 / N)",
    reference="Estrella (1998)",
    undefined=NO_EFFECTS,
)
def estrella_adj(fits: Fits) -> Array:
    return _estrella(mcfadden_adj(fits), fits)


def _estrella(share: Array, fits: Fits) -> Array:
    return 1 - np.maximum(1 - share, 0) ** (-2 * fits.loglik_null / fits.nobs)


@ratio(
    "r_squared", label="R²", families=["linear"], needs=["probabilities"], formula="1 - RSS / TSS"
)
def r_squared(fits: Fits) -> Array:
    if fits.at_maximum:  # the same number, with no pass over the rows
        return cox_snell(fits)
    errors = fits.y - fits.probabilities[:, 0]
    return 1 - fits.mean(errors**2) / fits.mean((fits.y - fits.null_mean) ** 2)


@ratio(
    "r_squared_adj",
    label="R², adjusted",
    families=["linear"],
    needs=["likelihood", "maximum"],
    range=(-np.inf, 1),
    adjusts="r_squared",
    formula="1 - (1 - R²) (N - 1) / (N - p), for p coefficients",
)
def r_squared_adj(fits: Fits) -> Array:
    return 1 - (1 - r_squared(fits)) * (fits.nobs - 1) / (fits.nobs - fits.n_params + 1)
