"""What every family offers, and the parts that several share.

Parameters are (batch, k): each equation's coefficients in turn, then the *ancillary* parameters
(cut-points, or the logarithm of a scale). Linear predictors `eta` are (batch, equations, rows).
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from .arrays import Array, combine, total
from .links import Link
from .sample import Sample


class Derivatives(NamedTuple):
    """A weighted log-likelihood (batch,), its gradient (batch, k) and negated Hessian."""

    value: Array
    gradient: Array
    information: Array


class Family(ABC):
    """The distribution of an outcome given its linear predictors."""

    name: str
    has_intercept = True
    """False where ancillary parameters take the intercept's place, so the design has none."""

    @property
    @abstractmethod
    def link_name(self) -> str: ...

    @property
    def title(self) -> str:
        return self.name.replace("_", " ").capitalize()

    @property
    def n_equations(self) -> int:
        return 1

    @property
    def n_ancillary(self) -> int:
        return 0

    @property
    def concave(self) -> bool:
        """Whether the log-likelihood is concave in the parameters."""
        return True

    @abstractmethod
    def loglik(self, sample: Sample, eta: Array, ancillary: Array) -> Array:
        """Each row's unweighted log-likelihood: (batch, rows)."""

    @abstractmethod
    def derivatives(self, sample: Sample, params: Array) -> Derivatives:
        """Sum the log-likelihood and its derivatives over one block of rows."""

    @abstractmethod
    def residuals(self, sample: Sample, eta: Array, ancillary: Array) -> Array:
        """Each row's gradient in eta and the ancillary: (batch, equations + ancillary, rows)."""

    @abstractmethod
    def mean(self, eta: Array, ancillary: Array) -> Array:
        """Probabilities (batch, categories, rows), or the expected outcome (batch, 1, rows)."""

    @abstractmethod
    def draw(self, eta: Array, ancillary: Array, rng: np.random.Generator) -> np.ndarray:
        """Draw one outcome a row: (batch, rows)."""

    @abstractmethod
    def guess(self, sample: Sample) -> Array:
        """Intercepts and ancillary for a model with no predictors, ignoring any offset."""

    def n_params(self, n_columns: int) -> int:
        return self.n_equations * n_columns + self.n_ancillary

    def split(self, params: Array) -> tuple[Array, Array]:
        """Separate coefficients (batch, equations, columns) from ancillary (batch, ancillary)."""
        n_columns = (params.shape[1] - self.n_ancillary) // self.n_equations
        edge = n_columns * self.n_equations
        return params[:, :edge].reshape(len(params), self.n_equations, n_columns), params[:, edge:]

    def predictors(self, sample: Sample, params: Array) -> Array:
        """The linear predictors, offset included."""
        eta = combine(self.split(params)[0], sample.X)
        return eta if sample.offset is None else eta + sample.offset[:, None, :]

    def scores(self, sample: Sample, params: Array) -> Array:
        """Each row's unweighted gradient in the parameters: (batch, k, rows)."""
        m = self.n_equations
        residuals = self.residuals(sample, self.predictors(sample, params), self.split(params)[1])
        slopes = residuals[:, :m, None, :] * sample.X[:, None, :, :]
        slopes = slopes.reshape(len(slopes), m * sample.n_columns, sample.n_rows)
        return np.concatenate([slopes, residuals[:, m:]], axis=1)

    def start(self, sample: Sample) -> Array:
        """Starting values: flat slopes, and the null's intercept if the design leads with one."""
        guess = self.guess(sample)
        params = np.zeros((sample.batch, self.n_params(sample.n_columns)))
        coefficients, ancillary = self.split(params)
        ancillary[:] = guess[:, guess.shape[1] - self.n_ancillary :]
        shift = 0.0 if sample.offset is None else sample.offset.mean(axis=-1, keepdims=True)
        if not self.has_intercept:
            ancillary += shift
        elif sample.n_columns and (sample.X[:, 0] == 1).all():
            coefficients[:, :, 0] = guess[:, : self.n_equations] - shift
        return params


class CategoricalFamily(Family):
    """A family whose outcome is one of `n_categories` codes."""

    link: Link
    n_categories: int

    @property
    def link_name(self) -> str:
        return self.link.name

    @property
    def title(self) -> str:
        return f"{self.name.capitalize()} {self.link.name}"

    @property
    def concave(self) -> bool:
        return self.link.log_concave

    def indicators(self, y: np.ndarray) -> np.ndarray:
        """Which category each row has: (batch, categories, rows)."""
        return y[:, None, :] == np.arange(self.n_categories, dtype=y.dtype)[:, None]

    def counts(self, sample: Sample) -> Array:
        """The weighted number of rows in each category: (batch, categories)."""
        blocks = Sample(sample.y, sample.X[:, :0], sample.weights).blocks(self.n_categories // 8)
        return np.sum([total(self.indicators(b.y), b.weights) for b in blocks], axis=0)

    def shares(self, sample: Sample) -> Array:
        """Each category's share, kept off zero so that it can start a fit."""
        counts = self.counts(sample)
        counts = counts + 1e-12 * counts.sum(axis=1, keepdims=True) + 1e-300
        return counts / counts.sum(axis=1, keepdims=True)

    def draw(self, eta: Array, ancillary: Array, rng: np.random.Generator) -> np.ndarray:
        below = self.mean(eta, ancillary)[:, :-1].cumsum(axis=1)
        return (rng.random((len(below), 1, below.shape[-1])) >= below).sum(axis=1)
