"""Several models side by side: their names, their fit statistics and their notes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..adapters.registry import Given, to_record
from ..core.errors import OptionError
from ..core.record import Record
from ..core.tables import Result
from ..measures.fitstat import fitstat
from ..measures.registry import MEASURES, Measure, select_measures
from ..measures.statistics import Entry, FitStats

MOST_MODELS = 200

REPORTED = (
    *("mckelvey_zavoina", "mckelvey_zavoina_adj", "mcfadden", "r_squared", "r_squared_adj"),
    *("r2_marginal", "r2_conditional", "icc"),
    *("loglik", "aic", "bic", "dic", "waic", "looic", "nobs"),
)
"""The measures that a report shows unless told otherwise, each for the models that have it."""

Names = str | Iterable[str] | None


def named(models: Any, names: Names = None) -> dict[str, Any]:
    """Name one model, a list of models, or a dict of them. Unnamed ones are numbered."""
    if isinstance(models, Mapping) and not isinstance(models, Result):
        names, models = list(models) if names is None else names, models.values()
    several = isinstance(models, list | tuple) or hasattr(models, "__next__")
    several = (several and not _with_data(models)) or type(models).__name__ == "dict_values"
    models = list(models) if several else [models]
    if not 0 < len(models) <= MOST_MODELS:
        raise OptionError(f"Give from 1 to {MOST_MODELS} fitted models, not {len(models):,}.")
    if names is None:
        names = [f"({number})" for number in range(1, len(models) + 1)]
    names = [str(name) for name in as_list(names)]
    if len(set(names)) != len(names) or len(names) != len(models):
        raise OptionError(f"Give each of the {len(models)} models a name of its own, not {names}.")
    return dict(zip(names, models, strict=True))


def as_list(values: Any) -> list[Any]:
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return list(values) if several else [values]


def _with_data(model: Any) -> bool:
    return isinstance(model, tuple) and len(model) == 3 and hasattr(model[1], "__len__")


def records_of(models: Any, names: Names = None, base: Any = None) -> dict[str, Record]:
    """Adapt the models, each given alone or as ``(model, X, y)``, and set their base."""
    records = {
        name: to_record(model[0], Given(*model[1:])) if _with_data(model) else to_record(model)
        for name, model in named(models, names).items()
    }
    if base is None:
        return records
    if all(record.base is None for record in records.values()):
        raise OptionError("base applies to multinomial models, and none of these is one.")
    return {k: r if r.base is None else r.rebased(base) for k, r in records.items()}


def has_measure(record: Record, measure: Measure) -> bool:
    return measure.name in record.supplied or measure.applies(record.kinds or [record.family.name])


def choose_measures(
    records: Iterable[Record], measures: Names, default: Sequence[str] = REPORTED
) -> list[Measure]:
    """The measures asked for, or else those of `default` that some model has."""
    records = list(records)
    if measures is None:
        offered = [MEASURES[name] for name in default if name in MEASURES]
        return [m for m in offered if m.name == "nobs" or any(has_measure(r, m) for r in records)]
    kinds = {kind for record in records for kind in record.kinds or [record.family.name]}
    return select_measures(measures, kinds)


def statistics_of(
    records: Mapping[str, Record], measures: Sequence[Measure], **options: Any
) -> dict[str, FitStats]:
    """Run `fitstat` on each model, for the measures that it has.

    A measure that no model has is kept for all, so that the report says why it is missing.
    """
    options = {name: value for name, value in options.items() if value is not None}
    orphans = {m.name for m in measures if not any(has_measure(r, m) for r in records.values())}
    found = {}
    for name, record in records.items():
        own = [m.name for m in measures if has_measure(record, m) or m.name in orphans | {"nobs"}]
        stats = fitstat(record, measures=own, **options)
        size = Entry("nobs", None, record.nobs)
        entries = tuple(size if entry.measure == "nobs" else entry for entry in stats.entries)
        found[name] = replace(stats, entries=entries)
    return found


def worth_showing(measures: Sequence[Measure], stats: Iterable[FitStats]) -> list[Measure]:
    """Drop the default measures that no model has a value for, but never the leading one."""
    valued = {e.measure for s in stats for e in s.entries if not np.isnan(e.estimate)}
    return [m for place, m in enumerate(measures) if m.name in valued or place == 0]


def remarks(stats: FitStats, measures: Sequence[Measure], first: Sequence[str] = ()) -> list[str]:
    """A model's notes after `first`, then whatever else must be said of these measures."""
    labels = {measure.name: measure.label for measure in measures}
    notes = [*first, *stats.notes]
    said = " ".join(notes).lower()
    reasons: dict[str, dict[str, None]] = {}
    for entry in stats.entries:
        if entry.note and entry.measure in labels and entry.note.lower() not in said:
            reasons.setdefault(entry.note, {})[labels[entry.measure]] = None
    return [*notes, *(f"{'; '.join(shown)}: {why}." for why, shown in reasons.items())]


def merge_notes(notes: Mapping[str, Iterable[str]]) -> list[str]:
    """Say each note once, after the names of its models unless it holds for all of them."""
    owners: dict[str, list[str]] = {}
    for name, own in notes.items():
        for note in dict.fromkeys(own):
            owners.setdefault(note, []).append(name)
    return [
        note if len(names) == len(notes) else f"{', '.join(names)}: {note}"
        for note, names in owners.items()
    ]


def contrast(equation: Any, base: Any) -> str:
    return str(equation) if base is None else f"{equation} vs. {base}"


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:].rstrip('.')}."


def interval_notes(stats: Iterable[FitStats]) -> list[str]:
    ranged = (s for s in stats if any(not np.isnan(entry.lower) for entry in s.entries))
    levels = dict.fromkeys(100 * (s.level or 0.95) for s in ranged)
    return [f"Brackets under fit statistics hold {level:g}% intervals." for level in levels]
