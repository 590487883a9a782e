"""The form of any model: curves, interactions, the link and the error's variance."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from ..core.arrays import Array
from ..core.family import CategoricalFamily
from ..core.fits import Fits
from ..core.source import Term
from ..errors import OptionError
from .layout import MOST_COLUMNS, Layout
from .registry import Advice, NotTestable, Statistic, register_test
from .scoring import Direction, Extension, scorer
from .significance import score_test

MOST_PAIRED = 25
"""Among more predictors than this, interactions are tested only for the terms that are named."""


def added_columns(fits: Fits, build: Callable[[], Array], *, guarded: bool = True) -> Statistic:
    """The score test of columns added to the formula. `build` makes them when they are needed."""
    demand_unbiased(fits)
    return score_test(fits, lambda: Extension(None, build()), guarded=guarded)


def demand_unbiased(fits: Fits) -> None:
    """A parameter for every few rows biases a categorical model's slopes, and so its scores."""
    if isinstance(fits.family, CategoricalFamily):
        demand_steady_predictions(fits, limit=4)


def demand_steady_predictions(fits: Fits, limit: float = 2) -> None:
    """Tests that are built on the predictions are biased if each row sways its own too much."""
    if fits.n_params / fits.family.blocks[0].n_equations > limit * np.sqrt(fits.nobs.min()):
        raise NotTestable("the model has too many parameters for its rows, which biases this test")


@register_test("curvature", label="curves", default=True, share=4)
def curvature(fits: Fits, layout: Layout) -> Iterator[Statistic]:
    """The next power of each number: its square, or its cube if it has two terms already."""
    for terms in layout.predictors.values():
        first, power = terms[0], len(terms) + 1
        if all(len(term.columns) == 1 for term in terms) and not layout.is_categorical(first):
            code = first.name[1:] if first.name.startswith("I(") else first.name
            advice = Advice(f"The effect of {first.name} is curved", f"I({code} ** {power})")
            build = partial(_power, layout, first, power)
            yield added_columns(fits, build).about(first.name, advice)


@register_test("interaction", label="interactions", default=True, share=4)
def interaction(fits: Fits, layout: Layout) -> Iterator[Statistic]:
    """Each product of two predictors that no term holds yet."""
    if len(layout.predictors) > MOST_PAIRED:
        raise NotTestable(
            f"there are more than {MOST_PAIRED} predictors to pair; name the main ones in terms="
        )
    held = [layout.variables(term) for term in layout.terms]
    centred = {terms[0].name: layout.centred(terms[0]) for terms in layout.predictors.values()}
    for (left, [a, *_]), (right, [b, *_]) in combinations(layout.predictors.items(), 2):
        name = f"{a.name}:{b.name}"
        if any(left | right <= variables for variables in held):
            continue
        if len(a.columns) * len(b.columns) > MOST_COLUMNS:
            yield Statistic(np.nan, term=name, reason=f"it has more than {MOST_COLUMNS} columns")
            continue
        advice = Advice(f"The effect of {a.name} depends on {b.name}", name)
        build = partial(_pairs, centred[a.name], centred[b.name])
        yield added_columns(fits, build).about(name, advice)


@register_test("link", label="the link", default=True, reference="Pregibon (1980)")
def link(fits: Fits, layout: Layout) -> Statistic:
    """The square and the cube of the linear predictor, which skew the link and bend its tails."""
    own, family = scorer(fits), fits.family
    demand_steady_predictions(fits)
    eta, first = fits.linear_predictor, slice(family.blocks[0].n_equations)
    moves = np.zeros((len(eta), 2, *own.scores.shape[1:]))
    if not isinstance(family, CategoricalFamily):
        x = eta[:, first] - fits.mean(eta[:, first])[..., None]
        moves[:, :, first] = _powers(x)
    elif family.has_base:  # in log-probabilities, so that the base does not matter
        moves[:, :, first] = against_base(family, _powers(log_probabilities(fits)))
    elif family.ordered:
        margins = fits.ancillary[:, :, None] - eta[:, :1]
        for block, at in zip(family.blocks, own.chain.equations, strict=True):
            if block.refines_location:  # slopes that differ between the cut-points
                margins -= eta[:, at]
        moves[:, :, own.m :] = _powers(margins)
    else:
        moves[:, :, first] = _powers(eta[:, first])
    ones = np.ones((1, 1, fits.sample.n_rows))
    return score_test(fits, lambda: Extension(own.along(moves), ones)).about("", link_advice(fits))


def link_advice(fits: Fits) -> Advice:
    family, words = fits.family, "add curves or interactions, or try another family"
    if isinstance(family, CategoricalFamily) and _takes_other_links(family):
        others = [
            name for name in ("cloglog", "loglog", "cauchit", "logit") if name != family.link_name
        ]
        words = f"refit with link={others[0]!r}, {others[1]!r} or {others[2]!r}, and use pr.compare"
    return Advice(f"The {family.link_name} link has the wrong shape", words=words)


@register_test(
    "unequal_variance",
    label="unequal variance",
    default=True,
    reference="Davidson and MacKinnon (1984)",
)
def unequal_variance(fits: Fits, layout: Layout) -> Iterator[Statistic]:
    """Each predictor in the log of the error's scale."""
    if not (isinstance(fits.family, CategoricalFamily) or fits.family.n_ancillary):
        yield Statistic(np.nan, reason="this family's mean fixes its variance")
        return
    mended = _robust_errors_suffice(fits) and not fits.variance.trusts_model
    direction = scale_direction(fits)
    for term, *_ in layout.predictors.values():
        found = score_test(fits, partial(_times, direction, layout, term))
        yield replace(found, term=term.name, advice=scale_advice(fits, [term]), matters=not mended)


def scale_direction(fits: Fits) -> Direction:
    own, family = scorer(fits), fits.family
    demand_steady_predictions(fits)
    if not isinstance(family, CategoricalFamily):
        return own.coordinates(slice(-1, None))
    moves = np.zeros((len(own.scores), 1, *own.scores.shape[1:]))
    moves[:, 0, : own.m], moves[:, 0, own.m :] = -own.eta, -own.ancillary[:, :, None]
    for block, at in zip(family.blocks, own.chain.equations, strict=True):
        if block.name == "scale":
            moves[:, :, at] = 0
    return own.along(moves)


def scale_advice(fits: Fits, terms: list[Term]) -> Advice:
    family, names = fits.family, " + ".join(term.name for term in terms)
    meaning = f"The unexplained variance changes with {names}"
    if _robust_errors_suffice(fits):
        return Advice(meaning, option={"cov_type": "robust"})
    if not isinstance(family, CategoricalFamily):
        return Advice(meaning, words=f"transform the outcome, or fit apart by {names}")
    otherwise = f"let {names} interact with the other predictors"
    return Advice(meaning, option={"scale": f"~ {names}"}, words=otherwise)


def log_probabilities(fits: Fits) -> Array:
    return np.log(np.maximum(fits.probabilities, 1e-300))


def against_base(family: CategoricalFamily, values: Array) -> Array:
    """Turn a value for each category (..., categories, rows) into one for each equation."""
    return np.delete(values - values[..., [family.base], :], family.base, axis=-2)


def _takes_other_links(family: CategoricalFamily) -> bool:
    try:
        family.create("cloglog", family.n_categories, family.base)
    except OptionError:
        return False
    return True


def _robust_errors_suffice(fits: Fits) -> bool:
    """Whether the slopes stay right whatever the variance."""
    return fits.family.least_squares or "negative_binomial" in fits.family.kinds


def _times(direction: Direction, layout: Layout, term: Term) -> Extension:
    return Extension(direction, layout.centred(term))


def _powers(x: Array) -> Array:
    square = x * x
    return np.stack([square, square * x], axis=1)


def _power(layout: Layout, term: Term, power: int) -> Array:
    return layout.centred(term) ** power


def _pairs(left: Array, right: Array) -> Array:
    return (left[:, :, None] * right[:, None]).reshape(len(left), -1, left.shape[-1])
