"""The result of `extreme_bounds`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..errors import ModelError, OptionError, check_count
from ..tables import Result, Section, Spanner, Table, format_number
from . import plots
from .fitter import Status
from .specifications import Specifications
from .tally import Tally
from .wording import verdict

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 20_000_000
_MOST_CORE_SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExtremeBounds(Result):
    """Each focus and core variable's estimates over the model space; ``bounds["x"]`` is one row.

    Attributes
    ----------
    n_regressions, n_possible
        The specifications that were run, and those in the space. One that holds two focus terms
        counts once here, and once in each term's `n_models`.
    n_collinear, n_separated, n_failed
        Those among them that were left out, though a separated one keeps its finite estimates.
    nobs
        The observations used.
    missing
        For each variable with gaps, the `rows` that miss it and those that miss `only` it.
    """

    title: str
    description: tuple[str, ...]
    notes: tuple[str, ...]
    level: float
    n_regressions: int
    n_possible: int
    nobs: float
    missing: pd.DataFrame
    _tally: Tally
    _each: Specifications

    @property
    def n_collinear(self) -> int:
        return int(self._tally.by_status[Status.COLLINEAR])

    @property
    def n_separated(self) -> int:
        return int(self._tally.by_status[Status.SEPARATED])

    @property
    def n_failed(self) -> int:
        return int(self._tally.by_status[Status.FAILED])

    def __getitem__(self, variable: str) -> pd.Series:
        return self.to_frame().set_index("variable").iloc[self._each.place(variable)]

    def to_frame(self) -> pd.DataFrame:
        """One row for each core ("free") and focus variable; a factor has one for each contrast."""
        variables = self._each.variables
        role = np.where(np.arange(len(variables)) < self._each.n_core, "free", "focus")
        frame = pd.DataFrame({"variable": variables, "role": role, **self._tally.statistics()})
        sampled = self.n_regressions < self.n_possible
        return frame.assign(verdict=[verdict(r, self.level, sampled) for r in frame.itertuples()])

    def specifications(self, variable: str | None = None) -> pd.DataFrame:
        """Every specification's estimates, of one variable or of all that are reported.

        The columns are specification, terms, variable, coef, se, lower, upper, vif, loglik,
        weight and status. A variable's weights sum to 1 over its rows whose status is "ok".
        """
        held = self._tally.held.sum(axis=0)
        n_rows = held.sum() if variable is None else held[self._each.place(variable)]
        if n_rows > MOST_ROWS:
            raise OptionError(
                f"The frame would have {n_rows:,} rows, past the limit of {MOST_ROWS:,}. Name "
                "one variable, or read it in pieces with iter_specifications()."
            )
        frame = pd.concat(self.iter_specifications(variable))
        return frame.sort_values("specification", kind="stable", ignore_index=True)

    def iter_specifications(self, variable: str | None = None) -> Iterator[pd.DataFrame]:
        """Yield the rows of `specifications` in pieces, in bounded memory."""
        place = None if variable is None else self._each.place(variable)
        return (self._each.frame(found, place) for found in self._each)

    def influence(self, variable: str | None = None) -> pd.DataFrame:
        """Which controls move a variable's coefficient, by default the first focus variable's.

        Gives its unweighted mean with and without each control, the largest `shift` first.
        """
        return self._each.influence(self._estimated(variable))

    def plot(self, variables: str | Iterable[str] | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw the weighted distributions of the coefficients side by side.

        By default those of all focus variables. `ax` is divided into one panel for each, and
        is returned as the first of them.
        """
        frame = self.to_frame()
        if variables is None:
            shown = frame[(frame["role"] == "focus") & frame["cdf0_generic"].notna()]
            variables = list(shown["variable"]) or [frame["variable"].iloc[-1]]
        names = [variables] if isinstance(variables, str) else list(variables)
        if not 0 < len(names) <= plots.MOST_PANELS:
            raise OptionError(
                f"A plot shows 1 to {plots.MOST_PANELS} variables, not {len(names)}. "
                "Choose some with plot([...])."
            )
        return plots.distributions(self._each, frame.iloc[[*map(self._estimated, names)]], ax)

    def plot_curve(
        self, variable: str | None = None, *, controls: int = 10, ax: Axes | None = None
    ) -> Axes:
        """Draw a specification curve: the sorted estimates with their confidence limits.

        A panel below marks where the `controls` that move the estimate most are present.
        """
        place = self._estimated(variable)
        movers = self._each.influence(place).head(check_count("controls", controls, 0, 60))
        n_used = int(self._tally.statistics()["n_used"][place])
        return plots.curve(self._each, place, n_used, movers, self.level, ax)

    def table(self, digits: int = 3) -> Table:
        frame, rows, notes = self.to_frame(), list[Sequence[str] | Section](), list(self.notes)
        groups = {"focus": "Focus", "free": "Core"}
        if self._each.n_core > _MOST_CORE_SHOWN:
            del groups["free"]
            notes.append(f"The core's {self._each.n_core:,} variables are in to_frame().")
        for role, heading in groups.items():
            part = frame[frame["role"] == role]
            if len(part):
                rows.append(Section(heading))
            for row in part.itertuples():
                se = row.weighted_mean_variance**0.5
                amounts = (row.weighted_mean_coef, se, row.leamer_lower, row.leamer_upper)
                rows.append(
                    [
                        row.variable,
                        f"{row.n_used:,}",
                        *(format_number(value, _decimals(se, digits)) for value in amounts),
                        *(format_number(p, digits) for p in (row.cdf0_normal, row.cdf0_generic)),
                        *map(_percent, (row.share_negative, row.share_significant)),
                        row.verdict,
                    ]
                )
        level = f"{100 * self.level:g}%"
        return Table(
            "|Models|Coef.|SE|Lower|Upper|Normal|Generic|Negative|Signif.|Verdict".split("|"),  # noqa: SIM905
            rows,
            title=self.title,
            lead=self.description,
            notes=[
                "SE is the root of the mean variance. CDF(0) is the probability below zero.",
                f"Robustly: every {level} interval lies on one side of zero. By CDF(0) only: the "
                f"bounds include zero, but {level} of the generic distribution lies on one side.",
                *notes,
            ],
            spanners=[
                Spanner("Weighted", 2, 4),
                Spanner("Leamer's bounds", 4, 6),
                Spanner("CDF(0)", 6, 8),
                Spanner("Share", 8, 10),
            ],
            text_columns=(0, 10),
        )

    def _estimated(self, variable: str | None) -> int:
        each = self._each
        place = each.n_core if variable is None else each.place(variable)
        if not self._tally.statistics()["n_used"][place]:
            raise ModelError(f"{each.variables[place]!r} has no usable estimate. See the notes.")
        return place


def _decimals(se: float, digits: int) -> int:
    """At least enough places to show two digits of the standard error."""
    return int(np.clip(1 - np.floor(np.log10(se)), digits, 17)) if se > 0 else digits


def _percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    if np.isnan(share):
        return ""
    return ">99%" if 0.99 < share < 1 else "<1%" if 0 < share < 0.01 else f"{share:.0%}"
