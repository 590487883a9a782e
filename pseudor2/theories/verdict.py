"""The result of `nonnested_test`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..errors import check_level
from ..tables import Result, Table, format_number, format_p

_TITLES = {"vuong": "Vuong's test", "clarke": "Clarke's test", "j": "J test"}
_LABELS = {"none": "None", "aic": "AIC", "bic": "BIC"}


@dataclass(frozen=True, eq=False, repr=False)
class NonNestedTest(Result):
    """A test between two models.

    Attributes
    ----------
    test
        "vuong", "clarke" or "j".
    correction
        The one behind `statistic`; None for the J test.
    leader
        The model that is ahead once the overfitting is taken off; None for the J test.
    """

    test: str
    _rows: pd.DataFrame
    correction: str | None
    description: tuple[str, ...]
    notes: tuple[str, ...]
    leader: str | None = None

    @property
    def statistic(self) -> Any:
        """Vuong's z, positive for the first model, or the observations that favour it (Clarke).

        For the J test, a Series: the statistic against the "first" and the "second" model.
        """
        return self._value("statistic")

    @property
    def p(self) -> Any:
        """The two-sided p-value, shaped as `statistic`. It allows for the estimation."""
        return self._value("p")

    def preferred(self, level: float = 0.95) -> str | None:
        """The model that the test favours at this confidence: "first", "second" or None."""
        rejected = self.p < 1 - check_level("level", level)
        if self.test == "j":
            return rejected.idxmin() if rejected.sum() == 1 else None
        return self.leader if rejected else None

    def to_frame(self) -> pd.DataFrame:
        """One row a correction, or for the J test one row a model under test.

        The columns are correction, difference (Vuong), statistic, n (Clarke), p, p_textbook and
        p_one_sided; or model, estimate, se, statistic, p, df and p_textbook. `p_textbook` and its
        half `p_one_sided` take the estimates as known, as other programs do.
        """
        return self._rows.copy()

    def table(self, digits: int = 3) -> Table:
        def numbers(*values: float) -> list[str]:
            return [format_number(value, digits, keep_small=True) for value in values]

        known = list(
            self._rows.dropna(subset="p" if self.test == "j" else "statistic").itertuples()
        )
        if self.test == "vuong":
            header = ["Correction", "Log-likelihood lead of the first", "z"]
            rows = [[_LABELS[r.correction], *numbers(r.difference, r.statistic)] for r in known]
        elif self.test == "clarke":
            header = ["Correction", "Favour the first", "Favour the second"]
            rows = [
                [_LABELS[r.correction], f"{r.statistic:,.0f}", f"{r.n - r.statistic:,.0f}"]
                for r in known
            ]
        elif np.all(self._rows["df"] == 1):
            header = ["Model tested", "Rival's coefficient", "Std. error", "Statistic"]
            rows = [[r.model.capitalize(), *numbers(r.estimate, r.se, r.statistic)] for r in known]
        else:
            header = ["Model tested", "Wald χ²", "df"]
            rows = [
                [r.model.capitalize(), *numbers(r.statistic ** (1 + (r.df == 1)), r.df)]
                for r in known
            ]
        if self.test == "j":
            header.append("p")
            rows = [[*row, format_p(r.p, digits)] for row, r in zip(rows, known, strict=True)]
        return Table(
            header,
            rows,
            title=_TITLES[self.test],
            lead=self.description,
            notes=[*self._conclusion(digits), *self.notes],
        )

    def _conclusion(self, digits: int) -> list[str]:
        if np.isnan(self.p).any():
            return []
        winner = self.preferred()
        if winner:
            found = f"favours the {winner} model"
        elif self.test == "j":
            found = "rejects both models" if (self.p < 0.05).all() else "rejects neither model"
        else:
            found = "cannot tell the models apart"
        method = "The p-values allow for the rival's having been fitted to the same rows."
        if self.test != "j":
            method = f"Its p-value is {format_p(self.p, digits)}, whatever the correction."
        return [f"At the 5% level (two-sided), the test {found}.", method]

    def _value(self, column: str) -> Any:
        values = self._rows.set_index(self._rows.columns[0])[column]
        return values if self.correction is None else float(values[self.correction])
