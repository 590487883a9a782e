"""`pool`: the fits to multiply imputed data, as one model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.model import Model
from ..core.problem import Setup
from ..core.reasons import Reason
from ..core.sample import Sample
from ..errors import ModelError, OptionError, check_choice, listing
from ..measures.registry import MEASURES, Measure
from ..models.new_data import Given, on_new_data
from ..tables import Section, Table, format_number
from . import rubin
from .common_basis import on_one_basis, on_one_level
from .fitstat import measure_entries
from .linear_hypotheses import Tested
from .lineup import models_of
from .pooled_results import imputation_noise, pooled_value
from .pooled_tests import against_null
from .restricted import at_pooled

_NO_CRITERION = Reason("imputed", "information criteria have no accepted form for imputed data")
_NO_TEST = Reason("imputed", "this test has no pooled form; see each of model.copies")
_AGAINST_NULL = ("lr_chi2", "lr_df", "lr_p")
_HARMLESS_LOSS = 1.5


def pool(models: Iterable[Any], *, r2_variance: str = "estimated") -> "Pooled":
    """Join the fits of one model to each of several imputed data sets, by Rubin's rules.

    Parameters
    ----------
    models
        Two or more fits with the same family, outcome, categories, terms and design. Give a
        scikit-learn classifier as ``(classifier, X, y)``.
    r2_variance
        The sampling variance behind the interval of each R². "estimated" takes it from each
        copy's rows and design. "harel" takes 1 / (n - 3) on Fisher's scale, which reproduces R's
        mice, but is derived for linear models of independent rows.

    Examples
    --------
    >>> import pseudor2 as pr
    >>> copies = [{"y": [0, 1, 0, 1, 1, 0], "x": [1, 2, 3, 5, 4, x]} for x in (1, 2, 4)]
    >>> len(pool(pr.fit("y ~ x", copy) for copy in copies).copies)
    3
    """
    check_choice("r2_variance", r2_variance, ("estimated", "harel"))
    if isinstance(models, Mapping):
        models = models.values()
    given = list(models) if isinstance(models, Iterable) and not isinstance(models, str) else []
    if len(given) < 2:
        raise OptionError("pool needs a list of at least two fits, one to each imputed data set.")
    copies = list(models_of(given).values())
    for number, copy in enumerate(copies, 1):
        if reason := _unpoolable(copy) or _difference(copies[0], copy):
            raise ModelError(f"Cannot pool fit {number}: {reason}.")
    return Pooled.of_copies(on_one_basis(on_one_level(copies)), r2_variance)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Pooled(Model):
    """A model from `pool`. `copies` holds the fit to each imputed data set.

    `estimates` and `vcov` follow Rubin's rules, and `df` has a value for each parameter.
    """

    r2_variance: str = "estimated"

    @classmethod
    def of_copies(cls, copies: list[Model], r2_variance: str) -> Self:
        first, m = copies[0], len(copies)
        lacks = {need: why for copy in copies for need, why in copy.lacks.items()}
        for measure in MEASURES.values():
            if measure.group == "criteria":
                lacks[measure.name] = _NO_CRITERION
            elif measure.group == "test" and measure.name not in _AGAINST_NULL:
                lacks[measure.name] = _NO_TEST
        notes = [f"Pooled over {m} imputations by Rubin's rules."]
        for note in dict.fromkeys(note for copy in copies for note in copy.notes):
            count = sum(note in copy.notes for copy in copies)
            notes.append(note if count == m else f"In {count} of the {m} imputations: {note}")
        if _scale_vanished_in_part(copies):
            notes.append("The log of the dispersion is −∞ there, so it has no pooled value.")
        own: dict[str, Any] = {
            field.name: getattr(first, field.name) for field in fields(Model)
        } | {
            "estimates": np.mean([np.asarray(copy.estimates) for copy in copies], axis=0),
            "copies": tuple(copies),
            "lacks": lacks,
            "notes": tuple(notes),
            "reported": None,
            "estimator": None,
        }
        return cls(**own, r2_variance=r2_variance)

    @property
    def kinds(self) -> tuple[str, ...]:
        return self.copies[0].kinds

    @property
    def has_groups(self) -> bool:
        return self.copies[0].has_groups

    @property
    def spread_labels(self) -> dict[str, str]:
        """A readable label for each spread of a multilevel model."""
        return getattr(self.copies[0], "spread_labels", {})

    @property
    def loglik(self) -> float:
        """The mean of the copies' log-likelihoods."""
        return float(np.mean([copy.loglik for copy in self.copies]))

    @cached_property
    def vcov(self) -> Array:
        """The mean covariance within the copies, plus (1 + 1/m) times that between them."""
        m, moves = len(self.copies), self._each_estimate - self._each_estimate.mean(axis=0)
        within = sum(np.asarray(copy.vcov) for copy in self.copies) / m
        return within + (1 + 1 / m) * moves.T @ moves / (m - 1)

    @cached_property
    def working_vcov(self) -> Array:
        return (
            self.vcov if self.basis is None else self.basis.reduce(self.basis.reduce(self.vcov).T)
        )

    @property
    def df(self) -> Array:
        """Barnard and Rubin's degrees of freedom for each of `estimates`."""
        return self._combined.df

    @property
    def fmi(self) -> pd.Series:
        """The fraction of missing information about each parameter."""
        return pd.Series(self._if_estimated(self._combined.fmi), self._index, name="fmi")

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """The columns of any model, and df, riv, lambda and fmi.

        `riv` is the relative increase in variance that the missing values cause, `lambda` their
        share of the variance, and `fmi` the fraction of missing information. A multilevel model's
        spreads follow, as their means over the copies.
        """
        _, _, df, riv, fmi = self._combined
        added = {"df": df, "riv": riv, "lambda": riv / (1 + riv), "fmi": fmi}
        frame = (
            super().to_frame(level).assign(**{k: self._if_estimated(v) for k, v in added.items()})
        )
        if not self.spread_labels:
            return frame
        each = pd.concat(copy.to_frame() for copy in self.copies)
        spreads = each[each["term"].isin(list(self.spread_labels))].groupby("term", sort=False)
        means = spreads["estimate"].mean().reset_index().assign(equation=None, kind="scale")
        return pd.concat([frame, means], ignore_index=True)

    def table(self, digits: int = 3) -> Table:
        plain, frame = super().table(digits), self.to_frame()
        added = zip(frame["df"], frame["fmi"], strict=True)
        cells = ([format_number(df, 1), format_number(fmi, 2)] for df, fmi in added)
        rows = [row if isinstance(row, Section) else [*row, *next(cells)] for row in plain.rows]
        notes = [*plain.notes, "FMI is the fraction of missing information."]
        header = [*plain.columns, "df", "FMI"]
        return Table(header, rows, title=self.title, lead=self.describe(), notes=notes)

    def predict(self, data: Any = None, *, params: Any = None, **options: Any) -> Any:
        """Predict from the pooled estimates. A fitted row gets its mean over the imputations.

        A copy's absorbed effects hold only beside its own slopes, so its fitted rows keep both.
        """
        if self.sample.absorbed and data is not None:
            return super().predict(data, params=params, **options)
        at = self.estimates if params is None else params
        each = []
        for copy, own in zip(self.copies, self._each_estimate, strict=True):
            point = at + (own - self.estimates) if self.sample.absorbed else at
            each.append(copy.predict(data, params=point, **options))
        mean = each[0].copy()
        mean[:] = np.mean(each, axis=0)
        return mean

    def sample_for(self, data: Any, offset: Any = None) -> Sample:
        """The new rows, with the mean of the copies' absorbed effects."""
        if not self.sample.absorbed:
            return super().sample_for(data, offset)
        each = [copy.sample_for(data, offset) for copy in self.copies]
        return replace(each[0], effects=np.mean([np.asarray(own.effects) for own in each], axis=0))

    def forecast(self, rows: Setup) -> Array:
        return np.mean([copy.forecast(rows) for copy in self.copies], axis=0)

    def on_new_rows(self, given: Given) -> Model:
        """The pooled estimates on other rows, for `as_model`."""
        if "multilevel" in self.kinds or self.sample.absorbed:  # each copy has its own effects
            found = on_new_data(self, given)
            return found if found is self else replace(found, notes=(self.notes[0], *found.notes))
        each = [on_new_data(replace(copy, estimates=self.estimates), given) for copy in self.copies]
        if all(np.isclose(own.loglik, each[0].loglik, 1e-12, 0) for own in each):
            return replace(each[0], notes=(self.notes[0], *each[0].notes))
        return self.of_copies(each, self.r2_variance)  # their knots or centres differ

    @property
    def _scale_vanished(self) -> bool:
        return any(copy._scale_vanished for copy in self.copies)

    def _shown_estimates(self) -> Array:
        shown = super()._shown_estimates()
        if _scale_vanished_in_part(self.copies):
            shown[-1] = np.nan
        return shown

    def scores(self) -> pd.DataFrame:
        raise ModelError("A row has a score in each imputation. Ask each of model.copies.")

    def refit(self, *, drop: Iterable[str] = (), **options: Any) -> Model:
        drop = [drop] if isinstance(drop, str) else list(drop)
        each = [copy.refit(drop=drop, **options) for copy in self.copies]
        return pool(each, r2_variance=self.r2_variance)

    def with_copies(self, change: Callable[[Model], Model]) -> Self:
        """Pool the copies again, after the same change to each."""
        return self.of_copies([change(copy) for copy in self.copies], self.r2_variance)

    def with_ddof(self, ddof: int) -> Self:
        if ddof == self.fits.ddof:
            return self
        return self.with_copies(lambda copy: copy.with_ddof(ddof))

    def rebased(self, base: Any) -> Self:
        return self.with_copies(lambda copy: copy.rebased(base))

    def own_value(self, measure: Measure, level: float | None) -> tuple[Array, Array, Array]:
        """A measure's pooled value. Its limits come from `pooled_stats`."""
        if measure.name == "lr_p":
            value = np.array([self._against_null.p])
        elif measure.name == "lr_chi2":
            value = np.array([self._against_null.statistic * self._against_null.df])
        else:
            value = pooled_value(measure, self.values_of(measure))
        if measure.adjusts and measure.group == "latent":  # its copies know only their own bias
            plain = pooled_value(measure, self.values_of(MEASURES[measure.adjusts]))
            excess = self.noise[: len(value)] * plain * (1 - plain)
            value = np.maximum(value - excess, measure.range[0])
        return value, value * np.nan, value * np.nan

    def values_of(self, measure: Measure) -> Array:
        """A measure in each copy: (copies, equations)."""
        return np.array([[e.estimate for e in measure_entries(c, measure)] for c in self.copies])

    @cached_property
    def noise(self) -> Array:
        """See `imputation_noise`."""
        return imputation_noise(self)

    @cached_property
    def averages_badly(self) -> bool:
        """Whether the likelihoods are too far from quadratic for D3.

        D3 reads the deviance that the copies lose at the pooled estimates as missing information.
        If they were quadratic, that loss would be the spread of the estimates in Wald's metric.
        """
        loss = 2 * (self.loglik - at_pooled(self.copies, list(self._each_estimate)).mean())
        if loss <= _HARMLESS_LOSS:
            return False
        within = np.mean([np.asarray(copy.vcov) for copy in self.copies], axis=0)
        own = np.diag(within) > 0
        moves = (self._each_estimate - self._each_estimate.mean(axis=0))[:, own].T
        spread = np.sum(moves * np.linalg.solve(within[np.ix_(own, own)], moves)) / len(self.copies)
        return bool(loss > 2 * spread + _HARMLESS_LOSS)

    @cached_property
    def _against_null(self) -> Tested:
        return against_null(self)

    @cached_property
    def _each_estimate(self) -> Array:
        return np.array([copy.estimates for copy in self.copies])

    @cached_property
    def _combined(self) -> rubin.Combined:
        variances = [np.diag(np.asarray(copy.vcov)) for copy in self.copies]
        complete = np.mean([rubin.complete_df(copy) for copy in self.copies], axis=0)
        return rubin.combine(self._each_estimate, variances, complete)

    @cached_property
    def _errors(self) -> Array:
        return np.sqrt(self._if_estimated(self._combined.variance))

    def _if_estimated(self, values: Array) -> Array:
        known = self._combined.variance > 0
        known[-1:] &= not self._scale_vanished
        return np.where(known, values, np.nan)


def _scale_vanished_in_part(copies: Sequence[Model]) -> bool:
    return len({copy._scale_vanished for copy in copies}) > 1


def _unpoolable(copy: Model) -> str:
    if copy.copies:
        return "it is pooled already. Pool the fits in its .copies"
    if "mixture" in copy.kinds:
        return "a mixture's theories can trade places from one imputation to the next"
    if "bayesian" in copy.kinds:
        return "Rubin's rules are for maximum likelihood. Join the Bayesian fits' draws instead"
    for need in ("finite", "covariance"):
        if need in copy.lacks:
            return copy.lacks[need].text
    return "it has no coefficients with standard errors" if copy.vcov is None else ""


def _difference(first: Model, copy: Model) -> str:
    """How a fit differs from the first, and the cure; empty if they are the same model."""
    for (what, expected), found in zip(_traits(first).items(), _traits(copy).values(), strict=True):
        if found != expected:
            if isinstance(found, frozenset):
                shown = f"only one of them has {listing(sorted(found ^ expected))}"
            else:
                shown = f"{found} against {expected}"
            return (
                f"it differs from the first in its {what} ({shown}). Fit the same model in the "
                "same way to every imputed data set, with the same rows and levels in each"
            )
    if (first.family, first.labels) != (copy.family, copy.labels):
        return "its family's settings or the order of its terms differ from the first's"
    return ""


def _traits(model: Model) -> dict[str, Any]:
    aliased = () if model.basis is None else np.flatnonzero(model.basis.aliased)
    return {
        "family or estimator": model.title,
        "outcome": model.outcome,
        "categories": model.categories,
        "base category": model.base,
        "terms": frozenset(label.term for label in model.labels),
        "collinear columns": frozenset(model.labels[j].term for j in aliased),
        "group effects": frozenset(getattr(model, "variance_terms", ())),
        "absorbed factors": model.source.absorbed,
        "number of observations": round(model.nobs, 3),
        "weights": (model.weight_type, model.source.weights),
        "offset": (model.sample.offset is not None, model.source.offset),
        "standard errors": model.variance.describe(),
    }
