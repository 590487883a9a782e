"""Read the names that formula libraries give to columns, so that equal terms share a row."""

import re
from dataclasses import dataclass, field

from ..core.source import Source
from .labels import Labels

INTERCEPT = "Intercept"
_INTERCEPTS = ("Intercept", "intercept", "(Intercept)", "const", "_cons")
_LEVEL = re.compile(r"(?P<code>.+?)\[(?P<treated>T\.)?(?P<level>.*)\]")
_FACTOR = re.compile(r"C\((Q\(.*?\)|`.*?`|[^(),]+)(?:,.*)?\)")
_QUOTED = re.compile(r"""Q\((["'])(.*)\1\)|`(.*)`""")
_POWER = re.compile(r"I\(([^\W\d]\w*)\*\*([23])\)")
_OF_ONE = re.compile(r"(\w+)\(([^\W\d]\w*)\)")
_CALL = re.compile(r"[\w.]+\(.*\)")


@dataclass(frozen=True)
class Factor:
    """A variable, or one of its levels: alone, or set against the level `reference`."""

    name: str
    level: str | None = None
    treated: bool = False
    reference: str | None = None

    def __str__(self) -> str:
        if self.level is None:
            return self.name
        return f"{self.name}[T.{self.level}]" if self.treated else f"{self.name}[{self.level}]"

    def label(self, labels: Labels, *, referenced: bool = False) -> str:
        if str(self) in labels.own or str(self) in labels.variables:
            text = labels.variable(str(self))
        elif self.level is not None:
            text = f"{labels.variable(self.name)}{': ' if self.treated else ' = '}{self.level}"
        elif power := _POWER.fullmatch(self.name):
            text = f"{labels.variable(power[1])}{'²³'[int(power[2]) - 2]}"
        elif (call := _OF_ONE.fullmatch(self.name)) and call[1] != "I":
            text = f"{call[1]}({labels.variable(call[2])})"
        else:
            text = re.sub(r"^I\((.*)\)$", r"\1", self.name)
        return f"{text} (vs. {self.reference})" if referenced and self.reference else text

    @property
    def variable(self) -> str:
        power = _POWER.fullmatch(self.name)
        return power[1] if power else self.name


@dataclass(frozen=True)
class Term:
    """A row of a regression table. Terms are equal if they multiply the same factors."""

    kind: str
    identity: frozenset[Factor]
    repeat: int = 0
    factors: tuple[Factor, ...] = field(default=(), compare=False)

    def __str__(self) -> str:
        return ":".join(map(str, self.factors))


def read_term(name: str, kind: str, source: Source) -> Term:
    """Parse the name of one parameter."""
    factors: tuple[Factor, ...] = (Factor(name),)
    is_column = source.frame is not None and name in source.frame.columns
    if kind == "coefficient" and name in _INTERCEPTS:
        factors = (Factor(INTERCEPT),)
    elif kind == "coefficient" and not is_column:
        from_formula = source.frame is not None or "[T." in name
        factors = tuple(_factor(part, source) for part in _split(name)) if from_formula else factors
    return Term(kind, frozenset(factors), factors=factors)


def _split(name: str) -> list[str]:
    """Cut an interaction at the colons that stand outside all brackets."""
    parts, depth = [""], 0
    for character in re.findall("::|.", name, re.DOTALL):  # pyfixest spells a level as g::b
        depth += (character in "([{") - (character in ")]}")
        if character == ":" and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return parts


def _factor(text: str, source: Source) -> Factor:
    if source.frame is not None and text in source.frame.columns:
        return Factor(text)
    variable, colons, level = text.partition("::")
    if colons and source.frame is not None and variable in source.frame.columns:
        seen = [str(value) for value in getattr(source, "levels", {}).get(variable, ())]
        used = {part for column in source.columns for part in _split(column)}
        absent = [_level(value) for value in seen if f"{variable}::{value}" not in used]
        treated = len(absent) == 1
        return Factor(variable, _level(level), treated, absent[0] if treated else None)
    if match := _LEVEL.fullmatch(text):
        code, treated = match["code"], bool(match["treated"])
        known = getattr(source, "factors", {})
        levels = [str(level) for level in known.get(code) or known.get(f"`{code}`") or ()]
        if treated or match["level"] in (levels or ("True", "False")):
            wrapped = _FACTOR.fullmatch(code)
            reference = _reference(code, levels, source) if treated else None
            name = _plain(wrapped[1] if wrapped else code)
            return Factor(name, _level(match["level"]), treated, reference)
    return Factor(_plain(text))


def _reference(code: str, levels: list[str], source: Source) -> str | None:
    """The one level of a factor that has no column."""
    columns = "\n".join(source.columns)
    absent = (level for level in levels if f"{code}[T.{level}]" not in columns)
    return next(map(_level, absent), None)


def _level(level: str) -> str:
    return re.sub(r"^(-?\d+)\.0$", r"\1", level)


def _plain(code: str) -> str:
    """Undo the quoting of a name, and spell a transformation as every library would."""
    if quoted := _QUOTED.fullmatch(code):
        return quoted[2] or quoted[3]
    if not _CALL.fullmatch(code):
        return code
    return re.sub(r"\b(?:np|numpy)\.", "", re.sub(r"\s*(\*\*|[*/])\s*", r"\1", code))
