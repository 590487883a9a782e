"""The likelihood of a mixture of regressions, for a batch of parameter vectors.

Parameters are (batch, k): each theory's in turn, then those of the mixing model, a multinomial
logit over the units with the first theory as its base.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from ..core.arrays import Array, Indices, row_blocks, total, weigh
from ..core.chain import Derivatives
from ..core.fits import Fits
from ..core.information import dense
from ..core.runner import progress_bar
from ..core.sample import Sample
from ..families import Family, Multinomial


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The data of a mixture, with the rows of each unit side by side.

    Attributes
    ----------
    family, theories
        The family, and one sample a theory. Their weights repeat rows within a group.
    units
        One row a unit: the mixing design, and weights that repeat whole units. Its `y` is 0.
    edges : (units + 1,)
        The row at which each group begins, and the end; None if every row is a unit.
    advance
        Counts the evaluations of the derivatives; see `watched`.
    """

    family: Family
    theories: tuple[Sample, ...]
    units: Sample
    edges: Indices | None = None
    advance: Callable[[int], object] | None = None

    @contextmanager
    def watched(self, progress: bool | None) -> Iterator[Self]:
        """The same likelihood, with one progress bar that counts the steps of any climb on it."""
        if self.advance is not None:
            yield self
            return
        with progress_bar(progress) as advance:
            yield replace(self, advance=advance)

    @property
    def n_theories(self) -> int:
        return len(self.theories)

    @property
    def n_rows(self) -> int:
        return self.theories[0].n_rows

    @property
    def n_units(self) -> float:
        return float(self.units.size[0])

    @property
    def mixing(self) -> Multinomial:
        return Multinomial(self.n_theories)

    @cached_property
    def slices(self) -> list[slice]:
        """Where each theory's parameters lie, and last the mixing model's."""
        sizes = [self.family.n_params(sample.n_columns) for sample in self.theories]
        sizes.append(self.mixing.n_params(self.units.n_columns))
        return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]

    @property
    def n_params(self) -> int:
        return self.slices[-1].stop

    @cached_property
    def unit_sizes(self) -> Array:
        """The observations that each unit stands for: (units,)."""
        weights = self.theories[0].weights
        sizes = self.by_unit(np.ones((1, self.n_rows)) if weights is None else weights)
        return weigh(sizes, self.units.weights)[0]

    def by_unit(self, values: Array) -> Array:
        """Sum values (..., rows) within units."""
        return values if self.edges is None else np.add.reduceat(values, self.edges[:-1], axis=-1)

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """Give each row its unit's value."""
        return values if self.edges is None else np.repeat(values, np.diff(self.edges), axis=-1)

    def weighted(self, theory: int, membership: Array) -> Sample:
        """A theory's rows, each weighted by how far its unit (batch, units) belongs to it."""
        sample = self.theories[theory]
        weights = self.by_row(weigh(membership, self.units.weights))
        return replace(sample, weights=weigh(weights, sample.weights))

    def unit_scores(self, theory: int, params: Array) -> Array:
        """Each unit's gradient under one theory, in that theory's parameters: (batch, k, units)."""
        sample = self.theories[theory]
        return self.by_unit(weigh(Fits(self.family, sample, params).scores.dense(), sample.weights))

    def scores(self, params: Array) -> Array:
        """Each unit's unweighted gradient (k, units) at parameters (k,)."""
        posterior, odds = self.expectation(params[None])[1][0], params[None, self.slices[-1]]
        parts = [
            self.unit_scores(m, params[None, own])[0] * posterior[m]
            for m, own in enumerate(self.slices[:-1])
        ]
        surprises = posterior - Fits(self.mixing, self.units, odds).probabilities[0]
        return np.vstack([*parts, *(surprises[1:, None] * self.units.design.numbers)])

    def expectation(self, params: Array) -> tuple[Array, Array]:
        """The units' log-likelihoods (batch, units) and posteriors (batch, theories, units)."""
        with np.errstate(all="ignore"):
            parts = [block._expect(params) for block in self._blocks(len(params))]
        logliks, posteriors = zip(*parts, strict=True)
        return np.concatenate(logliks, axis=-1), np.concatenate(posteriors, axis=-1)

    def derivatives(self, params: Array, *, observed: bool = True) -> Derivatives:
        """The log-likelihood, its gradient, and the observed information.

        Without `observed`, the information is the one that EM uses: what the data would hold if
        each unit's theory were known.
        """
        batch, k = params.shape
        sums = Derivatives(np.zeros(batch), np.zeros((batch, k)), np.zeros((batch, k, k)))
        value, gradient, information = sums
        with np.errstate(all="ignore"):  # a wild trial step gives NaN, and is then halved
            for block in self._blocks(batch):
                loglik, posterior = block._expect(params)
                value += total(loglik, block.units.weights)
                for own, part in zip(self.slices, block._complete(params, posterior), strict=True):
                    gradient[:, own] += part.gradient
                    information[:, own, own] += dense(part.information)
                    value[~np.isfinite(part.value)] = -np.inf  # cut-points out of order
                if observed:
                    information -= block._missing_information(params, posterior)
        if self.advance is not None:
            self.advance(batch)
        return sums

    def mixing_derivatives(self, params: Array, posterior: Array) -> Derivatives:
        """The mixing model's derivatives, with the posteriors as fractional outcomes."""
        at_base = self.mixing.derivatives(self.units, params)
        moved = self.units.design.project(weigh(posterior[:, 1:], self.units.weights))
        moved = moved.reshape(params.shape)
        value = at_base.value + np.vecdot(moved, params)
        return Derivatives(value, at_base.gradient + moved, at_base.information)

    def subsample(self, n_rows: int, rng: np.random.Generator) -> Self:
        """About `n_rows` random rows: whole units, thinned where they are few and large."""
        n_units = self.units.n_rows
        count = min(n_units, max(n_units * n_rows // self.n_rows, 500))
        units = np.sort(rng.choice(n_units, count, replace=False))
        rows, edges = units, None
        if self.edges is not None:
            sizes = np.diff(self.edges)[units]
            kept = np.minimum(np.ceil(sizes * n_rows / sizes.sum()).astype(np.intp), sizes)
            edges = np.append(0, kept.cumsum())
            unit = np.repeat(np.arange(count), kept)
            place = (
                np.arange(edges[-1]) - edges[unit] + rng.random(len(unit)) * (sizes > kept)[unit]
            )
            rows = self.edges[units][unit] + (place * (sizes / kept)[unit]).astype(np.intp)
        theories = tuple(sample.rows(rows) for sample in self.theories)
        return replace(self, theories=theories, units=self.units.rows(units), edges=edges)

    def keep(self, theories: Sequence[int], params: Array) -> tuple[Self, Array]:
        """The mixture of some of the theories, and `params` cut down to it."""
        odds = self.mixing.split(params[:, self.slices[-1]])[0]
        odds = np.concatenate([np.zeros_like(odds[:, :1]), odds], axis=1)[:, theories]
        parts = [params[:, self.slices[m]] for m in theories]
        parts.append((odds[:, 1:] - odds[:, :1]).reshape(len(params), -1))
        return replace(self, theories=tuple(self.theories[m] for m in theories)), np.hstack(parts)

    def _blocks(self, batch: int) -> Iterator[Self]:
        """Walk whole units in blocks that fit the cache."""
        cuts = np.array([rows.start for rows in row_blocks(self.n_rows, 8 * batch)] + [self.n_rows])
        if self.edges is not None:
            cuts = np.unique(np.searchsorted(self.edges, cuts))
        for first, last in pairwise(cuts):
            edges = None if self.edges is None else self.edges[first : last + 1]
            rows = slice(first, last) if edges is None else slice(edges[0], edges[-1])
            yield type(self)(
                self.family,
                tuple(sample.rows(rows) for sample in self.theories),
                self.units.rows(slice(first, last)),
                None if edges is None else edges - edges[0],
            )

    def _expect(self, params: Array) -> tuple[Array, Array]:
        family, odds = self.family, params[:, self.slices[-1]]
        log_odds = self.mixing.predictors(self.units, odds)
        joint = np.empty((len(params), self.n_theories, self.units.n_rows))
        for m, sample in enumerate(self.theories):
            own = params[:, self.slices[m]]
            rows = family.loglik(sample, family.predictors(sample, own), family.split(own)[1])
            joint[:, m] = self.by_unit(weigh(rows, sample.weights))
        top = log_odds.max(axis=1, initial=0)  # huge log-odds would round the rows' part away
        joint[:, 0] -= top
        joint[:, 1:] += log_odds - top[:, None]
        peak = joint.max(axis=1)
        joint -= peak[:, None]
        np.exp(np.maximum(joint, -500, out=joint), out=joint)  # subnormal numbers are slow
        whole = joint.sum(axis=1)
        joint /= whole[:, None]
        likeliest = top + self.mixing.loglik(self.units, log_odds, odds[:, :0])
        return np.log(whole) + peak + likeliest, joint

    def _complete(self, params: Array, posterior: Array) -> Iterator[Derivatives]:
        for m, own in enumerate(self.slices[:-1]):
            yield self.family.derivatives(self.weighted(m, posterior[:, m]), params[:, own])
        yield self.mixing_derivatives(params[:, self.slices[-1]], posterior)

    def _missing_information(self, params: Array, posterior: Array) -> Array:
        """The posterior covariance of the units' scores, summed (Louis 1982)."""
        (batch, k), W, weights = params.shape, self.units.design.numbers, self.units.weights
        missing, mean = np.zeros((batch, k, k)), np.empty((batch, k, self.units.n_rows))
        equations = np.arange(self.slices[-1].start, k).reshape(self.n_theories - 1, -1)
        for m, own in enumerate(self.slices[:-1]):
            scores, places = self.unit_scores(m, params[:, own]), np.arange(k)[own]
            if m:  # the part of the mixing score that all theories share has no variance
                scores = np.concatenate([scores, np.broadcast_to(W, (batch, *W.shape[1:]))], axis=1)
                places = np.append(places, equations[m - 1])
            mean[:, places] = expected = scores * posterior[:, m, None]
            missing[:, places[:, None], places] = weigh(expected, weights) @ scores.mT
        return missing - weigh(mean, weights) @ mean.mT
