"""Take the lme4-style group terms out of a formula."""

import re
from dataclasses import dataclass

from ..errors import DataError, ModelError

_TOKEN = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|\{[^}]*\}|[()|]""")
_NAME = re.compile(r"\s*(?:`([^`]+)`|([\w.]+)|C\(\s*`?([^`(),]+?)`?\s*\))\s*([:/](?=.)|$)")


@dataclass(frozen=True)
class GroupTerm:
    """The two sides of ``(varying | a:b)``: a group is a combination of the `columns`' values."""

    varying: str
    columns: tuple[str, ...]


def split_formula(formula: str) -> tuple[str, list[GroupTerm]]:
    """Separate "y ~ x + (1 + x | g)" into "y ~ x" and its group terms."""
    if not isinstance(formula, str) or "~" not in formula:
        raise DataError(f"The formula must be text such as 'y ~ x + (1 | g)', not {formula!r}.")
    terms: list[GroupTerm] = []
    while spans := _group_spans(formula):
        start, stop = spans[0]
        term, before, after = formula[start:stop], formula[:start].rstrip(), formula[stop:].strip()
        if not before.endswith(("+", "~")) or after[:1] not in ("", "+", "-"):
            raise ModelError(f"The group term {term} can only be added: write 'y ~ x + {term}'.")
        terms += _read(term)
        formula = f"{before[:-1].rstrip() if before[-1] == '+' else before + ' 1'} {after}".rstrip()
    return formula, terms


def _read(term: str) -> list[GroupTerm]:
    """Read one bracket, in which a/b stands for a and a:b."""
    if "||" in re.sub(r"`[^`]*`", "", term):
        raise ModelError(
            f"Write uncorrelated effects, {term}, as separate terms: (1 | g) + (0 + x | g)."
        )
    bar = max(token.start() for token in _TOKEN.finditer(term) if token[0] == "|")
    varying, groups = term[1:bar].strip(), term[bar + 1 : -1].strip()
    if not varying or not groups:
        raise DataError(f"The group term {term} lacks one side. Write it as (1 | g).")
    terms, columns, at = [], list[str](), 0
    while at < len(groups):
        found = _NAME.match(groups, at)
        if not found:
            raise ModelError(
                f"The groups in {term} must be a column, or columns joined by / or :. Give crossed "
                "groups a term each, as in (1 | a) + (1 | b), and put an odd name in backticks."
            )
        columns.append(found[1] or found[2] or found[3])
        if found[4] != ":":
            terms.append(GroupTerm(varying, tuple(columns)))
        at = found.end()
    return terms


def _group_spans(formula: str) -> list[tuple[int, int]]:
    """Where brackets hold a bar. Those of a call, such as I(a | b), hold Python instead."""
    opened: list[int] = []
    barred, spans = set(), []
    for token in _TOKEN.finditer(formula, formula.index("~")):
        if token[0] == "(":
            opened.append(token.start())
        elif token[0] == ")" and opened:
            if (start := opened.pop()) in barred:
                spans.append((start, token.end()))
        elif token[0] == "|" and not opened:
            raise DataError("A group term needs its brackets, as in 'y ~ x + (1 | g)'.")
        elif token[0] == "|" and not any(re.search(r"\w\s*$", formula[:at]) for at in opened):
            barred.add(opened[-1])
    if opened:
        raise DataError(f"The formula {formula!r} opens a bracket that it does not close.")
    return spans
