"""Read four distant parts of the block at once, so that the hardware fetches ahead in all four."""

import numpy as np
from numba import njit

from fastml._core.types import Matrix, Vector
from fastml.ladders.threads import map_blocks

PARENT = "numba_threads"


@njit(cache=True, fastmath={"reassoc", "contract"}, nogil=True)
def block_gradient(X: Matrix, y: Vector, weights: Vector) -> Vector:
    rows, columns = X.shape
    gradient = np.zeros(columns)
    quarter = rows // 4
    for i in range(quarter):
        a, b, c, d = i, i + quarter, i + 2 * quarter, i + 3 * quarter
        ea, eb, ec, ed = -y[a], -y[b], -y[c], -y[d]
        for j in range(columns):
            ea += X[a, j] * weights[j]
            eb += X[b, j] * weights[j]
            ec += X[c, j] * weights[j]
            ed += X[d, j] * weights[j]
        for j in range(columns):
            gradient[j] += ea * X[a, j] + eb * X[b, j] + ec * X[c, j] + ed * X[d, j]
    for i in range(4 * quarter, rows):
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
