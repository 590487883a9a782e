"""`fit_mixture`: which theory explains which cases."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..core.runner import generator
from ..core.solver import solve
from ..errors import check_choice, check_count, warn
from ..families import CATEGORICAL
from .diagnosis import diagnose
from .mixture import Mixture
from .record import mixture_record
from .search import search
from .specification import specify

FAMILIES = (*CATEGORICAL, "linear", "poisson")
MOST_STARTS = 10_000


def fit_mixture(
    theories: Mapping[Any, str],
    data: Any,
    *,
    family: str = "binary",
    link: str | None = None,
    groups: Any = None,
    mixing: str | None = "~ 1",
    starts: int | None = None,
    rng: Any = None,
    categories: Sequence[Any] | None = None,
    base: Any = None,
    weights: Any = None,
    offset: Any = None,
    context: Mapping[str, Any] | None = None,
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
    starts
        The number of starts. By default 48, and up to 240 while few agree on the best maximum.
        The best maxima are also restarted with their classes handed to other theories.
    rng
        A seed or generator for the starts.
    weights
        A column name or whole numbers: how many times each row was observed.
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
    >>> draw = np.random.default_rng(0)
    >>> x1, x2, noise = draw.normal(size=(3, 500))
    >>> y = np.where(draw.random(500) < 0.7, 2 * x1, -2 * x2) + 0.5 * noise
    >>> data = {"y": y, "x1": x1, "x2": x2}
    >>> mix = fit_mixture({"a": "y ~ x1", "b": "y ~ x2"}, data, family="linear", rng=0)
    >>> mix.shares.round(1).to_dict()
    {'a': 0.7, 'b': 0.3}
    """
    family = check_choice("family", "binary" if family == "binomial" else family, FAMILIES)
    starts = None if starts is None else check_count("starts", starts, 1, MOST_STARTS)
    source = generator(rng)
    spec = specify(
        theories,
        data,
        groups,
        mixing,
        family=family,
        link=link,
        categories=categories,
        base=base,
        weights=weights,
        offset=offset,
        context=context,
    )
    likelihood = spec.likelihood
    everyone = np.ones((1, likelihood.units.n_rows))
    with np.errstate(all="ignore"):  # starts that go astray overflow, and are then set aside
        samples = (likelihood.weighted(m, everyone) for m in range(likelihood.n_theories))
        alone = [solve(likelihood.family, sample, tol=1e-6) for sample in samples]
        found = search(likelihood, alone, starts, source)
        diagnosis = diagnose(likelihood, spec.names, alone, found)
    for message in diagnosis.warnings:
        warn(message)
    unit_loglik, posterior = likelihood.expectation(diagnosis.best.params[None])
    return Mixture(mixture_record(spec, diagnosis, unit_loglik), posterior[0].T, found, diagnosis)
