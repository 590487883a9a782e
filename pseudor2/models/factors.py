"""Evaluate the factors of a formula, which its terms multiply: as numbers or as coded levels."""

import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.materializers.types.factor_values import FactorValuesMetadata
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts
from formulaic.utils.cast import as_columns
from formulaic.utils.layered_mapping import LayeredMapping
from formulaic.utils.sentinels import UNSET
from formulaic.utils.stateful_transforms import stateful_eval

from ..core.arrays import Array, Indices
from ..core.design import Factor
from ..core.frames import Labels, category_code, find_category
from ..errors import DataError, listing, sentence
from .columns import Columns, factorize, is_missing, standard, tidy
from .dialects import advice
from .parsing import mentions, runnable
from .transforms import TRANSFORMS, Categorized, Labelled, as_variable

MOST_LEVELS = 2000
_MOST_REPEATED = 1_000_000  # larger counts are scaled down in proportion
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}")


class Numbers(NamedTuple):
    """Columns by name. One may be `redundant` beside an intercept, as in a full spline basis."""

    columns: dict[str, Array]
    redundant: str | None = None

    @property
    def spans_intercept(self) -> bool:
        return self.redundant is not None

    @property
    def is_indicator(self) -> bool:
        return all(column.dtype == bool for column in self.columns.values())

    def undefined(self) -> np.ndarray:
        return np.any([is_missing(column) for column in self.columns.values()], axis=0)

    def names(self, reduced: bool) -> list[str]:
        return [name for name in self.columns if not (reduced and name == self.redundant)]

    def encode(self, reduced: bool) -> list[Array]:
        return [self.columns[name] for name in self.names(reduced)]


class Flag(Numbers):
    """True and false: a factor of two levels, whose one dummy keeps the plain name.

    True comes first, so that it stays where other terms make one of the two redundant, as absorbed
    units and years do in ``treated:after``.
    """

    @property
    def spans_intercept(self) -> bool:
        return True

    def names(self, reduced: bool) -> list[str]:
        (code,) = self.columns
        return [code] if reduced else [f"{code}[True]", f"{code}[False]"]

    def encode(self, reduced: bool) -> list[Array]:
        (values,) = self.columns.values()
        return [values] if reduced else [values, np.logical_not(values)]


class Levels(NamedTuple):
    """Each row's place among the levels of a categorical factor, or -1 if it has none."""

    code: str
    places: Indices
    levels: tuple[Any, ...]
    contrasts: Contrasts
    spans_intercept: bool

    @property
    def has_dummies(self) -> bool:
        return isinstance(self.contrasts, TreatmentContrasts)

    def undefined(self) -> np.ndarray:
        return self.places < 0

    def names(self, reduced: bool) -> list[str]:
        if reduced and len(self.levels) < 2:
            return []
        form = self.contrasts.get_factor_format(self.levels, reduced_rank=reduced)
        with explained(f"Cannot code {self.code}."):
            fields = self.contrasts.get_coding_column_names(self.levels, reduced_rank=reduced)
        return [form.format(name=self.code, field=field) for field in fields]

    def encode(self, reduced: bool) -> Factor | list[Array]:
        n = len(self.levels)
        if not self.has_dummies:
            with explained(f"Cannot code {self.code}."):
                matrix = self.contrasts.get_coding_matrix(self.levels, reduced_rank=reduced)
            return list(np.asarray(matrix, dtype=float).T[:, self.places])
        if not reduced:
            return Factor(self.places, n)
        base = self.levels.index(self.contrasts.get_drop_field(self.levels, reduced_rank=False))
        return Factor(self.places, n).keep(np.delete(np.arange(n), base))


@dataclass(frozen=True, eq=False)
class Scope:
    """What a formula's expressions can see, and what its transformations remember."""

    columns: Columns
    context: Mapping[str, Any]
    state: dict[str, Any]

    def outcome(self, factor: Any) -> pd.Series:
        """Evaluate one expression of the left side, without coding it."""
        code = factor.expr
        value = self.columns.values[code] if is_bare(factor) else self._run(code)
        if isinstance(value, Categorized):
            value = value.data
        labels = value.labels if isinstance(value, Labelled) else self.columns.labels.get(code)
        values = pd.Series(self._one_a_row(value, code), name=code, copy=False)
        if labels:
            values.attrs = {"value_labels": {code: labels}}
        return values

    def predictor(
        self, code: str, bare: bool, levels: tuple[Any, ...] | None = None
    ) -> Numbers | Levels:
        """Evaluate one factor of the right side. New rows are coded by the fitted `levels`."""
        value = self.columns.values[code] if bare else self._run(code)
        if isinstance(value, Categorized):
            return self._levels(code, value, levels)
        if isinstance(value, dict) or getattr(value, "ndim", 1) == 2:
            return self._block(code, value)
        values = value if bare else self._one_a_row(value, code)
        if values.dtype.kind in "mM":
            raise DataError(f"{code!r} holds dates or times. Turn them into numbers or a factor.")
        if values.dtype.kind == "c":
            raise DataError(f"{code!r} holds complex numbers. Take their real part.")
        if levels is None and values.dtype.kind in "bif":
            return (Flag if values.dtype == bool else Numbers)({code: values})
        coded = self._levels(code, Categorized(values), levels)
        if levels is None and not getattr(values, "ordered", False):
            _check_text(code, coded.levels, isinstance(values, pd.Categorical))
        return coded

    def learning_from(self, counts: Array, codes: Sequence[str]) -> "Scope":
        """The scope whose knots, means and scales are those of the rows repeated `counts` times."""
        share = min(max(_MOST_REPEATED, 4 * len(counts)) / counts.sum(), 1)
        times = np.maximum(np.diff(np.rint(counts.cumsum() * share), prepend=0), 1).astype(np.intp)
        repeated = Scope(self.columns.tidy(np.arange(len(counts)).repeat(times)), self.context, {})
        for code in codes:
            alone = replace(self, state={})
            alone._run(code)
            if alone.state:  # other terms may read the caller's arrays, which are not repeated
                repeated._run(code)
        return replace(self, state=repeated.state)

    def _run(self, code: str) -> Any:
        names, columns = mentions(code), self.columns
        data = {}
        for name in columns.values.keys() & names:
            column = pd.Series(columns.values[name], name=name, copy=False)
            data[name] = as_variable(column, columns.labels.get(name))
        scope = LayeredMapping(LayeredMapping(data, name="data"), self.context, TRANSFORMS)
        worded = [n for n in data if isinstance(data[n], Labelled) and data[n].dtype.kind == "O"]
        hint = f"For the numbers behind the labels, write codes({worded[0]})." if worded else ""
        with explained(f"Cannot evaluate {code}.", hint, code), np.errstate(all="ignore"):
            return stateful_eval(runnable(code), scope, None, self.state, None)

    def _one_a_row(self, value: Any, code: str) -> Any:
        value = getattr(value, "__wrapped__", value)
        if np.ndim(value) != 1 or len(value) != self.columns.n_rows:
            raise DataError(f"{code} does not give one value a row. Make it a column of the data.")
        is_array = isinstance(value, pd.Categorical | np.ndarray) and value.dtype.kind != "M"
        return tidy(value if is_array else standard(pd.Series(value)))

    def _block(self, code: str, value: Any) -> Numbers:
        """Name the several columns of a spline or a polynomial."""
        about = getattr(value, "__formulaic_metadata__", FactorValuesMetadata())
        columns = {}
        for field, column in as_columns(value).items():
            name = about.format.format(name=code, field=field)
            columns[name] = self._one_a_row(column, code)
            if columns[name].dtype.kind not in "bif":
                raise DataError(f"The predictor {name!r} is not a number or a factor. Convert it.")
        redundant = about.format.format(name=code, field=about.drop_field)
        return Numbers(columns, redundant if about.spans_intercept else None)

    def _levels(self, code: str, asked: Categorized, levels: tuple[Any, ...] | None) -> Levels:
        places, found = factorize(self._one_a_row(asked.data, code), code)
        labels = asked.data.labels if isinstance(asked.data, Labelled) else None
        if levels is None and len(found) > MOST_LEVELS:
            words = _words(found)
            hint = f" It holds text such as {listing(words[:1])}." if words else ""
            raise DataError(
                f"{code!r} would be a factor of {len(found):,} levels, past the limit of "
                f"{MOST_LEVELS:,}.{hint} Make it numeric, or group its levels."
            )
        if levels is None:
            levels = found if asked.levels is None else _listed(code, asked.levels, found, labels)
        if levels is not found:
            place = {level: at for at, level in enumerate(levels)}
            if strays := [value for value in found if value not in place]:
                raise DataError(
                    f"{code} has no level {listing(strays)}, which some rows hold. Its levels are "
                    f"{listing(levels, 40)}. Recode or drop those rows, or fit with that level."
                )
            places = np.array([*(place[value] for value in found), -1])[places]
        contrasts = _contrasts(code, asked.contrasts, levels, labels)
        return Levels(code, places, levels, contrasts, asked.spans_intercept)


def is_bare(factor: Any) -> bool:
    """Whether one of formulaic's factors is only the name of a column."""
    return bool(factor.eval_method.value == "lookup")


@contextmanager
def explained(what: str, hint: str = "", code: str = "") -> Iterator[None]:
    """Turn whatever a formula's own code raises into our error."""
    try:
        yield
    except Exception as error:
        reason = sentence(str(error).partition("\n")[0] or type(error).__name__)
        if not isinstance(error, DataError) and (instead := advice(code)):
            hint = f"{instead} {hint}"
        elif isinstance(error, NameError) or isinstance(error.__cause__, NameError):
            hint = "Check the spelling. In Python, pass your own functions in context={...}."
        elif "outermost knots" in reason or "beyond upper" in reason:  # patsy's and formulaic's
            reason = "A B-spline has no value beyond the range that it was fitted on."
            hint = "Stay within it, or refit with wider lower_bound= and upper_bound= in bs()."
        raise DataError(f"{what} {reason} {hint}".strip()) from error


def _listed(code: str, given: Any, found: Sequence[Any], labels: Labels | None) -> tuple[Any, ...]:
    """The levels in ``C(x, levels=...)``, spelled as in the data."""
    if isinstance(given, str | set) or not np.iterable(given):
        raise DataError(f"In {code}, levels must be a list in order.")
    own = {value: value for value in found}
    levels = []
    for level in given:
        at = find_category(level, found, labels) if labels and level not in own else None
        levels.append(level if at is None else found[at])
    if len(set(levels)) < len(levels):
        raise DataError(f"{code} names a level twice.")
    return tuple(levels)


def _contrasts(code: str, given: Any, levels: tuple[Any, ...], labels: Labels | None) -> Contrasts:
    if given is None:
        return TreatmentContrasts()
    with explained(f"Cannot code {code}."):
        given = given() if inspect.isclass(given) else given
        if isinstance(given, TreatmentContrasts) and given.base is not UNSET:
            return replace(given, base=levels[category_code(given.base, levels, "level", labels)])
        return given if isinstance(given, Contrasts) else CustomContrasts(given)


def _check_text(code: str, levels: tuple[Any, ...], declared: bool) -> None:
    """Refuse text that is really gaps, numbers or dates, unless `declared` as categories."""
    if not declared and any(isinstance(level, str) and not level.strip() for level in levels):
        raise DataError(
            f"{code!r} holds empty text, which often marks a missing value. Set it to missing, "
            f"or write C({code}) to keep it as a level."
        )
    if len(levels) <= 12:
        return
    words, spelled = _words(levels), [str(level) for level in levels]
    if 0 < len(words) <= 0.2 * len(levels):
        fault = f"numbers and also the text {listing(words, 3)}. Recode that as missing and convert"
    elif not declared and not words and any("." in level for level in spelled):
        fault = "numbers as text. Convert"
    elif not declared and all(map(_DATE.match, spelled)):
        fault = "dates. Count days or years from"
    else:
        return
    raise DataError(f"{code!r} holds {fault} the column, or write C({code}) for a factor.")


def _words(levels: tuple[Any, ...]) -> list[Any]:
    values = pd.Series(levels, dtype=object)
    return list(values[pd.to_numeric(values, errors="coerce").isna()])
