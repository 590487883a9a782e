"""The door through which a result that is no model becomes a column of a regression table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimates:
    """What a result's ``as_estimates(level)`` returns, with intervals at that level.

    Attributes
    ----------
    frame
        One row an estimate, with the columns term and estimate. It may also have se, statistic,
        p, lower, upper and note; equation, which gives a column or block to each of its values;
        and kind, of which only "coefficient" earns stars. A term that is spelled as the model
        spells its coefficient, such as ``C(race)[T.b]``, shares that row and its label.
    heading
        A word or two for the top of the column, such as "AME".
    description
        One sentence that says what the estimates are.
    model
        The model behind them, whose data spell and label the terms, and whose weights and
        standard errors the notes name.
    notes
        Further sentences for the foot of the table.
    """

    frame: pd.DataFrame
    heading: str
    description: str
    model: Any
    notes: Sequence[str] = ()
