"""Replay a model's coding on new rows, whether formulaic, patsy or a pipeline made it."""

import ast
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array, Indices
from ..core.frames import as_frame, is_frame, numeric
from ..core.source import Source
from ..errors import DataError, listing
from .formula import caller_context, evaluate_outcome, mentions, parse, tidy_columns

_ROW_BY_ROW = re.compile(r"C|I|Q|Treatment|log|log1p|log2|log10|exp|sqrt|abs|square|power")
_REMEMBERING = re.compile(r"center|standardize|scale|poly|bs|cr|cc|cs|te")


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
        if self._patsy:
            return {f.code: info.categories for f, info in self.spec.factor_infos.items()}
        levels = {
            expr: tuple(state["categories"])
            for expr, (_, state) in self.spec.encoder_state.items()
            if "categories" in state
        }
        return {_code(f): levels.get(f.expr) for term in self.spec.formula for f in term.factors}

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for names in self._mentions.values() for name in names))

    @cached_property
    def reads(self) -> tuple[frozenset[str], ...]:
        """The variables that each column of the design depends on."""
        if self._patsy:
            slices = self.spec.term_slices.items()
            terms = [([f.code for f in t.factors], self.spec.column_names[at]) for t, at in slices]
        else:
            terms = [(list(map(_code, t.term.factors)), t.columns) for t in self.spec.structure]
        reads = {
            column: frozenset(name for code in codes for name in self._mentions[code])
            for codes, columns in terms
            for column in columns
        }
        return tuple(reads[column] for column in self.columns)

    @cached_property
    def levels(self) -> dict[str, tuple[Any, ...]]:
        """The values seen of each variable that is not a number, or that enters as a factor."""
        assert self.frame is not None
        levels = {}
        for name in self.variables:
            column, declared = self.frame[name], [s for s in self._codings(name) if s is not None]
            if declared or column.dtype.kind in "Ob":
                seen = (column if self.rows is None else column.iloc[self.rows]).drop_duplicates()
                tidy = tidy_columns(seen.dropna().to_frame(name), [name])[name]
                if declared or tidy.dtype.kind in "Ob":
                    order = declared[0] if declared else pd.Categorical(tidy).categories
                    values = set(tidy)
                    levels[name] = tuple(_native(level) for level in order if level in values)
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
            if frame[name].ndim > 1:
                raise DataError(f"The new data have several columns named {name!r}. Keep one.")
            missing = frame[name].isna()
            if missing.any() and not self._fills_gaps(name):
                raise DataError(f"{name!r} has missing values in the new data. Drop those rows.")
            known = self.levels.get(name)
            strays = (
                [] if known is None else frame[name][~frame[name].isin(known) & ~missing].unique()
            )
            if len(strays):
                raise DataError(
                    f"{name!r} has no level {listing(strays)} in the fitted model. "
                    f"Its levels are {listing(known or (), 40)}."
                )
        if not self._replayable:
            raise DataError(
                f"The formula {self.formula!r} gives other values on part of its own rows. "
                "Either a term depends on the whole sample, as I(x - x.mean()) does (write "
                "center(x), or make the column first), or a predictor is not a column of the "
                "data, or the data were edited after the fit."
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

    @property
    def _patsy(self) -> bool:
        """The recipe's own type decides, since statsmodels' setting may have changed since."""
        return hasattr(self.spec, "factor_infos")

    @cached_property
    def _mentions(self) -> dict[str, list[str]]:
        """The variables in each factor's code."""
        assert self.frame is not None
        columns = self.frame.columns
        return {code: [name for name in mentions(code) if name in columns] for code in self.factors}

    def _fills_gaps(self, name: str) -> bool:
        """Whether the fit kept rows that miss a variable, as it does with ``x.fillna(0)``."""
        assert self.frame is not None
        return bool(self.frame[name].iloc[self.positions].isna().any())

    def _codings(self, name: str) -> list[tuple[Any, ...] | None]:
        """For each factor that reads a variable, its levels if they are the variable's values."""
        own = re.escape(name)
        spelled = rf"(?:{own}|`{own}`|Q\(['\"]{own}['\"]\))"
        bare = re.compile(rf"{spelled}|C\(\s*{spelled}\s*(?:,.*)?\)")
        return [
            levels if bare.fullmatch(code) else None
            for code, levels in self.factors.items()
            if name in self._mentions[code]
        ]

    @cached_property
    def _dtypes(self) -> dict[str, Any]:
        """The type that each variable with levels must have for the recipe to know it again."""
        assert self.frame is not None
        dtypes: dict[str, Any] = {}
        for name, levels in self.levels.items():
            own, codings = self.frame[name].dtype, set(self._codings(name))
            ordered = getattr(own, "ordered", False)
            if len(codings) == 1 and None not in codings:
                dtypes[name] = pd.CategoricalDtype(list(*codings), ordered)
            elif own.kind != "O":
                dtypes[name] = getattr(own, "numpy_dtype", own) if own.kind == "b" else None
            elif self._patsy:
                dtypes[name] = own if isinstance(own, pd.CategoricalDtype) else object
            elif not all(isinstance(level, bool) for level in levels):
                dtypes[name] = pd.CategoricalDtype(list(levels), ordered)
        return {name: dtype for name, dtype in dtypes.items() if dtype is not None}

    @cached_property
    def _replayable(self) -> bool:
        """Rebuild a few fitted rows, together and if in doubt alone, and compare the designs."""
        assert self.frame is not None
        positions, X = self.probe
        floor = 1e-9 * np.abs(X).max(axis=1, keepdims=True, initial=0)
        alone = [] if all(map(_is_known, self.factors)) else range(len(positions))
        for rows in (slice(None), *(slice(at, at + 1) for at in alone)):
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
        rows, patsy = tidy_columns(frame, self.variables), self._patsy
        for name, dtype in self._dtypes.items():
            if isinstance(dtype, pd.CategoricalDtype):
                codes = dtype.categories.get_indexer(np.asarray(rows[name]))
                rows[name] = pd.Categorical.from_codes(codes, dtype=dtype)
            else:
                rows[name] = rows[name].astype(dtype)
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
            if "outermost knots" in reason or "beyond upper" in reason:
                reason = "A B-spline has no value beyond the range that it was fitted on."
                hint = " Stay within it, or refit with wider lower_bound= and upper_bound= in bs()."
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


@dataclass(frozen=True, eq=False, kw_only=True)
class PipelineSource(Source):
    """The data behind a pipeline, whose fitted `steps` turn `frame` into a design."""

    steps: tuple[Any, ...]

    @cached_property
    def variables(self) -> tuple[str, ...]:
        assert self.frame is not None
        return tuple(self.frame.columns)

    @property
    def reads(self) -> tuple[frozenset[str], ...]:
        """Any column may depend on any variable."""
        return (frozenset(self.variables),) * len(self.columns)

    @cached_property
    def levels(self) -> dict[str, tuple[Any, ...]]:
        """The values of each variable that is not a number, or that an encoder takes."""
        assert self.frame is not None
        encoded = {name for step in self.steps for name in _encoded(step, self.variables)}
        return {
            name: tuple(map(_native, pd.Categorical(column).remove_unused_categories().categories))
            for name, column in self.frame.items()
            if name in encoded or column.dtype.kind in "Ob"
        }

    def design(self, data: Any) -> Array:
        X = as_frame(data)[list(self.variables)]
        try:
            X = X if hasattr(self.steps[0], "feature_names_in_") else X.to_numpy()
            for step in self.steps:
                X = step.transform(X)
        except ValueError as error:
            raise DataError(f"The pipeline cannot transform the new rows: {error}") from error
        return super().design(numeric(X.toarray() if hasattr(X, "toarray") else X, "predictors"))


def _encoded(step: Any, names: Any) -> Iterator[str]:
    """The named columns that a step, or a step inside it, codes as categories."""
    names = getattr(step, "feature_names_in_", names)
    if hasattr(step, "categories_"):
        yield from names
    for _, inner, *_ in (*getattr(step, "transformers_", ()), *getattr(step, "steps", ())):
        yield from _encoded(inner, names if hasattr(step, "steps") else ())


def take_probe(X: Array, rows: Indices | None) -> tuple[Indices, Array]:
    """Copy a few evenly spaced rows of a design (columns, rows), with their positions."""
    some = np.linspace(0, X.shape[1] - 1, 7).astype(np.intp)
    return some if rows is None else rows[some], X[:, some]


def _code(factor: Any) -> str:
    return f"`{factor.expr}`" if factor.eval_method.value == "lookup" else factor.expr


def _native(value: Any) -> Any:
    return value.item() if isinstance(value, np.number | np.bool_) else value


def _is_known(code: str) -> bool:
    """Whether a factor calls only functions that work row by row, or that remember the sample."""
    nodes = list(ast.walk(ast.parse(re.sub("`[^`]+`", "x", code).strip(), mode="eval")))
    for called in (node.func for node in nodes if isinstance(node, ast.Call)):
        name = getattr(called, "attr", None) or getattr(called, "id", "")
        remembers = isinstance(called, ast.Name) and _REMEMBERING.fullmatch(name)
        if not remembers and not _ROW_BY_ROW.fullmatch(name):
            return False
    return not any(isinstance(node, ast.Subscript) for node in nodes)
