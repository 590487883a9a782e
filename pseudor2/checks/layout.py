"""What a test needs to know of a model's terms, beside its fits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..core.arrays import Array, Indices, total
from ..core.basis import Basis
from ..core.design import Design
from ..core.fits import Fits
from ..core.source import Term

if TYPE_CHECKING:
    from ..core.model import Model

MOST_COLUMNS = 60
"""A term of more columns, such as a fixed effect, gets no test of its own."""


@dataclass(frozen=True, eq=False)
class Layout:
    """The terms in the main equation of a batch of fits.

    Attributes
    ----------
    design, terms
        The user's own columns, and every term but the intercept. Those with a slope for each
        cut-point come last.
    reads
        The variables behind each term, by its name. By default a term is its own variable.
    factors
        The names of terms that are known to be categorical, whatever their coding.
    categories
        The outcome's categories by code.
    basis
        The map from the fits' working parameters to those of `design`, if they differ.
    focus
        The names of the terms that the user asked about; None for all.
    model
        The user's model; None in a study.
    weights
        The rows' weights (batch or 1, rows), if any.
    """

    design: Design
    terms: tuple[Term, ...]
    reads: Mapping[str, frozenset[str]] = field(default_factory=dict)
    factors: frozenset[str] = frozenset()
    categories: tuple[Any, ...] = ()
    basis: Basis | None = None
    focus: tuple[str, ...] | None = None
    model: "Model | None" = None
    weights: Array | None = None

    @classmethod
    def of(cls, model: "Model", focus: Sequence[str] | None = None) -> Self:
        design, terms, reads, factors = model.sample.design, [], {}, set()
        for i, (source, block) in enumerate(zip(model.sources, model.family.blocks, strict=False)):
            if i and not block.refines_location:
                continue
            start, levels = design.n_columns if i else 0, getattr(source, "factors", {})
            design = design.plus(model.sample.designs[i].dense()) if i else design
            for term in source.terms:
                terms.append(term._replace(columns=tuple(start + j for j in term.columns)))
                if levels:
                    reads[term.name] = source.reads[term.columns[0]]  # type: ignore[attr-defined]
                if all(map(levels.get, term.factors)):
                    factors.add(term.name)
        return cls(
            design,
            tuple(terms),
            reads,
            frozenset(factors),
            model.categories,
            model.basis,
            None if focus is None else tuple(focus),
            model,
            model.sample.weights,
        )

    @classmethod
    def plain(cls, design: Design, names: Sequence[str] | None = None) -> Self:
        """Each column is a term, x1, x2 and so on, but for a leading constant."""
        columns = range(design.leads_with_constant, design.n_columns)
        names = names or [f"x{j + 1}" for j in range(len(columns))]
        each = zip(names, columns, strict=True)
        return cls(design, tuple(Term(name, (j,), frozenset([name])) for name, j in each))

    @cached_property
    def chosen(self) -> list[Term]:
        """The terms that get tests of their own."""
        return [t for t in self.terms if self.is_asked(t) and len(t.columns) <= MOST_COLUMNS]

    @cached_property
    def predictors(self) -> dict[frozenset[str], list[Term]]:
        """The chosen main effects, grouped by their variables, so that x and x² come together."""
        groups: dict[frozenset[str], list[Term]] = {}
        for term in self.chosen:
            if len(term.factors) == 1:
                groups.setdefault(self.variables(term), []).append(term)
        return groups

    def is_asked(self, term: Term) -> bool:
        return self.focus is None or term.name in self.focus

    def variables(self, term: Term) -> frozenset[str]:
        return self.reads.get(term.name) or term.factors

    def values(self, *terms: Term) -> Array:
        """The columns of some terms: (batch or 1, columns, rows)."""
        return self.design.keep([j for term in terms for j in term.columns]).dense()

    def centred(self, *terms: Term) -> Array:
        """The same about their means, so that their products lose no digits."""
        values, weights = self.values(*terms), self.weights
        size = values.shape[-1] if weights is None else weights.sum(axis=1)[:, None]
        return np.subtract(values, (total(values, weights) / size)[..., None], order="C")

    def is_categorical(self, term: Term) -> bool:
        """Whether a term is a factor, or its columns take two values each."""
        if term.name in self.factors:
            return True
        if len(term.columns) > MOST_COLUMNS:
            return False
        x = self.values(term)
        ends = (x == x.min(axis=-1, keepdims=True)) | (x == x.max(axis=-1, keepdims=True))
        return bool(ends.all())

    def category(self, code: int) -> str:
        return str(self.categories[code] if self.categories else code)

    def row(self, position: int) -> str:
        return str(position if self.model is None else self.model.source.labels[position])


def patterns(design: Design, offset: Array | None = None) -> Indices:
    """Code the distinct rows of one design from 0."""
    keys = [*design.numbers[0], *(() if offset is None else offset)]
    for factor in design.factors:
        keys += [factor.codes] if factor.values is None else [factor.codes, factor.values]
    codes = np.zeros(design.n_rows, dtype=np.intp)
    for key in keys:
        low, high = key.min(), key.max()
        if ((key == low) | (key == high)).all():  # an indicator needs no sorting
            codes = 2 * codes + (key == high)
            codes = (np.bincount(codes) > 0).cumsum()[codes] - 1
        else:
            own = np.unique(key, return_inverse=True)[1]
            codes = np.unique(codes * (own.max() + 1) + own, return_inverse=True)[1]
    return codes


def in_working_terms(basis: Basis | None, fits: Fits, places: Indices) -> Array:
    """Some of the user's parameters as mixes (k, some) of the working ones; 0 if aliased."""
    k = fits.params.shape[1]
    blocks = (np.eye(min(256, k - start), k, start) for start in range(0, k, 256))
    return np.vstack([(basis.restore(rows) if basis else rows)[:, places] for rows in blocks])
