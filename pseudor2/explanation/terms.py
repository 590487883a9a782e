"""A model's terms: reading the user's names for them, and which of them go together."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..core.arrays import Mask
from ..core.model import Model
from ..errors import ModelError, OptionError, listing, unknown
from ..inference.lineup import models_of
from ..models.recipe import FormulaSource


def regression(model: Any, purpose: str) -> Model:
    """The model, if it is one regression with coefficients and predictors."""
    (fitted,) = models_of([model]).values()
    if "mixture" in fitted.kinds:
        raise ModelError(
            f"Cannot {purpose}: each theory of a mixture has its own rows. Fit one with pr.fit."
        )
    if fitted.estimates is None:
        raise ModelError(f"Cannot {purpose}: {fitted.title} has no coefficients.")
    if not fitted.terms:
        raise ModelError(f"Cannot {purpose}: the model has no predictors.")
    return fitted


def variables(model: Model) -> dict[str, frozenset[str]]:
    """The variables that each term is made from."""
    return {
        term.name: source.reads[term.columns[0]] or term.factors
        if isinstance(source, FormulaSource)
        else term.factors
        for source in model.sources
        for term in source.terms
    }


def find_terms(model: Model, given: Any, what: str) -> list[str]:
    """Match names to terms, ignoring spaces. A variable's name finds its own first term."""
    names = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    known = {
        min(reads): name for name, reads in reversed(variables(model).items()) if len(reads) == 1
    }
    known |= {name.replace(" ", ""): name for name in model.terms}
    found = []
    for name in names:
        term = known.get(str(name).replace(" ", ""), known.get(str(name)))
        if term is None:
            raise OptionError(unknown(f"term in {what}:", name, model.terms))
        found.append(term)
    return list(dict.fromkeys(found))


@dataclass(frozen=True, eq=False)
class Players:
    """Those among whom the fit is shared: terms, or groups of them.

    A term that is made from the variables of simpler ones, such as a square or an interaction, is
    no player. It enters as soon as they are all in, so that no result depends on where a variable
    has its zero.

    Attributes
    ----------
    needs : (terms, players), who must be in for each term to enter. A control needs nobody.
    """

    names: tuple[str, ...]
    terms: tuple[str, ...]
    needs: Mask
    notes: tuple[str, ...]

    @classmethod
    def of(cls, model: Model, groups: Any, always: Any) -> Self:
        reads, owner = variables(model), _owners(model, groups, always)
        named = set(owner)
        for term in sorted(reads, key=lambda term: (len(reads[term]), term not in reads[term])):
            if term not in owner and not any(reads[other] <= reads[term] for other in owner):
                if term in (groups or ()):
                    raise OptionError(f"The group {term!r} is named after a term that it lacks.")
                owner[term] = term
        needs = {
            term: {owner[term]}
            if term in owner
            else {player for other, player in owner.items() if reads[other] <= reads[term]}
            for term in reads
        }
        for term in named:
            factors = model.terms[term].factors
            mains = [name for name, other in model.terms.items() if other.factors < factors]
            if apart := [main for main in mains if needs[main] - {None, owner[term]}]:
                raise OptionError(
                    f"{term!r} would enter without {listing(apart)}, and its share would depend "
                    "on their coding. Name them beside it, or leave it to follow them."
                )
        names = [name for name in dict.fromkeys(owner.get(t) for t in reads) if name is not None]
        if not names:
            raise OptionError("Every term is in always=, so nothing is left to share out.")
        table = np.array([[name in needs[term] for name in names] for term in reads])
        notes = [
            f"{g} holds {listing(t for t in reads if owner.get(t) == g)}." for g in groups or ()
        ]
        for term, row in zip(reads, table, strict=True):
            if term not in owner and row.any():
                leaders = " and ".join(np.array(names)[row])
                even = ", which share its gain" if row.sum() > 1 else ""
                notes.append(f"{term} enters with {leaders}{even}.")
        if controls := [term for term, row in zip(reads, table, strict=True) if not row.any()]:
            notes.append(f"In every model: {listing(controls, 30)}.")
        return cls(tuple(names), tuple(reads), table, tuple(notes))

    def absent(self, subsets: Mask) -> Mask:
        """Which terms (subsets, terms) each subset of the players (subsets, players) lacks."""
        return ~subsets @ self.needs.T


def _owners(model: Model, groups: Any, always: Any) -> dict[str, str | None]:
    """The group of each term that the user placed; None for a control."""
    if not isinstance(groups, Mapping | None) or not all(isinstance(g, str) for g in groups or ()):
        raise OptionError("Give groups as {'family': ['k5', 'k618'], 'money': ['lwg', 'inc']}.")
    owner: dict[str, str | None] = dict.fromkeys(find_terms(model, always or (), "always"))
    for group, names in (groups or {}).items():
        terms = find_terms(model, names, "groups")
        if not terms:
            raise OptionError(f"The group {group!r} has no terms.")
        if twice := [term for term in terms if term in owner]:
            raise OptionError(f"{listing(twice)} can stand in only one group, or in always=.")
        owner |= dict.fromkeys(terms, group)
    return owner
