"""A study in words: the table that it prints as, and its Markdown report."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..tables import Section, Table, format_number
from ..tables.markdown import paragraph
from . import frames, rates
from .cell import estimates_r2
from .grid import spell
from .laws import has_wrong_link
from .plan import Plan
from .replicate import BENCHMARKS

if TYPE_CHECKING:
    from .study import Study

_MOST_MISSES = 60
_MOST_CELLS = 300
_UNITS = {
    "ratio": (1, 2, "×"),
    "R²": (1, 3, " R²"),
    "coverage": (100, 1, "%"),
    "difference in coverage": (100, 1, " points"),
}
_HEADINGS = {"rmse": "RMSE", "abs_bias": "Absolute bias", "bias": "Bias", "coverage": "Coverage"}


def overview(study: Study, digits: int) -> Table:
    """The ranking, or with tests their rates; then the failures and the verdicts."""
    if study.plan.tests:
        table = rates.overview(study, digits)
        table = replace(table, notes=[*table.notes, *_measures_in_words(study, digits)])
    else:
        table = _ranking(study, study.benchmark, digits)
    verdicts = [
        f"{c.verdict.capitalize()} ({c.met} of {c.cases}): {c.claim}"
        + (f" That depends on {c.depends_on}." if c.depends_on else "")
        for c in study.claims().itertuples()
    ]
    notes = [*table.notes, *caveats(study), *verdicts]
    return replace(table, title=study.plan.title, lead=[size(study), *table.lead], notes=notes)


def _measures_in_words(study: Study, digits: int) -> Iterator[str]:
    """The ranking, for a study whose table is taken by its tests."""
    if not study.plan.measures:
        return
    for family, rows in study.ranking().dropna(subset="rmse").groupby("family", sort=False):
        each = [f"{row.measure} {format_number(row.rmse, digits)}" for row in rows.itertuples()]
        yield f"Mean RMSE in the {family} cells: {', '.join(each)}."
    yield "The measures' own results are in to_frame() and ranking()."


def caveats(study: Study) -> list[str]:
    return [*_failures(study), *_gaps(study), *study.plan.notes]


def report(study: Study, figures: Mapping[str, str]) -> str:
    """The whole report, which shows the figures with these file names and titles."""
    plan = study.plan
    parts: list[str | Table] = [
        f"# {paragraph(plan.title)}",
        *_prose(plan.description),
        paragraph(size(study)),
    ]
    if plan.bundled:
        options = f"--seed {study.seed} --replications {plan.replications}"
        parts += [f"```sh\npseudor2 study run {plan.name} --out {plan.name} {options}\n```"]
    if plan.fit is not None and plan.measures:
        parts[1:] = [replace(study.table(), title="")]
    if plan.claims:
        parts += ["## Verdicts", _verdicts(study), *_dependence(study)]
    parts += ["## Design", *_prose(plan.choices), _design(plan), *map(paragraph, plan.notes)]
    if plan.tests:
        parts += rates.sections(study)
    if plan.measures:
        parts += ["## Ranking", *_rankings(study), *_wrong_link(study)]
    if figures:
        dots = "A dot is a cell; a" if plan.measures else "A"
        parts += ["## Figures", f"{dots} line joins the averages over the other factors."]
        parts += [f"![{paragraph(title)}]({name})" for name, title in figures.items()]
    if plan.measures and study.regression()["n_values"].any():
        parts += ["## Regression of the OLS R² on each measure", _regression(study)]
    parts += ["## Failed replications", *map(paragraph, [*_failures(study), *_gaps(study)])]
    parts += _failed_cells(study)
    parts += _misses(study)
    if plan.measures:
        parts += ["## Results by cell", *_results(study)]
    return "\n\n".join(p if isinstance(p, str) else p.to_markdown() for p in parts) + "\n"


def _rankings(study: Study) -> Iterator[Table]:
    # Windmeijer's benchmark is near 1 for any sound model, so it would just order measures by size.
    for benchmark in dict.fromkeys([study.benchmark, "population", "ols", "risk"]):
        if benchmark == study.benchmark or study.ranking(benchmark=benchmark)["cells"].any():
            yield _ranking(study, benchmark, 3)


def _prose(text: str) -> list[str]:
    return [
        paragraph(" ".join(p.split())) for p in textwrap.dedent(text).split("\n\n") if p.strip()
    ]


def size(study: Study) -> str:
    cells, each = len(study.plan.grid), study.plan.replications
    return f"{_count(cells, 'cell')} of {_count(each, 'replication')}, seed {study.seed}."


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _by_family(plan: Plan, frame: pd.DataFrame, cells: Any) -> Iterator[list[str] | Section]:
    """A row for each measure, made by `cells`, under a heading for each family."""
    labels = {measure.name: measure.label for measure in plan.measures}
    for family, rows in frame.groupby("family", sort=False):
        if len(plan.levels("family")) > 1:
            yield Section(str(family).capitalize())
        yield from ([labels[row["measure"]], *cells(row)] for row in rows.to_dict("records"))


def _ranking(study: Study, benchmark: str, digits: int) -> Table:
    ranking = study.ranking(benchmark=benchmark)
    shown = [name for name in _HEADINGS if name in ranking]

    def cells(row: dict[str, Any]) -> list[str]:
        numbers = [format_number(row[name], digits) for name in shown]
        return [*numbers, f"{row['best_in']} of {row['cells']}"]

    rows = list(_by_family(study.plan, ranking, cells))
    results = study.to_frame()
    if others := [measure for measure in study.plan.measures if not estimates_r2(measure)]:
        rows.append(Section("Not ranked, as they estimate no R²"))
    for measure in others:
        means = results.loc[results["measure"] == measure.name, results.columns.intersection(shown)]
        numbers = [format_number(means.mean().get(name, math.nan), digits) for name in shown]
        rows.append([measure.label, *numbers, ""])
    return Table(
        ["Measure", *map(_HEADINGS.__getitem__, shown), "Best in cells"],
        rows,
        lead=[f"Averages over the cells, against {BENCHMARKS[benchmark]}."],
    )


def _wrong_link(study: Study) -> list[str | Table]:
    """Each measure's bias and RMSE where the fitted link suits the error, and where it does not."""
    plan, results = study.plan, study.to_frame()
    wrong = results["cell"].map(lambda cell: plan.builtin and has_wrong_link(plan.grid[cell]))
    if wrong.nunique() < 2:
        return []
    results["bias"] = results["bias"].abs()  # two wrong links can err in opposite directions
    means = results.groupby([wrong, "measure"])[["bias", "rmse"]].mean().unstack(level=0)
    rows = [
        [measure.label, *map(format_number, means.loc[measure.name])]
        for measure in filter(estimates_r2, plan.measures)
    ]
    columns = [
        f"{name}, {link} link" for name in ("Absolute bias", "RMSE") for link in ("right", "wrong")
    ]
    lead = f"Averages over the cells, against {BENCHMARKS[study.benchmark]}."
    return ["## The wrong link", Table(["Measure", *columns], rows, lead=[lead])]


def _regression(study: Study) -> Table:
    def cells(row: dict[str, Any]) -> list[str]:
        return [format_number(row[k]) for k in ("intercept", "slope", "r_squared", "residual_sd")]

    return Table(
        ["Measure", "Intercept", "Slope", "R²", "Residual SD"],
        list(_by_family(study.plan, study.regression(), cells)),
        lead=["Over all replications. A perfect stand-in has intercept 0, slope 1 and R² 1."],
    )


def _verdicts(study: Study) -> Table:
    claims = study.claims().to_dict("records")
    rows = [
        [
            str(claim["number"]),
            claim["claim"],
            claim["verdict"],
            f"{claim['met']} of {claim['cases']}",
            *(_with_unit(claim[name], claim["unit"]) for name in ("lowest", "average", "highest")),
        ]
        for claim in claims
    ]
    return Table(
        ["", "Claim", "Verdict", "Cases met", "Lowest", "Average", "Highest"],
        rows,
        notes=[
            "A claim holds if every case meets its test, holds in part if at least half do, and "
            "otherwise fails. The three numbers describe the tested value over the cases: × marks "
            "a ratio of two measures' statistics, R² a distance on that scale, and % a coverage.",
            *(f"Test {claim['number']}: {claim['rule']}" for claim in claims),
        ],
        text_columns=(0, 1, 2),
    )


def _with_unit(value: float, unit: str) -> str:
    if math.isnan(value):
        return ""
    scale, digits, sign = _UNITS.get(unit, (1, 3, " in its own units"))
    return format_number(scale * value, digits) + sign


def _dependence(study: Study) -> list[str]:
    turning = [claim for claim in study.claims().itertuples() if claim.depends_on]
    if not turning:
        return []
    return [
        "### Where a verdict depends on the design",
        "These claims fail at some values of a factor and not at others, so their verdicts rest on "
        "the values that the design chose.",
        *(paragraph(f"Claim {claim.number}. {claim.dependence}") for claim in turning),
    ]


def _design(plan: Plan) -> Table:
    rows = [[name, ", ".join(map(spell, plan.levels(name)))] for name in plan.factors]
    return Table(["Factor", "Values"], rows, text_columns=(0, 1))


def _failures(study: Study) -> list[str]:
    counts: Any = sum(tally.status for tally in study.tallies)
    failed, total = int(counts[1:].sum()), int(counts.sum())
    if not failed:
        return ["No replication failed."]
    lines = [f"Replications left out: {failed:,} of {total:,} ({frames.failures(counts)})."]
    empty = sum(not tally.status[0] for tally in study.tallies)
    return [*lines, f"Cells in which every replication failed: {empty:,}."] if empty else lines


def _gaps(study: Study) -> list[str]:
    """The measures that were undefined in fits that succeeded."""
    if not study.plan.measures:
        return []
    undefined = study.to_frame().groupby("measure", sort=False)["n_undefined"].sum()
    lines = [
        f"Undefined values of {name}: {count:,}. The results' note column says why."
        for name, count in undefined.items()
        if count
    ]
    if study.plan.claims and any(t.status[0] > 1 and not t.pairs.any() for t in study.tallies):
        lines.append(
            "The run did not keep how the measures vary together, so the claims that compare "
            "them have no Monte Carlo error."
        )
    return lines


def _by_cell(plan: Plan, frame: pd.DataFrame, shown: list[str], most: int, lead: str) -> Table:
    """Some columns beside the factors that tell the cells apart."""
    factors = plan.varying or ["n"]
    head = frame.head(most)
    labels = [[spell(plan.grid[cell].get(name, "")) for name in factors] for cell in head["cell"]]
    numbers = Table.from_frame(head[shown].reset_index(drop=True))
    rest = len(frame) - most
    return Table(
        [*factors, *numbers.columns],
        [[*label, *row] for label, row in zip(labels, numbers.rows, strict=True)],  # type: ignore[misc]
        lead=[lead],
        notes=[f"And {rest:,} more rows; results.csv has every cell."] if rest > 0 else [],
        text_columns=[*range(len(factors)), *(len(factors) + j for j in numbers.text_columns)],
    )


def _failed_cells(study: Study) -> list[Table]:
    cells = study.cells().sort_values("n_failed", ascending=False, kind="stable")
    failed = cells[cells["n_failed"] > 0]
    causes = [f"n_{status.name}" for status in frames.FAILURES]
    lead = "A cell's statistics describe only its other replications."
    return [_by_cell(study.plan, failed, causes, _MOST_MISSES, lead)] if len(failed) else []


def _misses(study: Study) -> list[str | Table]:
    tables: list[str | Table] = []
    for claim in study.claims().itertuples():
        cases = study.cases(claim.number).rename(columns={"se": "MC error"})
        missed = cases[~cases["met"] & cases["cell"].notna()]
        if len(missed):
            shown = [name for name in ("measure", "equation") if cases[name].nunique() > 1]
            lead = (
                f"Claim {claim.number}: {claim.claim} Of {len(missed)} misses, "
                f"{claim.near_misses} lie within two Monte Carlo errors of the bound."
            )
            shown += ["value", "MC error"]
            lead += f" Unit: {claim.unit}."
            tables.append(_by_cell(study.plan, missed, shown, _MOST_MISSES, lead))
    return ["## The cases that miss", *tables] if tables else []


def _results(study: Study) -> Iterator[str | Table]:
    """A table for each statistic, with a row for each cell and a column for each measure."""
    results, names = study.to_frame(), [measure.name for measure in study.plan.measures]
    yield (
        f"The benchmark is {BENCHMARKS[study.benchmark]}. Equations are averaged here; "
        "results.csv has each one, and every Monte Carlo error."
    )
    titles = {
        "mean": "Mean",
        "bias": "Bias",
        "rmse": "RMSE",
        "coverage": "Coverage of each measure's own limit",
    }
    for statistic, title in titles.items():
        if statistic in results and results[statistic].notna().any():
            wide = results.groupby(["cell", "measure"])[statistic].mean().unstack()[names]
            wide = wide.dropna(axis=1, how="all")
            wide.insert(0, "(benchmark)", results.groupby("cell")["target"].mean())
            error = format_number(results[f"{statistic}_se"].max(), 4) or "unknown"
            lead = f"{title}. The largest Monte Carlo error is {error}."
            yield _by_cell(study.plan, wide.reset_index(), list(wide), _MOST_CELLS, lead)
