"""Lists of cases that hold a posterior false discovery rate (Newton et al. 2004)."""

import numpy as np

from ..core.arrays import Array, Mask


def discoveries(
    probability: Array, fdr: float, weights: Array | None = None, eligible: Mask | None = None
) -> Mask:
    """Mark the longest list of cases whose mean of (1 - probability) is within `fdr`.

    Cases enter in falling order of probability, and in their own order where that ties. Each
    counts `weights` times. A case that is not `eligible`, or whose probability is NaN, stays out.
    """
    known = ~np.isnan(probability)
    order = np.flatnonzero(known if eligible is None else known & eligible)
    order = order[np.argsort(-probability[order], kind="stable")]
    counts = np.ones(len(order)) if weights is None else weights[order]
    errors = ((1 - probability[order]) * counts).cumsum()
    listed = np.zeros(len(probability), dtype=bool)
    listed[order[errors <= fdr * counts.cumsum()]] = True
    return listed
