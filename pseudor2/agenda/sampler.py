"""Draw ideal points by Hamiltonian Monte Carlo, with the latent utilities integrated out.

There are three moves. A Hamiltonian trajectory moves every parameter together. Each roll
call's pair is then stretched, since a vote that splits the chamber cleanly bounds its
discrimination only from below. Last, the scale is shifted and stretched, which only the priors
notice (Liu and Sabatti 2000).
"""

from typing import NamedTuple, Self

import numpy as np

from ..core.arrays import Array
from ..mcmc.chains import Tick
from .metric import Metric
from .posterior import Posterior

_ACCEPTANCE, _CAUTIOUS_ACCEPTANCE = 0.8, 0.9
_MOST_STEPS = 64
_METRIC_POSITIONS = 32


class Draws(NamedTuple):
    """Arrays (chain, draw, legislator or roll call), on the scale where x has mean 0 and sd 1.

    `origin` and `unit`, (chain, draw, 1), are those of the scale on which the priors are stated.
    """

    x: Array
    discrimination: Array
    difficulty: Array
    origin: Array
    unit: Array

    @property
    def cutpoints(self) -> Array:
        return self.difficulty / self.discrimination

    def mean(self) -> Self:
        return type(self)(*(values.mean(axis=(0, 1)) for values in self))


class Sampler:
    """Chains that advance together, from ideal points near `start`."""

    def __init__(
        self, posterior: Posterior, start: Array, chains: int, rng: np.random.Generator
    ) -> None:
        self.posterior, self.start, self.chains, self.rng = posterior, start, chains, rng
        self.position = np.zeros((chains, len(posterior.precision)))
        x, pairs = posterior.split(self.position)
        x[:] = start + 0.3 * rng.standard_normal(x.shape)
        pairs[:, 0] = x @ posterior.signs.T / np.abs(posterior.signs).sum(axis=1)
        self.step = np.full(chains, 0.2)
        # A quarter turn of a standard normal is ideal. With few members the posterior is wider
        # than its curvature says, so trajectories must be longer.
        self.duration = 1.1 + 8 / np.sqrt(posterior.n_members)
        self._climb()

    def warm_up(self, sweeps: int, tick: Tick, *, struggling: bool = False) -> None:
        """Tune the metric over windows that double in length, and the step throughout."""
        self.target = _CAUTIOUS_ACCEPTANCE if struggling else _ACCEPTANCE
        for share in (0.1, 0.2, 0.4):
            visited = self._tune(max(round(share * sweeps), 2), tick)
            self.metric = Metric(self.posterior, visited)
        self._tune(max(round(0.3 * sweeps), 2), tick)

    def sample(self, draws: int, thin: int, tick: Tick) -> Draws:
        """Keep draws, each rescaled, and mirrored if it points away from `start`."""
        kept = np.empty((self.chains, draws, self.position.shape[1]))
        for draw in range(draws):
            for _ in range(thin):
                self._sweep()
                tick()
            kept[:, draw] = self.position
        n, m = self.posterior.n_members, self.posterior.n_votes
        x, discrimination, difficulty = np.split(kept, [n, n + m], axis=-1)
        centre = x.mean(axis=-1, keepdims=True)
        x -= centre
        difficulty -= discrimination * centre
        spread = np.copysign(x.std(axis=-1, ddof=1), x @ self.start)[..., None]
        x /= spread
        discrimination *= spread
        return Draws(x, discrimination, difficulty, -centre / spread, 1 / abs(spread))

    def _climb(self) -> None:
        """Approach the bulk of the posterior by a few damped steps of Fisher scoring."""
        for _ in range(8):
            for chain in np.split(self.position, self.chains):
                metric = Metric(self.posterior, chain)
                step = metric.velocity(metric.force(self.posterior.gradient(chain)))
                chain += (0.7 * step).clip(-1, 1)
        # A trajectory from the very mode gains so much energy that it is rejected.
        self.position += metric.velocity(0.5 * self.rng.standard_normal(self.position.shape))
        self._move_scale()
        self.metric = Metric(self.posterior, self.position)
        self.log_likelihood = self.posterior.log_likelihood(self.position)

    def _tune(self, sweeps: int, tick: Tick) -> Array:
        """Adapt each chain's step, and return some positions from the later sweeps."""
        wanted = -(-_METRIC_POSITIONS // self.chains)
        marks = np.linspace(sweeps // 3, sweeps - 1, wanted).astype(int)
        visited, steps = [], []
        for sweep in range(sweeps):
            self.step *= np.exp((self._sweep() - self.target) / np.sqrt(sweep + 2))
            steps.append(self.step.copy())
            if sweep in marks:
                visited.append(self.position.copy())
            tick()
        self.step[:] = np.median(steps[sweeps // 2 :])
        return np.vstack(visited)

    def _sweep(self) -> Array:
        """Make each move twice, and return the trajectories' probability of acceptance."""
        acceptance = np.zeros(self.chains)
        for _ in range(2):
            acceptance += self._follow_trajectory() / 2
            self._stretch_votes()
            self._move_scale()
        return acceptance

    def _follow_trajectory(self) -> Array:
        posterior, metric, rng = self.posterior, self.metric, self.rng
        n_steps = min(self.duration / self.step.mean(), _MOST_STEPS) * rng.uniform(0.7, 1.3)
        step = (self.step * rng.uniform(0.7, 1.3, self.chains))[:, None]
        position, momentum = self.position.copy(), rng.standard_normal(self.position.shape)
        before = self._energy(position, momentum, self.log_likelihood)
        with np.errstate(all="ignore"):  # a trajectory that diverges is rejected
            force = metric.force(posterior.gradient(position))
            for _ in range(int(n_steps) + 1):
                momentum += step / 2 * force
                position += step * metric.velocity(momentum)
                force = metric.force(posterior.gradient(position))
                momentum += step / 2 * force
            log_likelihood = posterior.log_likelihood(position)
            gain = before - self._energy(position, momentum, log_likelihood)
            acceptance = np.nan_to_num(np.exp(np.minimum(gain, 0)))
        moved = rng.random(self.chains) < acceptance
        self.position[moved], self.log_likelihood[moved] = position[moved], log_likelihood[moved]
        return acceptance

    def _energy(self, position: Array, momentum: Array, log_likelihood: Array) -> Array:
        kinetic = np.vecdot(momentum, momentum) / 2
        return kinetic - log_likelihood.sum(axis=1) - self.posterior.log_prior(position)

    def _stretch_votes(self) -> None:
        """A Metropolis step for each roll call that keeps its cutpoint where it is."""
        posterior, proposal = self.posterior, self.position.copy()
        pairs, stretched = posterior.split(self.position)[1], posterior.split(proposal)[1]
        log_factor = 2.4 * self.metric.stretch_sd * self.rng.standard_normal(pairs[:, 0].shape)
        stretched *= np.exp(log_factor)[:, None]
        log_likelihood = posterior.log_likelihood(proposal)
        prior = posterior.vote_precision / 2 * (pairs**2 - stretched**2).sum(axis=1)
        gain = log_likelihood - self.log_likelihood + prior + 2 * log_factor
        moved = gain > -self.rng.standard_exponential(gain.shape)
        np.copyto(pairs, stretched, where=moved[:, None])
        np.copyto(self.log_likelihood, log_likelihood, where=moved)

    def _move_scale(self) -> None:
        """Shift and stretch the ideal points, leaving every linear predictor as it is."""
        posterior, rng = self.posterior, self.rng
        x, pairs = posterior.split(self.position)
        slope, difficulty, ridge = pairs[:, 0], pairs[:, 1], posterior.vote_precision
        n, m, slopes = posterior.n_members, posterior.n_votes, ridge * np.vecdot(slope, slope)
        pull = x.sum(axis=1) + ridge * np.vecdot(slope, difficulty)
        shift = (rng.standard_normal(self.chains) * np.sqrt(n + slopes) - pull) / (n + slopes)
        x += shift[:, None]
        difficulty += slope * shift[:, None]

        # The squared factor is generalised inverse Gaussian. Propose its logarithm from a
        # heavy-tailed law about the mode.
        members = np.vecdot(x, x)
        mode = (n - m + np.sqrt((n - m) ** 2 + 4 * members * slopes)) / (2 * members)
        spread = np.sqrt(2 / (members * mode + slopes / mode))
        jump = rng.standard_t(4, self.chains)
        square = mode * np.exp(np.clip(spread * jump, -50, 50))
        gain = ((n - m) * np.log(square) - members * (square - 1) - slopes * (1 / square - 1)) / 2
        gain += 2.5 * (np.log(4 + jump**2) - np.log(4 + (np.log(mode) / spread) ** 2))
        factor = np.where(gain > -rng.standard_exponential(self.chains), np.sqrt(square), 1)
        x *= factor[:, None]
        slope /= factor[:, None]
