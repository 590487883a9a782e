"""Formulas as users of R and Stata write them, where Python would read something else."""

import ast
import re
from functools import lru_cache

from formulaic.parser.algos import tokenize

_QUOTES = r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_CARET = re.compile(rf"({_QUOTES})|\^")
_JOINER = re.compile(rf"({_QUOTES})|&&?|\|\|?")
_GAPS = re.compile(
    r"\b(fillna|(is|not)(na|null)|isnan|nan_to_num|combine_first|[fb]fill|interpolate|fmax|fmin)\("
    r"|\bnan\w+\(.*\baxis\b"
)

_ADVICE = {
    r"\b(as\.)?factor\(|(?<![\w.])ib?\d*\.[A-Za-z]": "For dummies, write C(x).",
    r"\brelevel\(|\bC\(.*\b(base|ref)=": "For another base, write C(x, Treatment('b')).",
    r"#|(?<![\w.])c\.[A-Za-z]": "Write a * b for a##b, a:b for a#b, and x for c.x.",
    r"\bcbind\(": "For counts, write successes + failures ~ x, or yes + I(n - yes) ~ x.",
    r"\boffset\(": "Make the offset a column, and name it in offset=.",
    r"\b(ifelse|cond)\(|\bif\b": "Write np.where(condition, a, b).",
    r"(?<![\w.])ln\(": "Write log(x).",
    r"(?<![\w.])(sqrt|floor|log1p|sign|sin|cos)\(": "Put np. before the function: np.sqrt(x).",
    r"\blog\([^()]*,": "For another base, write log10(x), log2(x) or I(log(x) / log(5)).",
    r"\b(max|min)imum\([^()]*,[^()]*,": "It takes two values, so nest it for three.",
    r"\b(TRUE|FALSE)\b": "Write True and False.",
    r"%/?%": "Write x % 2 for a remainder, and x // 10 for a whole quotient.",
    r"\b(is\.na|missing)\(": "Rows with gaps are left out, so mark them in a column first.",
    r"(?<![\w.])cut\(": "Write pd.cut(x, [0, 30, 60]), with pandas imported as pd.",
    r"(?<![\w.])p?(max|min)\(": "For the larger or smaller of two, write np.maximum or np.minimum.",
    r"%in%\s*c\(|\binlist\(| in [\[(]": "Write x.isin([1, 2]).",
    r"(?<![\w.])c\(": "Write a list as [20, 30].",
    r"!(?!=)|\bnot\b": "For the opposite of a condition, write I(x == 0) or I(x != 1).",
    r"\b(and|or)\b|[<>]=? ?\w+ ?[<>]": "Join conditions with & and |, as in I(x > 1 & x < 5).",
    r"^[^(]*[<>=]|[~+*:]\s*\(?[\w.]+\s*[<>=]|^\(\w+\s*[<>=]": "Put a comparison in I(): I(x == 1).",
}


def as_python(formula: str) -> str:
    """Give ``^`` its meaning as a power, and let ``&`` and ``|`` join whole comparisons."""
    text = with_powers(formula)
    if not re.search("[&|]", text):
        return text
    for token in reversed(list(tokenize(text))):
        if token.kind is token.Kind.PYTHON and re.search("[&|]", token.token):
            at = text.index(token.token, token.source_start)
            text = text[:at] + _bracketed(token.token) + text[at + len(token.token) :]
    return text


def with_powers(formula: str) -> str:
    return _CARET.sub(lambda found: found[1] or "**", formula)


@lru_cache(maxsize=256)
def expressions(formula: str) -> tuple[str, ...]:
    """The pieces of Python in a formula, on both its sides."""
    return tuple(token.token for token in tokenize(formula) if token.kind is token.Kind.PYTHON)


def exclusive_ors(formula: str) -> list[str]:
    """The expressions that hold ``^`` before a number, which Python does not take for a power."""
    codes = expressions(formula)
    return [code for code in codes if re.search(r"\^[\s(-]*\d", re.sub(_QUOTES, "x", code))]


def reads_gaps(code: str) -> bool:
    """Whether an expression fills, marks or skips missing values."""
    return bool(_GAPS.search(code))


def advice(code: str) -> str:
    """What to write in place of the first foreign idiom in code that has failed, if any."""
    bare = re.sub(_QUOTES, "x", code)
    return next((text for idiom, text in _ADVICE.items() if re.search(idiom, bare)), "")


def _bracketed(code: str) -> str:
    """Parse & and | as ``and`` and ``or``, which bind after comparisons, and write them back."""
    quoted: list[str] = []

    def spell(found: re.Match[str]) -> str:
        if found[1] is None:
            return " and " if found[0].startswith("&") else " or "
        if not found[1].startswith("`"):
            return found[1]
        quoted.append(found[1])
        return f"_quoted_{len(quoted) - 1}_"

    tree = _Joining().visit(ast.parse(_JOINER.sub(spell, code).strip(), mode="eval"))
    return re.sub(r"_quoted_(\d+)_", lambda found: quoted[int(found[1])], ast.unparse(tree))


class _Joining(ast.NodeTransformer):
    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        joined, *others = map(self.visit, node.values)
        for other in others:
            operator = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
            joined = ast.BinOp(joined, operator, other)
        return joined

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        # A term's name would lose the brackets of (a & b) == 0, and read differently if reused.
        node.left, *node.comparators = (
            ast.Call(ast.Name("I"), [side], []) if isinstance(side, ast.BoolOp) else side
            for side in (node.left, *node.comparators)
        )
        return self.generic_visit(node)
