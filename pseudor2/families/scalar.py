"""Families with one linear predictor and at most one ancillary parameter."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, bordered, gram, project, total, weigh
from ..core.family import Derivatives, Family
from ..core.sample import Sample


class Terms(NamedTuple):
    """Each row's log-likelihood, gradients (`d_`) and negated second derivatives (`h_`)."""

    loglik: Array
    d_eta: Array
    h_eta: Array
    d_ancillary: Array | None = None
    h_cross: Array | None = None
    h_ancillary: Array | None = None


class ScalarFamily(Family):
    """A family defined by `terms`, where `eta` is (batch, rows) and `ancillary` (batch, 0 or 1)."""

    @abstractmethod
    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms: ...

    def loglik(self, sample: Sample, eta: Array, ancillary: Array) -> Array:
        return self.terms(sample, eta[:, 0], ancillary).loglik

    def residuals(self, sample: Sample, eta: Array, ancillary: Array) -> Array:
        terms = self.terms(sample, eta[:, 0], ancillary)
        return np.stack([d for d in (terms.d_eta, terms.d_ancillary) if d is not None], axis=1)

    def derivatives(self, sample: Sample, params: Array) -> Derivatives:
        weights = sample.weights
        terms = self.terms(sample, self.predictors(sample, params)[:, 0], self.split(params)[1])
        gradient, information = chain(sample, terms.d_eta, terms.h_eta)
        if (
            terms.d_ancillary is not None
            and terms.h_cross is not None
            and terms.h_ancillary is not None
        ):
            gradient = np.column_stack([gradient, total(terms.d_ancillary, weights)])
            information = bordered(
                information,
                project(weigh(terms.h_cross, weights)[:, None], sample.X),
                total(terms.h_ancillary, weights)[:, None, None],
            )
        return Derivatives(total(terms.loglik, weights), gradient, information)


def chain(sample: Sample, d_eta: Array, h_eta: Array) -> tuple[Array, Array]:
    """Carry derivatives in one linear predictor over to its coefficients."""
    gradient = project(weigh(d_eta, sample.weights)[:, None], sample.X)
    information = gram(sample.X, weigh(h_eta, sample.weights)[:, None])
    return gradient[:, 0], information[:, 0]
