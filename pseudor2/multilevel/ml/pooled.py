"""The fit without group effects: where the climb starts, and which estimates are infinite."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.basis import Basis
from ...core.fits import Fits
from ...core.limits import uncertain_rows
from ...errors import ModelError, listing
from ...models.separation import Separation, separation, without_extremes
from ..hierarchy import Hierarchy
from ..layout import Limit

_EXTREME = 1000  # a linear predictor from which a single row spoils the columns' conditioning
_BAYES = "method='bayes' with the logit link, whose priors keep the estimates finite"


class Pooled(NamedTuple):
    """`params` are the user's, less the `limit`'s origin."""

    params: Array
    loglik: float
    limit: Limit | None = None
    separation: Separation | None = None


def fit_without_groups(hierarchy: Hierarchy) -> Pooled:
    """Rows that the fixed part predicts perfectly stay so under any group effects.

    The other rows then decide the coefficients that are finite.
    """
    problem, basis, family = hierarchy.problem, hierarchy.basis, hierarchy.problem.family
    fits = Fits.fit(family, basis.working(problem.sample))
    if hierarchy.linear or (fits.finite[0] and np.abs(fits.linear_predictor).max() < _EXTREME):
        return Pooled(basis.restore(fits.params)[0], float(fits.loglik[0]))
    basis, fits = without_extremes(problem, basis, fits)
    found, params = separation(problem, basis, fits), basis.restore(fits.params)[0]
    rows = np.flatnonzero(uncertain_rows(fits)[0])
    sample = problem.sample.rows(rows)
    if len(np.unique(sample.y)) == len(problem.categories):
        narrow = Basis.of(family, sample)
        inner = Fits.fit(family, narrow.working(sample))
        if inner.finite[0] or (found is None and inner.usable[0]):
            start = narrow.restore(inner.params)[0]
            origin = (
                np.zeros(len(params)) if found is None else 2 * (params - start) * found.infinite
            )
            limit = Limit(rows, narrow.blocks[0].kept, origin)
            return Pooled(start, float(fits.loglik[0]), limit, found)
    cause = "extreme values"
    if found is not None:
        names = listing(problem.labels[j].term for j in np.flatnonzero(found.infinite))
        cause = f"separation, which makes {names} infinite"
    raise ModelError(
        f"Maximum likelihood fails because of {cause}. Drop or merge terms, or use {_BAYES}."
    )
