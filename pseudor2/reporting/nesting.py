"""Decide whether one model is a special case of another, and test it."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..core.arrays import Array, row_blocks
from ..core.record import Record
from ..measures.fitstat import measure_entries
from ..measures.registry import get_measure

_IN_SPAN = 1e-6  # the share of a column's length that may lie outside; single precision passes
_SYMMETRIC = ("logit", "probit", "cauchit")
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


def likelihood_ratio(a: Record, b: Record) -> LikelihoodRatio:
    """Test two models of the same rows, in either order, if one is nested in the other."""
    if reason := _untestable(a) or _untestable(b):
        return LikelihoodRatio(note=reason)
    small, large = sorted((a, b), key=lambda record: value_of(record, "n_params"))
    if reason := _not_nested(small, large):
        return LikelihoodRatio(note=reason)
    df = value_of(large, "n_params") - value_of(small, "n_params")
    if not df:
        return LikelihoodRatio(note="they are the same model, written in two ways")
    chi2 = max(2 * (value_of(large, "loglik") - value_of(small, "loglik")), 0.0)
    p, note = float(special.chdtrc(df, chi2)), ""
    at_boundary = sum(not term.startswith("cor") for term in _variances(large) - _variances(small))
    if at_boundary == 1:  # Self and Liang (1987)
        fewer = special.chdtrc(df - 1, chi2) if df > 1 else float(chi2 < 1e-6)
        p = (p + float(fewer)) / 2
        note = (
            "a variance of 0 lies on the boundary, so p comes from an equal mixture of "
            f"χ²({df - 1:g}) and χ²({df:g})"
        )
    elif at_boundary:
        note = "variances of 0 lie on the boundary, so p is an upper bound"
    elif a.cov_type != "classical" or b.cov_type != "classical":
        note = "unlike the robust errors, it assumes independent rows and a correct likelihood"
    return LikelihoodRatio(chi2, df, p, note)


def value_of(record: Record, measure: str) -> float:
    """One figure of a fit, which a model beyond the core's families may supply itself."""
    return measure_entries(record, get_measure(measure))[0].estimate


def _untestable(record: Record) -> str:
    kinds = (_UNTESTABLE.get(kind) for kind in record.kinds)
    needs = ("counted", "maximum", "likelihood", "parameters")
    reasons = [*kinds, *(why for need, why in record.withheld.items() if need in needs)]
    if "multilevel" not in record.kinds:
        reasons.append(record.withheld.get("design"))
    return next(filter(None, reasons), "")


def _variances(record: Record) -> set[str]:
    """The parameters of the extra variation that a model allows for."""
    dispersion = {"alpha"} if record.family.name == "negative_binomial" else set()
    return dispersion | set(getattr(record, "variance_terms", ()))


def _not_nested(small: Record, large: Record) -> str:
    families = small.family.name, large.family.name
    if families[0] != families[1] and families != ("poisson", "negative_binomial"):
        return "models of different families are not nested"
    if small.family.link_name != large.family.link_name:
        return "models with different links are not nested"
    if not _same_direction(small, large):
        return "the models order or contrast the categories differently, so they are not nested"
    if not _variances(small) <= _variances(large):
        return "the larger model lacks a variance of the smaller, so they are not nested"
    basis = _columns(large)
    if not _spans(basis, _columns(small)):
        return "the models are not nested"
    none = np.zeros((1, small.sample.n_rows))
    ours, theirs = (none if r.sample.offset is None else r.sample.offset for r in (small, large))
    gap = ours - theirs
    if gap.any() and not _spans(basis, gap):
        return "models with different offsets are not nested"
    return ""


def _same_direction(a: Record, b: Record) -> bool:
    """Whether the two codings of the outcome give the same set of distributions."""
    y_a, y_b = a.sample.y, b.sample.y
    no_offset = a.sample.offset is None and b.sample.offset is None
    if a.base is not None:
        return no_offset or np.array_equal(
            y_a == a.categories.index(a.base), y_b == b.categories.index(b.base)
        )
    if not a.categories or np.array_equal(y_a, y_b):
        return True
    mirrored = np.array_equal(y_a, len(b.categories) - 1 - y_b)
    return mirrored and no_offset and a.family.link_name in _SYMMETRIC


def _columns(record: Record) -> Array:
    """The well-conditioned design, with the constant that cut-points stand for."""
    X = record.fits.sample.X[0]
    return X if record.family.has_intercept else np.vstack([np.ones(X.shape[1]), X])


def _spans(basis: Array, columns: Array) -> bool:
    """Whether each of `columns` is a combination of `basis`; both are (columns, rows)."""
    gram = basis @ basis.T
    scale = np.sqrt(np.diag(gram))[:, None]
    weights = np.linalg.lstsq(gram / scale / scale.T, basis @ columns.T / scale)[0] / scale
    outside = np.zeros(len(columns))
    for rows in row_blocks(basis.shape[1], len(basis) + 2 * len(columns)):
        residuals = columns[:, rows] - weights.T @ basis[:, rows]
        outside += np.vecdot(residuals, residuals)
    return bool((outside <= _IN_SPAN**2 * np.vecdot(columns, columns)).all())
