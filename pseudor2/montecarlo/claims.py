"""Claims: findings written as data, which a run checks cell by cell."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..errors import OptionError, check_choice, unknown
from .grid import Factors, check_number, is_list, is_own, levels, spell
from .replicate import BENCHMARKS

if TYPE_CHECKING:
    from .plan import Plan

STATISTICS = {
    "mean": "mean",
    "bias": "bias",
    "abs_bias": "absolute bias",
    "rmse": "RMSE",
    "coverage": "coverage",
    "width": "interval width",
}


@dataclass(frozen=True)
class Claim:
    """Bounds on a statistic of some measures, in the cells that `where` picks.

    `over` divides the statistic by the lowest of those measures' (where that exceeds
    `over_above`), `minus` subtracts another measure's, and `across` takes the change from a
    factor's first value to its last. With `average`, the mean over the cells is judged.
    """

    text: str
    measures: tuple[str, ...]
    statistic: str = "bias"
    benchmark: str | None = None
    where: dict[str, list[Any]] = field(default_factory=dict)
    at_least: float = -math.inf
    at_most: float = math.inf
    over: tuple[str, ...] = ()
    over_above: float = -math.inf
    minus: str | None = None
    across: str | None = None
    average: bool = False

    @property
    def names(self) -> set[str]:
        """Every measure that the claim needs."""
        return {*self.measures, *self.over, *filter(None, [self.minus])}

    def covers(self, cell: Factors) -> bool:
        return all(cell.get(name) in values for name, values in self.where.items())

    def rule(self, benchmark: str) -> str:
        """The test in words."""
        words = f"{STATISTICS[self.statistic]} of {', '.join(self.measures)}"
        if self.statistic in ("bias", "abs_bias", "rmse"):
            words += f" against {BENCHMARKS[benchmark]}"
        if self.average:
            words += ", averaged over the cells"
        if self.over:
            words += f", divided by {'the lowest' if self.over[1:] else 'that'} of "
            words += ", ".join(self.over)
            words += f" where that exceeds {self.over_above:g}" * math.isfinite(self.over_above)
        if self.minus:
            words += f", minus that of {self.minus}"
        if self.across:
            words = f"change in the {words}, from the first value of {self.across} to the last"
        bounds = {"at least": self.at_least, "at most": self.at_most}
        span = " and ".join(f"{side} {end:g}" for side, end in bounds.items() if math.isfinite(end))
        cells = "; ".join(f"{k} = {', '.join(map(spell, v))}" for k, v in self.where.items())
        return f"The {words}: {span}{f' ({cells})' * bool(cells)}."


def read_claims(given: Any, plan: Plan, names: Iterable[str] | None = None) -> tuple[Claim, ...]:
    """Check a study's claims against its design, and its measures or those named."""
    if not is_list(given) or not all(isinstance(claim, Mapping) for claim in given):
        raise OptionError("claims must be a list of tables: a [[claims]] section for each.")
    claims, names = [], list(names or (measure.name for measure in plan.measures))
    for number, claim in enumerate(given, 1):
        try:
            claims.append(_read(dict(claim), plan, names))
        except OptionError as error:
            raise OptionError(f"Claim {number}: {error}") from None
    return tuple(claims)


def _read(spec: dict[str, Any], plan: Plan, names: list[str]) -> Claim:
    keys = [f.name for f in fields(Claim)]
    for key, value in spec.items():
        if key not in keys:
            raise OptionError(unknown("key", key, keys))
        if key in ("measures", "over"):
            listed = value if is_list(value) else [value]
            spec[key] = tuple(check_choice("measure of this study", m, names) for m in listed)
        if key in ("at_least", "at_most", "over_above"):
            spec[key] = check_number(key, value)
    if not isinstance(spec.get("text"), str) or not spec.get("measures"):
        raise OptionError("It needs a text and measures.")
    claim = Claim(**spec)
    check_choice("statistic", claim.statistic, STATISTICS)
    check_choice("average", claim.average, [True, False])
    choices = {"benchmark": BENCHMARKS, "minus": names, "across": plan.varying}
    for key in choices.keys() & spec.keys():
        check_choice(key, spec[key], choices[key])
    if not math.isfinite(min(abs(claim.at_least), abs(claim.at_most))):
        raise OptionError("It needs a bound: at_least, at_most or both.")
    if claim.at_least > claim.at_most:
        raise OptionError("at_least exceeds at_most, so nothing could meet it.")
    if sum(map(bool, (claim.over, claim.minus, claim.across))) > 1:
        raise OptionError("Give only one of over, minus and across.")
    if claim.statistic in ("coverage", "width") and plan.ci is None:
        raise OptionError(f"{claim.statistic} needs intervals. Add ci = 0.95 to the study.")
    if not isinstance(claim.where, Mapping):
        raise OptionError("where must be a table of factors, such as where = { n = [200, 500] }.")
    where = {}
    for name, value in claim.where.items():
        check_choice("factor", name, plan.factors)
        where[name] = levels(name, value, is_own(name, plan.generator))
        for level in set(where[name]) - set(plan.levels(name)):
            raise OptionError(f"No cell has {name} = {spell(level)}. Correct its where.")
    claim = replace(claim, where=where)
    if not any(map(claim.covers, plan.grid)):
        raise OptionError("No cell has that combination of factors. Correct its where.")
    return claim


def judge(claim: Claim, plan: Plan, results: pd.DataFrame) -> pd.DataFrame:
    """One row for each case of a claim: cell, measure, equation, value, se and met.

    The error of a ratio or a difference treats its two parts as independent.
    """
    name = claim.statistic.removeprefix("abs_")
    covered = [number for number, cell in enumerate(plan.grid) if claim.covers(cell)]
    rows = results[results["cell"].isin(covered)]
    value = rows[name].abs() if claim.statistic == "abs_bias" else rows[name]
    rows = rows[["cell", "measure", "equation"]].assign(value=value, se=rows[f"{name}_se"])
    cases = rows[rows["measure"].isin(claim.measures)]
    others = claim.over or ([claim.minus] if claim.minus else [])
    if others:
        cases = _with_rival(cases, rows[rows["measure"].isin(others)])
        cases = cases[~(cases["rival"] <= claim.over_above)]
    if claim.across:
        cases = _with_first_level(cases, plan, claim.across)
    if claim.average:
        cases = _averaged(cases)
    if claim.over:
        error = np.hypot(cases["se"], cases["rival_se"] * cases["value"] / cases["rival"])
        cases = cases.assign(value=cases["value"] / cases["rival"], se=error / cases["rival"].abs())
    elif "rival" in cases:
        error = np.hypot(cases["se"], cases["rival_se"])
        cases = cases.assign(value=cases["value"] - cases["rival"], se=error)
    cases = cases.assign(met=cases["value"].between(claim.at_least, claim.at_most))
    return cases[["cell", "measure", "equation", "value", "se", "met"]].reset_index(drop=True)


def verdict(claim: Claim, cases: pd.DataFrame) -> dict[str, Any]:
    """It holds if every case meets it, holds in part if at least half do, and otherwise fails."""
    values, met = cases["value"], int(cases["met"].sum())
    word = "holds" if met == len(cases) else "holds in part" if 2 * met >= len(cases) else "fails"
    beyond = np.maximum(claim.at_least - values, values - claim.at_most)
    return {
        "verdict": word if values.notna().any() else "not tested",
        "cases": len(cases),
        "met": met,
        "near_misses": int((~cases["met"] & (beyond <= 2 * cases["se"])).sum()),
        "lowest": values.min(),
        "average": values.mean(),
        "highest": values.max(),
    }


def _with_rival(cases: pd.DataFrame, rivals: pd.DataFrame) -> pd.DataFrame:
    """Set beside each case the lowest other measure of its cell, in its equation or in none."""
    rivals = rivals.set_axis(["cell", "other", "its", "rival", "rival_se"], axis=1)
    pairs = cases.reset_index(names="case").merge(rivals, on="cell")
    alike = (pairs["equation"] == pairs["its"]).fillna(True).astype(bool)
    pairs = pairs[alike & (pairs["measure"] != pairs["other"])]
    return pairs.sort_values(["case", "rival"]).drop_duplicates("case")


def _with_first_level(cases: pd.DataFrame, plan: Plan, factor: str) -> pd.DataFrame:
    """Keep the cases at a factor's last value, and set beside each the one at its first."""
    ignored = {factor} | ({"error"} if "error" not in plan.varying else set())
    rest = [str([cell.get(f) for f in plan.factors if f not in ignored]) for cell in plan.grid]
    keys = [cases["cell"].map(rest.__getitem__), cases["measure"], cases["equation"].fillna(0)]
    groups = cases.groupby(keys, sort=False)
    first = groups[["value", "se"]].transform(lambda column: column.iloc[0])
    last = (groups.cumcount(ascending=False) == 0) & (groups.cumcount() > 0)
    return cases.assign(rival=first["value"], rival_se=first["se"])[last]


def _averaged(cases: pd.DataFrame) -> pd.DataFrame:
    how = {
        name: (lambda se: math.hypot(*se) / len(se)) if name.endswith("se") else _strict_mean
        for name in ("value", "se", "rival", "rival_se")
        if name in cases
    }
    means = cases.groupby("measure", sort=False, as_index=False).agg(how)
    return means.assign(cell=pd.NA, equation=pd.NA).astype({"cell": "Int64", "equation": "Int64"})


def _strict_mean(values: pd.Series) -> float:
    return values.mean(skipna=False)
