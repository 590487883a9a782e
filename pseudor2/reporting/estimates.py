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

_RATIOS = {
    ("binary", "logit"): "odds ratios",
    ("binary", "cloglog"): "hazard ratios",
    ("ordinal", "logit"): "odds ratios",
    ("multinomial", "logit"): "relative-risk ratios",
    ("poisson", "log"): "incidence-rate ratios",
    ("negative_binomial", "log"): "incidence-rate ratios",
    ("weibull", "log"): "time ratios",
}


@dataclass(frozen=True)
class Estimate:
    """One row of `Model.coefficients`; `note` says why a value is missing."""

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

    @property
    def scale(self) -> str:
        return self.ratio.removesuffix("s") if self.ratio else "coefficient"


def model_columns(
    name: str, model: Model, level: float, labels: Labels, *, exponentiate: bool, name_base: bool
) -> list[Column]:
    """Split a model into one column for each equation."""
    outcome, columns = labels.variable(model.outcome), []
    for equation, own in _by_equation(estimates_of(model, level), model).items():
        ratio = _ratio(model, equation) if exponentiate else None
        if ratio:
            own = {t: e.exponentiated() if e.kind == "coefficient" else e for t, e in own.items()}
        heading = outcome if equation is None else labels.value(equation)
        if name_base and equation in model.equations:
            heading += f" vs. {labels.value(model.base)}"
        columns.append(Column(name, equation, heading, outcome, not columns, ratio, own))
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
    terms = {
        (term, kind): read_term(
            spreads.get(term, term) if kind == "scale" else term, kind, model.source
        )
        for term, kind in {(e.term, e.kind) for e in estimates}
    }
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


def estimates_of(record: Model, level: float) -> list[Estimate]:
    """The parameters to report. None has a value if the likelihood has no finite maximum."""
    if record.params is None and not record.kinds:
        return []
    frame = record.coefficients(level)
    if record.family.name == "linear" and not record.kinds:
        frame = frame[frame["kind"] != "scale"]  # least-squares tables do not list log sigma
    estimates = _read(frame)
    if infinite := is_infinite(record):
        blank: dict[str, Any] = dict.fromkeys(list(Estimate.__dataclass_fields__)[3:-1], np.nan)
        return [replace(e, **blank, note=infinite) for e in estimates]
    return [replace(e, note=OMITTED) if np.isnan(e.estimate) else e for e in estimates]


def is_infinite(record: Model) -> str:
    """Why the likelihood has no finite maximum, as under separation; empty if it has one."""
    doubt = record.lacks.get("covariance", "")
    return doubt if doubt == record.lacks.get("latent") else ""


def _ratio(record: Model, equation: Any) -> str | None:
    """What exp(coefficient) is called, if it means anything."""
    if "mixture" in record.kinds and str(equation).startswith("Mixing: "):
        return "odds ratios"  # a mixing equation is a logit, whatever the theories' family
    return _RATIOS.get((record.family.name, record.family.link_name))


def describe(record: Model, labels: Labels) -> str:
    """Name the model, its outcome, and the direction in which to read its coefficients."""
    names = [labels.value(category) for category in record.categories]
    text = f"{record.title} of {labels.variable(record.outcome)}"
    if record.base is not None:
        text += f" (base category: {labels.value(record.base)})"
    elif record.family.name == "ordinal":
        text += f" ({' < '.join(names)})"
    elif len(names) == 2 and names not in (["0", "1"], ["False", "True"]):
        text += f" ({names[1]} against {names[0]})"
    if record.weight_type == "sampling":
        text += ", with sampling weights"
    return f"{text}."


def cautions(record: Model) -> list[str]:
    """How the errors were made, and why some figures are missing."""
    if record.params is None and not record.kinds:
        return ["The model has no coefficients to show."]
    if is_infinite(record):
        return ["No estimates are shown, because the likelihood has no finite maximum."]
    said = " ".join(record.notes).lower()
    if reason := record.lacks.get("covariance", ""):
        return ["No standard errors" + ("." if reason.lower() in said else f": {reason}.")]
    reason = record.lacks.get("maximum", "")
    if "bayesian" in record.kinds:
        return ["Estimates are posterior means, with posterior standard deviations or quantiles."]
    notes = [sentence(reason)] if reason and reason.lower() not in said else []
    if record.clusters is not None:
        notes.append(f"Standard errors are clustered ({record.clusters.max() + 1:,} clusters).")
    elif record.cov_type != "classical":
        notes.append(f"Standard errors are {record.cov_type}.")
    return notes
