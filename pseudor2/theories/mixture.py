"""The result of `fit_mixture`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.coefficients import coefficient_frame
from ..core.family import Label
from ..core.frames import as_frame, is_frame
from ..core.gaps import skipping_gaps
from ..core.model import Model
from ..core.source import Term
from ..core.variance import Clustered
from ..errors import ModelError, OptionError, check_level, unknown, warn
from ..mcmc.chains import Run
from ..models.estimation import maximum_likelihood
from ..tables import Table
from . import plots
from .consistency import Consistency, UnknownTheoryError, select
from .diagnosis import Diagnosis
from .display import mixture_table
from .mixing import MixingModel
from .posterior import sandwich_draws, thinned, unit_posteriors, weighted_draws
from .search import Search, leading_maxima
from .specification import Specification

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Mixture(Model):
    """A mixture of theories: a model like any other, whose equations are the theories.

    Attributes
    ----------
    working, working_covariance : (k,), (k, k)
        The estimates and their covariance, on the columns of the specification's likelihood.
    run
        The chains of a Bayesian fit, on those columns too.
    """

    specification: Specification
    search: Search
    diagnosis: Diagnosis
    working: Array
    working_covariance: Array
    run: Run[Array] | None = None

    @property
    def kinds(self) -> tuple[str, ...]:
        return ("mixture", *self.family.kinds)

    @property
    def labels(self) -> list[Label]:
        return self.specification.labels

    @cached_property
    def terms(self) -> dict[str, Term]:
        """The terms by name, each with its places among the parameters of all equations."""
        found: dict[str, Term] = {}
        spec = self.specification
        places = spec.split(np.arange(len(self.labels), dtype=float)[None])
        for source, basis, own in zip(self.part_sources, spec.bases, places, strict=True):
            for term in source.terms:
                before = found[term.name].columns if term.name in found else ()
                at = (
                    basis.family.split(own)[0][..., list(term.columns)].ravel().astype(int).tolist()
                )
                found[term.name] = term._replace(columns=(*before, *at))
        return found

    @property
    def df(self) -> float:
        return self.variance.df

    @property
    def has_groups(self) -> bool:
        return self.specification.grouped

    @property
    def group_columns(self) -> frozenset[Any]:
        """The column that makes the groups, if one does."""
        return frozenset([self.specification.unit_labels.name] if self.has_groups else [])

    def by_groups(self) -> Self:
        """The model with its groups as clusters, for statistics that are sums over rows.

        A group's rows follow one theory, so their errors of prediction are correlated.
        """
        spec = self.specification
        if not spec.grouped or self.variance.units(self.sample) is not None:
            return self
        variance = Clustered.of(spec.unit_codes, str(spec.unit_labels.name or ""))
        return replace(self, variance=variance, fits=replace(self.fits, variance=variance))

    @property
    def n_units(self) -> int:
        return round(self.specification.unit_counts.sum())

    @property
    def n_params(self) -> int:
        return self.specification.likelihood.n_params

    @property
    def doubt(self) -> str:
        """Why this fit has no standard errors, intervals or consistent units; empty if it has."""
        return self.diagnosis.doubt

    @property
    def draws(self) -> pd.DataFrame:
        """A Bayesian fit's draws of the parameters, chain after chain."""
        if self.run is None:
            raise ModelError("Only a fit with method='bayes' has draws.")
        return pd.DataFrame(self._draws, columns=self._index, copy=True)

    @property
    def shares(self) -> pd.Series:
        """Each theory's population share: its mixing probability, averaged over the units."""
        return self.share_intervals().set_index("theory")["estimate"].rename("share")

    @property
    def row_shares(self) -> pd.Series:
        """The share of the observations that each theory holds, by their units' posteriors."""
        sizes = self.specification.likelihood.unit_sizes @ self._posterior
        return pd.Series(sizes / sizes.sum(), index=self._theories, name="share")

    @property
    def posterior(self) -> pd.DataFrame:
        """Each unit's probability of following each theory, given its outcomes."""
        return self._by_unit(self._posterior)

    @property
    def prior(self) -> pd.DataFrame:
        """Each unit's mixing probabilities, which do not use its outcomes."""
        priors = self._mixing.priors(self._mixing.unit_design)
        return self._by_unit(sum(priors, np.zeros(1)).T / len(self._mixing.draws))

    @cached_property
    def pooled(self) -> Model:
        """One regression on every theory's terms, fitted to the same rows."""
        return maximum_likelihood(self.specification.pooled)

    @property
    def n_starts(self) -> int:
        """How many starts were run, those that relabel a maximum included."""
        return self.search.n_starts

    @property
    def n_best(self) -> int:
        """How many of the starts reached the reported maximum."""
        return self.diagnosis.best.starts

    @property
    def maxima(self) -> pd.DataFrame:
        """Where the starts ended, highest first: loglik, starts, status, reported.

        `status` is "regular", "unbounded", "emptied" or "collapsed". `loglik` is NaN for a
        collapsed variance, and for the starts that a large data set left behind on a subsample.
        """
        best, search = self.diagnosis.best, self.search
        top = self.loglik if self.run is None else best.loglik  # a limit lies a little past a peak
        rows = [
            (top if p is best else p.loglik, p.starts, p.status, p is best) for p in search.peaks
        ]
        rows += [(np.nan, p.starts, p.status, False) for p in search.dropped]
        frame = pd.DataFrame(rows, columns=["loglik", "starts", "status", "reported"])
        frame["loglik"] = frame["loglik"].mask(frame["status"] == "collapsed")
        return frame.sort_values("loglik", ascending=False, kind="stable", ignore_index=True)

    def share_intervals(self, level: float = 0.95) -> pd.DataFrame:
        """One row a theory: theory, estimate, se, lower, upper."""
        return self._mixing.shares(check_level("level", level))

    def consistent(self, fdr: float = 0.05, *, exclusive: bool = True) -> Consistency:
        """List the units that are significantly consistent with each theory.

        A theory's list is the longest, in falling order of posterior, whose mean of
        (1 - posterior) is at most `fdr`. The posteriors allow for the uncertainty of the estimates.

        Parameters
        ----------
        fdr
            The share of each list that may be expected to follow another theory.
        exclusive
            List a unit only under its most probable theory. False reproduces Imai and Tingley's
            exact rule, which takes `posterior` as known and can put a unit on two lists.
        """
        if isinstance(fdr, bool) or not isinstance(fdr, int | float | np.number) or not 0 < fdr < 1:
            raise OptionError(f"fdr must lie between 0 and 1 (0.05 for 5%), not {fdr!r}.")
        weights = self.specification.unit_counts
        posterior, spread = self._posterior, np.zeros(1)
        if exclusive and not self.doubt:
            posterior, spread = self._uncertain_posterior
        members = select(posterior, weights, fdr, exclusive=exclusive, spread=spread)
        if self.doubt:
            warn(f"No unit is listed, because {self.doubt}.")
            members[:] = False
        frames = self._by_unit(members), self._by_unit(posterior)
        return Consistency(*frames, weights, float(fdr), exclusive, self.doubt)

    @skipping_gaps
    def predict(
        self, data: Any = None, *, offset: Any = None, params: Any = None, theory: Any = None
    ) -> pd.DataFrame:
        """Each category's probability, or the expected outcome, for the fitted or for new rows.

        The theories are weighted by their mixing probabilities, unless `theory` names one. A
        Bayesian fit averages over its draws. `params` are other values of the parameters.
        """
        spec = self.specification
        if theory is not None and theory not in spec.names:
            raise UnknownTheoryError(unknown("theory", theory, spec.names))
        draws = thinned(self._draws)
        if params is not None:
            draws = np.nan_to_num(np.asarray(params, float))[None]
            if draws.shape != (1, len(self.labels)):
                raise OptionError(f"params must hold {len(self.labels)} numbers, as ours do.")
        if data is None:
            once = np.unique(self.source.positions, return_index=True)[1]
            sample, index = self.sample.rows(once), self.source.labels[once]
        else:
            sample = self.sample_for(data, offset)
            index = as_frame(data).index if is_frame(data) else None
        means = spec.predictions(
            sample, draws, None if theory is None else spec.names.index(theory)
        )
        return pd.DataFrame(means.T, index=index, columns=list(self.categories) or [self.outcome])

    def scores(self) -> pd.DataFrame:
        """Each unit's unweighted gradient of the log-likelihood, one column a parameter."""
        spec = self.specification
        to_working = np.linalg.pinv(spec.restore(np.eye(self.n_params)), rtol=0)
        scores = to_working @ spec.likelihood.scores(self.working)
        return pd.DataFrame(scores.T, index=spec.unit_labels, columns=self._index)

    def ratio_name(self, equation: Any = None) -> str | None:
        """A mixing equation is a logit, whatever the theories' family."""
        mixing = self.labels[-self._mixing.draws.shape[1] :]
        if any(label.equation == equation for label in mixing):
            return "odds ratios"
        return self.family.ratio_name

    def rebased(self, base: Any) -> NoReturn:
        raise OptionError("Give a mixture its base category when you fit it: fit_mixture(base=).")

    def mixing_curve(
        self,
        over: str | None = None,
        values: Any = None,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        smooth: bool = False,
    ) -> pd.DataFrame:
        """Each theory's mixing probability over a variable of the mixing formula.

        Parameters
        ----------
        over, values
            The variable, which may be left out if there is only one, and its values: by default
            its levels, or a grid over its range.
        at
            Values for the other mixing variables. By default each is held at its mean over the
            units, or a factor at its commonest level.
        smooth
            Let the data choose the curve's shape, in place of the mixing formula. `over` can then
            be any number that describes the units.

        Returns
        -------
        DataFrame
            The mixing variables, then theory, estimate, se, lower and upper.
        """
        level = check_level("level", level)
        if not smooth:
            return self._mixing.curve(over, values, at, level)
        self.demand("smooth the mixing curve", "covariance")
        if at is not None:
            raise OptionError("A smooth curve averages over the other variables, so leave at out.")
        if not self.variance.trusts_model:
            raise ModelError(
                "A smooth curve needs independent units without sampling weights. For a flexible "
                "curve with design-based errors, fit with mixing='~ bs(w, df=4)'."
            )
        return self._mixing.smooth(self.working, over, values, level)

    def plot_mixing(
        self,
        over: str | None = None,
        values: Any = None,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        smooth: bool = False,
        ax: Axes | None = None,
    ) -> Axes:
        """Plot `mixing_curve` with its band."""
        curve = self.mixing_curve(over, values, at=at, level=level, smooth=smooth)
        over = curve.columns[0]
        discrete = over in self._mixing.source.levels or len(curve) <= 2 * len(self._theories)
        return plots.plot_mixing(curve, self._mixing.observed(over), discrete, ax)

    def plot_posterior(self, *, ax: Axes | None = None) -> Axes:
        """Plot the units' posteriors in falling order. Cliffs mean well-separated theories."""
        return plots.plot_posterior(self.posterior, self.specification.unit_counts, ax)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Plot the mixing probability over its first variable, or else the posteriors."""
        variables = self._mixing.source.variables
        return self.plot_mixing(variables[0], ax=ax) if variables else self.plot_posterior(ax=ax)

    def describe(self) -> tuple[str, ...]:
        outcome, rows = super().describe()
        if self.specification.grouped:
            rows += f"; {self.n_units:,} groups"
        return outcome, rows

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """One row a parameter: equation, term, kind, estimate, se, statistic, p, lower, upper.

        A Bayesian fit has posterior means, standard deviations and quantiles, no tests, and the
        further columns ess and rhat.
        """
        if self.run is None:
            return super().to_frame(level)
        half, estimate = check_level("level", level) / 2, self._shown_estimates()
        lower, upper = np.quantile(self._draws, [0.5 - half, 0.5 + half], axis=0) + 0 * estimate
        ess, rhat = np.full((2, len(estimate)), np.nan)
        ess[~np.isnan(estimate)], rhat[~np.isnan(estimate)] = self.run.ess, self.run.rhat
        none = np.full(len(estimate), np.nan)
        own = {"statistic": none, "p": none, "lower": lower, "upper": upper}
        return coefficient_frame(self.labels, estimate, self._errors, level, **own).assign(
            ess=ess, rhat=rhat
        )

    def table(self, digits: int = 3) -> Table:
        return mixture_table(self, digits)

    @cached_property
    def _draws(self) -> Array:
        """The user's parameters (draws, k): those of the chains, or the one estimate."""
        draws = self.working if self.run is None else self.run.draws
        return self.specification.restore(draws.reshape(-1, self.n_params))

    @cached_property
    def _posterior(self) -> Array:
        if self.run is not None:
            return self._uncertain_posterior[0]
        return self.specification.likelihood.expectation(self.working[None])[1][0].T

    @cached_property
    def _uncertain_posterior(self) -> tuple[Array, Array]:
        """The mean and the standard deviation of the units' posteriors, as the parameters vary."""
        likelihood = self.specification.likelihood
        if self.run is not None:
            draws = self.run.draws.reshape(-1, self.n_params)
            return unit_posteriors(likelihood, thinned(draws, likelihood.n_rows))
        if self.variance.trusts_model:
            maxima = leading_maxima(self.search)
            return unit_posteriors(likelihood, *weighted_draws(likelihood, maxima))
        draws = sandwich_draws(likelihood, self.working, self.working_covariance)
        return unit_posteriors(likelihood, draws)

    @cached_property
    def _mixing(self) -> MixingModel:
        draws = self.specification.split(self._draws)[-1]
        own = slice(-draws.shape[1], None)
        covariance = np.asarray(self.reported)[own, own] if self.run is None else None
        separated = self.infinite is not None and bool(self.infinite[own].any())
        return MixingModel(self.specification, draws, covariance, separated)

    @cached_property
    def _index(self) -> pd.Index:
        return pd.MultiIndex.from_tuples([la[:2] for la in self.labels], names=["equation", "term"])

    def _shown_estimates(self) -> Array:
        aliased = np.concatenate([basis.aliased for basis in self.specification.bases])
        return np.where(aliased, np.nan, super()._shown_estimates())

    @property
    def _theories(self) -> pd.Index:
        return pd.Index(self.specification.names, name="theory", tupleize_cols=False)

    def _by_unit(self, values: np.ndarray) -> pd.DataFrame:
        labels = self.specification.unit_labels
        return pd.DataFrame(values, index=labels, columns=self._theories, copy=True)
