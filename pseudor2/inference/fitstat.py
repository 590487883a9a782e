"""`fitstat`: every measure of one fit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np

from ..adapters.predictions import from_predictions, from_summary
from ..adapters.registry import Given, as_model
from ..core.arrays import Array
from ..core.model import Record
from ..errors import OptionError, check_choice, check_count, check_level
from ..families import Multinomial
from ..measures.latent import share_explained
from ..measures.registry import Measure, select_measures
from ..measures.statistics import Entry, FitStats, labels_of
from .bootstrap import MOST_DRAWS
from .intervals import record_intervals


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
        "frequency" if the weights count observations, or "sampling". By default whole numbers
        are frequencies, except statsmodels' `var_weights` on a 0/1 outcome.
    new_data
        Whether `X` and `y` are other rows than the model was fitted to. By default this is told
        from whether the estimates maximise their likelihood.
    null
        On new data, the baseline: the intercept-only model of the "evaluated" or of the
        "training" rows.
    ci
        A confidence level, such as 0.95, for an interval around every pseudo-R².
    cluster, draws, rng
        For intervals: a column or values whose groups are resampled whole (by default the
        model's own clusters), the number of resamples, and a seed or generator.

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
    elif cluster is not None:
        raise OptionError("cluster affects only the intervals, so give ci=0.95 too.")
    record = as_model(model, Given(X, y, weights, weight_type, offset, new_data, null))
    if base is not None:
        record = record.rebased(base)
    record = record.under(level=ci or 0.95, ddof=ddof)
    chosen = select_measures(measures, record.measure_kinds, record.supplied)
    entries = {m.name: measure_entries(record, m) for m in chosen}
    notes: list[str] = []
    if ci is not None:
        found = record_intervals(record, chosen, ci, cluster=cluster, draws=draws, rng=rng)
        notes = found.notes
        for name, (lower, upper) in found.limits.items():
            entries[name] = [
                replace(e, lower=low, upper=high, note=e.note or found.missing.get(name, ""))
                for e, low, high in zip(
                    entries[name], lower[0].tolist(), upper[0].tolist(), strict=True
                )
            ]
    return report(record, chosen, [e for some in entries.values() for e in some], notes, ci)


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
    counts: Sequence[float] | Mapping[Any, float],
    *,
    lr_chi2: float | None = None,
    loglik: float | None = None,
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
    lr_df
        The LR test's degrees of freedom, for the test and the information criteria.

    Examples
    --------
    >>> stats = fitstat_from_summary([888, 370, 238, 58, 130, 210], lr_chi2=452.2916, lr_df=50)
    >>> round(stats.mcfadden, 4)
    0.0813
    """
    record = from_summary(counts, lr_chi2=lr_chi2, loglik=loglik, lr_df=lr_df, family=family)
    stats = fitstat(record, measures=measures)
    return replace(
        stats, description=(f"Observations: {record.nobs:,.10g} in {len(counts)} categories",)
    )


def measure_entries(record: Record, measure: Measure) -> list[Entry]:
    """A measure's value for each equation, or NaN with the reason."""
    if measure.name in record.supplied:
        return [Entry(measure.name, None, **vars(record.supplied[measure.name]))]
    equations = (measure.per_equation and record.equations) or (None,)
    reason = measure.why_not(record)
    values = np.full(len(equations), np.nan) if reason else measure(record.fits)[0]
    return [
        Entry(measure.name, equation, value, note=(reason or measure.undefined) * (value != value))
        for equation, value in zip(equations, values.tolist(), strict=True)
    ]


def report(
    record: Record,
    measures: Sequence[Measure],
    entries: Sequence[Entry],
    notes: Sequence[str] = (),
    level: float | None = None,
) -> FitStats:
    """Wrap entries with what the record says of itself. No row of data is kept."""
    names = {entry.measure for entry in entries if not np.isnan(entry.estimate)}
    if record.cov_type != "classical" and "lr_p" in names:
        independent = (
            f"The model's standard errors are {record.cov_type}, but the LR test and the "
            "information criteria assume independent rows and a correct likelihood."
        )
        notes = [independent, *notes]
    paired = isinstance(record.family, Multinomial) and any(
        m.name == "mckelvey_zavoina" for m in measures
    )
    return FitStats(
        tuple(entries),
        labels_of(measures),
        record.title,
        record.describe(),
        (*record.notes, *notes),
        record.categories,
        record.base,
        level,
        _pairwise(record) if paired else None,
    )


def _pairwise(record: Record) -> Array:
    family, fits = record.family, record.fits
    assert isinstance(family, Multinomial)
    if "latent" in record.lacks:
        return np.full((family.n_categories,) * 2, np.nan)
    logits = np.eye(family.n_categories)[:, family.others]
    covariance = logits @ fits.predictor_covariance[0] @ logits.T
    own = np.diag(covariance)
    variance = (own[:, None] + own - 2 * covariance) * (record.nobs / (record.nobs - fits.ddof))
    np.fill_diagonal(variance, np.nan)
    return share_explained(np.maximum(variance, 0), fits)
