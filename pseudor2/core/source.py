"""Where a fit's rows came from, and how to build its design for new ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..errors import DataError, listing, unknown
from .arrays import Indices
from .design import Design
from .frames import as_frame, check_order, is_frame, numeric


class Term(NamedTuple):
    """One term of a formula: its columns in the design, and the factors that it multiplies."""

    name: str
    columns: tuple[int, ...]
    factors: frozenset[str]


@dataclass(frozen=True, eq=False, kw_only=True)
class Source:
    """The data behind a fit. This class serves array fits; formulas extend it.

    Attributes
    ----------
    n_given : the number of rows that the user gave.
    rows : for each row of the sample, its position among those; None if they are the same.
        A row of grouped counts appears once for its successes and once for its failures.
    frame : the user's data frame, if there was one.
    index : the labels of the given rows, if they had any.
    columns : the names of the design's columns.
    constant : the design's column of ones, which new rows may leave out.
    offset, weights : the names of the columns that hold these, if they were given by name.
    repeated : whether weights make a row of grouped counts stand for several groups of trials.
    absorbed : the names of the columns that hold absorbed factors.
    where : the condition that selected a subpopulation, if it was given as text.
    left_out : how many rows were left out for each cause other than missing values, each cause
        in words that follow "rows left out".
    fences : for some columns, the limits beyond which they level off in scenarios.
    """

    n_given: int
    rows: Indices | None = None
    frame: pd.DataFrame | None = None
    index: pd.Index | None = None
    columns: tuple[str, ...] = ()
    constant: int | None = None
    offset: str | None = None
    weights: str | None = None
    repeated: bool = False
    absorbed: tuple[str, ...] = ()
    where: str | None = None
    left_out: Mapping[str, int] = field(default_factory=dict)
    fences: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def positions(self) -> Indices:
        return np.arange(self.n_given) if self.rows is None else self.rows

    @property
    def n_used(self) -> int:
        """How many of the given rows are in the sample."""
        return self.n_given if self.rows is None else int(np.count_nonzero(np.bincount(self.rows)))

    @property
    def labels(self) -> pd.Index:
        """The user's label for each row of the sample."""
        index = pd.RangeIndex(self.n_given) if self.index is None else self.index
        return index if self.rows is None else index[self.rows]

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables that `design` needs."""
        return tuple(name for j, name in enumerate(self.columns) if j != self.constant)

    @property
    def terms(self) -> tuple[Term, ...]:
        """Every term but the intercept. Without a formula, each column is one."""
        named = [(j, name) for j, name in enumerate(self.columns) if j != self.constant]
        return tuple(Term(name, (j,), frozenset([name])) for j, name in named)

    def select(self, columns: Sequence[int]) -> Self:
        """The source of a design that keeps only these columns."""
        constant = columns.index(self.constant) if self.constant in columns else None
        return replace(self, columns=tuple(self.columns[j] for j in columns), constant=constant)

    def column(self, given: Any, what: str) -> pd.Series:
        """Line a column name, or a value for each given or each used row, up with the sample."""
        if isinstance(given, str):
            if self.frame is None:
                raise DataError(
                    f"This fit has no data frame to find {given!r} in. Pass the {what}."
                )
            if given not in self.frame.columns:
                raise DataError(unknown(f"{what} column", given, self.frame.columns))
            given = self.frame[given]
        if np.ndim(given) != 1:
            raise DataError(f"The {what} must be a column name, or one value a row.")
        values = pd.Series(given)
        labelled = isinstance(given, pd.Series) and self.index is not None
        if labelled and values.index.is_unique and self.labels.isin(values.index).all():
            return values.loc[self.labels]
        if len(values) == self.n_given:
            return values if self.rows is None else values.iloc[self.rows]
        used, place = np.unique(self.positions, return_inverse=True)
        if len(values) != len(used):
            raise DataError(
                f"The {what} have {len(values):,} values, but the model has {len(used):,} rows. "
                "Give one value a row."
            )
        return values.iloc[place]

    def groups(self, given: Any, what: str = "clusters") -> tuple[Indices, pd.Index]:
        """Code a grouping of the sample's rows from 0, and return the groups' sorted labels."""
        codes, labels = pd.factorize(self.column(given, what), sort=True)
        if (codes < 0).any():
            raise DataError(f"The {what} have missing values. Drop those rows before the fit.")
        if len(labels) < 2:
            raise DataError(f"The {what} hold a single group; at least two are needed.")
        return codes, pd.Index(labels)

    def design(self, data: Any) -> Design:
        """Build the design for new rows: frames by name, arrays by position."""
        if is_frame(data):
            frame = as_frame(data).rename(columns=str)
            absent = [name for name in self.variables if name not in frame.columns]
            if absent and self.index is not None:
                raise DataError(f"The new data lack {listing(absent)}, which the model uses.")
            data = frame if absent else frame[list(self.variables)]
        X = np.atleast_2d(numeric(data, "new predictors").T)
        if self.constant is not None and len(X) == len(self.columns) - 1:
            X = np.insert(X, self.constant, 1.0, axis=0)
        if len(X) != len(self.columns):
            raise DataError(
                f"The new data have {len(X)} columns, but the model has {len(self.columns)}: "
                f"{listing(self.columns)}."
            )
        return Design(X[None])

    def check_codes(self, data: Any) -> None:
        """Refuse a labelled code for no answer among new rows. Arrays have no labels."""

    def outcome(self, data: Any) -> Any:
        """Find the outcome among new rows."""
        raise DataError("This model was not fitted from a formula, so pass the outcomes as y.")


def named_column(data: Any, given: Any, what: str) -> Any:
    """Look a column name up in the data, or pass on values that follow its rows."""
    if not isinstance(given, str):
        check_order(given, data, "y" if what == "outcome" else what)
        return given
    if not is_frame(data) or given not in as_frame(data).columns:
        raise DataError(f"The data have no column {given!r} for the {what}. Pass its values.")
    return as_frame(data)[given]
