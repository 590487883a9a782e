"""scikit-learn's logistic regressions, in full, and any other classifier by its probabilities."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.basis import Basis
from ..core.design import Design
from ..core.frames import as_frame, is_frame, numeric
from ..core.information import invert
from ..core.model import Model
from ..core.problem import Problem
from ..core.reasons import OTHER_ROWS
from ..core.sample import Sample
from ..core.solver import evaluate
from ..core.source import Source, named_column
from ..errors import DataError, ModelError, OptionError, warn
from ..families import get_family
from ..models.estimation import Foreign, as_given, maximum_likelihood, penalised
from ..models.new_data import OUT_OF_SAMPLE, OWN_NULL, Given, matching_outcomes
from ..models.outcomes import code_categories, plain
from ..models.recipe import PipelineSource
from .predictions import from_predictions

_LARGEST_DENSE = 2**27
_CLASS_WEIGHT = (
    "The classifier was fitted with class_weight, which distorts its probabilities, so these "
    "measures can fall far below 0. Refit without it to judge the model's fit."
)


def adapt(model: Any, given: Given) -> Model:
    name = type(model).__name__
    if not hasattr(model, "predict_proba"):
        raise ModelError(
            f"{name} gives no probabilities (it has no predict_proba), so no fit measure applies."
        )
    if given.X is None or given.y is None:
        raise DataError(f"{name} keeps no data. Pass X and y too, as in fitstat(model, X, y).")
    if given.offset is not None or given.null == "training":
        raise OptionError(
            f"{name} keeps no offset and no training outcomes, so neither can be used."
        )
    steps, final = _unwrap(model)
    if hasattr(final, "get_params") and not hasattr(final, "classes_"):
        raise ModelError(f"This {name} is not fitted yet. Call its fit method first.")
    n_rows = given.X.shape[0] if hasattr(given.X, "shape") else len(given.X)
    y = matching_outcomes(named_column(given.X, given.y, "outcome"), n_rows)
    weights = named_column(given.X, given.weights, "weights")
    classes = [plain(label) for label in final.classes_] if hasattr(final, "classes_") else None
    notes = (_CLASS_WEIGHT,) if getattr(final, "class_weight", None) else ()
    for note in notes:
        warn(note)
    try:
        if _is_logistic(final):
            X = _transform(steps, given.X)
            if not hasattr(X, "toarray") or np.prod(X.shape, dtype=float) < _LARGEST_DENSE:
                final.decision_function(X[:1])  # scikit-learn checks the columns' names and number
                problem = _problem(final, steps, X, y, classes, given)
                problem = replace(problem, notes=notes).weighted(weights, given.weight_type)
                return _logistic(final, problem, given.new_data)
        probabilities = np.asarray(model.predict_proba(given.X), dtype=float)
    except (ValueError, KeyError) as error:
        if type(error).__module__.startswith("pseudor2"):
            raise
        raise DataError(f"{name} cannot predict for X: {error}") from error
    fitted = from_predictions(
        y,
        probabilities,
        categories=classes,
        weights=weights,
        weight_type=given.weight_type,
        name=type(final).__name__,
    )
    source = replace(fitted.source, frame=as_frame(given.X) if is_frame(given.X) else None)
    remark = "The null is an intercept-only model of the evaluated rows."
    lacks = {**fitted.lacks, "maximum": OTHER_ROWS} if given.new_data else fitted.lacks
    return replace(fitted, source=source, notes=notes, fit_notes=(remark,), lacks=lacks)


def _unwrap(model: Any) -> tuple[list[Any], Any]:
    """Separate the transformers from the classifier, through pipelines and searches."""
    steps = []
    while hasattr(model, "best_estimator_") or hasattr(model, "steps"):
        if hasattr(model, "steps"):
            steps += [step for _, step in model.steps[:-1] if hasattr(step, "transform")]
        model = model.steps[-1][1] if hasattr(model, "steps") else model.best_estimator_
    return steps, model


def _transform(steps: list[Any], X: Any) -> Any:
    for step in steps:
        X = step.transform(X)
    return X


def _is_logistic(model: Any) -> bool:
    """Whether this is a true logit, and not one of several fitted one against the rest."""
    if not any(cls.__name__ == "LogisticRegression" for cls in type(model).__mro__):
        return False
    scheme = getattr(model, "multi_class", "auto")
    if len(model.classes_) == 2:
        return scheme != "multinomial"
    return scheme != "ovr" and model.solver != "liblinear"


def _problem(model: Any, steps: list[Any], X: Any, y: Any, classes: Any, given: Given) -> Problem:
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
    design = values.T
    if model.fit_intercept:
        design, terms = np.vstack([np.ones(len(values)), design]), ("Intercept", *terms)
    codes, categories = code_categories(y, classes)
    return Problem(
        family=get_family(
            "binary" if len(categories) == 2 else "multinomial", None, len(categories)
        ),
        sample=Sample(codes[None], Design(design[None])),
        source=_source(given.X, steps, terms, 0 if model.fit_intercept else None, len(codes)),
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


def _logistic(model: Any, problem: Problem, new_data: bool | None) -> Model:
    coefficients = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
    coefficients = np.array(coefficients, dtype=float)
    if model.fit_intercept:
        coefficients = np.column_stack([model.intercept_, coefficients])
    params = (
        coefficients if len(coefficients) == 1 else coefficients[1:] - coefficients[0]
    ).ravel()
    if penalty := _penalty(model):
        lacks = penalised(penalty) | (OUT_OF_SAMPLE if new_data else {})
        note = (
            OWN_NULL if new_data else "The null is an intercept-only model of the evaluated rows."
        )
        return as_given(
            problem, params, lacks, fit_notes=(note,), name=f"{problem.family.title} (penalised)"
        )
    if model.class_weight:
        return as_given(problem, params, penalised("by class_weight"))
    exhausted = np.max(model.n_iter_) >= model.max_iter
    if new_data is False or (
        not new_data and (exhausted or _at_maximum(problem, params, model.tol))
    ):
        advice = "Raise max_iter, or scale the predictors"
        if new_data is None:
            advice += "; if X and y are not the training rows, pass new_data=True"
        return maximum_likelihood(problem, Foreign(params, advice=advice))
    note = OWN_NULL
    if new_data is None:
        note += (
            " The coefficients do not maximise these rows' likelihood, so they were taken for new "
            "data; if they are the training rows, pass new_data=False and any sample weights."
        )
    return as_given(problem, params, dict(OUT_OF_SAMPLE), fit_notes=(note,))


def _penalty(model: Any) -> str:
    """The penalty's strength in words; empty if there is none to speak of.

    It is C before scikit-learn 1.10 and alpha = 1 / C since, with an underscore if it was tuned.
    """
    if getattr(model, "penalty", "l2") in (None, "none"):
        return ""
    for name in ("alpha_", "C_", "C", "alpha"):
        value = getattr(model, name, "deprecated")
        if not isinstance(value, str):
            value = float(np.min(value))
            negligible = value >= 1e8 if name.startswith("C") else value <= 1e-8
            return "" if negligible else f"{name.rstrip('_')} = {value:g}"
    raise ModelError("Cannot tell this model's penalty. Use pr.fitstat_from_predictions.")


def _at_maximum(problem: Problem, params: Array, tol: float) -> bool:
    """Whether these can be the training rows: the solver's own test, or nothing left to gain."""
    family, sample = problem.family, problem.sample
    if np.abs(evaluate(family, sample, params[None]).gradient).max() < 2 * tol * sample.size[0]:
        return True
    basis = Basis.of(family, sample)
    _, gradient, information = evaluate(family, basis.working(sample), basis.reduce(params[None]))
    return bool(gradient[0] @ invert(information)[0][0] @ gradient[0] < 0.02)
