"""Put a flag into words: what is wrong, how much it matters, and the call that mends it."""

import json
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.family import CategoricalFamily
from ..core.fits import Fits
from ..core.model import Model
from ..errors import OptionError
from ..families import find_family
from ..families.registry import ENTRIES
from .registry import Advice, Statistic
from .scoring import Extension, has_plain_rows, refit_with, scorer
from .simulated import has_group_effects

SLIGHT = 0.02
"""A change in the predictions below this share of the outcome's own spread is called slight."""


class Finding(NamedTuple):
    """One flag or caution, in words.

    Attributes
    ----------
    p
        Adjusted for the whole battery; NaN for a caution.
    size
        The mean change in the predictions that mending it would bring, if that is known.
    meaning, cure
        What is wrong and by how much, and what to try.
    """

    test: str
    term: str
    p: float
    size: float
    meaning: str
    cure: str


def describe(model: Model, fits: Fits, test: str, row: Statistic, p: float = np.nan) -> Finding:
    size, how_much = _size(fits, row) if np.isfinite(p) else (np.nan, "")
    meaning = row.advice.meaning or f"The test {test!r} rejects {row.term or 'the model'}"
    return Finding(test, row.term, p, size, f"{meaning}.{how_much}", _cure(model, row.advice))


def _size(fits: Fits, row: Statistic) -> tuple[float, str]:
    """How far the larger model would move the predictions: refitted, or by one scoring step."""
    extension = row.extension() if row.extension else None
    categorical = isinstance(fits.family, CategoricalFamily)
    direction = extension and extension.direction
    if extension is None or (direction and direction.moves is None):
        return np.nan, ""
    if direction and not direction.moves[:, :, : fits.family.n_equations].any() and not categorical:
        change, what, spread = abs(scorer(fits).step(extension)[-1]), "log of the scale", 1.0
    elif categorical:
        change = np.minimum(np.nansum(abs(_changes(fits, extension)), axis=0) / 2, 1)
        what, spread = "predicted probabilities", 1 - np.square(fits.null_shares).sum()
    else:
        change = abs(_changes(fits, extension)[0])
        what, spread = "predictions", fits.mean(abs(fits.y - fits.mean(fits.y)))[0]
    size = float(np.average(change, weights=fits.sample.row_weights))
    shown = np.format_float_positional(size, 2, fractional=False, trim="-")
    slight = ", which is slight" if size < SLIGHT * spread else ""
    return size, f" Allowing for it moves the {what} by about {shown} on average{slight}."


def _changes(fits: Fits, extension: Extension) -> Array:
    """The change in each row's probabilities or expected outcome: (categories or 1, rows)."""
    if extension.direction is None and (fits.penalty is None or not has_plain_rows(fits)):
        return (refit_with(fits, extension.columns)[0].probabilities - fits.probabilities)[0]
    own = scorer(fits)
    shift, means = own.step(extension), fits.probabilities[0]
    if isinstance(fits.family, CategoricalFamily):
        return means * [np.sum(own.scores_at(j)[0] * shift, axis=0) for j in range(len(means))]
    nudged = fits.family.mean(own.eta + 1e-6 * shift[: own.m], own.ancillary, fits.sample)
    return (nudged[0] - means) * 1e6


def _cure(model: Model, advice: Advice) -> str:
    """The call to `fit` that follows the advice; "..." stands for the model's other options."""
    family, formula = model.family, getattr(model.source, "formula", None)
    entry = next((entry for entry in ENTRIES if entry.family is type(family)), None)
    if advice.add and (formula is None or entry is None or has_group_effects(model)):
        return f"add {advice.add} to the model"
    if entry is None or not (advice.add or advice.option):
        return advice.words
    options = {"family": entry.names[0]}
    if isinstance(family, CategoricalFamily) and family.link_name != "logit":
        options["link"] = family.link_name
    for key, source in zip(entry.formulas, model.part_sources, strict=False):
        part = getattr(source, "formula", "") or f"~ {' + '.join(source.variables) or 1}"
        if part != "~ 1" or key in entry.when:
            options[key] = part
    for key, value in (advice.option or {}).items():
        if key in entry.when and value == "~ 1":
            return advice.words
        options[key] = (
            f"{options[key]} +{value[1:]}" if key in options.keys() & entry.formulas else value
        )
    try:
        find_family(options["family"], {*options, *entry.when} - {"family", "link", "cov_type"})
    except OptionError:
        return advice.words
    if options["family"] == "binary":
        del options["family"]
    arguments = [f"{key}={_quoted(value)}" for key, value in options.items()]
    if has_group_effects(model):
        return f"pr.fit(..., {', '.join(arguments)}, cluster=...), without the group terms"
    if formula is None:
        return f"pr.fit(..., {', '.join(arguments)})"
    formula = f"{formula} + {advice.add}" if advice.add else formula
    sample = model.sample
    further = [sample.weights, sample.offset, sample.sets, model.penalty]
    plain = all(option is None for option in further) and model.variance.trusts_model
    if not plain or sample.side or sample.absorbed or entry.settings:
        arguments.append("...")
    return f"pr.fit({', '.join([_quoted(formula), 'data', *arguments])})"


def _quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
