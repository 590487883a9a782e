"""Read formulas, with formulaic. A formula is code: it runs Python."""

import ast
import re
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.parser.algos import tokenize

from ..errors import DataError, unknown
from .dialects import advice, as_python
from .transforms import TRANSFORMS

_QUOTED = re.compile(r"`([^`]+)`")
_SUMS = {"add", "sub", "subtract"}  # as NumPy's functions or as pandas' methods
_PRODUCTS = {"mul", "multiply", "pow", "power", "square"}
_DOT = re.compile(r"[~+(]\s*\.(?!\d)")


@dataclass(frozen=True, eq=False)
class Parsed:
    """A formula's outcome expressions (none, one, or successes and failures) and right side."""

    outcomes: tuple[Any, ...]
    right: SimpleFormula
    names: frozenset[str]
    """Every name that the formula mentions, functions included."""
    outcome_variables: tuple[str, ...]
    variables: tuple[str, ...]
    """The columns that the right side reads."""


def parse(formula: Any, columns: Collection[Any]) -> Parsed:
    """Parse "y ~ x" or "~ x", and check that the data have its variables."""
    if not isinstance(formula, str):
        raise DataError(f"The formula must be text such as 'y ~ x', not {type(formula).__name__}.")
    return _parse(formula, tuple(columns.tolist() if isinstance(columns, pd.Index) else columns))


@lru_cache(maxsize=256)
def _parse(formula: str, available: tuple[Any, ...]) -> Parsed:
    columns = tuple(name for name in available if isinstance(name, str))
    try:
        text = as_python(formula)
        parsed: Any = Formula(text, _context={"__formulaic_variables_available__": columns})
        left, right = (parsed.lhs, parsed.rhs) if hasattr(parsed, "lhs") else ([], parsed)
        simple = isinstance(right, SimpleFormula) and isinstance(left, SimpleFormula | list)
        factors = [[f for term in side for f in term.factors] for side in (left, right) if simple]
        mentioned = [[name for f in side for name in _mentions(f)] for side in factors]
    except Exception as error:
        reason = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).splitlines()[0].rstrip(".")
        hint = advice(formula)
        if "`|`" in reason:
            hint = "For group terms such as (1 | g), use fit_multilevel."
        elif "`**" in reason:
            hint = "For a power of a variable, write I(x**2)."
        raise DataError(f"Cannot read the formula {formula!r}: {reason}. {hint}".strip()) from error
    if not simple:
        raise DataError(f"The formula {formula!r} has several parts. Write it as 'y ~ x1 + x2'.")
    if any(term.degree > 1 for term in left):
        raise DataError(f"The outcome of {formula!r} is an interaction. Write a product in I().")
    if "1" in columns and re.search(r"`1`|~\s*\.|\+\s*\.(?!\d)", text):
        raise DataError("A column named '1' would be taken for the intercept. Rename it.")
    check_terms(text)
    for term in right:
        if any(f.eval_method.value == "literal" and f.expr != "1" for f in term.factors):
            product = " * ".join(f.expr for f in term.factors)
            raise DataError(f"A term cannot be crossed with a number. Write I({product}).")
    for factor in (*factors[0], *factors[1]):
        if factor.eval_method.value == "lookup" and factor.expr not in columns:
            hint = advice(factor.expr)
            raise DataError(f"{unknown('variable', factor.expr, columns)} {hint}".strip())
    used = [tuple(dict.fromkeys(name for name in side if name in columns)) for side in mentioned]
    return Parsed(tuple(factors[0]), right, frozenset(mentioned[0] + mentioned[1]), *used)


def check_terms(formula: str) -> None:
    """Refuse arithmetic among the terms, where it would do nothing."""
    if any(
        token.token == "in" and token.kind is token.Kind.OPERATOR for token in tokenize(formula)
    ):
        raise DataError(
            "Here a %in% b also holds the term b, which it does not in R. Write a:b for the "
            "slopes or cells alone, or b / a to have b too."
        )
    _check_powers(formula)
    _check_products(formula)
    _check_minus(formula)


def _check_powers(formula: str) -> None:
    """Refuse ``x**2`` as a term. Only a sum of terms has a power: its interactions."""
    tokens = list(tokenize(formula))
    opened, start = [], 0
    for at, token in enumerate(tokens):
        if token.token in ("(", "["):
            opened.append(at)
        elif token.token in (")", "]"):
            start = opened.pop()
        elif token.kind is token.Kind.OPERATOR and token.token.startswith("**"):
            base = tokens[start if tokens[at - 1].token in (")", "]") else at - 1 : at]
            variables = {t.token for t in base if t.kind in (t.Kind.NAME, t.Kind.PYTHON)}
            symbols = {t.token for t in base}
            if "." in symbols or (len(variables) > 1 and symbols & {"+", "*", "/"}):
                continue
            power = f"{''.join(map(_spell, base))}**{tokens[at + 1].token}"
            raise DataError(
                f"In a formula, {power} crosses a term with itself, which adds nothing. "
                f"For the power, write I({power})."
            )


def _check_products(formula: str) -> None:
    """Refuse ``x * x`` and ``x:x``, which Stata reads as a square. A formula keeps only ``x``."""
    factors: list[str] = []
    for token in tokenize(formula):
        if token.kind in (token.Kind.NAME, token.Kind.PYTHON):
            if (name := _spell(token)) in factors:
                raise DataError(
                    f"In a formula, crossing {name} with itself adds nothing. For the square, "
                    f"write I({name}**2)."
                )
            factors.append(name)
        elif token.token not in ("*", ":"):
            factors = []


def _check_minus(formula: str) -> None:
    """Refuse a minus that was meant as arithmetic. In a formula it only removes terms."""
    tokens = list(tokenize(formula))
    signs = [token.token if token.kind is token.Kind.OPERATOR else "" for token in tokens]
    before, tilde, _ = "".join(signs).partition("~")
    if tilde and "-" in before:
        raise DataError(
            f"A minus in the outcome of {formula!r} would drop a term, and not subtract it. "
            "Write the difference in I(), as in 'I(after - before) ~ x' or 'yes + I(n - yes) ~ x'."
        )
    spelt = [token.token for token in tokens]
    for sign, token in zip(signs, tokens[1:], strict=False):
        alone = token.kind is token.Kind.NAME and spelt.count(token.token) == 1
        if sign.endswith("-") and alone and "." not in spelt:
            raise DataError(
                f"In {formula!r}, the minus would drop {token.token!r}, which is not among the "
                f"terms. To subtract it, write I(x - {_spell(token)})."
            )


def check_dot(formula: str, columns: Collection[Any], taken: Collection[str]) -> None:
    """Refuse a dot that brings in a file's row names, or a column `taken` for another use."""
    if not isinstance(formula, str) or not _DOT.search(formula):
        return
    for name in parse(formula, columns).variables:
        if name in (*taken, "Unnamed: 0") and not re.search(rf"\b{re.escape(name)}\b", formula):
            spelt = name if name.isidentifier() else f"`{name}`"
            what = "an option also names" if name in taken else "looks like a file's row names"
            raise DataError(
                f"The dot in {formula!r} makes a predictor of {name!r}, which {what}. Write "
                f". - {spelt} to leave it out, or . + {spelt} to keep it."
            )


def _spell(token: Any) -> str:
    """A token as it would stand inside ``I()``."""
    if token.kind is token.Kind.NAME and not token.token.isidentifier():
        return f"`{token.token}`"
    is_call = re.fullmatch(r"[\w.]+\(.*\)", token.token)
    return f"({token.token})" if token.kind is token.Kind.PYTHON and not is_call else token.token


def syntax_tree(code: str) -> ast.Expression:
    """Parse an expression, with each name in backticks as Q("name")."""
    return ast.parse(_QUOTED.sub(lambda quoted: f"Q({quoted[1]!r})", code).strip(), mode="eval")


@lru_cache(maxsize=1024)
def runnable(code: str) -> str:
    """An expression whose arithmetic is R's: two truths add up to 2, and no power overflows."""
    tree = syntax_tree(code)

    def widened(operand: ast.expr, grows: bool) -> ast.expr:
        kind = ast.Constant("float" if grows and not code.startswith("C(") else "int64")
        return ast.Call(ast.Name("_operand"), [operand, kind], [])

    for node in list(ast.walk(tree)):
        match node:
            case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.Div() | ast.Pow()):
                grows = isinstance(node.op, ast.Mult | ast.Pow)
                node.left, node.right = widened(node.left, grows), widened(node.right, grows)
            case ast.Call(func=ast.Attribute(attr=name) as called) if name in _SUMS | _PRODUCTS:
                called.value = widened(called.value, name in _PRODUCTS)
                node.args = [widened(operand, name in _PRODUCTS) for operand in node.args]
    return ast.unparse(_Logic().visit(tree))


class _Logic(ast.NodeTransformer):
    """Hand &, | and ~ to `transforms._logical`, so that 0 and 1 count as false and true."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        symbol = {ast.BitAnd: "&", ast.BitOr: "|"}.get(type(node.op))
        return self._call(symbol, node.left, node.right) if symbol else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return self._call("~", node.operand) if isinstance(node.op, ast.Invert) else node

    def _call(self, symbol: str, *operands: ast.expr) -> ast.Call:
        return ast.Call(ast.Name("_logical"), [ast.Constant(symbol), *operands], [])


def ranked(code: str) -> list[str]:
    """The names that an expression compares by size, as in ``I(x > 3)``."""
    return [
        name
        for node in ast.walk(syntax_tree(code))
        if isinstance(node, ast.Compare)
        and any(isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for op in node.ops)
        for side in (node.left, *node.comparators)
        for name in mentions(ast.unparse(side))
    ]


@lru_cache(maxsize=1024)
def mentions(code: str) -> tuple[str, ...]:
    """The names that a Python expression reads, with those in backticks or in Q("...")."""
    tree = syntax_tree(code)
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    quoted = [c.args[0] for c in calls if getattr(c.func, "id", "") == "Q" and c.args]
    builtin = {id(c.func) for c in calls if getattr(c.func, "id", "") in TRANSFORMS}
    names = [n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and id(n) not in builtin]
    return (*names, *(str(node.value) for node in quoted if isinstance(node, ast.Constant)))


def _mentions(factor: Any) -> list[str]:
    if factor.eval_method.value == "python":
        return list(mentions(factor.expr))
    return [factor.expr] if factor.eval_method.value == "lookup" else []


def caller_context(
    names: Collection[str], given: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The functions and constants that a formula takes from `given` or from the user's code."""
    context = {name: value for name, value in (given or {}).items() if name in TRANSFORMS}
    if names:
        frame: Any = sys._getframe()
        while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "pseudor2":
            frame = frame.f_back
        for scope in (frame.f_globals, frame.f_locals, given or {}):
            context.update({name: scope[name] for name in names if name in scope})
    return {name: value for name, value in context.items() if value is not TRANSFORMS.get(name)}
