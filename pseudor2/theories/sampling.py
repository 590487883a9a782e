"""How sums over the rows vary from one sample to the next."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ..core.arrays import Array, Indices, group_sums
from ..core.chain import Scores
from ..core.coefficients import two_sided_p
from ..core.sample import Sample
from ..core.variance import Robust, Variance

SEED = 0  # the reference distributions are integrals, so the same models always get the same p
_RESOLVED = 0.002


@dataclass(frozen=True, eq=False)
class Units:
    """The independent units of a sample: its observations, or its clusters."""

    variance: Variance
    sample: Sample

    @cached_property
    def weights(self) -> Array:
        return self.sample.row_weights

    @cached_property
    def clusters(self) -> Indices | None:
        return self.variance.units(self.sample)

    @property
    def count(self) -> float:
        return float(self.sample.size[0] if self.clusters is None else self.clusters.max() + 1)

    @property
    def clustered(self) -> bool:
        """Whether some unit holds several rows."""
        return self.clusters is not None and self.count < self.sample.n_rows

    @property
    def df(self) -> float:
        return min(self.variance.df, self.count - 1)

    def df_of(self, values: Array) -> float:
        """The degrees of freedom of the variance of the sum of values (rows,).

        They are fewer than `df` where a few large clusters carry most of it. This is
        Satterthwaite's rule for rows that are equally correlated.
        """
        if not self.clustered:
            return self.df
        values = values - np.average(values, weights=self.weights)
        own = self.weights if self.sample.sampling else np.ones(len(values))
        sums, squares, sizes, rows = self.totals(
            np.array([values, own * values**2, np.ones(len(values)), own])
        )
        pairs = sizes**2 - rows
        between = max(np.sum(sums**2 - squares), 0) / pairs.sum()
        variances = rows * squares.sum() / rows.sum() + pairs * between + 1e-300
        shares = variances / variances.sum()
        return float(np.clip(1 / (shares @ shares) - 1, 1, self.df))

    def totals(self, values: Array) -> Array:
        """Each unit's part (k, units) of the weighted sums of values (k, rows)."""
        if self.clusters is not None:
            return group_sums(values * self.weights, self.clusters, round(self.count))
        return values * self.weights if self.sample.sampling else values

    def by_row(self, totals: Array) -> Array:
        """Give each row its unit's column."""
        return totals if self.clusters is None else totals[:, self.clusters]

    def covariance(self, values: Array) -> Array:
        """The covariance (k, k) of the weighted sums of values (k, rows)."""
        centred = values - (values @ self.weights / self.weights.sum())[:, None]
        variance = Robust() if self.variance.trusts_model else self.variance
        return variance.of_total(Scores(centred[None]), self.sample)[0]


def p_value(tail: float, z: float, df: float) -> float:
    """A two-sided p from a simulated tail, on so many degrees of freedom.

    Beyond the simulation's reach, the normal approximation `z` takes over.
    """
    if tail < _RESOLVED:
        z = max(abs(z), -special.ndtri(_RESOLVED))
    else:
        z = -special.ndtri(min(tail, 0.5))
    return float(two_sided_p(z, df))


def root(covariance: Array) -> Array:
    """A matrix R (k, rank) with RR' equal to a covariance (k, k), which may be singular."""
    scale = np.sqrt(np.abs(np.diag(covariance)))
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    kept = np.abs(values) > 1e-10
    return scale[:, None] * vectors[:, kept] * np.sqrt(np.abs(values[kept]))
