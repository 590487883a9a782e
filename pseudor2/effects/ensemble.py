"""One fit's parameter draws, applied to its own rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from ..core.arrays import Array, Indices
from ..core.design import Design
from ..core.runner import progress_bar, stream
from ..errors import OptionError
from .averages import Predictors, sweep
from .group_effects import GroupEffects
from .outcomes import Outcome
from .population import Population, Setting

MOST_UNITS = 50_000_000


class Groups(NamedTuple):
    """A fit's group effects, the places of an ensemble's rows in that fit, and a seed."""

    effects: GroupEffects
    rows: Indices
    seed: int


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Every method returns (rows of `params`, scenarios, labels).

    Attributes
    ----------
    params : the point estimates, then the probes, then the draws; each with its extras.
    probes : for each probe, the collinear column that it moves, or "" under separation.
    counted : whether each weight is a number of observations.
    groups : what is needed to draw group effects too, where they are not among the `params`.
    effects_drawn : whether the draws hold the group effects' own error.
    from_posterior : whether the draws are a posterior, whose mean is then the estimate.
    shift : where the two shifts of any absorbed effects start among the `params`.
    """

    outcome: Outcome
    population: Population
    params: Array
    probes: tuple[str, ...]
    counted: bool
    groups: Groups | None = None
    effects_drawn: bool = False
    from_posterior: bool = False
    shift: int | None = None

    @property
    def first_draw(self) -> int:
        return 1 + len(self.probes)

    def without_draws(self) -> Self:
        return replace(self, params=self.params[: self.first_draw], groups=None)

    def at_shares(self) -> Self:
        """The same draws, with any absorbed factors held at their shares."""
        if self.shift is None:
            return self
        params = self.params.copy()
        params[:, self.shift] = params[:, self.shift + 1]
        return replace(self, population=self.population.at_shares(), params=params)

    def suited_to(self, settings: Sequence[Setting], *, outcomes: bool = False) -> "Ensemble":
        """The same draws, with those of the group effects if the question is about some groups.

        Drawn `outcomes` cannot be averaged over the effects' error, so they need such draws too.
        """
        if self.groups is None:
            return self
        in_doubt = outcomes and self.population.coding.doubt is not None
        needed = in_doubt or self.groups.effects.singled_out(settings, self.groups.rows)
        return self._with_groups if needed else self

    @cached_property
    def _with_groups(self) -> "Ensemble":
        assert self.groups is not None
        effects, rows, seed = self.groups
        k = len(effects.model.labels)
        changes = effects.drawn(self.params[:, :k] - self.params[0, :k], stream(seed))
        changes[: self.first_draw] = 0
        params = np.hstack([self.params, changes])
        population = effects.added_to(self.population, rows)
        return replace(self, population=population, params=params, groups=None, effects_drawn=True)

    def average(
        self, settings: Sequence[Setting], sums: Callable[[Outcome, Predictors], Array]
    ) -> Array:
        """The weighted mean over the rows of whatever `sums` adds up."""
        doubt, first, own = (
            self.population.coding.doubt,
            self.first_draw,
            partial(sums, self.outcome),
        )
        if doubt is None:
            values = self._add_up(settings, own)
            if self.from_posterior:
                values[:first] += values[first:].mean(axis=0) - values[0]
            return values
        open_to_doubt = self.params[:first] if self.effects_drawn else self.params
        means: Any = sum(
            mass * replace(self, params=doubt.at(open_to_doubt, node))._add_up(settings, own)
            for node, mass in zip(doubt.nodes, doubt.masses, strict=True)
        )
        if len(means) == len(self.params):
            return means
        return np.concatenate([means, self._add_up(settings, own)[first:]])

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

        return self._add_up(settings, lambda some: sweep(some, total, n_labels), rows)

    def _drawable(self) -> tuple[Array, Array]:
        """The split parameters, with the estimates in place of probes, which may be extreme."""
        params = self.params.copy()
        params[: self.first_draw] = params[0]
        return self.population.coding.split(params)

    def _add_up(
        self,
        settings: Sequence[Setting],
        sums: Callable[[Predictors], Array],
        drawn_rows: Indices | None = None,
    ) -> Array:
        """Sum over the rows, or over `drawn_rows` where outcomes are drawn."""
        population, weights = self.population, self.population.weights
        if drawn_rows is None:
            coefficients, ancillary = population.coding.split(self.params)
        else:
            (coefficients, ancillary), weights = self._drawable(), weights[drawn_rows]
        totals = np.zeros((len(ancillary), len(settings), len(self.outcome.labels)))
        each, whole = len(ancillary) * len(weights), weights.sum()
        progress = None if len(self.params) > self.first_draw else False
        with progress_bar(progress, each * len(settings), "prediction") as advance:

            def done(n_scenarios: int, some: Array) -> None:
                advance(int(each * n_scenarios * some.sum() / whole))

            for block in population.blocks(settings, drawn_rows):
                slopes = coefficients.take(block.varying, axis=2)
                shifts = block.fixed.times(coefficients[:, :, block.constant])
                report = partial(done, len(block.scenarios))
                predictors = Predictors(slopes, block.X, shifts, ancillary, block.weights, report)
                totals[:, block.scenarios] += sums(predictors)
        return totals / population.weights.sum()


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
