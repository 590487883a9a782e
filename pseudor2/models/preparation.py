"""From a formula and a data frame to a problem."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..core.frames import as_frame, category_code, numeric, value_labels
from ..core.sample import Sample
from ..errors import DataError, OptionError, check_choice, listing, warn
from ..families import CATEGORICAL, FAMILIES, get_family
from .columns import Columns, snapshot
from .formula import build_design
from .outcomes import as_series, check_measured, check_scale, code_categories
from .parsing import caller_context, parse
from .problem import Problem, binary_rows, check_weights, one_a_row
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
    event: Any = None,
    context: Mapping[str, Any] | None = None,
    also: Collection[str] = (),
) -> Problem:
    """Code the outcome and build the design on the complete rows. See `fit` for the options.

    Rows that miss one of the columns named in `also` are left out as well, which lets several
    formulas share one sample.
    """
    family = check_choice("family", "binary" if family == "binomial" else family, FAMILIES)
    frame = as_frame(data)
    parsed = parse(formula, frame.columns)
    if len(parsed.outcomes) not in ((1, 2) if family == "binary" else (1,)):
        raise DataError(f"The formula {formula!r} needs one outcome before the ~, as in 'y ~ x'.")
    if event is not None and family != "weibull":
        raise OptionError(
            "event marks the uncensored rows of family='weibull'. To choose the "
            "event of a binary outcome, use categories=[failure, event]."
        )
    if family not in CATEGORICAL and (categories is not None or base is not None):
        raise OptionError(f"categories and base do not apply to the {family} family.")
    variables = parsed.outcome_variables + parsed.variables
    context = caller_context(parsed.names.difference(variables), context)
    beside = {"weights": weights, "offsets": offset, "event flags": event}
    named = [value for value in beside.values() if isinstance(value, str)]
    read = Columns.read(frame, [*variables, *named, *also])
    complete = read.complete()
    columns = {what: _beside(frame, given, what) for what, given in beside.items()}
    for values in columns.values():
        if values is not None:
            complete &= values.notna().to_numpy()

    rows = None if complete.all() else np.flatnonzero(complete)
    intercept = family != "ordinal"
    built = build_design(parsed, read.tidy(rows), context, intercept=intercept, outcomes=True)
    design, terms, outcomes = built.design, built.recipe.columns, built.outcomes
    n_rows = design.n_rows
    notes: tuple[str, ...] = ()
    if len(built.dropped):
        rows = np.delete(np.flatnonzero(complete), built.dropped)
        notes = (
            f"A transformation in the formula has no value in {len(built.dropped):,} rows (the "
            "log of a negative number, say), so they were left out.",
        )
        warn(notes[0])

    used = {
        what: None if v is None else one_a_row(v if rows is None else v.iloc[rows], n_rows, what)
        for what, v in columns.items()
    }
    weights, offsets, ended = used.values()
    if ended is not None and not (np.isin(ended, (0, 1)).all() and ended.any()):
        raise DataError(
            "event must be 1 where the ending was seen and 0 where it was censored, "
            "with at least one ending."
        )
    source = FormulaSource(
        n_given=len(frame),
        rows=rows,
        frame=snapshot(frame, read),
        index=frame.index,
        columns=terms,
        constant=0 if terms[:1] == ("Intercept",) else None,
        offset=offset if isinstance(offset, str) else None,
        formula=formula,
        spec=built.recipe,
        context=context,
        probe=take_probe(design, rows),
    )
    sample = Sample(
        np.zeros((1, n_rows), dtype=np.int8),
        design.dense(),
        offset=None if offsets is None else offsets[None],
        event=None if ended is None else ended[None],
    )
    problem = Problem(
        family=get_family(family, link),
        sample=sample,
        source=source,
        outcome=parsed.outcomes[0].expr,
        terms=terms,
        notes=notes,
    )
    if family not in CATEGORICAL:
        y = check_measured(outcomes[0], family, problem.outcome)
        problem = replace(problem, sample=replace(sample, y=np.array(y)[None]))
        return problem.weighted(weights, weight_type)
    if len(outcomes) == 2 or (family == "binary" and _is_share(outcomes[0])):
        if categories is not None or base is not None:
            raise OptionError(
                "categories and base do not apply to counts or proportions of successes. To "
                "model the failures, put them first, as in 'f + s ~ x', or write 'I(1 - p) ~ x'."
            )
        return with_counts(replace(problem, categories=(0, 1)), outcomes, weights, weight_type)
    return _with_categories(problem, outcomes[0], categories, base).weighted(weights, weight_type)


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
    trials = trials if weights is None else trials * check_weights(weights, n_rows)
    return binary_rows(problem, shares, trials, weight_type)


def _with_categories(
    problem: Problem, values: pd.Series, given: Sequence[Any] | None, base: Any
) -> Problem:
    name, link = problem.family.name, problem.family.link_name
    codes, categories = code_categories(values, given, ordered=name == "ordinal")
    labels = value_labels(values, values.name)
    if name == "ordinal" and given is None:
        check_scale(problem.outcome, categories, np.bincount(codes), labels)
    if name == "binary" and len(categories) > 2:
        raise DataError(
            f"The outcome {problem.outcome!r} has {len(categories)} categories "
            f"({listing(categories)}), but a binary model takes two. Recode it, or choose the "
            "ordinal or the multinomial family."
        )
    if base is not None and name == "ordinal":
        raise OptionError("An ordinal model has no base. Give the order in categories instead.")
    at = 0 if base is None else category_code(base, categories, "base category", labels)
    if name == "binary" and at == 1:
        codes, categories = 1 - codes, categories[::-1]
    return replace(
        problem,
        family=get_family(name, link, len(categories), at),
        sample=replace(problem.sample, y=codes[None]),
        categories=categories,
    )


def _is_share(values: pd.Series) -> bool:
    if values.dtype.kind != "f":
        return False
    y = values.to_numpy()
    return bool(y.min() >= 0 and y.max() <= 1 and ((y > 0) & (y < 1)).any())


def _beside(frame: pd.DataFrame, given: Any, what: str) -> pd.Series | None:
    """A column given by name, or as one value for each row of the frame."""
    if given is None or isinstance(given, str):
        return None if given is None else frame[given]
    values = as_series(given, what)
    if (
        isinstance(given, pd.Series)
        and given.index.is_unique
        and frame.index.isin(given.index).all()
    ):
        return values.loc[frame.index]
    if len(values) != len(frame):
        raise DataError(
            f"The {what} have {len(values):,} values, but the data have {len(frame):,} rows. "
            "Give one value a row, or a column name."
        )
    return values
