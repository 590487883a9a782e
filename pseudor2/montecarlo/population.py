"""The built-in source of data: a latent linear model, cut into categories."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from ..core.arrays import Array, Mask
from . import choices
from .draw import Draw, every_outcome, variance_for
from .laws import ERRORS, PREDICTORS
from .sampling import Sampling, clustered

_NODES, _STRIDE = 32749, 1944  # a prime, and a multiplier whose lattice is even in many dimensions


@dataclass(frozen=True)
class Population:
    """The factors that decide a cell's data.

    Regressors are (columns, batch, rows), and run: predictors, irrelevant, omitted. The factors
    from `omitted_square` to `nested` make the model wrong, mostly through the first predictor.
    """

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
    omitted_square: float = 0.0
    omitted_interaction: float = 0.0
    unequal_variance: float = 1.0
    nonparallel: float = 0.0
    nested: float = 0.0
    predictor_mean: float = 0.0
    dummies: int = 0

    @property
    def n_fitted(self) -> int:
        return self.predictors + self.irrelevant

    @property
    def n_columns(self) -> int:
        return self.n_fitted + self.omitted

    @property
    def signal(self) -> float:
        """The variance of the true index."""
        return ERRORS[self.error].variance * self.true_r2 / (1 - self.true_r2)

    @property
    def linear_share(self) -> float:
        return 1 - self.omitted_square - self.omitted_interaction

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
        wanted = self.signal * self.linear_share
        return signs * np.sqrt(wanted / np.vecdot(signs @ self.covariance, signs))[:, None]

    @cached_property
    def population_r2(self) -> Array:
        """Each equation's latent R² on the fitted regressors: the true R² if none is omitted."""
        if not self.omitted:
            return np.full(len(self.coefficients), self.true_r2 * self.linear_share)
        fitted = slice(self.n_fitted)
        cross = self.coefficients @ self.covariance[:, fitted]
        explained = np.vecdot(np.linalg.solve(self.covariance[fitted, fitted], cross.T).T, cross)
        return explained * (1 - self.true_r2) / ERRORS[self.error].variance

    @cached_property
    def cuts(self) -> Array:
        """The thresholds that give the shares; for a multinomial, each equation's, against 0."""
        law, shares = ERRORS[self.error], np.array(self.shares)
        departs = self.linear_share < 1 or self.unequal_variance != 1 or self.nonparallel
        if self.predictor_law == "normal" and self.family != "multinomial" and not departs:
            z = np.linspace(-9, 9, 721)
            index, weights = z * np.sqrt(self.signal), np.exp(-z * z / 2)
            scale: Array | float = 1.0
        else:
            nodes = self.nodes()[:, None]
            index, scale, weights = self._index(nodes), self._scale(nodes), np.ones(_NODES)
            if self.family == "multinomial":
                return -choices.intercepts(index, scale, shares, self.nested)
            if self.nonparallel:
                index = index - self._tilts[:, None] * nodes[0]
        below = np.cumsum(shares)[:-1] * weights.sum()
        cuts, step = np.zeros(len(below)), np.abs(index).max() + 50
        while step > 1e-10:
            found = law.cdf((cuts[:, None] - index) / scale) @ weights
            cuts -= step * np.sign(found.ravel() - below)
            step /= 2
        return cuts

    def draw(self, rng: np.random.Generator, batch: int, n: int, sampling: Sampling) -> Draw:
        """Draw `batch` data sets of `n` rows."""
        X, codes = np.empty((1 + self.n_columns, batch, n)), sampling.codes(n)
        X[0] = 1
        scores = clustered(rng, rng.standard_normal(out=X[1:]), codes, sampling.predictor_icc)
        columns = self._predictors(scores)
        index = self._index(columns)
        latent, weights = self._errors(rng, columns, sampling)
        if self.unequal_variance != 1:
            latent *= self._scale(columns)
        latent += index
        if self.family == "multinomial":
            gain = latent - self.cuts[:, None]
            y = ((gain.argmax(axis=1) + 1) * (gain.max(axis=1) > 0)).astype(np.int8)
        else:
            y = (latent > self._thresholds(columns)).sum(axis=1, dtype=np.int8)
        truth = self._probabilities(columns, index)
        X = self._as_seen(X[: 1 + self.n_fitted]).swapaxes(0, 1)
        r2 = self.population_r2[None]
        return Draw(
            y, X, latent, truth, r2, self.cuts, weights, variance=variance_for(codes, weights)
        )

    def whole(self) -> Draw:
        """The population itself, by quadrature."""
        nodes = self.nodes()[:, None]
        X = self._as_seen(np.vstack([np.ones(_NODES), nodes[: self.n_fitted, 0]]))
        return every_outcome(X, self._probabilities(nodes, self._index(nodes))[0])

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

    def _as_seen(self, X: Array) -> Array:
        """Move the fitted regressors, and cut the last into dummies, in place. The truth stays."""
        numbers = len(X) - self.dummies
        X[numbers:] = X[numbers:] >= PREDICTORS[self.predictor_law].transform(np.zeros(1))
        if self.predictor_mean:
            X[1:numbers] += self.predictor_mean
        return X

    def _index(self, columns: Array) -> Array:
        """The mean of the latent outcome: (batch, equations, rows)."""
        index = np.tensordot(self.coefficients, columns, 1).swapaxes(0, 1)
        if self.linear_share < 1:
            index += np.tensordot(self._curve, self._with_products(columns), 1)[:, None]
        return index

    def _with_products(self, columns: Array) -> Array:
        products = [columns[0] * columns[other] for other in self._curved]
        return np.stack([np.ones_like(columns[0]), *columns, *products])

    @property
    def _curved(self) -> dict[int, float]:
        """Each predictor that multiplies the first in an omitted term, and that term's share."""
        shares = enumerate([self.omitted_square, self.omitted_interaction])
        return {other: share for other, share in shares if share}

    @cached_property
    def _curve(self) -> Array:
        """The coefficients of `_with_products` that add the omitted terms to the index.

        Each term is cleared of all that comes before it, so it adds just its share of the signal.
        """
        triangle = np.linalg.qr(self._with_products(self.nodes()).T / np.sqrt(_NODES), mode="r")
        shares = np.concatenate([np.zeros(1 + self.n_columns), list(self._curved.values())])
        return np.linalg.solve(
            triangle, np.copysign(np.sqrt(self.signal * shares), np.diag(triangle))
        )

    def _high(self, columns: Array) -> Mask:
        """The half of the rows in which the first predictor is above its median."""
        return columns[0] >= PREDICTORS[self.predictor_law].transform(np.zeros(1))

    def _scale(self, columns: Array) -> Array | float:
        """What multiplies each row's error. Its mean square is 1, which keeps the true R²."""
        ratio = self.unequal_variance
        if ratio == 1:
            return 1.0
        return np.where(self._high(columns), ratio, 1)[:, None] * np.sqrt(2 / (1 + ratio**2))

    @cached_property
    def _tilts(self) -> Array:
        """How far each cut moves with the first predictor."""
        cuts = replace(self, nonparallel=0.0).cuts
        return self.nonparallel * (cuts - cuts.mean())

    def _thresholds(self, columns: Array) -> Array:
        if not self.nonparallel:
            return self.cuts[:, None]
        moved = self.cuts[:, None] + self._tilts[:, None] * columns[0][:, None]
        return np.maximum.accumulate(moved, axis=1)  # cuts that would cross meet instead

    def _errors(
        self, rng: np.random.Generator, columns: Array, sampling: Sampling
    ) -> tuple[Array, Array | None]:
        """The latent errors (batch, equations, rows), and the rows' weights."""
        (batch, n), several, weights = columns[0].shape, self.family == "multinomial", None
        law = ERRORS["gumbel" if several else self.error]
        shape = (batch, len(self.shares) if several else 1, n)
        if sampling.touches_errors:
            scores = rng.standard_normal(shape)
            scores[:, -1], weights = sampling.select(rng, scores[:, -1], self._high(columns))
            errors = law.ppf(special.ndtr(clustered(rng, scores, sampling.codes(n), sampling.icc)))
        else:
            errors = law.draw(rng, shape)
        if several:
            errors = choices.nest(rng, errors, self.nested, sampling.codes(n), sampling.icc)
            errors = errors[:, 1:] - errors[:, :1]
        return errors, weights

    def _probabilities(self, columns: Array, index: Array) -> Array:
        """The true probabilities, as `Draw` holds them."""
        reach = self._thresholds(columns) - index
        if self.unequal_variance != 1:
            reach /= self._scale(columns)
        if self.family == "multinomial":
            return choices.probabilities(-reach, self.nested)
        below = ERRORS[self.error].cdf(reach)
        if self.family == "binary":
            return np.subtract(1, below, out=below)
        return np.diff(below, axis=1, prepend=0, append=1)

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
