"""`fit_multilevel`: pooled, fixed-effect and hierarchical models from one call."""

from collections.abc import Mapping, Sequence
from typing import Any

from threadpoolctl import threadpool_limits

from ..core.runner import root_seed, stream
from ..errors import OptionError, check_choice, check_count
from ..mcmc.chains import Schedule
from ..models.estimation import maximum_likelihood
from .design import build_design
from .gibbs import Sampler
from .laplace import maximise
from .mixing import run
from .model import MultilevelModel
from .priors import Priors, resolve
from .record import bayesian_record, likelihood_record

_FAMILIES = ("binary", "linear")


def fit_multilevel(
    formula: str,
    data: Any,
    *,
    method: str = "bayes",
    family: str = "binary",
    priors: Priors | None = None,
    draws: int = 1000,
    chains: int = 4,
    warmup: int | None = None,
    max_thin: int = 50,
    quadrature: int = 1,
    categories: Sequence[Any] | None = None,
    weights: Any = None,
    offset: Any = None,
    context: Mapping[str, Any] | None = None,
    progress: bool | None = None,
    rng: Any = None,
) -> MultilevelModel:
    """Fit a logit or linear model to clustered data. Rows with missing values are left out.

    Parameters
    ----------
    formula
        With one group term, as in ``"y ~ x + (1 | g)"`` or ``"y ~ x + (1 + x | g)"``. Without
        one the model is pooled, and with ``C(g)`` it has fixed effects.
    data
        A pandas or polars frame, or a dict of columns.
    method
        "bayes" for exact MCMC, or "ml" for maximum likelihood (not REML).
    family
        "binary", with the logit link, or "linear".
    priors
        See `Priors`. The defaults are weakly informative, and scale with the data. Maximum
        likelihood uses no priors, and none of the sampler's options.
    draws, chains, warmup
        The draws to keep from each chain, the number of chains, and the sweeps that tune them
        first (by default 100 for a varying intercept, and more with slopes).
    max_thin
        Chains that have not mixed are run on, keeping up to one sweep in this many. If that is
        not enough, the fit is refused.
    quadrature
        For "ml" with one varying term: the points of adaptive Gauss-Hermite quadrature.
        1 is the Laplace approximation; small groups call for 15 or so.
    categories, weights, offset, context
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
    check_count("quadrature", quadrature, 1, 100)
    if not isinstance(priors, Priors | None):
        raise OptionError("Give priors as pr.Priors(coef_sd=..., group_sd=...).")
    if method == "bayes" and quadrature > 1:
        raise OptionError("quadrature is for method='ml'. The sampler is exact without it.")
    design = build_design(
        formula, data, context, family=family, categories=categories, weights=weights, offset=offset
    )
    q = 0 if design.grouping is None else len(design.grouping.terms)
    if quadrature > 1 and q > 1:
        raise OptionError("quadrature needs a single varying term. Leave it at 1, for Laplace.")
    with threadpool_limits(1, user_api="blas"):  # the products are small; threads only wait
        if method == "bayes":
            prior = resolve(priors or Priors(), design)
            usual = 100 if q < 2 else 150 * q
            schedule = Schedule(
                draws, chains, usual if warmup is None else warmup, max_thin, progress
            )
            sampler = Sampler(design, prior, chains, stream(root_seed(rng)))
            return MultilevelModel(bayesian_record(design, run(sampler, schedule)), design, prior)
        if not q:
            return MultilevelModel(maximum_likelihood(design.problem), design)
        points = 1 if design.linear else quadrature
        return MultilevelModel(likelihood_record(design, maximise(design, points), points), design)
