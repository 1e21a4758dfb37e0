"""Build the Gram matrix in one compiled pass, adding each row to one triangle of it."""

import numpy as np
from numba import njit

from fastml._core.types import Matrix, Vector

PARENT = "numpy_gram"


@njit(cache=True, fastmath={"reassoc", "contract"})
def summarise(X: Matrix, y: Vector) -> tuple[Matrix, Vector]:
    """Return A'A and A'y, where A is X with a column of ones after it."""
    rows, columns = X.shape
    gram, moments = np.zeros((columns + 1, columns + 1)), np.zeros(columns + 1)
    row = np.ones(columns + 1)
    for i in range(rows):
        for j in range(columns):
            row[j] = X[i, j]
        for j in range(columns + 1):
            value = row[j]
            moments[j] += value * y[i]
            for k in range(j + 1):
                gram[j, k] += value * row[k]
    for j in range(columns + 1):
        for k in range(j):
            gram[k, j] = gram[j, k]
    return gram, moments


def run(X: Matrix, y: Vector, learning_rate: float, steps: int) -> Vector:
    rows, columns = X.shape
    theta = np.zeros(columns + 1)
    gram, moments = summarise(X, y)
    for _ in range(steps):
        gradient = gram @ theta - moments
        theta -= learning_rate * (2 / rows) * gradient
    return theta
