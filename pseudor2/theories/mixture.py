"""The result of `fit_mixture`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..errors import OptionError, check_level, warn
from ..models.estimation import maximum_likelihood
from ..models.fitting import Model
from ..tables import Result, Section, Table, format_number, format_p
from . import plots
from .consistency import Consistency, select
from .diagnosis import Diagnosis
from .mixing import MixingModel
from .record import MixtureRecord
from .search import Search

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(Result):
    """A mixture of theories. Pass it to `fitstat`, `compare` or `regression_table`."""

    record: MixtureRecord
    _posterior: Array
    _search: Search
    _diagnosis: Diagnosis

    @property
    def loglik(self) -> float:
        return self._diagnosis.best.loglik

    @property
    def nobs(self) -> float:
        return self.record.nobs

    @property
    def n_units(self) -> int:
        return round(self.record.specification.unit_weights.sum())

    @property
    def n_params(self) -> int:
        return self.record.fits.n_params

    @property
    def doubt(self) -> str:
        """Why this fit has no standard errors, intervals or consistent units; empty if it has."""
        return self._diagnosis.doubt

    @property
    def params(self) -> pd.Series:
        """The estimates by equation and term: ``mix.params["a"]`` are those of theory "a"."""
        return self.to_frame().set_index(["equation", "term"])["estimate"]

    @property
    def se(self) -> pd.Series:
        """The standard errors from the observed information, labelled as `params`."""
        return self.to_frame().set_index(["equation", "term"])["se"]

    @property
    def covariance(self) -> pd.DataFrame:
        index = self.params.index
        return pd.DataFrame(self.record.estimates_covariance, index, index, copy=True)

    @property
    def shares(self) -> pd.Series:
        """Each theory's population share: its mixing probability, averaged over the units."""
        return self.share_intervals().set_index("theory")["estimate"].rename("share")

    @property
    def row_shares(self) -> pd.Series:
        """The share of the observations that each theory holds, by their units' posteriors."""
        sizes = self._diagnosis.best.sizes
        return pd.Series(sizes / sizes.sum(), index=self._theories, name="share")

    @property
    def posterior(self) -> pd.DataFrame:
        """Each unit's probability of following each theory, given its outcomes."""
        return self._by_unit(self._posterior)

    @property
    def prior(self) -> pd.DataFrame:
        """Each unit's mixing probabilities, which do not use its outcomes."""
        return self._by_unit(self._mixing.probabilities(self._mixing.unit_design).T)

    @cached_property
    def pooled(self) -> Model:
        """One regression on every theory's terms, fitted to the same rows."""
        return Model(maximum_likelihood(self.record.specification.pooled))

    @property
    def n_starts(self) -> int:
        """How many starts were run, those that relabel a maximum included."""
        return self._search.n_starts

    @property
    def n_best(self) -> int:
        """How many of the starts reached the reported maximum."""
        return self._diagnosis.best.starts

    @property
    def maxima(self) -> pd.DataFrame:
        """Where the starts ended, highest first: loglik, starts, status, reported.

        `status` is "regular", "unbounded", "emptied" or "collapsed". `loglik` is NaN for a
        collapsed variance, and for the starts that a large data set left behind on a subsample.
        """
        best, search = self._diagnosis.best, self._search
        rows = [(p.loglik, p.starts, p.status, p is best) for p in search.peaks]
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
        (1 - posterior) is at most `fdr`.

        Parameters
        ----------
        fdr
            The share of each list that is expected to follow another theory.
        exclusive
            List a unit only under its most probable theory. False gives Imai and Tingley's exact
            rule, which can put a unit on two lists.
        """
        if isinstance(fdr, bool) or not isinstance(fdr, int | float | np.number) or not 0 < fdr < 1:
            raise OptionError(f"fdr must lie between 0 and 1 (0.05 for 5%), not {fdr!r}.")
        weights = self.record.specification.unit_weights
        members = select(self._posterior, weights, fdr, exclusive=exclusive)
        if self.doubt:
            warn(f"No unit is listed, because {self.doubt}.")
            members[:] = False
        listed = self._by_unit(members)
        return Consistency(listed, self.posterior, weights, float(fdr), exclusive, self.doubt)

    def mixing_curve(
        self,
        over: str | None = None,
        values: Any = None,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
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

        Returns
        -------
        DataFrame
            The mixing variables, then theory, estimate, se, lower and upper.
        """
        return self._mixing.curve(over, values, at, check_level("level", level))

    def plot_mixing(
        self,
        over: str | None = None,
        values: Any = None,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        ax: Axes | None = None,
    ) -> Axes:
        """Plot `mixing_curve` with its band."""
        curve = self.mixing_curve(over, values, at=at, level=level)
        over = curve.columns[0]
        discrete = over in self._mixing.source.levels or len(curve) <= 2 * len(self._theories)
        return plots.plot_mixing(curve, self._mixing.observed(over), discrete, ax)

    def plot_posterior(self, *, ax: Axes | None = None) -> Axes:
        """Plot the units' posteriors in falling order. Cliffs mean well-separated theories."""
        return plots.plot_posterior(self.posterior, self.record.specification.unit_weights, ax)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Plot the mixing probability over its first variable, or else the posteriors."""
        variables = self._mixing.source.variables
        return self.plot_mixing(variables[0], ax=ax) if variables else self.plot_posterior(ax=ax)

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """One row a parameter: equation, term, kind, estimate, se, statistic, p, lower, upper."""
        return self.record.coefficients(check_level("level", level))

    def table(self, digits: int = 3) -> Table:
        def cells(label: Any, row: Any, test: Sequence[str] = ("", "")) -> list[str]:
            estimate, se, lower, upper = (
                format_number(value, digits, keep_small=True)
                for value in (row.estimate, row.se, row.lower, row.upper)
            )
            return [label, estimate or "omitted", se, *test, f"[{lower}, {upper}]" * bool(lower)]

        rows: list[Sequence[str] | Section] = [Section("Population shares")]
        rows += [cells(row.theory, row) for row in self.share_intervals().itertuples()]
        for equation, part in self.to_frame().groupby("equation", sort=False):
            rows.append(Section(str(equation)))
            for row in part.itertuples():
                test = [format_number(row.statistic, 2), format_p(row.p)]
                rows.append(cells(row.term, row, test if row.kind == "coefficient" else ("", "")))
        header = ["", "Estimate", "Std. error", "z", "p", "95% interval"]
        width = 2 if self.doubt else len(header)
        return Table(
            header[:width],
            [row if isinstance(row, Section) else row[:width] for row in rows],
            title=self.record.title + ": not to be trusted, see below" * bool(self.doubt),
            lead=[
                *self.record.describe(),
                f"Log-likelihood: {format_number(self.loglik, digits)}, reached by "
                f"{self.n_best} of {self.n_starts} starts",
            ],
            notes=[*self.record.specification.pooled.notes, *self._diagnosis.notes],
        )

    @cached_property
    def _mixing(self) -> MixingModel:
        return MixingModel.of(self.record)

    @property
    def _theories(self) -> pd.Index:
        return pd.Index(self.record.specification.names, name="theory", tupleize_cols=False)

    def _by_unit(self, values: np.ndarray) -> pd.DataFrame:
        labels = self.record.specification.unit_labels
        return pd.DataFrame(values, index=labels, columns=self._theories, copy=True)
