"""Measures of fit over imputations: each copy's value and interval, joined into one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.coefficients import critical_value
from ..core.model import Model
from ..core.runner import generator
from ..measures.registry import MEASURES, Measure
from ..measures.statistics import Entry, FitStats
from . import rubin

_SHARES = ("latent", "likelihood", "share")
_HOW = "Each R² is averaged over the imputations on Fisher's scale; other measures are plain means."
_AS_CHI2 = "The pooled test against the null is an F; its χ² is F times the degrees of freedom."
_INTERVALS = {
    "estimated": "Intervals hold both the sampling error and that of the imputations.",
    "harel": "Each R² interval takes a sampling variance of 1 / (n - 3) (Harel 2009).",
}


def each_copy(model: Model, method: Callable[..., Any], rng: Any) -> list[Any]:
    """Call ``method(copy, rng=)`` with one seed, so that only the imputations set them apart."""
    seed = int(generator(rng).integers(2**63))
    return [method(copy, rng=seed) for copy in model.copies]


def pooled_notes(model: Model, results: Iterable[Any]) -> tuple[str, ...]:
    """The pooled model's notes, and then what the copies' results add to their own."""
    known = {note for copy in model.copies for note in copy.notes}
    added = (note for result in results for note in result.notes if note not in known)
    return tuple(dict.fromkeys([*model.notes, *added]))


def pooled_value(measure: Measure, values: Array) -> Array:
    """The mean of the copies' values (copies, ...); for an R², on Fisher's scale (Harel 2009)."""
    if _is_share(measure):
        return _from_fisher(_to_fisher(values).mean(axis=0))
    return values.mean(axis=0)


def pooled_stats(model: Any, fitstat: Callable[..., FitStats], rng: Any) -> FitStats:
    """Run `fitstat` on each copy of a pooled model, and join the results."""
    each: list[FitStats] = each_copy(
        model, lambda copy, rng: fitstat(replace(copy, lacks=model.lacks), rng=rng), rng
    )
    first = each[0]
    copies = zip(*(stats.entries for stats in each), strict=True)
    entries = tuple(_pooled_entry(model, same, first.level) for same in copies)
    notes = [*pooled_notes(model, each), _HOW]
    if any(entry.measure == "lr_chi2" and entry.estimate > 0 for entry in entries):
        notes.append(_AS_CHI2)
    if first.level:
        notes.append(_INTERVALS[model.r2_variance])
    pairwise = first._pairwise
    if pairwise is not None:
        pairwise = pooled_value(MEASURES["mckelvey_zavoina"], np.array([s._pairwise for s in each]))
    return replace(first, entries=entries, notes=tuple(notes), _pairwise=pairwise)


def imputation_noise(model: Model) -> Array:
    """The share of a copy's explained variance that only imputation puts there.

    A copy's estimates miss those of complete data by twice the variance between the copies: once
    for the information that is lost, and once for its own draw. There is a value for each
    equation of the first block, and a last for all of them.
    """
    m, size = len(model.copies), model.family.blocks[0].n_equations
    if "multilevel" in model.kinds or model.held_out or not _absorb_alike(model.copies):
        return np.zeros(size + 1)  # what these explain is not their coefficients' alone
    variances = np.zeros((2, size))
    effects: Any = [copy.sample.effects for copy in model.copies]
    for copy, own in zip(model.copies, effects, strict=True):
        params = np.array([np.subtract(copy.estimates, model.estimates), copy.estimates])  # type: ignore[arg-type]
        eta = copy.family.chain(copy.sample).times(params)[:, :size]
        if model.sample.absorbed:
            eta[:, :1] += np.array([own - np.mean(effects, axis=0), own])
        weights = copy.sample.row_weights / copy.sample.row_weights.sum()
        variances += (eta - (eta @ weights)[..., None]) ** 2 @ weights
    between, explained = np.column_stack([variances, variances.sum(axis=1)])
    return 2 * m / (m - 1) * between / np.maximum(explained, 1e-300)


def _absorb_alike(copies: Sequence[Model]) -> bool:
    """Whether each row has the same absorbed levels, if any, in all the copies."""
    first, *rest = ([factor.codes for factor in copy.sample.absorbed] for copy in copies)
    return all(np.array_equal(first, codes) for codes in rest)


def pooled_limits(
    estimates: Array,
    lower: Array,
    upper: Array,
    level: float,
    measure: Measure | None = None,
    noise: float = 0.0,
) -> tuple[float, float]:
    """Widen the copies' intervals (copies,) by the spread of their estimates.

    An interval's middle and width carry its copy's bias and real sampling variance, whatever the
    design, and Rubin's rules take those in place of an estimate and its error. An R² then loses
    the share that is `noise`. Without a `measure`, the values are differences.
    """
    share = measure is not None and _is_share(measure) and bool((lower >= 0).all())
    if share:
        estimates, lower, upper = map(_to_fisher, (estimates, lower, upper))
    errors = (upper - lower) / (2 * critical_value(level))
    combined = rubin.combine(estimates, errors**2)
    reach = critical_value(level, combined.df) * np.sqrt(combined.variance)
    middle = (lower + upper).mean() / 2
    limits = middle + np.array([-reach, reach])
    if share:
        lengths = np.maximum(limits, 0) ** 2 - noise * combined.estimate**2
        limits = _from_fisher(np.sqrt(np.maximum(lengths, [0, reach**2])))
    elif measure is not None:
        limits = np.clip(limits, min(measure.range[0], lower.min()), measure.range[1])
    return float(limits[0]), float(limits[1])


def _pooled_entry(model: Any, same: Sequence[Entry], level: float | None) -> Entry:
    """One value of one measure, from its entry in each copy."""
    name, equation = same[0].measure, same[0].equation
    measure, note = MEASURES[name], max(entry.note for entry in same)
    if reason := measure.why_not(model):
        return Entry(name, equation, np.nan, note=reason.text)
    place = -1 if equation is None else model.equations.index(equation)
    estimate = float(model.own_value(measure, None)[0][place])
    if measure.group == "test" and np.isnan(estimate):
        note = note or "there is no pooled test against this null; use pr.compare"
    if not level or not measure.interval:
        return Entry(name, equation, estimate, note=note)
    estimates, lower, upper = np.array([(e.estimate, e.lower, e.upper) for e in same]).T
    if measure.adjusts:  # whose interval is that of the measure that it adjusts
        measure = MEASURES[measure.adjusts]
        estimates = model.values_of(measure)[:, place]
    if model.r2_variance == "harel" and _is_share(measure):
        return Entry(name, equation, estimate, *_harel(estimates, model.nobs, level), note)
    limits = pooled_limits(estimates, lower, upper, level, measure, model.noise[place])
    return Entry(name, equation, estimate, *limits, note)


def _harel(estimates: Array, n: float, level: float) -> tuple[float, float]:
    combined = rubin.combine(_to_fisher(estimates), [1 / (n - 3)])
    reach = critical_value(level) * np.sqrt(combined.variance)
    lower, upper = _from_fisher(np.maximum(combined.estimate + np.array([-reach, reach]), 0))
    return float(lower), float(upper)


def _is_share(measure: Measure) -> bool:
    return MEASURES.get(measure.adjusts or "", measure).interval in _SHARES


def _to_fisher(share: Array) -> Array:
    """atanh(√R²). Below 0, where an adjusted R² can fall, the scale is the R² itself."""
    return np.arctanh(np.sqrt(np.clip(share, 0, 1 - 1e-15))) + np.minimum(share, 0)


def _from_fisher(z: Array) -> Array:
    return np.tanh(np.maximum(z, 0)) ** 2 + np.minimum(z, 0)
