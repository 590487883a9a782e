"""Marginal effects in a model of choices: on each alternative's share of the choosers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..core.arrays import CACHE_FLOATS, Array, Mask, group_sums
from ..core.design import Design
from ..core.model import Model
from ..core.runner import progress_bar
from ..errors import ModelError, listing, warn
from ..families.conditional import sets_of
from .changes import Effect, Plan, blank_parts, plan_effects
from .coding import lay_out
from .delta import Linearised, Uncertainty
from .draws import point_estimates
from .gradients import derivative
from .population import Population, variables_of

MOST_ALTERNATIVES = 12
_STEP = 1e-4  # of a variable's SD
_NUDGE = 1e-2  # of a parameter's standard error; a smaller one would magnify the slopes' rounding
METHOD = (
    "An attribute is changed for one alternative at a time, and a chooser's trait for all. An "
    "alternative that is not on offer has a probability of 0."
)


def choice_effects(
    fits: Sequence[Model],
    variables: Any,
    change: Any,
    context: Mapping[str, Any] | None,
    progress: bool | None,
) -> tuple[list[Effect], Linearised]:
    """The effects, and for each of them every alternative's change in probability."""
    family: Any = fits[0].family
    if len(family.alternatives) > MOST_ALTERNATIVES:
        raise ModelError(
            f"Marginal effects take up to {MOST_ALTERNATIVES} alternatives, and this model has "
            f"{len(family.alternatives)}. Edit the rows of interest and call model.predict."
        )
    markets = [_Market.of(fit, context) for fit in fits]
    observed = variables_of(fits[0], [market.population for market in markets])
    offered, sets = fits[0].sample.side["alternative"][0], sets_of(fits[0].sample)
    once = np.tile(np.bincount(sets.firsts, minlength=len(offered)), len(markets))
    choosers = replace(observed, weights=observed.weights * once)  # for the SD of a trait
    plans = (plan_effects(fits[0], each, variables, change) for each in (observed, choosers))
    moves = []
    for plan, as_trait in zip(*plans, strict=True):
        if plan.name == family.alternative:
            continue
        codes = markets[0].population.frame[plan.name].factorize()[0]
        if not sets.varies(codes).any():
            moves.append((as_trait, "", np.ones(len(offered), dtype=bool)))
            continue
        moves += [(plan, f" of {a}", offered == j) for j, a in enumerate(family.alternatives)]
    if not moves:
        raise ModelError("There is no attribute or trait whose effect could be found.")
    effects = [
        effect._replace(variable=effect.variable + of, term=effect.term + of)
        for plan, of, _ in moves
        for effect in plan.effects
    ]
    values = []
    with progress_bar(progress, len(markets) * len(moves), "effect") as advance:
        for market in markets:
            for plan, _, rows in moves:
                values.append(market.linearised(market.effects_of(plan, rows)))
                advance(1)
    table = np.concatenate(values).reshape(len(markets), len(effects), -1, values[0].shape[-1])
    if undefined := [e.variable for j, e in enumerate(effects) if np.isnan(table[:, j]).any()]:
        warn(f"The formula uses {listing(undefined)} in steps, so there is no slope. Use change=.")
    for doubt in blank_parts(table, observed, [p.name for p, _, _ in moves for _ in p.effects]):
        warn(doubt)
    sources = [Uncertainty(market.model, market.population.coding) for market in markets]
    return effects, Linearised(table.reshape(len(markets), -1, table.shape[-1]), sources)


@dataclass(frozen=True, eq=False)
class _Market:
    """One fit's choosers, with the alternatives that each has."""

    model: Model
    population: Population

    @classmethod
    def of(cls, model: Model, context: Mapping[str, Any] | None) -> "_Market":
        model.demand("find marginal effects", "covariance", "finite")
        if model.basis is not None and model.basis.aliased.any():
            raise ModelError("Collinear columns leave the effects open. Drop the omitted terms.")
        laid_out = lay_out(model, point_estimates(model), context)
        return cls(model, Population(*laid_out, model.sample.row_weights))

    def effects_of(self, plan: Plan, rows: Mask) -> Callable[[Array], Array]:
        """The effects (batch, effects, alternatives) of a change in some rows, given params."""
        population = self.population
        if plan.extent is None:
            designs = [population.under(own, merge=False).design for own in plan.settings]
            return partial(self._contrasts, designs, rows)
        columns = np.flatnonzero(population.coding.reading([plan.name]))
        pace, step = derivative(population, plan.name, columns, plan.extent), _STEP * plan.extent.sd

        def slope(params: Array) -> Array:
            coefficients, ancillary = population.coding.split(params)
            eta, moved = (
                population.design.times(coefficients),
                pace.times(coefficients[..., columns]),
            )
            shift = step * rows * (moved if moved.any() else np.nan)
            gap = self._shares(eta + shift, ancillary) - self._shares(eta - shift, ancillary)
            return gap[:, None] / (2 * step)

        return slope

    def linearised(self, effects: Callable[[Array], Array]) -> Array:
        """The effects and their gradients: (effects, alternatives, 1 + parameters)."""
        point, steps = self.population.coding.point, _NUDGE * self.model.se.to_numpy()
        moves = np.eye(len(steps), len(point)) * steps[:, None]
        params = np.vstack([point, point + moves, point - moves])
        size = CACHE_FLOATS // self.model.sample.n_rows + 1
        found = np.concatenate([effects(params[i : i + size]) for i in range(0, len(params), size)])
        own, up, down = np.split(np.moveaxis(found, 0, -1), [1, 1 + len(steps)], axis=-1)
        extras = np.zeros((*own.shape[:2], len(point) - len(steps)))
        return np.concatenate([own, (up - down) / (2 * steps), extras], axis=-1)

    def _contrasts(self, designs: Sequence[Design], rows: Mask, params: Array) -> Array:
        coefficients, ancillary = self.population.coding.split(params)
        eta = self.population.design.times(coefficients)
        first, *rest = (
            self._shares(np.where(rows, design.times(coefficients), eta), ancillary)
            for design in designs
        )
        return np.stack(rest, axis=1) - first[:, None]

    def _shares(self, eta: Array, ancillary: Array) -> Array:
        family: Any = self.model.family
        sample = self.model.sample
        chances = family.mean(eta, ancillary, sample)[:, 1] * self.population.weights
        totals = group_sums(chances, sample.side["alternative"][0], len(family.alternatives))
        return totals / totals.sum(axis=-1, keepdims=True)
