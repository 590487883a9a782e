"""The one fitted model, in which every route ends and which everything above reads."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ..errors import DataError, ModelError, OptionError, check_level, listing
from ..tables import Result, Table, format_number
from . import absorption
from .arrays import Array, Mask
from .basis import Basis
from .coefficients import coefficient_frame, coefficient_rows
from .escapes import at_the_limit, is_separated
from .family import CategoricalFamily
from .few_clusters import caution, coefficient_df
from .fits import Fits
from .frames import as_frame, category_code, is_frame, numeric, value_labels
from .gaps import skipping_gaps
from .problem import Problem, Setup
from .reasons import OTHER_ROWS, Lacks, Need, Reason
from .sample import Sample
from .source import named_column
from .support import unsupported
from .weights import check_weights, one_a_row

_UNCOUNTED = Reason(
    "sampling_weights",
    "sampling weights give the likelihood no scale; if the weights count observations, "
    "pass weight_type='frequency'",
)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Model(Setup, Result):
    """A fitted model, whatever fitted it. Pass it to `fitstat`, `check` or `regression_table`.

    Beside the fields of its `Setup`, it has these.

    Attributes
    ----------
    estimates : (k,)
        The parameters for the user's columns, as `labels` names them. None if unknown.
    fits, basis
        The same fit on well-conditioned columns, for computing and refitting, and the map
        between the two sets of parameters.
    reported : (k, k)
        Another library's covariance of `estimates`, which is used in place of our own.
    infinite : (k,)
        Which estimates separation makes infinite. They are held at large, finite values.
    signs : (k,)
        The signs of those, with NaN for one that separation leaves unidentified.
    lacks
        What this fit cannot offer, each with its reason.
    fit_notes
        Remarks that concern only the measures of fit, such as which null they use.
    estimator
        Fits a problem as this model was fitted. None if it cannot be refitted.
    copies
        The fits to each imputed data set, if the model pools them. Its own `sample` and `fits`
        then give only the layout, and no figure may come from their rows.
    """

    fits: Fits
    estimates: Array | None = None
    basis: Basis | None = None
    reported: Array | None = None
    infinite: Mask | None = None
    signs: Array | None = None
    name: str = ""
    lacks: Lacks = field(default_factory=dict)
    fit_notes: tuple[str, ...] = ()
    estimator: Callable[[Problem], "Model"] | None = None
    copies: tuple["Model", ...] = ()

    @classmethod
    def of(
        cls, problem: Setup, fits: Fits, lacks: Lacks, notes: Iterable[str] = (), **fields: Any
    ) -> Self:
        """Join a problem and its fit, adding what the weights and the family rule out."""
        lacks = {**problem.family.lacks, **lacks}
        if problem.sample.sampling:
            lacks.setdefault("counted", _UNCOUNTED)
        own: dict[str, Any] = problem.setup | {"notes": (*problem.notes, *notes)}
        fields["fit_notes"] = (*problem.family.fit_notes, *fields.get("fit_notes", ()))
        return cls(**(own | fields), fits=fits, lacks=lacks)

    # What it is

    @property
    def title(self) -> str:
        return self.name or self.family.title

    @property
    def kinds(self) -> tuple[str, ...]:
        """The names that select this model's measures and tests."""
        traits = {"absorbed": self.sample.absorbed, "design_based": self.fits.design_based}
        return (*self.family.kinds, *filter(traits.get, traits), *self.variance.kinds)

    @property
    def problem(self) -> Problem:
        return Problem(**self.setup)

    @property
    def held_out(self) -> bool:
        """Whether these are other rows than the model was fitted to."""
        return self.lacks.get("maximum") == OTHER_ROWS

    @property
    def equations(self) -> tuple[Any, ...]:
        """The label of each linear predictor, where there are several; otherwise empty."""
        labels = self.family.equation_labels(self.categories)
        return () if labels == (None,) else labels

    @property
    def main_equation(self) -> Any:
        """The equation that the main formula gives, if options have added others beside it."""
        return self.equations[0] if len(self.family.blocks) > 1 else None

    @property
    def has_groups(self) -> bool:
        """Whether the likelihood itself ties the rows of a group together."""
        return False

    @property
    def base(self) -> Any:
        """The category that the equations are set against, if they are."""
        family = self.family
        unordered = isinstance(family, CategoricalFamily) and family.has_base
        return self.categories[family.base] if unordered else None  # type: ignore[attr-defined]

    def ratio_name(self, equation: Any = None) -> str | None:
        """What the exponential of a coefficient in this equation is called, if it has a meaning."""
        first, *rest = self.family.blocks
        names = [block.ratio_name for block in rest for _ in range(block.n_equations)]
        further = self.family.equation_labels(self.categories)[first.n_equations :]
        return dict(zip(further, names, strict=True)).get(equation, self.family.ratio_name)

    def demand(self, purpose: str, *needs: Need) -> None:
        """Raise unless this fit offers all of `needs`."""
        for need in needs:
            if need in self.lacks:
                raise ModelError(f"Cannot {purpose}: {self.lacks[need]}.")

    def describe(self) -> tuple[str, ...]:
        """Say in two lines what was modelled, and on which rows."""
        coding, source = self.family.describe(self.categories), self.source
        outcome = f"Outcome: {self.outcome} ({coding})" if coding else f"Outcome: {self.outcome}"
        rows, used = f"Observations: {self.nobs:,.10g}", source.n_used
        named = f" {source.weights}" if source.weights else ""
        if self.sample.sets is not None:
            rows += f" sets in {used:,} rows"
        elif self.weight_type == "frequency":
            rows += f" in {used:,} rows"
        if self.weight_type == "frequency":
            rows += f" (frequency weights{named or ' or trials'})"
        elif self.weight_type == "sampling":
            rows += f" (sampling weights{named})"
        causes = dict(source.left_out)
        if rest := source.n_given - used - sum(causes.values()):
            causes[
                "for missing values or no weight" if self.weight_type else "for missing values"
            ] = rest
        for cause, count in causes.items():
            rows += f"; {count:,} of {source.n_given:,} rows left out {cause}"
        return outcome, rows

    # Estimates

    @property
    def nobs(self) -> float:
        return float(self.fits.nobs[0])

    @property
    def loglik(self) -> float:
        """The log-likelihood; with sampling weights, that of weights scaled to a mean of 1."""
        return float(self.fits.loglik[0])

    @property
    def params(self) -> pd.Series:
        """The estimates by term; where there are several equations, by equation and term."""
        return pd.Series(self._shown_estimates(), self._index, name="estimate")

    @property
    def se(self) -> pd.Series:
        """The standard errors, labelled as `params`."""
        return pd.Series(self._errors, self._index, name="se", copy=True)

    @property
    def covariance(self) -> pd.DataFrame:
        return pd.DataFrame(self.vcov, index=self._index, columns=self._index, copy=True)

    @cached_property
    def vcov(self) -> Array | None:
        """The covariance (k, k) of `estimates`, from the model's own variance. None if unknown."""
        if self.reported is not None or self.basis is None or "covariance" in self.lacks:
            return self.reported
        return self.basis.restore_covariance(self.working_vcov)

    @cached_property
    def working_vcov(self) -> Array:
        """The same for the working parameters of `fits`, which rounding cannot spoil."""
        if self.reported is None or self.basis is None:
            return self.fits.sampling_covariance[0] * self._small_sample_factor
        return self.basis.reduce(self.basis.reduce(self.reported).T)

    @property
    def df(self) -> Any:
        """The degrees of freedom of t and F tests; infinite where they are z and χ²."""
        df = coefficient_df(self.fits) if np.isfinite(self.variance.df) else np.inf
        return self._residual_df if self.family.least_squares and np.isinf(df) else df

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """One row a parameter: equation, term, kind, estimate, se, statistic, p, lower, upper.

        `kind` is "coefficient", "cut" or "scale". A column that others determine, and that the
        fit left out, has NaN throughout.
        """
        estimate, level = self._shown_estimates(), check_level("level", level)
        return coefficient_frame(self.labels, estimate, self._errors, level, self.df)

    def table(self, digits: int = 3) -> Table:
        lead, notes = list(self.describe()), list(self.notes)
        if self.estimates is None:
            return Table(["", ""], [], title=self.title, lead=lead, notes=notes)
        if "likelihood" not in self.lacks:
            lead.append(f"Log-likelihood: {format_number(self.loglik, digits)}")
        if self.variance.small_sample is None and (corrected := caution(self.fits, 1)):
            notes.insert(0, corrected)
        if np.ndim(self.df) == 0 and self.df < self.variance.df < np.inf:
            notes.insert(0, f"The predictors leave the t tests {self.df:g} degrees of freedom.")
        if not self.variance.trusts_model:
            notes.insert(0, f"Standard errors: {self.variance.describe()}.")
        statistic = "z" if np.isinf(self.df).all() else "t"
        return Table(
            ["", "Estimate", "Std. error", statistic, "p", "95% interval"],
            coefficient_rows(self.to_frame(), digits, self.base),
            title=self.title,
            lead=lead,
            notes=notes,
        )

    # What it can do

    @skipping_gaps
    @at_the_limit
    def predict(self, data: Any = None, *, offset: Any = None, params: Any = None) -> pd.DataFrame:
        """Each category's probability, or the expected outcome, for the fitted or for new rows.

        `params` are other values of the parameters, in the order of the model's own.
        """
        at = self._known_estimates() if params is None else np.nan_to_num(np.asarray(params, float))
        if at.shape != (len(self.labels),):
            raise OptionError(f"params must hold {len(self.labels)} numbers, as model.params does.")
        if data is None:
            sample, once = self.sample, np.unique(self.source.positions, return_index=True)[1]
            index = self.source.labels[once]
            sample = replace(sample, y=np.zeros_like(sample.y))  # as for new rows
        else:
            sample, once = self.sample_for(data, offset), slice(None)  # type: ignore[assignment]
            index = as_frame(data).index if is_frame(data) else None
        means = Fits(self.family, sample, at[None]).probabilities[0][:, once]
        self.family.check_means(means)
        return pd.DataFrame(means.T, index=index, columns=list(self.categories) or [self.outcome])

    def forecast(self, rows: Setup) -> Array:
        """The predictions (categories or 1, rows) for the rows of a problem or of another fit."""
        assert rows.source.frame is not None
        frame, offset = rows.source.frame.iloc[rows.source.positions], rows.sample.offset
        return self._forecast(frame, None if offset is None else offset[0])

    def sample_for(self, data: Any, offset: Any = None) -> Sample:
        """The designs and the offset of new rows, with outcomes of 0."""
        first, *parts = (source.design(data) for source in self.sources)
        for source in self.sources:
            source.check_codes(data)
        n_rows = first.n_rows
        if self.sample.offset is None and offset is not None:
            raise OptionError("The model was fitted without an offset, so new rows take none.")
        if self.sample.offset is not None:
            offset = self.source.offset if offset is None else offset
            if offset is None:
                raise DataError(
                    "The model has an offset, so pass the new rows' offset as offset=. For an "
                    "exposure, that is its log."
                )
            offset = one_a_row(named_column(data, offset, "offset"), n_rows, "offsets")[None]
        effects = None
        if self.sample.absorbed:
            examples = [self._same_level(data, name) for name in self.source.absorbed]
            effects = absorption.effects_of(self.sample, examples)
        y = np.zeros((1, n_rows), dtype=np.int8)
        sample = Sample(y, first, None, offset, parts=(*parts,), effects=effects)
        self._check_support(sample, data)
        return self.family.complete(sample, data)

    def scores(self) -> pd.DataFrame:
        """Each row's unweighted gradient of the log-likelihood, one column a parameter."""
        sample = self.sample
        if sample.absorbed:
            sample = replace(sample, absorbed=self.fits.sample.absorbed)
        scores = Fits(self.family, sample, self._known_estimates()[None]).scores.dense()[0]
        return pd.DataFrame(scores.T, index=self.source.labels, columns=self._index)

    def refit(
        self,
        *,
        weights: Any = None,
        weight_type: str | None = None,
        rows: Any = None,
        drop: Iterable[str] = (),
    ) -> "Model":
        """Fit the model again in the same way.

        Parameters
        ----------
        weights
            A factor for each row's weight: a column name, or one value a row.
        weight_type
            What the weights mean, as in `fit`. A model that has weights keeps their meaning.
        rows
            Which rows to keep: a column name, or True or False for each row.
        drop
            The names of terms to leave out.
        """
        if self.estimator is None:
            self.demand("refit this model", "design")
            raise ModelError(f"{self.title} cannot be refitted.")
        problem, factors = self.problem.without(drop), np.ones(self.sample.n_rows)
        if rows is not None:
            keep = self.source.column(rows, "rows")
            if keep.dtype.kind != "b":
                raise OptionError("rows must be True or False for each row.")
            factors = factors * numeric(keep, "rows")
        if weights is None:
            return self.estimator(
                problem if factors.all() else problem.keep(np.flatnonzero(factors))
            )
        factors *= check_weights(self.source.column(weights, "weights"), len(factors))
        weight_type, problem = weight_type or self.weight_type, problem.repeating(factors)
        return self.estimator(problem.weighted(factors * self.sample.row_weights, weight_type))

    def with_ddof(self, ddof: int) -> Self:
        """The same fit, its latent variance divided by N - `ddof`."""
        return self if ddof == self.fits.ddof else replace(self, fits=replace(self.fits, ddof=ddof))

    def own_value(self, measure: Any, level: float | None) -> tuple[Array, Array, Array] | None:
        """A measure's estimate and limits (equations,), where a model has its own way to them.

        A posterior or a set of imputations does. `level` is None unless intervals were asked for.
        """
        return None

    def remark_on(self, measure: Any) -> str:
        """A doubt about one measure's value, to be shown beside it."""
        return ""

    def rebased(self, base: Any) -> Self:
        """The same multinomial fit with its equations set against another category."""
        old: Any = self.family
        if self.base is None:
            raise OptionError(f"base applies to multinomial models, and this is a {old.name} one.")
        labels = value_labels(self.source.frame, self.outcome)
        family = replace(old, base=category_code(base, self.categories, "base category", labels))
        if self.sample.offset is not None and family != old:
            raise OptionError("The offset is tied to the base category, so fit with that base.")
        if self.infinite is not None and self.estimator is not None:  # others become infinite
            return self.estimator(replace(self.problem, family=family))  # type: ignore[return-value]
        contrasts, fits = old.contrasts(family.base), self.fits

        def turn(params: Any) -> Any:
            if params is None:
                return None
            return (contrasts @ old.split(np.atleast_2d(params))[0]).reshape(params.shape)

        known = fits.known.copy()
        known.pop("inverse", None)
        if "sampling_covariance" in known:
            known["sampling_covariance"] = turn(turn(known["sampling_covariance"][0]).T)[None]
        if "linear_predictor" in known:
            known["linear_predictor"] = contrasts @ known["linear_predictor"]
        fits = replace(
            fits, family=family, estimates=turn(fits.estimates), solution=None, known=known
        )
        return replace(
            self,
            family=family,
            fits=fits,
            basis=self.basis and replace(self.basis, family=family),
            estimates=turn(self.estimates),
            reported=None if self.reported is None else turn(turn(self.reported).T),
        )

    @property
    def _residual_df(self) -> float:
        return max(self.nobs - self.fits.n_params + self.family.n_ancillary, 1)

    @property
    def _small_sample_factor(self) -> float:
        """Least squares divides by the residual degrees of freedom, but not in a survey."""
        if not self.family.least_squares or "survey" in self.variance.kinds:
            return 1.0
        return (self.nobs - (not self.variance.trusts_model)) / self._residual_df

    @cached_property
    def _errors(self) -> Array:
        if "covariance" in self.lacks or (self.basis is None and self.reported is None):
            return np.full(len(self.labels), np.nan)
        if self.reported is None and self.variance.trusts_model and self.basis is not None:
            variances = self.basis.restore_variances(self.fits.inverse) * self._small_sample_factor
        else:
            variances = np.diag(np.asarray(self.vcov))
        known = variances > 0 if self.infinite is None else (variances > 0) & ~self.infinite
        known[-1:] &= not self._scale_vanished
        return np.sqrt(np.where(known, variances, np.nan))

    @property
    def _scale_vanished(self) -> bool:
        single = type(self) is Model and self.estimates is not None
        return single and self.family.scale_vanished(self.sample, self._known_estimates()[None])

    @cached_property
    def _index(self) -> pd.Index:
        if not self.equations:
            return pd.Index([label.term for label in self.labels], name="term")
        return pd.MultiIndex.from_tuples([la[:2] for la in self.labels], names=["equation", "term"])

    def _forecast(self, frame: pd.DataFrame, offset: Array | None) -> Array:
        return self.predict(frame, offset=offset, params=self._held).to_numpy().T

    @property
    def _held(self) -> Array | None:
        """A separated fit's finite stand-ins, by which validation scores every row."""
        return self.estimates if is_separated(self) else None

    def _check_support(self, new: Sample, data: Any) -> None:
        """Refuse new rows that only a column which the fit left out could tell from its own."""
        if self.basis is None or not self.basis.aliased.any() or "design" in self.lacks:
            return
        if (rows := np.flatnonzero(unsupported(self.family, self.sample, new))).size:
            terms = dict.fromkeys(self.labels[j].term for j in np.flatnonzero(self.basis.aliased))
            labels = as_frame(data).index[rows] if is_frame(data) else rows
            raise DataError(
                f"The model cannot predict {len(rows):,} of the new rows ({listing(labels, 3)}). "
                f"The fit has no estimate of {listing(terms)}, because a cell was empty or columns "
                "were collinear, and these rows need one. Leave them out, or drop that term."
            )

    def _same_level(self, data: Any, name: str) -> np.ndarray:
        """For each new row, a fitted row with the same level of an absorbed factor."""
        fitted = (
            self.source.column(name, "absorbed factor").reset_index(drop=True).drop_duplicates()
        )
        given = named_column(data, name, "absorbed factor")
        at = pd.Index(fitted).get_indexer(given)
        if (at < 0).any():
            raise DataError(
                f"The model has no effect for {listing(given[at < 0].unique())} of {name!r}: the "
                "level is new, or was dropped for a constant outcome. Leave those rows out."
            )
        return fitted.index.to_numpy()[at]

    def _known_estimates(self) -> Array:
        if self.estimates is None:
            raise ModelError(f"{self.title} has no coefficients.")
        return self.estimates

    def _shown_estimates(self) -> Array:
        shown = self._known_estimates().copy()
        if self.basis is not None:
            shown[self.basis.aliased & (shown == 0)] = np.nan
        if self.infinite is not None:
            signs = np.copysign(1, shown) if self.signs is None else self.signs
            shown[self.infinite] = np.inf * signs[self.infinite]
        if self._scale_vanished:
            shown[-1] = -np.inf
        return shown
