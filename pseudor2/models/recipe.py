"""The data behind a fit, and its design for new rows: by formula or by pipeline."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ..core.arrays import Array, Indices
from ..core.design import Design
from ..core.frames import as_frame, is_frame, numeric, value_labels
from ..core.source import Source, Term
from ..errors import DataError, listing
from .columns import Columns, factorize, standard
from .factors import Scope
from .non_response import check_factors
from .parsing import caller_context, mentions, parse

_ROW_BY_ROW = re.compile(r"C|I|Q|Treatment|codes|log|log1p|log2|log10|exp|sqrt|abs|square|power")
_REMEMBERING = re.compile(r"center|standardize|scale|poly|bs|cr|cc|cs|te|ns|rcs")
_LEARNING = re.compile(rf"(?<![\w.])(?:{_REMEMBERING.pattern})\(")


@dataclass(frozen=True, eq=False, kw_only=True)
class FormulaSource(Source):
    """The data behind a formula fit.

    Attributes
    ----------
    formula, recipe : the formula's text, and the `Recipe` for its right side. A fit by
        statsmodels brings a `ForeignRecipe`.
    context : the user's functions and constants that the formula names.
    probe : the positions in `frame` of a few fitted rows, and their design (columns, rows), to
        check the recipe against. See `take_probe`.
    """

    formula: str
    recipe: Any
    context: Mapping[str, Any] = field(default_factory=dict)
    probe: tuple[Indices, Array]

    @cached_property
    def factors(self) -> dict[str, tuple[Any, ...] | None]:
        """The code of each factor of the right side, with its levels if it is categorical."""
        return self.recipe.factors

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for names in self.mentioned.values() for name in names))

    @property
    def learned(self) -> tuple[str, ...]:
        """The codes of the factors that take knots, a centre or a scale from the fitted rows."""
        used = {code for term in self.terms for code in term.factors} - self.recipe.bare
        return tuple(code for code in self.factors if code in used and _LEARNING.search(code))

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """Every term but the intercept, with its positions in `columns`."""
        place = {name: j for j, name in enumerate(self.columns)}
        terms = [
            term._replace(columns=tuple(place[name] for name in names if name in place))
            for term in self.recipe.terms
            for names in [[self.recipe.columns[j] for j in term.columns]]
        ]
        return tuple(term for term in terms if term.columns)

    @cached_property
    def reads(self) -> tuple[frozenset[str], ...]:
        """The variables that each column of the design depends on."""
        reads = [frozenset[str]()] * len(self.columns)
        for term in self.terms:
            names = frozenset(name for code in term.factors for name in self.mentioned[code])
            for j in term.columns:
                reads[j] = names
        return tuple(reads)

    @cached_property
    def levels(self) -> dict[str, tuple[Any, ...]]:
        """The values seen of each variable that is not a number, or that enters as a factor."""
        levels = {}
        for name in self.variables:
            column, declared = self._fitted.values[name], self._declared_levels(name)
            if declared or column.dtype.kind in "ObU":
                seen = factorize(column, name)[1]
                levels[name] = tuple(filter(set(seen).__contains__, declared or seen))
        return levels

    def design(self, data: Any) -> Design:
        if not is_frame(data):
            return super().design(data)
        frame = as_frame(data)
        absent = [name for name in self.variables if name not in frame.columns]
        if absent and set(self.columns) - {"Intercept"} <= set(frame.columns):
            return super().design(frame[[c for c in self.columns if c in frame.columns]].to_numpy())
        if absent:
            raise DataError(f"The new data lack {listing(absent)}, which the model uses.")
        columns = Columns.read(frame, self.variables).tidy()
        for name, values in columns.values.items():
            # A fit keeps rows that miss a variable if it fills the gaps, as x.fillna(0) does.
            if pd.isna(values).any() and not pd.isna(self._fitted.values[name]).any():
                raise DataError(f"{name!r} has missing values in the new data. Drop those rows.")
        columns = columns.like(self._fitted, self.levels)
        if not self._replayable:
            raise DataError(
                f"The formula {self.formula!r} gives other values on part of its own rows. "
                "Either a term depends on the whole sample, as I(x - x.mean()) does (write "
                "center(x), or make the column first), or a predictor is not a column of the "
                "data, or the data were edited after the fit."
            )
        return self._build(columns)

    def check_codes(self, data: Any, outcome: str | None = None) -> None:
        """Refuse a code for no answer that no fitted row held, where it counts as a number.

        A measured `outcome` is checked as well.
        """
        if not is_frame(data) or self.frame is None:
            return
        frame, unseen = as_frame(data), {}
        amount = {} if outcome is None else {outcome: None}
        for name in (*self.variables, *amount):
            labels = value_labels(frame, name) or value_labels(self.frame, name)
            if labels and name in frame and name in self.frame:
                held = set(self.frame[name].iloc[self.positions].unique())
                unseen[name] = {c: text for c, text in labels.items() if not held & {c, text}}
        if unseen:
            columns = replace(Columns.read(frame, unseen).tidy(), labels=unseen)
            check_factors(columns, self.factors | amount)

    def select(self, columns: Sequence[int]) -> Self:
        return replace(super().select(columns), probe=(self.probe[0], self.probe[1][list(columns)]))

    def only(self, columns: Sequence[int]) -> Self:
        """As `select`, but it reads and builds no more than these columns need."""
        if (key := tuple(columns)) not in self._parts:
            source = self.select(columns)
            part = self._parts[key] = replace(source, recipe=self.recipe.only(source.columns))
            # Finding the levels again would take a pass over every row.
            vars(part)["levels"] = {n: self.levels[n] for n in part.variables if n in self.levels}
        return self._parts[key]

    def outcome(self, data: Any) -> Any:
        """The outcome's values among new rows; successes and failures come as two columns.

        It is missing wherever one of its variables is.
        """
        if not is_frame(data):
            return super().outcome(data)
        assert self.frame is not None
        frame = as_frame(data)
        parsed = parse(self.formula.partition("~")[0] + "~ 1", frame.columns)
        columns = Columns.read(frame, parsed.outcome_variables)
        rows = np.flatnonzero(columns.complete())
        known = [name for name in parsed.outcome_variables if name in self.frame.columns]
        columns = columns.tidy(rows).like(Columns.read(self.frame, known), {})
        scope = Scope(columns, caller_context(parsed.names, self.context), self.recipe.state)
        values = [
            scope.outcome(factor).set_axis(rows).reindex(range(len(frame))).set_axis(frame.index)
            for factor in parsed.outcomes
        ]
        return values[0] if len(values) == 1 else pd.concat(values, axis=1)

    @cached_property
    def _parts(self) -> dict[tuple[int, ...], Self]:
        return {}

    @cached_property
    def _fitted(self) -> Columns:
        """The variables in the fitted rows."""
        assert self.frame is not None
        return Columns.read(self.frame, self.variables).tidy(self.rows)

    @cached_property
    def mentioned(self) -> dict[str, list[str]]:
        """The variables in each factor's code."""
        assert self.frame is not None
        columns, bare = self.frame.columns, self.recipe.bare
        return {
            code: [name for name in ([code] if code in bare else mentions(code)) if name in columns]
            for code in self.factors
        }

    def _declared_levels(self, name: str) -> tuple[Any, ...] | None:
        """The levels of the first factor whose levels are the variable's own values."""
        own = re.escape(name)
        spelled = rf"(?:{own}|`{own}`|Q\(['\"]{own}['\"]\))"
        itself = re.compile(rf"{spelled}|[Ci]\(\s*{spelled}\s*(?:,.*)?\)")  # i is pyfixest's
        found = (levels for code, levels in self.factors.items() if itself.fullmatch(code))
        return next(filter(None, found), None)

    @cached_property
    def _replayable(self) -> bool:
        """Rebuild a few fitted rows, together and if in doubt alone, and compare the designs."""
        assert self.frame is not None
        positions, X = self.probe
        columns = Columns.read(self.frame, self.variables)
        floor = 1e-9 * np.abs(X).max(axis=1, keepdims=True, initial=0)
        known = all(map(_is_known, self.factors.keys() - self.recipe.bare))
        alone = [] if known else range(len(positions))
        for rows in (slice(None), *(slice(at, at + 1) for at in alone)):
            try:
                rebuilt = self._build(columns.tidy(positions[rows])).dense()[0]
            except DataError as error:
                if _lacks_function(error):
                    raise
                return False
            if not np.allclose(rebuilt, X[:, rows], rtol=1e-6, atol=floor):
                return False
        return True

    @cached_property
    def _names(self) -> set[str]:
        """Every name in the transformations."""
        return {name for code in self.factors.keys() - self.recipe.bare for name in mentions(code)}

    def _build(self, columns: Columns) -> Design:
        recipe, outside = self.recipe, self._names - {*columns.values}
        design = recipe.design(columns, caller_context(outside, self.context))
        if recipe.columns == self.columns:
            return design
        place = {name: j for j, name in enumerate(recipe.columns)}
        return design.keep([place[name] for name in self.columns])


@dataclass(frozen=True, eq=False, kw_only=True)
class PipelineSource(Source):
    """The data behind a pipeline, whose fitted `steps` turn `frame` into a design."""

    steps: tuple[Any, ...]

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The columns that the first step reads."""
        assert self.frame is not None
        return _read_by(self.steps[0], tuple(self.frame.columns))

    @property
    def reads(self) -> tuple[frozenset[str], ...]:
        """Any column may depend on any variable."""
        return (frozenset(self.variables),) * len(self.columns)

    @cached_property
    def levels(self) -> dict[str, tuple[Any, ...]]:
        """The values of each variable that is not a number, or that an encoder takes."""
        assert self.frame is not None
        encoded = {name for step in self.steps for name in _encoded(step, self.variables)}
        return {
            name: factorize(standard(column), name)[1]
            for name, column in self.frame[list(self.variables)].items()
            if name in encoded or (column.dtype.kind in "Ob" and not _holds_numbers(column))
        }

    def design(self, data: Any) -> Design:
        assert self.frame is not None
        X = as_frame(data)[list(self.variables)]
        # An encoder that was fitted to objects or singles cannot look the values up as doubles.
        kinds = self.frame.dtypes
        if odd := {n: kinds[n] for n in self.levels if kinds[n] in ("object", "float32")}:
            X = X.astype(odd)
        try:
            X = X if hasattr(self.steps[0], "feature_names_in_") else X.to_numpy()
            for step in self.steps:
                X = step.transform(X)
        except ValueError as error:
            raise DataError(f"The pipeline cannot transform the new rows: {error}") from error
        return super().design(numeric(X.toarray() if hasattr(X, "toarray") else X, "predictors"))


def _holds_numbers(column: pd.Series) -> bool:
    """Whether a column of objects is numbers, as in an array that also has columns of text."""
    kinds = ("integer", "floating", "mixed-integer-float", "decimal")
    return pd.api.types.infer_dtype(column) in kinds


def _read_by(step: Any, names: tuple[Any, ...]) -> tuple[Any, ...]:
    """Leave out the columns that a step was not fitted to, or that it leaves over and drops."""
    read = set(getattr(step, "feature_names_in_", names))
    for label, inner, columns in getattr(step, "transformers_", ()):
        if inner == "drop" and label == "remainder":
            fitted = getattr(step, "feature_names_in_", ())
            read -= {c if isinstance(c, str) else fitted[c] for c in columns if len(fitted)}
    return tuple(name for name in names if name in read) or names


def _encoded(step: Any, names: Any) -> Iterator[str]:
    """The named columns that a step, or a step inside it, codes as categories."""
    names = getattr(step, "feature_names_in_", names)
    yield from getattr(step, "coded", ())
    if hasattr(step, "categories_"):
        yield from names
    for _, inner in getattr(step, "steps", ()):
        yield from _encoded(inner, names)
    for _, inner, columns in getattr(step, "transformers_", ()):
        # A step that was fitted to an array knows its columns only by their places.
        by_place = not hasattr(step, "feature_names_in_") and step.n_features_in_ == len(names)
        yield from _encoded(
            inner, np.atleast_1d(np.array(names, dtype=object)[columns]) if by_place else ()
        )


def take_probe(X: Array | Design, rows: Indices | None) -> tuple[Indices, Array]:
    """Copy a few evenly spaced rows of a design (columns, rows), with their positions."""
    design = X if isinstance(X, Design) else Design(X[None])
    some = np.arange(7) * (design.n_rows - 1) // 6
    return some if rows is None else rows[some], design.rows(some).dense()[0]


def _lacks_function(error: BaseException | None) -> bool:
    """Whether an error goes back to a name that the formula could not find."""
    while error is not None and not isinstance(error, NameError):
        error = error.__cause__
    return error is not None


def _is_known(code: str) -> bool:
    """Whether a factor calls only functions that work row by row, or that remember the sample."""
    nodes = list(ast.walk(ast.parse(re.sub("`[^`]+`", "x", code).strip(), mode="eval")))
    for called in (node.func for node in nodes if isinstance(node, ast.Call)):
        name = getattr(called, "attr", None) or getattr(called, "id", "")
        remembers = isinstance(called, ast.Name) and _REMEMBERING.fullmatch(name)
        if not remembers and not _ROW_BY_ROW.fullmatch(name):
            return False
    return not any(isinstance(node, ast.Subscript) for node in nodes)
