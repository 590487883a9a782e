"""What is done to each variable to find its effect: a slope, a shift, or a change of level."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.frames import plain
from ..core.model import Model
from ..errors import ModelError, OptionError
from .gradients import Extent
from .remarks import left_behind
from .scenarios import Variables


class Effect(NamedTuple):
    """One row of results. It sets `level` `against` another, adds a `shift`, or is a slope.

    `term` is its name in a regression table.
    """

    variable: str
    level: Any
    term: str
    against: Any = None
    shift: float = 0.0


@dataclass(frozen=True, eq=False)
class Plan:
    """One variable's effects: a slope over its `extent`, or each later setting less the first."""

    name: str
    effects: list[Effect]
    extent: Extent | None = None
    settings: tuple[dict[str, Any], ...] = ()


def plan_effects(model: Model, observed: Variables, variables: Any, change: Any) -> list[Plan]:
    """Read the options of `marginal_effects`."""
    if variables is None:
        own = dict.fromkeys(name for source in model.sources for name in source.variables)
        variables = [name for name in own if observed.frame[name].dtype.kind not in "mM"]
    listed = [variables] if isinstance(variables, str) or not np.iterable(variables) else variables
    names = list(dict.fromkeys(map(observed.find, listed)))
    if not names:
        raise ModelError("There is no predictor whose effect could be found.")
    changes = {name: change for name in names if name not in observed.levels}
    if isinstance(change, Mapping):
        changes = {observed.find(name): size for name, size in change.items()}
    for name in changes.keys() & observed.levels.keys():
        raise OptionError(
            f"{name!r} is a factor, whose levels are compared. Leave it out of change=."
        )
    plans = [
        _levels(model, observed, name)
        if name in observed.levels
        else _number(observed, name, changes.get(name))
        for name in names
    ]
    return [plan for plan in plans if plan.effects]


def _number(observed: Variables, name: str, change: Any) -> Plan:
    column = observed.frame[name]
    if name in observed.groups:
        raise OptionError(
            f"{name!r} is only in a group term, whose effects have a mean of 0, so it has no "
            "average effect. If it is a predictor, write it in the fixed part too."
        )
    if column.dtype.kind in "mM":
        raise OptionError(f"{name!r} is not a numeric predictor or a factor, so it has no effect.")
    x, weights = column.to_numpy(dtype=float, na_value=np.nan), observed.weights
    if np.isnan(x).any():
        x, weights = x[~np.isnan(x)], weights[~np.isnan(x)]
    centred = x - x @ weights / weights.sum()
    sd = math.sqrt((centred * weights) @ centred / max(weights.sum() - 1, 1e-300))
    if change is None or (isinstance(change, str) and change == "slope"):
        low, high = float(x.min()), float(x.max())
        extent = Extent(low, high, sd if low < high else abs(low) or 1.0)
        return Plan(name, [Effect(name, None, name)], extent)
    if isinstance(change, str) and change.lower() == "sd":
        size, label = sd, "+SD"
    elif isinstance(change, numbers.Real) and math.isfinite(change) and change:
        size, label = float(change), f"{change:+g}"
    else:
        raise OptionError(f"change must be 'slope', 'sd' or a number other than 0, not {change!r}.")
    effect = Effect(name, label, f"{name} ({label})", shift=size)
    return Plan(name, [effect], settings=({}, {name: partial(np.add, size)}))


def _levels(model: Model, observed: Variables, name: str) -> Plan:
    levels = observed.levels[name]
    terms = _dummies(model, name, levels)
    omitted = [level for level in levels if level not in terms]
    base = omitted[0] if len(omitted) == 1 else levels[0]
    others = [level for level in levels if level != base]
    effects = [
        Effect(name, plain(level), terms.get(level, f"C({name})[T.{plain(level)}]"), plain(base))
        for level in others
    ]
    return Plan(name, effects, settings=tuple({name: level} for level in (base, *others)))


def _dummies(model: Model, name: str, levels: tuple[Any, ...]) -> dict[Any, str]:
    """The coefficient that sets each level against the reference, where there is one."""
    for source in model.sources:
        reads, columns = getattr(source, "reads", None), set(source.columns)
        for term in source.terms if reads else ():
            if reads and reads[term.columns[0]] == {name}:
                form = "{0}::{2}" if term.name.startswith("i(") else "{1}[T.{2}]"  # pyfixest's
                spelled = {level: form.format(name, term.name, level) for level in levels}
                return {level: text for level, text in spelled.items() if text in columns}
    return {}


def blank_parts(values: Array, observed: Variables, names: Sequence[str]) -> list[str]:
    """Blank the effects (fits, names, ...) of the parts of ready-made products, and say why."""
    behind = left_behind(observed, [(name,) for name in names])
    values[:, [(name,) in behind for name in names]] = np.nan
    return [
        f"{why} So that effect is missing. Write the product in the formula."
        for why in behind.values()
    ]
