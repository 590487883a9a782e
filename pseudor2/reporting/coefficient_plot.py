"""Coefficients or effects of several models, as points with their intervals."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..effects.forest import forest
from ..errors import OptionError
from ..inference.lineup import Names
from .regression import regression_table
from .terms import INTERCEPT

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_coefficients(
    models: Any,
    *,
    names: Names = None,
    level: float = 0.95,
    exponentiate: bool = False,
    labels: Mapping[Any, str] | None = None,
    keep: Names = None,
    omit: Names = None,
    base: Any = None,
    ax: Any = None,
) -> Axes:
    """Draw the estimates that `regression_table` would list, which takes the same options.

    Each model has a colour and each equation a panel; the first panel is returned. The intercept,
    cut-points and scales are left out unless `keep` names them. `ax` is one Axes for all panels,
    or one for each.
    """
    options: dict[str, Any] = {"labels": labels, "keep": keep, "omit": omit, "base": base}
    table = regression_table(
        models, names=names, level=level, exponentiate=exponentiate, measures=[], **options
    )
    points = [
        (text, column.heading if column.equation is not None else "", column.model, found)
        for term, text in table.terms.items()
        if keep is not None or (term.kind == "coefficient" and str(term) != INTERCEPT)
        for column in table.columns
        if (found := column.estimates.get(term)) and (column.ratio or not exponentiate)
    ]
    if not points:
        raise OptionError("No estimate is left to plot.")
    frame = pd.DataFrame([point[:3] for point in points], columns=["row", "panel", "series"])
    frame["estimate"] = [found.estimate for *_, found in points]
    limits = np.array([(found.lower, found.upper) for *_, found in points]).T
    ratios = dict.fromkeys(column.scale for column in table.columns if column.ratio)
    axis = f"{(' or '.join(ratios) or 'estimate').capitalize()} ({100 * level:g}% interval)"
    return forest(frame, [limits], axis, int(exponentiate), ax, log=exponentiate)
