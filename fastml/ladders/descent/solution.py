"""One pass over a column-major table, in blocks of rows that fit the cache."""

import numpy as np
from numba import njit

from fastml._core.types import Matrix, Vector

PARENT = "numba_fastmath"
BLOCK = 1024


@njit(fastmath={"reassoc", "contract"})
def run(X: Matrix, y: Vector, weights: Vector) -> Vector:
    rows, columns = X.shape
    gradient = np.zeros(columns)
    errors = np.empty(BLOCK)
    for start in range(0, rows, BLOCK):
        count = min(BLOCK, rows - start)
        for i in range(count):
            errors[i] = -y[start + i]
        for j in range(columns):
            column = X.T[j][start : start + count]
            weight = weights[j]
            for i in range(count):
                errors[i] += column[i] * weight
        for j in range(columns):
            column = X.T[j][start : start + count]
            share = 0.0
            for i in range(count):
                share += column[i] * errors[i]
            gradient[j] += share
    return gradient * (2 / rows)
