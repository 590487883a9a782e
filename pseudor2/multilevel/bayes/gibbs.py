"""The blocked Gibbs sampler. The chains run side by side, on the batch axis.

Given Pólya-Gamma weights (a logit) or the residual SD, the model is a weighted normal regression.
A sweep draws those weights. Then, for each group term in turn, it draws the covariance and the
coefficients with that term's effects integrated out, and last the effects.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import permutations, zip_longest
from typing import cast

import numpy as np
from scipy import special
from scipy.linalg import lapack

from ...core.arrays import Array, row_blocks
from ...errors import ModelError
from ...mcmc.chains import Tick
from ...mcmc.polya_gamma import draw_polya_gamma
from ..draws import Draws
from ..hierarchy import Hierarchy
from ..layout import Factor, arrange
from ..outcomes import Ordered
from ..triangles import backward, cholesky, forward, transposed_product
from .gaps import Gaps, as_binary
from .jumps import MOST_DIRECTIONS, jump, slow_directions
from .moments import CrossProducts, Moments
from .priors import Prior
from .spread import Known, Spread

_ANTITHESIS = 0.15  # the negative autocorrelation that over-relaxation aims at
_HEAVY_DRAG = 3.0
_STUCK = 0.85  # an autocorrelation


@dataclass(eq=False)
class Level:
    """One group term's state: its covariance, and its `effects` (q, chains, groups)."""

    factor: Factor
    products: CrossProducts
    spread: Spread | Known
    effects: Array

    def predict(self) -> Array:
        return self.factor.predict(self.effects)


class Sampler:
    """The state of every chain: `beta` (chains, p), the `levels` and the residual SD `sigma`."""

    def __init__(
        self, hierarchy: Hierarchy, prior: Prior, chains: int, rng: np.random.Generator
    ) -> None:
        self.hierarchy, self.prior, self.chains, self.rng = hierarchy, prior, chains, rng
        layout, self.gaps = arrange(hierarchy, hierarchy.dummies), None
        self.beta = rng.standard_normal((chains, len(layout.X))) / np.sqrt(len(layout.X) + 1)
        if isinstance(ordered := layout.outcome, Ordered):
            layout = as_binary(layout, ordered)
            if ordered.steps.size:
                self.gaps = Gaps(ordered, rng)
                shakes = np.exp(0.3 * rng.standard_normal((chains, len(self.gaps.usual))))
                self.beta = np.hstack([self.beta, self.gaps.usual * shakes])
        self.layout, self.normal = layout, layout.outcome.normal
        n, p, k = len(layout.outcome.y), len(layout.X), len(prior.sd)
        root = prior.contrasts @ layout.to_user[:k, :p] / prior.sd[:, None]
        self.prior_precision = root.T @ root
        self.prior_shift = root.T @ ((prior.mean - prior.contrasts @ layout.origin[:k]) / prior.sd)
        self.rows = list(row_blocks(n, 8 * chains))
        response = layout.outcome.y - (0.0 if self.normal else 0.5)
        factors = layout.factors or (Factor(np.zeros(n, dtype=np.intp), np.empty((0, n))),)
        spreads: list[Spread | Known] = [
            Spread(own, to_user, factor.n_groups, chains, rng)
            for own, to_user, factor in zip(prior.groups, layout.effect_maps, factors, strict=False)
        ]
        spreads = spreads or [Known(prior.sd[hierarchy.dummies] / hierarchy.unit, chains)]
        self.levels = [
            Level(
                f,
                CrossProducts(layout, f, response, self.rows, chains),
                spread,
                np.zeros((f.q, chains, f.n_groups)),
            )
            for f, spread in zip(factors, spreads, strict=True)
        ]
        self.nests = _nests(self.levels)
        self.sigma = np.exp(0.5 * rng.standard_normal(chains))
        self.relaxation = 0.0
        self.weights: list[Array] = []
        self.directions: list[Array] | None = None
        if self.normal:
            ones = [np.ones((1, n))[:, rows] for rows in self.rows]
            self.unweighted = {level: level.products(ones) for level in self.levels}

    @property
    def state(self) -> Array:
        """The coefficients, then each covariance's parameters: (chains, some)."""
        return np.hstack([self.beta, *(level.spread.params for level in self.levels)])

    def predictor(self) -> Array:
        eta = self.layout.fixed(self.beta)
        for level in self.levels[: len(self.layout.factors)]:
            eta += level.predict()
        return eta

    def warm_up(self, sweeps: int, tick: Tick, *, struggling: bool = False) -> None:
        """Run, and tune the moves after each of four stretches."""
        directions = self.directions or []
        for share in (0.15, 0.15, 0.25, 0.45):
            states = []
            for _ in range(round(share * sweeps)):
                self.sweep(tuning=True)
                states.append(self.state)
                tick()
            history = np.array(states[len(states) // 4 :])
            for level, own in zip(self.levels, self.split(history)[1:], strict=True):
                level.spread.adapt(own)
            if not self.normal:
                drag = self._drag()
                if len(self.levels) == 1:  # several steps a sweep would undo one another's
                    self.relaxation = max(1 - (1 + _ANTITHESIS) * drag, -0.9)
                stuck = share > 0.2 and len(slow_directions(history, _STUCK))
                if (
                    struggling
                    or stuck
                    or directions
                    or drag > _HEAVY_DRAG
                    or self.hierarchy.separated
                ):
                    # A direction that has been cured looks quick, but must keep its move.
                    directions = [*slow_directions(history), *directions][:MOST_DIRECTIONS]
                    self.directions = directions

    def split(self, states: Array) -> list[Array]:
        """Cut values (..., some) in the order of `state` into the coefficients and each level's."""
        sizes = [self.beta.shape[1], *(level.spread.size for level in self.levels)]
        return np.split(states, np.cumsum(sizes[:-1]), axis=-1)

    def sample(self, draws: int, thin: int, tick: Tick) -> Draws:
        """Keep every `thin`-th sweep, until each chain has `draws`."""
        layout, chains, n = self.layout, self.chains, self.chains * draws
        states, sigma = np.empty((chains, draws, self.state.shape[1])), np.empty((chains, draws))
        kept = [np.empty((chains, draws, f.q, f.n_groups)) for f in layout.factors]
        for draw in range(draws):
            for _ in range(thin):
                self.sweep()
                tick()
            states[:, draw], sigma[:, draw] = self.state, self.sigma
            for values, level in zip(kept, self.levels, strict=False):
                values[:, draw] = level.effects.swapaxes(0, 1)
        working, *spreads = self.split(states.reshape(n, -1))
        if self.normal:
            working = np.column_stack([working, np.log(sigma).ravel()])
        params = layout.origin + working @ layout.to_user.T
        effects = [values.reshape(n, *values.shape[2:]) for values in kept]
        for own, to_user in zip(effects, layout.effect_maps, strict=True):
            for some in np.array_split(own, 16):  # in place: these are the largest arrays of all
                some[:] = to_user @ some
        if not self.hierarchy.groupings:
            if effects:
                params[:, self.hierarchy.dummies] = effects[0][:, 0]
            return Draws(params)
        parts = zip(layout.effect_maps, self.levels, spreads, strict=True)
        roots = [T @ cast(Spread, level.spread).factor(own) for T, level, own in parts]
        return Draws(params, tuple(root @ root.mT for root in roots), tuple(effects))

    def sweep(self, *, tuning: bool = False) -> None:
        """Update everything once."""
        if self.directions is not None:
            jump(self, self.directions)
            self.weights = []  # they belong to the state before the jump
        if not self.normal:
            eta, blocks = self.predictor(), zip_longest(self.rows, self.weights)
            self.weights = [draw_polya_gamma(eta[:, rows], self.rng, old) for rows, old in blocks]
        for level in self.levels:
            self._update(level, self._moments(level), tuning)
        for inner, outer, parents in self.nests:
            self._recentre(inner, outer, parents, tuning)
        if self.normal:
            self._draw_sigma()

    def _moments(self, level: Level) -> Moments:
        """The cross-products for one level, the other levels' effects being an offset."""
        precision = self.sigma[:, None] ** -2.0
        moments = (
            self.unweighted[level].scaled(precision)
            if self.normal
            else level.products(self.weights)
        )
        if len(self.levels) == 1:
            return moments
        offset = sum(other.predict() for other in self.levels if other is not level)
        offset *= precision if self.normal else np.hstack(self.weights)
        Xr, Zr = moments.Xr - offset @ self.layout.X.T, moments.Zr - level.factor.project(offset)
        return moments._replace(Xr=Xr, Zr=Zr)

    def _update(self, level: Level, moments: Moments, tuning: bool) -> None:
        """Draw a level's covariance, the coefficients, and the level's effects.

        The normal draws are over-relaxed (Adler 1981): each keeps a negative share of its own
        standardised residual, which cancels the drag of the Pólya-Gamma weights.
        """
        keep, spread = self.relaxation, level.spread
        precision, shift = moments.XX + self.prior_precision, moments.Xr + self.prior_shift
        if not level.factor.q:
            self._draw_coefficients(precision, shift, tuning)
            return
        score = moments.Zr - (moments.XZ * self.beta.T[:, :, None]).sum(axis=1)
        noise = np.sqrt(1 - keep * keep) * self.rng.standard_normal(level.effects.shape)
        if keep:
            root = cholesky(moments.ZZ + spread.precision)
            noise += keep * np.subtract(
                transposed_product(root, level.effects), forward(root, score)
            )
        spread.update(moments.ZZ, score, tuning=tuning)
        root = cholesky(moments.ZZ + spread.precision)
        loadings = [W.swapaxes(0, 1) for W in forward(root, moments.XZ)]
        targets = forward(root, moments.Zr)
        for W, target in zip(loadings, targets, strict=True):
            precision = precision - W @ W.mT
            shift = shift - np.vecdot(W, target[:, None])
        self._draw_coefficients(precision, shift, tuning)
        for own, W, target in zip(noise, loadings, targets, strict=True):
            own += target - (self.beta[:, None] @ W)[:, 0]
        level.effects = np.array(backward(root, noise))

    def _draw_coefficients(self, precision: Array, shift: Array, tuning: bool) -> None:
        keep, p = self.relaxation, self.beta.shape[1]
        if self.gaps is not None:
            self.beta = self.gaps.update(self.beta, precision, shift, tuning=tuning)
            p -= len(self.gaps.counts)
            shift = shift[:, :p] - np.vecdot(precision[:, :p, p:], self.beta[:, None, p:])
        if p:
            shakes = np.sqrt(1 - keep * keep) * self.rng.standard_normal(shift.shape)
            steps = list(map(_draw_normal, precision[:, :p, :p], (1 - keep) * shift, shakes))
            self.beta[:, :p] = keep * self.beta[:, :p] + steps

    def _recentre(self, inner: Level, outer: Level, parents: Factor, tuning: bool) -> None:
        """Redraw the outer intercepts and their SD, holding their sums with the inner ones.

        With the steps that hold the inner effects themselves, this mixes well whichever of the
        two levels varies more (Yu and Meng 2011).
        """
        inner.effects[0] += parents.spread(outer.effects[0])
        precision = inner.spread.precision[0]
        information = (precision[0] * parents.sizes)[None, None]
        score = parents.total((precision * inner.effects).sum(axis=0))[None]
        outer.spread.update(information, score, tuning=tuning)
        total = (information + outer.spread.precision)[0]
        outer.effects = score / total + self.rng.standard_normal(score.shape) / np.sqrt(total)
        inner.effects[0] -= parents.spread(outer.effects[0])

    def _draw_sigma(self) -> None:
        """Propose from a gamma approximation at the conditional's mode, and correct it."""
        errors = self.layout.outcome.y - self.predictor()
        squares, df = np.vecdot(errors, errors), errors.shape[1] - 1
        scale = (self.prior.sigma_sd / self.hierarchy.unit) ** 2
        mode = 2 * squares / (df + np.sqrt(df * df + 4 * squares / scale))
        tilt = mode / scale  # the half-normal prior acts like so many more rows
        new, old = squares / self.rng.chisquare(df + tilt), self.sigma**2
        log_ratio = 0.5 * (tilt * np.log(new / old) - (new - old) / scale)
        self.sigma = np.sqrt(np.where(np.log(self.rng.random(self.chains)) < log_ratio, new, old))

    def _drag(self) -> float:
        """The information that the weights claim, over what the rows really hold."""
        eta = np.abs(self.predictor()) + 1e-9
        p = special.expit(eta)
        return float(np.sum((p - 0.5) / eta) / np.sum(p * (1 - p) + 1e-300))


def _nests(levels: list[Level]) -> list[tuple[Level, Level, Factor]]:
    """The pairs of levels whose intercepts are nested, with the inner groups' parents."""
    pairs = [
        (a, b) for a, b in permutations(levels, 2) if b.factor.plain and (a.factor.Z[0] == 1).all()
    ]
    found = [(a, b, a.factor.parents(b.factor)) for a, b in pairs]
    return [(a, b, Factor(up, np.ones((1, len(up))))) for a, b, up in found if up is not None]


def _draw_normal(precision: Array, shift: Array, noise: Array) -> Array:
    """Turn standard `noise` into a draw with this precision, and mean precision⁻¹ shift."""
    factor, failed = lapack.dpotrf(precision, lower=True)
    if failed:
        raise ModelError(
            "The coefficients are too weakly determined to compute with. Give tighter priors, "
            "or drop predictors that are nearly collinear or that separate the outcome."
        )
    return lapack.dpotrs(factor, shift + factor @ noise, lower=True)[0]
