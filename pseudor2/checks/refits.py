"""Tests that fit the larger model, for those who report a likelihood ratio or a Wald z."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ..core.arrays import Array, Indices
from ..core.design import Design
from ..core.family import CategoricalFamily
from ..core.fits import Fits
from ..core.hypotheses import rao_scott, refer
from ..core.limits import uncertain_rows
from ..core.reasons import Need
from .form import demand_steady_predictions, demand_unbiased, link_advice
from .layout import Layout
from .registry import Advice, NotTestable, Statistic, register_test
from .scoring import Extension, project, refit_with
from .significance import score_test, z_test

_AMPLE = 10  # cases of the rarest outcome for each slope
AT_MAXIMUM: tuple[Need, ...] = ("design", "maximum")
NOT_FITTED = "the larger model has no finite maximum, or adds nothing to this one"


def likelihood_ratio(
    fits: Fits, larger: Fits, restrictions: Array, extension: Callable[[], Extension]
) -> Statistic:
    """Compare with a larger model. Under a design the p value is Rao and Scott's.

    With few cases their design effects come out far too small, so the p value is then no smaller
    than the score test's. An infinite estimate leaves them arbitrary, so it is then the larger of
    the score test's and of χ²'s.
    """
    gain = np.where(larger.usable, 2 * (larger.loglik - fits.loglik), np.nan)
    statistic, df, _, p = rao_scott(larger, restrictions, gain)
    thin = ~larger.finite
    if isinstance(fits.family, CategoricalFamily) and not fits.variance.trusts_model:
        thin |= fits.counts.min(axis=1) < _AMPLE * (fits.sample.n_columns + df)
    if thin.any():
        score = score_test(fits, extension, guarded=False)
        df = score.df  # an infinite estimate hides the others from the larger fit's covariance
        safe = refer(statistic, df).p
        if not fits.variance.trusts_model:
            safe = np.maximum(np.where(larger.finite, p, safe), score.p)
        p = np.where(thin, safe, p)
    return Statistic(statistic, df, p, reason=NOT_FITTED, extension=extension)


def added_columns_lr(fits: Fits, columns: Array) -> tuple[Statistic, Fits, Indices]:
    """Refit with further columns: the test, the larger fits, and the added slopes' places."""
    demand_unbiased(fits)
    extension, (larger, added) = Extension(None, columns), refit_with(fits, columns)
    # Only the mixes of the columns that the model does not hold already are tested.
    white = project(fits, extension).whitening
    restrictions = white.mT @ np.eye(larger.params.shape[1])[added]
    return likelihood_ratio(fits, larger, restrictions, lambda: extension), larger, added


def coefficient_test(fits: Fits, place: int) -> Statistic:
    estimate = np.where(fits.finite, fits.params[:, place], np.nan)
    se = np.sqrt(fits.sampling_covariance[:, place, place])
    return replace(z_test(fits, estimate / se, estimate=estimate, se=se), reason=NOT_FITTED)


def _demand_one_equation(fits: Fits) -> None:
    if fits.family.n_equations > 1:
        raise NotTestable("it needs a single linear predictor; use 'link' and 'curvature'")


def _pregibon(fits: Fits) -> tuple[Fits, Array, Extension]:
    """The fit to the centred linear predictor and its square, that centre, and the square."""
    _demand_one_equation(fits)
    demand_steady_predictions(fits)
    if fits.sample.absorbed or fits.sample.sets is not None:
        raise NotTestable("it cannot allow for absorbed effects or sets; use the default tests")
    eta = fits.linear_predictor
    centre = eta.mean(axis=-1, keepdims=True)
    powers = np.empty((len(eta), 3, eta.shape[-1]))
    powers[:, 0] = 1
    square = np.square(np.subtract(eta, centre, out=powers[:, 1:2]), out=powers[:, 2:])
    design = Design(powers if fits.family.has_intercept else powers[:, 1:])
    sample = replace(fits.sample, design=design, offset=None)
    if fits.separated:  # a certain row's predictor is wherever the solver stopped
        sample = replace(sample, weights=uncertain_rows(fits))
    start = None
    if fits.family.has_intercept and not (fits.family.n_ancillary or sample.parts):
        start = np.column_stack([centre[:, 0], np.ones(len(eta)), np.zeros(len(eta))])
    return fits.refit(sample, start=start), centre[:, 0, 0], Extension(None, square)


@register_test("link_test", label="the link", needs=AT_MAXIMUM, reference="Pregibon (1980)")
def link_test(fits: Fits, layout: Layout) -> Statistic:
    """Stata's linktest: the z of the squared linear predictor."""
    larger, centre, square = _pregibon(fits)
    last = larger.sample.n_columns - 1
    hat = larger.params[:, last - 1] - 2 * centre * larger.params[:, last]
    found = coefficient_test(larger, last).about("", link_advice(fits), hat=hat)
    return replace(found, extension=lambda: square)


@register_test("link_test_lr", label="the link", needs=AT_MAXIMUM, reference="Pregibon (1980)")
def link_test_lr(fits: Fits, layout: Layout) -> Statistic:
    larger, _, square = _pregibon(fits)
    last = larger.sample.n_columns - 1
    added = np.eye(larger.params.shape[1])[[last]]
    if fits.sample.offset is not None:  # the larger model also frees the offset's slope
        fits = fits.refit(replace(larger.sample, design=larger.sample.design.keep(range(last))))
    return likelihood_ratio(fits, larger, added, lambda: square).about("", link_advice(fits))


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
    columns = x * np.log(x / mean) - (x - mean)
    joint, larger, added = added_columns_lr(fits, columns)
    yield joint.about("", Advice("Some effects are curved", words="see the terms' own tests"))
    for j, (term, place) in enumerate(zip(positive, added, strict=True)):
        advice = Advice(f"The effect of {term.name} is curved", f"np.log({term.name})")
        extension = partial(Extension, None, columns[:, j : j + 1])
        yield replace(coefficient_test(larger, place), extension=extension).about(term.name, advice)
    for term in numbers:
        if term not in positive:
            yield Statistic(np.nan, term=term.name, reason="it has values of 0 or less")
