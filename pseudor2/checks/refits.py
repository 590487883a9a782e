"""Tests that fit the larger model, for those who report a likelihood ratio or a Wald z."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from ..core.arrays import Array, Indices
from ..core.design import Design
from ..core.fits import Fits
from .form import added_columns, demand_steady_predictions, link_advice
from .layout import Layout
from .registry import Advice, NotTestable, Statistic, register_test
from .scoring import chi_squared, whitening

AT_MAXIMUM = ("design", "maximum")
NOT_FITTED = "the larger model has no finite maximum, or adds nothing to this one"


def with_columns(fits: Fits, columns: Array) -> tuple[Fits, Indices]:
    """Refit with further columns (batch or 1, q, rows). Returns the added parameters' places."""
    family, old = fits.family, fits.sample
    sample = replace(old, design=old.design.plus(columns))
    places = np.arange(family.n_params(*(design.n_columns for design in sample.designs)))
    added = family.chain(sample).coefficients(places[None])[0][0, :, old.n_columns :].ravel()  # type: ignore[arg-type]
    start = np.zeros((len(fits.params), len(places)))
    start[:, np.delete(places, added)] = fits.params
    return fits.refit(sample, start=start), added


def likelihood_ratio(fits: Fits, larger: Fits, added: Indices, score: Statistic) -> Statistic:
    """Compare with a larger model, whose `score` test gives the degrees of freedom.

    Clusters and sampling weights leave the ratio without a χ² distribution. It is then divided
    by the added parameters' mean design effect (Rao and Scott 1984).
    """
    statistic = np.where(larger.usable, np.maximum(2 * (larger.loglik - fits.loglik), 0), np.nan)
    if not fits.variance.trusts_model:
        own = np.ix_(np.arange(larger.batch), added, added)
        naive = larger.covariance[own]
        white = whitening(naive, np.einsum("bii->bi", naive))
        statistic *= score.df / np.einsum(
            "bij,bij->b", larger.sampling_covariance[own] @ white, white
        )
    found = chi_squared(fits, statistic, score.df)
    return replace(found, reason=NOT_FITTED, extension=score.extension)


def added_columns_lr(fits: Fits, columns: Array) -> tuple[Statistic, Fits, Indices]:
    larger, added = with_columns(fits, columns)
    score = added_columns(fits, lambda: columns, guarded=False)
    return likelihood_ratio(fits, larger, added, score), larger, added


def z_test(fits: Fits, z: Array, **details: Array) -> Statistic:
    """Refer z to the normal distribution, or to t under clusters or a survey."""
    room = fits.variance.df
    p = 2 * (special.ndtr(-abs(z)) if np.isinf(room) else special.stdtr(room, -abs(z)))
    return Statistic(z, np.nan, p, details=details)


def coefficient_test(fits: Fits, place: int) -> Statistic:
    estimate = np.where(fits.finite, fits.params[:, place], np.nan)
    se = np.sqrt(fits.sampling_covariance[:, place, place])
    return replace(z_test(fits, estimate / se, estimate=estimate, se=se), reason=NOT_FITTED)


def _demand_one_equation(fits: Fits) -> None:
    if fits.family.n_equations > 1:
        raise NotTestable("it needs a single linear predictor; use 'link' and 'curvature'")


def _pregibon(fits: Fits) -> tuple[Fits, Array, Statistic]:
    """The fit to the centred linear predictor and its square, that centre, and the score test."""
    _demand_one_equation(fits)
    demand_steady_predictions(fits)
    eta = fits.linear_predictor
    centre = eta.mean(axis=-1, keepdims=True)
    square = (eta - centre) ** 2
    score = added_columns(fits, lambda: square, guarded=False)
    columns = [np.ones_like(eta)] * fits.family.has_intercept + [eta - centre, square]
    sample = replace(fits.sample, design=Design(np.concatenate(columns, axis=1)), offset=None)
    return fits.refit(sample), centre[:, 0, 0], score


@register_test("link_test", label="the link", needs=AT_MAXIMUM, reference="Pregibon (1980)")
def link_test(fits: Fits, layout: Layout) -> Statistic:
    """Stata's linktest: the z of the squared linear predictor."""
    larger, centre, score = _pregibon(fits)
    last = larger.sample.n_columns - 1
    hat = larger.params[:, last - 1] - 2 * centre * larger.params[:, last]
    found = coefficient_test(larger, last).about("", link_advice(fits), hat=hat)
    return replace(found, extension=score.extension)


@register_test("link_test_lr", label="the link", needs=AT_MAXIMUM, reference="Pregibon (1980)")
def link_test_lr(fits: Fits, layout: Layout) -> Statistic:
    larger, _, score = _pregibon(fits)
    added = np.array([larger.sample.n_columns - 1])
    return likelihood_ratio(fits, larger, added, score).about("", link_advice(fits))


@register_test("box_tidwell", label="curves", needs=AT_MAXIMUM, reference="Box and Tidwell (1962)")
def box_tidwell(fits: Fits, layout: Layout) -> Iterator[Statistic]:
    """Add x ln x for all positive numbers at once: a joint likelihood ratio, and a z for each."""
    _demand_one_equation(fits)
    alone = [terms[0] for terms in layout.predictors.values() if len(terms) == 1]
    numbers = [t for t in alone if len(t.columns) == 1 and not layout.is_categorical(t)]
    positive = [term for term in numbers if layout.values(term).min() > 0]
    if not positive:
        raise NotTestable("it needs a numeric predictor that is above 0; use 'curvature'")
    x = layout.values(*positive)
    mean = x.mean(axis=-1, keepdims=True)
    joint, larger, added = added_columns_lr(fits, x * np.log(x / mean) - (x - mean))
    yield joint.about("", Advice("Some effects are curved", words="see the terms' own tests"))
    for term, place in zip(positive, added, strict=True):
        advice = Advice(f"The effect of {term.name} is curved", f"np.log({term.name})")
        yield coefficient_test(larger, place).about(term.name, advice)
    for term in numbers:
        if term not in positive:
            yield Statistic(np.nan, term=term.name, reason="it has values of 0 or less")
