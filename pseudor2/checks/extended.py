"""Likelihood ratios against the families that free the slopes or the error's scale."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.basis import Basis
from ..core.design import Design
from ..core.fits import Fits
from ..core.source import Term
from ..families import GeneralizedOrdinal, HeteroskedasticBinary, HeteroskedasticOrdinal
from .form import scale_advice, scale_direction
from .layout import Layout
from .ordinal import own_slopes, parallel_advice, with_omnibus
from .refits import AT_MAXIMUM, likelihood_ratio
from .registry import NotTestable, Statistic, register_test
from .scoring import Extension
from .significance import score_test

_LATENT = ["binary", "ordinal"]
_STRONG = 50  # the model's own χ² for each parameter of the scale


@register_test(
    "parallel_lr",
    label="parallel lines",
    families=["ordinal"],
    needs=AT_MAXIMUM,
    reference="Peterson and Harrell (1990)",
)
def parallel_lr(fits: Fits, layout: Layout) -> Iterator[Statistic]:
    """Give all terms, and then each alone, a slope of its own at every cut-point."""
    for name, terms in with_omnibus(layout):
        extension = partial(own_slopes, fits, layout, terms)
        extension()  # refuses what cannot be tested
        larger, restrictions = _with_own_slopes(fits, layout, terms)
        found = likelihood_ratio(fits, larger, restrictions, extension)
        yield found.about(name, parallel_advice(terms))


def _plain_family(fits: Fits) -> Any:
    if fits.sample.absorbed:
        raise NotTestable("it cannot allow for absorbed effects; use the default tests")
    return fits.family


def _with_own_slopes(fits: Fits, layout: Layout, terms: list[Term]) -> tuple[Fits, Array]:
    """The partial proportional-odds fit, and the restrictions that make its lines parallel."""
    plain = _plain_family(fits)
    family, n_cuts = GeneralizedOrdinal(plain.link, plain.n_categories), plain.n_ancillary
    params = fits.params if layout.basis is None else layout.basis.restore(fits.params)
    slopes, cuts = plain.split(params)
    free = [j for term in terms for j in term.columns]
    common = np.delete(np.arange(layout.design.n_columns), free)
    sample = fits.sample.with_designs([layout.design.keep(common), layout.design.keep(free)])
    start = np.hstack([slopes[:, 0, common], *[slopes[:, 0, free]] * n_cuts, cuts])
    if layout.basis is not None and not layout.basis.unchanged:
        basis = Basis.of(family, sample)
        sample, start = basis.working(sample), basis.reduce(start)
    larger = Fits.fit(family, sample, start, tol=1e-7, variance=fits.variance)
    each = np.eye(start.shape[1])[sample.n_columns : -n_cuts].reshape(n_cuts, -1, start.shape[1])
    return larger, np.concatenate(each[1:] - each[0])


def _scale_extension(fits: Fits, layout: Layout, terms: list[Term]) -> Extension:
    return Extension(scale_direction(fits), layout.centred(*terms))


def _scale_lr(fits: Fits, layout: Layout, terms: list[Term]) -> Statistic:
    plain = _plain_family(fits)
    family: Any = HeteroskedasticBinary(plain.link)
    if plain.ordered:
        family = HeteroskedasticOrdinal(plain.link, plain.n_categories)
    columns, p = _scale_extension(fits, layout, terms).columns, fits.sample.n_columns
    start = np.insert(fits.params, [p] * columns.shape[1], 0.0, axis=1)
    sample = replace(fits.sample, parts=(Design(columns),))
    larger = Fits.fit(family, sample, start, tol=1e-7, variance=fits.variance)
    added = np.eye(start.shape[1])[p : p + columns.shape[1]]
    extension = partial(_scale_extension, fits, layout, terms)
    found = likelihood_ratio(fits, larger, added, extension)
    # The scale shows only through the slopes. If they are weak, the ratio runs far above its χ².
    if (weak := fits.lr < _STRONG * found.df).any():
        least = score_test(fits, extension, guarded=False).p
        found = replace(found, p=np.where(weak, np.maximum(found.p, least), found.p))
    return found.about("", scale_advice(fits, terms))


@register_test(
    "scale_lr",
    label="unequal variance",
    families=_LATENT,
    needs=AT_MAXIMUM,
    reference="McCullagh (1980)",
)
def scale_lr(fits: Fits, layout: Layout) -> Iterator[Statistic]:
    """Each term alone in the log of the error's scale."""
    for name, terms in with_omnibus(layout)[1:]:
        yield _scale_lr(fits, layout, terms).about(name)


@register_test(
    "heteroskedasticity",
    label="unequal variance",
    families=_LATENT,
    needs=AT_MAXIMUM,
    reference="Harvey (1976)",
)
def heteroskedasticity(fits: Fits, layout: Layout) -> Statistic:
    """All the chosen terms together in the log of the error's scale."""
    return _scale_lr(fits, layout, with_omnibus(layout)[0][1])


@register_test(
    "heteroskedasticity_score",
    label="unequal variance",
    families=_LATENT,
    reference="Davidson and MacKinnon (1984)",
)
def heteroskedasticity_score(fits: Fits, layout: Layout) -> Statistic:
    terms = with_omnibus(layout)[0][1]
    found = score_test(fits, partial(_scale_extension, fits, layout, terms), guarded=False)
    return found.about("", scale_advice(fits, terms))
