"""DIC, WAIC and PSIS-LOO, from one pass over small blocks of rows."""

from collections.abc import Iterator

import numpy as np

from ...core.arrays import CACHE_FLOATS, Indices
from ...measures.multilevel import Pointwise
from ..draws import Draws
from ..hierarchy import Hierarchy

_TAME = 2.0  # importance ratios that stay within this many times their mean need no smoothing


def pointwise(hierarchy: Hierarchy, draws: Draws, *, smooth_all: bool = False) -> Pointwise:
    """Reduce each block of rows as it is made. `pareto_k` is NaN where nothing was smoothed."""
    from arviz_stats.base import array_stats

    n, size = len(hierarchy.y), len(draws.params)
    deviance, sums, squares = np.zeros((3, size))
    lppd, p_waic, elpd_loo, pareto_k = np.full((4, n), np.nan)
    centre = hierarchy.y.mean()
    for rows in _blocks(hierarchy, size):
        eta = hierarchy.predictor(draws, rows)
        loglik = np.ascontiguousarray(hierarchy.loglik(eta, draws.params, rows).T)
        eta = np.ascontiguousarray(eta.T) - centre
        deviance -= 2 * loglik.sum(axis=0)
        sums += eta.sum(axis=0)
        squares += np.einsum("ns,ns->s", eta, eta)
        p_waic[rows] = loglik.var(axis=1, ddof=1)
        top = loglik.max(axis=1)
        likelihood = np.exp(np.maximum(loglik - top[:, None], -600))
        lppd[rows] = top + np.log(likelihood.mean(axis=1))
        ratios = np.reciprocal(likelihood, out=likelihood)
        mean_ratio = ratios.mean(axis=1)
        elpd_loo[rows] = top - np.log(mean_ratio)
        largest = ratios.max(axis=1)
        wild = largest > (1 + 1e-9 if smooth_all else _TAME) * mean_ratio
        if wild.any():
            with np.errstate(all="ignore"):
                log_weights, pareto_k[rows[wild]] = array_stats.psislw(loglik[wild])
            weighted = np.exp(log_weights + loglik[wild] - top[wild, None]).sum(axis=1)
            elpd_loo[rows[wild]] = top[wild] + np.log(weighted + 1e-300)
    variance = squares / n - (sums / n) ** 2
    return Pointwise(deviance, np.maximum(variance, 0), lppd, p_waic, elpd_loo, pareto_k)


def _blocks(hierarchy: Hierarchy, n_draws: int) -> Iterator[Indices]:
    """Rows in the order of their groups, so that a block reads few group effects."""
    n, step = len(hierarchy.y), max(CACHE_FLOATS // n_draws, 8)
    grouping = max(hierarchy.groupings, key=lambda g: g.n_groups, default=None)
    order = np.arange(n) if grouping is None else np.argsort(grouping.codes, kind="stable")
    return (order[start : start + step] for start in range(0, n, step))
