"""Running sums of a cell's replications, and the statistics that follow from them.

Sums add across blocks, so memory does not grow with the replications.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from .cell import Cell
from .replicate import BENCHMARKS, Status, Values, limits, replicate

Outcome = tuple[str, str, bool | None, str]
"""A test, its term, whether it rejected, and where that is None, why."""


class Tally(NamedTuple):
    """The sums of one cell, for values x, a benchmark t and errors d = x - t.

    Attributes
    ----------
    status : (statuses,)
    values : (3, columns)
        1, x, x².
    errors : (7, benchmarks, columns)
        1, x, x², t, t², d², d⁴, where both x and t are defined.
    intervals : (5, columns)
        1, whether it covers, width, width², and the value to cover, where there is an interval.
    pairs : (3 + 2 × benchmarks, columns, columns)
        Products of two columns' deviations from their block's mean: for x, whether it covers, the
        width, and then each benchmark's d and d².
    rejections
        How often each outcome of each test occurred. A test's terms are known only once it runs.
    """

    status: Array
    values: Array
    errors: Array
    intervals: Array
    pairs: Array
    rejections: Counter[Outcome]

    @classmethod
    def empty(cls, cell: Cell) -> "Tally":
        k, b = len(cell.columns), len(BENCHMARKS)
        shapes = [len(Status), (3, k), (7, b, k), (5, k), (3 + 2 * b, k, k)]
        return cls._make([*map(np.zeros, shapes), Counter()])  # type: ignore[arg-type]

    def plus(self, other: "Tally") -> "Tally":
        return Tally._make(a + b for a, b in zip(self, other, strict=True))  # type: ignore[operator]


class Block(NamedTuple):
    """Some replications of the cell with this number."""

    number: int
    cell: Cell
    replications: range
    keep_values: bool = False


class Finished(NamedTuple):
    number: int
    replications: range
    tally: Tally
    values: Values | None


def run_block(block: Block) -> Finished:
    """The work of one worker at a time."""
    values = replicate(block.cell, block.replications)
    kept = values if block.keep_values else None
    return Finished(block.number, block.replications, _tally(block.cell, values), kept)


def _tally(cell: Cell, values: Values) -> Tally:
    x = np.ascontiguousarray(values.measures.T)
    equations = [column.equation or 0 for column in cell.columns]
    t = np.ascontiguousarray(values.benchmarks.transpose(1, 2, 0)[:, equations])
    d = x - t
    d2 = d * d
    sums = Tally.empty(cell)
    sums.status[:] = np.bincount(values.status, minlength=len(Status))
    sums.rejections.update(_outcomes(cell, values))
    if not cell.measures:
        return sums
    sums.values[:] = _sums(np.isfinite(x), x, x * x)
    sums.errors[:] = _sums(np.isfinite(d2), x, x * x, t, t * t, d2, d2 * d2)
    sums.pairs[0], sums.pairs[3::2], sums.pairs[4::2] = map(_products, (x, d, d2))
    if cell.ci is not None:
        lower, upper, limit = values.lower.T, values.upper.T, limits(cell)[:, None]
        covers = (lower <= limit + 1e-7) & (limit - 1e-7 <= upper)  # a limit of 0 is not exact
        width = upper - lower
        defined = np.isfinite(width + limit)
        sums.intervals[:] = _sums(defined, covers, width, width * width, limit)
        sums.pairs[1:3] = _products(np.where(defined, [covers, width], np.nan))
    return sums


def _outcomes(cell: Cell, values: Values) -> Counter[Outcome]:
    counts, gives_p = Counter[Outcome](), {test.name: test.gives_p for test in cell.tests}
    for (test, term), found in values.tests.items():
        tested = int(np.isfinite(found).sum())
        rejected = int((found < cell.alpha if gives_p[test] else found == 1).sum())
        counts[test, term, True, ""] = rejected
        counts[test, term, False, ""] = tested - rejected
        undefined = int((values.status == Status.ok).sum()) - tested
        counts[test, term, None, values.reasons[test, term]] = undefined
    return +counts


def _products(terms: Array) -> Array:
    defined = np.isfinite(terms)
    count, total = _sums(defined, terms)
    deviations = np.where(defined, terms - (total / np.maximum(count, 1))[..., None], 0.0)
    return deviations @ deviations.mT


@np.errstate(divide="ignore", invalid="ignore")
def correlations(tally: Tally, statistic: str, benchmark: str) -> Array:
    """How the columns' Monte Carlo errors in a statistic correlate; NaN where that is unknown."""
    first = 3 + 2 * list(BENCHMARKS).index(benchmark)
    place = {"mean": 0, "coverage": 1, "width": 2, "bias": first, "rmse": first + 1}[statistic]
    spread = np.sqrt(np.diag(tally.pairs[place]))
    found = tally.pairs[place] / np.outer(spread, spread)
    np.fill_diagonal(found, 1)
    return found


def _sums(defined: np.ndarray, *terms: np.ndarray) -> Array:
    sums = (np.where(defined, term, 0.0).sum(axis=-1) for term in terms)
    return np.array([defined.sum(axis=-1), *sums])


@np.errstate(divide="ignore", invalid="ignore")
def summarise(tally: Tally, benchmark: str) -> dict[str, Array]:
    """Each column's statistics against one benchmark. Those ending in _se are their MC errors."""
    used, x, xx = tally.values
    mean, mean_se = _mean(used, x, xx)
    count, x, _, t, _, dd, dddd = tally.errors[:, list(BENCHMARKS).index(benchmark)]
    bias, bias_se = _mean(count, x - t, dd)
    mse, mse_se = _mean(count, dd, dddd)
    rmse = np.sqrt(mse)
    return {
        "mean": mean,
        "mean_se": mean_se,
        "sd": mean_se * np.sqrt(used),
        "target": t / count,
        "bias": bias,
        "bias_se": bias_se,
        "rmse": rmse,
        "rmse_se": np.where(rmse == 0, 0, mse_se / (2 * rmse)),
    }


@np.errstate(divide="ignore", invalid="ignore")
def summarise_intervals(tally: Tally) -> dict[str, Array]:
    count, covers, widths, squares, limit = tally.intervals
    coverage, coverage_se = _mean(count, covers, covers)
    width, width_se = _mean(count, widths, squares)
    return {
        "limit": limit / count,
        "coverage": coverage,
        "coverage_se": coverage_se,
        "width": width,
        "width_se": width_se,
    }


@np.errstate(divide="ignore", invalid="ignore")
def regress(errors: Array) -> dict[str, float]:
    """Least squares of the benchmark on the measure, from pooled sums of `Tally.errors`."""
    count = errors[0]
    x, xx, t, tt, dd = errors[1:6] / count
    spread_x, spread_t, cross = xx - x * x, tt - t * t, (xx + tt - dd) / 2 - x * t
    slope = cross / spread_x if spread_x > 1e-12 * xx else np.nan
    residual = np.maximum(spread_t - slope * cross, 0)
    return {
        "intercept": t - slope * x,
        "slope": slope,
        "r_squared": 1 - residual / spread_t if spread_t > 1e-12 * tt else np.nan,
        "residual_sd": np.sqrt(residual * count / (count - 2)) if count > 2 else np.nan,
    }


def _mean(count: Array, total: Array, squares: Array) -> tuple[Array, Array]:
    """A mean and its standard error."""
    mean = total / count
    variance = np.maximum(squares / count - mean * mean, 0)
    return mean, np.where(count > 1, np.sqrt(variance / (count - 1)), np.nan)
