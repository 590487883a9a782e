"""The result of `fit_multilevel`: what its two methods have in common."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
import pandas as pd

from ..core.arrays import CACHE_FLOATS, Array, Indices
from ..core.coefficients import coefficient_rows
from ..core.escapes import at_the_limit
from ..core.fits import Known
from ..core.frames import as_frame
from ..core.gaps import skipping_gaps
from ..core.model import Model
from ..core.reasons import Reason
from ..core.runner import generator
from ..core.sample import Sample
from ..errors import ModelError, OptionError, check_choice, check_count, check_level, listing, warn
from ..measures.multilevel import MultilevelFits, Variances
from ..measures.registry import Measure
from ..models.separation import incidental_bias
from ..tables import Section, Table, format_number
from .draws import Draws
from .grouping import group_part
from .hierarchy import Hierarchy
from .shrinkage import Shrinkage, shrinkage
from .within_between import WithinBetween, within_between

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NO_BATCH = Reason("multilevel", "it needs a model without group effects or priors")


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class MultilevelModel(Model):
    """A model from `fit_multilevel`, for `fitstat`, `compare`, `regression_table` or `simulate`.

    Its `estimates` are the fixed part, and its `fits` predict with each group's estimated effects.
    `point` holds both, with the groups' covariances, as a single draw.
    """

    hierarchy: Hierarchy
    point: Draws

    @classmethod
    def around(
        cls,
        hierarchy: Hierarchy,
        point: Draws,
        evidence: dict[str, Any],
        known: Known,
        lacks: dict[str, Reason],
        notes: Sequence[str],
        **fields: Any,
    ) -> Self:
        """Build the model at its estimates. `evidence` is what its measures read of the fit."""
        problem, basis = hierarchy.problem, hierarchy.basis
        effects = hierarchy.group_part(point) if hierarchy.groupings else None
        fits = MultilevelFits(
            problem.family,
            replace(basis.working(problem.sample), effects=effects),
            basis.reduce(point.params),
            at_maximum=False,
            known={"n_params": len(hierarchy.labels), **known},
            parts=hierarchy.variances(point),
            n_groups=max((grouping.n_groups for grouping in hierarchy.groupings), default=0),
            **evidence,
        )
        if aliased := listing(problem.labels[j].term for j in np.flatnonzero(basis.aliased)):
            notes = [f"Collinear with other columns, and left out: {aliased}.", *notes]
        if bias := incidental_bias(problem, len(hierarchy.y)):
            notes = [*notes, bias]
            warn(bias)
        own = {"estimates": point.params[0], "basis": basis, "hierarchy": hierarchy, "point": point}
        return cls.of(problem, fits, {"design": _NO_BATCH, **lacks}, notes, **own, **fields)

    # What it is

    def describe(self) -> tuple[str, ...]:
        return (*super().describe(), *(grouping.describe() for grouping in self.hierarchy.distinct))

    @property
    def spread_labels(self) -> dict[str, str]:
        """A readable label for each term of kind "scale"."""
        return self.hierarchy.spread_labels

    @property
    def variance_terms(self) -> frozenset[tuple[str, tuple[str, ...]]]:
        """The groups and the term of each SD, or the two terms of each correlation."""
        return frozenset(
            (":".join(sorted(grouping.columns)), terms)
            for grouping in self.hierarchy.groupings
            for size in (1, 2)
            for terms in combinations(sorted(grouping.terms), size)
        )

    @property
    def group_columns(self) -> frozenset[str]:
        """The columns that make the groups."""
        return frozenset(name for g in self.hierarchy.groupings for name in g.columns)

    @property
    def has_groups(self) -> bool:
        return bool(self.hierarchy.groupings)

    @property
    def group_variables(self) -> tuple[str, ...]:
        """The columns that `group_offsets` reads."""
        return tuple(dict.fromkeys(v for g in self.hierarchy.groupings for v in g.variables))

    # Estimates

    @property
    def params(self) -> pd.Series:
        """The estimates, or the posterior means, by term. The spreads come last."""
        return pd.Series(self._summary[0], self._terms, name="estimate", copy=True)

    @property
    def se(self) -> pd.Series:
        """The standard errors, or the posterior SDs, labelled as `params`."""
        return pd.Series(self._summary[1], self._terms, name="se", copy=True)

    @property
    def posterior(self) -> Array | None:
        """Draws (draws, k) in the layout of `estimates`; None for maximum likelihood."""
        return None

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """One row a parameter: term, mean, sd, lower, upper, ess, rhat, and any model's columns.

        `mean` and `sd` repeat `estimate` and `se`. Maximum likelihood has no `ess` or `rhat`, and
        a Bayesian fit no `statistic` or `p`. A collinear column that was left out has no row.
        """
        frame = self._coefficients(check_level("level", level))
        frame = frame.assign(mean=frame["estimate"], sd=frame["se"])
        first = ["term", "mean", "sd", "lower", "upper", "ess", "rhat"]
        return frame.reindex(columns=list(dict.fromkeys([*first, *frame.columns])))

    def table(self, digits: int = 3) -> Table:
        frame = self.to_frame()
        header, rows = self._columns(
            frame.assign(term=frame["term"].replace(self.spread_labels)), digits
        )
        rows = [Section("Spread") if row == Section("Scale") else row for row in rows]
        lead = [*self.describe(), self._how(digits)]
        return Table(header, rows, title=self.title, lead=lead, notes=[*self.notes, *self._remarks])

    def group_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Each group's deviation from the common coefficients: group, term, n, mean, sd, limits.

        For maximum likelihood these are the conditional modes and their conditional SDs. With
        several group terms, the column `factor` says which one a row belongs to.
        """
        self._grouping(None, "give group effects")
        tails, frames = 0.5 + np.array([-0.5, 0.5]) * check_level("level", level), []
        for t, grouping in enumerate(self.hierarchy.groupings):
            sd, (lower, upper) = self._effect_spread(t, tails)
            frame = grouping.frame(mean=self.point.effects[t][0], sd=sd, lower=lower, upper=upper)
            frames.append(frame.assign(factor=grouping.name))
        return pd.concat(frames, ignore_index=True) if len(frames) > 1 else frame

    # What it can do

    @skipping_gaps
    @at_the_limit
    def predict(
        self,
        data: Any = None,
        *,
        groups: bool = True,
        allow_new_groups: bool = False,
        offset: Any = None,
        params: Any = None,
    ) -> pd.Series | pd.DataFrame:
        """The event's probability or the expected outcome; if ordinal, a column for each category.

        A Bayesian fit averages over the posterior.

        Parameters
        ----------
        data, offset
            New rows, and their offset. By default, the fitted rows.
        groups
            False sets the group effects to zero, which describes a typical group and needs no
            group column.
        allow_new_groups
            Do that only for groups that the model has not seen, instead of refusing them.
        params
            Other values of the coefficients and cut-points, in the order of `estimates`.
        """
        draws, family, groupings = self._draws, self.family, self.hierarchy.groupings
        if params is not None:
            if np.shape(params) != (len(self.labels),):
                raise OptionError(
                    f"params must hold {len(self.labels)} numbers, as model.estimates does."
                )
            draws = replace(self.point, params=np.nan_to_num(np.array([params], dtype=float)))
        if data is None:
            once = np.unique(self.source.positions, return_index=True)[1]
            sample, index = self.sample.rows(once), self.source.labels[once]
            places = [(grouping.codes[once], grouping.Z[:, once]) for grouping in groupings]
        else:
            frame = as_frame(data)
            sample, index = Model.sample_for(self, frame, offset), frame.index
            places = [g.locate(frame, allow_new=allow_new_groups) for g in groupings if groups]
        means, step = [], 8 * CACHE_FLOATS // len(draws.params) + 1
        for rows in (slice(start, start + step) for start in range(0, max(len(index), 1), step)):
            eta = family.predictors(sample.rows(rows), draws.params)
            for effects, (codes, Z) in zip(draws.effects, places if groups else (), strict=False):
                eta[:, 0] += group_part(effects, codes[rows], Z[:, rows])
            means.append(family.mean(eta, family.ancillary(draws.params)).mean(axis=0))
        if family.has_intercept:
            return pd.Series(np.hstack(means)[-1], index=index, name=self.outcome)
        return pd.DataFrame(np.hstack(means).T, index=index, columns=list(self.categories))

    def _forecast(self, frame: pd.DataFrame, offset: Array | None) -> Array:
        """An unseen group is taken for a typical one."""
        found = self.predict(frame, allow_new_groups=True, offset=offset, params=self._held)
        means = np.atleast_2d(found.T)
        return np.vstack([1 - means, means]) if len(means) < len(self.categories) else means

    def sample_for(self, data: Any, offset: Any = None) -> Sample:
        """The design, the offset and the estimated group effects of new rows."""
        sample = super().sample_for(data, offset)
        return (
            replace(sample, effects=self.group_offsets(as_frame(data)))
            if self.hierarchy.groupings
            else sample
        )

    def group_offsets(self, frame: pd.DataFrame, draws: Indices | None = None) -> Array:
        """Each row's group effects on the linear predictor: (draws or 1, rows).

        `draws` picks posterior draws; None, and maximum likelihood, give the point estimates.
        """
        drawn, total = draws is not None and self.posterior is not None, np.zeros((1, len(frame)))
        for t, grouping in enumerate(self.hierarchy.groupings):
            (codes, Z), effects = grouping.locate(frame), self.point.effects[t]
            if drawn:
                used, codes = np.unique(codes, return_inverse=True)
                effects = self._draws.effects[t][np.ix_(draws, np.arange(len(Z)), used)]  # type: ignore[arg-type]
            total = total + group_part(effects, codes, Z)
        return total

    def draw_outcomes(
        self, draws: int = 1, *, new_groups: bool = True, rng: Any = None
    ) -> np.ndarray:
        """Simulate the fitted rows' outcomes: (draws, observations), categories as codes from 0.

        Each draw has fresh group effects; ``new_groups=False`` keeps the estimated ones. A
        Bayesian fit takes each draw's parameters from the posterior.
        """
        source, n, known = generator(rng), len(self.hierarchy.y), self._draws
        picked = source.integers(len(known.params), size=check_count("draws", draws, 1, 10**9 // n))
        blocks = np.array_split(picked, min(draws, draws * n // CACHE_FLOATS + 1))
        return np.concatenate(
            [self.hierarchy.draw(known.take(b), source, new_groups=new_groups) for b in blocks]
        )

    def scores(self) -> pd.DataFrame:
        if self.hierarchy.groupings:
            raise ModelError(
                "The rows of a group share their likelihood, so a row has no score of its own."
            )
        return super().scores()

    def shrinkage(self, group: str | None = None) -> Shrinkage:
        """Set each group's own, unpooled estimate beside its partially pooled one.

        `group` picks among several group terms by name; by default the first.
        """
        return shrinkage(self.hierarchy, self.point, self._grouping(group, "show shrinkage"))

    def plot_shrinkage(
        self, term: str | None = None, *, group: str | None = None, ax: Axes | None = None
    ) -> Axes:
        """Plot `shrinkage` for one varying term; by default the first."""
        return self.shrinkage(group).plot(term, ax=ax)

    def within_between(self, group: str | None = None) -> WithinBetween:
        """Test whether the group effects correlate with the predictors (Mundlak 1978)."""
        t = self._grouping(group, "compare effects within and between groups")
        return within_between(self.hierarchy, self.hierarchy.groupings[t], self._points)

    def __getattr__(self, name: str) -> NoReturn:
        if name in ("draws", "priors", "pointwise", "predictive_check", "to_arviz"):
            raise NotBayesianError(f"A maximum-likelihood fit has no {name}. Use method='bayes'.")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    # What each method supplies. These defaults serve a pooled model fitted by maximum likelihood.

    _points = None
    _remarks = ()

    @property
    def _draws(self) -> Draws:
        return self.point

    @cached_property
    def _summary(self) -> tuple[Array, Array]:
        frame = self._coefficients(0.95)
        return frame["estimate"].to_numpy(), frame["se"].to_numpy()

    def _coefficients(self, level: float) -> pd.DataFrame:
        frame = super().to_frame(level)[~self.hierarchy.basis.aliased].reset_index(drop=True)
        if self.hierarchy.linear:  # the family keeps the logarithm of sigma
            last, limits = len(frame) - 1, ["estimate", "lower", "upper"]
            frame.loc[last, limits] = np.exp(frame.loc[last, limits].astype(float))
            frame.loc[last, "se"] *= frame.loc[last, "estimate"]
            frame.loc[last, "term"] = self._terms[-1]
        return frame

    def _columns(self, frame: pd.DataFrame, digits: int) -> tuple[list[str], list[Any]]:
        statistic = "z" if np.isinf(self.df).all() else "t"
        return ["", "Estimate", "Std. error", statistic, "p", "95% interval"], coefficient_rows(
            frame, digits
        )

    def _how(self, digits: int) -> str:
        return f"Log-likelihood: {format_number(self.loglik, digits)}"

    def _effect_spread(self, t: int, tails: Array) -> tuple[Array, Array]:
        raise NotImplementedError

    # Helpers

    @property
    def _terms(self) -> pd.Index:
        return pd.Index([label.term for label in self.hierarchy.labels], name="term")

    def _over(self, measure: Measure, parts: Variances, level: float) -> tuple[Array, Array]:
        """A measure's values for a batch of parts of the variance, and their two quantiles."""
        values = measure(replace(self.fits, parts=parts))  # type: ignore[call-arg]
        return values, np.quantile(values, [0.5 - level / 2, 0.5 + level / 2], axis=0)

    def _grouping(self, name: str | None, purpose: str) -> int:
        names = [grouping.name for grouping in self.hierarchy.groupings]
        if not names:
            raise ModelError(f"Cannot {purpose}: the model has no group term such as (1 | g).")
        return 0 if name is None else names.index(check_choice("group", name, names))


class NotBayesianError(ModelError, AttributeError):
    """A maximum-likelihood fit was asked for something that only a posterior has."""
