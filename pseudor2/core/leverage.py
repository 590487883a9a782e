"""Small-sample corrections for a variance that is estimated from clusters.

A fit leans towards each cluster, so the clusters' scores understate their own variance, most of
all for predictors that are constant within clusters.
"""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from .arrays import Array, group_sums, triangle, weigh
from .design import Factor
from .fits import Fits
from .information import rows_times, sandwich

_SERIES = (1 / 2, 3 / 8, 5 / 16, 35 / 128, 63 / 256)  # of (1 - h)^(-1/2), cut so that h may be 1
_MOST_CELLS = 5e7
_DIRECTIONS = 25  # the degrees of freedom barely change with more
_UNBIASED: WeakKeyDictionary[Fits, Array] = WeakKeyDictionary()


class Clusters:
    """Each cluster's part in the information of a batch of fits, as an operator.

    Absorbed effects follow the parameters, which takes them out of the predictors. Of their own
    leverage, that of one factor is counted: the largest that is not nested in the clusters. A
    nested one has none that matters (Pustejovsky and Tipton 2018). For several factors,
    `unbiased_covariance` therefore uses their dummies where it can.
    """

    def __init__(self, fits: Fits) -> None:
        codes = fits.variance.units(fits.sample)
        assert codes is not None
        self.fits, self.chain = fits, fits.family.chain(fits.sample)
        self.groups = Factor(codes, int(codes.max()) + 1)
        terms = fits.family.terms(fits.sample, fits.linear_predictor, fits.ancillary)
        self.curvature, self.packed = terms.curvature, triangle(len(terms.scores))
        self.follow = fits.effect_slopes if fits.sample.absorbed else None

    def totals(self, values: Array, power: int = 1) -> Array:
        """Sum row scores (batch, q, rows) within clusters, by a power of the weights."""
        weights = self.fits.sample.weights
        weights = weights if weights is None or power == 1 else weights**power
        return self.fits.gradients(values).by_group(
            weights, self.groups.codes, self.groups.n_columns
        )

    def lean(self, values: Array) -> Array:
        """How much of its own cluster's row scores the fit takes from each row."""
        steps = rows_times(self.totals(values).mT, self.fits.inverse).mT
        if self._crossed is None:
            return self.response(steps)
        cells, information = self._crossed
        pull = cells.times(cells.project(weigh(values[:, 0], self.fits.sample.weights)))
        return self.response(steps, pull / information)

    @cached_property
    def _crossed(self) -> tuple[Factor, Array] | None:
        """An absorbed factor's cells with the clusters, and the information of each row's level."""
        for factor in sorted(self.fits.sample.absorbed, key=lambda own: -own.n_columns):
            pairs = factor.codes.astype(np.int64) * self.groups.n_columns + self.groups.codes
            seen, codes = np.unique(pairs, return_inverse=True)
            if (seen < factor.n_columns * self.groups.n_columns).sum() > factor.n_columns:
                curvature = np.broadcast_to(self.curvature[0], (self.fits.batch, len(codes)))
                own = factor.times(factor.project(weigh(curvature, self.fits.sample.weights)))
                return Factor(codes, len(seen)), np.where(own > 0, own, np.inf)
        return None

    def response(self, steps: Array, shift: Array | float = 0.0) -> Array:
        """How far each row's scores fall if its cluster takes its step (batch, k, clusters).

        `shift` is a further move of each row's absorbed effect.
        """
        chain, moves = self.chain, []
        for design, m, at in zip(chain.designs, chain.sizes, chain.places, strict=True):
            own = steps[:, at].reshape(len(steps), m, design.n_columns, self.groups.n_columns)
            moves += list(design.between(self.groups, own).swapaxes(0, 1))
        moves += list(self.groups.times(steps[:, chain.places[-1].stop :]).swapaxes(0, 1))
        if self.follow is not None:
            moves[0] = moves[0] + shift + (self.groups.times(steps) * self.follow).sum(axis=1)
        falls = [
            sum(self.curvature[at] * move for at, move in zip(row, moves, strict=True))
            for row in self.packed
        ]
        return np.stack(falls, axis=1)


def has_few_clusters(fits: Fits) -> bool:
    """Whether there are clusters, and few enough to matter."""
    df = fits.variance.df
    return df < 200 * fits.n_params and df * fits.n_params < _MOST_CELLS


def has_leverage(fits: Fits) -> bool:
    """Whether there are few clusters, and a curvature for each row."""
    return fits.sample.sets is None and has_few_clusters(fits)


def unbiased_covariance(fits: Fits) -> Array:
    """The estimates' covariance, with the clusters' leverage undone (Bell and McCaffrey 2002)."""
    if not has_leverage(fits):
        return fits.sampling_covariance
    if len(fits.sample.absorbed) > 1 and (whole := fits.with_dummies):
        start, p = int(fits.family.has_intercept), fits.sample.n_columns
        own = np.r_[start : start + p, whole.sample.n_columns : whole.params.shape[1]]
        return unbiased_covariance(whole)[:, own[:, None], own]
    if fits not in _UNBIASED:
        clusters, inverse = Clusters(fits), fits.inverse
        values = power = fits.family.row_scores(fits.sample, fits.linear_predictor, fits.ancillary)
        for coefficient in _SERIES:
            power = clusters.lean(power)
            values = values + coefficient * power
        spread = fits.variance.of_total(fits.gradients(values), fits.sample)
        # The usual factor G / (G - 1) stands for the intercept's leverage, which is now undone.
        covariance = sandwich(inverse, spread) * (1 - 1 / clusters.groups.n_columns)
        _UNBIASED[fits] = covariance + fits.variance.lone_part(fits, covariance)
    return _UNBIASED[fits]


def understated(fits: Fits, restrictions: Array) -> float:
    """By what factor leverage shrinks the sandwich of a single fit, in the tested directions."""
    if not has_leverage(fits) or not restrictions.size:
        return 1.0
    plain = fits.sandwich + fits.variance.lone_part(fits)
    model, seen, unbiased = (
        restrictions @ covariance @ restrictions.mT
        for covariance in (fits.covariance, plain, unbiased_covariance(fits))
    )
    metric = np.linalg.pinv(np.nan_to_num(model), hermitian=True)
    with np.errstate(all="ignore"):
        return max(1.0, float(np.vdot(metric, unbiased) / np.vdot(metric, seen)))


def effective_df(fits: Fits, tested: Array) -> Array:
    """The degrees of freedom (batch,) of the covariance of some combinations (batch, q, k).

    They are fewer than the clusters where some of those carry most of the information. This
    matches a Wishart distribution, as Pustejovsky and Tipton (2018) do.
    """
    if not has_leverage(fits) or not tested.size:
        return np.full(fits.batch, fits.variance.df)
    some = tested[..., :: -(1 + tested.shape[-2] // _DIRECTIONS), :]
    clusters, reach = Clusters(fits), some @ fits.covariance
    reach /= np.sqrt(np.maximum(np.vecdot(reach, some), 1e-300))[:, :, None]
    shape = (len(reach), reach.shape[2], clusters.groups.n_columns)
    power = 2 if fits.sample.sampling else 1
    columns = [
        reach @ clusters.totals(clusters.response(np.broadcast_to(r[:, :, None], shape)), power)
        for r in reach.swapaxes(0, 1)
    ]
    parts = np.nan_to_num(np.stack(columns, axis=1).transpose(0, 3, 1, 2))
    shares = np.linalg.pinv(parts.sum(axis=1), 1e-10, hermitian=True)[:, None] @ parts
    rank, df = np.einsum("bgii->b", shares), fits.variance.df
    if (strata := fits.variance.unit_strata) is None:
        noise = _noise(shares).sum(axis=1) * clusters.groups.n_columns / df
    else:  # centring ties the clusters of a stratum together, so that a pair acts as one
        n = np.bincount(strata)
        tie = (n > 1) / np.maximum(n - 1, 1) ** 2
        pooled = np.moveaxis(group_sums(np.moveaxis(shares, 1, -1), strata, len(n)), -1, 1)
        noise = _noise(shares) @ (1 - tie[strata]) + _noise(pooled) @ tie
    return np.clip(rank * (rank + 1) / np.maximum(noise, 1e-300), 1, df)


def _noise(shares: Array) -> Array:
    """The summed variances of the entries of zz', for normal z with these covariances."""
    return np.einsum("bgij,bgji->bg", shares, shares) + np.einsum("bgii->bg", shares) ** 2
