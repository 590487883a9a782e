"""Warn where statsmodels has fitted a model that its user is unlikely to have meant."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.problem import Problem
from ..errors import listing, warn
from ..models.non_response import stray_categories

_CARET = re.compile(r"[\w)]\s*\^\s*\d")
_CALL_OR_GROUP = re.compile(r"\([^()]*\)|\{[^{}]*\}|`[^`]*`")
_BARE_POWER = re.compile(r"([^\W\d]\w*)\s*(?:\*\*|\^)\s*(\d)")


def with_slips_noted(problem: Problem, model: Any) -> Problem:
    """The problem, with a note and a warning for each slip that `pr.fit` would not allow."""
    slips = [*_lost_powers(problem, getattr(model, "formula", None)), *_stray_codes(problem, model)]
    for slip in slips:
        warn(slip)
    return replace(problem, notes=(*problem.notes, *slips)) if slips else problem


def _lost_powers(problem: Problem, formula: Any) -> list[str]:
    if not isinstance(formula, str) or not ("^" in formula or "**" in formula):
        return []
    slips = []
    calls = [name.partition("[")[0] for name in problem.columns if "(" in name]
    if carets := [name for name in calls if _CARET.search(name) and not re.search("['\"]", name)]:
        slips.append(
            f"In {listing(carets)}, statsmodels read ^ as a bitwise 'exclusive or', and these "
            "results describe that fit. For a power, write ** and fit again."
        )
    while (outer := _CALL_OR_GROUP.sub("#", formula)) != formula:
        formula = outer
    slips += [
        f"In a formula, {name}**{power} is only {name}, so the fit has no such power. Write "
        f"I({name}**{power}) and fit again."
        for name, power in _BARE_POWER.findall(formula)
    ]
    return slips


def _stray_codes(problem: Problem, model: Any) -> list[str]:
    """Only an `OrderedModel` has labels, and they are an array unless a Categorical gave them."""
    if not isinstance(getattr(model, "labels", None), np.ndarray):
        return []
    strays = stray_categories(problem.categories, np.bincount(problem.sample.y[0]), {})
    if not strays:
        return []
    return [
        f"The outcome holds {listing(strays)}, which does not look like a point of its scale, yet "
        "statsmodels fitted it as one. If it means no answer, drop those rows and fit again. If it "
        "belongs, make the outcome an ordered Categorical."
    ]
