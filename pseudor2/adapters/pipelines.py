"""The steps of a scikit-learn pipeline or search, and how to fit them all again."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.model import Model
from ..core.problem import Problem
from ..core.weights import is_whole
from ..errors import ModelError
from ..models.estimation import estimate
from ..models.new_data import Given

_BLIND = (
    "sklearn.decomposition.",
    "sklearn.feature_extraction.",
    "sklearn.feature_selection._variance_threshold",
    "sklearn.impute.",
    "sklearn.kernel_approximation",
    "sklearn.preprocessing.",
    "sklearn.random_projection",
)


def unwrap(model: Any) -> tuple[list[Any], Any]:
    """Separate the earlier steps from the classifier, through pipelines and searches."""
    steps = []
    while hasattr(model, "best_estimator_") or hasattr(model, "steps"):
        if hasattr(model, "steps"):
            steps += [step for _, step in model.steps[:-1] if hasattr(step, "get_params")]
        model = model.steps[-1][1] if hasattr(model, "steps") else model.best_estimator_
    return steps, model


def supervised(steps: list[Any]) -> Iterator[Any]:
    """The steps that may have looked at the outcome. One that we do not know may have."""
    for step in steps:
        kinds = ("steps", "transformers", "transformer_list")
        inner = [part[1] for kind in kinds for part in getattr(step, kind, ())]
        if inner:
            inner.append(getattr(step, "remainder", None))
            yield from supervised([part for part in inner if hasattr(part, "get_params")])
        elif hasattr(step, "target_type") or not type(step).__module__.startswith(_BLIND):
            yield step


def fit_clone(model: Any, X: Any, y: np.ndarray, weights: Array | None) -> Any:
    """Fit a copy of a model. The user has seen scikit-learn's warnings about it already."""
    from sklearn.base import clone

    options = {} if weights is None else {_weight_option(model): weights}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return clone(model).fit(X, y, **options)


@dataclass(frozen=True, eq=False)
class Refitter:
    """A `Model.estimator` that runs the user's whole procedure again, from the `given` rows.

    Attributes
    ----------
    original : the problem that the procedure gave at first.
    scale : what the sample's weights were divided by.
    by_likelihood : whether the last step is an unpenalised logit, and no step saw the outcome.
    flexible : whether it chooses its own form, so that it can memorise the rows.
    describe : turns a refitted classifier into a `Model`.
    """

    model: Any
    given: Given
    original: Problem
    scale: float
    by_likelihood: bool
    flexible: bool
    describe: Callable[..., Model]

    def __call__(self, problem: Problem) -> Model:
        same = (problem.columns, problem.family) == (self.original.columns, self.original.family)
        if not same or problem.sample.offset is not None:
            if self.by_likelihood:
                return estimate(problem)
            raise ModelError(
                f"This {type(self.model).__name__} can be refitted to other rows, but not with "
                "other terms. Fit the models that you want, and pass them to pr.compare."
            )
        X, y, weights = self._rows(problem, np.arange(problem.sample.n_rows))
        given = Given(X, y, weights, problem.weight_type, new_data=False)
        return self.describe(self._fit(problem), given, problem.variance)

    def afresh(self, problem: Problem) -> Model:
        """Fit the original rows again, keeping their places among those given."""
        return self.describe(self._fit(problem), replace(self.given, new_data=False))

    def forecast(self, problem: Problem, positions: np.ndarray) -> Array:
        """Fit a problem, and give the probabilities (categories, rows) of some given rows."""
        trained = self._fit(problem)
        try:
            return np.asarray(trained.predict_proba(_take(self.given.X, positions)), dtype=float).T
        except ValueError as error:
            raise ModelError(
                f"A refit of the {type(self.model).__name__} cannot predict the rows that it did "
                f"not see: {error}. For a rare level, give the encoder handle_unknown='ignore'."
            ) from error

    def _fit(self, problem: Problem) -> Any:
        sample = problem.sample
        rows, weights = np.arange(sample.n_rows), sample.row_weights
        if sample.sampling or not is_whole(weights):
            return fit_clone(self.model, *self._rows(problem, rows))
        # Repeated rows reach every step, which sample_weight does not.
        X, y, _ = self._rows(problem, np.repeat(rows, np.rint(weights).astype(np.intp)))
        return fit_clone(self.model, X, y, None)

    def _rows(self, problem: Problem, rows: np.ndarray) -> tuple[Any, np.ndarray, Array | None]:
        sample, classes = problem.sample, np.asarray(unwrap(self.model)[1].classes_)
        weights = None if sample.weights is None else sample.weights[0, rows] * self.scale
        return (
            _take(self.given.X, problem.source.positions[rows]),
            classes[sample.y[0, rows]],
            weights,
        )


def _take(X: Any, rows: np.ndarray) -> Any:
    from sklearn.utils import _safe_indexing

    return _safe_indexing(X, rows)


def _weight_option(model: Any) -> str:
    """The name under which `fit` hands weights down to the last step."""
    if hasattr(model, "steps"):
        name, last = model.steps[-1]
        return f"{name}__{_weight_option(last)}"
    return _weight_option(model.estimator) if hasattr(model, "best_estimator_") else "sample_weight"
