"""A Gibbs sampler for a mixture of logits or of linear regressions.

Each sweep deals the units out to the theories, and draws each theory and the mixing model given
that deal; logits become normal through Pólya-Gamma variables. Such steps are small where theories
overlap, and never trade two classes. So each sweep also proposes a fresh point near some mode.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..core.arrays import Array
from ..core.design import Design
from ..core.links import Logit
from ..core.sample import Sample
from ..errors import OptionError
from ..families import Binary, Family
from ..mcmc.chains import Tick
from ..mcmc.polya_gamma import draw_polya_gamma
from .likelihood import Likelihood
from .posterior import Modes, Prior, log_posterior

Step = Callable[[Sample, Array, Prior, np.random.Generator], Array]
"""Draws a theory's next parameters (chains, k), given its rows weighted by their membership."""


@dataclass(eq=False)
class Gibbs:
    """Several chains, whose current parameters are `params` (chains, k)."""

    likelihood: Likelihood
    prior: Prior
    modes: Modes
    step: Step
    chains: int
    rng: np.random.Generator
    params: Array = field(init=False)

    def __post_init__(self) -> None:
        self.params = self.modes.draw(2 * self.chains, self.rng, tails=3)[: self.chains]

    def warm_up(self, sweeps: int, tick: Tick, *, struggling: bool = False) -> None:
        self.sample(1, sweeps, tick)

    def sample(self, draws: int, thin: int, tick: Tick) -> Array:
        """Draws (chains, draws, k)."""
        kept = np.empty((self.chains, draws, self.likelihood.n_params))
        for draw in range(draws):
            for _ in range(thin):
                self._sweep()
                tick()
            kept[:, draw] = self.params
        return kept

    def _sweep(self) -> None:
        likelihood, rng = self.likelihood, self.rng
        copies = likelihood.units.row_weights
        counts = rng.multinomial(np.rint(copies).astype(int), self._jump().mT).mT
        for m, own in enumerate(likelihood.slices[:-1]):
            sample = likelihood.weighted(m, counts[:, m] / copies)
            self.params[:, own] = self.step(sample, self.params[:, own], self._prior_of(own), rng)
        self._draw_mixing(counts)

    def _jump(self) -> Array:
        """A Metropolis step with the units' theories summed out. Gives their posteriors."""
        chains = self.chains
        both = np.vstack([self.params, self.modes.draw(2 * chains, self.rng)[:chains]])
        value, posterior = log_posterior(self.likelihood, self.prior, both)
        stay, move = (value - self.modes.log_density(both)).reshape(2, chains)
        chosen = np.arange(chains) + chains * (move + self.rng.exponential(size=chains) > stay)
        self.params = both[chosen]
        return posterior[chosen]

    def _draw_mixing(self, counts: np.ndarray) -> None:
        """Each equation in turn, as a logit of its theory against all the others."""
        likelihood, units = self.likelihood, self.likelihood.units
        own, copies = likelihood.slices[-1], counts.sum(axis=1)
        for m in range(1, likelihood.n_theories):
            start = own.start + (m - 1) * units.n_columns
            places = slice(start, start + units.n_columns)
            odds = likelihood.mixing.predictors(units, self.params[:, own])
            others = np.logaddexp.reduce(np.delete(odds, m - 1, axis=1), axis=1, initial=0.0)
            rows = Sample(counts[:, m] / copies, units.design, copies, -others)
            prior = self._prior_of(places)
            self.params[:, places] = _draw_logit(rows, self.params[:, places], prior, self.rng)

    def _prior_of(self, places: slice) -> Prior:
        """The prior of some parameters, given the others."""
        precision = self.prior.precision[places, places]
        pull = self.prior.derivatives(self.params).gradient[:, places]
        return Prior(self.params[:, places] + np.linalg.solve(precision, pull.T).T, precision)


def step_for(family: Family) -> Step:
    if family.least_squares:
        return _draw_linear
    if isinstance(family, Binary) and isinstance(family.link, Logit):
        return _draw_logit
    raise OptionError(
        f"method='bayes' takes binary logit and linear theories, not a {family.title.lower()}. "
        "Use method='ml', whose lists of consistent units also allow for the estimation."
    )


def _draw_logit(sample: Sample, params: Array, prior: Prior, rng: np.random.Generator) -> Array:
    assert sample.weights is not None
    offset = 0.0 if sample.offset is None else sample.offset
    eta = sample.design.times(params[:, None])[:, 0] + offset
    trials = np.repeat(np.arange(eta.size), np.rint(sample.weights).astype(int).ravel())
    omega: np.ndarray = np.zeros(eta.shape)
    if len(trials):
        drawn = draw_polya_gamma(eta.ravel()[trials], rng)
        omega = np.bincount(trials, drawn, eta.size).reshape(eta.shape)
    targets = sample.weights * (sample.y - 0.5) - omega * offset
    return _draw_normal(sample.design, omega, targets, prior, rng)


def _draw_linear(sample: Sample, params: Array, prior: Prior, rng: np.random.Generator) -> Array:
    assert sample.weights is not None
    y = sample.y if sample.offset is None else sample.y - sample.offset
    log_sigma = params[:, -1]
    precisions = sample.weights * np.exp(-2 * log_sigma)[:, None]
    slopes = Prior(prior.centre[:, :-1], prior.precision[:-1, :-1])
    beta = _draw_normal(sample.design, precisions, precisions * y, slopes, rng)
    squares = np.vecdot((y - sample.design.times(beta[:, None])[:, 0]) ** 2, sample.weights)
    size = sample.weights.sum(axis=1)

    # Propose from the likelihood and accept by the prior, or the reverse for a theory with no rows.
    centre, precision = prior.centre[:, -1], prior.precision[-1, -1]
    with np.errstate(divide="ignore", invalid="ignore"):
        proposed = np.log(squares / rng.chisquare(np.maximum(size, 1))) / 2
        loss = precision * ((proposed - centre) ** 2 - (log_sigma - centre) ** 2) / 2
        log_sigma = np.where(rng.exponential(size=len(size)) > loss, proposed, log_sigma)
    from_prior = centre + rng.standard_normal(len(size)) / np.sqrt(precision)
    return np.column_stack([beta, np.where(size > 0, log_sigma, from_prior)])


def _draw_normal(
    design: Design, precisions: Array, targets: Array, prior: Prior, rng: np.random.Generator
) -> Array:
    """Draw the coefficients of a regression. `targets` are the outcomes times their precisions."""
    precision = design.gram(precisions[:, None])[:, 0] + prior.precision
    shift = design.project(targets[:, None])[:, 0] + prior.centre @ prior.precision
    shift += np.vecdot(np.linalg.cholesky(precision), rng.standard_normal(shift.shape)[:, None])
    return np.linalg.solve(precision, shift[..., None])[..., 0].astype(float)
