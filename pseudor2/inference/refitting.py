"""Refit a model under other weights, and predict all of its original rows from each refit."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..adapters.pipelines import Refitter
from ..core.arrays import Array, Mask, group_sums
from ..core.fits import Fits, Known
from ..core.model import Model
from ..errors import DataError
from ..models.new_data import from_means
from .bootstrap import refit


class Refits(NamedTuple):
    """Some refits' `weights` (batch, rows), and their `predictions` for the original rows.

    A refit is `complete` if it converged and saw every category and absorbed level, and `finite`
    if it was not separated either. `predictions` is None if a lone refit could not be made.
    """

    weights: Array
    predictions: Any
    complete: Mask
    finite: Mask


def in_batches(fitted: Model) -> bool:
    """Whether `Fits.refit` repeats all that was done to fit the model."""
    return "design" not in fitted.lacks and not isinstance(fitted.estimator, Refitter)


def refits(fitted: Model, weights: Array, *, unseen: bool = False) -> Iterator[Refits]:
    """Refit under each row of `weights`: as one batch, or one by one through the `estimator`.

    `unseen` says that nothing of the rows without weight may reach a refit, even as its start.
    """
    if in_batches(fitted):
        yield _together(fitted.fits, weights, unseen)
        return
    for own in weights:
        predictions = _alone(fitted, own)
        made = np.array([predictions is not None])
        yield Refits(own[None], predictions, made, made)


def own_predictions(fitted: Model) -> Fits:
    """A multilevel model's predictions for its own rows, judged as those of its refits are."""
    return from_means(fitted, fitted.forecast(fitted))


def _together(fits: Fits, weights: Array, unseen: bool) -> Refits:
    sample, seen = fits.sample, np.ones(len(weights), dtype=bool)
    for factor in sample.absorbed:  # the effect of an unseen level would be the full fit's
        present = np.bincount(factor.codes) > 0
        seen &= (group_sums(weights, factor.codes, len(present))[:, present] > 0).all(axis=1)
    again = refit(fits, weights)
    if unseen and not again.finite.all():  # an undetermined estimate would keep its start
        again = refit(fits, weights, warm=False)
    sample = replace(sample, effects=again.sample.effects)
    known = Known(loglik_null=fits.loglik_null)
    predictions = Fits(fits.family, sample, again.params, at_maximum=False, known=known)
    return Refits(weights, predictions, again.usable & seen, again.finite & seen)


def _alone(fitted: Model, weights: Array) -> Fits | None:
    problem = fitted.problem.weighted(weights, fitted.weight_type or "frequency")
    if (weights <= 1).all() and fitted.weight_type is None:
        problem = fitted.problem.keep(np.flatnonzero(weights))
    try:
        problem.check_categories()
    except DataError:
        return None
    estimator = fitted.estimator
    assert estimator is not None
    if isinstance(estimator, Refitter):
        return from_means(fitted, estimator.forecast(problem, fitted.source.positions))
    return from_means(fitted, estimator(problem).forecast(fitted))
