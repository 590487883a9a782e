"""Likelihood-ratio tests of a model against itself under restrictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..core import hypotheses
from ..core.arrays import Array
from ..core.basis import Basis
from ..core.family import Family
from ..core.fits import Fits
from ..core.information import times
from ..core.limits import find_limit
from ..core.model import Model
from ..core.sample import Sample
from ..core.solver import solve
from ..core.thin_cells import THIN, score_p, too_thin
from ..core.variance import Reported
from . import rubin
from .likelihood_ratio import nested_test
from .linear_hypotheses import DETERMINED, Parameters, Tested, on_working, places_of
from .wald import adjusted_for, as_tested

_TOL = 1e-6  # the last, unchecked step then leaves an error of about 1e-9 in the likelihood
_ROUGH_TOL = 2e-3  # leaves about 1e-7, where the χ² is decisive and the sample large
_DECISIVE, _LARGE = 40, 10_000
_FAILED = "the fit without it did not converge"


class Restricted(NamedTuple):
    """A maximum under restrictions. `estimates` has a place for each parameter of the model."""

    fits: Fits
    basis: Basis
    estimates: Array
    loglik: float


@dataclass(frozen=True, eq=False)
class Submodels:
    """The fits of one model without some of its parameters."""

    model: Model

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters(self.model)

    def combining(self, a: int, b: int) -> Restricted:
        """The multinomial maximum where two categories have equal slopes.

        It is that of the merged categories, whose probability the two then split by their counts.
        """
        model, family = self.model, self.model.family
        counts = model.fits.counts[0]
        merged = np.arange(len(counts))
        merged[max(a, b) :] -= 1
        merged[max(a, b)] = min(a, b)
        fewer = replace(family, n_categories=len(counts) - 1, base=0)  # type: ignore[type-var]
        y = merged.astype(model.sample.y.dtype)[model.sample.y]
        fits, basis = self._maximum(fewer, replace(model.sample, y=y))
        logits = np.pad(fewer.split(basis.restore(fits.params))[0][0], [(1, 0), (0, 0)])[merged]
        shares = np.log(counts / np.bincount(merged, counts)[merged])
        logits[:, model.source.constant] += shares
        base = model.categories.index(model.base)
        estimates = np.delete(logits - logits[base], base, axis=0).ravel()
        return Restricted(fits, basis, estimates, _loglik(fits) + float(counts @ shares))

    def without(self, gone: list[int]) -> Restricted:
        """The maximum with whole columns left out of their blocks."""
        model, basis = self.model, self.model.basis
        assert basis is not None
        assert model.estimates is not None
        if not gone:
            return Restricted(model.fits, basis, model.estimates, model.loglik)
        kept = np.ones(len(model.labels), dtype=bool)
        kept[gone] = False
        blocks: Any = model.family.chain(model.sample).coefficients(kept[None])
        each = zip(model.sample.designs, blocks, strict=True)
        sample = model.sample.with_designs([d.keep(np.flatnonzero(at[0, 0])) for d, at in each])
        start, loss = self._near(gone)
        tol = _ROUGH_TOL if loss > _DECISIVE and model.nobs > _LARGE else _TOL
        fits, basis = self._maximum(model.family, sample, start, tol)
        estimates = np.zeros(len(kept))
        estimates[kept] = basis.restore(fits.params)[0]
        return Restricted(fits, basis, estimates, _loglik(fits))

    def _near(self, gone: list[int]) -> tuple[Array | None, float]:
        """The other parameters' maximum under the fit's quadratic approximation, and its χ²."""
        model, basis = self.model, self.model.basis
        irregular = model.infinite is not None or model.sample.absorbed or len(gone) > 200
        if basis is None or irregular or basis.aliased.any():
            return None, 0.0
        tested = on_working(model, self.parameters.zero(gone))
        reach = np.array([times(model.fits.inverse, row[None])[0] for row in tested])
        gap = tested @ model.fits.params[0]
        pull = np.linalg.lstsq(reach @ tested.T, gap)[0]
        return np.delete(basis.restore(model.fits.params - pull @ reach)[0], gone), gap @ pull

    def _maximum(
        self, family: Family, sample: Sample, start: Array | None = None, tol: float = _TOL
    ) -> tuple[Fits, Basis]:
        sample, variance = replace(sample, effects=None), self.model.variance
        basis = Basis.of(family, sample)
        sample = basis.working(sample)
        if not basis.n_params and not sample.absorbed:
            return Fits(family, sample, np.zeros((1, 0)), variance=variance), basis
        if start is not None:
            start = basis.reduce(start[None])
            solution = solve(family, sample, start, tol=tol, max_iter=12, lengths=basis.lengths)
        if start is None or not solution.ok[0]:
            solution = solve(family, sample, lengths=basis.lengths)
        return Fits.solved(family, sample, solution, variance=variance), basis


def why_no_ratio(model: Model) -> str:
    """Why a model has no likelihood-ratio tests of its terms; empty if it has."""
    if "mixture" in model.kinds:
        return "a mixture's refits can end on other maxima"
    for need in ("maximum", "likelihood", "parameters"):
        if need in model.lacks:
            return model.lacks[need].text
    multilevel = "multilevel" in model.kinds
    if model.copies and (multilevel or not model.variance.trusts_model):
        return "pooled likelihood ratios hold only for independent, unweighted rows"
    if model.copies and model.sample.absorbed:
        return "a pooled likelihood ratio needs pooled values of the absorbed effects too"
    if getattr(model, "averages_badly", False):
        return (
            "the pooled estimates fit the imputations far worse than their errors imply, as when "
            "a coefficient rests on very few rows, and D3 would miss real effects"
        )
    return model.lacks["design"].text if "design" in model.lacks and not multilevel else ""


def terms_ratio(
    copies: Sequence[Submodels], terms: Sequence[str], given: Sequence[str] = ()
) -> Tested:
    """Test some terms in the model without those `given`. Several copies give D3."""
    model = copies[0].model
    places, gone = places_of(model, terms), places_of(model, given)
    first, matrix = copies[0].parameters.beyond(places, gone)
    if not len(matrix):
        return Tested(df=0, note=DETERMINED)
    if "multilevel" in model.kinds:  # which only its own estimator can refit
        larger = model.refit(drop=given) if given else model
        test = nested_test(model.refit(drop=[*terms, *given]), larger, len(matrix))
        return Tested(test.chi2, len(matrix), np.inf, test.p, note=test.note)
    pairs = [(own.without(gone), own.without([*places, *gone])) for own in copies]
    if len(copies) > 1 or not given:
        return ratio_test(copies, pairs, matrix)
    large, small = pairs[0]
    if isinstance(model.variance, Reported):  # it knows the covariance of no other fit
        return ratio_test(copies, pairs, adjusted_for(model, matrix, first))
    kept = np.delete(np.arange(len(model.labels)), gone)
    fits = large.fits
    if model.fits.separated and fits.usable[0] and not fits.finite[0]:
        fits = find_limit(fits, large.basis).pin(fits)
    inner = Model.of(model.problem.without(given), fits, {}, basis=large.basis)
    matrix = Parameters(inner).zero(np.searchsorted(kept, places))
    small = small._replace(estimates=small.estimates[kept])
    return ratio_test([Submodels(inner)], [(large, small)], matrix)


def ratio_test(
    copies: Sequence[Submodels], pairs: Sequence[tuple[Restricted, Restricted]], matrix: Array
) -> Tested:
    """Test the restrictions that lead from each copy's larger maximum to its smaller."""
    chi2 = [2 * (large.loglik - small.loglik) for large, small in pairs]
    if np.isnan(chi2).any() or min(chi2) < -1e-4:
        return Tested(df=len(matrix), note=_FAILED)
    if len(copies) == 1:
        return _refer(copies[0], pairs[0][1], max(chi2[0], 0), matrix)
    models = [own.model for own in copies]
    large, small = (
        at_pooled(models, [fit.estimates for fit in fits]) for fits in zip(*pairs, strict=True)
    )
    return Tested(*rubin.d3(chi2, 2 * (large - small), len(matrix)))


def at_pooled(copies: Sequence[Model], estimates: Sequence[Any]) -> Array:
    """Each copy's log-likelihood at the mean of some estimates."""
    mean = np.mean(estimates, axis=0)[None]
    return np.array([Fits(copy.family, copy.sample, mean).loglik[0] for copy in copies])


def _loglik(fits: Fits) -> float:
    return float(fits.loglik[0]) if fits.usable[0] else np.nan


def _refer(own: Submodels, small: Restricted, chi2: float, matrix: Array) -> Tested:
    """Find the p-value of a single fit's ratio."""
    model, fits, q = own.model, own.model.fits, len(matrix)
    if not model.variance.trusts_model:
        reported = None if model.reported is None else model.working_vcov
        return as_tested(hypotheses.rao_scott(fits, on_working(model, matrix), chi2, reported))
    if model.family.least_squares:  # the ratio is a function of the exact F
        denominator = hypotheses.denominator_df(fits)
        f = np.expm1(chi2 / model.nobs) * denominator / q
        return Tested(chi2, q, denominator, float(special.fdtrc(q, denominator, f)))
    if model.basis is None or not too_thin(fits, q)[0]:
        return as_tested(hypotheses.refer(chi2, q))
    if fits.sample.absorbed:  # the effects differ between the two maxima too
        return Tested(chi2, q, np.inf, float(score_p(fits, small.fits, q)[0]), note=THIN)
    point = model.basis.reduce(own.parameters.without_omitted(small.estimates)[None])
    restricted = Fits(fits.family, fits.sample, point, at_maximum=False)
    score = hypotheses.score(restricted, on_working(model, matrix))
    return Tested(chi2, q, np.inf, float(score.p[0]), note=THIN)
