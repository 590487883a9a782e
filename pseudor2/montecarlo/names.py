"""Names in a study match in any letter case."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..errors import OptionError, check_choice


def respell(name: Any, known: Iterable[Any]) -> Any:
    """The one known name that differs from this in case at most; failing that, the name itself."""
    if not isinstance(name, str):
        return name
    alike = {each for each in known if str(each).casefold() == name.casefold()}
    return alike.pop() if len(alike) == 1 else name


def choose(what: str, name: Any, known: Iterable[Any]) -> Any:
    """Like `check_choice`, in any letter case."""
    known = list(known)
    return check_choice(what, respell(name, known), known)


def rekey(table: Mapping[Any, Any], known: Iterable[str]) -> dict[Any, Any]:
    """The table under the known spelling of its keys."""
    known, typed = list(known), dict[Any, Any]()
    for key in table:
        first = typed.setdefault(respell(key, known), key)
        if first != key:
            raise OptionError(f"{first!r} and {key!r} are the same name. Remove one.")
    return {name: table[key] for name, key in typed.items()}
