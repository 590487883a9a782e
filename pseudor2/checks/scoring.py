"""Score tests for added parameters at the fitted estimates, in any family and any variance.

A row's *coordinates* are its linear predictors and then the ancillary parameters. An added
parameter moves them along a `Direction`, by an amount that a column gives for each row.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ..core.arrays import Array, Indices, row_blocks, triangle, weigh
from ..core.chain import Chain, Scores, Second
from ..core.design import Design
from ..core.family import CategoricalFamily
from ..core.fits import Fits
from ..core.information import ArrowInverse, Inverse, invert_any
from ..core.limits import pin_free
from ..core.sample import Sample
from ..core.solver import evaluate
from .registry import NotTestable

_FEW_LEVELS = 200
_VANISHING = 1e-6  # under separation, a smaller chance or score is on its way to 0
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
    """Added parameters: each of a direction's, times each of `columns` (batch or 1, q, rows).

    Without a direction, the columns are added to the formula.
    """

    direction: Direction | None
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
        if not has_plain_rows(fits):
            raise NotTestable("it cannot allow for several absorbed factors of many levels")
        self.family, self.sample = fits.family, fits.sample
        whole = _with_levels(fits.sample)
        self.chain, self.m = fits.family.chain(whole), fits.family.n_equations
        self.blocks = [
            (at, fits.family.chain(whole.rows(at))) for at in row_blocks(whole.n_rows, 2)
        ]
        self.eta, self.ancillary = fits.linear_predictor, fits.ancillary
        self.floor = _VANISHING * fits.separated
        self.scores, self.information = self._rows(fits)
        information = self.chain.information(self._second(self.sample.weights))
        if fits.separated:
            information = pin_free(information, information)[0]
        self.inverse = invert_any(information, concave=False)[0]

    def scores_at(self, outcome: int) -> Array:
        """The scores (batch, coordinates, rows) that the rows would have with this outcome."""
        sample = replace(self.sample, y=np.full_like(self.sample.y, outcome))
        return self._at_limit(self.family.row_scores(sample, self.eta, self.ancillary))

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
        direction, columns = extension.direction or self.location, extension.columns
        own, cross = self._moments(direction, columns, weights)
        inverse = self.inverse
        imitation = inverse.times(cross) if isinstance(inverse, ArrowInverse) else cross @ inverse
        if weights is not None and self.sample.sampling:
            own, cross = self._moments(direction, columns, weights**2)
            shared = (imitation @ self._squared_information - cross) @ imitation.mT
            covariance = own - imitation @ cross.mT + shared
        else:
            covariance = own - imitation @ cross.mT
        rows = np.empty((*imitation.shape[:2], self.sample.n_rows))
        for at, chain in self.blocks:
            added = direction.scores[:, :, None, at] * columns[:, None, :, at]
            moved, scores = _moved(chain, imitation), self.scores[..., at]
            imitated = np.einsum("bpin,bin->bpn", moved, scores[:, : self.m])
            if self.family.n_ancillary:
                imitated += imitation[..., -self.family.n_ancillary :] @ scores[:, self.m :]
            np.subtract(added.reshape(imitated.shape), imitated, out=rows[..., at])
        return Projected(rows, imitation, whitening(covariance, np.einsum("bii->bi", own)))

    def step(self, extension: Extension) -> Array:
        """How one scoring step in the larger model moves the coordinates: (coordinates, rows).

        This is for a batch of one, and a direction that has `moves`.
        """
        rows, imitation, white = self.project(extension)
        delta = white[0] @ white[0].T @ Scores(rows).total(self.sample.weights)[0]
        moves, back = (extension.direction or self.location).moves, delta @ imitation[0]
        assert moves is not None
        amounts = delta.reshape(moves.shape[1], -1) @ extension.columns[0]
        shift = np.einsum("rin,rn->in", moves[0], amounts)
        shift[: self.m] -= self.chain.times(back[None])[0]
        shift[self.m :] -= self.family.ancillary(back[None]).T
        return shift

    def _rows(self, fits: Fits) -> tuple[Array, Array]:
        """Scores, and information: the expected one where the outcomes can be listed."""
        family, scores = self.family, self.family.row_scores(self.sample, self.eta, self.ancillary)
        scores = self._at_limit(scores)
        if not isinstance(family, CategoricalFamily):
            terms = family.terms(self.sample, self.eta, self.ancillary)
            curvature = np.stack(np.broadcast_arrays(terms.loglik, *terms.curvature)[1:], axis=1)
            information = curvature[:, triangle(len(terms.scores))]
            if self.floor:  # a coordinate's units are its own, so only whole rows can vanish
                information = information * (np.abs(scores).sum(axis=1) > 0)[:, None, None]
            return scores, information
        information = np.zeros((len(scores), scores.shape[1], *scores.shape[1:]))
        for category, chance in enumerate(fits.probabilities.swapaxes(0, 1)):
            at = np.where(chance[:, None] > self.floor, self.scores_at(category), 0)
            for j in range(at.shape[1]):
                information[:, j] += at * (at[:, j] * chance)[:, None]
        return scores, information

    def _at_limit(self, scores: Array) -> Array:
        return np.where(np.abs(scores) > self.floor, scores, 0) if self.floor else scores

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

    def _moments(
        self, direction: Direction, columns: Array, weights: Array | None
    ) -> tuple[Array, Array]:
        """The added parameters' information (batch, P, P), and that with the model's (.., k)."""
        batch, r, q = *direction.scores.shape[:2], columns.shape[1]
        among, across = np.zeros((batch, r, q, r, q)), np.zeros(1)
        for at, chain in self.blocks:
            cross, own, some = direction.cross[..., at], direction.own[..., at], columns[..., at]
            weighted, parts = weigh(some, None if weights is None else weights[:, at]), []
            for i, j in zip(*np.tril_indices(r), strict=True):
                among[:, i, :, j] += (weighted * own[:, i, j, None]) @ some.mT
                among[:, j, :, i] = among[:, i, :, j]
            for design, equations in zip(chain.designs, chain.equations, strict=True):
                values = cross[:, :, None, equations] * weighted[:, None, :, None]
                parts.append(design.project(values.reshape(batch, -1, design.n_rows)))
            parts.append(weighted[:, None] @ cross[:, :, self.m :].mT)
            across = across + np.concatenate([p.reshape(batch, r * q, -1) for p in parts], axis=-1)
        return among.reshape(batch, r * q, r * q), across


def _moved(chain: Chain, params: Array) -> Array:
    """The linear predictors (batch, P, equations, rows) of P sets of parameters (batch, P, k)."""
    batch, P, _ = params.shape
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


def has_plain_rows(fits: Fits) -> bool:
    """Whether each row has a likelihood of its own, in parameters that can be written out."""
    crossed = sum(factor.n_columns for factor in fits.sample.absorbed[1:])
    return fits.sample.sets is None and crossed <= _FEW_LEVELS


def _with_levels(sample: Sample) -> Sample:
    """Absorbed factors as further columns, the largest last."""
    if not sample.absorbed:
        return sample
    factors = (*sample.design.factors, *reversed(sample.absorbed))
    return replace(sample, design=Design(sample.design.numbers, factors))


def project(fits: Fits, extension: Extension) -> Projected:
    if extension.direction is None and not has_plain_rows(fits):
        return project_by_widening(fits, extension.columns)
    return scorer(fits).project(extension)


def widen(fits: Fits, columns: Array) -> tuple[Fits, Indices]:
    """The same fits with further columns whose slopes are 0, and the places of those slopes."""
    family, old = fits.family, fits.sample
    sample = replace(old, design=old.design.plus(columns))
    places = np.arange(family.n_params(*(design.n_columns for design in sample.designs)))
    added = places[: family.blocks[0].n_equations * sample.n_columns]
    added = added.reshape(-1, sample.n_columns)[:, old.n_columns :].ravel()
    params = np.zeros((len(fits.params), len(places)))
    params[:, np.delete(places, added)] = fits.params
    return Fits(family, sample, params, variance=fits.variance, at_maximum=False), added


def refit_with(fits: Fits, columns: Array) -> tuple[Fits, Indices]:
    """Refit with further columns. Returns the places of their slopes too."""
    wide, added = widen(fits, columns)
    return fits.refit(wide.sample, start=wide.params), added


def project_by_widening(fits: Fits, columns: Array) -> Projected:
    """The slow way, which needs only the family's summed derivatives."""
    wide, added = widen(fits, columns)
    information = evaluate(wide.family, wide.sample, wide.params).information
    old = np.delete(np.arange(wide.params.shape[1]), added)
    cross, scores = information[:, added[:, None], old], wide.scores.dense()
    imitation = cross @ fits.covariance
    covariance = information[:, added[:, None], added] - imitation @ cross.mT
    # A column that the sets or the absorbed effects span has no information left to compare with.
    raw = wide.family.row_scores(fits.sample, fits.linear_predictor, fits.ancillary)[:, :1]
    size = np.square(raw * columns).sum(axis=-1).max(axis=1, keepdims=True)
    scale = np.maximum(np.einsum("bii->bi", information)[:, added], 1e-3 * size)
    rows = scores[:, added] - imitation @ scores[:, old]
    return Projected(rows, imitation, whitening(covariance, scale))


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
