"""The restrictions that turn a model into one that is nested in it."""

from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import block_diag

from .arrays import Array, weigh
from .design import Design
from .fits import MOST_WRITTEN, Fits
from .sample import Sample

_TO_NULL: WeakKeyDictionary[Fits, Array] = WeakKeyDictionary()


def to_null(fits: Fits) -> Array:
    """Restrictions (batch, q, k) on `fits.params` that leave intercepts and ancillaries free."""
    if fits in _TO_NULL:
        return _TO_NULL[fits]
    null = fits.family.null_sample(fits.sample)
    if fits.sample.absorbed:  # the factors hold the intercept
        null = null.with_designs([null.design.keep([]), *null.parts])
    return _TO_NULL.setdefault(fits, _to_columns(fits, null))


def to_nested(fits: Fits, small: Fits) -> Array:
    """Restrictions (batch, q, k) on `fits.params` that give the model of `small`."""
    if _layout(fits) == _layout(small):
        return _to_columns(fits, small.sample)
    # Across families: where the smaller model holds, its scores are mixes of the larger's.
    scores, weights = fits.scores, fits.sample.weights
    shared = weigh(scores.dense(), weights) @ small.scores.dense().mT
    return _complement(np.linalg.pinv(scores.outer(weights), hermitian=True) @ shared)


def comparable(fits: Fits, small: Fits) -> tuple[Fits, Fits]:
    """Two nested fits, with their dummies if they absorb different factors and that can be done."""
    if absorbs_alike(fits, small):
        return fits, small
    whole, nested = fits.with_dummies, small.with_dummies
    if whole is None or nested is None:
        return fits, small
    quick = whole.n_params <= 2 * MOST_WRITTEN or nested.n_params == nested.n_params_null
    return (whole, nested) if quick else (fits, small)


def absorbs_alike(fits: Fits, small: Fits) -> bool:
    own, theirs = (sum(f.n_columns for f in each.sample.absorbed) for each in (fits, small))
    return own == theirs


def embedded(fits: Fits, small: Fits) -> Array | None:
    """The parameters (batch, k) at which the fits predict as `small` does, if of one family."""
    if _layout(fits) != _layout(small):
        return None
    family, parts = fits.family, []
    own = small.family.chain(small.sample).coefficients(small.params)
    for mixes, coefficients in zip(_mixes(fits, small.sample), own, strict=True):
        mixed = coefficients @ mixes.mT
        parts.append(mixed.reshape(len(mixed), -1))
    slopes = np.concatenate(parts, axis=1)
    # Centred columns leave a constant over, which the cut-points take up.
    first = family.predictors(fits.sample.rows(slice(1)), np.hstack([slopes, small.ancillary]))
    return np.hstack([slopes, small.ancillary + (first - small.linear_predictor[..., :1])[:, 0]])


def _layout(fits: Fits) -> tuple[object, ...]:
    """What two models must share for one's columns to be read, block by block, from the other's."""
    family, sample = fits.family, fits.sample
    blocks = zip(family.blocks, sample.designs, strict=True)
    refining = [design.n_columns for block, design in blocks if block.refines_location]
    return type(family), family.n_ancillary, family.chain(sample).sizes, refining


def _to_columns(fits: Fits, small: Sample) -> Array:
    parts = []
    for block, mixes in zip(fits.family.blocks, _mixes(fits, small), strict=True):
        parts += [_complement(mixes)] * block.n_equations
    batch = max(map(len, parts))
    parts.append(np.zeros((1, 0, fits.family.n_ancillary)))
    return np.array([block_diag(*(p[i % len(p)] for p in parts)) for i in range(batch)])


def _mixes(fits: Fits, small: Sample) -> list[Array]:
    """`_regress` in each block. Cut-points and absorbed factors take up a constant."""
    centred = [block.constant != "own" for block in fits.family.blocks]
    centred[0] |= bool(fits.sample.absorbed)
    return list(map(_regress, small.designs, fits.sample.designs, centred))


def _regress(inner: Design, outer: Design, centred: bool) -> Array:
    """The mixes (batch, outer's columns, inner's columns) that reproduce the inner columns."""
    if not inner.n_columns or not outer.n_columns:
        return np.zeros((1, outer.n_columns, inner.n_columns))
    if inner.n_columns == 1 and inner.leads_with_constant and outer.leads_with_constant:
        return np.eye(outer.n_columns, 1)[None]
    ones = np.ones((outer.batch, 1, outer.n_rows))
    gram, cross = outer.gram(ones)[:, 0], outer.cross(inner, ones)[:, 0]
    if centred:
        means = outer.project(ones).mT / outer.n_rows
        gram, cross = gram - means * outer.project(ones), cross - means * inner.project(ones)
    return np.asarray(np.linalg.solve(gram, cross), float)


def _complement(free: Array) -> Array:
    """Rows (batch, k - r, k) at right angles to the free directions (batch, k, r)."""
    return np.linalg.qr(free, mode="complete")[0][:, :, free.shape[2] :].mT
