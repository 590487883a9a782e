"""Effects by group: which rows each group has, and the noise that comes from having those rows.

An average effect depends on the rows that it is averaged over. Two groups' effects therefore
differ by chance even where the model treats them alike, and a test must allow for that.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from ..core.arrays import Array, Indices
from ..core.frames import plain
from ..core.model import Model
from ..errors import DataError, OptionError
from .changes import Plan
from .coding import is_bayesian
from .delta import Uncertainty
from .gradients import row_slopes
from .group_effects import GroupEffects, named_in
from .jacobians import Response
from .population import Population
from .scenarios import Scenario

MOST_GROUPS = 2000
MOST_NUMBERS = 100_000_000


class Case(NamedTuple):
    """A group under a scenario, with its places in the sample and its population in each fit."""

    labels: dict[str, Any]
    scenario: Scenario
    rows: Sequence[Indices | slice]
    populations: Sequence[Population]


def read_groups(
    fits: Sequence[Model], by: Any, kept: Sequence[Indices | slice]
) -> list[tuple[dict[str, Any], list[Indices]]]:
    """Each group's labels, and its places among the `kept` rows of each fit's sample."""
    each: list[dict[tuple[Any, ...], Indices]] = []
    for fit, rows in zip(fits, kept, strict=True):
        keys = _keys(fit, by).iloc[rows]
        if keys.isna().any(axis=None):
            raise DataError("by has missing values in the fitted rows. Leave them out with where=.")
        grouped = keys.groupby(list(keys), observed=True)
        check_size(grouped.ngroups, 1)
        each.append({key: own.index.to_numpy() for key, own in grouped})
    if any(own.keys() != each[0].keys() for own in each):
        raise DataError("Some group of by is absent from some imputations. Merge the rare groups.")
    return [
        (dict(zip(keys, map(plain, key), strict=True)), [own[key] for own in each])
        for key in each[0]
    ]


def check_size(n_cases: int, each: int) -> None:
    if n_cases > MOST_GROUPS or n_cases * each > MOST_NUMBERS:
        raise OptionError(
            f"{n_cases:,} groups and scenarios are too many: the limits are {MOST_GROUPS:,} of "
            f"them, and {MOST_NUMBERS:,} numbers in all. Ask for fewer, or name some variables."
        )


def row_noise(
    fits: Sequence[Model],
    responses: Sequence[Response],
    cases: Sequence[Case],
    plans: Sequence[Plan],
) -> Array:
    """Roots (fits, quantities, quantities) of each effect's covariance over samples of rows."""
    n_labels, roots = len(responses[0].outcome.labels), []
    n_effects = sum(len(plan.effects) for plan in plans)
    check_size(len(cases), n_labels * fits[0].sample.n_rows)
    check_size(len(cases), len(cases) * (n_effects * n_labels) ** 2)
    for i, (fit, response) in enumerate(zip(fits, responses, strict=True)):
        populations = [c.populations[i].under(c.scenario.values, merge=False) for c in cases]
        blocks = []
        for each in zip(*(_row_effects(p, response, plans) for p in populations), strict=True):
            influence = np.zeros((len(cases), n_labels, fit.sample.n_rows))
            for into, case, own, values in zip(influence, cases, populations, each, strict=True):
                mean = np.average(values, axis=1, weights=own.weights, keepdims=True)
                into[:, case.rows[i]] = np.nan_to_num(values - mean) / own.weights.sum()
            covariance = fit.fits.variance_of_total(influence.reshape(1, -1, fit.sample.n_rows))
            variances, axes = np.linalg.eigh(covariance[0])
            blocks.append(axes * np.sqrt(variances.clip(0)))
        roots.append(block_diag(*blocks))
    return np.array(roots)


def group_noise(sources: Sequence[Uncertainty], cases: Sequence[Case], values: Array) -> Array:
    """The same for samples of a multilevel fit's groups, given values (fits, quantities, 1 + k).

    It is empty where the fixed part's variance holds that noise already. Groups that are asked
    about one by one stay as they are.
    """
    roots, named = [], named_in(case.scenario.values for case in cases)
    for i, (source, own) in enumerate(zip(sources, values, strict=True)):
        effects = GroupEffects.of(source.model) if is_bayesian(source.model) else source.groups
        if effects is None:
            return values[..., :0]
        held = [
            named.issuperset(g.columns) or not any(np.ptp(g.codes[c.rows[i]]) for c in cases)
            for g in effects.groupings
        ]
        count = sum(len(g.Z) * g.n_groups for g in effects.groupings)
        gradients = own[:, 1 : 1 + len(source.coding.point)][:, -count:]
        root = effects.redrawn(np.nan_to_num(gradients), held)
        roots.append(np.pad(root, [(0, 0), (0, len(root) - root.shape[1])]))
    return np.array(roots)


def _row_effects(
    population: Population, response: Response, plans: Sequence[Plan]
) -> Iterator[Array]:
    """Each effect in every row: (labels, rows)."""
    coefficients = population.coding.split(population.coding.point[None])[0]
    for plan in plans:
        if plan.extent:
            yield row_slopes(population, response, coefficients, plan.name, plan.extent)
            continue
        designs = (population.under(setting, merge=False).design for setting in plan.settings)
        means = (
            response.outcome.mean(X.times(coefficients), response.ancillary)[0] for X in designs
        )
        base = next(means)
        yield from (mean - base for mean in means)


def _keys(model: Model, by: Any) -> pd.DataFrame:
    """The values of `by` for each row of the sample."""
    names = [by] if isinstance(by, str) else by
    named = isinstance(names, list | tuple) and 0 < len(names) < model.sample.n_rows
    given = {n: n for n in names} if named else {getattr(by, "name", None) or "group": by}
    source = model.source

    def values(own: Any) -> Any:
        if named and source.frame is None and own in source.columns:
            return model.sample.design.keep([source.columns.index(own)]).dense()[0, 0]
        return source.column(own, "groups").array

    return pd.DataFrame({str(name): values(own) for name, own in given.items()})
