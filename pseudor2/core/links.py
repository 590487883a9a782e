"""Links, each seen as the distribution of a latent error: P(event) = cdf(linear predictor)."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from ..errors import check_choice
from .arrays import Array

Shape = int | tuple[int, ...]


def _exp(x: Array) -> Array:
    return np.exp(np.minimum(x, 700.0))


class Link(ABC):
    """A latent error distribution. Every method is finite for any finite argument."""

    name: str
    variance: float
    """NaN where the distribution has none."""
    log_concave = True
    symmetric = True

    @abstractmethod
    def cdf(self, x: Array) -> Array: ...

    @abstractmethod
    def log_cdf(self, x: Array) -> Array: ...

    @abstractmethod
    def log_pdf(self, x: Array) -> Array: ...

    @abstractmethod
    def slope(self, x: Array) -> Array:
        """The derivative of `log_pdf`."""

    @abstractmethod
    def ppf(self, p: Array) -> Array: ...

    def sf(self, x: Array) -> Array:
        return self.cdf(-x)

    def log_sf(self, x: Array) -> Array:
        return self.log_cdf(-x)

    def pdf(self, x: Array) -> Array:
        return np.exp(self.log_pdf(x))

    def curves(self, x: Array) -> tuple[Array, Array, Array]:
        """Return `cdf`, `pdf` and `slope` together."""
        return self.cdf(x), self.pdf(x), self.slope(x)

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        uniform = rng.random(shape)
        uniform += 2.0**-55  # never exactly 0
        return self.ppf(uniform)

    def log_between(self, low: Array, high: Array) -> Array:
        """The log-probability of an interval, accurate far into either tail."""
        upper_tail = low > 0
        near = np.where(upper_tail, self.log_sf(low), self.log_cdf(high))
        far = np.where(upper_tail, self.log_sf(high), self.log_cdf(low))
        with np.errstate(divide="ignore", invalid="ignore"):
            return near + np.log(-np.expm1(far - near))

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"<{self.name} link>"


class Logit(Link):
    name, variance = "logit", np.pi**2 / 3

    def cdf(self, x: Array) -> Array:
        result = np.asarray(np.negative(x, dtype=float))
        with np.errstate(over="ignore"):
            np.exp(result, out=result)
        result += 1
        return np.divide(1, result, out=result)

    def log_cdf(self, x: Array) -> Array:
        return np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x)))

    def log_pdf(self, x: Array) -> Array:
        return 2 * self.log_cdf(np.abs(x)) - np.abs(x)

    def slope(self, x: Array) -> Array:
        return 1 - 2 * self.cdf(x)

    def ppf(self, p: Array) -> Array:
        return np.log(p / (1 - p))

    def curves(self, x: Array) -> tuple[Array, Array, Array]:
        odds_against = np.exp(-np.clip(x, -700.0, 700.0))
        below = 1 / (1 + odds_against)
        above = odds_against * below
        return below, below * above, above - below


class Probit(Link):
    name, variance = "probit", 1.0

    def cdf(self, x: Array) -> Array:
        return special.ndtr(x)

    def log_cdf(self, x: Array) -> Array:
        return special.log_ndtr(x)

    def log_pdf(self, x: Array) -> Array:
        return -0.5 * (x * x) - 0.5 * np.log(2 * np.pi)

    def slope(self, x: Array) -> Array:
        return -x

    def ppf(self, p: Array) -> Array:
        return special.ndtri(p)

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.standard_normal(shape)


class CLogLog(Link):
    name, variance, symmetric = "cloglog", np.pi**2 / 6, False

    def cdf(self, x: Array) -> Array:
        return -np.expm1(-_exp(x))

    def sf(self, x: Array) -> Array:
        return np.exp(-_exp(x))

    def log_cdf(self, x: Array) -> Array:
        return np.where(x < -40, x, np.log(self.cdf(np.maximum(x, -40))))

    def log_sf(self, x: Array) -> Array:
        return -_exp(x)

    def log_pdf(self, x: Array) -> Array:
        return x - _exp(x)

    def slope(self, x: Array) -> Array:
        return 1 - _exp(x)

    def ppf(self, p: Array) -> Array:
        return np.log(-np.log1p(-p))


class LogLog(Link):
    """The mirror image of the complementary log-log."""

    name, variance, symmetric = "loglog", np.pi**2 / 6, False
    _mirror = CLogLog()

    def cdf(self, x: Array) -> Array:
        return self._mirror.sf(-x)

    def sf(self, x: Array) -> Array:
        return self._mirror.cdf(-x)

    def log_cdf(self, x: Array) -> Array:
        return self._mirror.log_sf(-x)

    def log_sf(self, x: Array) -> Array:
        return self._mirror.log_cdf(-x)

    def log_pdf(self, x: Array) -> Array:
        return self._mirror.log_pdf(-x)

    def slope(self, x: Array) -> Array:
        return -self._mirror.slope(-x)

    def ppf(self, p: Array) -> Array:
        return -np.log(-np.log(p))


class Cauchit(Link):
    name, variance, log_concave = "cauchit", np.nan, False

    def cdf(self, x: Array) -> Array:
        return np.arctan2(1, -x) / np.pi

    def log_cdf(self, x: Array) -> Array:
        return np.log(self.cdf(x))

    def log_pdf(self, x: Array) -> Array:
        return -np.log1p(x * x) - np.log(np.pi)

    def slope(self, x: Array) -> Array:
        return -2 * x / (1 + x * x)

    def ppf(self, p: Array) -> Array:
        return np.tan(np.pi * (p - 0.5))


LINKS: dict[str, Link] = {
    link.name: link for link in (Logit(), Probit(), CLogLog(), LogLog(), Cauchit())
}


def get_link(name: str) -> Link:
    """Look a link up by name."""
    return LINKS[check_choice("link", name, LINKS)]
