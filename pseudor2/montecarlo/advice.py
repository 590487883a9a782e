"""The study of one fit: which measure to report for it, and how many rows a precision needs."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..errors import ModelError
from ..tables import Section, Table, format_number
from . import rates
from .cell import estimates_r2
from .grid import check_number
from .names import choose
from .report import caveats, size
from .study import Study

_SAME_TARGET = 1e-4  # a population value this near the latent R² is the latent R²
_MANY_FAILED = 0.05
_COLUMNS = {
    "limit": "Population",
    "own_bias": "Bias",
    "sd": "SD",
    "coverage": "Coverage",
    "rmse": "RMSE as latent R²",
}


class FitStudy(Study):
    """What `run_study(model)` found. It prints as each measure's bias, spread and coverage.

    `to_frame()` also has `limit`, each measure's own value in the population that the fit
    describes, and `own_bias`, its mean's distance from that.
    """

    @property
    def best(self) -> str:
        """The measure to report: of those that estimate the latent R², the one of least RMSE.

        If none does, it is the R² whose error is least in proportion to its own population value.
        """
        if not self.plan.measures or self._candidates.empty:
            raise ModelError(
                "This study has no R² with a spread, so none is best. Run it with the default "
                "measures, and more than one replication."
            )
        return str(self._candidates["loss"].idxmin())

    def rows_needed(self, precision: float | None = None, measure: str | None = None) -> int:
        """The rows at which a measure's interval reaches `precision` to either side.

        The measure is `best` by default. The answer is scaled, by the square-root law, from the
        simulated size that comes nearest, and rounded up to two digits.
        """
        precision = self.plan.precision if precision is None else precision
        check_number("precision", precision, 1e-4, 1)
        names = [each.name for each in self.plan.measures]
        reach = self._reach(self.best if measure is None else choose("measure", measure, names))
        if reach.empty:
            raise ModelError("That measure has no spread in this study. Choose another.")
        nearest: Any = (reach / precision).map(math.log).abs().idxmin()
        rows = nearest * (reach[nearest] / precision) ** 2
        step = 10 ** max(math.floor(math.log10(rows)) - 1, 0)
        return math.ceil(rows / step) * step

    def advice(self, precision: float | None = None) -> str:
        """Say which measure to report, how good it is here, and how many rows a precision needs."""
        precision = self.plan.precision if precision is None else precision
        best, n = self.best, self.plan.grid[0]["n"]
        own = self._candidates.loc[best]
        label = next(measure.label for measure in self.plan.measures if measure.name == best)
        facts = f"a bias of {own['own_bias']:+z.3f} and an SD of {own['sd']:.3f}"
        if own["coverage"] >= 0:
            facts += (
                f", and its {self.plan.ci:.0%} interval covers {own['coverage']:.1%} of the time"
            )
        merit = (
            "estimates the latent R² best" if own["aimed"] else "is the most precise for its size"
        )
        sentences = [
            f"Report {label}: with your {n:,} rows it {merit}, with {facts}.",
            f"To know it to ±{precision:g} takes about {self.rows_needed(precision):,} rows.",
        ]
        failed = self.cells()["n_failed"][0] / self.plan.replications
        if failed > _MANY_FAILED:
            sentences.append(
                f"But {failed:.0%} of samples like yours have no finite estimates, and these "
                "figures leave them out. Merge rare levels, or fit with Firth's penalty."
            )
        return " ".join(sentences)

    def table(self, digits: int = 3) -> Table:
        if not self.plan.measures:
            return super().table(digits)
        results, fit = self.to_frame(benchmark="population"), self.plan.fit
        assert fit is not None
        labels = {measure.name: measure.label for measure in self.plan.measures}
        rows: list[list[str] | Section] = []
        for n, part in results.groupby("n", sort=False):
            rows.append(Section(f"{n:,} rows (the fit's own)" if n == fit.n else f"{n:,} rows"))
            for row in part.to_dict("records"):
                label = labels[row["measure"]]
                label += (
                    ""
                    if pd.isna(row["equation"])
                    else f", category {fit.equations[row['equation'] - 1]}"
                )
                rows.append([label, *(format_number(row[name], digits) for name in _COLUMNS)])
        columns = ["Measure", *_COLUMNS.values()]
        if self.plan.tests:
            columns.append("Rejects")
            rows = [row if isinstance(row, Section) else [*row, ""] for row in rows]
            for n, part in self.rejections().groupby("n", sort=False):
                rows.append(Section(f"Tests at {self.plan.alpha:g}, with {n:,} rows"))
                rows += [
                    [rates.name_of(row), *[""] * len(_COLUMNS), format_number(row.rate, digits)]
                    for row in part.itertuples()
                ]
        notes = [self.advice()] if len(self._candidates) else []
        notes.append(
            "The fit's estimates are taken as the truth. Bias and coverage are of each measure's "
            "own population value."
        )
        if "icc" in self.plan.factors:
            notes.append(f"Latent errors correlate at {self.plan.grid[0]['icc']:g} in a cluster.")
        if not self.plan.draws and results["coverage"].isna().any():
            notes.append("Intervals that need a bootstrap are left out, unless you set draws.")
        if self.plan.tests:
            notes += rates.in_words(self)
        lead = [*fit.description, size(self)]
        return Table(columns, rows, self.plan.title, lead, notes + caveats(self))

    @cached_property
    def _candidates(self) -> pd.DataFrame:
        """The figures at the fit's own size of the R²s that can be `best`, and each one's loss."""
        rows = self.to_frame(benchmark="population").query("cell == 0 and sd > 0 and limit > 0")
        rows = rows[rows["measure"].isin([m.name for m in self.plan.measures if estimates_r2(m)])]
        rows = rows.assign(
            aimed=(rows["limit"] - rows["target"]).abs() <= _SAME_TARGET,
            loss=np.hypot(rows["own_bias"], rows["sd"]) / rows["limit"],
        )
        figures = ["own_bias", "sd", "coverage", "rmse", "aimed", "loss"]
        each = rows.groupby("measure", sort=False)[figures].mean()
        aimed = each[each["aimed"] == 1]
        return aimed.assign(loss=aimed["rmse"]) if len(aimed) else each.assign(aimed=0)

    def _reach(self, measure: str) -> pd.Series:
        """Half the interval's width at each size; without intervals, what the spread implies."""
        rows = self.to_frame()
        rows = rows[rows["measure"] == measure]
        z = special.ndtri(0.5 + (self.plan.ci or 0.95) / 2)
        reach = (rows["width"] / 2).fillna(z * rows["sd"]).groupby(rows["n"]).max()
        return reach[reach > 0]
