"""Estimates and fit statistics as the cells of a table."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..measures.statistics import Entry, format_interval, format_measure
from ..tables import format_number, format_p
from .estimates import INFINITE, OMITTED, Estimate


def estimate(e: Estimate, stars: Sequence[float], digits: int) -> str:
    if math.isnan(e.estimate):
        return "omitted" if e.note == OMITTED else "n/a"
    if math.isinf(e.estimate):
        return "+∞" if e.estimate > 0 else "-∞"
    if e.note == INFINITE:  # the ratio of a coefficient of -∞
        return "0"
    earned = sum(e.p < threshold for threshold in stars) if e.tested else 0
    return format_number(e.estimate, digits, keep_small=True) + "*" * earned


def precision(e: Estimate, show: str, digits: int) -> str:
    """What stands under an estimate. A parameter that has no test shows its standard error."""
    if show == "none":
        return ""
    if show == "interval":
        limits = [format_number(limit, digits, keep_small=True) for limit in (e.lower, e.upper)]
        return f"[{', '.join(limits)}]" if all(limits) else ""
    if show == "se" or not e.tested:
        text = format_number(e.se, digits, keep_small=True)
    elif show == "z":
        text = format_number(e.statistic, min(digits, 2))
    else:
        text = format_p(e.p, digits)
    return f"({text})" if text else ""


def own(value: Any, digits: int) -> str:
    """A cell of one of the user's own rows."""
    if isinstance(value, bool | np.bool_):
        return "Yes" if value else "No"
    numeric = value is None or value is pd.NA or isinstance(value, int | float | np.number)
    return format_number(value, digits) if numeric else str(value)


def measure(label: str, entries: Sequence[Entry | None], digits: int) -> Iterator[list[str]]:
    """A row of fit statistics, and a row of their intervals if they have any."""
    yield [label, *(format_measure(e.measure, e.estimate, digits) if e else "" for e in entries)]
    ranges = [format_interval(e.lower, e.upper, digits) if e else "" for e in entries]
    if any(ranges):
        yield ["", *ranges]


def measures(
    labels: Mapping[str, str], columns: Sequence[Sequence[Entry]], digits: int
) -> Iterator[list[str]]:
    """The rows of these measures, with those of each equation indented under their label."""
    for name, label in labels.items():
        found = [{e.equation: e for e in entries if e.measure == name} for entries in columns]
        yield from measure(label, [column.get(None) for column in found], digits)
        for equation in dict.fromkeys(key for column in found for key in column):
            if equation is not None:
                entries = [column.get(equation) for column in found]
                yield from measure(f"  {equation}", entries, digits)
