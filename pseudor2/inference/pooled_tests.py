"""Tests of a pooled model against its null, and comparisons of pooled models."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.model import Model
from ..core.runner import generator
from ..measures.registry import Measure
from . import rubin
from .intervals import difference_intervals
from .inversion import Limits
from .likelihood_ratio import LikelihoodRatio, likelihood_ratio
from .linear_hypotheses import Hypothesis, Parameters, Tested, places_of
from .pooled_results import pooled_limits
from .restricted import Submodels, at_pooled, terms_ratio, why_no_ratio
from .samples import require_same_rows
from .wald import wald


def against_null(model: Model) -> Tested:
    """Test all terms at once: by D3, or by D1 where the ratio is not χ²."""
    places = places_of(model, model.terms)
    matrix = Parameters(model.copies[0]).zero(places)
    slopes = model.fits.n_params - model.fits.n_params_null
    if not slopes:
        return Tested(0.0, 0)
    if len(matrix) != slopes:  # the null also lacks absorbed or group effects
        return Tested()
    if why_no_ratio(model):
        return wald(model, Hypothesis(matrix))
    copies = [Submodels(copy) for copy in model.copies]
    return terms_ratio(copies, list(model.terms))


def pooled_differences(
    models: Sequence[Model], measures: Sequence[Measure], level: float, *, draws: int, rng: Any
) -> list[dict[str, Limits]]:
    """As `difference_intervals`, over the imputations. Unlike sets of copies have none."""
    if len({len(model.copies) for model in models}) > 1:
        return [{} for _ in models[1:]]
    sets, seed = list(zip(*(m.copies for m in models), strict=True)), generator(rng).integers(2**63)
    each = [difference_intervals(own, measures, level, draws=draws, rng=seed) for own in sets]
    steps: list[dict[str, Limits]] = [{} for _ in models[1:]]
    for i, step in enumerate(steps):
        for m in (m for m in measures if all(m.name in found[i] for found in each)):
            gaps = np.array([m(own[i + 1].fits)[0] - m(own[i].fits)[0] for own in sets])
            limits = np.array([found[i][m.name] for found in each])
            by_equation = zip(gaps.T, limits[:, 0].T, limits[:, 1].T, strict=True)
            lower, upper = np.transpose([pooled_limits(*own, level) for own in by_equation])
            step[m.name] = lower, upper
    return steps


def pooled_ratio(a: Model, b: Model) -> LikelihoodRatio:
    """Test two pooled models, in either order, if one is nested in the other in every copy.

    `chi2` is the F statistic times its numerator degrees of freedom.
    """
    if len(a.copies) != len(b.copies):
        return LikelihoodRatio(note="the two models do not pool the same imputations")
    small, large = sorted((a, b), key=lambda model: model.fits.n_params)
    each = []
    for pair in zip(small.copies, large.copies, strict=True):
        require_same_rows(pair)
        each.append(likelihood_ratio(*pair))
        if np.isnan(each[-1].p):
            return each[-1]
    df = round(each[0].df)
    if why_no_ratio(large) or why_no_ratio(small) or large.family.nests(small.family) != "inside":
        matrix = Parameters(large.copies[0]).to_smaller(small.copies[0])
        if len(matrix) != df or large.family.nests(small.family) != "inside":
            return LikelihoodRatio(
                note="these pooled models have a test only if the larger is the smaller plus terms"
            )
        test, name = wald(large, Hypothesis(matrix)), "Wald test (D1)"
    else:
        held = [at_pooled(m.copies, [copy.estimates for copy in m.copies]) for m in (large, small)]
        test = Tested(*rubin.d3([own.chi2 for own in each], 2 * (held[0] - held[1]), df))
        name = "likelihood-ratio test (D3)"
    note = (
        f"p is that of the pooled {name}, F({df}, {test.denominator_df:.1f}) = {test.statistic:.2f}"
    )
    return LikelihoodRatio(test.statistic * df, df, test.p, test.note or note)
