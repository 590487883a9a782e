"""The posterior of a mixture's parameters: a weak prior, the modes, and averages over draws."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg, special

from ..core.arrays import CACHE_FLOATS, Array, total, typical_rows
from ..core.chain import Derivatives
from ..core.information import dense
from ..core.sample import Sample
from ..core.solver import evaluate, maximize, solve
from ..families import Family
from .likelihood import Likelihood
from .sampling import root

_PRIOR_UNITS = 2
_TAILS = 8  # degrees of freedom of the t distributions that stand for the modes
_SLIGHT = 1e-5  # of the largest mode's mass
_MOST_MODES = 12
_DRAWS = (16, 2_000)
_ROWS_DRAWN = 8_000_000  # more rows leave less uncertainty, so fewer draws will do


@dataclass(frozen=True, eq=False)
class Prior:
    """A normal prior on the working parameters, with a `precision` (k, k) or (batch, k, k)."""

    centre: Array
    precision: Array

    @classmethod
    def of(cls, likelihood: Likelihood) -> Self:
        """One observation for each theory's null model, and two units for equal shares.

        Such a prior does not depend on how the predictors are scaled or coded.
        """
        everyone = np.ones((1, likelihood.units.n_rows))
        samples = (likelihood.weighted(m, everyone) for m in range(likelihood.n_theories))
        parts = [_null_information(likelihood.family, sample) for sample in samples]
        even = np.zeros((1, likelihood.mixing.n_params(likelihood.units.n_columns)))
        mixing = evaluate(likelihood.mixing, likelihood.units, even).information
        parts.append((even[0], mixing[0] * _PRIOR_UNITS / likelihood.n_units))
        centres, precisions = zip(*parts, strict=True)
        return cls(np.concatenate(centres), linalg.block_diag(*precisions))

    def derivatives(self, params: Array) -> Derivatives:
        gradient = np.vecdot(self.precision, (self.centre - params)[:, None])
        return Derivatives(np.vecdot(gradient, params - self.centre) / 2, gradient, self.precision)


def _null_information(family: Family, sample: Sample) -> tuple[Array, Array]:
    """The parameters that give the null model, and one observation's information there."""
    intercepts, ancillary = family.split(solve(family, family.null_sample(sample)).params)
    design, ones = sample.design, np.ones((1, 1, sample.n_rows))
    constant = np.linalg.solve(design.gram(ones)[0, 0], design.project(ones)[0, 0])
    beta = intercepts.sum(axis=2, keepdims=True) * constant
    params = np.hstack([beta.reshape(1, -1), ancillary])
    if not family.least_squares:  # a far outlier would pin its slope to 0
        sample = sample.rows(typical_rows(design.numbers[0], sample.n_rows))
    information = evaluate(family, sample, params).information[0] / sample.size[0]
    if family.has_intercept:  # a scale is independent of the mean
        information[: beta.size, beta.size :] = information[beta.size :, : beta.size] = 0
    return params[0], information


@dataclass(frozen=True, eq=False)
class Modes:
    """The posterior as a mixture of t distributions, one at each mode (Laplace's method).

    Attributes
    ----------
    centres, roots, masses : (modes, k), (modes, k, k), (modes,)
        The modes, the Cholesky factors of their covariances, and their probabilities.
    evidence
        The log of the modes' summed marginal likelihoods.
    """

    centres: Array
    roots: Array
    masses: Array
    evidence: float

    @classmethod
    def of(cls, likelihood: Likelihood, prior: Prior, starts: Array) -> Self:
        """Climb from each start. A prior with a batch axis gives each start its own."""
        k = likelihood.n_params
        precisions = np.broadcast_to(prior.precision, (len(starts), k, k))

        def objective(params: Array, members: np.ndarray | slice) -> Derivatives:
            own = replace(prior, precision=precisions[members]).derivatives(params)
            return Derivatives(*map(np.add, watched.derivatives(params), own))

        with likelihood.watched(None) as watched:
            end = maximize(objective, starts, concave=False, tol=1e-4, max_iter=40)
        roots = np.linalg.cholesky(dense(end.inverse)).astype(float)
        volumes = np.linalg.slogdet(roots)[1] + np.linalg.slogdet(precisions)[1] / 2
        masses = end.value + volumes
        return cls(end.params, roots, special.softmax(masses), float(special.logsumexp(masses)))

    @classmethod
    def among(cls, likelihood: Likelihood, prior: Prior, starts: Array) -> Self:
        """The distinct modes that matter, of all that many starts lead to, as a sampler's aims.

        Laplace's method can misjudge a mode's mass, so the masses are evened out.
        """
        with np.errstate(all="ignore"):
            sound = np.isfinite(log_posterior(likelihood, prior, starts)[0])
            found, kept = cls.of(likelihood, prior, starts[sound]), list[int]()
        for i in np.argsort(-found.masses):
            gaps = np.linalg.solve(
                found.roots[kept], (found.centres[i] - found.centres[kept])[..., None]
            )
            if (
                found.masses[i] > _SLIGHT * found.masses.max()
                and ((gaps**2).sum(axis=(1, 2)) > 1).all()
            ):
                kept.append(i)
        masses = np.sqrt(found.masses[kept := kept[:_MOST_MODES]])
        return cls(found.centres[kept], found.roots[kept], masses / masses.sum(), found.evidence)

    def draw(self, count: int, rng: np.random.Generator, tails: float = _TAILS) -> Array:
        """Draw parameters (count, k), in mirrored pairs. `count` is even."""
        half = count // 2
        modes = rng.choice(len(self.masses), half, p=self.masses)
        steps = rng.standard_normal((half, self.centres.shape[1]))
        steps /= np.sqrt(rng.chisquare(tails, (half, 1)) / tails)
        for mode, own in enumerate(self.roots):
            steps[modes == mode] = steps[modes == mode] @ own.T
        return np.vstack([self.centres[modes] + steps, self.centres[modes] - steps])

    def log_density(self, params: Array) -> Array:
        """The log density of `draw` at parameters (batch, k), up to a constant."""
        steps = np.linalg.solve(self.roots, (params - self.centres[:, None]).mT)
        kernels = np.log1p((steps**2).sum(axis=1) / _TAILS) * (_TAILS + params.shape[1]) / -2
        with np.errstate(divide="ignore"):
            heights = np.log(self.masses) - np.linalg.slogdet(self.roots)[1]
        return np.logaddexp.reduce(kernels + heights[:, None], axis=0)


def log_posterior(likelihood: Likelihood, prior: Prior, params: Array) -> tuple[Array, Array]:
    """The log posterior density (batch,), and the units' posteriors at each set of parameters."""
    logliks, posterior = likelihood.expectation(params)
    value = total(logliks, likelihood.units.weights) + prior.derivatives(params).value
    return np.where(np.isnan(value), -np.inf, value), posterior


def weighted_draws(likelihood: Likelihood, maxima: Array) -> tuple[Array, Array]:
    """Draws from the posterior around these maxima, with their importance weights."""
    prior = Prior.of(likelihood)
    modes = Modes.of(likelihood, prior, maxima)
    draws = modes.draw(_affordable(likelihood), np.random.default_rng(0))
    batches = _batches(likelihood, len(draws))
    ratios = np.concatenate([log_posterior(likelihood, prior, draws[some])[0] for some in batches])
    ratios -= modes.log_density(draws)
    for power in 0.8 ** np.arange(40):  # flatten the weights until a tenth of the draws count
        weights = special.softmax(power * ratios)
        if weights @ weights < 10 / len(draws):
            break
    return draws[weights > 1e-7], weights[weights > 1e-7]


def sandwich_draws(likelihood: Likelihood, params: Array, covariance: Array) -> Array:
    """Normal draws of the parameters, where clusters or sampling weights rule out a posterior."""
    spread = root(covariance)
    z = np.random.default_rng(0).standard_normal((_affordable(likelihood) // 2, spread.shape[1]))
    return params + np.vstack([z, -z]) @ spread.T


def unit_posteriors(
    likelihood: Likelihood, draws: Array, weights: Array | None = None
) -> tuple[Array, Array]:
    """The mean and the standard deviation (units, theories) of the units' posteriors over draws."""
    weights = np.ones(len(draws)) if weights is None else weights
    sums, used = np.zeros((2, likelihood.n_theories, likelihood.units.n_rows)), 0.0
    for some in _batches(likelihood, len(draws)):
        logliks, posterior = likelihood.expectation(draws[some])
        valid = np.isfinite(logliks).all(axis=1)  # not so if cut-points are out of order
        posterior, own = posterior[valid], weights[some][valid]
        sums += np.tensordot(own, posterior, 1), np.tensordot(own, posterior**2, 1)
        used += own.sum()
    mean, square = sums.mT / used
    return mean, np.sqrt(np.maximum(square - mean**2, 0))


def thinned(draws: Array, n_rows: int = _ROWS_DRAWN) -> Array:
    """Evenly spaced draws: enough for a mean, and more where few rows make them cheap."""
    return draws[:: -(-len(draws) // max(_ROWS_DRAWN // n_rows, 400))]


def _affordable(likelihood: Likelihood) -> int:
    return int(np.clip(_ROWS_DRAWN // likelihood.n_rows, *_DRAWS)) // 2 * 2


def _batches(likelihood: Likelihood, count: int) -> list[slice]:
    size = max(CACHE_FLOATS // (4 * likelihood.n_rows), 1)
    return [slice(start, start + size) for start in range(0, count, size)]
