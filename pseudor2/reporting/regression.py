"""`regression_table`: coefficients with the fit statistics underneath."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from ..adapters import table_makers
from ..core.model import Record
from ..errors import OptionError, check_choice, check_count, check_level, sentence
from ..inference import lineup
from ..inference.lineup import Names, as_list
from ..measures.statistics import Entry, FitStats, format_interval, format_measure
from ..tables import Result, Section, Spanner, Table, format_number, format_p
from ..tables.numbers import MAX_DIGITS
from .estimates import OMITTED, Column, Estimate, cautions, columns_of, describe
from .hooks import to_sheet
from .rows import term_rows
from .terms import Term

SHOWN = ("se", "z", "p", "interval", "none")
_STARS = (0.05, 0.01, 0.001)
_ANCILLARY = {"cut": "cut-points", "scale": "scale parameters"}


def regression_table(
    models: Any,
    *,
    names: Names = None,
    show: str | None = None,
    level: float = 0.95,
    stars: bool | Sequence[float] = False,
    exponentiate: bool = False,
    labels: Mapping[Any, str] | None = None,
    keep: Names = None,
    omit: Names = None,
    measures: Names = None,
    rows: Mapping[str, Sequence[Any]] | None = None,
    base: Any = None,
    ddof: int = 0,
    ci: float | None = None,
    cluster: Any = None,
    draws: int | None = None,
    rng: Any = None,
    title: str = "",
    notes: Names = None,
    digits: int = 3,
) -> "RegressionTable":
    """Set models side by side, with their fit statistics under their coefficients.

    Parameters
    ----------
    models, names
        One fitted model, a list of them, or a dict by name. Give a scikit-learn classifier as
        ``(classifier, X, y)``. Unnamed models are numbered.
    show, level
        What stands under each estimate: "se", "z" (t in linear models), "p", "interval" (at
        `level`) or "none". The default is "se", or "interval" for exponentiated coefficients.
    stars
        True for stars at 0.05, 0.01 and 0.001, or the p-values themselves.
    exponentiate
        Show odds ratios, relative-risk ratios and the like, where a model has them.
    labels
        The text for variables, terms, outcomes, outcome categories and measures.
    keep, omit
        The terms or variables to show, in this order, or to leave out. "cut" names all cut-points.
    measures
        The fit rows, by name, or "all". By default each model shows its leading ones.
    rows
        Further rows, each with one value a model: ``{"Controls": ["No", "Yes"]}``.
    base, ddof, ci, cluster, draws, rng
        As in `fitstat`. They do not change the models' own standard errors.
    title, notes, digits
        The caption, further notes, and the number of decimals.

    Examples
    --------
    >>> import pseudor2 as pr, statsmodels.api as sm
    >>> data = sm.datasets.spector.load_pandas().data
    >>> regression_table(pr.fit("GRADE ~ GPA", data), measures="mcfadden", omit="Intercept")
    --------------------
                   (1)
    --------------------
    GPA           2.840
                 (1.127)
    --------------------
    McFadden R²   0.213
    --------------------
    Binary logit of GRADE.
    Standard errors in parentheses.
    Estimated but not shown: Intercept.
    """
    show = "z" if show == "t" else show or ("interval" if exponentiate else "se")
    check_choice("show", show, SHOWN)
    check_level("level", level)
    check_count("digits", digits, 0, MAX_DIGITS)
    thresholds, labels = _thresholds(stars), _mapping("labels", labels)
    records = lineup.records_of(models, names, base)
    columns = [
        column
        for name, record in records.items()
        for column in columns_of(name, record, level, exponentiate, labels)
    ]
    if exponentiate and not any(column.ratio for column in columns):
        titles = " or ".join(dict.fromkeys(record.title.lower() for record in records.values()))
        raise OptionError(
            f"exp(coefficient) is no ratio in a {titles}. Leave exponentiate out, or fit a logit."
        )
    terms, term_notes = term_rows(columns, labels, keep, omit)

    chosen, stats = lineup.measure_all(
        records, measures, lineup.REPORTED, ddof=ddof, ci=ci, cluster=cluster, draws=draws, rng=rng
    )
    doubts = {k: lineup.remarks(stats[k], chosen, cautions(r)) for k, r in records.items()}
    descriptions = lineup.merge_notes({k: [describe(r, labels)] for k, r in records.items()})
    remarks = [*lineup.interval_notes(stats.values()), *term_notes, *lineup.merge_notes(doubts)]
    if len(columns) > len(records) and not all(measure.per_equation for measure in chosen):
        remarks.insert(0, "Statistics of a whole model stand in its first column.")
    return RegressionTable(
        columns=tuple(columns),
        terms=terms,
        measures={m.name: str(labels.get(m.name, m.label)) for m in chosen},
        stats=stats,
        rows=_own_rows(rows, list(records)),
        show=show,
        stars=thresholds,
        title=title,
        descriptions=descriptions + (_scales(columns) if exponentiate else []),
        legend=_legend(records, columns, show, level, thresholds),
        notes=(*remarks, *as_list(notes or ())),
        digits=digits,
    )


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
        body: list[Sequence[str] | Section]
        body = [*self._term_rows(digits), Section(), *self.fit_rows(digits)]
        if len({column.ratio for column in self.columns}) > 1:
            scales = [(column.ratio or "coefficients")[:-1] for column in self.columns]
            body = [["Estimate", *scales], Section(), *body]
        headings, spanners = self._header()
        notes = [*self.descriptions, self.legend, *self.notes]
        return Table(["", *headings], body, self.title, notes=notes, spanners=spanners)

    def to_summary_col(self, **options: Any) -> Any:
        """Build this table with statsmodels' ``summary_col``, which takes the `options`."""
        defaults = {"stars": bool(self.stars), "float_format": f"%.{self.digits}f"}
        return table_makers.to_summary_col(to_sheet(self), **{**defaults, **options})

    def to_stargazer(self) -> Any:
        """Build this table as a ``Stargazer``, to adjust and render with its own methods."""
        table = table_makers.to_stargazer(to_sheet(self))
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
        return table_makers.to_maketables(to_sheet(self), **{**defaults, **options})

    def fit_rows(self, digits: int) -> Iterator[list[str]]:
        """The rows under the coefficients, as a label and one cell a column."""
        for label, values in self.rows.items():
            cells = (_own_cell(values[c.model], digits) if c.first else "" for c in self.columns)
            yield [label, *cells]
        for name, label in self.measures.items():
            entries = [self._entry(column, name) for column in self.columns]
            yield [label, *(format_measure(name, e.estimate, digits) if e else "" for e in entries)]
            ranges = [format_interval(e.lower, e.upper, digits) if e else "" for e in entries]
            if any(ranges):
                yield ["", *ranges]

    def _entry(self, column: Column, measure: str) -> Entry | None:
        for entry in self.stats[column.model].entries:
            placed = column.first if entry.equation is None else entry.equation == column.equation
            if entry.measure == measure and placed:
                return entry
        return None

    def _header(self) -> tuple[list[str], list[Spanner]]:
        headings = [column.heading for column in self.columns]
        if len(self.columns) == len(self.stats) and len(set(headings)) == 1:
            return list(self.stats), []
        if list(self.stats) == ["(1)"]:
            return headings, []
        spanners, start = [], 1
        for name, group in groupby(self.columns, lambda column: column.model):
            spanners.append(Spanner(name, start, start := start + len(list(group))))
        return headings, spanners

    def _term_rows(self, digits: int) -> Iterator[list[str]]:
        for term, label in self.terms.items():
            found = [column.estimates.get(term) for column in self.columns]
            yield [label, *(self._estimate(e, digits) if e else "" for e in found)]
            under = [self._precision(e, digits) if e else "" for e in found]
            if any(under):
                yield ["", *under]

    def _estimate(self, e: Estimate, digits: int) -> str:
        if np.isnan(e.estimate):
            return "omitted" if e.note == OMITTED else "n/a"
        stars = sum(e.p < threshold for threshold in self.stars) * (e.kind == "coefficient")
        return format_number(e.estimate, digits, keep_small=True) + "*" * stars

    def _precision(self, e: Estimate, digits: int) -> str:
        if self.show == "interval":
            limits = [format_number(limit, digits, keep_small=True) for limit in (e.lower, e.upper)]
            return f"[{', '.join(limits)}]" if all(limits) else ""
        if self.show == "se" or (self.show != "none" and not _tested(e)):
            text = format_number(e.se, digits, keep_small=True)
        else:
            texts = {"z": format_number(e.statistic, min(digits, 2)), "p": format_p(e.p, digits)}
            text = texts.get(self.show, "")
        return text and f"({text})"


def _tested(e: Estimate) -> bool:
    """Whether a test against zero is at hand, and means something."""
    return e.kind == "coefficient" and not np.isnan(e.p)


def _scales(columns: Sequence[Column]) -> list[str]:
    """Say which estimates were exponentiated, and what they are then called."""
    scales: dict[str, list[str]] = {}
    for name, group in groupby(columns, lambda column: column.model):
        own = list(group)
        uniform = len({column.ratio for column in own}) == 1
        scales[name] = [
            f"Estimates{'' if uniform else f' under {c.heading}'} are "
            f"{c.ratio or 'coefficients, not exponentiated'}."
            for c in own
        ]
    kinds = {e.kind for c in columns if c.ratio for e in c.estimates.values()}
    plain = " and ".join(words for kind, words in _ANCILLARY.items() if kind in kinds)
    return lineup.merge_notes(scales) + [sentence(f"{plain} are not exponentiated")] * bool(plain)


def _legend(
    records: Mapping[str, Record],
    columns: Sequence[Column],
    show: str,
    level: float,
    stars: Sequence[float],
) -> str:
    """Say what stands under and beside the estimates."""
    estimates = [e for c in columns for e in c.estimates.values() if not np.isnan(e.se)]
    letters = sorted({"t" if r.family.name == "linear" else "z" for r in records.values()})
    what = {"se": "Standard errors", "z": f"{' or '.join(letters)} values", "p": "p-values"}
    parts = []
    if show == "interval" and estimates:
        parts.append(f"{100 * level:g}% intervals in brackets.")
    elif show != "none" and estimates:
        plain = show == "se" or all(map(_tested, estimates))
        rest = "" if plain else "; standard errors for parameters that have no test"
        parts.append(f"{what[show]} in parentheses{rest}.")
    if stars and any(map(_tested, estimates)):
        parts.append(", ".join(f"{'*' * i} p < {p:g}" for i, p in enumerate(stars, 1)) + ".")
    return " ".join(parts)


def _thresholds(stars: Any) -> tuple[float, ...]:
    if stars is None or isinstance(stars, bool):
        return _STARS if stars else ()
    levels = {check_level("Each p-value of stars", p) for p in as_list(stars)}
    return tuple(sorted(levels, reverse=True))


def _mapping(what: str, given: Any) -> dict[Any, Any]:
    if given is not None and not isinstance(given, Mapping | pd.Series):
        raise OptionError(f"{what} must be a dict, not a {type(given).__name__}.")
    return {} if given is None else dict(given)


def _own_rows(rows: Any, names: Sequence[str]) -> dict[str, dict[str, Any]]:
    found = {str(label): as_list(values) for label, values in _mapping("rows", rows).items()}
    for label, values in found.items():
        if len(values) != len(names):
            raise OptionError(
                f"The row {label!r} has {len(values)} values. Give one for each of the "
                f"{len(names)} models."
            )
    return {label: dict(zip(names, values, strict=True)) for label, values in found.items()}


def _own_cell(value: Any, digits: int) -> str:
    if isinstance(value, bool | np.bool_):
        return "Yes" if value else "No"
    numeric = value is None or value is pd.NA or isinstance(value, int | float | np.number)
    return format_number(value, digits) if numeric else str(value)
