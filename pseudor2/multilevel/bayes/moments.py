"""The weighted cross-products that a sweep of the sampler rests on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array, triangle
from ..layout import Factor, Layout

_MOST_PRODUCTS = 2**26


class Moments(NamedTuple):
    """Weighted cross-products; r is the working response."""

    XX: Array  # (chains, p, p)
    Xr: Array  # (chains, p)
    ZZ: Array  # (q, q, chains, groups)
    XZ: Array  # (q, p, chains, groups)
    Zr: Array  # (q, chains, groups)

    def scaled(self, by: Array) -> "Moments":
        """Multiply each chain's weights by a number (chains, 1)."""
        return Moments(self.XX * by[:, :, None], *(part * by for part in self[1:]))


class CrossProducts:
    """Sums the products of X and one factor's columns under changing weights, by blocks of rows."""

    def __init__(
        self, layout: Layout, factor: Factor, response: Array, rows: Sequence[slice], chains: int
    ) -> None:
        X, self.factor, self.p = layout.X, factor, len(layout.X)
        if isinstance(layout.offset, np.ndarray):  # as one more column, whose coefficient is 1
            X = np.vstack([X, layout.offset])
        self.Xr = np.tile(layout.X @ response, (chains, 1))
        self.Zr = factor.total(factor.Z * response)[:, None]
        self.width = len(X)
        paired = X.size * len(X) < _MOST_PRODUCTS and 0 < len(X) < 8 * chains
        self.blocks = [self._block(X[:, some], some, paired) for some in rows]

    def __call__(self, weights: Sequence[Array]) -> Moments:
        """Sum under weights (chains, rows) for each block."""
        p, q, width, chains = self.p, self.factor.q, self.width, len(weights[0])
        XX = np.zeros((chains, width, width))
        sums = np.zeros((q, width + q, chains, self.factor.n_groups))
        for w, (x, pairs, by_group, groups) in zip(weights, self.blocks, strict=True):
            XX += (x * w[:, None]) @ x.T if pairs is None else (w @ pairs)[:, triangle(width)]
            if q:
                sums[..., groups] += (by_group @ w.T).reshape(q, width + q, -1, chains).mT
        if width == p:
            return Moments(XX, self.Xr, sums[:, p:], sums[:, :p], self.Zr)
        Xr, Zr = self.Xr - XX[:, p, :p], self.Zr - sums[:, p]
        return Moments(XX[:, :p, :p], Xr, sums[:, width:], sums[:, :p], Zr)

    def _block(self, x: Array, rows: slice, paired: bool) -> tuple[Array, Any, Any, Any]:
        """The columns, their pairs, the operator that sums their products with Z, the groups."""
        from scipy.sparse import coo_array

        z, (groups, codes) = (
            self.factor.Z[:, rows],
            np.unique(self.factor.codes[rows], return_inverse=True),
        )
        pairs = np.vstack([x[j] * x[j:] for j in range(len(x))]).T if paired else None
        products = (z[:, None] * np.vstack([x, z])).reshape(-1, len(codes))
        product, row = products.nonzero()
        places = np.array([product * len(groups) + codes[row], row], dtype=np.int32)
        shape = len(products) * len(groups), len(codes)
        by_group = coo_array((products[product, row], tuple(places)), shape=shape).tocsc()
        unbroken = groups[-1] - groups[0] < len(groups)
        return x, pairs, by_group, slice(groups[0], groups[-1] + 1) if unbroken else groups
