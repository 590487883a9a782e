"""Replay the coding of a statsmodels formula with the engine that made it: patsy or formulaic."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from ..core.design import Design
from ..core.source import Term
from ..errors import DataError
from ..files.precision import as_typed
from ..models.columns import Columns
from ..models.factors import explained, is_bare
from ..models.formula import NO_VALUE
from ..models.parsing import mentions


@dataclass(frozen=True, eq=False)
class ForeignRecipe:
    """An engine's `spec`, with the attributes of a `Recipe`.

    `singles` names the columns that the engine saw in single precision.
    """

    spec: Any
    factors: dict[str, tuple[Any, ...] | None]
    bare: frozenset[str]
    terms: tuple[Term, ...]
    columns: tuple[str, ...]
    singles: frozenset[str]
    state: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, spec: Any, frame: pd.DataFrame) -> Self:
        singles = (name for name, dtype in frame.dtypes.items() if dtype == np.float32)
        return cls._read(spec, frozenset(singles))

    @classmethod
    def _read(cls, spec: Any, singles: frozenset[str]) -> Self:
        columns, bare = tuple(spec.column_names), frozenset[str]()
        if _is_patsy(spec):
            factors = {f.code: info.categories for f, info in spec.factor_infos.items()}
            codes = {term: [f.code for f in term.factors] for term in spec.terms}
        else:
            own = [f for t in spec.formula for f in t.factors if f.eval_method.value != "literal"]
            states = {code: state for code, (_, state) in spec.encoder_state.items()}
            levels = {
                code: tuple(s["categories"]) for code, s in states.items() if "categories" in s
            }
            factors = {factor.expr: levels.get(factor.expr) for factor in own}
            codes = {t: [f.expr for f in t.factors if f.expr in factors] for t in spec.formula}
            bare = frozenset(factor.expr for factor in own if is_bare(factor))
        terms = tuple(
            Term(":".join(codes[term]), tuple(range(len(columns))[at]), frozenset(codes[term]))
            for term, at in spec.term_slices.items()
            if codes[term]
        )
        for code, own in factors.items() if singles else ():
            if own and isinstance(own[0], float | np.floating) and singles & {*mentions(code)}:
                factors[code] = tuple(as_typed(np.array(own, np.float32)).tolist())
        return cls(spec, factors, bare, terms, columns, singles)

    def only(self, columns: Collection[str]) -> Self:
        """The recipe of just the terms that hold these columns."""
        slices, wanted = self.spec.term_slices.items(), set(columns)
        terms = [term for term, at in slices if wanted & {*self.columns[at]}]
        return self._read(self.spec.subset(terms), self.singles)

    def design(self, columns: Columns, context: Mapping[str, Any]) -> Design:
        """Build the design for new rows."""
        rows = pd.DataFrame(columns.values, index=pd.RangeIndex(columns.n_rows))
        for name, values in columns.values.items():
            if values.dtype.kind in "OU" and not isinstance(values, pd.Categorical):
                rows[name] = rows[name].astype(object)  # the one type of text that both know
            elif name in self.singles and values.dtype.kind == "f":
                single = values.astype(np.float32)
                if (as_typed(single) == values).all():  # a value moved for a slope keeps its digits
                    rows[name] = single
        with (
            explained("Cannot build the predictors for the new rows."),
            np.errstate(all="ignore"),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("error", ".*categories outside.*")
            if _is_patsy(self.spec):
                from patsy import build_design_matrices

                matrix = build_design_matrices([self.spec], rows)[0]
            else:
                matrix = self.spec.get_model_matrix(rows, context=context, output="pandas")
            X = np.asarray(matrix, dtype=float).T
        if X.shape[1] != len(rows) or not np.isfinite(X).all():
            raise DataError(NO_VALUE)
        return Design(np.ascontiguousarray(X)[None])


def _is_patsy(spec: Any) -> bool:
    """The recipe's own type decides, since statsmodels' setting may have changed since."""
    return hasattr(spec, "factor_infos")
