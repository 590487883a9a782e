"""Calibration, classification and validation over imputations: each copy's result, joined."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, wraps
from inspect import signature
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from ..core.coefficients import critical_value
from ..core.model import Model
from ..measures.registry import MEASURES
from ..measures.statistics import FitStats
from . import rubin
from .pooled_results import each_copy, pooled_notes, pooled_value

Method = TypeVar("Method", bound=Callable[..., Any])


def over_copies(join: Callable[[Model, Sequence[Any]], Any]) -> Callable[[Method], Method]:
    """Let ``method(model, X, y, ...)`` take a pooled model on its own rows."""

    def decorate(method: Method) -> Method:
        @wraps(method)
        def either(model: Any, X: Any = None, y: Any = None, **options: Any) -> Any:
            if X is not None or not (isinstance(model, Model) and model.copies):
                return method(model, X, y, **options)
            if "rng" not in signature(method).parameters:
                return join(model, [method(copy, y=y, **options) for copy in model.copies])
            rng = options.pop("rng", None)
            return join(model, each_copy(model, partial(method, y=y, **options), rng))

        return cast(Method, either)

    return decorate


def joined_calibration(model: Model, each: Sequence[Any]) -> Any:
    """Mean counts, the lines by Rubin's rules, and the Hosmer-Lemeshow tests by D2."""
    groups = pd.concat(own.groups for own in each).groupby(["group", "outcome"], sort=False)
    lines = each[0].lines.copy()
    estimates, errors = (np.array([own.lines[key] for own in each]) for key in ("estimate", "se"))
    combined = rubin.combine(estimates, errors**2, model.variance.df)
    lines["estimate"], lines["se"] = combined.estimate, np.sqrt(combined.variance)
    reach = critical_value(0.95, combined.df) * lines["se"]
    lines["lower"], lines["upper"] = lines["estimate"] - reach, lines["estimate"] + reach
    lines["note"] = [max(notes) for notes in zip(*(own.lines["note"] for own in each), strict=True)]
    tests = [own.hosmer_lemeshow for own in each]
    test = next((own for own in tests if np.isnan(own.p)), None)
    if test is None:
        pooled = rubin.d2([own.p for own in tests], tests[0].df)
        note = f"the test is pooled as F({pooled.df:g}, {pooled.denominator_df:.1f}), by D2"
        test = type(tests[0])(pooled.statistic * pooled.df, pooled.df, pooled.p, note)
    counts = (groups.sum() / len(each)).reset_index()
    notes = pooled_notes(model, each)
    return replace(each[0], hosmer_lemeshow=test, groups=counts, lines=lines, notes=notes)


def joined_classification(model: Model, each: Sequence[Any]) -> Any:
    """The mean count of each cell."""
    counts = sum(own.counts for own in each) / len(each)
    return replace(each[0], counts=counts, notes=pooled_notes(model, each))


def joined_validation(model: Model, each: Sequence[Any]) -> Any:
    """Each measure pooled as in `fitstat`."""

    def joined(stats: list[FitStats]) -> FitStats:
        entries = []
        for same in zip(*(own.entries for own in stats), strict=True):
            value = pooled_value(MEASURES[same[0].measure], np.array([e.estimate for e in same]))
            entries.append(replace(max(same, key=lambda e: e.note), estimate=float(value)))
        return replace(stats[0], entries=tuple(entries), notes=pooled_notes(model, stats))

    apparent, validated = [own.apparent for own in each], [own.validated for own in each]
    return replace(each[0], apparent=joined(apparent), validated=joined(validated))
