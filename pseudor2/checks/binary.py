"""The classical tests of a logit's fit."""

from dataclasses import replace

import numpy as np

from ..core.arrays import Array, group_sums, weigh
from ..core.fits import Fits
from .form import added_columns, link_advice
from .layout import Layout, patterns
from .refits import AT_MAXIMUM, added_columns_lr
from .registry import NotTestable, Statistic, register_test
from .scoring import Extension, scorer
from .significance import z_test

_SLIGHT_BIAS = 0.1  # in standard deviations


def demand_plain_logit(fits: Fits) -> None:
    if fits.family.link_name != "logit" or len(fits.family.blocks) > 1:
        raise NotTestable("it is defined for the plain logit model; use the default tests")


def demand_independent_rows(fits: Fits, instead: str) -> None:
    if fits.design_based:
        raise NotTestable(f"it cannot allow for clusters or sampling weights; use {instead!r}")


def _tails(fits: Fits) -> Array:
    demand_plain_logit(fits)
    eta = fits.linear_predictor
    return np.concatenate([np.maximum(eta, 0) ** 2, -(np.minimum(eta, 0) ** 2)], axis=1) / 2


@register_test("stukel", label="the link", families=["binary"], reference="Stukel (1988)")
def stukel(fits: Fits, layout: Layout) -> Statistic:
    """The joint score test of a shape for each tail."""
    tails = _tails(fits)
    return added_columns(fits, lambda: tails, guarded=False).about("", link_advice(fits))


@register_test(
    "stukel_lr", label="the link", families=["binary"], needs=AT_MAXIMUM, reference="Stukel (1988)"
)
def stukel_lr(fits: Fits, layout: Layout) -> Statistic:
    return added_columns_lr(fits, _tails(fits))[0].about("", link_advice(fits))


@register_test(
    "le_cessie",
    label="overall fit",
    families=["binary"],
    needs=AT_MAXIMUM,
    reference="Hosmer, Hosmer, le Cessie and Lemeshow (1997)",
)
def le_cessie(fits: Fits, layout: Layout) -> Statistic:
    """The squared errors' sum less its expectation, which is the score of the column 1 - 2p."""
    demand_plain_logit(fits)
    p, weights = fits.probability, fits.sample.weights
    score = added_columns(fits, lambda: 1 - 2 * p[:, None], guarded=False)
    sse, expected = (weigh(v, weights).sum(axis=-1) for v in ((fits.y - p) ** 2, p * (1 - p)))
    z = score.details["z"]
    found = z_test(fits, z, sse=sse, expected=expected, sd=(sse - expected) / z)
    return replace(found, advice=link_advice(fits), extension=score.extension, totals=score.totals)


@register_test(
    "osius_rojek",
    label="overall fit",
    families=["binary"],
    needs=AT_MAXIMUM,
    reference="Osius and Rojek (1992)",
    note="Where rows seldom share a pattern, the Osius-Rojek z is biased upwards. Its p value "
    "allows for that wherever it could matter.",
)
def osius_rojek(fits: Fits, layout: Layout) -> Statistic:
    """Pearson's statistic over the patterns of the predictors, standardised.

    The published z takes one off the statistic's mean for each parameter. But a fit takes up only
    the products of errors within a pattern, and a pattern of one trial has none.
    """
    demand_plain_logit(fits)
    demand_independent_rows(fits, "le_cessie")
    if fits.sample.absorbed:
        raise NotTestable("it cannot allow for absorbed effects; use 'le_cessie'")
    own, sample = scorer(fits), fits.sample
    n_patterns, pearson, spread, taken = np.empty((4, fits.batch))
    uncertainty = own.chain.spread(own.inverse).among[:, 0]
    column = np.empty((fits.batch, 1, sample.n_rows))
    for i, p in enumerate(fits.probability):
        one = sample.select([i])
        codes = patterns(layout.design.select([i]), one.offset)
        parts = one.row_weights * np.stack([np.ones(len(p)), one.y[0] - p, p * (1 - p)])
        trials, miss, variance = group_sums(parts, codes, codes.max() + 1)
        n_patterns[i], pearson[i] = len(trials), np.sum(miss**2 / variance)
        spread[i], column[i] = 2 * np.sum(1 - 1 / trials), (1 - 2 * p) / variance[codes]
        taken[i] = np.sum(parts[2] * uncertainty[i] * (1 - 1 / trials[codes]))
    white = own.project(Extension(own.location, column)).whitening[:, 0, 0]
    spread += np.where(white != 0, white**-2, 0)
    room = np.where(n_patterns > fits.n_params, n_patterns - fits.n_params, np.nan)
    z, bias = (pearson - room) / np.sqrt(spread), (fits.n_params - taken) / np.sqrt(spread)
    found = z_test(fits, z, patterns=n_patterns, pearson=pearson, z_unbiased=z - bias)
    harmless = (bias < _SLIGHT_BIAS) | (np.maximum(abs(z), abs(z - bias)) < 1)
    p = np.where(harmless, found.p, z_test(fits, z - bias).p)
    return replace(found, p=p, advice=link_advice(fits))
