"""One fit's parameter draws, applied to its own rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..core.arrays import Array
from ..core.design import Design
from ..errors import OptionError
from .averages import Predictors, sweep
from .outcomes import Outcome
from .population import Block, Population, Setting

MOST_UNITS = 50_000_000


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Every method returns (rows of `params`, scenarios, labels).

    Attributes
    ----------
    params : the point estimates, then the probes, then the draws; each with its extras.
    probes : for each probe, the collinear column that it moves, or "" under separation.
    counted : whether each weight is a number of observations.
    """

    outcome: Outcome
    population: Population
    params: Array
    probes: tuple[str, ...]
    counted: bool

    @property
    def first_draw(self) -> int:
        return 1 + len(self.probes)

    def without_draws(self) -> Self:
        return replace(self, params=self.params[: self.first_draw])

    def average(self, settings: Sequence[Setting], sums: Callable[[Predictors], Array]) -> Array:
        """The weighted mean over the rows of whatever `sums` adds up."""
        return self._add_up(self.population.blocks(settings), len(settings), sums)

    def one_unit(self, settings: Sequence[Setting], rng: np.random.Generator) -> Array:
        """For each draw, pick a row in proportion to its weight and draw its outcome."""
        weights = self.population.weights
        picked = rng.choice(len(weights), len(self.params), p=weights / weights.sum())
        coefficients, ancillary = self._drawable()
        eta = np.empty((*coefficients.shape[:2], len(settings)))
        for block in self.population.blocks(settings, picked):
            own = coefficients[block.rows]
            rows = _each_with_its_own(block.X, own[:, :, block.varying])
            shifts = block.fixed.times(own[:, :, block.constant])
            eta[block.rows, :, block.scenarios] = shifts + rows[:, :, None]
        return self.outcome.draw(eta, ancillary, rng).mT

    def every_unit(self, settings: Sequence[Setting], rng: np.random.Generator) -> Array:
        """For each draw, draw every observation's outcome and take their mean."""
        outcome, population = self.outcome, self.population
        rows, n_labels = np.arange(len(population.weights)), len(outcome.labels)
        repeated = self.counted and not outcome.categorical
        if repeated:
            if population.weights.sum() > MOST_UNITS:
                raise OptionError(
                    f"The weights count more than {MOST_UNITS:,} observations, too many to draw "
                    "one by one. At that size, expected() gives the same answer."
                )
            rows = rows.repeat(population.weights.astype(np.intp))

        def total(eta: Array, ancillary: Array, weights: Array) -> Array:
            if repeated:
                return outcome.draw(eta, ancillary, rng).sum(axis=2)
            if self.counted:
                chances = outcome.family.mean(eta, ancillary).mT.clip(0, 1)
                return rng.multinomial(weights.astype(np.int64), chances).sum(axis=1)[:, -n_labels:]
            return outcome.draw(eta, ancillary, rng) @ weights

        blocks = population.blocks(settings, rows)
        return self._add_up(blocks, len(settings), lambda some: sweep(some, total, n_labels), True)

    def _drawable(self) -> tuple[Array, Array]:
        """The split parameters, with the estimates in place of probes, which may be extreme."""
        params = self.params.copy()
        params[: self.first_draw] = params[0]
        return self.population.coding.split(params)

    def _add_up(
        self,
        blocks: Iterator[Block],
        n_scenarios: int,
        sums: Callable[[Predictors], Array],
        drawing: bool = False,
    ) -> Array:
        split = self.population.coding.split
        coefficients, ancillary = self._drawable() if drawing else split(self.params)
        totals = np.zeros((len(ancillary), n_scenarios, len(self.outcome.labels)))
        for block in blocks:
            slopes = coefficients.take(block.varying, axis=2)
            shifts = block.fixed.times(coefficients[:, :, block.constant])
            predictors = Predictors(slopes, block.X, shifts, ancillary, block.weights)
            totals[:, block.scenarios] += sums(predictors)
        return totals / self.population.weights.sum()


def _each_with_its_own(X: Design, coefficients: Array) -> Array:
    """Multiply each row by its own coefficients (rows, equations, columns): (rows, equations)."""
    start, rows = X.numbers.shape[1], np.arange(X.n_rows)
    eta = np.vecdot(coefficients[:, :, :start], X.numbers[0].T[:, None, :])
    for factor in X.factors:
        entries = factor.times(np.ones(factor.n_columns))
        columns = start + np.minimum(factor.codes, factor.n_columns - 1)
        eta += coefficients[rows, :, columns] * entries[:, None]
        start += factor.n_columns
    return eta
