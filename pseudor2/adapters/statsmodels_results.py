"""Fitted statsmodels results. Only arrays and estimates are read; every statistic is recomputed."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from ..core.arrays import Array
from ..core.model import Model
from ..core.problem import Problem, binary_rows
from ..core.reasons import Reason
from ..core.variance import INDEPENDENT, Robust, Scaled, TwoWay, Variance
from ..core.weights import check_weights
from ..errors import DataError, ModelError, warn
from ..families import get_family
from ..models.estimation import Foreign, as_given, maximum_likelihood, penalised
from . import statsmodels_labels as labels
from . import statsmodels_limited, statsmodels_measured
from .registry import register_adapter
from .slips import check_ordinal
from .statsmodels_labels import Reading, base_problem, declared_type

_GLM_LINKS = {
    "Logit": "logit",
    "Probit": "probit",
    "CLogLog": "cloglog",
    "LogLog": "loglog",
    "Cauchy": "cauchit",
    "Log": "log",
}
_GLM_LINKS |= {name.lower(): link for name, link in _GLM_LINKS.items()}
_DISTRIBUTIONS = {
    "logistic": "logit",
    "norm": "probit",
    "gumbel_l": "cloglog",
    "gumbel_r": "loglog",
    "cauchy": "cauchit",
}
_REFUSED = {
    "NominalGEE": "use pr.fit(..., family='multinomial', cluster=...)",
    "OrdinalGEE": "use pr.fit(..., family='ordinal', cluster=...)",
    "GLMGam": "its smooth terms are penalised. Use pr.fitstat_from_predictions",
    "BinomialBayesMixedGLM": "it keeps no likelihood. Use pr.fit_multilevel",
}
_NO_LIKELIHOOD = Reason("gee", "estimating equations maximise no likelihood")


@register_adapter("statsmodels.base.model.Model")
@register_adapter("statsmodels.base.model.Results")
@register_adapter("statsmodels.base.wrapper.ResultsWrapper")
@register_adapter("statsmodels.genmod.bayes_mixed_glm.BayesMixedGLMResults")
def adapt(result: Any, weight_type: str | None = None) -> Any:
    result = getattr(result, "_results", result)  # plain arrays, not their pandas wrappers
    if type(result).__name__ == "MixedLMResults":
        return result  # which has an adapter of its own
    if not hasattr(result, "params") or not hasattr(result, "model"):
        raise ModelError(
            f"This {type(result).__name__} is not fitted. Call .fit() and pass what it returns."
        )
    model = result.model
    kind = type(model).__name__
    read = _reader(model)
    if model.endog is None:
        raise DataError(
            "The result's data were removed (remove_data), and the measures need each row. "
            "Fit it again, or save it with remove_data=False."
        )
    problem, params, jacobian = read(result, weight_type)
    problem = replace(problem, source=labels.with_weights_named(problem.source, model))
    if kind == "GEE":
        return _gee(result, problem, params, jacobian, weight_type)
    problem = replace(problem, notes=(*problem.notes, *_ignored(model, kind)))
    if (
        "Regularized" in type(result).__name__
        or type(result).__name__.startswith("L1")
        or getattr(result, "regularized", False)
    ):
        name = f"{problem.family.title} (penalised)"
        return as_given(problem, params, penalised("fit_regularized"), name=name)

    covariance = _covariance(result)
    if covariance is not None and jacobian is not None:
        covariance = jacobian @ covariance @ jacobian.T
    variance = _variance(result, problem)
    problem = problem if variance.trusts_model else replace(problem, variance=variance)
    if hasattr(result, "constraints"):
        reason = Reason("constrained", "the fit is constrained, so it cannot be refitted here")
        return as_given(
            problem,
            params,
            {"design": reason, **_null_outside(result, problem)},
            ("The fit is constrained; its parameters are counted net of the constraints.",),
            n_params=len(params) - result.k_constr,
            reported=covariance,
            name=f"{problem.family.title} (constrained)",
        )
    # The classical covariance is right only for the weights' meaning that statsmodels assumed.
    precisions = problem.family.least_squares and weight_type is None
    unassumed = "frequency" if kind == "WLS" else "sampling"
    if variance.trusts_model and not precisions and problem.weight_type in ("sampling", unassumed):
        covariance = None
    elif variance.trusts_model:
        problem = replace(problem, variance=variance)
    elif np.any(getattr(model, "freq_weights", 1) != 1) and not isinstance(variance, Scaled):
        covariance = None  # its sandwich counts them as rows
    if kind == "ZeroInflatedPoisson":  # its Hessian leaves out the terms between the two parts
        covariance = None
    advice = (
        "Refit with method='bfgs' and a higher maxiter"
        if kind == "OrderedModel"
        else "Refit with a higher maxiter"
    )
    foreign = Foreign(params, covariance, advice, lambda: _noted_loglik(result, problem))
    return maximum_likelihood(problem, foreign)


def _gee(
    result: Any, problem: Problem, params: Array, jacobian: Array | None, weight_type: str | None
) -> Model:
    """The estimates as they are, with the measures that their predictions allow."""
    model, covariance = result.model, _covariance(result)
    if model.weights is not None:
        weights = np.asarray(model.weights, dtype=float)
        if problem.sample.weights is not None:
            raise ModelError("A GEE with both trials and weights is not supported.")
        problem = problem.weighted(weights, weight_type or "sampling")
    variance = labels.clusters(problem.source, model, np.asarray(model.groups))
    lacks = dict.fromkeys(("likelihood", "maximum", "design", "counted"), _NO_LIKELIHOOD)
    lacks |= dict.fromkeys(("loglik", "loglik_null", "deviance"), _NO_LIKELIHOOD)
    if problem.family.least_squares:  # R² needs only the predictions
        del lacks["likelihood"]
    if covariance is None:
        lacks["covariance"] = Reason("gee", "the fit has no covariance")
    elif jacobian is not None:
        covariance = jacobian @ covariance @ jacobian.T
    name = f"{problem.family.title} (GEE, {type(model.cov_struct).__name__.lower()})"
    problem = replace(problem, variance=variance, notes=())
    return as_given(problem, params, lacks, reported=covariance, name=name)


def _binary(result: Any, weight_type: str | None) -> Reading:
    model = result.model
    y = np.asarray(model.endog, dtype=float)
    problem = base_problem(
        model, get_family("binary", type(model).__name__.lower()), y, **labels.binary(model)
    )
    return binary_rows(problem, y, None, weight_type), np.array(result.params, dtype=float), None


def _glm(result: Any, weight_type: str | None) -> Reading:
    model = result.model
    family, link = type(model.family).__name__, type(model.family.link).__name__
    if family != "Binomial" or link not in _GLM_LINKS:
        raise ModelError(
            f"A {family} GLM with the {link} link is not supported. Binomial ones are, with the "
            "logit, probit, cloglog, loglog, cauchy and log links."
        )
    y = np.asarray(model.endog, dtype=float)
    problem = base_problem(model, get_family("binary", _GLM_LINKS[link]), y, **labels.binary(model))
    parts = [
        np.broadcast_to(getattr(model, name, 1.0), len(y))
        for name in ("n_trials", "freq_weights", "var_weights")
    ]
    weights = None
    if given := [part for part in parts if (part != 1).any()]:
        for part in given[1:]:  # the first holds the trials
            problem = problem.repeating(part)
        weights = np.prod([check_weights(part, len(y)) for part in parts], axis=0)
        y = np.where(weights > 0, y, 0.0)  # a cell with no trials has no proportion
        if (
            weight_type is None
            and (parts[2] != 1).any()
            and np.isin(y, (0, 1)).all()
            and (parts[0] == 1).all()
        ):
            weight_type = "sampling"
        weight_type = weight_type or declared_type(weights)
    if getattr(result, "scale", 1.0) != 1.0:
        note = (
            f"The fit is quasi-binomial (scale {result.scale:.3g}). Its standard errors and tests "
            "allow for that; the likelihood and the information criteria are the binomial's."
        )
        problem = replace(problem, notes=(note,))
    return binary_rows(problem, y, weights, weight_type), np.array(result.params, dtype=float), None


def _ordinal(result: Any, weight_type: str | None) -> Reading:
    model = result.model
    law = getattr(model.distr, "name", None)
    if law not in _DISTRIBUTIONS:
        raise ModelError(
            f"OrderedModel with the distribution {law or model.distr!r} is not supported. "
            f"Use one of {', '.join(_DISTRIBUTIONS)} from scipy.stats."
        )
    categories = labels.ordinal(model)
    family = get_family("ordinal", _DISTRIBUTIONS[law], len(categories))
    problem = base_problem(
        model, family, np.asarray(model.endog).astype(np.int16), categories=categories
    )
    check_ordinal(categories, problem.sample.y[0])
    # statsmodels keeps the first cut-point, then the logarithms of the gaps.
    params, first = np.array(result.params, dtype=float), problem.sample.n_columns
    with np.errstate(all="ignore"):
        gaps = np.exp(params[first + 1 :])
        params[first:] = np.cumsum([params[first], *gaps])
    jacobian = np.eye(len(params))
    jacobian[first:, first:] = np.tril(np.tile([1.0, *gaps], (family.n_ancillary, 1)))
    return problem, params, jacobian


def _multinomial(result: Any, weight_type: str | None) -> Reading:
    model = result.model
    dummies = np.asarray(model.wendog, dtype=float)
    sums = dummies @ np.ones(dummies.shape[1])
    if (sums == 0).any():
        raise DataError(
            f"The outcome is missing in {(sums == 0).sum():,} rows, which MNLogit has kept, so its "
            "estimates are wrong. Drop those rows and fit again."
        )
    codes = dummies @ np.arange(dummies.shape[1], dtype=float)
    if (sums != 1).any() or np.count_nonzero(dummies) != len(sums):
        raise DataError("MNLogit's outcome must be one category a row, not counts or shares.")
    outcome, categories = labels.multinomial(model)
    family = get_family("multinomial", None, len(categories))
    problem = base_problem(
        model, family, codes.astype(np.int16), outcome=outcome, categories=categories
    )
    return problem, np.array(result.params, dtype=float).ravel(order="F"), None


READERS: dict[str, Callable[[Any, str | None], Reading]] = {
    "Logit": _binary,
    "Probit": _binary,
    "GLM": _glm,
    "OrderedModel": _ordinal,
    "MNLogit": _multinomial,
}


def _reader(model: Any) -> Callable[[Any, str | None], Reading]:
    """Go by the exact class, since GEE, GLMGam and others inherit from supported ones."""
    kind = "GLM" if type(model).__name__ == "GEE" else type(model).__name__
    if kind in READERS and (kind != "GLM" or type(model.family).__name__ == "Binomial"):
        return READERS[kind]
    if kind in _REFUSED:
        raise ModelError(f"statsmodels' {kind} is not supported: {_REFUSED[kind]}.")
    others = statsmodels_measured.READERS | statsmodels_limited.READERS
    if kind not in others:
        raise ModelError(
            f"statsmodels' {kind} is not supported. These are: {', '.join(READERS | others)}, GEE "
            "and MixedLM. For any other, give pr.fitstat_from_summary its log-likelihoods."
        )
    return others[kind]


def _ignored(model: Any, kind: str) -> list[str]:
    """Warn of arguments that statsmodels stored but did not use."""
    strays = {"GLM": ["weights"], "WLS": ["freq_weights", "var_weights"]}.get(
        kind, ["weights", "freq_weights", "var_weights"]
    )
    strays = [] if kind == "OLS" else strays + ["offset"] * (kind == "MNLogit")
    notes = [
        f"statsmodels' {kind} ignored {name}=, and so do these results. pr.fit takes weights and "
        "offsets in every family."
        for name in strays
        if name in model._init_keys and getattr(model, name, None) is not None
    ]
    for note in notes:
        warn(note)
    return notes


def _covariance(result: Any) -> Array | None:
    try:
        covariance = np.array(result.cov_params(), dtype=float)
    except ValueError:  # the Hessian was skipped, or could not be inverted
        return None
    return covariance if np.isfinite(covariance).all() else None


def _variance(result: Any, problem: Problem) -> Variance:
    kind = str(getattr(result, "cov_type", "nonrobust"))
    if kind == "nonrobust":
        scale = 1.0 if problem.family.least_squares else float(getattr(result, "scale", 1.0))
        return INDEPENDENT if scale == 1 or problem.sample.sampling else Scaled(scale)
    if kind.startswith("HC") and problem.splits_rows and not problem.source.repeated:
        return problem.by_row()
    if kind.lower() != "cluster":
        return Robust("robust" if kind.startswith("HC") else kind)
    groups = np.asarray(result.cov_kwds["groups"])
    ways = [
        labels.clusters(problem.source, result.model, column)
        for column in groups.reshape(len(groups), -1).T
    ]
    return ways[0] if len(ways) == 1 else TwoWay.of(*ways)


def _null_outside(result: Any, problem: Problem) -> dict[str, Reason]:
    """Withhold the LR test unless the constraints allow the null."""
    coefs, constants = (np.asarray(part, dtype=float) for part in result.constraints)
    at = problem.source.constant
    if at is not None and not constants.any() and not coefs[:, at].any():
        return {}
    return {
        "nested": Reason(
            "constrained", "the constraints rule the null out, so it is not nested in the model"
        )
    }


def _noted_loglik(result: Any, problem: Problem) -> float | None:
    """The log-likelihood that the optimiser noted when it stopped, on the core's scale."""
    model = result.model
    retvals = getattr(result, "mle_retvals", None) or {}
    if type(model).__name__ != "GLM":
        known = "fopt" in retvals and problem.weight_type is None
        known &= type(model).__name__ not in statsmodels_limited.READERS  # theirs is of a part
        return -float(retvals["fopt"]) * len(model.endog) if known else None
    deviances = getattr(result, "fit_history", {}).get("deviance")
    if not deviances or problem.family.name != "binary" or result.scale != 1:
        return None
    y, weights = model.endog, model.n_trials * model.freq_weights * model.var_weights
    saturated = np.nansum(weights * (special.xlogy(y, y) + special.xlogy(1 - y, 1 - y)))
    return float((saturated - deviances[-1] / 2) * problem.sample.size[0] / np.sum(weights))
