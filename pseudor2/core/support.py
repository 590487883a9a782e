"""Which rows a fit can predict: those that keep the ties among its own rows' columns."""

import numpy as np

from .arrays import Mask
from .basis import Columns
from .design import Design
from .family import Family
from .information import invert
from .sample import Sample

_BROKEN = 1e-7  # a gap beyond this share of a column's size is no rounding
_PROBES = 4


def unsupported(family: Family, seen: Sample, new: Sample) -> Mask:
    """The new rows whose predictions the `seen` rows leave open, as in a cell that none is in.

    What a fit gives such a row depends on which of the collinear columns it left out.
    """
    found = np.zeros(new.n_rows, dtype=bool)
    for i, block in enumerate(family.blocks[: len(seen.designs)]):
        constant = "cuts" if seen.absorbed and not i else block.constant
        found |= _breaks_ties(seen.designs[i], new.designs[i], constant)
    if new.sets is None:
        return found
    return np.isin(new.sets, new.sets[found])


def _breaks_ties(seen: Design, new: Design, constant: str) -> Mask:
    """Regress some mixes of the collinear columns on the others, and look for residuals."""
    columns = Columns.of(seen, constant)
    tied = np.setdiff1d(np.arange(seen.n_columns), columns.kept)
    if not len(tied):
        return np.zeros(new.n_rows, dtype=bool)
    mixes = np.zeros((1, _PROBES, seen.n_columns))
    sizes = np.sqrt(np.einsum("ii->i", seen.keep(tied).gram(np.ones((1, 1, seen.n_rows)))[0, 0]))
    draws = np.random.default_rng(0).normal(size=(_PROBES, len(tied)))
    mixes[..., tied] = draws / np.where(sizes > 0, sizes / np.sqrt(seen.n_rows), 1)
    old, other = (columns.working(design) for design in (seen, new))
    if constant != "own":
        old, other = (d.plus(np.ones((1, 1, d.n_rows))) for d in (old, other))
    inverse = invert(old.gram(np.ones((1, 1, seen.n_rows)))[:, 0])[0]
    slopes, values = old.project(seen.times(mixes)) @ inverse, new.times(mixes)
    return (np.abs(values - other.times(slopes)) > _BROKEN * (1 + np.abs(values)))[0].any(axis=0)
