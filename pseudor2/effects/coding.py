"""Everything that enters a model's linear predictors, laid side by side as one design.

The blocks' designs come first. The offset and any group effects follow as further columns, whose
coefficients are the *extras* that follow the model's own parameters. An equation has a
coefficient of 0 for the columns of other blocks.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.arrays import Array, Indices, Mask
from ..core.design import Design, Factor
from ..core.model import Model
from ..core.source import Source
from ..errors import DataError
from ..models.recipe import FormulaSource
from .conditional import Conditional, conditional_of, normal_rule

FIXED = frozenset(["\0"])
"""What a column reads if no scenario can change it."""

ABSORBED = frozenset(["\0absorbed"])
"""What a column reads if it changes only when the absorbed factors are held at their shares."""

LEVEL = "absorbed level "
"""How the name of an absorbed level's dummy starts, in an equation for the errors' SD."""


class Piece(NamedTuple):
    """Some columns for the fitted rows, and how to build a choice of them for other rows.

    `reads` holds the variables behind each column, or one set for them all.
    """

    design: Design
    reads: Sequence[frozenset[str]] = (FIXED,)
    build: Callable[[pd.DataFrame, Indices], Design] | None = None
    extras: Array = np.empty(0)


class Doubt(NamedTuple):
    """The error of estimated group effects, which a mean is averaged over.

    One `column` holds its SD in each row, which is the length of that row's `loadings`. Its
    coefficient, at `place`, runs over normal nodes.
    """

    column: int
    place: int
    loadings: Callable[[pd.DataFrame], Array]
    nodes: Array
    masses: Array

    def at(self, params: Array, node: float) -> Array:
        moved = params.copy()
        moved[..., self.place] = node
        return moved


@dataclass(frozen=True, eq=False)
class Coding:
    """How variables become columns, and parameters their coefficients.

    Attributes
    ----------
    builders, edges : each piece's `build`, and where each piece starts and the last one ends.
    sets, reads : the distinct sets of variables, and the one that each column reads.
    plain : the columns that are a variable as it stands.
    places : (equations, columns), each coefficient's place among the parameters, or -1.
    ancillary : the places of the ancillary parameters.
    point : the estimates, followed by the extras.
    """

    builders: tuple[Any, ...]
    edges: Indices
    sets: tuple[frozenset[str], ...]
    reads: Indices
    plain: Mapping[int, str]
    places: Indices
    ancillary: Indices
    point: Array
    doubt: Doubt | None = None

    def within(self, names: Collection[str]) -> Mask:
        """Which columns read no other variables than these."""
        return np.array([own.issubset(names) for own in self.sets], dtype=bool)[self.reads]

    def reading(self, names: Collection[str]) -> Mask:
        """Which columns read any of these variables."""
        return np.array([not own.isdisjoint(names) for own in self.sets], dtype=bool)[self.reads]

    def variables(self, columns: Indices) -> set[str]:
        """Those that some columns read."""
        return {name for i in np.unique(self.reads[columns]) for name in self.sets[i]}

    def split(self, params: Array) -> tuple[Array, Array]:
        """Coefficients (draws, equations, columns) and ancillary parameters."""
        padded = np.concatenate([params, np.zeros((len(params), 1))], axis=1)
        return padded.take(self.places, axis=1), params[:, self.ancillary]

    def gather(self, coefficients: Array, ancillary: Array) -> Array:
        """Lay gradients (..., equations, columns) and (..., ancillary) out as the parameters."""
        gradient = np.zeros((*ancillary.shape[:-1], len(self.point) + 1))
        gradient[..., self.places], gradient[..., self.ancillary] = coefficients, ancillary
        return gradient[..., :-1]

    def plus(self, pieces: Sequence[Piece]) -> "Coding":
        """With further columns of the first equation, each piece reading one set of variables."""
        widths = [piece.design.n_columns for piece in pieces]
        places = np.full((len(self.places), sum(widths)), -1)
        places[0] = len(self.point) + np.arange(sum(widths))
        return replace(
            self,
            builders=(*self.builders, *(piece.build for piece in pieces)),
            edges=np.append(self.edges, self.edges[-1] + np.cumsum(widths)),
            sets=(*self.sets, *(piece.reads[0] for piece in pieces)),
            reads=np.append(self.reads, len(self.sets) + np.arange(len(pieces)).repeat(widths)),
            places=np.hstack([self.places, places]),
            point=np.concatenate([self.point, *(piece.extras for piece in pieces)]),
        )

    def code(self, frame: pd.DataFrame, columns: Indices) -> Design:
        """Some columns, in rising order, for a frame that holds their `variables`."""
        parts = [Design.constant(len(frame), present=False)]
        each = np.split(columns, np.searchsorted(columns, self.edges[1:-1]))
        for build, start, own in zip(self.builders, self.edges, each, strict=False):
            if not all(j in self.plain for j in own):
                parts.append(build(frame, own - start))
            elif len(own):
                parts.append(Design(np.array([[frame[self.plain[j]] for j in own]], dtype=float)))
        return side_by_side(parts)


def side_by_side(designs: Sequence[Design]) -> Design:
    designs = [design for design in designs if design.n_columns] or designs[:1]
    if len(designs) == 1:
        return designs[0]
    numbers = np.concatenate([design.numbers for design in designs], axis=1)
    places, dense, coded = [], 0, numbers.shape[1]
    for design in designs:
        d = design.numbers.shape[1]
        places.append(design.places + np.where(design.places < d, dense, coded - d))
        dense, coded = dense + d, coded + design.n_columns - d
    factors = tuple(factor for design in designs for factor in design.factors)
    order = np.concatenate(places)
    return Design(numbers, factors, order if (np.diff(order) < 0).any() else None)


def width(design: Design) -> int:
    """The numbers that a design holds for each row."""
    return design.numbers.shape[1] + 2 * len(design.factors)


def lay_out(
    model: Model,
    estimates: Array,
    context: Mapping[str, Any] | None,
    further: Sequence[Piece] = (),
) -> tuple[Coding, pd.DataFrame, Design]:
    """A fit's coding, with the variables and the design of its own rows."""
    sample, family = model.sample, model.family
    variables: dict[str, Any] = {}
    pieces, names = list[Piece](), list[str]()
    for source, design in zip(model.sources, sample.designs, strict=True):
        variables = _variables(source, design) | variables
        pieces.append(_block(source, design, context))
        names += source.columns
    if sample.offset is not None:
        name = offset_name(model)
        variables.setdefault(name, sample.offset[0])
        pieces.append(Piece(Design(sample.offset[None]), [frozenset([name])], None, np.ones(1)))
        names.append(name)
    variables = _observed(model.source, group_variables(model)) | variables
    pieces += [*further, *_group_effects(model)]
    frame = pd.DataFrame(variables, index=pd.RangeIndex(sample.n_rows), copy=False)
    design = side_by_side([piece.design for piece in pieces])

    sets = list(dict.fromkeys(own for piece in pieces for own in piece.reads))
    reads = np.concatenate(
        [np.resize([sets.index(own) for own in p.reads], p.design.n_columns) for p in pieces]
    ).astype(np.intp)
    plain = {
        j: name
        for j, name in enumerate(names)
        if sets[reads[j]] == {name}
        and design.places[j] < design.numbers.shape[1]
        and np.array_equal(design.numbers[0, design.places[j]], variables[name])
    }
    edges, k = np.cumsum([0, *(piece.design.n_columns for piece in pieces)]), len(estimates)
    chain, places = family.chain(sample), np.full((family.n_equations, design.n_columns), -1)
    for i, own in enumerate(chain.coefficients(np.arange(k)[None])):  # type: ignore[arg-type]
        places[chain.equations[i], edges[i] : edges[i + 1]] = own[0]
    first_extra = edges[len(family.blocks)]
    places[chain.equations[0], first_extra:] = k + np.arange(design.n_columns - first_extra)
    point = np.concatenate([estimates, *(piece.extras for piece in pieces)])
    builders, ancillary = tuple(p.build for p in pieces), np.arange(k - family.n_ancillary, k)
    doubt = None
    if known := conditional_of(model):
        loadings, sd = partial(_loadings, model, known), pieces[-1].design.numbers[0, -1]
        doubt = Doubt(design.n_columns - 1, len(point) - 1, loadings, *normal_rule(sd))
    coding = Coding(builders, edges, (*sets,), reads, plain, places, ancillary, point, doubt)
    return coding, frame, design


def values_of(column: pd.Series) -> Any:
    """A column's array: NumPy's own where it has one, since pandas is quickest with those."""
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def offset_name(model: Model) -> str:
    taken = any("offset" in source.variables for source in model.sources)
    return model.source.offset or ("offset_" if taken else "offset")


def group_variables(model: Any) -> tuple[str, ...]:
    return tuple(getattr(model, "group_variables", ()))


def posterior(model: Any, coding: Coding, chosen: Indices | slice = slice(None)) -> Array:
    """A Bayesian fit's draws, in the layout of `coding.point`."""
    own = model.posterior[chosen]
    effects = [each[chosen].reshape(len(own), -1) for each in model._draws.effects]
    fixed = coding.point[own.shape[1] : len(coding.point) - sum(e.shape[1] for e in effects)]
    return np.hstack([own, np.tile(fixed, (len(own), 1)), *effects])


def is_bayesian(model: Any) -> bool:
    return getattr(model, "posterior", None) is not None


def _build(source: Source, frame: pd.DataFrame, columns: Indices) -> Design:
    """Some of a source's columns, from only the part of a formula that they need."""
    if isinstance(source, FormulaSource):
        design = source.only(columns.tolist()).design(frame)
    else:
        design = source.design(frame).keep(columns)
    return levelled(design, [source.fences.get(source.columns[j]) for j in columns])


def levelled(design: Design, fences: Sequence[tuple[float, float] | None]) -> Design:
    """Let each column that has fences level off smoothly beyond them."""
    if not any(fences):
        return design
    numbers = design.numbers.astype(float)
    for place, own in zip(design.places, fences, strict=True):
        if own and place < numbers.shape[1]:
            inside, room = numbers[:, place].clip(*own), (own[1] - own[0]) / 10
            numbers[:, place] = inside + room * np.tanh((numbers[:, place] - inside) / room)
    return replace(design, numbers=numbers)


def _variables(source: Source, design: Design) -> dict[str, Any]:
    names = source.variables
    if len(set(names)) < len(names):
        raise DataError("Several predictors share a name. Rename them and fit again.")
    if hasattr(source, "reads"):
        return _observed(source, names)
    columns = design.dense()[0]  # these were given as columns, not made from variables
    return {name: columns[source.columns.index(name)].copy() for name in names}


def _observed(source: Source, names: Sequence[str]) -> dict[str, Any]:
    frame = pd.DataFrame(source.frame) if names else {}  # each column would copy the attrs
    rows = slice(None) if source.rows is None else source.rows
    return {name: values_of(frame[name])[rows] for name in names}


def _block(source: Source, design: Design, context: Mapping[str, Any] | None) -> Piece:
    if isinstance(source, FormulaSource) and context:
        source = replace(source, context={**source.context, **context})
    given = [frozenset([name]) for name in source.columns]
    reads = list(getattr(source, "reads", given))
    if source.constant is not None:
        reads[source.constant] = frozenset()
    for j, own in enumerate(reads):  # a column from outside the data reads nothing, yet varies
        if not own and source.columns[j].startswith(LEVEL):
            reads[j] = ABSORBED
        elif not own and j != source.constant and np.ptp(design.keep([j]).dense()):
            reads[j] = FIXED
            _check_outside(source.columns[j], source.variables)
    return Piece(design, reads, partial(_build, source))


def _check_outside(column: str, variables: Sequence[str]) -> None:
    """Refuse a term like ``I(data.age ** 2)``, which would stay behind when age changes."""
    for name in variables:
        if re.search(rf"\.{re.escape(name)}\b|\[['\"]{re.escape(name)}['\"]\]", column):
            raise DataError(
                f"{column} takes {name!r} from outside the model's data, so it cannot follow when "
                f"{name!r} changes. Write the column's bare name in the formula, and fit again."
            )


def _group_effects(model: Any) -> list[Piece]:
    """The estimated effects and any `Doubt`; in a Bayesian fit, a column for each effect."""
    if not group_variables(model):
        return []
    reads = [frozenset(model.group_variables)]
    if known := conditional_of(model):
        own = known.of_rows([(g.codes, g.Z) for g in model.hierarchy.groupings])
        return [
            Piece(Design(own[None]), reads, partial(_doubted, model, known), np.array([1.0, 0.0]))
        ]
    if not is_bayesian(model):
        fitted = Design(model.fits.sample.effects[None])
        return [Piece(fitted, reads, partial(_offsets, model), np.ones(1))]
    each = zip(model.hierarchy.groupings, model.point.effects, strict=True)
    return [effect_columns(*own) for own in each]


def effect_columns(grouping: Any, effects: Array) -> Piece:
    """A column for each of one group term's effects."""
    design, reads = _coded(grouping, grouping.codes, grouping.Z), [frozenset(grouping.variables)]
    return Piece(design, reads, partial(_located, grouping), effects.ravel())


def _offsets(model: Any, frame: pd.DataFrame, columns: Indices) -> Design:
    return Design(model.group_offsets(frame)[None])


def _doubted(model: Any, known: Conditional, frame: pd.DataFrame, columns: Indices) -> Design:
    places = [grouping.locate(frame) for grouping in model.hierarchy.groupings]
    return Design(known.of_rows(places)[None, columns])


def _loadings(model: Any, known: Conditional, frame: pd.DataFrame) -> Array:
    return known.loadings([grouping.locate(frame) for grouping in model.hierarchy.groupings])


def _located(grouping: Any, frame: pd.DataFrame, columns: Indices) -> Design:
    return _coded(grouping, *grouping.locate(frame)).keep(columns)


def _coded(grouping: Any, codes: Indices, Z: Array) -> Design:
    factors = tuple(Factor(codes, grouping.n_groups, z) for z in Z)
    return Design(np.empty((1, 0, len(codes))), factors)
