"""Wald, likelihood-ratio and score tests of a batch of fits, under any `Variance`.

A hypothesis is a matrix of `restrictions`, (q, k) or (batch, q, k), on the working parameters
`fits.params`. Redundant rows are not counted. A test that cannot be made has a p of NaN.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .arrays import Array
from .few_clusters import between_clusters, corrects, denominator_df, testable
from .fits import Fits
from .information import rows_times
from .leverage import effective_df, has_leverage, unbiased_covariance
from .quadratic_forms import tail_of_ratio
from .variance import UNSEEN, Robust

_REDUNDANT = 1e-11


class Test(NamedTuple):
    """Arrays (batch,). `denominator_df` is infinite for a χ² test."""

    statistic: Array
    df: Array
    denominator_df: Array
    p: Array


def refer(chi2: Any, df: Any, denominator: Any = np.inf) -> Test:
    """Refer a quadratic form to χ², or with a finite denominator its mean square to F."""
    chi2, df, denominator = np.broadcast_arrays(*map(np.atleast_1d, (chi2, df, denominator)))
    some, limit = np.where(df > 0, df, np.nan), np.isinf(denominator)
    p = special.chdtrc(some, chi2)
    if not limit.all():
        p = np.where(limit, p, special.fdtrc(some, np.where(limit, 1, denominator), chi2 / some))
    return Test(np.where(limit, chi2, chi2 / some), df, denominator, p)


def wald(
    fits: Fits, restrictions: Array, values: Any = 0.0, covariance: Array | None = None
) -> Test:
    """Test that restrictions · params = values. The statistic is χ², or F under a design.

    `covariance` replaces the fits' own, as a model's `working_vcov` does. With few clusters a joint
    F is far too often significant. So a corrected p comes from Hotelling's T², with the leverage
    undone and on the effective degrees of freedom. That has little power once the restrictions
    pass half the design's, and then the model-based form is referred as in `rao_scott`.
    """
    tested, gap, df = _gaps(fits, restrictions, values)
    own = fits.sampling_covariance if covariance is None else covariance
    test = refer(_form(gap, tested @ own @ tested.mT, df), df, denominator_df(fits))
    if df.max() < 2 or not corrects(fits, df.max()):
        return test
    if 2 * df.max() > fits.variance.df:
        found = rao_scott(fits, restrictions, np.vecdot(gap, gap), covariance)
        found = found._replace(p=np.where(np.isnan(test.p), np.nan, found.p))
    else:
        chi2 = _form(gap, _effects(fits, tested, covariance, True), df)
        found = _hotelling(chi2, df, fits.variance.df, effective_df(fits, tested))
    return found._replace(statistic=test.statistic)


def model_based_wald(fits: Fits, restrictions: Array) -> Array:
    """The Wald χ² that independent rows would give."""
    gap = _gaps(fits, restrictions, 0.0)[1]
    return np.vecdot(gap, gap)


def rao_scott(fits: Fits, restrictions: Array, chi2: Any, covariance: Array | None = None) -> Test:
    """Test twice the log-likelihood that the fits lose under the restrictions.

    The statistic is `chi2` itself. Unless the variance trusts the model, it is referred to a sum
    of χ² variables weighted by the design effects (Rao and Scott 1984).
    """
    chi2 = np.maximum(np.broadcast_to(chi2, fits.batch), 0.0)
    df = np.broadcast_to(_rank(restrictions), fits.batch)
    if fits.variance.trusts_model:
        return refer(chi2, df)
    return by_effects(fits, restrictions, chi2, df, design_effects(fits, restrictions, covariance))


def by_effects(fits: Fits, restrictions: Array, chi2: Array, df: Any, effects: Array) -> Test:
    """`rao_scott`, for a caller that has the rank and the design effects already."""
    if corrects(fits, np.max(df)):
        tested = _stand_in(fits, restrictions)
        effective = effective_df(fits, restrictions if tested is None else tested)
        between = between_clusters(fits)
        tied = between.marked and not between.spanned
        denominator, p = _satterthwaite(chi2, effects, df, effective, tied)
    else:
        denominator = np.full(len(chi2), denominator_df(fits))
        p = tail_of_ratio(chi2, effects, denominator)
    return Test(chi2, df, denominator, np.where(testable(fits, np.max(df)), p, np.nan))


def score(fits: Fits, restrictions: Array) -> Test:
    """Test restrictions that hold at `fits.params`, where they maximise the likelihood.

    So `fits` is the larger model at the smaller's estimates. The statistic is χ², or Hotelling's F
    under a design.
    """
    tested, _, df = _standardised(fits, restrictions)
    reach = tested @ fits.covariance
    step = (reach @ fits.scores.total(fits.sample.weights)[:, :, None])[:, :, 0]
    if fits.variance.trusts_model:
        return refer(np.vecdot(step, step), df)
    chi2 = _form(step, reach @ fits.variance.of_gradient(fits) @ reach.mT, df)
    if np.isinf(design_df := fits.variance.df):
        return refer(chi2, df, denominator_df(fits))
    return _hotelling(chi2, df, design_df, design_df)


def design_effects(
    fits: Fits, restrictions: Array, covariance: Array | None = None, corrected: bool | None = None
) -> Array:
    """How many times its model-based variance each tested direction has: (batch, q), rising.

    An infinite estimate shows no variance, nor does one that rests on a single cluster. Such a
    direction is given the largest effect (or that of its `_stand_in`), and at least 1. No more
    directions can show variance than the design has degrees of freedom; those hold the others'
    share, so the sum is right.
    Unless `corrected` says, the leverage is undone if it would be in a test of the restrictions.
    """
    tested, _, rank = _standardised(fits, restrictions)
    corrected = corrects(fits, rank.max()) if corrected is None else corrected
    tested = _finite_part(fits, tested)
    effects = _eigenvalues(_effects(fits, tested, covariance, corrected))
    unseen = (effects < UNSEEN) & (corrected | ~fits.finite[:, None])
    unseen &= np.arange(effects.shape[1], 0, -1) <= np.minimum(rank, fits.variance.df)[:, None]
    largest = effects[:, -1:]
    if (others := _stand_in(fits, restrictions)) is not None:
        largest = _eigenvalues(_effects(fits, others, covariance, corrected))[:, -1:]
    return np.sort(np.where(unseen, np.maximum(largest, 1), effects))


def unbiased_effects(fits: Fits, restrictions: Array) -> Array:
    """The `design_effects` of the `whole_covariance`, whatever the variance's tests do."""
    corrected = False if between_clusters(fits).spanned else None
    return design_effects(fits, restrictions, whole_covariance(fits), corrected)


def whole_covariance(fits: Fits) -> Array:
    """All the noise of the estimates, by which a measure of fit is biased.

    The clusters' leverage is undone. The clusters cannot show the noise of their own dummies, so
    in those directions it is taken from the rows.
    """
    covariance = unbiased_covariance(fits)
    if not between_clusters(fits).spanned:
        return covariance
    white = _standardised(fits, np.eye(fits.params.shape[1]))[0]
    effects, axes = np.linalg.eigh(np.nan_to_num(white @ covariance @ white.mT))
    unseen = (axes * (effects < UNSEEN)[:, None]).mT @ white
    part = fits.covariance @ unseen.mT @ unseen
    return covariance + part @ Robust().covariance(fits) @ part.mT


def _finite_part(fits: Fits, tested: Array) -> Array:
    """Project `_standardised` restrictions on those of their mixes that separation leaves finite.

    The others' covariance depends on how the infinite directions were pinned.
    """
    if not fits.separated:
        return tested
    axes, sizes, _ = np.linalg.svd(tested @ fits.known["free_directions"].mT, full_matrices=False)
    moved = axes * (sizes > 1e-4)[:, None]
    return tested - moved @ moved.mT @ tested


def _stand_in(fits: Fits, restrictions: Array) -> Array | None:
    """All of the fit's finite directions, if the restrictions touch an infinite one; else None.

    An infinite direction has no design effect or degrees of freedom of its own. Under clusters or a
    survey it takes theirs.
    """
    if not fits.separated or np.isinf(fits.variance.df):
        return None
    tested = _standardised(fits, restrictions)[0]
    if np.array_equal(tested, _finite_part(fits, tested)):
        return None
    whole = _standardised(fits, np.eye(fits.params.shape[1]))[0]
    axes, sizes, _ = np.linalg.svd(whole @ fits.known["free_directions"].mT)
    finite = axes[..., (sizes[0] > 1e-4).sum() :].mT @ whole
    return finite if finite.size else None


def _hotelling(chi2: Array, df: Array, design_df: float, effective: Any) -> Test:
    """Refer a quadratic form to F, allowing for the noise in the covariance that it inverts."""
    share = np.where(df <= design_df, (design_df - df + 1) / design_df, np.nan)
    return refer(chi2 * share, df, effective * share)


def _satterthwaite(
    chi2: Array, effects: Array, df: Array, effective: Array, tied: bool
) -> tuple[Array, Array]:
    """The denominator and the p-value of an F test of the statistic over its expected value.

    Noise spreads the estimated effects, so their count is freed of a Wishart matrix's spread.
    Their sum is known better than each one. The clusters tie them together, though, most of all
    for cluster-level predictors. So a root of the count holds the level where the count itself
    does not (benchmarks/level_surveys.py).
    """
    with np.errstate(all="ignore"):
        total = effects.sum(axis=1)
        spread = np.vecdot(effects, effects) / total**2
        count = (effective + 1 - 2 * spread) / np.maximum(effective * spread - 1, 1e-9)
        count = np.clip(count, 1, df)
        denominator = count ** (0.5 if tied else 0.75) * effective
        return denominator, special.fdtrc(count, denominator, chi2 / total)


def _rank(restrictions: Array) -> Array:
    if not restrictions.size:
        return np.zeros(1, int)
    lengths = np.linalg.norm(restrictions, axis=-1, keepdims=True)
    rows = (restrictions / np.maximum(lengths, 1e-300)).reshape(-1, *restrictions.shape[-2:])
    return np.linalg.matrix_rank(rows)


def _eigenvalues(effects: Array) -> Array:
    broken = np.asarray(~np.isfinite(effects).all(axis=(1, 2)))
    values = np.linalg.eigvalsh(np.where(broken[:, None, None], 0, effects))
    return np.where(broken[:, None], np.nan, np.maximum(values, 0))


def _standardised(fits: Fits, restrictions: Array) -> tuple[Array, Array, Array]:
    """Restrictions of unit model-based covariance, the matrix that makes them, and their rank."""
    moments = np.nan_to_num(rows_times(restrictions, fits.inverse) @ restrictions.mT)
    lengths = np.sqrt(np.maximum(np.diagonal(moments, axis1=1, axis2=2), 1e-300))
    turn, rank = _whitening(moments / lengths[:, :, None] / lengths[:, None, :])
    turn = turn / lengths[:, None]
    return turn @ restrictions, turn, rank


def _whitening(correlations: Array) -> tuple[Array, Array]:
    """Matrices T for which T C T' is the identity, but for rows of 0; and C's rank."""
    with suppress(np.linalg.LinAlgError):  # far quicker than eigenvectors, given full rank
        root = np.linalg.cholesky(correlations)
        if (np.diagonal(root, axis1=1, axis2=2) > 1e-4).all():
            return np.linalg.inv(root), np.full(len(root), root.shape[1])
    values, vectors = np.linalg.eigh(correlations)
    kept = values > _REDUNDANT
    return (vectors * (kept / np.sqrt(np.where(kept, values, 1)))[:, None, :]).mT, kept.sum(axis=1)


def _gaps(fits: Fits, restrictions: Array, values: Any) -> tuple[Array, Array, Array]:
    """The `_standardised` restrictions, how far the estimates miss each, and their rank."""
    tested, turn, rank = _standardised(fits, restrictions)
    gaps = restrictions @ fits.params[:, :, None] - np.asarray(values)[..., None]
    return tested, (turn @ gaps)[:, :, 0], rank


def _effects(fits: Fits, tested: Array, covariance: Array | None, corrected: bool) -> Array:
    if corrected and has_leverage(fits):
        covariance = unbiased_covariance(fits)
    return tested @ (fits.sampling_covariance if covariance is None else covariance) @ tested.mT


def _form(vectors: Array, covariance: Array, rank: Array) -> Array:
    """v' C⁻ v; NaN where the covariance has less than the rank, as with too few clusters."""
    values, axes = np.linalg.eigh(np.nan_to_num(covariance))
    kept = values > _REDUNDANT * values.max(axis=1, keepdims=True, initial=0)
    parts = (vectors[:, None] @ axes)[:, 0] ** 2 * kept / np.where(kept, values, 1)
    return np.where(kept.sum(axis=1) < rank, np.nan, parts.sum(axis=1))
