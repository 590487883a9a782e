"""From a formula and a data frame to a problem."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array, Indices
from ..core.family import CategoricalFamily
from ..core.frames import as_frame, category_code, numeric, value_labels
from ..core.problem import Problem, binary_rows
from ..core.sample import Sample
from ..core.weights import check_weights, is_whole, one_a_row, weight_type_of
from ..errors import DataError, OptionError, listing, warn
from ..families import find_family
from .columns import Columns, snapshot
from .formula import Built, build_design
from .non_response import check_amounts, check_scale
from .outcomes import as_series, check_event, check_measured, code_categories
from .parsing import Parsed, caller_context, check_dot, mentions, parse
from .recipe import FormulaSource, take_probe


def prepare(
    formula: str,
    data: Any,
    *,
    family: str = "binary",
    link: str | None = None,
    categories: Sequence[Any] | None = None,
    base: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    offset: Any = None,
    context: Mapping[str, Any] | None = None,
    also: Collection[str] = (),
    within: np.ndarray | None = None,
    **options: Any,
) -> Problem:
    """Code the outcome and build the design on the complete rows. See `fit` for the options.

    Rows that miss one of the columns named in `also` are left out as well, which lets several
    formulas share one sample. So are those outside the mask `within`.
    """
    options = {name: value for name, value in options.items() if value is not None}
    entry = find_family(family, options)
    settings = {name: options[name] for name in entry.settings if name in options}
    if "base" in entry.settings:  # it names an alternative, and no category of the outcome
        settings["base_alternative"], base = base, None

    def create(n_categories: int = 2, base: int = 0) -> Any:
        return entry.family.create(link, n_categories, base, **settings)

    frame, kind = as_frame(data), create()
    formulas = [formula, *(options.get(name, "~ 1") for name in entry.formulas)]
    parsed = [parse(text, frame.columns) for text in formulas]
    takes_counts = _is_binary(kind) and not entry.columns
    _check_sides(formulas, parsed, takes_counts)
    if not isinstance(kind, CategoricalFamily) and (categories is not None or base is not None):
        raise OptionError(f"categories and base do not apply to the {kind.name} family.")

    variables = [name for each in parsed for name in each.outcome_variables + each.variables]
    context = caller_context({n for each in parsed for n in each.names} - {*variables}, context)
    beside = {"weights": weights, "offsets": offset} | {n: options.get(n) for n in entry.columns}
    named = [value for value in beside.values() if isinstance(value, str)]
    context = {name: _settled(name, value, frame) for name, value in context.items()}
    check_dot(formula, frame.columns, named)
    read = Columns.read(frame, [*variables, *named, *also])
    complete = read.complete() if within is None else read.complete() & within
    columns = {what: _beside(frame, v, what) for what, v in beside.items() if v is not None}
    for values in columns.values():
        complete &= values.notna().to_numpy()
    if "weights" in columns:  # a row of no weight must not set a level or a knot
        weighty = complete & columns["weights"].ne(0).to_numpy(bool, na_value=False)
        complete = weighty if weighty.any() else complete

    def build(rows: Indices | None, counts: Array | None = None) -> list[Built]:
        build_one = partial(build_design, columns=read.tidy(rows), context=context, counts=counts)
        return [
            build_one(each, intercept=block.constant == "own", outcomes=i == 0)
            for i, (each, block) in enumerate(zip(parsed, kind.blocks, strict=True))
        ]

    rows = None if complete.all() else np.flatnonzero(complete)
    built = build(rows)
    notes: tuple[str, ...] = ()
    if dropped := sorted({row for each in built for row in each.dropped.tolist()}):
        rows = np.delete(np.flatnonzero(complete), dropped)
        built = built if len(built) == 1 else build(rows)  # every part takes the same rows
        notes = (
            f"A transformation in the formula has no value in {len(dropped):,} rows (the "
            "log of a negative number, say), so they were left out.",
        )
        warn(notes[0])
    if any(each.recipe.state for each in built):
        at = np.arange(len(frame)) if rows is None else rows
        given = columns["weights"].iloc[at] if "weights" in columns else None
        counts = _observations(built[0].outcomes, given, weight_type, takes_counts)
        if counts.any() and (counts != 1).any():
            rows = rows if counts.all() else at[counts > 0]
            built = build(rows, counts[counts > 0])
    for code in dict.fromkeys(code for each in built for code in each.constant):
        if doubt := _constant(code, read.tidy(rows)):
            notes += (doubt,)
            warn(doubt)

    designs, outcomes = [each.design for each in built], built[0].outcomes
    n_rows, saved = designs[0].n_rows, snapshot(frame, read)
    source, *part_sources = (
        FormulaSource(
            n_given=len(frame),
            rows=rows,
            frame=saved,
            index=frame.index,
            columns=each.recipe.columns,
            constant=0 if each.recipe.columns[:1] == ("Intercept",) else None,
            offset=offset if isinstance(offset, str) else None,
            weights=weights if isinstance(weights, str) else None,
            formula=text,
            recipe=each.recipe,
            context=context,
            probe=take_probe(design, rows),
        )
        for text, each, design in zip(formulas, built, designs, strict=True)
    )
    used = {what: values if rows is None else values.iloc[rows] for what, values in columns.items()}
    weights = one_a_row(used.pop("weights"), n_rows, "weights") if "weights" in used else None
    offsets = one_a_row(used.pop("offsets"), n_rows, "offsets")[None] if "offsets" in used else None
    problem = Problem(
        family=kind,
        sample=Sample(
            np.zeros((1, n_rows), np.int8), designs[0], None, offsets, parts=(*designs[1:],)
        ),
        source=source,
        part_sources=tuple(part_sources),
        outcome=parsed[0].outcomes[0].expr,
        notes=notes,
    )
    if read.labels:
        amounts = [] if isinstance(kind, CategoricalFamily) else [problem.outcome]
        amounts += [name for name in (source.weights, source.offset) if name]
        check_amounts(read.tidy(rows), amounts, [factor.expr for factor in parsed[0].outcomes])
    if not isinstance(kind, CategoricalFamily):
        y = check_measured(outcomes[0], kind, problem.outcome)
        problem = replace(problem, sample=replace(problem.sample, y=np.array(y)[None]))
        problem = problem.weighted(weights, weight_type)
    elif len(outcomes) == 2 or (takes_counts and _is_share(outcomes[0])):
        if categories is not None or base is not None:
            raise OptionError(
                "categories and base do not apply to counts or proportions of successes. To "
                "model the failures, put them first, as in 'f + s ~ x', or write 'I(1 - p) ~ x'."
            )
        problem = with_counts(replace(problem, categories=(0, 1)), outcomes, weights, weight_type)
    else:
        problem = _with_categories(problem, create, outcomes[0], categories, base)
        problem = problem.weighted(weights, weight_type)
    if entry.arrange is None:
        return problem
    at = problem.source.positions
    return entry.arrange(problem, **{name: columns[name].iloc[at] for name in used})


def _settled(name: str, value: Any, frame: pd.DataFrame) -> Any:
    """A value from outside the data, as it stands now. Its rows can only be taken by position."""
    if isinstance(value, pd.Series | pd.DataFrame) and len(value) == len(frame):
        counted = pd.RangeIndex(len(frame))
        if not (value.index.equals(counted) and frame.index.equals(counted)):
            raise DataError(
                f"The formula reads {name!r}, which is not a column of the data, so their rows "
                "cannot be matched by label. Make it a column, and name that alone."
            )
    return copy(value) if isinstance(value, list | dict | set | np.ndarray | pd.Series) else value


def _observations(
    outcomes: Sequence[pd.Series], weights: Any, weight_type: str | None, takes_counts: bool
) -> Array:
    """How many observations each row stands for, by its trials and its frequency weight."""
    counts = np.ones(len(outcomes[0]))
    if len(outcomes) == 2:
        counts = np.abs([numeric(each, "successes and failures") for each in outcomes]).sum(axis=0)
    if weights is None:
        return counts
    weights = check_weights(weights, len(counts))
    trials = weight_type is None and takes_counts and _is_share(outcomes[0]) and is_whole(weights)
    return counts * weights if trials or weight_type == "frequency" else counts


def with_counts(
    problem: Problem, columns: Sequence[pd.Series], weights: Any, weight_type: str | None
) -> Problem:
    """Take successes and failures, or proportions whose weights are the trials."""
    if len(columns) == 1:
        return binary_rows(problem, numeric(columns[0], "proportions"), weights, weight_type)
    n_rows = problem.sample.n_rows
    successes, failures = (numeric(column, "successes and failures") for column in columns)
    if min(successes.min(), failures.min()) < 0:
        raise DataError("Counts of successes and failures cannot be negative. Check the columns.")
    trials = successes + failures
    shares = successes / np.where(trials > 0, trials, 1)
    if weights is not None:
        weights = check_weights(weights, n_rows)
        problem = problem.repeating(weights)
        trials, weight_type = trials * weights, weight_type_of(weights, weight_type)
    elif is_whole(trials):
        weight_type = weight_type or "frequency"
    return binary_rows(problem, shares, trials, weight_type)


def _with_categories(
    problem: Problem,
    create: Callable[[int, int], Any],
    values: pd.Series,
    given: Sequence[Any] | None,
    base: Any,
) -> Problem:
    kind = problem.family
    assert isinstance(kind, CategoricalFamily)
    codes, categories = code_categories(values, given, ordered=kind.ordered)
    labels = value_labels(values, values.name)
    if kind.ordered and given is None:
        check_scale(problem.outcome, categories, np.bincount(codes), labels)
    if _is_binary(kind) and len(categories) > 2:
        raise DataError(
            f"The outcome {problem.outcome!r} has {len(categories)} categories "
            f"({listing(categories)}), but a binary model takes two. Recode it, or choose the "
            "ordinal or the multinomial family."
        )
    if _is_binary(kind) and len(categories) == 2 and given is None and base is None:
        check_event(problem.outcome, categories)
    if base is not None and kind.ordered:
        raise OptionError("An ordinal model has no base. Give the order in categories instead.")
    at = 0 if base is None else category_code(base, categories, "base category", labels)
    if _is_binary(kind) and at == 1:
        codes, categories = 1 - codes, categories[::-1]
    return replace(
        problem,
        family=create(len(categories), at),
        sample=replace(problem.sample, y=codes[None]),
        categories=categories,
    )


def _check_sides(formulas: Sequence[str], parsed: Sequence[Parsed], takes_counts: bool) -> None:
    if len(parsed[0].outcomes) not in ((1, 2) if takes_counts else (1,)):
        raise DataError(
            f"The formula {formulas[0]!r} needs one outcome before the ~, as in 'y ~ x'."
        )
    for text, each in zip(formulas[1:], parsed[1:], strict=True):
        if each.outcomes:
            raise DataError(f"The formula {text!r} takes no outcome. Write it as '~ z'.")
        if (outcome := parsed[0].outcome_variables) and {*outcome} <= {*each.variables}:
            raise DataError(
                f"The formula {text!r} holds {listing(outcome)}, so the outcome would predict "
                "itself. List the predictors, as in '~ a + b'."
            )


def _constant(code: str, columns: Columns) -> str:
    """Name a transformation that does not vary, and the values that its variables do take."""
    seen = [
        f"{name} takes {listing(pd.unique(np.asarray(columns.values[name])), 6)}"
        for name in dict.fromkeys(mentions(code))
        if name in columns.values
    ]
    if not seen:
        return ""
    return (
        f"{code} is the same in every fitted row, so its effect cannot be estimated. In those "
        f"rows, {'; '.join(seen)}. Check the term against these values, or drop it."
    )


def _is_binary(family: Any) -> bool:
    """Whether a family takes exactly two categories."""
    return getattr(type(family), "n_categories", None) == 2


def _is_share(values: pd.Series) -> bool:
    if values.dtype.kind != "f":
        return False
    y = values.to_numpy()
    return bool(y.min() >= 0 and y.max() <= 1 and ((y > 0) & (y < 1)).any())


def _beside(frame: pd.DataFrame, given: Any, what: str) -> pd.Series:
    """A column given by name, or as one value for each row of the frame."""
    if isinstance(given, str):
        return frame[given]
    values = as_series(given, what)
    labelled = isinstance(given, pd.Series | pd.DataFrame)
    if labelled and given.index.is_unique and frame.index.isin(given.index).all():
        return values.loc[frame.index]
    if len(values) != len(frame):
        raise DataError(
            f"The {what} have {len(values):,} values, but the data have {len(frame):,} rows. "
            "Give one value a row, or a column name."
        )
    return values
