"""Choose a fitter for a sample, or one for each pattern of missing values."""

from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Indices
from ..core.sample import Sample
from ..core.variance import FEWEST_CLUSTERS
from .categorical import Categorical
from .fitter import Fitted, Fitter, Method, Status
from .least_squares import LeastSquares
from .sweep import Sweep


def fitter_for(method: Method, sample: Sample, sweep: Sweep) -> Fitter:
    kind = LeastSquares if method.family.least_squares else Categorical
    return kind(method, sample, sweep)


@dataclass(frozen=True, eq=False)
class OwnRows:
    """Fits each specification on the rows that are complete for its own terms."""

    method: Method
    sample: Sample
    n_core: int

    def fit(self, columns: Indices) -> Fitted:
        gaps = np.isnan(self.sample.design.numbers[0, self.n_core :])
        kinds = np.unique(
            [row.tobytes() for row in np.packbits(gaps, axis=1)], return_inverse=True
        )[1]
        patterns = np.sort(np.where(gaps.any(axis=1), kinds, -1)[columns], axis=0)
        group = np.unique(patterns, axis=1, return_inverse=True)[1].ravel()
        order = np.argsort(group, kind="stable")
        fitted = Fitted.blank(self.n_core + len(columns), len(group), Status.FAILED)
        for some in np.split(order, np.flatnonzero(np.diff(group[order])) + 1):
            rows = np.flatnonzero(~gaps[columns[:, some[0]]].any(axis=0))
            fitted.put(some, self._fit_on(rows, columns[:, some]))
        return fitted

    def _fit_on(self, rows: Indices, columns: Indices) -> Fitted:
        family, n_core, (q, batch) = self.method.family, self.n_core, columns.shape
        used, place = np.unique(columns.ravel(), return_inverse=True)
        design = self.sample.design.keep(np.append(np.arange(n_core), n_core + used))
        sample, units = replace(self.sample, design=design), self.method.variance.units(self.sample)
        sample = sample.rows(rows)
        if (
            len(rows) <= n_core + q + 1
            or len(np.unique(sample.y)) < getattr(family, "n_categories", 2)
            or (units is not None and len(np.unique(units[rows])) < FEWEST_CLUSTERS)
        ):
            return Fitted.blank(n_core + q, batch, Status.FAILED)
        if sample.sampling and sample.weights is not None:
            sample = replace(sample, weights=sample.weights / sample.weights.mean())
        sweep = Sweep.of(sample, n_core)
        if len(sweep.aliased):
            return Fitted.blank(n_core + q, batch, Status.COLLINEAR)
        method = replace(self.method, variance=self.method.variance.rows(rows))
        return fitter_for(method, sample, sweep).fit(place.reshape(q, batch))
