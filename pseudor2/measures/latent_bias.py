"""The latent variance that the predictors explain, freed of its small-sample bias."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ..core.arrays import Array, total, triangle, weigh
from ..core.chain import Scores
from ..core.family import CategoricalFamily
from ..core.fits import Fits
from ..core.hypotheses import whole_covariance
from ..core.information import ArrowInverse, Inverse, times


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


_COMPUTED: WeakKeyDictionary[Fits, LatentVariance] = WeakKeyDictionary()


def latent_variance(fits: Fits) -> LatentVariance:
    """Worked out once for each batch, since a measure and its interval both need it."""
    if fits not in _COMPUTED:
        _COMPUTED[fits] = _compute(fits.with_dummies or fits)
    return _COMPUTED[fits]


def _compute(fits: Fits) -> LatentVariance:
    family, sample, nobs = fits.family, fits.sample, fits.nobs[:, None]
    noise = fits.inverse if fits.variance.trusts_model else whole_covariance(fits)
    score, leverage = _bias_score(fits, noise)
    shift = family.split(times(fits.inverse, score))[0]

    eta = fits.linear_predictor
    centred = eta - fits.mean(eta)[:, :, None]
    if sample.offset is None and not sample.design.factors:
        slope = family.split(fits.params)[0] @ fits.design_covariance
    else:  # the covariance of each column with the linear predictor
        slope = sample.design.project(weigh(centred, sample.weights)) / nobs[:, :, None]
    plain = np.diagonal(fits.predictor_covariance, axis1=1, axis2=2)
    # Shrinking by a factor, not by subtraction, cannot overshoot past zero.
    some = plain > 1e-14
    scale = np.where(some, plain, 1.0)
    kept = np.exp(2 * np.minimum(np.vecdot(shift, slope) / scale, 0.25)) * some

    if isinstance(noise, ArrowInverse):
        trace, square = _arrow_traces(fits, noise, leverage)
    else:
        m, p = slope.shape[1:]
        C = np.einsum("beiej->beij", noise[:, : m * p, : m * p].reshape(len(noise), m, p, m, p))
        SC = fits.design_covariance[:, None] @ C
        trace, square = np.einsum("beii->be", SC), np.einsum("beij,beji->be", SC, SC)
    squares = np.square(centred, out=centred)
    squares -= plain[:, :, None]
    variance = 4 * _forms(fits, noise, slope) + fits.variance_of_mean(squares)
    df = trace**2 / np.maximum(square, 1e-300)
    return LatentVariance(kept * plain, kept * trace, kept**2 * variance, np.maximum(df, 1))


def _bias_score(fits: Fits, noise: Inverse) -> tuple[Array, Array]:
    """The score whose Newton step removes the bias, and each predictor's mean sampling variance."""
    family, eta = fits.family, fits.linear_predictor
    assert isinstance(family, CategoricalFamily)
    score, variances, start = np.zeros(1), np.zeros(1), 0
    for block in fits.sample.blocks(
        len(eta) * (family.n_equations**2 + 2 * family.n_ancillary + 2)
    ):
        rows, chain = slice(start, start := start + block.n_rows), family.chain(block)
        spread = chain.spread(noise)
        lean = family.bias_scores(eta[..., rows], fits.ancillary, spread)
        score = score + Scores(lean, chain).total(block.weights)
        variances = variances + total(spread.among, block.weights)
    return score, variances[:, np.diag(triangle(family.n_equations))] / fits.nobs[:, None]


def _forms(fits: Fits, noise: Inverse, vectors: Array) -> Array:
    """Form v' C v for each equation's vector (batch, equations, columns) and its block of C."""
    forms = []
    for j in range(vectors.shape[1]):
        padded = np.zeros((max(len(vectors), fits.batch), fits.params.shape[1]))
        fits.family.split(padded)[0][:, j] = vectors[:, j]
        forms.append(np.vecdot(padded, times(noise, padded)))
    return np.column_stack(forms)


def _arrow_traces(fits: Fits, noise: ArrowInverse, leverage: Array) -> tuple[Array, Array]:
    """The traces of SC and of its square, S being the columns' covariance and C the estimates'.

    The second only sets degrees of freedom that run to dozens at least. It takes each level as a
    direction of its own, and spreads the rest evenly over the other columns.
    """
    sample = fits.sample
    weights = np.ones((1, sample.n_rows)) if sample.weights is None else sample.weights
    means = sample.design.project(weights[:, None]) / fits.nobs[:, None, None]
    trace = leverage - _forms(fits, noise, np.repeat(means, leverage.shape[1], axis=1))
    factor = sample.design.factors[-1]
    own = noise.own_variances[:, noise.eliminated].reshape(*trace.shape, -1)
    levels = own * (factor.squares(weights) / fits.nobs[:, None])[:, None]
    rest = (trace - levels.sum(axis=2)) ** 2 / max(sample.n_columns - factor.n_columns, 1)
    return trace, np.vecdot(levels, levels) + rest
