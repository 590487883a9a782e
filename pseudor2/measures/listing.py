"""The registry, for reading."""

import pandas as pd

from ..core.families import CATEGORICAL, FAMILIES
from ..core.tables import Section, Table
from .registry import GROUPS, MEASURES, select_measures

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
    measures = select_measures("all", {kind for m in MEASURES.values() for kind in m.families})
    return pd.DataFrame([{field: getattr(m, field) for field in _FIELDS} for m in measures])


def measure_table(*, formulas: bool = False) -> Table:
    """The registered measures under their headings, with their families or their formulas."""
    rows: list[list[str] | Section] = []
    for group, measures in list_measures().groupby("group", sort=False):
        rows.append(Section(GROUPS[group]))
        for m in measures.itertuples():
            span = "{:g} to {:g}".format(*m.range).replace("inf", "∞").replace("-∞ to ∞", "any")
            cells = [m.formula, span, m.reference] if formulas else [m.label, _models(m.families)]
            rows.append([m.name + "*" * (not m.default), *cells])
    columns = ["Key", "Formula", "Range", "Source"] if formulas else ["Key", "Measure", "Models"]
    return Table(columns, rows, notes=["* Only when asked for."], text_columns=range(len(columns)))


def _models(families: tuple[str, ...]) -> str:
    for name, members in (("all", FAMILIES), ("categorical", CATEGORICAL)):
        if set(members) <= set(families):
            return ", ".join([name, *(family for family in families if family not in members)])
    return ", ".join(families)
