"""Numbers as table cells, and where such a cell is aligned."""

import math
import re
from numbers import Integral
from typing import Any

from ..errors import check_count

MAX_DIGITS = 17
_HUGE = 1e9  # from here on, fixed decimals are unreadable
_TINY = 1e-7  # below this, so are leading zeros

PLAIN_NUMBER = re.compile(
    r"[-+]?\d+(?:,\d{3})*(?P<decimals>\.\d+)?(?P<unit>e[-+]?\d+|%)?", re.ASCII
)

_WHOLE = r"[-+−±]?(?:\d+(?:,\d{3})*|(?=\.\d)|inf|∞)"
_REST = r"(?:\.\d+)?(?:e[-+]?\d+)?%?"
_SINGLE = re.compile(rf"([(\[]?[<>≤≥]? ?{_WHOLE})({_REST}[)\]]?[*†‡+]*)", re.ASCII)
_INTERVAL = re.compile(rf"([(\[]{_WHOLE}{_REST})([,;] {_WHOLE}{_REST}[)\]][*†‡+]*)", re.ASCII)
_SIGN = re.compile(r"(?:(?<![^\s(\[=<>≤≥])|(?<=\de))-(?=\.?\d|inf\b|∞)")


def format_number(value: Any, digits: int = 3, *, keep_small: bool = False) -> str:
    """Write a number for a table.

    Parameters
    ----------
    value : float, int or None
        Integers are written whole. A missing value gives an empty cell.
    digits : int
        Decimal places.
    keep_small : bool
        Show two significant digits of a value that is smaller than the last decimal place.

    Examples
    --------
    >>> [format_number(value) for value in (0.12345, -0.0001, 1934, float("nan"), 2.5e12)]
    ['0.123', '0.000', '1934', '', '2.500e+12']
    >>> format_number(0.000057, keep_small=True)
    '0.000057'
    """
    digits = check_count("digits", digits, 0, MAX_DIGITS)
    if isinstance(value, Integral):
        return str(int(value))
    number = _as_float(value)
    if math.isnan(number):
        return ""
    if abs(number) >= _HUGE:
        return f"{number:.{digits}e}"
    fixed = f"{number:z.{digits}f}"
    if keep_small and 0 < abs(number) < 0.995 * 10.0**-digits:
        short = f"{number:.1e}"
        return short if abs(number) < _TINY else f"{number:.{1 - int(short.split('e')[1])}f}"
    return fixed


def format_p(p: Any, digits: int = 3) -> str:
    """Write a p value, as a bound where it lies below the last decimal place.

    A p value keeps at least two decimals, since "<0.1" or "0" would say too little.

    Examples
    --------
    >>> format_p(0.0312), format_p(0.0007)
    ('0.031', '<0.001')
    """
    digits = max(check_count("digits", digits, 0, MAX_DIGITS), 2)
    p, least = _as_float(p), float(f"1e-{digits}")
    return f"<{least:.{digits}f}" if p < least else format_number(p, digits)


def _as_float(value: Any) -> float:
    missing = value is None or type(value).__name__ == "NAType"  # spares importing pandas
    return math.nan if missing else float(value)


def split_number(cell: str) -> tuple[str, str] | None:
    """Cut a cell where it is aligned, or return None if it holds no number.

    A number is cut before its decimal point, written or not. An interval is cut at its comma, so
    it stands centred under its estimate.
    """
    match = _SINGLE.fullmatch(cell) or _INTERVAL.fullmatch(cell)
    return (match[1], match[2]) if match else None


def true_minus(text: str) -> str:
    """Replace each hyphen that is the sign of a number by a minus sign."""
    return _SIGN.sub("−", text)
