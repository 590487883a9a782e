"""Read the core, focus and candidate terms, and check that they make a model space."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..errors import DataError, OptionError, check_count, listing, unknown
from ..models.parsing import Parsed, parse
from .space import Space

MOST_TERMS = 1000
MOST_CONTROLS = 100


@dataclass(frozen=True)
class Term:
    """What enters or leaves a specification whole: a column, a factor or a piece of formula.

    `parsed` is None for a column that is named as it is.
    """

    name: str
    code: str
    variables: tuple[str, ...]
    parsed: Parsed | None = None

    @property
    def key(self) -> frozenset[frozenset[str]]:
        """The same for any spelling of the term."""
        return frozenset([frozenset([self.name])] if self.parsed is None else _parts(self.parsed))

    @property
    def interacts(self) -> bool:
        return any(len(part) > 1 for part in self.key)


@dataclass(frozen=True)
class Terms:
    """The formula that every specification holds, and the `pool` of terms, focus terms first."""

    formula: str
    core: Parsed
    pool: tuple[Term, ...]
    n_focus: int
    columns: tuple[Any, ...]
    notes: tuple[str, ...]

    def space(self, size: Any, exclusive: Any) -> Space:
        given = size if isinstance(size, Iterable) and not isinstance(size, str) else [size]
        sizes = sorted({check_count("size", each, 0, MOST_CONTROLS) for each in given})
        if not sizes:
            raise OptionError("size is empty. Give a number of controls, or a list of numbers.")
        space = Space(len(self.pool), self.n_focus, sizes, self._exclusive(exclusive))
        if not space.total:
            raise OptionError(
                f"No specification has {sizes[0]} controls beside a focus term: there are "
                f"{len(self.pool) - 1} to choose from{', some exclusive' if exclusive else ''}. "
                "Lower size, or add candidates."
            )
        return space

    def beside(self, term: Term) -> list[Term]:
        """A sole focus term, which every specification holds, if `term` is an interaction."""
        adds = term.interacts and not term.key <= self.pool[0].key
        return [self.pool[0]] if self.n_focus == 1 and adds else []

    def overlaps(self, space: Space, exclusive: Any) -> dict[Term, list[Term]]:
        """For each interaction, the terms that share a factor with it and can be fitted with it."""
        sets = self._exclusive(exclusive)
        factors = [frozenset[str]().union(*term.key) for term in self.pool]
        most = max(size for size, count in space.counts.items() if count)
        return {
            term: [
                other
                for j, other in enumerate(self.pool)
                if j != i
                and factors[i] & factors[j]
                and most > (min(i, j) >= self.n_focus)
                and not any({i, j} <= own for own in sets)
            ]
            for i, term in enumerate(self.pool)
            if term.interacts
        }

    def _exclusive(self, sets: Any) -> list[set[int]]:
        sets = [] if sets is None else list(sets) if isinstance(sets, Iterable) else [sets]
        if sets and all(isinstance(name, str) for name in sets):
            sets = [sets]
        places = {term.key: place for place, term in enumerate(self.pool)}
        found = []
        for names in sets:
            terms = [read_term(name, self.columns) for name in _names("Each exclusive set", names)]
            for term in terms:
                if term.key not in places:
                    choices = [known.name for known in self.pool]
                    raise OptionError(unknown("term in exclusive:", term.name, choices))
            found.append({places[term.key] for term in terms})
            if len(found[-1]) < 2:
                raise OptionError(
                    f"An exclusive set needs two terms or more, not {names!r}. Write "
                    "exclusive=[['a', 'b'], ['c', 'd']]."
                )
        return found


def read_terms(
    formula: str, frame: pd.DataFrame, focus: Any, candidates: Any, reserved: Iterable[Any]
) -> Terms:
    """Join the focus terms and the candidates in one pool, each term once."""
    columns = tuple(frame.columns)
    core = parse(formula, columns)
    if not any(term.degree == 0 for term in core.right):
        raise DataError(
            f"Every specification needs an intercept. Remove the 0 or -1 in {formula!r}."
        )
    if focus is None and candidates is None:
        raise OptionError("Name the terms to test in focus=[...].")
    chosen = [] if focus is None else [read_term(name, columns) for name in _names("focus", focus)]
    notes: tuple[str, ...] = ()
    if candidates is None:
        taken = {*core.outcome_variables, *core.variables}
        taken.update(name for name in reserved if isinstance(name, str))
        taken.update(name for term in chosen for name in term.variables)
        numbers = frame.select_dtypes(["number", "bool"]).columns
        candidates = [name for name in numbers if isinstance(name, str) and name not in taken]
        skipped = [name for name in columns if name not in taken and name not in candidates]
        rest = f", which leaves out {listing(skipped)}" if skipped else ""
        notes = (f"The candidates are all other numeric columns{rest}.",)
    others = [read_term(name, columns) for name in _names("candidates", candidates)]
    pool: dict[Any, Term] = {}
    for term in (*chosen, *others):
        pool.setdefault(term.key, term)
    n_focus = len(pool if focus is None else {term.key for term in chosen})
    if not n_focus:
        raise OptionError("There is no focus term. Name one, or leave focus out to test them all.")
    if len(pool) > MOST_TERMS:
        raise OptionError(f"There are {len(pool):,} terms, past the limit of {MOST_TERMS:,}.")
    fixed = set(_parts(core))
    repeated = [term.name for key, term in pool.items() if key <= fixed]
    if repeated:
        raise OptionError(
            f"The formula puts {listing(repeated)} in every specification, and its terms are "
            "reported as 'free'. Name a term in the formula or among the focus terms and "
            "candidates, not in both."
        )
    circular = [t.name for t in pool.values() if set(t.variables) & set(core.outcome_variables)]
    if circular:
        raise OptionError(f"The outcome cannot explain itself. Leave out {listing(circular)}.")
    return Terms(formula, core, tuple(pool.values()), n_focus, columns, notes)


def _names(what: str, given: Any) -> list[str]:
    names = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    for name in names:
        if not isinstance(name, str):
            raise OptionError(
                f"{what} must be a list of terms such as 'x', 'C(g)' or 'x + I(x**2)', "
                f"but holds {name!r}."
            )
    return sorted(names) if isinstance(given, set | frozenset) else [str(name) for name in names]


def read_term(name: str, columns: Collection[Any]) -> Term:
    """Take a column's name as it is, and anything else as a piece of formula."""
    if name in columns:
        return Term(name, f"`{name}`", (name,))
    parsed = parse(f"~ {name}", columns)
    if not _parts(parsed) or len(_parts(parsed)) == len(parsed.right):
        raise DataError(f"{name!r} is not a term. Write a column's name, 'C(g)' or 'x + I(x**2)'.")
    return Term(name.strip(), name, parsed.variables, parsed)


def _parts(parsed: Parsed) -> list[frozenset[str]]:
    return [frozenset(f.expr for f in term.factors) for term in parsed.right if term.degree]
