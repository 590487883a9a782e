"""Posterior predictive checks."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...core.arrays import CACHE_FLOATS, Array, Indices
from ...core.runner import generator
from ...errors import OptionError, check_choice, check_count, check_level
from ...tables import Result, Table, format_number, style
from ..draws import Draws
from ..hierarchy import Hierarchy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Statistic = str | Callable[..., Any]
Statistics = Statistic | Iterable[Statistic] | Mapping[str, Statistic] | None

_MOST_SHOWN = 100


class Partition:
    """Rows split into parts. Each method maps outcomes (draws, rows) to (draws, parts)."""

    def __init__(self, codes: Indices) -> None:
        self.order, self.sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
        self.starts = self.sizes.cumsum() - self.sizes

    def mean(self, y: Array) -> Array:
        return np.add.reduceat(y[:, self.order], self.starts, axis=1) / self.sizes

    def sd(self, y: Array) -> Array:
        left = y[:, self.order] - self.mean(y).repeat(self.sizes, axis=1)
        squares = np.add.reduceat(left * left, self.starts, axis=1)
        return np.sqrt(squares / np.where(self.sizes > 1, self.sizes - 1, np.nan))

    def min(self, y: Array) -> Array:
        return np.minimum.reduceat(y[:, self.order], self.starts, axis=1)

    def max(self, y: Array) -> Array:
        return np.maximum.reduceat(y[:, self.order], self.starts, axis=1)


_OF_ROWS = ("mean", "sd", "min", "max")
_OF_GROUP_MEANS: dict[str, Callable[[Array], Array]] = {
    "sd_of_group_means": lambda means: means.std(axis=1, ddof=1),
    "groups_with_no_event": lambda means: (means == 0).sum(axis=1),
    "groups_with_only_events": lambda means: (means == 1).sum(axis=1),
}


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(Result):
    """Statistics of the data, beside those of replicated data.

    Attributes
    ----------
    observed, replicated
        By statistic: a number and an array (draws,); by group, (groups,) and (draws, groups).
    groups
        The groups' labels, if the check is by group.
    """

    observed: Mapping[str, Any]
    replicated: Mapping[str, Array]
    groups: pd.Index | None
    description: tuple[str, ...]

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """One row a statistic (and group): observed, the replicates' summary, and two p-values.

        `p_greater_equal` is the share of replicates at or above the observed value, and
        `p_less_equal` the share at or below it. A small value of either shows a misfit.
        """
        tails, frames = 0.5 + np.array([-0.5, 0.5]) * check_level("level", level), []
        for name, observed in self.observed.items():
            values = self.replicated[name].reshape(len(self.replicated[name]), -1)
            tie = 1e-12 * np.abs(observed)
            defined = np.where(np.isnan(values + observed).any(axis=0), np.nan, 1)
            lower, upper = np.quantile(values, tails, axis=0)
            columns = {
                "statistic": name,
                **({} if self.groups is None else {"group": self.groups}),
                "observed": observed,
                "replicated_mean": values.mean(axis=0),
                "lower": lower,
                "upper": upper,
                "p_greater_equal": (values >= observed - tie).mean(axis=0) * defined,
                "p_less_equal": (values <= observed + tie).mean(axis=0) * defined,
            }
            frames.append(pd.DataFrame(columns))
        return pd.concat(frames, ignore_index=True)

    def table(self, digits: int = 3) -> Table:
        frame, rows = self.to_frame(), []
        notes = ["A share near 0 marks a feature of the data that the model does not reproduce."]
        if frame["p_less_equal"].isna().any():
            notes.append("Blank: the statistic is undefined in the data or in some replicates.")
        if len(frame) > _MOST_SHOWN:
            notes.append(f"The {_MOST_SHOWN} most extreme of {len(frame):,}; to_frame() has all.")
            extremity = frame[["p_greater_equal", "p_less_equal"]].min(axis=1)
            frame = frame.loc[extremity.nsmallest(_MOST_SHOWN).index]
        labels = ["Statistic"] if self.groups is None else ["Statistic", "Group"]
        for row in frame.itertuples(index=False):
            observed, mean, lower, upper, *shares = (
                format_number(float(value), digits) for value in row[len(labels) :]
            )
            interval = f"[{lower}, {upper}]" if lower else ""
            rows.append([*map(str, row[: len(labels)]), observed, mean, interval, *shares])
        return Table(
            [*labels, "Observed", "Replicated", "95% interval", "Share ≥", "Share ≤"],
            rows,
            title="Posterior predictive check",
            lead=self.description,
            notes=notes,
            text_columns=range(len(labels)),
        )

    def plot(self, statistic: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Plot one statistic, by default the first: a histogram, or an interval for each group."""
        name = check_choice("statistic", statistic or next(iter(self.observed)), self.observed)
        frame, ax = self.to_frame().query("statistic == @name"), style.axes(ax)
        label = style.plain(name.replace("_", " "))
        if self.groups is None:
            values = self.replicated[name][np.isfinite(self.replicated[name])]
            whole = len(values) and (values == np.rint(values)).all() and np.ptp(values) < 60
            bins: Any = np.arange(values.min() - 0.5, values.max() + 1) if whole else 30
            ax.hist(values, bins=bins, color=style.color(0), alpha=0.6, label="Replicated")
            share = f"Observed (share at or above: {frame['p_greater_equal'].iloc[0]:.3f})"
            ax.axvline(
                self.observed[name], ymax=0.8, color=style.color(1), linewidth=2, label=share
            )
            ax.set(xlabel=label, ylabel="Replications")
            ax.margins(y=0.3)  # room for the legend
        else:
            frame = frame.sort_values("replicated_mean")
            at, blue = np.arange(1, len(frame) + 1), style.color(0)
            ax.vlines(at, frame["lower"], frame["upper"], blue, alpha=0.5, label="Replicated, 95%")
            ax.plot(at, frame["observed"], ".", color=style.color(1), label="Observed")
            ax.set(xlabel="Groups, by their replicated mean", ylabel=label)
            if len(frame) <= 30:
                ax.set_xticks(at, [style.plain(group) for group in frame["group"]], rotation=90)
        ax.legend(frameon=False)
        return ax


@dataclass(frozen=True, eq=False)
class _Scorer:
    """Computes statistics within `parts`, which is all rows unless the check is by group."""

    hierarchy: Hierarchy
    parts: Partition
    groups: Partition | None

    @cached_property
    def rows(self) -> list[Indices]:
        return np.split(self.parts.order, self.parts.starts[1:])

    @cached_property
    def frames(self) -> list[pd.DataFrame]:
        source = self.hierarchy.problem.source
        assert source.frame is not None
        return [source.frame.iloc[source.positions[rows]] for rows in self.rows]

    def __call__(self, name: str, statistic: Statistic, y: Array) -> Array:
        if isinstance(statistic, str):
            if statistic in _OF_ROWS:
                return getattr(self.parts, statistic)(y)
            assert self.groups is not None
            return _OF_GROUP_MEANS[statistic](self.groups.mean(y))[:, None]
        data = [(frame,) for frame in self.frames] if _takes_data(statistic) else None
        parts = list(zip(self.rows, data or [()] * len(self.rows), strict=True))
        values = [[statistic(one[rows], *more) for rows, more in parts] for one in y]
        try:
            return np.array(values, dtype=float).reshape(len(y), len(parts))
        except (TypeError, ValueError) as error:
            raise OptionError(f"The statistic {name!r} must return one number.") from error


def predictive_check(
    hierarchy: Hierarchy,
    posterior: Draws,
    statistics: Statistics,
    by_group: bool,
    groups: Any,
    new_groups: bool,
    draws: int,
    rng: Any,
) -> PredictiveCheck:
    """Replicate the outcome a few draws at a time. See `MultilevelModel.predictive_check`."""
    problem, n, source = hierarchy.problem, len(hierarchy.y), generator(rng)
    draws = min(check_count("draws", draws, 20), len(posterior.params))
    codes: Indices | None
    if groups is None and hierarchy.groupings:
        first = hierarchy.groupings[0]
        groups, codes, labels = first.name, first.codes, first.names
    else:
        groups = hierarchy.fixed_groups if groups is None else groups
        codes, labels = (None, None) if groups is None else problem.source.groups(groups, "groups")
    partition = None if codes is None else Partition(codes)
    chosen = _choose(statistics, len(problem.categories), by_group, partition is not None)
    whole = Partition(np.zeros(n, dtype=np.intp))
    score = _Scorer(hierarchy, partition if partition and by_group else whole, partition)
    observed = {k: score(k, s, hierarchy.y[None].astype(float))[0] for k, s in chosen.items()}
    found: dict[str, list[Array]] = {name: [] for name in chosen}
    picked = np.linspace(0, len(posterior.params) - 1, draws).round().astype(int)
    for some in np.array_split(picked, min(draws, draws * n // CACHE_FLOATS + 1)):
        y = hierarchy.draw(posterior.take(some), source, new_groups=new_groups).astype(float)
        for name, statistic in chosen.items():
            found[name].append(score(name, statistic, y))
    replicated = {name: np.concatenate(parts).astype(float) for name, parts in found.items()}
    if not by_group:
        observed = {name: float(values[0]) for name, values in observed.items()}
        replicated = {name: values[:, 0] for name, values in replicated.items()}
    lead = f"{draws:,} replications of {problem.outcome}"
    if new_groups:
        lead += ", with new group effects"
    if isinstance(groups, str):
        lead += f"; groups: {groups}"
    return PredictiveCheck(observed, replicated, labels if by_group else None, (lead,))


def _choose(
    given: Statistics, n_categories: int, by_group: bool, grouped: bool
) -> dict[str, Statistic]:
    """Name the statistics, and check that each built-in one applies."""
    of_groups = [] if by_group else list(_OF_GROUP_MEANS)[: None if n_categories == 2 else 1]
    if given is None:
        of_rows = _OF_ROWS[:2] if n_categories else _OF_ROWS
        given = [*of_groups[:2]] if grouped else []
        given += ["mean"] if by_group or n_categories == 2 else of_rows
    if not isinstance(given, Mapping):
        several = (
            list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        )
        named: dict[str, Statistic] = {}
        for statistic in several:
            name = getattr(statistic, "__name__", str(statistic)).replace("<lambda>", "statistic")
            named[f"{name}_{len(named) + 1}" if name in named else name] = statistic
        given = named
    names = [statistic for statistic in given.values() if not callable(statistic)]
    for name in names:
        check_choice("statistic for this check", name, [*_OF_ROWS, *of_groups])
    if not given:
        raise OptionError("Give at least one statistic.")
    if not grouped and (by_group or set(names) & set(of_groups)):
        raise OptionError("This model has no groups of its own. Name them, as in groups='school'.")
    return {str(name): statistic for name, statistic in given.items()}


def _takes_data(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return True
    except ValueError:  # a built-in function without a signature
        pass
    return False
