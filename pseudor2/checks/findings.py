"""Turn flags into findings: which come first, which echo others, how much, and what to do."""

import json
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.family import CategoricalFamily
from ..core.fits import Fits
from ..core.model import Model
from .registry import Advice, Statistic
from .scoring import score_statistic, scorer, whitening

SLIGHT = 0.02
"""A change in the predictions below this share of the outcome's own spread is called slight."""
MOST_FINDINGS = 5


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
        """The evidence as a normal deviate (Wilson and Hilferty 1931), which cannot underflow."""
        statistic, df = self.row.statistic[0], self.row.df[0]
        if np.isnan(df):
            return float(np.sqrt(-2 * np.log(max(self.row.p[0], 1e-300))))
        return float(np.sqrt(statistic) - np.sqrt(df - 1) if df > 0 else 0)


def causes(fits: Fits, flags: list[Flag], alpha: float) -> tuple[list[Flag], list[Flag]]:
    """Split flags into causes, worst first, and the rest, which may only echo those.

    One fault trips many tests. So each cause is the strongest flag that still stands once the
    causes before it are allowed for.
    """
    flags = sorted(flags, key=lambda flag: -flag.strength)
    swaying = [flag for flag in flags if "row" in flag.row.details]  # may be behind all the others
    chosen, echoes = swaying, []
    held = np.zeros((1, 0, fits.sample.n_rows))
    for flag in (flag for flag in flags if "row" not in flag.row.details):
        if len(chosen) == MOST_FINDINGS:
            echoes.append(flag)
        elif flag.row.extension is None:
            chosen.append(flag)
        else:
            rows, _, white = scorer(fits).project(flag.row.extension())
            rows = (white.mT @ rows)[:, white[0].any(axis=0)]
            multiplicity = flag.adjusted / flag.row.p[0] if flag.row.p[0] else len(flags)
            if held.shape[1] and not _p_given(fits, rows, held) * multiplicity < alpha:
                echoes.append(flag)
            else:
                chosen.append(flag)
                held = np.concatenate([held, rows], axis=1)
    return chosen, echoes


def _p_given(fits: Fits, rows: Array, held: Array) -> float:
    """The p value of some efficient scores, given others."""
    weights = fits.sample.row_weights
    slopes = np.linalg.lstsq((held[0] * weights) @ held[0].T, (held[0] * weights) @ rows[0].T)[0]
    left = rows - slopes.T @ held
    covariance = (left * weights) @ left.mT
    white = whitening(covariance, 1e6 * np.square(rows) @ weights)
    return float(score_statistic(fits, left, white, guarded=False).p[0])


def describe(model: Model, test: str, row: Statistic, p: float = np.nan) -> Finding:
    size, how_much = _size(model.fits, row) if np.isfinite(p) else (np.nan, "")
    meaning = row.advice.meaning or f"The test {test!r} rejects {row.term or 'the model'}"
    return Finding(test, row.term, p, size, f"{meaning}.{how_much}", _cure(model, row.advice))


def _size(fits: Fits, row: Statistic) -> tuple[float, str]:
    """How far one scoring step towards the larger model would move the predictions."""
    extension = row.extension() if row.extension else None
    if extension is None or extension.direction.moves is None:
        return np.nan, ""
    own = scorer(fits)
    shift, moves = own.step(extension), extension.direction.moves
    if isinstance(fits.family, CategoricalFamily):
        chances = fits.probabilities[0]
        changes = [p * np.sum(own.scores_at(j)[0] * shift, axis=0) for j, p in enumerate(chances)]
        change = np.minimum(np.nansum(np.abs(changes), axis=0) / 2, 1)
        what, spread = "predicted probabilities", 1 - np.square(fits.null_shares).sum()
    elif moves[:, :, : own.m].any():
        slope = fits.family.mean(own.eta + 1e-6 * shift[: own.m], own.ancillary, fits.sample)
        change = abs(slope - fits.probabilities)[0, 0] * 1e6
        what, spread = "predictions", fits.mean(abs(fits.y - fits.mean(fits.y)))[0]
    else:
        change, what, spread = abs(shift[-1]), "log of the error's scale", 1.0
    size = float(fits.mean(change[None])[0])
    shown = np.format_float_positional(size, 2, fractional=False, trim="-")
    slight = ", which is slight" if size < SLIGHT * spread else ""
    return size, f" Allowing for it moves the {what} by {shown} on average{slight}."


def _cure(model: Model, advice: Advice) -> str:
    """The call to `fit` that follows the advice; "..." stands for the model's other options."""
    if advice.words or not (advice.add or advice.option):
        return advice.words
    family, formula = model.family, getattr(model.source, "formula", None)
    changed = dict(advice.option or {})
    if formula is None:
        options = " and ".join(f"{key}={json.dumps(value)}" for key, value in changed.items())
        return f"add {advice.add}" if advice.add else f"refit with {options}"
    options = {"family": family.name, "link": family.link_name} | changed
    if not isinstance(family, CategoricalFamily) or family.link_name == "logit":
        del options["link"]
    if options["family"] == "binary":
        del options["family"]
    formula = f"{formula} + {advice.add}" if advice.add else formula
    parts = [_quoted(formula), "data", *(f"{key}={_quoted(v)}" for key, v in options.items())]
    sample = model.sample
    plain = sample.weights is None and sample.offset is None and model.penalty is None
    if not (plain and model.variance.trusts_model and not sample.parts and not sample.side):
        parts.append("...")
    return f"pr.fit({', '.join(parts)})"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
