"""Multinomial data: utilities with Gumbel errors, of which the last two may share a nest."""

from typing import Any

import numpy as np
from scipy import special

from ..core.arrays import Array, Indices
from .sampling import clustered


def probabilities(gains: Array, nested: float) -> Array:
    """From each category's mean gain over the base (batch, equations, rows) to probabilities."""
    utilities = np.concatenate([np.zeros_like(gains[:, :1]), gains], axis=1)
    if nested:
        scale = np.sqrt(1 - nested)
        pair = utilities[:, -2:] / scale
        inclusive = np.logaddexp(pair[:, :1], pair[:, 1:])
        utilities[:, -2:] = pair + (scale - 1) * inclusive
    return special.softmax(utilities, axis=1)


def nest(
    rng: np.random.Generator, errors: Array, nested: float, codes: Indices | None, icc: float
) -> Array:
    """Give the last two of some Gumbel errors (batch, categories, rows) this correlation, in place.

    Scaling both, and adding the log of one positive stable variable (Kanter 1975), keeps each
    Gumbel and makes the choice a nested logit. That variable clusters as the errors do.
    """
    if nested:
        scale, shape = np.sqrt(1 - nested), errors[:, :1].shape
        if icc:
            scores = clustered(rng, rng.standard_normal((2, *shape)), codes, icc)
            angle, exponential = np.pi * special.ndtr(scores[0]), -special.log_ndtr(scores[1])
        else:
            angle, exponential = np.pi * (1 - rng.random(shape)), rng.standard_exponential(shape)
        errors[:, -2:] *= scale
        errors[:, -2:] += (
            scale * np.log(np.sin(scale * angle))
            + (1 - scale) * np.log(np.sin((1 - scale) * angle) / exponential)
            - np.log(np.sin(angle))
        )
    return errors


def intercepts(index: Array, scale: Any, shares: Array, nested: float) -> Array:
    """Those at which the mean probabilities over `index` (1, equations, points) are the shares."""
    from scipy import optimize

    def gaps(values: Array) -> Array:
        found = probabilities((index + values[:, None]) / scale, nested)[0].mean(axis=1)
        ratios = np.log(found / shares)
        return ratios[1:] - ratios[0]

    return optimize.root(gaps, np.log(shares[1:] / shares[0]), method="lm", tol=1e-13).x
