"""A fitted model, evaluated on other rows."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.family import CategoricalFamily
from ..core.fits import Fits, Known
from ..core.frames import as_frame, check_order, is_frame, numeric
from ..core.limits import limit_predictions
from ..core.model import Model
from ..core.problem import Problem, Setup
from ..core.reasons import OTHER_ROWS, UNKNOWN_CLUSTERS, Reason
from ..core.sample import Sample
from ..core.source import Source, named_column
from ..core.variance import ByRow
from ..core.weights import is_whole, one_a_row
from ..errors import DataError, ModelError
from .formula import complete_rows
from .outcomes import as_series, check_measured, code_categories
from .preparation import with_counts
from .recipe import FormulaSource
from .subpopulation import noting, subpopulation

OUT_OF_SAMPLE = dict.fromkeys(("maximum", "design", "covariance"), OTHER_ROWS)
PASS_ROWS = (
    "Pass X and y too, as in fitstat(model, X, y). A function that has no such arguments, such as "
    "compare, takes the tuple (model, X, y) in the model's place."
)
OWN_NULL = "Out-of-sample fit. The null is an intercept-only model of the evaluated rows."
WITH_GROUPS = (
    "Predictions include the groups' estimated effects, and take an unseen group for a typical "
    "one. The null has no groups."
)
_BY_PREDICTIONS = Reason("predictions", "on new rows this model is judged by its predictions alone")
_NO_CHANCE = Reason(
    "no_chance",
    "the separated fit gives some new rows' outcomes no chance, so their log-likelihood is -∞; "
    "merge the levels, or use a penalty",
)


@dataclass(frozen=True, eq=False)
class Given:
    """What the caller passed beside the model. See `fitstat` for the fields."""

    X: Any = None
    y: Any = None
    weights: Any = None
    weight_type: str | None = None
    offset: Any = None
    new_data: bool | None = None
    null: str = "evaluated"


def on_new_data(fitted: Model, given: Given) -> Model:
    """Keep a model's estimates, and swap its rows for those given."""
    if fitted.estimates is None:
        raise ModelError(
            f"Cannot predict new rows: {fitted.title} has no coefficients. Pass their outcomes "
            "and predictions to pr.from_predictions."
        )
    if fitted.sample.side and not fitted.family.reads:
        raise ModelError(
            "New rows need the model's options to name columns, and not to hold values. Fit it so."
        )
    problem = fitted.family.gather(_problem(fitted, given))
    problem.check_categories(all_seen=False)
    lacks = {need: why for need, why in fitted.lacks.items() if need in ("latent", "nested")}
    fields: dict[str, Any] = {"name": fitted.name}
    if type(fitted) is Model or fitted.sample.absorbed:
        known = Known(n_params=fitted.fits.n_params)
        fits = problem.fits(fitted.estimates[None], at_maximum=False, known=known)
        same = fits.nobs == fitted.nobs and np.isclose(fits.loglik, fitted.loglik, 1e-10, 0)
        fields |= {
            "estimates": fitted.estimates,
            "infinite": fitted.infinite,
            "signs": fitted.signs,
        }
    else:  # a multilevel model or a mixture, which is judged by its predictions
        means = fitted.forecast(problem)
        fits = from_means(problem, means).knowing(n_params=fitted.fits.n_params)
        same = np.array_equal(fits.y, fitted.sample.y) and np.allclose(
            means, fitted.forecast(fitted)
        )
        lacks["latent"] = _BY_PREDICTIONS
        if not isinstance(fitted.family, CategoricalFamily):
            lacks["likelihood"] = _BY_PREDICTIONS
        problem = replace(problem, sample=replace(problem.sample, parts=()), part_sources=())
    if same and not given.new_data:
        return fitted
    if fitted.infinite is not None and fits.estimates is not None:
        fits = fits.knowing(**limit_predictions(fits, np.ones(1, dtype=bool)))
        if np.isneginf(fits.pointwise_loglik).any():
            lacks["likelihood"] = _NO_CHANCE
    notes = [OWN_NULL]
    if given.null == "training":
        fits = fits.knowing(**training_null(fitted.fits, fits.sample))
        notes = ["Out-of-sample fit. The null is the intercept-only model of the training rows."]
    if fitted.has_groups and "multilevel" in fitted.kinds:
        notes.append(WITH_GROUPS)
    if (fitted.has_groups or _clustered(fitted)) and np.isinf(problem.variance.df):
        lacks["intervals"] = UNKNOWN_CLUSTERS
    return Model.of(problem, fits, lacks | OUT_OF_SAMPLE, fit_notes=notes, **fields)


def from_means(rows: Setup, means: Array) -> Fits:
    """Judge these rows by their predictions (categories or 1, rows) alone."""
    sample, known = rows.family.null_sample(rows.sample), Known(probabilities=means[None])
    if isinstance(rows.family, CategoricalFamily):
        with np.errstate(divide="ignore"):
            known["pointwise_loglik"] = np.log(means[sample.y, np.arange(sample.n_rows)])
    return Fits(rows.family, sample, at_maximum=False, known=known)


def training_null(trained: Fits, sample: Sample) -> Known:
    """What `Fits` of other rows need in order to be judged against the training rows' null."""
    known = Known(pointwise_loglik_null=trained.null_on(sample))
    if isinstance(trained.family, CategoricalFamily):
        known["null_shares"] = trained.null_shares
    else:
        known["null_mean"] = trained.null_mean_on(sample)
    return known


def matching_outcomes(y: Any, X: Any) -> pd.Series:
    """The outcomes of the rows of `X`, by position. Labels that say otherwise are refused."""
    values, n_rows = as_series(y), X.shape[0] if hasattr(X, "shape") else len(X)
    if len(values) != n_rows:
        raise DataError(f"X has {n_rows:,} rows but y has {len(values):,}. They must match.")
    check_order(y, X, "y")
    return values


def _clustered(fitted: Model) -> bool:
    return bool(np.isfinite(fitted.variance.df)) and not isinstance(fitted.variance, ByRow)


def _weight_type(fitted: Model) -> str | None:
    """A multilevel model names its frequencies, though it has repeated its rows in their place."""
    return fitted.weight_type or ("frequency" if fitted.source.weights else None)


def _weights(fitted: Model, given: Given, frame: Any, outcomes: list[pd.Series]) -> Any:
    """The new rows' weights: those given, or those in the column that the fit used."""
    if given.weights is not None:
        return None if np.ndim(given.weights) == 0 and given.weights == 1 else given.weights
    name, rows = fitted.source.weights, fitted.source.positions
    if name is not None and frame is not None and name in frame.columns:
        return name
    trials = len(outcomes) == 2 or (np.bincount(rows).max() > 1 and outcomes[0].nunique() <= 2)
    if _weight_type(fitted) is None or (trials and fitted.weight_type == "frequency"):
        return None
    lacking = f", and the new rows have no column {name!r}" if name else ""
    raise DataError(
        f"The model was fitted with weights{lacking}. Pass the new rows' weights as weights=, or "
        "weights=1 if they have none."
    )


def _problem(fitted: Model, given: Given) -> Problem:
    old = fitted.source
    coder = type(fitted) if fitted.sample.absorbed else Model  # a pooled fit averages its effects
    data = as_frame(given.X) if is_frame(given.X) else given.X
    frame = data if isinstance(data, pd.DataFrame) else None
    y = old.outcome(data) if given.y is None else named_column(data, given.y, "outcome")
    if np.ndim(data) not in (1, 2):
        raise DataError(f"X must be a data frame or an array of rows, not {type(data).__name__}.")
    n_given = len(data)
    if np.ndim(y) == 2 and np.shape(y)[1] == 2 and len(fitted.categories) == 2:
        outcomes = [matching_outcomes(column, data) for column in np.asarray(y).T]
    else:
        outcomes = [matching_outcomes(y, data)]
    complete = np.all([values.notna() for values in outcomes], axis=0)
    weights = _weights(fitted, given, frame, outcomes)
    offset = old.offset if given.offset is None else given.offset
    design = fitted.variance.columns
    if frame is not None:
        used = [v for source in fitted.sources for v in source.variables]
        used += (*getattr(fitted, "group_variables", ()), *old.absorbed)
        used += [
            name
            for name in (weights, offset, *design, *fitted.family.reads)
            if isinstance(name, str)
        ]
        complete &= complete_rows(frame, [v for v in used if v in frame.columns])
    within = None if frame is None else subpopulation(frame, old.where)
    rows = np.flatnonzero(complete if within is None else complete & within)
    outcomes = [values.iloc[rows] for values in outcomes]
    index, weight_name = None if frame is None else frame.index, None
    if isinstance(weights, str):
        weight_name = weights
    where: dict[str, Any] = {"n_given": n_given, "rows": rows, "frame": frame, "index": index}
    source, *parts = (
        Source(columns=s.columns, constant=s.constant, weights=weight_name, **where)
        for s in fitted.sources
    )

    def kept(values: Any, what: str) -> Any:
        if values is None:
            return None
        values = named_column(data, values, what) if isinstance(values, str) else values
        return one_a_row(source.column(values, what), len(rows), what)

    some = np.asarray(data)[rows] if frame is None else frame.iloc[rows]
    if isinstance(old, FormulaSource) and not isinstance(fitted.family, CategoricalFamily):
        old.check_codes(some, fitted.outcome)
    problem = Problem(
        family=fitted.family,
        sample=coder.sample_for(fitted, some, kept(offset, "offsets")),
        source=source,
        part_sources=tuple(parts),
        outcome=fitted.outcome,
        categories=fitted.categories,
    )
    problem = noting(problem, old.where, within)
    if _clustered(fitted) and frame is not None and set(design) <= set(frame.columns):
        with suppress(DataError):  # too few clusters leave the estimates, though no intervals
            problem = replace(problem, variance=fitted.variance.on(frame, rows))
    weights, weight_type = kept(weights, "weights"), given.weight_type
    if weight_type is None and weights is not None:
        weight_type = _weight_type(fitted)
        counted = is_whole(fitted.sample.row_weights)
        if weight_type == "frequency" and counted and not is_whole(weights):
            weight_type = "sampling"  # fractions cannot be counts
    shares = fitted.categories == (0, 1) and outcomes[0].dtype.kind == "f"
    if not isinstance(fitted.family, CategoricalFamily):
        y = _measured(outcomes[0], fitted, given)
    elif len(outcomes) == 2 or (shares and problem.sample.sets is None):
        return with_counts(problem, outcomes, weights, weight_type)
    else:
        y = code_categories(outcomes[0], fitted.categories)[0]
    return replace(problem, sample=replace(problem.sample, y=y[None])).weighted(
        weights, weight_type
    )


def _measured(values: Any, fitted: Model, given: Given) -> np.ndarray:
    """New amounts or counts. Only a null of their own needs them to be varied."""
    y = numeric(values, f"values of the outcome {fitted.outcome!r}")
    fitted.family.check_outcome(y, fitted.outcome)
    if given.null == "training":
        return y
    try:
        return check_measured(y, fitted.family, fitted.outcome)
    except DataError as error:
        raise DataError(
            f"The new rows' values of {fitted.outcome!r} are too alike to fit a null model of "
            "their own. Give more rows, or pass null='training' to pr.fitstat."
        ) from error
