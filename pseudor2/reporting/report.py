"""`report`: everything about a model, or about several, as one document."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ..checks import check
from ..core.model import Model
from ..core.runner import progress_bar, root_seed
from ..effects import marginal_effects
from ..errors import OptionError, Pseudor2Error, check_choice, check_count, check_level
from ..explanation import importance
from ..inference.bootstrap import MOST_DRAWS
from ..inference.fitstat import fitstat
from ..inference.lineup import Names, as_list, models_of, named, with_data
from ..measures.registry import select_measures
from ..tables import Table, document, write_file
from ..tables.document import Bullets, Heading, Part, Picture
from ..tables.numbers import MAX_DIGITS
from . import report_words as words
from .comparison import compare
from .regression import regression_table

SECTIONS = {
    "coefficients": "Coefficients",
    "fit": "How well does it fit?",
    "checks": "Is the model wrong?",
    "effects": "How large are the effects?",
    "importance": "Which predictors matter most?",
}
_SELDOM = {"aldrich_nelson", "ugba_gertheiss", "count_adj", "aic_per_obs", "bic_deviance"}
_SELDOM |= {"bic_prime", "estrella", "estrella_adj", "dic_pv", "icc_unadjusted"}
_EXACT_TERMS = 8  # with more terms, importance samples its orders
_MOST_DRAWN = 60  # a figure of more rows could not be read


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """A document from `report`. It prints as text, and shows in full in a notebook.

    Attributes
    ----------
    summary
        The sentences that it opens with.
    results
        For each model's name, its results by section: "fit", "checks", "effects", "importance".
    """

    title: str
    summary: tuple[str, ...]
    results: Mapping[str, Mapping[str, Any]]
    _parts: tuple[Part, ...] = field(default=())

    def to_frame(self) -> pd.DataFrame:
        """The unrounded numbers of all its results, under the columns `model` and `section`."""
        frames = {
            (name, section): result.to_frame()
            for name, own in self.results.items()
            for section, result in own.items()
        }
        if not frames:
            return pd.DataFrame(columns=["model", "section"])
        return (
            pd.concat(frames, names=["model", "section"]).reset_index([0, 1]).reset_index(drop=True)
        )

    def reworded(self, reword: Callable[[str], str]) -> "Report":
        """Apply a function to each paragraph, list item and note."""

        def changed(part: Part) -> Part:
            if isinstance(part, str):
                return reword(part)
            if isinstance(part, Bullets):
                return Bullets([*map(reword, part.items)])
            return part.reworded(reword) if isinstance(part, Table) else part

        return replace(self, _parts=tuple(map(changed, self._parts)))

    def to_html(self) -> str:
        """Render as one page that needs no other file."""
        return document.to_page(self._parts, self.title)

    def to_text(self) -> str:
        """Render as plain text, without the figures."""
        return document.to_text(self._parts)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .html, .docx or .txt file, as the suffix says."""
        render = {
            ".html": self.to_html,
            ".docx": partial(document.to_docx, self._parts),
            ".txt": self.to_text,
        }
        suffix = Path(path).suffix.lower()
        if suffix not in render:
            raise OptionError(
                f"A report is saved as .html, .docx or .txt, not as {os.fspath(path)!r}."
            )
        write_file(path, render[suffix]())  # type: ignore[operator]

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return document.to_html(self._parts)


def report(
    models: Any,
    X: Any = None,
    y: Any = None,
    *,
    names: Names = None,
    title: str | None = None,
    sections: str | Iterable[str] | None = None,
    measures: Names = None,
    level: float = 0.95,
    exponentiate: bool = False,
    digits: int = 3,
    draws: int = 400,
    rng: Any = 0,
    progress: bool | None = None,
) -> Report:
    """Report a model: its coefficients, fit, checks, effects, importance and methods.

    A section that a model cannot offer says why, and the others still appear.

    Parameters
    ----------
    models
        A fitted model, or a list or a dict of them.
    X, y
        The fitted rows, for a single classifier that keeps no data.
    names, title
        The models' names, and the document's title.
    sections
        Some of "coefficients", "fit", "checks", "effects" and "importance"; by default all.
    measures
        The measures of fit to show. By default, those that papers usually report.
    level, exponentiate, digits
        The level of all intervals, whether to show odds ratios and the like, and the decimals.
    draws, rng
        The resamples behind intervals that have no closed form, and their seed. The default seed
        makes a report repeatable.
    """
    level, draws = check_level("level", level), check_count("draws", draws, 20, MOST_DRAWS)
    digits, seed = check_count("digits", digits, 0, MAX_DIGITS), root_seed(rng)
    wanted = list(SECTIONS) if sections is None else as_list(sections)
    for section in wanted:
        check_choice("section", section, SECTIONS)
    if X is not None:
        models = (models, X) if y is None else (models, X, y)
    given = named(models, names)
    fitted = models_of(given)
    if measures is not None:
        measures = (
            [measure.name for measure in select_measures(measures, ())]
            if measures != "all"
            else measures
        )

    steps: dict[str, Callable[[Model], Any]] = {
        "fit": lambda m: fitstat(
            m, measures=measures or _usual(m), ci=level, draws=draws, rng=seed
        ),
        "checks": partial(check, rng=seed),
        "effects": partial(marginal_effects, level=level, progress=False),
        "importance": partial(_importance, seed=seed),
    }
    results: dict[str, dict[str, Any]] = {name: {} for name in fitted}
    chosen = [section for section in steps if section in wanted]
    body: list[Part] = []
    if "coefficients" in wanted:
        options: dict[str, Any] = {
            "level": level,
            "exponentiate": exponentiate,
            "measures": ["nobs"],
        }
        columns = {  # coefficients and their errors belong to the fitted rows
            name: each[0]
            if fitted[name].held_out and with_data(each) and len(each) == 2
            else fitted[name]
            for name, each in given.items()
        }
        if len(columns) == 1:
            columns = {"Estimate": next(iter(columns.values()))}
        coefficients = _or_reason(partial(regression_table, columns, show="interval", **options))
        body += [Heading(SECTIONS["coefficients"]), *_shown(coefficients, digits)]
    with progress_bar(progress, len(chosen) * len(fitted), "section") as advance:
        for section in chosen:
            body.append(Heading(SECTIONS[section]))
            if section == "fit" and len(fitted) > 1:
                compared = partial(compare, fitted, measures=measures)
                body += _shown(_or_reason(compared, "The comparison"), digits)
            for name, model in fitted.items():
                result = _or_reason(partial(steps[section], model))
                body += [Heading(words.called(name), 3)] if len(fitted) > 1 else []
                body += _shown(result, digits, model)
                if not isinstance(result, str):
                    results[name][section] = result
                    body += _figure(section, result, level)
                advance(1)

    title = words.title(fitted) if title is None else str(title)
    summary = words.summary(fitted, results, level)
    methods, cited = words.methods(fitted, results, level)
    opening: list[Part] = [Heading(title, 1), *summary, Heading("The model and its rows")]
    closing: list[Part] = [Heading("Methods"), methods, Heading("References", 3), Bullets(cited)]
    parts = (*opening, *_described(fitted), *body, *(closing if cited else closing[:2]))
    return Report(title, tuple(summary), results, parts)


def _usual(model: Model) -> list[str]:
    every = select_measures(None, model.kinds)
    usual = [m for m in every if m.group != "detail" and m.name not in _SELDOM]
    return [m.name for m in usual if m.group == "latent" or not m.why_not(model)] or ["nobs"]


def _importance(model: Model, seed: int) -> Any:
    n_terms = len(model.terms)
    orders = None if n_terms <= _EXACT_TERMS else max(400 // n_terms, 10)
    return importance(model, orders=orders, rng=seed, progress=False)


def _or_reason(compute: Callable[[], Any], part: str = "This part") -> Any:
    try:
        return compute()
    except Pseudor2Error as error:
        return f"{part} is left out. {error}"


def _described(models: Mapping[str, Model]) -> Iterator[Part]:
    for name, model in models.items():
        formula = getattr(model.source, "formula", None)
        facts = [f"{model.title}: {formula}" if formula else model.title, *model.describe()]
        if not model.variance.trusts_model:
            facts.append(f"Standard errors: {model.variance.describe()}")
        if len(models) > 1:
            yield Heading(words.called(name), 3)
        yield Bullets([*facts, *model.notes])


def _shown(result: Any, digits: int, model: Model | None = None) -> list[Part]:
    """A result's table, without what the report has already said of its model."""
    if isinstance(result, str):
        return [result]
    table: Table = result.table(digits)
    if model is None:
        return [table]
    said = [model.title, *model.describe()]
    lead = [line for line in table.lead if line and not line.endswith(tuple(said))]
    notes = [note for note in table.notes if note not in model.notes]
    title = "" if table.title.endswith(model.title) else table.title
    return [*lead, replace(table, title=title, lead=(), notes=notes)]


def _figure(section: str, result: Any, level: float) -> list[Part]:
    from matplotlib import pyplot

    captions = {
        "checks": "Residuals of a right model scatter around 0 without a pattern.",
        "effects": f"Average marginal effects, with {100 * level:g}% intervals.",
        "importance": "Each term's part in the fit, averaged over the orders of entry.",
    }
    if section not in captions:
        return []
    if (
        section != "checks"
        and result.to_frame().iloc[:, :2].astype(str).drop_duplicates().shape[0] > _MOST_DRAWN
    ):
        return []
    with pyplot.ioff():
        drawn = _or_reason(result.plot)
    if isinstance(drawn, str):
        return []
    figure, stream = drawn.figure, io.BytesIO()
    figure.savefig(stream, format="png", dpi=130, metadata={"Software": None})
    pyplot.close(figure)
    return [Picture(stream.getvalue(), figure.get_figwidth(), captions[section])]
