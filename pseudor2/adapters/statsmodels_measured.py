"""statsmodels' models of amounts and counts, read as `statsmodels_results` reads the rest."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.problem import Problem
from ..errors import ModelError
from ..families import Family, Linear, NegativeBinomial, Poisson
from ..families.negative_binomial import KnownDispersion
from ..models.outcomes import check_measured
from .statsmodels_labels import Reading, base_problem, declared_type

_GLM_LINKS = {"Gaussian": "identity", "Poisson": "log", "NegativeBinomial": "log"}
_PRECISION = (
    "The weights are taken as relative precisions, scaled to a mean of 1: sigma is that of a row "
    "of average weight, and averages over the rows are weighted."
)


def _least_squares(result: Any, weight_type: str | None) -> Reading:
    model = result.model
    problem = _problem(model, Linear())
    if type(model).__name__ == "WLS" and np.any(model.weights != 1):
        weights = np.broadcast_to(model.weights, problem.sample.n_rows)
        problem = _with_precisions(problem, weights, weight_type)
    return with_sigma(problem, result.params)


def _poisson(result: Any, weight_type: str | None) -> Reading:
    return _problem(result.model, Poisson()), np.array(result.params, dtype=float), None


def _negative_binomial(result: Any, weight_type: str | None) -> Reading:
    model, params = result.model, np.array(result.params, dtype=float)
    variant = getattr(model, "loglike_method", None) or f"nb{model.parameterization:g}"
    if variant == "geometric":
        return _problem(model, KnownDispersion(1.0)), params, None
    if variant != "nb2":
        raise ModelError(
            f"The {variant.upper()} negative binomial is not supported. Fit NB2, whose variance is "
            "mu + alpha mu², with loglike_method='nb2' or p=2."
        )
    # statsmodels reports alpha, where the core keeps its logarithm.
    alpha, jacobian = max(params[-1], 1e-12), np.eye(len(params))
    params[-1], jacobian[-1, -1] = np.log(alpha), 1 / alpha
    return _problem(model, NegativeBinomial()), params, jacobian


def _glm(result: Any, weight_type: str | None) -> Reading:
    model = result.model
    name, link = type(model.family).__name__, type(model.family.link).__name__
    if _GLM_LINKS.get(name) != link.lower():
        raise ModelError(
            f"A {name} GLM with the {link} link is not supported. Binomial ones are, and Gaussian "
            "with the identity link, and Poisson and NegativeBinomial with the log link."
        )
    family: Family = Linear() if name == "Gaussian" else Poisson()
    if name == "NegativeBinomial":
        family = KnownDispersion(float(model.family.alpha))
    problem = _problem(model, family)
    counts, precisions = (
        np.broadcast_to(getattr(model, kind), problem.sample.n_rows)
        for kind in ("freq_weights", "var_weights")
    )
    if (precisions != 1).any():
        if (counts != 1).any():
            raise ModelError(
                f"A {name} GLM with both freq_weights and var_weights is not supported."
            )
        if name == "Gaussian":
            problem = _with_precisions(problem, precisions, weight_type)
        else:
            problem = problem.weighted(precisions, weight_type or "sampling")
    elif (counts != 1).any():
        problem = problem.weighted(counts, weight_type or declared_type(counts))
    if name == "Gaussian":
        return with_sigma(problem, result.params)

    notes = list(problem.notes)
    if isinstance(family, KnownDispersion):
        notes.append(f"alpha was fixed at {family.alpha:g}, not estimated.")
    if getattr(result, "scale", 1.0) != 1.0:
        notes.append(
            f"The fit is a quasi-likelihood one (scale {result.scale:.3g}). Its standard errors "
            "and tests allow for that; the likelihood and simulated outcomes do not."
        )
    return replace(problem, notes=tuple(notes)), np.array(result.params, dtype=float), None


READERS: dict[str, Callable[[Any, str | None], Reading]] = {
    "OLS": _least_squares,
    "WLS": _least_squares,
    "Poisson": _poisson,
    "NegativeBinomial": _negative_binomial,
    "NegativeBinomialP": _negative_binomial,
    "GLM": _glm,
}


def _problem(model: Any, family: Family) -> Problem:
    if np.ndim(model.endog) != 1:
        raise ModelError("The model has several outcomes, or one that is text. Fit one number.")
    problem = base_problem(model, family, np.asarray(model.endog, dtype=float))
    check_measured(problem.sample.y[0], family, problem.outcome)
    return problem


def _with_precisions(problem: Problem, weights: Array, weight_type: str | None) -> Problem:
    problem = problem.weighted(weights, weight_type or "sampling")
    return problem if weight_type else replace(problem, notes=(_PRECISION,))


def with_sigma(problem: Problem, slopes: Array) -> Reading:
    """Add log sigma, for which other libraries have no estimate and no variance."""
    beta, sample = np.array(slopes, dtype=float), problem.sample
    errors = (
        sample.y[0]
        - beta @ sample.design.numbers[0]
        - (0 if sample.offset is None else sample.offset[0])
    )
    variance = np.average(errors**2, weights=None if sample.weights is None else sample.weights[0])
    params = np.append(beta, 0.5 * np.log(max(variance, 1e-300)))
    return problem, params, np.eye(len(params), len(beta))
