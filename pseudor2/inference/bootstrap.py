"""Refit one model under many weightings of its rows, a batch at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..core.arrays import CACHE_FLOATS, Array
from ..core.fits import Fits
from ..core.model import Model
from ..core.runner import generator
from ..core.variance import Clustered, Variance
from ..errors import ModelError, check_count, warn

MOST_DRAWS = 1_000_000


def batch_size(fits: Fits) -> int:
    """How many refits to run together."""
    family = fits.family
    width = family.n_equations**2 // 2 + family.n_ancillary + 2
    return int(np.clip(CACHE_FLOATS // (width * fits.sample.n_rows), 1, 256))


def batches(fits: Fits, draws: int) -> list[int]:
    """The sizes of the batches in which to run so many refits."""
    size = batch_size(fits)
    return [min(size, draws - start) for start in range(0, draws, size)]


def resample_weights(
    fits: Fits, variance: Variance, draws: int, rng: np.random.Generator
) -> Iterator[Array]:
    """Yield blocks of weights (some draws, rows), each row of them one bootstrap resample."""
    return (variance.resample(fits.sample, size, rng) for size in batches(fits, draws))


def refit(fits: Fits, weights: Array, *, warm: bool = True, tol: float = 1e-5) -> Fits:
    """Fit a single model again under each weighting."""
    return fits.refit(weights=weights, start=fits.params if warm or fits.penalty else None, tol=tol)


def variance_of(fitted: Model, cluster: Any) -> Variance:
    """What to resample: the clusters given, or else the model's own units."""
    if cluster is None:
        return fitted.variance
    return Clustered.of(
        fitted.source.groups(cluster)[0], cluster if isinstance(cluster, str) else ""
    )


def bootstrap_params(fitted: Model, *, draws: int, cluster: Any = None, rng: Any = None) -> Array:
    """Estimates (usable draws, k) from resamples, in the layout of `fitted.estimates`."""
    fitted.demand("bootstrap this fit", "design", "covariance")
    assert fitted.basis is not None
    check_count("draws", draws, 2, MOST_DRAWS)
    found = []
    for weights in resample_weights(
        fitted.fits, variance_of(fitted, cluster), draws, generator(rng)
    ):
        again = refit(fitted.fits, weights)
        found.append(again.params[again.finite])
    params = np.concatenate(found)
    lost = f"{draws - len(params):,} of {draws:,} resamples were separated or lacked a category"
    if len(params) < max(0.8 * draws, 2):
        raise ModelError(
            f"Cannot bootstrap this fit: {lost}. Merge rare levels, or use normal draws."
        )
    if len(params) < draws:
        warn(f"{lost}, and were left out.")
    return fitted.basis.restore(params)
