"""The independence of irrelevant alternatives."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any, cast

import numpy as np
from scipy import special

from ..core.arrays import group_sums, weigh
from ..core.fits import Fits
from ..families import Multinomial
from .binary import demand_independent_rows
from .form import against_base, demand_steady_predictions, log_probabilities
from .layout import Layout
from .refits import AT_MAXIMUM
from .registry import Advice, NotTestable, Statistic, register_test
from .scoring import Extension, scorer
from .significance import score_test

MOST_ALTERNATIVES = 15
_NESTED = Advice(
    "The other categories' coefficients change without one category (IIA fails)",
    words="run the test 'iia', which names the nest",
)


def _nests(n_alternatives: int) -> list[list[int]]:
    """Each pair, and all but each one."""
    if n_alternatives < 3:
        raise NotTestable("with two categories there is no third to be irrelevant")
    if n_alternatives > MOST_ALTERNATIVES:
        raise NotTestable(f"the outcome has more than {MOST_ALTERNATIVES} categories to pair")
    sizes = sorted({2, n_alternatives - 1})
    return [list(nest) for size in sizes for nest in combinations(range(n_alternatives), size)]


@register_test(
    "iia",
    label="nests (IIA)",
    families=["multinomial", "choice"],
    default=True,
    share=2,
    reference="McFadden (1987)",
)
def iia(fits: Fits, layout: Layout) -> Iterator[Statistic]:
    """The score test of a nested logit, for each of some nests.

    At independence, the nest's parameter acts as a column that holds each member's
    log-probability within the nest.
    """
    family: Any = fits.family
    demand_steady_predictions(fits)
    if family.n_ancillary:
        raise NotTestable("the model has nests already; compare other nests with pr.compare")
    in_sets = fits.sample.sets is not None
    names = family.alternatives if in_sets else layout.categories or range(family.n_categories)
    for nest in _nests(len(names)):
        members = [names[j] for j in nest]
        listed = " + ".join(map(str, members))
        nests = {"together": members} | {str(a): [a] for a in names if a not in members}
        advice = Advice(
            f"The outcomes {listed} are not independent of the others (IIA fails)",
            option={"nests": nests},
            words="with a row for each alternative, fit family='conditional' with "
            f"nests={nests}; or merge those categories",
        )
        build = partial(_within_sets if in_sets else _within_rows, fits, nest)
        yield score_test(fits, build).about(listed, advice)


def _within_rows(fits: Fits, nest: list[int]) -> Extension:
    logs = log_probabilities(fits)
    within = np.zeros_like(logs)
    within[:, nest] = logs[:, nest] - np.logaddexp.reduce(logs[:, nest], axis=1, keepdims=True)
    moves = against_base(cast(Multinomial, fits.family), within)[:, None]
    return Extension(scorer(fits).along(moves), np.ones((1, 1, fits.sample.n_rows)))


def _without(fits: Fits, gone: int) -> Extension:
    """The scores that the model without one category has at the whole model's estimates."""
    logs = log_probabilities(fits)
    logs[:, gone] = -np.inf
    left = np.arange(logs.shape[1]) != gone
    kept, chances = np.flatnonzero(left)[1:], special.softmax(logs, axis=1)
    moves = (np.eye(len(left))[kept, :, None] - chances[:, kept, None]) * left[:, None]
    direction = scorer(fits).along(against_base(cast(Multinomial, fits.family), moves))
    return Extension(direction, fits.sample.design.dense())


def _within_sets(fits: Fits, nest: list[int]) -> Extension:
    sets = np.unique(np.asarray(fits.sample.sets), return_inverse=True)[1]
    member, chances = np.isin(fits.sample.side["alternative"], nest), fits.probability + 1e-300
    together = group_sums(chances * member, sets, sets[-1] + 1)[:, sets]
    return Extension(None, np.log(chances / np.where(member, together, chances))[:, None])


@register_test(
    "hausman_mcfadden",
    label="nests (IIA)",
    families=["multinomial"],
    needs=(*AT_MAXIMUM, "finite"),
    reference="Hausman and McFadden (1984)",
    note="The Hausman-McFadden statistic is far from χ², so the p value is that of the score test "
    "of the same change in the coefficients.",
)
def hausman_mcfadden(fits: Fits, layout: Layout) -> Iterator[Statistic]:
    """Leave out each category in turn, and compare the other categories' coefficients.

    The published statistic divides by a difference of two covariances, which is nearly singular and
    often indefinite. The change in the coefficients is, to first order, a multiple of the smaller
    model's score, whose variance has neither fault.
    """
    family, sample = cast(Multinomial, fits.family), fits.sample
    _nests(family.n_categories)
    demand_steady_predictions(fits)
    demand_independent_rows(fits, "iia")
    if sample.offset is not None:
        raise NotTestable("the offset is tied to the base category; use 'iia'")
    J = family.n_categories
    for gone in range(J):
        base = int(gone == 0)  # the first category that is left
        kept = [j for j in range(J) if j != base].index(gone)
        turn = np.kron(np.delete(family.contrasts(base), kept, axis=0), np.eye(sample.n_columns))
        full = fits.params @ turn.T
        weights = weigh((sample.y != gone).astype(float), sample.weights)
        y = np.minimum(sample.y - (sample.y > gone), J - 2)
        fewer = Fits.fit(Multinomial(J - 1), replace(sample, y=y, weights=weights), full)
        # The difference is often nearly singular, so both terms are taken at the very maximum.
        restricted, whole = (replace(f, known={}).covariance for f in (fewer, fits))
        gap = np.where(fewer.finite[:, None, None], restricted - turn @ whole @ turn.T, 0)
        scale = np.einsum("bii->bi", restricted) ** -0.5
        values, vectors = np.linalg.eigh(np.nan_to_num(gap * scale[:, :, None] * scale[:, None]))
        change = (((fewer.params - full) * scale)[:, None] @ vectors)[:, 0]
        defined = abs(values).min(axis=1) > 1e-13
        statistic = np.where(defined, (change**2 / values).sum(axis=1), np.nan)
        score = score_test(fits, partial(_without, fits, gone))
        details = {"score": score.statistic, "score_df": score.df}
        yield replace(
            score,
            statistic=statistic,
            df=len(turn),
            p_textbook=np.where(statistic >= 0, special.chdtrc(len(turn), abs(statistic)), np.nan),
        ).about(layout.category(gone), _NESTED, **details, positive_definite=values.min(axis=1) > 0)
