"""`simulate`: parameter draws, and the quantities that follow from them."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..adapters.registry import Given, as_model
from ..core.arrays import Array
from ..core.model import Model
from ..core.runner import root_seed, stream
from ..errors import (
    DataError,
    ModelError,
    OptionError,
    check_choice,
    check_count,
    check_level,
)
from . import draws as sources
from .ensemble import Ensemble
from .outcomes import outcome_of
from .population import Population
from .questions import MOST_NUMBERS, Simulation
from .scenarios import OTHERS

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
    level: float = 0.95,
    weights: Any = None,
    weight_type: str | None = None,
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
        regression. A list of fits to multiply imputed data is pooled by Rubin's rule.
    X, y, weights, weight_type
        The training data of a scikit-learn model, and what the weights mean; see `fitstat`.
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
        True or False for each row: the rows to average over, and to take means from.
    transform
        What a linear model's outcome went through, so that results come in its own units. "auto"
        reads log, log1p, log2, log10 or sqrt from the formula. Otherwise give one of those names,
        the inverse as a function, or None to stay on the model's scale.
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
    given = Given(X, y, weights, weight_type)
    records = _records(model if isinstance(model, list | tuple) else [model], given)
    first, outcome = records[0], outcome_of(records[0], transform)
    populations = [Population(record, where, context) for record in records]
    points = np.array([sources.point_estimates(record) for record in records])
    notes = list(dict.fromkeys(note for r in records for note in r.notes))
    counted = draws is None or isinstance(draws, numbers.Number | str)
    if not counted and (len(records) > 1 or method != "normal"):
        raise OptionError("Your own draws go with a single model, and with no method.")

    centres = points
    if len(records) > 1 and method == "normal" and _same_coding(populations):
        centres = sources.imputation_centres(records, points)
    ensembles = []
    for i, record in enumerate(records):
        source, chosen, remarks = stream(seed, 0, i), None, list[str]()
        posterior = getattr(record, "posterior", None)
        if not counted:
            drawn, remarks = sources.supplied_draws(record, draws, source)
            origin = "supplied"
        elif posterior is not None and method == "normal":
            count = len(posterior) if draws is None else _share(draws, i, points)
            chosen = np.linspace(0, len(posterior) - 1, min(count, len(posterior))).astype(np.intp)
            drawn, origin = posterior[chosen], "from the posterior"
        elif method == "bootstrap":
            count = _share(draws, i, points)
            drawn = sources.bootstrap_draws(record, count, cluster, source)
            clustered = cluster is not None or record.variance.units(record.sample) is not None
            origin = f"from the {'cluster ' * clustered}bootstrap"
            if len(drawn) < count:
                remarks = [f"{count - len(drawn):,} resamples had no finite fit and were left out."]
        else:
            count = _share(draws, i, points)
            drawn, remarks = sources.normal_draws(record, centres[i], count, source)
            origin = f"from the {record.variance.name} covariance"
        group_offsets = getattr(record, "group_offsets", None) if populations[i].groups else None
        if group_offsets and chosen is None:
            remarks.append("Group effects stay at their estimates; the intervals omit their error.")
        notes += [remark for remark in remarks if remark not in notes]
        params = np.vstack([points[i], drawn])
        ensembles.append(Ensemble(outcome, populations[i], params, group_offsets, chosen))

    if len(records) > 1:
        rule = "by Rubin's rule" if centres is not points else "in equal parts"
        origin += f", pooled over {len(records)} imputations {rule}"
    if outcome.transform is not None:
        notes.append(f"Results are brought back from {first.outcome}, assuming normal errors.")
    total = sum(len(ensemble.params) - 1 for ensemble in ensembles)
    return Simulation(
        ensembles=tuple(ensembles),
        variables=populations[0].variables(populations[1:]),
        names=tuple(sources.parameter_names(first)),
        categories=first.categories,
        lead=(f"{first.title}. {first.describe()[0]}", f"{total:,} draws {origin}"),
        notes=tuple(notes),
        others=others,
        level=level,
        seed=seed,
    )


def _records(models: Sequence[Any], given: Given) -> list[Model]:
    records = [as_model(model, given) for model in models]
    if not records:
        raise OptionError("simulate needs a fitted model, or a list of fits to imputed data.")
    for record in records:
        if "mixture" in record.kinds:
            raise ModelError(
                "Cannot simulate from a mixture: its theories have separate predictors and "
                "parameters. Fit one theory with pr.fit, and simulate from that."
            )
        if record.estimates is None:
            raise ModelError(
                f"Cannot simulate: {record.title} has predictions but no coefficients to draw."
            )
    kinds = {(r.family, r.outcome, r.categories, r.columns, r.source.variables) for r in records}
    if len(kinds) > 1:
        raise ModelError(
            "A list of models is taken as fits to multiply imputed data, so they must have the "
            "same family, outcome, categories and terms. Simulate different models one by one."
        )
    return records


def _share(draws: Any, i: int, points: Array) -> int:
    """How many of the draws fall to fit `i`."""
    m, k = points.shape
    count = check_count(
        "draws", DEFAULT_DRAWS if draws is None else draws, 2 * m, MOST_NUMBERS // k
    )
    return count // m + (i < count % m)


def _same_coding(populations: Sequence[Population]) -> bool:
    """Whether the fits' coefficients mean the same, as they do not if knots or centres differ."""
    rows = populations[0].frame.iloc[:: max(len(populations[0].frame) // 20, 1)]
    try:
        first, *rest = (population.code(rows) for population in populations)
    except DataError:
        return False
    return all(np.allclose(first, other, rtol=1e-9, atol=0) for other in rest)
