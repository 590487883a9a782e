"""Whether one regression is a special case of another, judged by what its columns span."""

import numpy as np
from scipy import special

from ..core.arrays import Array, row_blocks
from ..core.basis import Basis
from ..core.sample import Sample
from ..families import CategoricalFamily, Family, Multinomial, NegativeBinomial

_IN_SPAN = 1e-6  # the share of a column's length that may lie outside; single precision passes
_NO_GAIN = 1e-6  # an LR statistic below this is the rounding of two equal maxima
_OTHER_FAMILY = "models of different families are not nested"


def boundary_p(chi2: float, df: float) -> float:
    """The p-value of an LR test of `df` parameters, of which one is a variance set to 0.

    It comes from an equal mixture of χ²(df - 1) and χ²(df) (Self and Liang 1987). If several
    variances are set to 0, it is an upper bound.

    Examples
    --------
    >>> round(boundary_p(2.706, 1), 3), boundary_p(0.0, 1)
    (0.05, 1.0)
    """
    if chi2 < _NO_GAIN:
        return 1.0
    fewer = special.chdtrc(df - 1, chi2) if df > 1 else 0.0
    return float(special.chdtrc(df, chi2) + fewer) / 2


def why_not_nested(family: Family, small: Sample, wider: Family, large: Sample) -> str:
    """Why a model of `small` is no special case of one of `large`; empty if it is."""
    columns = _with_constant(family, small.X[0])
    if isinstance(family, CategoricalFamily) and isinstance(wider, CategoricalFamily):
        flat = small.offset is None and not np.ptp(columns, axis=1).any()
        reason = "" if flat else _unlike(family, small, wider, large)
    else:
        extended = family.name == "poisson" and isinstance(wider, NegativeBinomial)
        reason = "" if family.name == wider.name or extended else _OTHER_FAMILY
    if reason:
        return reason
    if not spans(wider, large, columns):
        return "the models are not nested"
    if not spans(wider, large, offset_gap(small, large)):
        return "models with different offsets are not nested"
    return ""


def spans(family: Family, sample: Sample, columns: Array) -> bool:
    """Whether a model's design can reproduce each of `columns` (columns, rows)."""
    if not columns.any():
        return True
    basis = Basis.of(family, sample.X[0])
    X = _with_constant(family, basis.working(sample).X[0])
    if basis.spans_constant:  # a large mean must not hide a gap
        columns = columns - columns[:, :1]
    gram = basis.gram if family.has_intercept else X @ X.T
    scale = np.sqrt(np.diag(gram))[:, None]
    weights = np.linalg.solve(gram / scale / scale.T, X @ columns.T / scale) / scale
    outside = np.zeros(len(columns))
    for rows in row_blocks(X.shape[1], len(X) + 2 * len(columns)):
        residuals = columns[:, rows] - weights.T @ X[:, rows]
        outside += np.vecdot(residuals, residuals)
    return bool((outside <= _IN_SPAN**2 * np.vecdot(columns, columns)).all())


def offset_gap(small: Sample, large: Sample) -> Array:
    """One sample's offset minus the other's, as a column (1, rows)."""
    inner, outer = (0.0 if each.offset is None else each.offset for each in (small, large))
    return np.zeros((1, small.n_rows)) + inner - outer


def _unlike(
    family: CategoricalFamily, small: Sample, wider: CategoricalFamily, large: Sample
) -> str:
    """Why two categorical families give different distributions, even with the same columns."""
    no_offset = small.offset is None and large.offset is None
    if family.name != wider.name and family.n_categories > 2:
        return _OTHER_FAMILY
    if family.link != wider.link:
        return "models with different links are not nested"
    if isinstance(family, Multinomial) and isinstance(wider, Multinomial):
        aligned = no_offset or np.array_equal(small.y == family.base, large.y == wider.base)
    else:
        mirrored = np.array_equal(small.y, family.n_categories - 1 - large.y)
        aligned = np.array_equal(small.y, large.y) or (
            mirrored and no_offset and family.link.symmetric
        )
    return "" if aligned else "the models order the categories differently, so they are not nested"


def _with_constant(family: Family, X: Array) -> Array:
    """The design, with the constant that cut-points stand for."""
    return X if family.has_intercept else np.vstack([np.ones(X.shape[1]), X])
