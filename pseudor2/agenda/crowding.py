"""How crowded an interval is with cutpoints, beside what the model's prior expects.

The prior spreads cutpoints smoothly, which is just what a theory of agenda control denies. A
false discovery rate averaged over that prior fails where cutpoints crowd into the interval or
shun it. So the share inside is learnt from the votes, and each list is judged at a share that
is unfavourable to it.
"""

import numpy as np
from scipy import special

from ..core.arrays import Array
from .sampler import Draws

_SHARES = np.sin(np.linspace(0, np.pi / 2, 801)[1::2]) ** 2  # quantiles of Jeffreys' prior
_TAIL = 0.05
# The chance given beforehand to the prior's own share. The theory says that fewer are inside.
_TRUST_FOR_INSIDE, _TRUST_FOR_OUTSIDE = 0.2, 0.7


class Crowding:
    """The posterior of the share inside, if the prior keeps its shape within and without.

    `probability` is each vote's share of `n_draws` that fall inside, and `expected` the prior's.
    """

    def __init__(self, probability: Array, n_draws: int, expected: float) -> None:
        self.probability, self.expected = probability, expected
        self.shares = np.append(_SHARES, [expected, 0])
        # Draws cannot show that anything is certain, so each side gets up to half a draw more.
        more_inside, more_outside = np.minimum([expected, 1 - expected], 0.5) / n_draws
        odds = (probability + more_inside) / (1 - probability + more_outside)
        self.bayes_factors = odds * (1 - expected) / expected
        values, repeats = np.unique(self.bayes_factors, return_counts=True)
        log_likelihood = np.log1p(np.outer(self.shares, values - 1)) @ repeats
        self.likelihood = np.exp(log_likelihood - log_likelihood.max())

    def share(self, quantile: float, trust: float = 0, empty: float = 0) -> float:
        """A posterior quantile. Beforehand, the prior's share has chance `trust`, and 0 `empty`."""
        spread = np.full(len(_SHARES), (1 - trust - empty) / len(_SHARES))
        prior = np.append(spread, [trust, empty])
        weights = prior * self.likelihood
        return float(np.quantile(self.shares, quantile, weights=weights, method="inverted_cdf"))

    def probability_limits(self) -> tuple[Array, Array]:
        """Each vote's probability at a low share and at a high one, where they pass the prior's."""
        low, high = self.share(_TAIL, _TRUST_FOR_INSIDE), self.share(1 - _TAIL, _TRUST_FOR_OUTSIDE)
        p = self.probability
        return (
            np.minimum(p, self._probability_at(low)) if low < self.expected else p,
            np.maximum(p, self._probability_at(high)) if high > self.expected else p,
        )

    def _probability_at(self, share: float) -> Array:
        return share * self.bayes_factors / (share * self.bayes_factors + 1 - share)


def expected_share(draws: Draws, ends: Array, prior_sd: float) -> float:
    """The prior's share of cutpoints inside, among roll calls that are not unanimous.

    `ends` is (2, chain, draw, 1), in order. On the prior's own scale a roll call's pair has a
    uniform angle, whose tangent is the cutpoint, and a length with Rayleigh's distribution.
    Unanimity is judged at the mean ideal points, which is right to about 1% of the share.
    """
    edges = np.linspace(-np.pi / 2, np.pi / 2, 257)
    angles = (edges[1:] + edges[:-1])[:, None] / 2
    x = ((draws.x - draws.origin) / draws.unit).mean(axis=(0, 1))
    divided = np.zeros(len(angles))
    for length in prior_sd * np.sqrt(-2 * np.log(np.arange(0.5, 8) / 8)):
        yea = special.ndtr(length * (np.cos(angles) * x - np.sin(angles)))
        divided += 1 - yea.prod(axis=1) - (1 - yea).prod(axis=1)
    below = np.append(0, divided.cumsum() / divided.sum())
    low, high = np.interp(np.arctan((ends - draws.origin) / draws.unit), edges, below)
    return float(np.clip((high - low).mean(), _SHARES[0], _SHARES[-1]))
