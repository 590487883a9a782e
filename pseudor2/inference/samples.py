"""Check that several models were fitted to the very same rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..core.model import Model
from ..errors import DataError, listing


def require_same_rows(models: Sequence[Model], names: Sequence[str] | None = None) -> None:
    """Raise a `DataError` that names the cause, unless rows, outcomes and weights all agree.

    The rows must come in the same order, so the models can be compared row by row.
    """
    names = names or [f"({i})" for i in range(1, len(models) + 1)]
    for model, name in zip(models[1:], names[1:], strict=True):
        pair = models[0], model
        cause = _rows(*pair, names[0], name) or _outcomes(*pair) or _weights(*pair)
        if cause:
            raise DataError(f"Models {names[0]} and {name} cannot be compared: {cause}.")


def _wording(a: Model, b: Model) -> tuple[str, str]:
    """How the models came by their rows, and how to give them the same."""
    if a.held_out or b.held_out:
        return "are judged on", "Pair every model with the same rows"
    return "were fitted to", "Fit every model to the same rows"


def _rows(a: Model, b: Model, name_a: str, name_b: str) -> str:
    labelled = a.source.index is not None and b.source.index is not None
    if labelled:
        rows_a, rows_b = a.source.labels, b.source.labels
    else:
        rows_a, rows_b = pd.Index(a.source.positions), pd.Index(b.source.positions)
    known = labelled or a.source.n_given == b.source.n_given
    if len(rows_a) == len(rows_b) and (not known or rows_a.equals(rows_b) or _relabelled(a, b)):
        return ""
    only_a, only_b = (x[~x.isin(y)].unique() for x, y in ((rows_a, rows_b), (rows_b, rows_a)))
    if known and len(rows_a) == len(rows_b) and not len(only_a) and not len(only_b):
        return "their rows come in a different order. Sort the data once, and give it to both"

    how, cure = _wording(a, b)
    sizes = f"{a.nobs:,.10g} and {b.nobs:,.10g} observations"
    gaps = {name_a: _missing(a, only_b), name_b: _missing(b, only_a)} if labelled else {}
    if any(gaps.values()):
        lost = (
            f"missing values of {listing(v)} left rows out of {k}" for k, v in gaps.items() if v
        )
        columns = list(dict.fromkeys(name for found in gaps.values() for name in found))
        return (
            f"they {how} different rows ({sizes}), because {', and '.join(lost)}. "
            f"{cure}, such as data.dropna(subset={columns})"
        )
    if known and (len(only_a) or len(only_b)):
        name, only = (name_a, only_a) if len(only_a) else (name_b, only_b)
        return (
            f"they {how} different rows ({sizes}); only {name} has the rows labelled "
            f"{listing(only, 3)}. {cure}"
        )
    return f"they {how} different rows ({sizes}). {cure}, grouped in the same way"


def _relabelled(a: Model, b: Model) -> bool:
    """Whether the rows hold the same data under other labels, as after ``reset_index``."""
    if a.source.frame is None or b.source.frame is None:
        return False
    shared = a.source.frame.columns.intersection(b.source.frame.columns)
    left = a.source.frame[shared].iloc[a.source.positions].reset_index(drop=True)
    right = b.source.frame[shared].iloc[b.source.positions].reset_index(drop=True)
    return len(shared) > 1 and left.equals(right)


def _missing(model: Model, absent: pd.Index) -> list[str]:
    """The model's variables that have no value in the rows with these labels."""
    frame = model.source.frame
    if frame is None:
        return []
    rows = frame.index.isin(absent)
    variables = [name for source in model.sources for name in source.variables]
    used = dict.fromkeys([model.outcome, *variables, model.source.offset, model.source.weights])
    return [name for name in used if name in frame.columns and frame[name][rows].isna().any()]  # type: ignore[misc]


def _outcomes(a: Model, b: Model) -> str:
    y_a, y_b = a.sample.y[0], b.sample.y[0]
    if a.categories and b.categories:  # the same split of the rows, whatever its labels
        pairs = np.bincount(y_a.astype(np.intp) * len(b.categories) + y_b)
        seen = {np.count_nonzero(np.bincount(y)) for y in (y_a, y_b)}
        same = seen == {np.count_nonzero(pairs)}
    else:
        same = np.allclose(_values(a), _values(b), rtol=1e-7, atol=0)
    if not same:
        named = "" if a.outcome == b.outcome else f" ({a.outcome!r} and {b.outcome!r})"
        _, cure = _wording(a, b)
        return f"their outcomes{named} have different values. {cure} and the same outcome"
    for name in a.sample.side.keys() | b.sample.side.keys():
        censors = not a.categories  # a categorical model's side data are predictors
        if censors and not _agree(a.sample.side.get(name), b.sample.side.get(name)):
            return f"they censor different rows. Give both the same {name} values"
    continuous = "discrete" not in (*a.family.kinds, *b.family.kinds)
    if continuous and (n := np.count_nonzero(a.family.at_limit(y_a) != b.family.at_limit(y_b))):
        return (
            f"only one of them censors {n:,} of the rows, so it has probabilities where the other "
            "has densities, and the outcome's unit would pick the winner. Give both the same "
            "limits, or set them side by side in pr.regression_table"
        )
    if not np.array_equal(a.sample.set_starts, b.sample.set_starts):
        return "their likelihoods are of different sets of rows. Give both the same groups"
    return ""


def _values(model: Model) -> np.ndarray:
    y = model.sample.y[0]
    if not model.categories:
        return y
    return pd.to_numeric(pd.Series(model.categories), errors="coerce").to_numpy(dtype=float)[y]


def _weights(a: Model, b: Model) -> str:
    if _agree(a.sample.weights, b.sample.weights):
        return ""
    kinds = [f"{model.weight_type or 'no'} weights" for model in (a, b)]
    how = "" if kinds[0] == kinds[1] else f" ({kinds[0]} against {kinds[1]})"
    return f"their rows have different weights{how}. Give both the same weights"


def _agree(a: np.ndarray | None, b: np.ndarray | None) -> bool:
    """Compare values that are 1 in every row where none are given."""
    return bool(np.allclose(1.0 if a is None else a, 1.0 if b is None else b, rtol=1e-7, atol=0))
