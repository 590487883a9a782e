"""Whether predicted probabilities can be taken at face value."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..core.arrays import Array, Indices, group_sums
from ..core.model import Model
from ..errors import check_count, sentence
from ..families import Binary, CategoricalFamily
from ..measures.statistics import format_interval, format_measure
from ..tables import Result, Section, Table, format_number, format_p
from .forecasts import binary_views, with_predictions
from .hosmer_lemeshow import ChiSquared, hosmer_lemeshow, spiegelhalter
from .pooled_predictions import joined_calibration, over_copies
from .recalibration import curve, line

_FIGURES = ["estimate", "se", "lower", "upper", "df", "p"]
_ERRORS = {"mean_error": "Mean (ICI)", "error_90": "90th percentile", "max_error": "Largest"}
_NO_CURVE = "the predictions are constant or separate an outcome, so no curve fits"


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Result):
    """The result of `calibration`. Where there are several outcomes, figures come by outcome.

    Attributes
    ----------
    hosmer_lemeshow : the test's statistic, df and p.
    groups : for each group of rows and each outcome: n, observed and expected.
    lines : the calibration intercept and slope of each outcome, with errors and 95% intervals.
    curve : the smooth curve of each outcome: predicted, observed, lower and upper.
    figures : the lines, Spiegelhalter's test and the curve's errors, as in `to_frame`.
    """

    hosmer_lemeshow: ChiSquared
    groups: pd.DataFrame
    figures: pd.DataFrame
    curve: pd.DataFrame
    title: str
    description: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def lines(self) -> pd.DataFrame:
        lines = self.figures[self.figures["measure"].isin(["intercept", "slope"])]
        return lines.drop(columns=["df", "p"]).reset_index(drop=True)

    @property
    def slope(self) -> Any:
        """1 if calibrated; below 1 if the predictions are too extreme. By outcome, if several."""
        return self._line("slope")

    @property
    def intercept(self) -> Any:
        """0 if calibrated; above 0 if the predictions are too low. By outcome, if several."""
        return self._line("intercept")

    @property
    def mean_error(self) -> Any:
        """The mean gap between the rows' predictions and the smooth curve: the ICI, or Eavg."""
        return self._line("mean_error")

    @property
    def max_error(self) -> Any:
        """The largest such gap: Emax."""
        return self._line("max_error")

    @property
    def spiegelhalter(self) -> Any:
        """Spiegelhalter's `z` and `p`."""
        rows = self._rows("spiegelhalter").set_index("outcome").rename(columns={"estimate": "z"})
        return rows[["z", "p"]].iloc[0] if len(rows) == 1 else rows[["z", "p"]]

    def to_frame(self) -> pd.DataFrame:
        """One row a statistic: measure, outcome, estimate, se, lower, upper, df, p, note."""
        statistic, df, p, note = self.hosmer_lemeshow
        test = {"measure": "hosmer_lemeshow", "estimate": statistic, "df": df, "p": p, "note": note}
        return pd.DataFrame([test, *self.figures.to_dict("records")])[self.figures.columns]

    def table(self, digits: int = 3) -> Table:
        def value(number: float) -> str:
            return format_number(number, digits) or "n/a"

        test, several = self.hosmer_lemeshow, self.figures["outcome"].nunique() > 1
        rows: list[list[str] | Section] = [
            Section("Hosmer-Lemeshow test"),
            ["χ²", format_measure("", test.statistic, digits), ""],
            ["Degrees of freedom", "n/a" if np.isnan(test.df) else f"{round(test.df, 1):g}", ""],
            ["p-value", format_p(test.p, digits) or "n/a", ""],
        ]
        for name, ideal in (("intercept", 0), ("slope", 1)):
            rows.append(Section(f"Calibration {name} (ideally {ideal})"))
            for row in self._rows(name).itertuples():
                interval = format_interval(row.lower, row.upper, digits)
                rows.append([row.outcome, value(row.estimate), interval])
        rows.append(Section("Spiegelhalter's test"))
        for row in self._rows("spiegelhalter").itertuples():
            of = f", {row.outcome}" if several else ""
            rows.append([f"z{of}", value(row.estimate), ""])
            rows.append([f"p-value{of}", format_p(row.p, digits) or "n/a", ""])
        rows.append(Section("Gap between the predictions and the smooth curve"))
        for name, label in _ERRORS.items():
            for row in self._rows(name).itertuples():
                rows.append(
                    [f"{label}, {row.outcome}" if several else label, value(row.estimate), ""]
                )
        reasons = [sentence(note) for note in self.to_frame()["note"].unique() if note]
        return Table(
            ["", "Value", "95% interval"],
            rows,
            title=f"{self.title}: calibration",
            lead=self.description,
            notes=[*self.notes, *reasons],
        )

    def _rows(self, name: str) -> pd.DataFrame:
        return self.figures[self.figures["measure"] == name]

    def _line(self, name: str) -> Any:
        values = self._rows(name).set_index("outcome")["estimate"]
        return float(values.iloc[0]) if len(values) == 1 else values.rename(name)


@over_copies(joined_calibration)
def calibration(
    model: Any, X: Any = None, y: Any = None, *, groups: int = 10, **rows: Any
) -> Calibration:
    """Compare predicted with observed frequencies, on the fitted rows or on new ones.

    Gives the Hosmer-Lemeshow test over `groups` quantile groups, in Fagerland and Hosmer's forms
    for ordinal and multinomial models; the calibration intercept and slope; Spiegelhalter's test;
    and a smooth curve with its errors. All follow the model's weights, clusters or survey. `X`,
    `y` and the further options (`weights`, `weight_type`, `offset`, `new_data`, `cluster`) are as
    in `fitstat`.
    """
    fitted = with_predictions(model, X, y, rows, "check calibration")
    check_count("groups", groups, 3, 1000)
    group, observed, expected = grouped(fitted, groups)
    J = len(fitted.categories)
    table = pd.DataFrame(
        {
            "group": np.repeat(np.arange(len(observed)) + 1, J),
            "outcome": list(fitted.categories) * len(observed),
            "n": np.repeat(observed.sum(axis=1), J),
            "observed": observed.ravel(),
            "expected": expected.ravel(),
        }
    )
    notes = [*fitted.notes, *_on_own_rows(fitted)]
    test = hosmer_lemeshow(fitted, group, observed, expected)
    if fitted.fits.design_based:
        notes.append(f"The tests and intervals follow the errors: {fitted.variance.describe()}.")
    elif test.p > special.chdtrc(test.df, test.statistic):
        notes.append("Some expected counts are below 1, and the p-value allows for that.")
    figures, curves = [], {}
    for view in binary_views(fitted):
        found = {name: line(fitted, view, name) for name in ("intercept", "slope")}
        found["spiegelhalter"] = spiegelhalter(fitted, view)
        curves[view.name], errors = curve(fitted, view)
        for name in _ERRORS:
            found[name] = {"estimate": errors[name], "note": ""} if errors else {"note": _NO_CURVE}
        figures += [{"measure": name, "outcome": view.name, **row} for name, row in found.items()]
    return Calibration(
        test,
        table,
        pd.DataFrame(figures, columns=["measure", "outcome", *_FIGURES, "note"]),
        pd.concat(curves, names=["outcome"]).reset_index("outcome").reset_index(drop=True),
        fitted.title,
        fitted.describe(),
        tuple(notes),
    )


def grouped(fitted: Model, groups: int = 10) -> tuple[Indices, Array, Array]:
    """Each row's quantile group, and the observed and expected counts (groups, categories)."""
    family, sample, p = fitted.family, fitted.sample, fitted.fits.probabilities[0]
    assert isinstance(family, CategoricalFamily)
    weights, member = sample.row_weights, family.indicators(sample.y)[0]
    score = 1 - p[family.base] if family.has_base else np.arange(len(p)) @ p
    group = quantile_groups(score, weights, groups)
    observed, expected = (group_sums(v * weights, group, group.max() + 1).T for v in (member, p))
    return group, observed, expected


def quantile_groups(score: Array, weights: Array, n_groups: int) -> Indices:
    """Cut at the score's quantiles, as if weighted rows were repeated, keeping ties together."""
    score = np.round(score, 12)
    order = np.argsort(score)
    reach = weights[order].cumsum()
    ranks = np.floor(np.arange(1, n_groups) * (reach[-1] - 1) / n_groups + 1e-9)
    edges = score[order[np.searchsorted(reach, ranks, side="right")]]
    return np.unique(np.searchsorted(edges, score), return_inverse=True)[1]


def _on_own_rows(fitted: Model) -> list[str]:
    """What the lines mean where the model has seen the rows."""
    if fitted.held_out:
        return ["These rows were taken for new data, which the model has not seen."]
    if {"rows", "maximum"} & set(fitted.lacks) or "multilevel" in fitted.kinds:
        return []
    logit = type(fitted.family) is Binary and fitted.family.link_name == "logit"
    if logit and fitted.sample.offset is None and "nested" not in fitted.lacks:
        return [
            "On its fitted rows a binary logit has a slope of 1 and an intercept of 0 by "
            "construction. pr.bootstrap_validate estimates them for new rows."
        ]
    return [
        "A slope far from 1 on the fitted rows is evidence of misfit, such as a wrong link or "
        "lines that are not parallel. pr.check looks for the cause."
    ]
