"""Whether one regression's predictors can reproduce another's."""

import numpy as np

from ..core.model import Record
from ..core.sample import Sample
from ..families import Family
from ..inference.nesting import offset_gap, spans, why_not_nested


def contains(family: Family, large: Sample, small: Sample) -> bool:
    """Whether `large`, a design of `family`, can give every linear predictor that `small` can."""
    return spans(family, large, np.vstack([small.X[0], offset_gap(small, large)]))


def is_nested(small: Record, large: Record) -> bool:
    """Whether one model is a special case of another, as far as their designs show."""
    return not small.kinds and any(
        not why_not_nested(small.family, inner, large.family, outer)
        for inner in _designs(small)
        for outer in _designs(large)
    )


def _designs(record: Record) -> list[Sample]:
    spec = getattr(record, "specification", None)
    if spec is not None:  # a mixture holds each of its theories
        return [problem.sample for problem in spec.theories]
    return [record.sample] if record.basis is not None else []
