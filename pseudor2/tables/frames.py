"""Data frames as table cells and as JSON."""

from __future__ import annotations

import json
import math
from itertools import groupby
from numbers import Real
from typing import TYPE_CHECKING, Any

from .numbers import format_number
from .parts import Grid, Spanner

if TYPE_CHECKING:
    import pandas as pd


def with_labels(frame: pd.DataFrame) -> pd.DataFrame:
    """Turn the index into columns, unless it merely numbers the rows."""
    index = frame.index
    if index.name is None and (index.dtype.kind in "iu" or index.empty):
        return frame
    names = ["" if name is None else name for name in index.names]
    return frame.reset_index(names=names, allow_duplicates=True)


def to_grid(frame: pd.DataFrame, digits: int) -> Grid:
    """Format numbers to `digits` and all else as text. Upper column levels become spanners."""
    labelled = with_labels(frame)
    labels = labelled.shape[1] - frame.shape[1]
    columns, text_columns = [], []
    for index, (_, values) in enumerate(labelled.items()):
        cells = [None if gap else v for v, gap in zip(values, values.isna(), strict=True)]
        numeric = index >= labels and any(map(_is_number, cells))
        columns.append(
            [format_number(v, digits) if numeric and _is_number(v) else v for v in cells]
        )
        if not numeric:
            text_columns.append(index)

    names, spanners = list(labelled.columns), []
    if frame.columns.nlevels > 1:
        levels = [[str(part) for part in name if part != ""] or [""] for name in names]
        names = [parts[-1] for parts in levels]
        for label, group in groupby(range(len(names)), lambda i: ", ".join(levels[i][:-1])):
            under = list(group)
            if label:
                spanners.append(Spanner(label, under[0], under[-1] + 1))
    rows = list(zip(*columns, strict=True))
    return Grid(names, rows, spanners=spanners, text_columns=text_columns)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def to_json(frame: pd.DataFrame) -> str:
    """Write one object a row, with every digit. JSON has no NaN or infinity: both become null."""
    frame = with_labels(frame)
    names = [str(name) for name in frame.columns]
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    records = [dict(zip(names, _strict(row), strict=True)) for row in rows]
    return json.dumps(records, indent=2, allow_nan=False, default=str)


def _strict(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
