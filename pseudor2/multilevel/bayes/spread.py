"""Draw the covariance of the group effects, with those effects integrated out.

Each move scores several candidates beside the current value and picks among them by weight,
which leaves the posterior exactly invariant (Tjelmeland 2004). The candidates come from a t
distribution fitted during the warm-up, or from around the current value.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ..triangles import Vector, cholesky, forward
from .priors import GroupPrior

_DF = 5
_TRIES = 11
_BATCH = 32
_LOG_PRIOR, _LOG_RATIO = -2, -1


class Move(NamedTuple):
    """A proposed covariance, the effects that go with it, and the gain in its log prior."""

    candidate: Array
    effects: Array
    gain: Array | float


class Known:
    """The prior SDs of a factor's dummies, in the place of a `Spread`: there is nothing to draw."""

    size = 0

    def __init__(self, sd: Array, chains: int) -> None:
        self.sd, self.precision = sd, sd.reshape(1, 1, 1, -1) ** -2.0
        self.params = self.current = np.empty((chains, 0))

    def update(self, information: Array, score: Vector, *, tuning: bool) -> None: ...

    def adapt(self, history: Array) -> None: ...

    def colour(self, noise: Array) -> Array:
        return noise * self.sd

    def stretch(self, step: Array, effects: Array) -> Move:
        return Move(self.current, effects, 0.0)


class Spread:
    """Each chain's covariance, as log SDs followed by the atanh of partial correlations.

    A candidate is one vector: those parameters, the precision's cells, the part of its log
    posterior that is free of the data, and that part less its log proposal density.
    """

    def __init__(
        self,
        prior: GroupPrior,
        to_user: Array,
        n_groups: int,
        chains: int,
        rng: np.random.Generator,
    ) -> None:
        to_prior = prior.contrasts @ to_user
        self.prior, self.to_prior, self.n_groups, self.rng = prior, to_prior, n_groups, rng
        self.q = q = len(to_prior)
        self.size = q * (q + 1) // 2
        self.from_prior, self.chains = np.linalg.inv(to_prior), np.arange(chains)
        self.step = 0.5
        start = 0.5 * rng.standard_normal((chains, self.size)) - (np.arange(self.size) < q) * 0.7
        self._propose_from(start.mean(axis=0), np.eye(self.size), start)

    @property
    def params(self) -> Array:
        return self.current[:, : self.size]

    @property
    def precision(self) -> Array:
        """(q, q, chains, 1)."""
        return self.current[:, self.size : _LOG_PRIOR].T.reshape(self.q, self.q, -1, 1)

    def update(self, information: Array, score: Vector, *, tuning: bool) -> None:
        """Move, given each group's Z'WZ (q, q, chains, groups) and Z'W(residuals)."""
        if tuning or self.q > 1:
            for _ in range(max(self.q - 1, 1)):
                self._walk(information, score, tuning)
        self._choose(next(self._independent), _LOG_RATIO, information, score)

    def adapt(self, history: Array) -> None:
        """Fit the proposal to recent parameters (sweeps, chains, size)."""
        history = history.reshape(-1, self.size)
        covariance = np.atleast_2d(np.cov(history.T)) + 0.02 * self.root @ self.root.T
        root = np.linalg.cholesky(covariance).astype(float)
        self._propose_from(history.mean(axis=0), root, self.params)
        self.step = max(self.step, 0.5)

    def factor(self, params: Array) -> Array:
        """The Cholesky factor (..., q, q) of the covariance of the working effects."""
        q = self.q
        factor, partial = np.zeros((*params.shape[:-1], q, q)), iter(range(q, self.size))
        for i in range(q):
            rest = np.exp(params[..., i])
            for j in range(i):
                angle = params[..., next(partial)]
                factor[..., i, j], rest = rest * np.tanh(angle), rest / np.cosh(angle)
            factor[..., i, i] = rest
        return factor

    def candidates(self, params: Array) -> Array:
        """Complete parameters (..., size) to candidates."""
        q = self.q
        limits = np.where(np.arange(self.size) < q, 30.0, 8.0)  # where the arithmetic gives out
        inside = (np.abs(params) < limits).all(axis=-1)
        params = np.clip(params, -limits, limits)
        factor = self.factor(params)
        inverse = np.linalg.inv(factor)
        precision, given = inverse.mT @ inverse, self.to_prior @ factor
        log_det = 2 * np.log(np.einsum("...ii->...i", factor)).sum(axis=-1)
        powers = np.array([q - j for i in range(q) for j in range(i)], dtype=float)
        jacobian = (q + 1) * params[..., :q].sum(axis=-1) - np.log(
            np.cosh(params[..., q:])
        ) @ powers
        density = self.prior.log_density(
            given @ given.mT, self.from_prior.T @ precision @ self.from_prior, log_det
        )
        known = np.where(inside, density + jacobian - 0.5 * self.n_groups * log_det, -np.inf)
        standard = (params - self.centre) @ self._whiten
        ratio = known + 0.5 * (_DF + self.size) * np.log1p(np.vecdot(standard, standard) / _DF)
        cells = precision.reshape(*params.shape[:-1], q * q)
        return np.concatenate([params, cells, known[..., None], ratio[..., None]], axis=-1)

    def colour(self, noise: Array) -> Array:
        """Turn standard normal noise (q, chains, groups) into effects with this covariance."""
        return _transform(self.factor(self.params), noise)

    def stretch(self, step: Array, effects: Array) -> Move:
        """Propose other parameters, holding the standardised effects."""
        moved = self.candidates(self.params + step)
        ratio = self.factor(moved[:, : self.size]) @ np.linalg.inv(self.factor(self.params))
        gain = self._log_prior(moved) - self._log_prior(self.current)
        return Move(moved, _transform(ratio, effects), gain)

    def _log_prior(self, candidates: Array) -> Array:
        """The prior density of the candidates' parameters."""
        diagonal = np.einsum("...ii->...i", self.factor(candidates[..., : self.size]))
        return candidates[..., _LOG_PRIOR] + self.n_groups * np.log(diagonal).sum(axis=-1)

    def _propose_from(self, centre: Array, root: Array, params: Array) -> None:
        self.centre, self.root, self._whiten = centre, root, np.linalg.inv(root).T
        self.current = self.candidates(params)
        self._independent = self._stream()

    def _stream(self) -> Iterator[Array]:
        """Candidates that depend on no state, and so are prepared many sweeps at a time."""
        shape = (_BATCH, len(self.chains), _TRIES + 1)
        while True:
            scale = np.sqrt(_DF / self.rng.chisquare(_DF, (*shape, 1)))
            noise = scale * self.rng.standard_normal((*shape, self.size))
            yield from self.candidates(self.centre + noise @ self.root.T)

    def _walk(self, information: Array, score: Vector, tuning: bool) -> None:
        noise = self.rng.standard_normal((len(self.chains), _TRIES + 1, self.size))
        steps = self.step * noise @ self.root.T
        before = self.params[:, None]  # a step away, and from there a step to each candidate
        self._choose(self.candidates(before - steps[:, :1] + steps), _LOG_PRIOR, information, score)
        if tuning:
            moved = np.mean(self.params[:, 0] != before[:, 0, 0])
            self.step = min(self.step * np.exp(0.5 * (moved - 0.7)), 1.5)

    def _choose(self, candidates: Array, known: int, information: Array, score: Vector) -> None:
        """Pick by weight. Turning about half the wheel from the current value avoids staying."""
        q, chains = self.q, self.chains
        candidates[:, 0] = self.current
        order = candidates[:, :, 0].argsort(axis=1)
        candidates = candidates[chains[:, None], order]
        cells = candidates[:, :, self.size : _LOG_PRIOR].transpose(2, 0, 1)
        factor = cholesky(information[:, :, :, None] + cells.reshape(q, q, len(chains), -1, 1))
        log_weights = candidates[:, :, known]
        for row, solved in zip(factor, forward(factor, [s[:, None] for s in score]), strict=True):
            log_weights = log_weights + 0.5 * np.vecdot(solved, solved) - np.log(row[-1]).sum(-1)
        weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
        wheel, here = weights.cumsum(axis=1), (chains, order.argmin(axis=1))
        within, turn = self.rng.random((2, len(chains)))
        total = wheel[:, -1]
        pointer = (wheel[here] - within * weights[here] + (0.4 + 0.2 * turn) * total) % total
        self.current = candidates[chains, (wheel > pointer[:, None]).argmax(axis=1)]


def _transform(matrices: Array, effects: Array) -> Array:
    return (matrices @ effects.swapaxes(0, 1)).swapaxes(0, 1)
