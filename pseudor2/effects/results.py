"""Simulated quantities, with their summaries, sentences and pictures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.arrays import Array, Mask
from ..errors import OptionError, check_level
from ..tables import Result, Table, format_number
from . import plots, sentences
from .outcomes import event_name
from .panels import Words
from .remarks import Settings, spell

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Quantities(Result):
    """Quantities of interest: one for each scenario and each reported outcome.

    Attributes
    ----------
    cells : the scenario columns and the outcome, one row a quantity.
    estimate : (quantities,), the values at the fitted parameters.
    draws : (draws, quantities), the simulated values.
    extrapolated : (quantities,), True where a scenario lies outside the range of the data.
    at_limit : (quantities,), True where separation makes a probability exactly 0 or 1. Such a
        quantity has no interval.
    level : the level of the intervals, which are equal-tailed percentiles of the draws.
    """

    kind: str
    cells: pd.DataFrame
    estimate: Array
    draws: Array
    extrapolated: Mask
    at_limit: Mask
    variable_labels: Mapping[str, str]
    level: float
    settings: Settings
    name: str
    categories: tuple[Any, ...]
    lead: tuple[str, ...]
    notes: tuple[str, ...]
    origin: object

    @property
    def event(self) -> str:
        """What the results are the probability of, if the outcome is binary; otherwise empty."""
        labels = set(self.cells["outcome"])
        binary = len(self.categories) == 2 and labels == {self.categories[1]}
        return event_name(self.name, self.categories) if binary else ""

    @property
    def title(self) -> str:
        of = f" of {self.event}" if self.event else ""
        mean = f"probability{of}" if self.categories else f"expected {self.name}"
        share = f"Share of the sample with {self.event}" if self.event else "Share of the sample"
        return {
            "expected": mean[0].upper() + mean[1:],
            "predicted": f"Predicted {self.event or self.name}",
            "whole_sample": share if self.categories else f"Sample mean {self.name}",
            "first_difference": f"Difference in {mean}",
            "risk_ratio": f"Risk ratio{of}" if self.categories else f"Ratio of {mean}",
            "probability": "Probability",
            "quantile": f"Quantile of {self.name}",
            "function": "Function of the draws",
            "parameters": "Simulated parameters",
        }[self.kind]

    def interval(self, level: float | None = None) -> Array:
        """The lower and upper limits: (2, quantities)."""
        tail = (1 - (self.level if level is None else check_level("level", level))) / 2
        # A drawn count or category keeps limits that it can take.
        method: Any = "inverted_cdf" if self.kind == "predicted" else "linear"
        limits = np.quantile(self.draws, [tail, 1 - tail], axis=0, method=method)
        return np.where(self.at_limit, np.nan, limits)

    def to_frame(self, level: float | None = None) -> pd.DataFrame:
        """The scenario columns, then outcome, estimate, mean, sd, lower and upper."""
        lower, upper = self.interval(level)
        summaries = {
            "estimate": self.estimate.copy(),
            "mean": self.draws.mean(axis=0),
            "sd": np.where(self.at_limit, np.nan, self.draws.std(axis=0, ddof=1)),
            "lower": lower,
            "upper": upper,
        }
        return pd.DataFrame({**self.cells, **summaries})

    def table(self, digits: int = 3) -> Table:
        frame, names = self.to_frame(), list(self.cells.columns)
        if self.event or frame["outcome"].eq(self.name).all():
            names.remove("outcome")
        rows = []
        for at, row in enumerate(frame.to_dict("records")):
            estimate, mean, sd, lower, upper = (
                format_number(row[column], digits, keep_small=True) for column in frame.columns[-5:]
            )
            marks = {"†": self.extrapolated[at], "‡": self.at_limit[at]}
            estimate = (estimate or "n/a") + "".join(mark for mark in marks if marks[mark])
            interval = f"[{lower}, {upper}]" if lower else ""
            rows.append([*(spell(row[n]) for n in names), estimate, mean, sd, interval])
        outcome = self.name if self.settings else ""
        header = [outcome if name == "outcome" else name for name in names]
        return Table(
            [*header, "Estimate", "Mean", "SD", f"{100 * self.level:g}% interval"],
            rows,
            title=self.title,
            lead=self.lead,
            notes=[f"† {note}" if note.startswith("Outside") else note for note in self.notes],
            text_columns=[j for j, name in enumerate(names) if frame[name].dtype.kind not in "iuf"],
        )

    def sentence(self, *, level: float | None = None) -> str:
        """Say each result in plain words, one a line."""
        return "\n".join(sentences.sentences(self, self.level if level is None else level))

    def wins(self) -> pd.DataFrame:
        """The share of draws in which each category comes first. A tie is split evenly.

        For the result of `whole_sample`, that is the chance of winning the mock election.
        """
        shares = self._shares("wins")
        first = np.isclose(shares, shares.max(axis=2, keepdims=True), rtol=1e-12, atol=0)
        wins = (first / first.sum(axis=2, keepdims=True)).mean(axis=0)
        rows = np.arange(len(wins)).repeat(wins.shape[1]) * (len(self.cells) // len(wins))
        cells = self.cells.iloc[rows].reset_index(drop=True)
        return cells.assign(outcome=list(self.categories) * len(wins), wins=wins.ravel())

    def plot(
        self,
        x: str | None = None,
        *,
        outcome: Any = None,
        level: float | Sequence[float] | None = None,
        labels: Mapping[Any, str] | None = None,
        ax: Any = None,
    ) -> Axes:
        """Draw curves with interval bands along a scenario column, or else points with bars.

        `x` defaults to the numeric column with the most values. `outcome` keeps one category or a
        list of them. Several levels give nested bands. `labels` gives the text for variables,
        levels and categories. Each outcome gets a panel, and the first is returned; `ax` is one
        Axes for them all, or one for each.
        """
        levels = np.atleast_1d(self.level if level is None else level).tolist()
        return plots.intervals(self, x, outcome, levels, Words(labels, self.variable_labels), ax)

    def plot_density(
        self,
        *,
        outcome: Any = None,
        labels: Mapping[Any, str] | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Overlay the densities of the draws; for drawn counts, their probabilities."""
        return plots.densities(self, outcome, Words(labels, self.variable_labels), ax)

    def plot_ternary(
        self, *, labels: Mapping[Any, str] | None = None, ax: Axes | None = None
    ) -> Axes:
        """Place each draw of three categories' shares in a triangle, a colour for each scenario."""
        if len(self.categories) != 3:
            raise OptionError(f"A ternary plot needs 3 categories, not {len(self.categories)}.")
        return plots.ternary(
            self, self._shares("A ternary plot"), Words(labels, self.variable_labels), ax
        )

    def _shares(self, purpose: str) -> Array:
        """Every category's share: (draws, scenarios, categories)."""
        if not self.categories or self.kind not in ("expected", "whole_sample"):
            raise OptionError(
                f"{purpose} needs the shares of categories, from expected() or whole_sample()."
            )
        shares = self.draws.reshape(len(self.draws), len(self.settings), -1)
        return np.dstack([1 - shares, shares]) if shares.shape[2] == 1 else shares
