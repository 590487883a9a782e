"""Whether one regression is a special case of another, judged by what its columns span."""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Array
from ..core.basis import Columns
from ..core.design import Design, Factor
from ..core.family import CategoricalFamily, Family
from ..core.sample import Sample

_IN_SPAN = 1e-4  # how much of a unit column may lie outside; rounding and single precision pass
_PROBES = 3
_MOST_STEPS = 2000
_NOT_NESTED = "the models are not nested"
_OTHER_FAMILY = "models of different families are not nested"
_OTHER_OFFSET = "models with different offsets are not nested"


def why_not_nested(family: Family, small: Sample, wider: Family, large: Sample) -> str:
    """Why a model of `small` is no special case of one of `large`; empty if it is."""
    inner, outer = _reach(family, small), _reach(wider, large)
    if isinstance(family, CategoricalFamily) and isinstance(wider, CategoricalFamily):
        reason = "" if _is_flat(family, small) else _unlike(family, small, wider, large)
    else:
        reason = "" if wider.nests(family) else _OTHER_FAMILY
    if reason:
        return reason
    first, *rest = inner
    pairs = [(wider.blocks[0].name, first), *((name, name) for name in rest)]
    if not all(a in outer and _spans(outer[a], inner[b]) for a, b in pairs):
        return _NOT_NESTED
    if not _spans(outer[wider.blocks[0].name], Design(offset_gap(small, large)[None])):
        return _OTHER_OFFSET
    return ""


def spans(family: Family, sample: Sample, columns: Design) -> bool:
    """Whether a model's first linear predictor can reproduce each of `columns`."""
    return _spans(_reach(family, sample)[family.blocks[0].name], columns)


def offset_gap(small: Sample, large: Sample) -> Array:
    """One sample's offset minus the other's, as a column (1, rows)."""
    inner, outer = (0.0 if each.offset is None else each.offset for each in (small, large))
    return np.zeros((1, small.n_rows)) + inner - outer


def _reach(family: Family, sample: Sample) -> dict[str, Design]:
    """Each block's columns, with what it gets for free: a constant, absorbed factors, sets."""
    free = list(sample.absorbed)
    if sample.sets is not None:
        free.append(Factor(sample.sets, int(sample.sets[-1]) + 1))
    found = {}
    for block, design in zip(family.blocks, sample.designs, strict=True):
        numbers = design.numbers
        if block.constant != "own" or free:
            numbers = np.insert(numbers, 0, 1.0, axis=1)
        found[block.name] = Design(numbers, (*design.factors, *free))
        free = []
        if block.refines_location:
            first = found[family.blocks[0].name]
            both = np.hstack([first.numbers, design.numbers]), (*first.factors, *design.factors)
            found[family.blocks[0].name] = Design(*both)
    return found


def _spans(outer: Design, inner: Design) -> bool:
    """Regress random mixes of the inner columns on the outer ones.

    The mixes lie in the span only if every column does. Conjugate gradients need nothing but
    products with the design, so no factor is expanded.
    """
    unshared = [f for f in inner.factors if not any(_same(f, g) for g in outer.factors)]
    if not unshared and _among(inner.numbers[0], outer.numbers[0]):
        return True
    inner, outer = _unit(inner.numbers, unshared), _unit(outer.numbers, outer.factors)
    residuals = inner.times(np.random.default_rng(0).standard_normal((1, _PROBES, inner.n_columns)))
    direction, before = np.zeros((1, _PROBES, outer.n_columns)), 1.0
    for _ in range(_MOST_STEPS):
        outside = np.vdot(residuals, residuals)
        if outside <= _PROBES * _IN_SPAN**2:
            return True
        gradient = outer.project(residuals)
        slope = float(np.vdot(gradient, gradient))
        if slope <= 1e-16 * outside:
            break
        direction, before = gradient + slope / before * direction, slope
        change = outer.times(direction)
        residuals -= slope / np.vdot(change, change) * change
    return False


def _unit(numbers: Array, factors: Sequence[Factor]) -> Design:
    """The same span, from orthonormal dense columns and factor columns of length 1."""
    if numbers.any():
        columns = Columns.of(Design(numbers))
        gram = numbers[0] @ numbers[0].T if columns.gram is None else columns.gram
        whitening = np.linalg.inv(np.linalg.cholesky(gram))
        numbers = whitening @ columns.working(Design(numbers)).numbers
    else:
        numbers = numbers[:, :0]
    scaled = []
    for factor in factors:
        lengths = np.sqrt(factor.squares(np.ones(len(factor.codes))))
        values = factor.times(1 / np.where(lengths > 0, lengths, 1))
        scaled.append(Factor(factor.codes, factor.n_columns, values))
    return Design(numbers, tuple(scaled))


def _among(columns: Array, others: Array) -> bool:
    """Whether each column is 0 or one of the others, as when a formula merely gains terms."""
    step = max(columns.shape[1] // 64, 1)
    known = {other[::step].tobytes(): other for other in others}
    return all(
        np.array_equal(column, known.get(column[::step].tobytes(), ())) or not column.any()
        for column in columns
    )


def _same(a: Factor, b: Factor) -> bool:
    plain = a.values is None and b.values is None
    return plain and a.n_columns == b.n_columns and np.array_equal(a.codes, b.codes)


def _is_flat(family: CategoricalFamily, sample: Sample) -> bool:
    """Whether every row gets the same probabilities, as any family's null can give them."""
    coded = sample.absorbed or any(design.factors for design in sample.designs)
    varies = coded or any(np.ptp(design.numbers, axis=-1).any() for design in sample.designs)
    return family.null_is_shares(sample) and not varies


def _unlike(
    family: CategoricalFamily, small: Sample, wider: CategoricalFamily, large: Sample
) -> str:
    """Why two categorical families give different distributions, even with the same columns."""
    binary = _is_binary(family, small) and _is_binary(wider, large)
    if not binary and not wider.nests(family) and type(family) is not type(wider):
        return _OTHER_FAMILY
    if family.link != wider.link:
        return "models with different links are not nested"
    if not binary and not wider.nests(family):
        return _NOT_NESTED
    no_offset = small.offset is None and large.offset is None
    if wider.has_base and family.ordered and not binary:  # each step adds the offset again
        return "" if no_offset else _OTHER_OFFSET
    if family.has_base and wider.has_base:
        aligned = no_offset or np.array_equal(small.y == family.base, large.y == wider.base)
    else:
        mirrored = np.array_equal(small.y, family.n_categories - 1 - large.y)
        reversible = no_offset and family.link.symmetric
        aligned = np.array_equal(small.y, large.y) or (mirrored and reversible)
    return "" if aligned else "the models order the categories differently, so they are not nested"


def _is_binary(family: CategoricalFamily, sample: Sample) -> bool:
    """Whether it is the plain model of two categories, which many families reduce to."""
    plain = len(family.blocks) == 1 and sample.sets is None
    return plain and family.n_params(int(family.has_intercept)) == 1
