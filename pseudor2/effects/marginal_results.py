"""Marginal effects, with their table, tests and picture."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.coefficients import critical_value, two_sided_p
from ..core.frames import plain
from ..core.model import Model
from ..errors import OptionError, check_level
from ..inference.estimates import Estimates
from ..tables import Result, Table, format_number, format_p, style
from .changes import Effect
from .delta import Linearised
from .forest import curves, forest
from .outcomes import Outcome, event_name
from .panels import Words
from .remarks import spell, variable_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RESERVED = {"variable", "level", "outcome", "estimate", "se", "statistic", "p", "lower", "upper"}
_MOST_COMPARED = 30
_ROW_NOISE = "The errors allow for chance differences between the groups' other variables."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MarginalEffects(Result):
    """Effects from `marginal_effects`: one for each variable or level, group and outcome.

    A *group* is one of `by`, a scenario of `at`, or a pair of both.
    """

    effects: Sequence[Effect]
    groups: Sequence[Mapping[str, Any]]
    outcome: Outcome
    quantities: Linearised
    model: Model
    row_noise: Callable[[], Array] | None
    others: str
    level: float
    notes: tuple[str, ...]
    compared: bool = False

    @property
    def estimate(self) -> Array:
        """The effects, in the order of `to_frame`."""
        return self.quantities.estimate

    @property
    def se(self) -> Array:
        return self.quantities.se

    @property
    def covariance(self) -> Array:
        """That of all the effects, for tests of your own."""
        return self.quantities.covariance

    @property
    def title(self) -> str:
        return f"{self._kind} on {self._subject(Words(None, {}))}"

    def to_frame(self, level: float | None = None) -> pd.DataFrame:
        """variable, level, any groups' columns, outcome, estimate, se, p, lower, upper.

        `level` is a factor's level, a change such as "+1", or None for a slope. A binary
        outcome is called by its name if it is 0 or 1, and otherwise by its event.
        """
        labels = self.outcome.labels
        if self._event == self.outcome.name:
            labels = (self.outcome.name,)
        effects, groups, outcomes = zip(*product(self.effects, self.groups, labels), strict=True)
        (lower, upper), names = self._limits(level), self._group_names
        return pd.DataFrame(
            {
                "variable": [effect.variable for effect in effects],
                "level": pd.Series([effect.level for effect in effects], dtype=object),
                **{_column(name): [group.get(name) for group in groups] for name in names},
                "outcome": outcomes,
                "estimate": self.estimate,
                "se": self.se,
                "p": two_sided_p(self._statistic, self.quantities.df),
                "lower": lower,
                "upper": upper,
            }
        )

    def table(self, digits: int = 3) -> Table:
        frame, (header, labels) = self.to_frame(), self._stub()
        numbers = frame[["estimate", "se", "lower", "upper"]].to_numpy()
        rows = []
        for label, own, statistic, p in zip(
            labels, numbers, self._statistic, frame["p"], strict=True
        ):
            estimate, se, lower, upper = (format_number(n, digits, keep_small=True) for n in own)
            test = format_number(statistic, 2), format_p(p), f"[{lower}, {upper}]" if lower else ""
            rows.append([*label, estimate or "n/a", se, *test])
        letter = "z" if np.isinf(self.quantities.df).all() else "t"
        heads = ["Difference" if self.compared else "Effect", "Std. error", letter, "p"]
        return Table(
            [*header, *heads, f"{100 * self.level:g}% interval"],
            rows,
            title=self.title,
            lead=(f"{self.model.title}. {self.model.describe()[0]}", self.model.describe()[1]),
            notes=(*self._definitions(), *self.notes),
            text_columns=list(range(len(header))),
        )

    def differences(self) -> MarginalEffects:
        """How each effect differs between each pair of groups: the later less the earlier."""
        quantities = self._comparable("differences")
        if len(self.groups) > _MOST_COMPARED:
            raise OptionError(
                f"{len(self.groups)} groups are past the {_MOST_COMPARED} that can be compared in "
                "pairs. Use fewer, or test_equal()."
            )
        earlier, later = np.array(list(combinations(range(len(self.groups)), 2))).T
        groups = [
            {n: b[n] if a.get(n) == b[n] else f"{spell(b[n])} - {spell(a.get(n))}" for n in b}
            for b, a in (
                (self.groups[j], self.groups[i]) for i, j in zip(earlier, later, strict=True)
            )
        ]
        places = self._places
        gaps = quantities.minus(places[:, later].ravel(), places[:, earlier].ravel())
        notes = (*self.notes, _ROW_NOISE) if self.row_noise else self.notes
        return replace(self, groups=groups, quantities=gaps, compared=True, notes=notes)

    def test_equal(self) -> EqualEffects:
        """For each effect, Wald's test that it is the same in all groups."""
        quantities = self._comparable("test_equal")
        tests = [
            quantities.minus(own[1:], own[:1].repeat(len(own) - 1)).all_zero()
            for own in self._places.swapaxes(1, 2).reshape(-1, len(self.groups))
        ]
        cells = self.to_frame().iloc[self._places[:, 0].ravel()][["variable", "level", "outcome"]]
        found = pd.DataFrame(tests, columns=["statistic", "df", "denominator_df", "p"])
        header, labels = replace(self, groups=[{}])._stub()
        title = f"Tests of equal effects across {' and '.join(self._group_names)}"
        return EqualEffects(cells.reset_index(drop=True).join(found), header, labels, title)

    def as_estimates(self, level: float) -> Estimates:
        """The effects as columns of `regression_table`."""
        words, several = Words(None, {}), len(self.outcome.labels) > 1
        cells = list(product(self.effects, self.groups, self.outcome.labels))
        frame = self.to_frame(level)[["estimate", "se", "p", "lower", "upper"]]
        frame = frame.assign(term=[cell[0].term for cell in cells], statistic=self._statistic)
        if len(self.groups) > 1 or self.compared:
            frame["equation"] = [
                f"{self._group(g, words)}: {label}" if several else self._group(g, words)
                for _, g, label in cells
            ]
        elif several:
            frame["equation"] = [label for _, _, label in cells]
        heading = "AME" if self.others == "observed" else f"Effect at the {self.others}s"
        where = f", at {self._group(self.groups[0], words)}" if "equation" not in frame else ""
        return Estimates(
            frame=frame,
            heading="Difference" if self.compared else heading,
            description=f"{self.title}{where if self.groups[0] else ''}.",
            model=self.model,
            notes=[note for note in self.notes if note not in self.model.notes],
        )

    def plot(
        self,
        *,
        level: float | Sequence[float] | None = None,
        labels: Mapping[Any, str] | None = None,
        ax: Any = None,
    ) -> Axes:
        """Draw the effects with their intervals, a panel for each outcome, and return the first.

        Scenarios along a number give curves. `labels` gives the text for variables, levels and
        categories. `ax` is one Axes for all panels, or one for each.
        """
        words, name = Words(labels, variable_labels(self.model)), self.outcome.name
        levels = sorted(np.atleast_1d(self.level if level is None else level).tolist())
        limits = [self._limits(each) for each in reversed(levels)]
        shown = " and ".join(f"{100 * each:g}%" for each in levels)
        kind = "Difference in effect" if self.compared else "Effect"
        axis = style.plain(f"{kind} on {self._subject(words)} ({shown} interval)")
        x, several, rows = self._along(), len(self.outcome.labels) > 1, []
        for effect, group, label in product(self.effects, self.groups, self.outcome.labels):
            series = self._group({k: v for k, v in group.items() if k != x}, words)
            panel = words.category(name, label) if several else ""
            rows.append((_label(effect, words), series, panel, group.get(x)))
        frame = pd.DataFrame(rows, columns=["row", "series", "panel", "x"])
        frame["estimate"] = self.estimate
        if x is None:
            return forest(frame, limits, axis, 0, ax)
        frame["panel"] = [": ".join(filter(None, (row, panel))) for row, _, panel, _ in rows]
        return curves(frame, limits, (style.plain(words.variable(x)), axis), 0, ax)

    @property
    def _kind(self) -> str:
        kind = f"marginal effects at the {self.others}s"
        kind = "average marginal effects" if self.others == "observed" else kind
        return f"Differences between {kind}" if self.compared else kind.capitalize()

    @property
    def _event(self) -> str:
        binary = self.outcome.categorical and len(self.outcome.labels) == 1
        return event_name(self.outcome.name, self.model.categories) if binary else ""

    def _subject(self, words: Words) -> str:
        name = words.variable(self.outcome.name)
        if self._event:
            return f"the probability of {event_name(name, self.model.categories)}"
        return f"the probabilities of {name}" if self.outcome.categorical else f"expected {name}"

    @property
    def _statistic(self) -> Array:
        return self.estimate / np.where(self.se > 0, self.se, np.nan)

    @property
    def _places(self) -> np.ndarray:
        """Each row's position, by effect, group and outcome."""
        return np.arange(len(self.estimate)).reshape(len(self.effects), len(self.groups), -1)

    @property
    def _group_names(self) -> list[str]:
        return list(dict.fromkeys(name for group in self.groups for name in group))

    def _limits(self, level: float | None) -> Array:
        level = self.level if level is None else check_level("level", level)
        return self.estimate + np.outer(
            [-1, 1], critical_value(level, self.quantities.df) * self.se
        )

    def _group(self, group: Mapping[str, Any], words: Words) -> str:
        return ", ".join(words.setting(name, value) for name, value in group.items())

    def _along(self) -> str | None:
        """The numeric column of the groups with the most values, if they would make a curve."""
        frame = pd.DataFrame(list(self.groups)).select_dtypes("number")
        sizes = frame.nunique()
        return str(sizes.idxmax()) if (sizes > 4).any() else None

    def _stub(self) -> tuple[list[str], list[list[str]]]:
        """The headings and the text of a table's first columns, with repeats left blank."""
        words, names = Words(None, variable_labels(self.model)), self._group_names
        outcomes = [[spell(label)] for label in self.outcome.labels]
        several, rows = len(outcomes) > 1, []
        for effect in self.effects:
            lead = [_label(effect, words)]
            for group in self.groups:
                lead += [spell(group.get(name, "")) for name in names]
                for outcome in outcomes if several else [[]]:
                    rows.append(lead + outcome)
                    lead = [""] * len(lead)
                lead = [""]
        return ["", *names, *([self.outcome.name] if several else [])], rows

    def _definitions(self) -> list[str]:
        name = Words(None, variable_labels(self.model)).variable
        sizes = [f"{name(e.variable)} {e.shift:.4g}" for e in self.effects if e.level == "+SD"]
        notes = [f"One SD: {', '.join(sizes)}."] if sizes else []
        if any(effect.level is None for effect in self.effects):
            notes.insert(0, "A number's effect is its slope: the change in the outcome per unit.")
        return notes

    def _comparable(self, method: str) -> Linearised:
        if len(self.groups) < 2 or self.compared:
            raise OptionError(
                f"{method}() compares effects in two or more groups. Give marginal_effects by= or "
                "several scenarios in at=."
            )
        if self.row_noise is None:
            return self.quantities
        if self.others != "observed":
            raise OptionError(
                f"Each group's own {self.others}s differ by chance, which {method}() cannot allow "
                "for. Leave others out, or name the groups in at= to compare them at equal values."
            )
        return self.quantities.with_noise(self.row_noise())


@dataclass(frozen=True, eq=False, repr=False)
class EqualEffects(Result):
    """Tests from `MarginalEffects.test_equal`."""

    frame: pd.DataFrame
    header: Sequence[str]
    labels: Sequence[Sequence[str]]
    title: str

    def to_frame(self) -> pd.DataFrame:
        """variable, level, outcome, statistic, df, denominator_df, p."""
        return self.frame.copy()

    def table(self, digits: int = 3) -> Table:
        rows, is_f = [], bool(np.isfinite(self.frame["denominator_df"]).any())
        for label, row in zip(self.labels, self.frame.itertuples(), strict=True):
            df = f"{row.df:g}, {row.denominator_df:.4g}" if is_f else f"{row.df:g}"
            test = [format_number(row.statistic, digits), df, format_p(row.p)]
            rows.append([*label, *(["n/a", "", ""] if np.isnan(row.p) else test)])
        untested = "n/a: the model makes the effects equal, one is missing, or clusters are few."
        return Table(
            [*self.header, "F" if is_f else "χ²", "df", "p"],
            rows,
            title=self.title,
            notes=[untested] if self.frame["p"].isna().any() else [],
            text_columns=list(range(len(self.header))),
        )


def _column(name: str) -> str:
    return f"{name}_value" if name in _RESERVED else name


def _label(effect: Effect, words: Words) -> str:
    name = words.variable(effect.variable)
    if effect.level is None:
        return name
    if effect.shift:
        return f"{name} ({effect.level})"
    level, base = (
        words.value(v) if isinstance(v, str) else spell(plain(v))
        for v in (effect.level, effect.against)
    )
    return words.own.get(f"{effect.variable} = {level}", f"{name}: {level} vs. {base}")
