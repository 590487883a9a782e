"""The design as both estimators work on it: rows sorted by group, columns well conditioned."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..core.arrays import Array, Indices
from ..core.basis import Basis
from ..core.sample import Sample
from ..families import Family
from .design import Design


@dataclass(frozen=True, eq=False)
class Layout:
    """Working columns X (p, rows) and Z (q, rows), and the way back to the user's.

    Attributes
    ----------
    codes : each row's group, in rising order. A pooled model is one group with q = 0.
    columns, fixed_map : the user's coefficients `columns` are ``fixed_map @ beta``.
    varying_map : the user's group effects are ``varying_map @ u``.
    """

    family: Family
    y: np.ndarray
    X: Array
    Z: Array
    offset: Array | None
    codes: Indices
    columns: Indices
    fixed_map: Array
    varying_map: Array

    @classmethod
    def of(cls, design: Design) -> Self:
        """Arrange a design. The dummies of a large factor become groups, which is far quicker."""
        n, family, dummies = len(design.y), design.problem.family, design.dummies
        codes, Z, varying_map = np.zeros(n, dtype=np.intp), np.empty((0, n)), np.eye(0)
        if design.grouping is not None:
            codes, Z = design.grouping.codes, design.grouping.Z
            R = np.linalg.qr(Z.T, mode="r") / np.sqrt(n)
            varying_map = design.unit * np.linalg.inv(R * np.sign(np.diag(R))[:, None])
            Z = varying_map.T @ Z
        elif len(dummies):
            Z, varying_map = np.zeros((1, n)), np.eye(1)  # the base level's rows keep a zero
            for code, j in enumerate(dummies):
                rows = np.flatnonzero(design.X[j])
                codes[rows], Z[0, rows] = code, 1.0
        order = np.argsort(codes, kind="stable")
        columns = np.setdiff1d(design.basis.kept, dummies)
        X = design.X[np.ix_(columns, order)]
        fixed_map = Basis.of(family, X).forward if len(X) else None
        if fixed_map is None:
            fixed_map = np.diag(np.sqrt(n / np.vecdot(X, X)))
        offset = design.problem.sample.offset
        return cls(
            family,
            design.y[order],
            fixed_map.T @ X,
            np.ascontiguousarray(Z[:, order]),
            None if offset is None else offset[0, order],
            codes[order],
            columns,
            fixed_map,
            varying_map,
        )

    @cached_property
    def sample(self) -> Sample:
        return Sample(
            self.y[None], self.X[None], offset=None if self.offset is None else self.offset[None]
        )

    @cached_property
    def starts(self) -> Indices:
        """The first row of each group."""
        return np.flatnonzero(np.diff(self.codes, prepend=-1))

    @cached_property
    def sizes(self) -> Indices:
        return np.diff(self.starts, append=len(self.codes))

    @property
    def n_groups(self) -> int:
        return len(self.starts)

    @cached_property
    def _ones(self) -> list[bool]:
        return [bool(np.abs(z - 1).max() < 1e-13) for z in self.Z]

    def total(self, values: Array) -> Array:
        """Sum values (..., rows) within groups."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def spread(self, values: Array) -> Array:
        """Give each row its group's values (..., groups)."""
        return values.repeat(self.sizes, axis=-1)

    def fixed(self, beta: Array) -> Array:
        """The fixed part, offset included, for coefficients (..., p)."""
        eta = beta @ self.X
        return eta if self.offset is None else eta + self.offset

    def predictor(self, beta: Array, effects: Array) -> Array:
        """The linear predictor for coefficients (..., p) and effects (q, ..., groups)."""
        eta = self.fixed(beta)
        for z, ones, effect in zip(self.Z, self._ones, effects, strict=True):
            eta += self.spread(effect) if ones else self.spread(effect) * z
        return eta
