"""A model fitted by the Bayesian method."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import Array
from ...core.coefficients import coefficient_frame, coefficient_rows
from ...core.reasons import Reason
from ...core.runner import stream
from ...errors import MissingExtraError, listing, sentence
from ...mcmc.chains import Run, Schedule
from ...measures.multilevel import GROUP_SHARES, OF_FIXED_PART, SHARES, Pointwise, Variances
from ...measures.registry import Measure, get_measure
from ...tables import Section, format_number
from ..draws import Draws
from ..hierarchy import Hierarchy
from ..model import MultilevelModel
from .checks import PredictiveCheck, Statistics, predictive_check
from .criteria import pointwise
from .gibbs import Sampler
from .mixing import run_until_mixed
from .priors import Prior, Priors, resolve

HIGH_K = 0.7
_NO_MAXIMUM = Reason(
    "bayesian", "a Bayesian fit does not maximise the likelihood; compare by DIC, WAIC or LOOIC"
)
_NO_GROUPS = Reason("pooled", "the model has no group term such as (1 | g)")


@dataclass(frozen=True, eq=False)
class Posterior:
    """A Bayesian fit's draws, and the costly summaries of them."""

    hierarchy: Hierarchy
    draws: Draws

    @cached_property
    def variances(self) -> Variances:
        return self.hierarchy.variances(self.draws)

    @cached_property
    def pointwise(self) -> Pointwise:
        return pointwise(self.hierarchy, self.draws)

    @property
    def mean(self) -> Draws:
        """The posterior means as one draw; that of a residual SD is taken before its log."""
        draws = self.draws
        params = draws.params.mean(axis=0, keepdims=True)
        if self.hierarchy.linear:
            params[0, -1] = np.log(np.exp(draws.params[:, -1]).mean())
        each = (draws.covariances, draws.effects)
        return Draws(params, *(tuple(a.mean(axis=0, keepdims=True) for a in part) for part in each))


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class BayesianModel(MultilevelModel):
    """A `MultilevelModel` with posterior draws. Its estimates are their means."""

    run: Run[Draws]
    prior: Prior
    summaries: Posterior

    @property
    def kinds(self) -> tuple[str, ...]:
        return ("bayesian", "multilevel") if self.hierarchy.groupings else ("bayesian",)

    @property
    def loglik(self) -> float:
        self.demand("give the log-likelihood", "maximum")
        return super().loglik

    @property
    def posterior(self) -> Array:
        return self.run.draws.params

    @property
    def draws(self) -> dict[str, Array]:
        """The posterior draws (chain, draw) of each term of `to_frame`."""
        return {term: values.copy() for term, values in self.run.named.items()}

    @property
    def priors(self) -> pd.DataFrame:
        """Every prior in use, the defaults included: term, prior."""
        return self.prior.to_frame(self.hierarchy)

    def own_value(self, measure: Measure, level: float | None) -> Any:
        """The posterior mean and interval of each share of the variance."""
        parts = self.summaries.variances
        if measure.name == "mckelvey_zavoina":  # the same ratio, of the whole linear predictor
            measure = get_measure("mckelvey_zavoina_fixed")
            if self.hierarchy.groupings:
                parts = parts._replace(fixed=self.summaries.pointwise.predictor_variance)
        elif measure.name not in SHARES and not (
            measure.name == "var_error" and self.hierarchy.linear
        ):
            return None
        values, limits = self._over(measure, parts, level or 0.95)
        return values.mean(axis=0), *limits

    def remark_on(self, measure: Measure) -> str:
        """A doubt about one measure's value."""
        if measure.name == "dic_pv":
            return "pV penalises group effects more than pD, so it can reverse a ranking"
        if measure.name == "dic" and get_measure("pd")(self.fits) < 0:
            return "pD is negative, so the posterior mean is a poor summary; prefer LOOIC"
        if measure.name == "looic" and (high := (self.summaries.pointwise.pareto_k > HIGH_K).sum()):
            return (
                f"Pareto k is above {HIGH_K} in {high:,} of {self.nobs:,.0f} rows, so LOO, "
                "and WAIC with it, may be too favourable; see the fit's pointwise()"
            )
        return ""

    def pointwise(self, *, smooth_all: bool = False) -> pd.DataFrame:
        """Each observation's part of the criteria: lppd, p_waic, elpd_loo and pareto_k.

        A row whose importance ratios all stay below twice their mean needs no smoothing, and has
        no `pareto_k`, unless `smooth_all` asks for it.
        """
        rows = (
            pointwise(self.hierarchy, self._draws, smooth_all=True)
            if smooth_all
            else self.summaries.pointwise
        )
        columns = {k: getattr(rows, k) for k in ("lppd", "p_waic", "elpd_loo", "pareto_k")}
        return pd.DataFrame(columns, index=self.source.labels)

    def predictive_check(
        self,
        statistics: Statistics = None,
        *,
        by_group: bool = False,
        groups: Any = None,
        new_groups: bool = False,
        draws: int = 1000,
        rng: Any = None,
    ) -> PredictiveCheck:
        """Compare statistics of the outcome with those of data replicated from the posterior.

        Parameters
        ----------
        statistics
            Built-in names or functions: one, a list, or a dict by name. The names are "mean",
            "sd", "min", "max", "sd_of_group_means", "groups_with_no_event" and
            "groups_with_only_events". A function takes the outcome as an array, or the outcome
            and the data's rows, and returns a number. Categories are coded from 0.
        by_group
            Compute each statistic within each group; by default the mean.
        groups
            A column or values. The default is the first group term's, which a pooled model lacks.
        new_groups
            Draw fresh group effects, which tests their normal distribution as well.
        draws, rng
            The number of replications, at most one a posterior draw, and a seed or generator.
        """
        if new_groups:
            self._grouping(None, "draw new groups")
        return predictive_check(
            self.hierarchy, self._draws, statistics, by_group, groups, new_groups, draws, rng
        )

    def to_arviz(self, *, log_likelihood: bool = False) -> Any:
        """Export the draws, with the group effects, to ArviZ (``pip install arviz``).

        `log_likelihood` adds the whole draws × rows matrix, which ArviZ's `loo` needs.
        """
        groups, layout = self._arviz_groups(log_likelihood)
        try:
            from arviz_base import from_dict

            return from_dict(groups, **layout)
        except ImportError:
            pass
        try:
            import arviz  # before version 1
        except ImportError as error:
            raise MissingExtraError(
                "Exporting needs ArviZ: pip install arviz. The plain arrays are in .draws."
            ) from error
        return arviz.from_dict(**groups, **layout)

    def _arviz_groups(self, with_likelihood: bool) -> tuple[dict[str, Any], dict[str, Any]]:
        hierarchy, draws, named, outcome = self.hierarchy, self._draws, self.draws, self.outcome
        shape = next(iter(named.values())).shape
        coords: dict[str, Any] = {"observation": np.arange(len(hierarchy.y))}
        dims = {outcome: ["observation"]}
        for t, (grouping, effects) in enumerate(
            zip(hierarchy.groupings, draws.effects, strict=True)
        ):
            tag = f"_{t + 1}" if t else ""
            coords |= {f"varying{tag}": list(grouping.terms), f"group{tag}": list(grouping.names)}
            dims[f"group_effects{tag}"] = [f"varying{tag}", f"group{tag}"]
            named[f"group_effects{tag}"] = effects.reshape(*shape, *effects.shape[1:]).copy()
        groups = {"posterior": named, "observed_data": {outcome: hierarchy.y.copy()}}
        if with_likelihood:
            matrix = hierarchy.loglik(hierarchy.predictor(draws), draws.params)
            groups["log_likelihood"] = {outcome: matrix.reshape(*shape, -1)}
        return groups, {"coords": coords, "dims": dims}

    @property
    def _draws(self) -> Draws:
        return self.run.draws

    def _coefficients(self, level: float) -> pd.DataFrame:
        values = np.reshape(list(self.run.named.values()), (len(self.run.named), -1))
        lower, upper = np.quantile(values, [0.5 - level / 2, 0.5 + level / 2], axis=1)
        none = np.full(len(values), np.nan)
        own = {"statistic": none, "p": none, "lower": lower, "upper": upper}
        moments = values.mean(axis=1), values.std(axis=1, ddof=1)
        frame = coefficient_frame(self.hierarchy.labels, *moments, level, **own)
        return frame.assign(ess=self.run.ess, rhat=self.run.rhat)

    def _columns(self, frame: pd.DataFrame, digits: int) -> tuple[list[str], list[Any]]:
        mixing = (
            [f"{ess:,.0f}", format_number(rhat, 3)]
            for ess, rhat in zip(self.run.ess, self.run.rhat, strict=True)
        )
        rows = coefficient_rows(frame, digits, tests=False)
        rows = [row if isinstance(row, Section) else [*row, *next(mixing)] for row in rows]
        return ["", "Mean", "SD", "95% interval", "ESS", "R-hat"], rows

    def _how(self, digits: int) -> str:
        chains, draws = next(iter(self.run.named.values())).shape
        how = f"Draws: {draws:,} in " + (f"each of {chains} chains" if chains > 1 else "one chain")
        return f"{how}, one kept in {self.run.thin} sweeps" if self.run.thin > 1 else how

    def _effect_spread(self, t: int, tails: Array) -> tuple[Array, Array]:
        effects = self._draws.effects[t]
        return effects.std(axis=0, ddof=1), np.quantile(effects, tails, axis=0)


def fit_bayesian(
    hierarchy: Hierarchy, priors: Priors, schedule: Schedule, seed: int, **fields: Any
) -> BayesianModel:
    """Sample until the chains have mixed."""
    prior = resolve(priors, hierarchy)
    run = run_until_mixed(Sampler(hierarchy, prior, schedule.chains, stream(seed)), schedule)
    posterior, notes = Posterior(hierarchy, run.draws), []
    lacks = dict.fromkeys(("maximum", "likelihood", "parameters"), _NO_MAXIMUM)
    if hierarchy.separated:
        unbounded = f"separation leaves the size of {listing(hierarchy.separated, 4)} to the prior"
        notes.append(sentence(unbounded))
        stated = priors.coef_sd or {}
        slopes = set(hierarchy.problem.columns).intersection(hierarchy.separated) - {"Intercept"}
        if isinstance(stated, Mapping) and not slopes <= set(stated):
            cure = "merge those levels, or state a prior with pr.Priors(coef_sd=)"
            why = Reason("separation", f"{unbounded}, and this measure with it; {cure}")
            lacks |= dict.fromkeys(OF_FIXED_PART, why)
    name = f"Bayesian multilevel {hierarchy.problem.family.title.lower()}"
    if not hierarchy.groupings:
        lacks |= dict.fromkeys(GROUP_SHARES, _NO_GROUPS)
        name = f"Bayesian {hierarchy.problem.family.title.lower()}"
    own = {"run": run, "prior": prior, "summaries": posterior, "name": name}
    reported = np.atleast_2d(np.cov(run.draws.params.T))
    return BayesianModel.around(
        hierarchy,
        posterior.mean,
        {"posterior": posterior},
        {},
        lacks,
        notes,
        reported=reported,
        **own,
        **fields,
    )
