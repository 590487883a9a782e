"""The BICs of several survey models, which depend on the largest among them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..core.model import Model
from ..core.restrictions import absorbs_alike, comparable, to_nested
from ..measures.criteria import bic, bic_gap, composite_bic
from ..measures.design import has_slopes
from ..measures.statistics import FitStats
from .fitstat import LARGEST
from .nesting import why_not_nested


def survey_bics(models: Mapping[str, Model]) -> tuple[dict[str, float], str]:
    """The survey models' BICs by name, made comparable with all the others, and a note on how."""
    fits = {k: m.fits for k, m in models.items() if "survey" in m.kinds and has_slopes(m.fits)}
    if not fits or len(models) < 2 or any(model.copies for model in models.values()):
        return {}, ""
    all_surveys = all("survey" in model.kinds for model in models.values())
    if all_surveys and len(fits) < len(models):
        return {}, ""
    top = max(fits, key=lambda name: fits[name].n_params)
    by_wald = all_surveys and not fits[top].separated  # an infinite estimate has no Wald test
    if by_wald and all(_within(model, models[top]) for model in models.values()):
        found = {name: float(bic(fits[top])[0]) for name in fits}
        for name, small in fits.items():
            if small.n_params < fits[top].n_params:
                pair = comparable(fits[top], small)
                gap = bic_gap(pair[0], to_nested(*pair))[0] if absorbs_alike(*pair) else np.nan
                found[name] += float(gap)
        if np.isfinite(list(found.values())).all():
            return found, f"BIC is Lumley and Scott's, with {top} as the largest model."
    found = {name: float(composite_bic(own)[0]) for name, own in fits.items()}
    return found, "BIC counts each slope as its design effect, as no model can test all the others."


def on_one_bic(models: Mapping[str, Model], stats: dict[str, FitStats]) -> dict[str, FitStats]:
    """Put `survey_bics` in place of the BICs that take each model as the largest."""
    if not all("bic" in own.labels for own in stats.values()):
        return stats
    values, note = survey_bics(models)
    found = dict(stats)
    for name, value in values.items():
        own = stats[name]
        entries = (replace(e, estimate=value) if e.measure == "bic" else e for e in own.entries)
        notes = (note if text == LARGEST else text for text in own.notes)
        found[name] = replace(own, entries=tuple(entries), notes=tuple(notes))
    return found


def _within(small: Model, large: Model) -> bool:
    same = small.outcome == large.outcome and small.source.labels.equals(large.source.labels)
    return same and not why_not_nested(small.family, small.sample, large.family, large.sample)
