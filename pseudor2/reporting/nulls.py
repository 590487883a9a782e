"""One null model for all the models of a comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from ..core.model import Model
from ..inference.fitstat import measure_entries
from ..measures.registry import Measure
from ..measures.statistics import FitStats

_NO_INTERVAL = "no interval, as the null is another model's"


def on_one_null(
    models: Mapping[str, Model], stats: Mapping[str, FitStats], measures: Sequence[Measure]
) -> tuple[dict[str, FitStats], list[Measure]]:
    """Set every model's gain in likelihood against the poorest of their nulls.

    A negative binomial's own null fits far better than the Poisson's, and so does a null with an
    offset. Against those, an R² could fall while the likelihood rises.

    Returns the statistics, and the measures that changed for some model.
    """
    gains = [measure for measure in measures if measure.group == "likelihood"]
    nulls = {
        name: float(np.mean([own.fits.loglik_null[0] for own in model.copies or [model]]))
        for name, model in models.items()
        if type((model.copies or [model])[0]) is Model and any(not m.why_not(model) for m in gains)
    }
    found = dict(stats)
    poorest = min(nulls, key=nulls.__getitem__, default="")
    others = [name for name in nulls if not np.isclose(nulls[name], nulls[poorest], 1e-8, 0)]
    for name in others:
        model, own = models[name], stats[name]
        model = _against(model, models[poorest])
        entries = {m.name: measure_entries(model, m)[0] for m in gains if not m.why_not(model)}
        if own.level:
            entries = {key: replace(e, note=e.note or _NO_INTERVAL) for key, e in entries.items()}
        note = (
            f"Its R² from the likelihood are set against the null of {poorest}, whose "
            f"log-likelihood is {nulls[poorest]:.3f}, so that all share one baseline."
        )
        changed = tuple(entries.get(entry.measure, entry) for entry in own.entries)
        found[name] = replace(own, entries=changed, notes=(*own.notes, note))
    return found, gains if others else []


def _against(model: Model, other: Model) -> Model:
    """The model with another's null; over imputations, copy by copy."""
    if model.copies:
        pairs = zip(model.copies, cycle(other.copies or [other]))
        return replace(model, copies=tuple(_against(*pair) for pair in pairs))
    null = np.mean([own.fits.loglik_null for own in other.copies or [other]], axis=0)
    return replace(model, fits=model.fits.knowing(loglik_null=null))
