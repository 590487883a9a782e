"""Models from raw predictions."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.design import Design
from ..core.fits import Known
from ..core.frames import category_code, check_order, numeric, plain
from ..core.model import Model
from ..core.problem import Problem
from ..core.reasons import OTHER_ROWS, UNKNOWN_ROWS, Reason
from ..core.sample import Sample
from ..core.source import Source
from ..errors import DataError, OptionError, check_choice, check_count, listing
from ..families import CATEGORICAL, CategoricalFamily, Multinomial, get_family
from ..models.outcomes import as_series, code_categories

_NO_DESIGN = Reason(
    "no_design", "only predictions were given, not the model's coefficients and design"
)


def from_predictions(
    y: Any,
    probabilities: Any = None,
    *,
    linear_predictor: Any = None,
    family: str | None = None,
    link: str | None = None,
    cutpoints: Sequence[float] | None = None,
    categories: Sequence[Any] | None = None,
    base: Any = None,
    n_params: int | None = None,
    weights: Any = None,
    weight_type: str | None = None,
    name: str = "",
) -> Model:
    """Describe any model by its outcomes and its predictions for them.

    Parameters
    ----------
    y
        The outcome of each row.
    probabilities
        The event's probability for each row, or one column a category, in `categories`' order.
        A frame's columns are matched by name, if each is named for a category.
    linear_predictor
        In place of probabilities: one value a row, or for a multinomial logit one column for
        each category but the base.
    family, link
        By default binary with two categories, ordinal with `cutpoints`, and otherwise
        multinomial. With probabilities, naming the link gives the latent measures too.
    categories, base, weights, weight_type
        As in `fit`.
    n_params
        The number of parameters, intercepts included, if the model was fitted to these rows by
        maximum likelihood. It gives the LR test and the information criteria.
    """
    if (probabilities is None) == (linear_predictor is None):
        raise OptionError("Give either probabilities or linear_predictor.")
    outcomes = as_series(y)
    given = linear_predictor if probabilities is None else probabilities
    ordinal = family == "ordinal" or (family is None and cutpoints is not None)
    if categories is None and isinstance(probabilities, pd.DataFrame):
        seen, columns = set(outcomes.dropna().unique()), set(probabilities.columns)
        has_order = outcomes.dtype.kind in "biuf" or getattr(outcomes.dtype, "ordered", False)
        if seen < columns or (seen == columns and not (ordinal and has_order)):
            categories = list(probabilities.columns)
    codes, order = code_categories(outcomes, categories, ordered=ordinal)
    if (named := _by_name(probabilities, order)) is not None:
        given = named
    family = "ordinal" if ordinal else family or ("binary" if len(order) <= 2 else "multinomial")
    if check_choice("family", family, CATEGORICAL) == "binary" and len(order) > 2:
        raise DataError(f"A binary outcome has two categories, but y has {listing(order)}.")
    at = 0 if base is None else category_code(base, order, "base category")
    if at and family != "multinomial":
        raise OptionError("base is for multinomial models. Order the others with categories=.")
    values = np.atleast_2d(numeric(given, "predictions").T)
    if values.ndim != 2 or values.shape[1] != len(codes):
        raise DataError(
            f"y has {len(codes):,} rows but the predictions have {values.shape[-1]:,}. "
            "They must match."
        )
    check_order(y, given, "y", "predictions")
    check_order(weights, y, "weights", "y")
    check_order(weights, given, "weights", "predictions")
    # The predictions travel as the design, so that dropping rows keeps them in line.
    problem = Problem(
        family=get_family(family, link, len(order), at),
        sample=Sample(codes[None], Design(values[None])),
        source=Source(n_given=len(codes), index=outcomes.index),
        outcome=str(outcomes.name or "y"),
        categories=order,
    ).weighted(weights, weight_type)
    problem.check_categories(all_seen=False)
    values = problem.sample.design.numbers
    problem = replace(problem, sample=replace(problem.sample, design=Design(values[:, :0])))
    lacks: dict[str, Reason] = dict.fromkeys(("design", "covariance"), _NO_DESIGN)
    if probabilities is None:
        known = _from_predictor(problem, values, cutpoints)
    else:
        known = _from_probabilities(problem, values, link is not None, lacks)
        name = name or (f"{family.capitalize()} predictions" if link is None else "")
    if n_params is None:
        lacks["parameters"] = lacks["maximum"] = Reason(
            "unknown_size", "the number of parameters is not known"
        )
        lacks["rows"] = UNKNOWN_ROWS
    else:
        n_null = problem.family.n_params(int(problem.family.has_intercept))
        known["n_params"] = check_count("n_params", n_params, n_null)
    fitted = Model.of(problem, problem.fits(known=known), lacks, name=name)
    if categories is None and named is None and not ordinal:
        _check_assumed_order(fitted, single=values.shape[1] == 1)
    return fitted


def _by_name(probabilities: Any, categories: Sequence[Any]) -> pd.DataFrame | None:
    """The columns in the categories' order, if they are named as ``2``, ``p2`` or ``.pred_2``."""
    if not isinstance(probabilities, pd.DataFrame) or probabilities.shape[1] != len(categories):
        return None
    names = [str(plain(name)).casefold() for name in probabilities.columns]
    wanted = [str(category).casefold() for category in categories]
    for first in wanted:
        if found := re.fullmatch(f"(.*){re.escape(first)}(\\W*)", names[0]):
            spelt = [f"{found[1]}{category}{found[2]}" for category in wanted]
            if sorted(spelt) == sorted(set(names)):
                return probabilities.iloc[:, [names.index(name) for name in spelt]]
    return None


def _check_assumed_order(fitted: Model, *, single: bool) -> None:
    """Ask for the categories' order, if the other one in common use suits the outcomes better.

    That is the other event of two, or sorted labels, which scikit-learn always uses.
    """
    order = fitted.categories
    if order == (0, 1):
        return
    other = order[::-1]
    if not single or len(order) > 2:
        other = tuple(sorted(order, key=lambda value: (isinstance(value, str), value)))
    p, y = fitted.fits.probabilities[0], fitted.sample.y[0]
    places, rows = np.array([other.index(category) for category in order]), np.arange(len(y))
    if (p[places[y], rows] - p[y, rows]) @ fitted.sample.row_weights > 1e-9:
        raise DataError(
            f"The predictions were taken to follow the categories {listing(order)}, with a single "
            f"column for the last, but they fit better in the order {listing(other)}. Say which "
            f"is meant, as in categories={list(other)!r}."
        )


def on_known_rows(fitted: Model, new_data: bool | None) -> Model:
    """Record the user's word on whether predictions are for the rows that they were fitted to."""
    if new_data is None:
        return fitted
    lacks = {need: why for need, why in fitted.lacks.items() if why != UNKNOWN_ROWS}
    return replace(fitted, lacks=lacks | {"maximum": OTHER_ROWS} if new_data else lacks)


def check_maximum(fitted: Model) -> Model:
    """Refuse predictions that are said to maximise the likelihood, where they plainly do not."""
    if fitted.lacks.get("design") != _NO_DESIGN or "maximum" in fitted.lacks:
        return fitted
    fits, family = fitted.fits, fitted.family
    if "likelihood" in fitted.lacks:
        return fitted
    slack = 1e-3 * abs(fits.loglik_null[0])  # predictions may be rounded
    gain = fits.loglik_null[0] - fits.loglik[0]
    if isinstance(family, Multinomial):  # would two columns fit better the other way round?
        logs = np.log(np.maximum(fits.probabilities[0], 1e-300))
        crossed = (family.indicators(fits.y)[0] * fitted.sample.row_weights) @ logs.T
        moved = crossed - np.diag(crossed)[:, None]
        gain = max(gain, (moved + moved.T).max())
    if gain > slack:
        raise DataError(
            "n_params says that the model was fitted to these rows by maximum likelihood, but the "
            "null model, or the same columns in another order, would fit them better. The columns "
            f"must follow the categories {listing(fitted.categories)}, and a single column is for "
            "the last. For other rows pass new_data=True; for other fits leave n_params out."
        )
    return fitted


def _from_predictor(problem: Problem, eta: Array, cutpoints: Any) -> Known:
    family = problem.family
    cuts = numeric([] if cutpoints is None else cutpoints, "cutpoints").reshape(1, -1)
    if cuts.size != family.n_ancillary or (np.diff(cuts) <= 0).any():
        raise DataError(f"This {family.name} model needs {family.n_ancillary} rising cutpoints.")
    if eta.shape[1] != family.n_equations:
        raise DataError(
            f"This {family.name} model needs {family.n_equations} column(s) of linear predictors, "
            f"not {eta.shape[1]}."
        )
    return {"linear_predictor": eta, "ancillary": cuts}


def _from_probabilities(
    problem: Problem, p: Array, linked: bool, lacks: dict[str, Reason]
) -> Known:
    family = problem.family
    assert isinstance(family, CategoricalFamily)
    if p.min() < 0 or p.max() > 1:
        raise DataError(
            f"Probabilities lie from 0 to 1, but these run from {p.min():g} to {p.max():g}. "
            "If they are log-odds, pass them as linear_predictor."
        )
    if p.shape[1] == 1 and family.n_categories == 2:
        p = np.concatenate([1 - p, p], axis=1)
    if p.shape[1] != family.n_categories:
        raise DataError(
            f"The probabilities have {p.shape[1]} columns, but the categories are "
            f"{listing(problem.categories)}. Give one column each, or list them in categories=."
        )
    sums = p.sum(axis=1, keepdims=True)
    if np.abs(sums - 1).max() > 0.011:
        raise DataError("Each row's probabilities must sum to 1. Check the columns.")
    p = p / np.where(np.abs(sums - 1) > 1e-9, sums, 1)  # rounded for print
    observed = np.take_along_axis(p, problem.sample.y[:, None, :].astype(np.intp), axis=1)[:, 0]
    if not observed.all():
        lacks["likelihood"] = Reason(
            "impossible_outcome",
            f"{(observed == 0).sum():,} rows have a probability of 0 for their own outcome, so "
            "the log-likelihood is minus infinity",
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        known: Known = {"probabilities": p, "pointwise_loglik": np.log(observed)}
        if isinstance(family, Multinomial):
            eta = np.log(p[:, family.others] / p[:, family.base, None])
        else:
            eta = family.link.ppf(p[:, 1:].sum(axis=1, keepdims=True))
    if not linked:
        lacks["latent"] = Reason(
            "no_link", "probabilities alone imply no latent variable, as the link is not known"
        )
    elif not np.isfinite(eta).all():
        lacks["latent"] = Reason(
            "certain", "some probabilities are exactly 0 or 1; pass the linear predictor"
        )
    else:
        known["linear_predictor"] = eta
    return known
