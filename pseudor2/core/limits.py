"""Which estimates separation makes infinite, and the variances of the others.

In the limit, rows that are predicted perfectly carry no information. The directions that the
rest leave free are the infinite ones. Pinning those gives a generalised inverse, which is right
for every parameter and every prediction that stays finite.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .arrays import Array, Mask, weigh
from .basis import Basis
from .fits import Fits
from .information import Arrow, Information, Inverse, invert_any
from .solver import accumulate

_CERTAIN = 1e-8  # a row whose log-likelihood is nearer to 0 is predicted perfectly
_FREE = 1e-10  # the share of its ordinary information that an infinite direction may keep


class Limit(NamedTuple):
    """Which of the user's parameters (k,) are infinite, and the inverse with those pinned."""

    infinite: Mask
    inverse: Inverse


def uncertain_rows(fits: Fits, certain: float = _CERTAIN) -> Array:
    """A single fit's weights (1, rows), with 0 for the rows that it predicts perfectly."""
    return weigh((np.abs(fits.pointwise_loglik) > certain).astype(float), fits.sample.weights)


def find_limit(fits: Fits, basis: Basis) -> Limit:
    """Examine a single fit that has been run as far as its likelihood rises."""
    family, sample = fits.family, replace(fits.sample, weights=uncertain_rows(fits))
    information: Information = accumulate(family, sample, fits.params).information
    ordinary = accumulate(
        family, replace(sample, effects=None), family.start(fits.sample)
    ).information
    flags = np.zeros(fits.params.shape)
    if isinstance(information, Arrow) and isinstance(ordinary, Arrow):
        pivots, usual = (np.moveaxis(a.pivots[0], 2, 0) for a in (information, ordinary))
        pinned, free = _pin(pivots, usual)
        information = replace(information, pivots=np.moveaxis(pinned, 0, 2)[None])
        flags[0, information.eliminated] = (
            np.abs(free).max(axis=1) > 1e-5 * np.abs(free).max(axis=(1, 2))[:, None]
        ).T.ravel()
        complement, reach = information.complement()
        pinned, free = _pin(complement, ordinary.corner)
        information = replace(information, corner=information.corner + pinned - complement)
        directions = np.zeros((free.shape[1], information.size))
        directions[:, information.kept] = free[0]
        directions[:, information.eliminated] = -free[0] @ reach[0]
    else:
        information, (directions,) = _pin(np.asarray(information), np.asarray(ordinary))
    inverse = invert_any(information, concave=family.concave)[0]
    moves = basis.restore(directions[directions.any(axis=1)])
    moved = np.einsum("dk,dk->k", moves, moves) > 1e-9 * basis.restore_variances(inverse)
    return Limit(moved | (basis.restore(flags)[0] > 0), inverse)


def _pin(matrices: Array, ordinary: Array) -> tuple[Array, Array]:
    """Give each free direction an ordinary information; also return them, the others as zeros."""
    usual = np.abs(np.einsum("bii->bi", ordinary))
    scale = np.sqrt(np.where(usual > 0, usual, 1))
    values, vectors = np.linalg.eigh(matrices / scale[:, :, None] / scale[:, None])
    free = vectors.mT * (np.abs(values) < _FREE)[:, :, None]
    pins = free * scale[:, None]
    return matrices + pins.mT @ pins, free / scale[:, None]
