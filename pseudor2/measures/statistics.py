"""The result of `fitstat`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..errors import ModelError, OptionError, sentence, unknown
from ..tables import Result, Section, Table, format_number, format_p
from .pairwise import Pairwise
from .registry import GROUPS, MEASURES, SYNONYMS, Measure

_WHOLE = ("nobs", "n_groups", "n_params", "lr_df", "deviance_df", "design_df", "n_replicates")


class UnknownMeasureError(OptionError, KeyError, AttributeError):
    """A result was asked for a measure that it does not hold."""

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True)
class Entry:
    """One value of one measure. `equation` is a multinomial category, or else None."""

    measure: str
    equation: Any
    estimate: float
    lower: float = np.nan
    upper: float = np.nan
    note: str = ""


def format_measure(name: str, value: float, digits: int = 3) -> str:
    """A measure's value as tables show it: counts whole, p-values bounded, NaN as "n/a"."""
    if np.isnan(value):
        return "n/a"
    if name in _WHOLE and abs(value - round(value)) < 1e-6:
        return f"{round(value):,}"
    return format_p(value, digits) if name.endswith("_p") else format_number(value, digits)


def format_interval(lower: float, upper: float, digits: int = 3) -> str:
    if np.isnan(lower) or np.isnan(upper):
        return ""
    return f"[{format_number(lower, digits)}, {format_number(upper, digits)}]"


@dataclass(frozen=True, eq=False, repr=False)
class FitStats(Result, Mapping[str, Any]):
    """Fit statistics by name: ``stats["mcfadden"]`` or ``stats.mcfadden``.

    A value is a float, or for a multinomial model's per-equation measures a Series indexed by
    category. An undefined value is NaN, and `reason` says why.

    Attributes
    ----------
    title, description, notes
        The model, its outcome and rows, and anything that its reader should know.
    base, categories
        The base of a multinomial model's equations, and the outcome's categories.
    level
        The confidence level of the intervals, if any were asked for.
    """

    entries: tuple[Entry, ...]
    labels: Mapping[str, tuple[str, str]]
    title: str
    description: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    categories: tuple[Any, ...] = ()
    base: Any = None
    level: float | None = None
    _pairwise: Array | None = None

    __eq__, __hash__ = object.__eq__, object.__hash__  # a Mapping's would trip over Series and NaN

    def __getitem__(self, name: str) -> Any:
        return self._field(name, "estimate")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in self.__dataclass_fields__:
            raise AttributeError(name)
        return self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.labels]

    def reason(self, name: str) -> str:
        """Why a measure is NaN; empty if it is not."""
        return next((e.note for e in self._entries(name) if np.isnan(e.estimate)), "")

    def interval(self, name: str) -> tuple[Any, Any]:
        """The lower and upper limits of a measure, from ``fitstat(..., ci=0.95)``."""
        return self._field(name, "lower"), self._field(name, "upper")

    def pairwise(self) -> Pairwise:
        """A multinomial model's McKelvey-Zavoina R² for every pair of categories."""
        if self._pairwise is None:
            raise ModelError("Pairwise values need a multinomial model and its mckelvey_zavoina.")
        labels = list(self.categories)
        return Pairwise(self._pairwise, index=labels, columns=labels, copy=True)

    def to_dict(self) -> dict[str, Any]:
        """Plain floats by name; a per-equation measure gives a dict by category."""
        return {k: v.to_dict() if isinstance(v, pd.Series) else v for k, v in self.items()}

    def to_frame(self) -> pd.DataFrame:
        """One row a value: measure, equation, estimate, lower, upper, note."""
        frame = pd.DataFrame(map(vars, self.entries), columns=list(Entry.__dataclass_fields__))
        frame["equation"] = pd.Series([entry.equation for entry in self.entries], dtype=object)
        return frame

    def table(self, digits: int = 3) -> Table:
        ranged = any(not np.isnan(entry.lower) for entry in self.entries)
        rows: list[Sequence[str] | Section] = []
        reasons: dict[str, list[str]] = {}
        runs = [heading for heading, _ in groupby(heading for _, heading in self.labels.values())]
        headed = len(runs) == len(set(runs))  # a user's own order may mix the groups
        group = None
        for name, (label, heading) in self.labels.items():
            entries = self._entries(name)
            for entry in entries:
                if entry.note and label not in reasons.setdefault(entry.note, []):
                    reasons[entry.note].append(label)
            if all(np.isnan(entry.estimate) for entry in entries) and heading != "latent":
                continue
            if headed and heading != group:
                rows.append(Section(GROUPS[group := heading]))
            if entries[0].equation is not None:
                rows.append([label, "", ""][: 2 + ranged])
            for entry in entries:
                cells = [
                    label if entry.equation is None else f"  {entry.equation} against {self.base}",
                    format_measure(name, entry.estimate, digits),
                    format_interval(entry.lower, entry.upper, digits),
                ]
                rows.append(cells[: 2 + ranged])
        remarks = [
            f"{'; '.join(labels)}: {'see above' if sentence(why) in self.notes else why}."
            for why, labels in reasons.items()
        ]
        return Table(
            ["Measure", "Value", f"{100 * (self.level or 0.95):g}% interval"][: 2 + ranged],
            rows,
            title=self.title,
            lead=self.description,
            notes=[*self.notes, *remarks],
        )

    def _entries(self, name: str) -> list[Entry]:
        name = name if name in self.labels else SYNONYMS.get(name, name)
        if name in self.labels:
            return [entry for entry in self.entries if entry.measure == name]
        if name in MEASURES:
            raise UnknownMeasureError(
                f"This result does not hold {name!r}, which is defined for "
                f"{', '.join(MEASURES[name].families)} models. Ask for it with measures=."
            )
        raise UnknownMeasureError(unknown("measure", name, self.labels))

    def _field(self, name: str, field: str) -> Any:
        entries = self._entries(name)
        values = [getattr(entry, field) for entry in entries]
        if entries[0].equation is None:
            return values[0]
        return pd.Series(values, index=[entry.equation for entry in entries], name=name)


def labels_of(measures: Sequence[Measure]) -> dict[str, tuple[str, str]]:
    return {measure.name: (measure.label, measure.group) for measure in measures}
