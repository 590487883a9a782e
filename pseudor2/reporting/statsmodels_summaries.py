"""statsmodels' two summary classes, with every label kept as text in every format."""

import copy
import html
import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, Self

from statsmodels.iolib import summary, summary2
from statsmodels.iolib.table import SimpleTable
from statsmodels.iolib.tableformatting import fmt_params

from ..tables import Section, Table, safe_text
from ..tables.latex_text import escape
from ..tables.numbers import split_number

_TOKEN = re.compile(r"Pseudor2Text(\d+)X")
_WIDTH = 78


class _Texts(list[str]):
    """Stand-ins for texts, which pass through statsmodels untouched and are escaped afterwards."""

    def hide(self, text: Any) -> Any:
        if not isinstance(text, str) or not text.strip() or split_number(text.strip()):
            return text
        self.append(text.strip())
        return f"Pseudor2Text{len(self) - 1}X"

    def reveal(self, rendered: str, write: Callable[[str], str]) -> str:
        return _TOKEN.sub(lambda token: write(self[int(token[1])]), rendered)


def _latex(text: str) -> str:
    written = escape(text)
    return f"{{{written}}}" if written[0] in "[*" else written  # or \\ would take it as its own


def _field(text: str) -> str:
    text = safe_text(text)
    return '"' + text.replace('"', '""') + '"' if set(text) & set(',"') else text


class FitSummary(summary.Summary):
    """A statsmodels summary whose last tables were added by pseudor2."""

    n_added = 0

    @classmethod
    def of(cls, original: Any, tables: Sequence[Table], notes: Sequence[str]) -> Self:
        """Append tables and notes to a summary, or to nothing if `original` is None."""
        self = cls()
        if original is not None:
            self.tables = list(original.tables)
            notes = [*filter(None, [" ".join((original.extra_txt or "").split())]), *notes]
        width = len(str(self.tables[-1]).splitlines()[-1]) if self.tables else _WIDTH
        self.tables += [_simple(table, width) for table in tables]
        self.n_added, self.extra_txt = len(tables), "\n".join(notes) or None
        return self

    def as_text(self) -> str:
        own, added = self.tables[: -self.n_added], self.tables[-self.n_added :]
        parts = [summary.summary_return(own, "text")] if own else []
        notes = "\n".join(textwrap.fill(n, _WIDTH) for n in (self.extra_txt or "").splitlines())
        return "\n\n".join(filter(None, [*parts, *map(str, added), notes]))

    def as_html(self) -> str:
        return self._render(summary.Summary.as_html, html.escape)

    def as_csv(self) -> str:
        return self._render(summary.Summary.as_csv, _field)

    def as_latex(self) -> str:
        def render(twin: "FitSummary") -> str:  # statsmodels cannot merge tables of other widths
            own, added = twin.tables[: -self.n_added], twin.tables[-self.n_added :]
            parts = [summary.summary_return(own, "latex")] if own else []
            parts += [table.as_latex_tabular() for table in added]
            return "\n\n".join([*parts, *(twin.extra_txt or "").splitlines()])

        return self._render(render, _latex)

    def _render(self, render: Callable[[Any], str], write: Callable[[str], str]) -> str:
        twin, texts = copy.deepcopy(self), _Texts()
        for table in twin.tables:
            table.title = texts.hide(table.title)
            for cell in (cell for row in table for cell in row):
                cell.data = texts.hide(cell.data)
        if twin.extra_txt:
            twin.extra_txt = "\n".join(map(texts.hide, twin.extra_txt.splitlines()))
        return texts.reveal(render(twin), write)


def _simple(table: Table, width: int) -> SimpleTable:
    """A table in the look of statsmodels' coefficients, at least `width` wide."""
    rows = [row for row in table.rows if not isinstance(row, Section)]
    sizes = [max(map(len, cells)) + 2 for cells in zip(table.columns, *rows, strict=True)]
    sizes[0] = max(sizes[0], width - sum(sizes[1:]) - len(sizes) + 1)
    return SimpleTable(
        [list(row[1:]) for row in rows],
        headers=list(table.columns[1:]),
        stubs=[row[0] for row in rows],
        title=table.title or None,
        txt_fmt={**fmt_params, "colwidths": sizes},
    )


class ColumnSummary(summary2.Summary):
    """What `summary_col` returns."""

    @classmethod
    def of(cls, original: Any) -> Self:
        self = cls()
        self.__dict__.update(vars(original))
        return self

    def as_html(self) -> str:
        return self._render(summary2.Summary.as_html, html.escape)

    def as_latex(self, label: str = "") -> str:
        return self._render(lambda twin: summary2.Summary.as_latex(twin, label), _latex)

    def _render(self, render: Callable[[Any], str], write: Callable[[str], str]) -> str:
        twin, texts = copy.copy(self), _Texts()
        twin.tables = [
            table.rename(index=texts.hide, columns=texts.hide).map(texts.hide)
            for table in self.tables
        ]
        twin.title, twin.extra_txt = texts.hide(self.title), list(map(texts.hide, self.extra_txt))
        return texts.reveal(render(twin), write)


def own_summary(result: Any, options: dict[str, Any]) -> Any:
    """The summary that a statsmodels result gives of itself; None for any other model."""
    foreign = type(result).__module__.startswith("statsmodels.")
    if not foreign or not hasattr(result, "summary"):
        return None
    try:
        return result.summary(**options)
    except NotImplementedError:  # as after GLM.fit_regularized
        return None
