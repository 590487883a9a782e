"""Fit and measure a batch of replications, with the solver and the measures of `fitstat`."""

from dataclasses import replace
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, Mask, weigh
from ..core.fits import Fits
from ..core.sample import Sample
from ..core.separation import separating_columns
from ..core.solver import invert, solve
from ..families import CategoricalFamily
from ..measures.registry import Measure
from .cell import Cell
from .population import Draw, Population

BENCHMARKS = {
    "population": "the population R² of the latent outcome",
    "ols": "the OLS R² of the latent outcome in the same sample",
    "windmeijer": "the squared correlation of true and fitted probabilities",
    "risk": "the squared correlation of fitted probabilities and fresh outcomes",
}


class Status(IntEnum):
    """How a replication ended. The first failure that applies is the one counted."""

    ok = 0
    missing_category = 1
    collinear = 2
    separated = 3
    not_converged = 4


class Values(NamedTuple):
    """What some replications gave; NaN where they failed.

    Attributes
    ----------
    status : (replications,)
    measures, lower, upper : (replications, columns)
    benchmarks : (replications, benchmarks, 1 + equations)
        The mean over the equations, then each equation's own.
    """

    status: np.ndarray
    measures: Array
    benchmarks: Array
    lower: Array
    upper: Array


def replicate(cell: Cell, block: range) -> Values:
    """Run one block of a cell's replications."""
    batches = [_batch(cell, batch) for batch in cell.batches(block)]
    return Values(*(np.concatenate(parts) for parts in zip(*batches, strict=True)))


def limits(cell: Cell) -> Array:
    """Each column's own population value, which its intervals should cover."""
    if cell.generator is None:
        return _limits(cell.population, cell.family, cell.measures)
    # A user's population is known only through its draws: pool them into one large sample.
    draw = cell.draw(range(-(-400_000 // cell.factors["n"])))
    X = _standardised(np.hstack(list(draw.X))[None])
    return _at_infinity(cell.family, cell.measures, X, draw.y.ravel(), np.ones(draw.y.size))


def _batch(cell: Cell, batch: range) -> Values:
    family, draw, size = cell.family, cell.draw(batch), len(batch)
    X = draw.X if cell.generator is None else _standardised(draw.X)
    sample = Sample(draw.y, X if family.has_intercept else X[:, 1:])
    collinear, ols_r2, start = _least_squares(family, draw._replace(X=X))
    counts = family.counts(sample)
    status = np.where(collinear, Status.collinear, Status.ok).astype(np.int8)
    status[counts.min(axis=1) == 0] = Status.missing_category

    shape = (size, len(cell.columns))
    measures, lower, upper = np.full((3, *shape), np.nan)
    benchmarks = np.full((size, len(BENCHMARKS), 1 + family.n_equations), np.nan)
    benchmarks[:, 0, 1:] = np.nan if draw.population_r2 is None else draw.population_r2
    benchmarks[:, 1, 1:] = ols_r2
    fits = _fit(family, sample, start, status)
    if fits is not None:
        ok = _members(status)
        fits = fits.but(counts=counts[ok])
        measures[ok] = np.hstack([measure(fits) for measure in cell.measures])
        if draw.probabilities is not None:
            benchmarks[ok, 2:, 1:] = _squared_correlations(draw.probabilities[ok], fits)[..., None]
        if cell.ci is not None:
            lower[ok], upper[ok] = _intervals(cell, fits, batch)
    benchmarks[:, :, 0] = benchmarks[:, :, 1:].mean(axis=2)
    return Values(status, measures, benchmarks, lower, upper)


def _members(status: np.ndarray) -> np.ndarray | slice:
    """The replications that have not failed; a slice spares copying the data."""
    return np.flatnonzero(status == Status.ok) if status.any() else slice(None)


def _standardised(X: Array) -> Array:
    """Centre and scale a user's regressors, which changes no fit and keeps the solver exact."""
    centred = X[:, 1:] - X[:, 1:].mean(axis=2, keepdims=True)
    spread = centred.std(axis=2, keepdims=True)
    return np.hstack([X[:, :1], centred / np.where(spread > 0, spread, 1)])


def _least_squares(
    family: CategoricalFamily, draw: Draw
) -> tuple[Mask, Array | float, Array | None]:
    """Regress the latent outcome: which designs are collinear, the R², and starting values."""
    X, latent, n = draw.X, draw.latent, draw.y.shape[1]
    inverse, collinear = invert(X @ X.mT)
    if latent is None:
        return collinear, np.nan, None
    means = latent.mean(axis=2)
    centred = latent - means[:, :, None]
    cross = centred @ X.mT
    slopes = cross @ inverse
    whole, explained = np.vecdot(centred, centred), np.vecdot(slopes, cross)
    with np.errstate(divide="ignore", invalid="ignore"):
        r2 = np.where(collinear[:, None], np.nan, explained / whole)
        if draw.cuts is None or not family.concave:
            return collinear, r2, None
        scale = np.sqrt(family.link.variance * (n - X.shape[1]) / (whole - explained))
    slopes[:, :, 0] += means
    if family.has_intercept:
        slopes[:, :, 0] -= draw.cuts
        return collinear, r2, (slopes * scale[:, :, None]).reshape(len(X), -1)
    return collinear, r2, np.hstack([slopes[:, 0, 1:], draw.cuts - slopes[:, 0, :1]]) * scale


def _fit(
    family: CategoricalFamily, sample: Sample, start: Array | None, status: np.ndarray
) -> Fits | None:
    """Fit the replications that can be, mark in `status` those that fail, and return the rest."""
    if status.all():
        return None
    members = _members(status)
    sample, places = sample.select(members), np.arange(len(status))[members]
    found = solve(family, sample, None if start is None else start[members], tol=1e-6)
    params, loglik = found.params, found.value
    doubtful = np.flatnonzero(~found.ok | (loglik > -1e-4))
    if len(doubtful):  # decide these as a user's single fit is decided
        again = solve(family, sample.select(doubtful))
        params[doubtful], loglik[doubtful] = again.params, again.value
        for fit, ok, converged in zip(doubtful, again.ok, again.converged, strict=True):
            one = sample.select(slice(fit, fit + 1))
            if loglik[fit] > -1e-4 or (not ok and len(separating_columns(family, one))):
                status[places[fit]] = Status.separated
            elif not converged:
                status[places[fit]] = Status.not_converged
    if status.all():
        return None
    kept = _members(status[places])
    return Fits(family, sample.select(kept), params[kept], loglik=loglik[kept])


def _squared_correlations(truth: Array, fits: Fits) -> Array:
    """Of the fitted probabilities with the true ones, and with fresh outcomes: (batch, 2).

    Several categories are pooled, each around its own mean.
    """
    fitted = fits.probability[:, None] if truth.shape[1] == 1 else fits.probabilities
    shares = fits.mean(truth)
    a, b = truth - shares[..., None], fitted - fits.mean(fitted)[..., None]
    aa, ab, bb = (_pooled_product(fits, *pair) for pair in ((a, a), (a, b), (b, b)))
    spreads = np.column_stack([np.where(aa > 1e-24, aa, np.nan), np.vecdot(shares, 1 - shares)])
    with np.errstate(divide="ignore", invalid="ignore"):
        return (ab * ab / bb)[:, None] / spreads


def _pooled_product(fits: Fits, a: Array, b: Array) -> Array:
    return np.vecdot(weigh(a, fits.sample.weights), b).sum(axis=1) / fits.nobs


def _intervals(cell: Cell, fits: Fits, batch: range) -> tuple[Array, Array]:
    from ..inference.intervals import intervals

    assert cell.ci is not None
    found = intervals(fits, cell.targets, cell.ci, draws=cell.draws, rng=cell.stream(batch, 1))
    ends = [
        (m.interval and found.get(target.name)) or [m(fits) * np.nan] * 2
        for m, target in zip(cell.measures, cell.targets, strict=True)
    ]
    return np.hstack([end[0] for end in ends]), np.hstack([end[1] for end in ends])


@lru_cache(maxsize=256)
def _limits(
    population: Population, family: CategoricalFamily, measures: tuple[Measure, ...]
) -> Array:
    """Enter each quadrature node once for every category, weighted by its true probability."""
    nodes, J = population.nodes(), family.n_categories
    p = population.probabilities((population.coefficients @ nodes)[None])[0]
    X = np.tile(np.vstack([np.ones(nodes.shape[1]), nodes[: population.n_fitted]]), J)
    y = np.repeat(np.arange(J, dtype=np.int8), nodes.shape[1])
    weights = np.vstack([1 - p, p]) if J == 2 else p
    return _at_infinity(family, measures, X[None], y, weights.ravel())


def _at_infinity(
    family: CategoricalFamily,
    measures: tuple[Measure, ...],
    X: Array,
    y: np.ndarray,
    weights: Array,
) -> Array:
    """The measures of one weighted fit, as if it had so many rows that no correction matters."""
    sample = Sample(y[None], X if family.has_intercept else X[:, 1:], weights[None])
    found = solve(family, sample, family.start(sample))
    endless = replace(sample, weights=weights[None] * (1e9 / weights.sum()))
    fits = Fits(family, endless, found.params)
    values = np.hstack([measure(fits) for measure in measures])[0]
    return np.where(found.ok, values, np.nan)
