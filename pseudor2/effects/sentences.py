"""Results in plain words."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from .remarks import spell
from .scenarios import Shift

if TYPE_CHECKING:
    from .results import Quantities


def sentences(result: Quantities, level: float) -> Iterator[str]:
    lower, upper = result.interval(level)
    each = len(result.estimate) // max(len(result.settings), 1)
    for at, label in enumerate(result.cells["outcome"]):
        pair = result.settings[at // each] if result.settings else ({},)
        numbers = np.array([result.estimate[at], lower[at], upper[at]])
        if np.isnan(numbers[0]):
            text = f"the result for {label} is not determined, because of separation"
        elif result.kind == "predicted" and result.categories:  # an interval of 0 to 1 says nothing
            share = 100 * result.draws[:, at].mean()
            text = f"{result.name} is {label} in {share:.3g}% of the simulated cases"
        else:
            claim, low, high = _claim(result, at, pair, numbers)
            interval = f", {100 * level:g}% interval {low} to {high}"
            text = claim if result.at_limit[at] else claim + interval
        if result.at_limit[at]:
            text += ", at a limit that separation sets"
        shared = [_setting(n, v) for n, v in pair[0].items() if pair[-1].get(n) == v]
        if shared:
            text = f"With {_joined(shared)}, {text}"
        elif text.startswith(("the ", "changing ", "one ", "with ")):
            text = text[0].upper() + text[1:]
        yield text + (" (outside the range of the data)." if result.extrapolated[at] else ".")


def _claim(
    result: Quantities, at: int, pair: tuple[dict[str, Any], ...], numbers: np.ndarray
) -> tuple[str, str, str]:
    """The statement about the estimate, and the interval's limits in the same units."""
    kind, name, label = result.kind, result.name, result.cells["outcome"].iloc[at]
    chance = bool(result.categories) or kind == "probability"
    subject = f"the probability that {name} is {label}" if chance else f"the expected {name}"
    scale, percent = (100, "%") if chance and kind != "function" else (1, "")
    if result.event:
        subject = f"the probability of {result.event}"
    if kind == "risk_ratio":
        value, low, high = _rounded(numbers)
        return f"{_change(*pair)} multiplies {subject} by {value}", low, high
    if kind == "first_difference":
        value, low, high = _rounded(numbers * scale, sign="+")
        unit = " points" if chance else ""
        if not (numbers[1] > 0 or numbers[2] < 0):
            return f"{_change(*pair)} changes {subject} by {value}{unit}", low, high
        verb = "lowers" if numbers[0] < 0 else "raises"
        return f"{_change(*pair)} {verb} {subject} by {value[1:]}{unit}", low, high
    if kind == "whole_sample":
        event = result.event or f"{name} = {label}"
        subject = f"the share with {event}" if chance else f"the sample's mean {name}"
    elif kind == "predicted":
        subject = f"one case's {name} is on average"
    elif kind == "quantile":
        subject = f"the {label} of {name}"
    elif kind == "function":
        row = result.cells.iloc[at, :-1]
        where = _joined([f"{column} = {spell(value)}" for column, value in row.items()])
        subject = f"with {where}, {label}" if where else str(label)
    value, low, high = (number + percent for number in _rounded(numbers * scale))
    return f"{subject} {value}" if kind == "predicted" else f"{subject} is {value}", low, high


def _setting(name: str, value: Any) -> str:
    return f"{name} {value}" if isinstance(value, Shift) else f"{name} = {spell(value)}"


def _change(start: dict[str, Any], end: dict[str, Any]) -> str:
    def value(side: dict[str, Any], name: str) -> str:
        if isinstance(side.get(name), Shift):
            return f"its own values {side[name]}"
        text = spell(side[name]) if name in side else "its own values"
        return "its changed values" if text == "changed" else text

    def change(name: str) -> str:
        if name not in start and isinstance(end[name], Shift):
            return f"{name} by {end[name]}"
        return f"{name} from {value(start, name)} to {value(end, name)}"

    names = [name for name in {**start, **end} if start.get(name) != end.get(name)]
    return f"changing {_joined([change(name) for name in names]) or 'the scenario'}"


def _rounded(numbers: np.ndarray, sign: str = "") -> list[str]:
    """Round an estimate and its limits to two digits of the interval's width."""
    width = np.nan_to_num(numbers[2] - numbers[1]) or abs(numbers[0]) or 1
    digits = int(np.clip(1 - np.floor(np.log10(width)), 0, 12))
    return [f"{number:{sign}z,.{digits}f}" for number in numbers]


def _joined(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
