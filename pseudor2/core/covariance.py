"""Sandwich covariances of a single fit."""

import numpy as np

from ..families import Family
from .arrays import Array, Indices, group_sums, row_blocks, weigh
from .sample import Sample


def sandwich(
    family: Family,
    sample: Sample,
    params: Array,
    bread: Array,
    *,
    clusters: Indices | None = None,
    sampling: bool = False,
) -> Array:
    """The robust or clustered covariance (k, k), with Stata's factor G / (G - 1).

    `params` is (1, k) and `bread` the inverse information. A frequency weight stands for so
    many independent rows; a `sampling` weight scales one row.
    """
    k = params.shape[1]
    n_units = float(sample.size[0]) if clusters is None else int(clusters.max()) + 1
    meat, sums = np.zeros((k, k)), np.zeros((k, 0 if clusters is None else int(n_units)))
    width = k if clusters is None else min(k, 2**17 // int(n_units) + 1)
    for rows in row_blocks(sample.n_rows, width):
        block = sample.rows(rows)
        scores = family.scores(block, params)
        weighted = weigh(scores, block.weights)[0]
        if clusters is None:
            meat += weighted @ (weighted if sampling else scores[0]).T
        else:
            sums += group_sums(weighted, clusters[rows], int(n_units))
    return bread @ (meat + sums @ sums.T) @ bread * (n_units / (n_units - 1))
