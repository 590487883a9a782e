"""Claims: findings written as data, which a run checks cell by cell."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

from ..errors import OptionError, unknown
from .cell import estimates_r2
from .grid import EXTRAS, Factors, check_number, is_list, is_own, levels, spell
from .names import choose, rekey, respell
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
        return all(
            cell.get(name, EXTRAS.get(name)) in values for name, values in self.where.items()
        )

    def unit(self, plan: Plan) -> str:
        """What the tested value is measured in."""
        if self.over:
            return "ratio"
        if self.statistic == "coverage":
            return "difference in coverage" if self.minus or self.across else "coverage"
        named = [measure for measure in plan.measures if measure.name in self.names]
        return "R²" if all(map(estimates_r2, named)) else "the measure's own units"

    def rule(self, benchmark: str) -> str:
        """The test in words."""
        words = f"{STATISTICS[self.statistic]} of {', '.join(self.measures)}"
        if self.statistic in ("bias", "abs_bias", "rmse"):
            words += f" against {BENCHMARKS[benchmark]}"
        if self.average:
            words += ", averaged over the cells"
        if self.over:
            words += f", divided by {'the lowest, cell by cell,' if self.over[1:] else 'that'} of "
            words += ", ".join(self.over)
        if self.over and math.isfinite(self.over_above):
            words += f" where that exceeds {self.over_above:g}"
        if self.minus:
            words += f", minus that of {self.minus}"
        if self.across:
            words = f"change in the {words}, from the first value of {self.across} to the last"
        bounds = {"at least": self.at_least, "at most": self.at_most}
        span = " and ".join(f"{side} {end:g}" for side, end in bounds.items() if math.isfinite(end))
        cells = "; ".join(f"{k} = {', '.join(map(spell, v))}" for k, v in self.where.items())
        return f"The {words}: {span} ({cells})." if cells else f"The {words}: {span}."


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
    spec = rekey(spec, keys)
    choices = {"statistic": STATISTICS, "benchmark": BENCHMARKS, "average": [True, False]}
    choices |= {"minus": names, "across": plan.varying}
    for key, value in spec.items():
        if key not in keys:
            raise OptionError(unknown("key", key, keys))
        if key in ("measures", "over"):
            listed = value if is_list(value) else [value]
            spec[key] = tuple(choose("measure of this study", m, names) for m in listed)
        if key in choices:
            spec[key] = choose(key, value, choices[key])
        if key in ("at_least", "at_most", "over_above"):
            spec[key] = check_number(key, value)
    if not isinstance(spec.get("text"), str) or not spec.get("measures"):
        raise OptionError("It needs a text and measures.")
    claim = Claim(**spec)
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
    for name, value in rekey(claim.where, plan.factors).items():
        choose("factor", name, plan.factors)
        given = levels(name, value, is_own(name, plan.generator))
        where[name] = [respell(level, plan.levels(name)) for level in given]
        for level in set(where[name]) - set(plan.levels(name)):
            raise OptionError(f"No cell has {name} = {spell(level)}. Correct its where.")
    claim = replace(claim, where=where)
    if not any(map(claim.covers, plan.grid)):
        raise OptionError("No cell has that combination of factors. Correct its where.")
    return claim
