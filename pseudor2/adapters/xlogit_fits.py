"""xlogit's conditional logit. It keeps no rows, and takes them in long form."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.design import Design
from ..core.family import Label
from ..core.frames import as_frame, is_frame, plain
from ..core.model import Model
from ..core.problem import Problem
from ..core.sample import Sample
from ..core.source import Source, named_column
from ..core.weights import check_weights, one_a_row
from ..errors import DataError, ModelError
from ..families import Choice, Conditional
from ..families.choice import with_alternatives
from ..families.conditional import in_sets
from ..models.estimation import Foreign, as_given, maximum_likelihood
from ..models.new_data import OUT_OF_SAMPLE, OWN_NULL, matching_outcomes
from .registry import register_adapter

_LONG_FORM = "the long rows that it takes: one for each alternative of each chooser, in order"


@register_adapter("xlogit._choice_model.ChoiceModel")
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
    if model.coeff_ is None:
        raise ModelError("This xlogit model is not fitted yet. Call its fit method first.")
    if type(model).__name__ != "MultinomialLogit" or "_scale_factor" in model.coeff_names:
        raise ModelError(
            "Of xlogit's models only MultinomialLogit is supported, with no scale_factor. For the "
            "others, give pr.fitstat_from_summary the log-likelihoods."
        )
    if X is None or y is None:
        raise DataError(f"xlogit keeps no data. Pass X and y too, as {_LONG_FORM}.")
    problem, mass = _problem(model, X, y, weights, weight_type, offset)
    params = np.array([_coefficient(model, label) for label in problem.labels])
    if new_data is None:
        new_data = _are_new(model, problem, params, mass)
    if new_data:
        return as_given(problem, params, OUT_OF_SAMPLE, fit_notes=(OWN_NULL,))
    return maximum_likelihood(problem, Foreign(params, advice="Refit with a higher maxiter"))


def _coefficient(model: Any, label: Label) -> float:
    name = label.term
    if label.equation not in (None, "attributes"):
        alternative = next(own for own in model.alternatives if own == label.equation)
        name = f"{'_intercept' if name == 'Intercept' else name}.{alternative}"
    return float(model.coeff_[list(model.coeff_names).index(name)])


def _problem(
    model: Any, X: Any, y: Any, weights: Any, weight_type: str | None, offset: Any
) -> tuple[Problem, float]:
    """The problem, and what its weights were divided by."""
    J, names = len(model.alternatives), [str(name) for name in model._varnames]
    frame = as_frame(X) if is_frame(X) else None
    n_rows, index = len(X if frame is None else frame), None if frame is None else frame.index
    if n_rows % J:
        raise DataError(f"X has {n_rows:,} rows for {J} alternatives. xlogit needs {_LONG_FORM}.")
    where: dict[str, Any] = {"n_given": n_rows, "frame": frame, "index": index}
    values = Source(columns=tuple(names), **where).design(X).numbers
    # xlogit knows an alternative by its place among the chooser's rows.
    alternative = pd.Series(np.tile(model.alternatives, n_rows // J))
    outcome = matching_outcomes(named_column(X, y, "outcome"), X if frame is None else frame)
    chosen = _chosen(outcome, frame, alternative)
    own = [j for j, name in enumerate(names) if name not in model._isvars]
    traits = [j for j in range(len(names)) if j not in own]
    offset = named_column(X, offset, "offset")
    offset = None if offset is None else one_a_row(offset, n_rows, "offsets")[None]
    problem = Problem(
        family=Conditional(),
        sample=Sample(chosen[None], Design(values[:, own]), offset=offset),
        source=Source(columns=tuple(names[j] for j in own), **where),
        outcome=str(outcome.name or "choice"),
        categories=(0, 1),
    )
    if by_alternative := bool(traits or model._fit_intercept):
        at = int(model._fit_intercept)
        part = np.concatenate([np.ones((1, at, n_rows)), values[:, traits]], axis=1)
        columns = ("Intercept",)[:at] + tuple(names[j] for j in traits)
        problem = replace(
            problem,
            family=Choice(base_alternative=plain(model.base_alt)),
            sample=replace(problem.sample, parts=(Design(part),)),
            part_sources=(Source(columns=columns, constant=0 if at else None, **where),),
        )
    scale = 1.0
    if weights is not None:
        weights = check_weights(named_column(X, weights, "weights"), n_rows)
        offered, by_chooser = np.flatnonzero(weights), weights.reshape(-1, J).max(axis=1)
        if (by_chooser != 1).any():
            problem = problem.weighted(np.where(weights > 0, by_chooser.repeat(J), 0), weight_type)
            scale = weights[offered[0]] / problem.sample.row_weights[0]
        else:
            problem = problem.keep(offered)
    rows = problem.source.positions
    if by_alternative:
        return with_alternatives(problem, pd.Series(rows // J), alternative.iloc[rows]), scale
    return in_sets(problem, pd.Series(rows // J)), scale


def _chosen(outcome: pd.Series, frame: pd.DataFrame | None, alternative: pd.Series) -> np.ndarray:
    """Read 0 and 1, or the chosen alternative's name in each of a chooser's rows."""
    J = alternative.nunique()
    by_chooser = outcome.to_numpy().reshape(-1, J)
    if outcome.isin([0, 1]).all() and (by_chooser.astype(int).sum(axis=1) == 1).all():
        return outcome.to_numpy().astype(np.int8)
    for _, column in () if frame is None else frame.items():
        if set(column.iloc[:J]) == set(alternative.iloc[:J]):
            alternative = column
            break
    chosen = outcome.to_numpy() == alternative.to_numpy()
    if (chosen.reshape(-1, J).sum(axis=1) != 1).any():
        raise DataError(f"y must mark one choice in each {J} rows. xlogit needs {_LONG_FORM}.")
    return chosen.astype(np.int8)


def _are_new(model: Any, problem: Problem, params: Array, scale: float) -> bool:
    """The training rows give the log-likelihood that xlogit noted."""
    if problem.source.n_given != model.sample_size * len(model.alternatives):
        return True
    loglik = scale * problem.fits(params[None]).loglik[0]
    if np.isclose(loglik, model.loglikelihood, rtol=1e-8):
        return False
    raise DataError(
        f"These rows give a log-likelihood of {loglik:.3f}, and the xlogit fit had "
        f"{model.loglikelihood:.3f}. Pass its weights times its avail as weights=, and its addit "
        "as offset=; or new_data=True if they are other choosers."
    )
