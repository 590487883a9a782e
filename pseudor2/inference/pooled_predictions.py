"""Calibration, classification and validation over imputations: each copy's result, joined."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, wraps
from inspect import signature
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from ..core.coefficients import critical_value, two_sided_p
from ..core.model import Model
from ..measures.registry import MEASURES
from ..measures.statistics import FitStats
from . import rubin
from .pooled_results import each_copy, pooled_limits, pooled_notes, pooled_value
from .recalibration import LINES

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
    tests = [own.hosmer_lemeshow for own in each]
    test = next((own for own in tests if np.isnan(own.p)), None)
    if test is None:
        pooled = rubin.d2([own.p for own in tests], tests[0].df)
        note = f"the test is pooled as F({pooled.df:g}, {pooled.denominator_df:.1f}), by D2"
        test = type(tests[0])(pooled.statistic * pooled.df, pooled.df, pooled.p, note)
    counts = (groups.sum() / len(each)).reset_index()
    notes = pooled_notes(model, each)
    parts = {"groups": counts, "figures": _figures(model, each), "curve": _curve(each)}
    return replace(each[0], hosmer_lemeshow=test, notes=notes, **parts)


def joined_classification(model: Model, each: Sequence[Any]) -> Any:
    """The mean count of each cell."""
    counts = sum(own.counts for own in each) / len(each)
    return replace(each[0], counts=counts, notes=pooled_notes(model, each))


def joined_validation(model: Model, each: Sequence[Any]) -> Any:
    """Each measure pooled as in `fitstat`."""

    def joined(stats: list[FitStats]) -> FitStats:
        entries = []
        for same in zip(*(own.entries for own in stats), strict=True):
            value = pooled_value(
                (MEASURES | LINES)[same[0].measure], np.array([e.estimate for e in same])
            )
            entries.append(replace(max(same, key=lambda e: e.note), estimate=float(value)))
        return replace(stats[0], entries=tuple(entries), notes=pooled_notes(model, stats))

    apparent, validated = [own.apparent for own in each], [own.validated for own in each]
    return replace(each[0], apparent=joined(apparent), validated=joined(validated))


def _figures(model: Model, each: Sequence[Any]) -> pd.DataFrame:
    """Rubin's rules for the lines, and for Spiegelhalter's z, whose variance is 1."""
    frame = each[0].figures.copy()
    estimates, errors, notes = (
        np.array([own.figures[key] for own in each]) for key in ("estimate", "se", "note")
    )
    is_z = (frame["measure"] == "spiegelhalter").to_numpy()
    combined = rubin.combine(estimates, np.where(is_z, 1, errors**2), model.variance.df)
    estimate, se = combined.estimate, np.sqrt(combined.variance)
    reach = np.where(is_z, np.nan, critical_value(0.95, combined.df) * se)
    return frame.assign(
        estimate=np.where(is_z, estimate / se, estimate),
        se=np.where(is_z, np.nan, se),
        lower=estimate - reach,
        upper=estimate + reach,
        df=np.where(is_z, combined.df, np.nan),
        p=np.where(is_z, two_sided_p(estimate / se, combined.df), np.nan),
        note=[max(own) for own in notes.T],
    )


def _curve(each: Sequence[Any]) -> pd.DataFrame:
    """The mean of the smooth curves, over the predictions that every copy spans."""
    rows = []
    for outcome in each[0].curve["outcome"].unique():
        curves = [own.curve[own.curve["outcome"] == outcome] for own in each]
        if any(curve.empty for curve in curves):
            continue
        ends = np.array([curve["predicted"].iloc[[0, -1]] for curve in curves])
        grid = np.linspace(ends[:, 0].max(), ends[:, 1].min(), len(curves[0]))
        keys = ("observed", "lower", "upper")
        values = np.array([[np.interp(grid, c["predicted"], c[k]) for c in curves] for k in keys])
        for chance, (observed, lower, upper) in zip(grid, np.moveaxis(values, 2, 0), strict=True):
            limits = np.clip(pooled_limits(observed, lower, upper, 0.95), 0, 1)
            rows.append((outcome, chance, observed.mean(), *limits))
    return pd.DataFrame(rows, columns=["outcome", "predicted", "observed", "lower", "upper"])
