"""Observed against predicted categories."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..errors import OptionError, check_level
from ..measures.statistics import format_measure
from ..tables import Result, Section, Spanner, Table
from .forecasts import with_predictions
from .pooled_predictions import joined_classification, over_copies


@dataclass(frozen=True, eq=False, repr=False)
class Classification(Result):
    """The result of `classification_table`. `counts` has observed rows and predicted columns."""

    counts: pd.DataFrame
    rule: str
    title: str
    description: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.counts) / self.counts.to_numpy().sum())

    @property
    def recall(self) -> pd.Series:
        """The share of each observed category that is predicted right."""
        return np.diag(self.counts) / self.counts.sum(axis=1).rename("recall")

    @property
    def precision(self) -> pd.Series:
        """The share of each predicted category that is right; NaN if it is never predicted."""
        return np.diag(self.counts) / self.counts.sum(axis=0).rename("precision")

    @property
    def sensitivity(self) -> float:
        """For a binary model, the recall of the event."""
        return self._binary_recall(1)

    @property
    def specificity(self) -> float:
        """For a binary model, the recall of the non-event."""
        return self._binary_recall(0)

    def to_frame(self) -> pd.DataFrame:
        """One row a cell: observed, predicted, count."""
        return self.counts.stack().rename("count").reset_index()

    def table(self, digits: int = 3) -> Table:
        def share(value: float) -> str:
            return format_measure("", value, digits)

        names = [str(name) for name in self.counts.columns]
        rows: list[list[str] | Section] = [
            [name, *(format_measure("nobs", count, 1) for count in counts), share(recall)]
            for name, counts, recall in zip(names, self.counts.to_numpy(), self.recall, strict=True)
        ]
        rows += [Section(), ["Share right", *map(share, self.precision), share(self.accuracy)]]
        rule = self.rule
        if len(names) == 2:
            rule += (
                f" Sensitivity {share(self.sensitivity)}, specificity {share(self.specificity)}."
            )
        return Table(
            ["Observed", *names, "Share right"],
            rows,
            title=f"{self.title}: classification",
            lead=self.description,
            notes=[rule, *self.notes],
            spanners=[Spanner("Predicted", 1, len(names) + 1)],
        )

    def _binary_recall(self, category: int) -> float:
        if len(self.counts) != 2:
            raise OptionError("Sensitivity and specificity need two categories. Use recall.")
        return float(self.recall.iloc[category])


@over_copies(joined_classification)
def classification_table(
    model: Any, X: Any = None, y: Any = None, *, threshold: float | None = None, **rows: Any
) -> Classification:
    """Count observed against predicted categories.

    Each row is given its most probable category, or in a binary model the event where its
    probability exceeds `threshold`. The other arguments are as in `calibration`.
    """
    fitted = with_predictions(model, X, y, rows, "classify rows")
    predicted, rule = fitted.fits.predicted[0], "Each row is given its most probable category."
    if threshold is not None:
        if len(fitted.categories) != 2:
            raise OptionError("threshold applies only to binary models.")
        predicted = fitted.fits.probability[0] > check_level("threshold", threshold)
        rule = f"The event is predicted where its probability exceeds {threshold:g}."
    J, labels = len(fitted.categories), list(fitted.categories)
    cells = fitted.sample.y[0].astype(np.intp) * J + predicted
    counts = pd.DataFrame(
        np.bincount(cells, fitted.sample.row_weights, J * J).reshape(J, J),
        index=pd.Index(labels, name="observed"),
        columns=pd.Index(labels, name="predicted"),
    )
    return Classification(counts, rule, fitted.title, fitted.describe(), fitted.notes)
