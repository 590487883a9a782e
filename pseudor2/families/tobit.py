"""Tobit regression: a normal outcome that is seen only between two limits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import special

from ..core.arrays import Array, total
from ..core.family import Terms
from ..core.links import LINKS
from ..core.sample import Sample
from ..errors import DataError, OptionError, warn
from .linear import Linear
from .registry import register_family

if TYPE_CHECKING:
    from ..core.problem import Problem

_NORMAL = LINKS["probit"]


def _censored(problem: "Problem") -> "Problem":
    """Say how many rows are censored, and censor those beyond a limit."""
    family, sample, notes = problem.family, problem.sample, list(problem.notes)
    assert isinstance(family, Tobit)
    if not family.at_limit(sample.y).any():
        raise DataError(
            f"No row is {family.describe(())}: {problem.outcome!r} runs from {sample.y.min()} to "
            f"{sample.y.max()}. Give the limit exactly, and on the outcome's own scale, or else "
            "use family='linear'."
        )
    for side, limit, sign in (("left", family.left, -1), ("right", family.right, 1)):
        if np.isfinite(limit):
            count = total(
                sign * (sample.y - limit) >= 0, None if sample.sampling else sample.weights
            )
            are = "observation is" if count[0] == 1 else "observations are"
            notes.append(f"{count[0]:,.10g} {are} {side}-censored at {limit:g}.")
            if beyond := np.count_nonzero(sign * (sample.y - limit) > 0):
                notes.append(f"{beyond:,} rows lie beyond {limit:g}, and count as censored there.")
                warn(notes[-1])
    sample = replace(sample, y=np.clip(sample.y, family.left, family.right))
    return replace(problem, sample=sample, notes=tuple(notes))


@register_family(settings=["left", "right"], arrange=_censored)
@dataclass(frozen=True)
class Tobit(Linear):
    """The outcome is eta plus a normal error, cut off at `left` and `right` (Tobin 1958)."""

    left: float = -np.inf
    right: float = np.inf

    name, title, least_squares = "tobit", "Tobit regression", False
    fit_notes = (
        "The likelihood holds densities, so McFadden's and Nagelkerke's R² change with the "
        "outcome's unit. McKelvey and Zavoina's and Cox and Snell's do not.",
    )

    @classmethod
    def create(cls, link: str | None, n_categories: int, base: int, **options: Any) -> Self:
        for side, limit in options.items():
            if not isinstance(limit, Real) or isinstance(limit, bool):
                raise OptionError(f"{side} must be a number, not {limit!r}.")
        family = cls(**{side: float(limit) for side, limit in options.items()})
        if not family.left < family.right:
            raise OptionError(f"left ({family.left:g}) must be below right ({family.right:g}).")
        if np.isinf([family.left, family.right]).all():
            raise OptionError("family='tobit' needs a limit: left=, right= or both, as in left=0.")
        return family.with_only_link(link)

    def describe(self, categories: Sequence[Any]) -> str:
        limits = [f"{limit:g}" for limit in (self.left, self.right) if np.isfinite(limit)]
        return f"censored at {' and '.join(limits)}"

    def at_limit(self, y: Array) -> np.ndarray:
        return (y <= self.left) | (y >= self.right)

    def check_estimable(self, y: Array, name: str) -> None:
        if not ((y > self.left) & (y < self.right)).any():
            raise DataError(
                f"No value of {name!r} lies between the limits, so its scale cannot be estimated. "
                "Check left= and right=, or fit a probit."
            )

    def check_outcome(self, y: Array, name: str) -> None:
        """Data that pile up at a value are censored already, and nothing can lie beyond it."""
        for side, limit, sign in (("left", self.left, -1), ("right", self.right, 1)):
            values, counts = np.unique(y[sign * (y - limit) >= 0], return_counts=True)
            beyond = values[values != limit]
            if len(beyond) and 2 * counts.max() >= counts.sum():
                raise DataError(
                    f"{name!r} has values beyond the limit {side}={limit:.12g}, as far as "
                    f"{beyond[(sign * beyond).argmax()]:.12g}. Check the limit, and set any codes "
                    "for missing answers to missing. To censor these rows, clip the column there."
                )

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        """With z the error in SDs, the log-likelihood has a slope and a curvature in z."""
        shrink, y = np.exp(-ancillary), np.clip(sample.y, self.left, self.right)
        z = (y - eta[:, 0]) * shrink
        side = np.broadcast_to((y == self.left).view(np.int8) - (y == self.right), z.shape)
        loglik, slope, bend = _NORMAL.log_pdf(z) - ancillary, -z, np.ones(z.shape)
        at = np.flatnonzero(side != 0)
        sign = side.take(at)
        tail = z.take(at) * sign
        mass = special.log_ndtr(tail)
        ratio = np.exp(_NORMAL.log_pdf(tail) - mass)
        for whole, part in ((loglik, mass), (slope, ratio * sign), (bend, ratio * (ratio + tail))):
            whole.put(at, part)
        pull = bend * z - slope
        scores = [-slope * shrink, -slope * z - (side == 0)]
        return Terms(loglik, scores, [bend * shrink**2, pull * shrink, pull * z])

    def mean(self, eta: Array, ancillary: Array, sample: Sample | None = None) -> Array:
        """The mean of the outcome as it is seen, limits included."""
        sigma, mean = np.exp(ancillary)[:, :, None], np.clip(eta, self.left, self.right)
        for limit, sign in ((self.left, 1), (self.right, -1)):
            if np.isfinite(limit):
                z = np.abs(limit - eta) / sigma
                mean = mean + sign * sigma * (_NORMAL.pdf(z) - z * special.ndtr(-z))
        return mean

    def draw(
        self, eta: Array, ancillary: Array, rng: np.random.Generator, sample: Sample | None = None
    ) -> Array:
        return np.clip(super().draw(eta, ancillary, rng), self.left, self.right)

    def survival(self, eta: Array, ancillary: Array, value: float) -> Array:
        if self.left <= value < self.right:
            return super().survival(eta, ancillary, value)
        return np.full(eta.shape, float(value < self.left))

    def censored_tails(self, sample: Sample, eta: Array, ancillary: Array) -> Array:
        z = (np.clip(sample.y, self.left, self.right) - eta[:, 0]) * np.exp(-ancillary)
        below, above = special.ndtr(z), special.ndtr(-z)
        return np.stack([below * (sample.y > self.left), above * (sample.y < self.right)])

    def quantile(self, eta: Array, ancillary: Array, q: float) -> Array:
        return np.clip(super().quantile(eta, ancillary, q), self.left, self.right)
