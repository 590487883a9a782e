"""A model's parameters as a report may show them, and the words that must go with them."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.model import Model
from ..errors import sentence
from ..inference.estimates import Estimates
from .labels import Labels
from .terms import Term, read_term


@dataclass(frozen=True)
class Estimate:
    """One row of `Model.to_frame`; `note` says why a value is missing."""

    equation: Any = None
    term: str = ""
    kind: str = "coefficient"
    estimate: float = np.nan
    se: float = np.nan
    statistic: float = np.nan
    p: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    note: str = ""

    @property
    def tested(self) -> bool:
        """Whether a test against zero is at hand, and means something."""
        return self.kind == "coefficient" and not math.isnan(self.p)

    def exponentiated(self) -> "Estimate":
        """The ratio, with its interval and its error by the delta method."""
        with np.errstate(over="ignore", invalid="ignore"):
            ratio, lower, upper = np.exp([self.estimate, self.lower, self.upper]).tolist()
        return replace(self, estimate=ratio, se=ratio * self.se, lower=lower, upper=upper)


OMITTED = "collinear with other columns"
INFINITE = "infinite, as the outcome is separated"
UNIDENTIFIED = "no row has information on it"


@dataclass(frozen=True)
class Column:
    """One equation of one model. What belongs to the whole model stands in its `first` column."""

    model: str
    equation: Any
    heading: str
    outcome: str
    first: bool
    ratio: str | None
    estimates: Mapping[Term, Estimate]
    main: bool = False  # whether it is what a model of one equation would have

    @property
    def scale(self) -> str:
        return self.ratio.removesuffix("s") if self.ratio else "coefficient"


def model_columns(
    name: str, model: Model, level: float, labels: Labels, *, exponentiate: bool, name_base: bool
) -> list[Column]:
    """Split a model into one column for each equation."""
    outcome = labels.variable(model.outcome)
    columns: list[Column] = []
    for equation, own in _by_equation(estimates_of(model, level), model).items():
        ratio = model.ratio_name(equation) if exponentiate else None
        if ratio:
            own = {t: e.exponentiated() if e.kind == "coefficient" else e for t, e in own.items()}
        heading = outcome if equation is None else labels.value(equation)
        if name_base and model.base is not None and equation is not None:
            heading += f" vs. {labels.value(model.base)}"
        main = equation is not None and equation == model.main_equation
        columns.append(Column(name, equation, heading, outcome, not columns, ratio, own, main))
    return columns


def result_columns(name: str, result: Estimates, model: Model, labels: Labels) -> list[Column]:
    """Split a result that is no model into one column for each equation."""
    columns: list[Column] = []
    for equation, own in _by_equation(_read(result.frame), model).items():
        heading = result.heading if equation is None else labels.value(equation)
        columns.append(Column(name, equation, heading, result.heading, not columns, None, own))
    return columns


def _by_equation(estimates: Sequence[Estimate], model: Model) -> dict[Any, dict[Term, Estimate]]:
    """Each equation's estimates by term. A parameter of no equation joins the first."""
    equations = [e.equation for e in estimates if e.equation is not None or e.kind == "coefficient"]
    found: dict[Any, dict[Term, Estimate]] = {
        equation: {} for equation in equations or model.equations or [None]
    }
    spreads = getattr(model, "spread_labels", {})  # these say which slope and which grouping
    homes = {column: source for source in model.sources[::-1] for column in source.columns}
    terms = {}
    for name, kind in {(e.term, e.kind) for e in estimates}:
        shown = spreads.get(name, name) if kind == "scale" else name
        terms[name, kind] = read_term(shown, kind, homes.get(name, model.source))
    seen: Counter[tuple[Any, Term]] = Counter()
    for e in estimates:
        equation = e.equation if e.equation in found else next(iter(found))
        term = terms[e.term, e.kind]
        found[equation][replace(term, repeat=seen[equation, term])] = e
        seen[equation, term] += 1
    return found


def _read(frame: pd.DataFrame) -> list[Estimate]:
    fields = [name for name in Estimate.__dataclass_fields__ if name in frame.columns]
    rows = zip(*(frame[name].tolist() for name in fields), strict=True)
    return [
        Estimate(**{k: v for k, v in zip(fields, row, strict=True) if not pd.isna(v)})
        for row in rows
    ]


def estimates_of(model: Model, level: float) -> list[Estimate]:
    """The parameters to report, each with the reason if it has no finite value."""
    if model.estimates is None:
        return []
    estimates = _read(model.to_frame(level))
    if model.family.least_squares:  # whose tables list log sigma only if equations differ in it
        unlisted = {(None, name, "scale") for name in model.family.ancillary_names}
        estimates = [e for e in estimates if (e.equation, e.term, e.kind) not in unlisted]
    reason = model.lacks.get("covariance")
    if reason and reason.code == "separation" and model.infinite is None:  # any may be infinite
        return [Estimate(e.equation, e.term, e.kind, note=reason.text) for e in estimates]
    places = np.flatnonzero([] if model.signs is None else np.isnan(model.signs))
    unidentified = {model.labels[j] for j in places}
    return [_explained(e, (e.equation, e.term, e.kind) in unidentified) for e in estimates]


def _explained(e: Estimate, unidentified: bool) -> Estimate:
    if math.isfinite(e.estimate):
        return e
    if unidentified:
        return replace(e, note=UNIDENTIFIED)
    return replace(e, note=OMITTED if math.isnan(e.estimate) else INFINITE)


def statistic_name(model: Model) -> str:
    return "z" if np.isinf(model.df).all() else "t"


def describe(model: Model, labels: Labels) -> str:
    """Name the model, its outcome, the direction of its coefficients, and its weights."""
    names = [labels.value(category) for category in model.categories]
    text = f"{model.title} of {labels.variable(model.outcome)}"
    if model.base is not None:
        coding = f"base category: {labels.value(model.base)}"
    elif names in (["0", "1"], ["False", "True"]):
        coding = ""
    else:
        coding = model.family.describe(names)
    if coding:
        text += f" ({coding})"
    if model.weight_type:
        text += f", with {model.weight_type} weights"
        if model.source.weights:
            text += f" ({model.source.weights})"
    return f"{text}."


def cautions(model: Model) -> list[str]:
    """How the errors were made, and why some figures are missing."""
    if model.estimates is None:
        return ["The model has no coefficients to show."]
    if reason := model.lacks.get("covariance"):
        return [sentence(reason.text), "No standard errors."]
    if "bayesian" in model.kinds:
        return ["Estimates are posterior means, with posterior standard deviations or quantiles."]
    notes = [sentence(model.lacks["maximum"].text)] if "maximum" in model.lacks else []
    if not model.variance.trusts_model:
        notes.append(f"Standard errors are {model.variance.describe()}.")
    return notes
