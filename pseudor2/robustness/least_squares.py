"""Least squares from the swept triangle. Classical errors never look at a row again."""

import numpy as np

from ..core.arrays import Array, Indices
from ..core.chain import Scores
from ..core.fits import Fits, Known
from .fitter import Fitted, Fitter, Status
from .sweep import Factors

_EXACT = 1e-24  # the share of the outcome's variance that rounding alone may leave


class LeastSquares(Fitter):
    def fit(self, columns: Indices) -> Fitted:
        sweep, factors = self.sweep, self.sweep.factor(columns)
        q, n_core = len(columns), len(sweep.core)
        with np.errstate(all="ignore"):  # collinear specifications hold inf or NaN
            outcome = factors.triangle[:, q] * sweep.lengths[-1]
            effects, error = outcome[:q], outcome[q] ** 2
            coef = np.einsum("ijb,jb->ib", factors.loadings, effects)
            coef[:n_core] += (sweep.core @ sweep.along[:, -1])[:, None]
            variance = factors.precision * (error / (self.nobs - self.n_shared - q))
            status = np.where(error > _EXACT * sweep.variances[-1], Status.OK, Status.SEPARATED)
            status = np.where(factors.collinear, Status.COLLINEAR, status).astype(np.int8)
            loglik = self._loglik(error)
        df = np.full(len(error), self.variance.df, dtype=float)
        fitted = Fitted(status, loglik, np.zeros(len(error)), df, coef, variance, factors.vif)
        if self.method.needs_rows:
            self._visit_rows(fitted, factors, effects, error)
        if not self.method.weighting.needs_rows:
            shape = (len(error), self.family.n_params(self.n_shared + q))
            params = np.broadcast_to(np.nan, shape)
            fits = Fits(self.family, self.sample, params, known=self._known(loglik))
            fitted.log_weight[:] = self.method.weighting.log_weights(fits, status == Status.OK)
        if len(unsound := np.flatnonzero(status != Status.OK)):
            for values in (fitted.loglik, fitted.coef, fitted.variance, fitted.vif):
                values[..., unsound] = np.nan
        return fitted

    def _visit_rows(self, fitted: Fitted, factors: Factors, effects: Array, error: Array) -> None:
        """Fill in what needs the residuals: sandwich variances, and weights from predictions."""
        method, n = self.method, self.nobs
        shared = np.append(self.sweep.centres[-1], self.sweep.along[:, -1])
        for some, sample in self.batches(factors, np.flatnonzero(fitted.status == Status.OK)):
            beta = np.column_stack([np.tile(shared, (len(some), 1)), effects[:, some].T])
            if not self.variance.trusts_model:
                scores = sample.design.numbers * (sample.y - sample.design.times(beta[:, None]))
                restoring = self.restoring(factors, some)[:, :, :-1]
                meat = self.variance.of_total(Scores(scores), sample)
                total = np.vecdot(restoring @ meat, restoring).T
                fitted.variance[:, some] = total * (n - 1) / (n - beta.shape[1]) / n**2
            if method.weighting.needs_rows:
                params = np.column_stack([beta, 0.5 * np.log(error[some])])
                fits = Fits(self.family, sample, params, known=self._known(fitted.loglik[some]))
                fitted.log_weight[some] = method.weighting.log_weights(
                    fits, np.ones(len(some), bool)
                )

    def _known(self, loglik: Array) -> Known:
        null = self._loglik(self.sweep.variances[-1:])
        return Known(loglik=loglik, loglik_null=null, nobs=np.full(1, self.nobs))

    def _loglik(self, error: Array) -> Array:
        return -0.5 * self.nobs * (np.log(error) + np.log(2 * np.pi) + 1)
