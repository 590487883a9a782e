"""Models from the figures printed in a paper."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core.design import Design
from ..core.fits import Fits, Known
from ..core.frames import numeric
from ..core.model import Model
from ..core.problem import Problem
from ..core.reasons import Reason
from ..core.sample import Sample
from ..core.source import Source
from ..core.weights import check_weights
from ..errors import DataError, OptionError, check_choice, check_count
from ..families import CATEGORICAL, Poisson, get_family

_NO_ROWS = Reason("summary", "summary figures do not hold each row's predictions")


class Published(Model):
    """A model known by its totals. Without categories, its family only stands in."""

    @property
    def kinds(self) -> tuple[str, ...]:
        return super().kinds if self.categories else ("published", "discrete", "any")

    def describe(self) -> tuple[str, ...]:
        within = f" in {len(self.categories)} categories" if self.categories else ""
        return (f"Observations: {self.nobs:,.10g}{within}",)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Totals(Fits):
    lr_df: int

    @cached_property
    def n_params_null(self) -> int:
        return self.n_params - self.lr_df


def from_counts(
    counts: Sequence[float] | Mapping[Any, float],
    family: str | None,
    *,
    n_params: int | None,
    lr_df: int | None,
    **fit: float | None,
) -> Model:
    """Describe a model by its category counts and its LR statistic or log-likelihood."""
    if isinstance(counts, Mapping | pd.Series):
        categories, counts = tuple(counts.keys()), [count for _, count in counts.items()]
    else:
        categories = tuple(range(np.size(counts)))
    sizes = check_weights(counts, len(categories), "counts")
    J = len(sizes)
    if J < 2 or sizes.min() < 1:
        raise DataError(
            "counts must give the number of observations, 1 or more, in each of at "
            "least two categories. Multiply shares by N."
        )
    family = check_choice("family", family or ("binary" if J == 2 else "multinomial"), CATEGORICAL)
    if family == "binary" and J > 2:
        raise DataError(f"A binary outcome has two counts, not {J}.")
    problem = Problem(
        family=get_family(family, None, J),
        sample=Sample(np.arange(J)[None], Design.constant(J, False), sizes[None]),
        source=Source(n_given=J),
        categories=categories,
    )
    if n_params is not None and lr_df is None:
        lr_df = check_count("n_params", n_params, J - 1) - (J - 1)
    elif n_params is None and lr_df is not None:
        n_params = check_count("lr_df", lr_df, 0) + J - 1
    return _published(problem, problem.fits().loglik_null[0], n_params, lr_df, **fit)


def from_likelihoods(
    loglik_null: float, nobs: float, *, n_params: int | None, lr_df: int | None, **fit: float | None
) -> Model:
    """Describe any model of a discrete outcome by its two log-likelihoods and N."""
    null, n = numeric([loglik_null, nobs], "figures")
    if null >= 0 or n < 2:
        raise DataError(
            f"loglik_null must be below 0 and nobs at least 2, not {null:g} and {n:g}. If the "
            "table prints a deviance or -2 log L, divide it by -2."
        )
    sample = Sample(np.ones((1, 1)), Design.constant(1, False), np.full((1, 1), n))
    problem = Problem(family=Poisson(), sample=sample, source=Source(n_given=1))
    return _published(problem, null, n_params, lr_df, **fit)


def _published(
    problem: Problem,
    null: float,
    n_params: int | None,
    lr_df: int | None,
    lr_chi2: float | None = None,
    loglik: float | None = None,
) -> Model:
    figure = float(numeric(lr_chi2 if loglik is None else loglik, "figures"))
    value = null + figure / 2 if loglik is None else figure
    if not null - 1e-3 <= value <= 0:
        raise DataError(
            f"With this null the log-likelihood lies from {null:.3f} to 0, and the LR "
            f"statistic from 0 to {-2 * null:.3f}, so {figure:g} cannot be right."
        )
    lacks = dict.fromkeys(("probabilities", "latent", "design", "covariance"), _NO_ROWS)
    known = Known(loglik=np.full(1, value), loglik_null=np.full(1, null))
    if n_params is not None:
        known["n_params"] = check_count("n_params", n_params)
    elif lr_df is not None:
        raise OptionError("With loglik_null, give n_params beside lr_df.")
    else:
        unknown = Reason("unknown_size", "neither n_params nor lr_df was given")
        lacks["parameters"] = lacks["maximum"] = unknown
    if lr_df is None:
        for name in ("lr_df", "lr_p", "bic_prime"):
            lacks[name] = Reason("unknown_size", "lr_df was not given")
    slopes = 0 if lr_df is None else check_count("lr_df", lr_df, 0, n_params)
    fits = _Totals(problem.family, problem.sample, known=known, lr_df=slopes)
    return Published.of(problem, fits, lacks, name="Published model")
