"""Score tests for added parameters at the fitted estimates, in any family and any variance.

A row's *coordinates* are its linear predictors and then the ancillary parameters. An added
parameter moves them along a `Direction`, by an amount that a column gives for each row.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import special

from ..core.arrays import Array, triangle, weigh
from ..core.chain import Chain, Scores, Second
from ..core.family import CategoricalFamily
from ..core.fits import Fits
from ..core.information import ArrowInverse, Inverse, invert_any
from .registry import NotTestable, Statistic

_SPANNED = 1e-9  # a smaller share of a column's information is rounding


class Direction(NamedTuple):
    """Each row's part in the scores of r added parameters.

    Attributes
    ----------
    scores : (batch, r, rows)
    cross : (batch, r, coordinates, rows) their covariance with the scores of the coordinates.
    own : (batch, r, r, rows) their covariance with each other.
    moves : (batch or 1, r, coordinates, rows or 1) what they do to the coordinates, if that is
        how they act.
    """

    scores: Array
    cross: Array
    own: Array
    moves: Array | None = None


class Extension(NamedTuple):
    """Added parameters: each of a direction's, times each of `columns` (batch or 1, q, rows)."""

    direction: Direction
    columns: Array


class Projected(NamedTuple):
    """An extension less what the model's own parameters can imitate.

    Attributes
    ----------
    rows : (batch, P, rows) each row's efficient score.
    imitation : (batch, P, k) the regression of the added scores on the model's.
    whitening : (batch, P, P) makes the model-based covariance of the totals an identity, and has
        zero columns for what the model already holds.
    """

    rows: Array
    imitation: Array
    whitening: Array


class Scorer:
    """The rows' scores and information of a batch of fits, which all its score tests share."""

    def __init__(self, fits: Fits) -> None:
        if fits.sample.sets is not None:
            raise NotTestable("it needs rows that have a likelihood of their own, not sets")
        if fits.sample.absorbed:
            raise NotTestable("it cannot allow for absorbed effects; enter them as C(factor)")
        self.fits = replace(fits)  # a copy, so that the cache below can let the original go
        self.family, self.sample = fits.family, fits.sample
        self.chain, self.m = fits.family.chain(fits.sample), fits.family.n_equations
        self.eta, self.ancillary = fits.linear_predictor, fits.ancillary
        self.scores, self.information = self._rows(fits)
        self.inverse = invert_any(
            self.chain.information(self._second(self.sample.weights)), concave=False
        )[0]

    def scores_at(self, outcome: int) -> Array:
        """The scores (batch, coordinates, rows) that the rows would have with this outcome."""
        sample = replace(self.sample, y=np.full_like(self.sample.y, outcome))
        return self.family.row_scores(sample, self.eta, self.ancillary)

    def along(self, moves: Array) -> Direction:
        """The direction of parameters that move the coordinates by (batch, r, coordinates, n)."""
        cross = np.einsum("brin,bijn->brjn", moves, self.information)
        scores = np.einsum("brin,bin->brn", moves, self.scores)
        return Direction(scores, cross, np.einsum("brin,bsin->brsn", cross, moves), moves)

    def coordinates(self, which: slice) -> Direction:
        """The direction of some of the coordinates themselves."""
        moves = np.eye(self.scores.shape[1])[None, which, :, None]
        cross = self.information[:, which]
        return Direction(self.scores[:, which], cross, cross[:, :, which], moves)

    @property
    def location(self) -> Direction:
        """The direction of columns that are added to the formula."""
        return self.coordinates(slice(self.family.blocks[0].n_equations))

    def project(self, extension: Extension) -> Projected:
        weights = self.sample.weights
        own, cross = self._moments(extension, weights)
        inverse = self.inverse
        imitation = inverse.times(cross) if isinstance(inverse, ArrowInverse) else cross @ inverse
        if weights is not None and self.sample.sampling:
            own, cross = self._moments(extension, weights**2)
            shared = (imitation @ self._squared_information - cross) @ imitation.mT
            covariance = own - imitation @ cross.mT + shared
        else:
            covariance = own - imitation @ cross.mT
        scores, columns = extension.direction.scores, extension.columns
        rows = (scores[:, :, None] * columns[:, None]).reshape(len(scores), -1, scores.shape[-1])
        rows -= np.einsum("bpin,bin->bpn", self._moved(imitation), self.scores[:, : self.m])
        if self.family.n_ancillary:
            rows -= imitation[..., -self.family.n_ancillary :] @ self.scores[:, self.m :]
        return Projected(rows, imitation, whitening(covariance, np.einsum("bii->bi", own)))

    def test(self, build: Callable[[], Extension], *, guarded: bool = True) -> Statistic:
        """Test an extension. See `score_statistic`."""
        rows, _, white = self.project(build())
        return replace(score_statistic(self.fits, rows, white, guarded), extension=build)

    def step(self, extension: Extension) -> Array:
        """How one scoring step in the larger model moves the coordinates: (coordinates, rows).

        This is for a batch of one, and a direction that has `moves`.
        """
        rows, imitation, white = self.project(extension)
        delta = white[0] @ white[0].T @ Scores(rows).total(self.sample.weights)[0]
        moves, back = extension.direction.moves, delta @ imitation[0]
        assert moves is not None
        amounts = delta.reshape(moves.shape[1], -1) @ extension.columns[0]
        shift = np.einsum("rin,rn->in", moves[0], amounts)
        shift[: self.m] -= self.chain.times(back[None])[0]
        shift[self.m :] -= self.family.ancillary(back[None]).T
        return shift

    def _rows(self, fits: Fits) -> tuple[Array, Array]:
        """Scores, and information: the expected one where the outcomes can be listed."""
        family = self.family
        if not isinstance(family, CategoricalFamily):
            terms = family.terms(self.sample, self.eta, self.ancillary)
            curvature = np.stack(np.broadcast_arrays(terms.loglik, *terms.curvature)[1:], axis=1)
            return fits.scores.values, curvature[:, triangle(len(terms.scores))]
        scores = fits.scores.values
        information = np.zeros((len(scores), scores.shape[1], *scores.shape[1:]))
        for category, chance in enumerate(fits.probabilities.swapaxes(0, 1)):
            at = np.where(chance[:, None] > 0, self.scores_at(category), 0)
            for j in range(at.shape[1]):
                information[:, j] += at * (at[:, j] * chance)[:, None]
        return scores, information

    def _second(self, weights: Array | None) -> Second:
        m, information = self.m, self.information
        if weights is not None:
            information = information * weights[:, None, None]
        among = information[:, *np.triu_indices(m)]
        if not self.family.n_ancillary:
            return Second(among)
        return Second(among, information[:, :m, m:], information[:, m:, m:].sum(axis=-1))

    @cached_property
    def _squared_information(self) -> Array:
        return self.chain.gram(self._second(np.square(self.sample.weights)))  # type: ignore[arg-type]

    def _moments(self, extension: Extension, weights: Array | None) -> tuple[Array, Array]:
        """The added parameters' information (batch, P, P), and that with the model's (.., k)."""
        (_, cross, own, _), columns = extension
        weighted = weigh(columns, weights)
        (batch, r, _, n), q = cross.shape, columns.shape[1]
        among, parts = np.empty((batch, r, q, r, q)), []
        for i in range(r):
            for j in range(i + 1):
                among[:, i, :, j] = among[:, j, :, i] = (weighted * own[:, i, j, None]) @ columns.mT
        for design, at in zip(self.chain.designs, self.chain.equations, strict=True):
            values = cross[:, :, None, at] * weighted[:, None, :, None]
            parts.append(design.project(values.reshape(batch, -1, n)).reshape(batch, r * q, -1))
        parts.append((weighted[:, None] @ cross[:, :, self.m :].mT).reshape(batch, r * q, -1))
        return among.reshape(batch, r * q, r * q), np.concatenate(parts, axis=-1)

    def _moved(self, params: Array) -> Array:
        """The linear predictors (batch, P, m, rows) of P sets of parameters (batch, P, k)."""
        chain, (batch, P, _) = self.chain, params.shape
        parts = [
            design.times(params[..., at].reshape(batch, P * size, -1)).reshape(batch, P, size, -1)
            for design, at, size in zip(chain.designs, chain.places, chain.sizes, strict=True)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)


_SCORERS: WeakKeyDictionary[Fits, Scorer] = WeakKeyDictionary()


def scorer(fits: Fits) -> Scorer:
    if fits not in _SCORERS:
        _SCORERS[fits] = Scorer(fits)
    return _SCORERS[fits]


def row_covariance(chain: Chain, inverse: Inverse) -> Array:
    """The covariance of each row's fitted coordinates: (batch, coordinates, coordinates, rows)."""
    among, cross, ancillary = chain.spread(inverse)
    among = among[:, triangle(sum(chain.sizes))]
    if cross is None or ancillary is None:
        return among
    corner = np.broadcast_to(ancillary[..., None], (*ancillary.shape, among.shape[-1]))
    rows = [
        np.concatenate(parts, axis=2) for parts in ([among, cross], [cross.swapaxes(1, 2), corner])
    ]
    return np.concatenate(rows, axis=1)


def whitening(covariance: Array, scale: Array) -> Array:
    """Matrices W with W' C W = I, but for zero columns where C is tiny beside `scale`."""
    root = np.maximum(np.abs(scale), 1e-300) ** -0.5
    scaled = covariance * root[:, :, None] * root[:, None]
    values, vectors = np.linalg.eigh(np.where(np.isfinite(scaled), scaled, 0))
    values = np.abs(values)
    lengths = (values > _SPANNED) / np.sqrt(np.maximum(values, _SPANNED))
    return root[:, :, None] * vectors * lengths[:, None]


def score_statistic(fits: Fits, rows: Array, white: Array, guarded: bool) -> Statistic:
    """Test that efficient scores (batch, P, rows) sum to zero.

    The plain test takes their covariance from the model, or from the rows if the variance does
    not trust the model. With rare outcomes each has one tail far too heavy: the first where an
    unlikely outcome occurred, the second where none did. The `guarded` test takes the larger of
    the two covariances in every direction, which keeps the smallest p values honest.
    """
    total, df = Scores(rows).total(fits.sample.weights), white.any(axis=1).sum(axis=1)
    signed = (total[:, None] @ white)[:, 0]
    variances = np.ones(1)
    if guarded or not fits.variance.trusts_model:
        seen = white.mT @ fits.variance_of_total(rows - (total / fits.nobs[:, None])[..., None])
        seen = seen @ white
        variances, axes = np.linalg.eigh(np.where(np.isfinite(seen), seen, 0))
        variances = np.maximum(variances, 1 if guarded else _SPANNED)
        signed = (signed[:, None] @ axes)[:, 0]
    statistic = (signed**2 / variances).sum(axis=1)
    if guarded:
        statistic *= 1 - fits.n_params / (fits.nobs * fits.family.n_equations)
    found = chi_squared(fits, statistic, df)
    return (
        found.about(z=np.copysign(np.sqrt(statistic), total[:, 0]))
        if total.shape[1] == 1
        else found
    )


def chi_squared(fits: Fits, statistic: Array, df: Array | int) -> Statistic:
    """Refer a quadratic form to χ², or to Hotelling's F if its covariance has few df itself."""
    room = fits.variance.df
    statistic = np.where((df > 0) & (df <= room / 2), statistic, np.nan)
    if np.isinf(room):
        return Statistic(statistic, df, special.chdtrc(df, statistic))
    p = special.fdtrc(df, room - df + 1, statistic * (room - df + 1) / (room * df))
    if np.all(df <= room / 2):
        return Statistic(statistic, df, p)
    return Statistic(statistic, df, p, reason="there are too few clusters for so many parameters")
