"""The independence of irrelevant alternatives."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import cast

import numpy as np
from scipy import special

from ..core.arrays import weigh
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


def _family(fits: Fits) -> Multinomial:
    family = cast(Multinomial, fits.family)
    if family.n_categories < 3:
        raise NotTestable("with two categories there is no third to be irrelevant")
    if family.n_categories > MOST_ALTERNATIVES:
        raise NotTestable(f"the outcome has more than {MOST_ALTERNATIVES} categories to pair")
    return family


@register_test(
    "iia",
    label="nests (IIA)",
    families=["multinomial"],
    default=True,
    share=2,
    reference="McFadden (1987)",
)
def iia(fits: Fits, layout: Layout) -> Iterator[Statistic]:
    """The score test of a nested logit for each pair of categories.

    At independence, the nest's parameter acts as a column that holds each member's
    log-probability within the nest.
    """
    family, own, logs = _family(fits), scorer(fits), log_probabilities(fits)
    demand_steady_predictions(fits)

    def nest(pair: list[int]) -> Extension:
        within = np.zeros_like(logs)
        within[:, pair] = logs[:, pair] - np.logaddexp(*logs[:, pair].swapaxes(0, 1))[:, None]
        moves = against_base(family, within)[:, None]
        return Extension(own.along(moves), np.ones((1, 1, fits.sample.n_rows)))

    for pair in combinations(range(family.n_categories), 2):
        a, b = map(layout.category, pair)
        advice = Advice(
            f"The categories {a} and {b} are not independent of the others (IIA fails)",
            words="with one row for each alternative, fit family='conditional' with nests= that "
            f"join {a} and {b}; or merge the two",
        )
        yield score_test(fits, partial(nest, list(pair))).about(f"{a} + {b}", advice)


@register_test(
    "hausman_mcfadden",
    label="nests (IIA)",
    families=["multinomial"],
    needs=AT_MAXIMUM,
    share=0,
    reference="Hausman and McFadden (1984)",
    note="The Hausman-McFadden test does not hold its level, so it neither passes nor fails a "
    "model. Rely on 'iia'.",
)
def hausman_mcfadden(fits: Fits, layout: Layout) -> Iterator[Statistic]:
    """Leave out each category in turn, and compare the other categories' coefficients."""
    family, sample = _family(fits), fits.sample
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
        yield Statistic(
            statistic,
            len(turn),
            np.where(statistic >= 0, special.chdtrc(len(turn), abs(statistic)), np.nan),
            layout.category(gone),
            "the difference of the covariances is singular or makes the statistic negative",
            {"positive_definite": (values > 0).all(axis=1)},
        )
