"""The blocked Gibbs sampler. The chains run side by side, on the batch axis.

Given Pólya-Gamma weights (binary) or the residual SD (linear), the model is a weighted normal
regression. A sweep draws those weights, then the groups' covariance and the coefficients with
the group effects integrated out, and last the group effects.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from scipy import special
from scipy.linalg import lapack

from ..core.arrays import Array
from ..errors import ModelError
from ..mcmc.polya_gamma import draw_polya_gamma
from .design import Design
from .jumps import MOST_DIRECTIONS, jump, slow_directions
from .layout import Layout
from .moments import CrossProducts, Moments
from .priors import Prior
from .spread import Spread
from .triangles import backward, cholesky, forward, transposed_product

_ANTITHESIS = 0.15  # the negative autocorrelation that over-relaxation aims at
_HEAVY_DRAG = 3.0
_STUCK = 0.85  # an autocorrelation


@dataclass(frozen=True, eq=False)
class Draws:
    """Parameter values for the user's own columns. The leading axis holds chain after chain.

    Attributes
    ----------
    params : (draws, k), in the family's layout: the coefficients, then a linear model's log SD.
    covariance, effects : (draws, q, q) and (draws, q, groups); q is 0 without a group term.
    """

    params: Array
    covariance: Array
    effects: Array

    @property
    def spreads(self) -> Array:
        """The SDs, then the correlations: (draws, spreads)."""
        sd = np.sqrt(np.einsum("sii->si", self.covariance))
        a, b = np.triu_indices(sd.shape[1], 1)
        with np.errstate(invalid="ignore"):
            correlations = self.covariance[:, a, b] / (sd[:, a] * sd[:, b])
        return np.hstack([sd, np.clip(correlations, -1, 1)])


class Sampler:
    """The state of every chain: `beta` (chains, p), `effects` (q, chains, groups) and `sigma`."""

    def __init__(self, design: Design, prior: Prior, chains: int, rng: np.random.Generator) -> None:
        self.design, self.prior, self.chains, self.rng = design, prior, chains, rng
        self.layout = layout = Layout.of(design)
        columns = layout.columns
        root = (
            prior.contrasts[np.ix_(columns, columns)] @ layout.fixed_map / prior.sd[columns, None]
        )
        self.prior_precision = root.T @ root
        self.prior_shift = root.T @ (prior.mean / prior.sd)[columns]
        self.spread = None
        if design.grouping is not None:
            self.spread = Spread(
                prior, prior.group_contrasts @ layout.varying_map, layout.n_groups, chains, rng
            )
        self.beta = rng.standard_normal((chains, len(layout.X))) / np.sqrt(len(layout.X) + 1)
        self.effects = np.zeros((len(layout.Z), chains, layout.n_groups))
        self.sigma = design.unit * np.exp(0.5 * rng.standard_normal(chains))
        self.relaxation = 0.0
        self.weights: list[Array] = []
        self.directions: list[Array] | None = None
        self.products = CrossProducts(layout, layout.y - (0.0 if design.linear else 0.5), chains)
        if design.linear:
            ones = np.ones((1, len(layout.y)))
            self.unweighted = self.products([ones[:, rows] for rows in self.products.rows])

    @property
    def precision(self) -> Array:
        """The prior precision of the group effects; fixed, where they are a factor's dummies."""
        if self.spread is not None:
            return self.spread.precision
        return self.prior.sd[self.design.dummies].reshape(1, 1, 1, -1) ** -2.0

    def warm_up(self, sweeps: int, tick: Callable[[], object], *, struggling: bool = False) -> None:
        """Run, and tune the moves after each of four stretches."""
        p, directions = len(self.layout.X), self.directions or []
        for share in (0.15, 0.15, 0.25, 0.45):
            states = []
            for _ in range(round(share * sweeps)):
                self.sweep(tuning=True)
                states.append(
                    np.hstack([self.beta, *([self.spread.params] if self.spread else [])])
                )
                tick()
            history = np.array(states[len(states) // 4 :])
            if self.spread is not None:
                self.spread.adapt(history[..., p:].reshape(-1, self.spread.size))
            if not self.design.linear:
                drag = self._drag()
                self.relaxation = max(1 - (1 + _ANTITHESIS) * drag, -0.9)
                stuck = share > 0.2 and len(slow_directions(history, _STUCK))
                if struggling or stuck or directions or drag > _HEAVY_DRAG or self.design.separated:
                    # A direction that has been cured looks quick, but must keep its move.
                    directions = [*slow_directions(history), *directions][:MOST_DIRECTIONS]
                    self.directions = directions

    def sample(self, draws: int, thin: int, tick: Callable[[], object]) -> Draws:
        """Keep every `thin`-th sweep, until each chain has `draws`."""
        layout, design, chains, spread = self.layout, self.design, self.chains, self.spread
        beta = np.empty((chains, draws, len(layout.X)))
        effects: Array = np.empty((chains, draws, len(layout.Z), layout.n_groups))
        sigma = np.empty((chains, draws, 1))
        spreads = np.empty((chains, draws, spread.size if spread else 0))
        for draw in range(draws):
            for _ in range(thin):
                self.sweep()
                tick()
            beta[:, draw], sigma[:, draw, 0] = self.beta, self.sigma
            effects[:, draw] = self.effects.swapaxes(0, 1)
            if spread is not None:
                spreads[:, draw] = spread.params
        n = chains * draws
        params = np.zeros((n, len(design.X)))
        params[:, layout.columns] = beta.reshape(n, -1) @ layout.fixed_map.T
        if design.linear:
            params = np.hstack([params, np.log(sigma).reshape(n, 1)])
        effects = effects.reshape(n, len(layout.Z), layout.n_groups)
        if spread is None:
            if len(design.dummies):
                params[:, design.dummies] = effects[:, 0]
            return Draws(params, np.empty((n, 0, 0)), np.empty((n, 0, 0)))
        factor = layout.varying_map @ spread.factor(spreads.reshape(n, -1))
        for some in np.array_split(effects, 16):  # in place: this is the largest array of all
            some[:] = layout.varying_map @ some
        return Draws(params, factor @ factor.mT, effects)

    def sweep(self, *, tuning: bool = False) -> None:
        """Update everything once.

        The normal draws are over-relaxed (Adler 1981): each keeps a negative share of its own
        standardised residual, which cancels the drag of the Pólya-Gamma weights.
        """
        if self.directions is not None:
            jump(self, self.directions)
            self.weights = []  # they belong to the state before the jump
        moments, keep = self._weigh(), self.relaxation
        fresh, q = np.sqrt(1 - keep * keep), len(self.effects)
        precision, shift = moments.XX + self.prior_precision, moments.Xr + self.prior_shift
        if q:
            score = moments.Zr - (moments.XZ * self.beta.T[:, :, None]).sum(axis=1)
            factor = cholesky(moments.ZZ + self.precision)
            noise = fresh * self.rng.standard_normal(self.effects.shape)
            if keep:
                own = np.subtract(transposed_product(factor, self.effects), forward(factor, score))
                noise += keep * own
            if self.spread is not None:
                self.spread.update(moments.ZZ, score, tuning=tuning)
                factor = cholesky(moments.ZZ + self.precision)
            loadings = [W.swapaxes(0, 1) for W in forward(factor, moments.XZ)]
            targets = forward(factor, moments.Zr)
            for W, target in zip(loadings, targets, strict=True):
                precision = precision - W @ W.mT
                shift = shift - np.vecdot(W, target[:, None])
        if self.beta.size:
            shakes = fresh * self.rng.standard_normal(self.beta.shape)
            steps = list(map(_draw_normal, precision, (1 - keep) * shift, shakes))
            self.beta = keep * self.beta + steps
        if q:
            for i in range(q):
                noise[i] += targets[i] - (self.beta[:, None] @ loadings[i])[:, 0]
            self.effects = np.array(backward(factor, noise))
        if self.design.linear:
            self._draw_sigma()

    def _weigh(self) -> Moments:
        if self.design.linear:
            w, (XX, Xr, *grouped) = self.sigma[:, None] ** -2.0, self.unweighted
            return Moments(XX * w[:, :, None], Xr * w, *(part * w for part in grouped))
        eta = self.layout.predictor(self.beta, self.effects)
        blocks = zip_longest(self.products.rows, self.weights)
        self.weights = [draw_polya_gamma(eta[:, rows], self.rng, old) for rows, old in blocks]
        return self.products(self.weights)

    def _draw_sigma(self) -> None:
        """Propose from a gamma approximation at the conditional's mode, and correct it."""
        errors = self.layout.y - self.layout.predictor(self.beta, self.effects)
        squares, df, scale = np.vecdot(errors, errors), errors.shape[1] - 1, self.prior.sigma_sd**2
        mode = 2 * squares / (df + np.sqrt(df * df + 4 * squares / scale))
        tilt = mode / scale  # the half-normal prior acts like so many more rows
        new, old = squares / self.rng.chisquare(df + tilt), self.sigma**2
        log_ratio = 0.5 * (tilt * np.log(new / old) - (new - old) / scale)
        self.sigma = np.sqrt(np.where(np.log(self.rng.random(self.chains)) < log_ratio, new, old))

    def _drag(self) -> float:
        """The information that the weights claim, over what the rows really hold."""
        eta = np.abs(self.layout.predictor(self.beta, self.effects)) + 1e-9
        p = special.expit(eta)
        return float(np.sum((p - 0.5) / eta) / np.sum(p * (1 - p) + 1e-300))


def _draw_normal(precision: Array, shift: Array, noise: Array) -> Array:
    """Turn standard `noise` into a draw with this precision, and mean precision⁻¹ shift."""
    factor, failed = lapack.dpotrf(precision, lower=True)
    if failed:
        raise ModelError(
            "The coefficients are too weakly determined to compute with. Give tighter priors, "
            "or drop predictors that are nearly collinear or that separate the outcome."
        )
    return lapack.dpotrs(factor, shift + factor @ noise, lower=True)[0]
