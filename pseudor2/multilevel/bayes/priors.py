"""Priors: what the user asks for, and the defaults that scale with the data."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...core.arrays import Array, Mask, typical_rows
from ...errors import OptionError, unknown
from ..grouping import Grouping
from ..hierarchy import Hierarchy

_SLOPE_SD = 2.5
_STEP_SD = 5.0
_SPREAD_SD = 2.5
_CENTRED = " at the predictors' means"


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
        The same for the intercept or the cut-points alone, where every predictor is zero.
    group_sd
        The scale of a half-normal prior on the SD of the group effects: one number, or a dict
        by varying term or by the groups' name.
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
class GroupPrior:
    """The prior on the covariance of `contrasts` @ a group's effects."""

    contrasts: Array
    sd: Array
    lkj: float
    wishart: tuple[float, float] | None

    def log_density(self, covariance: Array, precision: Array, log_det: Array) -> Array:
        """The log density of covariances (..., q, q), up to a constant."""
        q = covariance.shape[-1]
        if self.wishart is not None:
            df, scale = self.wishart
            return -0.5 * ((df + q + 1) * log_det + scale * np.einsum("...ii", precision))
        variances = np.einsum("...ii->...i", covariance)
        logs = np.log(variances).sum(axis=-1)
        half_normal = -0.5 * variances @ self.sd**-2.0
        return half_normal + (self.lkj - 1) * (log_det - logs) - 0.5 * q * logs

    def describe(self) -> list[str]:
        """The prior of each SD and each correlation."""
        q = len(self.sd)
        texts = [f"HalfNormal({scale:.4g})" for scale in self.sd]
        texts += [f"LKJ({self.lkj:g})"] * (q * (q - 1) // 2)
        if self.wishart is not None:
            texts = ["InverseWishart({:g}, {:g} I)".format(*self.wishart)] * len(texts)
        if np.triu(self.contrasts, 1).any():
            for j in (0, *range(q, 2 * q - 1)):
                texts[j] += _CENTRED
        return texts


@dataclass(frozen=True, eq=False)
class Prior:
    """The priors of one model, with every default worked out.

    `contrasts` @ (the coefficients and cut-points) are independent normals with `mean` and `sd`.
    They are those parameters themselves, but for a default intercept or cut-point, which is taken
    at the predictors' means.
    """

    contrasts: Array
    mean: Array
    sd: Array
    groups: tuple[GroupPrior, ...]
    sigma_sd: float

    def to_frame(self, hierarchy: Hierarchy) -> pd.DataFrame:
        """One row a parameter: term, prior."""
        texts = []
        for j in hierarchy.shown:
            text = f"Normal({self.mean[j]:.4g}, {self.sd[j]:.4g})"
            texts.append(text + _CENTRED if np.count_nonzero(self.contrasts[j]) > 1 else text)
        texts += [text for group in self.groups for text in group.describe()]
        if hierarchy.linear:
            texts.append(f"HalfNormal({self.sigma_sd:.4g})")
        return pd.DataFrame({"term": [label.term for label in hierarchy.labels], "prior": texts})


def check_terms(priors: Priors, hierarchy: Hierarchy) -> None:
    """Refuse a prior for a term that the model lacks."""
    varying = [name for g in hierarchy.groupings for name in (*g.terms, g.name)]
    for given, terms in ((priors.coef_sd, hierarchy.problem.columns), (priors.group_sd, varying)):
        for term in given if isinstance(given, Mapping) and terms else ():
            if term not in terms:
                raise OptionError(unknown("term in the priors", term, terms))


def resolve(priors: Priors, hierarchy: Hierarchy) -> Prior:
    """Fill in the defaults for this model."""
    terms, unit = hierarchy.problem.columns, hierarchy.unit
    rows = _typical_rows(hierarchy)
    contrasts, mean, sd = _default_coefficients(hierarchy, rows)
    given = _by_term(priors.coef_sd, terms)
    constants = [j for j, term in enumerate(terms) if term == "Intercept"]
    constants += range(len(terms), len(sd))
    if (stated := priors.intercept_sd or priors.coef_sd) and not isinstance(stated, Mapping):
        given |= dict.fromkeys(constants, stated)
    for j, value in given.items():
        contrasts[j], mean[j], sd[j] = np.arange(len(sd)) == j, 0.0, value
    groups = tuple(_group_prior(priors, g, rows, unit) for g in hierarchy.groupings)
    return Prior(contrasts, mean, sd, groups, priors.sigma_sd or _SPREAD_SD * unit)


def _group_prior(priors: Priors, grouping: Grouping, rows: Mask | slice, unit: float) -> GroupPrior:
    Z, contrasts, given = grouping.Z[:, rows].copy(), np.eye(len(grouping.Z)), priors.group_sd
    if isinstance(given, Mapping) and grouping.name in given:
        given = given[grouping.name]
    unstated = given is None and priors.wishart is None and priors.lkj == 1
    if unstated and grouping.terms[0] == "Intercept":
        contrasts[0, 1:] = Z[1:].mean(axis=1)
        Z[1:] -= contrasts[0, 1:, None]
    sd = _SPREAD_SD * unit * np.linalg.norm(np.linalg.pinv(Z), axis=0) * len(Z.T) ** 0.5
    for j, value in _by_term(given, grouping.terms).items():
        sd[j] = value
    if priors.wishart is not None and priors.wishart[0] <= len(Z) - 1:
        raise OptionError(f"wishart needs more than {len(Z) - 1} degrees of freedom here.")
    return GroupPrior(contrasts, sd, priors.lkj, priors.wishart)


def _default_coefficients(hierarchy: Hierarchy, rows: Mask | slice) -> tuple[Array, Array, Array]:
    """Scale each slope by the spread that other columns leave it, so that x and x² both fit."""
    X, terms, kept = hierarchy.X[:, rows], hierarchy.problem.columns, hierarchy.kept
    p, centres = len(terms), X.mean(axis=1)
    contrasts, mean, sd = np.eye(p), np.zeros(p), np.full(p, _STEP_SD)
    measured = [j for j in kept if not hierarchy.indicators[j] and np.ptp(X[j]) > 0]
    steps = [j for j in kept if hierarchy.indicators[j] and 0 < centres[j] < 1]
    if measured:
        M = (X[measured] - centres[measured, None]).T
        directions = np.linalg.qr(M)[0]
        for j in steps:
            explained = np.sum((X[j] @ directions) ** 2) / (len(M) * centres[j] * (1 - centres[j]))
            sd[j] /= np.sqrt(max(1 - explained, 1e-12))
        others = np.setdiff1d(steps, hierarchy.dummies).astype(np.intp)
        columns = np.hstack([M, (X[others] - centres[others, None]).T])
        lengths = np.linalg.norm(columns, axis=0)
        inverse = np.linalg.pinv(np.linalg.qr(columns / lengths, mode="r"), rtol=1e-11)
        own = lengths / np.linalg.norm(inverse, axis=1) / np.sqrt(len(M))
        sd[measured] = _SLOPE_SD / own[: len(measured)]
    sd *= hierarchy.unit
    level = float(hierarchy.response.mean()) if hierarchy.linear else 0.0
    offset = hierarchy.problem.sample.offset
    level -= 0.0 if hierarchy.linear or offset is None else float(offset.mean())
    centred = [*measured, *(j for j in steps if sd[j] > 2 * _STEP_SD * hierarchy.unit)]
    centred = np.setdiff1d(centred, hierarchy.dummies).astype(np.intp).tolist()
    if not hierarchy.problem.family.has_intercept:
        cuts = hierarchy.problem.family.n_ancillary
        contrasts = np.eye(p + cuts)
        contrasts[p:, centred] = -centres[centred]
        return contrasts, np.append(mean, [0 - level] * cuts), np.append(sd, [_STEP_SD] * cuts)
    if terms[0] == "Intercept":
        contrasts[0, centred], mean[0] = centres[centred], level
    else:  # other columns stand in for the intercept, so they get its whole range
        reach = np.hypot(level, np.linalg.norm(sd[measured] * centres[measured]))
        sizes = np.where(hierarchy.indicators, 1, np.sqrt(np.vecdot(X, X) / X.shape[1]))
        sd[kept] = np.hypot(sd[kept], reach / sizes[kept])
    return contrasts, mean, sd


def _typical_rows(hierarchy: Hierarchy) -> Mask | slice:
    """The rows that hold no far outlier, which would shrink a slope's prior towards 0.

    In a linear model an outlier widens the outcome's unit as much, so all rows count. So they do
    if a varying term would be left constant.
    """
    if hierarchy.linear:
        return slice(None)
    columns = [hierarchy.X[j] for j in np.flatnonzero(~hierarchy.indicators)]
    varying = [column for grouping in hierarchy.groupings for column in grouping.Z]
    rows = typical_rows([*columns, *varying], len(hierarchy.y))
    return slice(None) if any(np.ptp(z) > np.ptp(z[rows]) == 0 for z in varying) else rows


def _by_term(given: Any, terms: tuple[str, ...]) -> dict[int, float]:
    if not isinstance(given, Mapping):
        return {} if given is None else dict.fromkeys(range(len(terms)), given)
    return {j: given[term] for j, term in enumerate(terms) if term in given}


def _check_positive(name: str, value: Any) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or not 1e-50 < float(value) < 1e50
    ):
        raise OptionError(f"{name} must be a positive, finite number, not {value!r}.")
