"""Every step visits every number, in the interpreter."""

import numpy as np

from fastml._core.types import Matrix, Vector

PARENT = None


def run(X: Matrix, y: Vector, learning_rate: float, steps: int) -> Vector:
    rows, columns = X.shape
    theta = np.zeros(columns + 1)
    for _ in range(steps):
        gradient = np.zeros(columns + 1)
        for i in range(rows):
            error = theta[columns] - y[i]
            for j in range(columns):
                error += X[i, j] * theta[j]
            for j in range(columns):
                gradient[j] += error * X[i, j]
            gradient[columns] += error
        theta -= learning_rate * (2 / rows) * gradient
    return theta
