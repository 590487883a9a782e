"""Errors, warnings and the argument checks that raise them."""

import difflib
import importlib
import numbers
import os
import sys
import warnings
from collections.abc import Iterable
from types import FrameType, ModuleType
from typing import Any, TypeVar

T = TypeVar("T")

_PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep


class Pseudor2Error(Exception):
    """The root of every error that pseudor2 raises."""


class DataError(Pseudor2Error, ValueError):
    """The data, a file or a formula cannot be used as given."""


class OptionError(Pseudor2Error, ValueError):
    """An argument has a value that is not offered."""


class ModelError(Pseudor2Error, ValueError):
    """The model is not supported, or cannot answer what was asked of it."""


class MissingExtraError(Pseudor2Error, ImportError):
    """An optional dependency is not installed."""


class Pseudor2Warning(UserWarning):
    """The root of every warning that pseudor2 gives."""


class FitWarning(Pseudor2Warning):
    """The numbers are right, but the fit behind them needs the user's attention."""


class DataNote(Pseudor2Warning):
    """Reading a file changed some values, as asked or by a documented rule."""


def warn(message: str, category: type[Pseudor2Warning] = FitWarning) -> None:
    """Warn, pointing at the first caller outside the package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(items: Iterable[Any], limit: int = 12) -> str:
    """Quote items for a message, cutting a long list short."""
    shown = [repr(item.item() if hasattr(item, "item") else item) for item in items]
    rest = len(shown) - limit
    return ", ".join(shown[:limit]) + (f" and {rest:,} more" if rest > 0 else "")


def sentence(clause: str) -> str:
    """Give a clause its capital and its full stop."""
    return f"{clause[:1].upper()}{clause[1:].rstrip('.')}."


def unknown(what: str, value: Any, choices: Iterable[Any]) -> str:
    """Say that `value` is not among `choices`, and suggest the nearest one."""
    choices = list(choices)
    spelled = {str(choice).lower(): choice for choice in choices}
    close = difflib.get_close_matches(str(value).lower(), spelled, n=1)
    hint = f" Did you mean {listing([spelled[close[0]]])}?" if close else ""
    return f"Unknown {what} {listing([value])}.{hint} Choose from {listing(choices, 40)}."


def check_choice(what: str, value: T, choices: Iterable[Any]) -> T:
    """Return `value` if it is one of `choices`."""
    choices = list(choices)
    if not (value is None or isinstance(value, str | numbers.Number)) or value not in choices:
        raise OptionError(unknown(what, value, choices))
    return value


def check_count(what: str, value: Any, low: int = 1, high: int | None = None) -> int:
    """Return `value` if it is a whole number from `low` to `high`."""
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not whole or value < low or (high is not None and value > high):
        span = f"of at least {low:,}" if high is None else f"from {low:,} to {high:,}"
        raise OptionError(f"{what} must be a whole number {span}, not {value!r}.")
    return int(value)


def check_level(what: str, value: Any) -> float:
    """Return `value` if it lies strictly between 0 and 1, as a confidence level must."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise OptionError(f"{what} must lie between 0 and 1 (0.95 for 95%), not {value!r}.")
    return float(value)


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module}. Install pseudor2 with its '{extra}' extra: "
            f'pip install ".[{extra}]" in its folder.'
        ) from error
