"""The registry, for reading."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING

from ..tables import Section, Table
from .registry import GROUPS, MEASURES, Measure, select_measures

if TYPE_CHECKING:
    import pandas as pd

_FIELDS = (
    "name",
    "label",
    "group",
    "families",
    "range",
    "better",
    "default",
    "formula",
    "reference",
)


def list_measures() -> pd.DataFrame:
    """The registered measures, one a row."""
    import pandas as pd

    return pd.DataFrame([{field: getattr(m, field) for field in _FIELDS} for m in _every()])


def measure_table(*, formulas: bool = False) -> Table:
    """The registered measures under their headings, with their families or their formulas."""
    rows: list[list[str] | Section] = []
    for group, measures in groupby(_every(), key=lambda measure: measure.group):
        rows.append(Section(GROUPS[group]))
        for m in measures:
            span = "{:g} to {:g}".format(*m.range).replace("inf", "∞").replace("-∞ to ∞", "any")
            cells = [m.formula, span, m.reference] if formulas else [m.label, ", ".join(m.families)]
            rows.append([m.name if m.default else f"{m.name}*", *cells])
    columns = ["Key", "Formula", "Range", "Source"] if formulas else ["Key", "Measure", "Models"]
    return Table(columns, rows, notes=["* Only when asked for."], text_columns=range(len(columns)))


def _every() -> list[Measure]:
    return select_measures("all", {kind for m in MEASURES.values() for kind in m.families})
