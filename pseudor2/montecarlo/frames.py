"""A study's numbers as data frames."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..measures.registry import Measure
from .cell import Cell, Column, estimates_r2, has_limit
from .grid import spell
from .plan import Plan
from .replicate import BENCHMARKS, Status, Values, limits, replicate
from .tally import Finished, Tally, regress, summarise, summarise_intervals

FAILURES = {
    Status.missing_category: "lacking a category",
    Status.collinear: "with collinear regressors",
    Status.separated: "separated",
    Status.not_converged: "not converged",
}
_UNKNOWN = {
    "population": "no population_r2 or true_r2 is given, or the link's error has no variance",
    "ols": "the data come without their latent outcome",
    "windmeijer": "the true probabilities are constant or not given",
    "risk": "the true probabilities are not given, or the stored run did not keep this benchmark",
}
_PILOT = 16
_AGAINST = ("target", "bias", "bias_se", "rmse", "rmse_se")


def cells(plan: Plan, tallies: list[Tally]) -> pd.DataFrame:
    """One row a cell: its factors, and how its replications ended."""
    counts = np.array([tally.status for tally in tallies], dtype=np.int64)
    frame = pd.DataFrame(plan.grid).rename_axis("cell").reset_index()
    failures = {f"n_{status.name}": counts[:, status] for status in FAILURES}
    return frame.assign(n_used=counts[:, Status.ok], n_failed=counts[:, 1:].sum(axis=1), **failures)


def results(plan: Plan, tallies: list[Tally], benchmark: str) -> pd.DataFrame:
    """One row for each cell, measure and equation."""
    table: defaultdict[str, list[Any]] = defaultdict(list)
    for number, (cell, tally) in enumerate(zip(plan.cells, tallies, strict=True)):
        used, k = tally.values[0].astype(np.int64), len(cell.columns)
        part: dict[str, Any] = {
            "cell": [number] * k,
            **{name: [cell.factors.get(name)] * k for name in plan.factors},
            "measure": [column.measure.name for column in cell.columns],
            "equation": [column.equation for column in cell.columns],
            "benchmark": [benchmark] * k,
            **summarise(tally, benchmark),
            **(summarise_intervals(tally) if plan.ci else {}),
            "n_used": used,
            "n_failed": plan.replications - used,
            **{f"n_{status.name}": [int(tally.status[status])] * k for status in FAILURES},
            "n_undefined": int(tally.status[Status.ok]) - used,
            "note": [_note(cell, tally, place, benchmark) for place in range(k)],
        }
        if plan.fit is not None:
            has = [has_limit(column.measure) for column in cell.columns]
            part["limit"] = np.where(has, limits(cell), np.nan)
            part["own_bias"] = part["mean"] - part["limit"]
        is_r2 = [estimates_r2(column.measure) for column in cell.columns]
        part |= {name: np.where(is_r2, part[name], np.nan) for name in _AGAINST}
        for name, values in part.items():
            table[name].extend(values)
    return pd.DataFrame(table).astype({"cell": int, "equation": "Int64"})


def failures(counts: Any) -> str:
    """Counts by status, in words."""
    return ", ".join(f"{int(counts[s]):,} {words}" for s, words in FAILURES.items() if counts[s])


def _note(cell: Cell, tally: Tally, place: int, benchmark: str) -> str:
    """Why replications are left out of a row, or its numbers are NaN."""
    fitted, used = int(tally.status[Status.ok]), int(tally.values[0, place])
    if not fitted:
        return f"every replication failed: {failures(tally.status)}"
    notes = [failures(tally.status)]
    if used < fitted:
        reason = _why_undefined(cell, cell.columns[place].measure)
        notes.append(f"undefined in {fitted - used:,}: {reason}")
    if not estimates_r2(cell.columns[place].measure):
        notes.append("no bias or RMSE: it estimates no R²")
    elif used and not tally.errors[0, list(BENCHMARKS).index(benchmark), place]:
        notes.append(f"no benchmark: {_UNKNOWN[benchmark]}")
    if cell.ci and tally.intervals[0, place] < used:
        notes.append(f"no interval in {used - int(tally.intervals[0, place]):,}")
    if used == 1:
        notes.append("one replication gives no Monte Carlo error")
    return "; ".join(filter(None, notes))


def _why_undefined(cell: Cell, measure: Measure) -> str:
    if "latent" in measure.needs and np.isnan(cell.family.link.variance):
        return "the link's error has no variance"
    if "maximum" in measure.needs and cell.fit is not None and cell.fit.penalty is not None:
        return "the estimates are penalised"
    if "counted" in measure.needs and cell.draw(range(1))[0].weights is not None:
        return "sampling weights give the likelihood no scale"
    return measure.undefined


def ranking(plan: Plan, frame: pd.DataFrame) -> pd.DataFrame:
    """Order each family's R²s by their mean RMSE, over the cells that have one for all."""
    frame = frame[frame["measure"].isin([m.name for m in plan.measures if estimates_r2(m)])]
    frame = frame.assign(abs_bias=frame["bias"].abs())
    statistics = ["rmse", "abs_bias", "bias", *(["coverage"] if "coverage" in frame else [])]
    by_cell = frame.groupby(["family", "cell", "measure"], sort=False)[statistics].mean()
    ranked = []
    for family, rows in by_cell.groupby(level="family", sort=False):
        rmse = (
            rows["rmse"].droplevel("family").unstack("measure").dropna(axis=1, how="all").dropna()
        )
        shared = rows.index.get_level_values("cell").isin(rmse.index)
        means = rows.mask(np.outer(~shared, [True] * len(statistics)))
        means = means.groupby(level="measure", sort=False).mean()
        wins = rmse.eq(rmse.min(axis=1), axis=0).sum().reindex(means.index, fill_value=0)
        means = means.assign(best_in=wins, cells=len(rmse)).sort_values("rmse", kind="stable")
        means = means.reset_index()
        means.insert(0, "rank", means["rmse"].rank(method="min").astype("Int64"))
        means.insert(0, "family", family)
        ranked.append(means)
    if not ranked:
        return pd.DataFrame(columns=["family", "rank", "measure", *statistics, "best_in", "cells"])
    return pd.concat(ranked, ignore_index=True)


def regression(plan: Plan, tallies: list[Tally], benchmark: str) -> pd.DataFrame:
    """Regress the benchmark on each measure, over all replications of a family's cells."""
    pooled: dict[tuple[str, str], Any] = defaultdict(float)
    for cell, tally in zip(plan.cells, tallies, strict=True):
        sums = tally.errors[:, list(BENCHMARKS).index(benchmark)]
        for place, column in enumerate(cell.columns):
            if estimates_r2(column.measure):
                pooled[cell.factors["family"], column.measure.name] += sums[:, place]
    rows = [
        {"family": family, "measure": measure, **regress(sums), "n_values": int(sums[0])}
        for (family, measure), sums in pooled.items()
    ]
    return pd.DataFrame(rows, columns=None if rows else ["family", "measure", "n_values"])


def value_columns(plan: Plan) -> list[str]:
    """The columns of `values`, the same for every block."""
    equations = max(cell.family.n_equations for cell in plan.cells)
    benchmarks = [name for name, _, _ in _benchmark_columns(equations)]
    ends = ["", "_lower", "_upper"] if plan.ci else [""]
    measures = [_name(c) + end for cell in plan.cells for c in cell.columns for end in ends]
    # A test's terms are known only once it has run.
    pilots = (replace(cell, measures=(), ci=None) for cell in plan.cells if cell.tests)
    tests = [name for cell in pilots for name in _tested(cell, replicate(cell, range(_PILOT)))]
    named = dict.fromkeys([*measures, *tests])
    return ["cell", *plan.factors, "replication", "status", *benchmarks, *named]


def values(plan: Plan, block: Finished, columns: list[str]) -> pd.DataFrame:
    """One row for each replication of a block."""
    cell, found, size = plan.cells[block.number], block.values, len(block.replications)
    assert found is not None
    table: dict[str, Any] = {
        "cell": block.number,
        **{name: [value] * size for name, value in cell.factors.items()},
        "replication": np.array(block.replications),
        "status": np.array([status.name for status in Status])[found.status],
    }
    for name, benchmark, equation in _benchmark_columns(cell.family.n_equations):
        table[name] = found.benchmarks[:, benchmark, equation]
    for place, column in enumerate(cell.columns):
        for end, array in {
            "": found.measures,
            "_lower": found.lower,
            "_upper": found.upper,
        }.items():
            table[_name(column) + end] = array[:, place]
    return pd.DataFrame(table | _tested(cell, found)).reindex(columns=columns)


def spelled(frame: pd.DataFrame, plan: Plan, digits: int = 6) -> pd.DataFrame:
    """Write the factors that are lists, such as the shares, as text."""
    lists = [f for f in plan.factors if f in frame and isinstance(plan.levels(f)[0], tuple)]
    texts = {f: {level: spell(level, digits) for level in plan.levels(f)} for f in lists}
    return frame.assign(**{f: [texts[f].get(level) for level in frame[f]] for f in lists})


def _tested(cell: Cell, found: Values) -> dict[str, Array]:
    names = {test.name: f"{test.name}_p" if test.gives_p else test.name for test in cell.tests}
    return {
        f"{names[test]}[{term}]" if term else names[test]: values
        for (test, term), values in found.tests.items()
    }


def _name(column: Column) -> str:
    return column.measure.name + (f"[{column.equation}]" if column.equation else "")


def _benchmark_columns(equations: int) -> list[tuple[str, int, int]]:
    each = range(1, equations + 1) if equations > 1 else ()
    return [
        (f"{name}_r2" + (f"[{equation}]" if equation else ""), place, equation)
        for place, name in enumerate(BENCHMARKS)
        for equation in (0, *(each if name in ("population", "ols") else ()))
    ]
