"""The functions that a formula can call, and how a labelled variable behaves in it."""

import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import transforms

from ..core.frames import Labels, category_code
from ..errors import DataError
from .columns import tidy
from .splines import ns, rcs


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda self, other: compare(codes(self), self.coded(other))


class Labelled(pd.Series):
    """A variable with value labels. Comparisons take a code or a label alike."""

    _metadata = [*pd.Series._metadata, "labels"]  # noqa: RUF012
    labels: Labels

    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def isin(self, values: Iterable[Any]) -> pd.Series:
        return codes(self).isin([self.coded(value) for value in values])

    def coded(self, value: Any) -> Any:
        """Turn a label, or another labelled variable, into codes."""
        if isinstance(value, Labelled):
            return codes(value)
        if not isinstance(value, str):
            return value
        labels = list(self.labels.values())
        return list(self.labels)[category_code(value, labels, f"label of {self.name}", self.labels)]


def labelled(column: pd.Series, labels: Labels) -> pd.Series:
    """Attach the labels, unless the column was recoded and they no longer describe it."""
    if column.dtype.kind not in "iuf" and not set(column.dropna().unique()) <= {*labels.values()}:
        return column
    result = Labelled(column)
    result.labels = labels
    return result


def codes(variable: pd.Series) -> pd.Series:
    """The codes behind a labelled variable, or the values of a Categorical of numbers."""
    if isinstance(variable, Labelled) and variable.dtype.kind not in "iuf":
        at, found = pd.factorize(variable.array)
        code_of = {label: code for code, label in variable.labels.items()}
        values = pd.Series([code_of[label] for label in found]).reindex(at)
        return pd.Series(values.array, name=variable.name)
    values = tidy(np.asarray(variable))
    if values.dtype.kind not in "biuf":
        raise DataError(
            f"{variable.name!r} has no codes, since it is not a labelled variable from a file. "
            "Map its values to numbers first"
        )
    return pd.Series(values, name=variable.name)


class Categorized(NamedTuple):
    """What ``C(...)`` asks for. `factors` does the coding, without a column for each level."""

    data: Any
    contrasts: Any = None
    levels: Iterable[Any] | None = None
    spans_intercept: bool = True


TRANSFORMS: dict[str, Any] = {
    **{name: function for name, function in transforms.TRANSFORMS.items() if name != "hashed"},
    "C": Categorized,
    "codes": codes,
    "ns": ns,
    "rcs": rcs,
}
