"""Sum a function of the linear predictor over rows, for every draw and scenario.

The rows × draws matrix is never held: it is walked in tiles that fit the cache. Scenarios that
differ by a constant share each tile's matrix product, and with a logit or log link its exponential.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Array
from ..families import Multinomial, Ordinal
from .outcomes import Outcome

RowFunction = Callable[[Array, Array], Array]
"""From predictors (draws, equations, rows) and ancillary, to values (draws, labels, rows)."""
Total = Callable[[Array, Array, Array], Array]
"""From those and the rows' weights, to sums (draws, labels)."""

_TILE_FLOATS = 2**15
_SAFE_EXPONENT = 300.0


@dataclass(frozen=True, eq=False)
class Predictors:
    """Linear predictors `slopes` @ `X` + `shifts` + `effects`, not yet multiplied out.

    Attributes
    ----------
    slopes, X : (draws, equations, columns), (columns, rows)
    shifts : (draws, equations, scenarios)
    ancillary, weights : (draws, ancillary), (rows,)
    effects : (draws, rows), the group effects if there are any.
    """

    slopes: Array
    X: Array
    shifts: Array
    ancillary: Array
    weights: Array
    effects: Array | None = None

    def tiles(self) -> Iterator[tuple[slice, Array, Array]]:
        """Yield some draws, their unshifted predictors for some rows, and those rows' weights.

        Each tile overwrites the one before.
        """
        n_draws, m, p = self.slopes.shape
        n_rows = len(self.weights)
        width = -(-n_rows // -(-n_rows // (1024 if p * m < 32 else 256)))
        height = max(_TILE_FLOATS // (width * m), 4)
        flat, buffer = self.slopes.reshape(n_draws * m, p), np.empty(height * m * width)
        for start in range(0, n_rows, width):
            rows = slice(start, start + width)
            X, weights = np.ascontiguousarray(self.X[:, rows]), self.weights[rows]
            for first in range(0, n_draws, height):
                draws = slice(first, first + height)
                slopes = flat[first * m : (first + height) * m]
                out = buffer[: len(slopes) * len(weights)].reshape(len(slopes), -1)
                eta = np.matmul(slopes, X, out=out).reshape(-1, m, len(weights))
                if self.effects is not None:
                    eta += self.effects[draws, None, rows]
                yield draws, eta, weights

    def centred(self) -> "Predictors":
        """The same predictors, with the rows' mean moved into the shifts."""
        centre = self.X @ self.weights / self.weights.sum()
        shifts = self.shifts + (self.slopes @ centre)[:, :, None]
        return replace(self, X=self.X - centre[:, None], shifts=shifts)

    def tame(self) -> bool:
        """Whether both parts can be exponentiated, and multiplied, without overflow."""
        reach = (np.abs(self.slopes) @ np.abs(self.X).max(axis=1)).max()
        reach += 0 if self.effects is None else np.abs(self.effects).max()
        return bool(max(reach, np.abs(self.shifts).max()) < _SAFE_EXPONENT)


def sweep(predictors: Predictors, total: Total, n_labels: int) -> Array:
    """Add up `total` over the tiles, for any function: (draws, scenarios, labels)."""
    shifts = predictors.shifts
    sums = np.zeros((len(shifts), shifts.shape[2], n_labels))
    for draws, eta, weights in predictors.tiles():
        for s in range(shifts.shape[2]):
            sums[draws, s] += total(
                eta + shifts[draws, :, s, None], predictors.ancillary[draws], weights
            )
    return sums


def sums_of(function: RowFunction, predictors: Predictors, n_labels: int) -> Array:
    """The weighted sum of a function over the rows: (draws, scenarios, labels)."""
    if not len(predictors.X) and predictors.effects is None:  # the rows are all alike
        return function(predictors.shifts, predictors.ancillary).mT * predictors.weights.sum()
    return sweep(
        predictors, lambda eta, ancillary, weights: function(eta, ancillary) @ weights, n_labels
    )


def expected_sums(outcome: Outcome, predictors: Predictors) -> Array:
    """`sums_of` the expected value, by a short cut where the link has one."""
    family, rate, n_labels = outcome.family, outcome.rate, len(outcome.labels)
    if not len(predictors.X):
        return sums_of(outcome.mean, predictors, n_labels)
    predictors, weight = predictors.centred(), predictors.weights.sum()
    if rate == 0 and predictors.effects is None:
        return outcome.mean(predictors.shifts, predictors.ancillary).mT * weight
    if isinstance(family, Ordinal) and family.link_name == "logit":
        # The chance of lying above a cut-point is a binary logit, shifted by that cut-point.
        shifts = predictors.shifts[:, 0, :, None] - predictors.ancillary[:, None, :]
        binary = replace(predictors, shifts=shifts.reshape(len(shifts), 1, -1))
        if binary.tame():
            above = _logit_sums(binary).reshape(shifts.shape)
            return np.maximum(-np.diff(above, axis=2, prepend=weight, append=0), 0)
    elif (rate or family.link_name == "logit") and predictors.tame():
        if rate:
            shifts = predictors.shifts + _log_mean_exp(predictors, rate)[:, :, None]
            return outcome.mean(shifts, predictors.ancillary).mT * weight
        if isinstance(family, Multinomial):
            return _softmax_sums(predictors, family.base)
        return _logit_sums(predictors)[:, :, None]
    return sums_of(outcome.mean, predictors, n_labels)


def _scaled(predictors: Predictors, factor: float) -> Predictors:
    effects = None if predictors.effects is None else factor * predictors.effects
    return replace(predictors, slopes=factor * predictors.slopes, effects=effects)


def _log_mean_exp(predictors: Predictors, rate: float) -> Array:
    """The one predictor whose exponential is the mean of the rows': (draws, 1)."""
    sums = np.zeros((len(predictors.slopes), 1))
    for draws, eta, weights in _scaled(predictors, rate).tiles():
        sums[draws, 0] += np.exp(eta, out=eta)[:, 0] @ weights
    return np.log(sums / predictors.weights.sum()) / rate


def _logit_sums(predictors: Predictors) -> Array:
    """Use 1 / (1 + exp(-eta - shift)) = c / (c + exp(-eta)), where c = exp(shift)."""
    odds = np.exp(predictors.shifts[:, 0])
    sums = np.zeros(odds.shape)
    work = np.empty(0)
    with np.errstate():  # scopes the buffer size: a small one spares NumPy copying each shift
        np.setbufsize(256)
        for draws, eta, weights in _scaled(predictors, -1 / np.log(2)).tiles():
            against = np.exp2(eta, out=eta)[:, 0]
            work = work if work.shape == against.shape else np.empty_like(against)
            for s in range(odds.shape[1]):
                into = against if s == odds.shape[1] - 1 else work
                np.add(against, odds[draws, s, None], out=into)
                sums[draws, s] += np.divide(1.0, into, out=into) @ weights
    return sums * odds


def _softmax_sums(predictors: Predictors, base: int) -> Array:
    factors = np.ascontiguousarray(np.exp(predictors.shifts).mT)
    sums, at_base = np.zeros(factors.shape), np.zeros(factors.shape[:2])
    for draws, eta, weights in predictors.tiles():
        odds = np.exp(eta, out=eta)
        for start in range(0, factors.shape[1], 4):
            some = slice(start, start + 4)
            work = factors[draws, some] @ odds
            work += 1
            np.divide(weights, work, out=work)
            at_base[draws, some] += work.sum(axis=2)
            sums[draws, some] += work @ odds.mT
    return np.insert(sums * factors, base, at_base, axis=2)
