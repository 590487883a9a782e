"""What every source of data gives: the built-in model, a user's generator, or a fit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, Indices
from ..core.design import Design
from ..core.family import Family
from ..core.sample import Sample
from ..core.variance import INDEPENDENT, Clustered, Robust, Variance


class Draw(NamedTuple):
    """A batch of data sets, and what is known of the truth. A leading axis of 1 is shared.

    Attributes
    ----------
    y : (batch, rows)
    X : (batch, 1 + regressors, rows)
        A constant, then the regressors that are fitted.
    latent : (batch, equations, rows)
    probabilities : (batch, categories, rows)
        The true ones; for two categories, only the event's.
    population_r2 : (batch, equations)
    cuts : (cuts,)
        Where the latent outcome was cut, from which a fit can be started.
    weights, offset : (batch, rows)
        The weights are sampling weights, with a mean of 1.
    variance
        How the rows depend on each other, which the whole batch shares.
    start : (1, k)
        The true parameters, if they are known.
    own
        Like `X`, the user's own columns, where those of `X` are mixes of them.
    """

    y: np.ndarray
    X: Array
    latent: Array | None = None
    probabilities: Array | None = None
    population_r2: Array | None = None
    cuts: Array | None = None
    weights: Array | None = None
    offset: Array | None = None
    variance: Variance = INDEPENDENT
    start: Array | None = None
    own: Array | None = None

    def sample(self, family: Family) -> Sample:
        design = Design(self.X if family.has_intercept else self.X[:, 1:])
        return Sample(self.y, design, self.weights, self.offset, sampling=self.weights is not None)

    def own_sample(self, family: Family) -> Sample:
        return (self if self.own is None else self._replace(X=self.own)).sample(family)

    def apart(self) -> Iterator["Draw"]:
        """Each data set as a batch of its own."""
        batched = {
            name: part
            for name, part in self._asdict().items()
            if name != "cuts" and isinstance(part, np.ndarray) and len(part) > 1
        }
        for i in range(len(self.y)):
            yield self._replace(**{name: part[i : i + 1] for name, part in batched.items()})  # type: ignore[arg-type]

    def standardised(self) -> "Draw":
        """Centre and scale the regressors, which changes no fit and keeps the solver exact."""
        centred = self.X[:, 1:] - self.X[:, 1:].mean(axis=2, keepdims=True)
        spread = centred.std(axis=2, keepdims=True)
        X = np.hstack([self.X[:, :1], centred / np.where(spread > 0, spread, 1)])
        return self._replace(X=X, own=self.X)


def variance_for(clusters: Indices | None, weights: Array | None) -> Variance:
    """The variance that a user's fit to such rows would have."""
    if clusters is not None:
        return Clustered.of(clusters)
    return INDEPENDENT if weights is None else Robust()


def every_outcome(X: Array, probabilities: Array) -> Draw:
    """A population as one data set: each row (columns, rows) once for every category, weighted
    by that category's probability."""
    p = np.vstack([1 - probabilities, probabilities]) if len(probabilities) == 1 else probabilities
    y = np.repeat(np.arange(len(p), dtype=np.int8), X.shape[1])
    return Draw(y[None], np.tile(X, len(p))[None], weights=p.reshape(1, -1))
