"""Do the counts vary as the model says, and are there too many zeros?"""

from dataclasses import replace

import numpy as np

from ..core.arrays import Array
from ..core.fits import Fits
from .form import demand_steady_predictions
from .layout import Layout
from .registry import Advice, Statistic, register_test
from .scoring import Direction, Extension, scorer
from .significance import score_test


def _moment_test(fits: Fits, moment: Array, cross: Array, variance: Array) -> Statistic:
    """Test that a function of each outcome (batch, rows) has a mean of 0."""
    demand_steady_predictions(fits)
    direction = Direction(moment[:, None], cross[:, None], variance[:, None, None])
    ones = np.ones((1, 1, fits.sample.n_rows))
    return score_test(fits, lambda: Extension(direction, ones))


@register_test(
    "dispersion",
    label="dispersion",
    families=["poisson"],
    default=True,
    share=2,
    reference="Dean and Lawless (1989)",
)
def dispersion(fits: Fits, layout: Layout) -> Statistic:
    """Squared errors less the counts, with the part that the fit itself takes up put back."""
    own, y, mu = scorer(fits), fits.y, fits.probabilities[:, 0]
    absorbed = mu**2 * own.chain.spread(own.inverse).among[:, 0]
    moment = ((y - mu) ** 2 - y + absorbed) / (1 + mu)
    found = _moment_test(fits, moment, np.zeros_like(own.scores), 2 * (mu / (1 + mu)) ** 2)
    ratio = fits.mean((y - mu) ** 2 / mu) * fits.nobs / (fits.nobs - fits.n_params)
    meaning = f"The counts vary {ratio[0]:.2f} times as much as the Poisson model allows"
    cure = {"family": "negative_binomial"} if found.details["z"][0] > 0 else {"cov_type": "robust"}
    found = replace(found, matters=fits.variance.trusts_model | (found.details["z"] > 0))
    return found.about("", Advice(meaning, option=cure), ratio=ratio)


@register_test(
    "excess_zeros",
    label="excess zeros",
    families=["count"],
    default=True,
    reference="van den Broek (1995)",
)
def excess_zeros(fits: Fits, layout: Layout) -> Statistic:
    """The zeros that were seen, less those that the model expects."""
    own, zero = scorer(fits), fits.y == 0
    zeros = replace(fits.sample, y=np.zeros_like(fits.y))
    chance = np.exp(fits.family.loglik(zeros, own.eta, own.ancillary))
    cross = chance[:, None] * own.scores_at(0)
    found = _moment_test(fits, zero - chance, cross, chance * (1 - chance))
    seen, expected = (fits.mean(values) * fits.nobs for values in (zero, chance))
    meaning = f"There are {seen[0]:,.0f} zeros where the model expects {expected[0]:,.0f}"
    cure = {"inflation" if seen[0] > expected[0] else "hurdle": "~ 1"}
    words = "let more predictors into the equation for the zeros"
    return found.about(
        "", Advice(meaning, option=cure, words=words), observed=seen, expected=expected
    )
