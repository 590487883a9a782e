"""One fit's parameter draws, applied to its own rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, Indices, combine
from ..errors import OptionError
from .averages import Predictors, sweep
from .outcomes import Outcome
from .population import Block, Population
from .scenarios import Scenario

MOST_UNITS = 50_000_000
_PICKED_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Every method returns (1 + draws, scenarios, labels), with the point estimate first.

    Attributes
    ----------
    params : (1 + draws, k)
    group_offsets : a multilevel record's method of that name.
    chosen : the posterior draws that `params` holds, if it holds such.
    """

    outcome: Outcome
    population: Population
    params: Array
    group_offsets: Callable[..., Array] | None = None
    chosen: Indices | None = None

    def average(self, scenarios: Sequence[Scenario], sums: Callable[[Predictors], Array]) -> Array:
        """The weighted mean over the rows of whatever `sums` adds up."""
        return self._add_up(self._blocks(scenarios), len(scenarios), sums)

    def one_unit(self, scenarios: Sequence[Scenario], rng: np.random.Generator) -> Array:
        """For each draw, pick a row in proportion to its weight and draw its outcome."""
        weights, family = self.population.weights, self.outcome.family
        picked = rng.choice(len(weights), len(self.params), p=weights / weights.sum())
        eta = np.empty((len(picked), family.n_equations, len(scenarios)))
        coefficients, ancillary = self._split()
        # Group effects come for every pair of a draw and a row, so take few of each at a time.
        width = 2**22 // _PICKED_AT_ONCE if self.group_offsets else 0
        for block in self.population.blocks(scenarios, picked, width):
            own = coefficients[block.rows]
            rows = np.vecdot(own[:, :, block.varying], block.X.T[:, None, :])
            if self.group_offsets:
                rows += np.diagonal(self._effects(block, block.rows))[:, None]
            eta[block.rows, :, block.scenarios] = own @ block.fixed.T + rows[:, :, None]
        return self.outcome.draw(eta, ancillary, rng).mT

    def every_unit(self, scenarios: Sequence[Scenario], rng: np.random.Generator) -> Array:
        """For each draw, draw every observation's outcome and take their mean."""
        outcome, population = self.outcome, self.population
        rows, n_labels = np.arange(len(population.weights)), len(outcome.labels)
        repeated = population.counted and not outcome.categorical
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
            if population.counted:
                chances = outcome.family.mean(eta, ancillary).mT.clip(0, 1)
                return rng.multinomial(weights.astype(np.int64), chances).sum(axis=1)[:, -n_labels:]
            return outcome.draw(eta, ancillary, rng) @ weights

        blocks = self._blocks(scenarios, rows)
        return self._add_up(blocks, len(scenarios), lambda some: sweep(some, total, n_labels))

    def _blocks(
        self, scenarios: Sequence[Scenario], rows: Indices | None = None
    ) -> Iterator[Block]:
        return self.population.blocks(
            scenarios, rows, len(self.params) if self.group_offsets else 0
        )

    def _add_up(
        self, blocks: Iterator[Block], n_scenarios: int, sums: Callable[[Predictors], Array]
    ) -> Array:
        coefficients, ancillary = self._split()
        totals = np.zeros((len(ancillary), n_scenarios, len(self.outcome.labels)))
        for block in blocks:
            slopes = np.ascontiguousarray(coefficients[:, :, block.varying])
            shifts = combine(coefficients, block.fixed.T[None])
            effects = self._effects(block, slice(None)) if self.group_offsets else None
            predictors = Predictors(slopes, block.X, shifts, ancillary, block.weights, effects)
            totals[:, block.scenarios] += sums(predictors)
        return totals / self.population.weights.sum()

    def _split(self) -> tuple[Array, Array]:
        coefficients, ancillary = self.outcome.family.split(self.params)
        if self.population.offset is not None:
            coefficients = np.dstack([coefficients, np.ones(coefficients.shape[:2])])
        return coefficients, ancillary

    def _effects(self, block: Block, some: slice) -> Array:
        """The group effects (draws, rows) under some rows of `params`."""
        offsets = self.group_offsets
        assert offsets is not None

        def under(draws: Indices | None) -> Array:
            return np.asarray(sum(share * offsets(frame, draws) for share, frame in block.frames))

        places = np.arange(len(self.params))[some]
        if self.chosen is None:
            return np.broadcast_to(under(None), (len(places), len(block.weights)))
        effects = under(self.chosen[places - 1])
        effects[places == 0] = under(None)
        return effects
