"""A short cut for well-behaved logits, whose designs differ in only a column or two.

Neighbouring specifications share their leading columns, so one matrix product serves a whole
batch and no design is ever copied out. Single precision brings each start next to its maximum,
and the core's solver then mostly needs one pass in double precision.
"""

from dataclasses import replace

import numpy as np

from ..core.arrays import CACHE_FLOATS, Array, Indices, bordered, gram, total_log, weigh
from ..core.sample import Sample
from ..core.solver import Solution, invert, maximize
from ..families import Derivatives
from ..families.binary import logit_terms

_SETTLED = 1e-3  # the most that the last step may move any row's log-odds


class Logits:
    """Logits of one binary sample on any of its columns."""

    def __init__(self, sample: Sample) -> None:
        self.X = sample.X[0] * (1.0 - 2 * sample.y)  # so that exp(b X) is the odds against a row
        self.weights = sample.weights
        self.reach = np.abs(self.X).max(axis=1)
        # A dozen fits repay the shared products even outside the cache, while memory allows.
        fitting = CACHE_FLOATS / sample.n_rows
        self.batch = int(max(fitting, min(12, 32 * fitting), 1))
        self.single = self.X.astype(np.float32)

    def solve(self, columns: Indices, start: Array, tol: float) -> Solution:
        """Fit the logits on these `columns` (batch, k). A doubtful one is left unconverged."""
        with np.errstate(all="ignore"):
            start = _Batch(self.single, columns, self.weights).approach(start)
            solution = maximize(
                lambda params, fits: _Batch(self.X, columns[fits], self.weights).evaluate(params),
                start,
                tol=tol,
                max_iter=5,
            )
            settled = np.vecdot(np.abs(solution.step), self.reach[columns]) < _SETTLED
        return replace(solution, converged=solution.converged & settled)


class _Batch:
    """Designs as the `shared` leading columns (s, rows) and each fit's `own` (batch, r, rows)."""

    def __init__(self, X: Array, columns: Indices, weights: Array | None) -> None:
        self.split = int((columns == columns[0]).all(axis=0).cumprod().sum())
        self.shared, self.own = X[columns[0, : self.split]], X[columns[:, self.split :]]
        self.weights = None if weights is None else weights.astype(X.dtype, copy=False)

    def evaluate(self, params: Array) -> Derivatives:
        hit, miss, curvature = logit_terms(self._against(params))
        value = total_log(hit, self.weights) if hit.min() > 1e-30 else self._total(np.log(hit))
        return Derivatives(value, -self._project(miss), self._information(curvature))

    def approach(self, start: Array) -> Array:
        """Take four Newton steps with the first one's information, if they are converging."""
        here, gains = start, list[Array]()
        for _ in range(4):
            _, miss, curvature = logit_terms(self._against(here))
            if not gains:
                covariance = invert(self._information(curvature).astype(float))[0]
            gradient = -self._project(miss)
            step = np.vecdot(covariance, gradient[:, None])
            here = here + step
            gains.append(np.vecdot(step, gradient))
        return np.where((gains[-1] < 0.1 * gains[0])[:, None], here, start)

    def _against(self, params: Array) -> Array:
        params = params.astype(self.shared.dtype)
        eta = params[:, : self.split] @ self.shared
        if self.own.size:
            eta += np.einsum("br,brn->bn", params[:, self.split :], self.own)
        return eta

    def _total(self, values: Array) -> Array:
        return weigh(values, self.weights).sum(axis=1)

    def _project(self, values: Array) -> Array:
        values = weigh(values, self.weights)
        return np.hstack([values @ self.shared.T, np.vecdot(self.own, values[:, None])])

    def _information(self, curvature: Array) -> Array:
        curvature = weigh(curvature, self.weights)[:, None]
        own = self.own * curvature
        border = own.reshape(-1, own.shape[-1]) @ self.shared.T
        return bordered(
            gram(self.shared[None], curvature)[:, 0],
            border.reshape(*own.shape[:2], self.split),
            np.vecdot(own[:, :, None], self.own[:, None]),
        )
