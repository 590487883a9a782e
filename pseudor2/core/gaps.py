"""Predictions for new rows of which some miss a value."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from ..errors import DataError, listing, warn
from .frames import as_frame, is_frame
from .problem import Setup
from .source import named_column

Predict = TypeVar("Predict", bound=Callable[..., Any])


def skipping_gaps(predict: Predict) -> Predict:
    """Make a model's `predict` give NaN for the new rows that miss a value which it needs.

    Rows in sets are not skipped, since each one's chance depends on the others.
    """

    @wraps(predict)
    def skipping(model: Setup, data: Any = None, *, offset: Any = None, **options: Any) -> Any:
        if not is_frame(data) or model.sample.sets is not None:
            return predict(model, data, offset=offset, **options)
        frame = as_frame(data)
        names = _lacking(model, frame, offset, options)
        if not names:
            return predict(model, data, offset=offset, **options)
        rows, n_rows = np.flatnonzero(frame[names].notna().all(axis=1)), len(frame)
        if not len(rows):
            raise DataError(f"Every new row misses a value of {listing(names)}. Fill those in.")
        if np.ndim(offset) and len(offset) == n_rows:
            offset = np.asarray(named_column(frame, offset, "offset"))[rows]
        elif np.ndim(offset):
            raise DataError(f"Give one offset for each of the {n_rows:,} new rows.")
        found = predict(model, frame.iloc[rows], offset=offset, **options)
        warn(
            f"The prediction is NaN for {n_rows - len(rows):,} of the {n_rows:,} new rows, "
            f"because of missing values in {listing(names)}."
        )
        return found.set_axis(rows).reindex(range(n_rows)).set_axis(frame.index)

    return cast(Predict, skipping)


def _lacking(model: Setup, frame: pd.DataFrame, offset: Any, options: dict[str, Any]) -> list[str]:
    """The needed columns that have gaps, but for those whose gaps the formula itself fills."""
    source = model.source
    names: list[Any] = [name for each in model.sources for name in each.variables]
    names += [*source.absorbed, source.offset if offset is None else offset]
    if options.get("groups", True) and not options.get("allow_new_groups"):
        names += getattr(model, "group_variables", ())

    def filled(name: str) -> bool:
        fitted = source.frame
        return fitted is not None and name in fitted and fitted[name].iloc[source.positions].hasnans

    given = dict.fromkeys(name for name in names if isinstance(name, str) and name in frame)
    return [name for name in given if frame[name].isna().any(axis=None) and not filled(name)]
