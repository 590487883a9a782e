"""The uncertainty of absorbed effects, which follow the slopes and have noise of their own."""

from functools import cached_property

import numpy as np

from ..core.absorption import Crossed, profile
from ..core.arrays import Array, Indices
from ..core.chain import Scores
from ..core.design import Design, Factor
from ..core.model import Model
from .coding import ABSORBED, Piece
from .probes import own_ties


class Absorbed:
    """The levels of a fit's absorbed factors. Parameters here are the working ones."""

    def __init__(self, model: Model) -> None:
        fits, family, sample = model.fits, model.family, model.fits.sample
        self.model, self.crossed = model, Crossed(sample.absorbed)
        self.following = profile(family, sample, fits.params)[1][0]  # (parameters, levels)
        assert model.basis is not None
        if family.has_intercept:  # the user's effects also make up for the columns' centring
            self.following[:, : sample.absorbed[0].n_columns] -= model.basis.centring[:, None]
        rows = family.weighted(sample, fits.linear_predictor, fits.ancillary)
        self.curvature = rows.second.among[:, 0].copy()
        assert model.sample.effects is not None
        # The effects make up for any column that they determine. Then come their estimates.
        offsets = -family.chain(model.sample).times(own_ties(model)[0])[:, 0]
        columns = Design(np.vstack([offsets, model.sample.effects])[None])
        self.estimated = Piece(columns, [ABSORBED], extras=np.eye(columns.n_columns)[-1])

    def by_level(self) -> list[Piece]:
        """The estimated effects, and a column for a change in each level's."""
        design = self.crossed.design
        return [self.estimated, Piece(design, extras=np.zeros(design.n_columns))]

    def by_parameter(self) -> list[Piece]:
        """The estimated effects, how they follow each parameter, and two shifts of them all.

        The first shift serves rows that keep their levels. The second, whose column is 0, takes
        its place when the factors are held at their shares.
        """
        slopes = Design(self.crossed.design.times(self.following[None]))
        shifts = Design(np.outer([1.0, 0.0], np.ones(slopes.n_rows))[None])
        following = Piece(slopes, [ABSORBED], extras=np.zeros(slopes.n_columns))
        return [self.estimated, following, Piece(shifts, extras=np.zeros(2))]

    def shifts(self, rows: Indices, paces: Array | None) -> list[tuple[Array, float]]:
        """The noise in some rows' mean effect: weighted as it moves their outcome, and plain.

        `paces` say how fast each row's outcome moves. By default the curvature stands for that.
        """
        plain = self.model.sample.row_weights[None]
        moving = self.curvature if paces is None else plain * paces
        return [self._shift(rows, moving), self._shift(rows, plain)]

    def _shift(self, rows: Indices, by: Array) -> tuple[Array, float]:
        """The own noise in a weighted mean of the effects.

        Robust errors correlate it with the parameters, so it comes as its regression on them:
        the coefficients, and the SD that is left.
        """
        weights = np.zeros(self.curvature.shape)
        weights[:, rows] = by[:, rows] / by[:, rows].sum()
        by_level = self.crossed.design.project(weights[None])[0]
        k, levels = self.following.shape
        joint = self.covariance(
            np.vstack([np.eye(k), -by_level @ self.following.T]),
            np.vstack([np.zeros((k, levels)), by_level]),
        )
        sd = np.sqrt(np.maximum(np.diag(joint)[:k], 1e-300))
        slopes = np.linalg.lstsq(joint[:k, :k] / sd / sd[:, None], joint[:k, k] / sd, 1e-10)[0] / sd
        return slopes, float(np.sqrt(max(joint[k, k] - slopes @ joint[:k, k], 0)))

    def covariance(self, by_parameter: Array, by_level: Array) -> Array:
        """That of quantities with gradients (some, parameters) and (some, levels)."""
        model, fits = self.model, self.model.fits
        total = by_parameter + by_level @ self.following.T
        reach = self.crossed.solve(self.curvature, by_level[None])
        own = by_level @ reach[0].T
        if model.variance.trusts_model:
            covariance = total @ fits.covariance[0] @ total.T + own
        else:
            covariance, by_row = np.zeros(own.shape), self.crossed.design.times(reach)
            for values, gradients in self._scores:
                influence = total @ fits.covariance @ gradients + values[:, :1] * by_row
                covariance += fits.variance.of_total(Scores(influence), fits.sample)[0]
            if self._inside_clusters():
                covariance += own
            if "replicated" in model.variance.kinds:  # the refits show more than a linearisation
                covariance += total @ (fits.sampling_covariance - fits.sandwich)[0] @ total.T
        return covariance * (model.working_vcov.trace() / fits.sampling_covariance[0].trace())

    @cached_property
    def _scores(self) -> list[tuple[Array, Array]]:
        fits = self.model.fits
        return [(own, fits.gradients(own).dense()) for own in fits.variance.score_parts(fits)]

    def _inside_clusters(self) -> bool:
        """Whether a factor's levels lie within clusters, whose totals then hide their noise."""
        units = self.model.variance.units(self.model.sample)
        return units is not None and any(_inside(f, units) for f in self.model.sample.absorbed)


def _inside(factor: Factor, units: Indices) -> bool:
    unit_of = np.empty(factor.n_columns + 1, dtype=np.intp)
    unit_of[factor.codes] = units
    return bool((unit_of[factor.codes] == units).all())
