"""The result of `importance`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.model import Model
from ..effects.remarks import variable_labels
from ..errors import OptionError, unknown
from ..measures.registry import Measure
from ..tables import Result, Section, Spanner, Table, format_number
from ..tables.style import axes, color, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Importance(Result):
    """Each term's part in a measure of fit; ``result["x"]`` is one term's row.

    Attributes
    ----------
    level
        That of the intervals, if there are any.
    n_fits, n_orders
        The subsets that were fitted beside the smallest, and the orders of entry if they were
        sampled.
    """

    model: Model
    measure: Measure
    level: float | None
    n_fits: int
    n_orders: int | None
    notes: tuple[str, ...]
    _frame: pd.DataFrame
    _ends: Array

    @property
    def total(self) -> Any:
        """The full model's value; a Series for a measure with a value for each equation."""
        return self._by_equation(self._ends[:, 1])

    @property
    def baseline(self) -> Any:
        """The value with only the controls. The terms share the gain from it to `total`."""
        return self._by_equation(self._ends[:, 0])

    def __getitem__(self, term: str) -> pd.Series | pd.DataFrame:
        if term not in set(self._frame["term"]):
            raise OptionError(unknown("term", term, self._frame["term"].unique()))
        return self._frame.set_index("term").loc[term]

    def to_frame(self) -> pd.DataFrame:
        """One row a term and equation: term, equation, general, share, change, partial.

        `general` is the Shapley value and `share` its part of their sum. `change` is what is lost
        when the term alone is dropped, and `partial` is that as a part of what the other terms
        leave unexplained. Sampled orders add `mc_error`. Intervals add `lower` and `upper` for the
        share, and `general_lower` and `general_upper`.
        """
        return self._frame.copy()

    def table(self, digits: int = 3) -> Table:
        header = ["", "Value", "Share"]
        header += [f"{100 * self.level:g}% interval"] if self.level else []
        header += ["MC error"] if self.n_orders else []
        rows: list[Sequence[str] | Section] = []
        for (equation, part), (baseline, total) in zip(self._parts(), self._ends, strict=True):
            if equation is not None:
                rows.append(Section(self._heading(equation)))
            for row in part.sort_values("general", ascending=False, kind="stable").itertuples():
                cells = [
                    self._label(row.term),
                    format_number(row.general, digits),
                    _percent(row.share),
                ]
                if self.level:
                    cells.append(f"[{_percent(row.lower)}, {_percent(row.upper)}]")
                if self.n_orders:
                    cells.append(format_number(row.mc_error, digits + 1, keep_small=True))
                rows.append(
                    [*cells, *(format_number(v, digits) for v in (row.change, row.partial))]
                )
            ends = {"Without these terms": baseline} if abs(baseline) > 1e-9 else {}
            for name, value in (ends | {"Full model": total}).items():
                rows.append([name, format_number(value, digits), *[""] * len(header)])
        how = f"all orders of entry ({self.n_fits:,} fits)"
        if self.n_orders:
            how = f"{self.n_orders:,} random orders of entry ({self.n_fits:,} fits)"
        verb = "takes off" if self.measure.better == "lower" else "adds to"
        return Table(
            [*header, "Change", "Partial"],
            rows,
            title=f"Importance: {self.measure.label}",
            lead=[self.model.title, *self.model.describe()],
            notes=[
                f"A term's value is what it {verb} the measure, averaged over {how}. Change is "
                "what is lost without it, and Partial is that as a part of what the other terms "
                "leave unexplained.",
                *self._why_no_shares(),
                *self.notes,
            ],
            spanners=[
                Spanner("Shapley", 1, len(header)),
                Spanner("Dropped alone", len(header), len(header) + 2),
            ],
        )

    def plot(self, *, labels: Mapping[str, str] | None = None, ax: Axes | None = None) -> Axes:
        """Draw each term's share as a bar, the largest on top, with any intervals.

        `labels` renames terms. The terms' values are drawn if they have no shares.
        """
        from matplotlib.ticker import PercentFormatter

        parts, shared = self._parts(), self._frame["share"].notna().any()
        column, prefix = ("share", "") if shared else ("general", "general_")
        order = self._frame.groupby("term", sort=False)[column].mean().sort_values().index
        height = 0.8 / len(parts)
        ax = axes(ax, figsize=(6.4, 1.3 + len(order) * (0.2 + 0.14 * len(parts))))
        for i, (equation, part) in enumerate(parts):
            rows = part.set_index("term").loc[order]
            at = np.arange(len(order)) + 0.4 - (i + 0.5) * height
            ax.barh(at, rows[column], height, color=color(i), label=plain(self._heading(equation)))
            if self.level:
                ends = rows[[f"{prefix}lower", f"{prefix}upper"]].replace({-np.inf: -1, np.inf: 2})
                ax.hlines(at, *ends.to_numpy().T, color="0.15")
        names = [(labels or {}).get(term, self._label(term)) for term in order]
        ax.set_yticks(range(len(order)), [*map(plain, names)])
        ax.tick_params(axis="y", length=0)
        ax.axvline(0, color="0.45", linewidth=0.8)
        what = f"{'Share of' if shared else 'Gain in'} {plain(self.measure.label)}"
        ax.set_xlabel(f"{what}, with {100 * self.level:g}% intervals" if self.level else what)
        if shared:
            ax.xaxis.set_major_formatter(PercentFormatter(1))
        if len(parts) > 1:
            ax.legend(frameon=False, ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
        return ax

    def _label(self, term: Any) -> str:
        """The label that the data give the term's variable, or else the term."""
        return variable_labels(self.model).get(variable_of(term), term)

    def _parts(self) -> list[tuple[Any, pd.DataFrame]]:
        size = len(self._frame) // len(self._ends)
        parts = [self._frame.iloc[i : i + size] for i in range(0, len(self._frame), size)]
        return [(part["equation"].iloc[0], part) for part in parts]

    def _heading(self, equation: Any) -> str:
        return "" if equation is None else f"{equation} against {self.model.base}"

    def _by_equation(self, values: Array) -> Any:
        equations = [equation for equation, _ in self._parts()]
        return float(values[0]) if equations == [None] else pd.Series(values, equations)

    def _why_no_shares(self) -> list[str]:
        lost = self._frame["share"].isna() & self._frame["general"].notna()
        return ["There are no shares where the terms together gain nothing."] if lost.any() else []


def variable_of(term: str) -> str:
    """A term without the ``C()`` around its variable."""
    return re.sub(r"^C\(([^,()]+)(,.*)?\)$", r"\1", term)


def _percent(share: float) -> str:
    if np.isinf(share):
        return "∞" if share > 0 else "-∞"
    return "" if np.isnan(share) else f"{format_number(100 * share, 1)}%"
