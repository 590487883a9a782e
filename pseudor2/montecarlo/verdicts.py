"""Judge a claim: its cases with their Monte Carlo errors, and what its verdict depends on."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from .claims import Claim
from .grid import spell
from .plan import Plan
from .tally import Tally, correlations

_MOST_LEVELS = 12  # of a factor whose values each get a verdict
_CLEAR_GAP = 0.3  # in the share of cases met; less may just straddle the half that fails
_SIDE = ["cell", "place", "value", "se"]


def judge(claim: Claim, plan: Plan, results: pd.DataFrame, tallies: list[Tally]) -> pd.DataFrame:
    """One row for each case of a claim: cell, measure, equation, value, se and met.

    A cell's measures come from the same replications, and the errors allow for that.
    """
    name, benchmark = claim.statistic.removeprefix("abs_"), results["benchmark"].iloc[0]
    covered = [number for number, cell in enumerate(plan.grid) if claim.covers(cell)]
    rows = results[results["cell"].isin(covered)]
    sign = np.copysign(1, rows[name]) if claim.statistic == "abs_bias" else 1
    rows = rows[["cell", "measure", "equation"]].assign(
        place=rows.groupby("cell").cumcount(), value=sign * rows[name], se=sign * rows[f"{name}_se"]
    )
    cases = rows[rows["measure"].isin(claim.measures)]
    others = claim.over or ([claim.minus] if claim.minus else [])
    if others:
        cases = _with_rival(cases, rows[rows["measure"].isin(others)])
        cases = cases[~(cases["rival_value"] <= claim.over_above)]
    if claim.across:
        cases = _with_first_level(cases, plan, claim.across)

    sides = [_SIDE, [f"rival_{c}" for c in _SIDE]] if others or claim.across else [_SIDE]
    numbers = np.stack([cases[side].to_numpy(float) for side in sides])
    if claim.average:
        groups = list(cases.groupby("measure", sort=False).indices.values())
        cases = cases.iloc[[group[0] for group in groups]].assign(cell=pd.NA, equation=pd.NA)
        cases = cases.astype({"cell": "Int64", "equation": "Int64"})
    else:
        groups = list(np.arange(len(cases))[:, None])
    within = cache(lambda cell: correlations(tallies[cell], name, benchmark))
    found = [_contrast(numbers[:, group], bool(claim.over), within) for group in groups]
    value, se = np.reshape(found, (-1, 2)).T
    met = (claim.at_least <= value) & (value <= claim.at_most)
    cases = cases[["cell", "measure", "equation"]].assign(value=value, se=se, met=met)
    return cases.reset_index(drop=True)


def verdict(claim: Claim, cases: pd.DataFrame) -> dict[str, Any]:
    values = cases["value"]
    beyond = np.maximum(claim.at_least - values, values - claim.at_most)
    return {
        "verdict": _word(cases),
        "cases": len(cases),
        "met": int(cases["met"].sum()),
        "near_misses": int((~cases["met"] & (beyond <= 2 * cases["se"])).sum()),
        "lowest": values.min(),
        "average": values.mean(),
        "highest": values.max(),
    }


def dependence(
    claim: Claim, plan: Plan, cases: pd.DataFrame, rejudge: Callable[[Claim], pd.DataFrame]
) -> dict[str, str]:
    """The factors at some of whose values the claim fails and at others not, each in a sentence."""
    found = {}
    for factor in plan.varying:
        levels = claim.where.get(factor) or plan.levels(factor)
        if factor == claim.across or len(levels) > _MOST_LEVELS:
            continue
        words, shares = defaultdict(list), []
        for level in levels:
            if claim.average:
                part = rejudge(replace(claim, where=claim.where | {factor: [level]}))
            else:
                chosen = [i for i, cell in enumerate(plan.grid) if cell.get(factor) == level]
                part = cases[cases["cell"].isin(chosen)]
            if part["value"].isna().all():
                continue
            shares.append(part["met"].mean())
            words[_word(part)].append(f"{spell(level)} ({part['met'].sum()} of {len(part)})")
        if "fails" in words and len(words) > 1 and np.ptp(shares) >= _CLEAR_GAP:
            parts = [f"{word} at {', '.join(at)}" for word, at in sorted(words.items())]
            found[factor] = f"By {factor}, it {'; '.join(parts)}."
    return found


def _word(cases: pd.DataFrame) -> str:
    """It holds if every case meets it, holds in part if at least half do, and otherwise fails."""
    if cases["value"].isna().all():
        return "not tested"
    if cases["met"].all():
        return "holds"
    return "holds in part" if cases["met"].mean() >= 0.5 else "fails"


@np.errstate(divide="ignore", invalid="ignore")
def _contrast(sides: Array, ratio: bool, within: Callable[[int], Array]) -> tuple[float, float]:
    """The first side's mean, less or over the second's if there is one, and its error.

    `sides` is (sides, estimates, `_SIDE`), and `within` gives a cell's correlations.
    """
    cells, places, values, errors = np.moveaxis(sides, 2, 0)
    means = values.mean(axis=1)
    if ratio:
        value = means[0] / means[1]
        slopes = np.array([1, -value]) / means[1]
    else:
        slopes = np.array([1.0, -1.0])[: len(means)]
        value = slopes @ means
    terms, variance = errors * slopes[:, None] / errors.shape[1], 0.0
    for cell in np.unique(cells):
        own = (cells == cell) & (terms != 0)
        columns = places[own].astype(int)
        variance += terms[own] @ within(int(cell))[np.ix_(columns, columns)] @ terms[own]
    return value, np.sqrt(np.maximum(variance, 0))


def _with_rival(cases: pd.DataFrame, rivals: pd.DataFrame) -> pd.DataFrame:
    """Set beside each case the lowest other measure of its cell, in its equation or in none."""
    pairs = cases.reset_index(names="case").merge(
        rivals.add_prefix("rival_"), left_on="cell", right_on="rival_cell"
    )
    alike = (pairs["equation"] == pairs["rival_equation"]).fillna(True).astype(bool)
    pairs = pairs[alike & (pairs["measure"] != pairs["rival_measure"])]
    return pairs.sort_values(["case", "rival_value"]).drop_duplicates("case")


def _with_first_level(cases: pd.DataFrame, plan: Plan, factor: str) -> pd.DataFrame:
    """Keep the cases at a factor's last value, and set beside each the one at its first."""
    ignored = {factor} | ({"error"} if "error" not in plan.varying else set())
    rest = [str([cell.get(f) for f in plan.factors if f not in ignored]) for cell in plan.grid]
    keys = [cases["cell"].map(rest.__getitem__), cases["measure"], cases["equation"].fillna(0)]
    groups = cases.assign(row=np.arange(len(cases))).groupby(keys, sort=False)
    first = cases[_SIDE].iloc[groups["row"].transform("first")].set_axis(cases.index)
    last = (groups.cumcount(ascending=False) == 0) & (groups.cumcount() > 0)
    return cases.join(first.add_prefix("rival_"))[last]
