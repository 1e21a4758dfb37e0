"""The same loops, compiled by Numba."""

import numpy as np
from numba import njit

from fastml._core.types import Indices, Matrix, Vector

PARENT = "python_loops"


@njit(cache=True)
def squared_distances(X: Matrix, query: Vector) -> Vector:
    rows, columns = X.shape
    distances = np.empty(rows, np.float32)
    for i in range(rows):
        distance = np.float32(0)
        for j in range(columns):
            difference = X[i, j] - query[j]
            distance += difference * difference
        distances[i] = distance
    return distances


def run(X: Matrix, queries: Matrix, k: int) -> Indices:
    return np.array([np.argsort(squared_distances(X, query))[:k] for query in queries])
