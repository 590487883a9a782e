"""The leading small-sample bias of a categorical model's estimates.

Noise in the estimates bends the fitted probabilities by d = ½ tr(C ∂²π), C being the estimates'
covariance. The estimates lean the other way to make up for it, by the information's inverse
times Σ d ∂π / π (Cordeiro and McCullagh 1991; Kosmidis and Firth 2009).
"""

from typing import Any

import numpy as np

from ..families import Binary, Multinomial, Ordinal
from .arrays import Array, combine, project, quadratic, total, triangle, weigh
from .fits import Fits
from .links import Logit
from .sample import Sample


def bias_score(fits: Fits, noise: Array) -> Array:
    """The score (batch, k) whose Newton step removes the bias, given the covariance `noise`."""
    family, start = fits.family, 0
    part: Any = {Multinomial: _multinomial, Ordinal: _ordinal}.get(type(family), _binary)
    score = np.zeros(fits.params.shape)
    for block in fits.sample.blocks(
        len(score) * (family.n_equations**2 + 2 * family.n_ancillary + 2)
    ):
        rows = slice(start, start := start + block.n_rows)
        score += part(family, block, fits, rows, noise)
    return score


def _binary(family: Binary, sample: Sample, fits: Fits, rows: slice, noise: Array) -> Array:
    link, p = family.link, fits.probability[:, None, rows]
    if isinstance(link, Logit):
        lean = p * (1 - p) * (0.5 - p)
    else:
        eta = fits.linear_predictor[..., rows]
        lean = link.pdf(eta) ** 2 * link.slope(eta) / np.maximum(2 * p * (1 - p), 1e-15)
    lean *= quadratic(sample.X, noise[:, None])
    return project(weigh(lean, sample.weights), sample.X)[:, 0]


def _ordinal(family: Ordinal, sample: Sample, fits: Fits, rows: slice, noise: Array) -> Array:
    p, X = sample.n_columns, sample.X
    gaps = fits.ancillary[:, :, None] - fits.linear_predictor[..., rows]
    variance = quadratic(X, noise[:, None, :p, :p]) - 2 * combine(noise[:, p:, :p], X)
    variance += np.diagonal(noise, axis1=1, axis2=2)[:, p:, None]
    below, density, slope = family.link.curves(gaps)
    bend = np.diff(0.5 * density * slope * variance, axis=1, prepend=0, append=0)
    probabilities = np.maximum(np.diff(below, axis=1, prepend=0, append=1), 1e-15)
    lean = weigh(-density * np.diff(bend / probabilities, axis=1), sample.weights)
    return np.concatenate([-project(lean.sum(axis=1)[:, None], X)[:, 0], total(lean, None)], axis=1)


def _multinomial(
    family: Multinomial, sample: Sample, fits: Fits, rows: slice, noise: Array
) -> Array:
    m, p = family.n_equations, sample.n_columns
    shares = fits.probabilities[:, family.others, rows]
    first, second = np.triu_indices(m)
    blocks = noise.reshape(len(noise), m, p, m, p).transpose(0, 1, 3, 2, 4)[:, first, second]
    covariance = quadratic(sample.X, blocks)[:, triangle(m)]
    with_mean = np.einsum("brsn,bsn->brn", covariance, shares)
    spread = np.einsum("brrn->brn", covariance) - 2 * with_mean
    bend = 0.5 * shares * (spread - np.sum(shares * spread, axis=1, keepdims=True))
    return project(weigh(bend, sample.weights), sample.X).reshape(len(bend), m * p)
