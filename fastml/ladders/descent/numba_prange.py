"""Numba's own threads, each with a private gradient for its share of the rows."""

import numpy as np
from numba import njit, prange

from fastml._core.types import Matrix, Vector

PARENT = "numba_fastmath"
OWN_PROCESS = True
BLOCKS = 16


@njit(cache=True, fastmath=True, parallel=True)
def block_gradients(X: Matrix, y: Vector, weights: Vector) -> Matrix:
    rows, columns = X.shape
    gradients = np.empty((BLOCKS, columns))
    for block in prange(BLOCKS):
        gradient = np.zeros(columns)
        for i in range(rows * block // BLOCKS, rows * (block + 1) // BLOCKS):
            prediction = 0.0
            for j in range(columns):
                prediction += X[i, j] * weights[j]
            error = prediction - y[i]
            for j in range(columns):
                gradient[j] += error * X[i, j]
        for j in range(columns):
            gradients[block, j] = gradient[j]
    return gradients


def run(X: Matrix, y: Vector, weights: Vector) -> Vector:
    return block_gradients(X, y, weights).sum(axis=0) * (2 / len(X))
