"""The likelihood-ratio test of two models, of which one is nested in the other."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..core.coefficients import boundary_p
from ..core.few_clusters import caution
from ..core.hypotheses import rao_scott
from ..core.model import Model
from ..core.restrictions import to_nested
from ..core.thin_cells import THIN, score_p, too_thin
from ..measures.design import has_slopes
from ..measures.multilevel import spreads_p
from ..measures.registry import get_measure
from .bootstrap import with_dependence
from .fitstat import measure_entries
from .nesting import why_not_nested

_ENOUGH_DF = 40  # between groups; with fewer, a ratio for a predictor of groups outgrows its χ²
_UNTESTABLE = {
    "mixture": "a mixture's likelihood ratio has no χ² distribution",
    "bayesian": "a Bayesian fit does not maximise the likelihood",
}


@dataclass(frozen=True)
class LikelihoodRatio:
    """The test of the smaller of two models against the larger, or in `note` why there is none."""

    chi2: float = np.nan
    df: float = np.nan
    p: float = np.nan
    note: str = ""


def likelihood_ratio(a: Model, b: Model) -> LikelihoodRatio:
    """Test two models of the same rows, in either order, if one is nested in the other."""
    if reason := _untestable(a) or _untestable(b):
        return LikelihoodRatio(note=reason)
    small, large = sorted((a, b), key=lambda model: value_of(model, "n_params"))
    if reason := _not_nested(small, large):
        return LikelihoodRatio(note=reason)
    df = value_of(large, "n_params") - value_of(small, "n_params")
    if not df:
        return LikelihoodRatio(note="they are the same model, written in two ways")
    return nested_test(small, large, df)


def nested_test(small: Model, large: Model, df: float) -> LikelihoodRatio:
    """Test a model against one that is known to extend it by `df` parameters."""
    chi2 = max(2 * (value_of(large, "loglik") - value_of(small, "loglik")), 0.0)
    if not (small.variance.trusts_model and large.variance.trusts_model):
        return _rao_scott(small, large, chi2, df)
    at_boundary = _on_boundary(small, large)
    if not at_boundary and (few := _with_few_groups(small, large, chi2, df)):
        return few
    plain = type(large) is Model and has_slopes(large.fits) and has_slopes(small.fits)
    if plain and too_thin(large.fits, df)[0]:
        by_score = float(score_p(large.fits, small.fits, df)[0])
        if not np.isnan(by_score):
            return LikelihoodRatio(chi2, df, by_score, THIN)
    p = spreads_p(chi2, df, at_boundary) if at_boundary else float(special.chdtrc(df, chi2))
    if at_boundary > 1:
        note = (
            "variances of 0 lie on the boundary, so p comes from a binomial mixture of "
            f"χ²({df - at_boundary:g}) to χ²({df:g})"
        )
    elif at_boundary:
        note = (
            "a variance of 0 lies on the boundary, so p comes from an equal mixture of "
            f"χ²({df - 1:g}) and χ²({df:g})"
        )
    else:
        note = ""
    return LikelihoodRatio(chi2, df, p, note)


def _with_few_groups(small: Model, large: Model, chi2: float, df: float) -> LikelihoodRatio | None:
    """Take p from the Wald F where a multilevel model has few groups to test the new terms on."""
    if not hasattr(large, "contrast_df"):
        return None
    added = np.array([label not in small.labels for label in large.labels])
    if large.df[added].min(initial=np.inf) >= _ENOUGH_DF:
        return None
    if added.sum() != df or large.estimates is None or large.vcov is None:
        cure = "write the larger formula as the smaller plus some terms, to get an F test"
        return LikelihoodRatio(note=f"with so few groups the ratio is not χ²; {cure}")
    slopes, covariance = large.estimates[added], large.vcov[np.ix_(added, added)]
    f = float(slopes @ np.linalg.solve(covariance, slopes)) / df
    denominator = large.contrast_df(np.eye(len(added))[added])
    note = (
        "with so few groups the ratio is not χ², so p is that of the Wald test, "
        f"F({df:g}, {denominator:.1f}) = {f:.2f}"
    )
    return LikelihoodRatio(chi2, df, float(special.fdtrc(df, denominator, f)), note)


def _rao_scott(small: Model, large: Model, chi2: float, df: float) -> LikelihoodRatio:
    """The test under the larger model's variance, or the smaller's if only that allows for more."""
    fits = with_dependence(large).fits
    if not (has_slopes(fits) and has_slopes(small.fits)) or _variances(large):
        return LikelihoodRatio(note="the ratio is not χ² here, and its design effects are unknown")
    if fits.variance.trusts_model or (small.fits.design_based and not fits.design_based):
        fits = replace(fits, variance=small.variance)
    restrictions = to_nested(fits, small.fits)
    p = float(rao_scott(fits, restrictions, chi2).p[0]) if restrictions.shape[1] == df else np.nan
    if np.isnan(p):
        return LikelihoodRatio(note=f"the clusters cannot test these {df:g} parameters")
    note = "p is Rao and Scott's, to match the standard errors"
    if _on_boundary(small, large) and df == 1:
        p = p / 2 if boundary_p(chi2, df) < 1 else 1.0
        note += "; it is halved, as a variance of 0 lies on the boundary"
    # An automatic correction is named among the notes of the models' own statistics.
    if fits.variance.small_sample is False and (doubt := caution(fits, restrictions.shape[1])):
        note += f". {doubt.removesuffix('.')}"
    return LikelihoodRatio(chi2, df, p, note)


def value_of(model: Model, measure: str) -> float:
    """One figure of a fit, which a model beyond the core's families may supply itself."""
    return measure_entries(model, get_measure(measure))[0].estimate


def _untestable(model: Model) -> str:
    for kind, why in _UNTESTABLE.items():
        if kind in model.kinds:
            return why
    needs = ["maximum", "likelihood", "parameters"]
    if "multilevel" not in model.kinds:  # which has its columns, though no batch can refit it
        needs.append("design")
    return next((model.lacks[need].text for need in needs if need in model.lacks), "")


def _on_boundary(small: Model, large: Model) -> int:
    """How many variances of the larger model are 0 in the smaller, and correlations among them."""
    added = _variances(large) - _variances(small)
    count = sum(all((groups, (term,)) in added for term in terms) for groups, terms in added)
    return count + 1 if large.family.nests(small.family) == "boundary" else count


def _variances(model: Model) -> set[tuple[str, tuple[str, ...]]]:
    """The variances and correlations of a model's group effects."""
    return set(getattr(model, "variance_terms", ()))


def _not_nested(small: Model, large: Model) -> str:
    reason = why_not_nested(small.family, small.sample, large.family, large.sample)
    if not reason and not _variances(small) <= _variances(large):
        return "the larger model lacks a variance of the smaller, so they are not nested"
    return reason
