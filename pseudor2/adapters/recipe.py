"""Replay a formula's coding on new rows, whether formulaic or patsy made it."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array, Indices
from ..core.errors import DataError, listing
from ..core.frames import as_frame, is_frame
from ..core.source import Source
from .formula import caller_context, evaluate_outcome, mentions, parse, tidy_columns


@dataclass(frozen=True, eq=False, kw_only=True)
class FormulaSource(Source):
    """The data behind a formula fit.

    Attributes
    ----------
    formula, spec : the formula's text, and formulaic's or patsy's recipe for its right side.
    context : the user's functions and constants that the formula names.
    probe : the positions in `frame` of a few fitted rows, and their design (columns, rows), to
        check the recipe against. See `take_probe`.
    """

    formula: str
    spec: Any
    context: Mapping[str, Any] = field(default_factory=dict)
    probe: tuple[Indices, Array]

    @cached_property
    def factors(self) -> dict[str, tuple[Any, ...] | None]:
        """The code of each factor of the right side, with its levels if it is categorical."""
        if hasattr(self.spec, "factor_infos"):
            return {f.code: info.categories for f, info in self.spec.factor_infos.items()}
        levels = {
            expr: tuple(state["categories"])
            for expr, (_, state) in self.spec.encoder_state.items()
            if "categories" in state
        }
        return {
            f"`{f.expr}`" if f.eval_method.value == "lookup" else f.expr: levels.get(f.expr)
            for term in self.spec.formula
            for f in term.factors
        }

    @cached_property
    def variables(self) -> tuple[str, ...]:
        assert self.frame is not None
        names = (name for code in self.factors for name in mentions(code))
        return tuple(name for name in dict.fromkeys(names) if name in self.frame.columns)

    @cached_property
    def levels(self) -> dict[str, tuple[Any, ...]]:
        """The values seen of each variable that is text, or that enters as a factor as it is."""
        assert self.frame is not None
        levels = {}
        for code, seen in self.factors.items():
            names = [name for name in mentions(code) if name in self.variables]
            if seen is not None and len(names) == 1:
                values = self.frame[names[0]].iloc[self.positions].unique()
                if set(values) <= set(seen):
                    levels[names[0]] = tuple(level for level in seen if level in set(values))
        for name in self.variables:
            column = self.frame[name]
            if name not in levels and column.dtype.kind == "O":
                tidy = tidy_columns(self.frame, [name], self.positions)[name]
                if tidy.dtype == "category":
                    levels[name] = tuple(tidy.cat.categories)
        return levels

    def design(self, data: Any) -> Array:
        if not is_frame(data):
            return super().design(data)
        frame = as_frame(data)
        absent = [name for name in self.variables if name not in frame.columns]
        if absent and set(self.columns) - {"Intercept"} <= set(frame.columns):
            return super().design(frame[[c for c in self.columns if c in frame.columns]].to_numpy())
        if absent:
            raise DataError(f"The new data lack {listing(absent)}, which the model uses.")
        for name in self.variables:
            if frame[name].isna().any():
                raise DataError(f"{name!r} has missing values in the new data. Drop those rows.")
            known = self.levels.get(name)
            strays = [] if known is None else [v for v in frame[name].unique() if v not in known]
            if strays:
                raise DataError(
                    f"{name!r} has no level {listing(strays)} in the fitted model. "
                    f"Its levels are {listing(known or (), 40)}."
                )
        if not self._replayable:
            raise DataError(
                f"The formula {self.formula!r} gives other values on part of its own rows. "
                "Either a term depends on the whole sample, as I(x - x.mean()) does (write "
                "center(x), or make the column first), or the data were edited after the fit."
            )
        return self._build(frame)

    def outcome(self, data: Any) -> Any:
        """The outcome's values among new rows; successes and failures come as two columns."""
        if not is_frame(data):
            return super().outcome(data)
        frame = as_frame(data)
        parsed = parse(self.formula.partition("~")[0] + "~ 1", frame.columns)
        context = caller_context(parsed.names, self.context)
        values = [evaluate_outcome(factor, frame, context) for factor in parsed.outcomes]
        return values[0] if len(values) == 1 else pd.concat(values, axis=1)

    @cached_property
    def _replayable(self) -> bool:
        """Rebuild a few fitted rows, alone and together, and compare them with the design."""
        assert self.frame is not None
        positions, X = self.probe
        floor = 1e-9 * np.abs(X).max(axis=1, keepdims=True)
        for rows in (slice(0, 1), slice(-1, None), slice(None)):
            try:
                rebuilt = self._build(self.frame.iloc[positions[rows]])
            except DataError as error:
                if "not defined" in str(error):
                    raise
                return False
            if not np.allclose(rebuilt, X[:, rows], rtol=1e-6, atol=floor):
                return False
        return True

    def _build(self, frame: pd.DataFrame) -> Array:
        rows = tidy_columns(frame, self.variables)
        patsy = hasattr(self.spec, "factor_infos")
        for name in self.variables:
            if name in self.levels and rows[name].dtype == "category":
                ordered = self.frame is not None and getattr(
                    self.frame[name].dtype, "ordered", False
                )
                rows[name] = rows[name].cat.set_categories(self.levels[name], ordered=ordered)
                rows[name] = rows[name].astype(object) if patsy else rows[name]
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.filterwarnings("error", ".*categories outside.*")
                if patsy:
                    from patsy import build_design_matrices

                    matrix = build_design_matrices([self.spec], rows, return_type="dataframe")[0]
                else:
                    names = [name for code in self.factors for name in mentions(code)]
                    context = caller_context(names, self.context)
                    matrix = self.spec.get_model_matrix(rows, context=context, output="pandas")
        except Exception as error:
            reason = str(error).splitlines()[0]
            hint = " Pass your own functions in context={...}." if "not defined" in reason else ""
            raise DataError(
                f"Cannot build the predictors for the new rows. {reason}{hint}"
            ) from error
        X = np.asarray(matrix[list(self.columns)], dtype=float).T
        if X.shape[1] != len(rows) or not np.isfinite(X).all():
            raise DataError(
                "A transformation in the formula has no finite value for some of the new rows "
                "(the log of 0, say). Drop or change those rows."
            )
        return np.ascontiguousarray(X)


def take_probe(X: Array, rows: Indices | None) -> tuple[Indices, Array]:
    """Copy a few evenly spaced rows of a design (columns, rows), with their positions."""
    some = np.linspace(0, X.shape[1] - 1, 7).astype(np.intp)
    return some if rows is None else rows[some], X[:, some]
