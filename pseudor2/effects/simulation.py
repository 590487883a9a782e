"""`simulate`: parameter draws, and the quantities that follow from them."""

import numbers
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from ..adapters.registry import Given
from ..core.arrays import Array, Indices
from ..core.escapes import cure, escapes
from ..core.model import Model
from ..core.runner import root_seed, stream
from ..errors import DataError, ModelError, OptionError, check_choice, check_count, check_level
from ..inference.common_basis import on_one_basis
from . import draws as sources
from . import probes
from .absorbed import Absorbed
from .coding import Coding, group_variables, is_bayesian, lay_out, posterior
from .ensemble import Ensemble, Groups
from .group_effects import GroupEffects
from .outcomes import Outcome
from .population import Population, selected, variables_of
from .questions import MOST_NUMBERS, Simulation
from .remarks import subset, variable_labels
from .scenarios import OTHERS
from .smearing import Noise, paces_of, widened
from .subjects import read_fits, refusal_of_scenarios, with_shapes
from .unequal import sds_differ

__all__ = ["Simulation", "simulate"]

DEFAULT_DRAWS = 1000


def simulate(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    draws: Any = None,
    method: str = "normal",
    cluster: Any = None,
    others: str = "observed",
    where: Any = None,
    transform: Any = "auto",
    error_sd: str = "auto",
    level: float = 0.95,
    weights: Any = None,
    weight_type: str | None = None,
    offset: Any = None,
    context: Mapping[str, Any] | None = None,
    rng: Any = None,
) -> Simulation:
    """Draw a model's parameters, to say what it means in the outcome's own units.

    The method is that of King, Tomz and Wittenberg (2000). Ask the result for `expected` values,
    `predicted` values, a `first_difference`, a `risk_ratio` and more; all share the same draws.

    Parameters
    ----------
    model
        A statsmodels result, a model fitted by pseudor2, or an unpenalised scikit-learn logistic
        regression. Fits to imputed data, as a list or from `pool`, follow Rubin's rule.
    X, y, weights, weight_type, offset
        The training data of a scikit-learn or glum model, which keeps none; see `fitstat`.
    draws
        How many: 1,000 by default, or all of a Bayesian fit's. Or your own draws, one a row,
        with the columns of `Simulation.params`.
    method
        "normal" draws from the model's own covariance, robust or clustered if it was fitted so,
        or from a Bayesian fit's posterior. "bootstrap" refits the model to resampled rows.
    cluster
        For the bootstrap, a column or values whose groups are resampled whole.
    others
        What becomes of variables that a scenario leaves unset. With "observed" they keep their
        values and the result is averaged over the rows; "mean" and "median" hold them fixed.
    where
        A condition such as "age < 30", or True or False for each row: the rows to average over,
        and to take means from.
    transform
        What a linear model's outcome went through, so that results come in its own units. "auto"
        reads log, log1p, log2, log10 or sqrt from the formula. Otherwise give one of those names,
        the inverse as a function, or None to stay on the model's scale.
    error_sd
        Whether a linear model's errors have one SD ("equal") or one that depends on the
        predictors ("unequal"). "auto" lets the residuals decide, wherever it matters.
    level
        The default level of the intervals.
    context
        Functions that the formula uses, if the calling code cannot see them.
    rng
        A seed or a NumPy generator.

    Examples
    --------
    >>> import pseudor2 as pr, statsmodels.api as sm
    >>> data = sm.datasets.anes96.load_pandas().data
    >>> sim = simulate(pr.fit("vote ~ selfLR + age + educ", data), rng=0)
    >>> sim.first_difference({"selfLR": 3}, {"selfLR": 5}).estimate.round(2)
    array([0.45])
    """
    check_choice("method", method, ("normal", "bootstrap"))
    check_choice("others", others, OTHERS)
    level, seed = check_level("level", level), root_seed(rng)
    if cluster is not None and method != "bootstrap":
        raise OptionError(
            "cluster is for method='bootstrap'. For normal draws, fit with clustered errors."
        )
    counted = draws is None or isinstance(draws, numbers.Number | str)
    if error_sd == "unequal" and not counted:
        raise OptionError("Your own draws have no equation for the errors' SD. Leave error_sd out.")
    given = Given(X, y, weights, weight_type, offset)
    fits, outcome, notes = read_fits(model, given, transform, error_sd, "simulate", refit=counted)
    fits = on_one_basis(fits) if len(fits) > 1 else fits
    notes = list(dict.fromkeys([*notes, *(note for fit in fits for note in fit.notes)]))
    if not counted and (len(fits) > 1 or method != "normal"):
        raise OptionError("Your own draws go with a single model, and with no method.")
    outcomes, on_shape = with_shapes(fits, outcome)
    notes += on_shape
    if where is not None:
        notes.append(subset(where))
    points = np.array([sources.point_estimates(fit) for fit in fits])
    each = [_rows(*own, where, context) for own in zip(fits, points, outcomes, strict=True)]
    populations = [rows.population for rows in each]
    centres = points
    if len(fits) > 1:
        _check_coding(fits[0], populations)
        centres = sources.imputation_centres(fits, points)

    ensembles = []
    for i, (fit, rows) in enumerate(zip(fits, each, strict=True)):
        source, coding, remarks = stream(seed, 0, i), rows.population.coding, list[str]()
        if not counted:
            drawn, remarks = sources.supplied_draws(fit, draws, source)
            origin = "supplied"
            if is_bayesian(fit) and fit.has_groups and outcome.categorical:
                # The effects' posterior means would bias every mean probability.
                turns = np.arange(len(drawn)) % len(cast(Any, fit).posterior)
                effects_of = posterior(fit, coding, turns)
                drawn = np.hstack([drawn, effects_of[:, drawn.shape[1] :]])
        elif method == "bootstrap":
            count = _share(draws, i, points)
            drawn = sources.bootstrap_draws(fit, count, cluster, source) + centres[i] - points[i]
            clustered = cluster is not None or fit.variance.units(fit.sample) is not None
            origin = "from the cluster bootstrap" if clustered else "from the bootstrap"
            if len(drawn) < count:
                remarks = [f"{count - len(drawn):,} resamples had no finite fit and were left out."]
        elif is_bayesian(fit):
            count = 0 if draws is None else _share(draws, i, points)
            drawn, origin = _thinned(fit, coding, count), "from the posterior"
        else:
            drawn = sources.normal_draws(fit, centres[i], _share(draws, i, points), source)
            origin = f"from the {fit.variance.name} covariance"
        notes += [remark for remark in remarks if remark not in notes]
        params, tried = _stacked(fit, rows, drawn, source)
        whole = fit.weight_type == "frequency" and not (rows.population.weights % 1).any()
        population = rows.population
        if rows.noise is not None:
            further = rows.noise.drawn(params - params[0], source)
            further[: 1 + len(tried)] = 0
            params = np.hstack([params, further])
            population = replace(population, coding=widened(coding, further.shape[1]))
        effects = GroupEffects.of(fit) if drawn.shape[1] < len(coding.point) else None
        groups = (
            None if effects is None else Groups(effects, rows.places, int(source.integers(2**63)))
        )
        ensemble = Ensemble(outcomes[i], population, params, tried, whole, groups)
        sampled = is_bayesian(fit) and drawn.shape[1] == len(coding.point)
        shift = len(coding.point) - 2 if rows.shifts else None
        ensembles.append(replace(ensemble, from_posterior=sampled, shift=shift))

    if len(fits) > 1:
        origin += f", pooled over {len(fits)} imputations by Rubin's rule"
    first, total = fits[0], sum(len(e.params) - e.first_draw for e in ensembles)
    # A plain linear model's means need no equation for the SD, so it is fitted only on demand.
    options = {"draws": draws, "method": method, "cluster": cluster, "others": others}
    options |= {"where": where, "level": level, "context": context, "rng": seed}
    by_spread = None
    if error_sd == "auto" and outcome.family.least_squares and outcome.transform is None:
        whole = where is not None or cluster is not None
        by_spread = partial(_by_spread, [_private(fit, whole) for fit in fits], counted, options)
    return Simulation(
        ensembles=tuple(ensembles),
        variables=variables_of(first, populations, each[0].fitted),
        names=tuple(sources.parameter_names(first)),
        categories=first.categories,
        lead=(f"{first.title}. {first.describe()[0]}", f"{total:,} draws {origin}"),
        notes=tuple(notes),
        variable_labels=variable_labels(first),
        refusal=refusal_of_scenarios(first),
        cure=cure(first),
        others=others,
        level=level,
        seed=seed,
        by_spread=by_spread,
    )


def _by_spread(fits: list[Model], refit: bool, options: dict[str, Any]) -> Simulation | None:
    if not sds_differ(fits[0], refit):
        return None
    return simulate(fits, transform=None, error_sd="unequal", **options)


class _Rows(NamedTuple):
    """The rows to average over; any own noise in their absorbed effects and the errors' shape."""

    population: Population
    fitted: pd.DataFrame
    places: Indices
    shifts: list[tuple[Array, float]]
    noise: Noise | None


def _rows(
    model: Model, point: Array, outcome: Outcome, where: Any, context: Mapping[str, Any] | None
) -> _Rows:
    absorbed = Absorbed(model) if model.sample.absorbed else None
    further = absorbed.by_parameter() if absorbed else []
    coding, frame, design = lay_out(_private(model), point, context, further)
    rows = np.arange(len(frame)) if where is None else selected(model, where)
    population = Population(coding, frame, design, model.sample.row_weights).subset(rows)
    noise = outcome.shape.noise(model, coding, design) if outcome.shape else None
    paces = paces_of(model, outcome.undo) if absorbed and outcome.shape else None
    return _Rows(population, frame, rows, absorbed.shifts(rows, paces) if absorbed else [], noise)


def _private(model: Model, whole: bool = False) -> Model:
    """The fit with a copy of its variables, which the user may edit before the next question."""
    source = model.source
    if source.frame is None or not hasattr(source, "reads") or group_variables(model):
        return model
    frame = source.frame if whole else source.frame[[*source.variables]]
    return replace(model, source=replace(source, frame=frame.copy()))


def _thinned(model: Any, coding: Coding, count: int) -> Array:
    """So many evenly spaced draws of the posterior; all of them for a count of 0."""
    n = len(model.posterior)
    return posterior(model, coding, np.linspace(0, n - 1, min(count or n, n)).astype(np.intp))


def _stacked(
    model: Model, rows: _Rows, drawn: Array, rng: np.random.Generator
) -> tuple[Array, tuple[str, ...]]:
    """The `params` and the `probes` of an `Ensemble`."""
    point, k = rows.population.coding.point, len(model.labels)
    (ties, tied), ways = probes.ties(model, len(point)), escapes(model)
    first = 1 + len(ties) + len(ways)
    params = np.tile(point, (first + len(drawn), 1))
    params[1 : 1 + len(ties)] += ties
    params[1 + len(ties) : first, :k] += ways
    params[first:, : drawn.shape[1]] = drawn
    if rows.shifts and model.basis is not None:
        steps = model.basis.reduce(drawn - point[:k])
        shifts = [rng.normal(steps @ slopes[:, None], sd) for slopes, sd in rows.shifts]
        params[first:, -len(shifts) - steps.shape[1] :] = np.hstack([steps, *shifts])
    return params, tied + ("",) * len(ways)


def _share(draws: Any, i: int, points: Array) -> int:
    """How many of the draws fall to fit `i`."""
    m, k = points.shape
    count = check_count(
        "draws", DEFAULT_DRAWS if draws is None else draws, 2 * m, MOST_NUMBERS // k
    )
    return count // m + (i < count % m)


def _check_coding(model: Model, populations: Sequence[Population]) -> None:
    """Rubin's rule needs coefficients that mean the same in every fit."""
    frame = populations[0].frame
    rows = frame.iloc[:: max(len(frame) // 20, 1)]
    coding = populations[0].coding
    own = (coding.places < len(model.labels)).all(axis=0)
    columns = np.flatnonzero(own & coding.reading(frame.columns))
    with suppress(DataError):
        first, *rest = (each.coding.code(rows, columns).dense() for each in populations)
        if all(np.allclose(first, other, rtol=1e-9, atol=0) for other in rest):
            return
    raise ModelError(
        "Cannot pool these fits' draws: each has its own knots, centres or scales, so their "
        "coefficients do not mean the same. Fit them with pr.fit, or use marginal_effects."
    )
