"""`khb`: how much of a coefficient runs through mediators, free of a nested model's rescaling."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..core.basis import Basis
from ..core.coefficients import critical_value, two_sided_p
from ..core.design import FEW_LEVELS, Design, Factor
from ..core.fits import Fits
from ..core.information import sandwich
from ..core.model import Model
from ..core.sample import Sample
from ..core.variance import Robust
from ..errors import ModelError, OptionError, check_level, listing
from ..families import get_family
from ..tables import Result, Section, Table, format_number, format_p
from .refits import without
from .terms import find_terms, regression, variables
from .uncertainty import (
    FOREIGN_ERRORS,
    Estimated,
    has_foreign_errors,
    over_copies,
    parameter_df,
    predictors_variance,
)

_EFFECTS = ("total", "direct", "indirect")
_PURPOSE = "split the coefficient into a direct and an indirect part"


def khb(
    model: Any, key: str | Iterable[str], mediators: str | Iterable[str], *, level: float = 0.95
) -> "Mediation":
    """Compare a coefficient with and without mediators (Karlson, Holm and Breen 2012).

    Dropping predictors from a logit shrinks every coefficient, even if they are unrelated. Here
    the smaller model keeps the mediators' residuals, so that both models have one scale. The
    `total` effect is then the `direct` one plus an `indirect` one.

    Parameters
    ----------
    model
        The full model, which holds the key terms, the mediators and any controls.
    key, mediators
        Names of terms. A mediator takes along the terms that are made from it, such as its square.
    level
        Of the confidence intervals.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> import pseudor2 as pr
    >>> model = pr.fit("vote ~ selfLR + PID + age", sm.datasets.anes96.load_pandas().data)
    >>> khb(model, key="selfLR", mediators="PID").to_frame()["estimate"].round(2).tolist()
    [1.62, 0.57, 1.05]
    """
    fitted, level = regression(model, _PURPOSE), check_level("level", level)
    first = (fitted.copies or (fitted,))[0]
    first.demand(_PURPOSE, "finite", "covariance")
    if has_foreign_errors(first):
        raise ModelError(f"Cannot {_PURPOSE}: {FOREIGN_ERRORS}.")
    keys = find_terms(fitted, key, "key")
    through = _mediating_terms(first, keys, find_terms(fitted, mediators, "mediators"))
    estimate, variance, df = over_copies(fitted, partial(_decompose, keys=keys, mediators=through))
    labels = [fitted.labels[place] for place in _places(fitted, keys).ravel()]
    names = pd.DataFrame(
        product(labels, [*_EFFECTS, *through]), columns=["label", "effect"], dtype=object
    )
    df = np.broadcast_to(df, estimate.shape)[:, :-2].ravel()
    khb_se, se = np.sqrt(variance[:, :-2]), np.sqrt(variance[:, :-2]).ravel()
    khb_se[:, 0] = np.sqrt(variance[:, -2])
    effect, reach = estimate[:, :-2].ravel(), critical_value(level, df) * se
    frame = pd.DataFrame(
        {
            "term": [label.term for label in names["label"]],
            "equation": pd.Series([label.equation for label in names["label"]], dtype=object),
            "effect": list(names["effect"]),
            "estimate": effect,
            "se": khb_se.ravel(),
            "unconditional_se": se,
            "p": two_sided_p(effect / se, df),
            "lower": effect - reach,
            "upper": effect + reach,
        }
    )
    total, naive = estimate[:, 0], estimate[:, -1]
    ratios = {"share_mediated": estimate[:, 2] / total, "naive": naive, "rescaling": total / naive}
    summary = frame.iloc[:: 3 + len(through)][["term", "equation"]].assign(**ratios)
    return Mediation(
        model=fitted,
        mediators=tuple(through),
        level=level,
        _frame=frame.assign(_main=np.tile(np.arange(3 + len(through)) < 3, len(labels))),
        _summary=summary.reset_index(drop=True),
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Mediation(Result):
    """The total, direct and indirect effect of each key column, on the full model's scale."""

    model: Model
    mediators: tuple[str, ...]
    level: float
    _frame: pd.DataFrame
    _summary: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """Three rows a key column: term, equation, effect, estimate, se, p, lower, upper.

        `se` is that of Karlson, Holm and Breen, which for the total holds the mediators'
        regression fixed. `unconditional_se` counts its error too, and gives `p` and the limits.
        """
        return self._rows(main=True)

    def by_mediator(self) -> pd.DataFrame:
        """Each mediator's part in the indirect effect, with the same columns."""
        return self._rows(main=False).rename(columns={"effect": "mediator"})

    def summary(self) -> pd.DataFrame:
        """One row a key column: `share_mediated`, `naive` and `rescaling`.

        They are the indirect effect over the total, the coefficient of a plain fit without the
        mediators, and the total over that coefficient.
        """
        return self._summary.copy()

    def table(self, digits: int = 3) -> Table:
        number = partial(format_number, digits=digits, keep_small=True)
        rows: list[Sequence[str] | Section] = []
        names = [*map(str.capitalize, _EFFECTS), *(f"through {name}" for name in self.mediators)]
        shown = len(names) if len(self.mediators) > 1 else len(_EFFECTS)
        for i, key in enumerate(self._summary.itertuples()):
            against = "" if self.model.base is None else f" against {self.model.base}"
            heading = key.term if key.equation is None else f"{key.term}: {key.equation}{against}"
            rows.append(Section(heading))
            part = self._frame.iloc[i * len(names) :].head(shown)
            for name, row in zip(names, part.itertuples(), strict=False):
                cells = [number(row.estimate), number(row.unconditional_se), format_p(row.p)]
                rows.append([name, *cells, f"[{number(row.lower)}, {number(row.upper)}]"])
            rows.append(
                ["Share mediated", f"{format_number(100 * key.share_mediated, 1)}%", "", "", ""]
            )
            if np.isfinite(key.rescaling):
                rows.append(["Rescaling", number(key.rescaling), "", "", ""])
        return Table(
            ["", "Estimate", "Std. error", "p", f"{100 * self.level:g}% interval"],
            rows,
            title="Direct and indirect effects (Karlson, Holm and Breen)",
            lead=[
                self.model.title,
                *self.model.describe(),
                f"Mediators: {', '.join(self.mediators)}",
            ],
            notes=[
                "All effects are on the scale of the full model. Rescaling is the total over the "
                "coefficient of a plain fit without the mediators.",
                "The total's error counts that of the mediators' regression. Stata's khb leaves "
                "it out, as does the column se of to_frame().",
                *self.model.notes,
            ],
        )

    def _rows(self, main: bool) -> pd.DataFrame:
        frame = self._frame
        return frame[frame["_main"] == main].drop(columns="_main").reset_index(drop=True)


def _mediating_terms(model: Model, keys: list[str], mediators: list[str]) -> list[str]:
    """All terms that are made from a mediator, if the key's effect is a plain sum of paths."""
    if not keys or not mediators:
        raise OptionError("Name at least one key term and one mediator.")
    reads = variables(model)
    through = [term for term in reads if any(reads[name] <= reads[term] for name in mediators)]
    if both := [term for term in through if term in keys]:
        raise OptionError(f"{listing(both)} cannot be both a key term and a mediator.")
    tied = [
        term for term in reads if term not in keys and any(reads[k] <= reads[term] for k in keys)
    ]
    if mixed := [term for term in tied if term in through]:
        raise ModelError(
            f"Cannot {_PURPOSE}: with {listing(mixed)}, the direct effect depends on the mediator. "
            "Fit the model without it."
        )
    if tied:
        raise OptionError(
            f"The key also acts through {listing(tied)}. Add that to key=, and each coefficient "
            "is split."
        )
    further = {term.name for source in model.part_sources for term in source.terms}
    if elsewhere := [term for term in (*keys, *through) if term in further]:
        raise ModelError(
            f"Cannot {_PURPOSE}: {listing(elsewhere)} also enters a further equation of the "
            "model, so its effect is not one coefficient."
        )
    if model.basis is not None and model.basis.aliased.any():
        raise ModelError(f"Cannot {_PURPOSE}: some columns are collinear. Leave those out.")
    return through


def _places(model: Model, terms: Sequence[str]) -> np.ndarray:
    """Where some terms of the first block stand among the parameters: (equations, columns)."""
    m = model.family.blocks[0].n_equations
    return np.hstack([np.reshape(model.terms[term].columns, (m, -1)) for term in terms])


def _decompose(model: Model, keys: list[str], mediators: list[str]) -> Estimated:
    """For each key parameter: the three effects, each mediator's part, the total with its
    conditional variance, and the plain fit's coefficient.
    """
    b, V = np.asarray(model.estimates), np.asarray(model.vcov)
    key, mediating = _places(model, keys), _places(model, mediators)
    Z = model.sample.design.keep(mediating[0]).dense()[0]
    regress = _Regression(model, key[0], mediating[0])
    paths = np.array([regress(z)[0] for z in Z]).T  # (key columns, mediators' columns)
    parts = [np.isin(mediating[0], model.terms[term].columns) for term in mediators]
    estimate, variance = np.zeros((2, *key.shape, 5 + len(mediators)))
    for j, (own, theirs) in enumerate(zip(key, mediating, strict=True)):
        among = V[np.ix_(theirs, theirs)]
        for column, part in enumerate([np.ones(len(Z), dtype=bool), *parts], 2):
            effect, noise = regress((b[theirs] * part) @ Z)
            estimate[j, :, column] = effect
            variance[j, :, column] = np.vecdot(paths * part @ among, paths * part) + noise
        estimate[j, :, 1], variance[j, :, 1] = b[own], V[own, own]
        shared = variance[j, :, 1] + 2 * np.vecdot(V[np.ix_(own, theirs)], paths)
        estimate[j, :, 0] = estimate[j, :, -2] = b[own] + estimate[j, :, 2]
        variance[j, :, 0] = shared + variance[j, :, 2]
        variance[j, :, -2] = shared + np.vecdot(paths @ among, paths)
    estimate[..., -1] = np.nan
    if model.estimator is not None and not model.held_out:
        plain = without(model, np.isin(list(model.terms), mediators))
        estimate[..., -1] = np.asarray(plain.estimates)[_places(plain, keys)]
    flat = (key.size, -1)
    return Estimated(
        estimate.reshape(flat), variance.reshape(flat), parameter_df(model)[key].reshape(flat)
    )


class _Regression:
    """Least squares on all columns but the mediators', within absorbed levels or sets."""

    def __init__(self, model: Model, key: np.ndarray, mediating: np.ndarray) -> None:
        sample, self.variance = model.sample, predictors_variance(model)
        others = np.setdiff1d(np.arange(sample.n_columns), mediating)
        design, absorbed = sample.design.keep(others), sample.absorbed
        self.key = np.searchsorted(others, key)
        self.sets = None
        if sample.sets is not None:
            sets = np.unique(sample.sets, return_inverse=True)[1]
            absorbed = (Factor(sets, int(sets[-1]) + 1),)
            if self.variance.trusts_model or not np.isfinite(self.variance.df):
                self.variance, self.sets = Robust(), sets
        if not model.family.has_intercept:
            design = _with_constant(design)
            self.key += 1
        self.family = get_family("linear")
        plain = Sample(
            sample.y, design, sample.weights, sampling=sample.sampling, absorbed=absorbed
        )
        self.basis = Basis.of(self.family, plain)
        self.sample = self.basis.working(plain)
        # Stata's variance divides by N, which is too small beside a factor of many levels.
        widths = [f.n_columns - (i == 0) for i, f in enumerate(self.sample.absorbed)]
        widths += [f.n_columns for f in self.sample.design.factors]
        n, levels = self.sample.size[0], sum(width for width in widths if width > FEW_LEVELS)
        self.factor = n / (n - levels) if self.variance.trusts_model else 1.0

    def __call__(self, outcome: Array) -> tuple[Array, Array]:
        """The key columns' coefficients, and their variances."""
        sample = replace(self.sample, y=outcome[None])
        fits = Fits.fit(self.family, sample, variance=self.variance)
        # Sets are the independent units, and a frequency weight stands for so many of them.
        if self.sets is None:
            working = fits.sampling_covariance
        else:
            spread = self.variance.of_total(fits.scores, replace(sample, sets=self.sets))
            working = sandwich(fits.inverse, spread)
        covariance = self.basis.restore_covariance(working[0])
        coefficients = self.basis.restore(fits.params)[0]
        return coefficients[self.key], np.diag(covariance)[self.key] * self.factor


def _with_constant(design: Design) -> Design:
    added = design.plus(np.ones((1, 1, design.n_rows)))
    order = np.roll(np.arange(added.n_columns), 1)
    return added.keep(order)
