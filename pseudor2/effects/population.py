"""The rows that a model was fitted to, and their design under a scenario.

A design column that reads only variables which the scenario sets is the same in every row. One
that reads none of them is the observed column. Only a column that reads both kinds is rebuilt row
by row, so most scenarios share their observed columns and differ by a constant.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array, Indices
from ..core.frames import value_labels
from ..core.model import Model
from ..errors import DataError, ModelError, OptionError, listing
from ..models.recipe import FormulaSource
from .scenarios import Scenario, Shares, Variables, changed_values

_CHUNK_FLOATS = 2**22
_MOST_MIXES = 100_000


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows under some scenarios. The design of a pair is its `fixed` row plus its `X` row.

    Attributes
    ----------
    scenarios, rows : their positions among those asked for.
    fixed : (scenarios, columns), 0 in the `varying` columns.
    X : (varying, rows).
    frames : for a model with group effects, whose blocks hold one scenario: the rows' variables,
        with a share of 1; or one frame for each level of a factor that is held at its shares.
    """

    scenarios: Indices
    rows: slice
    fixed: Array
    varying: Indices
    X: Array
    weights: Array
    frames: Sequence[tuple[float, pd.DataFrame]] = ()


class Population:
    """A private copy of a fit's rows. An offset is one more column, whose coefficient is 1."""

    def __init__(self, record: Model, where: Any, context: Mapping[str, Any] | None) -> None:
        source, sample = record.source, record.sample
        keep: Any = slice(None) if where is None else _selected(record, where)
        offset = [] if sample.offset is None else [sample.offset[:, keep]]
        self.X = np.ascontiguousarray(np.concatenate([sample.design.dense()[0][:, keep], *offset]))
        n_rows = self.X.shape[1]
        self.weights = np.ones(n_rows) if sample.weights is None else sample.weights[0, keep].copy()
        self.basis, self.terms = record.basis, record.columns
        self.counted = record.weight_type == "frequency" and not (self.weights % 1).any()
        self.groups = tuple(getattr(record, "group_variables", ()))
        own = source.variables
        if len(set(own)) < len(own):
            raise DataError("Several predictors share a name. Rename them and fit again.")

        coded = hasattr(source, "reads")  # the columns are made from variables, not given as such
        names = list(dict.fromkeys([*(own if coded else ()), *self.groups]))
        columns: dict[str, Any] = {}
        if not coded:
            columns = {name: self.X[source.columns.index(name)] for name in own}
        if names:
            assert source.frame is not None
            source = replace(source, frame=source.frame[names].copy())
            assert source.frame is not None
            positions = source.positions[keep]
            columns |= {name: source.frame[name].array.take(positions) for name in names}
        if isinstance(source, FormulaSource) and context:
            source = replace(source, context={**source.context, **context})
        self.source = source
        given = [frozenset({name} & set(own)) for name in source.columns]
        self.reads: list[frozenset[str]] = list(getattr(source, "reads", given))

        self.offset = None
        if offset:
            self.offset = source.offset or "offset" + "_" * ("offset" in columns)
            columns.setdefault(self.offset, self.X[-1])
            self.reads.append(frozenset([self.offset]))
        self.frame = pd.DataFrame(columns, index=pd.RangeIndex(n_rows), copy=False)
        self.plain = {  # the columns that are a variable as it stands
            j: name
            for j, name in enumerate((*source.columns, self.offset))
            if name in columns
            and self.reads[j] == {name}
            and np.array_equal(self.X[j], columns[name])
        }
        self.levels = dict(getattr(source, "levels", {}))
        for name in self.groups:
            if name not in self.levels and self.frame[name].dtype.kind not in "iuf":
                self.levels[name] = tuple(self.frame[name].unique())
        self.counts = record.family.name in ("poisson", "negative_binomial")

    def variables(self, others: Sequence["Population"] = ()) -> Variables:
        """The observed variables, pooled with those of other imputations."""
        frame, weights = self.frame, self.weights
        if others:
            frame = pd.concat([frame, *(other.frame for other in others)], ignore_index=True)
            weights = np.concatenate([weights, *(other.weights for other in others)])
        groups = tuple(name for name in self.groups if name not in self.source.variables)
        labels = {name: value_labels(self.source.frame, name) for name in self.levels}
        exposure = self.offset if self.counts else None
        return Variables(frame, weights, self.levels, groups, exposure, labels)

    def blocks(
        self, scenarios: Sequence[Scenario], rows: Indices | None = None, width: int = 0
    ) -> Iterator[Block]:
        """Cover every pair of a scenario and a row, leaving room for `width` numbers a row.

        Without `rows`, rows that a scenario makes alike are merged, and their weights added.
        """
        alike = defaultdict(list)
        for place, scenario in enumerate(scenarios):
            kinds = ((name, v if _special(v) else None) for name, v in scenario.values.items())
            alike[frozenset(kinds)].append(place)
        for places in alike.values():
            settings = [scenarios[place].values for place in places]
            for block in self._alike(settings, rows, width):
                self._check_estimable(block)
                yield replace(block, scenarios=np.array(places)[block.scenarios])

    def code(self, frame: pd.DataFrame) -> Array:
        """The design (columns, rows) of a frame that holds every variable."""
        X = self.source.design(frame[list(self.source.variables)]).dense()[0]
        return X if self.offset is None else np.vstack([X, frame[self.offset].to_numpy(float)])

    def _alike(
        self, settings: list[dict[str, Any]], rows: Indices | None, width: int
    ) -> Iterator[Block]:
        """The blocks of scenarios that differ only in the values that they set."""
        first, n_columns = settings[0], len(self.X)
        shares = {name: v for name, v in first.items() if isinstance(v, Shares)}
        changed = {n: changed_values(v, self.frame[n]) for n, v in first.items() if callable(v)}
        points = {n: _array([s[n] for s in settings]) for n in first if not _special(first[n])}
        held = {*shares, *points}
        frame = _assign(self.frame, changed)
        varying = np.flatnonzero([not reads <= held for reads in self.reads])
        rebuilt = [j for j in varying if not self.reads[j].isdisjoint(first)]
        if rows is None:
            read = frame.columns if self.groups else (n for j in rebuilt for n in self.reads[j])
            free = set(read) - held
            observed = [self.X[j] for j in varying if j not in rebuilt]
            rows, weights = self._distinct(observed + [frame[name] for name in sorted(free)])
        else:
            weights = self.weights[rows]

        fixed = np.zeros((len(settings), n_columns))
        constant = np.setdiff1d(np.arange(n_columns), varying)
        coded = [j for j in constant if self.reads[j] and self.plain.get(j) not in points]
        for j in set(constant) - set(coded):
            fixed[:, j] = points[self.plain[j]] if self.reads[j] else self.X[j, 0]
        for some in _chunks(len(settings) if coded else 0, n_columns):
            values = {name: column[some] for name, column in points.items()}
            template = _assign(frame.iloc[np.full(len(fixed[some]), rows[0])], values)
            fixed[some, coded] = self._design(template, shares, coded).T

        for part in _chunks(len(rows), max(n_columns if rebuilt else len(varying), width)):
            X = self.X[np.ix_(varying, rows[part])]
            block = Block(np.arange(len(settings)), part, fixed, varying, X, weights[part])
            if not rebuilt and not self.groups:
                yield block
                continue
            n_rows = X.shape[1]
            for some in _chunks(len(settings), n_columns * n_rows):
                places = block.scenarios[some]
                values = {name: column[some].repeat(n_rows) for name, column in points.items()}
                stacked = _assign(frame.iloc[np.tile(rows[part], len(places))], values)
                built = self._design(stacked, shares, rebuilt) if rebuilt else None
                for at, place in enumerate(places):
                    own, span = X.copy(), slice(at * n_rows, (at + 1) * n_rows)
                    if built is not None:
                        own[np.searchsorted(varying, rebuilt)] = built[:, span]
                    yield replace(
                        block,
                        scenarios=places[at : at + 1],
                        fixed=fixed[place : place + 1],
                        X=own,
                        frames=self._frames(stacked.iloc[span], shares) if self.groups else (),
                    )

    def _frames(
        self, frame: pd.DataFrame, shares: dict[str, Shares]
    ) -> list[tuple[float, pd.DataFrame]]:
        names = [name for name in shares if name in self.groups]
        return [
            (share, _assign(frame, dict(zip(names, levels, strict=True))))
            for levels, share in zip(*_combinations(shares, names), strict=True)
        ]

    def _design(self, frame: pd.DataFrame, shares: dict[str, Shares], columns: Any) -> Array:
        """Some columns of the design, each averaged over the levels of the factors it reads."""
        frame = _assign(frame, {name: mix.levels[0] for name, mix in shares.items()})
        X, n_rows = self.code(frame)[columns], len(frame)
        mixed = [tuple(name for name in shares if name in self.reads[j]) for j in columns]
        for names in set(mixed) - {()}:
            levels, weights = _combinations(shares, names)
            own = np.flatnonzero([reads == names for reads in mixed])
            X[own] = 0
            for some in _chunks(len(levels), len(self.X) * n_rows):
                values = zip(names, zip(*levels[some], strict=True), strict=True)
                stacked = frame.iloc[np.tile(np.arange(n_rows), len(levels[some]))]
                stacked = _assign(stacked, {n: _array(v).repeat(n_rows) for n, v in values})
                built = self.code(stacked)[np.asarray(columns)[own]]
                X[own] += weights[some] @ built.reshape(len(own), -1, n_rows)
        return X

    def _distinct(self, columns: Sequence[Any]) -> tuple[Indices, Array]:
        """One row for each combination of these columns' values, unless that saves little."""
        n_rows = len(self.weights)
        codes, count = np.zeros(n_rows, dtype=np.intp), 1
        for column in columns:
            own, values = pd.factorize(column, use_na_sentinel=False)
            if len(values) < 0.9 * n_rows:
                codes, values = pd.factorize(codes * len(values) + own)
            if (count := len(values)) >= 0.9 * n_rows:
                return np.arange(n_rows), self.weights
        rows = np.empty(count, dtype=np.intp)
        rows[codes] = np.arange(n_rows)
        return rows, np.bincount(codes, self.weights).astype(float)

    def _check_estimable(self, block: Block) -> None:
        """Refuse rows that break a dependence among the columns, as the fit says nothing there."""
        basis = self.basis
        if basis is None or not basis.aliased.any():
            return
        own = basis.blocks[0]
        p = own.n_columns
        aliased = np.setdiff1d(np.arange(p), own.kept)
        ties = np.zeros((len(self.X), len(aliased)))
        ties[:p] = (np.eye(p)[aliased] - own.restore(own.reduce(np.eye(p)[aliased]))).T
        level = own.shift(ties[:p].T)
        fixed, rows = block.fixed @ ties - level, block.X.T @ ties[block.varying]
        gap = np.maximum(fixed.max(0) + rows.max(0), -fixed.min(0) - rows.min(0))
        sizes = np.abs(self.X[:, :: max(self.X.shape[1] // 1000, 1)]).max(axis=1)
        sizes = np.maximum(sizes, np.abs(block.fixed).max(axis=0))
        sizes[block.varying] = np.maximum(sizes[block.varying], np.abs(block.X).max(axis=1))
        broken = gap > 1e-7 * (sizes @ np.abs(ties))
        if broken.any():
            names = listing(self.terms[j] for j in aliased[broken])
            raise ModelError(
                f"The fit cannot answer this scenario: in the data, other columns determine "
                f"{names}, and the scenario breaks that tie. Set the tied variables together, or "
                "drop one and fit again."
            )


def _selected(record: Model, where: Any) -> Indices:
    mask = record.source.column(where, "values of where")
    if not pd.api.types.is_bool_dtype(mask) or not mask.any():
        raise OptionError("where must be True or False for each row, and True for some.")
    return np.flatnonzero(mask.to_numpy(dtype=bool, na_value=False))


def _combinations(shares: dict[str, Shares], names: Sequence[str]) -> tuple[list[Any], Array]:
    """Every combination of some factors' levels, and the product of their shares."""
    if math.prod(len(shares[name].levels) for name in names) > _MOST_MIXES:
        raise OptionError(f"{listing(names)} have too many combinations. Set some of them.")
    levels = list(itertools.product(*(shares[name].levels for name in names)))
    return levels, np.prod(list(itertools.product(*(shares[n].shares for n in names))), axis=1)


def _special(value: Any) -> bool:
    return isinstance(value, Shares) or callable(value)


def _array(values: Sequence[Any]) -> Any:
    return pd.Series(list(values)).array


def _assign(frame: pd.DataFrame, values: Mapping[str, Any]) -> pd.DataFrame:
    if not values:
        return frame
    columns = {name: values[name] if name in values else frame[name].array for name in frame}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(frame)), copy=False)


def _chunks(count: int, width: int) -> Iterator[slice]:
    size = max(_CHUNK_FLOATS // max(width, 1), 1)
    return (slice(start, start + size) for start in range(0, count, size))
