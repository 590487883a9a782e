"""A study's tests in words and tables."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from ..errors import listing
from ..tables import Section, Table, format_number
from ..tables.markdown import paragraph
from .grid import essentials, spell
from .plan import Plan
from .rejections import BAND

if TYPE_CHECKING:
    from .study import Study

_MOST_ROWS = 40
_MOST_CELLS = 120
_CELLS_A_TABLE = 6
_OFF = ("too often", "too rarely")


def overview(study: Study, digits: int) -> Table:
    """Every rate, if they are few; otherwise each test's range."""
    plan, rates = study.plan, _all_rates(study)
    lead = [f"How often each test rejects, or each interval misses, at {100 * plan.alpha:g}%."]
    if (own_level := _level_of_measures(plan)) != plan.alpha:
        lead.append(f"The measures' intervals should miss {100 * own_level:g}% of the time.")
    if len(rates) > _MOST_ROWS:
        rows = [
            [
                str(test),
                *(_range(own["rate"][own["null"] == null], digits) for null in (True, False)),
            ]
            for test, own in rates.groupby("test", sort=False)
        ]
        return Table(["Test", "Hypothesis true", "Other cells"], rows, "", lead, in_words(study))
    lines: list[list[str] | Section] = []
    for cell, own in rates.groupby("cell"):
        if plan.varying:
            lines.append(Section(_factors(plan.grid[cell], plan.varying)))
        lines += [
            [name_of(row), format_number(row.rate, digits), format_number(row.rate_se, digits)]
            for row in own.itertuples()
        ]
    return Table(["Test", "Rate", "MC error"], lines, "", lead, in_words(study))


def in_words(study: Study) -> list[str]:
    """Whether the tests of true hypotheses hold their level, and why any could not be run."""
    levels, rates = study.levels(), study.rejections()
    judged, off = levels["rate"].notna().sum(), levels[levels["verdict"].isin(_OFF)]
    lines = []
    if judged:
        names = f" They are those of {listing(off['test'].unique(), 12)}." if len(off) else ""
        lines.append(
            f"Rates of a true hypothesis that lie outside {_band(study.plan)} beyond "
            f"Monte Carlo error: {len(off):,} of {judged:,}.{names} See levels() and rejections()."
        )
    tested = rates.groupby("test", sort=False)["n_used"].sum()
    notes = rates.groupby("test")["note"].first()
    return lines + [f"No rate for {test} ({notes[test]})." for test in tested.index[tested == 0]]


def sections(study: Study) -> Iterator[str | Table]:
    """The report's part on the tests."""
    plan, levels = study.plan, study.levels()
    if len(levels):
        off = levels[levels["verdict"].isin(_OFF)]
        yield "## Levels"
        yield paragraph(
            "Where its hypothesis is true, a test should reject, and an interval miss, "
            f"{_band(plan)} of the time. Of {levels['rate'].notna().sum():,} such rates, "
            f"{len(off):,} lie outside that band beyond Monte Carlo error."
        )
        if len(off):
            yield _faults(plan, off)
        yield "The rates follow, in percent. A star marks those, and a blank a test not run."
        yield from _by_cell(plan, levels)
    others = study.rejections().query("not null and n_used > 0")
    if len(others):
        yield "## Power"
        yield "The percentage of rejections where the design does not guarantee the hypothesis."
        yield from _by_cell(plan, others.assign(verdict=""))


def _all_rates(study: Study) -> pd.DataFrame:
    tests, levels = study.rejections(), study.levels()
    intervals = levels[~levels["test"].isin(tests["test"])].assign(null=True)
    return pd.concat([tests, intervals]) if len(intervals) else tests


def _band(plan: Plan) -> str:
    tests, measures = (
        " to ".join(f"{100 * min(level * times, 1):.3g}" for times in BAND) + "%"
        for level in (plan.alpha, _level_of_measures(plan))
    )
    return tests if tests == measures else f"{tests} ({measures} for the measures' intervals)"


def _level_of_measures(plan: Plan) -> float:
    """How often their intervals should miss; that of the tests, if there are none."""
    return round(1 - plan.ci, 12) if plan.ci and plan.measures else plan.alpha


def _range(rates: pd.Series, digits: int) -> str:
    ends = (format_number(end, digits) for end in (rates.min(), rates.max()))
    return " to ".join(dict.fromkeys(ends))


def name_of(row: object) -> str:
    return f"{row.test} {row.term}".strip()  # type: ignore[attr-defined]


def _factors(cell: dict[str, object], names: list[str]) -> str:
    return ", ".join(f"{name} {spell(cell[name])}" for name in names if name in cell)


def _headings(plan: Plan) -> list[str]:
    """Each cell by how it differs from the first of its family."""
    firsts: dict[str, dict[str, object]] = {}
    headings = []
    for cell in plan.grid:
        first = firsts.setdefault(cell["family"], cell)
        differs = [name for name in plan.varying if cell.get(name) != first.get(name)]
        headings.append(_factors(cell, differs) or "first cell")
    return headings


def _faults(plan: Plan, off: pd.DataFrame) -> Table:
    """Worst first: those that reject too often, and then those that are too cautious."""
    headings = _headings(plan)
    off = off.assign(order=off["rate"].where(off["verdict"] == _OFF[0], -off["rate"]))
    rows = [
        [
            name_of(row),
            row.family,
            headings[row.cell],
            *(format_number(100 * v, 1) for v in (row.rate, row.rate_se)),
        ]
        for row in off.sort_values("order", ascending=False, kind="stable").itertuples()
    ]
    return Table(["Test", "Family", "Cell", "Rate, %", "MC error"], rows, text_columns=(0, 1, 2))


def _by_cell(plan: Plan, rates: pd.DataFrame) -> Iterator[str | Table]:
    """For each family, a row for each test and term, and a column for each cell."""
    headings, cells = _headings(plan), rates["cell"].unique()
    stars = rates["verdict"].isin(_OFF).map({True: "*", False: ""})
    rates = rates.assign(
        name=[name_of(row) for row in rates.itertuples()],
        text=(100 * rates["rate"]).map(lambda rate: format_number(rate, 1)) + stars,
    )
    rates = rates[rates["cell"].isin(cells[:_MOST_CELLS]) & rates["rate"].notna()]
    for family, own in rates.groupby("family", sort=False):
        first = next(cell for cell in plan.grid if cell["family"] == family)
        shown = essentials(first) if plan.builtin else first
        described = _factors(shown, plan.varying) or f"the {family} family"
        numbers = own["cell"].unique()
        for start in range(0, len(numbers), _CELLS_A_TABLE):
            some = own[own["cell"].isin(numbers[start : start + _CELLS_A_TABLE])]
            wide = some.pivot(index="name", columns="cell", values="text").loc[
                some["name"].unique()
            ]
            lead = f"The first cell has {described}. The others are named by what differs."
            columns = ["Test", *(headings[int(cell)] for cell in wide.columns)]
            yield Table(columns, wide.fillna("").reset_index().to_numpy().tolist(), lead=[lead])
    if len(cells) > _MOST_CELLS:
        yield f"And {len(cells) - _MOST_CELLS:,} more cells; rejections.csv has them all."
