"""Label a result's scenarios, and say how they were understood."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.model import Model
from ..errors import OptionError
from .scenarios import Scenario, Shares, Variables

Settings = Sequence[tuple[dict[str, Any], ...]]
"""For each result, the scenario as it is reported, or the pair that it compares."""

SUMMARIES = ("estimate", "mean", "sd", "lower", "upper")


def cells(settings: Settings, labels: Sequence[Any], unset: str) -> pd.DataFrame:
    """The scenario columns and the outcome, one row for each scenario and label."""
    columns: dict[str, list[Any]] = {}
    for name in dict.fromkeys(name for pair in settings for shown in pair for name in shown):
        start, end = ([pair[side].get(name, unset) for pair in settings] for side in (0, -1))
        if start == end:
            columns[f"{name}_value" if name in ("outcome", *SUMMARIES) else name] = start
        else:
            columns[f"{name}_start"], columns[f"{name}_end"] = start, end
    table = {name: [v for v in values for _ in labels] for name, values in columns.items()}
    return pd.DataFrame({**table, "outcome": list(labels) * max(len(settings), 1)})


def variable_labels(model: Model) -> dict[str, str]:
    """The text that came with the data for the model's variables, where it tells them apart."""
    frame = model.source.frame
    stored = {} if frame is None else frame.attrs.get("variable_labels", {})
    names = dict.fromkeys([model.outcome, *(n for s in model.sources for n in s.variables)])
    texts = [stored.get(name) for name in names]
    return {n: str(t) for n, t in zip(names, texts, strict=True) if t and texts.count(t) == 1}


def spell(value: Any) -> str:
    """A scenario's value in a few digits."""
    if isinstance(value, float | np.floating):
        return f"{value:.4g}" if abs(float(value)) < 1000 else f"{value:.6g}"
    return str(value)


def treatment(
    variables: Variables, sides: list[list[Scenario]], others: str, kind: str
) -> list[str]:
    """Say what became of the variables that the user left unset."""
    scenarios = list({tuple(s.shown): s for side in sides for s in side}.values())
    free = [n for n in variables.frame.columns if any(n not in s.values for s in scenarios)]
    free += variables.absorbed if others == "observed" else ()
    held = {
        name: value
        for scenario in scenarios
        for name, value in scenario.values.items()
        if name not in scenario.shown
        and not (name == variables.exposure and "exposure" in scenario.shown)
    }
    if others != "observed":
        held |= dict.fromkeys(variables.absorbed, Shares((), (), others))
    notes = []
    if held:
        values = [
            f"{name} at its shares" if isinstance(value, Shares) else f"{name} = {spell(value)}"
            for name, value in held.items()
        ]
        modal = others == "median" and any(isinstance(value, str) for value in held.values())
        modes = " (the commonest level, for a factor with no order)" if modal else ""
        notes.append(f"Held at their {others}s{modes}: {_few(values)}.")
    if free:
        how = {
            "predicted": "Each draw takes one row at random, with its observed",
            "whole_sample": "Every row keeps its observed",
        }.get(kind, "Averaged over the rows, each with its observed")
        notes.append(f"{how} {_few(free)}.")
    if (free or held) and (variables.weights != 1).any():
        notes.append("The rows count with their weights.")
    if kind in ("predicted", "whole_sample"):
        notes.append("The draws include the outcome's own noise; Estimate is the expected value.")
    return notes


def subset(where: object) -> str:
    """Say that only some rows were used."""
    which = f"with {where}" if isinstance(where, str) else "chosen by where="
    return f"Only the rows {which} are averaged over."


def doubts(variables: Variables, sides: list[list[Scenario]]) -> list[str]:
    """Flag values beyond the data."""
    scenarios = [scenario for side in sides for scenario in side]
    notes = []
    for name in dict.fromkeys(name for scenario in scenarios for name in scenario.outside):
        low, high = map(spell, variables.span(name))
        values = dict.fromkeys(spell(s.shown[name]) for s in scenarios if name in s.outside)
        notes.append(
            f"Outside the range of the data: {name} = {_few(list(values), 6)} "
            f"(observed from {low} to {high})."
        )
    return notes


def check_products(variables: Variables, scenarios: Sequence[Scenario]) -> None:
    """Refuse a scenario that sets a part of a ready-made product, and not the product."""
    if found := left_behind(variables, [tuple(scenario.shown) for scenario in scenarios]):
        raise OptionError(
            f"{next(iter(found.values()))} Write that term in the formula, or set them together, "
            "as the columns of a data frame."
        )


def left_behind(
    variables: Variables, changed: Sequence[tuple[str, ...]]
) -> dict[tuple[str, ...], str]:
    """Those sets of variables whose change a ready-made product would not follow, and why."""
    changed = [named for named in dict.fromkeys(changed) if named]
    return {
        named: f"{product} equals {a} × {b} in the data, but is a variable of its own and would "
        f"not follow a change in {a if a in named else b}."
        for a, b, product in (_products(variables) if changed else ())
        for named in changed
        if product not in named and (a in named or b in named)
    }


def _products(variables: Variables) -> Iterator[tuple[str, str, str]]:
    """Each numeric variable that is the product of two others, after those."""
    frame = variables.frame if variables.fitted is None else variables.fitted
    names = [
        n for n, kind in frame.dtypes.items() if kind.kind in "iuf" and n not in variables.levels
    ]
    if not 1 < len(names) <= 200:
        return
    some = frame.iloc[:: max(len(frame) // 256, 1)]
    values = (some if len(names) == frame.shape[1] else some[names]).to_numpy(dtype=float).T
    # Equal columns have equal sums under arbitrary weights, which finds candidates quickly.
    weighted = values * np.sqrt(np.arange(1, values.shape[1] + 1))
    products, sums = weighted @ values.T, weighted.sum(axis=1)
    for i, j, k in np.argwhere(np.abs(products[:, :, None] - sums) <= 1e-6 * np.abs(sums)):
        if i <= j and k not in (i, j):
            a, b, c = (frame[names[at]].to_numpy(dtype=float) for at in (i, j, k))
            if c.any() and np.allclose(a * b, c, rtol=1e-6, atol=0):
                yield names[i], names[j], names[k]


def _few(items: Sequence[str], limit: int = 12) -> str:
    rest = len(items) - limit
    return ", ".join(items[:limit]) + (f" and {rest:,} more" if rest > 0 else "")
