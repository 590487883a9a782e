"""Do the counts vary as the model says, and are there too many zeros?"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from ..core.arrays import Array, Indices, group_sums
from ..core.design import Design
from ..core.family import Family
from ..core.fits import Fits
from ..core.variance import Robust, Scaled
from ..families.negative_binomial import NegativeBinomial
from ..families.poisson import Poisson
from ..families.two_part import (
    Hurdle,
    HurdleNegativeBinomial,
    TwoPart,
    ZeroInflated,
    ZeroInflatedNegativeBinomial,
)
from .form import demand_steady_predictions, demand_unbiased
from .layout import Layout
from .registry import Advice, NotTestable, Statistic, register_test
from .scoring import Direction, Extension, row_covariance, scorer
from .significance import score_test

_WIDER: dict[type[Family], Family] = {
    Poisson: NegativeBinomial(),
    ZeroInflated: ZeroInflatedNegativeBinomial(),
    Hurdle: HurdleNegativeBinomial(),
}


def _moment_test(fits: Fits, moment: Array, cross: Array, variance: Array) -> Statistic:
    """Test that a function of each outcome (batch, rows) has a mean of 0."""
    demand_steady_predictions(fits)
    direction = Direction(moment[:, None], cross[:, None], variance[:, None, None])
    ones = np.ones((1, 1, fits.sample.n_rows))
    return score_test(fits, lambda: Extension(direction, ones))


def _refit_as(family: Family, fits: Fits) -> Fits:
    """Fit another distribution to the same rows. A new equation gets an intercept alone."""
    sample = fits.sample
    if len(family.blocks) > len(sample.designs):
        sample = replace(sample, parts=(Design(np.ones((1, 1, sample.n_rows))),))
    return Fits.fit(family, sample, variance=fits.variance)


@register_test(
    "dispersion",
    label="dispersion",
    families=["poisson", "two_part"],
    default=True,
    share=2,
    reference="Dean and Lawless (1989)",
)
def dispersion(fits: Fits, layout: Layout) -> Statistic:
    """Squared errors less the counts, with the part that the fit itself takes up put back.

    Where the zeros have an equation of their own, only the counts above 0 are judged.
    """
    family, y = fits.family, fits.y
    if family.n_ancillary or isinstance(fits.variance, Scaled):
        return Statistic(np.nan, reason="the model estimates its own dispersion")
    own, mu = scorer(fits), np.exp(fits.linear_predictor[:, 0])
    judged, factor, odds = np.full(y.shape, True), np.ones(1), np.zeros(1)
    if isinstance(family, TwoPart):  # the odds are those of a Poisson count of 0
        judged, factor, odds = y > 0, family.factor(own.eta, own.ancillary)[:, 0], 1 / np.expm1(mu)
    absorbed = mu**2 * own.chain.spread(own.inverse).among[:, 0]
    moment = judged * ((y - mu) ** 2 - y + odds * mu**2 + absorbed) / (1 + mu)
    # A few huge counts would swell the guard's variance, and so hide the very fault that they show.
    moment = np.minimum(moment, 4 + 4 * np.log(fits.nobs)[:, None])
    cross = np.zeros_like(own.scores)
    cross[:, 0] = factor * odds * mu**3 / (1 + mu)
    found = _moment_test(fits, moment, cross, factor * (2 - odds * mu**2) * (mu / (1 + mu)) ** 2)

    mean = mu * (1 + odds)
    squares = judged * (y - mean) ** 2 / (mean * (1 + mu - mean))
    fitted = fits.n_params - sum(part.n_columns for part in fits.sample.parts)
    ratio = fits.mean(squares) / (fits.mean(judged) - fitted / fits.nobs)
    which = "counts above 0" if isinstance(family, TwoPart) else "counts"
    meaning = f"The {which} vary {ratio[0]:.2f} times as much as the Poisson model allows"
    more = found.details["z"] > 0
    cure = {"family": "negative_binomial"} if more[0] else {"cov_type": "robust"}
    mend = partial(_refit_as, _WIDER[type(family)]) if more[0] and type(family) in _WIDER else None
    found = replace(found, matters=fits.variance.trusts_model | more, mend=mend)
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
    # A Poisson model of a 0/1 outcome is a way to risk ratios, and makes no claim about the zeros.
    # Nor does a quasi-likelihood, which gives only a mean and a variance.
    claims = (fits.y.max(axis=1) > 1) & (not isinstance(fits.variance, Scaled))
    found = replace(found, matters=claims)
    if type(fits.family) is Poisson and seen[0] > expected[0]:
        found = replace(found, mend=partial(_refit_as, ZeroInflated()))
    cure = {"inflation" if seen[0] > expected[0] else "hurdle": "~ 1"}
    words = "let more predictors into the equation for the zeros"
    return found.about(
        "", Advice(meaning, option=cure, words=words), observed=seen, expected=expected
    )


@register_test("extra_binomial", label="dispersion", families=["binary"], default=True, share=2)
def extra_binomial(fits: Fits, layout: Layout) -> Iterator[Statistic]:
    """The products of the errors of trials that share a row of grouped counts.

    Their sum is skewed if rows or events are few, so it is referred to the χ² that has its first
    three moments.
    """
    codes = _rows_of_trials(fits, layout)
    if codes is None:
        return
    demand_unbiased(fits)
    own, first = scorer(fits), np.unique(codes, return_index=True)[1]
    by_row = partial(group_sums, groups=codes, n_groups=len(first))
    weights, errors = fits.sample.row_weights, (fits.y - fits.probability)[0]
    n, miss, p = by_row(weights), by_row(weights * errors), fits.probability[0, first]
    hat = np.einsum("ijn,jin->n", own.information[0], row_covariance(own.chain, own.inverse)[0])
    leverage, v, pairs = np.minimum(n * hat[first], 1), p * (1 - p), n * (n - 1)
    products = miss**2 - by_row(weights * errors**2) + (n - 1) * v * leverage
    scale, room = 1 / (1 + n * v), len(n) - fits.n_params
    variance = np.sum((1 - leverage) * 2 * pairs * (v * scale) ** 2)
    skew = pairs * v**2 * (4 * (1 - 2 * p) ** 2 + 8 * (n - 2) * v)
    df = 8 * variance**3 / np.sum((1 - leverage) * skew * scale**3) ** 2
    if room < 1 or not variance > 1e-6:
        yield Statistic(np.nan, reason="the model has a parameter for every row of counts")
        return
    z = products @ scale / np.sqrt(variance)
    ratio = np.nansum(miss**2 / (n * v)) / room
    advice = Advice(
        f"The rows' counts vary {ratio:.2f} times as much as independent trials would",
        words="number the rows in a column, and pass it as cluster=; or add what sets them apart",
    )
    yield Statistic(
        z,
        p=special.chdtrc(df, max(df + z * np.sqrt(2 * df), 0)),
        details={"ratio": np.array([ratio]), "residual_df": np.array([room])},
        advice=advice,
        matters=fits.variance.trusts_model
        or type(fits.variance) is Robust,  # it takes trials apart
    )


def _rows_of_trials(fits: Fits, layout: Layout) -> Indices | None:
    """Which of the user's rows each of the sample's is from, if those hold counts of trials."""
    if layout.model is None or fits.batch > 1 or fits.sample.sampling:
        return None
    source = layout.model.source
    if source.n_used == fits.sample.n_rows:
        return None
    codes = np.unique(source.positions, return_inverse=True)[1]
    events = np.bincount(codes, fits.y[0])
    if not ((events > 0) & (events < np.bincount(codes))).any():  # no row has both outcomes
        return None
    if source.repeated:
        raise NotTestable("each row stands for several groups of trials; give each group a row")
    return codes
