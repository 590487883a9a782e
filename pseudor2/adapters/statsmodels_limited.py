"""statsmodels' conditional logit, and its zero-inflated and hurdle counts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array, triangle
from ..core.design import Design
from ..core.family import Block, Terms
from ..core.problem import Problem
from ..core.sample import Sample
from ..core.source import Source
from ..errors import ModelError
from ..families import Conditional, NegativeBinomial
from ..families.conditional import in_sets
from ..families.two_part import Hurdle, TwoPart, ZeroInflated, ZeroInflatedNegativeBinomial
from . import statsmodels_labels as labels
from .statsmodels_labels import Reading, base_problem


@dataclass(frozen=True)
class PoissonHurdle(Hurdle):
    """A hurdle whose zero part is a Poisson's chance of a count above 0: a cloglog, not a logit."""

    name, title = "poisson_hurdle", "Hurdle Poisson regression (cloglog zero part)"
    blocks = (Block("count"), Block("zero", ratio_name="hazard ratios"))

    def describe(self, categories: Any) -> str:
        return "zero part: the complementary log-log of a count above 0"

    def zero_intercept(self, zeros: Array) -> Array:
        return np.log(-np.log(zeros))

    def factor(self, eta: Array, ancillary: Array) -> Array:
        return super().factor(_as_log_odds(eta)[0], ancillary)

    def terms(self, sample: Sample, eta: Array, ancillary: Array) -> Terms:
        eta, slope, bend = _as_log_odds(eta)
        loglik, (*scores,), (*curvature,) = super().terms(sample, eta, ancillary)
        own = triangle(len(scores))[1, 1]
        curvature[own] = curvature[own] * slope**2 - scores[1] * bend
        scores[1] = scores[1] * slope
        return Terms(loglik, scores, curvature)


@dataclass(frozen=True)
class PoissonHurdleNegativeBinomial(PoissonHurdle):
    counts, title = NegativeBinomial(), "Hurdle negative binomial regression (cloglog zero part)"


def _as_log_odds(eta: Array) -> tuple[Array, Array, Array]:
    """Turn the zero part's predictor into log-odds, with their two derivatives in it."""
    rate = np.exp(np.clip(eta[:, 1], -600, 6))
    above = -np.expm1(-rate)
    slope = rate / above
    return np.stack([eta[:, 0], rate + np.log(above)], axis=1), slope, slope * (1 + rate - slope)


def _conditional(result: Any, weight_type: str | None) -> Reading:
    model = result.model
    y = np.asarray(model.endog).astype(np.int8)
    problem = base_problem(model, Conditional(), y, **labels.binary(model))
    groups = np.asarray(model.groups)
    within = in_sets(problem, pd.Series(groups, name=labels.holder(problem.source, groups)))
    kept = np.isin(problem.columns, within.columns)
    return within, np.array(result.params, dtype=float)[kept], np.eye(len(kept))[kept]


def _zero_inflated(result: Any, weight_type: str | None) -> Reading:
    model = result.model
    if model.inflation != "logit":
        raise ModelError("A probit for the excess zeros is not supported. Fit inflation='logit'.")
    family = ZeroInflatedNegativeBinomial() if _is_nb2(model.model_main) else ZeroInflated()
    Z = np.asarray(model.exog_infl, dtype=float).reshape(len(model.endog), -1).T
    problem = _counts(model, family, len(Z))
    names = tuple(str(name).removeprefix("inflate_") for name in model.data.xnames[: len(Z)])
    constant = next((j for j, column in enumerate(Z) if (column == 1).all()), None)
    where = {name: getattr(problem.source, name) for name in ("n_given", "rows", "frame", "index")}
    source = Source(columns=names, constant=constant, **where)
    return _with_zero_part(problem, result, Design(Z[None]), source)


def _hurdle(result: Any, weight_type: str | None) -> Reading:
    model = result.model
    if type(model.model1.model_main).__name__ != "Poisson":
        raise ModelError(
            "A negative binomial zero part is not supported, since zeros and non-zeros say almost "
            "nothing of its alpha. Fit zerodist='poisson', or pr.fit(..., hurdle=...)."
        )
    family = (
        PoissonHurdleNegativeBinomial() if _is_nb2(model.model2.model_main) else PoissonHurdle()
    )
    problem = _counts(model, family, model.exog.shape[1])
    return _with_zero_part(problem, result, problem.sample.design, problem.source)


READERS: dict[str, Callable[[Any, str | None], Reading]] = {
    "ConditionalLogit": _conditional,
    "ZeroInflatedPoisson": _zero_inflated,
    "ZeroInflatedNegativeBinomialP": _zero_inflated,
    "HurdleCountModel": _hurdle,
}


def _is_nb2(counts: Any) -> bool:
    power = getattr(counts, "parameterization", None)
    if power not in (None, 2):
        raise ModelError(f"The NB{power:g} negative binomial is not supported. Fit NB2, with p=2.")
    return power == 2


def _counts(model: Any, family: TwoPart, n_zero: int) -> Problem:
    y = np.asarray(model.endog, dtype=float)
    problem = base_problem(model, family, y, first_name=n_zero)
    family.check_outcome(y, problem.outcome)
    family.check_estimable(y, problem.outcome)
    return problem


def _with_zero_part(problem: Problem, result: Any, design: Design, source: Source) -> Reading:
    """statsmodels puts the zero part first, and keeps alpha where we keep its logarithm."""
    given, q, p = np.array(result.params, dtype=float), design.n_columns, problem.sample.n_columns
    order = np.r_[q : q + p, :q, q + p : len(given)]
    params, jacobian = given[order], np.eye(len(given))[order]
    if problem.family.n_ancillary:
        alpha = max(params[-1], 1e-12)
        params[-1], jacobian[-1, -1] = np.log(alpha), 1 / alpha
    sample = replace(problem.sample, parts=(design,))
    return replace(problem, sample=sample, part_sources=(source,)), params, jacobian
