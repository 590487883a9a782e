"""The uncertainty of a multilevel fit's group effects, where no posterior draws hold them.

An average over all groups is uncertain through the fixed part. A result for particular groups
also needs their effects' own error, and how they make up for a change in the fixed part. Both come
from Henderson's (1975) equations at the estimates.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..core.arrays import CACHE_FLOATS, Array, Indices
from .coding import effect_columns, group_variables, side_by_side
from .conditional import conditional_of, effects_design, expected_derivatives, prior_root
from .population import Population, Setting
from .scenarios import Shares


def named_in(settings: Iterable[Setting]) -> set[str]:
    """The variables that some scenario sets, other than to their shares."""
    return {n for own in settings for n, v in own.items() if not isinstance(v, Shares)}


class GroupEffects:
    """Changes in the effects are laid out term by term, as `effect_columns` has them."""

    def __init__(self, model: Any) -> None:
        self.model, self.groupings = model, model.hierarchy.groupings

    @classmethod
    def of(cls, model: Any) -> "GroupEffects | None":
        return cls(model) if group_variables(model) else None

    def singled_out(self, settings: Iterable[Setting], rows: Indices | slice) -> bool:
        """Whether the rows lie in at most half of the groups, or a scenario sets a variable that
        acts only through the group effects, as the group itself does."""
        named = named_in(settings)
        fixed = set(self.model.source.variables) - self.model.group_columns
        return any(
            named.intersection(g.variables) - fixed
            or 2 * len(np.unique(g.codes[rows])) <= g.n_groups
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

    def redrawn(self, gradients: Array, held: Sequence[bool]) -> Array:
        """A root of the covariance that drawing other groups gives to some quantities.

        `gradients` is (some, effects), and `held` marks the group terms that are not drawn.
        """
        edges = np.cumsum([len(g.Z) * g.n_groups for g in self.groupings[:-1]], dtype=np.intp)
        parts = [gradients[:, :0]]
        for t, own in enumerate(np.split(gradients, edges, axis=1)):
            root = prior_root(self.model.point.covariances[t][0]) * (not held[t])
            parts.append((root.T @ own.reshape(len(own), len(root), -1)).reshape(own.shape))
        return np.asarray(np.linalg.qr(np.hstack(parts).T, mode="r")).T

    @cached_property
    def following(self) -> Array:
        """How the effects follow the parameters: (effects, k)."""
        (root, _, solve), (curvature, with_ancillary) = self._system, self._second
        cross = self.model.sample.design.dense()[0] * curvature
        if with_ancillary is not None:
            cross = np.vstack([cross, with_ancillary])
        return -root @ solve(root.T @ (self._design @ cross.T))

    @cached_property
    def _second(self) -> tuple[Array, Array | None]:
        fits = self.model.fits
        if known := conditional_of(self.model):
            offsets = known.of_rows([(g.codes, g.Z) for g in self.groupings])
        else:
            offsets = fits.sample.effects * np.array([[1.0], [0.0]])
        return expected_derivatives(fits, offsets)[1:]

    @cached_property
    def _design(self) -> Any:
        """(effects, rows)."""
        return effects_design(self.groupings, [g.Z for g in self.groupings])

    @cached_property
    def _system(self) -> tuple[Any, Any, Any]:
        """A root of the effects' prior covariance; a root of the standardised effects' precision;
        and a solver for that precision."""
        from scipy.sparse.linalg import splu

        roots = []
        for grouping, covariance in zip(self.groupings, self.model.point.covariances, strict=True):
            roots.append(sparse.kron(prior_root(covariance[0]), sparse.identity(grouping.n_groups)))
        root = sparse.csr_array(sparse.block_diag(roots))
        seen = (root.T @ self._design).multiply(np.sqrt(self._second[0]))
        rows = sparse.hstack([seen, sparse.identity(root.shape[0])]).tocsr()
        return root, rows, splu((rows @ rows.T).tocsc(), "MMD_AT_PLUS_A", 0.0).solve
