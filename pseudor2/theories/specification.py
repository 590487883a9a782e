"""From the theories' formulas and a data frame to a mixture's likelihood.

A mixture's problem is that of the pooled regression, with one further design for each theory and
last the mixing design. So whatever selects rows, weights them or drops terms does so for all.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from ..core.arrays import Array, Indices
from ..core.basis import Basis
from ..core.design import Design
from ..core.family import Label
from ..core.frames import as_frame
from ..core.problem import Problem
from ..core.sample import Sample
from ..core.variance import Clustered, Variance
from ..core.weights import check_declared
from ..errors import DataError, ModelError, OptionError, listing
from ..families import Multinomial
from ..inference.nesting import why_not_nested
from ..models.formula import parse
from ..models.preparation import prepare
from .likelihood import Likelihood

MOST_THEORIES = 12
MOST_PARAMETERS = 500
_ROWS = ("rows",)  # the name of groups that are the given rows, each split into its trials


@dataclass(frozen=True, eq=False)
class Specification:
    """A mixture before its fit.

    Attributes
    ----------
    bases
        The working columns of each theory, and last of the mixing model.
    unit_labels, first_rows, unit_codes
        Each unit's label and first row, and each row's unit.
    variance
        How the units depend on each other.
    """

    problem: Problem
    names: tuple[Any, ...]
    bases: tuple[Basis, ...]
    likelihood: Likelihood
    unit_labels: pd.Index
    first_rows: Indices
    unit_codes: Indices
    variance: Variance

    @classmethod
    def of(cls, problem: Problem, names: tuple[Any, ...], groups: pd.Series | None) -> Self:
        """Gather the rows into units. `groups` has a value for each row that the user gave."""
        problem.check_categories()
        family, sample, source = problem.family, problem.sample, problem.source
        *designs, mixing = sample.parts
        n_params = sum(family.n_params(design.n_columns) for design in designs)
        if n_params > MOST_PARAMETERS:
            raise DataError(
                f"The theories have {n_params:,} parameters, past the limit of "
                f"{MOST_PARAMETERS:,}. Is an identifier being treated as a factor?"
            )
        codes, labels = np.arange(sample.n_rows), source.labels
        if groups is not None:
            codes, labels = source.groups(groups.to_numpy(), "groups")
            labels = labels.rename(groups.name)
            if groups.name == _ROWS:
                labels = source.labels[np.unique(codes, return_index=True)[1]]
        order, edges = np.argsort(codes, kind="stable"), np.append(0, np.bincount(codes).cumsum())
        first_rows = order[edges[:-1]]

        def of_units(values: np.ndarray, what: str, cure: str) -> np.ndarray:
            own = values[first_rows]
            varies = np.unique(codes[np.abs(values - own[codes]) > 1e-9 * np.ptp(values)])
            if len(varies):
                raise DataError(
                    f"{what} varies within {len(varies):,} of the {len(labels):,} groups "
                    f"({listing(labels[varies], 3)}), but a group follows one theory as a whole. "
                    f"{cure}, or leave groups out."
                )
            return own

        cure = "Use a group-level variable, such as its group mean"
        terms = zip(mixing.dense()[0], problem.part_sources[-1].columns, strict=True)
        W = np.array([of_units(values, f"The mixing term {t!r}", cure) for values, t in terms])
        design = Design(W.reshape(1, -1, len(labels)))
        units = Sample(np.zeros((1, len(labels)), dtype=np.int8), design)
        if sample.weights is not None and (groups is None or sample.sampling):
            weights = of_units(sample.weights[0], "The sampling weight", "Give each group one")
            units = replace(units, weights=weights[None], sampling=sample.sampling)
            sample = replace(sample, weights=None, sampling=False)
        clusters = problem.variance.units(problem.sample)
        if clusters is not None:
            of_units(clusters, "The cluster", "Use clusters that hold whole groups")

        samples = [sample.with_designs([design]) for design in designs]
        bases = [Basis.of(family, own) for own in samples]
        samples = [basis.working(own) for basis, own in zip(bases, samples, strict=True)]
        if (np.diff(codes) < 0).any():
            samples = [own.rows(order) for own in samples]
        bases.append(Basis.of(Multinomial(len(names)), units))
        units = bases[-1].working(units)
        likelihood = Likelihood(family, tuple(samples), units, None if groups is None else edges)
        _check_identified(likelihood, names)
        variance = problem.variance.rows(first_rows)
        return cls(problem, names, tuple(bases), likelihood, labels, first_rows, codes, variance)

    @property
    def grouped(self) -> bool:
        return self.likelihood.edges is not None

    @property
    def pooled(self) -> Problem:
        """One regression on all the theories' terms."""
        sample = replace(self.problem.sample, parts=())
        return replace(self.problem, sample=sample, part_sources=())

    @property
    def unit_counts(self) -> Array:
        """How many units of the sample each stands for."""
        units = self.likelihood.units
        return np.ones(units.n_rows) if units.sampling else units.row_weights

    @cached_property
    def labels(self) -> list[Label]:
        """Each parameter's name. Its equation is its theory, or a mixing equation."""
        problem, labels = self.problem, []
        *sources, mixing = problem.part_sources
        for name, source in zip(self.names, sources, strict=True):
            for label in problem.family.labels(problem.categories, [source.columns]):
                if label.equation is None:
                    labels.append(label._replace(equation=name))
                else:
                    base = problem.categories[problem.family.base]  # type: ignore[attr-defined]
                    labels.append(label._replace(equation=f"{name}: {label[0]} against {base}"))
        equations = (f"Mixing: {name} against {self.names[0]}" for name in self.names[1:])
        return labels + [Label(e, term) for e in equations for term in mixing.columns]

    def restore(self, params: Array) -> Array:
        """Turn working parameters (batch, k) into those of the user's columns."""
        parts = zip(self.bases, self.likelihood.slices, strict=True)
        return np.hstack([basis.restore(params[:, own]) for basis, own in parts])

    def split(self, params: Array) -> list[Array]:
        """The user's parameters (batch, k) of each theory, and last of the mixing model."""
        return np.split(params, np.cumsum([len(b.aliased) for b in self.bases[:-1]]), axis=1)

    def predictions(self, sample: Sample, draws: Array, theory: int | None = None) -> Array:
        """Probabilities or means (categories, rows), averaged over the user's parameters."""
        family, mixing, sums = self.problem.family, self.likelihood.mixing, np.zeros(1)
        for params in draws[:, None]:
            *own, odds = self.split(params)
            prior = mixing.mean(sample.parts[-1].times(mixing.split(odds)[0]), odds[:, :0])[0]
            for m in range(len(own)) if theory is None else [theory]:
                eta = family.predictors(sample.with_designs([sample.parts[m]]), own[m])
                with np.errstate(over="ignore"):
                    mean = family.mean(eta, family.ancillary(own[m]))[0]
                sums = sums + (prior[m] * mean if theory is None else mean)
        return sums / len(draws)


def specify(
    theories: Any, data: Any, groups: Any, mixing: Any, cluster: Any, **options: Any
) -> tuple[Problem, pd.Series | None]:
    """Build a mixture's problem, and each given row's group. `options` are those of `prepare`."""
    frame = as_frame(data)
    *formulas, mixing = _formulas(theories, mixing, frame.columns)
    parsed = [parse(formula, frame.columns) for formula in (*formulas, mixing)]
    also = [name for each in parsed for name in each.variables]
    also = list(dict.fromkeys(also + [name for name in (groups, cluster) if isinstance(name, str)]))
    problems = [prepare(formula, frame, also=also, **options) for formula in formulas]
    check_declared(options.get("weight_type"), problems[0].weight_type)
    if not problems[0].family.has_intercept:  # the mixing model keeps what cut-points replace
        options |= {"family": "multinomial", "link": None}
    pooled, *parts = _on_common_rows([*problems, prepare(mixing, frame, also=also, **options)])
    problem = replace(
        pooled,
        sample=replace(pooled.sample, parts=tuple(part.sample.design for part in parts)),
        part_sources=tuple(part.source for part in parts),
    )
    source = problem.source
    if cluster is not None:
        label = cluster if isinstance(cluster, str) else ""
        problem = replace(problem, variance=Clustered.of(source.groups(cluster)[0], label))
    counted = len(parsed[0].outcomes) == 2
    if groups is None and counted and options["weights"] is not None:
        raise OptionError(
            "A row of successes and failures is one unit, so weights could mean more trials or "
            "more units. Multiply the counts, or repeat the rows."
        )
    if groups is not None:
        values = source.column(groups, "groups").rename(groups if isinstance(groups, str) else None)
    elif counted or (np.diff(source.positions) == 0).any():  # a row's trials share its theory
        return problem, pd.Series(np.arange(source.n_given), name=_ROWS)
    else:
        return problem, None
    places = np.zeros(source.n_given, dtype=np.intp)
    places[source.positions] = np.arange(len(values))
    return problem, values.iloc[places]


def _formulas(theories: Any, mixing: Any, columns: pd.Index) -> list[str]:
    """The pooled regression's formula, then each theory's, then the mixing model's."""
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
        f"{outcome}~ {everything}",
        *theories.values(),
        f"{outcome}~ {mixing.split('~', 1)[-1]}",
    ]


def _on_common_rows(problems: list[Problem]) -> list[Problem]:
    """Drop the rows for which a transformation in any of the formulas has no value."""
    positions = [problem.source.positions for problem in problems]
    if all(np.array_equal(own, positions[0]) for own in positions):
        return problems
    common = reduce(np.intersect1d, positions)
    return [p.keep(np.flatnonzero(np.isin(p.source.positions, common))) for p in problems]


def _check_identified(likelihood: Likelihood, names: tuple[Any, ...]) -> None:
    if any(own.start == own.stop for own in likelihood.slices):
        raise DataError("Each theory, and the mixing formula, needs an intercept or a predictor.")
    n_units, nobs = likelihood.n_units, likelihood.unit_sizes.sum()
    mixing = likelihood.slices[-1]
    if n_units <= mixing.stop - mixing.start or nobs < likelihood.n_params + len(names):
        raise DataError(
            f"{nobs:,.0f} observations in {n_units:,.0f} units are too few for a mixture with "
            f"{likelihood.n_params} parameters, {mixing.stop - mixing.start} of them for mixing. "
            "Use fewer theories or terms."
        )
    family = likelihood.family
    for (a, one), (b, other) in combinations(zip(names, likelihood.theories, strict=True), 2):
        if one.n_columns == other.n_columns and not why_not_nested(family, one, family, other):
            raise ModelError(
                f"The theories {a!r} and {b!r} are indistinguishable: their predictors are the "
                "same, or linear in each other, so nothing says which class belongs to which. "
                "Give each theory a predictor of its own, or drop one."
            )
