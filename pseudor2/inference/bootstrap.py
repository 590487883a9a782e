"""Refit one model under many weightings of its rows, a batch at a time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import CACHE_FLOATS, Array
from ..core.fits import Fits
from ..core.model import Model
from ..core.replicates import Supplied
from ..core.runner import generator, progress_bar
from ..core.variance import Clustered, Reported, Robust, Scaled, Variance
from ..errors import ModelError, OptionError, check_count, warn

MOST_DRAWS = 1_000_000
_GENTLE = 9


def batch_size(fits: Fits) -> int:
    """How many refits to run together."""
    family = fits.family
    width = family.n_equations**2 // 2 + family.n_ancillary + 2
    return int(np.clip(CACHE_FLOATS // (width * fits.sample.n_rows), 1, 256))


def batches(fits: Fits, draws: int, progress: bool | None = False) -> Iterator[int]:
    """The sizes of the batches in which to run so many refits, with a bar as they are used."""
    most = batch_size(fits)
    with progress_bar(progress, draws, "fit") as advance:
        for start in range(0, draws, most):
            size = min(most, draws - start)
            yield size
            advance(size)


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
    if "survey" in fitted.variance.kinds:
        raise OptionError("The model's survey holds its clusters already, so leave cluster out.")
    label = cluster if isinstance(cluster, str) else ""
    return Clustered.of(fitted.source.groups(cluster)[0], label)


def with_dependence(fitted: Model, cluster: Any = None) -> Model:
    """The model with a variance that its fit statistics can use.

    That is the clusters given, or else another library's covariance of a kind that we do not
    compute ourselves.
    """
    variance = fitted.variance
    if fitted.copies and cluster is not None:
        return fitted.with_copies(lambda copy: with_dependence(copy, cluster))  # type: ignore[attr-defined]
    if type(fitted) is not Model:
        _check_groups(fitted, cluster)
        return fitted
    if cluster is not None:
        variance, fitted = variance_of(fitted, cluster), replace(fitted, reported=None)
    elif type(variance) is Robust and variance.name != Robust.name and fitted.reported is not None:
        variance = Reported(variance.name, matrix=fitted.working_vcov)
    else:
        return fitted
    return replace(fitted, variance=variance, fits=replace(fitted.fits, variance=variance))


def _check_groups(fitted: Model, cluster: Any) -> None:
    """Refuse clusters that a model with a likelihood of its own does not allow for already."""
    own = {*getattr(fitted, "group_columns", ()), *fitted.variance.columns}
    if cluster is None or (isinstance(cluster, str) and cluster in own):
        return
    if "mixture" in fitted.kinds:
        raise OptionError("Give a mixture its clusters when you fit it: fit_mixture(cluster=).")
    if hasattr(fitted, "group_columns"):
        raise OptionError(
            "A multilevel model allows only for the groups in its formula. Leave cluster out, and "
            "give the clusters a group term, as in (1 | g)."
        )
    raise OptionError(f"{fitted.title} cannot allow for clusters. Leave cluster out.")


def bootstrap_params(fitted: Model, *, draws: int, cluster: Any = None, rng: Any = None) -> Array:
    """Estimates (usable draws, k) from resamples, in the layout of `fitted.estimates`."""
    fitted.demand("bootstrap this fit", "design", "covariance")
    assert fitted.basis is not None
    check_count("draws", draws, 2, MOST_DRAWS)
    fits, variance, rng, found = fitted.fits, variance_of(fitted, cluster), generator(rng), []
    # Replicate weights and a scale leave no units to draw. Gentle reweightings are scaled up.
    times = _GENTLE if isinstance(variance, Supplied | Scaled) else 1
    for size in batches(fits, draws, progress=None):
        if times == 1:
            again = refit(fits, variance.resample(fits.sample, size, rng))
        else:
            again = refit(fits, variance.reweight(fits.sample, size, rng, times))
        found.append(fits.params + (again.params[again.finite] - fits.params) * times**0.5)
    params = np.concatenate(found)
    lost = (
        f"{draws - len(params):,} of {draws:,} resamples had no valid maximum, or lacked a category"
    )
    if len(params) < max(0.8 * draws, 2):
        raise ModelError(
            f"Cannot bootstrap this fit: {lost}. Merge rare levels, or use normal draws."
        )
    if len(params) < draws:
        warn(f"{lost}, and were left out.")
    return fitted.basis.restore(params)
