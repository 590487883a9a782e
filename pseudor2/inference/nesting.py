"""Whether one regression is a special case of another, judged by what its columns span."""

import numpy as np
from scipy import special

from ..core.arrays import Array
from ..core.basis import Basis
from ..core.sample import Sample
from ..families import CategoricalFamily, Family, Linear, Multinomial, NegativeBinomial, Poisson

_IN_SPAN = 1e-4  # the share of a direction that may lie outside; rounding and single precision pass
_PROBES = 3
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
        extended = isinstance(family, Poisson) and type(wider) is NegativeBinomial
        same = type(family) is type(wider) and vars(family) == vars(wider)
        reason = "" if same or extended else _OTHER_FAMILY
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
    X, wanted = (_orthonormal(each) for each in (_with_constant(family, sample.X[0]), columns))
    # Random combinations of the columns lie in the span only if every column does.
    probes = np.random.default_rng(0).standard_normal((_PROBES, len(wanted))) @ wanted
    for _ in range(2):  # the second pass removes the rounding of the first
        probes -= (probes @ X.T) @ X
    return bool(np.sum(probes**2) <= _PROBES * _IN_SPAN**2)


def _orthonormal(X: Array) -> Array:
    basis = Basis.of(Linear(), X)
    working = basis.working(Sample(X[:1], X[None])).X[0]
    return np.linalg.solve(np.linalg.cholesky(basis.gram), working)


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
