"""Does each predictor have one slope at every cut-point? And the grouped tests of ordinal fit."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from ..core.arrays import Array, Indices, group_sums, weigh
from ..core.chain import Chain, Scores, Second
from ..core.fits import Fits
from ..core.source import Term
from ..families import get_family
from ..families.registry import ENTRIES
from ..inference.calibration import quantile_groups
from .binary import demand_independent_rows, demand_plain_logit
from .form import demand_unbiased
from .layout import Layout, patterns
from .refits import AT_MAXIMUM, added_columns_lr
from .registry import Advice, NotTestable, Statistic, register_test
from .scoring import Extension, scorer, whitening
from .significance import chi_squared, score_test

_MISFIT = Advice("Groups of rows depart from their predictions", words="run pr.check(model)")


def with_omnibus(layout: Layout) -> list[tuple[str, list[Term]]]:
    """The chosen terms together, under an empty name, and then each alone."""
    if not layout.chosen:
        raise NotTestable("the model has no term to test")
    return [("", layout.chosen), *((term.name, [term]) for term in layout.chosen)]


def parallel_advice(terms: list[Term]) -> Advice:
    names = [term.name for term in terms]
    subject = f"The effect of {names[0]} differs" if len(names) == 1 else "The effects differ"
    option = {"nonparallel": f"~ {' + '.join(names)}"}
    meaning = f"{subject} between the cut-points (the lines are not parallel)"
    return Advice(meaning, option=option, words="fit family='multinomial'")


def own_slopes(fits: Fits, layout: Layout, terms: list[Term]) -> Extension:
    """A further slope at each cut-point but the first."""
    if fits.family.n_ancillary < 2:
        raise NotTestable("with two categories there is only one line")
    demand_unbiased(fits)
    own = scorer(fits)
    return Extension(own.coordinates(slice(own.m + 1, None)), layout.centred(*terms))


@register_test(
    "parallel_score",
    label="parallel lines",
    families=[entry.family.name for entry in ENTRIES if getattr(entry.family, "ordered", False)],
    default=True,
    share=4,
    reference="Peterson and Harrell (1990)",
)
def parallel_score(fits: Fits, layout: Layout) -> Iterator[Statistic]:
    for name, terms in with_omnibus(layout):
        found = score_test(fits, partial(own_slopes, fits, layout, terms))
        yield found.about(name, parallel_advice(terms))


@register_test("brant", label="parallel lines", families=["ordinal"], reference="Brant (1990)")
def brant(fits: Fits, layout: Layout) -> Iterator[Statistic]:
    """Fit a logit at each cut-point, and test that the slopes are equal."""
    demand_plain_logit(fits)
    n_cuts = fits.family.n_ancillary
    if n_cuts < 2 or fits.sample.absorbed:
        raise NotTestable("it needs three categories or more, and no absorbed effects")
    slopes, covariance, finite = _separate_logits(fits)
    contrasts = np.eye(n_cuts)[1:] - np.eye(n_cuts)[0]
    to_users = np.eye(fits.sample.n_columns)
    if layout.basis is not None:
        to_users = layout.basis.blocks[0].restore(to_users)
    to_users = np.vstack([to_users, np.zeros(to_users.shape[1])])  # the constant is last
    for name, terms in with_omnibus(layout):
        D = np.kron(contrasts, to_users[:, [j for term in terms for j in term.columns]].T)
        spread = D @ covariance @ D.T
        white = whitening(spread, np.einsum("bii->bi", spread))
        statistic = np.square((slopes @ D.T)[:, None] @ white).sum(axis=(1, 2))
        found = chi_squared(fits, np.where(finite, statistic, np.nan), white.any(axis=1).sum(-1))
        if not finite.all():
            found = replace(found, reason="a cut-point's logit is separated; use 'parallel_score'")
        extension = partial(own_slopes, fits, layout, terms)
        yield replace(found, extension=extension).about(name, parallel_advice(terms))


def _separate_logits(fits: Fits) -> tuple[Array, Array, Array]:
    """Their estimates side by side, the joint covariance, and which fits have them finite."""
    design = fits.sample.design.plus(np.ones((1, 1, fits.sample.n_rows)))
    coefficients, cuts = fits.family.split(fits.params)
    logits = [
        Fits.fit(
            get_family("binary"),
            replace(fits.sample, y=(fits.y > j).view(np.int8), design=design),
            np.column_stack([coefficients[:, 0], -cuts[:, j]]),
        )
        for j in range(cuts.shape[1])
    ]
    chain, p = Chain([design], [len(logits)]), np.stack([f.probability for f in logits], axis=1)
    if fits.variance.trusts_model:
        low, high = np.triu_indices(len(logits))
        meat = chain.gram(Second(weigh(p[:, high] * (1 - p[:, low]), fits.sample.weights)))
    else:
        misses = np.stack([logit.y for logit in logits], axis=1) - p
        meat = fits.variance.of_total(Scores(misses, chain), fits.sample)
    bread, k = np.zeros_like(meat), design.n_columns
    for j, logit in enumerate(logits):
        bread[:, j * k : (j + 1) * k, j * k : (j + 1) * k] = logit.covariance
    finite = np.all([logit.finite for logit in logits], axis=0)
    return np.hstack([logit.params for logit in logits]), bread @ meat @ bread, finite


def _mean_category(fits: Fits) -> Array:
    probabilities = fits.probabilities
    return np.arange(1.0, probabilities.shape[1] + 1) @ probabilities


@register_test(
    "lipsitz",
    label="overall fit",
    families=["ordinal"],
    needs=AT_MAXIMUM,
    reference="Lipsitz, Fitzmaurice and Molenberghs (1996)",
)
def lipsitz(fits: Fits, layout: Layout) -> Statistic:
    """Add indicators for the deciles of the predicted mean category."""
    groups = np.stack(
        [
            quantile_groups(score, fits.sample.select([i]).row_weights, 10)
            for i, score in enumerate(_mean_category(fits))
        ]
    )
    columns = (groups[:, None] == np.arange(1, max(groups.max(), 1) + 1)[:, None]).astype(float)
    return added_columns_lr(fits, columns)[0].about("", _MISFIT)


def _pulkstenis_robinson(fits: Fits, layout: Layout, *, deviance: bool) -> Statistic:
    """Observed against expected counts, in each pattern of the factors split at its median."""
    demand_independent_rows(fits, "lipsitz")
    factors = [t for t in layout.chosen if len(t.factors) == 1 and layout.is_categorical(t)]
    if not factors or all(map(layout.is_categorical, layout.terms)):
        raise NotTestable("it needs both categorical and continuous predictors; use 'lipsitz'")
    design = layout.design.keep([j for term in factors for j in term.columns])
    J, (statistic, df) = fits.probabilities.shape[1], np.empty((2, fits.batch))
    sparse = np.empty(fits.batch, dtype=bool)
    for i, score in enumerate(_mean_category(fits)):
        one = fits.sample.select([i])
        cells = _halves(patterns(design.select([i])), score, one.row_weights)
        observed, expected = (
            group_sums(values * one.row_weights, cells, cells.max() + 1)
            for values in (one.y == np.arange(J)[:, None], fits.probabilities[i])
        )
        if deviance:
            statistic[i] = 2 * special.xlogy(observed, observed / expected).sum()
        else:
            statistic[i] = ((observed - expected) ** 2 / expected).sum()
        df[i] = cells.max() * (J - 1) - len(factors) - 1
        sparse[i] = _too_sparse(expected.ravel(), df[i], deviance=deviance)
    found = chi_squared(fits, statistic, df).about("", _MISFIT)
    if not sparse.any():
        return found
    why = "its cells expect too few cases for χ²; name fewer factors in terms=, or use 'lipsitz'"
    return replace(found, p=np.where(sparse, np.nan, found.p), reason=why)


def _too_sparse(expected: Array, df: float, *, deviance: bool) -> bool:
    """Small cells swell the variance of Pearson's statistic, and shift the deviance's mean."""
    if not deviance:
        return bool(np.sum(1 / expected) > 3 * df)
    small, counts = expected[expected < 15, None], np.arange(1, 50)
    chances = np.exp(counts * np.log(small) - small - special.gammaln(counts + 1))
    shift = np.sum(2 * chances * counts * np.log(counts / small)) - len(small)
    return bool(abs(shift) > 0.4 * np.sqrt(2 * df))


def _halves(codes: Indices, score: Array, weights: Array) -> Indices:
    order = np.argsort(codes, kind="stable")
    cells = 2 * codes
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        cells[rows] += quantile_groups(score[rows], weights[rows], 2)
    return np.unique(cells, return_inverse=True)[1]


for _name, _deviance in ("pulkstenis_robinson", False), ("pulkstenis_robinson_deviance", True):
    register_test(
        _name,
        label="overall fit",
        families=["ordinal"],
        needs=AT_MAXIMUM,
        reference="Pulkstenis and Robinson (2004)",
    )(partial(_pulkstenis_robinson, deviance=_deviance))
