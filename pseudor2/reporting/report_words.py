"""The prose of a report: its opening sentences, and its paragraph on methods."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .. import __version__
from ..checks.registry import TESTS
from ..core.model import Model
from ..effects.remarks import variable_labels
from ..explanation.shares import variable_of
from ..inference.likelihood_ratio import value_of
from ..measures.registry import MEASURES
from ..measures.statistics import FitStats
from ..tables import format_number
from .sources import SOURCES

Results = Mapping[str, Mapping[str, Any]]

_LATENT = "of the variance of the latent outcome"
_OBSERVED = "of the outcome's variance"
_HEADLINES = {  # the first that a model has, and what its value is a share of
    "r2_marginal": _LATENT,
    "mckelvey_zavoina_adj": _LATENT,
    "mckelvey_zavoina": _LATENT,
    "r_squared": _OBSERVED,
    "mcfadden_within": "",
    "mcfadden": "",
    "cox_snell": "",
}


def called(name: str) -> str:
    return f"Model {name[1:-1]}" if re.fullmatch(r"\(\d+\)", name) else name


def title(models: Mapping[str, Model]) -> str:
    outcomes = _series(dict.fromkeys(_label(m, m.outcome) for m in models.values()))
    first, *others = models.values()
    return f"{len(models)} models of {outcomes}" if others else f"{first.title} of {outcomes}"


def summary(models: Mapping[str, Model], results: Results, level: float) -> list[str]:
    """One short paragraph for each model."""
    paragraphs = []
    for name, model in models.items():
        own, subject = results[name], called(name) if len(models) > 1 else "The model"
        units = "observations" if model.sample.sets is None else "sets of rows"
        sentences = [f"{subject} rests on {model.nobs:,.0f} {units}."]
        if model.held_out:
            sentences = [f"{subject} is judged on {model.nobs:,.0f} new {units}."]
        if "finite" in model.lacks:
            sentences.append("Some of its estimates are infinite.")
        elif doubt := getattr(model, "doubt", ""):
            sentences.append(f"It has no standard errors, because {doubt}.")
        if "fit" in own:
            sentences.append(_fit(model, own["fit"], level))
        if "importance" in own:
            sentences.append(_leading_term(model, own["importance"]))
        if "checks" in own:
            sentences.append(_verdict(own["checks"]))
        paragraphs.append(" ".join(filter(None, sentences)))
    return paragraphs


def methods(models: Mapping[str, Model], results: Results, level: float) -> tuple[str, list[str]]:
    """A paragraph that a paper can adapt, and the sources that it cites."""
    found = {
        key: [own[key] for own in results.values() if key in own]
        for key in ("fit", "checks", "effects", "importance")
    }
    kinds = _series(dict.fromkeys(_in_sentence(m.title) for m in models.values()))
    sentences = [f"The {kinds} was analysed with pseudor2 {__version__}."]
    if len(models) > 1:
        sentences = [f"The models ({kinds}) were analysed with pseudor2 {__version__}."]
    errors = [m.variance.describe() for m in models.values() if not m.variance.trusts_model]
    if errors:
        sentences.append(
            "Standard errors, tests and intervals allow for the dependence among the rows: "
            f"{'; '.join(dict.fromkeys(errors))}."
        )
    if any(model.fits.design_based for model in models.values()):
        sentences.append("Likelihood ratios are adjusted for it (Rao and Scott 1984).")
    if copies := max(len(model.copies) for model in models.values()):
        sentences.append(f"Results from {copies} imputations are pooled (Rubin 1987).")
    if found["fit"]:
        shown = [
            MEASURES[e.measure]
            for stats in found["fit"]
            for e in stats.entries
            if np.isfinite(e.estimate)
        ]
        named = [_cite(m.label, m.reference) for m in shown if m.group != "test" and not m.adjusts]
        sentences.append(
            f"Fit is measured by {_series(dict.fromkeys(named))}. Intervals are at the "
            f"{100 * level:g}% level."
        )
        entries = [e for stats in found["fit"] for e in stats.entries]
        if any(e.measure == "mckelvey_zavoina" and e.equation is not None for e in entries):
            sentences.append("McKelvey-Zavoina R² is given for each equation (Langer 2016).")
    if found["checks"]:
        run = [
            TESTS[t]
            for c in found["checks"]
            for t in c.to_frame().dropna(subset="statistic")["test"]
        ]
        if run:
            named = [_cite(test.label, test.reference) for test in run]
            sentences.append(
                f"The checks looked at {_series(dict.fromkeys(named))}. Their p-values are "
                "adjusted "
                "so that a right model raises any flag in at most 5% of samples."
            )
    if found["effects"]:
        sentences.append(
            "Marginal effects are averaged over the observed rows, with errors by the delta "
            "method (Long 1997)."
        )
    if found["importance"]:
        shared = _series(dict.fromkeys(each.measure.label for each in found["importance"]))
        sentences.append(
            f"A term's importance is its Shapley share of {shared} (Budescu 1993; Azen and Traxel "
            "2009)."
        )
    paragraph = " ".join(sentences)
    cited = [f"{key}, {where}." for key, where in SOURCES.items() if _bare(key) in paragraph]
    return paragraph, cited


def _fit(model: Model, stats: FitStats, level: float) -> str:
    for name, share_of in _HEADLINES.items():
        entries = [e for e in stats.entries if e.measure == name and np.isfinite(e.estimate)]
        if not entries or (share_of == _LATENT and model.held_out):  # it ignores the outcomes
            continue
        share_of = _OBSERVED if share_of and model.family.least_squares else share_of
        label = _plain_label(name)
        low, high = (pick(entries, key=lambda entry: entry.estimate) for pick in (min, max))
        if len(entries) > 1:
            least, most = (
                f"{e.estimate:.0%} ({e.equation} against {stats.base})" for e in (low, high)
            )
            return f"By the {label}, its predictors explain from {least} to {most} {share_of}."
        if not model.terms and abs(low.estimate) < 1e-9:
            return "It has no predictors."
        asides = []
        if np.isfinite(low.lower + low.upper):
            lower, upper = (format_number(limit, 2) for limit in (low.lower, low.upper))
            asides = [f"{100 * level:g}% interval {lower} to {upper}"]
        value = format_number(low.estimate, 2)
        if not share_of or low.estimate < 0:
            return f"Its {label} is {value}{''.join(f' ({aside})' for aside in asides)}."
        whose = "" if low.equation is None else f" for {low.equation} against {stats.base}"
        aside = "; ".join([f"{label} {value}", *asides])
        return f"Its predictors explain {low.estimate:.0%} {share_of}{whose} ({aside})."
    return ""


def _leading_term(model: Model, importance: Any) -> str:
    frame = importance.to_frame()
    shares = frame.groupby("term", sort=False)["share"].mean().dropna()
    if len(shares) < 2:
        return ""
    if MEASURES["lr_p"].applies(model.kinds) and value_of(model, "lr_p") > 0.05:
        return "Together its predictors do not beat chance at the 5% level, so none leads."
    term = _label(model, variable_of(shares.idxmax()))
    averaged = " on average over the equations" if len(frame) > len(shares) else ""
    return f"The largest part of the fit, {shares.max():.0%}{averaged}, comes from {term}."


def _verdict(found: Any) -> str:
    if found.to_frame()["p_adjusted"].isna().all():
        return "No check could be run on it."
    if not found.findings:
        return "The checks found no sign of misfit, which does not prove the model right."
    worst, count = found.findings[0].meaning, len(found.findings)
    if count == 1:
        return f"The checks found one sign of misfit. {worst}"
    return f"The checks found {count} signs of misfit, of which this is the worst. {worst}"


def _plain_label(name: str) -> str:
    """A measure's label for a sentence: a qualifier of one word goes in front."""
    label, _, qualifier = MEASURES[name].label.partition(", ")
    return f"{label} {qualifier}" if " " in qualifier else f"{qualifier} {label}".strip()


def _cite(what: str, reference: str) -> str:
    keys = [_bare(key) for key in SOURCES if key in reference]
    return f"{what} ({'; '.join(keys)})" if keys else what


def _in_sentence(title: str) -> str:
    proper = (
        title.startswith(("Poisson", "Weibull", "Tobit", "Bayesian")) or not title[1:2].islower()
    )
    return title if proper else title[0].lower() + title[1:]


def _bare(key: str) -> str:
    return key.replace("(", "").replace(")", "")


def _label(model: Model, variable: str) -> str:
    return variable_labels(model).get(variable, variable)


def _series(items: Iterable[str]) -> str:
    *others, last = list(items) or ["nothing"]
    return f"{', '.join(others)} and {last}" if others else last
