"""Recover the names that statsmodels rewrites or hides: outcomes, categories, rows, formulas."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.source import Source
from ..models.outcomes import plain

_LEVEL = re.compile(r"(.*?)\[(?:T\.)?(.*)\]", re.DOTALL)


def outcome(model: Any) -> str:
    formula = getattr(model, "formula", None)
    if isinstance(formula, str):
        return formula.partition("~")[0].strip()
    name = model.data.ynames
    return "y" if name is None or isinstance(name, list) else str(name)


def binary(model: Any) -> dict[str, Any]:
    """The outcome's name and its categories, the event last.

    A formula turns a text outcome into two dummies, and statsmodels then models the *first*.
    """
    names = model.data.ynames
    if not isinstance(names, list):
        return {"categories": (0, 1)}
    name, levels = _split(model, names)
    if levels is None:
        return {"outcome": str(names[0]), "categories": (0, 1)}
    return {
        "outcome": name,
        "categories": (levels[1] if len(levels) == 2 else "the rest", levels[0]),
    }


def ordinal(model: Any) -> tuple[Any, ...]:
    return tuple(plain(label) for label in model.labels)


def multinomial(model: Any) -> tuple[str, tuple[Any, ...]]:
    spelled = [model._ynames_map[j] for j in range(model.wendog.shape[1])]
    name, levels = _split(model, spelled)
    if levels is not None:
        return name, levels
    if getattr(model.data.orig_endog, "ndim", 1) == 1 and not isinstance(
        model.data.orig_endog, np.ndarray
    ):
        return outcome(model), _originals(spelled, pd.Series(model.data.orig_endog))
    return outcome(model), _originals(spelled, None)


def source(model: Any, X: Array) -> Source:
    data, n_rows = model.data, X.shape[1]
    names = [str(name) for name in data.xnames or ()][: len(X)]
    at = getattr(data, "const_idx", None)
    constant = int(at) if at is not None and X.size and X[at, 0] == 1 else None
    dropped = getattr(data, "missing_row_idx", None)
    dropped = [] if dropped is None else dropped
    n_given = n_rows + len(dropped)
    rows = np.delete(np.arange(n_given), dropped) if len(dropped) else None
    fields: dict[str, Any] = {"columns": tuple(names), "constant": constant}

    frame = getattr(data, "frame", None)
    spec = getattr(data, "model_spec", None) or getattr(data, "design_info", None)
    if frame is not None and spec is not None:
        from ..core.frames import as_frame
        from ..models.recipe import FormulaSource, take_probe
        from .foreign_recipe import ForeignRecipe

        frame = as_frame(frame)
        if len(frame) != n_given and frame.index.is_unique:
            n_given, rows = len(frame), frame.index.get_indexer(data.row_labels)
        if len(frame) == n_given:
            return FormulaSource(
                n_given=n_given,
                rows=rows,
                frame=frame,
                index=frame.index,
                formula=str(model.formula),
                recipe=ForeignRecipe.of(spec),
                probe=take_probe(X, rows),
                **fields,
            )
    index = getattr(data.orig_exog, "index", None)
    if index is not None and len(index) != n_given:  # only the kept rows' labels survive
        place = np.zeros(n_given, dtype=np.intp)
        place[rows] = np.arange(n_rows)
        index = index[place]
    return Source(n_given=n_given, rows=rows, index=index, **fields)


def _split(model: Any, names: list[Any]) -> tuple[str, tuple[Any, ...] | None]:
    """Read dummies' names such as ``y[no]`` and ``y[yes]`` as an outcome and its levels."""
    matches = [_LEVEL.fullmatch(str(name)) for name in names]
    if not all(matches):
        return "", None
    name = next(match[1] for match in matches if match)
    frame = getattr(model.data, "frame", None)
    column = frame[name] if isinstance(frame, pd.DataFrame) and name in frame.columns else None
    return name, _originals([match[2] for match in matches if match], column)


def _originals(spelled: list[Any], column: pd.Series | None) -> tuple[Any, ...]:
    """Undo the turning of categories into text: from the data, or else by reading numbers back."""
    if column is not None:
        values = {str(plain(value)): plain(value) for value in column.dropna().unique()}
        if all(str(name) in values for name in spelled):
            return tuple(values[str(name)] for name in spelled)
    try:
        return tuple(plain(float(name)) for name in spelled)
    except (TypeError, ValueError):
        return tuple({"True": True, "False": False}.get(name, plain(name)) for name in spelled)
