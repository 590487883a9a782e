"""Refuse another library's fit where it is plainly not the model that its user meant."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ..errors import DataError, listing
from ..models.columns import Columns
from ..models.dialects import exclusive_ors, with_powers
from ..models.non_response import check_amounts, stray_categories
from ..models.parsing import check_terms
from ..models.recipe import FormulaSource


@lru_cache(maxsize=256)
def check_formula(formula: str) -> None:
    """Refuse arithmetic that the library's formula has read as something else."""
    if slips := exclusive_ors(formula):
        raise DataError(
            f"The fit read the ^ in {slips[0]} as Python's 'exclusive or'. For a power, write "
            f"{with_powers(slips[0])} and fit again. If you do mean bits, write np.bitwise_xor()."
        )
    try:
        check_terms(with_powers(formula))
    except DataError as error:
        raise DataError(f"The fit is not the model that its formula suggests. {error}") from None


def check_labelled(source: FormulaSource) -> None:
    """Refuse a code that is labelled as no answer, and that a formula has fitted as a number."""
    if source.frame is not None and source.frame.attrs:
        columns = Columns.read(source.frame, source.variables).tidy(source.rows)
        numbers = (code for code, levels in source.factors.items() if levels is None)
        amounts = [code for code in numbers if not re.search(r"[=!]=|isin\(", code)]
        check_amounts(columns, amounts, source.factors)


def check_ordinal(categories: Sequence[Any], codes: np.ndarray) -> None:
    """Refuse a code for "no answer" that was fitted as a point of the scale."""
    if strays := stray_categories(categories, np.bincount(codes, minlength=len(categories)), {}):
        raise DataError(
            f"The outcome holds {listing(strays)}, which does not look like a point of its scale, "
            "yet was fitted as one. If it means no answer, drop those rows and fit again. If it "
            "belongs, number the categories 0, 1, 2 and so on, which gives the same fit, or use "
            "pr.fit with categories=."
        )
