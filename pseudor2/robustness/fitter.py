"""What every family's fitter shares: working columns and a fit's status."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from ..core.arrays import CACHE_FLOATS, Array, Indices
from ..core.design import Design
from ..core.family import Family
from ..core.sample import Sample
from ..core.variance import Variance
from .sweep import Factors, Sweep
from .weighting import Weighting


class Status(IntEnum):
    """What became of a specification. A separated one may still have some finite estimates."""

    OK = 0
    COLLINEAR = 1
    SEPARATED = 2
    FAILED = 3


class Fitted(NamedTuple):
    """A batch of specifications. `coef`, `variance` and `vif` are (core + q, batch), or NaN."""

    status: np.ndarray
    loglik: Array
    log_weight: Array
    df: Array
    coef: Array
    variance: Array
    vif: Array

    @classmethod
    def blank(cls, n_columns: int, batch: int, status: Status) -> Self:
        numbers = (np.full(batch, np.nan) for _ in range(3))
        columns = (np.full((n_columns, batch), np.nan) for _ in range(3))
        return cls(np.full(batch, status, dtype=np.int8), *numbers, *columns)

    def put(self, where: Indices | slice, part: "Fitted") -> None:
        for whole, values in zip(self, part, strict=True):
            whole[..., where] = values


@dataclass(frozen=True)
class Method:
    """How the specifications are fitted and weighed."""

    family: Family
    weighting: Weighting
    variance: Variance

    @property
    def revisits_rows(self) -> bool:
        """Whether the standard errors or the weights read the rows of a finished fit."""
        return not self.variance.trusts_model or self.weighting.needs_rows

    @property
    def needs_rows(self) -> bool:
        """False where cross-products are all that a fit needs, which is far quicker."""
        return not self.family.least_squares or self.revisits_rows


class Fitter(ABC):
    """Fits any set of pool columns beside the core, on one sample.

    A specification's *working* columns are the constant (if the family has one), the core's
    directions and its own. They are orthonormal, so no fit suffers from the data's conditioning.
    """

    def __init__(self, method: Method, sample: Sample, sweep: Sweep) -> None:
        self.method, self.family, self.sweep = method, method.family, sweep
        self.nobs = float(sample.size[0])
        self.n_constant = int(self.family.has_intercept)
        self.n_shared = self.n_constant + len(sweep.core)
        self.variance, units = method.variance, method.variance.units(sample)
        if units is not None:  # a cluster's rows become neighbours, which are quick to sum
            order = np.argsort(units, kind="stable")
            sample, self.variance = sample.rows(order), self.variance.rows(order)
        self.sample = Sample(np.empty((1, 0)), Design.constant(0), sampling=sample.sampling)
        if method.needs_rows:
            core, swept = sweep.directions(sample)
            X = np.concatenate([np.ones((self.n_constant, sample.n_rows)), core, swept[:-1]])
            self.sample = replace(sample, design=Design(np.ascontiguousarray(X)[None]))

    @abstractmethod
    def fit(self, columns: Indices) -> Fitted:
        """Fit the specifications that hold these pool columns (q, batch)."""

    def batches(self, factors: Factors, members: Indices) -> Iterator[tuple[Indices, Sample]]:
        """Walk some of the specifications, a few at a time, with their working columns."""
        X, shared = self.sample.design.numbers[0], self.n_shared
        shape = (shared + len(factors.columns), self.sample.n_rows)
        step = max(4 * CACHE_FLOATS // (shape[0] * shape[1]), 1)
        working = np.empty((min(step, len(members)), *shape))
        working[:, :shared] = X[:shared]
        for start in range(0, len(members), step):
            some = members[start : start + step]
            turn = np.ascontiguousarray(factors.inverse[..., some].T)
            np.matmul(
                turn, X[shared + factors.columns[:, some].T], out=working[: len(some), shared:]
            )
            yield some, replace(self.sample, design=Design(working[: len(some)]))

    def restoring(self, factors: Factors, some: Indices) -> Array:
        """From working parameters to the user's slopes: (some, core + q, parameters)."""
        n_slopes, q, _ = factors.loadings.shape
        matrix = np.zeros((len(some), n_slopes, self.family.n_params(self.n_shared + q)))
        matrix[:, : n_slopes - q, self.n_constant : self.n_shared] = self.sweep.core
        matrix[:, :, self.n_shared : self.n_shared + q] = factors.loadings.transpose(2, 0, 1)[some]
        return matrix
