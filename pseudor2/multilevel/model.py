"""The result of `fit_multilevel`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.arrays import CACHE_FLOATS, Array
from ..core.frames import as_frame
from ..core.model import Record
from ..errors import MissingExtraError, ModelError, check_level
from ..mcmc.chains import Run
from ..models.new_data import new_offset
from ..tables import Result, Section, Table, format_number, format_p
from .checks import PredictiveCheck, Statistics, predictive_check
from .criteria import log_likelihood, pointwise, predictor
from .design import Design, Grouping
from .priors import Prior
from .record import MultilevelRecord
from .shrinkage import Shrinkage, shrinkage
from .supplied import PosteriorMeasures
from .within_between import WithinBetween, within_between

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class MultilevelModel(Result):
    """A model from `fit_multilevel`, for `fitstat`, `compare`, `regression_table` or `simulate`."""

    record: Record
    _design: Design
    _prior: Prior | None = None

    @property
    def params(self) -> pd.Series:
        """The posterior means, or the estimates, by term."""
        return self.to_frame().set_index("term")["mean"]

    @property
    def nobs(self) -> float:
        return self.record.nobs

    @property
    def loglik(self) -> float:
        """The maximised log-likelihood, with the group effects integrated out."""
        self.record.demand("give the log-likelihood", "maximum")
        return float(self.record.fits.loglik[0])

    @property
    def draws(self) -> dict[str, Array]:
        """The posterior draws (chain, draw) of each term of `to_frame`."""
        return {term: values.copy() for term, values in self._run("give draws").named.items()}

    @property
    def priors(self) -> pd.DataFrame:
        """Every prior in use, the defaults included: term, prior."""
        self._run("list priors")
        assert self._prior is not None
        return self._prior.to_frame(self._design)

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """One row a parameter: term, mean, sd, lower, upper, ess, rhat.

        For maximum likelihood, mean and sd are the estimate and its standard error, and ess
        and rhat are NaN. A collinear column that was left out has no row.
        """
        frame = self.record.coefficients(check_level("level", level))
        frame = frame.drop(index=self._design.basis.aliased).reset_index(drop=True)
        frame = frame.rename(columns={"estimate": "mean", "se": "sd"})
        if self._design.linear and not isinstance(self.record, MultilevelRecord):
            last, limits = len(frame) - 1, ["mean", "lower", "upper"]  # the core keeps log sigma
            frame.loc[last, limits] = np.exp(frame.loc[last, limits].astype(float))
            frame.loc[last, "sd"] *= frame.loc[last, "mean"]
            frame.loc[last, "term"] = next(iter(self._design.spread_labels))
        run = getattr(self.record, "run", None)
        ess, rhat = (np.nan, np.nan) if run is None else (run.ess, run.rhat)
        return frame[["term", "mean", "sd", "lower", "upper"]].assign(ess=ess, rhat=rhat)

    def group_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Each group's deviation from the common coefficients: group, term, n, mean, sd, limits.

        For maximum likelihood these are the conditional modes and their conditional SDs.
        """
        from scipy.special import ndtri

        record, grouping = self._hierarchy("give group effects")
        tails = 0.5 + np.array([-0.5, 0.5]) * check_level("level", level)
        mean = record.estimate.effects[0]
        if record.maximum is not None:
            sd = record.maximum.effect_sd
            limits = mean + ndtri(tails)[:, None, None] * sd
        else:
            effects = self._run("").draws.effects
            sd, limits = effects.std(axis=0, ddof=1), np.quantile(effects, tails, axis=0)
        q = len(grouping.terms)
        columns = zip(("mean", "sd", "lower", "upper"), (mean, sd, *limits), strict=True)
        return pd.DataFrame(
            {
                "group": grouping.labels.repeat(q),
                "term": np.tile(grouping.terms, grouping.n_groups),
                "n": grouping.sizes.repeat(q),
                **{name: values.T.ravel() for name, values in columns},
            }
        )

    def predict(self, data: Any = None, *, groups: bool = True, offset: Any = None) -> pd.Series:
        """The probability of the event, or the expected outcome, of the fitted or of new rows.

        A Bayesian fit averages it over the posterior. ``groups=False`` sets the group effects
        to zero, which describes a typical group and needs no group column.
        """
        record, source = self.record, self.record.source
        assert source.frame is not None and record.params is not None
        once = np.unique(source.positions, return_index=True)[1]
        if data is None:
            frame, rows = source.frame.iloc[source.positions[once]], record.sample.rows(once)
            X, shift = rows.X[0], rows.offset
        else:
            frame = as_frame(data)
            X, shift = source.design(frame), new_offset(record, frame, offset, len(frame))
        posterior = getattr(record, "posterior", None)
        params = record.params[None] if posterior is None else posterior
        means, step = np.empty(len(frame)), 8 * CACHE_FLOATS // len(params) + 1
        for part in (slice(start, start + step) for start in range(0, len(frame), step)):
            eta = params[:, : len(X)] @ X[:, part] + (0 if shift is None else shift[:, part])
            if groups and isinstance(record, MultilevelRecord):
                eta += record.group_offsets(frame.iloc[part], np.arange(len(params)))
            means[part] = record.family.mean(eta[:, None], params[:, len(X) :])[:, -1].mean(axis=0)
        return pd.Series(means, index=frame.index, name=record.outcome)

    def pointwise(self, *, smooth_all: bool = False) -> pd.DataFrame:
        """Each observation's part of the criteria: lppd, p_waic, elpd_loo and pareto_k.

        A row whose importance ratios all stay below twice their mean needs no smoothing, and has
        no `pareto_k`, unless `smooth_all` asks for it.
        """
        run, supplied = self._run("give pointwise criteria"), self.record.supplied
        assert isinstance(supplied, PosteriorMeasures)
        if smooth_all:
            rows = pointwise(self._design, run.draws, smooth_all=True)
        else:
            rows = supplied.posterior.pointwise
        columns = {k: getattr(rows, k) for k in ("lppd", "p_waic", "elpd_loo", "pareto_k")}
        return pd.DataFrame(columns, index=self.record.source.labels)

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
            and the data's rows, and returns a number.
        by_group
            Compute each statistic within each group; by default the mean.
        groups
            A column or values. The default is the model's groups, which a pooled model lacks.
        new_groups
            Draw fresh group effects, which tests their normal distribution as well.
        draws, rng
            The number of replications, at most one a posterior draw, and a seed or generator.
        """
        posterior = self._run("check predictions").draws
        if new_groups:
            self._hierarchy("draw new groups")
        return predictive_check(
            self._design, posterior, statistics, by_group, groups, new_groups, draws, rng
        )

    def shrinkage(self) -> Shrinkage:
        """Set each group's own, unpooled estimate beside its partially pooled one."""
        return shrinkage(self._design, self._hierarchy("show shrinkage")[0].estimate)

    def plot_shrinkage(self, term: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Plot `shrinkage` for one varying term; by default the first."""
        return self.shrinkage().plot(term, ax=ax)

    def within_between(self) -> WithinBetween:
        """Test whether the group effects correlate with the predictors (Mundlak 1978)."""
        record = self._hierarchy("compare effects within and between groups")[0]
        return within_between(self._design, getattr(record.supplied, "points", 1))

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

    def table(self, digits: int = 3) -> Table:
        record, run = self.record, getattr(self.record, "run", None)
        labels, rows = self._design.spread_labels, list[Sequence[str] | Section]()
        tests = record.coefficients().set_index("term")
        for row in self.to_frame().itertuples():
            if row.term == next(iter(labels), None):
                rows.append(Section("Spread"))
            mean, sd, lower, upper = (
                format_number(value, digits, keep_small=True)
                for value in (row.mean, row.sd, row.lower, row.upper)
            )
            if run is not None:
                last = [f"{row.ess:,.0f}", format_number(row.rhat, 3)]
            else:
                last = ["" if row.term in labels else format_p(tests.loc[row.term, "p"])]
            interval = f"[{lower}, {upper}]" if lower else ""
            rows.append([labels.get(row.term, row.term), mean or "n/a", sd, interval, *last])
        if run is None:
            header = ["", "Estimate", "Std. error", "95% interval", "p"]
            how = f"Log-likelihood: {format_number(self.loglik, digits)}"
        else:
            header = ["", "Mean", "SD", "95% interval", "ESS", "R-hat"]
            chains, draws = next(iter(run.named.values())).shape
            how = f"Draws: {draws:,} in each of {chains} chain{'s' * (chains > 1)}"
            how += f", one kept in {run.thin} sweeps" * (run.thin > 1)
        lead = [*record.describe(), how]
        notes = [note for note in record.notes if not note.startswith("Unless a label")]
        return Table(header, rows, title=record.title, lead=lead, notes=notes)

    def _arviz_groups(self, with_likelihood: bool) -> tuple[dict[str, Any], dict[str, Any]]:
        design, draws, named = self._design, self._run("export draws").draws, self.draws
        shape, outcome = next(iter(named.values())).shape, self.record.outcome
        coords: dict[str, Any] = {"observation": np.arange(len(design.y))}
        dims = {outcome: ["observation"]}
        if (grouping := design.grouping) is not None:
            coords |= {"varying": list(grouping.terms), "group": list(grouping.labels)}
            dims["group_effects"] = ["varying", "group"]
            named["group_effects"] = draws.effects.reshape(*shape, *draws.effects.shape[1:]).copy()
        groups = {"posterior": named, "observed_data": {outcome: design.y.copy()}}
        if with_likelihood:
            eta = predictor(design, draws.params, draws.effects)
            matrix = log_likelihood(design, eta, draws.params, slice(None))
            groups["log_likelihood"] = {outcome: matrix.reshape(*shape, -1)}
        return groups, {"coords": coords, "dims": dims}

    def _run(self, purpose: str) -> Run:
        run: Run | None = getattr(self.record, "run", None)
        if run is None:
            raise ModelError(f"Cannot {purpose} for a maximum-likelihood fit. Use method='bayes'.")
        return run

    def _hierarchy(self, purpose: str) -> tuple[MultilevelRecord, Grouping]:
        if self._design.grouping is None:
            raise ModelError(f"Cannot {purpose}: the model has no group term such as (1 | g).")
        assert isinstance(self.record, MultilevelRecord)
        return self.record, self._design.grouping
