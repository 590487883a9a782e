"""How often each test rejected, and which rates of a true hypothesis are off their level."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from . import frames
from .cell import Cell
from .grid import WRONG_MODELS, essentials
from .laws import has_wrong_link
from .plan import Plan
from .subjects import Hypothesis
from .tally import Tally

BAND = (0.6, 1.6)
"""The rates that pass for a level, as multiples of it: 3 to 8% for 5%."""

_CHANCE = 0.025  # of so extreme a count, if the rate lay on the edge of that band
_FIGURES = ["test", "term", "rate", "rate_se", "null", "n_used", "n_failed", "note"]


def rejections(plan: Plan, tallies: list[Tally]) -> pd.DataFrame:
    """One row for each cell, test and term."""
    rows = []
    for number, (cell, tally) in enumerate(zip(plan.cells, tallies, strict=True)):
        where = [number, *(cell.factors.get(name) for name in plan.factors)]
        for subject in cell.tests:
            terms: defaultdict[str, Counter[Any]] = defaultdict(Counter)
            for (test, term, rejected, reason), count in tally.rejections.items():
                if test == subject.name:
                    terms[term][rejected, reason] += count
            for term, counts in (terms or {"": Counter()}).items():
                hits, used = counts[True, ""], counts[True, ""] + counts[False, ""]
                rate = hits / used if used else np.nan
                se = np.sqrt(rate * (1 - rate) / (used - 1)) if used > 1 else np.nan
                null = _holds(subject.hypothesis, cell, term)
                figures = [rate, se, null, used, plan.replications - used, _note(tally, counts)]
                rows.append([*where, subject.name, term, *figures])
    return pd.DataFrame(rows, columns=["cell", *plan.factors, *_FIGURES]).astype({"null": bool})


def levels(plan: Plan, tests: pd.DataFrame, measures: pd.DataFrame) -> pd.DataFrame:
    """The rates of true hypotheses, and how often each measure's interval missed."""
    parts = [tests[tests["null"]].drop(columns="null").assign(level=plan.alpha)]
    if plan.ci and len(measures):
        measures = measures[measures["coverage"].notna()]
        if plan.fit is not None:  # its own rows are held fixed, so intervals cover more often there
            measures = measures[measures["cell"] > 0]
        own = {
            "test": measures["measure"] + "_interval",
            "term": [
                "" if pd.isna(equation) else f"[{equation}]" for equation in measures["equation"]
            ],
            "rate": 1 - measures["coverage"],
            "rate_se": measures["coverage_se"],
            "level": round(1 - plan.ci, 12),
        }
        parts.append(measures.assign(**own)[parts[0].columns])
    frame = pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)
    rate, used = frame["rate"].astype(float), frame["n_used"].astype(float)
    low, high = (np.minimum(frame["level"] * times, 1) for times in BAND)
    hits = (rate * used).round()
    off = {
        "too rarely": special.betainc(used - hits, hits + 1, 1 - low) < _CHANCE,
        "too often": special.betainc(hits, used - hits + 1, high) < _CHANCE,
        "not tested": rate.isna(),
    }
    frame["verdict"] = np.select(list(off.values()), list(off), "holds")
    return frame.sort_values("cell", kind="stable", ignore_index=True)


def departures(cell: Cell) -> list[str]:
    """The factors that make a built-in cell's fitted model wrong."""
    factors = essentials(cell.factors)
    wrong = [name for name in WRONG_MODELS if name in factors]
    wrong += ["omitted"] if factors["omitted"] else []
    return [*wrong, "error"] if has_wrong_link(factors) else wrong


def _holds(hypothesis: Hypothesis, cell: Cell, term: str) -> bool:
    """Whether the design guarantees a hypothesis."""
    if hypothesis is Hypothesis.TRUE_VALUE:
        return True
    if cell.fit is not None:
        return hypothesis is Hypothesis.RIGHT_MODEL
    if cell.generator is not None or departures(cell):
        return False
    truth = cell.population
    irrelevant = [f"x{j + 1}" for j in range(truth.predictors, truth.n_fitted)]
    return {
        Hypothesis.RIGHT_MODEL: True,
        Hypothesis.NO_SLOPES: not truth.true_r2,
        Hypothesis.IDLE_TERM: not truth.true_r2 or term.partition(" ")[0] in irrelevant,
        Hypothesis.EQUAL_TERMS: truth.true_r2 > 0 and truth.predictors > 1,
    }[hypothesis]


def _note(tally: Tally, counts: Counter[Any]) -> str:
    undefined = [
        f"no test in {count:,}: {reason or 'it gives no p-value'}"
        for (rejected, reason), count in counts.items()
        if rejected is None
    ]
    return "; ".join(filter(None, [frames.failures(tally.status), *undefined]))
