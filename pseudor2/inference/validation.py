"""How well a model would fit rows that it has not seen: cross-validation and the bootstrap."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..adapters.registry import Given, as_model
from ..core.arrays import Array, Indices
from ..core.fits import Fits
from ..core.model import Model
from ..core.reasons import Reason
from ..core.runner import generator
from ..errors import ModelError, OptionError, check_count
from ..families import CategoricalFamily
from ..measures.registry import Measure, select_measures
from ..measures.statistics import Entry, FitStats, format_measure
from ..tables import Result, Table
from .bootstrap import MOST_DRAWS, batch_size, refit, resample_weights, variance_of
from .fitstat import fitstat, measure_entries, report

_SURPRISE = -12.0  # a log-probability that only infinite coefficients give
_SEPARATED = Reason(
    "separation",
    "a refit was separated, and gave an unseen row no chance; for a binary model, use "
    "pr.fit(..., penalty='firth')",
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


def cross_validate(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    folds: int = 10,
    repeats: int = 1,
    measures: str | Iterable[str] | None = None,
    cluster: Any = None,
    rng: Any = None,
) -> Validation:
    """Estimate out-of-sample fit by k-fold cross-validation.

    Each row is predicted by a refit without its fold, and the measures are taken once over all
    those predictions, against nulls fitted to the same training rows. Folds are balanced by
    outcome, or hold whole clusters. `repeats` averages over new splits.
    """
    fitted, chosen = _prepare(model, X, y, measures, "cross-validate")
    clusters, rng = variance_of(fitted, cluster).units(fitted.sample), generator(rng)
    n_units = int(fitted.nobs) if clusters is None else int(clusters.max()) + 1
    check_count("folds", folds, 2, min(n_units, 10_000))
    check_count("repeats", repeats, 1, 10_000)
    runs = []
    for _ in range(repeats):
        held_out = _held_out(fitted, _folds(fitted.fits, folds, clusters, rng))
        runs.append([measure_entries(held_out, m)[0] for m in chosen])
    entries = [
        replace(
            max(same, key=lambda e: e.note), estimate=float(np.mean([e.estimate for e in same]))
        )
        for same in zip(*runs, strict=True)
    ]
    method = f"{folds}-fold cross-validation" + f", repeated {repeats} times" * (repeats > 1)
    note = "Each fold is judged against the null of its training rows."
    return _result(fitted, chosen, entries, method + " by cluster" * (clusters is not None), note)


def bootstrap_validate(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    draws: int = 200,
    measures: str | Iterable[str] | None = None,
    cluster: Any = None,
    rng: Any = None,
) -> Validation:
    """Correct the measures for optimism by Efron's bootstrap.

    The optimism is how much better a refit does on its own resample than on the original rows.
    """
    fitted, chosen = _prepare(model, X, y, measures, "validate")
    check_count("draws", draws, 2, MOST_DRAWS)
    fits, gaps = fitted.fits, []
    for weights in resample_weights(fits, variance_of(fitted, cluster), draws, generator(rng)):
        again = refit(fits, weights)
        tested = Fits(
            fits.family,
            fits.sample,
            again.params,
            at_maximum=False,
            known={"loglik_null": fits.loglik_null},
        )
        gaps.append(np.hstack([m(again) - m(tested) for m in chosen])[again.finite])
    optimism = np.concatenate(gaps)
    lost = draws - len(optimism)
    if lost > 0.2 * draws:
        raise ModelError(
            f"{lost} of {draws} resamples were separated or lacked a category, so the optimism "
            "cannot be estimated. Use fewer predictors, or pr.fit(..., penalty='firth')."
        )
    entries = []
    for m, gap in zip(chosen, optimism.mean(axis=0).tolist(), strict=True):
        entry = measure_entries(fitted, m)[0]
        note = entry.note or m.undefined * (gap != gap)
        entries.append(replace(entry, estimate=entry.estimate - gap, note=note))
    note = "Refits are judged against the null of the original rows."
    note += f" {lost} separated or incomplete resamples were left out." * (lost > 0)
    return _result(fitted, chosen, entries, f"bootstrap validation, {draws:,} resamples", note)


def _prepare(model: Any, X: Any, y: Any, names: Any, purpose: str) -> tuple[Model, list[Measure]]:
    fitted = as_model(model, Given(X, y, new_data=False))
    if "design" in fitted.lacks:
        raise ModelError(
            f"Cannot {purpose} this model: {fitted.lacks['design']}. For a scikit-learn model, "
            "pass pr.scorer(...) to its cross_val_score."
        )
    chosen = select_measures(names, fitted.kinds)
    # Latent measures never look at the outcomes, and adjusted ones have their own correction.
    fit = [
        m
        for m in chosen
        if m.interval and not m.per_equation and set(m.needs) <= {"likelihood", "probabilities"}
    ]
    if len(fit) < len(chosen) and names not in (None, "all"):
        name = next(m.name for m in chosen if m not in fit)
        raise OptionError(f"{name!r} does not judge predictions, so it cannot be validated.")
    return fitted, fit


def _result(
    fitted: Model, chosen: Sequence[Measure], entries: Sequence[Entry], method: str, note: str
) -> Validation:
    apparent = fitstat(fitted, measures=[m.name for m in chosen])
    return Validation(apparent, report(fitted, chosen, entries, [note]), method)


def _folds(
    fits: Fits, folds: int, clusters: Indices | None, rng: np.random.Generator
) -> Iterator[Array]:
    """Yield the weights (some folds, rows) that each fold holds out."""
    n_rows = fits.sample.n_rows
    weights = fits.sample.row_weights
    order = rng.permutation(n_rows)
    if isinstance(fits.family, CategoricalFamily):
        order = order[np.argsort(fits.y[0, order], kind="stable")]
    # Deal the observations out like cards, so that a weighted row can span several folds.
    whole = not fits.sample.sampling and clusters is None and (weights == np.rint(weights)).all()
    cards = weights.astype(np.int64) if whole else np.ones(n_rows, dtype=np.int64)
    first = np.empty(n_rows, dtype=np.int64)
    first[order] = cards[order].cumsum() - cards[order]
    if clusters is not None:
        first = rng.permutation(int(clusters.max()) + 1)[clusters]
    for start in range(0, folds, size := batch_size(fits)):
        fold = np.arange(start, min(start + size, folds))[:, None]
        dealt = (first + cards - 1 - fold) // folds - (first - 1 - fold) // folds
        yield dealt * (weights / cards)


def _held_out(fitted: Model, folds: Iterable[Array]) -> Model:
    """A model of every row's prediction from the refit that did not see it."""
    fits, family = fitted.fits, fitted.family
    whole = 1.0 if fits.sample.weights is None else fits.sample.weights
    parts: dict[str, list[np.ndarray]] = {}
    lacks = dict(fitted.lacks)
    for tests in folds:
        trained = refit(fits, np.maximum(whole - tests, 0), warm=False)
        if not trained.usable.all():
            raise ModelError(
                "Some training rows lack a category of the outcome, or their fit failed. Merge "
                "rare categories, or use more folds."
            )
        for fold, test in enumerate(tests):
            rows = np.flatnonzero(test)
            sample = fits.sample.rows(rows)
            tested = Fits(family, sample, trained.params[[fold]])
            seen = Fits(family, trained.sample.select([fold]), None)
            if not trained.finite[fold] and tested.pointwise_loglik.min() < _SURPRISE:
                lacks["likelihood"] = _SEPARATED
            found = {
                "rows": rows,
                "weights": test[None, rows],
                "probabilities": tested.probabilities,
                "pointwise_loglik": tested.pointwise_loglik,
                "pointwise_loglik_null": seen.null_on(sample),
            }
            if family.least_squares:
                found["null_mean"] = seen.null_mean_on(sample) + np.zeros(len(rows))
            for name, values in found.items():
                parts.setdefault(name, []).append(values)
    known: Any = {name: np.concatenate(values, axis=-1) for name, values in parts.items()}
    bare = family.null_sample(fits.sample).rows(known.pop("rows"))
    sample = replace(bare, weights=known.pop("weights"))
    pooled = Fits(family, sample, at_maximum=False, known=known)
    return replace(fitted, fits=pooled, lacks=lacks)
