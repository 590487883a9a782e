"""Where the data are thin: collinear terms, sparse cells, and single rows that sway the fit."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import Array, Indices, group_sums, total
from ..core.family import CategoricalFamily
from ..core.fits import Fits
from ..core.source import Term
from ..core.variance import Scaled
from .layout import Layout, in_working_terms, patterns
from .registry import Advice, NotTestable, Statistic, register_test
from .scoring import row_covariance, scorer, widen

HIGH_INFLATION = 10
MOST_INVERTED = 1000
FEW_IN_CELL = 3
FEW_FOR_EACH_SLOPE = 5


def _n_columns(fits: Fits, layout: Layout) -> int:
    """The user's columns in the first block."""
    return fits.sample.n_columns if layout.basis is None else layout.basis.blocks[0].n_columns


def _to_users(fits: Fits, layout: Layout, terms: list[Term]) -> tuple[Array, list[Indices]]:
    """The map (k, slopes) from working parameters to some terms' slopes, and each term's places."""
    m, p = fits.family.blocks[0].n_equations, _n_columns(fits, layout)
    owners, places = [], []
    for i, term in enumerate(terms):
        own = [j + p * equation for equation in range(m) for j in term.columns if j < p]
        owners += [i] * len(own)
        places += own
    matrix = in_working_terms(layout.basis, fits, np.array(places, dtype=np.intp))
    fitted = matrix.any(axis=0)
    return matrix[:, fitted], [
        np.flatnonzero(np.array(owners)[fitted] == i) for i in range(len(terms))
    ]


@register_test(
    "gvif",
    label="collinearity",
    needs=("design", "covariance", "finite"),
    default=True,
    reference="Fox and Monette (1992)",
)
def gvif(fits: Fits, layout: Layout) -> Iterator[Statistic]:
    """How much the other terms inflate the variance of each term's slopes."""
    terms = list(layout.terms)
    if len(terms) + len(fits.sample.absorbed) < 2:
        return
    if fits.params.shape[1] > MOST_INVERTED:
        raise NotTestable(f"the model has over {MOST_INVERTED:,} parameters; use absorb=")
    matrix, places = _to_users(fits, layout, terms)
    covariance = matrix.T @ np.nan_to_num(fits.covariance) @ matrix
    scale = np.einsum("bii->bi", covariance) ** -0.5
    correlation = covariance * scale[:, :, None] * scale[:, None]
    alone = (
        matrix.T @ np.nan_to_num(_unabsorbed(fits)) @ matrix * scale[:, :, None] * scale[:, None]
    )
    inverse = np.linalg.inv(np.nan_to_num(alone) + 1e-15 * np.eye(scale.shape[1]))

    def inflation(at: Indices) -> Array:
        return np.exp(
            sum(np.linalg.slogdet(m[:, at[:, None], at])[1] for m in (correlation, inverse))
        )

    for term, own in zip(terms, places, strict=True):
        if not layout.is_asked(term) or not len(own):
            continue
        value = inflation(own)
        adjusted = value ** (0.5 / len(own))
        # A square or a product is tied to its own variables by construction, which does no harm.
        kin = [at for t, at in zip(terms, places, strict=True) if _related(layout, term, t)]
        high = (adjusted**2 > HIGH_INFLATION) & (inflation(np.concatenate(kin)) > HIGH_INFLATION)
        advice = Advice(
            f"Other terms make the standard errors of {term.name} {adjusted[0]:.1f} times as large",
            words="test the related terms jointly with pr.wald_test, or drop one",
        )
        details = {"adjusted": adjusted}
        yield Statistic(value, len(own), np.nan, term.name, "", details, advice, caution=high)


def _unabsorbed(fits: Fits) -> Array:
    """The covariance if any absorbed effects were known, but for their common level."""
    if not fits.sample.absorbed:
        return fits.covariance
    ones = np.ones((1, int(fits.family.has_intercept), fits.sample.n_rows))
    wide, added = widen(Fits(fits.family, replace(fits.sample, absorbed=()), fits.params), ones)
    return np.delete(np.delete(wide.covariance, added, axis=1), added, axis=2)


def _related(layout: Layout, term: Term, other: Term) -> bool:
    """Whether two terms share a variable, or some third term holds a variable of each."""
    own, theirs = layout.variables(term), layout.variables(other)
    return any(own & held and theirs & held for held in map(layout.variables, layout.terms))


@register_test("sparse_cells", label="sparse cells", families=["categorical"], default=True)
def sparse_cells(fits: Fits, layout: Layout) -> Iterator[Statistic]:
    """The rarest outcome for each slope, and the smallest count behind a factor's coefficients."""
    sample = fits.sample
    if sample.sets is not None:
        raise NotTestable("it counts rows, and this likelihood compares them within sets")
    sample = replace(sample, weights=None) if sample.sampling else sample
    family: Any = fits.family
    n_slopes = (fits.n_params - fits.n_params_null) / family.blocks[0].n_equations
    if n_slopes > 0:
        rarest = _smallest(family, family.counts(sample).T)
        advice = Advice(
            f"The rarest outcome has only {rarest[0]:,.0f} cases for {n_slopes:,.0f} slopes",
            option={"penalty": "firth"} if fits.takes_firth else None,
            words="use fewer predictors",
        )
        few = (rarest < FEW_FOR_EACH_SLOPE * n_slopes) & (fits.penalty is None)
        yield Statistic(rarest / n_slopes, reason="", advice=advice, caution=few)
    for term in layout.terms:
        if layout.is_asked(term) and layout.is_categorical(term):
            parts = [own for own in layout.terms if own is term or own.factors < term.factors]
            columns = sorted(j for own in parts for j in own.columns)  # base levels have none
            design, smallest = layout.design.keep(columns), np.empty(fits.batch)
            for i in range(fits.batch):
                one, codes = sample.select([i]), patterns(design.select([i]))
                rows = family.indicators(one.y)[0] * one.row_weights
                smallest[i] = _smallest(family, group_sums(rows, codes, codes.max() + 1)).min()
            cases = {0: "no case", 1: "one case"}.get(smallest[0], f"{smallest[0]:g} cases")
            meaning = f"A level of {term.name} has {cases} of some outcome"
            firth = fits.takes_firth and fits.penalty is None
            words = "merge levels, or use pr.fit(..., penalty='firth')" if firth else "merge levels"
            advice = Advice(meaning, words=words)
            few = smallest < FEW_IN_CELL
            yield Statistic(smallest, term=term.name, reason="", advice=advice, caution=few)


def _smallest(family: CategoricalFamily, counts: Array) -> Array:
    """The fewest cases in each column of (categories, groups). An order needs only two sides."""
    if not family.ordered:
        return counts.min(axis=0)
    below = counts.cumsum(axis=0)
    return np.minimum(below[:-1], below[-1] - below[:-1]).max(axis=0)


@register_test(
    "influence",
    label="influential rows",
    needs=("design", "covariance", "finite"),
    default=True,
    reference="Pregibon (1981)",
)
def influence(fits: Fits, layout: Layout) -> Iterator[Statistic]:
    """Refit without the observation of most sway, and give the largest shift in standard errors.

    The p value bounds the chance that any row has so unlikely an outcome. A row can pull the fit
    towards itself, so its chance is multiplied by the likelihood that this costs the other rows.
    """
    own, sample, members = scorer(fits), fits.sample, np.arange(fits.batch)
    matrix, places = _to_users(fits, layout, layout.chosen)
    if not matrix.size:
        return
    weights = np.ones((1, sample.n_rows)) if sample.weights is None else sample.weights
    weights = np.repeat(weights, fits.batch // len(weights), axis=0)
    single = weights.copy() if sample.sampling else np.minimum(weights, 1)
    spread = row_covariance(own.chain, own.inverse)
    sway = np.einsum("bin,bijn,bjn->bn", own.scores, spread, own.scores) * single**2
    rows = np.nan_to_num(sway).argmax(axis=1)
    weights[members, rows] -= single[members, rows]
    without = fits.refit(weights=weights, start=fits.params, tol=1e-4)

    variances = np.sum(fits.sampling_covariance @ matrix * matrix, axis=1)
    shifts = abs((without.params - fits.params) @ matrix) / np.sqrt(variances)
    shift = np.where(without.finite, shifts.max(axis=1, initial=0), np.nan)
    cost = without.loglik - total(fits.pointwise_loglik, weights)
    chance = _chance(fits, rows) * np.exp(
        -np.maximum(cost, 0) / np.maximum(single[members, rows], 1)
    )
    if isinstance(fits.family, CategoricalFamily):
        as_rare = fits.probabilities * (fits.probabilities <= chance[:, None, None])
        # With few cases the other rows' fitted chances are too rough to sharpen the bound.
        ample = fits.counts.min(axis=1) >= 2 * FEW_FOR_EACH_SLOPE * sample.n_columns
        p = chance + fits.nobs * np.where(ample, fits.mean(as_rare.sum(axis=1)), chance)
    else:  # a quasi-likelihood is the log-likelihood over its scale
        scale = fits.variance.scale if isinstance(fits.variance, Scaled) else 1
        p = 2 * fits.nobs * chance ** (1 / scale)
    moved = [
        t.name for t, at in zip(layout.chosen, places, strict=True) if shifts[0].argmax() in at
    ]
    advice = Advice(
        f"Row {layout.row(rows[0])} alone moves the slope of {moved[0]} by {shift[0]:.1f} "
        "standard errors",
        words="check that row's values, and see pr.residuals(model)",
    )
    yield Statistic(
        shift,
        p=np.where(without.finite, np.minimum(p, 1), np.nan),
        reason="without its most influential row the model has no finite estimates",
        details={"row": rows},
        advice=advice,
        matters=shift > 0.5,
        caution=shift > 1,
    )


def _chance(fits: Fits, rows: Indices) -> Array:
    """The probability of one row's outcome in each fit; for a number, that of its nearer tail."""
    family: Any = fits.family
    members = np.arange(fits.batch)
    y = np.broadcast_to(fits.y, (fits.batch, fits.sample.n_rows))[members, rows]
    eta, ancillary = fits.linear_predictor[members, :, rows][..., None], fits.ancillary
    if isinstance(family, CategoricalFamily):
        return family.mean(eta, ancillary)[members, y, 0]
    tails = np.empty((2, fits.batch))
    for i, value in enumerate(y.astype(float)):
        for side, edge in enumerate([value - 1e-9 * max(abs(value), 1), value]):
            tails[side, i] = family.survival(eta[[i]], ancillary[[i]], edge).item()
    return np.maximum(np.minimum(tails[0], 1 - tails[1]), 0)
