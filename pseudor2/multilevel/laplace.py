"""Maximum likelihood, with the group effects integrated out by Laplace's method or quadrature.

The effects are L v for standard normal v. L is free in sign, so a variance of zero is an
ordinary point of the likelihood rather than an edge. For a linear model Laplace is exact.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.separation import separating_columns
from ..core.solver import maximize, solve
from ..errors import ModelError, listing
from ..families import CategoricalFamily, Derivatives
from .design import Design
from .gibbs import Draws
from .layout import Layout

_ZERO = 1e-3  # an SD this many of its standard errors from zero is zero
_STEP = 1e-4


class Modes(NamedTuple):
    """Each group's most likely v (q, groups), and the curvature of the likelihood there."""

    v: Array
    value: Array  # (groups,): the log of likelihood times prior, less the prior's constant
    eta: Array
    score: Array  # (rows,): the derivative in eta
    weight: Array  # (rows,): the negated second derivative
    information: Array  # (groups, q, q): Z'WZ
    covariance: Array  # (groups, q, q): of v


class Marginal:
    """The marginal log-likelihood of beta, the lower triangle of L, and a linear model's log SD."""

    def __init__(self, layout: Layout, points: int = 1) -> None:
        self.layout, self.q = layout, len(layout.Z)
        self.linear = layout.family.name == "linear"
        self.nodes, weights = np.polynomial.hermite_e.hermegauss(points)
        self.log_weights = np.log(weights / weights.sum()) + self.nodes**2 / 2
        self.pairs = layout.Z[:, None] * layout.Z
        self.v = np.zeros((self.q, layout.n_groups))  # the last modes start the next search

    def split(self, params: Array) -> tuple[Array, Array, Array]:
        p, L = len(self.layout.X), np.zeros((self.q, self.q))
        edge = len(params) - self.linear
        L[np.tril_indices(self.q)] = params[p:edge]
        return params[:p], L, params[edge:]

    def modes(self, fixed: Array, L: Array, ancillary: Array) -> Modes:
        """Newton's method in every group at once, halving the steps that lead downhill."""
        layout, v = self.layout, self.v
        value, eta, score, weight = self._at(fixed, L, ancillary, v)
        for _ in range(200):
            information = layout.total(self.pairs * weight).transpose(2, 0, 1)
            covariance: Any = np.linalg.inv(L.T @ information @ L + np.eye(self.q))
            gradient = L.T @ layout.total(layout.Z * score) - v
            step = np.einsum("gij,jg->ig", covariance, gradient)
            if not (step * gradient).sum(axis=0).max() > 1e-19:
                break
            floor = value - 1e-11 * (1 + np.abs(value))
            for _ in range(60):
                value, eta, score, weight = self._at(fixed, L, ancillary, v + step)
                if not (worse := value < floor).any():
                    break
                step[:, worse] /= 4
            v = v + step
            if self.linear:
                break
        self.v = np.nan_to_num(v, posinf=0, neginf=0)
        return Modes(v, value, eta, score, weight, information, covariance)

    def __call__(self, params: Array) -> tuple[float, Array]:
        """The value and its exact gradient, which follows the modes and curvatures as they move."""
        layout, Z = self.layout, self.layout.Z
        beta, L, ancillary = self.split(params)
        fixed = layout.fixed(beta)
        at = self.modes(fixed, L, ancillary)
        pulls = layout.total(Z * at.score)
        value, score, by_factor = at.value, at.score, pulls @ at.v.T
        drift, stretch = np.zeros(1), np.ones(1)
        if len(self.nodes) > 1:
            value, score, by_factor, drift, stretch = self._quadrature(fixed, L, at)
        value = value + 0.5 * np.linalg.slogdet(at.covariance)[1]
        covariance = at.covariance * stretch[:, None, None]
        by_factor = by_factor - (at.information @ L @ covariance).sum(axis=0)
        leverage = (layout.spread((L @ covariance @ L.T).transpose(1, 2, 0)) * self.pairs).sum(
            (0, 1)
        )
        if self.linear:
            ancillary = np.sum(score * score / at.weight - 1 + at.weight * leverage, keepdims=True)
        else:
            bend = 0.5 * at.weight * np.tanh(at.eta / 2) * leverage
            shift = np.einsum("gij,jg->ig", at.covariance, L.T @ layout.total(Z * bend) + drift)
            bend -= at.weight * (layout.spread(L @ shift) * Z).sum(axis=0)
            by_factor = by_factor + layout.total(Z * bend) @ at.v.T + pulls @ shift.T
            score = score + bend
        gradient = [layout.X @ score, by_factor[np.tril_indices(self.q)], ancillary]
        return float(value.sum()), np.concatenate(gradient)

    def _at(self, fixed: Array, L: Array, ancillary: Array, v: Array) -> tuple[Array, ...]:
        layout = self.layout
        eta = fixed + (layout.spread(L @ v) * layout.Z).sum(axis=0)
        terms = layout.family.terms(layout.sample, eta[None], ancillary[None])  # type: ignore[attr-defined]
        value = layout.total(terms.loglik[0]) - 0.5 * (v * v).sum(axis=0)
        return value, eta, terms.d_eta[0], terms.h_eta[0]

    def _quadrature(self, fixed: Array, L: Array, at: Modes) -> tuple[Array, ...]:
        """Average over nodes around each mode: the value, and the gradient's ingredients."""
        layout, width = self.layout, np.sqrt(at.covariance[:, 0, 0])
        total, score, sums = np.zeros((3, 1))
        for node, log_weight in zip(self.nodes, self.log_weights, strict=True):
            v = at.v + node * width
            value, _, own, _ = self._at(fixed, L, np.empty(0), v)
            mass, pull = np.exp(value - at.value + log_weight), layout.total(layout.Z[0] * own)
            slope = L[0, 0] * pull - v[0]
            total, score = total + mass, score + layout.spread(mass) * own
            sums = sums + mass * np.array([pull * v[0], slope, slope * node * width])
        by_factor, drift, stretch = np.divide(sums, total)
        score = score / layout.spread(total)
        return at.value + np.log(total), score, by_factor.sum().reshape(1, 1), drift, 1 + stretch


@dataclass(frozen=True, eq=False)
class Maximum:
    """The estimates as a single draw, whose effects are the conditional modes.

    Attributes
    ----------
    covariance : (k, k), of `estimate.params`.
    spread_se : the standard errors of `estimate.spreads`; NaN if the fit is `singular`.
    effect_sd : (q, groups), the conditional SDs of the group effects.
    """

    estimate: Draws
    loglik: float
    loglik_pooled: float
    covariance: Array
    spread_se: Array
    effect_sd: Array
    singular: bool


def maximise(design: Design, points: int = 1) -> Maximum:
    """Climb by BFGS from the pooled fit, then finish with Newton's method."""
    layout = Layout.of(design)
    marginal, p = Marginal(layout, points), len(layout.X)
    pooled = solve(layout.family, layout.sample)
    if not pooled.ok[0] and isinstance(layout.family, CategoricalFamily):
        columns = separating_columns(layout.family, design.problem.sample)
        if len(columns):
            raise ModelError(
                f"Separation by {listing(design.problem.terms[j] for j in columns)} makes the "
                "maximum-likelihood coefficients infinite. Drop or merge that term, or use "
                "method='bayes', whose priors keep them finite."
            )
    beta, ancillary = pooled.params[0, :p], pooled.params[0, p:]
    L = 0.6 * np.eye(marginal.q) * (np.exp(ancillary[0]) / design.unit if design.linear else 1)
    params = np.concatenate([beta, L[np.tril_indices(marginal.q)], ancillary])
    with np.errstate(all="ignore"):
        params, value, inverse = _climb(marginal, params)
    return _report(design, marginal, params, inverse, value, float(pooled.value[0]))


def _climb(marginal: Marginal, params: Array) -> tuple[Array, float, Array]:
    """The maximum, its value, and the inverse of the information there."""
    from scipy.optimize import minimize

    def downhill(x: Array) -> tuple[float, Array]:
        try:
            value, gradient = marginal(params + scale @ x)
        except np.linalg.LinAlgError:
            value, gradient = np.nan, x
        return (-value, -gradient @ scale) if np.isfinite(value) else (np.inf, np.zeros(len(x)))

    def objective(x: Array, _: object) -> Derivatives:
        value, gradient = downhill(x[0])
        rows = [downhill(x[0] + step)[1] - gradient for step in _STEP * np.eye(len(gradient))]
        information = (rows + np.transpose(rows)) / (2 * _STEP) + 1e-7 * np.eye(len(gradient))
        return Derivatives(np.array([-value]), -gradient[None], information[None])

    origin = np.zeros(len(params))
    for tolerance in (0.3, 1e-5):  # the first round finds the scale for the second
        scale = _standard_units(marginal, params)
        found = minimize(downhill, origin, jac=True, method="BFGS", options={"gtol": tolerance})
        params = params + scale @ found.x
    scale = _standard_units(marginal, params)
    solution = maximize(objective, origin[None], concave=False, tol=1e-7, max_iter=25)
    if not solution.converged[0]:
        raise ModelError(
            "The likelihood's maximum was not reached, as when the group effects predict the "
            "outcome all but exactly. Let fewer terms vary, or use method='bayes'."
        )
    inverse, p = solution.covariance[0], len(marginal.layout.X)
    if marginal.linear:  # generalised least squares, as in lme4
        inverse[:p], inverse[:, :p] = 0, 0
        inverse[:p, :p] = np.eye(p)
    return params + scale @ solution.params[0], float(solution.value[0]), scale @ inverse @ scale.T


def _standard_units(marginal: Marginal, params: Array) -> Array:
    """A matrix that turns steps of about one standard error into steps of the parameters."""
    layout, (beta, L, ancillary) = marginal.layout, marginal.split(params)
    at, p = marginal.modes(layout.fixed(beta), L, ancillary), len(beta)
    weighted = layout.X * at.weight
    cross = np.array([layout.total(weighted * z) for z in L.T @ layout.Z]).transpose(2, 0, 1)
    information = weighted @ layout.X.T - np.tensordot(
        cross, at.covariance @ cross, ([0, 1], [0, 1])
    )
    values, vectors = np.linalg.eigh(information)
    noise = 1 / np.einsum("gii->i", at.information / layout.n_groups)
    spreads = np.sqrt((np.vecdot(L, L) + noise) / layout.n_groups)[np.tril_indices(marginal.q)[0]]
    scale = np.diag([*np.ones(p), *spreads, *np.full(len(ancillary), len(layout.y) ** -0.5)])
    scale[:p, :p] = vectors / np.sqrt(np.maximum(values, 1e-15 * values.max()))
    return scale


def _report(
    design: Design, marginal: Marginal, params: Array, inverse: Array, value: float, pooled: float
) -> Maximum:
    """Carry the working estimates and their covariance over to the user's columns."""
    layout, T, p = marginal.layout, marginal.layout.varying_map, len(marginal.layout.X)
    free = slice(p, len(params) - design.linear)
    units = np.diag(_standard_units(marginal, params))[free]
    params[free] *= np.abs(params[free]) > _ZERO * units
    beta, L, ancillary = marginal.split(params)
    at = marginal.modes(layout.fixed(beta), L, ancillary)
    to_user = np.zeros((len(design.X) + len(ancillary), len(params)))
    to_user[layout.columns, :p] = layout.fixed_map
    to_user[len(design.X) :, free.stop :] = 1

    def estimate(params: Array) -> Draws:
        factor = T @ marginal.split(params)[1]
        return Draws((to_user @ params)[None], (factor @ factor.T)[None], (factor @ at.v)[None])

    singular, spread_se = not np.diag(L).all(), np.full(len(units), np.nan)
    if not singular:
        steps = np.eye(len(params))[free] * 1e-5 * units[:, None]
        moves = [estimate(params + s).spreads[0] - estimate(params - s).spreads[0] for s in steps]
        jacobian = np.transpose(moves) / (2e-5 * units)
        spread_se = np.sqrt(np.diag(jacobian @ inverse[free, free] @ jacobian.T))
    effect_sd = np.sqrt(np.einsum("gii->ig", T @ L @ at.covariance @ (T @ L).T))
    covariance = to_user @ inverse @ to_user.T
    return Maximum(estimate(params), value, pooled, covariance, spread_se, effect_sd, singular)
