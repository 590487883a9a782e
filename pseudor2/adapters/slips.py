"""Refuse another library's fit where it is plainly not the model that its user meant."""

import ast
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array, Indices
from ..core.weights import is_whole
from ..errors import DataError, listing
from ..models.columns import Columns
from ..models.dialects import exclusive_ors, expressions, reads_gaps, with_powers
from ..models.non_response import check_factors, stray_categories
from ..models.parsing import check_terms, mentions, syntax_tree
from ..models.recipe import FormulaSource

_COMPARES = re.compile(r"[<>]|[=!]=|\b(isin|between|eq|ne|[lg][te]|digitize)\(")
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Pow)
_GROWING = {"np.square", "np.power", "np.add", "np.subtract", "np.multiply"}
_WRAPS = "Its integers overflowed their type. Convert them with astype(float) and fit again."
_TRUTHS = "Its arithmetic on truths gave a truth. To count, write 1 * (x > 0); for 'or', write |."
_INVERTS = "On integers, ~ turns 0 and 1 into -1 and -2. Write x == 0 and fit again."


@lru_cache(maxsize=256)
def check_formula(formula: str) -> None:
    """Refuse arithmetic that the library's formula has read as something else."""
    if slips := exclusive_ors(formula):
        raise DataError(
            f"The fit read the ^ in {slips[0]} as Python's 'exclusive or'. For a power, write "
            f"{with_powers(slips[0])} and fit again. If you do mean bits, write np.bitwise_xor()."
        )
    try:
        check_terms(with_powers(formula))
    except DataError as error:
        raise DataError(f"The fit is not the model that its formula suggests. {error}") from None


def check_values(formula: str, frame: pd.DataFrame, rows: Indices | None = None) -> None:
    """Refuse an expression that pandas' types gave other values in these rows than it suggests."""
    for code in expressions(formula):
        names = [name for name in mentions(code) if name in frame.columns]
        columns = {name: frame[name] if rows is None else frame[name].iloc[rows] for name in names}
        for name, column in () if reads_gaps(code) else columns.items():
            if _COMPARES.search(code) and (count := np.sum(pd.isna(column).to_numpy())):
                raise DataError(
                    f"The fit kept {count:,} rows that miss {name!r}, since a comparison in {code} "
                    "took each gap for an answer. Drop those rows and fit again. If they belong, "
                    "say what the gaps stand for with fillna()."
                )
        for theirs, operands in _arithmetic(code):
            if fault := _fault(theirs, operands, columns):
                raise DataError(f"The fit is not the model that {code} suggests. {fault}")


def check_products(source: FormulaSource, X: Array) -> None:
    """Refuse an interaction that overflowed, as formulaic multiplies integers in their own type."""
    assert source.frame is not None
    numbers = {code for code, levels in source.factors.items() if levels is None}
    for term in source.terms:
        if len(term.factors) > 1 and term.factors <= source.recipe.bare & numbers:
            columns = [source.frame[name] for name in term.factors]
            if all(column.dtype.kind in "iu" for column in columns):
                product = np.prod([c.iloc[source.positions].to_numpy(float) for c in columns], 0)
                if not np.allclose(product, X[term.columns[0]]):
                    raise DataError(f"The fit is not the model that {term.name} suggests. {_WRAPS}")


@lru_cache(maxsize=1024)
def _arithmetic(code: str) -> list[tuple[ast.expr, list[ast.expr]]]:
    """Each step of arithmetic that calls nothing but NumPy, with its operands, innermost first."""
    steps: list[tuple[ast.expr, list[ast.expr]]] = []
    for node in ast.walk(syntax_tree(code)):
        calls = [ast.unparse(n.func) for n in ast.walk(node) if isinstance(n, ast.Call)]
        if any(name != "Q" and name not in _GROWING for name in calls):
            continue
        if isinstance(node, ast.BinOp) and isinstance(node.op, _OPERATORS):
            steps.append((node, [node.left, node.right]))
        elif isinstance(node, ast.UnaryOp):
            steps.append((node, [node.operand]))
        elif isinstance(node, ast.Call) and calls[0] != "Q":
            steps.append((node, node.args))
    return steps[::-1]


def _fault(step: ast.expr, operands: list[ast.expr], columns: dict[str, Any]) -> str:
    """How a step on integers or truths differs from the same step on real numbers, if it does."""

    def run(node: ast.expr, values: dict[str, Any]) -> Any:
        return eval(ast.unparse(node), {"np": np, "Q": values.__getitem__, **values})

    try:
        with np.errstate(all="ignore"):
            theirs = run(step, columns)
            kind = theirs.dtype.kind
            if kind not in "biu":
                return ""
            if isinstance(getattr(step, "op", None), ast.Invert):
                return "" if kind == "b" else _INVERTS
            values = {f"_{at}": run(operand, columns) * 1.0 for at, operand in enumerate(operands)}
            ours = run(_with_operands(step, [ast.Name(name) for name in values]), values)
            same = np.allclose(theirs.astype(float), ours, rtol=1e-9, equal_nan=True)
    except (AttributeError, KeyError, NameError, TypeError):  # a constant, or no column's step
        return ""
    return "" if same else _TRUTHS if kind == "b" else _WRAPS


def _with_operands(step: ast.expr, operands: list[ast.expr]) -> ast.expr:
    if isinstance(step, ast.Call):
        return ast.Call(step.func, operands, [])
    if isinstance(step, ast.BinOp):
        return ast.BinOp(operands[0], step.op, operands[1])
    assert isinstance(step, ast.UnaryOp)
    return ast.UnaryOp(step.op, operands[0])


def check_labelled(source: FormulaSource) -> None:
    """Refuse a code that is labelled as no answer, and that a formula has fitted as a number."""
    if source.frame is not None and source.frame.attrs:
        columns = Columns.read(source.frame, source.variables).tidy(source.rows)
        check_factors(columns, source.factors)


def check_weights_order(weights: Array, source: FormulaSource) -> None:
    """Refuse weights that match no column row by row, but hold one's values in another order.

    statsmodels takes a Series by position and keeps no labels, so only the values can tell.
    """
    assert source.frame is not None
    counts = pd.Series(weights).value_counts()
    for name, column in source.frame.select_dtypes("number").items() if len(counts) > 1 else ():
        own = column.astype(float).value_counts()
        alike = len(own) == len(counts) or not is_whole(weights)  # rows with gaps may be gone
        if alike and (counts <= own.reindex(counts.index, fill_value=0)).all():
            raise DataError(
                f"The fit's weights are the values of {name!r} in another order than the data's "
                f"rows, and statsmodels matches them by position. Pass data[{name!r}] and fit "
                "again. If these are the weights that you mean, make them a column of the data."
            )


def check_ordinal(categories: Sequence[Any], codes: np.ndarray) -> None:
    """Refuse a code for "no answer" that was fitted as a point of the scale."""
    if strays := stray_categories(categories, np.bincount(codes, minlength=len(categories)), {}):
        raise DataError(
            f"The outcome holds {listing(strays)}, which does not look like a point of its scale, "
            "yet was fitted as one. If it means no answer, drop those rows and fit again. If it "
            "belongs, number the categories 0, 1, 2 and so on, which gives the same fit, or use "
            "pr.fit with categories=."
        )
