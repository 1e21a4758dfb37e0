"""The formula, one number at a time: first every row's error, then the gradient."""

import numpy as np

from fastml._core.types import Matrix, Vector

PARENT = None


def run(X: Matrix, y: Vector, weights: Vector) -> Vector:
    rows, columns = X.shape
    errors = np.empty(rows)
    gradient = np.zeros(columns)
    for i in range(rows):
        prediction = 0.0
        for j in range(columns):
            prediction += X[i, j] * weights[j]
        errors[i] = prediction - y[i]
    for i in range(rows):
        for j in range(columns):
            gradient[j] += errors[i] * X[i, j]
    return gradient * (2 / rows)
