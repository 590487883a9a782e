"""Refuse codes for "no answer" where they would count as numbers, or as points of a scale."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.frames import Labels, plain
from ..errors import DataError
from ..files.labelled import suspects
from ..files.missing import NON_RESPONSE
from .columns import Columns, factorize
from .parsing import mentions, ranked


def check_scale(name: str, categories: Sequence[Any], counts: np.ndarray, labels: Labels) -> None:
    """Refuse an ordinal outcome with such a code among its categories."""
    if strays := stray_categories(categories, counts, labels):
        raise DataError(
            f"The outcome {name!r} holds {_spell(strays, labels)}, which does not look like a "
            "point of its scale. If it means no answer, set it to missing. If it belongs, list "
            "all the categories in order in categories=."
        )


def check_amounts(columns: Columns, amounts: Collection[str], factors: Collection[str]) -> None:
    """Refuse such a code in a labelled variable behind the `amounts`, which enter as numbers.

    A variable that one of the formula's `factors` compares by size counts as a number too. A code
    that one of them singles out has been seen to, and passes.
    """
    for name, labels in columns.labels.items():
        own = [code for code in factors if code not in columns.values and name in mentions(code)]
        if name not in amounts and not any(code in amounts or name in ranked(code) for code in own):
            continue
        places, found = factorize(columns.values[name], name)
        if columns.values[name].dtype.kind in "if":
            used = {code: labels[code] for code in labels.keys() & found}
            strays = [code for _, code, _ in suspects(pd.Series(found), used)]
        else:
            strays = stray_categories(found, np.bincount(places), labels)
        named = {*re.findall(r"(?<![\w.])-?\d+", " ".join(own))}
        strays = [
            code
            for code in sorted(map(plain, labels.keys() & strays))
            if str(code) not in named and not any(repr(labels[code]) in text for text in own)
        ]
        if strays:
            raise DataError(
                f"{name!r} holds {_spell(strays, labels)}, which would count as a number but "
                "looks like a code for no answer. Set it to missing, or keep those rows and name "
                f"the code in the formula, as in I({name} == {strays[0]!r})."
            )


def check_factors(columns: Columns, factors: Mapping[str, Any]) -> None:
    """As `check_amounts`, from the codes of a fitted formula's factors and their levels."""
    numbers = (code for code, levels in factors.items() if levels is None)
    amounts = [code for code in numbers if not re.search(r"[=!]=|isin\(", code)]
    check_amounts(columns, amounts, factors)


def _spell(codes: Sequence[Any], labels: Labels) -> str:
    return ", ".join(f"{code} ({labels[code]})" if code in labels else str(code) for code in codes)


def stray_categories(categories: Sequence[Any], counts: np.ndarray, labels: Labels) -> list[Any]:
    """The codes that lie far off a scale, or whose labels say that they are not on it."""
    code_of = {label: code for code, label in labels.items()}
    codes = [code_of.get(category, category) for category in categories]
    strays = {code for code in codes if NON_RESPONSE.search(labels.get(code, str(code)))}
    if len(codes) > 2 and all(isinstance(code, int) for code in codes):
        order = np.argsort(codes)
        strays.update(_off_scale(np.array(codes)[order], counts[order]))
    return [code for code in codes if code in strays]


def _off_scale(codes: np.ndarray, counts: np.ndarray) -> list[int]:
    """Walk outward from the run of sorted codes with most rows, until a step trebles in size."""
    gaps = np.diff(codes)
    if codes[-1] == 9 and gaps[-1] > 1 and (gaps[:-1] == 1).all():  # 9 beside a scale of 1 to 7
        return [9]
    run = np.append(0, np.cumsum(gaps >= 3 * gaps.min()))
    sizes = np.where(np.bincount(run) > 1, np.bincount(run, counts), 0)
    first, last = np.flatnonzero(run == sizes.argmax())[[0, -1]]
    off = []
    for side in (codes[first::-1], codes[last:]):
        steps = np.append(gaps[first:last].max(), np.abs(np.diff(side)))
        jumps = steps[1:] >= 3 * np.maximum.accumulate(steps)[:-1]
        off += side[1:][np.cumsum(jumps) > 0].tolist()
    return off
