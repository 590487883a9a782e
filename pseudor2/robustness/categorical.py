"""Binary and ordinal specifications: the core's solver, started next to each maximum."""

from dataclasses import replace

import numpy as np

from ..core.arrays import Array, Indices, combine, gram, project, weigh
from ..core.fits import Fits
from ..core.sample import Sample
from ..core.solver import Solution, evaluate, invert, solve
from .fitter import Fitted, Fitter, Method, Status
from .sweep import Factors, Sweep

_TOL = 1e-10  # leaves the standard errors about six digits, and the coefficients ten


class Categorical(Fitter):
    """Fits the core, and the core with each single column, to learn where the others will end.

    A specification starts one Newton step from the core's maximum, plus what such a step misses
    for each of its columns alone. That is typically within 0.1 standard errors of its maximum.
    """

    def __init__(
        self, method: Method, sample: Sample, sweep: Sweep, clusters: Indices | None
    ) -> None:
        super().__init__(method, sample, sweep, clusters)
        family, shared = self.family, self.n_shared
        n_pool = self.sample.n_columns - shared
        core = replace(self.sample, X=self.sample.X[:, :shared])
        anchor, null = solve(family, core), Fits(family, core, None)
        self.known = {name: getattr(null, name) for name in ("nobs", "counts", "loglik_null")}
        self.core_status = Status(_status(anchor)[0])
        self.anchor = np.insert(anchor.params[0], shared, np.zeros(n_pool))
        _, self.gradient, self.information = (
            part[0] for part in evaluate(family, self.sample, self.anchor[None])
        )
        self.misses = np.zeros((n_pool, anchor.params.shape[1] + 1))
        self.separates = np.full(n_pool, self.core_status == Status.SEPARATED)
        factors = sweep.factor(np.arange(n_pool)[None])
        members = np.flatnonzero(~factors.collinear & ~self.separates)
        starts = self._starts(factors, members)
        for some, working in self.batches(factors, members):
            solution = self._solve(working, starts[some])
            miss = np.where(solution.ok[:, None], solution.params - starts[some], 0)
            miss[:, shared] *= factors.inverse[0, 0, some]
            self.misses[some], self.separates[some] = miss, _status(solution) == Status.SEPARATED

    def fit(self, columns: Indices) -> Fitted:
        factors = self.sweep.factor(columns)
        fitted = Fitted.blank(len(factors.vif), columns.shape[1], Status.SEPARATED)
        fitted.status[factors.collinear] = Status.COLLINEAR
        members = np.flatnonzero(~factors.collinear & ~self.separates[columns].any(axis=0))
        starts = self._starts(factors, members)
        for some, sample in self.batches(factors, members):
            solution = self._solve(sample, starts[some])
            fitted.status[some] = status = _status(solution)
            ok = np.flatnonzero(status == Status.OK)
            if len(ok):
                sample = sample if len(ok) == len(some) else sample.select(ok)
                known = {"loglik": solution.value[ok], "covariance": solution.covariance[ok]}
                fits = Fits(self.family, sample, solution.params[ok], **self.known, **known)
                fits.sampling = self.method.sampling
                fitted.put(some[ok], self._report(fits, factors, some[ok]))
        return fitted

    def _report(self, fits: Fits, factors: Factors, some: Indices) -> Fitted:
        restoring = self.restoring(factors, some)
        bread = restoring @ fits.covariance
        if self.method.cov_type == "classical":
            variance = np.vecdot(bread, restoring).T
        else:
            variance = self.sandwich(bread @ self.family.scores(fits.sample, fits.params))
        return Fitted(
            np.full(len(some), Status.OK),
            fits.loglik,
            self.method.weighting.log_weights(fits, np.ones(len(some), dtype=bool)),
            np.vecdot(restoring, fits.params[:, None]).T,
            variance,
            factors.vif[:, some],
        )

    def _starts(self, factors: Factors, members: Indices) -> Array:
        """Working parameters (batch, k) to start from; zeros except for `members`."""
        shared, columns = self.n_shared, factors.columns[:, members].T
        own = slice(shared, shared + columns.shape[1])
        common = np.delete(np.arange(len(self.anchor)), np.arange(len(self.misses)) + shared)
        is_own = np.insert(np.zeros(len(common), dtype=bool), shared, [True] * columns.shape[1])
        places = np.empty((len(members), len(is_own)), dtype=np.intp)
        places[:, ~is_own], places[:, own] = common, shared + columns
        inverse = invert(self.information[places[:, :, None], places[:, None, :]])[0]
        start = self.anchor[places] + np.vecdot(inverse, self.gradient[places][:, None])
        misses = self.misses[columns]
        start[:, own] += misses[:, :, shared]
        start[:, ~is_own] += np.delete(misses.sum(axis=1), shared, axis=1)
        start[:, own] = np.einsum("ijb,bj->bi", factors.triangle[:-1, :-1, members], start[:, own])
        starts = np.zeros((factors.columns.shape[1], len(is_own)))
        starts[members] = start
        return starts

    def _solve(self, sample: Sample, start: Array) -> Solution:
        """Climb from the warm starts. A fit is given up only after a cold start fails too."""
        if self.family.name == "binary" and self.family.link_name == "logit":
            start = _approach(sample, start)
        solution = solve(self.family, sample, start, tol=_TOL, max_iter=12)
        again = np.flatnonzero(~solution.ok)
        if len(again):
            afresh = solve(self.family, sample.select(again), tol=_TOL)
            for name, values in vars(afresh).items():
                getattr(solution, name)[again] = values
        return solution


def _status(solution: Solution) -> np.ndarray:
    separated = solution.unbounded | (solution.value > -1e-6)
    return np.where(separated, Status.SEPARATED, np.where(solution.ok, Status.OK, Status.FAILED))


def _approach(sample: Sample, start: Array) -> Array:
    """Move logits' starts on in single precision, so that the solver mostly needs one pass.

    Four steps that share one information matrix cost about as much as one of the solver's.
    """
    X, y, here = sample.X.astype(np.float32), sample.y.astype(np.float32), start
    weights = None if sample.weights is None else sample.weights.astype(np.float32)
    gains = []
    with np.errstate(all="ignore"):
        for _ in range(4):
            p = combine(-here[:, None].astype(np.float32), X)
            np.exp(p, out=p)
            p += 1
            np.divide(1, p, out=p)
            if not gains:
                covariance = invert(gram(X, weigh(p - p * p, weights))[:, 0].astype(float))[0]
            gradient = project(weigh(np.subtract(y, p, out=p), weights), X)
            step = np.vecdot(covariance, gradient)
            here = here + step
            gains.append(np.vecdot(step, gradient[:, 0]))
        return np.where((gains[-1] < 0.1 * gains[0])[:, None], here, start)
