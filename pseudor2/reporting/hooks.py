"""A regression table's content, laid out for other libraries' table makers."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..adapters.table_makers import Sheet
from ..errors import ModelError

if TYPE_CHECKING:
    from .regression import RegressionTable

_FIELDS = ["estimate", "se", "statistic", "p", "lower", "upper"]


def to_sheet(table: RegressionTable) -> Sheet:
    """Index each column by its labels, which the table makers need to be unique."""
    seen: Counter[str] = Counter()
    labels = {}
    for term, label in table.terms.items():
        seen[label] += 1
        labels[term] = label if seen[label] == 1 else f"{label} ({seen[label]})"

    frames = []
    for column in table.columns:
        own = {labels[term]: column.estimates[term] for term in labels if term in column.estimates}
        if not own:
            raise ModelError(
                f"Model {column.model} has no coefficient to show, which other table makers "
                "cannot lay out. Keep one of its terms, or use this table's own formats."
            )
        frame = pd.DataFrame(map(vars, own.values()), index=list(own))
        frame.loc[frame["kind"] != "coefficient", "p"] = np.nan  # cut-points earn no stars
        frames.append(frame[_FIELDS].astype(float))
    return Sheet(
        names=[column.model for column in table.columns],
        headings=[column.heading for column in table.columns],
        terms=list(labels.values()),
        columns=frames,
        footer=list(table.fit_rows(table.digits)),
        title=table.title,
        notes=[*table.descriptions, *table.notes],
    )
