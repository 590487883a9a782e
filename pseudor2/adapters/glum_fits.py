"""glum's generalised linear models, which keep their columns' means but no rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.design import Design
from ..core.frames import as_frame, is_frame, numeric
from ..core.model import Model
from ..core.problem import Problem, binary_rows
from ..core.reasons import Reason
from ..core.sample import Sample
from ..core.source import Source, named_column
from ..core.weights import one_a_row
from ..errors import DataError, ModelError
from ..families import Family, Linear, Poisson, get_family
from ..families.negative_binomial import KnownDispersion
from ..models.estimation import STALE, Foreign, as_given, maximum_likelihood, penalised
from ..models.factors import explained
from ..models.new_data import OUT_OF_SAMPLE, OWN_NULL, PASS_ROWS, matching_outcomes
from ..models.recipe import PipelineSource
from .registry import register_adapter
from .slips import check_formula, check_values
from .statsmodels_measured import with_sigma
from .training_rows import squared_distance

_BINARY_LINKS = {"LogitLink": "logit", "CloglogLink": "cloglog", "LogLink": "log"}
_CONSTRAINTS = ("lower_bounds", "upper_bounds", "A_ineq", "monotonic_constraints")


@register_adapter("glum._glm.GeneralizedLinearRegressorBase")
def adapt(
    model: Any,
    X: Any,
    y: Any,
    *,
    weights: Any,
    weight_type: str | None,
    offset: Any,
    new_data: bool | None,
) -> Model:
    if not hasattr(model, "coef_"):
        raise ModelError("This glum model is not fitted yet. Call its fit method first.")
    if isinstance(getattr(model, "formula", None), str):
        check_formula(model.formula)
        if is_frame(X):
            check_values(model.formula, as_frame(X))
    if X is not None and y is None and getattr(model, "y_model_spec_", None) is not None:
        values = model.y_model_spec_.get_model_matrix(as_frame(X)).toarray()[:, 0]
        y = pd.Series(values, as_frame(X).index, name=str(model.formula).partition("~")[0].strip())
    if X is None or y is None:
        raise DataError(f"glum keeps no data. {PASS_ROWS}")
    problem = _problem(model, X, named_column(X, y, "outcome"), named_column(X, offset, "offset"))
    weights, outcomes = named_column(X, weights, "weights"), problem.sample.y[0]
    if "categorical" in problem.family.kinds:
        problem = binary_rows(replace(problem, categories=(0, 1)), outcomes, weights, weight_type)
    else:
        problem.family.check_outcome(outcomes, problem.outcome)
        problem = problem.weighted(weights, weight_type)
    params = np.append([model.intercept_] if model.fit_intercept else [], model.coef_)
    if problem.family.least_squares:
        params = with_sigma(problem, params)[1]
    lacks = _restrictions(model)
    if _are_new(model, problem, params, bool(lacks)) if new_data is None else new_data:
        return as_given(problem, params, OUT_OF_SAMPLE, fit_notes=(OWN_NULL,))
    if lacks:
        return as_given(
            problem, params, lacks, name=f"{problem.family.title} ({lacks['design'].code})"
        )
    return maximum_likelihood(problem, Foreign(params, advice="Lower gradient_tol"))


@dataclass(frozen=True, eq=False)
class _Coding:
    """Turns a frame into glum's columns, as a step of a pipeline would."""

    model: Any
    feature_names_in_: tuple[Any, ...]
    coded: tuple[str, ...] = ()

    @classmethod
    def of(cls, model: Any, frame: pd.DataFrame) -> Self:
        """A formula reads only some columns, and may code numbers as categories."""
        spec = getattr(model, "X_model_spec_", None)
        if spec is None:
            return cls(model, tuple(frame.columns))
        read = {*spec.required_variables, *spec.variables}
        coded = (
            c
            for c in frame.columns
            if any(f.startswith((f"C({c})", f"C({c},")) for f in spec.encoder_state)
        )
        return cls(model, tuple(c for c in frame.columns if c in read), tuple(coded))

    def transform(self, frame: pd.DataFrame) -> Array:
        model = self.model
        if getattr(model, "formula", None) is not None:
            with explained("Cannot build the predictors for the new rows."):
                return model.X_model_spec_.get_model_matrix(frame).toarray()
        columns = {}
        for name, values in frame.items():
            levels = model.categorical_levels_.get(name)
            if levels is None:
                columns[str(name)] = values
                continue
            for level in [*levels, model.cat_missing_name]:
                own = values.isna() if level == model.cat_missing_name else values == level
                columns[model.categorical_format.format(name=name, category=level)] = own
        return numeric(pd.DataFrame(columns)[model.feature_names_], "predictors")


def _problem(model: Any, X: Any, y: Any, offset: Any) -> Problem:
    family, frame = _family(model), as_frame(X) if is_frame(X) else None
    try:
        model.linear_predictor(X if frame is None else frame)  # glum checks columns and levels
    except (ValueError, KeyError) as error:
        raise DataError(f"The glum model cannot predict for X: {error}") from error
    n_rows, at = X.shape[0] if hasattr(X, "shape") else len(X), int(model.fit_intercept)
    names = ("Intercept",)[:at] + tuple(map(str, model.feature_names_))
    fields: dict[str, Any] = {"n_given": n_rows, "columns": names, "constant": 0 if at else None}
    if frame is None:
        source, X = Source(**fields), X.toarray() if hasattr(X, "toarray") else X
    else:
        X, steps = frame, (_Coding.of(model, frame),)
        source = PipelineSource(steps=steps, frame=frame, index=frame.index, **fields)
    outcomes = matching_outcomes(y, X)
    design: Design = source.design(X)
    offset = None if offset is None else one_a_row(offset, n_rows, "offsets")[None]
    sample = Sample(numeric(outcomes, "outcomes")[None], design, offset=offset)
    return Problem(family=family, sample=sample, source=source, outcome=str(outcomes.name or "y"))


def _family(model: Any) -> Family:
    law, link = model.family_instance, type(model.link_instance).__name__
    name = type(law).__name__.removesuffix("Distribution")
    if name == "Binomial" and link in _BINARY_LINKS:
        return get_family("binary", _BINARY_LINKS[link])
    if (name, link) == ("NegativeBinomial", "LogLink"):
        return KnownDispersion(float(law.theta))
    if (name, link) in (("Poisson", "LogLink"), ("Normal", "IdentityLink")):
        return Poisson() if name == "Poisson" else Linear()
    raise ModelError(
        f"glum's {name} family with the {link} is not supported. Binomial models are, and Poisson "
        "and negative binomial ones with the log link, and normal ones with the identity."
    )


def _restrictions(model: Any) -> dict[str, Reason]:
    """What a penalty or a constraint rules out; empty for a plain fit."""
    if any(getattr(model, name, None) is not None for name in _CONSTRAINTS):
        why = Reason(
            "constrained", "the fit is constrained, so it does not maximise the likelihood"
        )
        return dict.fromkeys(penalised(""), why)
    alpha = getattr(
        model, "alpha_", model._alphas[-1] if hasattr(model, "_alphas") else model.alpha
    )
    return penalised(f"alpha = {alpha:g}") if alpha else {}


def _are_new(model: Any, problem: Problem, params: Array, restricted: bool) -> bool:
    """The training rows have the same number and means, and a plain fit is their maximum."""
    sample = problem.sample
    means = sample.design.project(sample.row_weights[None, None])[0, 0] / sample.size[0]
    same = problem.source.n_given == model._num_obs
    if same and model.fit_intercept:
        same = np.allclose(means[1:], model.col_means_, rtol=1e-4, atol=1e-6)
    if same and not restricted and squared_distance(problem, params) > 100 * STALE * len(params):
        raise DataError(
            "These are the glum model's training predictors, but its coefficients do not maximise "
            "the likelihood here. Pass the fit's offset= and weights= again, or make the fit with "
            "pr.fit if this function takes neither. In fitstat, new_data=False finishes a fit that "
            "stopped short, and new_data=True says that the outcomes are new."
        )
    return not same
