"""`fit_mixture`: which theory explains which cases."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..core.runner import root_seed
from ..errors import OptionError, check_choice, check_count
from ..families import CATEGORICAL
from ..mcmc.chains import Schedule
from .estimator import Estimator
from .mixture import Mixture
from .specification import specify

FAMILIES = (*CATEGORICAL, "binomial", "linear", "poisson")
MOST_STARTS = 10_000
_SCHEDULE = {"draws": 1_000, "chains": 4, "warmup": 200}


def fit_mixture(
    theories: Mapping[Any, str],
    data: Any,
    *,
    family: str = "binary",
    link: str | None = None,
    groups: Any = None,
    mixing: str | None = "~ 1",
    method: str = "ml",
    starts: int | None = None,
    rng: Any = None,
    categories: Sequence[Any] | None = None,
    base: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    cluster: Any = None,
    offset: Any = None,
    context: Mapping[str, Any] | None = None,
    draws: int | None = None,
    chains: int | None = None,
    warmup: int | None = None,
    progress: bool | None = None,
) -> Mixture:
    """Fit a finite mixture in which each unit follows one of several theories.

    Rows that miss a variable of any formula are left out of all.

    Parameters
    ----------
    theories
        Each theory's name and formula, all with the same outcome.
    data
        A pandas or polars frame, or a dict of columns.
    family
        "binary", "ordinal", "multinomial", "linear" or "poisson".
    groups
        A column name or values. A group's rows follow one theory together; without groups,
        each row is a unit.
    mixing
        The unit-level predictors of which theory applies, such as ``"~ w"``: a multinomial logit
        against the first theory.
    method
        "ml" for maximum likelihood, or "bayes" to sample the posterior of logit or linear theories.
    starts
        The number of starts. By default 48, and up to 240 while few agree on the best maximum.
        The best maxima are also restarted with their classes handed to other theories.
    rng
        A seed or generator for the starts and the chains.
    weights, weight_type
        As in `fit`. Frequencies repeat a unit, or with `groups` a row within its group. Sampling
        weights belong to whole units.
    cluster
        A column name or values, for units that are not independent.
    draws, chains, warmup
        For "bayes": the draws kept from each chain (1,000), the number of chains (4), and the
        sweeps before the first draw (200).
    progress
        Whether to show a progress bar. By default it appears in a terminal after a second.
    link, categories, base, offset, context
        As in `fit`, for every theory.

    Raises
    ------
    ModelError
        If two theories have the same predictors, or no start reaches a proper maximum. A fit that
        the data do not identify warns instead, and has a `doubt` and no standard errors.

    References
    ----------
    Imai and Tingley (2012), A statistical method for empirical testing of competing theories,
    American Journal of Political Science 56(1).

    Examples
    --------
    >>> import numpy as np
    >>> draw = np.random.default_rng(0)
    >>> x1, x2, noise = draw.normal(size=(3, 500))
    >>> y = np.where(draw.random(500) < 0.7, 2 * x1, -2 * x2) + 0.5 * noise
    >>> data = {"y": y, "x1": x1, "x2": x2}
    >>> mix = fit_mixture({"a": "y ~ x1", "b": "y ~ x2"}, data, family="linear", rng=0)
    >>> mix.shares.round(1).to_dict()
    {'a': 0.7, 'b': 0.3}
    """
    check_choice("family", family, FAMILIES)
    starts = None if starts is None else check_count("starts", starts, 1, MOST_STARTS)
    lengths = {"draws": draws, "chains": chains, "warmup": warmup}
    given: dict[str, Any] = {name: value for name, value in lengths.items() if value is not None}
    schedule = None
    if check_choice("method", method, ("ml", "bayes")) == "bayes":
        schedule = Schedule(**(_SCHEDULE | given), progress=progress)
    elif given:
        raise OptionError("draws, chains and warmup are for method='bayes'.")
    problem, units = specify(
        theories,
        data,
        groups,
        mixing,
        cluster,
        family=family,
        link=link,
        categories=categories,
        base=base,
        weights=weights,
        weight_type=weight_type,
        offset=offset,
        context=context,
    )
    return Estimator(tuple(theories), units, starts, root_seed(rng), schedule, progress)(problem)
