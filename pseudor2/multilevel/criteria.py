"""DIC, WAIC and PSIS-LOO, from one pass over small blocks of rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..core.arrays import CACHE_FLOATS, Array, Indices
from .design import Design
from .gibbs import Draws

HIGH_K = 0.7
_TAME = 2.0  # importance ratios that stay within this many times their mean need no smoothing


@dataclass(frozen=True, eq=False)
class Pointwise:
    """What the criteria need of the rows × draws matrix of log-likelihoods.

    Attributes
    ----------
    deviance, predictor_variance : (draws,)
    lppd, p_waic, elpd_loo, pareto_k : (rows,)
    """

    deviance: Array
    predictor_variance: Array
    lppd: Array
    p_waic: Array
    elpd_loo: Array
    pareto_k: Array


def predictor(
    design: Design, params: Array, effects: Array | None, rows: Indices | slice = slice(None)
) -> Array:
    """The linear predictor (draws, rows), with the group effects (draws, q, groups) if given."""
    eta = params[:, : len(design.X)] @ design.X[:, rows]
    if design.problem.sample.offset is not None:
        eta += design.problem.sample.offset[:, rows]
    if design.grouping is not None and effects is not None:
        eta += group_part(effects, design.grouping.Z[:, rows], design.grouping.codes[rows])
    return eta


def group_part(effects: Array, Z: Array, codes: Indices) -> Array:
    """What effects (draws, q, groups) add to rows with these columns Z and groups."""
    total = effects[:, 0, codes] * Z[0]
    for k in range(1, len(Z)):
        total += effects[:, k, codes] * Z[k]
    return total


def log_likelihood(design: Design, eta: Array, params: Array, rows: Indices | slice) -> Array:
    """(draws, rows), for a linear predictor of that shape."""
    problem = design.problem
    return problem.family.loglik(
        problem.sample.rows(rows), eta[:, None], params[:, len(design.X) :]
    )


def pointwise(design: Design, draws: Draws, *, smooth_all: bool = False) -> Pointwise:
    """Reduce each block of rows as it is made. `pareto_k` is NaN where nothing was smoothed."""
    from arviz_stats.base import array_stats

    n, size = len(design.y), len(draws.params)
    deviance, sums, squares = np.zeros((3, size))
    lppd, p_waic, elpd_loo, pareto_k = np.full((4, n), np.nan)
    centre = design.y.mean()
    for rows in _blocks(design, size):
        eta = predictor(design, draws.params, draws.effects, rows)
        loglik = np.ascontiguousarray(log_likelihood(design, eta, draws.params, rows).T)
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


def _blocks(design: Design, n_draws: int) -> Iterator[Indices]:
    """Rows in the order of their groups, so that a block reads few group effects."""
    n, step = len(design.y), max(CACHE_FLOATS // n_draws, 8)
    grouping = design.grouping
    order = np.arange(n) if grouping is None else np.argsort(grouping.codes, kind="stable")
    return (order[start : start + step] for start in range(0, n, step))
