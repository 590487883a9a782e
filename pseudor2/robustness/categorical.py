"""Binary and ordinal specifications: the core's solver, started next to each maximum."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import CACHE_FLOATS, Array, Indices
from ..core.basis import Basis
from ..core.design import Design
from ..core.fits import Fits, Known
from ..core.limits import find_limit
from ..core.sample import Sample
from ..core.solver import Solution, solve
from ..inference.subsets import Subsets
from ..models.separation import without_extremes
from .fitter import Fitted, Fitter, Method, Status
from .sweep import Factors, Sweep

_TOL = 1e-10  # leaves the standard errors about six digits, and the coefficients ten
_TAME = 1e3  # `Subsets` skips the orthonormal columns, so it takes only these


class Maxima:
    """Where a batch of specifications ended, in working parameters."""

    def __init__(self, start: Array, status: np.ndarray) -> None:
        self.params, self.status = start, status
        self.loglik = np.full(len(start), np.nan)
        self.covariance = np.zeros((*start.shape, start.shape[1]))

    def put(self, some: Indices, solution: Solution) -> None:
        """Note each fit's status, and the estimates of the sound ones."""
        separated = solution.unbounded | (solution.value > -1e-6)
        ok = solution.ok & ~separated
        self.status[some] = np.where(
            ok, Status.OK, np.where(separated, Status.SEPARATED, Status.FAILED)
        )
        self.params[some[ok]], self.loglik[some[ok]] = solution.params[ok], solution.value[ok]
        self.covariance[some[ok]] = solution.covariance[ok]


class Categorical(Fitter):
    """Fits the core, and the core with each single column, to learn where the others will end.

    A specification starts one Newton step from the core's maximum, plus what such a step misses
    for each of its columns alone. That is typically within 0.1 standard errors of its maximum.
    """

    def __init__(self, method: Method, sample: Sample, sweep: Sweep) -> None:
        super().__init__(method, sample, sweep)
        family, shared, self.given = self.family, self.n_shared, sample
        n_pool = self.sample.n_columns - shared
        core = replace(self.sample, design=self.sample.design.keep(range(shared)))
        anchor, null = solve(family, core), Fits(family, core)
        self.known = Known(nobs=null.nobs, counts=null.counts, loglik_null=null.loglik_null)
        self.core_is_perfect = bool(anchor.value[0] > -1e-6)
        params = np.insert(anchor.params[0], shared, np.zeros(n_pool))
        self.subsets = Subsets(family, self.sample, params)
        # A dozen fits repay the shared products even outside the cache, while memory allows.
        fitting = CACHE_FLOATS / sample.n_rows
        self.batch = int(max(fitting, min(12, 32 * fitting), 1))
        self.misses = np.zeros((n_pool, anchor.params.shape[1] + 1))
        self.separates = np.full(n_pool, anchor.unbounded[0] or self.core_is_perfect)
        singles = sweep.factor(np.arange(n_pool)[None])
        start, maxima = self._start(singles.columns), self._maximize(singles)
        ok = maxima.status == Status.OK
        maxima.params[ok, shared] *= singles.inverse[0, 0, ok]
        self.misses[ok] = maxima.params[ok] - start[ok]
        self.separates |= maxima.status == Status.SEPARATED

    def fit(self, columns: Indices) -> Fitted:
        factors = self.sweep.factor(columns)
        maxima = self._maximize(factors)
        fitted = Fitted.blank(len(factors.vif), columns.shape[1], Status.FAILED)
        fitted.status[:] = maxima.status
        sound = np.flatnonzero(maxima.status == Status.OK)
        batches: Iterable[tuple[Indices, Sample]] = [(sound, self.sample)] if len(sound) else []
        if self.method.revisits_rows:
            batches = self.batches(factors, sound)
        for some, sample in batches:
            known = self.known | Known(loglik=maxima.loglik[some], inverse=maxima.covariance[some])
            fits = Fits(
                self.family, sample, maxima.params[some], variance=self.variance, known=known
            )
            fitted.put(some, self._report(fits, factors, some))
        for member in np.flatnonzero(maxima.status == Status.SEPARATED).tolist():
            self._fit_limit(fitted, factors, member)
        return fitted

    def _fit_limit(self, fitted: Fitted, factors: Factors, member: int) -> None:
        """Fit a separated specification as `fit` does, and keep the estimates that stay finite."""
        family, method = self.family, self.method
        columns = np.append(
            np.arange(n_core := len(self.sweep.core)), n_core + factors.columns[:, member]
        )
        X = self.given.design.numbers[:, columns]
        X = np.concatenate([np.ones((1, self.n_constant, X.shape[2])), X], axis=1)
        given: Any = Fits(family, replace(self.given, design=Design(X)))
        basis = Basis.of(family, given.sample)
        fits = Fits.fit(family, basis.working(given.sample), variance=method.variance)
        basis, fits = without_extremes(given, basis, fits)
        if not fits.usable[0] or fits.loglik[0] > -1e-6 or basis.aliased.any():
            return
        limit, slopes = find_limit(fits, basis), slice(self.n_constant, X.shape[1])
        if not limit.infinite.any():  # an extreme value had made it look so
            fitted.status[member] = Status.OK
        elif method.weighting.needs_finite:
            return
        fits = fits.knowing(inverse=limit.inverse)
        coef = basis.restore(fits.params)[0]
        variance = np.diag(basis.restore_covariance(fits.sampling_covariance[0]))
        for into, values in ((fitted.coef, coef), (fitted.variance, variance)):
            into[:, member] = np.where(limit.infinite, np.nan, values)[slopes]
        fitted.vif[:, member] = np.where(limit.infinite[slopes], np.nan, factors.vif[:, member])
        fitted.loglik[member], fitted.df[member] = fits.loglik[0], self.variance.df
        fitted.log_weight[member] = method.weighting.log_weights(fits, np.ones(1, dtype=bool))[0]

    def _maximize(self, factors: Factors) -> Maxima:
        """Try the short cut, then warm starts. A fit has failed only if a cold start fails too."""
        shared, q = self.n_shared, len(factors.columns)
        status = np.where(factors.collinear, Status.COLLINEAR, Status.SEPARATED)
        members = np.flatnonzero(~factors.collinear & ~self.separates[factors.columns].any(axis=0))
        start = self._start(factors.columns)
        turn = np.tile(np.eye(start.shape[1]), (len(start), 1, 1))  # to working parameters
        own = slice(shared, shared + q)
        turn[members, own, own] = factors.triangle[:q, :q, members].transpose(2, 0, 1)
        maxima = Maxima(np.vecdot(turn, start[:, None]), status)

        tame = members[np.abs(factors.inverse[..., members]).max(axis=(0, 1)) < _TAME]
        places = self._places(factors.columns)
        for first in range(0, len(tame), self.batch):
            some = tame[first : first + self.batch]
            found, to = self.subsets.solve(places[some], start[some], _TOL), turn[some]
            with np.errstate(all="ignore"):
                params, inverse = (
                    np.vecdot(to, found.params[:, None]),
                    to @ found.covariance @ to.mT,
                )
            maxima.put(some, replace(found, params=params, inverse=inverse))
        for warm in (True, False):
            for some, sample in self.batches(factors, members[status[members] != Status.OK]):
                begin, most = (maxima.params[some], 10) if warm else (None, 100)
                maxima.put(some, solve(self.family, sample, begin, tol=_TOL, max_iter=most))
        return maxima

    def _places(self, columns: Indices) -> Indices:
        """Where each specification's parameters stand among those of all columns: (batch, k)."""
        first_ancillary = self.n_shared + len(self.misses)
        lead, ancillary = np.arange(self.n_shared), np.arange(first_ancillary, self.subsets.size)
        batch = (columns.shape[1], 1)
        return np.hstack(
            [np.tile(lead, batch), self.n_shared + columns.T, np.tile(ancillary, batch)]
        )

    def _start(self, columns: Indices) -> Array:
        """Parameters (batch, k) to start from, for the swept columns as they are."""
        shared, places = self.n_shared, self._places(columns)
        misses = self.misses[columns.T]
        summed = misses.sum(axis=1)
        missed = np.hstack([summed[:, :shared], misses[:, :, shared], summed[:, shared + 1 :]])
        return self.subsets.start(places) + missed

    def _report(self, fits: Fits, factors: Factors, some: Indices) -> Fitted:
        restoring = self.restoring(factors, some)
        return Fitted(
            np.full(len(some), Status.OK),
            fits.loglik,
            self.method.weighting.log_weights(fits, np.ones(len(some), dtype=bool)),
            np.full(len(some), self.variance.df, dtype=float),
            np.vecdot(restoring, fits.params[:, None]).T,
            np.vecdot(restoring @ fits.sampling_covariance, restoring).T,
            factors.vif[:, some],
        )
