"""What families for amounts, counts and durations share."""

from abc import abstractmethod

import numpy as np

from ..core.arrays import Array, total, weigh
from ..core.chain import Chain, Second
from ..core.family import Family
from ..core.information import invert_any, times
from ..core.sample import Sample


class MeasuredFamily(Family):
    """A family whose outcome is a number. The results here are (batch, 1, rows)."""

    @abstractmethod
    def survival(self, eta: Array, ancillary: Array, value: float) -> Array:
        """The probability of an outcome above `value`."""

    @abstractmethod
    def quantile(self, eta: Array, ancillary: Array, q: float) -> Array: ...

    def censored_tails(self, sample: Sample, eta: Array, ancillary: Array) -> Array | None:
        """Where rows can be censored, the chances (2, batch, rows) below and above what is seen."""
        return None


def least_squares(sample: Sample, y: Array, weights: Array | None) -> tuple[Array, Array]:
    """Regress y, less the offset, on the first block: coefficients and the errors' log SD."""
    y = np.broadcast_to(
        y if sample.offset is None else y - sample.offset, (sample.batch, sample.n_rows)
    )
    chain = Chain([sample.design], [1])
    gram = chain.information(Second(weigh(np.ones((len(y), 1, sample.n_rows)), weights)))
    beta = times(invert_any(gram)[0], chain.project(weigh(y, weights)[:, None]))
    error = y - chain.times(beta)[:, 0]
    variance = total(error * error, weights) / (
        sample.n_rows if weights is None else weights.sum(-1)
    )
    return beta, 0.5 * np.log(np.maximum(variance, 1e-300))[:, None]
