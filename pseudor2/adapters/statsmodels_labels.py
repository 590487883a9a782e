"""What every statsmodels class keeps alike: rows, designs, and the names that it rewrites."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array, Indices
from ..core.design import Design
from ..core.family import Family
from ..core.frames import as_frame
from ..core.problem import Problem
from ..core.sample import Sample
from ..core.source import Source
from ..core.variance import Clustered
from ..core.weights import is_whole
from ..errors import DataError
from ..models.outcomes import plain
from ..models.recipe import FormulaSource, take_probe
from .foreign_recipe import ForeignRecipe
from .slips import check_formula, check_labelled, check_products, check_values, check_weights_order

_LEVEL = re.compile(r"(.*?)\[(?:T\.)?(.*)\]", re.DOTALL)

Reading = tuple[Problem, Array, Array | None]
"""A problem, the estimates in the core's layout, and their Jacobian if that layout differs."""


def base_problem(
    model: Any, family: Family, y: np.ndarray, first_name: int = 0, **fields: Any
) -> Problem:
    """The rows, design, offset and names that every class keeps in the same way.

    `first_name` is where the design's names start among those of the parameters.
    """
    if isinstance(getattr(model, "formula", None), str):
        check_formula(model.formula)
    X = np.empty((len(y), 0)) if model.exog is None else np.asarray(model.exog, dtype=float)
    given = [getattr(model, name, None) for name in ("offset", "exposure")]
    parts = [np.asarray(part, dtype=float) for part in given if part is not None]
    offset = None
    if parts and family.blocks[0].n_equations == 1:
        offset = np.sum([np.broadcast_to(part, len(y)) for part in parts], axis=0)[None]
    return Problem(
        family=family,
        sample=Sample(y[None], Design(X.T[None]), offset=offset),
        source=source(model, X.T, first_name),
        **{"outcome": outcome(model), **fields},
    )


def declared_type(weights: Array) -> str:
    """Trials and `freq_weights` say that they are counts, unless they cannot be."""
    return "frequency" if is_whole(weights) else "sampling"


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


def source(model: Any, X: Array, first_name: int = 0) -> Source:
    data, n_rows = model.data, X.shape[1]
    names = [str(name) for name in data.xnames or ()][first_name : first_name + len(X)]
    if first_name:  # a hurdle model renames its columns
        names = [str(name) for name in getattr(data.orig_exog, "columns", names)]
    at = getattr(data, "const_idx", None)
    constant = int(at) if at is not None and X.size and X[at, 0] == 1 else None
    n_given, rows = _kept(model)
    fields: dict[str, Any] = {"columns": tuple(names), "constant": constant}

    frame = getattr(data, "frame", None)
    spec = getattr(data, "model_spec", None) or getattr(data, "design_info", None)
    if frame is not None and spec is not None:
        frame = as_frame(frame).copy(deep=False)
        fields |= {"formula": str(model.formula), "recipe": ForeignRecipe.of(spec, frame)}
        rows, lost = _in_frame(model, frame)
        if lost or _shuffled(
            frame, rows, {**dict(zip(names, X, strict=True)), outcome(model): model.endog}
        ):
            n_given, rows = _kept(model)
            return _Unaligned(
                n_given=n_given, rows=rows, frame=frame, probe=take_probe(X, rows), **fields
            )
        where = {"n_given": len(frame), "rows": rows, "frame": frame, "index": frame.index}
        found = FormulaSource(probe=take_probe(X, rows), **where, **fields)
        check_labelled(found)
        check_values(found.formula, frame, rows)
        check_products(found, X)
        return found
    index = getattr(data.orig_exog, "index", None)
    if index is not None and len(index) != n_given:  # only the kept rows' labels survive
        place = np.zeros(n_given, dtype=np.intp)
        place[rows] = np.arange(n_rows)
        index = index[place]
    return Source(n_given=n_given, rows=rows, index=index, **fields)


def with_weights_named(source: Source, model: Any) -> Source:
    """Find the column that holds the fit's weights, so that new rows can use theirs."""
    kinds = {"GLM": ("freq_weights", "var_weights"), "WLS": ("weights",), "GEE": ("weights",)}
    given = (getattr(model, name) for name in kinds.get(type(model).__name__, ()))
    used = [values for values in given if np.ndim(values) == 1 and np.any(values != 1)]
    names = [holder(source, _by_sample_row(source, model, values)) for values in used]
    for values, name in zip(used, names, strict=True):
        if name is None and type(source) is FormulaSource:
            check_weights_order(np.asarray(values, dtype=float), source)
    return replace(source, weights=names[0]) if len(names) == 1 else source


def clusters(source: Source, model: Any, groups: np.ndarray) -> Clustered:
    """The clusters that statsmodels was given, one for each of its own rows."""
    values = _by_sample_row(source, model, groups)
    return Clustered.of(pd.factorize(values, sort=True)[0], holder(source, values) or "")


class _Unaligned(FormulaSource):
    """A fit whose frame has since been reordered, with no labels left to match the rows by."""

    def column(self, given: Any, what: str) -> pd.Series:
        if isinstance(given, str | pd.Series):
            raise DataError(
                f"The data frame's rows were reordered or dropped after the fit, and its index no "
                f"longer identifies them, so the {what} cannot be matched. Fit the model again."
            )
        return super().column(given, what)


def _kept(model: Any) -> tuple[int, Indices | None]:
    """How many rows statsmodels was given, and the places of those that it kept."""
    dropped = getattr(model.data, "missing_row_idx", None)
    dropped = [] if dropped is None else dropped
    n_given = len(model.endog) + len(dropped)
    return n_given, np.delete(np.arange(n_given), dropped) if len(dropped) else None


def _in_frame(model: Any, frame: pd.DataFrame) -> tuple[Indices | None, bool]:
    """Where the fit's rows are in the frame now, and whether their labels fail to tell."""
    (n_given, rows), labels = _kept(model), model.data.row_labels
    if len(frame) == n_given:
        now = frame.index if rows is None else frame.index[rows]
        if labels is None or now.equals(labels):
            return rows, False
    if labels is None or not frame.index.is_unique:
        return None, True
    rows = frame.index.get_indexer(labels)
    return rows, bool((rows < 0).any())


def _shuffled(frame: pd.DataFrame, rows: Indices | None, fitted: dict[str, Any]) -> bool:
    """Whether a column still has the fit's values, but under other labels."""
    names = [name for name in fitted if name in frame.columns and np.ndim(fitted[name]) == 1]
    for name in dict.fromkeys(names[:2] + names[-1:]):  # sorting moves every column
        column, values = frame[name], fitted[name]
        if isinstance(column, pd.Series) and column.dtype.kind in "iuf":
            some = slice(None, None, len(values) // 500 + 1)
            now = np.asarray(column.array[some if rows is None else rows[some]], dtype=float)
            if not np.array_equal(now, values[some]) and pd.Series(values[some]).isin(column).all():
                return True
    return False


def _by_sample_row(source: Source, model: Any, values: Any) -> np.ndarray:
    """Line a value for each of statsmodels' rows up with ours, which split or drop some."""
    aligned = type(source) is FormulaSource and source.frame is not None
    rows = _in_frame(model, source.frame)[0] if aligned else _kept(model)[1]
    values = np.asarray(values)
    if rows is None or len(values) != len(rows):
        return values[source.positions]
    return values[pd.Index(rows).get_indexer(source.positions)]


def holder(source: Source, values: np.ndarray) -> str | None:
    """The name of the frame's column that has these values in the sample's rows, if one does."""
    if source.frame is None or isinstance(source, _Unaligned):
        return None
    rows = source.positions
    for name, column in source.frame.items():
        sizes = (5, len(rows)) if isinstance(name, str) else ()
        if sizes and all(
            pd.Index(column.iloc[rows[:n]]).equals(pd.Index(values[:n])) for n in sizes
        ):
            return name
    return None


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
