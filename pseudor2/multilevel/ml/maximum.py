"""The maximum of the marginal likelihood in the user's terms, and its uncertainty."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy import special

from ...core.arrays import Array
from ...core.runner import progress_bar
from ...errors import ModelError, OptionError
from ...measures.multilevel import Variances
from ..draws import Draws, spreads
from ..hierarchy import Hierarchy
from ..layout import Layout, arrange
from .climbing import Summit, climb
from .marginal import MOST_NODES, count_nodes, everywhere, is_tree
from .pooled import Pooled, fit_without_groups
from .profile import Profile
from .restricted import Restricted

_MOST_DF = 1e7


def maximise(hierarchy: Hierarchy, points: int | None, progress: bool | None = None) -> "Maximum":
    """Fit with so many quadrature `points` in each dimension; with None, with enough of them."""
    pooled = fit_without_groups(hierarchy)
    layout = arrange(hierarchy, limit=pooled.limit)
    if points and (nodes := _nodes(layout, points)) > MOST_NODES:
        raise OptionError(
            f"quadrature={points} in each of this model's dimensions makes {nodes:,} points a row, "
            f"past the limit of {MOST_NODES:,}. Leave quadrature out, to get as many as are needed."
        )
    with np.errstate(all="ignore"), progress_bar(progress, unit="step") as advance:
        start = layout.working(pooled.params - layout.origin if hierarchy.linear else pooled.params)
        return Maximum(hierarchy, climb(layout, start, points, partial(advance, 1)), pooled, points)


def _nodes(layout: Layout, points: int) -> int:
    if is_tree(layout) or layout.outcome.normal:
        return count_nodes(layout, everywhere(layout, points))
    return max(points**factor.q for factor in layout.factors)


@dataclass(frozen=True, eq=False)
class Maximum:
    """The `summit` is in working units; `asked` is the user's choice of points."""

    hierarchy: Hierarchy
    summit: Summit
    pooled: Pooled
    asked: int | None
    plausible: dict[float, list[Variances]] = field(default_factory=dict)  # remembered, by level

    @property
    def loglik(self) -> float:
        return self.summit.value - len(self.hierarchy.y) * float(np.log(self.hierarchy.unit))

    @property
    def loglik_pooled(self) -> float:
        return self.pooled.loglik

    @cached_property
    def null(self) -> "Maximum | None":
        """The fit with varying intercepts alone, if its maximum can be reached."""
        try:
            return maximise(self.hierarchy.null(), self.asked)
        except ModelError:
            return None

    @property
    def loglik_null_groups(self) -> float:
        return np.nan if self.null is None else self.null.loglik

    @property
    def n_spreads(self) -> int:
        return len(self.summit.params) - self.summit.marginal.k

    @property
    def singular(self) -> bool:
        return not all(np.diag(L).all() for L in self.summit.marginal.split(self.summit.params).Ls)

    def at(self, working: Array) -> Draws:
        """The user's parameters and covariances for working parameters (some, all)."""
        marginal, layout = self.summit.marginal, self.summit.marginal.layout
        beta, Ls, ancillary = marginal.split(working)
        params = np.hstack([beta, layout.outcome.natural(ancillary)[0]]) @ layout.to_user.T
        roots = [T @ L for T, L in zip(layout.effect_maps, Ls, strict=True)]
        return Draws(layout.origin + params, tuple(root @ root.mT for root in roots))

    @cached_property
    def estimate(self) -> Draws:
        """The estimates as a single draw, whose effects are the conditional modes."""
        point = self.at(self.summit.params[None])
        return Draws(point.params, point.covariances, tuple(mode[None] for mode, _ in self.modes))

    @cached_property
    def modes(self) -> list[tuple[Array, Array]]:
        """For each group term, the conditional modes (q, groups) and their conditional SDs."""
        marginal, params = self.summit.marginal, self.summit.params
        at, found = marginal.modes(params), []
        each = marginal.formula_order(list(zip(at.v, at.curvature.covariances(), strict=True)))
        for T, L, (v, C) in zip(
            marginal.layout.effect_maps, marginal.split(params).Ls, each, strict=True
        ):
            found.append((T @ L @ v, np.sqrt(np.einsum("ia,abg,ib->ig", T @ L, C, T @ L))))
        return found

    @cached_property
    def restricted(self) -> Restricted:
        return Restricted(self.summit)

    @cached_property
    def covariance(self) -> Array:
        """That of the user's parameters: the inverse information, or if linear, as in lme4."""
        marginal, params = self.summit.marginal, self.summit.params
        layout, p, k = marginal.layout, marginal.p, marginal.k
        working = self.summit.scale[:k] @ self.summit.scale[:k].T
        if layout.outcome.normal:
            working[:p], working[:, :p] = 0, 0
            working[:p, :p] = np.linalg.inv(self.restricted.information(params))
        jacobian = layout.to_user * np.append(np.ones(p), layout.outcome.natural(params[p:k])[1])
        return jacobian @ working @ jacobian.T

    @cached_property
    def wide_covariance(self) -> Array:
        """The `covariance` under the restricted spreads, for tests and intervals."""
        return self.covariance + self._fixed_map @ self.restricted.widening @ self._fixed_map.T

    def df(self, contrasts: Array) -> Array:
        """Satterthwaite's degrees of freedom for each of contrasts (some, parameters)."""
        working = contrasts @ self._fixed_map
        noise = np.square(np.vecdot(working @ self.restricted.wobbles, working)).sum(axis=0)
        variance = np.vecdot(contrasts @ self.wide_covariance, contrasts)
        return np.maximum(2 / (noise / np.maximum(variance**2, 1e-300) + 2 / _MOST_DF), 1)

    def joint_df(self, contrasts: Array) -> float:
        """The denominator degrees of freedom of their joint F test (Fai and Cornelius 1996)."""
        covariance = contrasts @ self.wide_covariance @ contrasts.T
        scale = np.diag(covariance) ** -0.5
        vectors = np.linalg.eigh(covariance * np.outer(scale, scale))[1]
        df = self.df(vectors.T * scale @ contrasts)
        if df.min() <= 2:
            return float(df.min())
        mean = np.mean(df / (df - 2))
        return float(2 * mean / (mean - 1))

    @cached_property
    def spread_errors(self) -> Array:
        """Standard errors of the SDs and correlations. One that lies on its bound has none."""
        params, scale = self.summit.params, 1e-5 * self.summit.scale.T
        moves = self._spreads(params + scale) - self._spreads(params - scale)
        values, is_sd = np.abs(self._spreads(params)), [pair is None for pair in self._pairs]
        inside = np.where(is_sd, values > 0, values < 1 - 1e-13)
        return np.where(inside, np.linalg.norm(moves, axis=0) / 2e-5, np.nan)

    def spread_limits(self, level: float) -> Array:
        """Their profile limits (2, spreads), stretched if need be to hold the estimates."""
        z, limits = self.critical_root(level), list[Any]()
        with np.errstate(all="ignore"), progress_bar(None, len(self._pairs), "interval") as advance:
            for profile, pair in zip(self._profiles, self._pairs, strict=True):
                if pair is None:
                    limits.append([profile.limit(-z), profile.limit(z)])
                elif all(limits[j][0] for j in pair):
                    limits.append(np.sin([profile.limit(-z), profile.limit(z)]))
                else:  # where an SD is 0, any correlation fits as well as another
                    limits.append([-1, 1])
                advance(1)
        (lower, upper), values = np.transpose(limits), self._spreads(self.summit.params)
        return np.array([np.fmin(lower, values), np.fmax(upper, values)])

    def critical_root(self, level: float) -> float:
        """How far a profile must fall, with Bartlett's factor for a variance from few groups."""
        groupings = self.hierarchy.groupings
        df = min(g.n_groups - self.hierarchy.count_between(g) for g in groupings)
        return float(special.ndtri(0.5 + level / 2) * np.sqrt(1 + 1 / (3 * max(df, 1))))

    @property
    def _fixed_map(self) -> Array:
        return self.summit.marginal.layout.to_user[:, : self.summit.marginal.p]

    @cached_property
    def _pairs(self) -> list[tuple[int, int] | None]:
        """For each spread: None for an SD, and for a correlation the places of its two SDs."""
        pairs: list[Any] = []
        for q in (len(grouping.terms) for grouping in self.hierarchy.groupings):
            pairs += [*[None] * q, *combinations(range(len(pairs), len(pairs) + q), 2)]
        return [*pairs, None] if self.hierarchy.linear else pairs

    @cached_property
    def _profiles(self) -> list[Profile]:
        """A correlation is profiled as an angle, which moves evenly right up to its bounds."""
        return [
            Profile(self.restricted, partial(self._spreads, place=j))
            if pair is None
            else Profile(self.restricted, partial(self._angle, place=j), (-np.pi / 2, np.pi / 2))
            for j, pair in enumerate(self._pairs)
        ]

    def _angle(self, working: Array, place: int) -> Array:
        return np.arcsin(self._spreads(working, place))

    def _spreads(self, working: Array, place: int | slice = slice(None)) -> Array:
        """The SDs and correlations, then any residual SD, for parameters (..., all)."""
        marginal, layout = self.summit.marginal, self.summit.marginal.layout
        _, Ls, ancillary = marginal.split(working)
        parts = [spreads(T @ L @ (T @ L).mT) for T, L in zip(layout.effect_maps, Ls, strict=True)]
        if layout.outcome.normal:
            parts.append(self.hierarchy.unit * np.exp(ancillary))
        return np.concatenate(parts, axis=-1)[..., place]
