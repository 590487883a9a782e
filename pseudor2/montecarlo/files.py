"""Study files: the bundled ones, and a user's."""

import os
import tomllib
from pathlib import Path
from typing import Any

from ..errors import DataError, OptionError, unknown
from .names import choose, rekey, respell

_BUNDLED = Path(__file__).with_name("studies")
_MOST_BYTES = 2**20


def list_studies() -> dict[str, str]:
    """The name and title of each bundled study."""
    return {name: read_study(name)["title"] for name in _names()}


def is_bundled(name: object) -> bool:
    return respell(name, _names()) in _names()


def bundled_text(name: str) -> str:
    return (_BUNDLED / f"{choose('study', name, _names())}.toml").read_text(encoding="utf-8")


def read_study(source: str | os.PathLike[str]) -> dict[str, Any]:
    """The content of a bundled study, or of a TOML file, which is named after it by default."""
    source = respell(source, _names())
    path = _BUNDLED / f"{source}.toml" if is_bundled(source) else Path(source).expanduser()
    shown = repr(os.fspath(source))
    if not os.path.exists(path) and not path.suffix and path.name == os.fspath(source):
        raise OptionError(f"{unknown('study', path.name, _names())} Or give a TOML file's path.")
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MOST_BYTES + 1)
        if len(text) > _MOST_BYTES:
            raise DataError(f"{shown} is over 1 MB, too large for a study file. Is it data?")
        content = rekey(tomllib.loads(text), ["name"])
        return {"name": source if is_bundled(source) else path.name} | content
    except OSError as error:
        raise DataError(f"Cannot read the study file {shown}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise DataError(f"The study file {shown} is not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise DataError(
            f"The study file {shown} is not valid TOML: {error}. Text needs straight quotes, as "
            'in link = "probit", and numbers a leading digit and a point, as in 0.5.'
        ) from error


def _names() -> list[str]:
    return sorted(path.stem for path in _BUNDLED.glob("*.toml"))
