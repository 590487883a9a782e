"""Hand finished columns to the table makers: `summary_col`, stargazer and maketables.

Each gets plain stand-ins for the models, so it never meets a class that it cannot read.
"""

import copy
import html
import re
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import pandas as pd

from ..errors import MissingExtraError, ModelError
from ..tables import format_number
from ..tables.latex_text import escape
from .estimates import Column
from .terms import Term

_FIELDS = ["estimate", "se", "statistic", "p", "lower", "upper"]
_NOTE_WIDTH = 80  # stargazer does not wrap its notes
_NUMBERS = re.compile(r"^\(\d+\)(, \(\d+\))*(?=:|$)")


@dataclass(frozen=True, eq=False)
class Sheet:
    """A regression table as the table makers need it.

    Attributes
    ----------
    names, headings : for each column, its model, and its outcome or equation.
    columns : frames of estimate, se, statistic, p, lower and upper, indexed by `terms`.
    footer : the rows under the coefficients, each a label and one formatted cell a column.
    """

    names: Sequence[str]
    headings: Sequence[str]
    terms: Sequence[str]
    columns: Sequence[pd.DataFrame]
    footer: Sequence[Sequence[str]]
    title: str
    notes: Sequence[str]

    @classmethod
    def of(
        cls,
        columns: Sequence[Column],
        terms: Mapping[Term, str],
        footer: Sequence[Sequence[str]],
        title: str,
        notes: Sequence[str],
    ) -> Self:
        """Index each column by its labels, which the table makers need to be unique."""
        seen: Counter[str] = Counter()
        labels = {}
        for term, label in terms.items():
            seen[label] += 1
            labels[term] = label if seen[label] == 1 else f"{label} ({seen[label]})"
        frames = []
        for column in columns:
            own = {labels[t]: column.estimates[t] for t in labels if t in column.estimates}
            if not own:
                raise ModelError(
                    f"Model {column.model} has no coefficient to show, which other table makers "
                    "cannot lay out. Keep one of its terms, or use this table's own formats."
                )
            frame = pd.DataFrame(map(vars, own.values()), index=list(own))
            frame.loc[frame["kind"] != "coefficient", "p"] = np.nan  # cut-points earn no stars
            frames.append(frame[_FIELDS].astype(float))
        names, headings = [c.model for c in columns], [c.heading for c in columns]
        return cls(names, headings, list(labels.values()), frames, footer, title, notes)


class _Number(float):
    """A float that others' format strings cannot turn into "nan" or "-0.000"."""

    def __format__(self, spec: str) -> str:
        text = float.__format__(float(self), spec)
        if np.isnan(self):
            return "n/a"
        if spec.endswith("f") and not text.strip("-0. "):
            return format_number(self, len(text.partition(".")[2]), keep_small=True)
        return text


def _numbers(values: pd.Series) -> pd.Series:
    return pd.Series([_Number(value) for value in values], values.index, dtype=object)


def _library(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        name = module.partition(".")[0]
        raise MissingExtraError(f"This table needs {name}: pip install {name}") from error


def to_summary_col(sheet: Sheet, *, float_format: str = "%.4f", **options: Any) -> Any:
    from statsmodels.iolib.summary2 import summary_col

    from .statsmodels_summaries import ColumnSummary

    class Format(str):
        def __mod__(self, value: Any) -> str:
            plain = float_format % value
            lost = np.isnan(value) or not plain.strip("-0. ")
            return f"{_Number(value):.{len(plain.partition('.')[2])}f}" if lost else plain

    results = [
        SimpleNamespace(
            params=column["estimate"],
            bse=column["se"],
            tvalues=column["statistic"],
            pvalues=column["p"],
            conf_int=lambda alpha, column=column: column[["lower", "upper"]],
            model=SimpleNamespace(endog_names=heading, exog_names=list(column.index)),
        )
        for heading, column in zip(sheet.headings, sheet.columns, strict=True)
    ]
    names = [f"{name} {heading}" for name, heading in zip(sheet.names, sheet.headings, strict=True)]
    options = {"model_names": names, "regressor_order": list(sheet.terms), **options}
    made = summary_col(results, float_format=Format(float_format), **options)
    footer = pd.DataFrame([row[1:] for row in sheet.footer], [row[0] for row in sheet.footer])
    footer = footer.set_axis(made.tables[0].columns, axis=1) if len(footer) else None
    made.tables[0] = pd.concat([made.tables[0], footer])  # info_dict would sort these rows
    made.title = sheet.title or None
    made.extra_txt += sheet.notes
    return ColumnSummary.of(made)


def to_stargazer(sheet: Sheet) -> Any:
    stargazer = _library("stargazer.stargazer")

    class Text(stargazer.Label):  # type: ignore[name-defined]
        """A label in both languages, which stargazer may join to its markup."""

        def __add__(self, other: str) -> str:
            return str(self) + other

        def __radd__(self, other: str) -> str:
            return other + str(self)

    @cache
    def text(words: str) -> Text:
        return Text({None: words, "html": html.escape(words), "LaTeX": f"{{{escape(words)}}}"})

    _library("stargazer.translators").register_class(_Extracted, dict)
    table = stargazer.Stargazer(
        [
            _Extracted(
                dependent_variable=text(heading),
                cov_names=list(column.index),
                cov_values=_numbers(column["estimate"]),
                cov_std_err=_numbers(column["se"]),
                p_values=column["p"].fillna(1.0),  # NaN would earn three stars
                conf_int_low_values=_numbers(column["lower"]),
                conf_int_high_values=_numbers(column["upper"]),
                resid_std_err=None,
                f_statistic=None,
            )
            for heading, column in zip(sheet.headings, sheet.columns, strict=True)
        ]
    )
    table.covariate_order(list(sheet.terms))
    table.rename_covariates(text)
    models = pd.Series(sheet.names).value_counts(sort=False)
    table.custom_columns([text(name) for name in models.index], models.tolist())
    table.show_model_numbers(False)
    if len(set(sheet.headings)) > 1:
        table.add_line("", [text(heading) for heading in sheet.headings], "hb")
    for label, *cells in sheet.footer:
        table.add_line(text(label), [text(cell) for cell in cells], "fb")
    lines = (line for note in sheet.notes for line in textwrap.wrap(note, _NOTE_WIDTH))
    table.custom_notes = [text(line) for line in lines]
    if sheet.title:
        table.title(text(sheet.title))
    return table


class _Extracted(dict[str, Any]):
    """What stargazer would extract from a model."""


def to_maketables(sheet: Sheet, **options: Any) -> Any:
    class ETable(_library("maketables").ETable):  # type: ignore[misc]
        """maketables escapes text for HTML and Typst, but not for LaTeX."""

        def _output_tex(self, *arguments: Any, **more: Any) -> str:
            twin = copy.copy(self)
            twin.df = self.df.rename(index=_latex, columns=_latex).map(_latex_cell)
            twin.notes, twin.caption = _latex(self.notes), _latex(self.caption)
            return super(ETable, twin)._output_tex(*arguments, **more)

    keys = {f"row {place}": row for place, row in enumerate(sheet.footer)}
    models = [
        SimpleNamespace(
            __maketables_coef_table__=pd.DataFrame(
                {
                    "b": _numbers(column["estimate"]),
                    "se": _numbers(column["se"]),
                    "t": column["statistic"],
                    "p": column["p"],
                    "ci95l": _numbers(column["lower"]),
                    "ci95u": _numbers(column["upper"]),
                }
            ),
            __maketables_depvar__=heading,
            __maketables_stat__={key: row[place + 1] for key, row in keys.items()}.get,
        )
        for place, (heading, column) in enumerate(zip(sheet.headings, sheet.columns, strict=True))
    ]
    labels = [row[0] or " " * (place + 1) for place, row in enumerate(sheet.footer)]
    defaults: dict[str, Any] = {
        "model_stats": list(keys),
        "model_stats_labels": dict(zip(keys, labels, strict=True)),
        "model_heads": [_in_words(name) for name in sheet.names],
        "head_order": "hd",
        "cat_template": "",
        "caption": sheet.title or None,
    }
    if not {"keep", "drop", "order"} & set(options):
        defaults |= {"order": list(sheet.terms), "exact_match": True}
    table = ETable(models, **{**defaults, **options})
    table.notes = " ".join([table.notes, *map(_in_words, sheet.notes)])
    return table


def _in_words(text: str) -> str:
    """Rename leading model numbers, since maketables numbers the columns in the same way."""
    return _NUMBERS.sub(lambda found: re.sub(r"\((\d+)\)", r"Model \1", found[0]), text)


def _latex(text: Any) -> Any:
    return "\n".join(map(escape, text.split("\n"))) if isinstance(text, str) else text


def _latex_cell(cell: Any) -> Any:
    """Escape words, and leave numbers with their stars to maketables."""
    return _latex(cell) if isinstance(cell, str) and cell.strip("0123456789-.,*()[] \n") else cell
