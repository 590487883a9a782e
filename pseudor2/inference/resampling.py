"""The bootstrap distribution of measures, and the limits that it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Array
from ..core.coefficients import critical_value
from ..core.few_clusters import between_clusters, with_row_noise
from ..core.fits import Fits, Known
from ..core.leverage import understated
from ..core.restrictions import to_null
from ..core.variance import Variance
from ..families import CategoricalFamily
from ..measures.design import has_slopes
from ..measures.registry import Measure
from .bootstrap import batches, refit
from .inversion import Limits, from_resamples, spread_df

_TIMES = 4
"""Resamples of the sample's own size exaggerate bias and variance when there are many predictors.
Those of four times its size do not, once scaled back."""
_TOL = 5e-3  # leaves an error far below the spread between resamples
_ENOUGH_ROWS = 20_000
_ENOUGH_EVENTS = 1_000


@dataclass(frozen=True, eq=False)
class Resampled:
    """One measure of one model.

    Attributes
    ----------
    estimate, centre : (1, equations)
        The value on all rows, and the one that resamples would average if they had no bias.
    values : (draws, equations)
    ratio : the sample's bias and variance over those of a resample.
    df : the number of slopes that were refitted.
    design_df : the degrees of freedom of the variance, which are finite with clusters.
    """

    estimate: Array
    centre: Array
    values: Array
    ratio: float
    df: int
    design_df: float

    def __sub__(self, other: "Resampled") -> "Resampled":
        parts = {p: getattr(self, p) - getattr(other, p) for p in ("estimate", "centre", "values")}
        return replace(self, df=self.df + other.df, **parts)

    def is_flat(self, measure: Measure) -> bool:
        """Whether no resample moved a measure of classification, though slopes were refitted."""
        return measure.interval == "optimism" and self.df > 0 and bool(np.ptp(self.values) < 1e-12)

    def gain_over(self, small: "Resampled", measure: Measure, level: float) -> Limits:
        """Limits for the difference from a model nested in this one, which is itself a share."""
        gain, share = self - small, replace(measure, interval="share")
        if measure.interval in ("bootstrap", "optimism") or self.df <= small.df:
            return gain.limits(level)
        if measure.interval == "loss":
            upper, lower = replace(small - self, df=self.df - small.df).limits(level, share)
            return 0 - lower, 0 - upper
        return replace(gain, df=self.df - small.df).limits(level, share)

    def limits(self, level: float, measure: Measure | None = None) -> Limits:
        """The limits of a measure, or without one those of a difference."""
        if np.isnan(self.values).any(axis=1).mean() > 0.2 or (measure and self.is_flat(measure)):
            return self.estimate * np.nan, self.estimate * np.nan
        if measure is None or not self.df or measure.interval in ("bootstrap", "optimism", "loss"):
            bias = (np.nanmean(self.values, axis=0) - self.centre) * self.ratio * (self.df > 0)
            spread = np.nanstd(self.values, axis=0, ddof=1) * np.sqrt(self.ratio)
            reach = critical_value(level, self.design_df) * spread
            low, high = (-np.inf, np.inf) if measure is None else measure.range
            low = low if self.df else -np.inf  # on new rows, an R² can be negative
            middle = self.estimate - bias
            if measure is not None and measure.interval == "loss":  # its spread grows with it
                factor = np.exp(reach / np.maximum(self.estimate, 1e-300))
                return middle / factor, np.minimum(middle * factor, high)
            return np.clip(middle - reach, low, high), np.clip(middle + reach, low, high)
        shares = [self.estimate, self.centre, self.values]
        if measure.interval == "rank":  # the share is Somers' D, squared
            shares = [(2 * auc - 1) * np.abs(2 * auc - 1) for auc in shares]
        df = self.df / self.estimate.shape[1]
        lower, upper = from_resamples(
            shares[0], shares[1], shares[2], self.ratio, df, level, self.design_df
        )
        if measure.interval == "rank":
            return (1 + np.sqrt(lower)) / 2, (1 + np.sqrt(upper)) / 2
        return lower, upper


def resample(
    models: Sequence[Fits],
    measures: Sequence[Measure],
    draws: int,
    rng: np.random.Generator,
    variance: Variance,
    fixed: Sequence[bool] | None = None,
    progress: bool | None = None,
) -> list[dict[str, Resampled]]:
    """Bootstrap single models of the same rows together. Those marked `fixed` are not refitted.

    Of very many rows only a random part is resampled, since bias and variance fall as 1/n.
    """
    fixed = fixed or [False] * len(models)
    parts, share = list(models), 1.0
    if variance.units(models[0].sample) is None and not any(fixed):
        parts, share = _thinned(models, rng)
    values: list[dict[str, list[Array]]] = [{m.name: [] for m in measures} for _ in models]
    tested: list[dict[str, list[Array]]] = [{m.name: [] for m in measures} for _ in models]
    spanned = [
        between_clusters(fits).spanned for fits, no in zip(parts, fixed, strict=True) if not no
    ]
    # The overfit of an effect for each cluster cancels between models that all have them.
    by_rows = any(spanned) and (len(models) == 1 or not all(spanned))
    for size in batches(parts[0], draws, progress):
        weights = variance.reweight(parts[0].sample, size, rng, _TIMES)
        if by_rows:
            weights = with_row_noise(weights, parts[0].sample, rng, _TIMES)
        for i, fits in enumerate(parts):
            if fixed[i]:
                again, usable = fits.reweighted(weights), np.ones(len(weights), dtype=bool)
            else:
                again = refit(fits, weights, tol=_TOL)
                usable = again.usable
            for m in measures:
                values[i][m.name].append(np.where(usable[:, None], m(again), np.nan))
            for m in measures if not fixed[i] else ():
                if m.interval == "optimism":
                    tested[i][m.name].append(m(_on_rows(again, fits)))

    ratios, design_dfs = [_TIMES * share] * len(models), [variance.df] * len(models)
    for i, fits in enumerate(models):
        if not fixed[i] and np.isfinite(variance.df):
            fits = fits if fits.variance is variance else replace(fits, variance=variance)
            fits = fits.with_dummies or fits
            ratios[i] *= understated(fits, to_null(fits)) if has_slopes(fits) else 1
            design_dfs[i] = spread_df(fits).item()

    def collect(i: int, m: Measure) -> Resampled:
        found, centre = np.concatenate(values[i][m.name]), m(parts[i])
        if tested[i][m.name]:
            # The optimism lies half above the population value and half below. The rest of the
            # spread comes from rows that cross the threshold, and falls only as the root of n.
            crossing = np.concatenate(tested[i][m.name])
            optimism = found - crossing
            centre = np.nanmean(optimism, axis=0, keepdims=True) / 2
            found = optimism + (crossing - np.nanmean(crossing, axis=0)) * (_TIMES * share) ** -0.25
        df = 0 if fixed[i] else models[i].n_params - models[i].n_params_null
        return Resampled(m(models[i]), centre, found, ratios[i], df, design_dfs[i])

    return [{m.name: collect(i, m) for m in measures} for i in range(len(models))]


def _on_rows(refits: Fits, original: Fits) -> Fits:
    """The refits' predictions, judged on the original rows."""
    known = Known(predicted=refits.predicted, counts=original.counts)
    return Fits(refits.family, original.sample, refits.params, known=known)


def _thinned(models: Sequence[Fits], rng: np.random.Generator) -> tuple[list[Fits], float]:
    """The models refitted to a part of their rows that is still large, and that part's share."""
    first = models[0]
    n_rows = first.sample.n_rows
    share = max(_ENOUGH_ROWS, 200 * max(fits.n_params for fits in models)) / n_rows
    if isinstance(first.family, CategoricalFamily):
        share = max(share, _ENOUGH_EVENTS / n_rows * float(first.nobs[0] / first.counts.min()))
    if share > 0.5:
        return list(models), 1.0
    rows = np.sort(rng.choice(n_rows, int(share * n_rows), replace=False))
    part = []
    for fits in models:
        part.append(fits.refit(fits.sample.rows(rows), start=fits.params, tol=1e-5))
        if not part[-1].finite[0]:
            return list(models), 1.0
    return part, len(rows) / n_rows
