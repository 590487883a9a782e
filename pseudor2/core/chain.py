"""The chain rule, between each row's linear predictors and the parameters.

Parameters are (batch, k): for each block, each equation's coefficients in turn; then the
*ancillary* parameters, such as cut-points. Symmetric matrices over the equations are packed as
their upper triangle, row by row (see `triangle`).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from .arrays import Array, Indices, bordered, triangle, upper_cells, weigh
from .design import Design, Factor
from .information import Arrow, ArrowInverse, Information, Inverse, Levels, dense

MANY_LEVELS = 40
"""From this many columns on, the largest factor is eliminated."""


class Derivatives(NamedTuple):
    """A weighted log-likelihood (batch,), its gradient (batch, k) and its negated Hessian."""

    value: Array
    gradient: Array
    information: Array


class Second(NamedTuple):
    """Second derivatives or covariances, row by row.

    Attributes
    ----------
    among : (batch, packed equations, rows) between the linear predictors.
    cross : (batch, equations, ancillary, rows) between those and the ancillary parameters.
    ancillary : (batch, ancillary, ancillary) for all rows together.
    """

    among: Array
    cross: Array | None = None
    ancillary: Array | None = None


@dataclass(frozen=True, eq=False)
class Chain:
    """The designs of a model's blocks, each with its number of equations."""

    designs: Sequence[Design]
    sizes: Sequence[int]

    @property
    def equations(self) -> list[slice]:
        """Each block's place among the linear predictors."""
        return _spans(self.sizes)

    @property
    def places(self) -> list[slice]:
        """Each block's place among the parameters."""
        return _spans([m * d.n_columns for m, d in zip(self.sizes, self.designs, strict=True)])

    def coefficients(self, params: Array) -> list[Array]:
        """Each block's coefficients (batch, equations, columns), as views."""
        each = zip(self.places, self.sizes, self.designs, strict=True)
        return [params[:, at].reshape(len(params), m, d.n_columns) for at, m, d in each]

    def times(self, params: Array) -> Array:
        """The linear predictors (batch, equations, rows)."""
        if len(self.sizes) == 1:
            design, m = self.designs[0], self.sizes[0]
            p = design.n_columns
            return design.times(params[:, : m * p].reshape(len(params), m, p))
        each = zip(self.designs, self.coefficients(params), strict=True)
        return _join([design.times(coefficients) for design, coefficients in each], 1)

    def project(self, scores: Array) -> Array:
        """Carry gradients (batch, equations, rows) over to the coefficients."""
        if len(self.sizes) == 1:
            return _flat(self.designs[0].project(scores[:, : self.sizes[0]]))
        each = zip(self.designs, self.equations, strict=True)
        return _join([_flat(design.project(scores[:, at])) for design, at in each], 1)

    def against(self, factor: Factor, scores: Array) -> Array:
        """As `project`, for each column of a factor apart: (batch, coefficients, columns)."""
        sums = (d.against(factor, scores[:, at]) for d, at in self._blocks())
        return _join([s.reshape(len(s), -1, factor.n_columns) for s in sums], 1)

    def gram(self, second: Second) -> Array:
        """Carry second derivatives over to the parameters: (batch, k, k)."""
        among, cross, ancillary = second
        if among.shape[1] == 1 and cross is None:
            return self.designs[0].gram(among)[:, 0]
        packed, blocks = triangle(sum(self.sizes)), self._blocks()
        cells: dict[tuple[int, int], Array] = {}
        for i, (design, own) in enumerate(blocks):
            if len(blocks) == 1:
                grams = design.gram(among)
            else:
                grams = design.gram(among[:, np.unique(packed[own, own])])
            cells[i, i] = _tile(grams[:, triangle(self.sizes[i])])
            for j, (other, theirs) in enumerate(blocks[:i]):
                grams = design.cross(other, among[:, packed[own, theirs].ravel()])
                shape = (len(grams), self.sizes[i], self.sizes[j], *grams.shape[2:])
                cells[i, j] = _tile(grams.reshape(shape))
                cells[j, i] = cells[i, j].mT
        each = range(len(blocks))
        corner = _join([_join([cells[i, j] for j in each], 2) for i in each], 1)
        if cross is None or ancillary is None:
            return corner
        border = []
        for design, own in blocks:
            batch, m, a, n = cross[:, own].shape
            sums = design.project(cross[:, own].reshape(batch, m * a, n))
            border.append(_tile(sums.reshape(len(sums), 1, m, a, design.n_columns)))
        return bordered(corner, _join(border, 2), ancillary)

    def information(self, second: Second) -> Information:
        """As `gram`, but as an arrow if the first block ends with a large factor."""
        factors, m = self.designs[0].factors, self.sizes[0]
        if not factors or factors[-1].n_columns < MANY_LEVELS:
            return self.gram(second)
        factor, rest, packed = factors[-1], self.without(1), triangle(sum(self.sizes))
        pivots = factor.squares(second.among[:, packed[:m, :m]])
        corner, border = rest.gram(second), rest.border(factor, second)
        return Arrow(corner, border, pivots, *self.partition(1, corner.shape[1]), Levels())

    def without(self, n_factors: int) -> "Chain":
        """The chain without the first block's last factors, its columns as they are stored."""
        first = self.designs[0]
        rest = Design(first.numbers, first.factors[: len(first.factors) - n_factors])
        return replace(self, designs=[rest, *self.designs[1:]])

    def border(self, factor: Factor, second: Second) -> Array:
        """The information between these parameters and a further factor of the first block."""
        packed, borders = triangle(sum(self.sizes)), []
        for j in range(self.sizes[0]):
            parts = [self.against(factor, second.among[:, packed[j]])]
            if second.cross is not None:
                parts.append(factor.project(second.cross[:, j]))
            borders.append(_join(parts, 1))
        return _join(borders, 2)

    def partition(self, n_factors: int, n_kept: int) -> tuple[Indices, Indices]:
        """Where the parameters of `without` stand, and where those of the factors left out."""
        first, edge = self.designs[0], self.without(n_factors).designs[0].n_columns
        places = np.argsort(first.places) + first.n_columns * np.arange(self.sizes[0])[:, None]
        later = places.size + np.arange(n_kept - places[:, :edge].size)
        return np.append(places[:, :edge], later), places[:, edge:].ravel()

    def spread(self, covariance: Inverse) -> Second:
        """Carry the parameters' covariance over to each row's linear predictors."""
        if isinstance(covariance, ArrowInverse) and len(self.sizes) == 1:
            return self._spread_arrow(covariance.on_pattern())
        covariance, edge = dense(covariance), self.places[-1].stop
        batch, first, second = len(covariance), *upper_cells(sum(self.sizes))
        if len(self.sizes) == 1:
            m, p = self.sizes[0], self.designs[0].n_columns
            blocks = covariance[:, :edge, :edge].reshape(batch, m, p, m, p).swapaxes(2, 3)
            among = self.designs[0].quadratic(blocks[:, first, second])
        else:
            X = [d.dense() for d, m in zip(self.designs, self.sizes, strict=True) for _ in range(m)]
            at = _spans([x.shape[1] for x in X])
            pairs = zip(first, second, strict=True)
            forms = [(covariance[:, at[i], at[j]] @ X[j] * X[i]).sum(axis=1) for i, j in pairs]
            among = np.stack(forms, axis=1)
        if edge == covariance.shape[1]:
            return Second(among)
        cross = [self.times(covariance[:, j]) for j in range(edge, covariance.shape[1])]
        return Second(among, np.stack(cross, axis=2), covariance[:, edge:, edge:])

    def _spread_arrow(self, arrow: Arrow) -> Second:
        rest, factor, m = self.without(1), self.designs[0].factors[-1], self.sizes[0]
        among, cross, ancillary = rest.spread(arrow.corner)
        first, second = upper_cells(m)
        design, batch, edge = rest.designs[0], len(among), rest.places[0].stop
        shape = (batch, m, design.n_columns, m, factor.n_columns)
        border = arrow.border[:, :edge].reshape(shape).swapaxes(2, 3)
        among += design.between(factor, border[:, first, second] + border[:, second, first])
        among += factor.quadratic(arrow.pivots[:, first, second])
        if cross is not None:
            beside = arrow.border[:, edge:].reshape(batch, -1, m, factor.n_columns)
            cross += factor.times(beside.swapaxes(1, 2))
        return Second(among, cross, ancillary)

    def _blocks(self) -> list[tuple[Design, slice]]:
        return list(zip(self.designs, self.equations, strict=True))


@dataclass(frozen=True, eq=False)
class Scores:
    """Each row's unweighted part in k totals, such as a gradient, without writing k × rows out.

    Attributes
    ----------
    values : (batch, q, rows)
        With a `chain`, the first of them are multiplied by its designs. The rest stand alone.
    """

    values: Array
    chain: Chain | None = None

    def dense(self) -> Array:
        """(batch, k, rows)."""
        if self.chain is None:
            return self.values
        parts = [self.values[:, at, None] * d.dense()[:, None] for d, at in self.chain._blocks()]
        parts = [part.reshape(len(part), -1, part.shape[-1]) for part in parts]
        return _join([*parts, self.values[:, sum(self.chain.sizes) :]], 1)

    def total(self, weights: Array | None) -> Array:
        """The weighted sums (batch, k). A single fit may meet a batch of weights."""
        values = weigh(self.values, weights)
        if self.chain is None:
            return values.sum(axis=-1)
        alone, sums = values[:, sum(self.chain.sizes) :], self.chain.project(values)
        return _join([sums, alone.sum(axis=-1)], 1) if alone.shape[1] else sums

    def by_group(self, weights: Array | None, codes: Indices, n_groups: int) -> Array:
        """The weighted sums within groups: (batch, k, groups)."""
        values, groups = weigh(self.values, weights), Factor(codes, n_groups)
        if self.chain is None:
            return groups.project(values)
        alone = groups.project(values[:, sum(self.chain.sizes) :])
        return _join([self.chain.against(groups, values), alone], 1)

    def outer(self, weights: Array | None) -> Array:
        """The weighted sum of each row's outer product: (batch, k, k)."""
        values, weighted = self.values, weigh(self.values, weights)
        if self.chain is None:
            return weighted @ values.mT
        m = sum(self.chain.sizes)
        first, second = upper_cells(m)
        among = weighted[:, first] * values[:, second]
        if m == values.shape[1]:
            return self.chain.gram(Second(among))
        cross = weighted[:, :m, None] * values[:, None, m:]
        return self.chain.gram(Second(among, cross, weighted[:, m:] @ values[:, m:].mT))


def _spans(widths: Sequence[int]) -> list[slice]:
    return [slice(end - width, end) for width, end in zip(widths, accumulate(widths), strict=True)]


def _flat(values: Array) -> Array:
    return values.reshape(len(values), values.shape[1] * values.shape[2])


def _tile(cells: Array) -> Array:
    """Lay matrices (batch, i, j, p, q) out side by side: (batch, i p, j q)."""
    batch, i, j, p, q = cells.shape
    return cells.swapaxes(2, 3).reshape(batch, i * p, j * q)


def _join(parts: list[Array], axis: int) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=axis)
