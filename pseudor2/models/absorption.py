"""Prepare a problem whose factors are absorbed: code them, and drop what cannot be estimated."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..core.design import Factor
from ..core.family import CategoricalFamily
from ..core.problem import Problem
from ..errors import DataError, OptionError, listing

MOST_LEVELS = 2_000_000
_CONSTANT = "for a constant outcome in their absorbed level"


def absorbing(problem: Problem, names: Sequence[str]) -> Problem:
    """Attach the factors in these columns, which take the intercept's place."""
    family, source = problem.family, problem.source
    if family.blocks[0].n_equations > 1 or problem.sample.sets is not None:
        raise OptionError(
            f"absorb= does not apply to the {family.name} family. Write C({names[0]}) in the "
            "formula."
        )
    factors = []
    for name in names:
        codes, levels = pd.factorize(source.column(name, "absorbed factor"))
        if len(levels) > MOST_LEVELS:
            raise DataError(
                f"{name!r} has {len(levels):,} levels, past the limit of {MOST_LEVELS:,}. Group "
                "them."
            )
        factors.append(Factor(codes, len(levels)))
    slopes = [j for j in range(len(source.columns)) if j != source.constant]
    problem = replace(problem, source=replace(source, absorbed=tuple(names)))
    return _with_columns(
        replace(problem, sample=replace(problem.sample, absorbed=(*factors,))), slopes
    )


def estimable(problem: Problem) -> tuple[Problem, str]:
    """Drop the levels whose effects would be infinite, and say what is absorbed."""
    before = problem.sample.n_rows
    rows, factors = _informative_rows(problem), problem.sample.absorbed
    if not len(rows):
        raise DataError(
            f"The outcome is constant within every level of {listing(problem.source.absorbed)}, so "
            "nothing is left to explain. Absorb a coarser factor."
        )
    used = [np.bincount(f.codes, minlength=f.n_columns) > 0 for f in factors]
    if len(rows) < before:
        left_out, had_rows = {**problem.source.left_out}, problem.source.n_used
        problem = problem.keep(rows)
        left_out[_CONSTANT] = left_out.get(_CONSTANT, 0) + had_rows - problem.source.n_used
        problem = replace(problem, source=replace(problem.source, left_out=left_out))
    kept, counts = [], []
    for name, factor, had in zip(
        problem.source.absorbed, problem.sample.absorbed, used, strict=True
    ):
        levels = np.flatnonzero(np.bincount(factor.codes, minlength=factor.n_columns))
        kept.append(factor if len(levels) == factor.n_columns else factor.keep(levels))
        lost = int(had.sum()) - len(levels)
        dropped = f"; {lost:,} more dropped for a constant outcome" if lost else ""
        counts.append(f"{name} ({len(levels):,} levels{dropped})")
    sample = replace(problem.sample, absorbed=tuple(kept), effects=None)
    return replace(problem, sample=sample), f"Absorbed: {', '.join(counts)}."


def _informative_rows(problem: Problem) -> np.ndarray:
    """Leave out levels whose outcomes all lie at one end, until none is left."""
    family, y = problem.family, problem.sample.y[0]
    ends = [0] if "count" in family.kinds else []
    if isinstance(family, CategoricalFamily):
        ends = [0, family.n_categories - 1]
    rows, codes = np.arange(len(y)), [factor.codes for factor in problem.sample.absorbed]
    while True:
        keep = np.ones(len(rows), dtype=bool)
        for own in codes:
            for end in ends:
                varied = np.bincount(own, y != end) > 0
                if not varied.all():
                    keep &= varied[own]
        if keep.all():
            return rows
        rows, y, codes = rows[keep], y[keep], [own[keep] for own in codes]


def _with_columns(problem: Problem, columns: list[int]) -> Problem:
    sample = replace(problem.sample, design=problem.sample.design.keep(columns))
    return replace(problem, sample=sample, source=problem.source.select(columns))
