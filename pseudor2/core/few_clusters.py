"""When a design has too few clusters for the usual formulas, and what is left to test with.

The rules read the design and the predictors, never the outcome, so choosing by them biases no test.
benchmarks/level_surveys.py simulates both sides of each boundary.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import linalg

from .absorption import is_nested
from .arrays import Array
from .design import Design, Factor
from .fits import Fits
from .leverage import has_few_clusters
from .sample import Sample
from .variance import INDEPENDENT, rescaled

_NEARLY_CONSTANT = 0.9
_MOST_SHARES = 1.5
_SEVERAL = 2.5


class Between(NamedTuple):
    """How much of the predictors' variance lies between clusters.

    Attributes
    ----------
    total : the shares of uncorrelated mixes of the columns, summed. A cluster-level column adds 1.
    marked : whether, beyond chance, one mix is nearly constant in clusters or the shares are large.
    spanned : whether the model has an effect for each cluster, so that its slopes vary within them.
    """

    total: float = 0.0
    marked: bool = False
    spanned: bool = False


_BETWEEN: WeakKeyDictionary[Fits, Between] = WeakKeyDictionary()


def corrects(fits: Fits, n_tested: int = 0) -> bool:
    """Whether a test of so many coefficients, or else a criterion, allows for few clusters."""
    chosen = fits.variance.small_sample
    return needs_correction(fits, n_tested) if chosen is None else chosen


def needs_correction(fits: Fits, n_tested: int) -> bool:
    """Whether the formulas of R's survey package would miss their level, or waste their power."""
    df = fits.variance.df
    # The tested covariance has q (q + 1) / 2 entries, and R's formulas take them all as known.
    wanted = n_tested * (n_tested + 1) * (1 if n_tested <= 3 else 3)
    return wanted > df or (n_tested > 0 and _crowded(fits)) or between_clusters(fits).marked


def caution(fits: Fits, n_tested: int) -> str:
    """A note where a survey's tests leave R's formulas unasked, or keep misleading ones."""
    chosen = fits.variance.small_sample
    if "survey" not in fits.variance.kinds or chosen or not needs_correction(fits, n_tested):
        return ""
    if chosen is None:
        return (
            "The few-cluster correction is in force, so results can differ from R's; "
            "small_sample=False in pr.Survey gives R's."
        )
    return (
        "The clusters are too few here for R's survey tests to hold their level. "
        "Leave small_sample out of pr.Survey to correct them."
    )


def testable(fits: Fits, n_tested: int) -> bool:
    """Whether the design effects of so many coefficients have a known sum.

    More than the degrees of freedom do, unless the predictors could fit the clusters themselves.
    """
    df = fits.variance.df
    return n_tested < df or (corrects(fits, n_tested) and 2 * between_clusters(fits).total <= df)


def denominator_df(fits: Fits) -> float:
    """That of the fits' t and F tests; infinite where they are z and χ²."""
    variance = fits.variance
    if "survey" not in variance.kinds:
        if fits.family.least_squares and np.isinf(variance.df):
            return max(float(fits.nobs[0]) - fits.n_params + fits.family.n_ancillary, 1)
        return variance.df
    if given := variance.survey.df:  # type: ignore[attr-defined]
        return given
    if not corrects(fits, 1):
        return max(variance.df - fits.n_params + fits.n_params_null, 1)
    return _less_leverage(fits)


def coefficient_df(fits: Fits) -> float:
    """That of single coefficients. Under plain clusters it is Stata's, unless that would fail.

    It fails with several cluster-level columns for few clusters. The many levels of a coded or an
    absorbed factor count among those only if a further predictor is cluster-level too.
    """
    df = fits.variance.df
    if "survey" in fits.variance.kinds:
        return denominator_df(fits)
    if fits.n_params < _SEVERAL or not has_few_clusters(fits):
        return df
    design = fits.sample.design
    coded = design.factors or fits.sample.absorbed
    if coded and not _between(Design(design.numbers), fits).marked:
        return df
    between = between_clusters(fits)
    crowded = between.marked and between.total > max(_SEVERAL, df / 10)
    return _less_leverage(fits) if crowded else df


def _less_leverage(fits: Fits) -> float:
    # Each cluster-level column shrinks the errors by about 1 / (2 df), and t's 5% point grows by
    # about 1.2 / df. So these degrees of freedom make up for the leverage at that level.
    between, df = between_clusters(fits), fits.variance.df
    return df if between.spanned else max(round(df / (1 + between.total / 2)), 1)


def between_clusters(fits: Fits) -> Between:
    """That of the block with the most between clusters. A batch goes by its first design."""
    if fits not in _BETWEEN:
        _BETWEEN[fits] = _of_fits(fits)
    return _BETWEEN[fits]


def with_row_noise(weights: Array, sample: Sample, rng: np.random.Generator, times: int) -> Array:
    """Reweight the rows within reweighted clusters (draws, rows).

    A cluster's own effect ignores the cluster's weight, so only this shows how it overfits.
    """
    rows = INDEPENDENT.reweight(sample, len(weights), rng, times)
    return rescaled(weights * rows / np.maximum(sample.row_weights, 1e-300), sample)


def _of_fits(fits: Fits) -> Between:
    if np.isinf(fits.variance.df) or not (fits.sample.absorbed or has_few_clusters(fits)):
        return Between()
    clusters = _clusters(fits)
    if any(is_nested(clusters, factor) for factor in fits.sample.absorbed):
        return Between(clusters.n_columns - 1, marked=True, spanned=True)
    if not has_few_clusters(fits):
        return Between()
    if (whole := fits.with_dummies or fits) is not fits:
        return between_clusters(whole)
    each = zip(*(_between(own, fits) for own in fits.sample.designs), strict=True)
    return Between(*map(max, each))


def _clusters(fits: Fits) -> Factor:
    codes = fits.variance.units(fits.sample)
    assert codes is not None
    return Factor(codes, int(codes.max()) + 1)


def _crowded(fits: Fits) -> bool:
    """Whether subtracting the slopes, as R does, would cost over half the degrees of freedom."""
    return bool(2 * (fits.n_params - fits.n_params_null) > fits.variance.df)


def _between(design: Design, fits: Fits) -> Between:
    clusters, sample = _clusters(fits), fits.sample
    counted = sample.weights is not None and not sample.sampling and len(sample.weights) == 1
    counts = sample.row_weights[None, None] if counted else np.ones((1, 1, design.n_rows))
    n, n_clusters = counts.sum(), clusters.n_columns
    if n <= n_clusters or not design.n_columns:
        return Between(design.n_columns)
    design = Design(design.numbers[:1], design.factors, design.order)
    sizes = np.maximum(np.bincount(clusters.codes, counts[0, 0]), 1e-300)
    sums = design.against(clusters, counts)[0, 0]
    gram, means = design.gram(counts)[0, 0], sums.sum(axis=1) / n
    ridge = 1e-9 * gram.diagonal() + 1e-100  # the constant has no variance
    gram = gram - n * np.outer(means, means) + np.diag(ridge)
    centred = (sums - np.outer(means, sizes)) / np.sqrt(sizes)
    white = linalg.solve_triangular(np.linalg.cholesky(gram), centred, lower=True)
    shares = np.linalg.eigvalsh(white @ white.T if len(white) < n_clusters else white.T @ white)
    chance, count = (n_clusters - 1) / (n - 1), float(shares.sum())
    largest = (shares[-1] - chance) / (1 - chance)
    beyond_chance = (count - chance * (design.n_columns - design.leads_with_constant)) / (
        1 - chance
    )
    marked = bool(largest > _NEARLY_CONSTANT or beyond_chance > _MOST_SHARES)
    return Between(count, marked, count > n_clusters - 1.001)
