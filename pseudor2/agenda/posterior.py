"""The posterior of the probit model of roll calls: P(yea) = Phi(discrimination x - difficulty).

A position is one row for each chain: the ideal points, the discriminations, the difficulties.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy import special

from ..core.arrays import CACHE_FLOATS, Array
from ..core.links import Probit

_REACH = 64  # of the table, in the linear predictor
_PER_UNIT = 256
_WIDTH = 2 * _REACH * _PER_UNIT + 2


@cache
def _table() -> tuple[Array, Array]:
    """A choice's log-likelihood on a grid, and its rise to the next point: nay, absent, yea."""
    grid = np.arange(_WIDTH) / _PER_UNIT - _REACH
    level = np.concatenate([special.log_ndtr(-grid), np.zeros(_WIDTH), special.log_ndtr(grid)])
    rise = np.diff(level, append=0)
    rise[abs(rise) < 1e-15] = 0  # subnormal numbers would slow single precision
    return level, rise


class Posterior:
    """The log density and its derivatives, for `signs` (members, roll calls) of +1, -1 and 0.

    The normal tail is read from a table. Interpolation misses a choice's log-likelihood by
    less than 2e-6, and is far quicker than evaluating it.
    """

    def __init__(self, signs: np.ndarray, prior_sd: float) -> None:
        self.signs = np.ascontiguousarray(signs.T)
        self.n_members, self.n_votes = signs.shape
        self.vote_precision = prior_sd**-2.0
        self.precision = np.repeat([1, self.vote_precision], [self.n_members, 2 * self.n_votes])
        self._origin = (self.signs + np.float32(1)) * _WIDTH + _REACH * _PER_UNIT
        self._slope = (_table()[1] * _PER_UNIT).astype(np.float32)

    def split(self, position: Array) -> tuple[Array, Array]:
        """Views of the ideal points (chains, members) and the votes' pairs (chains, 2, votes)."""
        n = self.n_members
        return position[:, :n], position[:, n:].reshape(len(position), 2, -1)

    def log_likelihood(self, position: Array) -> Array:
        """Of each roll call: (chains, votes)."""
        level, rise = _table()
        members, votes = self._factors(position, np.float64)
        total = np.empty(votes.shape[:2])
        for block, place in self._places(members, votes):
            index = place.astype(np.intp)
            place -= index
            total[:, block] = level.take(index, mode="clip").sum(axis=-1)
            total[:, block] += np.vecdot(place, rise.take(index, mode="clip"))
        return total

    def log_prior(self, position: Array) -> Array:
        return -0.5 * position**2 @ self.precision

    def gradient(self, position: Array) -> Array:
        """Of the log density, in single precision: it only steers proposals."""
        members, votes = self._factors(position, np.float32)
        gradient = -self.precision * position
        of_members, of_votes = self.split(gradient)
        for block, place in self._places(members, votes):
            score = self._slope.take(place.astype(np.intp), mode="clip")
            of_members += (votes[:, None, block, 0] @ score)[:, 0] / _PER_UNIT
            of_votes[:, :, block] += members @ score.mT
        return gradient

    def weights(self, x: Array, pairs: Array) -> Array:
        """The expected information that each choice holds on its linear predictor, in one chain."""
        grid = np.arange(8 * 32 + 1) / 32
        link = Probit()
        information = link.pdf(grid) ** 2 / (link.cdf(grid) * link.sf(grid))
        size = np.abs(pairs[0][:, None] * x - pairs[1][:, None])
        return information.take((size * 32 + 0.5).astype(np.intp), mode="clip") * (self.signs != 0)

    def _factors(self, position: Array, dtype: type) -> tuple[Array, Array]:
        """Two stacks of matrices whose product is the linear predictor, in steps of the table."""
        x, pairs = self.split(position)
        members: Array = np.full((len(x), 2, self.n_members), -1, dtype)
        members[:, 0] = x
        return members, np.ascontiguousarray(pairs.mT * _PER_UNIT, dtype)

    def _places(self, members: Array, votes: Array) -> Iterator[tuple[slice, Array]]:
        """Where each choice lies in the table, for blocks of roll calls that fit the cache."""
        size = max(CACHE_FLOATS // members.size, 16)
        for start in range(0, self.n_votes, size):
            block = slice(start, start + size)
            place = votes[:, block] @ members
            place.clip(-_REACH * _PER_UNIT, _REACH * _PER_UNIT, out=place)
            place += self._origin[block]
            yield block, place
