"""The one table of coefficients, as numbers and as text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..tables import Section, format_number, format_p
from .arrays import Array
from .family import Label

_NO_GAIN = 1e-6  # an LR statistic below this is the rounding of two equal maxima
_HEADINGS = {"cut": "Cut-points", "scale": "Scale"}


def critical_value(level: float, df: Any = np.inf) -> Any:
    """How many standard errors an interval reaches: Student's t, or the normal for infinite df."""
    tail = 0.5 + level / 2
    return np.where(np.isinf(df), special.ndtri(tail), special.stdtrit(np.minimum(df, 1e9), tail))[
        ()
    ]


def two_sided_p(statistic: Any, df: Any = np.inf) -> Any:
    size = -np.abs(statistic)
    return (
        2 * np.where(np.isinf(df), special.ndtr(size), special.stdtr(np.minimum(df, 1e9), size))[()]
    )


def boundary_p(chi2: float, df: float) -> float:
    """The p-value of an LR test of `df` parameters, of which one is a variance set to 0.

    It comes from an equal mixture of χ²(df - 1) and χ²(df) (Self and Liang 1987). If several
    variances are set to 0, it is an upper bound.

    Examples
    --------
    >>> round(boundary_p(2.706, 1), 3), boundary_p(0.0, 1)
    (0.05, 1.0)
    """
    if chi2 < _NO_GAIN:
        return 1.0
    fewer = special.chdtrc(df - 1, chi2) if df > 1 else 0.0
    return float(special.chdtrc(df, chi2) + fewer) / 2


def coefficient_frame(
    labels: Sequence[Label],
    estimate: Array,
    se: Array,
    level: float,
    df: Any = np.inf,
    **columns: Array,
) -> pd.DataFrame:
    """One row a parameter: equation, term, kind, estimate, se, statistic, p, lower, upper.

    Tests and limits are Wald's, unless `columns` gives others.
    """
    equation, term, kind = zip(*labels, strict=True)
    statistic, reach = estimate / se, critical_value(level, df) * se
    wald = {
        "statistic": statistic,
        "p": two_sided_p(statistic, df),
        "lower": estimate - reach,
        "upper": estimate + reach,
    }
    names = {"equation": pd.Series(equation, dtype=object), "term": term, "kind": kind}
    return pd.DataFrame({**names, "estimate": estimate, "se": se, **wald, **columns})


def coefficient_rows(
    frame: pd.DataFrame, digits: int, base: Any = None, *, tests: bool = True
) -> list[Sequence[str] | Section]:
    """The rows of a printed table: term, estimate, error, [statistic, p,] interval."""
    rows: list[Sequence[str] | Section] = []
    group = (None, "coefficient")
    for row in frame.itertuples():
        own = (row.equation, row.kind if row.equation is None else "")
        if own != group:
            group = own
            if row.equation is None:
                rows.append(Section(_HEADINGS.get(row.kind, "")))
            else:
                rows.append(
                    Section(str(row.equation) if base is None else f"{row.equation} against {base}")
                )
        estimate, se, lower, upper = (
            format_number(value, digits, keep_small=True)
            for value in (row.estimate, row.se, row.lower, row.upper)
        )
        if np.isinf(row.estimate):
            estimate = "+∞" if row.estimate > 0 else "-∞"
        test = [format_number(row.statistic, 2), format_p(row.p)]
        test = test if row.kind == "coefficient" else ["", ""]
        interval = f"[{lower}, {upper}]" if lower else ""
        rows.append([row.term, estimate or "omitted", se, *(test if tests else []), interval])
    return rows
