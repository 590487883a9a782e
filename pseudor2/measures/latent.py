"""Measures on the latent outcome y* = linear predictor + error."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..core.arrays import Array
from ..core.basis import Basis
from ..core.fits import Fits
from ..families import CATEGORICAL, Multinomial, get_family
from .latent_bias import latent_variance
from .registry import register_measure

latent = partial(
    register_measure, needs=["latent"], per_equation=True, group="latent", range=(0, 1)
)


def share_explained(variance: Array, fits: Fits) -> Array:
    return variance / (variance + fits.error_variance)


@latent(
    "mckelvey_zavoina",
    label="McKelvey-Zavoina R²",
    families=["categorical", "tobit"],
    interval="latent",
    formula="V / (V + s)",
    reference="McKelvey and Zavoina (1975)",
)
def mckelvey_zavoina(fits: Fits) -> Array:
    return share_explained(fits.predictor_variance, fits)


@latent(
    "mckelvey_zavoina_adj",
    label="McKelvey-Zavoina R², bias-corrected",
    needs=["latent", "design", "maximum"],
    adjusts="mckelvey_zavoina",
    formula="V / (V + s), with the small-sample bias of V and of the ratio taken off",
    reference="This project's own",
)
def mckelvey_zavoina_adj(fits: Fits) -> Array:
    shrunk, noise, variance, df = latent_variance(fits)
    explained = np.maximum(shrunk - noise, 0)
    spread = np.maximum(variance - 2 * noise**2 / df, 0) * (explained > 0)
    share = share_explained(explained * (fits.nobs / (fits.nobs - fits.ddof))[:, None], fits)
    # The ratio is concave in V, so noise in V pulls its mean down.
    return share + (1 - share) * spread / (spread + (explained + fits.error_variance) ** 2)


@latent(
    "mckelvey_zavoina_separate",
    label="McKelvey-Zavoina R², separate logits",
    families=["multinomial"],
    needs=["latent", "design", "maximum"],
    default=False,
    interval=None,
    formula="V / (V + s) of a binary logit on the rows of one category and the base",
    reference="Begg and Gray (1984); Langer (2016)",
    undefined="the separate logit of these two categories is separated or collinear",
)
def mckelvey_zavoina_separate(fits: Fits) -> Array:
    family, sample, logit = fits.family, fits.sample, get_family("binary")
    assert isinstance(family, Multinomial)
    values = []
    for category, start in zip(
        family.others, family.split(fits.params)[0].swapaxes(0, 1), strict=True
    ):
        inside = (sample.y == category) | (sample.y == family.base)
        pair = replace(sample, y=(sample.y == category).view(np.int8))
        if sample.batch == 1:  # on these rows alone, some columns may have become redundant
            pair = pair.rows(np.flatnonzero(inside[0]))
            basis = Basis.of(logit, pair)
            start = None if pair.design.factors else basis.reduce(start)
            pair = basis.working(pair)
        else:
            pair = replace(
                pair, weights=inside * (1.0 if sample.weights is None else sample.weights)
            )
        separate = Fits.fit(logit, pair, start, tol=1e-9, ddof=fits.ddof)
        values.append(np.where(separate.finite, mckelvey_zavoina(separate)[:, 0], np.nan))
    return np.column_stack(values)


@latent(
    "var_ystar",
    label="Variance of y*",
    families=[*CATEGORICAL, "tobit"],
    group="detail",
    range=(0, np.inf),
    better=None,
    interval=None,
    formula="V + s",
)
def var_ystar(fits: Fits) -> Array:
    return fits.predictor_variance + fits.error_variance


@latent(
    "var_error",
    label="Variance of the error",
    families=[*CATEGORICAL, "tobit"],
    group="detail",
    per_equation=False,
    range=(0, np.inf),
    better=None,
    interval=None,
    formula="s",
)
def var_error(fits: Fits) -> float:
    return fits.error_variance
