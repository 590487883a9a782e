"""`marginal_effects`: every variable's average effect on every outcome."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..adapters.registry import Given
from ..core.arrays import Array
from ..core.escapes import cure, escapes, onward
from ..core.model import Model
from ..core.runner import progress_bar
from ..errors import DataError, ModelError, OptionError, check_choice, check_level, listing, warn
from . import choices, probes, remarks
from .absorbed import Absorbed
from .changes import Plan, blank_parts, plan_effects
from .coding import is_bayesian, lay_out
from .delta import Linearised, Uncertainty
from .draws import check_covariance, point_estimates
from .gradients import mean_predictions, mean_slopes
from .group_effects import GroupEffects
from .groups import Case, check_size, group_noise, read_groups, row_noise
from .jacobians import Response
from .marginal_results import MarginalEffects
from .outcomes import Outcome
from .population import Population, selected, variables_of
from .scenarios import OTHERS, Scenario, Variables, expand
from .smearing import FOR_MEANS, widened
from .subjects import read_fits, refusal_of_scenarios, with_shapes

_PURPOSE = "find marginal effects"
_POSTERIOR_DRAWS = 100
_REASONS = {
    "steps": "The formula uses {} in steps, or with an infinite slope, so there is no slope to "
    "average. Ask for a change of some size, as in marginal_effects(..., change=1).",
    "tied": "The effect of {} is not determined: in the data, other columns are tied to it.",
    "escapes": "The effect of {} is not determined in every case: separation makes estimates "
    "infinite. {cure}",
    "limit": "Separation puts a level of {} at a limit, such as a probability of 0, so its "
    "contrast has no error. {cure}",
    "vanishes": "Separation holds some rows at a limit, such as a probability of 0, so the effect "
    "of {} is 0 there and has no error. {cure}",
}


def marginal_effects(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    variables: str | Sequence[str] | None = None,
    change: float | str | Mapping[str, float | str] | None = None,
    at: Any = None,
    others: str = "observed",
    by: Any = None,
    where: Any = None,
    transform: Any = "auto",
    error_sd: str = "auto",
    level: float = 0.95,
    unconditional: bool = False,
    weights: Any = None,
    weight_type: str | None = None,
    offset: Any = None,
    context: Mapping[str, Any] | None = None,
    progress: bool | None = None,
) -> MarginalEffects:
    """Each variable's average effect on each probability, or on the expected outcome.

    A number gets its slope, through every term that uses it. A factor gets each level's contrast
    with its reference. Errors come by the delta method, from the model's own variance.

    Parameters
    ----------
    model, X, y, weights, weight_type, offset, where, transform, error_sd, context
        As in `simulate`.
    variables
        The variables to report. By default, all.
    change
        In place of slopes, the effect of adding this number to each row's value, or one SD with
        "sd". A dict gives each variable its own.
    at, others
        Scenarios to find the effects in, as in `Simulation.expected`. ``others="mean"`` gives the
        effects at the means.
    by
        A column, a list of them, or one value a row: each group's rows are averaged apart.
    level
        The level of the intervals.
    unconditional
        Also allow for having drawn these rows, so that the intervals are for the population's
        average effects, as with Stata's vce(unconditional). By default the rows are held fixed.
    progress
        Whether to show a progress bar. By default it appears in a terminal after a second.

    Examples
    --------
    >>> import pseudor2 as pr, statsmodels.api as sm
    >>> data = sm.datasets.spector.load_pandas().data
    >>> marginal_effects(pr.fit("GRADE ~ GPA + TUCE + C(PSI)", data)).estimate.round(3)
    array([0.363, 0.012, 0.358])
    """
    check_choice("others", others, OTHERS)
    if unconditional and others != "observed":
        raise OptionError("unconditional is for effects averaged over the rows. Leave others out.")
    level, given = check_level("level", level), Given(X, y, weights, weight_type, offset)
    fits, outcome, notes = read_fits(model, given, transform, error_sd, _PURPOSE)
    first = fits[0]
    shown = model if isinstance(model, Model) and model.copies else first
    if alternatives := getattr(first.family, "alternatives", ()):
        if unconditional or others != "observed" or any(v is not None for v in (at, by, where)):
            raise OptionError(
                "The effects of a choice model are averaged over all choosers as they are, so "
                "leave out at, by, where, others and unconditional."
            )
        moves, shifts = choices.choice_effects(fits, variables, change, context, progress)
        return MarginalEffects(
            effects=moves,
            groups=[{}],
            outcome=replace(outcome, labels=alternatives),
            quantities=shifts,
            model=shown,
            row_noise=None,
            others=others,
            level=level,
            notes=(choices.METHOD, _errors(fits), *notes),
        )
    if refusal := refusal_of_scenarios(first):
        raise ModelError(refusal)
    outcomes, on_shape = (
        with_shapes(fits, outcome) if outcome.transform else ([outcome] * len(fits), [])
    )
    notes += on_shape
    if where is not None:
        notes.append(remarks.subset(where))
    kept: list[Any] = [slice(None) if where is None else selected(fit, where) for fit in fits]
    groups = [({}, kept)] if by is None else read_groups(fits, by, kept)
    levels = None if is_bayesian(first) else GroupEffects.of(first)
    in_detail = levels is not None and any(
        levels.singled_out(expand(at), rows[0]) for _, rows in groups
    )
    prepared = (_prepare(*own, context, in_detail) for own in zip(fits, outcomes, strict=True))
    sources, responses, whole = zip(*prepared, strict=True)
    chosen = [own.subset(rows) for own, rows in zip(whole, kept, strict=True)]
    observed = variables_of(first, chosen, whole[0].frame)
    plans = plan_effects(first, observed, variables, change)
    effects = [effect for plan in plans for effect in plan.effects]

    cases: list[Case] = []
    for group, rows in groups:
        parts = (
            [own.subset(some) for own, some in zip(whole, rows, strict=True)] if group else chosen
        )
        within = variables_of(first, parts) if group and others != "observed" else observed
        parts = [own.at_shares() for own in parts] if others == "mean" else parts
        cases += [Case(group | s.shown, s, rows, parts) for s in within.scenarios(at, others)]
        check_size(len(cases), len(effects) * len(outcome.labels) * len(whole[0].coding.point))
    remarks.check_products(observed, [case.scenario for case in cases])
    with progress_bar(progress, len(cases) * len(fits) * len(effects), "effect") as advance:
        found = [
            [
                _judged(source, c.populations[i].under(c.scenario.values), response, plans, advance)
                for c in cases
            ]
            for i, (source, response) in enumerate(zip(sources, responses, strict=True))
        ]
    values = _side_by_side([np.stack([own for own, _ in each], axis=1) for each in found])
    doubts = remarks.doubts(observed, [[case.scenario for case in cases]])
    doubts += blank_parts(values, observed, [plan.name for plan in plans for _ in plan.effects])
    for reason, text in _REASONS.items():
        names = [name for each in found for _, own in each for name in own.get(reason, ())]
        if names:
            doubts.append(text.format(listing(dict.fromkeys(names)), cure=cure(first)))
    for doubt in doubts:
        warn(doubt)
    quantities = Linearised(values.reshape(len(fits), -1, values.shape[-1]), sources)
    plain = quantities.values

    def noise() -> Array:
        roots = row_noise(fits, responses, cases, plans), group_noise(sources, cases, plain)
        return np.concatenate(roots, axis=2)

    if unconditional:
        quantities = quantities.with_noise(noise())
        drawn = "rows and the groups" if first.has_groups else "rows"
        notes = [*notes, f"The errors also allow for the sampling of the {drawn}."]
    return MarginalEffects(
        effects=effects,
        groups=[case.labels for case in cases],
        outcome=outcome,
        quantities=quantities,
        model=shown,
        row_noise=None if by is None or unconditional else noise,
        others=others,
        level=level,
        notes=(
            *_method(fits, observed, cases[0].scenario, others, by is not None),
            *doubts,
            *notes,
        ),
    )


def _side_by_side(each: Sequence[Array]) -> Array:
    """Stack the fits' effects. One with fewer absorbed levels gets further gradients of 0."""
    values = np.zeros((len(each), *max(own.shape for own in each)))
    for into, own in zip(values, each, strict=True):
        into[..., : own.shape[-1]] = own
    return values


def _prepare(
    model: Model, outcome: Outcome, context: Mapping[str, Any] | None, in_detail: bool
) -> tuple[Uncertainty, Response, Population]:
    check_covariance(model, _PURPOSE)
    absorbed = Absorbed(model) if model.sample.absorbed else None
    further = absorbed.by_level() if absorbed else []
    coding, frame, design = lay_out(model, point_estimates(model), context, further)
    population = Population(coding, frame, design, model.sample.row_weights)
    if groups := GroupEffects(model) if in_detail else None:
        population = groups.added_to(population, slice(None))
        coding, design = population.coding, population.design
    units = np.ones(outcome.family.n_equations)
    if outcome.family.link_name == "identity":
        units[0] = model.sample.y.std() or 1.0
    noise = outcome.smeared.noise(model, coding, design, FOR_MEANS) if outcome.smeared else None
    source = Uncertainty(model, coding, absorbed, noise, groups)
    coding = coding if noise is None else widened(coding, FOR_MEANS)
    return (
        source,
        Response(outcome, coding.point[None, coding.ancillary], units),
        replace(population, coding=coding),
    )


def _effects(
    population: Population,
    response: Response,
    params: Array,
    plans: Sequence[Plan],
) -> tuple[Array, Array]:
    """Effects (effects, labels, 1 + parameters), and the two means (effects, labels, 2) of each."""
    if (doubt := population.coding.doubt) is not None:
        each = [_given(population, response, doubt.at(params, e), plans) for e in doubt.nodes]
        means, limits = (np.tensordot(doubt.masses, part, 1) for part in zip(*each, strict=True))
        means[..., 1 + doubt.place] = 0
        return means, limits
    return _given(population, response, params, plans)


def _given(
    population: Population, response: Response, params: Array, plans: Sequence[Plan]
) -> tuple[Array, Array]:
    """The same, with the group effects taken as known."""
    coefficients, ancillary = population.coding.split(params[None])
    response = replace(response, ancillary=ancillary)
    extents = {plan.name: plan.extent for plan in plans if plan.extent}
    slopes = iter(mean_slopes(population, response, coefficients, extents) if extents else ())
    effects, ends = list[Array](), list[Array]()
    for plan in plans:
        if plan.extent:
            effects.append(next(slopes)[None])
            ends.append(np.full((*effects[-1].shape[:2], 2), 0.5))
        else:
            means = mean_predictions(population, response, coefficients, plan.settings)
            effects.append(means[1:] - means[0])
            ends.append(np.stack(np.broadcast_arrays(means[0, :, 0], means[1:, :, 0]), axis=2))
    return np.concatenate(effects), np.concatenate(ends)


def _over_posterior(
    source: Uncertainty, population: Population, response: Response, plans: Sequence[Plan]
) -> tuple[Array, Array]:
    """The effects' posterior means, with their mean gradients; and a root of the variance left.

    All the draws serve the linear part, so that a few are enough for the rest.
    """
    point, n = population.coding.point, len(source.posterior)
    chosen = source.posterior[np.linspace(0, n - 1, min(n, _POSTERIOR_DRAWS)).astype(np.intp)]
    steps = np.pad(chosen - source.coding.point, [(0, 0), (0, len(point) - chosen.shape[1])])
    means, drawn = np.zeros(()), []
    for step in steps:
        own = _effects(population, response, point + step, plans)[0]
        means = means + own / len(steps)
        drawn.append(own[..., 0].copy())
    left = np.stack(drawn, axis=-1) - means[..., 1:] @ steps.T
    means[..., 0] = left.mean(axis=-1)
    return means, (left - means[..., :1]) / np.sqrt(len(steps) - 1)


def _judged(
    source: Uncertainty,
    population: Population,
    response: Response,
    plans: Sequence[Plan],
    advance: Callable[[int], object],
) -> tuple[Array, dict[str, list[str]]]:
    """One fit's effects, missing where they are undefined; and the variables for each reason."""
    model, point, k = source.model, population.coding.point, len(source.model.labels)
    with np.errstate(over="ignore", invalid="ignore"):
        values, ends = _effects(population, response, point, plans)
        left = values[..., :0]
        if is_bayesian(model) and response.outcome.rate != 0:
            values, left = _over_posterior(source, population, response, plans)
        values = values if source.noise is None else source.noise.folded(values)
    advance(len(values))
    flags = {"steps": np.isnan(values[..., 0])}
    slope = np.array([plan.extent is not None for plan in plans for _ in plan.effects])
    ways = np.pad(escapes(model), [(0, 0), (0, len(point) - k)])
    endless = np.isinf(values).any(axis=-1) | (flags["steps"] & ~slope[:, None])
    if endless.any() and not len(ways):
        raise DataError("The scenario is so extreme that the effects have no finite value.")
    values[endless], flags["steps"][endless] = 0, False

    ties, gradients = probes.ties(model, len(point))[0].T, values[..., 1:]
    sizes = np.abs(gradients) @ np.abs(ties) + 1e-3 * np.abs(values[..., :1])
    flags["tied"] = (np.abs(gradients @ ties) > 1e-6 * sizes).any(axis=-1)
    flags["steps"] &= ~flags["tied"]
    if len(ways):
        with np.errstate(all="ignore"):
            tried = [_effects(population, response, point + e, plans) for e in ways]
        gaps = np.max([np.abs(own[..., 0] - values[..., 0]) for own, _ in tried], axis=0)
        gaps[endless | (np.isnan(gaps) & ~flags["steps"])] = np.inf
        se = np.sqrt(source.variances(np.nan_to_num(values[..., 1:]).reshape(gaps.size, -1)))
        means = np.array([ends, *(own for _, own in tried)])
        limit = probes.at_limit(means, response.outcome.stops_at_one).any(axis=-1)
        flags["escapes"] = gaps > np.where(limit, 1e-4, 0.01 * se.reshape(gaps.shape) + 1e-12)
        flags["limit"] = limit & ~flags["escapes"]
        sds = [[plan.extent.sd if plan.extent else 1.0] for plan in plans for _ in plan.effects]
        moves = np.array([values[..., 0], *(own[..., 0] for own, _ in tried)]) * sds
        vanishes = probes.at_limit(moves) & ~flags["tied"] & ~endless
        if vanishes.any():  # short of the limit, only an effect that is 0 by design has no gradient
            short = point - np.pad(onward(model), (0, len(point) - k))
            vanishes &= _effects(population, response, short, plans)[0][..., 1:].any(axis=-1)
            # A mean that can leap from 0 to 1 is not flat.
            still = [Plan("", [], settings=({}, {}))]
            here, *there = (_effects(population, response, point + e, still)[1] for e in (0, *ways))
            leaps = ~np.isclose(there, here, 0.01, 0.01).all(axis=(0, -1)) & slope[:, None]
            flags["escapes"] |= vanishes & leaps
            vanishes &= ~leaps
        for reason in ("escapes", "limit"):
            flags[reason] &= ~vanishes
        flags["vanishes"], values[vanishes, 0] = vanishes, 0
    values = np.concatenate([values, left], axis=-1)
    for reason, flag in flags.items():
        values[flag, int(reason in ("limit", "vanishes")) :] = np.nan
    names = np.array([plan.name for plan in plans for _ in plan.effects])
    return values, {reason: names[flag.any(axis=1)].tolist() for reason, flag in flags.items()}


def _method(
    fits: Sequence[Model], observed: Variables, scenario: Scenario, others: str, grouped: bool
) -> list[str]:
    """Say which rows were averaged over, and where the errors come from."""
    notes = []
    if others != "observed" and grouped:
        notes.append(f"Other variables are held at each group's own {others}s.")
    elif others != "observed":
        notes += remarks.treatment(observed, [[scenario]], others, "expected")
    notes.append(_errors(fits))
    return notes


def _errors(fits: Sequence[Model]) -> str:
    variance = "the posterior" if is_bayesian(fits[0]) else fits[0].variance.describe()
    pooled = f", pooled over {len(fits)} imputations" if len(fits) > 1 else ""
    return f"Delta-method errors: {variance}{pooled}."
