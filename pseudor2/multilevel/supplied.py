"""The measures that a multilevel or Bayesian fit works out for itself, each on first use."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from ..core.arrays import Array, row_blocks
from ..core.fits import Fits
from ..core.model import Supplied
from ..core.solver import null_sample
from ..errors import ModelError
from ..measures.multilevel import Variances
from ..measures.registry import get_measure
from .criteria import HIGH_K, Pointwise, log_likelihood, pointwise, predictor
from .design import Design
from .gibbs import Draws
from .laplace import Maximum, maximise

_SHARES = ("r2_marginal", "r2_conditional", "var_fixed")
_GROUP_SHARES = ("icc", "icc_unadjusted", "var_random", "mckelvey_zavoina_fixed")
_CRITERIA = (
    *("dic", "pd", "dic_pv", "pv", "mean_deviance", "deviance_at_mean"),
    *("waic", "p_waic", "waic_se", "looic", "p_loo", "looic_se"),
)


def variances(design: Design, draws: Draws) -> Variances:
    """Split the latent variance under each draw, from the columns' moments alone."""
    p, n, offset = *design.X.shape, design.problem.sample.offset
    X, beta = design.X, draws.params[:, :p]
    if offset is not None:
        X, beta = np.vstack([X, offset]), np.column_stack([beta, np.ones(len(beta))])
    root: Any = np.zeros((0, len(X)))
    centres = X.mean(axis=1)
    for rows in row_blocks(n, len(X) // 64):  # a factor keeps digits that a covariance loses
        root = np.linalg.qr(np.vstack([root, X[:, rows].T - centres]), mode="r")
    fixed, groups = np.square(beta @ root.T).sum(axis=1) / n, np.zeros(len(beta))
    if design.grouping is not None:
        Z = design.grouping.Z
        groups = np.einsum("sij,ij->s", draws.covariance, Z @ Z.T / n)
    logistic = np.full(len(beta), np.pi**2 / 3)
    return Variances(fixed, groups, np.exp(2 * draws.params[:, p]) if design.linear else logistic)


@dataclass(frozen=True, eq=False)
class Posterior:
    """A Bayesian fit's draws, and the costly summaries of them."""

    design: Design
    draws: Draws

    @cached_property
    def variances(self) -> Variances:
        return variances(self.design, self.draws)

    @cached_property
    def pointwise(self) -> Pointwise:
        return pointwise(self.design, self.draws)

    @cached_property
    def mean(self) -> Draws:
        """The posterior means as one draw; that of a residual SD is taken before its log."""
        draws, p = self.draws, len(self.design.X)
        params = draws.params.mean(axis=0)
        params[p:] = np.log(np.exp(draws.params[:, p:]).mean(axis=0))
        return Draws(
            params[None], draws.covariance.mean(axis=0)[None], draws.effects.mean(axis=0)[None]
        )

    @cached_property
    def criteria(self) -> dict[str, Supplied]:
        design, rows, mean = self.design, self.pointwise, self.mean
        eta = predictor(design, mean.params, mean.effects)
        at_mean = -2 * log_likelihood(design, eta, mean.params, slice(None)).sum()
        average, pv = rows.deviance.mean(), rows.deviance.var(ddof=1) / 2
        waic, looic = -2 * (rows.lppd - rows.p_waic), -2 * rows.elpd_loo
        values = {
            "dic": 2 * average - at_mean,
            "pd": average - at_mean,
            "dic_pv": average + pv,
            "pv": pv,
            "mean_deviance": average,
            "deviance_at_mean": at_mean,
            "waic": waic.sum(),
            "p_waic": rows.p_waic.sum(),
            "waic_se": np.sqrt(len(waic) * waic.var(ddof=1)),
            "looic": looic.sum(),
            "p_loo": (rows.lppd - rows.elpd_loo).sum(),
            "looic_se": np.sqrt(len(looic) * looic.var(ddof=1)),
        }
        notes = {"dic_pv": "pV penalises group effects more than pD, so it can reverse a ranking"}
        if high := int((rows.pareto_k > HIGH_K).sum()):
            notes["looic"] = (
                f"Pareto k is above {HIGH_K} in {high:,} of {len(looic):,} rows, so LOO, and WAIC "
                "with it, may be too favourable; see the fit's pointwise()"
            )
        if average < at_mean:
            notes["dic"] = "pD is negative, so the posterior mean is a poor summary; prefer LOOIC"
        return {k: Supplied(float(value), note=notes.get(k, "")) for k, value in values.items()}


@dataclass(frozen=True, eq=False)
class PosteriorMeasures(Mapping[str, Supplied]):
    """The criteria, and the posterior means and intervals of the variance shares."""

    posterior: Posterior
    level: float = 0.95
    ddof: int = 0

    @property
    def names(self) -> tuple[str, ...]:
        design = self.posterior.design
        groups = ("n_groups", *_GROUP_SHARES) if design.grouping else _GROUP_SHARES[:-1]
        latent = () if design.linear else ("mckelvey_zavoina",)
        return (*_SHARES, *groups, *latent, *_CRITERIA, "var_error", "nobs")

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, name: str) -> Supplied:
        if name not in self:
            raise KeyError(name)
        posterior, design = self.posterior, self.posterior.design
        problem, n = design.problem, len(design.y)
        if name in _CRITERIA:
            return posterior.criteria[name]
        if name in ("nobs", "n_groups"):
            return Supplied(design.grouping.n_groups if design.grouping and name != "nobs" else n)
        if name in _GROUP_SHARES and design.grouping is None:
            return Supplied(np.nan, note="the model has no group term such as (1 | g)")
        if name == "var_error":
            error = posterior.variances.error
            return self._summary(error) if design.linear else Supplied(float(error[0]))
        parts = posterior.variances
        if name == "mckelvey_zavoina":
            name = "mckelvey_zavoina_fixed"  # the same ratio, of the whole linear predictor
            if design.grouping is not None:
                parts = parts._replace(fixed=posterior.pointwise.predictor_variance)
        fits = problem.fits(posterior.draws.params, variances=parts, ddof=self.ddof)
        return self._summary(get_measure(name)(fits)[:, 0])

    def _summary(self, values: Array) -> Supplied:
        lower, upper = np.quantile(values, [0.5 - self.level / 2, 0.5 + self.level / 2])
        return Supplied(float(values.mean()), float(lower), float(upper))


@dataclass(frozen=True, eq=False)
class LikelihoodMeasures(Mapping[str, Supplied]):
    """A maximum-likelihood fit set against the pooled model, and against a null with groups."""

    design: Design
    maximum: Maximum
    points: int

    @cached_property
    def _known(self) -> dict[str, Supplied]:
        assert self.design.grouping is not None
        maximum, df = self.maximum, len(self.maximum.spread_se)
        gain = maximum.loglik - maximum.loglik_pooled
        chi2 = 2 * gain if gain > 1e-7 else 0.0
        fewer = special.chdtrc(df - 1, chi2) if df > 1 else float(not chi2)
        bound = "an upper bound, as several variances lie on the boundary" * (df > 1)
        known = {
            "n_groups": Supplied(self.design.grouping.n_groups),
            "lr_pooled_chi2": Supplied(chi2),
            "lr_pooled_p": Supplied(float(special.chdtrc(df, chi2) + fewer) / 2, note=bound),
        }
        if self.design.linear:
            twofold = Supplied(np.nan, note="use the marginal and the conditional R²")
            known |= dict.fromkeys(("r_squared", "r_squared_adj", "mcfadden_groups"), twofold)
            known["var_error"] = Supplied(float(np.exp(2 * maximum.estimate.params[0, -1])))
        return known

    @cached_property
    def _null(self) -> dict[str, Supplied]:
        problem, grouping = self.design.problem, self.design.grouping
        assert grouping is not None
        sample, terms = null_sample(problem.family, problem.sample), ("Intercept",)
        design = Design(
            replace(problem, sample=sample, terms=terms),
            replace(grouping, Z=sample.X[0], terms=terms),
        )
        try:
            null, note = maximise(design, self.points).loglik, ""
        except ModelError:
            null, note = np.nan, "that null's maximum was not reached"
        return {
            "loglik_null_groups": Supplied(null, note=note),
            "mcfadden_groups": Supplied(1 - self.maximum.loglik / null, note=note),
        }

    def __contains__(self, name: object) -> bool:
        return name in set(self)

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._known, "loglik_null_groups", "mcfadden_groups"]))

    def __len__(self) -> int:
        return len(set(self))

    def __getitem__(self, name: str) -> Supplied:
        if name not in self:
            raise KeyError(name)
        return self._known.get(name) or self._null[name]


def conditional_fits(design: Design, estimate: Draws, **known: object) -> Fits:
    """A batch of one on the working columns, whose predictions include the group effects."""
    basis, problem = design.basis, design.problem
    eta = predictor(design, estimate.params, estimate.effects)
    n_spreads = len(design.spread_labels) - design.linear
    return problem.fits(
        basis.reduce(estimate.params),
        basis.working(problem.sample),
        linear_predictor=eta[:, None],
        n_params=basis.n_params + n_spreads,
        **known,
    )
