"""The distributions that a study can give its latent errors and its predictors."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import special

from ..core.arrays import Array
from ..core.links import LINKS, Shape


class ErrorLaw(Protocol):
    variance: float

    def cdf(self, x: Array) -> Array: ...

    def ppf(self, p: Array) -> Array: ...

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array: ...


class _StudentFive:
    variance = 5 / 3

    def cdf(self, x: Array) -> Array:
        return special.stdtr(5, x)

    def ppf(self, p: Array) -> Array:
        return special.stdtrit(5, p)

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.standard_t(5, shape)


ERRORS: dict[str, ErrorLaw] = {
    "logistic": LINKS["logit"],
    "normal": LINKS["probit"],
    "gumbel": LINKS["loglog"],
    "reversed_gumbel": LINKS["cloglog"],
    "t5": _StudentFive(),
}


def error_of_link(family: str, link: str) -> str | None:
    """The law of e in y* = x'b + e that makes a link correct; None if it has no variance."""
    if family == "binary":  # a binary link describes the upper category, an ordinal one the lower
        link = {"cloglog": "loglog", "loglog": "cloglog"}.get(link, link)
    return next((name for name, law in ERRORS.items() if law is LINKS[link]), None)


def has_wrong_link(cell: dict[str, Any]) -> bool:
    return cell["error"] != error_of_link(cell["family"], cell["link"])


class PredictorLaw(NamedTuple):
    """A law with mean 0 and variance 1, as a transform of a standard normal.

    `normal_correlation` gives the correlation that two normals need for their transforms to
    have a wanted one.
    """

    transform: Callable[[Array], Array]
    normal_correlation: Callable[[float], float]


_SPREAD = np.expm1(0.25)  # the variance of exp(z / 2) over its squared mean

PREDICTORS = {
    "normal": PredictorLaw(lambda z: z, lambda r: r),
    "uniform": PredictorLaw(
        lambda z: 3**0.5 * special.erf(z / 2**0.5), lambda r: 2 * np.sin(np.pi * r / 6)
    ),
    "binary": PredictorLaw(lambda z: np.copysign(1.0, z), lambda r: np.sin(np.pi * r / 2)),
    "lognormal": PredictorLaw(
        lambda z: np.expm1(z / 2 - 0.125) / _SPREAD**0.5, lambda r: 4 * np.log1p(r * _SPREAD)
    ),
}
