"""Put the fits to several imputed data sets on the same knots, centres and scales.

A term such as ``ns(x, df=3)`` learns its columns from the data. If x is imputed, they differ from
copy to copy, and the mean of their coefficients describes no curve at all. Cut-points beside an
absorbed factor are those of its first level, which must likewise be the same in every copy.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..core.model import Model
from ..errors import DataError, ModelError, Pseudor2Warning, listing
from ..models.recipe import FormulaSource, take_probe


def on_one_basis(copies: Sequence[Model]) -> list[Model]:
    """Refit the copies whose columns differ from those of the first copy that can code them all."""
    learned = [code for source in copies[0].sources for code in getattr(source, "learned", ())]
    if not learned:
        return list(copies)
    for pattern in copies:
        try:
            return _like(pattern, copies, learned)
        except DataError as error:  # a B-spline ends where its own copy's values do
            failure = error
    raise ModelError(
        f"Cannot pool these fits: no imputation's {listing(learned)} can code all the others, so "
        "their coefficients may not mean the same. Give the knots and the bounds in the formula, "
        "as in bs(x, knots=[30, 50], lower_bound=18, upper_bound=99), and make any term that "
        "depends on the whole sample a column first."
    ) from failure


def on_one_level(copies: Sequence[Model]) -> list[Model]:
    """Refit the copies whose cut-points rest on another absorbed level than one that all have."""
    first = copies[0]
    if len(copies) < 2 or not first.sample.absorbed or first.family.has_intercept:
        return list(copies)
    bases = []
    for i, name in enumerate(first.source.absorbed):
        levels = [_levels(copy, i) for copy in copies]
        shared = levels[0][np.logical_and.reduce([levels[0].isin(own) for own in levels])]
        if shared.empty:
            raise ModelError(
                f"Cannot pool these fits: no level of {name!r} is in all of them, so their "
                "cut-points have no common base. Label the levels alike in every imputed data set."
            )
        bases.append([own.get_loc(shared[0]) for own in levels])
    return [_based_on(copy, own) for copy, own in zip(copies, np.transpose(bases), strict=True)]


def _levels(copy: Model, i: int) -> pd.Index:
    """The labels of an absorbed factor's levels, in the order of their codes."""
    examples = np.unique(copy.sample.absorbed[i].codes, return_index=True)[1]
    return pd.Index(copy.source.column(copy.source.absorbed[i], "absorbed factor").iloc[examples])


def _based_on(copy: Model, bases: np.ndarray) -> Model:
    if not bases.any():
        return copy
    assert copy.estimator is not None
    factors = tuple(
        factor.keep(np.roll(np.arange(factor.n_columns), -base))
        for factor, base in zip(copy.sample.absorbed, bases, strict=True)
    )
    problem = replace(copy.problem, sample=replace(copy.sample, absorbed=factors))
    with warnings.catch_warnings(action="ignore", category=Pseudor2Warning):  # given already
        return replace(copy.estimator(problem), notes=copy.notes)


def _like(pattern: Model, copies: Sequence[Model], learned: Sequence[str]) -> list[Model]:
    problems = []
    for copy in copies:
        sources, designs = list(copy.sources), list(copy.sample.designs)
        for i, (own, other) in enumerate(zip(copy.sources, pattern.sources, strict=True)):
            if isinstance(own, FormulaSource) and isinstance(other, FormulaSource):
                assert own.frame is not None
                if own is other or not own.learned or _codes_alike(own, other):
                    continue
                designs[i] = other.design(own.frame.iloc[own.positions])
                probe = take_probe(designs[i], own.rows)
                sources[i] = replace(own, recipe=other.recipe, probe=probe)
        problem = replace(
            copy.problem,
            sample=copy.sample.with_designs(designs),
            source=sources[0],
            part_sources=tuple(sources[1:]),
        )
        problems.append(problem)
    pairs = list(zip(copies, problems, strict=True))
    if all(problem.sources == copy.sources for copy, problem in pairs):
        return list(copies)
    note = f"All imputations share the knots, centres and scales of one: {listing(learned)}."
    found = []
    for copy, problem in pairs:
        if problem.sources != copy.sources:
            if copy.estimator is None:
                raise DataError(f"{copy.title} cannot be refitted.")
            copy = copy.estimator(problem)
        found.append(replace(copy, notes=(*copy.notes, note)))
    return found


def _codes_alike(own: FormulaSource, other: FormulaSource) -> bool:
    """Whether another source gives a few of this one's rows the columns that they have."""
    assert own.frame is not None
    positions, X = own.probe
    rebuilt = other.design(own.frame.iloc[positions]).dense()[0]
    return np.allclose(rebuilt, X, rtol=1e-9, atol=1e-10 * np.abs(X).max(axis=1, keepdims=True))
