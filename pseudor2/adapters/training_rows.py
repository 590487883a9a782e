"""Tell whether a scikit-learn logit was fitted to some rows, which it does not remember.

On its training rows the gradient of its own objective, penalty and class weights included, is 0.
"""

from dataclasses import replace
from inspect import signature
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.problem import Problem
from ..core.sample import Sample
from ..core.solver import evaluate
from ..errors import ModelError
from .pipelines import fit_clone

# Squared distances from the optimum, in standard errors, for each parameter. Other rows give 1 or
# more on average.
_THERE, _NEAR = 1e-3, 0.1
_STOP_ON_SMALL_STEPS = ("liblinear", "sag", "saga")


class Shrinkage(NamedTuple):
    """The objective is the log-likelihood - l1 Σ|b| - l2 Σb² / 2. `words` is empty without one."""

    l1: float = 0.0
    l2: float = 0.0
    words: str = ""


def shrinkage(model: Any) -> Shrinkage:
    """Read C, or since scikit-learn 1.10 alpha = 1 / C; with an underscore if it was tuned."""
    kind = getattr(model, "penalty", "deprecated")
    if kind in (None, "none"):
        return Shrinkage()
    ratio = getattr(model, "l1_ratio_", getattr(model, "l1_ratio", 0))
    share = {"l1": 1.0, "l2": 0.0}.get(kind, float(np.ravel(ratio)[0] or 0))
    for name in ("alpha_", "C_", "C", "alpha"):
        value = getattr(model, name, "deprecated")
        if not isinstance(value, str):
            value = float(np.min(value))
            strength = 1 / value if name.startswith("C") else value
            if strength <= 1e-8:
                return Shrinkage()
            words = f"{name.rstrip('_')} = {value:g}"
            return Shrinkage(strength * share, strength * (1 - share), words)
    raise ModelError("Cannot tell this model's penalty. Use pr.fitstat_from_predictions.")


def coefficients(model: Any) -> Array:
    """As scikit-learn keeps them, the intercept first: (1 or categories, columns)."""
    slopes = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
    found = np.column_stack([model.intercept_, slopes]) if model.fit_intercept else slopes
    return np.array(found, dtype=float)


def against_first(rows: Array) -> Array:
    """Those coefficients as our parameters."""
    return (rows if len(rows) == 1 else rows[1:] - rows[0]).ravel()


def are_new(model: Any, problem: Problem, scale: float) -> bool | None:
    """Whether the problem's rows are other than the training rows; None if nothing can tell.

    `scale` is what the sample's weights were divided by.
    """
    own, weights = coefficients(model), problem.sample.row_weights * scale
    sample = problem.sample
    if sample.weights is not None or model.class_weight:
        sample = replace(sample, weights=(weights * _class_weights(model, problem))[None])
    slack, information = _slack(model, problem, sample, own)
    free = slack[-problem.family.n_equations :].ravel()
    distance = _newton_form(free, information) / (scale * len(free))
    stopped = np.abs(slack).max() < 2 * model.tol * sample.row_weights.sum()
    if distance < (_NEAR if stopped else _THERE):
        return False
    exhausted = np.max(model.n_iter_) >= model.max_iter
    rough = exhausted or model.solver in _STOP_ON_SMALL_STEPS or not getattr(model, "refit", True)
    if not (rough or stopped):
        return True
    # A solver that stops short of the optimum stops at the same place on the same rows.
    X, y = sample.design.numbers[0, int(model.fit_intercept) :].T, model.classes_[sample.y[0]]
    try:
        again = fit_clone(model, X, y, None if problem.sample.weights is None else weights)
    except ValueError:  # too few rows of some class, which the training rows had
        return True
    if len(again.classes_) < len(model.classes_):
        return True
    gap = against_first(coefficients(again) - own)
    if gap @ information @ gap < 10 * _THERE * scale * len(gap):
        return False
    return None if exhausted else True


def squared_distance(problem: Problem, params: Array) -> float:
    """How far some estimates are from the likelihood's maximum, in standard errors, squared."""
    _, gradient, information = evaluate(problem.family, problem.sample, params[None])
    return _newton_form(gradient[0], information[0])


def _newton_form(gradient: Array, information: Array) -> float:
    lengths = np.sqrt(np.maximum(np.diag(information), 1e-300))
    cosines = information / np.outer(lengths, lengths) + 1e-10 * np.eye(len(lengths))
    return float(gradient / lengths @ np.linalg.solve(cosines, gradient / lengths))


def _class_weights(model: Any, problem: Problem) -> Array:
    codes, given = problem.sample.y[0], model.class_weight or {}
    if given == "balanced":
        from sklearn.utils.class_weight import compute_class_weight

        by_weight = "sample_weight" in signature(compute_class_weight).parameters  # since 1.7
        counts = np.bincount(codes, problem.sample.row_weights if by_weight else None)
        return counts.mean() / counts[codes]
    return np.array([given.get(label, 1.0) for label in model.classes_])[codes]


def _slack(model: Any, problem: Problem, sample: Sample, own: Array) -> tuple[Array, Array]:
    """The objective's least gradient, shaped as `own`, and its curvature in our parameters."""
    m, penalty = problem.family.n_equations, shrinkage(model)
    _, gradient, information = evaluate(problem.family, sample, against_first(own)[None])
    gradient = gradient.reshape(m, -1)
    if m > 1:
        gradient = np.vstack([-gradient.sum(axis=0), gradient])
    reach = np.ones(own.shape[1])
    if model.fit_intercept:  # only liblinear shrinks the intercept
        scaling = getattr(model, "intercept_scaling", "deprecated")
        scaling = 1.0 if isinstance(scaling, str) else scaling
        reach[0] = 1 / scaling if model.solver == "liblinear" else 0
    l1, l2 = penalty.l1 * reach, penalty.l2 * reach**2
    slack = gradient - l2 * own - np.where(own == 0, np.clip(gradient, -l1, l1), l1 * np.sign(own))
    among = np.eye(m) - (1 / (m + 1) if m > 1 else 0)
    return slack, information[0] + np.kron(among, np.diag(l2))
