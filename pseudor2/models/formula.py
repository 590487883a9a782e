"""Parse formulas and build designs, with formulaic. A formula is code: it runs Python."""

import ast
import re
import sys
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.materializers import PandasMaterializer
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_eval

from ..core.arrays import Array
from ..errors import DataError, listing, unknown

MOST_LEVELS = 2000
_QUOTED = re.compile(r"`([^`]+)`")


@dataclass(frozen=True)
class Parsed:
    """A formula's outcome expressions (none, one, or successes and failures) and right side."""

    outcomes: tuple[Any, ...]
    right: SimpleFormula
    names: frozenset[str]
    """Every name that the formula mentions, functions included."""
    outcome_variables: tuple[str, ...]
    variables: tuple[str, ...]
    """The columns that the right side reads."""


@dataclass(frozen=True, eq=False)
class Design:
    """A design (columns, rows), its column names, and formulaic's recipe for it."""

    X: Array
    terms: tuple[str, ...]
    spec: Any
    dropped: list[int]
    """Rows for which a transformation gave no value."""


def parse(formula: Any, columns: Collection[Any]) -> Parsed:
    """Parse "y ~ x" or "~ x", and check that the data have its variables."""
    if not isinstance(formula, str):
        raise DataError(f"The formula must be text such as 'y ~ x', not {type(formula).__name__}.")
    return _parse(formula, tuple(name for name in columns if isinstance(name, str)))


@lru_cache(maxsize=256)
def _parse(formula: str, columns: tuple[str, ...]) -> Parsed:
    try:
        parsed: Any = Formula(formula, _context={"__formulaic_variables_available__": columns})
        left, right = (parsed.lhs, parsed.rhs) if hasattr(parsed, "lhs") else ([], parsed)
        simple = isinstance(right, SimpleFormula) and isinstance(left, SimpleFormula | list)
        factors = [[f for term in side for f in term.factors] for side in (left, right) if simple]
        mentioned = [[name for f in side for name in _mentions(f)] for side in factors]
    except Exception as error:
        reason = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).splitlines()[0].rstrip(".")
        hint = " For group terms such as (1 | g), use fit_multilevel." if "|" in formula else ""
        raise DataError(f"Cannot read the formula {formula!r}: {reason}.{hint}") from error
    if not simple:
        raise DataError(f"The formula {formula!r} has several parts. Write it as 'y ~ x1 + x2'.")
    for factor in (*factors[0], *factors[1]):
        if factor.eval_method.value == "lookup" and factor.expr not in columns:
            raise DataError(unknown("variable", factor.expr, columns))
    used = [tuple(dict.fromkeys(name for name in side if name in columns)) for side in mentioned]
    return Parsed(tuple(factors[0]), right, frozenset(mentioned[0] + mentioned[1]), *used)


def mentions(code: str) -> list[str]:
    """The names that a Python expression reads, with those in backticks or in Q("...")."""
    tree = ast.parse(_QUOTED.sub(lambda quoted: f"Q({quoted[1]!r})", code).strip(), mode="eval")
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    quoted = [c.args[0] for c in calls if getattr(c.func, "id", "") == "Q" and c.args]
    builtin = {id(c.func) for c in calls if getattr(c.func, "id", "") in TRANSFORMS}
    names = [n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and id(n) not in builtin]
    return names + [str(node.value) for node in quoted if isinstance(node, ast.Constant)]


def _mentions(factor: Any) -> list[str]:
    method = factor.eval_method.value
    return (
        {"lookup": [factor.expr], "literal": []}[method]
        if method != "python"
        else mentions(factor.expr)
    )


def caller_context(
    names: Collection[str], given: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The functions and constants that a formula takes from `given` or from the user's code."""
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "pseudor2":
        frame = frame.f_back
    context = {}
    for scope in (frame.f_globals, frame.f_locals, given or {}):
        context.update({name: scope[name] for name in names if name in scope})
    return {name: value for name, value in context.items() if value is not TRANSFORMS.get(name)}


def complete_rows(frame: pd.DataFrame, variables: Collection[str]) -> np.ndarray:
    """Which rows have a value for each of these variables."""
    complete = np.ones(len(frame), dtype=bool)
    for name in variables:
        if name not in frame.columns:
            raise DataError(unknown("variable", name, frame.columns))
        if (column := frame[name]).ndim > 1:
            raise DataError(f"The data have several columns named {name!r}. Rename or drop some.")
        complete &= pd.notna(column.array)
    if not complete.any():
        missing = {name: int(frame[name].isna().sum()) for name in variables}
        worst = sorted((name for name in missing if missing[name]), key=lambda name: -missing[name])
        cause = f"every row misses one of {listing(worst)}" if worst else "the data have no rows"
        raise DataError(f"No rows are left to fit: {cause}.")
    return complete


def tidy_columns(
    frame: pd.DataFrame, variables: Collection[str], rows: np.ndarray | None = None
) -> pd.DataFrame:
    """Take complete rows of some columns, as plain numbers or as factors of the levels in use."""
    columns = {}
    for name in variables:
        column = frame[name] if rows is None else frame[name].iloc[rows]
        column = column.infer_objects() if column.dtype == object else column
        if isinstance(column.dtype, pd.CategoricalDtype):
            columns[name] = column.cat.remove_unused_categories().array
        elif pd.api.types.is_numeric_dtype(column.dtype):
            values = column.to_numpy(getattr(column.dtype, "numpy_dtype", None))
            wide = {"i": np.int64, "u": np.int64, "f": np.float64}.get(values.dtype.kind)
            columns[name] = values.astype(
                wide or values.dtype, copy=False
            )  # squares must not overflow
        elif column.dtype.kind in "mM":
            columns[name] = column.array
        else:
            columns[name] = pd.Categorical(column)
    n_rows = len(frame) if rows is None else len(rows)
    return pd.DataFrame(columns, index=pd.RangeIndex(n_rows), copy=False)


def evaluate_outcome(factor: Any, frame: pd.DataFrame, context: Mapping[str, Any]) -> pd.Series:
    """Evaluate one expression of a formula's left side, without coding it as dummies."""
    if factor.eval_method.value == "lookup":
        return frame[factor.expr]
    try:
        scope = PandasMaterializer(frame, context=context).layered_context
        with np.errstate(all="ignore"):
            values = stateful_eval(factor.expr, scope, None, {}, None)
        values = pd.Series(getattr(values, "__wrapped__", values), name=factor.expr)
    except Exception as error:
        raise DataError(f"Cannot evaluate the outcome {factor.expr}: {error}.") from error
    if len(values) != len(frame):
        raise DataError(f"The outcome {factor.expr} does not give one value a row.")
    return values


def build_design(
    parsed: Parsed, frame: pd.DataFrame, context: Mapping[str, Any], *, intercept: bool = True
) -> Design:
    """Build a right side on tidy columns. Without `intercept`, factors are coded as with one."""
    right = parsed.right
    _check_factors(right, frame)
    if not intercept and not any(term.degree == 0 for term in right):
        right = SimpleFormula([*Formula("1"), *right])
    dropped: set[int] = set()
    names = tuple(term.factors[0].expr for term in list(right)[1:] if _is_column(term))
    numbers = [frame[name].to_numpy() for name in names if name in frame.columns]
    plain = len(numbers) == len(right) - 1 and right[0].degree == 0
    if plain and all(values.dtype.kind in "bif" for values in numbers):
        spec, columns = _plain_spec(tuple(right)), [np.ones(1), *numbers]
    else:
        matrix = _materialize(right, frame, context, dropped)
        spec, columns = matrix.model_spec, [c.to_numpy() for _, c in matrix.__wrapped__.items()]
    terms = tuple(spec.column_names[not intercept :])
    X = np.empty((len(terms), len(frame) - len(dropped)))
    for row, term, column in zip(X, terms, columns[not intercept :], strict=True):
        if column.dtype.kind not in "biuf":
            raise DataError(f"The predictor {term!r} is not a number or a factor. Convert it.")
        row[:] = column
        if not np.isfinite(row).all():
            raise DataError(
                f"The predictor {term!r} is infinite in {np.isinf(row).sum():,} rows. "
                "Drop those rows, or change the transformation."
            )
    return Design(X, terms, spec, sorted(dropped))


def _is_column(term: Any) -> bool:
    return len(term.factors) == 1 and term.factors[0].eval_method.value == "lookup"


def _materialize(
    right: SimpleFormula, frame: pd.DataFrame, context: Mapping[str, Any], dropped: set[int]
) -> Any:
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            materializer = PandasMaterializer(frame, context=context)
            return materializer.get_model_matrix(right, drop_rows=dropped, output="pandas")
    except Exception as error:
        raise DataError(f"Cannot build the predictors. {str(error).splitlines()[0]}") from error


@lru_cache(maxsize=256)
def _plain_spec(terms: tuple[Any, ...]) -> Any:
    """The recipe of an intercept and columns of numbers, which does not depend on the data."""
    row = pd.DataFrame({term.factors[0].expr: [0.0] for term in terms[1:]}, index=[0])
    return _materialize(SimpleFormula(terms), row, {}, set()).model_spec


def _check_factors(right: SimpleFormula, frame: pd.DataFrame) -> None:
    """Refuse identifiers, and numbers that a stray word has turned into text."""
    kinds = frame.dtypes.to_dict()
    for factor in {factor for term in right for factor in term.factors}:
        wrapped = re.fullmatch(r"C\(`?([^`,]+)`?(,.*)?\)", factor.expr)
        name = wrapped[1] if wrapped else factor.expr
        kind = kinds.get(name)
        if kind is not None and not wrapped and kind.kind in "mM":
            raise DataError(f"{name!r} holds dates or times. Turn them into numbers or a factor.")
        if kind is None or not (wrapped or isinstance(kind, pd.CategoricalDtype)):
            continue
        levels = pd.Series(np.asarray(frame[name].unique(), dtype=object))
        if len(levels) > MOST_LEVELS:
            words = levels[pd.to_numeric(levels, errors="coerce").isna()]
            hint = f" It holds text such as {listing(words[:1])}." if len(words) else ""
            raise DataError(
                f"{name!r} would be a factor of {len(levels):,} levels, past the limit of "
                f"{MOST_LEVELS:,}.{hint} Make it numeric, or group its levels."
            )
        if not wrapped and len(levels) > 12 and not frame[name].cat.ordered:
            words = levels[pd.to_numeric(levels, errors="coerce").isna()]
            if 0 < len(words) <= 0.2 * len(levels):
                raise DataError(
                    f"{name!r} holds numbers and also the text {listing(words, 3)}. Recode that "
                    f"as missing and convert the column, or write C({name}) for a factor."
                )
