"""Linear regression."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..core.arrays import Array
from ..core.family import Terms
from ..core.sample import Sample
from .measured import MeasuredFamily, least_squares
from .registry import register_family


@register_family()
@dataclass(frozen=True)
class Linear(MeasuredFamily):
    """Normal errors. The ancillary parameter is the log of their maximum-likelihood SD."""

    name, link_name, title = "linear", "identity", "Linear regression"
    n_ancillary, ancillary_names = 1, ("log_sigma",)
    concave, least_squares = False, True

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        precision = np.exp(-2 * ancillary)
        error = sample.y - eta[:, 0]
        d_eta = error * precision
        squared = error * d_eta
        loglik = -0.5 * squared - (ancillary + 0.5 * np.log(2 * np.pi))
        return Terms(loglik, [d_eta, squared - 1], [precision, 2 * d_eta, 2 * squared])

    def mean(self, eta: Array, ancillary: Array, sample: Sample | None = None) -> Array:
        return eta

    def draw(
        self, eta: Array, ancillary: Array, rng: np.random.Generator, sample: Sample | None = None
    ) -> Array:
        return eta[:, 0] + np.exp(ancillary) * rng.standard_normal(eta[:, 0].shape)

    def survival(self, eta: Array, ancillary: Array, value: float) -> Array:
        return special.ndtr((eta - value) / np.exp(ancillary)[:, :, None])

    def quantile(self, eta: Array, ancillary: Array, q: float) -> Array:
        return eta + special.ndtri(q) * np.exp(ancillary)[:, :, None]

    def error_variance(self, ancillary: Array) -> Array:
        return np.exp(2 * ancillary)

    def guess(self, sample: Sample) -> Array:
        return self.start(replace(self.null_sample(sample), offset=None))

    def start(self, sample: Sample) -> Array:
        """Least squares, which is the maximum itself."""
        return np.hstack(least_squares(sample, sample.y, sample.weights))
