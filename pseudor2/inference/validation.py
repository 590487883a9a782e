"""How well a model would fit rows that it has not seen: cross-validation and the bootstrap."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from ..adapters.pipelines import Refitter
from ..adapters.registry import Given, as_model
from ..core.arrays import Array, Indices
from ..core.fits import Fits
from ..core.limits import limit_predictions
from ..core.model import Model
from ..core.reasons import Reason
from ..core.runner import generator, progress_bar
from ..core.support import unsupported
from ..errors import ModelError, OptionError, check_choice, check_count
from ..families import CategoricalFamily
from ..measures.registry import MEASURES, Measure, get_measure, select_measures
from ..measures.statistics import Entry, FitStats, format_measure
from ..models.new_data import WITH_GROUPS
from ..tables import Result, Table
from .bootstrap import MOST_DRAWS, batch_size, resample_weights, variance_of
from .fitstat import measure_entries, report
from .lineup import as_list
from .pooled_predictions import joined_validation, over_copies
from .recalibration import LINES
from .refitting import Refits, in_batches, own_predictions, refits

_MOST_UNSUPPORTED = 0.05
_SHUFFLES = 20
_MOST_DEALT = 10**9  # NumPy's limit; so many observations balance their folds by chance
_NO_CHANCE = Reason(
    "no_chance",
    "a refit gave an unseen row no chance, as a separated fit does; a penalty, such as "
    "pr.fit(..., penalty='firth'), prevents that",
)
_NO_CHANCE_ABSORBED = Reason(
    "no_chance",
    "an absorbed level had one outcome in the training rows, so a refit gave its other rows no "
    "chance; pr.fit_multilevel prevents that",
)


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Result):
    """Measures on the fitted rows (`apparent`) and as expected on new ones (`validated`).

    ``result["mcfadden"]`` is the validated value.
    """

    apparent: FitStats
    validated: FitStats
    method: str

    def __getitem__(self, name: str) -> Any:
        return self.validated[name]

    def to_frame(self) -> pd.DataFrame:
        """One row a measure: apparent, estimate (the validated value), optimism, note."""
        frame = self.validated.to_frame()[["measure", "estimate", "note"]]
        frame.insert(1, "apparent", self.apparent.to_frame()["estimate"])
        frame.insert(3, "optimism", frame["apparent"] - frame["estimate"])
        return frame

    def table(self, digits: int = 3) -> Table:
        rows = [
            [self.validated.labels[name][0], *(format_measure(name, v, digits) for v in values)]
            for name, *values, _ in self.to_frame().itertuples(index=False)
        ]
        return Table(
            ["Measure", "Fitted rows", "New rows", "Optimism"],
            rows,
            title=f"{self.validated.title}: {self.method}",
            lead=self.validated.description,
            notes=self.validated.table().notes,
        )


@over_copies(joined_validation)
def cross_validate(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    folds: int = 10,
    repeats: int = 1,
    measures: str | Iterable[str] | None = None,
    cluster: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    progress: bool | None = None,
    rng: Any = None,
) -> Validation:
    """Estimate out-of-sample fit by k-fold cross-validation.

    Each row is predicted by a refit without its fold, every step of a pipeline included. The
    measures are taken once over all those predictions, against nulls fitted to the same training
    rows. Folds are balanced by outcome, or hold whole clusters. `repeats` averages over new splits.
    `X`, `y` and `weights` are the training rows of a classifier, which keeps none.
    """
    fitted = _refittable(model, Given(X, y, weights, weight_type), "cross-validate")
    chosen = _measures(fitted, measures)
    clusters, rng = variance_of(fitted, cluster).units(fitted.sample), generator(rng)
    n_units = int(fitted.nobs) if clusters is None else int(clusters.max()) + 1
    if folds == 10 and clusters is not None:
        folds = min(folds, n_units)
    check_count("folds", folds, 2, min(n_units, 10_000))
    check_count("repeats", repeats, 1, 10_000)
    runs, lost = [], 0.0
    with progress_bar(progress, folds * repeats, "fit") as advance:
        for _ in range(repeats):
            held_out = _held_out(fitted, _folds(fitted.fits, folds, clusters, rng), advance)
            lost = max(lost, _check_supported(fitted, held_out))
            runs.append([measure_entries(held_out, m)[0] for m in chosen])
    entries = [
        replace(
            max(same, key=lambda e: e.note), estimate=float(np.mean([e.estimate for e in same]))
        )
        for same in zip(*runs, strict=True)
    ]
    method = f"{folds}-fold cross-validation"
    if clusters is not None:
        method += " by cluster"
    if repeats > 1:
        method += f", repeated {repeats} times"
    notes = ["Each fold is judged against the null of its training rows."]
    if lost:
        notes.append(
            f"{lost:.2%} of the observations were left out, because their training rows lacked "
            "their level or cell."
        )
    return _result(fitted, chosen, entries, method, notes)


@over_copies(joined_validation)
def bootstrap_validate(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    draws: int = 200,
    method: str | None = None,
    measures: str | Iterable[str] | None = None,
    cluster: Any = None,
    weights: Any = None,
    weight_type: str | None = None,
    progress: bool | None = None,
    rng: Any = None,
) -> Validation:
    """Correct the measures, and the calibration slope and intercept, for optimism.

    With `method="optimism"` (Efron 1983), the optimism is how much better a refit does on its own
    resample than on the original rows. That is too little for a procedure that can memorise rows,
    so a pipeline that selects predictors, or a classifier other than a logit, gets ".632+" (Efron
    and Tibshirani 1997) by default. The other arguments are as in `cross_validate`.
    """
    fitted = _refittable(model, Given(X, y, weights, weight_type), "validate")
    if _has_groups(fitted):
        raise ModelError(
            "The bootstrap cannot validate a multilevel fit, whose group effects would memorise "
            "the repeated rows. Use pr.cross_validate."
        )
    check_count("draws", draws, 2, MOST_DRAWS)
    flexible = isinstance(fitted.estimator, Refitter) and fitted.estimator.flexible
    method = check_choice("method", method or (".632+" if flexible else "optimism"), _METHODS)
    variance, chosen, rng = (
        variance_of(fitted, cluster),
        _measures(fitted, measures),
        generator(rng),
    )
    counted = fitted.weight_type == "frequency" and fitted.sample.row_weights.max() > 1
    if method == ".632+" and (counted or "categorical" not in fitted.family.kinds):
        raise ModelError(
            "The .632+ bootstrap needs a categorical outcome and one row for each observation. "
            "Use pr.cross_validate."
        )
    found = []
    with progress_bar(progress, draws, "fit") as advance:
        for drawn in resample_weights(fitted.fits, variance, draws, rng):
            for some in refits(fitted, drawn):
                advance(len(some.weights))
                if some.finite.any():
                    found.append(_METHODS[method](some, chosen)[some.finite])
    lost = draws - sum(map(len, found))
    if lost > 0.2 * draws:
        cure = "Use fewer predictors, or merge rare levels."
        if fitted.fits.takes_firth and fitted.penalty is None:
            cure = "Use fewer predictors, or pr.fit(..., penalty='firth')."
        if fitted.sample.absorbed:
            cure = "Cross-validate a pr.fit_multilevel model of the absorbed groups instead."
        raise ModelError(
            f"{lost} of {draws} resamples were separated, or lacked a category or a level, so the "
            f"optimism cannot be estimated. {cure}"
        )
    entries = []
    for m, mean in zip(chosen, _mean_of_most(np.concatenate(found)), strict=True):
        entry = measure_entries(fitted, m)[0]
        value = entry.estimate - mean
        if method == ".632+" and not entry.note:
            value = _plus(entry.estimate, mean, _uninformed(fitted.fits, m, rng))
        note = entry.note or (_failed(m) if np.isnan(value) else "")
        entries.append(replace(entry, estimate=float(value), note=note))
    notes = ["Refits are judged against the null of the rows that judge them."]
    if lost:
        notes.append(f"{lost} separated or incomplete resamples were left out.")
    name = "bootstrap validation" if method == "optimism" else ".632+ bootstrap validation"
    return _result(fitted, chosen, entries, f"{name}, {draws:,} resamples", notes)


def _optimism(some: Refits, chosen: Sequence[Measure]) -> Array:
    """How much better each refit does on its own resample than on the original rows."""
    own = some.predictions.reweighted(some.weights)
    return np.hstack([m(own) - m(some.predictions) for m in chosen])


def _out_of_bag(some: Refits, chosen: Sequence[Measure]) -> Array:
    """How each refit does on the rows that its resample left out."""
    unseen = some.predictions.reweighted(some.predictions.sample.row_weights * (some.weights == 0))
    return np.hstack([m(unseen) for m in chosen])


_METHODS = {"optimism": _optimism, ".632+": _out_of_bag}


def _uninformed(fits: Fits, measure: Measure, rng: np.random.Generator) -> float:
    """The measure's value if the same predictions had nothing to do with the outcomes."""
    p, rows = fits.probabilities, np.arange(fits.sample.n_rows)
    values = []
    for _ in range(_SHUFFLES):
        shuffled = p[..., rng.permutation(rows)]
        with np.errstate(divide="ignore"):
            loglik = np.log(shuffled[0, fits.y, rows])
        known: Any = {"probabilities": shuffled, "pointwise_loglik": loglik}
        values.append(measure(Fits(fits.family, fits.sample, at_maximum=False, known=known))[0, 0])
    return float(np.mean(values))


def _plus(apparent: float, unseen: float, uninformed: float) -> float:
    """Lean from the fitted rows' value to the unseen rows', the more as the model overfits."""
    gap, most = apparent - unseen, apparent - uninformed
    overfit = np.clip(gap / most, 0, 1) if most and np.isfinite(most) else 1.0
    return apparent - gap * 0.632 / (1 - 0.368 * overfit)


def _mean_of_most(values: Array) -> Array:
    """Each column's mean, unless over a fifth of it is missing."""
    known = np.isfinite(values)
    means = np.where(known, values, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    return np.where(known.mean(axis=0) >= 0.8, means, np.nan)


def _failed(measure: Measure) -> str:
    return _NO_CHANCE.text if "likelihood" in measure.needs else measure.undefined


def _refittable(model: Any, given: Given, purpose: str) -> Model:
    """The model on its training rows. A classifier that does not show these as such is refitted."""
    fitted = as_model(model, given)
    if isinstance(fitted.estimator, Refitter) and (fitted.held_out or "rows" in fitted.lacks):
        note = "The classifier was fitted afresh to these rows, for the column of fitted rows."
        fitted = fitted.estimator.afresh(fitted.problem)
        fitted = replace(fitted, notes=(*fitted.notes, note))
    if in_batches(fitted) or isinstance(fitted.estimator, Refitter) or _has_groups(fitted):
        return fitted
    raise ModelError(
        f"Cannot {purpose} this model, because it cannot be refitted here: "
        f"{fitted.lacks['design']}. Judge it on rows that it has not seen, with pr.fitstat."
    )


def _has_groups(fitted: Model) -> bool:
    return not {"multilevel", "bayesian"}.isdisjoint(fitted.kinds)


def _measures(fitted: Model, names: Any) -> list[Measure]:
    """Latent measures never look at the outcomes, and adjusted ones have their own correction."""

    def judges(m: Measure) -> bool:
        by_outcomes = set(m.needs) <= {"likelihood", "probabilities"}
        return bool(m.interval) and not m.per_equation and by_outcomes

    if names is None or (isinstance(names, str) and names == "all"):
        kinds = fitted.family.kinds
        usual = select_measures(names, kinds)
        if len(fitted.categories) > 2 and names is None:
            usual.append(MEASURES["concordance"])
        return [m for m in (*usual, *LINES.values()) if m.applies(kinds) and judges(m)]
    chosen = [LINES.get(name) or get_measure(name) for name in dict.fromkeys(as_list(names))]
    for m in chosen:
        if not judges(m):
            raise OptionError(f"{m.name!r} does not judge predictions, so it cannot be validated.")
    return chosen


def _result(
    fitted: Model,
    chosen: Sequence[Measure],
    entries: Sequence[Entry],
    method: str,
    notes: list[str],
) -> Validation:
    judged = fitted
    if _has_groups(fitted):
        judged, notes = Model.of(fitted, own_predictions(fitted), {}), [*notes, WITH_GROUPS]
    own = [entry for m in chosen for entry in measure_entries(judged, m)]
    return Validation(report(fitted, chosen, own), report(fitted, chosen, entries, notes), method)


def _folds(
    fits: Fits, folds: int, clusters: Indices | None, rng: np.random.Generator
) -> Iterator[Array]:
    """Yield the weights (some folds, rows) that each fold holds out."""
    n_rows, weights = fits.sample.n_rows, fits.sample.row_weights
    strata = fits.y[0] if isinstance(fits.family, CategoricalFamily) else np.zeros(n_rows, int)
    counted = not fits.sample.sampling and weights.max() > 1 and (weights == np.rint(weights)).all()
    if counted and clusters is None:
        dealt = _deal(weights.astype(np.int64), strata, folds, rng)
        while some := list(islice(dealt, batch_size(fits))):
            yield np.array(some, dtype=float)
        return
    order = rng.permutation(n_rows)
    place = np.empty(n_rows, dtype=np.int64)
    place[order[np.argsort(strata[order], kind="stable")]] = np.arange(n_rows)
    if clusters is not None:
        place = rng.permutation(int(clusters.max()) + 1)[clusters]
    for start in range(0, folds, size := batch_size(fits)):
        yield (place % folds == np.arange(start, min(start + size, folds))[:, None]) * weights


def _deal(
    counts: Indices, strata: Indices, folds: int, rng: np.random.Generator
) -> Iterator[Indices]:
    """Yield how many of each row's observations a fold gets, as if the rows were repeated.

    Even shares would make every fold a copy of the whole sample, and hide the overfitting.
    """
    left, members = counts.copy(), [np.flatnonzero(strata == s) for s in np.unique(strata)]
    ends = np.cumsum([0, *(counts[rows].sum() for rows in members)])
    for fold in range(folds):
        dealt = np.zeros_like(left)
        for rows, size in zip(members, np.diff((ends - 1 - fold) // folds), strict=True):
            if left[rows].sum() < _MOST_DEALT:
                dealt[rows] = rng.multivariate_hypergeometric(left[rows], size)
            else:
                dealt[rows] = rng.binomial(left[rows], 1 / (folds - fold))
        left -= dealt
        yield dealt


def _held_out(fitted: Model, folds: Iterable[Array], advance: Callable[[int], object]) -> Model:
    """A model of every row's prediction from the refit that did not see it."""
    family, lacks = fitted.family, {}
    bare = family.null_sample(fitted.fits.sample)
    parts: dict[str, list[np.ndarray]] = {}
    for tests in folds:
        for some in refits(fitted, np.maximum(bare.row_weights - tests, 0), unseen=True):
            _check_complete(fitted, some)
            advance(len(some.weights))
            seen = Fits(family, replace(bare, weights=some.weights))
            predictions = some.predictions
            found = {"weights": _judged(fitted, some)}
            if not some.finite.all():
                predictions = predictions.knowing(**limit_predictions(predictions, ~some.finite))
            found["probabilities"] = predictions.probabilities
            if family.least_squares:
                found["null_mean"] = seen.null_mean_on(bare) + np.zeros(bare.n_rows)
            if predictions.estimates is not None or not family.least_squares:
                found["pointwise_loglik"] = loglik = predictions.pointwise_loglik
                found["pointwise_loglik_null"] = seen.null_on(bare)
                if np.isneginf(loglik[found["weights"] > 0]).any():
                    lacks["likelihood"] = (
                        _NO_CHANCE_ABSORBED if fitted.sample.absorbed else _NO_CHANCE
                    )
            fold, rows = np.nonzero(found["weights"] > 0)
            parts.setdefault("rows", []).append(rows)
            for name, values in found.items():
                parts.setdefault(name, []).append(values[fold, ..., rows].T)
    rows = np.concatenate(parts.pop("rows"))
    order = np.argsort(rows, kind="stable")  # which keeps each set's rows together
    known: Any = {name: np.concatenate(v, axis=-1)[None, ..., order] for name, v in parts.items()}
    sample = replace(bare.rows(rows[order]), weights=known.pop("weights"))
    return Model.of(fitted, Fits(family, sample, at_maximum=False, known=known), lacks)


def _judged(fitted: Model, some: Refits) -> Array:
    """The held-out weights (some folds, rows), but 0 where a refit has no estimate for a row."""
    sample = fitted.fits.sample
    weights = sample.row_weights - some.weights
    for fold in np.flatnonzero(~some.finite):
        weights[fold, unsupported(fitted.family, sample.rows(some.weights[fold] > 0), sample)] = 0
    return weights


def _check_supported(fitted: Model, held_out: Model) -> float:
    """The share of the observations that no refit could predict, if it is small enough."""
    lost = round(1 - held_out.nobs / fitted.nobs, 9)
    if lost > _MOST_UNSUPPORTED:
        raise ModelError(
            f"{lost:.0%} of the observations have a level or a cell that occurs only in their own "
            "fold, so no refit can predict them. Merge rare levels, and leave out any factor "
            "whose levels each lie in one cluster."
        )
    return lost


def _check_complete(fitted: Model, some: Refits) -> None:
    if some.complete.all():
        return
    if fitted.sample.absorbed:
        raise ModelError(
            "Some fold holds every row of an absorbed level, or its fit failed, so those rows have "
            "no effect to be predicted with. Cross-validate a pr.fit_multilevel model instead."
        )
    raise ModelError(
        "Some training rows lack a category of the outcome, or their fit failed. Merge rare "
        "categories, or use more folds."
    )
