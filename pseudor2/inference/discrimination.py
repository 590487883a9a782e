"""DeLong's interval for the area under the ROC curve, and his paired test of two areas."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..core.arrays import Array
from ..core.coefficients import critical_value, two_sided_p
from ..core.model import Model
from ..core.variance import Scaled
from ..errors import check_level, sentence
from ..measures.concordance import mass_below
from ..measures.statistics import format_interval, format_measure
from ..tables import Result, Section, Table, format_p
from .forecasts import binary_on_same_rows
from .lineup import Names

_OWN_ROWS = (
    "On its fitted rows a model's area is optimistic, and the test of nested models is "
    "conservative. pr.cross_validate corrects the first, and pr.compare tests the second."
)


@dataclass(frozen=True, eq=False, repr=False)
class DeLong(Result):
    """The result of `delong`.

    Attributes
    ----------
    areas : one row a model: auc, se, lower, upper.
    covariance : that of the areas.
    differences : one row for each model after the first, minus the one before it: estimate, se,
        lower, upper, statistic, p.
    """

    areas: pd.DataFrame
    covariance: pd.DataFrame
    differences: pd.DataFrame
    level: float
    description: tuple[str, ...]
    notes: tuple[str, ...]

    def to_frame(self) -> pd.DataFrame:
        """Areas, then differences: measure, model, estimate, se, lower, upper, statistic, p."""
        parts = {
            "auc": self.areas.rename(columns={"auc": "estimate"}),
            "difference": self.differences,
        }
        return pd.concat(parts, names=["measure", "model"]).reset_index()

    def table(self, digits: int = 3) -> Table:
        rows: list[list[str] | Section] = []
        for at, row in enumerate(self.to_frame().itertuples()):
            if at == len(self.areas):
                rows.append(Section("Differences"))
            figures = [format_measure("", value, digits) for value in (row.estimate, row.se)]
            interval = format_interval(row.lower, row.upper, digits)
            rows.append([row.model, *figures, interval, format_p(row.p, digits)])
        header = ["", "AUC", "Std. error", f"{100 * self.level:g}% interval", "p"]
        if self.differences.empty:
            header, rows = header[:-1], [row[:-1] for row in rows if isinstance(row, list)]
        title = "Area under the ROC curve, by DeLong's method"
        return Table(header, rows, title=title, lead=self.description, notes=self.notes)


def delong(
    *models: Any,
    X: Any = None,
    y: Any = None,
    names: Names = None,
    level: float = 0.95,
    **rows: Any,
) -> DeLong:
    """Give binary models' areas under the ROC curve, and test each against the one before it.

    The errors are those of DeLong, DeLong and Clarke-Pearson (1988), through the models' clusters,
    weights or survey. An area's interval is formed on the log-odds scale. `X` and `y` are the rows
    to judge all the models on, and the further options are as in `calibration`.
    """
    level = check_level("level", level)
    fitted = binary_on_same_rows(models, names, X, y, rows, "use DeLong's method")
    labels, first = list(fitted), min(fitted.values(), key=lambda model: model.variance.df)
    auc, influence = (
        np.stack(part) for part in zip(*map(_placements, fitted.values()), strict=True)
    )
    covariance, df = _covariance(first, influence), first.variance.df
    reasons = [model.lacks.get("intervals") for model in fitted.values()]
    withheld = np.array([reason is not None for reason in reasons])
    covariance[withheld] = covariance[:, withheld] = np.nan
    notes = [sentence(reason.text) for reason in dict.fromkeys(reasons) if reason]
    critical, se = critical_value(level, df), np.sqrt(np.diag(covariance))
    gap = np.diff(auc)
    gap_se = np.sqrt(np.maximum(se[1:] ** 2 + se[:-1] ** 2 - 2 * np.diag(covariance, 1), 0))
    if (se == 0).any() or (gap_se < 1e-9).any():
        notes.append("An area of 1, or two models that rank the rows alike, leave no error to use.")
    with np.errstate(divide="ignore", invalid="ignore"):
        reach = critical * np.where(se > 0, se, np.nan) / (auc * (1 - auc))
        lower, upper = special.expit(special.logit(auc) + np.outer([-1, 1], reach))
        gap_se = np.where(gap_se < 1e-9, np.nan, gap_se)
    differences = {
        "estimate": gap,
        "se": gap_se,
        "lower": gap - critical * gap_se,
        "upper": gap + critical * gap_se,
        "statistic": gap / gap_se,
        "p": two_sided_p(gap / gap_se, df),
    }
    if first.fits.design_based:
        notes.append(f"Standard errors: {first.variance.describe()}.")
    if not all(model.held_out for model in fitted.values()):
        notes.append(_OWN_ROWS)
    return DeLong(
        pd.DataFrame({"auc": auc, "se": se, "lower": lower, "upper": upper}, index=labels),
        pd.DataFrame(covariance, index=labels, columns=labels),
        pd.DataFrame(differences, [f"{b} − {a}" for a, b in pairwise(labels)]),
        level,
        first.describe(),
        tuple(notes),
    )


def _placements(fitted: Model) -> tuple[Array, Array]:
    """The area, and each row's part in its error, from the share of its pairs in order."""
    event = fitted.sample.y[0] == 1
    mass = np.stack([~event, event]) * fitted.sample.row_weights
    sizes = mass.sum(axis=1)
    below = mass_below(fitted.fits.ranking[0], mass) / sizes[:, None]
    wins = np.where(event, below[0], 1 - below[1])
    auc = mass[1] @ wins / sizes[1]
    return auc, (wins - auc) / np.where(event, sizes[1], sizes[0])


def _covariance(fitted: Model, influence: Array) -> Array:
    if fitted.fits.design_based or isinstance(fitted.variance, Scaled):
        return fitted.fits.variance_of_total(influence[None])[0]
    n = fitted.fits.counts[0][fitted.sample.y[0]]
    return (influence * (fitted.sample.row_weights * n / np.maximum(n - 1, 1))) @ influence.T
