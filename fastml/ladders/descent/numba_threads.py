"""A serial kernel that releases the GIL, on ordinary Python threads."""

import numpy as np
from numba import njit

from fastml._core.types import Matrix, Vector
from fastml.ladders.threads import map_blocks

PARENT = "numba_fastmath"


@njit(cache=True, fastmath={"reassoc", "contract"}, nogil=True)
def block_gradient(X: Matrix, y: Vector, weights: Vector) -> Vector:
    rows, columns = X.shape
    gradient = np.zeros(columns)
    for i in range(rows):
        prediction = 0.0
        for j in range(columns):
            prediction += X[i, j] * weights[j]
        error = prediction - y[i]
        for j in range(columns):
            gradient[j] += error * X[i, j]
    return gradient


def run(X: Matrix, y: Vector, weights: Vector) -> Vector:
    parts = map_blocks(lambda block: block_gradient(X[block], y[block], weights), len(X))
    return np.sum(parts, axis=0) * (2 / len(X))
