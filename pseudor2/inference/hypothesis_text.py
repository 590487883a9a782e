"""Read a hypothesis such as "a = b" or ["C(race)", "age"]. The text is data, and is never run."""

import ast
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg import qr

from ..core.arrays import Array
from ..core.model import Model
from ..errors import ModelError, OptionError, listing, unknown
from .linear_hypotheses import DETERMINED, Hypothesis, Parameters, find_term, places_of

Names = dict[str, dict[Any, int]]
"""For each way to write a coefficient, its place in each equation that has it."""

_EXAMPLE = "Write terms, or equations among coefficients such as 'a = b' or '2*a - b = 1'."
_SHIFTED = re.compile(r"[-+]\s*[01]\s*$|^\s*-?\s*[01]\s*\+")
_PLACEHOLDER = "\N{GREEK SMALL LETTER BETA}"


def read_hypothesis(model: Model, parts: Sequence[str]) -> Hypothesis:
    """Join terms, coefficients and equations into independent restrictions."""
    names, parameters = _names(model), Parameters(model)
    terms, rows = [], []
    for text in parts:
        # As a formula, "a - 1" would be read as the term a.
        if not _SHIFTED.search(text) and (term := find_term(model, text)):
            terms.append(term)
        else:
            rows += _equations(model, text, names)
    matrix = parameters.zero(places_of(model, terms))
    if not rows:
        if not len(matrix):
            raise ModelError(f"Cannot test {listing(terms)}: {DETERMINED}.")
        return Hypothesis(matrix)
    written = np.array(rows)
    if omitted := [model.labels[j].term for j in parameters.omitted if written[:, j].any()]:
        raise ModelError(
            f"Cannot test {listing(omitted)}: other columns determine it, so it has no estimate."
        )
    return _independent(np.vstack([np.pad(matrix, [(0, 0), (0, 1)]), written]))


def _names(model: Model) -> Names:
    names: Names = defaultdict(dict)
    spellings = [[label.term] for label in model.labels]
    for name, term in model.terms.items():
        if len({model.labels[j].term for j in term.columns}) == 1:  # such as a two-level factor
            for j in term.columns:
                spellings[j].append(name)
    for j, (label, own) in enumerate(zip(model.labels, spellings, strict=True)):
        for name in own:
            names[name][label.equation] = j
            if label.equation is not None:
                names[f"{label.equation}:{name}"] = {None: j}
    return dict(names)


def _equations(model: Model, text: str, names: Names) -> list[Array]:
    """Rows (k + 1,) that are 0 when multiplied by the parameters and a final 1."""
    used, code = _with_placeholders(text, names)
    try:
        clauses = [
            [ast.parse(side.strip(), mode="eval").body for side in re.split("==?", clause)]
            for clause in re.split("[,;]", code)
        ]
        unclear = any(len(sides) == 1 and _n_added(sides[0]) > 1 for sides in clauses)
        chains = [] if unclear else [[_linear(s, len(used)) for s in sides] for sides in clauses]
    except (SyntaxError, ValueError, ArithmeticError, RecursionError):
        raise OptionError(f"Cannot read {text!r} as a linear hypothesis. {_EXAMPLE}") from None
    except KeyError as error:
        name = error.args[0]
        if name in model.terms:
            own = dict.fromkeys(model.labels[j].term for j in model.terms[name].columns)
            raise OptionError(
                f"The term {name!r} has several coefficients. Give it as an item of a list, or "
                f"name them singly: {listing(own)}."
            ) from None
        choices = dict.fromkeys([*model.terms, *(label.term for label in model.labels)])
        name = text.strip() if _PLACEHOLDER in name else name
        raise OptionError(unknown("term or coefficient", name, choices)) from None
    if unclear:
        raise OptionError(
            f"{text!r} could be a joint test or a test of the sum. For the first, give a list, as "
            "in ['a', 'b']. For the second, write an equation, as in 'a + b = 0'."
        )
    rows = []
    for chain in chains:
        for form in [a - b for a, b in pairwise(chain)] or chain:
            (at,) = np.nonzero(form[:-1])
            if not len(at) or not np.isfinite(form).all():
                raise OptionError(f"{text!r} restricts no coefficient. {_EXAMPLE}")
            for places in _in_each_equation(model, [used[i] for i in at], names):
                rows.append(np.zeros(len(model.labels) + 1))
                np.add.at(rows[-1], [*places, -1], [*form[at], form[-1]])
    return rows


def _with_placeholders(text: str, names: Names) -> tuple[list[str], str]:
    """The coefficients that the text names, longest match first, and the text without them."""
    bare = "".join(text.replace("^", "**").split())
    found = sorted((n for n in names if "".join(n.split()) in bare), key=len, reverse=True)
    if not found:
        return [], text
    spaced = (r"\s*".join(map(re.escape, "".join(name.split()))) for name in found)
    pattern = "|".join(f"({name})" for name in spaced)
    code = re.sub(
        rf"(?<![\w.])`?(?:{pattern})`?(?![\w.\[])",
        lambda match: f"{_PLACEHOLDER}{(match.lastindex or 0) - 1}",
        text.replace("^", "**"),
    )
    return found, code


def _n_added(node: ast.expr) -> float:
    """How many names an expression adds up, as a formula would; NaN if it does anything else."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return _n_added(node.left) + _n_added(node.right)
    return 1 if isinstance(node, ast.Name | ast.Call | ast.Subscript) else np.nan


def _linear(node: ast.expr, n: int) -> Array:
    """The weights of `n` placeholders in an expression, and then its constant."""
    match node:
        case ast.Constant(value=int() | float() as number):
            return np.append(np.zeros(n), float(number))
        case ast.Name(id=name):
            places = {f"{_PLACEHOLDER}{i}": i for i in range(n)}
            return (np.arange(n + 1) == places[name]).astype(float)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_linear(operand, n)
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return _linear(operand, n)
        case ast.BinOp(left=left, op=op, right=right):
            a, b = _linear(left, n), _linear(right, n)
            match op:
                case ast.Add():
                    return a + b
                case ast.Sub():
                    return a - b
                case ast.Mult() if not a[:-1].any():
                    return float(a[-1]) * b
                case ast.Mult() if not b[:-1].any():
                    return float(b[-1]) * a
                case ast.Div() if not b[:-1].any():
                    return 1 / float(b[-1]) * a
        case ast.Subscript() | ast.Call():
            raise KeyError(ast.unparse(node))
    raise ValueError


def _in_each_equation(model: Model, used: list[str], names: Names) -> list[list[int]]:
    """The places of some coefficients, once for each equation that the restriction is meant for."""
    places = [names[name] for name in used]
    if all(len(own) == 1 for own in places):
        return [[next(iter(own.values())) for own in places]]
    alike = all(own.keys() == places[0].keys() for own in places)
    if not alike or (len(used) > 1 and model.base is None):
        name = next(name for name in used if len(names[name]) > 1)
        choices = listing(f"{equation}:{name}" for equation in names[name])
        raise OptionError(f"Several equations have {name!r}. Say which is meant: {choices}.")
    return [[own[equation] for own in places] for equation in places[0]]


def _independent(rows: Array) -> Hypothesis:
    """Drop the restrictions that others imply, and refuse those that others contradict."""
    rows = rows[rows.any(axis=1)]
    matrix, values = rows[:, :-1], -rows[:, -1]
    solution, _, rank, _ = np.linalg.lstsq(matrix, values)
    if not rank or not np.allclose(matrix @ solution, values, 1e-9, 1e-9 * np.abs(values).max()):
        raise OptionError("These restrictions contradict each other, or restrict nothing.")
    kept = np.sort(qr(matrix.T, mode="r", pivoting=True)[1][:rank])
    return Hypothesis(matrix[kept], values[kept])
