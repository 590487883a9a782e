"""Tail probabilities of weighted sums of χ² variables."""

from typing import Any

import numpy as np
from scipy import special

from .arrays import Array

_AS_INFINITE = 1e9


def tail_of_ratio(value: Array, weights: Array, df: Any) -> Array:
    """P(Σ wᵢ Xᵢ > value · Y / df), each Xᵢ being χ²(1) and Y χ²(df). `weights` is (batch, q).

    Equal weights give an F distribution. Otherwise this is Kuonen's (1999) saddlepoint
    approximation, as in R's survey package.
    """
    df = np.minimum(np.broadcast_to(df, len(weights)), _AS_INFINITE)
    with np.errstate(all="ignore"):
        total, largest = weights.sum(axis=1), weights.max(axis=1, initial=0)
        count = total**2 / np.vecdot(weights, weights)
        satterthwaite = special.fdtrc(count, df, value / total)
        terms = np.column_stack([weights, -value / df]) / largest[:, None]
        counts = np.column_stack([np.ones(weights.shape), df])
        # Bisect for the point at which the cumulant generating function is least.
        low = -0.5 * weights.shape[1] * largest / value
        high = np.full(len(weights), 0.5)
        for _ in range(60):
            point = (low + high) / 2
            rising = np.vecdot(counts, terms / np.maximum(1 - 2 * point[:, None] * terms, 0)) > 0
            low, high = np.where(rising, low, point), np.where(rising, point, high)
        moved = -2 * point[:, None] * terms
        w = np.sign(point) * np.sqrt(np.vecdot(counts, np.log1p(moved)))
        v = point * np.sqrt(2 * np.vecdot(counts, (terms / (1 + moved)) ** 2))
        saddlepoint = special.ndtr(-w - np.log(v / w) / w)
    exact = np.isclose(count * largest, total, rtol=1e-9)
    return np.where(exact | ~(np.abs(w) > 1e-4) | np.isnan(saddlepoint), satterthwaite, saddlepoint)
