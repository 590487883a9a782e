"""Whether one regression's predictors can reproduce another's."""

from dataclasses import replace

import numpy as np

from ..core.basis import Basis
from ..core.families import CategoricalFamily, Family
from ..core.record import Record
from ..core.sample import Sample


def contains(family: Family, large: Sample, small: Sample) -> bool:
    """Whether `large`, a design of `family`, can give every linear predictor that `small` can."""
    columns = [large.X[0], small.X[0]]
    if large.offset is not None or small.offset is not None:
        inner, outer = (0.0 if each.offset is None else each.offset for each in (small, large))
        columns.append(np.subtract(inner, outer))
    kept = Basis.of(family, np.vstack(columns)).kept
    return bool((kept < large.n_columns).all())


def is_nested(small: Record, large: Record) -> bool:
    """Whether one model is a special case of another, as far as their designs show."""
    return not small.kinds and any(
        _special_case(small.family, inner, large.family, outer)
        for inner in _designs(small)
        for outer in _designs(large)
    )


def _designs(record: Record) -> list[Sample]:
    spec = getattr(record, "specification", None)
    if spec is not None:  # a mixture holds each of its theories
        return [problem.sample for problem in spec.theories]
    return [record.sample] if record.basis is not None else []


def _special_case(family: Family, small: Sample, wider: Family, large: Sample) -> bool:
    if not family.has_intercept:
        small = replace(small, X=np.insert(small.X, 0, 1.0, axis=1))
    if isinstance(family, CategoricalFamily) and isinstance(wider, CategoricalFamily):
        flat = small.offset is None and not np.ptp(small.X[0], axis=1).any()
        alike = family.name == wider.name or family.n_categories == 2
        mirrored = family.link.symmetric and np.array_equal(
            small.y, family.n_categories - 1 - large.y
        )
        in_order = family.name == "multinomial" or mirrored or np.array_equal(small.y, large.y)
        related = flat or (alike and in_order and family.link == wider.link)
    else:
        related = isinstance(wider, type(family))  # the negative binomial extends the Poisson
    return related and contains(wider, large, small)
