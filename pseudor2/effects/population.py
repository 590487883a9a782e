"""The rows that a model was fitted to, and their design under a scenario.

A design column that reads only variables which the scenario sets is the same in every row. One
that reads none of them is the observed column. Only a column that reads both kinds is rebuilt row
by row, so most scenarios share their observed columns and differ by a constant.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..core.arrays import Array, Indices
from ..core.design import Design
from ..core.frames import value_labels
from ..core.model import Model
from ..errors import OptionError, listing
from ..models.subpopulation import subpopulation
from .coding import ABSORBED, Coding, group_variables, offset_name, side_by_side, values_of, width
from .scenarios import Shares, Variables, changed_values

_CHUNK_FLOATS = 2**22
_MOST_HELD = 2**28
_MOST_MIXES = 100_000
_GLANCE = 1000  # rows that show whether merging equal rows could pay

Setting = Mapping[str, Any]
"""For each variable that is set: a value, `Shares`, or a function of its observed values."""


class Block(NamedTuple):
    """Some rows under some scenarios, which `scenarios` and `rows` place among those asked for.

    `fixed` holds the `constant` columns for each scenario, and `X` the `varying` ones for each
    row, in the order in which it stores them.
    """

    scenarios: Indices
    rows: slice
    constant: Indices
    fixed: Design
    varying: Indices
    X: Design
    weights: Array


@dataclass(frozen=True, eq=False)
class Population:
    """Weighted rows, as variables and as a design. Factors in `shares` are held at those."""

    coding: Coding
    frame: pd.DataFrame
    design: Design
    weights: Array
    shares: Mapping[str, Shares] = field(default_factory=dict)

    def subset(self, rows: Indices | slice) -> Self:
        if isinstance(rows, slice) and rows == slice(None):
            return self
        frame = self.frame.iloc[rows].reset_index(drop=True)
        return replace(self, frame=frame, design=self.design.rows(rows), weights=self.weights[rows])

    def at_shares(self) -> Self:
        """The same rows, with the columns of any absorbed factors at their means."""
        mask, n_rows = self.coding.reading(ABSORBED), len(self.weights)
        if not mask.any():
            return self
        held, rest = np.flatnonzero(mask), np.flatnonzero(~mask)
        if len(held) * n_rows > _MOST_HELD:
            raise OptionError("There are too many rows to hold absorbed factors. Leave others out.")
        means = self.design.keep(held).project((self.weights / self.weights.sum())[None, None])
        parts = [self.design.keep(rest), Design(means.mT.repeat(n_rows, axis=2))]
        return replace(self, design=side_by_side(parts).keep(np.argsort(np.append(rest, held))))

    def chunks(self) -> Iterator[Self]:
        """Walk the rows in parts, each small enough to build designs for."""
        parts = list(_chunks(len(self.weights), width(self.design)))
        return iter([self]) if len(parts) == 1 else map(self.subset, parts)

    def under(self, setting: Setting, *, merge: bool = True) -> Self:
        """The same rows with some variables set. Those that become alike may be merged."""
        if not setting:
            return self
        frame, shares, held = self._prepare(setting)
        points = {name: setting[name] for name in held - shares.keys()}
        touched = self.coding.reading(setting)
        rebuilt, observed = np.flatnonzero(touched), np.flatnonzero(~touched)
        rows, weights = np.arange(len(frame)), self.weights
        if merge:
            rows, weights = self._distinct(observed, [frame[n] for n in frame if n not in held])
        frame = _assign(frame.iloc[rows], points)
        parts = [self.design.rows(rows).keep(observed), self._code(frame, rebuilt, shares)]
        design = side_by_side(parts).keep(np.argsort(np.append(observed, rebuilt)))
        return replace(self, frame=frame, design=design, weights=weights, shares=shares)

    def code_pair(
        self, name: str, sides: Sequence[Array], columns: Indices
    ) -> tuple[Design, Design]:
        """Some columns of the design at two values of a variable for each row, built together."""
        n, names = len(self.frame), self.coding.variables(columns)
        twice = {v: values_of(self.frame[v]).take(np.arange(2 * n) % n) for v in names - {name}}
        frame = pd.DataFrame({**twice, name: np.concatenate(sides)}, copy=False)
        both = self._code(frame, columns, self.shares)
        return both.rows(slice(n)), both.rows(slice(n, None))

    def blocks(self, settings: Sequence[Setting], rows: Indices | None = None) -> Iterator[Block]:
        """Cover every pair of a scenario and a row.

        Without `rows`, rows that a scenario makes alike are merged, and their weights added.
        """
        alike = defaultdict(list)
        for place, setting in enumerate(settings):
            kinds = ((name, v if _special(v) else None) for name, v in setting.items())
            alike[frozenset(kinds)].append(place)
        for places in alike.values():
            for block in self._alike([settings[place] for place in places], rows):
                yield block._replace(scenarios=np.array(places)[block.scenarios])

    def _prepare(self, setting: Setting) -> tuple[pd.DataFrame, dict[str, Shares], set[str]]:
        """The frame with its changed variables, all shares, and the variables that are held."""
        shares = {name: mix for name, mix in self.shares.items() if name not in setting}
        shares |= {name: v for name, v in setting.items() if isinstance(v, Shares)}
        changed = {n: changed_values(v, self.frame[n]) for n, v in setting.items() if callable(v)}
        return _assign(self.frame, changed), shares, setting.keys() - changed.keys()

    def _alike(self, settings: list[Setting], rows: Indices | None) -> Iterator[Block]:
        """The blocks of scenarios that differ only in the values that they set."""
        coding, everyone = self.coding, np.arange(len(settings))
        frame, shares, held = self._prepare(settings[0])
        points = {n: _array([s[n] for s in settings]) for n in held - shares.keys()}
        within, touched = coding.within(held), coding.reading(settings[0])
        coded, level, rebuilt, observed = (
            np.flatnonzero(a & b) for a in (within, ~within) for b in (touched, ~touched)
        )
        if rows is None:
            free = [frame[name] for name in sorted(coding.variables(rebuilt) - held)]
            rows, weights = self._distinct(observed, free)
        else:
            weights = self.weights[rows]

        constant, unmerged = np.append(level, coded), weights is self.weights
        if len(rebuilt):
            frame = _assign(frame, {}, coding.variables(rebuilt))
        for some in _chunks(len(settings), width(self.design)):
            places, first = everyone[some], np.full(len(everyone[some]), rows[0])
            parts = [self.design.rows(first[:1]).keep(level).rows(0 * first)]
            if len(coded):
                values = {name: column[some] for name, column in points.items()}
                template = pd.DataFrame(values, index=pd.RangeIndex(len(first)))
                parts.append(self._code(template, coded, shares))
            fixed = side_by_side(parts)
            for part in _chunks(len(rows), width(self.design)):
                X = self.design.rows(part if unmerged else rows[part]).keep(observed)
                block = Block(places, part, constant, fixed, observed, X, weights[part])
                if len(rebuilt):
                    yield from self._each(block, frame.iloc[rows[part]], points, shares, rebuilt)
                else:
                    yield _as_stored(block)

    def _each(
        self, block: Block, frame: pd.DataFrame, points: Setting, shares: Any, rebuilt: Indices
    ) -> Iterator[Block]:
        """One block a scenario, with the columns that it changes row by row."""
        n_rows, varying = len(frame), np.append(block.varying, rebuilt)
        for some in _chunks(len(block.scenarios), width(self.design) * n_rows):
            places = block.scenarios[some]
            values = {name: column[places].repeat(n_rows) for name, column in points.items()}
            stacked = _assign(frame.iloc[np.tile(np.arange(n_rows), len(places))], values)
            built = self._code(stacked, rebuilt, shares)
            for at in range(len(places)):
                X = side_by_side([block.X, built.rows(slice(at * n_rows, (at + 1) * n_rows))])
                fixed = block.fixed.rows(np.array([some.start + at]))
                own = block._replace(scenarios=places[at : at + 1], fixed=fixed, varying=varying)
                yield _as_stored(own._replace(X=X))

    def _code(self, frame: pd.DataFrame, columns: Indices, shares: Mapping[str, Shares]) -> Design:
        """Some columns of the design, each averaged over the levels of the factors it reads."""
        coding, n_rows = self.coding, len(frame)
        mixing = coding.reading(shares)[columns]
        if not mixing.any():
            return coding.code(frame, columns)
        sets, places = coding.reads[columns], [np.flatnonzero(~mixing)]
        parts = [coding.code(frame, columns[places[0]])]
        for i in np.unique(sets[mixing]):
            names, own = [n for n in shares if n in coding.sets[i]], np.flatnonzero(sets == i)
            levels, weights = _combinations(shares, names)
            X, loadings = np.zeros((1, len(own), n_rows)), np.zeros(())
            doubt = coding.doubt if coding.doubt and coding.doubt.column in columns[own] else None
            for some in _chunks(len(levels), (width(self.design) + len(own)) * n_rows):
                values = zip(names, zip(*levels[some], strict=True), strict=True)
                stacked = frame.iloc[np.tile(np.arange(n_rows), len(levels[some]))]
                stacked = _assign(stacked, {n: _array(v).repeat(n_rows) for n, v in values})
                built = coding.code(stacked, columns[own]).dense()
                X[0] += weights[some] @ built.reshape(len(own), -1, n_rows)
                if doubt:  # an SD is not linear in the dummies, but its loadings are
                    built = doubt.loadings(stacked)
                    loadings = loadings + weights[some] @ built.reshape(len(built), -1, n_rows)
            if doubt:
                X[0, columns[own] == doubt.column] = np.linalg.norm(loadings, axis=0)
            parts.append(Design(X))
            places.append(own)
        return side_by_side(parts).keep(np.argsort(np.concatenate(places)))

    def _distinct(self, columns: Indices, variables: list[pd.Series]) -> tuple[Indices, Array]:
        """One row for each combination of some columns and variables, unless that saves little."""
        n_rows = len(self.weights)
        glance = self.design.rows(slice(_GLANCE)).keep(columns)
        keys = glance.times(np.sqrt(np.arange(2, len(columns) + 2) * np.pi)[None, None] % 1)
        if len(np.unique(keys)) > 0.99 * glance.n_rows:
            return np.arange(n_rows), self.weights
        design = self.design.keep(columns)
        coded = [part for f in design.factors for part in (f.codes, f.values) if part is not None]
        codes, count = np.zeros(n_rows, dtype=np.intp), 1
        for column in (*design.numbers[0], *coded, *variables):
            own, values = pd.factorize(column, use_na_sentinel=False)
            if len(values) < 0.9 * n_rows:
                codes, values = pd.factorize(codes * len(values) + own)
            if (count := len(values)) >= 0.9 * n_rows:
                return np.arange(n_rows), self.weights
        rows = np.empty(count, dtype=np.intp)
        rows[codes] = np.arange(n_rows)
        return rows, np.bincount(codes, self.weights).astype(float)


def variables_of(
    model: Model, populations: Sequence[Population], fitted: pd.DataFrame | None = None
) -> Variables:
    """The observed variables of a fit, pooled over its imputations."""
    frame, weights = populations[0].frame, populations[0].weights
    if len(populations) > 1:
        frame = pd.concat([each.frame for each in populations], ignore_index=True)
        weights = np.concatenate([each.weights for each in populations])
    levels = {k: v for source in model.sources for k, v in getattr(source, "levels", {}).items()}
    for name in group_variables(model):
        if name not in levels and frame[name].dtype.kind not in "iuf":
            levels[name] = tuple(frame[name].unique())
    own = {name for source in model.sources for name in source.variables}
    groups = tuple(name for name in group_variables(model) if name not in own)
    labels = {name: value_labels(model.source.frame, name) for name in (*levels, model.outcome)}
    counts = "count" in model.kinds and model.sample.offset is not None
    exposure = offset_name(model) if counts else None
    return Variables(
        frame, weights, levels, groups, exposure, labels, model.source.absorbed, fitted
    )


def selected(model: Model, where: Any) -> Indices:
    """The positions of the rows that `where` marks, or that meet it as a condition."""
    frame = model.source.frame
    if isinstance(where, str) and frame is not None:
        where = subpopulation(frame, where)
    mask = model.source.column(where, "values of where")
    if not pd.api.types.is_bool_dtype(mask) or not mask.any():
        raise OptionError("where must be True or False for each row, and True for some.")
    return np.flatnonzero(mask.to_numpy(dtype=bool, na_value=False))


def _as_stored(block: Block) -> Block:
    varying = block.varying[np.argsort(block.X.places)]
    return block._replace(varying=varying, X=replace(block.X, order=None))


def _combinations(shares: Mapping[str, Shares], names: Sequence[str]) -> tuple[list[Any], Array]:
    """Every combination of some factors' levels, and the product of their shares."""
    if math.prod(len(shares[name].levels) for name in names) > _MOST_MIXES:
        raise OptionError(f"{listing(names)} have too many combinations. Set some of them.")
    levels = list(itertools.product(*(shares[name].levels for name in names)))
    return levels, np.prod(list(itertools.product(*(shares[n].shares for n in names))), axis=1)


def _special(value: Any) -> bool:
    return isinstance(value, Shares) or callable(value)


def _array(values: Sequence[Any]) -> Any:
    return values_of(pd.Series(list(values)))


def _assign(
    frame: pd.DataFrame, values: Setting, names: Collection[str] | None = None
) -> pd.DataFrame:
    """A frame with some columns set; with `names`, of those columns alone."""
    if not values and names is None:
        return frame
    names = {*frame.columns, *values} if names is None else names
    columns = {name: values[name] if name in values else values_of(frame[name]) for name in names}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(frame)), copy=False)


def _chunks(count: int, width: int) -> Iterator[slice]:
    size = max(_CHUNK_FLOATS // max(width, 1), 1)
    return (slice(start, start + size) for start in range(0, count, size))
