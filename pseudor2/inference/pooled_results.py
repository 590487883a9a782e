"""Measures of fit over imputations: each copy's value and interval, joined into one."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.coefficients import critical_value
from ..core.model import Model
from ..core.runner import generator
from ..measures.registry import MEASURES, Measure
from ..measures.statistics import FitStats
from . import rubin

_SHARES = ("latent", "likelihood", "share")
_HOW = (
    "Each R² is the mean over the imputations on Fisher's scale; other measures are plain means. "
    "The test against the null is pooled as an F, and its χ² is F times the degrees of freedom."
)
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


def pooled_stats(model: Model, fitstat: Callable[..., FitStats], rng: Any) -> FitStats:
    """Run `fitstat` on each copy of a pooled model, and join the results."""
    each: list[FitStats] = each_copy(model, fitstat, rng)
    first, entries, rule = each[0], [], getattr(model, "r2_variance", "estimated")
    for same in zip(*(stats.entries for stats in each), strict=True):
        entry, measure = max(same, key=lambda e: e.note), MEASURES[same[0].measure]
        values = np.array([(e.estimate, e.lower, e.upper) for e in same]).T
        if reason := measure.why_not(model):
            entries.append(
                replace(entry, estimate=np.nan, lower=np.nan, upper=np.nan, note=reason.text)
            )
            continue
        if measure.group == "test":
            estimate = float(model.own_value(measure, None)[0][0])  # type: ignore[index]
            note = entry.note or "there is no pooled test against this null; use pr.compare"
            entries.append(
                replace(entry, estimate=estimate, note=note if np.isnan(estimate) else "")
            )
            continue
        lower, upper = np.nan, np.nan
        if first.level and rule == "harel" and _is_share(measure):
            lower, upper = _harel(values[0], model.nobs, first.level)
        elif first.level:
            lower, upper = pooled_limits(*values, first.level, measure)
        estimate = float(pooled_value(measure, values[0]))
        entries.append(replace(entry, estimate=estimate, lower=lower, upper=upper))
    notes = (*pooled_notes(model, each), _HOW, *([_INTERVALS[rule]] if first.level else []))
    pairwise = first._pairwise
    if pairwise is not None:
        pairwise = pooled_value(MEASURES["mckelvey_zavoina"], np.array([s._pairwise for s in each]))
    return replace(first, entries=tuple(entries), notes=notes, _pairwise=pairwise)


def pooled_limits(
    estimates: Array, lower: Array, upper: Array, level: float, measure: Measure | None = None
) -> tuple[float, float]:
    """Widen the copies' intervals (copies,) by the spread of their estimates.

    An interval's middle and width carry its copy's bias and real sampling variance, whatever the
    design, and Rubin's rules take those in place of an estimate and its error. Without a
    `measure`, the values are differences.
    """
    share = measure is not None and _is_share(measure) and bool((lower >= 0).all())
    if share:
        estimates, lower, upper = map(_to_fisher, (estimates, lower, upper))
    errors = (upper - lower) / (2 * critical_value(level))
    combined = rubin.combine(estimates, errors**2)
    reach = critical_value(level, combined.df) * np.sqrt(combined.variance)
    limits = (lower + upper).mean() / 2 + np.array([-reach, reach])
    if share:
        limits = _from_fisher(np.maximum(limits, 0))
    elif measure is not None:
        limits = np.clip(limits, min(measure.range[0], lower.min()), measure.range[1])
    return float(limits[0]), float(limits[1])


def _harel(estimates: Array, n: float, level: float) -> tuple[float, float]:
    combined = rubin.combine(_to_fisher(estimates), [1 / (n - 3)])
    reach = critical_value(level) * np.sqrt(combined.variance)
    lower, upper = _from_fisher(np.maximum(combined.estimate + np.array([-reach, reach]), 0))
    return float(lower), float(upper)


def _is_share(measure: Measure) -> bool:
    return measure.interval in _SHARES


def _to_fisher(share: Array) -> Array:
    """atanh(√R²). Below 0, where an adjusted R² can fall, the scale is the R² itself."""
    return np.arctanh(np.sqrt(np.clip(share, 0, 1 - 1e-15))) + np.minimum(share, 0)


def _from_fisher(z: Array) -> Array:
    return np.tanh(np.maximum(z, 0)) ** 2 + np.minimum(z, 0)
