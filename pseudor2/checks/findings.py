"""Turn flags into findings: which come first, which echo others, how much, and what to do."""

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
from .registry import TESTS, Advice, Statistic
from .scoring import Extension, has_plain_rows, project, scorer, whitening, widen
from .significance import score_statistic

SLIGHT = 0.02
"""A change in the predictions below this share of the outcome's own spread is called slight."""
MOST_FINDINGS = 5
GREAT_SWAY = 2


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


class Flag(NamedTuple):
    test: str
    row: Statistic
    adjusted: float

    @property
    def strength(self) -> float:
        """The evidence as roughly a normal deviate. The guard would understate a gross fault."""
        statistic, df = self.row.details.get("plain", self.row.statistic)[0], self.row.df[0]
        if np.isnan(df):
            return float(np.sqrt(-2 * np.log(max(self.row.p[0], 1e-300))))
        return float(np.sqrt(statistic) - np.sqrt(df - 1) if df > 0 else 0)


def causes(fits: Fits, flags: list[Flag], alpha: float) -> list[Flag]:
    """Pick the causes among the flags, worst first.

    One fault trips many tests. So each cause is the strongest flag that still stands once the
    causes before it are allowed for. A close call goes to the test of the larger share.
    """
    flags = sorted(flags, key=lambda flag: -flag.strength - np.log(TESTS[flag.test].share) / 2)
    swaying = [flag for flag in flags if "row" in flag.row.details]
    flags = [flag for flag in flags if "row" not in flag.row.details]
    # A row of great sway may be behind the other flags; one of less is usually their echo.
    chosen = [flag for flag in swaying if flag.row.statistic[0] > GREAT_SWAY or not flags]
    held, spread_is_wrong = np.zeros((1, 0, fits.sample.n_rows)), False
    for flag in flags:
        if len(chosen) == MOST_FINDINGS:
            break
        if flag.row.extension is None:
            chosen.append(flag)
        else:
            extension = flag.row.extension()
            if extension.direction and extension.direction.moves is None:
                if spread_is_wrong:  # another distribution changes every other moment too
                    continue
                spread_is_wrong = True
            rows, _, white = project(fits, extension)
            rows = (white.mT @ rows)[:, white[0].any(axis=0)]
            multiplicity = flag.adjusted / flag.row.p[0] if flag.row.p[0] else len(flags)
            if not held.shape[1] or _p_given(fits, rows, held) * multiplicity < alpha:
                chosen.append(flag)
                held = np.concatenate([held, rows], axis=1)
    return chosen


def _p_given(fits: Fits, rows: Array, held: Array) -> float:
    """The p value of some efficient scores, given others."""
    weights = fits.sample.row_weights
    slopes = np.linalg.lstsq((held[0] * weights) @ held[0].T, (held[0] * weights) @ rows[0].T)[0]
    left = rows - slopes.T @ held
    covariance = (left * weights) @ left.mT
    white = whitening(covariance, 1e6 * np.square(rows) @ weights)
    return float(score_statistic(fits, left, white, guarded=False).p[0])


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
    size = float(fits.mean(change[None])[0])
    shown = np.format_float_positional(size, 2, fractional=False, trim="-")
    slight = ", which is slight" if size < SLIGHT * spread else ""
    return size, f" Allowing for it moves the {what} by {shown} on average{slight}."


def _changes(fits: Fits, extension: Extension) -> Array:
    """The change in each row's probabilities or expected outcome: (categories or 1, rows)."""
    if extension.direction is None and (fits.penalty is None or not has_plain_rows(fits)):
        wide = widen(fits, extension.columns)[0]
        return (fits.refit(wide.sample, start=wide.params).probabilities - fits.probabilities)[0]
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
    if advice.add and (formula is None or entry is None or "multilevel" in model.kinds):
        return f"add {advice.add} to the model"
    if entry is None or not (advice.add or advice.option):
        return advice.words
    options = {"family": entry.names[0]}
    if isinstance(family, CategoricalFamily) and family.link_name != "logit":
        options["link"] = family.link_name
    parts = [getattr(source, "formula", "") for source in model.part_sources]
    options |= {key: part for key, part in zip(entry.formulas, parts, strict=False) if part}
    for key, value in (advice.option or {}).items():
        if key in entry.when and value == "~ 1":
            return advice.words
        options[key] = f"{options[key]} +{value[1:]}" if key in options.keys() & entry.formulas else value
    try:
        find_family(options["family"], {*options, *entry.when} - {"family", "link", "cov_type"})
    except OptionError:
        return advice.words
    if options["family"] == "binary":
        del options["family"]
    arguments = [f"{key}={_quoted(value)}" for key, value in options.items()]
    if "multilevel" in model.kinds:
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
