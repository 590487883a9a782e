"""The result of `regression_table`: equations side by side, or stacked to fit the page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from ..measures.statistics import Entry, FitStats
from ..tables import Result, Section, Spanner, Table
from ..tables.pages import fits_page
from . import cells, table_makers
from .estimates import Column, Estimate
from .terms import Term

LAYOUTS = ("auto", "wide", "stacked")
_FIRST_COLUMN = "Statistics of a whole model stand in its first column."

Block = Sequence[Mapping[Term, Estimate]]  # the estimates of each printed column


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegressionTable(Result):
    """The result of `regression_table`. `stats` holds each model's `FitStats` by name."""

    columns: tuple[Column, ...]
    terms: Mapping[Term, str]
    measures: Mapping[str, str]
    stats: Mapping[str, FitStats]
    rows: Mapping[str, Mapping[str, Any]]
    show: str
    stars: tuple[float, ...]
    layout: str
    title: str
    descriptions: Sequence[str]
    legend: str
    notes: Sequence[str]
    digits: int

    def to_frame(self) -> pd.DataFrame:
        """One unrounded row for each parameter shown, then for each fit statistic.

        The columns are model, equation, term, kind, estimate, se, statistic, p, lower, upper and
        note. A fit statistic has the kind "measure".
        """
        found = [
            {"model": column.model, **vars(column.estimates[term])}
            for column in self.columns
            for term in self.terms
            if term in column.estimates
        ]
        found += [
            {"model": name, "term": entry.measure, "kind": "measure", **vars(entry)}
            for name, stats in self.stats.items()
            for entry in stats.entries
            if entry.measure in self.measures
        ]
        frame = pd.DataFrame(found, columns=["model", *Estimate.__dataclass_fields__])
        frame["equation"] = pd.Series([row["equation"] for row in found], dtype=object)
        return frame

    def table(self, digits: int | None = None) -> Table:
        digits = self.digits if digits is None else digits
        if self.layout == "stacked":
            return self._stacked(digits)
        wide = self._wide(digits)
        stack = self.layout == "auto" and len(self.columns) > len(self._models)
        return self._stacked(digits) if stack and not fits_page(wide) else wide

    def to_summary_col(self, **options: Any) -> Any:
        """Build this table with statsmodels' ``summary_col``, which takes the `options`."""
        defaults = {"stars": bool(self.stars), "float_format": f"%.{self.digits}f"}
        return table_makers.to_summary_col(self._sheet(), **{**defaults, **options})

    def to_stargazer(self) -> Any:
        """Build this table as a ``Stargazer``, to adjust and render with its own methods."""
        table = table_makers.to_stargazer(self._sheet())
        table.sig_digits, table.confidence_intervals = self.digits, self.show == "interval"
        if len(self.stars) == 3:
            table.significance_levels(list(self.stars))
        return table

    def to_maketables(self, **options: Any) -> Any:
        """Build this table as a maketables ``ETable``, which takes the `options`."""
        number = f":.{self.digits}f"
        defaults: dict[str, Any] = {"coef_fmt": f"b{number}* \n (se{number})"}
        if len(self.stars) == 3:
            defaults["signif_code"] = sorted(self.stars)
        return table_makers.to_maketables(self._sheet(), **{**defaults, **options})

    @property
    def _models(self) -> dict[str, list[Column]]:
        return {name: list(own) for name, own in groupby(self.columns, lambda c: c.model)}

    def _sheet(self) -> table_makers.Sheet:
        footer, notes = list(self._wide_footer(self.digits)), [*self.descriptions, *self.notes]
        return table_makers.Sheet.of(self.columns, self.terms, footer, self.title, notes)

    def _wide(self, digits: int) -> Table:
        """One column for each equation."""
        body: list[Sequence[str] | Section] = []
        if len({column.ratio for column in self.columns}) > 1:
            body += [["Estimate", *(column.scale for column in self.columns)], Section()]
        body += self._term_rows([column.estimates for column in self.columns], digits)
        body += [Section(), *self._wide_footer(digits)]
        notes = [*self.descriptions, self.legend]
        if any(
            entry.equation is None and entry.measure in self.measures
            for name, own in self._models.items()
            if len(own) > 1
            for entry in self._entries(name)
        ):
            notes.append(_FIRST_COLUMN)
        header, spanners = _header({k: [c.heading for c in own] for k, own in self._models.items()})
        return Table(header, body, self.title, notes=[*notes, *self.notes], spanners=spanners)

    def _wide_footer(self, digits: int) -> Iterator[list[str]]:
        for label, values in self.rows.items():
            own = (cells.own(values[c.model], digits) if c.first else "" for c in self.columns)
            yield [label, *own]
        for name, label in self.measures.items():
            yield from cells.measure(label, [self._entry(c, name) for c in self.columns], digits)

    def _stacked(self, digits: int) -> Table:
        """One column for each model, and a block of rows for each equation."""
        models = self._models
        body: list[Sequence[str] | Section] = []
        for title, block in self._blocks():
            if rows := list(self._term_rows([block.get(name, {}) for name in models], digits)):
                body += [Section(title), *rows]
        body.append(Section())
        for label, values in self.rows.items():
            body.append([label, *(cells.own(values[name], digits) for name in models)])
        headings = {
            (c.model, c.equation): c.heading for c in self.columns if c.equation is not None
        }
        entries = [
            [replace(e, equation=headings.get((name, e.equation))) for e in self._entries(name)]
            for name in models
        ]
        body += cells.measures(self.measures, entries, digits)
        header, spanners = _header({name: [own[0].outcome] for name, own in models.items()})
        notes = [*self.descriptions, self.legend, *self.notes]
        return Table(header, body, self.title, notes=notes, spanners=spanners)

    def _blocks(self) -> list[tuple[str, dict[str, dict[Term, Estimate]]]]:
        """Each equation's title, and its estimates by model. Cut-points and scales come last.

        Beside a model of one equation, another model's main equation shares its rows.
        """
        single = any(column.equation is None for column in self.columns)
        blocks: dict[str, dict[str, dict[Term, Estimate]]] = {"": {}}
        last: dict[str, dict[Term, Estimate]] = {}
        for column in self.columns:
            title = "" if column.equation is None or (single and column.main) else column.heading
            for term, estimate in column.estimates.items():
                apart = estimate.equation is None and estimate.kind != "coefficient"
                block = last if apart else blocks.setdefault(title, {})
                block.setdefault(column.model, {})[term] = estimate
        return [*blocks.items(), ("", last)]

    def _term_rows(self, block: Block, digits: int) -> Iterator[list[str]]:
        for term, label in self.terms.items():
            found = [estimates.get(term) for estimates in block]
            if any(found):
                yield [label, *(cells.estimate(e, self.stars, digits) if e else "" for e in found)]
            under = [cells.precision(e, self.show, digits) if e else "" for e in found]
            if any(under):
                yield ["", *under]

    def _entries(self, model: str) -> Sequence[Entry]:
        return self.stats[model].entries if model in self.stats else ()

    def _entry(self, column: Column, measure: str) -> Entry | None:
        for entry in self._entries(column.model):
            placed = column.first if entry.equation is None else entry.equation == column.equation
            if entry.measure == measure and placed:
                return entry
        return None


def _header(headings: Mapping[str, Sequence[str]]) -> tuple[list[str], list[Spanner]]:
    """The models' names over the headings of their columns, or whichever alone says enough."""
    flat = [heading for own in headings.values() for heading in own]
    if len(flat) == len(headings) and len(set(flat)) == 1:
        return ["", *headings], []
    if list(headings) == ["(1)"]:
        return ["", *flat], []
    edges = np.cumsum([1, *map(len, headings.values())]).tolist()
    return ["", *flat], list(map(Spanner, headings, edges, edges[1:]))
