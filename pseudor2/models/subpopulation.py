"""The rows that `where=` selects."""

import re
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ..core.frames import find_category, value_labels
from ..core.problem import Setup
from ..core.source import Source
from ..errors import DataError, OptionError
from ..files.missing import NON_RESPONSE
from .columns import standard

S = TypeVar("S", bound=Setup)

_OUTSIDE = "as outside the subpopulation"
_NUMBER = r"[\[(\s]*-?\.?\d"
_VALUE = r"""'[^']*'|"[^"]*"|(?<![\w.])-?\d+\.?\d*"""
_COMPARED = r"\s*(?:[<>]=?|[=!]=|(?:not\s+)?in\b|\.isin|\.between)"


def subpopulation(frame: pd.DataFrame, where: Any) -> np.ndarray | None:
    """Which of the frame's rows meet a condition, given as text or as a value for each row."""
    if where is None:
        return None
    values = _evaluate(where, frame) if isinstance(where, str) else where
    if np.shape(values) != (len(frame),):
        raise OptionError(f"where must be true or false for each of the {len(frame):,} rows.")
    source = Source(n_given=len(frame), index=frame.index)
    within = _as_mask(source.column(values, "where"))
    if isinstance(where, str):
        _check_ranked_codes(frame, where, within)
    return within


def noting(setup: S, where: Any, within: np.ndarray | None) -> S:
    """Record the subpopulation, for results to state and for new rows to follow."""
    left_out = {cause: n for cause, n in setup.source.left_out.items() if cause != _OUTSIDE}
    if within is not None and not within.all():
        cause = f"as not meeting {where}" if isinstance(where, str) else _OUTSIDE
        left_out = {cause: int((~within).sum()), **left_out}
    text = where if isinstance(where, str) else None
    if left_out == setup.source.left_out and text is None:
        return setup
    return replace(setup, source=replace(setup.source, left_out=left_out, where=text))


def _check_ranked_codes(frame: pd.DataFrame, expression: str, within: np.ndarray) -> None:
    """Refuse a code for no answer that a comparison by size lets into the subpopulation."""
    for name in frame.attrs.get("value_labels", {}).keys() & set(frame.columns):
        spelt = _spelt(name)
        if not re.search(rf"{spelt}\s*(?:[<>]|\.between)|[<>]=?\s*{spelt}", expression):
            continue
        held = set(frame[name][within].unique())
        for code, label in value_labels(frame, name).items():
            named = re.search(rf"==\s*{code}(?![\w.])", expression) or label in expression
            if NON_RESPONSE.search(label) and held & {code, label} and not named:
                raise DataError(
                    f"where={expression!r} takes in {code} ({label}) of {name!r}, which looks like "
                    f'a code for no answer. Set it to missing, or add "and {name} != {code}".'
                )


def _spelt(name: str) -> str:
    return rf"`?(?<!\w){re.escape(name)}(?!\w)`?"


def _evaluate(expression: str, frame: pd.DataFrame) -> Any:
    """Evaluate a pandas expression. A comparison with a missing value is itself missing."""
    named = [name for name in frame.columns if isinstance(name, str) and name in expression]
    columns = pd.DataFrame({name: _comparable(frame, name, expression) for name in named})

    def run(data: pd.DataFrame) -> Any:
        return data.eval(expression, engine="python", local_dict={}, global_dict={})

    try:
        found = run(columns)
        # pandas finds a gap to be "not in" any list, and unequal to any text. It might be either.
        for name in named:
            for value in _possible(columns[name], expression):
                found = found & run(columns.fillna({name: value}))
        return found
    except Exception as error:
        raise OptionError(
            f"Cannot evaluate where={expression!r}: {error}. Write a condition on the columns, "
            "such as \"age >= 18 and region == 'north'\"."
        ) from error


def _possible(column: pd.Series, expression: str) -> list[Any]:
    """The values that the expression names and a column's gaps could hold."""
    asks_for_gaps = re.search(rf"{re.escape(str(column.name))}`?\.(is|not)(na|null)", expression)
    if asks_for_gaps or not column.hasnans:
        return []
    spelt = {text for *_, text in re.findall(r"(['\"])(.*?)\1", expression)}
    numbers = {float(text) for text in re.findall(r"-?\d+\.?\d*", expression)}
    return column[column.isin([*spelt, *numbers])].unique().tolist()


def _as_mask(values: pd.Series) -> np.ndarray:
    """Take True and False, or 1 and 0. A row of unknown standing is outside."""
    if not values.dropna().isin([0, 1, True, False]).all():
        raise OptionError("where must be true or false for each row, as 'age >= 18' is.")
    mask = values.astype("boolean").to_numpy(bool, na_value=False)
    if not mask.any():
        raise DataError("No rows are left to fit: where is false in all of them.")
    return mask


def _comparable(frame: pd.DataFrame, name: str, expression: str) -> pd.Series:
    """A column with gaps that propagate; a labelled one as codes if it meets a number."""
    column = pd.Series(standard(frame[name]), frame.index, name=name, copy=False)
    labels = value_labels(frame, name)
    spelt = _spelt(name)
    by_number = re.search(rf"{spelt}{_COMPARED}{_NUMBER}|\d{_COMPARED}\s*{spelt}", expression)
    if isinstance(column.dtype, pd.CategoricalDtype):
        if labels and by_number:
            codes = {label: code for code, label in labels.items()}
            column = column.astype(object).map(lambda value: codes.get(value, value))
        elif column.hasnans and not column.cat.ordered:
            column = column.astype(object)
    elif labels and not by_number and re.search(rf"{spelt}{_COMPARED}[\[(\s]*['\"]", expression):
        column = column.map(labels)
    _check_spelling(column, expression)
    return column.convert_dtypes() if column.hasnans or column.dtype == object else column


def _check_spelling(column: pd.Series, expression: str) -> None:
    """Refuse a value that the column holds only in another type or letter case."""
    asked = rf"{_spelt(str(column.name))}\s*(?:[=!]=|(?:not\s+)?in\b|\.isin\()\s*"
    for listed in re.findall(rf"{asked}([\[(][^\])]*|{_VALUE})", expression):
        for text in re.findall(_VALUE, listed):
            is_text = text[0] in "'\""
            if not is_text and column.dtype.kind in "biuf":
                continue
            value, held = text[1:-1] if is_text else float(text), column.dropna().unique().tolist()
            if value not in held and (at := find_category(value, held)) is not None:
                raise OptionError(
                    f"In where={expression!r}, {column.name!r} is never {text}. Write {held[at]!r}."
                )
