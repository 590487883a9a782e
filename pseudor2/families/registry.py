"""The registry of families, from which `fit` and the command line take their options."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from ..core.family import Family
from ..errors import OptionError, check_choice, unknown

if TYPE_CHECKING:
    from ..core.problem import Problem

F = TypeVar("F", bound=type[Family])


@dataclass(frozen=True)
class Entry:
    """How `fit` reaches a family. See `register_family` for the fields."""

    family: type[Family]
    names: tuple[str, ...]
    when: tuple[str, ...]
    formulas: tuple[str, ...]
    columns: tuple[str, ...]
    settings: tuple[str, ...]
    arrange: Callable[..., "Problem"] | None

    @property
    def options(self) -> tuple[str, ...]:
        return (*self.formulas, *self.columns, *self.settings)


ENTRIES: list[Entry] = []


def register_family(
    name: str | None = None,
    *,
    aliases: Sequence[str] = (),
    when: Sequence[str] = (),
    formulas: Sequence[str] = (),
    columns: Sequence[str] = (),
    settings: Sequence[str] = (),
    arrange: Callable[..., "Problem"] | None = None,
) -> Callable[[F], F]:
    """Add a family to those that `fit` offers.

    Parameters
    ----------
    name, aliases
        The values of ``family=`` that lead to it; by default its own name.
    when
        Options that must be given too, where several families share a name.
    formulas
        Options that hold the formula of each further block, in order.
    columns
        Options that name a column of the data. `arrange` gets its values for the rows in use.
    settings
        Options that are passed to the family's `create`.
    arrange
        Called as ``arrange(problem, **columns)`` for the last word on the data: to check them,
        to add side data, or to gather rows into sets.
    """

    def register(family: F) -> F:
        names = (name or family.name, *aliases)
        options = (tuple(each) for each in (when, formulas, columns, settings))
        ENTRIES.append(Entry(family, names, *options, arrange))  # type: ignore[call-arg, arg-type]
        return family

    return register


def family_names() -> tuple[str, ...]:
    return tuple(dict.fromkeys(entry.names[0] for entry in ENTRIES))


def family_kinds() -> tuple[str, ...]:
    """Every name that selects some family's measures and tests."""
    kinds = [kind for entry in ENTRIES for kind in (entry.family.name, *entry.family.traits)]
    return tuple(dict.fromkeys([*kinds, "categorical", "discrete", "any"]))


def find_family(name: str, options: Collection[str] = ()) -> Entry:
    """The entry that a name and the given options lead to."""
    named = [entry for entry in ENTRIES if name in entry.names]
    if not named:
        check_choice("family", name, family_names())
    fitting = [entry for entry in named if set(entry.when) <= set(options)]
    if not fitting:
        raise OptionError(f"family={name!r} needs {' and '.join(f'{o}=' for o in named[0].when)}.")
    entry = max(fitting, key=lambda entry: len(entry.when))
    for option in options:
        if option not in entry.options:
            raise OptionError(_misplaced(option, entry, options))
    return entry


def get_family(name: str, link: str | None = None, n_categories: int = 2, base: int = 0) -> Family:
    """Build a family that has no further options."""
    return find_family(name).family.create(link, n_categories, base)


def _misplaced(option: Any, entry: Entry, given: Collection[str]) -> str:
    takers = [other for other in ENTRIES if option in other.options]
    if not takers:
        return unknown("option", option, {o for other in ENTRIES for o in other.options})
    for other in takers:
        if other.names == entry.names:
            clash = [o for o in entry.when if o not in other.options]
            if clash:
                return f"{option}= cannot be combined with {clash[0]}=. Choose one."
            absent = [f"{o}=" for o in other.when if o not in given]
            return f"{option}= needs {' and '.join(absent)} too."
    families = " or ".join(dict.fromkeys(repr(other.names[0]) for other in takers))
    return f"{option}= is an option of family={families}, not of {entry.names[0]!r}."
