"""The likelihood-ratio test of two models, of which one is nested in the other."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..core.model import Model
from ..measures.registry import get_measure
from .fitstat import measure_entries
from .nesting import boundary_p, why_not_nested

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
    at_boundary = sum(not term.startswith("cor") for term in _variances(large) - _variances(small))
    if at_boundary == 1:
        note = (
            "a variance of 0 lies on the boundary, so p comes from an equal mixture of "
            f"χ²({df - 1:g}) and χ²({df:g})"
        )
        return LikelihoodRatio(chi2, df, boundary_p(chi2, df), note)
    if at_boundary:
        note = "variances of 0 lie on the boundary, so p is an upper bound"
        return LikelihoodRatio(chi2, df, boundary_p(chi2, df), note)
    note = ""
    if small.cov_type != "classical" or large.cov_type != "classical":
        note = "unlike the robust errors, it assumes independent rows and a correct likelihood"
    return LikelihoodRatio(chi2, df, float(special.chdtrc(df, chi2)), note)


def value_of(record: Model, measure: str) -> float:
    """One figure of a fit, which a model beyond the core's families may supply itself."""
    return measure_entries(record, get_measure(measure))[0].estimate


def _untestable(record: Model) -> str:
    kinds = (_UNTESTABLE.get(kind) for kind in record.kinds)
    needs = ("counted", "maximum", "likelihood", "parameters")
    reasons = [*kinds, *(why for need, why in record.lacks.items() if need in needs)]
    if "multilevel" not in record.kinds:
        reasons.append(record.lacks.get("design"))
    return next(filter(None, reasons), "")


def _variances(record: Model) -> set[str]:
    """The parameters of the extra variation that a model allows for."""
    dispersion = {"alpha"} if record.family.name == "negative_binomial" else set()
    return dispersion | set(getattr(record, "variance_terms", ()))


def _not_nested(small: Model, large: Model) -> str:
    reason = why_not_nested(small.family, small.sample, large.family, large.sample)
    if not reason and not _variances(small) <= _variances(large):
        return "the larger model lacks a variance of the smaller, so they are not nested"
    return reason
