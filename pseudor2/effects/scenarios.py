"""Read scenarios: values, grids, statistics and levels of the data's own variables."""

import itertools
import math
import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.frames import Labels, as_frame, find_category, is_frame, plain
from ..errors import DataError, OptionError, check_choice, listing, unknown

OTHERS = ("observed", "mean", "median")
MOST_SCENARIOS = 100_000
_QUANTILES = {"min": 0.0, "median": 0.5, "max": 1.0}
_PERCENTILE = re.compile(r"p(\d+(?:\.\d+)?)|(\d+(?:\.\d+)?) ?%")
_STATISTICS = "'mean', 'median', 'mode', 'min', 'max' or a percentile such as 'p25'"


@dataclass(frozen=True)
class Shares:
    """A factor held at a mix of its levels: its dummies take these values."""

    levels: tuple[Any, ...]
    shares: tuple[float, ...]
    label: str


class Shift(str):
    """How a change of every row's own value is reported, such as "+1"."""


@dataclass(frozen=True, eq=False)
class Scenario:
    """One setting of some variables.

    Attributes
    ----------
    values : for each variable that is set, a value, `Shares`, or a function of its observed values.
    shown : the variables that the user named, as they are reported.
    outside : those that lie outside the range of the data.
    at_shares : whether any absorbed factors are held at their shares.
    """

    values: dict[str, Any]
    shown: dict[str, Any]
    outside: tuple[str, ...]
    at_shares: bool = False


@dataclass(frozen=True, eq=False)
class Variables:
    """The model's variables as they were observed.

    Attributes
    ----------
    levels : the levels of those that are factors.
    groups : the variables that only pick group effects, and have no mean.
    exposure : the offset's name, if "exposure" may stand for its exponential.
    labels : the labels of labelled variables' codes, either of which names a level.
    absorbed : factors that a scenario cannot set.
    fitted : all of a fit's rows, where `frame` may hold only some.
    """

    frame: pd.DataFrame
    weights: Array
    levels: Mapping[str, tuple[Any, ...]]
    groups: tuple[str, ...] = ()
    exposure: str | None = None
    labels: Mapping[str, Labels] = field(default_factory=dict)
    absorbed: tuple[str, ...] = ()
    fitted: pd.DataFrame | None = None

    def scenarios(self, at: Any, others: str, common: Any = None) -> list[Scenario]:
        """Expand a dict to its grid. A frame, or a list of dicts, gives its rows in turn."""
        check_choice("others", others, OTHERS)
        if others == "median" and self.absorbed:
            raise OptionError(
                f"{self.absorbed[0]!r} is absorbed, so it cannot be held at one level. Pass "
                f"others='mean', or write C({self.absorbed[0]}) in the formula."
            )
        resolved: dict[Any, tuple[str, Any, Any, bool]] = {}
        scenarios, holdable = [], [] if others == "observed" else list(self.frame.columns)
        for settings in expand(at, common):
            named = {*self.groups, *map(self.find, settings)}
            held = {name: _Held(others) for name in holdable if name not in named}
            values, shown, outside = {}, {}, []
            for name, given in (settings | held).items():
                key = (name, id(given) if isinstance(given, Mapping) else given, type(given))
                if key not in resolved:
                    resolved[key] = self._resolve(name, given)
                variable, value, label, beyond = resolved[key]
                values[variable] = value
                if name in settings:
                    shown[name] = label
                    if beyond:
                        outside.append(name)
            scenarios.append(Scenario(values, shown, tuple(outside), others == "mean"))
        return scenarios

    def span(self, name: str) -> tuple[Any, Any]:
        column = self.frame[self.find(name)]
        low, high = column.min(), column.max()
        return (low, high) if name in self.frame.columns else (np.exp(low), np.exp(high))

    def find(self, name: Any) -> str:
        if name in self.frame.columns:
            return name
        if name == "exposure" and self.exposure:
            return self.exposure
        if name in self.absorbed:
            raise DataError(
                f"{name!r} is absorbed, so it cannot be set. Pick rows with where=, or "
                f"write C({name}) in the formula."
            )
        raise DataError(unknown("variable", name, self.frame.columns))

    def _resolve(self, name: str, given: Any) -> tuple[str, Any, Any, bool]:
        """The variable, its value, how that is reported, and whether the data fall short of it."""
        variable = self.find(name)
        if variable != name:
            if not isinstance(given, numbers.Real) or not 0 < float(given) < np.inf:
                raise DataError(f"exposure must be a number above 0, not {given!r}.")
            return variable, math.log(given), plain(given), False
        if callable(given):
            return name, given, *self._change(name, given)
        if name in self.levels:
            value = self._level(name, given)
            return name, value, value.label if isinstance(value, Shares) else value, False
        value = self._number(name, given)
        low, high = self.span(name)
        beyond = not isinstance(given, str | _Held) or self.frame[name].dtype.kind == "M"
        return name, value, value, beyond and name not in self.groups and not low <= value <= high

    def _change(self, name: str, function: Any) -> tuple[str, bool]:
        """What to call a change of each row's value, and whether it takes most beyond the data."""
        column, label = self.frame[name], getattr(function, "__name__", "")
        changed = pd.Series(changed_values(function, column))
        label = label if label.isidentifier() else ""
        if name in self.levels:
            return label or "changed", False
        outside = changed.notna() & ~changed.between(*self.span(name))
        if not label and column.dtype.kind in "iuf":
            label = _shift_label(column.to_numpy(dtype=float), changed.to_numpy(dtype=float))
        return label or "changed", bool(np.average(outside, weights=self.weights) > 0.5)

    def _number(self, name: str, given: Any) -> Any:
        column = self.frame[name]
        if column.dtype.kind in "mM":
            stamps = column.astype("int64").to_numpy(dtype=float)
            statistic = _statistic(stamps, self.weights, given)
            try:
                value = given if statistic is None else int(statistic)
                return pd.Series([value]).astype(column.dtype).iloc[0]
            except (TypeError, ValueError) as error:
                raise DataError(f"{name!r} holds times, and {given!r} is not one.") from error
        if isinstance(given, numbers.Real) and math.isfinite(given):
            return given
        statistic = _statistic(column.to_numpy(dtype=float), self.weights, given)
        if statistic is None:
            raise DataError(f"{name!r} takes a finite number, {_STATISTICS}; not {given!r}.")
        return statistic

    def _level(self, name: str, given: Any) -> Any:
        levels, column = self.levels[name], self.frame[name]
        if isinstance(given, Mapping):
            return self._mix(name, given)
        if not isinstance(given, _Held) and np.ndim(given) == 0:
            at = find_category(given, levels, self.labels.get(name))
            if at is not None:
                return levels[at]
        word = str(given).strip().lower()
        codes = pd.Index(levels).get_indexer(column)
        if word == "mean":
            shares = np.bincount(codes, self.weights, len(levels)) / self.weights.sum()
            return Shares(levels, tuple(shares), "mean")
        ordered = getattr(column.dtype, "ordered", False) or not isinstance(levels[0], str)
        if word == "mode" or (word == "median" and not ordered):
            return levels[np.bincount(codes, self.weights).argmax()]
        quantile = _quantile_of(word)
        if quantile is None or not ordered:
            raise DataError(unknown(f"level of {name!r}:", given, levels))
        ranked = levels if getattr(column.dtype, "ordered", False) else sorted(levels)
        ranks = pd.Index(ranked).get_indexer(column)
        return ranked[int(_neighbours(ranks, self.weights, quantile)[0])]

    def _mix(self, name: str, given: Mapping[Any, Any]) -> Shares:
        levels = tuple(self._level(name, level) for level in given)
        shares = tuple(given.values())
        numeric = all(
            isinstance(share, numbers.Real) and 0 <= float(share) <= 1 for share in shares
        )
        if not numeric or abs(sum(shares) - 1) > 1e-6:
            raise DataError(f"The shares of {name!r} must add up to 1, not be {listing(shares)}.")
        label = ", ".join(f"{level} {share:g}" for level, share in given.items())
        return Shares(levels, shares, label)


@dataclass(frozen=True)
class _Held:
    """The statistic asked for by `others`, which is never taken for a level of that name."""

    word: str

    def __str__(self) -> str:
        return self.word


def _shift_label(old: Array, new: Array) -> str:
    """A change as "+1" or "×1.1", or nothing if it is neither."""
    old, new = old[~np.isnan(old)], new[~np.isnan(old)]
    at = np.abs(old).argmax()
    step, factor = new[at] - old[at], new[at] / (old[at] or 1)
    if np.allclose(new - old, step, rtol=1e-6, atol=0):
        return Shift(f"{step:+g}")
    return Shift(f"×{factor:g}") if np.allclose(new, factor * old, rtol=1e-9, atol=0) else ""


def changed_values(function: Any, column: pd.Series) -> np.ndarray:
    """Apply the user's function to a variable's observed values."""
    values = np.asarray(function(column.copy()))
    if values.shape not in ((), column.shape) or (pd.isna(values) & column.notna()).any():
        raise DataError(f"The function for {column.name!r} must return one value for each row.")
    return np.broadcast_to(values, column.shape)


def expand(at: Any, common: Any = None) -> list[dict[Any, Any]]:
    """One dict of single values for each scenario, on top of the settings in `common`."""
    if common is not None and not isinstance(common, Mapping):
        raise OptionError(f"at must be a dict such as {{'age': 40}}, not {common!r}.")
    if isinstance(at, pd.Series):
        at = at.to_dict()
    if at is None or isinstance(at, Mapping):
        at = [at or {}]
    elif is_frame(at):
        at = as_frame(at).to_dict("records")
    if not isinstance(at, list | tuple) or not at or not all(isinstance(a, Mapping) for a in at):
        raise OptionError(
            "A scenario must be a dict such as {'age': 40}, a list of them, or a data frame with "
            f"one in each row; not {at!r}."
        )
    grids = [
        {str(name): _listed(name, values) for name, values in {**(common or {}), **part}.items()}
        for part in at
    ]
    size = sum(math.prod(map(len, grid.values())) for grid in grids)
    if size > MOST_SCENARIOS:
        raise OptionError(
            f"That is {size:,} scenarios, past the limit of {MOST_SCENARIOS:,}. Every combination "
            "of a dict's lists is one; to pair the lists instead, pass a data frame."
        )
    return [
        dict(zip(grid, combination, strict=True))
        for grid in grids
        for combination in itertools.product(*grid.values())
    ]


def _listed(name: Any, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not np.iterable(values):
        values = [values]
    values = list(itertools.islice(values, MOST_SCENARIOS + 1))
    nested = any(np.iterable(value) and not isinstance(value, str | Mapping) for value in values)
    if not values or nested:
        raise OptionError(f"Give {name!r} one value, or a flat list of at least one.")
    numbers_only = np.number | np.bool_ | np.ndarray
    return [value.item() if isinstance(value, numbers_only) else value for value in values]


def _statistic(values: Array, weights: Array, given: Any) -> float | None:
    word, seen = str(given).strip().lower(), ~np.isnan(values)  # a pipeline may fill gaps itself
    values, weights = values[seen], weights[seen]
    if word == "mean":
        return float(np.average(values, weights=weights))
    if word == "mode":
        distinct, codes = np.unique(values, return_inverse=True)
        return float(distinct[np.bincount(codes, weights).argmax()])
    quantile = _quantile_of(word)
    if quantile is None:
        return None
    low, high, between = _neighbours(values, weights, quantile)
    return float(low + between * (high - low))


def _quantile_of(word: str) -> float | None:
    match = _PERCENTILE.fullmatch(word)
    percent = float(match[1] or match[2]) if match else np.nan
    return percent / 100 if percent <= 100 else _QUANTILES.get(word)


def _neighbours(values: np.ndarray, weights: Array, quantile: float) -> tuple[Any, Any, float]:
    """The two values around a quantile of the rows counted out, and its place between them."""
    if quantile in (0, 1):
        extreme = values.max() if quantile else values.min()
        return extreme, extreme, 0.0
    order = np.argsort(values)
    reached = np.cumsum(weights[order])
    whole, between = divmod(quantile * (reached[-1] - 1), 1)
    places = np.searchsorted(reached, [whole, whole + 1], side="right")
    low, high = values[order[np.minimum(places, len(values) - 1)]]
    return low, high, float(between)
