"""The rows' dependence, and pooling over imputations."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.model import Model
from ..core.variance import INDEPENDENT, Clustered, Reported, Scaled, TwoWay, Variance
from ..inference import rubin
from ..inference.bootstrap import with_dependence
from ..multilevel.model import MultilevelModel

FOREIGN_ERRORS = (
    "the model's errors are of a kind that only its own library gives, and they do not say how "
    "the predictors vary. Fit it with classical, robust or clustered errors"
)


class Estimated(NamedTuple):
    """Quantities with their sampling variances and degrees of freedom, which broadcast."""

    estimate: Array
    variance: Array
    df: Array


def over_copies(model: Model, compute: Callable[[Model], Estimated]) -> Estimated:
    """Compute on a model, or on each of its imputations and join them by Rubin's rules."""
    if not model.copies:
        return compute(model)
    estimates, variances, df = zip(*map(compute, model.copies), strict=True)
    complete = np.where(np.isinf(df[0]), np.min(rubin.complete_df(model.copies[0])), df[0])
    pooled = rubin.combine(np.array(estimates), np.array(variances), complete)
    return Estimated(pooled.estimate, pooled.variance, pooled.df)


def parameter_df(model: Model) -> Array:
    """The degrees of freedom of each of the `estimates`."""
    size = len(model.labels)
    return np.full(size, model.df, float) if np.ndim(model.df) == 0 else np.asarray(model.df)[:size]


def predictors_variance(model: Model) -> Variance:
    """How the predictors vary from sample to sample. Groups and sets are drawn whole."""
    if isinstance(model, MultilevelModel) and model.hierarchy.groupings:
        groupings = sorted(model.hierarchy.distinct, key=lambda grouping: grouping.n_groups)
        ways = [Clustered(grouping.codes) for grouping in groupings[:2]]
        return ways[0] if len(ways) == 1 else TwoWay.of(*ways)
    return INDEPENDENT if isinstance(model.variance, Scaled) else model.variance


def has_foreign_errors(model: Model) -> bool:
    """Whether the rows may depend on each other in a way that we cannot follow, as with HAC."""
    return isinstance(with_dependence(model).variance, Reported)
