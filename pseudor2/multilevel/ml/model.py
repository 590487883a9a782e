"""A multilevel model fitted by maximum likelihood."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ...adapters.registry import register_adapter
from ...core.arrays import Array
from ...core.coefficients import coefficient_frame
from ...core.model import Model
from ...core.reasons import NO_INTERCEPT, Reason
from ...errors import listing, sentence, warn
from ...measures.multilevel import OF_FIXED_PART, SHARES, Variances
from ...measures.registry import Measure
from ...models.estimation import maximum_likelihood
from ..draws import Draws
from ..hierarchy import Hierarchy
from ..model import MultilevelModel
from .crossed import Propagated
from .maximum import Maximum, maximise
from .ratios import ratio_limits
from .shares import plausible_variances

_TWOFOLD = Reason("multilevel", "use the marginal and the conditional R²")
_NORMAL_DF = 1e5  # from here Student's t is the normal to five digits


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class MarginalModel(MultilevelModel):
    """`se` and `covariance` are the classical ones. Tests and intervals use `vcov` and `df`,
    which allow for the number of groups."""

    maximum: Maximum

    @property
    def kinds(self) -> tuple[str, ...]:
        return ("multilevel", *super().kinds)

    @property
    def covariance(self) -> pd.DataFrame:
        return pd.DataFrame(self.maximum.covariance, self._index, self._index, copy=True)

    @cached_property
    def vcov(self) -> Array:
        return self.maximum.wide_covariance

    @cached_property
    def working_vcov(self) -> Array:
        return self.hierarchy.basis.reduce(self.hierarchy.basis.reduce(self.vcov).T)

    @cached_property
    def df(self) -> Array:
        """Satterthwaite's degrees of freedom for each of `estimates`."""
        df = self.maximum.df(np.eye(len(self.labels)))
        return np.where(df > _NORMAL_DF, np.inf, df)

    def contrast_df(self, contrasts: Array) -> float:
        """The denominator degrees of freedom of the joint test of contrasts (some, estimates)."""
        df = self.maximum.joint_df(np.atleast_2d(contrasts))
        return np.inf if df > _NORMAL_DF else df

    def own_value(self, measure: Measure, level: float | None) -> Any:
        if level is None:
            return None
        estimate = measure(self.fits)[0]
        if measure.name in SHARES:
            limits = [self._over(measure, parts, level)[1] for parts in self._plausible(level)]
            ends = np.vstack([estimate, *limits])
            return estimate, ends.min(axis=0), ends.max(axis=0)
        is_ratio = measure.interval == "likelihood" or measure.adjusts == "mcfadden"
        if (is_ratio or measure.name == "mcfadden_groups") and "nested" not in self.lacks:
            found = ratio_limits(self.maximum, self.fits, measure, level)
            return found and (estimate, found[0][0], found[1][0])
        return None

    def _plausible(self, level: float) -> list[Variances]:
        if level not in self.maximum.plausible:
            self.maximum.plausible[level] = plausible_variances(self.maximum, level)
        return self.maximum.plausible[level]

    @property
    def _points(self) -> int | None:  # type: ignore[override]
        return self.maximum.asked

    @property
    def _remarks(self) -> tuple[str, ...]:  # type: ignore[override]
        return (
            "Tests and intervals allow for the number of groups, so they can be wider than the "
            "standard errors imply. Those of the spreads come from the profile likelihood.",
        )

    @cached_property
    def _summary(self) -> tuple[Array, Array]:
        errors = np.sqrt(np.diag(self.maximum.covariance))[self.hierarchy.shown]
        estimates = self.hierarchy.values(self.point)[0]
        if self.infinite is not None:
            places = np.flatnonzero(self.infinite[self.hierarchy.shown])
            estimates[places], errors[places] = np.copysign(np.inf, estimates[places]), np.nan
        return estimates, np.append(errors, self.maximum.spread_errors)

    def _coefficients(self, level: float) -> pd.DataFrame:
        shown, (estimate, se) = self.hierarchy.shown, self._summary
        untested = np.full(len(se) - len(shown), np.nan)
        wide, df = (np.append(a[shown], untested) for a in (np.sqrt(np.diag(self.vcov)), self.df))
        wide[np.isinf(estimate)] = df[np.isinf(estimate)] = np.nan
        frame = coefficient_frame(self.hierarchy.labels, estimate, wide, level, df)
        frame.loc[len(shown) :, ["lower", "upper"]] = self.maximum.spread_limits(level).T
        return frame.assign(se=se, df=df)

    def _effect_spread(self, t: int, tails: Array) -> tuple[Array, Array]:
        mode, sd = self.maximum.modes[t]
        return sd, mode + special.ndtri(tails)[:, None, None] * sd


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class PooledModel(MultilevelModel):
    """A fit without group terms, in the form that `fit_multilevel` returns."""

    ordinary: Model


@register_adapter(PooledModel)
def _as_ordinary(model: PooledModel) -> Model:
    """Every other function sees the ordinary fit, and so offers all that it does for one."""
    return model.ordinary


def fit_pooled(hierarchy: Hierarchy, **fields: Any) -> PooledModel:
    model = maximum_likelihood(hierarchy.problem)
    own = {name: getattr(model, name) for name in model.__dataclass_fields__} | fields
    point = Draws(own["estimates"][None])
    return PooledModel(**own, hierarchy=hierarchy, point=point, ordinary=model)


def fit_marginal(
    hierarchy: Hierarchy, points: int | None, progress: bool | None, **fields: Any
) -> MarginalModel:
    """Maximise the likelihood with the group effects integrated out."""
    maximum = maximise(hierarchy, points, progress)
    notes, lacks = [], dict[str, Reason]()
    if maximum.singular:
        notes.append(
            "The fit is singular: a group SD is estimated as 0, or a correlation as 1 or -1. "
            "Its interval shows what else the data allow. Fewer varying terms may do."
        )
        warn(notes[-1])
    if (found := maximum.pooled.separation) is not None:
        names = listing(hierarchy.problem.labels[j].term for j in np.flatnonzero(found.infinite))
        why = Reason("separation", f"separation makes the estimates of {names} infinite")
        lacks |= dict.fromkeys(("finite", *OF_FIXED_PART), why)
        notes.append(
            f"{sentence(why.text)} The others hold. Drop or merge those terms or levels, or use "
            "method='bayes' with the logit link."
        )
        warn(notes[-1])
        fields["infinite"] = found.infinite
    if not hierarchy.basis.spans_constant:
        lacks["nested"] = NO_INTERCEPT
    fit_notes = ["Unless a label names another, the null has no predictors and no group effects."]
    if hierarchy.linear:
        lacks |= dict.fromkeys(("r_squared", "r_squared_adj", "mcfadden_groups"), _TWOFOLD)
    else:
        fit_notes.append(
            "Measures of prediction, and McKelvey-Zavoina R², use each group's estimated effects."
        )
    return MarginalModel.around(
        hierarchy,
        maximum.estimate,
        {"maximum": maximum},
        {"loglik": np.array([maximum.loglik])},
        lacks,
        notes,
        name=f"Multilevel {hierarchy.problem.family.title.lower()} ({_method(maximum)})",
        fit_notes=tuple(fit_notes),
        maximum=maximum,
        **fields,
    )


def _method(maximum: Maximum) -> str:
    marginal = maximum.summit.marginal
    if isinstance(marginal, Propagated):
        return "ML, expectation propagation"
    if max(marginal.points) > 1:
        return f"ML, {' × '.join(map(str, marginal.points))}-point quadrature"
    return "ML" if maximum.hierarchy.linear else "ML, Laplace"
