"""A model's parameters as a report may show them, and the words that must go with them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.model import Record
from ..errors import sentence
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
    """One row of `Record.coefficients`; `note` says why a value is missing."""

    equation: Any
    term: str
    kind: str
    estimate: float
    se: float
    statistic: float
    p: float
    lower: float
    upper: float
    note: str = ""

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
    first: bool
    ratio: str | None
    estimates: Mapping[Term, Estimate]


def columns_of(
    name: str, record: Record, level: float, exponentiate: bool, labels: Mapping[Any, str]
) -> list[Column]:
    """Split a model into one column for each equation."""
    estimates = estimates_of(record, level)
    equations = list(dict.fromkeys(e.equation for e in estimates if e.equation is not None))
    spreads = getattr(record, "spread_labels", {})  # these say which slope and which grouping
    terms = {
        (term, kind): read_term(
            spreads.get(term, term) if kind == "scale" else term, kind, record.source
        )
        for term, kind in {(e.term, e.kind) for e in estimates}
    }
    columns = []
    for place, equation in enumerate(equations or list(record.equations) or [None]):
        ratio = _ratio(record, equation) if exponentiate else None
        seen: Counter[Term] = Counter()
        own = {}
        for e in estimates:
            if e.equation == equation or (e.equation is None and place == 0):
                term = terms[e.term, e.kind]
                shown = e.exponentiated() if ratio and e.kind == "coefficient" else e
                own[replace(term, repeat=seen[term])] = shown
                seen[term] += 1
        heading = _label(record.outcome if equation is None else equation, labels)
        if equation in record.equations:
            heading += f" vs. {_label(record.base, labels)}"
        columns.append(Column(name, equation, heading, place == 0, ratio, own))
    return columns


def estimates_of(record: Record, level: float) -> list[Estimate]:
    """The parameters to report. None has a value if the likelihood has no finite maximum."""
    if record.params is None and not record.kinds:
        return []
    frame = record.coefficients(level)
    if record.family.name == "linear" and not record.kinds:
        frame = frame[frame["kind"] != "scale"]  # least-squares tables do not list log sigma
    fields = [name for name in Estimate.__dataclass_fields__ if name != "note"]
    rows = frame[fields].astype(object).to_numpy().tolist()
    estimates = [Estimate(None if pd.isna(row[0]) else row[0], *row[1:]) for row in rows]
    if infinite := is_infinite(record):
        blank: dict[str, Any] = dict.fromkeys(fields[3:], np.nan)
        return [replace(e, **blank, note=infinite) for e in estimates]
    return [replace(e, note=OMITTED) if np.isnan(e.estimate) else e for e in estimates]


def is_infinite(record: Record) -> str:
    """Why the likelihood has no finite maximum, as under separation; empty if it has one."""
    doubt = record.lacks.get("covariance", "")
    return doubt if doubt == record.lacks.get("latent") else ""


def _ratio(record: Record, equation: Any) -> str | None:
    """What exp(coefficient) is called, if it means anything."""
    if "mixture" in record.kinds and str(equation).startswith("Mixing: "):
        return "odds ratios"  # a mixing equation is a logit, whatever the theories' family
    return _RATIOS.get((record.family.name, record.family.link_name))


def _label(value: Any, labels: Mapping[Any, str]) -> str:
    return str(labels.get(value, labels.get(str(value), value)))


def describe(record: Record, labels: Mapping[Any, str]) -> str:
    """Name the model, its outcome, and the direction in which to read its coefficients."""
    names = [_label(category, labels) for category in record.categories]
    text = f"{record.title} of {_label(record.outcome, labels)}"
    if record.base is not None:
        text += f" (base category: {_label(record.base, labels)})"
    elif record.family.name == "ordinal":
        text += f" ({' < '.join(names)})"
    elif len(names) == 2 and names not in (["0", "1"], ["False", "True"]):
        text += f" ({names[1]} against {names[0]})"
    if record.weight_type == "sampling":
        text += ", with sampling weights"
    return f"{text}."


def cautions(record: Record) -> list[str]:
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
