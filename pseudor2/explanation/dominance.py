"""`importance`: split a measure of fit among a model's terms."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.model import Model
from ..core.runner import progress_bar, root_seed, stream
from ..errors import ModelError, OptionError, check_count, check_level, listing
from ..inference.fitstat import measure_entries
from ..inference.pooled_results import pooled_value
from ..measures.registry import MEASURES, Measure, get_measure
from ..models.estimation import estimate
from .limits import limits, shares
from .refits import Advance, resampled_values, values_of
from .shapley import AllSubsets, Plan, SampledOrders
from .shares import Importance
from .terms import Players, regression
from .uncertainty import FOREIGN_ERRORS, has_foreign_errors

MOST_EXACT, MOST_PLAYERS, MOST_FITS = 15, 200, 500_000
_ORDERS = 500
_MOST_RESAMPLED, _RESAMPLED_ORDERS = 6, 10  # with more players, resamples follow a few orders
_USUAL = ("r2_marginal", "mcfadden", "r_squared", "mckelvey_zavoina", "cox_snell")
_PURPOSE = "split the fit among the terms"


def importance(
    model: Any,
    measure: str | None = None,
    *,
    groups: Mapping[str, Iterable[str]] | None = None,
    always: str | Iterable[str] = (),
    ci: float | None = None,
    draws: int = 400,
    orders: int | None = None,
    rng: Any = 0,
    progress: bool | None = None,
) -> Importance:
    """Split a measure of fit among the terms by their Shapley values (dominance analysis).

    A term's value is what it adds to the measure, averaged over all orders in which the terms
    could enter (Budescu 1993; Azen and Traxel 2009). A square or an interaction enters as soon as
    its main terms are all in, and they share its gain.

    Parameters
    ----------
    model
        Any fitted regression that `fitstat` takes and that can be refitted.
    measure
        Any registered measure. The default is "mcfadden"; for a linear model "r_squared", and for
        a multilevel one "r2_marginal".
    groups
        Names for sets of terms that enter together, as in ``{"children": ["k5", "k618"]}``.
    always
        Controls, which stay in every model and get no share.
    ci, draws
        The level of intervals for the values and the shares, and the number of resamples.
    orders
        Sample so many orders, in place of fitting every subset. Past 15 terms, 500 by default.
    rng, progress
        The seed of the orders and the resamples; and whether to show a bar, by default only in a
        terminal or notebook.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> import pseudor2 as pr
    >>> model = pr.fit("GRADE ~ GPA + TUCE + PSI", sm.datasets.spector.load_pandas().data)
    >>> importance(model).to_frame()["share"].round(2).tolist()
    [0.5, 0.11, 0.39]
    """
    fitted = regression(model, _PURPOSE)
    copies = fitted.copies or (fitted,)
    _check_refits(copies[0])
    chosen = _measure(fitted, measure)
    players, seed = Players.of(fitted, groups, always), root_seed(rng)
    n_players = len(players.names)
    plan = _plan(n_players, orders, seed)
    level = None if ci is None else check_level("ci", ci)
    if level is not None:
        _check_intervals(copies[0], chosen)
        draws = -(-check_count("draws", draws, 100, 100_000) // len(copies))

    def values(measure: Measure, plan: Plan, advance: Advance) -> Array:
        absent = players.absent(plan.subsets)
        each = np.array([values_of(copy, measure, absent, advance) for copy in copies])
        return pooled_value(measure, each) if fitted.copies else each[0]

    with progress_bar(progress, len(copies) * len(plan.subsets), " fits") as advance:
        found = values(chosen, plan, advance)
    columns, notes = _columns(chosen, plan, found), [*players.notes]
    if level is not None:
        # An adjusted measure estimates the same population value as the one that it adjusts.
        target = MEASURES[chosen.adjusts] if chosen.adjusts else chosen
        general = _gains(
            target, plan.general(found if target is chosen else values(target, plan, _quiet))
        )
        few: Plan = AllSubsets(min(n_players, _MOST_RESAMPLED))
        if n_players > _MOST_RESAMPLED:
            few = SampledOrders(n_players, _RESAMPLED_ORDERS, stream(seed, 1))
        absent = players.absent(few.subsets)
        with progress_bar(progress, len(copies) * len(absent) * draws, " fits") as advance:
            each = [
                resampled_values(copy, target, absent, draws, seed + 1 + i, advance)
                for i, copy in enumerate(copies)
            ]
        moves = few.general(np.concatenate(each) - values(target, few, _quiet))
        monotone = target.interval == "likelihood" and fitted.penalty is None
        columns |= limits(general, _gains(target, moves), level, fitted.variance.df, monotone)
        notes.append(
            f"Intervals come from {len(moves):,} reweightings of {fitted.variance.resampled}."
        )

    entries = measure_entries(fitted, chosen)
    notes += [f"{e.equation} has no value: {e.note}." for e in entries if np.isnan(e.estimate)]
    names = {
        "term": players.names * len(entries),
        "equation": pd.Series(np.repeat([e.equation for e in entries], n_players), dtype=object),
    }
    return Importance(
        model=fitted,
        measure=chosen,
        level=level,
        n_fits=len(plan.subsets) - 1,
        n_orders=plan.n_orders,
        notes=(*notes, *fitted.notes),
        _frame=pd.DataFrame(names | {name: column.ravel() for name, column in columns.items()}),
        _ends=found[:, [0, -1]],
    )


def _measure(model: Model, name: str | None) -> Measure:
    usual = [name for name in _USUAL if MEASURES[name].applies(model.kinds)]
    measure = get_measure(next(iter(usual), "loglik") if name is None else name)
    if reason := measure.why_not(model):
        others = [name for name in usual if not MEASURES[name].why_not(model)]
        cure = f" Choose another measure, such as {listing(others)}." if others else ""
        raise ModelError(f"Cannot split {measure.name!r} among the terms: {reason}.{cure}")
    return measure


def _check_refits(model: Model) -> None:
    if model.held_out:
        raise ModelError(f"Cannot {_PURPOSE} on other rows than the model was fitted to.")
    if model.estimator is None:
        model.demand(_PURPOSE, "design")
        raise ModelError(f"Cannot {_PURPOSE}: {model.title} cannot be refitted.")
    source = model.source
    if model.family.has_intercept and source.constant is None and not model.sample.absorbed:
        raise ModelError(
            f"Cannot {_PURPOSE} without an intercept, because a term would get the credit for the "
            "outcome's mean. Fit the model with one."
        )


def _check_intervals(model: Model, measure: Measure) -> None:
    if model.estimator is not estimate:
        raise ModelError(
            "Intervals refit each subset of the terms hundreds of times, which a multilevel "
            "model or a pipeline is too slow for. Leave out ci; for grouped rows, "
            "pr.fit(..., cluster=) gives intervals."
        )
    if has_foreign_errors(model):
        raise ModelError(f"Cannot give intervals for the shares: {FOREIGN_ERRORS}.")
    if measure.interval is None:
        raise OptionError(f"{measure.name!r} has no intervals. Leave out ci, or choose an R².")
    model.demand("give intervals for the shares", "finite")


def _plan(n_players: int, orders: int | None, seed: int) -> Plan:
    if n_players > MOST_PLAYERS:
        raise OptionError(
            f"There are {n_players:,} terms, past the limit of {MOST_PLAYERS}. Join some with "
            "groups=, or keep some in with always=."
        )
    if orders is None and n_players <= MOST_EXACT:
        return AllSubsets(n_players)
    count = _ORDERS if orders is None else check_count("orders", orders, 20, MOST_FITS // n_players)
    return SampledOrders(n_players, count, stream(seed, 0))


def _gains(measure: Measure, rises: Array) -> Array:
    """Count a fall as a gain where lower is better."""
    return -rises if measure.better == "lower" else rises


def _columns(measure: Measure, plan: Plan, values: Array) -> dict[str, Array]:
    """The columns of the result, each (equations, players)."""
    general, rest = _gains(measure, plan.general(values)), values[:, plan.all_but]
    best = {"higher": measure.range[1], "lower": measure.range[0], None: np.inf}[measure.better]
    room = np.where(np.isfinite(best) & (rest != best), best - rest, np.nan)
    columns = {
        "general": general,
        "share": shares(general),
        "change": _gains(measure, values[:, -1:] - rest),
        "partial": (values[:, -1:] - rest) / room,
    }
    return columns if plan.n_orders is None else columns | {"mc_error": plan.error(values)}


def _quiet(steps: int) -> None:
    return None
