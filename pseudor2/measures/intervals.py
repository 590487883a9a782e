"""Intervals for the population value of a measure: analytic if it has one, else by bootstrap."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from ..core.arrays import Array, Indices
from ..core.errors import check_count
from ..core.families import CategoricalFamily
from ..core.fits import Fits
from ..core.record import Record
from ..core.runner import generator
from .bootstrap import MOST_DRAWS, cluster_codes, refit, resample_weights, reweighted
from .inversion import Limits, analytic, from_resamples
from .registry import MEASURES, Measure

_ENOUGH_ROWS = 20_000
_ENOUGH_EVENTS = 1_000


def intervals(
    fits: Fits,
    measures: Sequence[Measure],
    level: float,
    *,
    draws: int = 1000,
    rng: Any = None,
) -> dict[str, Limits]:
    """Limits for a batch of maximum-likelihood fits to independent rows, shaped as the measures."""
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
            one = Fits(
                fits.family, fits.sample.select([index]), fits.params[[index]], ddof=fits.ddof
            )
            each.append(resample([one], rest, draws, rng)[0].limits(level))
        for m in rest:
            lower, upper = zip(*(limits[m.name] for limits in each), strict=True)
            found[m.name] = np.concatenate(lower), np.concatenate(upper)
    return {name: found[m.name] for name, m in targets.items()}


@dataclass(frozen=True)
class Intervals:
    """One model's limits by measure, why any are missing, and how they were made."""

    limits: dict[str, Limits] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def record_intervals(
    record: Record, measures: Sequence[Measure], level: float, *, cluster: Any, draws: int, rng: Any
) -> Intervals:
    """Limits for one model, by the best method that it allows."""
    found, fits = Intervals(), record.fits
    wanted = [
        m
        for m in measures
        if m.interval and m.name not in record.supplied and not m.why_not(record)
    ]
    if not wanted:
        return found
    if not can_resample(record):
        found.notes.append(
            "This model's rows cannot be resampled, so some measures have no interval."
        )
        return found
    clusters = cluster_codes(record, cluster)
    fixed = "design" in record.withheld
    regular = clusters is None and not {"maximum", "nested"} & set(record.withheld)
    limits, rest = {}, []
    for m in {target(m).name: target(m) for m in wanted}.values():
        quick = regular and not (fixed and m.interval == "latent")
        if quick and (pair := analytic(fits, m, level)) is not None:
            limits[m.name] = pair
        else:
            rest.append(m)
    if limits:
        found.notes.append(
            "Intervals are for the population value, so they allow for the upward bias."
        )
    if rest:
        run = resample([fits], rest, draws, generator(rng), clusters, [fixed])[0]
        limits |= run.limits(level)
        units = "rows" if clusters is None else f"{clusters.max() + 1:,} whole clusters"
        how = "with the predictions held fixed" if fixed else "each refitted"
        which = "Intervals" if len(rest) == len(limits) else "Those with no formula"
        note = f"{which} come from {draws:,} resamples of {units}, {how}."
        if run.n_lost():
            note += (
                f" Up to {run.n_lost():,} were separated or lacked a category, and were left out."
            )
        found.notes.append(note)
    for m in wanted:
        found.limits[m.name] = limits[target(m).name]
        if np.isnan(found.limits[m.name][0]).any():
            found.missing[m.name] = (
                "no interval, as too many resamples were separated or lacked a category"
            )
    return found


def difference_intervals(
    records: Sequence[Record],
    measures: Sequence[Measure],
    level: float,
    *,
    cluster: Any = None,
    draws: int = 1000,
    rng: Any = None,
) -> list[dict[str, Limits]]:
    """Limits for each model's measures minus those of the model before, from the same resamples."""
    check_count("draws", draws, 20, MOST_DRAWS)
    offered = [
        m
        for m in measures
        if m.interval and all(can_resample(r) and not m.why_not(r) for r in records)
    ]
    if not offered:
        return [{} for _ in records[1:]]
    clustered = next((r for r in records if r.clusters is not None), records[0])
    runs = resample(
        [record.fits for record in records],
        list({target(m).name: target(m) for m in offered}.values()),
        draws,
        generator(rng),
        cluster_codes(clustered, cluster),
        fixed=["design" in record.withheld for record in records],
    )
    differences = []
    for before, after in pairwise(runs):
        limits = {}
        for m in offered:
            name = target(m).name
            if before.estimates[name].shape == after.estimates[name].shape:
                estimate = after.estimates[name] - before.estimates[name]
                lower, upper = _shifted(estimate, after.values[name] - before.values[name], level)
                limits[m.name] = lower[0], upper[0]
        differences.append(limits)
    return differences


def target(measure: Measure) -> Measure:
    """The measure whose population value this one estimates: itself, or the one it adjusts."""
    return MEASURES[measure.adjusts] if measure.adjusts else measure


def can_resample(record: Record) -> bool:
    return not record.kinds and "probabilities" not in record.withheld


def _shifted(estimate: Array, values: Array, level: float, corrected: bool = True) -> Limits:
    """Percentile limits, moved so that the resamples centre on the bias-corrected estimate."""
    lower, upper = np.full((2, *estimate.shape), np.nan)
    for j, column in enumerate(values.T):
        column = column[~np.isnan(column)]
        if len(column) >= max(0.8 * len(values), 2):
            tails = np.quantile(column, [0.5 - level / 2, 0.5 + level / 2])
            lower[0, j], upper[0, j] = tails - 2 * (column.mean() - estimate[0, j]) * corrected
    return lower, upper


@dataclass(frozen=True, eq=False)
class Resamples:
    """One model's measures on its own rows (1, equations) and in resamples (draws, equations)."""

    measures: Sequence[Measure]
    estimates: dict[str, Array]
    values: dict[str, Array]
    df: int
    fixed: bool

    def limits(self, level: float) -> dict[str, Limits]:
        return {m.name: self._limits(m, level) for m in self.measures}

    def n_lost(self) -> int:
        """The largest number of resamples in which a measure had no value."""
        return max(int(np.isnan(values).any(axis=1).sum()) for values in self.values.values())

    def _limits(self, measure: Measure, level: float) -> Limits:
        estimate, values = self.estimates[measure.name], self.values[measure.name]
        lower, upper = _shifted(estimate, values, level, corrected=not self.fixed)
        if self.fixed:
            return lower, upper
        if measure.interval == "bootstrap" or np.isnan(lower).any() or not self.df:
            return np.clip(lower, *measure.range), np.clip(upper, *measure.range)
        df = self.df / estimate.shape[1]
        if measure.interval != "rank":
            return from_resamples(estimate, values, df, level)
        estimate, values = ((2 * v - 1) * np.abs(2 * v - 1) for v in (estimate, values))
        lower, upper = from_resamples(estimate, values, df, level)  # of Somers' D, squared
        return (1 + np.sqrt(lower)) / 2, (1 + np.sqrt(upper)) / 2


def resample(
    models: Sequence[Fits],
    measures: Sequence[Measure],
    draws: int,
    rng: np.random.Generator,
    clusters: Indices | None = None,
    fixed: Sequence[bool] | None = None,
) -> list[Resamples]:
    """Bootstrap single models of the same rows together. Those marked `fixed` are not refitted.

    Of very many rows only a random part is resampled, and its spread and bias are scaled to
    the whole, as 1/√n and 1/n.
    """
    fixed = fixed or [False] * len(models)
    part, share = list(models), 1.0
    if clusters is None and not any(fixed):
        part, share = _thinned(models, rng)
    found: list[dict[str, list[Array]]] = [{m.name: [] for m in measures} for _ in models]
    for weights in resample_weights(part[0], draws, rng, clusters):
        for fits, held, values in zip(part, fixed, found, strict=True):
            if held:
                again, usable = reweighted(fits, weights), np.ones(len(weights), dtype=bool)
                finite = usable
            else:
                again, usable, finite = refit(fits, weights)
            for m in measures:
                keep = finite if "latent" in m.needs else usable
                values[m.name].append(np.where(keep[:, None], m(again), np.nan))
    runs = []
    for fits, some, held, values in zip(models, part, fixed, found, strict=True):
        estimates = {m.name: m(fits) for m in measures}
        joined = {name: np.concatenate(blocks) for name, blocks in values.items()}
        for m in measures if share < 1 else ():
            centre = np.nanmean(joined[m.name], axis=0)
            bias, spread = centre - m(some), joined[m.name] - centre
            joined[m.name] = estimates[m.name] + bias * share + spread * np.sqrt(share)
        df = 0 if held else fits.n_params - fits.n_params_null
        runs.append(Resamples(measures, estimates, joined, df, held))
    return runs


def _thinned(models: Sequence[Fits], rng: np.random.Generator) -> tuple[list[Fits], float]:
    """The models refitted to a part of their rows that is still large, and that part's share."""
    first = models[0]
    n_rows = first.sample.n_rows
    share = max(_ENOUGH_ROWS, 200 * max(fits.n_params for fits in models)) / n_rows
    if isinstance(first.family, CategoricalFamily):
        share = max(share, _ENOUGH_EVENTS / n_rows * float(first.nobs[0] / first.counts.min()))
    if share > 0.5:
        return list(models), 1.0
    rows = np.sort(rng.choice(n_rows, int(share * n_rows), replace=False))
    part = []
    for fits in models:
        sample = fits.sample.rows(rows)
        traits = {"ddof": fits.ddof, "sampling": fits.sampling, "firth": fits.firth}
        weights = np.ones((1, len(rows))) if sample.weights is None else sample.weights
        again, _, finite = refit(Fits(fits.family, sample, fits.params, **traits), weights)
        if not finite[0]:
            return list(models), 1.0
        part.append(Fits(fits.family, sample, again.params, **traits))
    return part, len(rows) / n_rows
