"""Starting values. Each start deals the units out to the theories, and fits each to its hand.

Purely random hands all resemble the whole sample, so in large samples they all climb to one
maximum. Most starts here split the units along a direction in which they really differ.
"""

from itertools import combinations, permutations

import numpy as np

from ..core.arrays import Array
from ..core.information import invert
from ..core.solver import solve
from ..families import CategoricalFamily
from .likelihood import Likelihood

_TRACE = 0.02  # every unit counts a little for every theory, which keeps the fits finite


def fresh_starts(
    likelihood: Likelihood, alone: list[Array], count: int, rng: np.random.Generator
) -> Array:
    """Starts (count, k) of several kinds in turn. `alone` has each theory's fit to all rows."""
    n_theories, n_units = likelihood.n_theories, likelihood.units.n_rows
    scores = [_standardised(likelihood.unit_scores(m, own)[0]) for m, own in enumerate(alone)]
    covariates = _standardised(likelihood.units.design.numbers[0])
    hands = np.empty((count, n_theories, n_units))
    for start in range(count):
        kind, own = start % 8, scores[rng.integers(n_theories)]
        if kind == 0:
            hands[start] = _bands(rng.random(n_units), n_theories, rng)
        elif kind in (1, 4, 7):
            hands[start] = _seeds(likelihood, rng)
        else:
            if kind == 6 and covariates.any():
                own = covariates
            direction = rng.standard_normal(len(own))
            if kind in (2, 5):  # one parameter leads: an intercept, a slope or a variance
                direction[rng.integers(len(own)) if kind == 5 else 0] *= 30
            hands[start] = _bands(direction @ own, n_theories, rng)
    return _fit_hands(likelihood, alone, hands)


def relabelled_starts(likelihood: Likelihood, alone: list[Array], maxima: Array) -> Array:
    """Starts that hand the classes found at these maxima to other theories."""
    labels = range(likelihood.n_theories)
    if len(labels) <= 3:
        orders = list(permutations(labels))[1:]
    else:
        swaps = combinations(labels, 2)
        orders = [tuple({a: b, b: a}.get(m, m) for m in labels) for a, b in swaps]
    hands = likelihood.expectation(maxima)[1][:, orders]
    return _fit_hands(likelihood, alone, hands.reshape(-1, *hands.shape[2:]) + 1e-4)


def spare_starts(likelihood: Likelihood, alone: list[Array], idle: Array) -> Array:
    """Starts at which one theory explains all the rows, and the others stand at `idle` (k,)."""
    starts = np.tile(idle, (len(alone), 1))
    for start, own, places in zip(starts, alone, likelihood.slices, strict=False):
        start[places] = own[0]
    return starts


def _standardised(values: Array) -> Array:
    spread = values.std(axis=1, keepdims=True)
    return values / np.where(spread > 0, spread, np.inf)


def _bands(key: Array, n_theories: int, rng: np.random.Generator) -> Array:
    """Cut the units, in the order of `key`, into bands of random size and owner."""
    rank = np.argsort(np.argsort(key)) / len(key)
    cuts = rng.dirichlet(np.full(n_theories, 3.0)).cumsum()[:-1]
    return (np.searchsorted(cuts, rank) == rng.permutation(n_theories)[:, None]) + _TRACE


def _seeds(likelihood: Likelihood, rng: np.random.Generator) -> Array:
    """Give each theory just enough random units to be fitted."""
    n_units = likelihood.units.n_rows
    hands = np.empty((likelihood.n_theories, n_units))
    rows_a_parameter = 5 if isinstance(likelihood.family, CategoricalFamily) else 1.5
    for hand, own in zip(hands, likelihood.slices, strict=False):
        rows = rows_a_parameter * (own.stop - own.start)
        count = int(np.clip(np.ceil(rows * n_units / likelihood.n_rows), 1, n_units // 2))
        hand[:] = _TRACE * count / n_units
        hand[rng.choice(n_units, count, replace=False)] = 1
        hand /= hand.mean() * likelihood.n_theories
    return hands


def _fit_hands(likelihood: Likelihood, alone: list[Array], hands: Array) -> Array:
    """A rough M step for memberships (starts, theories, units)."""
    family, parts = likelihood.family, []
    for m, own in enumerate(alone):
        sample = likelihood.weighted(m, hands[:, m])
        if family.least_squares:
            parts.append(family.start(sample))
        else:
            with np.errstate(all="ignore"):
                parts.append(solve(family, sample, own, tol=0.1, max_iter=2).params)
    mixing = likelihood.slices[-1]
    even = np.zeros((len(hands), mixing.stop - mixing.start))
    shares = hands / hands.sum(axis=1, keepdims=True)
    _, gradient, information = likelihood.mixing_derivatives(even, shares)
    return np.hstack([*parts, np.vecdot(invert(information)[0], gradient[:, None])])
