"""Fit and measure a batch of replications, with the solver and the measures of `fitstat`."""

from dataclasses import replace
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array, Mask, gram, weigh
from ..core.family import CategoricalFamily
from ..core.few_clusters import between_clusters
from ..core.fits import Fits, Known
from ..core.information import invert
from ..core.sample import Sample
from ..core.separation import separating_columns
from ..core.solver import solve
from ..measures.registry import Measure
from .cell import Cell
from .draw import Draw
from .population import Population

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
    tests, reasons
        By test and term: each replication's p-value or decision, and why a sound one has none.
    """

    status: np.ndarray
    measures: Array
    benchmarks: Array
    lower: Array
    upper: Array
    tests: dict[tuple[str, str], Array]
    reasons: dict[tuple[str, str], str]


def replicate(cell: Cell, block: range) -> Values:
    """Run one block of a cell's replications."""
    parts = []
    for batch in cell.batches(block):
        rng = cell.stream(batch, 1) if cell.ci else None
        for draw in cell.draw(batch):
            alike = draw.apart() if _needs_own_correction(cell, draw) else [draw]
            parts += [_measure(cell, each, rng) for each in alike]
    arrays: Any = (np.concatenate(part) for part in zip(*(p[:5] for p in parts), strict=True))
    reasons = {key: reason for part in parts for key, reason in part.reasons.items()}
    tests = {
        key: np.concatenate([p.tests.get(key, np.full(len(p.status), np.nan)) for p in parts])
        for key in reasons
    }
    return Values._make([*arrays, tests, reasons])


@lru_cache(maxsize=4)
def limits(cell: Cell) -> Array:
    """Each column's own population value, which its intervals should cover."""
    if not cell.measures:
        return np.zeros(0)
    if cell.fit is None and cell.generator is None:
        return _limits(cell.population, cell.family, cell.measures)
    return _at_infinity(cell.family, cell.measures, cell.whole())


def _needs_own_correction(cell: Cell, draw: Draw) -> bool:
    """Whether a batch's fits could differ in their correction for few clusters.

    It is chosen from the design, and a batch would go by its first. Tests add columns of their own.
    """
    if np.isinf(draw.variance.df):
        return False
    if cell.tests or len(draw.X) == 1:
        return bool(cell.tests)
    params = np.zeros((1, cell.family.n_params(draw.sample(cell.family).n_columns)))
    each = (
        Fits(cell.family, d.sample(cell.family), params, variance=d.variance) for d in draw.apart()
    )
    try:
        return len({between_clusters(fits).marked for fits in each}) > 1
    except np.linalg.LinAlgError:  # a collinear replication
        return True


def _measure(cell: Cell, draw: Draw, rng: np.random.Generator | None) -> Values:
    family, size = cell.family, len(draw.y)
    draw = draw if cell.generator is None else draw.standardised()
    sample = draw.sample(family)
    collinear, ols_r2, start = _least_squares(family, draw)
    counts = family.counts(sample)
    status = np.full(size, np.where(collinear, Status.collinear, Status.ok), np.int8)
    status[counts.min(axis=1) == 0] = Status.missing_category

    measures, lower, upper = np.full((3, size, len(cell.columns)), np.nan)
    benchmarks = np.full((size, len(BENCHMARKS), 1 + family.n_equations), np.nan)
    benchmarks[:, 0, 1:] = np.nan if draw.population_r2 is None else draw.population_r2
    benchmarks[:, 1, 1:] = ols_r2
    fits = _fit(cell, draw, sample, start, status)
    ok, tests, reasons = _members(status), {}, {}
    fits = None if fits is None else fits.knowing(counts=counts[ok])
    if fits is not None and cell.tests:
        from .trial import Trial

        trial = Trial(cell, fits, draw.own_sample(family).select(ok))
        for subject in cell.tests:
            for row in subject(trial):
                key = subject.name, row.term
                tests[key], reasons[key] = np.full(size, np.nan), row.reason
                tests[key][ok] = row.values
    if fits is not None and cell.measures:
        measures[ok] = np.hstack([_values(measure, fits) for measure in cell.measures])
        if (truth := draw.probabilities) is not None:
            truth = truth if len(truth) == 1 else truth[ok]
            benchmarks[ok, 2:, 1:] = _squared_correlations(truth, fits)[..., None]
        if cell.ci is not None:
            lower[ok], upper[ok] = _intervals(cell, fits, rng)
            lower[np.isnan(measures)] = upper[np.isnan(measures)] = np.nan
    benchmarks[:, :, 0] = benchmarks[:, :, 1:].mean(axis=2)
    return Values(status, measures, benchmarks, lower, upper, tests, reasons)


def _values(measure: Measure, fits: Fits) -> Array:
    """A measure's values, or NaN where `fitstat` would give none for such a fit."""
    offers = {"counted": not fits.sample.sampling, "maximum": fits.at_maximum}
    values = measure(fits)
    return values if all(offers.get(need, True) for need in measure.needs) else values * np.nan


def _members(status: np.ndarray) -> np.ndarray | slice:
    """The replications that have not failed; a slice spares copying the data."""
    return np.flatnonzero(status == Status.ok) if status.any() else slice(None)


def _least_squares(
    family: CategoricalFamily, draw: Draw
) -> tuple[Mask, Array | float, Array | None]:
    """Regress the latent outcome: which designs are collinear, the R², and starting values."""
    X, latent, n = draw.X, draw.latent, draw.y.shape[1]
    weights = np.ones((len(X), n)) if draw.weights is None else draw.weights
    inverse, collinear = invert(gram(X, weights[:, None])[:, 0])
    if latent is None:
        return collinear, np.nan, draw.start
    means = weigh(latent, draw.weights).mean(axis=2)
    centred = latent - means[:, :, None]
    weighted = weigh(centred, draw.weights)
    cross = weighted @ X.mT
    slopes = cross @ inverse
    whole, explained = np.vecdot(weighted, centred), np.vecdot(slopes, cross)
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
    cell: Cell, draw: Draw, sample: Sample, start: Array | None, status: np.ndarray
) -> Fits | None:
    """Fit the replications that can be, mark in `status` those that fail, and return the rest."""
    if status.all():
        return None
    family, members = cell.family, _members(status)
    sample, places = sample.select(members), np.arange(len(status))[members]
    start = start if start is None or len(start) == 1 else start[members]
    penalty = None if cell.fit is None else cell.fit.penalty
    fits = Fits.fit(family, sample, start, tol=1e-6, variance=draw.variance, penalty=penalty)
    if penalty is not None:
        status[places[~fits.usable]] = Status.not_converged
        return (
            None
            if status.all()
            else replace(fits, at_maximum=False).select(_members(status[places]))
        )
    params, loglik = fits.params, fits.loglik
    doubtful = np.flatnonzero(~fits.finite | (loglik > -1e-4))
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
    fits = Fits(family, sample, params, variance=draw.variance, known=Known(loglik=loglik))
    return fits.select(_members(status[places]))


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


def _intervals(cell: Cell, fits: Fits, rng: np.random.Generator | None) -> tuple[Array, Array]:
    """The intervals of `fitstat`; with no `draws`, only those that have a closed form."""
    from ..inference.intervals import intervals
    from ..inference.inversion import analytic

    assert cell.ci is not None
    if cell.draws:
        found: Any = intervals(fits, cell.targets, cell.ci, draws=cell.draws, rng=rng)
    else:
        found = {m.name: analytic(fits, m, cell.ci) for m in dict.fromkeys(cell.targets)}
    ends = []
    for measure, target in zip(cell.measures, cell.targets, strict=True):
        width = fits.family.n_equations if measure.per_equation else 1
        pair = found.get(target.name) if measure.interval else None
        ends.append(np.full((2, fits.batch, width), np.nan) if pair is None else pair)
    lower, upper = np.concatenate(ends, axis=2)
    return lower, upper


@lru_cache(maxsize=256)
def _limits(
    population: Population, family: CategoricalFamily, measures: tuple[Measure, ...]
) -> Array:
    return _at_infinity(family, measures, population.whole())


def _at_infinity(family: CategoricalFamily, measures: tuple[Measure, ...], whole: Draw) -> Array:
    """The measures of one weighted fit, as if it had so many rows that no correction matters."""
    sample = replace(whole.sample(family), sampling=False)
    found = solve(family, sample, family.start(sample) if whole.start is None else whole.start)
    endless = replace(sample, weights=sample.row_weights[None] * (1e9 / sample.size))
    fits = Fits(family, endless, found.params)
    values = np.hstack([measure(fits) for measure in measures])[0]
    return np.where(found.ok, values, np.nan)
