"""The rows' likelihood at many linear predictors, to the third derivative that Laplace needs.

Linear predictors are (..., rows). The `ancillary` parameters are a linear model's log SD, or the
logarithms of the gaps between an ordinal model's cut-points; an intercept places the cut-points.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..core.arrays import Array, Indices
from ..core.links import Link, Logit

_FAR = 300.0  # stands for an infinite cut-point
_NONE = np.empty(0)


class Curve(ABC):
    """Each row's log-likelihood, its derivative in eta, and its negated second derivative."""

    loglik: Array
    score: Array

    @property
    @abstractmethod
    def weight(self) -> Array: ...

    @property
    @abstractmethod
    def bend(self) -> Array:
        """The derivative of `weight` in eta."""

    def by_ancillary(self, on_loglik: Array) -> Array:
        """The gradient of Σ on_loglik × loglik in the ancillary parameters."""
        return _NONE

    def shape_by_ancillary(self, on_score: Array, on_weight: Array) -> Array:
        """The same for Σ (on_score × score + on_weight × weight)."""
        return _NONE


@dataclass(frozen=True, eq=False)
class Outcome(ABC):
    """The observed outcomes, and their distribution."""

    y: np.ndarray
    normal = False
    """Whether the log-likelihood is quadratic in eta, which makes Laplace's method exact."""

    @abstractmethod
    def at(self, eta: Array, ancillary: Array) -> Curve: ...

    def rows(self, rows: Indices | slice) -> Self:
        return replace(self, y=self.y[rows])

    def start(self) -> tuple[Array, Array]:
        """First values of the ancillary parameters, and their rough standard errors."""
        return _NONE, _NONE

    def natural(self, ancillary: Array) -> tuple[Array, Array]:
        """The ancillary parameters on the scale that maps linearly to the user's, and its slope."""
        return ancillary, np.ones(ancillary.shape)

    def residual_sd(self, ancillary: Array) -> Array:
        """A linear model's residual SD, and otherwise 1, for ancillary parameters (..., some)."""
        return np.ones(ancillary.shape[:-1])


@dataclass(frozen=True, eq=False)
class Measured(Outcome):
    normal = True

    def at(self, eta: Array, ancillary: Array) -> Curve:
        return _NormalCurve(self.y - eta, ancillary[0])

    def start(self) -> tuple[Array, Array]:
        return np.log([self.y.std()]), np.array([len(self.y) ** -0.5])

    def residual_sd(self, ancillary: Array) -> Array:
        return np.exp(ancillary[..., 0])


@dataclass(frozen=True, eq=False)
class Events(Outcome):
    link: Link

    @cached_property
    def signs(self) -> Array:
        return 2.0 * self.y - 1

    def at(self, eta: Array, ancillary: Array) -> Curve:
        if isinstance(self.link, Logit):
            return _LogitCurve(self.signs, eta)
        return _EventCurve(self, eta)


@dataclass(frozen=True, eq=False)
class Ordered(Outcome):
    """`steps` (cuts, gaps) turns the gaps into cut-points, which it centres on zero."""

    link: Link
    steps: Array

    @classmethod
    def of(cls, y: np.ndarray, link: Link) -> Self:
        counts = np.bincount(y)
        beside = counts[1:] + counts[:-1]
        steps = np.tri(len(beside), len(beside) - 1, -1)
        return cls(y.astype(np.intp), link, steps - beside @ steps / beside.sum())

    def at(self, eta: Array, ancillary: Array) -> Curve:
        return _OrderedCurve(self, eta, np.exp(ancillary))

    def start(self) -> tuple[Array, Array]:
        counts = np.bincount(self.y)
        cuts = self.link.ppf(counts.cumsum()[:-1] / counts.sum())
        return np.log(np.diff(cuts)), 1 / np.sqrt(counts[1:-1])

    def natural(self, ancillary: Array) -> tuple[Array, Array]:
        return np.exp(ancillary), np.exp(ancillary)


class _NormalCurve(Curve):
    def __init__(self, errors: Array, log_sd: float) -> None:
        self.precision = np.exp(-2 * log_sd)
        self.score = errors * self.precision
        self.squares = errors * self.score
        self.loglik = -0.5 * self.squares - (log_sd + 0.5 * np.log(2 * np.pi))

    @cached_property
    def weight(self) -> Array:
        return np.full(self.score.shape, self.precision)

    @property
    def bend(self) -> Array:
        return np.zeros(1)

    def by_ancillary(self, on_loglik: Array) -> Array:
        return np.array([np.sum(on_loglik * (self.squares - 1))])

    def shape_by_ancillary(self, on_score: Array, on_weight: Array) -> Array:
        return np.array([-2 * (on_score @ self.score + on_weight.sum() * self.precision)])


class _LogitCurve(Curve):
    def __init__(self, signs: Array, eta: Array) -> None:
        against = np.exp(np.minimum(eta * -signs, 700.0))
        total = against + 1
        self.signs, self.miss = signs, np.divide(against, total, out=against)
        self.loglik = np.negative(np.log(total, out=total), out=total)
        self.score = self.miss * signs

    @cached_property
    def weight(self) -> Array:
        return self.miss * (1 - self.miss)

    @property
    def bend(self) -> Array:
        return self.weight * (2 * self.score - self.signs)


class _EventCurve(Curve):
    def __init__(self, events: Events, eta: Array) -> None:
        link = self.link = events.link
        self.eta = eta
        if link.symmetric:
            self.loglik = link.log_cdf(eta * events.signs)
        else:
            self.loglik = np.where(events.y, link.log_cdf(eta), link.log_sf(eta))
        self.score = np.exp(link.log_pdf(eta) - self.loglik) * events.signs

    @cached_property
    def weight(self) -> Array:
        return self.score * (self.score - self.link.slope(self.eta))

    @property
    def bend(self) -> Array:
        turn = self.weight * (self.link.slope(self.eta) - 2 * self.score)
        return turn - self.score * _slope_change(self.link, self.eta)


class _OrderedCurve(Curve):
    """Each row lies between two `edges`; `pulls` are its log-likelihood's derivatives in them."""

    def __init__(self, ordered: Ordered, eta: Array, gaps: Array) -> None:
        self.ordered, self.gaps, link = ordered, gaps, ordered.link
        cuts = np.concatenate([[-_FAR], ordered.steps @ gaps, [_FAR]])
        low, high = self.edges = cuts[ordered.y] - eta, cuts[1:][ordered.y] - eta
        if eta.min() < -_FAR / 2 or eta.max() > _FAR / 2:  # an open end stays beyond any row
            np.copyto(low, np.minimum(high, 0) - _FAR, where=ordered.y == 0)
            np.copyto(high, np.maximum(low, 0) + _FAR, where=ordered.y == len(ordered.steps))
        (under, at_low, slope_low), (below, at_high, slope_high) = map(link.curves, self.edges)
        probability = np.subtract(below, under, out=below)
        small = np.nonzero(probability < 1e-5)  # the difference has lost its digits: use logs
        probability[small] = 1.0
        self.loglik = np.log(probability)
        at_low /= probability
        at_high /= probability
        if len(small[0]):
            self.loglik[small] = exact = link.log_between(low[small], high[small])
            at_low[small] = np.exp(link.log_pdf(low[small]) - exact)
            at_high[small] = np.exp(link.log_pdf(high[small]) - exact)
        self.score = at_low - at_high
        self.pulls, self.slopes = (-at_low, at_high), (slope_low, slope_high)

    @cached_property
    def weight(self) -> Array:
        return self.score**2 - self.pulls[0] * self.slopes[0] - self.pulls[1] * self.slopes[1]

    @property
    def bend(self) -> Array:
        return -self._weight_by_edge[0] - self._weight_by_edge[1]

    def by_ancillary(self, on_loglik: Array) -> Array:
        return self._by_gaps(*(np.atleast_2d(on_loglik * pull).sum(axis=0) for pull in self.pulls))

    def shape_by_ancillary(self, on_score: Array, on_weight: Array) -> Array:
        edges = zip(self.pulls, self.slopes, self._weight_by_edge, strict=True)
        return self._by_gaps(
            *(on_weight * w - on_score * pull * (slope + self.score) for pull, slope, w in edges)
        )

    @cached_property
    def _weight_by_edge(self) -> list[Array]:
        link, score = self.ordered.link, self.score
        return [
            np.where(pull == 0, 0, -pull * ((slope + score) ** 2 + self.weight + change))
            for pull, slope, change in zip(
                self.pulls, self.slopes, (_slope_change(link, e) for e in self.edges), strict=True
            )
        ]

    def _by_gaps(self, by_low: Array, by_high: Array) -> Array:
        y, steps = self.ordered.y, self.ordered.steps
        low, high = (np.bincount(y, values, len(steps) + 1) for values in (by_low, by_high))
        return (low[1:] + high[:-1]) @ steps * self.gaps


def _slope_change(link: Link, x: Any) -> Array:
    """The second derivative of the link's log density."""
    return (link.slope(x + 1e-4) - link.slope(x - 1e-4)) / 2e-4
