"""The built-in source of data: a latent linear model, cut into categories."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..core.arrays import Array
from ..core.links import LINKS
from ..core.solver import maximize
from ..families import Derivatives, Multinomial
from .laws import ERRORS, PREDICTORS

_NODES, _STRIDE = 32749, 1944  # a prime, and a multiplier whose lattice is even in many dimensions


class Draw(NamedTuple):
    """A batch of data sets, and what is known of the truth behind them.

    Attributes
    ----------
    y : (batch, rows)
    X : (batch, 1 + regressors, rows)
        A constant, then the regressors that are fitted.
    latent : (batch, equations, rows)
    probabilities : (batch, categories, rows)
        The true ones; for two categories, only the event's.
    population_r2 : (batch or 1, equations)
    cuts : (cuts,)
        Where the latent outcome was cut, from which a fit can be started.
    """

    y: np.ndarray
    X: Array
    latent: Array | None = None
    probabilities: Array | None = None
    population_r2: Array | None = None
    cuts: Array | None = None


@dataclass(frozen=True)
class Population:
    """The factors that decide a cell's data. Columns run: predictors, irrelevant, omitted."""

    family: str
    error: str
    predictors: int
    correlation: float
    predictor_law: str
    true_r2: float
    shares: tuple[float, ...]
    omitted: int
    irrelevant: int
    slopes: str = "alternating"

    @property
    def n_fitted(self) -> int:
        return self.predictors + self.irrelevant

    @property
    def n_columns(self) -> int:
        return self.n_fitted + self.omitted

    @cached_property
    def covariance(self) -> Array:
        return self.correlation + (1 - self.correlation) * np.eye(self.n_columns)

    @cached_property
    def coefficients(self) -> Array:
        """Equal in size and scaled to the true R²: (equations, columns).

        With alternating slopes, the second multinomial equation reverses the sign of relevant
        predictors 2, 2 + J, ..., the third that of 3, 3 + J, ..., for J categories.
        """
        J = len(self.shares)
        equations = np.arange(J - 1 if self.family == "multinomial" else 1)[:, None]
        place = np.arange(self.predictors + self.omitted) % J
        reverse = (place == equations) & (equations > 0) & (self.slopes == "alternating")
        signs = np.where(reverse, -1.0, 1.0)
        signs = np.insert(signs, [self.predictors] * self.irrelevant, 0.0, axis=1)
        wanted = ERRORS[self.error].variance * self.true_r2 / (1 - self.true_r2)
        return signs * np.sqrt(wanted / np.vecdot(signs @ self.covariance, signs))[:, None]

    @cached_property
    def population_r2(self) -> Array:
        """Each equation's latent R² on the fitted regressors: the true R² if none is omitted."""
        if not self.omitted:
            return np.full(len(self.coefficients), self.true_r2)
        fitted = slice(self.n_fitted)
        cross = self.coefficients @ self.covariance[:, fitted]
        explained = np.vecdot(np.linalg.solve(self.covariance[fitted, fitted], cross.T).T, cross)
        return explained * (1 - self.true_r2) / ERRORS[self.error].variance

    @cached_property
    def cuts(self) -> Array:
        """The thresholds that give the shares; for a multinomial, each equation's, against 0."""
        if self.family == "multinomial":
            return -_intercepts(self.coefficients @ self.nodes(), np.array(self.shares))
        law = ERRORS[self.error]
        if self.predictor_law == "normal":
            z = np.linspace(-9, 9, 721)
            index = z * np.sqrt(law.variance * self.true_r2 / (1 - self.true_r2))
            weights = np.exp(-z * z / 2)
        else:
            index, weights = self.coefficients[0] @ self.nodes(), np.ones(_NODES)
        below = np.cumsum(self.shares)[:-1] * weights.sum()
        cuts, step = np.zeros(len(below)), np.abs(index).max() + 50
        while step > 1e-10:
            cuts -= step * np.sign(law.cdf(cuts[:, None] - index) @ weights - below)
            step /= 2
        return cuts

    def draw(self, rng: np.random.Generator, batch: int, n: int) -> Draw:
        """Draw `batch` data sets of `n` rows."""
        X = np.empty((1 + self.n_columns, batch, n))
        X[0] = 1
        columns = self._predictors(rng.standard_normal(out=X[1:]))
        index = np.tensordot(self.coefficients, columns, 1).swapaxes(0, 1)
        if self.family == "multinomial":
            gumbel = LINKS["loglog"].draw(rng, (batch, len(self.shares), n))
            latent = index + (gumbel[:, 1:] - gumbel[:, :1])
            gain = latent - self.cuts[:, None]
            y = ((gain.argmax(axis=1) + 1) * (gain.max(axis=1) > 0)).astype(np.int8)
        else:
            latent = ERRORS[self.error].draw(rng, index.shape)
            latent += index
            y = (latent > self.cuts[:, None]).sum(axis=1, dtype=np.int8)
        X = X[: 1 + self.n_fitted].swapaxes(0, 1)
        truth = self.probabilities(index)
        return Draw(y, X, latent, truth, self.population_r2[None], self.cuts)

    def probabilities(self, index: Array) -> Array:
        """The true probabilities, as `Draw` holds them, for indices (batch, equations, rows)."""
        if self.family == "multinomial":
            return Multinomial(len(self.shares)).mean(index - self.cuts[:, None], np.empty(0))
        below = ERRORS[self.error].cdf(self.cuts[:, None] - index)
        if self.family == "binary":
            return np.subtract(1, below, out=below)
        return np.diff(below, axis=1, prepend=0, append=1)

    def nodes(self) -> Array:
        """Equally weighted points that stand for the predictors' law: (columns, points).

        They are a Korobov lattice, turned so that their most even axes lie along the true indices.
        """
        strides = [pow(_STRIDE, axis, _NODES) for axis in range(self.n_columns)]
        lattice = (np.outer(strides, np.arange(_NODES)) + _NODES // 2) % _NODES
        z = special.ndtri((lattice + 0.5) / _NODES)
        z = np.linalg.solve(np.linalg.cholesky(z @ z.T / _NODES), z)
        turn = np.linalg.qr(self._correlate(self.coefficients.T.copy()), mode="complete").Q
        return self._predictors(turn @ z)

    def _predictors(self, z: Array) -> Array:
        """Turn independent standard normals (columns, ...) into the predictors, in place."""
        self._correlate(z)
        if self.predictor_law != "normal":
            z[...] = PREDICTORS[self.predictor_law].transform(z)
        return z

    def _correlate(self, z: Array) -> Array:
        if self.correlation:
            rho = PREDICTORS[self.predictor_law].normal_correlation(self.correlation)
            apart, common = np.sqrt(1 - rho), np.sqrt(1 + (len(z) - 1) * rho)
            shift = (common - apart) * z.mean(axis=0)
            z *= apart
            z += shift
        return z


def _intercepts(index: Array, shares: Array) -> Array:
    """The multinomial intercepts at which the mean probabilities over `index` are the shares."""
    family = Multinomial(len(shares))

    def objective(intercepts: Array, fits: Any) -> Derivatives:
        p = family.mean(index + intercepts[:, :, None], np.empty(0))[0]
        mean = p[1:].mean(axis=1)
        with np.errstate(divide="ignore"):
            value = intercepts @ shares[1:] + np.log(p[0]).mean()
        information = np.diag(mean) - p[1:] @ p[1:].T / p.shape[1]
        return Derivatives(value, (shares[1:] - mean)[None], information[None])

    return maximize(objective, np.log(shares[1:] / shares[0])[None], tol=1e-14).params[0]
