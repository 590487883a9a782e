"""A batch of sound replications as tests see it: all at once, or as the models that users fit."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..checks import Layout
from ..core.arrays import Array
from ..core.fits import Fits
from ..core.model import Model
from ..core.problem import Problem
from ..core.reasons import Reason
from ..core.sample import Sample
from ..core.source import Source, Term
from ..errors import Pseudor2Error
from ..models.estimation import estimate
from .cell import Cell
from .draw import Draw


class Row(NamedTuple):
    """What a test gave for one term, or for the whole model, and why it is NaN where it is.

    `values` are p-values, or 1 where there is a flag or a miss; one for each fit.
    """

    term: str
    values: Any
    reason: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class _Columns(Source):
    """Columns without a formula, still grouped into their terms."""

    groups_of: Mapping[Term, tuple[str, ...]]

    @property
    def terms(self) -> tuple[Term, ...]:
        place = {name: j for j, name in enumerate(self.columns)}
        return tuple(
            term._replace(columns=tuple(place[name] for name in names))
            for term, names in self.groups_of.items()
            if names[0] in place
        )


@dataclass(frozen=True, eq=False)
class Trial:
    """The `fits` of some replications, and their `sample` with the columns as a user has them."""

    cell: Cell
    fits: Fits
    sample: Sample
    _models: dict[int, Model] = field(default_factory=dict)

    @cached_property
    def layout(self) -> Layout:
        return _layout(self.cell, self.sample)

    @cached_property
    def batch(self) -> Fits | None:
        """The fits in the parameters that `layout` describes; None if rounding forbids that."""
        if self.cell.generator is None:
            return self.fits
        fits = self.fits.refit(self.sample)  # a generator's columns were fitted standardised
        return fits if fits.finite.all() else None

    @property
    def lacks(self) -> Mapping[str, Reason]:
        plain = self.fits.penalty is None and not self.sample.sampling
        return {} if plain else self.model(0).lacks

    def model(self, member: int) -> Model:
        """One replication, fitted as `fit` would."""
        if member not in self._models:
            sample = self.sample.select(slice(member, member + 1))
            traits = {"variance": self.fits.variance, "penalty": self.fits.penalty}
            self._models[member] = _estimate(self.cell, sample, **traits)
        return self._models[member]

    def layout_of(self, model: Model) -> Layout:
        design, weights = model.sample.design, model.sample.weights
        return replace(self.layout, design=design, weights=weights, basis=model.basis, model=model)

    def one_by_one(self, ask: Callable[[Model], Iterable[Row]]) -> list[Row]:
        """Ask each replication's model, and join the answers by term."""
        values: dict[str, Array] = {}
        reasons: dict[str, str] = {}
        refusal = ""
        for member in range(self.fits.batch):
            try:
                rows = list(ask(self.model(member)))
            except Pseudor2Error as error:
                rows, refusal = [], str(error)
            for term, value, reason in rows:
                values.setdefault(term, np.full(self.fits.batch, np.nan))[member] = value
                if np.isnan(value):
                    reasons[term] = reason
        found = [Row(term, own, reasons.get(term, refusal)) for term, own in values.items()]
        return found or [Row("", np.nan, refusal)]


def population_model(cell: Cell, whole: Draw) -> Model:
    """The fit to a whole population, whose estimates are what a sample's intervals should hold."""
    sample = whole.own_sample(cell.family)
    weights = sample.row_weights[None] * (sample.n_rows / sample.size)
    return _estimate(cell, replace(sample, weights=weights, sampling=False))


def _layout(cell: Cell, sample: Sample) -> Layout:
    if cell.fit is None:
        categories = tuple(range(cell.family.n_categories))
        return replace(Layout.plain(sample.design), categories=categories, weights=sample.weights)
    assert cell.fit.layout is not None
    return replace(cell.fit.layout, design=sample.design, weights=sample.weights)


def _estimate(cell: Cell, sample: Sample, **traits: Any) -> Model:
    layout = _layout(cell, sample)
    if cell.fit is None:
        constant = 0 if cell.family.has_intercept else None
        columns = ("Intercept",) * (constant is not None) + tuple(t.name for t in layout.terms)
    else:
        constant, columns = cell.fit.constant, cell.fit.columns
    groups = {term: tuple(columns[j] for j in term.columns) for term in layout.terms}
    source = _Columns(n_given=sample.n_rows, columns=columns, constant=constant, groups_of=groups)
    setup: dict[str, Any] = {"family": cell.family, "categories": layout.categories, **traits}
    return estimate(Problem(sample=sample, source=source, **setup))
