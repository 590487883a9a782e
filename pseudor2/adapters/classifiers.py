"""scikit-learn's logistic regressions, in full, and any other classifier by its probabilities."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.design import Design
from ..core.frames import as_frame, is_frame, numeric
from ..core.model import Model
from ..core.problem import Problem
from ..core.reasons import UNKNOWN_ROWS, Reason
from ..core.sample import Sample
from ..core.source import Source, named_column
from ..core.variance import INDEPENDENT, Variance
from ..errors import DataError, ModelError, Pseudor2Error, listing, warn
from ..families import get_family
from ..models.estimation import Foreign, as_given, maximum_likelihood, penalised
from ..models.new_data import OUT_OF_SAMPLE, OWN_NULL, PASS_ROWS, Given, matching_outcomes
from ..models.outcomes import code_categories, plain
from ..models.recipe import PipelineSource
from .pipelines import Refitter, supervised, unwrap
from .predictions import from_predictions, on_known_rows
from .registry import CLASSIFIER, register_adapter
from .training_rows import against_first, are_new, coefficients, shrinkage

_LARGEST_DENSE = 2**27
_CLASS_WEIGHT = (
    "The classifier was fitted with class_weight, which distorts its probabilities, so these "
    "measures can fall far below 0. Refit without it to judge the model's fit."
)
_EVALUATED = "The null is an intercept-only model of the evaluated rows."
_TAKEN_AS_NEW = (
    "The coefficients are not those that these rows give, so the rows were taken for new data; "
    "if they are the training rows, pass new_data=False and any sample weights."
)
_OPTIMISTIC = Reason(
    "optimistic",
    "no interval, as the classifier flatters its training rows by an unknown amount; use "
    "pr.cross_validate, or new rows",
)


@register_adapter(CLASSIFIER)
def adapt(
    model: Any, X: Any, y: Any, *, weights: Any, weight_type: str | None, new_data: bool | None
) -> Model:
    name, final = type(model).__name__, unwrap(model)[1]
    if not hasattr(model, "predict_proba"):
        raise ModelError(
            f"{name} gives no probabilities (it has no predict_proba), so no fit measure applies."
        )
    if X is None or y is None:
        raise DataError(f"{name} keeps no data. {PASS_ROWS}")
    if hasattr(final, "get_params") and not hasattr(final, "classes_"):
        raise ModelError(f"This {name} is not fitted yet. Call its fit method first.")
    if getattr(final, "class_weight", None):
        warn(_CLASS_WEIGHT)
    y = matching_outcomes(named_column(X, y, "outcome"), X)
    given = Given(X, y, named_column(X, weights, "weights"), weight_type, new_data=new_data)
    try:
        return _describe(model, given)
    except Pseudor2Error:
        raise
    except (ValueError, KeyError) as error:
        raise DataError(f"{name} cannot predict for X: {error}") from error


def _describe(model: Any, given: Given, variance: Variance = INDEPENDENT) -> Model:
    steps, final = unwrap(model)
    classes = [plain(label) for label in final.classes_] if hasattr(final, "classes_") else None
    seen, X, y = list(supervised(steps)), given.X, pd.Series(given.y)
    steps = [step for step in steps if hasattr(step, "transform")]
    logistic = _is_logistic(final)
    for step in steps if logistic else ():
        X = step.transform(X)
    if logistic and not (hasattr(X, "toarray") and np.prod(X.shape, dtype=float) > _LARGEST_DENSE):
        final.decision_function(X[:1])  # scikit-learn checks the columns' names and number
        problem = replace(_problem(final, steps, X, y, classes, given.X), variance=variance)
        problem = problem.weighted(given.weights, given.weight_type)
        fitted = _logistic(final, problem, given, seen)
    else:
        fitted = _by_probabilities(model, classes, given, variance)
    if getattr(final, "class_weight", None):
        fitted = replace(fitted, notes=(*fitted.notes, _CLASS_WEIGHT))
    by_likelihood = fitted.estimator is not None
    if not hasattr(model, "get_params") or classes is None or (by_likelihood and model is final):
        return fitted
    scale, flexible = _scale(fitted.problem, given), bool(seen) or not logistic
    refitter = Refitter(model, given, fitted.problem, scale, by_likelihood, flexible, _describe)
    return replace(fitted, estimator=refitter)


def _by_probabilities(model: Any, classes: Any, given: Given, variance: Variance) -> Model:
    fitted = from_predictions(
        given.y,
        np.asarray(model.predict_proba(given.X), dtype=float),
        categories=classes,
        weights=given.weights,
        weight_type=given.weight_type,
        name=type(unwrap(model)[1]).__name__,
    )
    source = replace(fitted.source, frame=as_frame(given.X) if is_frame(given.X) else None)
    fitted = replace(fitted, source=source, fit_notes=(_EVALUATED,))
    if given.new_data is False:
        fitted = replace(fitted, lacks={**fitted.lacks, "intervals": _OPTIMISTIC})
    if not variance.trusts_model:
        fitted = replace(fitted, variance=variance, fits=replace(fitted.fits, variance=variance))
    return on_known_rows(fitted, given.new_data)


def _logistic(model: Any, problem: Problem, given: Given, seen: list[Any]) -> Model:
    """Describe a logit. `seen` are the earlier steps that may have looked at the outcome."""
    params, penalty, new = (
        against_first(coefficients(model)),
        shrinkage(model).words,
        given.new_data,
    )
    name = f"{problem.family.title} (penalised)" if penalty else ""
    if new is None:
        new = are_new(model, problem, _scale(problem, given))
        if new and not all(hasattr(step, "get_support") for step in seen):
            new = None  # a sampler or a target encoder trains the logit on other values than these
    if new:
        notes = (OWN_NULL,) if given.new_data else (OWN_NULL, _TAKEN_AS_NEW)
        return as_given(problem, params, OUT_OF_SAMPLE, fit_notes=notes, name=name)
    lacks = penalised(penalty or "by class_weight")
    if new is None:
        lacks = lacks if penalty else dict.fromkeys(lacks, UNKNOWN_ROWS)
        lacks |= {"rows": UNKNOWN_ROWS, "intervals": UNKNOWN_ROWS}
    elif seen:
        steps = listing(dict.fromkeys(type(step).__name__ for step in seen))
        why = f"a step of the pipeline ({steps}) saw these outcomes first; use pr.cross_validate"
        lacks = dict.fromkeys(lacks, Reason("selected", why)) | {"intervals": _OPTIMISTIC}
    elif model.class_weight:
        lacks["intervals"] = Reason("class_weight", "no interval, as class_weight distorts the fit")
    elif not penalty:
        advice = "Raise max_iter, or scale the predictors"
        return maximum_likelihood(problem, Foreign(params, advice=advice))
    return as_given(problem, params, lacks, fit_notes=(_EVALUATED,), name=name)


def _scale(problem: Problem, given: Given) -> float:
    """What the user's weights were divided by. A penalty's effect depends on it."""
    return float(np.sum(given.weights) / problem.sample.size[0]) if problem.sample.sampling else 1.0


def _is_logistic(model: Any) -> bool:
    """Whether this is a true logit, and not one of several fitted one against the rest."""
    if not any(cls.__name__ == "LogisticRegression" for cls in type(model).__mro__):
        return False
    scheme = getattr(model, "multi_class", "auto")
    if len(model.classes_) == 2:
        return scheme != "multinomial"
    return scheme != "ovr" and model.solver != "liblinear"


def _problem(model: Any, steps: list[Any], X: Any, y: Any, classes: Any, raw: Any) -> Problem:
    values = numeric(X.toarray() if hasattr(X, "toarray") else X, "predictors")
    names = getattr(model, "feature_names_in_", None)
    if names is None and steps and hasattr(steps[-1], "get_feature_names_out"):
        try:
            names = steps[-1].get_feature_names_out()
        except (AttributeError, ValueError):
            names = None
    terms = (
        tuple(f"x{j + 1}" for j in range(values.shape[1]))
        if names is None
        else tuple(map(str, names))
    )
    if steps and isinstance(raw, pd.DataFrame):  # a slope per SD must not pass for one per unit
        terms = tuple(
            f"{name} (transformed)"
            if name in raw and not np.array_equal(raw[name], column)
            else name
            for name, column in zip(terms, values.T, strict=True)
        )
    design = values.T
    if model.fit_intercept:
        design, terms = np.vstack([np.ones(len(values)), design]), ("Intercept", *terms)
    codes, categories = code_categories(y, classes)
    return Problem(
        family=get_family(
            "binary" if len(categories) == 2 else "multinomial", None, len(categories)
        ),
        sample=Sample(codes[None], Design(design[None])),
        source=_source(raw, steps, terms, 0 if model.fit_intercept else None, len(codes)),
        outcome=str(y.name or "y"),
        categories=categories,
    )


def _source(
    X: Any, steps: list[Any], terms: tuple[str, ...], constant: int | None, n: int
) -> Source:
    frame = as_frame(X) if is_frame(X) else None
    fields: dict[str, Any] = {"n_given": n, "columns": terms, "constant": constant}
    fields["index"] = None if frame is None else frame.index
    if steps and frame is None and not hasattr(X, "toarray") and np.ndim(X) == 2:
        frame = pd.DataFrame(X, copy=False).rename(columns=lambda j: f"x{j + 1}")
    if steps and frame is not None:
        return PipelineSource(steps=tuple(steps), frame=frame, **fields)
    return Source(frame=frame, **fields)
