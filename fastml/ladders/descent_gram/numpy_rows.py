"""Every step is two matrix-vector products over all the rows."""

import numpy as np

from fastml._core.types import Matrix, Vector

PARENT = "python_loops"


def run(X: Matrix, y: Vector, learning_rate: float, steps: int) -> Vector:
    rows, columns = X.shape
    theta = np.zeros(columns + 1)
    for _ in range(steps):
        errors = X @ theta[:-1] + theta[-1] - y
        gradient = np.append(errors @ X, errors.sum())
        theta -= learning_rate * (2 / rows) * gradient
    return theta
