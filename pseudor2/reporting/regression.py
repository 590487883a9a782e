"""`regression_table`: coefficients with the fit statistics underneath."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from ..adapters.registry import as_model
from ..core.model import Model
from ..errors import OptionError, check_choice, check_count, check_level, sentence
from ..inference import lineup
from ..inference.estimates import Estimates
from ..inference.lineup import Names, as_list
from ..tables.numbers import MAX_DIGITS
from .estimates import Column, cautions, describe, model_columns, result_columns, statistic_name
from .labels import Labels
from .layouts import LAYOUTS, RegressionTable
from .rows import term_rows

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
    variable_labels: bool = True,
    layout: str = "auto",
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
) -> RegressionTable:
    """Set models side by side, with their fit statistics under their coefficients.

    Parameters
    ----------
    models, names
        One fitted model, a list of them, or a dict by name. Give a scikit-learn classifier as
        ``(classifier, X, y)``. ``(model, new_rows)`` shows the fit to those rows under the
        model's coefficients. Unnamed models are numbered.
    show, level
        What stands under each estimate: "se", "z" (or t), "p", "interval" (at
        `level`) or "none". The default is "se", or "interval" for exponentiated coefficients.
    stars
        True for stars at 0.05, 0.01 and 0.001, or the p-values themselves.
    exponentiate
        Show odds ratios, relative-risk ratios and the like, where a model has them.
    labels
        The text for variables, terms, outcomes, outcome categories and measures.
    variable_labels
        Whether to use the variable labels that came with the data, as from Stata or SPSS.
    layout
        "wide" gives each equation a column. "stacked" gives each model a column, and each
        equation a block of rows. "auto" stacks when the wide table would not fit a page.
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
    check_choice("layout", layout, LAYOUTS)
    thresholds = _thresholds(stars)
    given = lineup.named(models, names)
    results: dict[str, Estimates] = {
        name: each.as_estimates(level)
        for name, each in given.items()
        if hasattr(each, "as_estimates")
    }
    judged, fitted = _models({k: v for k, v in given.items() if k not in results}, base)
    sources = {
        name: as_model(results[name].model, pooled=True) if name in results else fitted[name]
        for name in given
    }
    words = Labels.of(_mapping("labels", labels), sources.values() if variable_labels else ())

    name_base = len({model.base for model in fitted.values()} - {None}) > 1
    columns: list[Column] = []
    for name, model in sources.items():
        if name in results:
            columns += result_columns(name, results[name], model, words)
        else:
            columns += model_columns(
                name, model, level, words, exponentiate=exponentiate, name_base=name_base
            )
    if exponentiate and not any(column.ratio for column in columns):
        titles = " or ".join(dict.fromkeys(model.title.lower() for model in sources.values()))
        raise OptionError(
            f"exp(coefficient) is no ratio in a {titles}. Leave exponentiate out, or fit a logit."
        )
    terms, term_notes = term_rows(columns, words, keep, omit)

    chosen, stats = lineup.measure_all(
        judged, measures, lineup.REPORTED, ddof=ddof, ci=ci, cluster=cluster, draws=draws, rng=rng
    )
    descriptions, doubts = {}, {}
    for name, model in sources.items():
        if name in results:
            descriptions[name] = [describe(model, words), results[name].description]
            doubts[name] = [*cautions(model), *model.notes, *results[name].notes]
        else:
            descriptions[name] = [describe(model, words)]
            doubts[name] = lineup.remarks(stats[name], chosen, cautions(model))
    scales = _scales(columns, fitted) if exponentiate else []
    remarks = [*lineup.interval_notes(stats.values()), *term_notes, *lineup.merge_notes(doubts)]
    return RegressionTable(
        columns=tuple(columns),
        terms=terms,
        measures={m.name: str(words.own.get(m.name, m.label)) for m in chosen},
        stats=stats,
        rows=_own_rows(rows, list(given)),
        show=show,
        stars=thresholds,
        layout=layout,
        title=title,
        descriptions=lineup.merge_notes(descriptions) + scales,
        legend=_legend(sources, columns, show, level, thresholds),
        notes=(*remarks, *as_list(notes or ())),
        digits=digits,
    )


def _models(given: Mapping[str, Any], base: Any) -> tuple[dict[str, Model], dict[str, Model]]:
    """The models on the rows that they are judged on, and as they were fitted."""
    judged = lineup.models_of(given, base=base) if given else {}
    fitted = dict(judged)
    for name, model in given.items():
        if lineup.with_data(model) and len(model) == 2:
            own_base = None if judged[name].base is None else base
            fitted |= lineup.models_of({name: model[0]}, base=own_base)
    return judged, fitted


def _scales(columns: Sequence[Column], models: Mapping[str, Model]) -> list[str]:
    """Say which estimates were exponentiated, and what they are then called."""
    scales: dict[str, list[str]] = {}
    for name, group in groupby(columns, lambda column: column.model):
        own = list(group) if name in models else []
        uniform = len({column.ratio for column in own}) == 1
        scales[name] = [
            f"Estimates{'' if uniform else f' under {c.heading}'} are "
            f"{c.ratio or 'coefficients, not exponentiated'}."
            for c in own
        ]
    kinds = {e.kind for c in columns if c.ratio for e in c.estimates.values()}
    plain = " and ".join(words for kind, words in _ANCILLARY.items() if kind in kinds)
    notes = lineup.merge_notes(scales)
    return [*notes, sentence(f"{plain} are not exponentiated")] if plain else notes


def _legend(
    models: Mapping[str, Model],
    columns: Sequence[Column],
    show: str,
    level: float,
    stars: Sequence[float],
) -> str:
    """Say what stands under and beside the estimates."""
    estimates = [e for c in columns for e in c.estimates.values() if not np.isnan(e.se)]
    letters = sorted({statistic_name(m) for m in models.values() if m.estimates is not None})
    what = {"se": "Standard errors", "z": f"{' or '.join(letters)} values", "p": "p-values"}
    parts = []
    if show == "interval" and estimates:
        parts.append(f"{100 * level:g}% intervals in brackets.")
    elif show != "none" and estimates:
        plain = show == "se" or all(e.tested for e in estimates)
        rest = "" if plain else "; standard errors for parameters that have no test"
        parts.append(f"{what[show]} in parentheses{rest}.")
    if stars and any(e.tested for e in estimates):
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
