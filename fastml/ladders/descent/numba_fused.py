"""One pass: use each row twice while it is in the cache."""

import numpy as np
from numba import njit

from fastml._core.types import Matrix, Vector

PARENT = "numba_loops"


@njit(cache=True)
def run(X: Matrix, y: Vector, weights: Vector) -> Vector:
    rows, columns = X.shape
    gradient = np.zeros(columns)
    for i in range(rows):
        prediction = 0.0
        for j in range(columns):
            prediction += X[i, j] * weights[j]
        error = prediction - y[i]
        for j in range(columns):
            gradient[j] += error * X[i, j]
    return gradient * (2 / rows)
