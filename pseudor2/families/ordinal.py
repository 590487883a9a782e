"""The ordinal family: P(y <= j) = cdf(cut_j - eta). Its ancillary are the cut-points themselves."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, bordered, project, total, weigh
from ..core.family import CategoricalFamily, Derivatives
from ..core.links import Link
from ..core.sample import Sample
from .scalar import chain

_FAR = 1e100  # stands for infinity, but keeps products finite


@dataclass(frozen=True)
class Ordinal(CategoricalFamily):
    link: Link
    n_categories: int
    name = "ordinal"
    has_intercept = False

    @property
    def n_ancillary(self) -> int:
        return self.n_categories - 1

    def loglik(self, sample: Sample, eta: Array, ancillary: Array) -> Array:
        return self._terms(sample, eta, ancillary)[0]

    def residuals(self, sample: Sample, eta: Array, ancillary: Array) -> Array:
        _, at_low, at_high, _, _ = self._terms(sample, eta, ancillary)
        member = self.indicators(sample.y)
        cuts = member[:, :-1] * at_high[:, None] - member[:, 1:] * at_low[:, None]
        return np.concatenate([(at_low - at_high)[:, None], cuts], axis=1)

    def derivatives(self, sample: Sample, params: Array) -> Derivatives:
        eta, cuts = self.predictors(sample, params), self.split(params)[1]
        loglik, at_low, at_high, slope_low, slope_high = self._terms(sample, eta, cuts)
        d_eta = at_low - at_high
        # Negated second derivatives between eta and a row's two cut-points, and between those.
        with_low = -at_low * (d_eta + slope_low)
        with_high = at_high * (d_eta + slope_high)
        between = -at_low * at_high
        gradient, information = chain(sample, d_eta, -(with_low + with_high))

        member = weigh(self.indicators(sample.y).astype(float), sample.weights)
        low, high, low_eta, high_eta, both = project(
            np.stack([at_low, at_high, with_low, with_high, between], axis=1), member
        ).transpose(1, 0, 2)
        border = member[:, :-1] * with_high[:, None] + member[:, 1:] * with_low[:, None]
        j = np.arange(self.n_ancillary)
        among = np.zeros((len(loglik), self.n_ancillary, self.n_ancillary))
        among[:, j, j] = -(high_eta + both)[:, :-1] - (low_eta + both)[:, 1:]
        among[:, j[1:], j[:-1]] = among[:, j[:-1], j[1:]] = both[:, 1:-1]
        ordered = (np.diff(cuts, axis=1) > 0).all(axis=1)
        return Derivatives(
            np.where(ordered, total(loglik, sample.weights), -np.inf),
            np.concatenate([gradient, high[:, :-1] - low[:, 1:]], axis=1),
            bordered(information, project(border, sample.X), among),
        )

    def mean(self, eta: Array, ancillary: Array) -> Array:
        below = self.link.cdf(ancillary[:, :, None] - eta)
        probabilities = np.empty((len(below), self.n_categories, below.shape[-1]))
        probabilities[:, 0] = below[:, 0]
        np.subtract(below[:, 1:], below[:, :-1], out=probabilities[:, 1:-1])
        np.subtract(1, below[:, -1], out=probabilities[:, -1])
        return probabilities

    def guess(self, sample: Sample) -> Array:
        return self.link.ppf(self.shares(sample).cumsum(axis=1)[:, :-1])

    def _terms(self, sample: Sample, eta: Array, cuts: Array) -> tuple[Array, ...]:
        """Log-probability, then density over probability and `slope` at each row's two edges."""
        edges = np.empty((len(cuts), self.n_categories + 1))
        edges[:, 0], edges[:, 1:-1], edges[:, -1] = -_FAR, cuts, _FAR
        place = sample.y + np.arange(0, edges.size, edges.shape[1])[:, None]
        low = edges.ravel().take(place) - eta[:, 0]
        high = edges.ravel()[1:].take(place) - eta[:, 0]
        cdf_low, at_low, slope_low = self.link.curves(low)
        cdf_high, at_high, slope_high = self.link.curves(high)
        probability = cdf_high - cdf_low
        small = np.nonzero(probability < 1e-5) if probability.min() < 1e-5 else None
        if small is not None:
            probability[small] = 1.0
        loglik = np.log(probability)
        at_low /= probability
        at_high /= probability
        if small is not None:  # the difference has lost its digits: redo these rows in logs
            loglik[small] = self.link.log_between(low[small], high[small])
            at_low[small] = np.exp(self.link.log_pdf(low[small]) - loglik[small])
            at_high[small] = np.exp(self.link.log_pdf(high[small]) - loglik[small])
        return loglik, at_low, at_high, slope_low, slope_high
