"""Refit one model under many weightings of its rows, a batch at a time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import CACHE_FLOATS, Array, Indices, Mask, weigh
from ..core.firth import solve_firth
from ..core.fits import Fits
from ..core.model import Record
from ..core.runner import generator
from ..core.solver import solve
from ..errors import DataError, ModelError, check_count, warn
from ..families import Binary, CategoricalFamily

MOST_DRAWS = 1_000_000


def batch_size(fits: Fits) -> int:
    """How many refits to run together."""
    family = fits.family
    width = family.n_equations**2 // 2 + family.n_ancillary + 2
    return int(np.clip(CACHE_FLOATS // (width * fits.sample.n_rows), 1, 256))


def resample_weights(
    fits: Fits, draws: int, rng: np.random.Generator, clusters: Indices | None = None
) -> Iterator[Array]:
    """Yield blocks of weights (some draws, rows), each row of them one bootstrap resample.

    Frequency weights are resampled as the observations that they stand for.
    """
    weights, n_rows = fits.sample.weights, fits.sample.n_rows
    n_units = n_rows if clusters is None else int(clusters.max()) + 1
    for start in range(0, draws, size := batch_size(fits)):
        batch = min(size, draws - start)
        if weights is not None and not fits.sampling and clusters is None:
            counts = rng.multinomial(round(weights.sum()), weights[0] / weights.sum(), batch)
            yield counts.astype(float)
            continue
        picks = rng.integers(n_units, size=(batch, n_units)) + n_units * np.arange(batch)[:, None]
        counts = np.bincount(picks.ravel(), minlength=picks.size).reshape(batch, n_units)
        counts = counts if clusters is None else counts[:, clusters]
        yield counts.astype(float) if weights is None else counts * weights


def smooth_weights(
    fits: Fits, draws: int, rng: np.random.Generator, clusters: Indices | None, times: int
) -> Iterator[Array]:
    """Yield gamma weights that vary as a resample of `times` the sample's size would.

    No row's weight is ever 0, so no resample is separated or loses a category.
    """
    weights, n_rows = fits.sample.weights, fits.sample.n_rows
    n_units = n_rows if clusters is None else int(clusters.max()) + 1
    for start in range(0, draws, size := batch_size(fits)):
        shape = (min(size, draws - start), n_units)
        if weights is not None and not fits.sampling and clusters is None:
            drawn = rng.standard_gamma(times * weights, shape)
        else:
            drawn = rng.standard_gamma(times, shape)
            drawn = weigh(drawn if clusters is None else drawn[:, clusters], weights)
        yield drawn * (fits.nobs / drawn.sum(axis=1))[:, None]


def refit(
    fits: Fits, weights: Array, *, warm: bool = True, tol: float = 1e-5
) -> tuple[Fits, Mask, Mask]:
    """Fit a single model again under each weighting.

    Also returns which refits can be used (they converged, and lack no category), and which of
    those have finite, unique estimates.
    """
    family, sample = fits.family, replace(fits.sample, weights=weights)
    known: dict[str, Any] = {"ddof": fits.ddof, "sampling": fits.sampling}
    if fits.firth:
        assert isinstance(family, Binary)
        solution = solve_firth(family, sample, fits.params, tol=1e-8)
    else:
        solution = solve(family, sample, fits.params if warm else None, tol=tol, max_iter=60)
        known.update(loglik=solution.value, covariance=solution.covariance)
    again = Fits(family, sample, solution.params, **known)
    usable = solution.converged
    if isinstance(family, CategoricalFamily):
        usable = usable & again.counts.all(axis=1)
    return again, usable, usable & ~solution.unbounded


def reweighted(fits: Fits, weights: Array) -> Fits:
    """A single model's predictions, held fixed, under each weighting."""
    held = [
        "ddof",
        "sampling",
        "linear_predictor",
        "probabilities",
        "pointwise_loglik",
        "ancillary",
    ]
    if fits.fixed_null:
        held += ["fixed_null", "pointwise_loglik_null", "null_shares", "null_mean"]
    known = {name: vars(fits)[name] for name in held if name in vars(fits)}
    sample = replace(fits.sample, weights=weights)
    return Fits(fits.family, sample, fits.params, at_maximum=False, **known)


def cluster_codes(record: Record, cluster: Any) -> Indices | None:
    """The clusters to resample: those given, or else the model's own."""
    if cluster is not None:
        return record.source.groups(cluster)[0]
    if record.cov_type == "clustered" and record.clusters is None:
        raise DataError("The model is clustered in two ways. Name the one to resample in cluster=.")
    return record.clusters


def bootstrap_params(record: Record, *, draws: int, cluster: Any = None, rng: Any = None) -> Array:
    """Estimates (usable draws, k) from resamples, in the layout of `record.params`."""
    record.demand("bootstrap this fit", "design", "covariance")
    assert record.basis is not None
    check_count("draws", draws, 2, MOST_DRAWS)
    found = []
    for weights in resample_weights(
        record.fits, draws, generator(rng), cluster_codes(record, cluster)
    ):
        again, _, finite = refit(record.fits, weights)
        found.append(again.params[finite])
    params = np.concatenate(found)
    lost = f"{draws - len(params):,} of {draws:,} resamples were separated or lacked a category"
    if len(params) < max(0.8 * draws, 2):
        raise ModelError(
            f"Cannot bootstrap this fit: {lost}. Merge rare levels, or use normal draws."
        )
    if len(params) < draws:
        warn(f"{lost}, and were left out.")
    return record.basis.restore(params)
