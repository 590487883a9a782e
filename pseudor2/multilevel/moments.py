"""The weighted cross-products that a sweep of the sampler rests on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array, row_blocks, triangle
from .layout import Layout

_MOST_PRODUCTS = 2**26


class Moments(NamedTuple):
    """Weighted cross-products; r is the working response."""

    XX: Array  # (chains, p, p)
    Xr: Array  # (chains, p)
    ZZ: Array  # (q, q, chains, groups)
    XZ: Array  # (q, p, chains, groups)
    Zr: Array  # (q, chains, groups)


class CrossProducts:
    """Sums the products of a layout's columns under changing weights, by blocks of `rows`."""

    def __init__(self, layout: Layout, response: Array, chains: int) -> None:
        X, self.layout = layout.X, layout
        if layout.offset is not None:  # as one more column, whose coefficient is 1
            X = np.vstack([X, layout.offset])
        self.Xr = np.tile(layout.X @ response, (chains, 1))
        self.Zr = layout.total(layout.Z * response)[:, None]
        self.width, self.rows = len(X), list(row_blocks(len(response), 8 * chains))
        paired = X.size * len(X) < _MOST_PRODUCTS and 0 < len(X) < 8 * chains
        self.blocks = [self._block(X[:, rows], rows, paired) for rows in self.rows]

    def __call__(self, weights: Sequence[Array]) -> Moments:
        """Sum under weights (chains, rows) for each block."""
        p, q, width, chains = len(self.layout.X), len(self.layout.Z), self.width, len(weights[0])
        XX = np.zeros((chains, width, width))
        sums = np.zeros((q, width + q, chains, self.layout.n_groups))
        for w, (x, pairs, by_group, groups) in zip(weights, self.blocks, strict=True):
            XX += (x * w[:, None]) @ x.T if pairs is None else (w @ pairs)[:, triangle(width)]
            if q:
                sums[..., groups] += (by_group @ w.T).reshape(q, width + q, -1, chains).mT
        if width == p:
            return Moments(XX, self.Xr, sums[:, p:], sums[:, :p], self.Zr)
        Xr, Zr = self.Xr - XX[:, p, :p], self.Zr - sums[:, p]
        return Moments(XX[:, :p, :p], Xr, sums[:, width:], sums[:, :p], Zr)

    def _block(self, x: Array, rows: slice, paired: bool) -> tuple[Array, Any, Any, slice]:
        """The columns, their pairs, the operator that sums their products with Z, the groups."""
        from scipy.sparse import coo_array

        z, codes = self.layout.Z[:, rows], self.layout.codes[rows]
        pairs = np.vstack([x[j] * x[j:] for j in range(len(x))]).T if paired else None
        products = (z[:, None] * np.vstack([x, z])).reshape(-1, len(codes))
        product, row = products.nonzero()
        count = codes[-1] + 1 - codes[0]
        places = np.array([product * count + codes[row] - codes[0], row], dtype=np.int32)
        shape = len(products) * count, len(codes)
        by_group = coo_array((products[product, row], tuple(places)), shape=shape).tocsc()
        return x, pairs, by_group, slice(codes[0], codes[-1] + 1)
