"""Full-rank, well-conditioned versions of designs, and the way back to the user's columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..errors import DataError
from .absorption import determined, identified
from .arrays import Array, Indices, combine, row_blocks
from .design import Design, Factor
from .family import Family
from .information import ArrowInverse, Inverse
from .sample import Sample

_WELL_CONDITIONED = 1e-6  # smallest eigenvalue of the columns' cosines
_WIDE = 32  # from so many columns on, the cross-product costs more than the other passes
_ALIASED = 1e-11  # share of a column's length left after the columns before it
_DEPENDENT = 1e-11  # the same for squared lengths, beside a factor


@dataclass(frozen=True, eq=False)
class Columns:
    """Working columns that span the same models as one design.

    They are `forward`' (the dense columns - `centre`), and then the factors from small to large.
    Dense columns that are already well conditioned are left alone, and `forward` is None.

    Attributes
    ----------
    dense, coded : the places in the design of the dense columns and of the factors' that are used.
    kept : the columns that do not depend on earlier ones; their number is the rank.
    spans_constant : whether the equation holds a constant, spelled out or not.
    lengths, sums : the lengths and the sums of the dense working columns, unweighted.
    gram : their cross-product, unless it was not needed.
    """

    n_columns: int
    dense: Indices
    coded: Indices
    kept: Indices
    spans_constant: bool
    lengths: Array
    sums: Array
    gram: Array | None
    forward: Array | None = None
    backward: Array | None = None
    centre: Array | None = None

    @classmethod
    def of(cls, design: Design, constant: str = "own") -> Self:
        """Examine the design of a single fit. `constant` is as in `Block`."""
        if not design.factors and design.order is None:
            return cls._of_numbers(design.numbers[0], constant)
        usable = np.flatnonzero(_squared_lengths(design))
        found = cls.among(design, usable, constant)
        null = _null_space(found.working(design), with_constant=constant != "own")
        if len(null):
            moves = found.restore(null[None, :, int(constant != "own") :])[0]
            moves *= np.sqrt(_squared_lengths(design))
            found = cls.among(design, np.setdiff1d(found.kept, _last(moves)), constant)
        if found.spans_constant:
            return found
        spans = len(_null_space(found.working(design), with_constant=True)) > 0
        return replace(found, spans_constant=spans)

    @classmethod
    def among(cls, design: Design, usable: Indices, constant: str) -> Self:
        """Use only some columns, and take it that no factor's depend on the others."""
        d, places = design.numbers.shape[1], design.places
        dense, coded = usable[places[usable] < d], usable[places[usable] >= d]
        sizes = np.array([factor.n_columns for factor in design.factors], dtype=np.intp)
        factor = np.searchsorted(d + sizes.cumsum(), places[coded], side="right")
        coded = coded[np.lexsort((places[coded], factor, sizes[factor]))]
        found = cls._of_numbers(_numbers(design, dense)[0], constant)
        kept = np.union1d(dense[found.kept], coded)
        return replace(found, n_columns=design.n_columns, dense=dense, coded=coded, kept=kept)

    @classmethod
    def _of_numbers(cls, X: Array, constant: str) -> Self:
        p, n = X.shape
        own, every = constant == "own", np.arange(p)
        if p >= _WIDE and n > 20 * p and own and (X[0] == 1).all():
            # Further rows only add to a cross-product, so a few can show that it is sound.
            with np.errstate(invalid="ignore", over="ignore"):
                lengths, some = np.sqrt(np.einsum("pn,pn->p", X, X)), X[:, :: n // (5 * p)].copy()
            if np.isfinite(lengths).all() and _well_conditioned(some @ some.T, lengths):
                return cls(p, every, every[:0], every, True, lengths, X @ np.ones(n), None)
        with np.errstate(invalid="ignore", over="ignore"):
            gram, sums = np.zeros((p, p)), np.zeros(p)
            for block in (X[:, rows] for rows in row_blocks(n, p)):
                gram += block @ block.T
                sums += block @ np.ones(block.shape[1])
        if not np.isfinite(gram).all():
            raise DataError("The predictors hold missing or infinite values. Drop those rows.")
        moments = gram if own else np.block([[n, sums], [sums[:, None], gram]])
        if not _well_conditioned(moments, np.sqrt(np.diag(moments))):
            return cls._orthogonal(X, sums, constant)
        lengths = np.sqrt(np.diag(gram))
        spans = not own or (p > 0 and sums[0] == gram[0, 0] == n)
        if not spans:
            reach, cosines = sums / lengths, gram / np.outer(lengths, lengths)
            spans = reach @ np.linalg.solve(cosines, reach) > n * (1 - 1e-8)
        return cls(p, every, every[:0], every, bool(spans), lengths, sums, gram)

    @classmethod
    def _orthogonal(cls, X: Array, sums: Array, constant: str) -> Self:
        p, n = X.shape
        R: Any = np.zeros((0, p + 1))
        for rows in row_blocks(n, p):
            block = np.vstack([np.ones(X[:, rows].shape[1]), X[:, rows]])
            R = np.linalg.qr(np.vstack([R, block.T]), mode="r")
        ones, columns, lengths = R[:, 0], R[:, 1:], np.linalg.norm(R[:, 1:], axis=0)
        centred = np.vstack([np.zeros(p), columns[1:]])
        directions, kept = _independent(columns if constant == "own" else centred, lengths)
        if constant == "none":  # a constant has no effect, but nothing could make up for centring
            directions = _independent(columns[:, kept], np.zeros(len(kept)))[0]
        backward = directions.T @ (centred if constant == "cuts" else columns) / np.sqrt(n)
        forward = np.zeros((p, len(kept)))
        forward[kept] = np.linalg.inv(np.triu(backward[:, kept]))
        left = ones - directions @ (directions.T @ ones)
        spans = bool(constant != "own" or left @ left < 1e-8 * n)
        centre = sums / n if constant == "cuts" else None
        moments, every = (
            (np.full(len(kept), np.sqrt(n)), directions.T @ ones * np.sqrt(n)),
            np.arange(p),
        )
        return cls(
            p,
            every,
            every[:0],
            kept,
            spans,
            *moments,
            n * np.eye(len(kept)),
            forward,
            backward,
            centre,
        )

    @property
    def unchanged(self) -> bool:
        return self.forward is None and len(self.dense) == self.n_columns

    def working(self, design: Design) -> Design:
        if self.unchanged and design.order is None:
            return design
        Z = X = _numbers(design, self.dense)
        if self.forward is not None:
            Z = np.empty((1, self.forward.shape[1], design.n_rows))
            for rows in row_blocks(design.n_rows, len(self.dense)):
                block = X[..., rows] if self.centre is None else X[..., rows] - self.centre[:, None]
                Z[..., rows] = combine(self.forward.T[None], block)
            if Z.size and np.allclose(Z[0, 0], 1, rtol=0, atol=1e-12):
                Z[0, 0] = 1.0
        coded = design.keep(self.coded)
        starts = np.cumsum([0, *(factor.n_columns for factor in coded.factors)])[:-1]
        order = np.argsort(np.argsort(coded.places)[starts])
        return Design(Z, tuple(coded.factors[i] for i in order))

    def reduce(self, beta: Array) -> Array:
        """Turn the user's coefficients (..., columns) into working ones."""
        dense = beta[..., self.dense]
        dense = dense if self.backward is None else dense @ self.backward.T
        return np.concatenate([dense, beta[..., self.coded]], axis=-1)

    def restore(self, gamma: Array) -> Array:
        """Turn working coefficients into the user's. Aliased columns get 0."""
        dense, coded = np.split(gamma, [len(self.lengths)], axis=-1)
        beta = np.zeros((*gamma.shape[:-1], self.n_columns))
        beta[..., self.dense] = dense if self.forward is None else dense @ self.forward.T
        beta[..., self.coded] = coded
        return beta

    def shift(self, beta: Array) -> Array | float:
        """How far centring moves the cut-points."""
        return 0.0 if self.centre is None else beta[..., self.dense] @ self.centre


@dataclass(frozen=True, eq=False)
class Basis:
    """The working columns of each of a model's blocks."""

    family: Family
    blocks: tuple[Columns, ...]

    @classmethod
    def of(cls, family: Family, sample: Sample) -> Self:
        constants = [block.constant for block in family.blocks]
        first = Columns.of(sample.design, "cuts" if sample.absorbed else constants[0])
        if (
            sample.absorbed
            and (lost := determined(first.working(sample.design), _complete(sample))).any()
        ):
            listed = np.concatenate([np.intersect1d(first.dense, first.kept), first.coded])
            first = Columns.among(sample.design, np.sort(listed[~lost]), "cuts")
        return cls(family, (first, *map(Columns.of, sample.parts, constants[1:])))

    @property
    def spans_constant(self) -> bool:
        return all(block.spans_constant for block in self.blocks)

    @property
    def unchanged(self) -> bool:
        """Whether the working parameters are the user's."""
        return all(block.unchanged for block in self.blocks)

    @property
    def n_params(self) -> int:
        return self.family.n_params(*(len(block.kept) for block in self.blocks))

    @cached_property
    def aliased(self) -> np.ndarray:
        """Which of the user's parameters belong to columns that earlier ones determine."""
        flags = [np.ones(block.n_columns) for block in self.blocks]
        for block, flag in zip(self.blocks, flags, strict=True):
            flag[block.kept] = 0
        return self._for_each_parameter(flags) > 0

    @property
    def lengths(self) -> Array | None:
        """The length of each working parameter's column, if all are dense."""
        if any(len(block.coded) for block in self.blocks):
            return None
        return self._for_each_parameter([block.lengths for block in self.blocks])

    def working(self, sample: Sample) -> Sample:
        """The sample with the working columns."""
        each = zip(self.blocks, sample.designs, strict=True)
        sample = sample.with_designs([block.working(design) for block, design in each])
        if not sample.absorbed:
            return sample
        kept = identified(sample.absorbed, with_constant=self.family.has_intercept)
        return replace(sample, absorbed=tuple(kept.values()))

    def reduce(self, params: Array) -> Array:
        """Turn the user's parameters (batch, k) into working ones."""
        if self.unchanged:
            return params
        parts, ancillary = self._split(params, [block.n_columns for block in self.blocks])
        for block, beta in zip(self.blocks, parts, strict=True):
            ancillary = ancillary - self._cuts_shift(block, beta)
        return _flat(
            [b.reduce(beta) for b, beta in zip(self.blocks, parts, strict=True)], ancillary
        )

    def restore(self, params: Array) -> Array:
        """Turn working parameters (batch, k) into the user's. Aliased columns get 0."""
        if self.unchanged:
            return params
        parts, ancillary = self._split(params, [len(block.kept) for block in self.blocks])
        parts = [block.restore(gamma) for block, gamma in zip(self.blocks, parts, strict=True)]
        for block, beta in zip(self.blocks, parts, strict=True):
            ancillary = ancillary + self._cuts_shift(block, beta)
        return _flat(parts, ancillary)

    def restore_covariance(self, covariance: Array) -> Array:
        """Turn a working covariance (k, k) into the user's."""
        return self.restore(self.restore(covariance).T)

    def restore_variances(self, covariance: Inverse) -> Array:
        """The diagonal (k,) of `restore_covariance`, for a batch of one."""
        if not isinstance(covariance, ArrowInverse):
            return np.diag(self.restore_covariance(covariance[0]))
        loadings = self.restore(covariance.loadings[0])
        shared = np.einsum("rk,rk->k", covariance.corner[0] @ loadings, loadings)
        return shared + self.restore(covariance.own_variances)[0]

    @property
    def centring(self) -> Array:
        """How far centring lowers the first linear predictor, for each working parameter."""
        first, slopes = self.blocks[0], self.restore(np.eye(self.n_params))
        return np.zeros(self.n_params) + first.shift(slopes[:, : first.n_columns])

    def _cuts_shift(self, block: Columns, beta: Array) -> Array | float:
        """Without cut-points, it is the absorbed effects that make up for centring."""
        return 0.0 if self.family.has_intercept else block.shift(beta)

    def _split(self, params: Array, widths: list[int]) -> tuple[list[Array], Array]:
        parts, start = [], 0
        for block, p in zip(self.family.blocks, widths, strict=True):
            own = params[:, start : (start := start + block.n_equations * p)]
            parts.append(own.reshape(len(params), block.n_equations, p))
        return parts, params[:, start:]

    def _for_each_parameter(self, values: list[Array]) -> Array:
        each = zip(self.family.blocks, values, strict=True)
        repeated = [own for block, own in each for _ in range(block.n_equations)]
        return np.concatenate([*repeated, np.zeros(self.family.n_ancillary)])


def _well_conditioned(gram: Array, lengths: Array) -> bool:
    if not lengths.all():
        return False
    try:
        np.linalg.cholesky(
            gram / np.outer(lengths, lengths) - _WELL_CONDITIONED * np.eye(len(gram))
        )
    except np.linalg.LinAlgError:
        return False
    return True


def _flat(parts: list[Array], ancillary: Array) -> Array:
    return np.hstack([*(p.reshape(len(p), p.shape[1] * p.shape[2]) for p in parts), ancillary])


def _numbers(design: Design, columns: Indices) -> Array:
    places = design.places[columns]
    whole = np.array_equal(places, np.arange(design.numbers.shape[1]))
    return design.numbers if whole else design.numbers[:, places]


def _squared_lengths(design: Design) -> Array:
    ones, X = np.ones(design.n_rows), design.numbers[0]
    stored = np.concatenate([np.vecdot(X, X), *(f.squares(ones) for f in design.factors)])
    return stored[design.places]


def _null_space(design: Design, *, with_constant: bool) -> Array:
    """The mixes (some, columns) of a working design's columns that are 0 in every row."""
    if with_constant:
        design = Design(np.insert(design.numbers, 0, 1.0, axis=1), design.factors)
    if not design.factors:
        return np.zeros((0, design.n_columns))
    ones, factor = np.ones((1, 1, design.n_rows)), design.factors[-1]
    rest = Design(design.numbers, design.factors[:-1])
    corner, border = rest.gram(ones)[0, 0], rest.against(factor, ones)[0, 0]
    reach, scale = border / factor.squares(ones[0, 0]), np.diag(corner) ** -0.5
    values, vectors = np.linalg.eigh((corner - reach @ border.T) * np.outer(scale, scale))
    null = vectors[:, values < _DEPENDENT].T * scale
    return np.hstack([null, -null @ reach])


def _complete(sample: Sample) -> list[Factor]:
    return list(identified(sample.absorbed, with_constant=True).values())


def _last(null: Array) -> list[int]:
    """The columns that depend on earlier ones, by eliminating a null space from the end."""
    found = []
    while len(null):
        null = null / np.abs(null).max(axis=1, keepdims=True)
        found.append(column := int(np.flatnonzero((np.abs(null) > 1e-6).any(axis=0))[-1]))
        pivot = int(np.abs(null[:, column]).argmax())
        null = np.delete(
            null - np.outer(null[:, column], null[pivot] / null[pivot, column]), pivot, 0
        )
    return found


def _independent(columns: Array, lengths: Array) -> tuple[Array, Indices]:
    """Orthonormal directions of the columns, skipping each that the earlier ones span."""
    directions = np.empty((len(columns), 0))
    kept = []
    for j, column in enumerate(columns.T):
        for _ in range(2):  # the second pass removes the rounding of the first
            column = column - directions @ (directions.T @ column)
        length = np.linalg.norm(column)
        if length > _ALIASED * lengths[j]:
            directions = np.column_stack([directions, column / length])
            kept.append(j)
    return directions, np.array(kept, dtype=np.intp)
