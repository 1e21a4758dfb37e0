"""Multiply the rows out once. A step then needs only the small Gram matrix."""

import numpy as np

from fastml._core.types import Matrix, Vector

PARENT = "numpy_rows"


def summarise(X: Matrix, y: Vector) -> tuple[Matrix, Vector]:
    """Return A'A and A'y, where A is X with a column of ones after it."""
    sums = np.ones(len(X)) @ X
    gram = np.block([[X.T @ X, sums[:, None]], [sums, len(X)]])
    return gram, np.append(y @ X, y.sum())


def run(X: Matrix, y: Vector, learning_rate: float, steps: int) -> Vector:
    rows, columns = X.shape
    theta = np.zeros(columns + 1)
    gram, moments = summarise(X, y)
    for _ in range(steps):
        gradient = gram @ theta - moments
        theta -= learning_rate * (2 / rows) * gradient
    return theta
