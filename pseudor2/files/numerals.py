"""Numbers as people write them: either decimal mark, grouped digits, signs and units."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

FEW = 12  # more distinct numbers than this are a measurement, not the levels of a factor
_NUMERAL = re.compile(
    r"([-+]?)([$€£¥₹]?) ?([-+]?)([.,]?\d(?:[\d.,' ]*[\d.])?(?:e[-+]?\d+)?|inf(?:inity)?)"
    r" ?([%$€£¥₹]?)",
    re.IGNORECASE | re.ASCII,
)
_DIGITS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}(?:{other}\d\d)*(?:[{other}' ]\d{{3}})+)([{mark}]\d*)?(e.+)?|inf.*"
    )
    for mark, other in [(".", ","), (",", r"\.")]
}
_SIGNS = str.maketrans("−–’", "--'")


class Numeral(NamedTuple):
    """A cell's value under each decimal mark that can read it, and its percent or currency sign."""

    values: dict[str, float]
    unit: str = ""


def read_numeral(cell: str) -> Numeral | None:
    """Read a tidy cell as a number, or return None for a word."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).translate(_SIGNS)
    match = _NUMERAL.fullmatch(cell)
    if not match or (match[1] and match[3]):
        return None
    digits, values = match[4].lower(), {}
    for mark, other in [(".", ","), (",", ".")]:
        if _DIGITS[mark].fullmatch(digits):
            bare = digits.replace(other, "").replace("'", "").replace(" ", "").replace(mark, ".")
            values[mark] = float(match[1] + match[3] + bare) / (100 if match[5] == "%" else 1)
    return Numeral(values, match[2] + match[5]) if values else None


def proven_marks(numerals: Iterable[Numeral | None]) -> set[str]:
    """Return the decimal marks that some number needs: 2,5 proves the comma, 2,500 nothing."""
    return {mark for n in numerals if n and len(n.values) == 1 for mark in n.values}
