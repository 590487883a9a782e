"""Several models side by side: their names, their fit statistics and their notes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..adapters.registry import as_model
from ..core.frames import is_frame
from ..core.model import Model
from ..errors import OptionError, sentence
from ..measures.registry import MEASURES, Measure, select_measures
from ..measures.statistics import FitStats
from ..models.new_data import Given
from ..tables import Result
from .design_bic import on_one_bic
from .fitstat import fitstat

MOST_MODELS = 200

REPORTED = (
    *("mckelvey_zavoina", "mckelvey_zavoina_adj", "mcfadden", "r_squared", "r_squared_adj"),
    *("r2_marginal", "r2_conditional", "icc"),
    *("loglik", "aic", "bic", "dic", "waic", "looic", "nobs", "n_groups"),
)
"""The measures that a report shows unless told otherwise, each for the models that have it."""

Names = str | Iterable[str] | None


def named(models: Any, names: Names = None) -> dict[str, Any]:
    """Name one model, a list of models, or a dict of them. Unnamed ones are numbered."""
    if isinstance(models, Mapping) and not isinstance(models, Result):
        names, models = list(models) if names is None else names, models.values()
    several = isinstance(models, list | tuple) or hasattr(models, "__next__")
    several = (several and not with_data(models)) or type(models).__name__ == "dict_values"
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


def with_data(model: Any) -> bool:
    """Whether this is ``(model, rows)`` or ``(model, X, y)``, and not a tuple of models."""
    if not isinstance(model, tuple) or len(model) not in (2, 3) or isinstance(model[1], Result):
        return False
    return is_frame(model[1]) or isinstance(model[1], list) or hasattr(model[1], "shape")


def models_of(models: Any, names: Names = None, base: Any = None) -> dict[str, Model]:
    """Adapt the models, each given alone or with the rows to judge it on, and set their base."""
    adapted = {
        name: as_model(model[0], Given(*model[1:]), pooled=True)
        if with_data(model)
        else as_model(model, pooled=True)
        for name, model in named(models, names).items()
    }
    if base is None:
        return adapted
    if all(fitted.base is None for fitted in adapted.values()):
        raise OptionError("base applies to multinomial models, and none of these is one.")
    return {k: r if r.base is None else r.rebased(base) for k, r in adapted.items()}


def measure_all(
    adapted: Mapping[str, Model], measures: Names, default: Sequence[str], **options: Any
) -> tuple[list[Measure], dict[str, FitStats]]:
    """Run `fitstat` on each model for the measures that it has, and list those to show.

    A measure that was asked for always shows, if only to say why it is missing. A `default` one
    shows if some model has a value for it, or if it leads the list.
    """
    if measures is None:
        chosen = [MEASURES[name] for name in default if name in MEASURES]
    else:
        kinds = {kind for r in adapted.values() for kind in r.kinds}
        chosen = select_measures(measures, kinds)
    options = {name: value for name, value in options.items() if value is not None}
    orphans = [m for m in chosen if not any(m.applies(r.kinds) for r in adapted.values())]
    stats = {}
    for name, fitted in adapted.items():
        wanted = [
            m for m in chosen if m.applies(fitted.kinds) or (measures is not None and m in orphans)
        ]
        own = fitstat(fitted, measures=[m.name for m in wanted], **options)
        if measures is None and type(fitted) is not Model:  # a posterior, say, never has a BIC
            valued = tuple(entry for entry in own.entries if not np.isnan(entry.estimate))
            labels = {entry.measure: own.labels[entry.measure] for entry in valued}
            own = replace(own, entries=valued, labels=labels)
        stats[name] = own
    stats = on_one_bic(adapted, stats)
    if measures is None:
        entries = [entry for own in stats.values() for entry in own.entries]
        shown = {e.measure for e in entries if not np.isnan(e.estimate) or e.measure == default[0]}
        chosen = [measure for measure in chosen if measure.name in shown]
    return chosen, stats


def remarks(stats: FitStats, measures: Sequence[Measure], first: Sequence[str] = ()) -> list[str]:
    """A model's notes after `first`, then whatever else must be said of these measures."""
    labels = {measure.name: measure.label for measure in measures}
    notes = list(dict.fromkeys([*first, *stats.notes]))
    reasons: dict[str, dict[str, None]] = {}
    for entry in stats.entries:
        if entry.note and entry.measure in labels and sentence(entry.note) not in notes:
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


def interval_notes(stats: Iterable[FitStats]) -> list[str]:
    ranged = (s for s in stats if any(not np.isnan(entry.lower) for entry in s.entries))
    levels = dict.fromkeys(100 * (s.level or 0.95) for s in ranged)
    return [f"Brackets under fit statistics hold {level:g}% intervals." for level in levels]
