"""Build the columns of every term once, and say which rows were lost to missing values."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array, Indices
from ..core.design import Design
from ..core.family import CategoricalFamily
from ..core.problem import Problem
from ..errors import DataError, OptionError, listing
from ..models.columns import Columns, complete_rows
from ..models.dependence import Dependence
from ..models.formula import Built, build_design
from ..models.parsing import caller_context, parse
from ..models.preparation import prepare
from ..models.recipe import FormulaSource
from .terms import Term, Terms

MOST_COLUMNS = 3000
_LOST = "a transformation"


@dataclass(frozen=True, eq=False)
class Pool:
    """The columns of the core, without its intercept, and then those of the pool.

    Attributes
    ----------
    problem : the outcome, the weights and the rows. Its sample holds all the columns.
    widths : how many columns each term of the pool has.
    missing : for each variable or term that has gaps, `rows` that miss it, and the rows that
        miss `only` it.
    certain : for each factor of the core with levels that predict the outcome perfectly, how many
        rows those levels lost.
    """

    problem: Problem
    names: tuple[str, ...]
    n_core: int
    widths: Indices
    missing: pd.DataFrame
    certain: Mapping[str, int]


def build(
    terms: Terms,
    frame: pd.DataFrame,
    *,
    common: bool,
    overlaps: Mapping[Term, Sequence[Term]],
    dependence: Dependence,
    context: Mapping[str, Any] | None,
    **options: Any,
) -> Pool:
    """Code every term. Without a `common` sample, the pool's columns keep NaN for their gaps."""
    named = [name for name in (*dependence.columns, options["weights"]) if isinstance(name, str)]
    variables = [name for term in terms.pool for name in term.variables]
    mentioned = terms.core.names.union(*(t.parsed.names for t in terms.pool if t.parsed))
    context = caller_context(mentioned - set(frame.columns), context)
    also = [*named, *variables] if common else named
    undefined: dict[str, np.ndarray] = {}
    certain: Counter[str] = Counter()
    lost = np.zeros(len(frame), dtype=bool)
    while True:  # a further round only if some rows have to go
        if lost.any():
            frame = frame.assign(**{_LOST: np.where(lost, np.nan, 0)})
        needed = [*also, _LOST] if lost.any() else also
        problem = prepare(terms.formula, frame, context=context, also=needed, **options)
        rows, place = np.unique(problem.source.positions, return_inverse=True)
        if found := _certain_rows(problem):
            certain[found[0]] += len(found[1])
            lost[found[1]] = True
            continue
        plain = _code_columns(terms, frame, rows, context)
        counts: Any = np.bincount(place, problem.sample.row_weights)
        counts = None if problem.sample.sampling else counts
        coded = [
            plain.get(t.name) or _code(t, terms, frame, rows, context, counts) for t in terms.pool
        ]
        gaps = {t.name: np.isnan(X[0]) for t, (_, X) in zip(terms.pool, coded, strict=True)}
        if not common or not any(gap.any() for gap in gaps.values()):
            break
        for name, gap in gaps.items():
            undefined.setdefault(name, np.zeros(len(frame), dtype=bool))[rows[gap]] = True
            lost[rows[gap]] = True

    for term, others in overlaps.items():
        _check_overlap(term, others, terms, frame, rows, context)
    lead = int(problem.family.has_intercept)
    names = (*problem.columns[lead:], *(name for labels, _ in coded for name in labels))
    if len(names) > MOST_COLUMNS:
        raise DataError(
            f"The terms make {len(names):,} columns, past the limit of {MOST_COLUMNS:,}. "
            "Is an identifier or a measurement being treated as a factor?"
        )
    pool = [X if len(rows) == len(place) else X[:, place] for _, X in coded]
    X = np.concatenate([problem.sample.design.dense()[0, lead:], *pool])
    used = dict.fromkeys([*terms.core.outcome_variables, *terms.core.variables, *named, *variables])
    absent = {}
    if not common or len(rows) < len(frame):
        absent = dict(zip(used, frame[list(used)].isna().to_numpy().T, strict=True))
    absent.update({name: gap for name, gap in undefined.items() if gap.any()})
    return Pool(
        replace(
            dependence.attach(problem, frame, options.get("weight_type")),
            sample=replace(problem.sample, design=Design(X[None])),
        ),
        names,
        len(problem.columns) - lead,
        np.array([len(X) for X in pool]),
        _blame(absent),
        certain,
    )


def _certain_rows(problem: Problem) -> tuple[str, Indices] | None:
    """A factor of the core, and the rows of its levels that hold only one end of the outcome.

    Their own dummies predict them perfectly, so they say nothing about any other term.
    """
    source, y = problem.source, problem.sample.y[0]
    if not isinstance(problem.family, CategoricalFamily) or not isinstance(source, FormulaSource):
        return None
    top = problem.family.n_categories - 1
    for term in source.terms:
        name, *others = sorted(source.reads[term.columns[0]]) or [""]
        levels = source.levels.get(name, ())
        if others or len(term.factors) > 1 or not 2 < len(levels) <= len(term.columns) + 1:
            continue
        codes = pd.factorize(source.column(name, "levels"))[0]
        varied = (np.bincount(codes, y > 0) > 0) & (np.bincount(codes, y < top) > 0)
        if 1 < varied.sum() < len(varied):
            return name, np.unique(source.positions[~varied[codes]])
    return None


def _code_columns(
    terms: Terms, frame: pd.DataFrame, rows: Indices, context: Mapping[str, Any]
) -> dict[str, tuple[list[str], Array]]:
    """Code all the terms that are just a column without gaps in these rows, as one formula."""
    whole = [term for term in terms.pool if term.parsed is None]
    columns = Columns.read(frame, [term.name for term in whole])
    if not columns.complete()[rows].all():
        whole = [term for term in whole if complete_rows(frame, term.variables)[rows].all()]
        columns = Columns.read(frame, [term.name for term in whole])
    if not whole:
        return {}
    parsed = parse(f"~ {' + '.join(term.code for term in whole)}", terms.columns)
    built = build_design(parsed, columns.tidy(None if len(rows) == len(frame) else rows), context)
    X, names = built.design.dense()[0], built.recipe.columns
    return {
        name: ([names[j] for j in part.columns], X[part.columns[0] : part.columns[-1] + 1])
        for part in built.recipe.terms
        for name in part.factors
        if part.columns
    }


def _code(
    term: Term,
    terms: Terms,
    frame: pd.DataFrame,
    rows: Indices,
    context: Mapping[str, Any],
    counts: Array | None,
) -> tuple[list[str], Array]:
    """A term's columns on these rows, coded beside what every specification holds."""
    beside = terms.beside(term)
    present = _present([term, *beside], frame, rows)
    counts = None if counts is None else counts[present]
    built, kept = _build_beside(term, beside, terms, frame, rows[present], context, counts)
    if not kept or not len(present):
        raise DataError(f"{term.name!r} has one level or no value in the rows used. Leave it out.")
    X = np.full((len(kept), len(rows)), np.nan)
    X[:, np.delete(present, built.dropped)] = built.design.keep(kept).dense()[0]
    return [built.recipe.columns[j] for j in kept], X


def _present(some: Sequence[Term], frame: pd.DataFrame, rows: Indices) -> Indices:
    return np.flatnonzero(complete_rows(frame, [v for t in some for v in t.variables])[rows])


def _build_beside(
    term: Term,
    beside: Sequence[Term],
    terms: Terms,
    frame: pd.DataFrame,
    rows: Indices,
    context: Mapping[str, Any],
    counts: Array | None = None,
) -> tuple[Built, list[int]]:
    """A design with the term, and the columns that it adds to the core and to those `beside`."""
    text = f"~ {term.code}"
    if term.interacts:  # the coding depends on the lower terms
        text = " + ".join([terms.formula, *(f"({each.code})" for each in (*beside, term))])
    parsed = parse(text, terms.columns)
    columns = Columns.read(frame, parsed.variables).tidy(rows)
    built = build_design(parsed, columns, context, counts=counts)
    core = {frozenset(factor.expr for factor in part.factors) for part in terms.core.right}
    own = term.key.difference(core, *(each.key for each in beside))
    return built, [j for part in built.recipe.terms if part.factors in own for j in part.columns]


def _check_overlap(
    term: Term,
    others: Sequence[Term],
    terms: Terms,
    frame: pd.DataFrame,
    rows: Indices,
    context: Mapping[str, Any],
) -> None:
    """Refuse an interaction whose columns span other terms, so that they would be collinear."""
    always = terms.beside(term)
    others = [t for t in others if t not in always and term not in terms.beside(t)]
    if not others or not len(rows := rows[_present([term, *always, *others], frame, rows)]):
        return
    alone, joint = (
        _build_beside(term, beside, terms, frame, rows, context)[1]
        for beside in (always, [*always, *others])
    )
    if len(joint) < len(alone):
        raise OptionError(
            f"The columns of {term.name!r} overlap with those of "
            f"{listing(t.name for t in others)}, so they cannot be fitted together. Put what "
            "they share in the formula. Or write the interaction with its parts as one term, "
            "such as 'x * g', and name it in exclusive= with each term that it overlaps."
        )


def _blame(absent: Mapping[str, np.ndarray]) -> pd.DataFrame:
    gaps = {name: gap for name, gap in absent.items() if gap.any()}
    alone = sum(gaps.values()) == 1
    counts = [(name, int(gap.sum()), int((gap & alone).sum())) for name, gap in gaps.items()]
    counts.sort(key=lambda count: -count[1])
    return pd.DataFrame(counts, columns=["variable", "rows", "only"])
