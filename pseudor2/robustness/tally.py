"""Running summaries of each variable's estimates. Their size does not grow with the model space."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy import special

from ..core.arrays import Array, Indices
from .estimates import Estimates
from .fitter import Status

_NO_WEIGHT = -1e300  # a log weight that stands for zero, but can be subtracted from itself


@dataclass(frozen=True, eq=False)
class Tally:
    """Sums and extremes over some specifications. The last axis is the variable.

    Attributes
    ----------
    held : (status, variables), how many specifications hold each variable. A finite estimate
        counts as OK.
    by_term : (status, terms), how many hold each term of the pool; not counted for sound ones.
    by_status : (status,)
    lowest, highest : (2, variables), of the coefficients and of their confidence limits.
    sums : (6, variables), over the used entries: their number, the coefficients, and those that
        are negative, positive, significantly negative and significantly positive.
    weighted : (5, variables), the weights, and their products with the coefficient, its variance,
        its standard error and its probability below zero; all in units of exp(`shift`).
    df : the fewest degrees of freedom of any specification.
    """

    held: Indices
    by_term: Indices
    by_status: Indices
    lowest: Array
    highest: Array
    sums: Array
    weighted: Array
    shift: Array
    df: float

    @classmethod
    def of(cls, found: Estimates, n_variables: int, n_terms: int, level: float) -> Self:
        """Summarise one batch, with confidence limits at `level`."""
        levels = np.arange(n_variables + 1, dtype=np.int16)
        held, by_term = (np.zeros((len(Status), n), dtype=np.intp) for n in (n_variables, n_terms))
        by_status = np.bincount(found.status, minlength=len(Status))
        held[Status.OK] = np.diff(found.variable.searchsorted(levels))
        for status in np.flatnonzero(by_status[1:]) + 1:
            hit = found.status == status
            lost = hit[found.specification] & np.isnan(found.coef)
            held[status] = np.bincount(found.variable[lost], None, n_variables)
            by_term[status] = np.bincount(found.terms[:, hit].ravel(), None, n_terms)
        held[Status.OK] -= held[1:].sum(axis=0)

        used: Any = slice(None) if found.used.all() else found.used
        coef, se, edges = (
            found.coef[used],
            found.se[used],
            found.variable[used].searchsorted(levels),
        )
        counts = np.diff(edges)
        seen = np.flatnonzero(counts)

        def each(operation: np.ufunc, empty: float, *values: np.ndarray) -> Array:
            result = np.full((len(values), n_variables), empty)
            for row, entries in zip(result, values, strict=True):
                kind = np.int32 if entries.dtype == bool else None
                row[seen] = operation.reduceat(entries, edges[seen], dtype=kind)
            return result

        reach, below = found.reach(level, used), found.below_zero(used)
        lower, upper = coef - reach, coef + reach
        log_weight = np.maximum(found.log_weight, _NO_WEIGHT).take(found.specification[used])
        shift = each(np.maximum, _NO_WEIGHT, log_weight)[0]
        weight = np.exp(log_weight - np.repeat(shift, counts))
        spread = weight * se
        return cls(
            held,
            by_term,
            by_status,
            each(np.minimum, np.inf, coef, lower),
            each(np.maximum, -np.inf, coef, upper),
            np.vstack([counts, each(np.add, 0.0, coef, coef < 0, coef > 0, upper < 0, lower > 0)]),
            each(np.add, 0.0, weight, weight * coef, spread * se, spread, weight * below),
            shift,
            found.df[~np.isnan(found.loglik)].min(initial=np.inf),
        )

    def __add__(self, other: Self) -> Self:
        shift = np.maximum(self.shift, other.shift)
        return type(self)(
            self.held + other.held,
            self.by_term + other.by_term,
            self.by_status + other.by_status,
            np.minimum(self.lowest, other.lowest),
            np.maximum(self.highest, other.highest),
            self.sums + other.sums,
            self.weighted * np.exp(self.shift - shift)
            + other.weighted * np.exp(other.shift - shift),
            shift,
            min(self.df, other.df),
        )

    @property
    def log_total(self) -> Array:
        """The logarithm of each variable's summed weights; NaN if they are all zero."""
        return self.shift + np.log(np.where(self.shift > _NO_WEIGHT, self.weighted[0], np.nan))

    def statistics(self) -> dict[str, np.ndarray]:
        """The columns of the result, one value a variable."""
        n_used = self.sums[0].astype(np.int64)
        mean, negative, positive, below, above = self.sums[1:] / np.where(n_used, n_used, np.nan)
        total = np.where(np.isnan(self.log_total), np.nan, self.weighted[0])
        coef, variance, se, cdf0 = self.weighted[1:] / total
        (least, lower), (most, upper) = np.where(n_used, [self.lowest, self.highest], np.nan)
        return {
            "n_models": self.held.sum(axis=0),
            "n_used": n_used,
            "min_coef": least,
            "max_coef": most,
            "mean_coef": mean,
            "weighted_mean_coef": coef,
            "weighted_mean_variance": variance,
            "weighted_mean_se": se,
            "leamer_lower": lower,
            "leamer_upper": upper,
            "leamer_robust": (lower > 0) | (upper < 0),
            "cdf0_normal": special.stdtr(self.df, -coef / np.sqrt(variance)),
            "cdf0_generic": cdf0,
            "share_negative": negative,
            "share_significant": self.sums[4:].sum(axis=0) / np.where(n_used, n_used, np.nan),
            "share_positive": positive,
            "share_significant_negative": below,
            "share_significant_positive": above,
            "n_over_vif": self.held[Status.OK] - n_used,
            **{f"n_{status.name.lower()}": self.held[status] for status in Status if status},
        }


def digest(
    task: Iterable[Estimates], *, n_variables: int, n_terms: int, level: float, keep: bool
) -> tuple[Tally, list[Estimates]]:
    """What a worker sends back: its tally, and the estimates if they are kept."""
    kept = list(task) if keep else []
    tallies = (Tally.of(found, n_variables, n_terms, level) for found in kept or task)
    return reduce(Tally.__add__, tallies), kept
