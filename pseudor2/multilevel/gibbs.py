"""The blocked Gibbs sampler. The chains run side by side, on the batch axis.

Given Pólya-Gamma weights (binary) or the residual SD (linear), the model is a weighted normal
regression. A sweep draws those weights, then the groups' covariance and the coefficients with
the group effects integrated out, and last the group effects.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from ..core.arrays import Array, row_blocks, triangle
from .design import Design
from .layout import Layout
from .polya_gamma import draw_polya_gamma
from .priors import Prior
from .spread import Spread
from .triangles import backward, cholesky, forward, transposed_product

_MOST_PRODUCTS = 2**25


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


class Moments(NamedTuple):
    """Weighted cross-products; r is the working response."""

    XX: Array  # (chains, p, p)
    Xr: Array  # (chains, p)
    ZZ: Array  # (q, q, chains, groups)
    XZ: Array  # (q, p, chains, groups)
    Zr: Array  # (q, chains, groups)


class CrossProducts:
    """Sums the products of a layout's columns under changing weights, a block of rows at a time."""

    def __init__(self, layout: Layout, response: Array, chains: int) -> None:
        X, Z, self.layout = layout.X, layout.Z, layout
        if layout.offset is not None:  # as one more column, whose coefficient is 1
            X = np.vstack([X, layout.offset])
        self.Xr, self.Zr = layout.X @ response, layout.total(Z * response)[:, None]
        self.width, self.blocks = len(X), []
        paired = X.size * len(X) < 2 * _MOST_PRODUCTS and 0 < len(X) < 8 * chains
        for rows in row_blocks(len(response), 4 * chains):
            x, z, codes = X[:, rows], Z[:, rows], layout.codes[rows]
            pairs = np.vstack([x[j] * x[j:] for j in range(len(x))]).T if paired else None
            grouped = (z[:, None] * np.vstack([x, z]))[:, :, None]
            starts = np.flatnonzero(np.diff(codes, prepend=-1))
            self.blocks.append((rows, x, pairs, grouped, starts, slice(codes[0], codes[-1] + 1)))

    def __call__(self, weigh: Callable[[slice], Array], chains: int) -> Moments:
        p, q, width = len(self.layout.X), len(self.layout.Z), self.width
        XX, sums = 0.0, np.zeros((q, width + q, chains, self.layout.n_groups))
        for rows, x, pairs, grouped, starts, groups in self.blocks:
            weights = weigh(rows)
            if pairs is None:
                XX = XX + (x * weights[:, None]) @ x.T
            else:
                XX = XX + (weights @ pairs)[:, triangle(width)]
            if q:
                sums[..., groups] += np.add.reduceat(grouped * weights, starts, axis=-1)
        assert isinstance(XX, np.ndarray)
        if width == p:
            return Moments(XX, self.Xr, sums[:, p:], sums[:, :p], self.Zr)
        Xr, Zr = self.Xr - XX[:, p, :p], self.Zr - sums[:, p]
        return Moments(XX[:, :p, :p], Xr, sums[:, width:], sums[:, :p], Zr)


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
            self.spread = Spread(prior, layout.varying_map, layout.n_groups, chains, rng)
        self.beta = rng.standard_normal((chains, len(layout.X))) / np.sqrt(len(layout.X) + 1)
        self.effects = np.zeros((len(layout.Z), chains, layout.n_groups))
        self.sigma = design.unit * np.exp(0.5 * rng.standard_normal(chains))
        self.relaxation = 0.0
        self.products = CrossProducts(layout, layout.y - (0.0 if design.linear else 0.5), chains)
        if design.linear:
            self.unweighted = self.products(lambda rows: np.ones((1, len(layout.y[rows]))), 1)

    @property
    def precision(self) -> Array:
        """The prior precision of the group effects; fixed, where they are a factor's dummies."""
        if self.spread is not None:
            return self.spread.precision
        return self.prior.sd[self.design.dummies].reshape(1, 1, 1, -1) ** -2.0

    def warm_up(self, sweeps: int, tick: Callable[[], object]) -> None:
        """Run, and tune the proposals after each of four stretches."""
        for share in (0.15, 0.15, 0.25, 0.45):
            history = []
            for _ in range(round(share * sweeps)):
                self.sweep(tuning=True)
                history.append(self.spread and self.spread.params)
                tick()
            if self.spread is not None:
                self.spread.adapt(np.concatenate(history[len(history) // 4 :]))  # type: ignore[arg-type]
            if not self.design.linear:
                self._tune_relaxation()

    def sample(self, draws: int, thin: int, tick: Callable[[], object]) -> Draws:
        """Keep every `thin`-th sweep, until each chain has `draws`."""
        layout, design, chains, spread = self.layout, self.design, self.chains, self.spread
        beta = np.empty((chains, draws, len(layout.X)))
        effects = np.empty((chains, draws, len(layout.Z), layout.n_groups))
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
        shake = np.linalg.cholesky(precision) @ self.rng.standard_normal((*self.beta.shape, 1))
        step = np.linalg.solve(precision, (1 - keep) * shift[..., None] + fresh * shake)
        self.beta = keep * self.beta + step[:, :, 0]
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
        return self.products(lambda rows: draw_polya_gamma(eta[:, rows], self.rng), self.chains)

    def _draw_sigma(self) -> None:
        """Propose from a gamma approximation at the conditional's mode, and correct it."""
        errors = self.layout.y - self.layout.predictor(self.beta, self.effects)
        squares, df, scale = np.vecdot(errors, errors), errors.shape[1] - 1, self.prior.sigma_sd**2
        mode = 2 * squares / (df + np.sqrt(df * df + 4 * squares / scale))
        tilt = mode / scale  # the half-normal prior acts like so many more rows
        new, old = squares / self.rng.chisquare(df + tilt), self.sigma**2
        log_ratio = 0.5 * (tilt * np.log(new / old) - (new - old) / scale)
        self.sigma = np.sqrt(np.where(np.log(self.rng.random(self.chains)) < log_ratio, new, old))

    def _tune_relaxation(self) -> None:
        """Compare the information that the weights claim with what the rows really hold."""
        eta = np.abs(self.layout.predictor(self.beta, self.effects)) + 1e-9
        p = special.expit(eta)
        self.relaxation = float(
            max(1 - np.sum((p - 0.5) / eta) / np.sum(p * (1 - p) + 1e-300), -0.9)
        )
