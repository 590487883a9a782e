"""The uncertainty of a multilevel fit's group effects, where no posterior draws hold them.

An average over all groups is uncertain through the fixed part. A result for particular groups
also needs their effects' own error, and how they make up for a change in the fixed part. Both come
from Henderson's (1975) equations at the estimates.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..core.arrays import CACHE_FLOATS, Array, Indices
from .coding import effect_columns, group_variables, side_by_side
from .population import Population, Setting
from .scenarios import Shares


class GroupEffects:
    """Changes in the effects are laid out term by term, as `effect_columns` has them."""

    def __init__(self, model: Any) -> None:
        self.model, self.groupings = model, model.hierarchy.groupings

    @classmethod
    def of(cls, model: Any) -> "GroupEffects | None":
        return cls(model) if group_variables(model) else None

    def singled_out(self, settings: Iterable[Setting], rows: Indices | slice) -> bool:
        """Whether a scenario names a group, or the rows lie in at most half of the groups."""
        named = {n for own in settings for n, v in own.items() if not isinstance(v, Shares)}
        return any(
            named.intersection(g.columns) or 2 * len(np.unique(g.codes[rows])) <= g.n_groups
            for g in self.groupings
        )

    def added_to(self, population: Population, rows: Indices | slice) -> Population:
        """These rows of the fit, with a last set of columns for the changes in the effects."""
        pieces = [effect_columns(g, np.zeros((len(g.Z), g.n_groups))) for g in self.groupings]
        design = side_by_side([population.design, *(piece.design.rows(rows) for piece in pieces)])
        return replace(population, coding=population.coding.plus(pieces), design=design)

    def drawn(self, steps: Array, rng: np.random.Generator) -> Array:
        """The changes (draws, effects) that go with the parameters' steps (draws, k)."""
        root, rows, solve = self._system
        noise, size = [], CACHE_FLOATS // rows.shape[1] + 1
        for start in range(0, len(steps), size):
            normal = rng.standard_normal((rows.shape[1], min(size, len(steps) - start)))
            noise.append(root @ solve(rows @ normal))
        return steps @ self.following.T + np.hstack(noise).T

    def covariance(self, gradients: Array) -> Array:
        """That of quantities with gradients (some, effects), given the parameters."""
        root, _, solve = self._system
        reach = root.T @ gradients.T
        return reach.T @ solve(reach)

    @cached_property
    def following(self) -> Array:
        """How the effects follow the parameters: (effects, k)."""
        (root, _, solve), second = self._system, self._second
        cross = self.model.sample.design.dense()[0] * second.among[0]
        if second.cross is not None:
            cross = np.vstack([cross, second.cross[0, 0]])
        return -root @ solve(root.T @ (self._design @ cross.T))

    @cached_property
    def _second(self) -> Any:
        fits = self.model.fits
        return fits.family.weighted(fits.sample, fits.linear_predictor, fits.ancillary).second

    @cached_property
    def _design(self) -> Any:
        """(effects, rows)."""
        rows = np.arange(self.model.sample.n_rows)
        parts = [(z, (g.codes, rows)) for g in self.groupings for z in g.Z]
        return sparse.vstack([sparse.csr_array(part) for part in parts]).tocsr()

    @cached_property
    def _system(self) -> tuple[Any, Any, Any]:
        """A root of the effects' prior covariance; a root of the standardised effects' precision;
        and a solver for that precision."""
        from scipy.sparse.linalg import splu

        roots = []
        for grouping, covariance in zip(self.groupings, self.model.point.covariances, strict=True):
            variances, axes = np.linalg.eigh(covariance[0])
            own = axes * np.sqrt(variances.clip(0))
            roots.append(sparse.kron(own, sparse.identity(grouping.n_groups)))
        root = sparse.csr_array(sparse.block_diag(roots))
        seen = (root.T @ self._design).multiply(np.sqrt(self._second.among[0].clip(0)))
        rows = sparse.hstack([seen, sparse.identity(root.shape[0])]).tocsr()
        return root, rows, splu((rows @ rows.T).tocsc(), "MMD_AT_PLUS_A", 0.0).solve
