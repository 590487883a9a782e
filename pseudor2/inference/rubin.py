"""The arithmetic of multiple imputation. The copies lie along the first axis."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..core.arrays import Array
from ..core.model import Model


class Combined(NamedTuple):
    """Rubin's rules for each of some quantities.

    `riv` is the relative increase in variance that the missing values cause, and `fmi` the
    fraction of missing information.
    """

    estimate: Array
    variance: Array
    df: Array
    riv: Array
    fmi: Array


class PooledF(NamedTuple):
    """An F test over all copies, with the mean relative increase in variance."""

    statistic: float
    df: float
    denominator_df: float
    p: float
    riv: float


def complete_df(copy: Model) -> Any:
    """The degrees of freedom that a fit would have if no value had been missing."""
    rows = copy.nobs - copy.fits.n_params + copy.family.least_squares
    return np.where(np.isinf(copy.df), max(rows, 1), copy.df)[()]


def combine(estimates: Any, variances: Any, complete: Any = np.inf) -> Combined:
    """Rubin (1987), with the degrees of freedom of Barnard and Rubin (1999)."""
    m, within = len(estimates), np.mean(variances, axis=0)
    between = (1 + 1 / m) * np.var(estimates, axis=0, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        riv = np.where(between > 0, between / within, 0.0)
        share = 1 - 1 / (1 + riv)
        df = _small_sample(share**2 / (m - 1), share, complete)
    fmi = share + (1 - share) * 2 / (df + 3)
    return Combined(np.mean(estimates, axis=0), within + between, df, riv, fmi)


def d1(gaps: Array, within: Array, complete: float) -> PooledF:
    """The Wald test that quantities (copies, q), of mean covariance `within`, are 0.

    Li, Raghunathan and Rubin (1991), with Reiter's (2007) degrees of freedom where they exist.
    """
    m, q = gaps.shape
    scale = np.diag(within) ** -0.5
    gaps, inverse = gaps * scale, np.linalg.inv(within * np.outer(scale, scale))
    mean = gaps.mean(axis=0)
    riv = (1 + 1 / m) * float(np.sum((gaps - mean) @ inverse * (gaps - mean))) / (q * (m - 1))
    statistic = float(mean @ inverse @ mean) / (q * (1 + riv))
    return _f_test(statistic, q, _joint_df(riv, q, m, complete), riv)


def d2(p_values: Any, df: float) -> PooledF:
    """One test on `df` degrees of freedom, from nothing but its p-value in each copy.

    Li, Meng, Raghunathan and Rubin (1991).
    """
    chi2, m = special.chdtri(df, np.maximum(p_values, 1e-300)), len(p_values)
    riv = (1 + 1 / m) * float(np.var(np.sqrt(chi2), ddof=1))
    statistic = max(float(chi2.mean()) / df - riv * (m + 1) / (m - 1), 0) / (1 + riv)
    denominator = df ** (-3 / m) * (m - 1) * (1 + 1 / riv) ** 2 if riv > 0 else np.inf
    return _f_test(statistic, df, denominator, riv)


def d3(own: Any, at_pooled: Any, q: int) -> PooledF:
    """The LR test, from each copy's χ² at its own and at the pooled estimates.

    Meng and Rubin (1992).
    """
    m, pooled = len(own), float(np.mean(at_pooled))
    riv = max((m + 1) * (float(np.mean(own)) - pooled) / (q * (m - 1)), 0.0)
    return _f_test(max(pooled, 0) / (q * (1 + riv)), q, _large_sample_df(riv, q, m), riv)


def _f_test(statistic: float, q: float, denominator: float, riv: float) -> PooledF:
    p = special.fdtrc(q, min(denominator, 1e9), statistic)
    return PooledF(statistic, q, denominator, float(p), riv)


def _small_sample(reciprocal: Any, share: Any, complete: Any) -> Any:
    """Join the reciprocal of the large-sample degrees of freedom with those of the data."""
    observed = complete * (1 - share) * (1 - 2 / (complete + 3))
    return 1 / (reciprocal + 1 / observed)


def _large_sample_df(riv: float, q: int, m: int) -> float:
    t = q * (m - 1)
    if riv < 1e-12:
        return np.inf
    if t > 4:
        return 4 + (t - 4) * (1 + (1 - 2 / t) / riv) ** 2
    return t * (1 + 1 / q) * (1 + 1 / riv) ** 2 / 2


def _joint_df(riv: float, q: int, m: int, complete: float) -> float:
    t, share = q * (m - 1), riv / (1 + riv)
    if q == 1:  # so that the test agrees with the table of coefficients
        return float(_small_sample(share**2 / (m - 1), share, complete))
    if t > 4:
        a, s = riv * t / (t - 2), complete * (1 - 2 / (complete + 3))
        g, h = s - 2 * (1 + a), s - 4 * (1 + a)
        if h > 0:
            series = g / ((1 + a) ** 2 * h) + 8 * g / ((1 + a) * h**2) + 4 / ((1 + a) * h)
            series += 4 / (g * h) + 16 * g / h**3 + 8 / h**2
            return 4 + 1 / (1 / h + a**2 / (t - 4) * series)
    return float(_small_sample(1 / _large_sample_df(riv, q, m), share, complete))
