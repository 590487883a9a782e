"""`fitstat`: every measure of one fit."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from inspect import signature
from typing import Any

import numpy as np

from ..adapters.predictions import from_predictions
from ..adapters.registry import as_model
from ..adapters.summaries import from_counts, from_likelihoods
from ..core.arrays import Array
from ..core.few_clusters import caution
from ..core.model import Model
from ..core.restrictions import to_null
from ..core.thin_cells import THIN
from ..errors import OptionError, check_choice, check_count, check_level
from ..families import Multinomial
from ..measures.criteria import thin_p
from ..measures.design import has_slopes
from ..measures.latent import share_explained
from ..measures.registry import Measure, select_measures
from ..measures.statistics import Entry, FitStats, labels_of
from ..models.new_data import Given
from .bootstrap import MOST_DRAWS, with_dependence
from .intervals import model_intervals
from .pooled_results import pooled_stats

LARGEST = "This BIC takes the model as the largest. To set it against another's, use pr.compare."


def fitstat(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    measures: str | Iterable[str] | None = None,
    ddof: int = 0,
    base: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    offset: Any = None,
    new_data: bool | None = None,
    null: str = "evaluated",
    ci: float | None = None,
    cluster: Any = None,
    draws: int = 1000,
    rng: Any = None,
) -> FitStats:
    """Measure the fit of a binary, ordinal or multinomial model.

    Parameters
    ----------
    model
        A statsmodels result, a scikit-learn classifier or pipeline, or any pseudor2 model.
    X, y
        The rows to evaluate. scikit-learn models need them. For other models they are new data,
        and `y` can be left out if `X` is a frame that holds the formula's outcome.
    measures
        Names to compute, or "all" to add the costly ones. See `list_measures`.
    ddof
        1 divides the latent variance by N - 1, as Stata does.
    base
        For a multinomial model, the category to set the equations against. No refit is needed.
    weights, offset
        Those of the rows in `X`: values, or column names.
    weight_type
        "frequency" if the weights count observations, or "sampling". Whole numbers need it,
        except statsmodels' `freq_weights` and trials, and its `var_weights` on a 0/1 outcome.
    new_data
        Whether `X` and `y` are other rows than the model was fitted to. By default this is told
        from whether the estimates maximise their likelihood, with any penalty.
    null
        On new data, the baseline: the intercept-only model of the "evaluated" or of the
        "training" rows.
    ci
        A confidence level, such as 0.95, for an interval around every pseudo-R².
    cluster
        A column or values that group dependent rows; by default the model's own clusters. The
        test, the criteria, the corrected R²s and the intervals allow for them.
    draws, rng
        For intervals: the number of resamples, and a seed or generator.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> data = sm.datasets.spector.load_pandas().data
    >>> result = sm.Logit.from_formula("GRADE ~ GPA + TUCE + PSI", data).fit(disp=0)
    >>> round(fitstat(result).mckelvey_zavoina, 3)
    0.536
    """
    check_choice("ddof", ddof, (0, 1))
    check_choice("null", null, ("evaluated", "training"))
    if ci is not None:
        ci, draws = check_level("ci", ci), check_count("draws", draws, 20, MOST_DRAWS)
    fitted = as_model(model, Given(X, y, weights, weight_type, offset, new_data, null), pooled=True)
    if base is not None:
        fitted = fitted.rebased(base)
    fitted = with_dependence(fitted.with_ddof(ddof), cluster)
    chosen = select_measures(measures, fitted.kinds)
    if fitted.copies:
        each = partial(fitstat, measures=[m.name for m in chosen], ddof=ddof, ci=ci, draws=draws)
        return pooled_stats(fitted, each, rng)
    entries = {m.name: measure_entries(fitted, m, ci) for m in chosen}
    notes: list[str] = []
    if ci is not None:
        wanting = [m for m in chosen if np.isnan(entries[m.name][0].lower)]
        found = model_intervals(fitted, wanting, ci, draws=draws, rng=rng)
        notes = found.notes
        for name, (lower, upper) in found.limits.items():
            entries[name] = [
                replace(e, lower=low, upper=high, note=e.note or found.missing.get(name, ""))
                for e, low, high in zip(
                    entries[name], lower[0].tolist(), upper[0].tolist(), strict=True
                )
            ]
    return report(fitted, chosen, [e for some in entries.values() for e in some], notes, ci)


def fitstat_from_predictions(y: Any, probabilities: Any = None, **options: Any) -> FitStats:
    """Measure fit from outcomes and their probabilities or linear predictors.

    Takes the options of `from_predictions`, which describe the model, and those of `fitstat`.

    Examples
    --------
    >>> fitstat_from_predictions([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9]).auc
    0.75
    """
    own, other = (signature(function).parameters for function in (from_predictions, fitstat))
    model = {name: options.pop(name) for name in own if name in options}
    for name in options:
        check_choice("option", name, [*own, *other])
    return fitstat(from_predictions(y, probabilities, **model), **options)


def fitstat_from_summary(
    counts: Sequence[float] | Mapping[Any, float] | None = None,
    *,
    lr_chi2: float | None = None,
    loglik: float | None = None,
    loglik_null: float | None = None,
    nobs: float | None = None,
    n_params: int | None = None,
    lr_df: int | None = None,
    family: str | None = None,
    measures: str | Iterable[str] | None = None,
) -> FitStats:
    """Recover the likelihood measures from the figures printed in a paper.

    Parameters
    ----------
    counts
        The number of observations in each category of the outcome.
    lr_chi2, loglik
        The LR statistic against the intercept-only model, or else the log-likelihood.
    loglik_null, nobs
        In place of `counts`, for any model of a discrete outcome: the null's log-likelihood, and N.
    n_params, lr_df
        The number of parameters, for the information criteria, and the LR test's degrees of
        freedom. With `counts`, either gives the other.

    Examples
    --------
    >>> stats = fitstat_from_summary([888, 370, 238, 58, 130, 210], lr_chi2=452.2916, lr_df=50)
    >>> round(stats.mcfadden, 4)
    0.0813
    """
    if (lr_chi2 is None) == (loglik is None):
        raise OptionError("Give either lr_chi2 or loglik.")
    figures: dict[str, Any] = {"lr_chi2": lr_chi2, "loglik": loglik}
    figures |= {"n_params": n_params, "lr_df": lr_df}
    if counts is not None and loglik_null is None and nobs is None:
        fitted = from_counts(counts, family, **figures)
    elif counts is None and loglik_null is not None and nobs is not None:
        fitted = from_likelihoods(loglik_null, nobs, **figures)
    else:
        raise OptionError("Give either counts, or both loglik_null and nobs.")
    return fitstat(fitted, measures=measures)


def measure_entries(fitted: Model, measure: Measure, level: float | None = None) -> list[Entry]:
    """A measure's value for each equation, or NaN with the reason."""
    by_equation = measure.per_equation and fitted.base is not None
    equations = fitted.equations if by_equation else (None,)
    if reason := measure.why_not(fitted):
        return [Entry(measure.name, equation, np.nan, note=reason.text) for equation in equations]
    found = fitted.own_value(measure, level) or (measure(fitted.fits)[0],)
    entries = [
        Entry(measure.name, equation, *values)
        for equation, values in zip(equations, np.array(found).T.tolist(), strict=True)
    ]
    remark = fitted.remark_on(measure)
    if not remark and not any(math.isnan(entry.estimate) for entry in entries):
        return entries
    why = measure.why_nan(fitted)
    return [replace(e, note=why if np.isnan(e.estimate) else remark) for e in entries]


def report(
    fitted: Model,
    measures: Sequence[Measure],
    entries: Sequence[Entry],
    notes: Sequence[str] = (),
    level: float | None = None,
) -> FitStats:
    """Wrap entries with what the model says of itself. No row of data is kept."""
    names = {entry.measure for entry in entries if not np.isnan(entry.estimate)}
    notes = [*_dependence_notes(fitted, names), *notes]
    paired = isinstance(fitted.family, Multinomial) and any(
        m.name == "mckelvey_zavoina" for m in measures
    )
    return FitStats(
        tuple(entries),
        labels_of(measures),
        fitted.title,
        fitted.describe(),
        (*fitted.notes, *fitted.fit_notes, *notes),
        fitted.categories,
        fitted.base,
        level,
        _pairwise(fitted) if paired else None,
    )


def _dependence_notes(fitted: Model, names: set[str]) -> list[str]:
    """Say which of the measures shown allow for the model's variance, and how."""
    variance, notes = fitted.variance, list[str]()
    if variance.trusts_model:
        thin = "lr_p" in names and not np.isnan(thin_p(fitted.fits)[0])
        return [f"For the LR test: {THIN}."] if thin else notes
    if "lr_p" in names:
        notes.append(
            f"The LR test is Rao and Scott's, to match the standard errors: {variance.describe()}."
        )
    if "survey" in variance.kinds and has_slopes(fitted.fits) and names & {"lr_p", "aic", "bic"}:
        n_tested = to_null(fitted.fits).shape[-2] if names & {"lr_p", "bic"} else 0
        notes += filter(None, [caution(fitted.fits, n_tested)])
    if fitted.fits.design_based and names & {"aic", "bic"}:
        notes.append("The information criteria allow for the design effects.")
    if "survey" in variance.kinds and "bic" in names:
        notes.append(LARGEST)
    return notes


def _pairwise(fitted: Model) -> Array:
    family, fits = fitted.family, fitted.fits
    assert isinstance(family, Multinomial)
    if "latent" in fitted.lacks:
        return np.full((family.n_categories,) * 2, np.nan)
    covariance = np.zeros((family.n_categories,) * 2)
    covariance[np.ix_(family.others, family.others)] = fits.predictor_covariance[0]
    own = np.diag(covariance)
    variance = (own[:, None] + own - 2 * covariance) * (fitted.nobs / (fitted.nobs - fits.ddof))
    np.fill_diagonal(variance, np.nan)
    return share_explained(np.maximum(variance, 0), fits)
