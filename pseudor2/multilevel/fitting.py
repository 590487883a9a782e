"""`fit_multilevel`: pooled, fixed-effect and hierarchical models from one call."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from ..core.problem import Problem
from ..core.runner import root_seed
from ..errors import OptionError, check_choice, check_count
from ..mcmc.chains import Schedule
from .bayes.model import fit_bayesian
from .bayes.priors import Priors, check_terms
from .hierarchy import Hierarchy
from .ml.model import fit_marginal, fit_pooled
from .model import MultilevelModel
from .preparation import build_hierarchy, check_hierarchy, counted_out

_FAMILIES = ("binary", "ordinal", "linear")
_LINKS = ("logit", "probit", "cloglog", "loglog")


def fit_multilevel(
    formula: str,
    data: Any,
    *,
    method: str = "bayes",
    family: str = "binary",
    link: str | None = None,
    priors: Priors | None = None,
    draws: int = 1000,
    chains: int = 4,
    warmup: int | None = None,
    max_thin: int = 50,
    quadrature: int | None = None,
    categories: Sequence[Any] | None = None,
    weights: Any = None,
    weight_type: str | None = None,
    offset: Any = None,
    context: Mapping[str, Any] | None = None,
    progress: bool | None = None,
    rng: Any = None,
) -> MultilevelModel:
    """Fit a binary, ordinal or linear model to clustered data, on the complete rows.

    Parameters
    ----------
    formula
        With group terms as in lme4: ``(1 | g)``, ``(1 + x | g)``, crossed ``(1 | a) + (1 | b)``
        or nested ``(1 | a/b)``. Without one the model is pooled, and with ``C(g)`` it has fixed
        effects.
    data
        A pandas or polars frame, or a dict of columns.
    method
        "bayes" for exact MCMC, or "ml" for maximum likelihood (not REML).
    family, link
        "binary", "ordinal" or "linear". The link is "logit"; "ml" also takes "probit", "cloglog"
        and "loglog".
    priors
        See `Priors`. The defaults are weakly informative, and scale with the data. Maximum
        likelihood refuses priors, and has no use for the sampler's options.
    draws, chains, warmup
        The draws to keep from each chain, the number of chains, and the sweeps that tune them
        first (by default 100 for a varying intercept, and more with slopes).
    max_thin
        Chains that have not mixed are run on, keeping up to one sweep in this many. If that is
        not enough, the fit is refused.
    quadrature
        For "ml": the points of adaptive Gauss-Hermite quadrature in each dimension, 1 being the
        Laplace approximation. By default, points are added until more would change nothing.
    categories, weights, weight_type, offset, context
        As in `fit`. Weights must be frequencies.
    progress
        Show a bar. None shows it in a terminal or a notebook, once a second has passed.
    rng
        A seed or a NumPy generator.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> data = sm.datasets.grunfeld.load_pandas().data
    >>> model = fit_multilevel("invest ~ value + (1 | firm)", data, family="linear", method="ml")
    >>> list(model.to_frame()["term"])
    ['Intercept', 'value', 'sd_intercept', 'sigma']
    """
    check_choice("method", method, ("bayes", "ml"))
    family = check_choice("family", "binary" if family == "binomial" else family, _FAMILIES)
    if family != "linear" and link is not None:
        check_choice("link for a multilevel model", link, _LINKS)
    if quadrature is not None:
        check_count("quadrature", quadrature, 1, 100)
    if not isinstance(priors, Priors | None):
        raise OptionError("Give priors as pr.Priors(coef_sd=..., group_sd=...).")
    if method == "bayes" and quadrature is not None:
        raise OptionError("quadrature is for method='ml'. The sampler is exact without it.")
    if method == "ml" and priors is not None:
        raise OptionError("priors are for method='bayes'. Maximum likelihood has none.")
    if method == "bayes" and link in _LINKS[1:]:
        raise OptionError(f"The sampler has only the logit link. For {link!r}, pass method='ml'.")
    rows = {"weights": weights, "weight_type": weight_type, "offset": offset}
    hierarchy = build_hierarchy(
        formula, data, context, family=family, link=link, categories=categories, **rows
    )
    fit: Callable[..., MultilevelModel]
    if method == "bayes":
        priors, q = priors or Priors(), max((len(g.terms) for g in hierarchy.groupings), default=1)
        check_terms(priors, hierarchy)
        usual = 100 if q < 2 else 150 * q
        schedule = Schedule(draws, chains, usual if warmup is None else warmup, max_thin, progress)
        fit = partial(fit_bayesian, priors=priors, schedule=schedule, seed=root_seed(rng))
    elif hierarchy.groupings:
        fit = partial(fit_marginal, points=quadrature, progress=progress)
    else:
        fit = fit_pooled
    return _Estimator(hierarchy, fit).run(hierarchy)


@dataclass(frozen=True, eq=False)
class _Estimator:
    """Fits any of a model's rows, outcomes or fixed terms with its group terms and its method."""

    hierarchy: Hierarchy
    fit: Callable[..., MultilevelModel]

    def __call__(self, problem: Problem) -> MultilevelModel:
        return self.run(self.hierarchy.on(counted_out(problem)))

    def run(self, hierarchy: Hierarchy) -> MultilevelModel:
        if self.fit is not fit_pooled:
            check_hierarchy(hierarchy)
        with threadpool_limits(1, user_api="blas"):  # the products are small; threads only wait
            return self.fit(hierarchy, estimator=self)
