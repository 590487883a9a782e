"""How well predictions put rows of different categories in order."""

import numpy as np

from ..core.arrays import Array, group_sums
from ..core.fits import Fits
from .registry import register_measure


def mass_below(score: Array, mass: Array) -> Array:
    """For each row, how much of each `mass` (kinds, rows) scores lower, ties counting half."""
    values, place = np.unique(np.round(score, 12), return_inverse=True)
    at = group_sums(mass, place, len(values))
    return (at.cumsum(axis=-1) - at / 2)[:, place]


@register_measure(
    "concordance",
    label="Concordance (c)",
    families=["categorical"],
    group="prediction",
    range=(0, 1),
    interval="rank",
    default=False,
    formula="the share of pairs with different outcomes that the expected category puts in order; "
    "without an order, the mean AUC of each category against each other",
    reference="Harrell et al. (1982); Hand and Till (2001)",
)
def concordance(fits: Fits) -> Array:
    shape = (fits.batch, *fits.probabilities.shape[1:])
    codes = np.arange(shape[1])
    weights = 1.0 if fits.sample.weights is None else fits.sample.weights[:, None]
    masses = np.broadcast_to((fits.y[:, None] == codes[:, None]) * weights, shape)
    found = []
    for p, mass in zip(np.broadcast_to(fits.probabilities, shape), masses, strict=True):
        pairs = np.outer(mass.sum(axis=1), mass.sum(axis=1))
        if getattr(fits.family, "ordered", False) or len(codes) == 2:
            wins = mass @ mass_below(codes @ p, mass).T
            found.append(np.tril(wins, -1).sum() / np.tril(pairs, -1).sum())
        else:
            wins = np.stack([mass_below(p[j], mass) @ mass[j] for j in codes])
            found.append((wins / pairs)[(pairs > 0) & (codes != codes[:, None])].mean())
    return np.array(found)
