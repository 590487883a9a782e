"""A categorical model seen as forecasts, for calibration, ROC curves and decision curves."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..adapters.registry import Given, as_model
from ..core.arrays import Array
from ..core.fits import Fits
from ..core.limits import limit_predictions
from ..core.model import Model
from ..core.reasons import UNKNOWN_CLUSTERS
from ..errors import DataError, ModelError, check_choice
from .bootstrap import with_dependence
from .lineup import Names, named, with_data


class View(NamedTuple):
    """One yes-or-no forecast of each row: whether it came true, and its chance."""

    name: str
    happened: np.ndarray
    chance: Array


def with_predictions(model: Any, X: Any, y: Any, rows: dict[str, Any], purpose: str) -> Model:
    """A categorical model whose predictions are known, under the clusters in `rows` if any."""
    for option in rows:
        check_choice("option", option, ("weights", "weight_type", "offset", "new_data", "cluster"))
    options, cluster = dict(rows), rows.get("cluster")
    options.pop("cluster", None)
    if with_data(model):
        model, X, y = (*model, None)[:3]
    fitted = as_model(model, Given(X, y, **options))
    if "categorical" not in fitted.family.kinds:
        raise ModelError(
            f"Cannot {purpose}: it needs a binary, ordered or multinomial model with one row for "
            f"each observation, and this is {fitted.title}. pr.fitstat and pr.check take it."
        )
    fitted.demand(purpose, "probabilities")
    if fitted.infinite is not None and fitted.fits.estimates is not None:
        limit = limit_predictions(fitted.fits, np.ones(1, dtype=bool))
        fitted = replace(fitted, fits=fitted.fits.knowing(probabilities=limit["probabilities"]))
    if hasattr(fitted, "by_groups"):
        fitted = fitted.by_groups()
    if cluster is None:
        return fitted
    lacks = {need: why for need, why in fitted.lacks.items() if why != UNKNOWN_CLUSTERS}
    return with_dependence(replace(fitted, lacks=lacks), cluster)


def several(
    models: Any, names: Names, X: Any, y: Any, rows: dict[str, Any], purpose: str
) -> dict[str, Model]:
    """The same for one model, a list or a dict of them. A lone model's name is empty."""
    given = named(models, names)
    if len(given) == 1 and names is None and not isinstance(models, dict):
        given = {"": given.popitem()[1]}
    return {name: with_predictions(model, X, y, rows, purpose) for name, model in given.items()}


def binary_on_same_rows(
    models: tuple[Any, ...], names: Names, X: Any, y: Any, rows: dict[str, Any], purpose: str
) -> dict[str, Model]:
    """Binary models that can be compared row by row."""
    given = models[0] if len(models) == 1 else list(models)
    found = several(given, names, X, y, rows, purpose)
    first = next(iter(found.values()))
    for fitted in found.values():
        if len(fitted.categories) != 2:
            raise ModelError(
                f"Cannot {purpose}: it needs a binary model. With more categories, ask "
                "pr.fitstat for measures='concordance'."
            )
        same = np.array_equal(fitted.sample.y, first.sample.y)
        if not same or not np.allclose(fitted.sample.row_weights, first.sample.row_weights):
            raise DataError(
                f"Cannot {purpose}: the models differ in their rows, outcomes or weights. Fit "
                "them to the rows that are complete for all, or pass the same new rows as X=."
            )
    return {name or fitted.title: fitted for name, fitted in found.items()}


def binary_views(fitted: Model) -> list[View]:
    """A binary model has its event, an ordered one each "or higher", others each category."""
    happened, chances = as_binary(fitted.fits)
    names = [str(name) for name in fitted.categories[-happened.shape[1] :]]
    if getattr(fitted.family, "ordered", False):
        names = [f"{name} or higher" for name in names]
    return [View(*parts) for parts in zip(names, happened[0], chances[0], strict=True)]


def as_binary(fits: Fits) -> tuple[np.ndarray, Array]:
    """The views' outcomes and chances for a batch: (batch, views, rows)."""
    y, p = fits.y[:, None], fits.probabilities
    codes = np.arange(p.shape[1])[:, None]
    if len(codes) == 2:
        return y == 1, p[:, 1:]
    if getattr(fits.family, "ordered", False):
        return y >= codes[1:], p[:, :0:-1].cumsum(axis=1)[:, ::-1]
    return y == codes, p
