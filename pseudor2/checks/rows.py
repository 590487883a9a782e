"""Residuals, leverage and influence, for each row of the user's data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..adapters.registry import as_model
from ..core.arrays import Array, Indices, group_sums
from ..core.chain import Chain, Second
from ..core.family import CategoricalFamily
from ..core.fits import Fits
from ..core.information import Inverse, invert_any, times
from ..core.model import Model
from ..errors import sentence
from ..families.measured import MeasuredFamily
from ..models.new_data import Given
from ..tables import Result, Table, format_number
from .layout import MOST_COLUMNS, in_working_terms
from .registry import NotTestable
from .scoring import row_covariance, scorer

MOST_DFBETAS = 200
"""With more parameters than this, `dfbeta` covers only terms of a few columns."""


@dataclass(frozen=True, eq=False, repr=False)
class Residuals(Result):
    """Each row's residuals and influence. `to_frame` has them on the data's own index.

    Attributes
    ----------
    values
        One column for each kind of residual that the model has, `leverage` and `cooks_distance`.
    dfbeta
        Each estimate less its one-step value without the row, labelled as the model's `params`.
    """

    values: pd.DataFrame
    dfbeta: pd.DataFrame
    title: str = ""
    notes: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> Any:
        return self.dfbeta if name == "dfbeta" else self.values[name]

    def to_frame(self) -> pd.DataFrame:
        """The `values`, and then a column such as ``dfbeta[age]`` for each parameter."""
        labels = [label if isinstance(label, tuple) else (label,) for label in self.dfbeta]
        names = [": ".join(str(part) for part in label if pd.notna(part)) for label in labels]
        dfbeta = self.dfbeta.set_axis([f"dfbeta[{name}]" for name in names], axis=1)
        return pd.concat([self.values, dfbeta], axis=1)

    def table(self, digits: int = 3) -> Table:
        rows = []
        for name, values in self.values.items():
            spread = values.quantile([0, 0.25, 0.5, 0.75, 1])
            extreme = values.index[values.abs().fillna(-1).argmax()]
            rows.append([str(name), *(format_number(v, digits) for v in spread), str(extreme)])
        columns = ["", "Least", "25%", "Median", "75%", "Greatest", "Extreme row"]
        return Table(columns, rows, self.title, notes=self.notes)


def residuals(
    model: Any, X: Any = None, y: Any = None, *, rng: Any = None, dfbeta: bool = True
) -> Residuals:
    """Give each row's residuals, leverage, Cook's distance and dfbeta, as far as they are defined.

    A row of grouped counts, or with a frequency weight, stands for all its observations.

    Parameters
    ----------
    model
        Any fitted model that pseudor2 takes.
    X, y
        Other rows, or the fitted ones for a classifier that keeps no data.
    rng
        A seed or a generator, for the randomised `quantile_residual`.
    dfbeta
        False saves the memory of a column for each parameter.
    """
    fitted = as_model(model, Given(X, y))
    fitted.demand("give residuals", "probabilities")
    _, first, codes = np.unique(fitted.source.positions, return_index=True, return_inverse=True)
    rows, index, notes = _Rows(first, codes), fitted.source.labels[first], []
    with np.errstate(all="ignore"):
        values = _residuals(fitted, rows, np.random.default_rng(rng))
        try:
            leverage, distance, shifts = _influence(fitted, rows, dfbeta)
        except NotTestable as reason:
            notes.append(sentence(f"leverage and influence are left out: {reason}"))
            shifts = pd.DataFrame(index=index)
        else:
            for name in ("pearson_residual", "deviance_residual"):
                if name in values and fitted.fits.probabilities.shape[1] <= 2:
                    values[f"std_{name}"] = values[name] / np.sqrt(1 - leverage)
            values |= {"leverage": leverage, "cooks_distance": distance}
    frame = pd.DataFrame(values, index=index)
    return Residuals(frame, shifts.set_axis(index), f"Residuals: {fitted.title}", tuple(notes))


@dataclass(frozen=True)
class _Rows:
    """The user's rows among the sample's, which holds successes and failures apart."""

    first: Indices
    codes: Indices

    def total(self, values: Array) -> Array:
        if len(self.first) == len(self.codes):
            return values[..., self.first]
        return group_sums(values, self.codes, len(self.first))


def _residuals(model: Model, rows: _Rows, rng: np.random.Generator) -> dict[str, Array]:
    fits, family, sample = model.fits, model.family, model.sample
    if not isinstance(family, CategoricalFamily):
        y, mean, size = fits.y[0], fits.probabilities[0, 0], 1.0
        if model.weight_type == "frequency":
            size = np.sqrt(sample.row_weights)  # type: ignore[assignment]
        if fits.estimates is None:  # bare predictions give no distribution
            return {"response_residual": (y - mean)[rows.first]}
        values = {"response_residual": y - mean}
        values |= {name: size * own for name, own in _scaled_residuals(fits).items()}
        if "count" in family.kinds:
            values |= _from_tails(*count_tails(fits), rng)
        elif isinstance(family, MeasuredFamily):
            both = family.censored_tails(sample, fits.linear_predictor, fits.ancillary)
            values |= {} if both is None else _from_tails(both[0, 0], both[1, 0], rng)
        return {name: own[rows.first] for name, own in values.items()}
    observed = rows.total(family.indicators(fits.y)[0] * sample.row_weights)
    if sample.sampling:  # a sampling weight does not make a row's outcome more precise
        observed = observed / observed.sum(axis=0)
    trials, chances = observed.sum(axis=0), fits.probabilities[0][:, rows.first]
    expected = trials * chances
    squares = np.where(observed == expected, 0, (observed - expected) ** 2 / expected).sum(axis=0)
    deviance = 2 * np.where(observed > 0, observed * np.log(observed / expected), 0).sum(axis=0)
    below = chances.cumsum(axis=0) - chances
    ranks = 2 * below + chances - 1  # P(Y < y) - P(Y > y)
    position = (observed * ranks).sum(axis=0) / trials
    has_order = len(chances) == 2 or family.ordered
    sign = np.sign(position) if has_order else 1
    values = {
        "pearson_residual": sign * np.sqrt(squares),
        "deviance_residual": sign * np.sqrt(np.maximum(deviance, 0)),
    }
    y = fits.y[:1, rows.first].astype(np.intp)
    low, mass = (np.take_along_axis(part, y, axis=0)[0] for part in (below, chances))
    above = 1 - low - mass
    if (
        len(rows.first) < len(rows.codes) and len(chances) == 2 and not sample.sampling
    ):  # grouped: binomial tails
        n, events = np.rint(trials).astype(int), np.rint(observed[1])
        low = np.where(events > 0, special.bdtr(np.maximum(events - 1, 0), n, chances[1]), 0)
        above = special.bdtrc(events, n, chances[1])
    tails = _from_tails(low, above, rng)
    if not has_order:
        del tails["probability_scale_residual"]
    return values | tails


def _from_tails(below: Array, above: Array, rng: np.random.Generator) -> dict[str, Array]:
    """Residuals from P(Y < y) and P(Y > y) (Li and Shepherd 2012; Dunn and Smyth 1996)."""
    mass, share = np.maximum(1 - below - above, 0), rng.random(len(below))
    low, high = below + share * mass, above + (1 - share) * mass
    nearer = special.ndtri(np.maximum(np.minimum(low, high), 1e-300))
    return {
        "probability_scale_residual": below - above,
        "quantile_residual": np.where(low < high, nearer, -nearer),
    }


def count_tails(fits: Fits) -> tuple[Array, Array]:
    """P(Y < y) and P(Y > y) for each row of one fit."""
    y, family = fits.y[0], fits.family
    above, order = np.empty(len(y)), np.argsort(y)
    for rows in np.split(order, np.flatnonzero(np.diff(y[order])) + 1):
        eta = fits.linear_predictor[..., rows]
        above[rows] = family.survival(eta, fits.ancillary, y[rows[0]])[0, 0]  # type: ignore[attr-defined]
    return np.maximum(1 - above - np.exp(fits.pointwise_loglik[0]), 0), above


def _is_glm(fits: Fits) -> bool:
    """Whether the score is the error over a variance, as for plain counts and least squares."""
    family = fits.family
    return family.least_squares or ("count" in family.kinds and family.n_equations == 1)


def _glm_information(fits: Fits) -> Array:
    """The expected information (rows,), which is the observed one at the expected outcome."""
    sample = replace(fits.sample, y=fits.probabilities[:, 0])
    terms = fits.family.terms(sample, fits.linear_predictor, fits.ancillary)
    return np.broadcast_to(terms.curvature[0], terms.loglik.shape)[0] * _unbiased(fits)


def _unbiased(fits: Fits) -> float:
    """Least squares divides the errors' squares by the residual degrees of freedom."""
    return 1 - (fits.n_params - 1) / fits.nobs[0] if fits.family.least_squares else 1.0


def _scaled_residuals(fits: Fits) -> dict[str, Array]:
    if not _is_glm(fits):
        return {}
    family, y, mean = fits.family, fits.y, fits.probabilities[:, 0]
    root = np.sqrt(_glm_information(fits))
    if family.least_squares:
        return dict.fromkeys(("pearson_residual", "quantile_residual"), (y - mean)[0] * root)
    best = family.loglik(fits.sample, np.log(np.maximum(y, 1e-100))[:, None], fits.ancillary)
    deviance = np.sign(y - mean) * np.sqrt(2 * np.maximum(best - fits.pointwise_loglik, 0))
    return {"pearson_residual": (y / mean - 1)[0] * root, "deviance_residual": deviance[0]}


def _influence(model: Model, rows: _Rows, dfbeta: bool) -> tuple[Array, Array, pd.DataFrame]:
    """Leverage, Cook's distance and dfbeta, from one scoring step without each row."""
    for need in ("design", "covariance", "finite"):
        if need in model.lacks:
            raise NotTestable(model.lacks[need].text)
    if model.held_out:
        raise NotTestable(model.lacks["maximum"].text)
    fits, weights = model.fits, model.sample.row_weights
    own = scorer(fits)
    scores, information, inverse = own.scores[0], own.information[0], own.inverse
    if _is_glm(fits):  # the scale is held fixed
        scores, information = scores[:1] * _unbiased(fits), _glm_information(fits)[None, None]
        inverse = invert_any(own.chain.information(Second(information * weights)))[0]
    spread = row_covariance(own.chain, inverse)[0][..., rows.first]
    scores, information = rows.total(scores * weights), rows.total(information * weights)
    hat = np.einsum("ijn,jkn->nik", information, spread)
    leverage = np.einsum("nii->n", hat)
    left = np.eye(len(scores)) - hat
    alone = abs(np.linalg.det(left)) < 1e-10  # some parameter rests on this row alone
    left[alone] = np.eye(len(scores))
    pull = np.where(alone, np.nan, np.linalg.solve(left, scores.T[..., None])[..., 0].T)
    k = own.chain.places[-1].stop + len(scores) - own.m
    distance = np.einsum("in,ijn,jn->n", pull, spread, pull) / k
    if not dfbeta:
        return leverage, distance, pd.DataFrame(index=rows.first)
    return leverage, distance, _dfbeta(model, own.chain, inverse, rows, pull)


def _dfbeta(model: Model, chain: Chain, inverse: Inverse, rows: _Rows, pull: Array) -> pd.DataFrame:
    """Carry each row's `pull` (coordinates, rows) on its own coordinates over to the estimates."""
    m, n_ancillary = sum(chain.sizes), model.family.n_ancillary
    free = len(pull) - m  # the ancillary parameters that are not held fixed
    shown = np.arange(len(model.labels) - n_ancillary + free)
    if len(shown) > MOST_DFBETAS:
        narrow = [t.columns for t in model.terms.values() if len(t.columns) <= MOST_COLUMNS]
        shown = np.array(sorted(j for columns in narrow for j in columns), dtype=np.intp)
    picks = in_working_terms(model.basis, model.fits, shown).T
    edge = picks.shape[1] - n_ancillary
    levels = np.full(chain.places[-1].stop - edge, model.fits.sample.n_columns)
    loadings = np.insert(picks[:, : edge + free], levels, 0, axis=1)  # absorbed levels get none
    dfbeta = np.empty((len(shown), len(rows.first)))
    for j, loading in enumerate(loadings):
        moved = times(inverse, loading[None])
        dfbeta[j] = np.einsum("in,in->n", chain.times(moved)[0][:, rows.first], pull[:m])
        dfbeta[j] += moved[0, chain.places[-1].stop :] @ pull[m:]
    return pd.DataFrame(dfbeta.T, columns=model.params.index[shown], copy=False)
