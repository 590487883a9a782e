"""Whether predicted probabilities can be taken at face value."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ..adapters.registry import Given, as_model
from ..core.arrays import Array, Indices, group_sums
from ..core.coefficients import critical_value
from ..core.design import Design
from ..core.fits import Fits
from ..core.model import Model
from ..core.sample import Sample
from ..errors import ModelError, check_choice, check_count
from ..families import CategoricalFamily, get_family
from ..measures.statistics import format_interval, format_measure
from ..tables import Result, Section, Table, format_number, format_p


class ChiSquared(NamedTuple):
    """A test. Where it is undefined the numbers are NaN, and `note` says why."""

    statistic: float
    df: float
    p: float
    note: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Result):
    """The result of `calibration`.

    Attributes
    ----------
    hosmer_lemeshow : the test's statistic, df and p.
    groups : for each group of rows and each outcome: n, observed and expected.
    lines : the calibration intercept and slope of each outcome, with errors and 95% intervals.
    """

    hosmer_lemeshow: ChiSquared
    groups: pd.DataFrame
    lines: pd.DataFrame
    title: str
    description: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def slope(self) -> Any:
        """1 if calibrated; below 1 if the predictions are too extreme. By outcome, if several."""
        return self._line("slope")

    @property
    def intercept(self) -> Any:
        """0 if calibrated; above 0 if the predictions are too low. By outcome, if several."""
        return self._line("intercept")

    def to_frame(self) -> pd.DataFrame:
        """One row a statistic: measure, outcome, estimate, se, lower, upper, df, p, note."""
        statistic, df, p, note = self.hosmer_lemeshow
        test = {"measure": "hosmer_lemeshow", "estimate": statistic, "df": df, "p": p, "note": note}
        frame = pd.DataFrame([test, *self.lines.to_dict("records")])
        return frame[["measure", "outcome", "estimate", "se", "lower", "upper", "df", "p", "note"]]

    def table(self, digits: int = 3) -> Table:
        test = self.hosmer_lemeshow
        rows: list[list[str] | Section] = [
            Section("Hosmer-Lemeshow test"),
            ["χ²", format_measure("", test.statistic, digits), ""],
            ["Degrees of freedom", format_measure("lr_df", test.df), ""],
            ["p-value", format_p(test.p, digits) or "n/a", ""],
        ]
        for name, ideal in (("intercept", 0), ("slope", 1)):
            rows.append(Section(f"Calibration {name} (ideally {ideal})"))
            for line in self.lines[self.lines["measure"] == name].itertuples():
                value = format_number(line.estimate, digits) or "n/a"
                rows.append([line.outcome, value, format_interval(line.lower, line.upper, digits)])
        reasons = [
            f"{note[0].upper()}{note[1:]}." for note in self.to_frame()["note"].unique() if note
        ]
        return Table(
            ["", "Value", "95% interval"],
            rows,
            title=f"{self.title}: calibration",
            lead=self.description,
            notes=[*self.notes, *reasons],
        )

    def _line(self, name: str) -> Any:
        values = self.lines[self.lines["measure"] == name].set_index("outcome")["estimate"]
        return float(values.iloc[0]) if len(values) == 1 else values.rename(name)


def calibration(
    model: Any, X: Any = None, y: Any = None, *, groups: int = 10, **rows: Any
) -> Calibration:
    """Compare predicted with observed frequencies, on the fitted rows or on new ones.

    Gives the Hosmer-Lemeshow test over `groups` quantile groups, in Fagerland and Hosmer's forms
    for ordinal and multinomial models, and the calibration intercept and slope. `X`, `y` and the
    further options (`weights`, `weight_type`, `offset`, `new_data`) are as in `fitstat`.
    """
    fitted = with_predictions(model, X, y, rows, "check calibration")
    check_count("groups", groups, 3, 1000)
    family, sample, p = fitted.family, fitted.sample, fitted.fits.probabilities[0]
    assert isinstance(family, CategoricalFamily)
    weights, member = fitted.sample.row_weights, family.indicators(sample.y)[0]
    score = 1 - p[family.base] if family.has_base else np.arange(len(p)) @ p
    group = quantile_groups(score, weights, groups)
    observed, expected = (group_sums(v * weights, group, group.max() + 1).T for v in (member, p))
    table = pd.DataFrame(
        {
            "group": np.repeat(np.arange(len(observed)) + 1, len(p)),
            "outcome": list(fitted.categories) * len(observed),
            "n": np.repeat(observed.sum(axis=1), len(p)),
            "observed": observed.ravel(),
            "expected": expected.ravel(),
        }
    )
    notes = [*fitted.notes, *fitted.fit_notes]
    if not fitted.held_out:
        notes.append(
            "On the fitted rows the slope and intercept are near their ideals by construction."
        )
    if (expected < 1).mean() > 0.2:
        notes.append("Many expected counts are below 1, so the p-value is rough. Use fewer groups.")
    lines = [
        {"measure": name, "outcome": outcome, **_line(fitted, happened, chance, name)}
        for outcome, happened, chance in binary_views(fitted)
        for name in ("intercept", "slope")
    ]
    test = _hosmer_lemeshow(fitted, observed, expected)
    return Calibration(
        test, table, pd.DataFrame(lines), fitted.title, fitted.describe(), tuple(notes)
    )


def with_predictions(model: Any, X: Any, y: Any, rows: dict[str, Any], purpose: str) -> Model:
    """A categorical model whose predictions are known."""
    for option in rows:
        check_choice("option", option, ("weights", "weight_type", "offset", "new_data"))
    fitted = as_model(model, Given(X, y, **rows))
    if not isinstance(fitted.family, CategoricalFamily):
        raise ModelError(f"Cannot {purpose}: it needs a binary, ordinal or multinomial model.")
    fitted.demand(purpose, "probabilities")
    return fitted


def binary_views(fitted: Model) -> list[tuple[str, np.ndarray, Array]]:
    """A model as yes-or-no forecasts: each one's name, whether it came true, and its chance.

    A binary model has its event, an ordinal one each "or higher", a multinomial each category.
    """
    y, p, names = fitted.sample.y[0], fitted.fits.probabilities[0], fitted.categories
    if getattr(fitted.family, "ordered", False):
        return [(f"{names[j]} or higher", y >= j, p[j:].sum(axis=0)) for j in range(1, len(p))]
    first = int(len(p) == 2)
    return [(str(names[j]), y == j, p[j]) for j in range(first, len(p))]


def quantile_groups(score: Array, weights: Array, n_groups: int) -> Indices:
    """Cut at the score's quantiles, as if weighted rows were repeated, keeping ties together."""
    score = np.round(score, 12)
    order = np.argsort(score)
    reach = weights[order].cumsum()
    ranks = np.floor(np.arange(1, n_groups) * (reach[-1] - 1) / n_groups + 1e-9)
    edges = score[order[np.searchsorted(reach, ranks, side="right")]]
    return np.unique(np.searchsorted(edges, score), return_inverse=True)[1]


def _hosmer_lemeshow(fitted: Model, observed: Array, expected: Array) -> ChiSquared:
    g, J = observed.shape
    df = g * (J - 1) if fitted.held_out else (g - 2) * (J - 1)
    df += (J - 2) * (getattr(fitted.family, "ordered", False) and not fitted.held_out)
    reason = ""
    if fitted.weight_type == "sampling":
        reason = "the Hosmer-Lemeshow test needs counts, and these are sampling weights"
    elif g < 3 and not fitted.held_out:
        reason = "the predictions take too few distinct values for the Hosmer-Lemeshow test"
    elif ((expected <= 0) & (observed > 0)).any():
        reason = "an outcome occurred in a group of rows that gave it no chance"
    if reason:
        return ChiSquared(np.nan, np.nan, np.nan, reason)
    statistic = float(((observed - expected) ** 2 / np.maximum(expected, 1e-300)).sum())
    return ChiSquared(statistic, df, float(special.chdtrc(df, statistic)))


def _line(fitted: Model, happened: np.ndarray, chance: Array, name: str) -> dict[str, Any]:
    """Regress the outcome on the predicted log-odds; for the intercept, with their slope at 1."""
    certain = (chance <= 0) | (chance >= 1)
    undefined = dict.fromkeys(("estimate", "se", "lower", "upper"), np.nan)
    if (happened != (chance >= 1))[certain].any():
        return {
            **undefined,
            "note": "some predictions of exactly 0 or 1 were wrong, so no line fits",
        }
    logit, log_odds = get_family("binary"), special.logit(np.clip(chance, 1e-300, 1 - 1e-16))
    ones, y = np.ones((1, 1, len(chance))), happened.view(np.int8)[None]
    if name == "slope":
        X = np.concatenate([ones, (log_odds - np.median(log_odds))[None, None]], axis=1)
        design, offset = Design(X), None
    else:
        design, offset = Design(ones), log_odds[None]
    sample = Sample(y, design, fitted.sample.weights, offset, sampling=fitted.sample.sampling)
    line = Fits.fit(logit, sample, variance=fitted.variance)
    if not line.finite[0]:
        return {
            **undefined,
            "note": "the predictions are constant or separate an outcome, so no line fits",
        }
    estimate, se = line.params[0, -1], np.sqrt(line.sampling_covariance[0, -1, -1])
    reach = critical_value(0.95, fitted.variance.df) * se
    return {
        "estimate": estimate,
        "se": se,
        "lower": estimate - reach,
        "upper": estimate + reach,
        "note": "",
    }
