"""Which estimates separation makes infinite, and the variances of the others.

In the limit, rows that are predicted perfectly carry no information. The directions that the
rest leave free are the infinite ones. Pinning those gives a generalised inverse, which is right
for every parameter and every prediction that stays finite.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from .arrays import Array, Indices, Mask, weigh
from .basis import Basis
from .family import CategoricalFamily
from .fits import Fits, Known
from .information import Arrow, Information, Inverse, invert_any
from .separation import unbounded_mixes
from .sets import Sets
from .solver import accumulate

_CERTAIN = 1e-8  # a row whose log-likelihood is nearer to 0 is predicted perfectly
_SURPRISE = -12.0  # a log-probability that only infinite coefficients give
_EXTREME = 8.0  # the same for a linear predictor of a count
_FREE = 1e-10  # the share of its ordinary information that an infinite direction may keep
_MOST_TRIED = 100  # more infinite estimates are the levels of a factor, and keep their signs
_REACHES = np.array([[1.0], [30.0]])
_NO_LOSS = 1e-4
_FAR = 1e6  # a solver can drift much further where the likelihood is flat


class Limit(NamedTuple):
    """Which of the user's parameters (k,) are infinite, and the inverse with those pinned.

    `directions` (some, working parameters) span the moves that the data leave free.
    """

    infinite: Mask
    inverse: Inverse
    directions: Array

    def pin(self, fits: Fits) -> Fits:
        """The fit, with a covariance that does not depend on where its solver stopped."""
        return fits.knowing(inverse=self.inverse, free_directions=self.directions[None])


def uncertain_rows(fits: Fits, certain: float = _CERTAIN) -> Array:
    """A single fit's weights (1, rows), with 0 for the rows that it predicts perfectly."""
    return weigh((np.abs(fits.pointwise_loglik) > certain).astype(float), fits.sample.weights)


def rows_in_doubt(fits: Fits, certain: float = _CERTAIN) -> Indices:
    """The positions of those rows. In a set, one row can be certain while the others are not."""
    sample, doubtful = fits.sample, uncertain_rows(fits, certain)[0] > 0
    if sample.sets is not None:
        doubtful &= np.abs(sample.y[0] - fits.probabilities[0, 1]) > _CERTAIN
        sets = Sets(sample.sets)
        cases, others = (sets.sums(doubtful & (sample.y[0] == y)) for y in (1, 0))
        doubtful &= sets.spread((cases > 0) & (others > 0))
    return np.flatnonzero(doubtful)


def limit_predictions(fits: Fits, separated: Mask) -> Known:
    """The predictions of a batch, with the chances that separation sends to 0 put there.

    A solver stops on its way to infinity, and no result may depend on where.
    """
    loglik, means = fits.pointwise_loglik, fits.probabilities
    lost = separated[:, None] & (loglik <= _SURPRISE)
    if isinstance(fits.family, CategoricalFamily):
        means = np.where(separated[:, None, None] & (means <= np.exp(_SURPRISE)), 0, means)
        means = means / means.sum(axis=1, keepdims=True)
    elif "count" in fits.family.kinds:  # a finite mean can make a large count as unlikely
        eta = fits.linear_predictor
        lost &= (eta[:, 0] < -_EXTREME) | (np.abs(eta[:, 1:]) > _EXTREME).any(axis=1)
    return Known(probabilities=means, pointwise_loglik=np.where(lost, -np.inf, loglik))


def find_limit(fits: Fits, basis: Basis) -> Limit:
    """Examine a single fit that has been run as far as its likelihood rises."""
    family, sample = fits.family, replace(fits.sample, weights=uncertain_rows(fits))
    information: Information = accumulate(family, sample, fits.params).information
    if sample.sets is not None and len(rows := rows_in_doubt(fits)):
        sample = sample.rows(rows)
    ordinary = accumulate(
        family, replace(sample, effects=None), family.start(fits.sample)
    ).information
    information, flags, directions = pin_free(information, ordinary)
    inverse = invert_any(information, concave=family.concave)[0]
    directions = directions[directions.any(axis=1)]
    moves = basis.restore(directions)
    moved = np.einsum("dk,dk->k", moves, moves) > 1e-9 * basis.restore_variances(inverse)
    return Limit(moved | (basis.restore(flags)[0] > 0), inverse, directions)


def limit_signs(fits: Fits, basis: Basis, limit: Limit, slopes: Mask) -> Array:
    """The sign of each infinite estimate (k,); NaN for one that is only unidentified.

    That is one which can stay finite while the likelihood still reaches its limit, as the slopes
    of an alternative that nobody chose can. Each is tried at 0, `slopes` and later terms first,
    so that a constant or a main effect is what stays infinite. A perfect fit keeps all its signs.
    An estimate is NaN too if it is finite, but lies where the likelihood is flat to the last digit.
    """
    estimates, held, places = (
        basis.restore(fits.params)[0],
        list[int](),
        np.flatnonzero(limit.infinite),
    )
    signs = np.copysign(1, estimates)
    if len(places) > _MOST_TRIED or abs(fits.loglik[0]) < _NO_LOSS:
        return signs
    alone = places[np.abs(basis.restore(limit.directions)[:, places]).sum(axis=0) < 1e-12]
    single = basis.reduce(np.equal.outer(alone, np.arange(len(signs))).astype(float))
    free = orth(np.vstack([limit.directions, single]).T).T
    moves = basis.restore(free)
    lengths = np.linalg.norm(moves, axis=0) + 1e-300
    moves = moves / lengths
    estimates = np.where(limit.infinite, estimates.clip(-_FAR * lengths, _FAR * lengths), estimates)
    mixes, failed = unbounded_mixes(fits, free), list[int]()
    order = [*places[slopes[places]][::-1], *places[::-1]]  # holding one can free another
    for j in order if mixes is None or len(free) > 1 else ():
        if j in held or (np.abs(moves[:, j] @ moves[:, failed]) > 1 - 1e-9).any():
            continue
        fixed, failed = [*held, j], [*failed, j]
        undo = np.linalg.pinv(moves[:, fixed], 1e-7)
        start = estimates - (estimates / lengths)[fixed] @ undo @ moves * lengths
        onward = free @ basis.reduce(start[None])[0]
        onward = (onward - onward @ moves[:, fixed] @ undo) @ moves
        tries = basis.reduce(start + _REACHES * onward * lengths)
        with np.errstate(all="ignore"):
            reached = Fits(fits.family, fits.sample, tries).loglik > fits.loglik - _NO_LOSS
        if reached.any() and (np.abs(start / lengths)[fixed] < 1e-4).all():
            held, failed = fixed, []
            signs = np.where(np.abs(onward) > 1e-3, np.sign(onward), np.nan)
    if mixes is not None:
        unbounded = limit.infinite & (np.abs(mixes @ moves).max(axis=0, initial=0) > 1e-4)
        if np.isnan(signs[unbounded]).all():  # stopping at 0 lost little, but it lost something
            signs = np.copysign(1, estimates)
        signs = np.where(unbounded, signs, np.nan)
    return np.where(limit.infinite, signs, 1)


def pin_free(information: Information, ordinary: Information) -> tuple[Information, Array, Array]:
    """Give a single fit's information the `ordinary` one in the directions where it has none.

    Also returns flags (1, k) on the eliminated levels that are free, and the other directions.
    """
    if isinstance(information, Arrow) and isinstance(ordinary, Arrow):
        flags = np.zeros((1, information.size))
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
        flags = np.zeros((1, len(directions)))
    return information, flags, directions


def _pin(matrices: Array, ordinary: Array) -> tuple[Array, Array]:
    """Give each free direction an ordinary information; also return them, the others as zeros."""
    usual = np.abs(np.einsum("bii->bi", ordinary))
    scale = np.sqrt(np.where(usual > 0, usual, 1))
    values, vectors = np.linalg.eigh(matrices / scale[:, :, None] / scale[:, None])
    free = vectors.mT * (np.abs(values) < _FREE)[:, :, None]
    pins = free * scale[:, None]
    return matrices + pins.mT @ pins, free / scale[:, None]
