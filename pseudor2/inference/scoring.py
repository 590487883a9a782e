"""Measures as scikit-learn scorers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..adapters.registry import Given, as_model
from ..core.weights import is_whole
from ..errors import OptionError, warn
from ..measures.registry import Measure, get_measure
from .fitstat import measure_entries


@dataclass(frozen=True)
class Scorer:
    """Called as ``scorer(estimator, X, y)``. Higher is better."""

    measure: Measure

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        counts = sample_weight is None or is_whole(np.asarray(sample_weight, dtype=float))
        meaning = "frequency" if counts else "sampling"  # a point estimate is the same under both
        declared = None if sample_weight is None else meaning
        fitted = as_model(estimator, Given(X, y, sample_weight, declared, new_data=True))
        entry = measure_entries(fitted, self.measure)[0]
        if np.isnan(entry.estimate):
            warn(f"{self.measure.name} is undefined on these rows: {entry.note}.")
        return -entry.estimate if self.measure.better == "lower" else entry.estimate

    def __repr__(self) -> str:
        return f"scorer({self.measure.name!r})"


def scorer(name: str) -> Scorer:
    """Turn a measure into a `scoring=` argument for scikit-learn's model selection.

    The null is the intercept-only model of the scored rows. A measure for which lower is
    better, such as "brier", has its sign flipped, as scikit-learn requires.
    """
    measure = get_measure(name)
    if measure.better is None or measure.per_equation or "maximum" in measure.needs:
        raise OptionError(
            f"{name!r} does not judge predictions on new rows, so it cannot rank models there. "
            "Use 'mcfadden', 'veall_zimmermann', 'tjur' or 'brier', for example."
        )
    return Scorer(measure)
