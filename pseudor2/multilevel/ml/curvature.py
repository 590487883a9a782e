"""The curvature H = I + A'WA of the standardised group effects, without ever forming it.

A holds each factor's `loadings` L'Z. The first factor has the most groups, and its part of H is
block diagonal. Eliminating it leaves a Schur complement among the other factors' effects, which
falls into one dense block for each set of groups that rows connect: a single block if the factors
are crossed, and many tiny ones if they are nested.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...core.arrays import Array, Indices
from ...errors import ModelError
from ..layout import Factor
from ..triangles import backward, cholesky

MOST_CELLS = 200_000_000
MOST_CROSSED = 6000


class Pattern:
    """Where the effects of every factor but the first stand in the blocks of the complement.

    Attributes
    ----------
    places : for each of those factors, (q, groups) positions: block × `width` + place in it.
    slots, local : (their columns, rows): the position that each row reaches, and its place.
    """

    def __init__(self, factors: Sequence[Factor]) -> None:
        from scipy.sparse import coo_array, csgraph

        first, *others = factors
        edges = np.cumsum([0, *(f.n_groups for f in factors)])
        ends = np.concatenate([f.codes + at for f, at in zip(others, edges[1:], strict=False)])
        links = np.ones(len(ends)), (np.tile(first.codes, len(others)), ends)
        graph = coo_array(links, shape=(edges[-1], edges[-1]))
        parts = np.split(csgraph.connected_components(graph, directed=False)[1], edges[1:-1])
        block = np.concatenate([np.tile(b, f.q) for f, b in zip(others, parts[1:], strict=True)])
        sizes = np.bincount(block)
        if len(sizes) * sizes.max() ** 2 > len(block) ** 2:  # padding would cost more than it saves
            block, sizes = np.zeros_like(block), np.array([len(block)])
        self.n_blocks, self.width = len(sizes), int(sizes.max())
        if self.width > MOST_CROSSED or self.width * first.q * first.n_groups > MOST_CELLS:
            raise ModelError(
                f"{first.n_groups:,} groups are crossed with {self.width:,} other effects, past "
                f"the limit of {MOST_CROSSED:,} such effects or {MOST_CELLS:,} pairs. "
                "Use method='bayes'."
            )
        place = np.empty(len(block), dtype=np.intp)
        place[block.argsort(kind="stable")] = np.arange(len(block))
        place += block * self.width - (sizes.cumsum() - sizes)[block]
        pieces = np.split(place, np.cumsum([f.q * f.n_groups for f in others])[:-1])
        self.places = [piece.reshape(f.q, -1) for f, piece in zip(others, pieces, strict=True)]
        self.slots = np.vstack([f.spread(p) for f, p in zip(others, self.places, strict=True)])
        self.local: Indices = self.slots % self.width
        self.size = self.n_blocks * self.width
        self.cells = first.codes * self.width + self.local
        self.pairs = self.slots[:, None] * self.width + self.local
        self.indices = np.tile(self.slots.T.ravel(), first.q).astype(np.int32)
        self.pointers = np.cumsum(
            [0, *np.tile(first.sizes * len(self.slots), first.q)], dtype=np.int32
        )


class Curvature:
    """H for one factor. `root` (q, q, groups) is the upper-triangular T with TT' = H⁻¹."""

    def __init__(self, factors: Sequence[Factor], Ls: Sequence[Array], weight: Array) -> None:
        self.factors, self.Ls, self.weight = factors, Ls, weight
        first, L = factors[0], Ls[0]
        information = first.project(weight[None] if first.plain else first.Z * weight)
        identity = np.eye(first.q)[:, :, None]
        turned = np.einsum("ia,ijg,jb->abg", L, information, L) + identity
        self.root: Array = np.array(backward(cholesky(turned), identity))
        self.log_dets: Array = -2 * np.log(np.einsum("iig->ig", self.root)).sum(axis=0)

    @cached_property
    def loadings(self) -> list[Array]:
        return [L.T @ factor.Z for factor, L in zip(self.factors, self.Ls, strict=True)]

    def solve(self, vectors: Sequence[Array]) -> list[Array]:
        """H⁻¹ times a vector, given for each factor as (q, ..., groups)."""
        return [self._colour(self._whiten(vectors[0]))]

    def reach(self, stretch: Array | None = None) -> list[Array]:
        """For each row a of A, the part of H⁻¹a that belongs to the row's own effects.

        With a `stretch` (q, q, groups), T stretch T' stands in for H⁻¹.
        """
        inner = self.root if stretch is None else np.einsum("ijg,jkg->ikg", self.root, stretch)
        covariance = self.factors[0].spread(np.einsum("ikg,jkg->ijg", inner, self.root))
        return [np.einsum("ijn,jn->in", covariance, self.loadings[0])]

    def row_variances(self, reach: Sequence[Array]) -> Array:
        """a'H⁻¹a for each row a of A, given its `reach`."""
        pairs = zip(self.loadings, reach, strict=True)
        return np.sum([np.einsum("in,in->n", a, r) for a, r in pairs], axis=0)

    def covariances(self) -> list[Array]:
        """The diagonal blocks (q, q, groups) of H⁻¹, for each factor."""
        return [np.einsum("ikg,jkg->ijg", self.root, self.root)]

    def _whiten(self, vector: Array) -> Array:
        return np.einsum("jig,j...g->i...g", self.root, vector)

    def _colour(self, vector: Array) -> Array:
        return np.einsum("ijg,j...g->i...g", self.root, vector)


class JointCurvature(Curvature):
    """H for several factors. B = T'A₁'WA₂ ties the first factor's effects to the others'."""

    def __init__(
        self, factors: Sequence[Factor], Ls: Sequence[Array], weight: Array, pattern: Pattern
    ) -> None:
        from scipy.sparse import csr_array

        super().__init__(factors, Ls, weight)
        first, width, self.pattern = factors[0], pattern.width, pattern
        self.white = np.einsum("jin,jn->in", first.spread(self.root), self.loadings[0])
        self.others = np.vstack(self.loadings[1:])
        weighted = self.others * weight
        ties = self.white[:, None] * weighted
        cells = [
            np.bincount(pattern.cells.ravel(), t.ravel(), first.n_groups * width) for t in ties
        ]
        self.dense = np.reshape(cells, (first.q, -1, width))  # B, by place within its block
        shape = first.q * first.n_groups, pattern.size
        self.sparse = csr_array((ties.mT.ravel(), pattern.indices, pattern.pointers), shape=shape)
        products = (weighted[:, None] * self.others).ravel()
        schur: np.ndarray = np.bincount(pattern.pairs.ravel(), products, pattern.size * width)
        schur -= (self.sparse.T @ self.dense.reshape(-1, width)).ravel()
        schur = schur.reshape(-1, width, width) + np.eye(width)
        self.inverse, log_det = _invert(schur)
        self.log_dets = np.array([self.log_dets.sum() + log_det])

    def solve(self, vectors: Sequence[Array]) -> list[Array]:
        pattern, white = self.pattern, np.moveaxis(self._whiten(vectors[0]), -1, 1)
        rest = -(self.sparse.T @ white.reshape(self.sparse.shape[0], -1))
        for places, vector in zip(pattern.places, vectors[1:], strict=True):
            rest[places] += np.moveaxis(vector, -1, 1).reshape(*places.shape, -1)
        rest = (self.inverse @ rest.reshape(pattern.n_blocks, pattern.width, -1)).reshape(
            rest.shape
        )
        white = white - (self.sparse @ rest).reshape(white.shape)
        others = [rest[places].reshape(places.shape + white.shape[2:]) for places in pattern.places]
        first, *others = (np.moveaxis(part, 1, -1) for part in (white, *others))
        return [self._colour(first), *others]

    def reach(self, stretch: Array | None = None) -> list[Array]:
        first, pattern, (across, within) = self.factors[0], self.pattern, self._selected
        across = across.reshape(first.q, -1)[:, pattern.cells]
        rest = np.einsum("kln,ln->kn", self.inverse.ravel()[pattern.pairs], self.others)
        rest -= np.einsum("jkn,jn->kn", across, self.white)
        white = np.einsum("ijn,jn->in", first.spread(within), self.white)
        white -= np.einsum("jkn,kn->jn", across, self.others)
        own = np.einsum("ijn,jn->in", first.spread(self.root), white)
        return [own, *np.split(rest, np.cumsum([f.q for f in self.factors[1:-1]], dtype=int))]

    def covariances(self) -> list[Array]:
        first = np.einsum("ikg,klg,jlg->ijg", self.root, self._selected[1], self.root)
        inverse, width = self.inverse.reshape(self.pattern.size, -1), self.pattern.width
        return [first, *(inverse[p[:, None], p % width] for p in self.pattern.places)]

    @cached_property
    def _selected(self) -> tuple[Array, Array]:
        """BS⁻¹ for the complement S, and the diagonal blocks of I + BS⁻¹B'."""
        across = self.sparse @ self.inverse.reshape(self.pattern.size, -1)
        across = across.reshape(self.dense.shape)
        identity = np.eye(len(across))[:, :, None]
        return across, identity + np.einsum("igs,jgs->ijg", across, self.dense)


def _invert(blocks: Array) -> tuple[np.ndarray, float]:
    """The inverses of positive definite matrices, and the sum of their log determinants."""
    from scipy.linalg import lapack

    if blocks.shape[1] == 1:
        return 1 / blocks, np.log(blocks).sum()
    factors = np.linalg.cholesky(blocks)
    log_det = 2 * np.log(np.einsum("bii->bi", factors)).sum()
    if len(blocks) > 1:
        return np.linalg.inv(blocks), log_det
    half = lapack.dpotri(factors[0].T)[0]
    return (half + np.triu(half, 1).T)[None], log_det
