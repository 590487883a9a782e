"""Priors: what the user asks for, and the defaults that scale with the data."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..core.arrays import Array
from ..errors import OptionError, unknown
from .design import Design

_SLOPE_SD = 2.5
_STEP_SD = 5.0
_SPREAD_SD = 2.5


@dataclass(frozen=True, kw_only=True)
class Priors:
    """Priors for `fit_multilevel`. A value that is given applies as it is, unscaled.

    Whatever is left out gets a weakly informative default that scales with the data; the
    fit's `priors` lists them all.

    Parameters
    ----------
    coef_sd
        The SD of a normal prior with mean zero: one number for every coefficient, the
        intercept included, or a dict for some terms.
    intercept_sd
        The same for the intercept alone, where every predictor is zero.
    group_sd
        The scale of a half-normal prior on the SD of the group effects: one number, or a dict
        by varying term.
    lkj
        The shape of the LKJ prior on their correlations; 1 is uniform, and more favours zero.
    wishart
        (degrees of freedom, scale): an inverse Wishart prior on their covariance, with `scale`
        times the identity, in place of `group_sd` and `lkj`. With one varying term, (2a, 2b)
        puts Gamma(a, rate b) on the precision.
    sigma_sd
        The scale of a half-normal prior on a linear model's residual SD.

    Examples
    --------
    >>> Priors(coef_sd=10, group_sd=2.5).coef_sd
    10
    """

    coef_sd: float | Mapping[str, float] | None = None
    intercept_sd: float | None = None
    group_sd: float | Mapping[str, float] | None = None
    lkj: float = 1.0
    wishart: tuple[float, float] | None = None
    sigma_sd: float | None = None

    def __post_init__(self) -> None:
        for name in ("coef_sd", "intercept_sd", "group_sd", "sigma_sd"):
            given = getattr(self, name)
            by_term = isinstance(given, Mapping) and name in ("coef_sd", "group_sd")
            for value in given.values() if by_term else [] if given is None else [given]:
                _check_positive(name, value)
        _check_positive("lkj", self.lkj)
        if self.wishart is not None:
            if not isinstance(self.wishart, tuple | list) or len(self.wishart) != 2:
                raise OptionError("wishart must be (degrees of freedom, scale), such as (3, 1).")
            if self.group_sd is not None or self.lkj != 1:
                raise OptionError("wishart takes the place of group_sd and lkj. Give one kind.")
            for value in self.wishart:
                _check_positive("each part of wishart", value)


@dataclass(frozen=True, eq=False)
class Prior:
    """The priors of one model, with every default worked out.

    ``contrasts @ coefficients`` are independent normals with `mean` and `sd`. The contrasts are
    the coefficients themselves, but for a default intercept, taken at the predictors' means.
    `group_contrasts` do the same for the group effects, whose covariance has the other priors.
    """

    contrasts: Array
    mean: Array
    sd: Array
    group_contrasts: Array
    group_sd: Array
    lkj: float
    wishart: tuple[float, float] | None
    sigma_sd: float

    def log_density(self, covariance: Array, precision: Array, log_det: Array) -> Array:
        """The log density of the group contrasts' covariances (..., q, q), up to a constant."""
        q = covariance.shape[-1]
        if self.wishart is not None:
            df, scale = self.wishart
            return -0.5 * ((df + q + 1) * log_det + scale * np.einsum("...ii", precision))
        variances = np.einsum("...ii->...i", covariance)
        logs = np.log(variances).sum(axis=-1)
        half_normal = -0.5 * variances @ self.group_sd**-2.0
        return half_normal + (self.lkj - 1) * (log_det - logs) - 0.5 * q * logs

    def to_frame(self, design: Design) -> pd.DataFrame:
        """One row a parameter: term, prior."""
        rows = []
        for j in design.basis.kept:
            centred = bool(np.count_nonzero(self.contrasts[j]) > 1)
            text = f"Normal({self.mean[j]:.4g}, {self.sd[j]:.4g})"
            rows.append((design.problem.terms[j], text + " at the predictors' means" * centred))
        q = len(self.group_sd)
        spreads = [f"HalfNormal({scale:.4g})" for scale in self.group_sd]
        spreads += [f"LKJ({self.lkj:g})"] * (q * (q - 1) // 2)
        if self.wishart is not None:
            spreads = ["InverseWishart({:g}, {:g} I)".format(*self.wishart)] * len(spreads)
        if np.triu(self.group_contrasts, 1).any():
            for j in (0, *range(q, 2 * q - 1)):
                spreads[j] += " at the predictors' means"
        spreads += [f"HalfNormal({self.sigma_sd:.4g})"] * design.linear
        rows += zip(design.spread_labels, spreads, strict=True)
        return pd.DataFrame(rows, columns=["term", "prior"])


def resolve(priors: Priors, design: Design) -> Prior:
    """Fill in the defaults for this design."""
    terms, unit = design.problem.terms, design.unit
    contrasts, mean, sd = _default_coefficients(design)
    given = _by_term(priors.coef_sd, terms)
    if priors.intercept_sd is not None and "Intercept" in terms:
        given[terms.index("Intercept")] = priors.intercept_sd
    for j, value in given.items():
        contrasts[j], mean[j], sd[j] = np.arange(len(terms)) == j, 0.0, value
    group_contrasts, group_sd = np.eye(0), np.empty(0)
    if design.grouping is not None:
        Z = design.grouping.Z.copy()
        group_contrasts = np.eye(len(Z))
        unstated = priors.group_sd is None and priors.wishart is None and priors.lkj == 1
        if unstated and design.grouping.terms[0] == "Intercept":
            group_contrasts[0, 1:] = Z[1:].mean(axis=1)
            Z[1:] -= group_contrasts[0, 1:, None]
        group_sd = _SPREAD_SD * unit * np.linalg.norm(np.linalg.pinv(Z), axis=0) * len(Z.T) ** 0.5
        for j, value in _by_term(priors.group_sd, design.grouping.terms).items():
            group_sd[j] = value
        if priors.wishart is not None and priors.wishart[0] <= len(Z) - 1:
            raise OptionError(f"wishart needs more than {len(Z) - 1} degrees of freedom here.")
    sigma_sd = priors.sigma_sd or _SPREAD_SD * unit
    return Prior(
        contrasts, mean, sd, group_contrasts, group_sd, priors.lkj, priors.wishart, sigma_sd
    )


def _default_coefficients(design: Design) -> tuple[Array, Array, Array]:
    """Scale each slope by the spread that other columns leave it, so that x and x² both fit."""
    X, terms, kept = design.X, design.problem.terms, design.basis.kept
    p, centres = len(terms), X.mean(axis=1)
    contrasts, mean, sd = np.eye(p), np.zeros(p), np.full(p, _STEP_SD)
    measured = [j for j in kept if not design.indicators[j] and np.ptp(X[j]) > 0]
    steps = [j for j in kept if design.indicators[j] and 0 < centres[j] < 1]
    if measured:
        M = (X[measured] - centres[measured, None]).T
        directions = np.linalg.qr(M)[0]
        for j in steps:
            explained = np.sum((X[j] @ directions) ** 2) / (len(M) * centres[j] * (1 - centres[j]))
            sd[j] /= np.sqrt(max(1 - explained, 1e-12))
        others = np.setdiff1d(steps, design.dummies).astype(np.intp)
        columns = np.hstack([M, (X[others] - centres[others, None]).T])
        lengths = np.linalg.norm(columns, axis=0)
        inverse = np.linalg.pinv(np.linalg.qr(columns / lengths, mode="r"), rtol=1e-11)
        own = lengths / np.linalg.norm(inverse, axis=1) / np.sqrt(len(M))
        sd[measured] = _SLOPE_SD / own[: len(measured)]
    sd *= design.unit
    level = float(design.response.mean()) if design.linear else 0.0
    offset = design.problem.sample.offset
    level -= 0.0 if design.linear or offset is None else float(offset.mean())
    if terms[0] == "Intercept":
        centred = [*measured, *(j for j in steps if sd[j] > 2 * _STEP_SD * design.unit)]
        centred = np.setdiff1d(centred, design.dummies).astype(np.intp).tolist()
        contrasts[0, centred], mean[0] = centres[centred], level
    else:  # other columns stand in for the intercept, so they get its whole range
        reach = np.hypot(level, np.linalg.norm(sd[measured] * centres[measured]))
        sizes = np.where(design.indicators, 1, np.sqrt(np.vecdot(X, X) / X.shape[1]))
        sd[kept] = np.hypot(sd[kept], reach / sizes[kept])
    return contrasts, mean, sd


def _by_term(given: Any, terms: tuple[str, ...]) -> dict[int, float]:
    if not isinstance(given, Mapping):
        return {} if given is None else dict.fromkeys(range(len(terms)), given)
    for term in given:
        if term not in terms:
            raise OptionError(unknown("term in the priors", term, terms))
    return {terms.index(term): value for term, value in given.items()}


def _check_positive(name: str, value: Any) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or not 1e-50 < float(value) < 1e50
    ):
        raise OptionError(f"{name} must be a positive, finite number, not {value!r}.")
