"""The latent variance that the predictors explain, freed of its small-sample bias."""

from typing import NamedTuple, cast

import numpy as np

from ..core.arrays import Array, project, weigh
from ..core.bias import bias_score
from ..core.fits import Fits


class LatentVariance(NamedTuple):
    """Each equation's explained variance and how it varies between samples: (batch, equations).

    Attributes
    ----------
    shrunk : the variance of the linear predictor, after the estimates' bias is taken off.
    noise : how much of `shrunk` is the estimates' sampling noise.
    variance : the first-order sampling variance of `shrunk`.
    df : over how many independent directions the noise is spread.
    """

    shrunk: Array
    noise: Array
    variance: Array
    df: Array


def latent_variance(fits: Fits) -> LatentVariance:
    if "_latent_variance" not in vars(fits):
        vars(fits)["_latent_variance"] = _compute(fits)
    return cast(LatentVariance, vars(fits)["_latent_variance"])


def _compute(fits: Fits) -> LatentVariance:
    family, sample = fits.family, fits.sample
    m, p, nobs = family.n_equations, sample.n_columns, fits.nobs[:, None]
    noise, S = fits.sampling_covariance, fits.design_covariance[:, None]
    score = bias_score(fits, noise)
    beta, shift = family.split(fits.params)[0], family.split(_times(fits.covariance, score))[0]

    eta = fits.linear_predictor
    centred = eta - fits.mean(eta)[:, :, None]
    slope = _times(S, beta)  # the covariance of each column with the linear predictor
    if sample.offset is not None:
        slope = project(weigh(centred, sample.weights), sample.X) / nobs[:, :, None]
    plain = np.diagonal(fits.predictor_covariance, axis1=1, axis2=2)
    # Shrinking by a factor, not by subtraction, cannot overshoot past zero.
    some = plain > 1e-14
    scale = np.where(some, plain, 1.0)
    kept = np.exp(2 * np.minimum(np.vecdot(shift, slope) / scale, 0.25)) * some

    own = np.arange(m)
    C = noise[:, : m * p, : m * p].reshape(len(noise), m, p, m, p)[:, own, :, own].swapaxes(0, 1)
    SC = S @ C
    trace, square = np.einsum("beii->be", SC), np.einsum("beij,beji->be", SC, SC)
    squares = np.square(centred, out=centred)
    squares -= plain[:, :, None]
    from_rows = fits.variance_of_mean(squares)
    variance = 4 * np.vecdot(slope, _times(C, slope)) + from_rows
    df = trace**2 / np.maximum(square, 1e-300)
    return LatentVariance(kept * plain, kept * trace, kept**2 * variance, np.maximum(df, 1))


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]
