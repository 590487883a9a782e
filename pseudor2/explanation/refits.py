"""A measure's value for each of many subsets of a model's terms: (equations, subsets)."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from itertools import compress

import numpy as np

from ..core.arrays import CACHE_FLOATS, Array, Indices, Mask
from ..core.basis import Basis
from ..core.design import Design
from ..core.few_clusters import between_clusters, with_row_noise
from ..core.fits import Fits, Known
from ..core.model import Model
from ..core.replicates import Supplied
from ..core.runner import run_blocks, stream
from ..core.sample import Sample
from ..errors import ModelError, Pseudor2Warning, listing
from ..inference.fitstat import measure_entries
from ..inference.subsets import Subsets, padded
from ..measures.registry import Measure
from ..models.estimation import estimate

Advance = Callable[[int], object]

_TOL = 1e-7
_BATCH = 256
_ROUGH = 1e-2  # a resample's estimates end within about this many standard errors
_WIDEST = 64  # with more parameters, a subset is quicker on its own columns
_MOST_KEPT = 2**23  # of the resamples' weights; more are drawn again for each subset


def values_of(model: Model, measure: Measure, absent: Mask, advance: Advance) -> Array:
    """Evaluate the subsets that lack these terms (subsets, terms), in batches where possible."""
    values = np.full((len(measure_entries(model, measure)), len(absent)), np.nan)
    if (sample := _batchable(model, measure)) is not None:
        _fit_batches(model, sample, measure, absent, values, advance)
    for subset in np.flatnonzero(np.isnan(values).any(axis=0)):
        entries = measure_entries(without(model, absent[subset]), measure)
        values[:, subset] = [entry.estimate for entry in entries]
        if np.isnan(values[:, subset]).all():
            raise ModelError(
                f"{measure.label} has no value for {_named(model, absent[subset])}: "
                f"{entries[0].note}. Choose another measure, or keep a term in with always=."
            )
        advance(1)
    return values


def resampled_values(
    model: Model, measure: Measure, absent: Mask, draws: int, seed: int, advance: Advance
) -> Array:
    """The same under reweightings of the model's own units: (draws, equations, subsets)."""
    sample = model.sample
    step = max(CACHE_FLOATS // (sample.n_rows * model.family.n_equations), 4)

    # A mix of replicate weights can go negative, so it is kept gentle and its moves are scaled up.
    times = 4 if isinstance(model.variance, Supplied) else 1

    # Dummies of the clusters overfit unseen, unless every subset has them.
    least = without(model, absent[absent.sum(axis=1).argmax()]).fits
    by_rows = between_clusters(model.fits).spanned and not between_clusters(least).spanned

    @lru_cache(maxsize=_MOST_KEPT // (step * sample.n_rows))
    def weights(first: int) -> Array:
        rng = stream(seed, first)
        drawn = model.variance.reweight(sample, min(step, draws - first), rng, times)
        return with_row_noise(drawn, sample, rng, times) if by_rows else drawn

    found = []
    for lacking in absent:
        fits, blocks = without(model, lacking).fits, []
        for first in range(0, draws, step):
            if fits.n_params:
                refits = fits.refit(weights=weights(first), start=fits.params, tol=_ROUGH)
            else:
                refits = fits.reweighted(weights(first))
            blocks.append(np.where(refits.usable[:, None], measure(refits), np.nan))
            advance(refits.batch)
        values, own = np.concatenate(blocks), measure(fits)
        if times > 1:
            mean = np.nanmean(values, axis=0)
            values = own + times * (mean - own) + np.sqrt(times) * (values - mean)
        found.append(values)
    return np.stack(found, axis=-1)


def without(model: Model, absent: Mask) -> Model:
    """Fit the model again without some terms. It has already given any warnings that they would."""
    if not absent.any():
        return model
    assert model.estimator is not None
    problem = model.problem.without(compress(model.terms, absent))
    if not problem.labels and model.sample.absorbed:  # the effects alone are still estimated
        bare = model.fits.sample.with_designs(problem.sample.designs)
        return replace(model, fits=model.fits.refit(replace(bare, effects=None)), lacks={})
    if not problem.labels:  # as in a conditional logit, where nothing is left to estimate
        return replace(model, fits=problem.fits(np.empty((1, 0))), lacks={})
    with warnings.catch_warnings(action="ignore", category=Pseudor2Warning):
        try:
            return model.estimator(problem)
        except ModelError as error:
            raise ModelError(f"Cannot fit {_named(model, absent)}. {error}") from error


def _named(model: Model, absent: Mask) -> str:
    if absent.all():
        return "the model with no terms"
    return f"the model without {listing(compress(model.terms, absent))}"


def _batchable(model: Model, measure: Measure) -> Sample | None:
    """The sample on centred columns, if a subset is just the model with some zero coefficients."""
    reads_design = {"design", "covariance", *(["maximum"] if model.fits.design_based else [])}
    # A likelihood with several peaks must be climbed from where `fit` would start.
    one_peak = model.family.concave or not (model.sample.parts or model.sample.sets is not None)
    if (
        not one_peak
        or model.estimator is not estimate
        or model.penalty is not None
        or model.sample.absorbed
        or "finite" in model.lacks
        or len(model.labels) > _WIDEST
        or reads_design.intersection(measure.needs)
    ):
        return None
    designs = []
    for block, source, design in zip(
        model.family.blocks, model.sources, model.sample.designs, strict=True
    ):
        X = np.array(design.dense(), order="C")
        if block.constant == "cuts" or source.constant is not None:
            slopes = [j for term in source.terms for j in term.columns]
            X[0, slopes] -= X[0, slopes].mean(axis=1, keepdims=True)
        designs.append(Design(X))
    sample = model.sample.with_designs(designs)
    return sample if Basis.of(model.family, sample).unchanged else None


def _fit_batches(
    model: Model, sample: Sample, measure: Measure, absent: Mask, values: Array, advance: Advance
) -> None:
    """Fill in the values of the subsets that converge from the full fit's approximation."""
    family, size = model.family, len(model.labels)
    full = Fits.fit(family, sample)
    subsets = Subsets(family, sample, full.params[0])
    held = np.ones((len(absent), size), dtype=bool)
    for term, lacking in zip(model.terms.values(), absent.T, strict=True):
        held[:, term.columns] = ~lacking[:, None]
    widths, shared = held.sum(axis=1), Known(loglik_null=full.loglik_null, nobs=full.nobs)
    if "counts" in model.fits.known:
        shared["counts"] = model.fits.counts

    solved = np.tile(full.params, (len(absent), 1))
    z = full.params[0] ** 2 / np.diag(full.covariance[0])
    parents = _parents(absent, np.array([z[list(t.columns)].sum() for t in model.terms.values()]))

    def fit(some: Indices) -> Array:
        places = np.nonzero(held[some])[1].reshape(len(some), -1)
        start = subsets.start(places, solved[parents[some]])
        params, loglik = subsets.maxima(places, start, _TOL)
        known = shared | Known(loglik=loglik, n_params=places.shape[1])
        params = padded(params, places, size)
        solved[some] = np.where(np.isnan(loglik)[:, None], full.params, params)
        fits = Fits(
            family, sample, params, variance=model.variance, ddof=model.fits.ddof, known=known
        )
        step = max(4 * CACHE_FLOATS // sample.n_rows, 1)  # a measure may read each fit's rows
        each = [measure(fits.select(slice(at, at + step))) for at in range(0, len(some), step)]
        return np.where(np.isnan(loglik), np.nan, np.concatenate(each).T)

    alike = [np.flatnonzero(widths == width) for width in np.unique(widths[widths > 0])[::-1]]
    batch = int(np.clip(256 * CACHE_FLOATS // (sample.n_rows * size), 1, _BATCH))
    batches = [some for same in alike for some in np.array_split(same, -(-len(same) // batch))]
    for some, found in zip(batches, run_blocks(fit, batches), strict=True):
        values[:, some] = found
        advance(np.isfinite(found).all(axis=0).sum())


def _parents(absent: Mask, strength: Array) -> Indices:
    """For each subset, one with a further term that is as weak as can be; failing that, itself."""
    bits = np.uint64(1) << np.arange(absent.shape[1], dtype=np.uint64)
    keys, parents = absent @ bits, np.arange(len(absent))
    order = np.argsort(keys)
    for term in np.argsort(-strength):
        wanted = keys ^ bits[term]
        at = order[np.searchsorted(keys, wanted, sorter=order) % len(keys)]
        parents = np.where(absent[:, term] & (keys[at] == wanted), at, parents)
    return parents
