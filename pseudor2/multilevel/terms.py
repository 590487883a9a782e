"""Take the lme4-style group term out of a formula."""

import re
from dataclasses import dataclass

from ..errors import DataError, ModelError

_TOKEN = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|\{[^}]*\}|[()|]""")
_NAME = re.compile(r"`([^`]+)`|([\w.]+)|C\(\s*`?([^`(),]+?)`?\s*\)")


@dataclass(frozen=True)
class GroupTerm:
    """The two sides of ``(varying | group)``."""

    varying: str
    group: str


def split_formula(formula: str) -> tuple[str, GroupTerm | None]:
    """Separate "y ~ x + (1 + x | g)" into "y ~ x" and its group term, if it has one."""
    if not isinstance(formula, str) or "~" not in formula:
        raise DataError(f"The formula must be text such as 'y ~ x + (1 | g)', not {formula!r}.")
    spans = _group_spans(formula)
    if not spans:
        return formula, None
    written = [formula[start:stop] for start, stop in spans]
    if len(spans) > 1:
        raise ModelError(
            f"The formula has {len(spans)} group terms, {' and '.join(written)}, but one is "
            "supported. Join terms of one factor, as in (1 + x | g), or enter a second factor "
            "as fixed effects, C(h)."
        )
    (start, stop), term = spans[0], written[0]
    before, after = formula[:start].rstrip(), formula[stop:].strip()
    if not before.endswith(("+", "~")) or after[:1] not in ("", "+", "-"):
        raise ModelError(f"The group term {term} can only be added: write 'y ~ x + {term}'.")
    if "||" in re.sub(r"`[^`]*`", "", term):
        raise ModelError(
            f"Uncorrelated effects, {term}, are not supported. Write {term.replace('||', '|')}."
        )
    bar = max(token.start() for token in _TOKEN.finditer(term) if token[0] == "|")
    varying, group = term[1:bar].strip(), term[bar + 1 : -1].strip()
    name = _NAME.fullmatch(group)
    if not varying or not group:
        raise DataError(f"The group term {term} lacks one side. Write it as (1 | g).")
    if not name:
        raise ModelError(
            f"The groups in {term} must be one column; nested and crossed factors are not "
            "supported. Make a column that names each group, or put an odd name in backticks."
        )
    fixed = f"{before[:-1].rstrip() if before[-1] == '+' else before + ' 1'} {after}".rstrip()
    return fixed, GroupTerm(varying, name[1] or name[2] or name[3])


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
