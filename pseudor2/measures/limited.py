"""Measures of models for counts with a zero part."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..core.arrays import Array
from ..core.design import Design
from ..core.fits import Fits
from ..families.two_part import TwoPart
from .registry import register_measure

two_part = partial(register_measure, families=["two_part"], range=(0, 1))


@two_part(
    "squared_correlation",
    label="Squared correlation of y and its mean",
    group="prediction",
    interval="share",
    formula="corr(y, expected y)²",
    reference="Cameron and Windmeijer (1996)",
    undefined="every row has the same expected count",
)
def squared_correlation(fits: Fits) -> Array:
    mean = fits.probabilities[:, 0]
    y, gap = (values - fits.mean(values)[:, None] for values in (fits.y, mean))
    squared = fits.mean(y * gap) ** 2 / (fits.mean(y * y) * fits.mean(gap * gap))
    return np.where(np.ptp(mean, axis=1) > 0, squared, np.nan)


@two_part(
    "mean_probability_of_zero",
    label="Share of zeros expected",
    group="detail",
    better=None,
    interval=None,
    formula="mean P(y = 0)",
)
def mean_probability_of_zero(fits: Fits) -> Array:
    assert isinstance(fits.family, TwoPart)
    return 1 - fits.mean(fits.family.survival(fits.linear_predictor, fits.ancillary, 0)[:, 0])


@two_part(
    "loglik_null_zero_part_kept",
    label="Log-likelihood with the zero part's slopes only",
    needs=["design", "counted"],
    group="detail",
    range=(-np.inf, 0),
    better=None,
    interval=None,
    default=False,
    formula="L with no slopes in the count part, the null in the heading of Stata's zip and zinb",
)
def loglik_null_zero_part_kept(fits: Fits) -> Array:
    constant = Design.constant(fits.sample.n_rows)
    null = fits.refit(replace(fits.sample, design=constant, absorbed=(), effects=None))
    return np.where(null.usable, null.loglik, np.nan)
