"""Shapley values, from the fit of every subset or from a sample of orders of entry.

Values are (..., subsets). Either plan lists the empty subset first and the full one last.
"""

from math import comb

import numpy as np

from ..core.arrays import Array, Indices, Mask


class AllSubsets:
    """Every subset. A player's gains are averaged within each size, and then over the sizes."""

    n_orders = None

    def __init__(self, n_players: int) -> None:
        bits = 1 << np.arange(n_players)
        self.subsets: Mask = np.arange(2**n_players)[:, None] & bits > 0
        self.all_but: Indices = 2**n_players - 1 - bits
        weights = [1 / (n_players * comb(n_players - 1, size)) for size in range(n_players)]
        others = self.subsets.sum(axis=1, keepdims=True) - self.subsets
        self._weights = np.where(self.subsets, 1, -1) * np.array(weights)[others]

    def general(self, values: Array) -> Array:
        """The Shapley values (..., players)."""
        return (values - values[..., :1]) @ self._weights

    def error(self, values: Array) -> Array:
        return np.zeros((*values.shape[:-1], self.subsets.shape[1]))


class SampledOrders:
    """Random orders, each also reversed: entering early in one offsets entering late in the other.

    A pair gives the exact answer if the players overlap only two at a time.
    """

    def __init__(self, n_players: int, n_orders: int, rng: np.random.Generator) -> None:
        turns = rng.random((-(-n_orders // 2), n_players)).argsort(axis=1)
        turns = np.stack([turns, n_players - 1 - turns])  # when each player enters
        entered = turns[:, :, None] < np.arange(n_players + 1)[:, None]
        listed = np.vstack([entered.reshape(-1, n_players), ~np.eye(n_players, dtype=bool)])
        packed, places = np.unique(np.packbits(listed, axis=1), axis=0, return_inverse=True)
        self.subsets: Mask = np.unpackbits(packed, axis=1, count=n_players).astype(bool)
        self.n_orders, self.all_but = 2 * turns.shape[1], places.ravel()[-n_players:]
        chains = places.ravel()[:-n_players].reshape(entered.shape[:3])
        self._before, self._after = (np.take_along_axis(chains, turns + i, 2) for i in (0, 1))

    def general(self, values: Array) -> Array:
        """The Shapley values (..., players), which add up to the whole gain in every order."""
        return self._gains(values).mean(axis=-2)

    def error(self, values: Array) -> Array:
        """Their Monte Carlo standard errors."""
        gains = self._gains(values)
        return gains.std(axis=-2, ddof=1) / np.sqrt(gains.shape[-2])

    def _gains(self, values: Array) -> Array:
        return (values[..., self._after] - values[..., self._before]).mean(axis=-3)


Plan = AllSubsets | SampledOrders
