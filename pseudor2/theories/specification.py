"""From the theories' formulas and a data frame to a mixture's likelihood."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array, Indices
from ..core.basis import Basis
from ..core.frames import as_frame
from ..core.sample import Sample
from ..errors import DataError, ModelError, OptionError, listing
from ..families import Multinomial
from ..models.estimation import MOST_PARAMETERS
from ..models.formula import parse
from ..models.preparation import prepare
from ..models.problem import Problem
from .likelihood import Likelihood
from .nesting import contains

MOST_THEORIES = 12


@dataclass(frozen=True, eq=False)
class Specification:
    """A mixture before its fit. All problems share one set of rows.

    Attributes
    ----------
    names, theories, mixing, pooled
        The theories' names and problems, the mixing design, and all theories' terms together.
    bases
        The working columns of each theory, and last of the mixing model.
    unit_labels, first_rows
        Each unit's label, and its first row.
    """

    names: tuple[Any, ...]
    theories: tuple[Problem, ...]
    mixing: Problem
    pooled: Problem
    bases: tuple[Basis, ...]
    likelihood: Likelihood
    unit_labels: pd.Index
    first_rows: Indices

    @property
    def grouped(self) -> bool:
        return self.likelihood.edges is not None

    @property
    def unit_weights(self) -> Array:
        """How many units each stands for."""
        weights = self.likelihood.units.weights
        return np.ones(len(self.unit_labels)) if weights is None else weights[0]

    def restore(self, params: Array) -> Array:
        """Turn working parameters (batch, k) into those of the user's columns."""
        parts = zip(self.bases, self.likelihood.slices, strict=True)
        return np.hstack([basis.restore(params[:, own]) for basis, own in parts])


def specify(theories: Any, data: Any, groups: Any, mixing: Any, **options: Any) -> Specification:
    """Check and build a mixture. `options` are those of `prepare`."""
    frame = as_frame(data)
    formulas = _formulas(theories, mixing, frame.columns)
    parsed = [parse(formula, frame.columns) for formula in formulas]
    also = [name for each in parsed for name in each.variables]
    also = list(dict.fromkeys(also + [groups] * isinstance(groups, str)))
    problems = [prepare(formula, frame, also=also, **options) for formula in formulas]
    if options["family"] == "ordinal":  # the mixing model keeps the intercept that these drop
        problems[-2] = _with_intercept(problems[-2])
    *own, mixer, pooled = _on_common_rows(problems)
    pooled.check_categories()
    if pooled.weight_type == "sampling":
        raise DataError(
            "A mixture's weights must be whole numbers that count observations. Sampling weights "
            "give its likelihood no scale, so leave them out."
        )

    names, family = tuple(theories), pooled.family
    n_params = sum(family.n_params(problem.sample.n_columns) for problem in own)
    if n_params > MOST_PARAMETERS // 10:
        raise DataError(
            f"The theories have {n_params:,} parameters, past the limit of "
            f"{MOST_PARAMETERS // 10:,}. Is an identifier being treated as a factor?"
        )
    counted = len(parsed[0].outcomes) == 2
    if counted and groups is None and options["weights"] is not None:
        raise OptionError(
            "A row of successes and failures is one unit, so weights could mean more trials or "
            "more units. Multiply the counts, or repeat the rows."
        )
    codes, labels = _units(pooled, groups, counted=counted)
    order = np.arange(len(labels)) if codes is None else np.argsort(codes, kind="stable")
    edges = None if codes is None else np.append(0, np.bincount(codes).cumsum())
    first_rows = order if edges is None else order[edges[:-1]]
    W = mixer.sample.X if codes is None else _unit_design(mixer, codes, first_rows, labels)

    bases = [Basis.of(family, problem.sample.X[0]) for problem in own]
    bases.append(Basis.of(Multinomial(len(names)), W[0]))
    samples = [basis.working(p.sample) for basis, p in zip(bases, own, strict=False)]
    units = bases[-1].working(Sample(np.zeros((1, len(labels)), dtype=np.int8), W))
    if codes is None:  # a weight repeats the whole unit
        units = replace(units, weights=pooled.sample.weights)
        samples = [replace(sample, weights=None) for sample in samples]
    elif (np.diff(codes) < 0).any():
        samples = [sample.rows(order) for sample in samples]
    samples = [replace(sample, X=np.ascontiguousarray(sample.X)) for sample in samples]
    likelihood = Likelihood(family, tuple(samples), units, edges)
    _check_identified(likelihood, names)
    return Specification(
        names, tuple(own), mixer, pooled, tuple(bases), likelihood, labels, first_rows
    )


def _formulas(theories: Any, mixing: Any, columns: pd.Index) -> list[str]:
    """Each theory's formula, then the mixing model's and the pooled regression's."""
    if not isinstance(theories, Mapping) or not 2 <= len(theories) <= MOST_THEORIES:
        raise OptionError(
            f"theories must be a dict of 2 to {MOST_THEORIES} names and their formulas, as in "
            "{'a': 'y ~ x1', 'b': 'y ~ x2'}. For one formula, use pr.fit."
        )
    outcomes = {tuple(map(str, parse(f, columns).outcomes)) for f in theories.values()}
    if len(outcomes) > 1 or outcomes == {()}:
        raise DataError(
            "All theories must explain the same outcome, named before the ~, but the formulas "
            f"are {listing(theories.values())}."
        )
    mixing = "1" if mixing is None else mixing
    if parse(mixing, columns).outcomes:
        raise DataError(f"The mixing formula takes no outcome. Write '~ w', not {mixing!r}.")
    outcome = next(iter(theories.values())).partition("~")[0]
    everything = " + ".join(f"({f.partition('~')[2].strip()})" for f in theories.values())
    return [
        *theories.values(),
        f"{outcome}~ {mixing.split('~', 1)[-1]}",
        f"{outcome}~ {everything}",
    ]


def _with_intercept(problem: Problem) -> Problem:
    X = np.insert(problem.sample.X, 0, 1.0, axis=1)
    sample = replace(problem.sample, X=X)
    return replace(problem, sample=sample, terms=("Intercept", *problem.terms))


def _on_common_rows(problems: list[Problem]) -> list[Problem]:
    """Drop the rows for which a transformation in any of the formulas has no value."""
    if not any(problem.notes for problem in problems):
        return problems
    common = reduce(np.intersect1d, (problem.source.positions for problem in problems))
    return [p.keep(np.flatnonzero(np.isin(p.source.positions, common))) for p in problems]


def _units(problem: Problem, groups: Any, *, counted: bool) -> tuple[Indices | None, pd.Index]:
    """Each row's unit (None if it is its own), and the units' labels."""
    source = problem.source
    if groups is not None:
        codes, labels = source.groups(groups, "groups")
        return codes, labels.rename(groups if isinstance(groups, str) else None)
    if counted or (np.diff(source.positions) == 0).any():  # a row's trials share its theory
        _, first, codes = np.unique(source.positions, return_index=True, return_inverse=True)
        return codes, source.labels[first]
    return None, source.labels


def _unit_design(mixing: Problem, codes: Indices, first_rows: Indices, labels: pd.Index) -> Array:
    W = np.ascontiguousarray(mixing.sample.X[..., first_rows])
    for term, rows, units in zip(mixing.terms, mixing.sample.X[0], W[0], strict=True):
        varies = np.unique(codes[np.abs(rows - units[codes]) > 1e-9 * np.ptp(rows)])
        if len(varies):
            raise DataError(
                f"The mixing term {term!r} varies within {len(varies):,} of the {len(labels):,} "
                f"groups ({listing(labels[varies], 3)}), but a group follows one theory as a "
                "whole. Use a group-level variable, such as its group mean, or leave groups out."
            )
    return W


def _check_identified(likelihood: Likelihood, names: tuple[Any, ...]) -> None:
    if any(own.start == own.stop for own in likelihood.slices):
        raise DataError("Each theory, and the mixing formula, needs an intercept or a predictor.")
    n_units, nobs = likelihood.units.size[0], likelihood.unit_sizes.sum()
    mixing = likelihood.slices[-1]
    if n_units <= mixing.stop - mixing.start or nobs < likelihood.n_params + len(names):
        raise DataError(
            f"{nobs:,.0f} observations in {n_units:,.0f} units are too few for a mixture with "
            f"{likelihood.n_params} parameters, {mixing.stop - mixing.start} of them for mixing. "
            "Use fewer theories or terms."
        )
    family = likelihood.family
    for (a, one), (b, other) in combinations(zip(names, likelihood.theories, strict=True), 2):
        if one.n_columns == other.n_columns and contains(family, one, other):
            raise ModelError(
                f"The theories {a!r} and {b!r} are indistinguishable: their predictors are the "
                "same, or linear in each other, so nothing says which class belongs to which. "
                "Give each theory a predictor of its own, or drop one."
            )
