"""A fitted model, evaluated on other rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..adapters.registry import Given
from ..core.arrays import Array
from ..core.fits import Fits
from ..core.frames import as_frame, is_frame
from ..core.model import Need, Record
from ..core.sample import Sample
from ..core.source import Source
from ..errors import DataError, ModelError, OptionError
from ..families import CategoricalFamily
from .formula import complete_rows
from .outcomes import as_series, check_measured, code_categories
from .preparation import with_counts
from .problem import OTHER_ROWS, Problem, one_a_row

OUT_OF_SAMPLE: dict[Need, str] = dict.fromkeys(("maximum", "design", "covariance"), OTHER_ROWS)
OWN_NULL = "Out-of-sample fit. The null is an intercept-only model of the evaluated rows."


def on_new_data(record: Record, given: Given) -> Record:
    """Keep a record's estimates, and swap its rows for those given."""
    if record.params is None or record.kinds or record.family.name == "weibull":
        raise ModelError(f"{record.title} cannot be evaluated on new rows.")
    problem = _problem(record, given)
    problem.check_categories(all_seen=False)
    fits = problem.fits(record.params[None], n_params=record.fits.n_params, at_maximum=False)
    same = fits.nobs == record.fits.nobs and np.isclose(fits.loglik, record.fits.loglik, 1e-10, 0)
    if same and not given.new_data:
        return record
    note = OWN_NULL
    if given.null == "training":
        fits = fits.but(**training_null(record.fits, fits.sample))
        note = "Out-of-sample fit. The null is the intercept-only model of the training rows."
    lacks = {need: why for need, why in record.lacks.items() if need in ("latent", "nested")}
    return problem.record(
        fits, lacks | OUT_OF_SAMPLE, (note,), params=record.params, name=record.name
    )


def training_null(trained: Fits, sample: Sample) -> dict[str, Any]:
    """What `Fits` of other rows need in order to be judged against the training rows' null."""
    known = {"pointwise_loglik_null": trained.null_on(sample), "fixed_null": True}
    if isinstance(trained.family, CategoricalFamily):
        known["null_shares"] = trained.null_shares
    else:
        known["null_mean"] = trained.null_mean_on(sample)
    return known


def new_offset(record: Record, data: Any, offset: Any, n_rows: int) -> Array | None:
    """The offset (1, rows) of new rows, which a model fitted with one cannot do without."""
    if record.sample.offset is None:
        if offset is not None:
            raise OptionError("The model was fitted without an offset, so new rows take none.")
        return None
    offset = record.source.offset if offset is None else offset
    if offset is None:
        raise DataError("The model has an offset, so pass the new rows' offset as offset=.")
    return one_a_row(named_column(data, offset, "offset"), n_rows, "offsets")[None]


def named_column(data: Any, given: Any, what: str) -> Any:
    """Look a column name up in the data, and pass values through."""
    if not isinstance(given, str):
        return given
    if not is_frame(data) or given not in as_frame(data).columns:
        raise DataError(f"The data have no column {given!r} for the {what}. Pass its values.")
    return as_frame(data)[given]


def matching_outcomes(y: Any, n_rows: int) -> pd.Series:
    values = as_series(y)
    if len(values) != n_rows:
        raise DataError(f"X has {n_rows:,} rows but y has {len(values):,}. They must match.")
    return values


def _problem(record: Record, given: Given) -> Problem:
    old = record.source
    data = as_frame(given.X) if is_frame(given.X) else given.X
    frame = data if isinstance(data, pd.DataFrame) else None
    y = old.outcome(data) if given.y is None else named_column(data, given.y, "outcome")
    if np.ndim(data) not in (1, 2):
        raise DataError(f"X must be a data frame or an array of rows, not {type(data).__name__}.")
    n_given = len(data)
    if np.ndim(y) == 2 and np.shape(y)[1] == 2 and record.family.name == "binary":
        outcomes = [matching_outcomes(column, n_given) for column in np.asarray(y).T]
    else:
        outcomes = [matching_outcomes(y, n_given)]
    complete = np.all([values.notna() for values in outcomes], axis=0)
    if frame is not None:
        complete &= complete_rows(frame, [v for v in old.variables if v in frame.columns])
    rows = np.flatnonzero(complete)
    X = old.design(np.asarray(data)[rows] if frame is None else frame.iloc[rows])
    outcomes = [values.iloc[rows] for values in outcomes]
    offset = new_offset(record, data, given.offset, n_given)
    weights = named_column(data, given.weights, "weights")
    weights = None if weights is None else one_a_row(weights, n_given, "weights")[rows]
    problem = Problem(
        family=record.family,
        sample=Sample(
            np.zeros((1, len(rows))), X[None], offset=None if offset is None else offset[:, rows]
        ),
        source=Source(
            n_given=n_given, rows=rows, frame=frame, index=None if frame is None else frame.index
        ),
        outcome=record.outcome,
        categories=record.categories,
        terms=record.terms,
    )
    weight_type = given.weight_type or (record.weight_type if weights is not None else None)
    if not isinstance(record.family, CategoricalFamily):
        y = check_measured(outcomes[0], record.family.name, record.outcome)
    elif len(outcomes) == 2 or (record.categories == (0, 1) and outcomes[0].dtype.kind == "f"):
        return with_counts(problem, outcomes, weights, weight_type)
    else:
        y = code_categories(outcomes[0], record.categories)[0]
    return replace(problem, sample=replace(problem.sample, y=y[None])).weighted(
        weights, weight_type
    )
