"""The functions that a formula can call, and how a labelled variable behaves in it."""

import operator
from collections.abc import Callable, Iterable
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import transforms

from ..core.frames import Labels, category_code
from ..errors import DataError, listing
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

    def replace(self, to_replace: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Refuse codes, which would match no label and so change nothing."""
        named = to_replace if isinstance(to_replace, dict | list | tuple) else [to_replace]
        by_code = any(isinstance(value, Number) for value in named)
        if by_code and self.dtype.kind not in "iuf":
            raise DataError(
                f"It holds labels. Write C(codes({self.name}).replace(...)) for a factor"
            )
        return super().replace(to_replace, *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.isin and args[0] is self:
            return np.isin(codes(self), [self.coded(v) for v in args[1]], *args[2:], **kwargs)
        return function.__wrapped__(*args, **kwargs)

    def coded(self, value: Any) -> Any:
        """Turn a label, or another labelled variable, into codes."""
        if isinstance(value, Labelled):
            return codes(value)
        has_text_codes = isinstance(next(iter(self.labels)), str)
        if not isinstance(value, str | Number if has_text_codes else str):
            return value
        labels = list(self.labels.values())
        return list(self.labels)[category_code(value, labels, f"label of {self.name}", self.labels)]


class Text(pd.Series):
    """Text without codes. Comparing it with a number is a mistake, and not merely false."""

    def __eq__(self, other: Any) -> Any:
        return super().__eq__(self._checked([other])[0])

    def __ne__(self, other: Any) -> Any:
        return super().__ne__(self._checked([other])[0])

    def isin(self, values: Iterable[Any]) -> pd.Series:
        return super().isin(self._checked(list(values)))

    def _checked(self, values: list[Any]) -> list[Any]:
        found = self.dropna().unique() if any(isinstance(v, Number) for v in values) else ()
        if len(found) and all(isinstance(value, str) for value in found):
            raise DataError(
                f"{self.name!r} holds text and has no codes, so it never equals a number. "
                f"Compare it with one of {listing(found, 6)}"
            )
        return values


def as_variable(column: pd.Series, labels: Labels | None) -> pd.Series:
    """Give a column its behaviour in expressions. Labels that no longer describe it are ignored."""
    is_text = column.dtype.kind in "OU"
    if labels and (not is_text or {*column.dropna().unique().tolist()} <= {*labels.values()}):
        labelled = Labelled(column)
        labelled.labels = labels
        return labelled
    return Text(column) if is_text else column


def codes(variable: pd.Series) -> pd.Series:
    """The codes behind a labelled variable, or the values of a Categorical of numbers."""
    if isinstance(variable, Labelled) and variable.dtype.kind not in "iuf":
        at, found = variable.array.factorize()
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


def _operand(value: Any, dtype: str) -> Any:
    """Widen an array of truths or integers for arithmetic. See `parsing.runnable`."""
    is_array = isinstance(value, pd.Series | np.ndarray)
    return value.astype(dtype) if is_array and value.dtype.kind in "biu" else value


_LOGIC: dict[str, Callable[..., Any]] = {"&": operator.and_, "|": operator.or_, "~": operator.inv}


def _logical(symbol: str, *operands: Any) -> Any:
    """Join or negate conditions. Beside a constant, as in ``flags & 4``, the work is on bits."""
    arrays = [value for value in operands if isinstance(value, pd.Series | np.ndarray)]
    if len(arrays) == len(operands):
        operands = tuple(_condition(value, symbol) for value in operands)
    elif all(a.dtype.kind == "b" for a in arrays) and {int, float} & {*map(type, operands)}:
        raise DataError(
            f"{symbol} takes whole conditions, and no bare number. Write x == 1 | x == 2, or "
            "x.isin([1, 2])"
        )
    return _LOGIC[symbol](*operands)


def _condition(value: Any, symbol: str) -> Any:
    numbers = codes(value) if isinstance(value, Labelled) else value
    if numbers.dtype.kind != "b" and not np.isin(numbers, [0, 1]).all():
        name = getattr(value, "name", None) or "x"
        raise DataError(
            f"{symbol} takes conditions, or variables of 0 and 1. Write a comparison, such as "
            f"{name} == 1"
        )
    return numbers.astype(bool)


class Categorized(NamedTuple):
    """What ``C(...)`` asks for. `factors` does the coding, without a column for each level."""

    data: Any
    contrasts: Any = None
    levels: Iterable[Any] | None = None
    spans_intercept: bool = True


TRANSFORMS: dict[str, Any] = {
    **{name: function for name, function in transforms.TRANSFORMS.items() if name != "hashed"},
    "_logical": _logical,
    "_operand": _operand,
    "C": Categorized,
    "codes": codes,
    "ns": ns,
    "rcs": rcs,
}
