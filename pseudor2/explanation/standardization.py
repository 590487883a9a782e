"""`standardized`: coefficients for a standard deviation of the predictor, the outcome or both."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import CACHE_FLOATS, Array
from ..core.chain import Scores
from ..core.coefficients import critical_value
from ..core.model import Model
from ..effects.absorbed import Absorbed
from ..errors import ModelError, check_choice, check_count, check_level
from ..inference.estimates import Estimates
from ..multilevel.model import MultilevelModel
from ..tables import Result, Section, Table, format_number, format_p
from .terms import regression
from .uncertainty import (
    FOREIGN_ERRORS,
    Estimated,
    has_foreign_errors,
    over_copies,
    parameter_df,
    predictors_variance,
)

_SCALES = {
    "x": "for one standard deviation of the predictor",
    "y": "in standard deviations of the {outcome}",
    "xy": "in standard deviations of the {outcome}, for one of the predictor",
}
_COLUMNS = (*_SCALES, "sd", "latent_sd")
_PURPOSE = "standardise the coefficients"


def standardized(model: Any, *, ddof: int = 0, scale: str | None = None) -> "Standardized":
    """Standardise each coefficient on its column, on the latent outcome, and on both (Long 1997).

    With b the coefficient, `x` is b sd(x), `y` is b / sd(y*) and `xy` is b sd(x) / sd(y*). The
    errors come by the delta method from the model's own variance, and count the sampling error of
    the standard deviations.

    Parameters
    ----------
    model
        Any fitted regression that `fitstat` takes.
    ddof
        Variances are divided by N - `ddof`. Stata's ``listcoef`` has 1.
    scale
        Which of "x", "y" and "xy" `regression_table` shows: by default "xy", where it is defined.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> import pseudor2 as pr
    >>> model = pr.fit("GRADE ~ GPA + TUCE + PSI", sm.datasets.spector.load_pandas().data)
    >>> standardized(model).to_frame()["xy"].round(2).tolist()
    [0.49, 0.14, 0.44]
    """
    fitted, ddof = regression(model, _PURPOSE), check_count("ddof", ddof, 0, 1)
    first = (fitted.copies or (fitted,))[0]
    no_latent = _why_no_latent(first)
    if check_choice("scale", scale, (*_SCALES, None)) in ("y", "xy") and no_latent:
        raise ModelError(f"Cannot {_PURPOSE} on the outcome: {no_latent}. Use scale='x'.")
    estimate, variance, df = over_copies(fitted, partial(_standardize, ddof=ddof))
    own = Model.to_frame(fitted).rename(columns={"estimate": "coefficient"})
    if "bayesian" in fitted.kinds:
        own[["statistic", "p"]] = np.nan
    columns = dict(zip(_COLUMNS, estimate, strict=True))
    columns |= {f"{name}_se": se for name, se in zip(_SCALES, np.sqrt(variance), strict=False)}
    frame = own.assign(**columns, df=np.broadcast_to(df, estimate.shape)[0])
    slopes = sorted({place for term in fitted.terms.values() for place in term.columns})
    shown = [
        "term",
        "equation",
        *_SCALES,
        "coefficient",
        *list(columns)[3:],
        "statistic",
        "p",
        "df",
    ]
    notes = [f"There is no y or xy: {no_latent}."] if no_latent else []
    if no_errors := _why_no_errors(first):
        notes.append(f"There are no standard errors: {no_errors}.")
    elif not no_latent and _has_effects(first):
        notes.append(
            "The outcome's variance includes that of the groups' effects, whose sampling error "
            "the fit does not give, so y and xy have no standard errors."
        )
    return Standardized(
        model=fitted,
        scale=scale or ("x" if no_latent else "xy"),
        notes=tuple(notes),
        _frame=frame.iloc[slopes][shown].reset_index(drop=True),
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Standardized(Result):
    """Standardised coefficients. Pass it to `regression_table` for a column of them."""

    model: Model
    scale: str
    notes: tuple[str, ...]
    _frame: pd.DataFrame

    @property
    def latent_sd(self) -> Any:
        """The SD of the latent outcome; a Series where there are several equations."""
        if not self.model.equations:
            return float(self._frame["latent_sd"].iloc[0])
        return self._frame.groupby("equation", sort=False)["latent_sd"].first()

    def to_frame(self) -> pd.DataFrame:
        """One row a slope: term, equation, x, y, xy, and their errors x_se, y_se and xy_se.

        It also has the `coefficient` with its `statistic`, `p` and `df`, the column's `sd`, and
        the `latent_sd`.
        """
        return self._frame.copy()

    def as_estimates(self, level: float) -> Estimates:
        """The column for `regression_table`. A coefficient is 0 on all scales or on none."""
        frame = self._frame
        estimate, se = frame[self.scale], frame[f"{self.scale}_se"]
        reach = critical_value(check_level("level", level), frame["df"].to_numpy()) * se
        limits = {"lower": estimate - reach, "upper": estimate + reach}
        return Estimates(
            frame=frame[["term", "equation", "statistic", "p"]].assign(
                estimate=estimate, se=se, **limits
            ),
            heading="Standardised",
            description=f"Standardised coefficients are {self._meaning(self.scale)}.",
            model=self.model,
            notes=() if self.scale == "x" else self.notes,
        )

    def table(self, digits: int = 3) -> Table:
        number = partial(format_number, digits=digits, keep_small=True)
        scales = [scale for scale in _SCALES if self._frame[scale].notna().any()]
        rows: list[Sequence[str] | Section] = []
        for equation, part in self._frame.groupby("equation", sort=False, dropna=False):
            if self.model.equations:
                against = "" if self.model.base is None else f" against {self.model.base}"
                rows.append(Section(f"{equation}{against}"))
            for row in part.to_dict("records"):
                cells = [
                    row["term"],
                    number(row["coefficient"]),
                    format_p(row["p"]),
                    number(row["sd"]),
                ]
                for scale in scales:
                    se = number(row[f"{scale}_se"])
                    cells.append(f"{number(row[scale])} ({se})" if se else number(row[scale]))
                rows.append(cells)
            if np.isfinite(sd := part["latent_sd"].iloc[0]):
                rows.append([self._outcome.capitalize(), "", "", number(sd), *[""] * len(scales)])
        meanings = "; ".join(f"{scale}, {self._meaning(scale)}" for scale in scales)
        return Table(
            ["", "Estimate", "p", "SD", *scales],
            rows,
            title="Standardised coefficients",
            lead=[self.model.title, *self.model.describe()],
            notes=[
                f"The coefficient: {meanings}. Standard errors are in brackets.",
                *self.notes,
                *self.model.notes,
            ],
        )

    @property
    def _outcome(self) -> str:
        return "outcome" if self.model.family.least_squares else "latent outcome"

    def _meaning(self, scale: str) -> str:
        return _SCALES[scale].format(outcome=self._outcome)


def _why_no_latent(model: Model) -> str:
    for need in ("latent", "finite"):
        if need in model.lacks:
            return model.lacks[need].text
    if model.sample.sets is not None:
        return "only differences within a set are modelled, so the outcome has no variance"
    if model.sample.parts or not np.isfinite(model.fits.error_variance).all():
        return "this model has no latent outcome with one error variance"
    return ""


def _why_no_errors(model: Model) -> str:
    if "covariance" in model.lacks:
        return model.lacks["covariance"].text
    return FOREIGN_ERRORS if has_foreign_errors(model) else ""


def _has_effects(model: Model) -> bool:
    return model.fits.sample.effects is not None and not model.sample.absorbed


def _standardize(model: Model, ddof: int) -> Estimated:
    """The `_COLUMNS` for every parameter: (5, k).

    The coefficients' error and that of the rows' moments add up, because a right model's scores
    have a mean of 0 whatever the predictors are.
    """
    sample, size, dependence = model.sample, len(model.labels), predictors_variance(model)
    total = sample.row_weights.sum()
    shares, inflation = sample.row_weights / total, total / (total - ddof)
    b = Model.to_frame(model)["estimate"].to_numpy()
    V = np.full((size, size), np.nan) if _why_no_errors(model) else np.asarray(model.vcov)
    latent, slopes, pulls = _latent(model, shares, inflation)
    shared, spreads = slopes @ V, np.vecdot(slopes @ V, slopes)
    if model.sample.absorbed and len(latent) and not _why_no_errors(model):
        shared, spreads = _with_absorbed(model, slopes, shares)

    sd, noise = np.full(size, np.nan), np.full((3, size), np.nan)
    outcome, own = np.full(size, np.nan), np.full(size, np.nan)
    step = int(np.clip(8 * CACHE_FLOATS // sample.n_rows, 1, 32))
    blocks = model.family.chain(sample).coefficients(np.arange(size)[None])  # type: ignore[arg-type]
    for block, (design, places) in enumerate(zip(sample.designs, blocks, strict=True)):
        for first in range(0, design.n_columns, step):
            X = design.keep(np.arange(first, min(first + step, design.n_columns))).dense()[0]
            squares = (X - (X @ shares)[:, None]) ** 2
            spread, at = squares @ shares, places[0][:, first : first + step].astype(np.intp)
            sd[at] = np.sqrt(spread * inflation)
            # Each row's pull on the logarithm of the column's SD, and of the outcome's.
            columns = (squares / np.maximum(spread, 1e-300)[:, None] - 1) / 2
            both = np.vstack([columns, pulls])[None] / total
            moments = dependence.of_total(Scores(both), sample)[0]
            noise[0, at], n = np.diag(moments)[: len(X)], len(X)
            for j, here in enumerate(at if block == 0 and len(pulls) else ()):
                noise[1, here] = moments[n + j, n + j]
                noise[2, here] = noise[0, here] + noise[1, here] - 2 * moments[n + j, :n]
                outcome[here] = latent[j]
                own[here] = b[here] * (b[here] * spreads[j] - 2 * shared[j, here])
    with np.errstate(invalid="ignore"):
        factors = np.array([sd, 1 / outcome, sd / outcome])
        estimated = np.diag(V) + np.array([np.zeros(size), own, own])
        variance = np.where(np.isfinite(b), factors**2 * (estimated + b**2 * noise), np.nan)
        estimate = np.vstack([b * factors, sd, outcome])
    if _has_effects(model):
        variance[1:] = np.nan
    return Estimated(estimate, np.vstack([variance, np.zeros((2, size))]), parameter_df(model))


def _with_absorbed(model: Model, slopes: Array, shares: Array) -> tuple[Array, Array]:
    """The covariance of the log of the latent SD with the estimates, and its own variance."""
    assert model.basis is not None
    fits, absorbed = model.fits, Absorbed(model)
    eta = fits.linear_predictor[0]
    apart = (eta - eta @ shares) * shares / (fits.predictor_covariance[0] + fits.error_variance)
    to_users = model.basis.restore(np.eye(fits.params.shape[1])).T
    by_level = np.pad(absorbed.crossed.design.project(apart[None])[0], [(len(to_users), 0), (0, 0)])
    joint = absorbed.covariance(np.vstack([to_users, slopes @ to_users]), by_level)
    return joint[-1:, :-1], joint[-1:, -1]


def _latent(model: Model, shares: Array, inflation: float) -> tuple[Array, Array, Array]:
    """Each equation's latent SD, its logarithm's gradient, and each row's pull on it."""
    family, sample, size = model.family, model.sample, len(model.labels)
    if _why_no_latent(model):
        return np.empty(0), np.empty((0, size)), np.empty((0, sample.n_rows))
    params = np.asarray(model.estimates)[None]
    eta = family.predictors(sample, params)[0]
    centred = eta - (eta @ shares)[:, None]
    explained, error = centred**2 @ shares, float(np.squeeze(model.fits.error_variance))
    if isinstance(model, MultilevelModel):
        error += model.hierarchy.variances(model.point).groups[0]
    variance = explained + error

    apart = np.eye(len(eta))[:, :, None] * (centred * shares)
    slopes = np.zeros((len(eta), size))
    slopes[:, : size - family.n_ancillary] = family.chain(sample).project(apart)
    steps, ancillary = 1e-5 * np.eye(family.n_ancillary), family.ancillary(params)
    rise = family.error_variance(ancillary + steps) - family.error_variance(ancillary - steps)
    slopes[:, size - family.n_ancillary :] = np.ravel(rise) / 4e-5
    pulls = (centred**2 - explained[:, None]) / 2
    # A measured outcome's error is a spread over the rows too, so it takes the same divisor.
    whole = variance * inflation if family.least_squares else explained * inflation + error
    return np.sqrt(whole), slopes / variance[:, None], pulls / variance[:, None]
