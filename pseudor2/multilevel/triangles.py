"""Cholesky algebra for a tiny matrix in every group at once.

A matrix is indexed ``M[i][j]``, each cell being an array over chains and groups. LAPACK's
overhead for each matrix would cost many times these few whole-array operations.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.arrays import Array

Lower = list[list[Array]]
Vector = Array | Sequence[Array]


def cholesky(matrix: Any) -> Lower:
    """The lower factor L of matrices LL'."""
    factor: Lower = []
    for i in range(len(matrix)):
        row = forward(factor, matrix[i][:i])
        rest = matrix[i][i]
        for cell in row:
            rest = np.maximum(rest - cell * cell, 1e-14 * matrix[i][i])
        factor.append([*row, np.sqrt(rest)])
    return factor


def forward(factor: Lower, vector: Vector) -> list[Array]:
    """Solve L x = vector."""
    solved: list[Array] = []
    for row, rest in zip(factor, vector, strict=True):
        for cell, known in zip(row, solved, strict=False):
            rest = rest - cell * known
        solved.append(rest / row[-1])
    return solved


def backward(factor: Lower, vector: Vector) -> list[Array]:
    """Solve L' x = vector."""
    solved = list(vector)
    for i in reversed(range(len(factor))):
        for k in range(i + 1, len(factor)):
            solved[i] = solved[i] - factor[k][i] * solved[k]
        solved[i] = solved[i] / factor[i][i]
    return solved


def transposed_product(factor: Lower, vector: Vector) -> list[Array]:
    """L' vector."""
    size = len(factor)
    return [
        sum((factor[k][i] * vector[k] for k in range(i + 1, size)), factor[i][i] * vector[i])
        for i in range(size)
    ]
