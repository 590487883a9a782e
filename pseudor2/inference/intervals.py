"""Intervals for the population value of a measure: analytic if it has one, else by bootstrap."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from ..core.fits import Fits
from ..core.model import Model
from ..core.reasons import UNKNOWN_CLUSTERS, Reason
from ..core.runner import generator
from ..core.variance import Reported
from ..errors import Pseudor2Error, check_count, sentence
from ..measures.registry import MEASURES, Measure
from ..models.estimation import maximum_likelihood
from .bootstrap import MOST_DRAWS
from .inversion import Limits, analytic
from .nesting import why_not_nested
from .resampling import resample

_NO_REFIT = Reason("no_refit", "no interval, as it needs refits, which this model does not allow")
_NO_SPREAD = "no interval, as every resample predicts the commonest outcome for every row"
_ONLY_PENALISED = Reason(
    "only_penalised",
    "there are no intervals, as only the penalty keeps these estimates finite; judge the model "
    "on new rows, or with pr.cross_validate",
)


def intervals(
    fits: Fits,
    measures: Sequence[Measure],
    level: float,
    *,
    draws: int = 1000,
    rng: Any = None,
) -> dict[str, Limits]:
    """Limits for a batch of maximum-likelihood fits, shaped as the measures."""
    targets = {m.name: target(m) for m in measures if m.interval}
    found = {
        name: limits
        for name, m in {m.name: m for m in targets.values()}.items()
        if (limits := analytic(fits, m, level)) is not None
    }
    rest = list({m.name: m for m in targets.values() if m.name not in found}.values())
    if rest:
        rng, each = generator(rng), []
        for index in range(fits.batch):
            one = [fits.select([index])]
            each.append(resample(one, rest, draws, rng, fits.variance, progress=False)[0])
        for m in rest:
            lower, upper = zip(*(run[m.name].limits(level, m) for run in each), strict=True)
            found[m.name] = np.concatenate(lower), np.concatenate(upper)
    return {name: found[m.name] for name, m in targets.items()}


@dataclass(frozen=True)
class Intervals:
    """One model's limits by measure, why any are missing, and how they were made."""

    limits: dict[str, Limits] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def model_intervals(
    fitted: Model, measures: Sequence[Measure], level: float, *, draws: int, rng: Any
) -> Intervals:
    """Limits for one model, by the best method that it allows."""
    found, fits = Intervals(), fitted.fits
    wanted = [m for m in measures if m.interval and not m.why_not(fitted)]
    if not wanted:
        return found
    if not can_resample(fitted):
        found.notes.append(
            "This model's rows cannot be resampled, so some measures have no interval."
        )
        return found
    judged = _for_intervals(fitted)
    if isinstance(judged, Reason):
        found.notes.append(sentence(judged.text))
        return found
    if judged is not fitted:
        found.notes.append(
            "A penalty changes the estimate but not the population's value, so the intervals are "
            "those of the same model without it."
        )
        fitted, fits = judged, judged.fits
    if "design" not in fitted.lacks and abs(fits.loglik[0]) < 1e-4:
        found.notes.append("The fit is perfect, so the rows say nothing of its uncertainty.")
        return found
    variance, fixed = fitted.variance, "design" in fitted.lacks
    regular = not {"maximum", "nested"} & set(fitted.lacks)
    limits, rest = {}, []
    for m in [m for m in wanted if _needs_refit(fitted, m)]:
        wanted.remove(m)
        found.limits[m.name] = (np.full(m(fits).shape, np.nan),) * 2
        found.missing[m.name] = fitted.lacks.get("rows", _NO_REFIT).text
    for m in _targets(wanted):
        quick = regular and not (fixed and m.interval == "latent")
        if quick and (pair := analytic(fits, m, level)) is not None:
            limits[m.name] = pair
        else:
            rest.append(m)
    if limits or not fixed:
        found.notes.append("Intervals are for the population value, and allow for upward bias.")
    if rest:
        run = resample([fits], rest, draws, generator(rng), variance, [fixed])[0]
        limits |= {m.name: run[m.name].limits(level, m) for m in rest}
        found.missing.update({m.name: _NO_SPREAD for m in rest if run[m.name].is_flat(m)})
        how = "with the predictions held fixed" if fixed else "each refitted"
        which = "Intervals" if len(rest) == len(limits) else "Those with no closed form"
        note = f"{which} come from {draws:,} random reweightings of {variance.resampled}, {how}."
        found.notes.append(note)
    if isinstance(variance, Reported):
        found.notes.append(
            f"The {variance.name} errors say how the estimates vary, but not how the rows do. "
            "For intervals that allow for dependence, name blocks of rows in cluster=."
        )
    for m in wanted:
        found.limits[m.name] = limits[target(m).name]
        if np.isnan(found.limits[m.name][0]).any():
            found.missing.setdefault(m.name, "no interval, as too many resamples gave no value")
    return found


def difference_intervals(
    models: Sequence[Model],
    measures: Sequence[Measure],
    level: float,
    *,
    draws: int = 1000,
    rng: Any = None,
) -> list[dict[str, Limits]]:
    """Limits for each model's measures minus those of the model before, from the same resamples."""
    check_count("draws", draws, 20, MOST_DRAWS)
    given, models = models, [r for r in map(_for_intervals, models) if isinstance(r, Model)]
    if len(models) < len(given):
        return [{} for _ in given[1:]]
    offered = [
        m
        for m in measures
        if m.interval
        and all(can_resample(r) and not m.why_not(r) for r in given)
        and not any(_needs_refit(r, m) for r in models)
    ]
    if not offered:
        return [{} for _ in models[1:]]
    runs = resample(
        [fitted.fits for fitted in models],
        _targets(offered),
        draws,
        generator(rng),
        min((fitted.variance for fitted in models), key=lambda variance: variance.df),
        fixed=["design" in fitted.lacks for fitted in models],
    )
    differences = []
    for (a, before), (b, after) in pairwise(zip(models, runs, strict=True)):
        grows, shrinks = _nested(a, b), _nested(b, a)
        limits = {}
        for m in offered:
            first, second = before[target(m).name], after[target(m).name]
            if first.estimate.shape != second.estimate.shape:
                continue
            if grows:
                lower, upper = second.gain_over(first, target(m), level)
            elif shrinks:
                upper, lower = (0 - limit for limit in first.gain_over(second, target(m), level))
            else:
                lower, upper = (second - first).limits(level)
            limits[m.name] = lower[0], upper[0]
        differences.append(limits)
    return differences


def _for_intervals(fitted: Model) -> Model | Reason:
    """The model whose intervals serve this one, or why there are none."""
    reason = fitted.lacks.get("intervals")
    if reason and not (reason == UNKNOWN_CLUSTERS and np.isfinite(fitted.variance.df)):
        return reason
    if "design" not in fitted.lacks or fitted.lacks["design"].code != "penalised":
        return fitted
    with warnings.catch_warnings(action="ignore"), suppress(Pseudor2Error):
        plain = maximum_likelihood(fitted.problem)
        if plain.infinite is None:
            return plain.with_ddof(fitted.fits.ddof)
    return _ONLY_PENALISED


def _needs_refit(fitted: Model, measure: Measure) -> bool:
    """Whether the estimates' own noise is a large part of the measure's, and is out of reach."""
    by_scale = target(measure).interval == "latent" or measure.name == "tjur"
    return by_scale and "design" in fitted.lacks and not fitted.held_out


def _nested(small: Model, large: Model) -> bool:
    if "design" in small.lacks or "design" in large.lacks or small.base != large.base:
        return False
    return not why_not_nested(small.family, small.sample, large.family, large.sample)


def _targets(measures: Sequence[Measure]) -> list[Measure]:
    """The distinct targets of some measures, in order."""
    return list({target(m).name: target(m) for m in measures}.values())


def target(measure: Measure) -> Measure:
    """The measure whose population value this one estimates: itself, or the one it adjusts."""
    return MEASURES[measure.adjusts] if measure.adjusts else measure


def can_resample(fitted: Model) -> bool:
    return type(fitted) is Model and "probabilities" not in fitted.lacks
