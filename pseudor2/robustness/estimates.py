"""Turn a block of the model space into the estimates of the reported variables."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import special

from ..core.arrays import Array, Indices, Mask
from ..core.coefficients import critical_value
from ..core.runner import run_blocks
from .fitter import Fitter
from .own_rows import OwnRows
from .space import Block, Space

Output = TypeVar("Output")


class Estimates(NamedTuple):
    """Some specifications, and an *entry* for each reported variable of each.

    Attributes
    ----------
    number, status, loglik, log_weight, df : (specifications,). `df` is infinite without clusters.
    terms : (size + 1, specifications)
    variable : (entries,), ascending. The core's columns come first, then the focus terms'.
    specification : (entries,), a position in the arrays above.
    coef, se, vif, used : (entries,). A used entry has a finite estimate and a VIF within the cap.
    """

    number: Indices
    terms: np.ndarray
    status: np.ndarray
    loglik: Array
    log_weight: Array
    df: Array
    variable: np.ndarray
    specification: np.ndarray
    coef: Array
    se: Array
    vif: Array
    used: Mask

    def reach(self, level: float, entries: Any) -> Array:
        """How far the confidence limits of some entries lie from their coefficients."""
        if not np.isfinite(self.df).any():
            return critical_value(level) * self.se[entries]
        df, which = np.unique(self.df, return_inverse=True)
        return critical_value(level, df)[which[self.specification[entries]]] * self.se[entries]

    def below_zero(self, entries: Any) -> Array:
        """The share of each entry's distribution that is negative: normal, or t for clusters."""
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = -self.coef[entries] / self.se[entries]
        if not np.isfinite(self.df).any():
            return special.ndtr(statistic)
        return special.stdtr(self.df[self.specification[entries]], statistic)

    def entries(self, variable: int) -> Indices:
        """The used entries of one variable."""
        low, high = self.variable.searchsorted(np.array([variable, variable + 1], dtype=np.int16))
        return low + np.flatnonzero(self.used[low:high])


@dataclass(frozen=True, eq=False)
class Estimator:
    """All that a worker needs. `widths` are the pool's terms' numbers of columns."""

    space: Space
    fitter: Fitter | OwnRows
    widths: Indices
    n_core: int
    n_variables: int
    max_vif: float

    def __call__(self, block: Block) -> list[Estimates]:
        terms = self.space.terms(block)
        number = block.first + np.arange(terms.shape[1])
        if self.widths.max() == 1:
            return [self._estimate(number, terms, terms)]
        totals, ends = self.widths[terms].sum(axis=0), self.widths.cumsum()
        found = []
        for total in np.unique(totals):  # a batch holds designs of one width
            some = np.flatnonzero(totals == total)
            flat = terms[:, some].T.ravel()
            widths = self.widths[flat]
            columns = np.repeat(ends[flat] - widths.cumsum(), widths) + np.arange(widths.sum())
            found.append(self._estimate(number[some], terms[:, some], columns.reshape(-1, total).T))
        return found

    def _estimate(self, number: Indices, terms: Indices, columns: Indices) -> Estimates:
        fitted, n_core, batch = self.fitter.fit(columns), self.n_core, len(number)
        pool = (n_core + columns.ravel()).astype(np.int16)
        focus = np.flatnonzero(pool < self.n_variables)
        focus = focus[np.argsort(pool[focus], kind="stable")]
        variable = np.append(np.repeat(np.arange(n_core, dtype=np.int16), batch), pool[focus])
        specification = np.append(np.tile(np.arange(batch), n_core), focus % batch)
        coef, variance, vif = (
            np.append(values[:n_core], values[n_core:].take(focus))
            for values in (fitted.coef, fitted.variance, fitted.vif)
        )
        return Estimates(
            number,
            terms.astype(np.int16),
            fitted.status,
            fitted.loglik,
            fitted.log_weight,
            fitted.df,
            variable,
            specification.astype(np.int32),
            coef,
            np.sqrt(variance, out=variance),
            vif,
            vif <= self.max_vif,
        )


@dataclass(frozen=True, eq=False)
class Run:
    """The specifications to fit, in blocks that do not depend on the workers."""

    estimator: Estimator
    drawn: np.ndarray | None
    block_length: int
    blocks_a_task: int
    runner: dict[str, Any]

    @property
    def total(self) -> int:
        return self.estimator.space.total if self.drawn is None else len(self.drawn)

    def map(self, digest: Callable[[Iterable[Estimates]], Output]) -> Iterator[Output]:
        """Fit each task's blocks and digest their estimates on the worker, yielding in order."""
        blocks = self.estimator.space.blocks(self.block_length, self.drawn)
        outputs = run_blocks(
            partial(_work, self.estimator, digest),
            iter(lambda: list(islice(blocks, self.blocks_a_task)), []),
            total=self.total,
            size=lambda output: output[0],
            unit=" models",
            **self.runner,
        )
        return (output for _, output in outputs)


def _work(
    estimator: Estimator, digest: Callable[[Iterable[Estimates]], Output], blocks: list[Block]
) -> tuple[int, Output]:
    estimates = (found for block in blocks for found in estimator(block))
    return sum(len(block.ranks) for block in blocks), digest(estimates)
