"""From columns to a design, by one path for fitted and for new rows.

formulaic decides which factors lose a column in which terms. The columns are built here, so that
a categorical factor, its interactions and its slopes stay vectors of codes.
"""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import SimpleFormula
from formulaic.materializers import PandasMaterializer
from formulaic.parser import types

from ..core.arrays import Array, Indices
from ..core.design import FEW_LEVELS, Design, Factor
from ..core.source import Term
from ..errors import DataError
from .columns import Columns, complete_rows, is_missing
from .dialects import reads_gaps
from .factors import Levels, Numbers, Scope, is_bare
from .non_response import check_amounts
from .parsing import Parsed, caller_context, mentions, parse

__all__ = ["Parsed", "Recipe", "build_design", "caller_context", "complete_rows", "parse"]

MOST_PARAMETERS = 5000
MOST_BYTES = 8 * 2**30
"""The most memory that a design's columns of numbers may take."""

Values = Mapping[str, Numbers | Levels]


class Product(NamedTuple):
    """Some columns of a term: a product of factors, each whole or `reduced` by one column."""

    term: tuple[str, ...]
    factors: tuple[tuple[str, bool], ...]


@dataclass(frozen=True, eq=False)
class Recipe:
    """What the fitted rows settled, and new rows follow.

    Attributes
    ----------
    factors : the code of each factor, with its levels if it is categorical.
    bare : the codes that are only the name of a column.
    products, widths : what the design is made of, in order, and the columns of each.
    columns : the names of the design's columns.
    state : what transformations such as ``center`` and ``ns`` remember.
    """

    factors: dict[str, tuple[Any, ...] | None]
    bare: frozenset[str]
    products: tuple[Product, ...]
    widths: tuple[int, ...]
    columns: tuple[str, ...]
    state: dict[str, Any]

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """Every term but the intercept."""
        columns: dict[tuple[str, ...], list[int]] = {}
        ends = itertools.accumulate(self.widths)
        for product, width, end in zip(self.products, self.widths, ends, strict=True):
            if product.term:
                columns.setdefault(product.term, []).extend(range(end - width, end))
        return tuple(Term(":".join(t), tuple(at), frozenset(t)) for t, at in columns.items())

    def only(self, columns: Collection[str]) -> "Recipe":
        """The recipe of just the products that hold these columns."""
        ends, wanted = itertools.accumulate(self.widths), set(columns)
        each = zip(self.products, self.widths, ends, strict=True)
        names = [(product, self.columns[end - width : end]) for product, width, end in each]
        kept = [(product, own) for product, own in names if not wanted.isdisjoint(own)]
        codes = {code for product, _ in kept for code in product.term}
        return Recipe(
            {code: levels for code, levels in self.factors.items() if code in codes},
            self.bare & codes,
            tuple(product for product, _ in kept),
            tuple(len(own) for _, own in kept),
            tuple(name for _, own in kept for name in own),
            self.state,
        )

    def design(self, columns: Columns, context: Mapping[str, Any]) -> Design:
        """Build the design for new rows."""
        scope = Scope(columns, context, self.state)
        values = {c: scope.predictor(c, c in self.bare, own) for c, own in self.factors.items()}
        if not any(value.undefined().any() for value in values.values()):
            design = self._assemble(values, columns.n_rows)
            if design.n_columns == len(self.columns) and _is_finite(design):
                return design
        raise DataError(NO_VALUE)

    def _assemble(self, values: Values, n_rows: int) -> Design:
        parts: list[Array | Factor] = []
        order: list[int] = []
        for product, width in zip(self.products, self.widths, strict=True):
            if width:
                pieces = [values[code].encode(reduced) for code, reduced in product.factors]
                own, places = _multiply(pieces)
                parts += own
                order += [len(order) + place for place in places]
        design = Design.of(parts, n_rows)
        return design if order == sorted(order) else design.keep(np.argsort(order))


NO_VALUE = (
    "A transformation in the formula has no finite value for some of the new rows "
    "(the log of 0, say). Drop or change those rows."
)


class Built(NamedTuple):
    """A design, its recipe and its outcomes, without the `dropped` rows that have no value.

    `constant` holds the codes of the transformations that give every row the same value.
    """

    design: Design
    recipe: Recipe
    outcomes: list[pd.Series]
    dropped: Indices
    constant: tuple[str, ...]


def build_design(
    parsed: Parsed,
    columns: Columns,
    context: Mapping[str, Any],
    *,
    intercept: bool = True,
    outcomes: bool = False,
    counts: Array | None = None,
) -> Built:
    """Build a right side, and if asked the `outcomes`, on tidy and complete columns.

    Without `intercept`, factors are coded as with one. `counts` are the observations that each
    row stands for, which knots, means and scales allow for.
    """
    _check_gaps(parsed, columns)
    scope = Scope(columns, context, {})
    left, values, gaps = _evaluate(parsed, scope, outcomes)
    dropped = np.empty(0, dtype=np.intp)
    if gaps:  # levels, knots and means must come from the rows that stay
        undefined = np.any(list(gaps.values()), axis=0)
        if undefined.all():
            raise DataError(f"No row has a value for {' and '.join(gaps)}. Check the formula.")
        dropped = np.flatnonzero(undefined)
        scope = Scope(columns.tidy(np.flatnonzero(~undefined)), context, {})
        left, values, gaps = _evaluate(parsed, scope, outcomes)
    if gaps:
        raise DataError(
            f"{next(iter(gaps))} takes its values from other rows, as a lag does, and a formula "
            "knows neither their order nor their groups. Make it a column first, as in "
            "data['before'] = data.groupby('id')['x'].shift()."
        )
    if counts is not None and scope.state and counts.max() > 1:
        codes, bare = _codes(parsed)
        computed = [factor.expr for factor in parsed.outcomes if outcomes and not is_bare(factor)]
        computed += [code for code in codes if code not in bare]
        scope = scope.learning_from(np.delete(counts, dropped), computed)
        left, values, _ = _evaluate(parsed, scope, outcomes)
    if columns.labels:
        amounts = [c for c, v in values.items() if isinstance(v, Numbers) and not v.is_indicator]
        check_amounts(scope.columns, amounts, values)
    spanning = frozenset(code for code, value in values.items() if value.spans_intercept)
    products = _products(parsed, spanning, intercept)
    names = [[values[code].names(reduced) for code, reduced in p.factors] for p in products]
    widths = tuple(math.prod(map(len, own)) for own in names)
    _check_size(products, names, widths, values, scope.columns.n_rows)
    recipe = Recipe(
        {code: v.levels if isinstance(v, Levels) else None for code, v in values.items()},
        _codes(parsed)[1],
        products,
        widths,
        tuple(":".join(n[::-1]) or "Intercept" for own in names for n in _combinations(own)),
        scope.state,
    )
    design = recipe._assemble(values, scope.columns.n_rows)
    if not _is_finite(design):
        _blame_infinite(values)
    constant = tuple(c for c, v in values.items() if c not in recipe.bare and _is_constant(v))
    return Built(design, recipe, left, dropped, constant)


def _check_gaps(parsed: Parsed, columns: Columns) -> None:
    """Refuse a term that fills or marks missing values, since their rows are already left out."""
    for code in filter(reads_gaps, (*(f.expr for f in parsed.outcomes), *_codes(parsed)[0])):
        for name in () if code in columns.whole else mentions(code):
            if name in columns.whole and (count := is_missing(columns.whole[name]).sum()):
                raise DataError(
                    f"{code} would never see the {count:,} rows that miss {name!r}, since a "
                    "formula leaves them out first. Make the term a column of the data, as in "
                    f"data['filled'] = data[{name!r}].fillna(0)."
                )


def _is_constant(value: Numbers | Levels) -> bool:
    columns = [value.places] if isinstance(value, Levels) else value.columns.values()
    return all((column == column[:1]).all() for column in columns)


def _evaluate(
    parsed: Parsed, scope: Scope, outcomes: bool
) -> tuple[list[pd.Series], Values, dict[str, np.ndarray]]:
    """The outcomes, the factors, and the rows that each expression leaves without a value."""
    codes, bare = _codes(parsed)
    asked = parsed.outcomes if outcomes else ()
    left = [scope.outcome(factor) for factor in asked]
    values = {code: scope.predictor(code, code in bare) for code in codes}
    gaps = {code: values[code].undefined() for code in codes if code not in bare}
    gaps |= {f.expr: is_missing(y) for f, y in zip(asked, left, strict=True) if not is_bare(f)}
    return left, values, {code: gap for code, gap in gaps.items() if gap.any()}


@lru_cache(maxsize=256)
def _codes(parsed: Parsed) -> tuple[tuple[str, ...], frozenset[str]]:
    """The codes of the right side's factors, and those that are only the name of a column."""
    factors = [f for term in parsed.right for f in term.factors if not _is_literal(f)]
    codes = tuple(dict.fromkeys(factor.expr for factor in factors))
    return codes, frozenset(factor.expr for factor in factors if is_bare(factor))


@lru_cache(maxsize=256)
def _products(parsed: Parsed, spanning: Collection[str], intercept: bool) -> tuple[Product, ...]:
    """Have formulaic code two made-up rows, and note which factors it reduces in which terms."""
    terms = list(parsed.right)
    if not intercept and not any(term.degree == 0 for term in terms):
        terms.insert(0, types.Term([types.Factor("1", eval_method="literal")]))
    # Other terms neither lose a column, nor decide which of these do.
    crossed = [t for t in terms if any(factor.expr in spanning for factor in t.factors)]
    near = {factor.expr for term in crossed for factor in term.factors}
    coded = [t for t in terms if crossed and near.issuperset(_term_codes(t))]
    scoped = {}
    if coded:
        made_up = {code: pd.Categorical([0, 1]) if code in spanning else [0, 1] for code in near}
        formula = SimpleFormula(map(_as_columns, coded), _ordering="none")
        matrix: Any = PandasMaterializer(made_up).get_model_matrix(formula, output="numpy")
        for term, own in zip(coded, matrix.model_spec.structure, strict=True):
            scoped[term] = [
                tuple((f.factor.expr, f.reduced) for f in part.factors) for part in own.scoped_terms
            ]
    return tuple(
        Product(codes, factors)
        for term in terms
        for codes in [_term_codes(term)]
        for factors in scoped.get(term, [tuple((code, False) for code in codes)])
        if intercept or factors
    )


def _is_literal(factor: Any) -> bool:
    return bool(factor.eval_method.value == "literal")


def _term_codes(term: Any) -> tuple[str, ...]:
    return tuple(factor.expr for factor in term.factors if not _is_literal(factor))


def _as_columns(term: Any) -> Any:
    """The same term, with each expression taken as the name of a column."""
    factors = [types.Factor(code, eval_method="lookup") for code in _term_codes(term)]
    return types.Term(factors or term.factors)


def _combinations(lists: Sequence[Sequence[Any]]) -> Any:
    """Every choice of one item from each list, reversed, with the first list changing fastest."""
    return itertools.product(*lists[::-1])


def _multiply(
    pieces: Sequence[Factor | list[Array]],
) -> tuple[Sequence[Array | Factor], Sequence[int]]:
    """The columns of a product, and the place of each when the first piece changes fastest."""
    if len(pieces) == 1:
        only = pieces[0]
        return (
            ([only], range(only.n_columns))
            if isinstance(only, Factor)
            else (only, range(len(only)))
        )
    dummies = [piece for piece in pieces if isinstance(piece, Factor)]
    blocks = [piece for piece in pieces if not isinstance(piece, Factor)]
    with np.errstate(all="ignore"):
        slopes: list[Any] = [
            reduce(np.multiply, own, np.float64(1)) for own in _combinations(blocks)
        ]
    if not dummies:
        return slopes, range(len(slopes))
    cells = reduce(_cross, dummies)
    by_level = [
        Factor(cells.codes, cells.n_columns, np.broadcast_to(slope, cells.codes.shape))
        if blocks
        else cells
        for slope in slopes
    ]
    sizes = [piece.n_columns if isinstance(piece, Factor) else len(piece) for piece in pieces]
    axes = sorted(range(len(pieces)), key=lambda i: not isinstance(pieces[i], Factor))
    places = np.arange(math.prod(sizes)).reshape(sizes, order="F").transpose(axes)
    return by_level, places.ravel(order="F").tolist()


def _cross(first: Factor, second: Factor) -> Factor:
    n_columns = first.n_columns * second.n_columns
    cells = np.minimum(first.codes + first.n_columns * second.codes, n_columns)
    return Factor(np.where(first.codes < first.n_columns, cells, n_columns), n_columns)


def _check_size(
    products: Sequence[Product],
    names: Sequence[Sequence[Sequence[str]]],
    widths: Sequence[int],
    values: Values,
    n_rows: int,
) -> None:
    """Refuse a design that is too large, before any of it is built."""
    total = sum(widths)
    if total > MOST_PARAMETERS:
        widest = max(widths)
        raise DataError(
            f"The model has at least {total:,} parameters, past the limit of {MOST_PARAMETERS:,}; "
            f"{':'.join(products[widths.index(widest)].term)} alone has {widest:,}. "
            "Is an identifier or a measurement being treated as a factor?"
        )
    if 8 * total * n_rows <= MOST_BYTES:
        return
    size = 0
    for product, own, width in zip(products, names, widths, strict=True):
        coded = [getattr(values[code], "has_dummies", False) for code, _ in product.factors]
        n_dummies = math.prod(map(len, itertools.compress(own, coded)))
        size += 8 * n_rows * (width // n_dummies if n_dummies > FEW_LEVELS else width)
    if size > MOST_BYTES:
        raise DataError(
            f"The predictors would take {size / 2**30:,.0f} GB, past the limit of "
            f"{MOST_BYTES // 2**30} GB. Use fewer terms or rows, and the default contrasts for "
            "factors of many levels."
        )


def _is_finite(design: Design) -> bool:
    slopes = [factor.values for factor in design.factors if factor.values is not None]
    return all(np.isfinite(numbers).all() for numbers in (design.numbers, *slopes))


def _blame_infinite(values: Values) -> None:
    for value in values.values():
        for name, column in value.columns.items() if isinstance(value, Numbers) else ():
            if count := np.isinf(column).sum():
                raise DataError(
                    f"The predictor {name!r} is infinite in {count:,} rows. "
                    "Drop those rows, or change the transformation."
                )
    raise DataError("An interaction is too large to compute. Rescale its variables.")
