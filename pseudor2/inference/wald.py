"""The Wald test of a linear hypothesis, in any model that has a covariance."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from ..core import few_clusters, hypotheses
from ..core.arrays import Array, Mask
from ..core.family import CategoricalFamily
from ..core.fits import Fits
from ..core.model import Model
from ..errors import ModelError
from . import rubin
from .linear_hypotheses import DETERMINED, Hypothesis, Tested, on_working, why_infinite

TOO_FEW_UNITS = "there are too few clusters or replicates to test so many coefficients at once"
_RARE = 0.3  # of the share that an outcome would have if all were as common
_AMPLE = 40  # cases of the rarest outcome for each tested coefficient
_AMPLE_DF = 12  # of a survey, for each entry of the tested covariance
_TOLERATED = 1.6  # so that a test at 5% rejects at most 8%
_DECISIVE = 0.001


def require_covariance(model: Model) -> None:
    """Refuse a model that can have no Wald test."""
    if "bayesian" in model.kinds or getattr(model, "run", None) is not None:
        raise ModelError(
            "A Bayesian fit has no p-values. Read its posterior intervals, or fit by maximum "
            "likelihood."
        )
    model.demand("test this model's coefficients", "covariance")
    if model.estimates is None:
        raise ModelError(f"{model.title} has no coefficients to test.")


def wald(model: Model, hypothesis: Hypothesis) -> Tested:
    """χ², or F where the variance has finite degrees of freedom; over imputations, D1."""
    matrix, values = hypothesis
    if not len(matrix):
        return Tested(df=0, note=DETERMINED)
    if reason := why_infinite(model, matrix):
        return Tested(df=len(matrix), note=reason)
    if model.copies:
        return _d1(model, hypothesis)
    if type(model) is Model and model.basis is not None:
        test = wald_of_fits(model.fits, on_working(model, matrix), values, model.working_vcov)
    else:
        gap, covariance = _gap(model, hypothesis), _covariance(model, matrix)
        scale = np.diag(covariance) ** -0.5
        cosines = covariance * np.outer(scale, scale)
        if np.linalg.matrix_rank(cosines, 1e-11, hermitian=True) < len(matrix):
            return Tested(df=len(matrix), note=TOO_FEW_UNITS)
        chi2 = gap * scale @ np.linalg.solve(cosines, gap * scale)
        own: Any = getattr(model, "contrast_df", None)
        test = hypotheses.refer(chi2, len(matrix), own(matrix) if own else model.df)
    return as_tested(test)


def wald_of_fits(
    fits: Fits, restrictions: Array, values: Any = 0.0, covariance: Array | None = None
) -> hypotheses.Test:
    """The Wald test of a batch, with a p that allows for a rare outcome.

    A sandwich covariance then rests on the few cases of that outcome, and its inverse swells a
    joint statistic. So p comes from the model-based statistic, which needs only its design effects.
    """
    test = hypotheses.wald(fits, restrictions, values, covariance)
    if _follows_r(fits, test.df):
        return _confirmed(test, fits, restrictions, values, covariance)
    if not (rare := _has_few_cases(fits, test.df)).any():
        return test
    plain = hypotheses.wald(fits, restrictions, values, fits.covariance)
    chi2 = plain.statistic * np.where(np.isinf(few_clusters.denominator_df(fits)), 1, plain.df)
    p = hypotheses.rao_scott(fits, restrictions, chi2, covariance).p
    return test._replace(p=np.where(rare & np.isfinite(test.p) & np.isfinite(p), p, test.p))


def _has_few_cases(fits: Fits, n_tested: Any) -> Mask:
    """Which fits have a sandwich that rests on too few cases for a joint test."""
    variance, categorical = fits.variance, isinstance(fits.family, CategoricalFamily)
    if variance.trusts_model or not categorical or fits.sample.sets is not None:
        return np.zeros(fits.batch, dtype=bool)
    cases = fits.counts.min(axis=1)
    if fits.sample.sampling:  # large weights make few cases look many
        rows = Fits(fits.family, replace(fits.sample, weights=None)).counts
        cases = np.minimum(cases, rows.min(axis=1))
    uneven = cases < _RARE * fits.nobs / fits.counts.shape[1]
    return uneven & (n_tested > 1) & (cases < _AMPLE * n_tested)


def _follows_r(fits: Fits, n_tested: Any) -> bool:
    """Whether this is a survey whose test starts from the formulas of R's survey package."""
    return "survey" in fits.variance.kinds and not few_clusters.corrects(fits, np.max(n_tested))


def _confirmed(test: hypotheses.Test, fits: Fits, *hypothesis: Any) -> hypotheses.Test:
    """With few clusters or cases, R's p stands only if the corrected p is not much larger."""
    variance: Any = fits.variance
    q = test.df
    doubtful = _has_few_cases(fits, q) | ((q > 1) & (variance.df < _AMPLE_DF * q * (q + 1) / 2))
    if variance.small_sample is False or not doubtful.any():
        return test
    variance = replace(variance, survey=replace(variance.survey, small_sample=True))
    corrected = replace(fits, variance=variance).knowing(
        sampling_covariance=fits.sampling_covariance
    )
    p = wald_of_fits(corrected, *hypothesis).p
    refuted = doubtful & (p > np.maximum(_TOLERATED * test.p, _DECISIVE))
    return test._replace(p=np.where(refuted, p, test.p))


def caution(model: Model, tests: Iterable[Tested]) -> str:
    """A note where a survey's clusters are too few for the usual form of any of these tests."""
    n_tested = int(max((test.df for test in tests if test.df > 0), default=0))
    single = model.copies[0] if model.copies else model
    if type(single) is not Model or not n_tested:
        return ""
    return few_clusters.caution(single.fits, n_tested)


def joint_note(model: Model, tests: Iterable[Tested]) -> str:
    """A note where few cases or clusters have changed the p of any of these joint Wald tests."""
    single = model.copies[0] if model.copies else model
    if type(single) is not Model or single.basis is None:
        return ""
    for test in (own for own in tests if own.df > 1):
        if not _follows_r(single.fits, test.df):
            if _has_few_cases(single.fits, test.df)[0]:
                return "One outcome has few cases, and the p-values of joint tests allow for that."
        elif test.p > 1.001 * special.fdtrc(test.df, test.denominator_df, test.statistic):
            return (
                "A joint test's p-value is corrected for few clusters or cases; "
                "small_sample=False in pr.Survey gives R's."
            )
    return ""


def as_tested(test: hypotheses.Test) -> Tested:
    """The first of a batch of tests."""
    statistic, df, denominator, p = (float(values[0]) for values in test)
    return Tested(statistic, df, denominator, p, note=TOO_FEW_UNITS if np.isnan(p) else "")


def adjusted_for(model: Model, matrix: Array, given: Array) -> Array:
    """The part of some restrictions that is uncorrelated with those `given`.

    Its Wald statistic is that of both together, less that of the `given` alone. A covariance from
    few clusters would inflate that with its own noise, so there the model-based one is used.
    """
    if not len(given) or not len(matrix):
        return matrix
    both, h = np.vstack([given, matrix]), len(given)
    covariance = _covariance(model, both)
    if (
        type(model) is Model
        and model.basis is not None
        and few_clusters.corrects(model.fits, len(both))
    ):
        covariance = both @ model.basis.restore_covariance(model.fits.covariance[0]) @ both.T
    scale = np.sqrt(np.maximum(np.diag(covariance)[:h], 1e-300))
    cosines = covariance[:h, :h] / np.outer(scale, scale)
    slopes = np.linalg.lstsq(cosines, covariance[:h, h:] / scale[:, None], rcond=1e-11)[0]
    return matrix - slopes.T / scale @ given


def _gap(model: Model, hypothesis: Hypothesis) -> Array:
    return hypothesis.matrix @ np.asarray(model.estimates) - hypothesis.values


def _covariance(model: Model, matrix: Array) -> Array:
    return matrix @ np.asarray(model.vcov) @ matrix.T


def _d1(model: Model, hypothesis: Hypothesis) -> Tested:
    matrix = hypothesis.matrix
    each = [wald(copy, hypothesis) for copy in model.copies]
    if failed := [test for test in each if np.isnan(test.p)]:
        return failed[0]
    gaps = np.array([_gap(copy, hypothesis) for copy in model.copies])
    within = np.mean([_covariance(copy, matrix) for copy in model.copies], axis=0)
    complete = float(np.mean([test.denominator_df for test in each]))
    if np.isinf(complete):
        complete = float(np.min(rubin.complete_df(model.copies[0])))
    return Tested(*rubin.d1(gaps, within * _understatement(each), complete))


def _understatement(tests: list[Tested]) -> float:
    """How far the copies' own p-values discount their F, as they do with few clusters."""
    f, q, d, p = np.array([test[:4] for test in tests]).T
    usable = np.isfinite(d) & (p > 1e-250) & (p < 1 - 1e-9)
    if not usable.any():
        return 1.0
    f, q, d, p = f[usable], q[usable], d[usable], p[usable]
    share = special.betaincinv(d / 2, q / 2, p)
    return float(np.mean(f * q * share / (d * (1 - share))))
