"""Sum a function of the linear predictor over rows, for every draw and scenario.

The rows × draws matrix is never held: it is walked in tiles that fit the cache. Scenarios that
differ by a constant share each tile's matrix product, and with a logit or log link its exponential.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from ..core.arrays import Array
from ..core.design import Design
from ..families import Binary, Multinomial, Ordinal
from .outcomes import Outcome

RowFunction = Callable[[Array, Array], Array]
"""From predictors (draws, equations, rows) and ancillary, to values (draws, labels, rows)."""
Total = Callable[[Array, Array, Array], Array]
"""From those and the rows' weights, to sums (draws, labels)."""

_TILE_FLOATS = 2**15
_SAFE_EXPONENT = 300.0


@dataclass(frozen=True, eq=False)
class Predictors:
    """Linear predictors `slopes` @ `X` + `shifts`, not yet multiplied out.

    Attributes
    ----------
    slopes, X : (draws, equations, columns), and a design that lists its columns as it stores them
    shifts : (draws, equations, scenarios)
    ancillary, weights : (draws, ancillary), (rows,)
    done : called with the weights of each run of rows, once all its tiles have been used
    """

    slopes: Array
    X: Design
    shifts: Array
    ancillary: Array
    weights: Array
    done: Callable[[Array], object]

    def tiles(self) -> Iterator[tuple[slice, Array, Array]]:
        """Yield some draws, their unshifted predictors for some rows, and those rows' weights.

        Each tile overwrites the one before.
        """
        (n_draws, m, _), (p, n_rows) = self.slopes.shape, self.X.numbers.shape[1:]
        width = -(-n_rows // -(-n_rows // (1024 if p * m < 32 else 256)))
        height = max(_TILE_FLOATS // (width * m), 4)
        dense, *coded = self._parts()
        flat, buffer = dense.reshape(n_draws * m, p), np.empty(height * m * width)
        coded = [np.pad(own, [(0, 0), (0, 0), (0, 1)]) for own in coded]  # for the base level
        for start in range(0, n_rows, width):
            rows = slice(start, start + width)
            X, weights = self.X.rows(rows), self.weights[rows]
            numbers = np.ascontiguousarray(X.numbers[0])
            for first in range(0, n_draws, height):
                draws = slice(first, first + height)
                slopes = flat[first * m : (first + height) * m]
                out = buffer[: len(slopes) * len(weights)].reshape(len(slopes), -1)
                eta = np.matmul(slopes, numbers, out=out).reshape(-1, m, len(weights))
                for factor, own in zip(X.factors, coded, strict=True):
                    effects = own[draws].take(factor.codes, axis=2)
                    eta += effects if factor.values is None else effects * factor.values
                yield draws, eta, weights
            self.done(weights)

    def at_mean(self) -> Array:
        """The predictors of the rows' mean: (draws, equations, scenarios)."""
        centre = self.X.project(self.weights[None, None])[0, 0] / self.weights.sum()
        return self.shifts + (self.slopes @ centre)[:, :, None]

    def centred(self) -> "Predictors":
        """The same predictors, with the mean of the dense columns moved into the shifts."""
        centre = self.X.numbers[0] @ self.weights / self.weights.sum()
        shifts = self.shifts + (self._parts()[0] @ centre)[:, :, None]
        X = replace(self.X, numbers=self.X.numbers - centre[:, None])
        return replace(self, X=X, shifts=shifts)

    def tame(self) -> bool:
        """Whether both parts can be exponentiated, and multiplied, without overflow."""
        dense, *coded = self._parts()
        reach = (np.abs(dense) @ np.abs(self.X.numbers[0]).max(axis=1)).max()
        for factor, own in zip(self.X.factors, coded, strict=True):
            reach += np.abs(own).max() * (1 if factor.values is None else abs(factor.values).max())
        return bool(max(reach, np.abs(self.shifts).max()) < _SAFE_EXPONENT)

    def _parts(self) -> list[Array]:
        """The slopes of the dense columns, and then of each factor."""
        widths = [self.X.numbers.shape[1], *(factor.n_columns for factor in self.X.factors)]
        return np.split(self.slopes, np.cumsum(widths[:-1], dtype=np.intp), axis=2)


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
    if not predictors.X.n_columns:  # the rows are all alike
        return function(predictors.shifts, predictors.ancillary).mT * predictors.weights.sum()
    return sweep(
        predictors, lambda eta, ancillary, weights: function(eta, ancillary) @ weights, n_labels
    )


def expected_sums(outcome: Outcome, predictors: Predictors) -> Array:
    """`sums_of` the expected value, by a short cut where the link has one."""
    family, rate, n_labels = outcome.family, outcome.rate, len(outcome.labels)
    weight = predictors.weights.sum()
    if rate == 0 or not predictors.X.n_columns:
        return outcome.mean(predictors.at_mean(), predictors.ancillary).mT * weight
    predictors, logit = predictors.centred(), family.link_name == "logit"
    if logit and outcome.is_plain(Ordinal):
        # The chance of lying above a cut-point is a binary logit, shifted by that cut-point.
        shifts = predictors.shifts[:, 0, :, None] - predictors.ancillary[:, None, :]
        binary = replace(predictors, shifts=shifts.reshape(len(shifts), 1, -1))
        if binary.tame():
            above = _logit_sums(binary).reshape(shifts.shape)
            return np.maximum(-np.diff(above, axis=2, prepend=weight, append=0), 0)
    elif rate and predictors.tame():
        shifts = predictors.shifts + _log_mean_exp(predictors, rate)[:, :, None]
        return outcome.mean(shifts, predictors.ancillary).mT * weight
    elif outcome.is_plain(Multinomial) and predictors.tame():
        return _softmax_sums(predictors, cast(Multinomial, family).base)
    elif logit and outcome.is_plain(Binary) and predictors.tame():
        return _logit_sums(predictors)[:, :, None]
    return sums_of(outcome.mean, predictors, n_labels)


def _scaled(predictors: Predictors, factor: float) -> Predictors:
    return replace(predictors, slopes=factor * predictors.slopes)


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
