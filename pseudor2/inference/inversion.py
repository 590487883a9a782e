"""Confidence limits for a share of explained variation, analytic or from resamples.

A pseudo-R² behaves like a squared length: near zero it is noncentral χ², and noise alone lifts
it. So an estimate, its bias and its variance are put on Fisher's scale, length = atanh(√R²)²,
and the interval holds every value under which the estimate is not extreme.
"""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..core.arrays import Array
from ..core.coefficients import critical_value
from ..core.few_clusters import between_clusters
from ..core.fits import Fits
from ..core.hypotheses import unbiased_effects
from ..core.leverage import effective_df, has_leverage
from ..core.restrictions import to_null
from ..families import CategoricalFamily
from ..measures.design import has_slopes
from ..measures.latent_bias import latent_variance
from ..measures.registry import Measure

Limits = tuple[Array, Array]
_SPREAD_DF: WeakKeyDictionary[Fits, Array] = WeakKeyDictionary()


def analytic(fits: Fits, measure: Measure, level: float) -> Limits | None:
    """Limits from the delta method and the known bias, for the measures and fits that allow it."""
    if fits.penalty is not None:
        return None
    fits = fits.with_dummies or fits
    plain = not fits.sample.absorbed
    with np.errstate(all="ignore"):
        if measure.interval == "latent" and plain and isinstance(fits.family, CategoricalFamily):
            return _latent(fits, level)
        if measure.interval != "likelihood":
            return None
        if fits.variance.trusts_model:
            return _likelihood(fits, measure, level, np.ones((1, 1)))
        if plain and has_slopes(fits):
            return _likelihood(fits, measure, level, unbiased_effects(fits, to_null(fits)))
    return None


def spread_df(fits: Fits) -> Array:
    """The degrees of freedom (batch or 1, 1) with which the slopes' spread is known."""
    if not has_leverage(fits) or not has_slopes(fits) or between_clusters(fits).spanned:
        return np.full((1, 1), fits.variance.df)
    if fits not in _SPREAD_DF:
        _SPREAD_DF[fits] = effective_df(fits, to_null(fits))[:, None]
    return _SPREAD_DF[fits]


def from_resamples(
    share: Array,
    centre: Array,
    resampled: Array,
    ratio: float,
    df: float,
    level: float,
    design_df: float,
) -> Limits:
    """Limits for a share (1, equations), from its values in resamples (draws, equations).

    The resamples were drawn around `centre`, and are `ratio` times as large as the sample.
    """
    middle, lengths = _fisher(centre), _fisher(resampled)
    bias, variance = np.nanmean(lengths, axis=0) - middle, np.nanvar(lengths, axis=0, ddof=1)
    # Resamples vary as unit · χ²(df, middle / unit) does; solve for the unit.
    middle = np.maximum(middle, 0)
    unit = variance / 2 / np.maximum(np.sqrt(middle**2 + df * variance / 2) + middle, 1e-300)
    return _invert(_fisher(share), bias * ratio, unit * ratio, np.full(1, df), level, design_df)


def _latent(fits: Fits, level: float) -> Limits:
    shrunk, noise, variance, df = latent_variance(fits)
    whole = shrunk + fits.error_variance
    slope = fits.error_variance / whole**2
    length, bias, unit = _on_fisher_scale(shrunk / whole, noise * slope, variance * slope**2)
    angle = 2 * np.sqrt(length)  # the length is concave in the variance, which lowers its mean
    return _invert(
        length, bias + unit * (1 - angle / np.tanh(angle)), unit, df, level, spread_df(fits)
    )


def _likelihood(fits: Fits, measure: Measure, level: float, effects: Array) -> Limits:
    """The measure is a function of two log-likelihoods, each lifted by half its parameters.

    A parameter counts as the mean of the slopes' design `effects` (batch, some).
    """
    estimate, step = measure(fits), 1e-7 * np.abs(fits.loglik_null)
    sums = _summarised(fits)
    by_model = (measure(sums.knowing(loglik=fits.loglik + step)) - estimate) / step[:, None]
    by_null = (estimate - measure(sums.knowing(loglik_null=fits.loglik_null - step))) / step[
        :, None
    ]
    influence = by_model * fits.pointwise_loglik + by_null * fits.pointwise_loglik_null
    sets = fits.sample.sets  # a set is one observation, so its rows share the mean
    influence -= fits.mean(influence)[:, None] / (1 if sets is None else np.bincount(sets)[sets])
    variance = (fits.variance_of_mean(influence) * fits.nobs**2)[:, None]
    effects = effects if effects.size else np.ones((1, 1))
    mean, square = (np.mean(effects**power, axis=1, keepdims=True) for power in (1, 2))
    df = np.maximum((fits.n_params - fits.n_params_null) * mean**2 / square, 1)
    bias = 0.5 * mean * (by_model * fits.n_params + by_null * fits.n_params_null)
    top: Array | float = 1.0
    if isinstance(fits.family, CategoricalFamily):  # some measures cannot reach 1
        top = measure(sums.knowing(loglik=np.zeros(1)))
    else:  # counts and amounts often vary more than their model allows
        bias = np.maximum(bias, df * variance / (4 * np.maximum(estimate, 1e-12)))
    length, bias, unit = _on_fisher_scale(estimate / top, bias / top, variance / top**2)
    # With no gain at all the variance is 0 too, but the noise that the bias implies remains.
    unit = np.where(length < bias, np.maximum(unit, bias / df), unit)
    lower, upper = _invert(length, bias, unit, df, level, spread_df(fits))
    return lower * top, upper * top


def _summarised(fits: Fits) -> Fits:
    """The fits with their sums over the rows known, so that copies need no further pass."""
    if isinstance(fits.family, CategoricalFamily):
        fits = fits.knowing(counts=fits.counts, loglik=fits.loglik, loglik_null=fits.loglik_null)
    return fits.knowing(loglik=fits.loglik, loglik_null=fits.loglik_null)


def _on_fisher_scale(share: Array, bias: Array, variance: Array) -> tuple[Array, Array, Array]:
    """A share's length, that length's bias, and the variance of its square root."""
    share = np.clip(share, 1e-12, 1 - 1e-12)
    length = _fisher(share)
    slope = np.sqrt(length / share) / (1 - share)
    return length, bias * slope, variance * slope**2 / (4 * length)


def _fisher(share: Array) -> Array:
    return np.arctanh(np.sqrt(np.clip(share, 0, 1 - 1e-12))) ** 2 + np.minimum(share, 0)


def _invert(
    length: Array, bias: Array, unit: Array, df: Array, level: float, design_df: Any
) -> Limits:
    """The shares at which `length`, distributed as `unit` times a noncentral χ², is just extreme.

    The square root of a noncentral χ² is close to normal. Any bias beyond that of the χ² itself
    shifts the estimate. With few clusters the unit is itself unsure, and the bias with it.
    """
    unit = np.maximum(unit, 1e-30)
    observed = np.sqrt(np.maximum((length - bias) / unit + df, 0))
    z = critical_value(level, design_df) * np.array([1, -1]).reshape(2, 1, 1)
    centrality = observed**2
    for _ in range(8):  # the spread barely depends on the centrality, so this settles quickly
        variance = (df + 2 * centrality) / (2 * (df + centrality))
        lift = np.sqrt(centrality + df) - np.sqrt(centrality)
        reach = z * np.sqrt(
            variance + lift * (lift + 2 * np.abs(z) * np.sqrt(variance)) / (2 * design_df)
        )
        root = np.maximum(observed - reach, 0)
        centrality = np.maximum(root**2 + variance - df, 0)
    # An estimate that is low even for a true 0 does not prove that the truth is 0.
    centrality[1] = np.maximum(centrality[1], z[0] ** 2)
    lower, upper = np.tanh(np.sqrt(unit * centrality)) ** 2
    return lower, upper
