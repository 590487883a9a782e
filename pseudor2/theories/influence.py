"""How a model's estimates depend on each unit, worked out from its rows' scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Array
from .sampling import Units, root

_NO_SCORE = 1e-7
_STEP = 0.01  # in standard errors
_MOST_WORK = 2e8  # rows times parameters squared; beyond it, the second order is left out


@dataclass(frozen=True, eq=False)
class Influence:
    """A maximum of a likelihood.

    Attributes
    ----------
    scores_at
        The rows' unweighted scores (k, rows) at any parameters (k,).
    params, bread : (k,), (k, k)
        The estimates, and the inverse of the information there.
    separated
        Whether some estimates are infinite.
    """

    scores_at: Callable[[Array], Array]
    params: Array
    bread: Array
    units: Units
    separated: bool = False

    @cached_property
    def scores(self) -> Array:
        return self.scores_at(self.params)

    @cached_property
    def moves(self) -> Array:
        """How far each row moves the estimates, per unit of weight: (k, rows)."""
        return self.bread @ self.scores

    @cached_property
    def unseen(self) -> Array:
        """The design effect of each infinite direction, in which the scores show nothing.

        Each is given the mean effect of the others.
        """
        if not self.separated:
            return np.empty(0)
        seen = np.linalg.eigvals((self.moves * self.units.weights) @ self.scores.T).real > _NO_SCORE
        effects = np.trace(self.bread @ self.units.covariance(self.scores))
        return np.full(np.count_nonzero(~seen), effects / max(seen.sum(), 1))

    @cached_property
    def second_order(self) -> tuple[Array, Array]:
        """The leverage (rows,) of each row's unit, and the bias (k,) of the estimates."""
        units, (k, n) = self.units, self.scores.shape
        if not 0 < n * k * k < _MOST_WORK:
            return np.zeros(n), np.zeros(k)
        own = units.totals(self.moves)
        errors = root(units.covariance(self.moves))
        along = units.by_row(np.linalg.pinv(errors) @ own)
        bent, drift = np.zeros((k, n)), np.zeros(k)
        for error, amounts in zip(errors.T, along, strict=True):
            up, down = (self.scores_at(self.params + step * error) for step in (_STEP, -_STEP))
            bent += (down - up) * (amounts / (2 * _STEP))
            drift += (up + down - 2 * self.scores) @ units.weights / (2 * _STEP**2)
        reach = np.maximum((own * units.totals(self.scores)).sum(axis=0), 1e-300)
        leverage = np.clip((own * units.totals(bent)).sum(axis=0) / reach, 0, 0.75)
        return units.by_row(leverage[None])[0], self.bread @ (drift - bent @ units.weights)
