"""Step through A'A for a tall table, and through AA' for a wide one."""

import numpy as np

from fastml._core.types import Matrix, Vector
from fastml.ladders.descent_gram import numpy_gram

PARENT = "numpy_gram"


def run(X: Matrix, y: Vector, learning_rate: float, steps: int) -> Vector:
    rows, columns = X.shape
    if rows >= columns:
        return numpy_gram.run(X, y, learning_rate, steps)
    c = np.zeros(rows)
    products = X @ X.T + 1  # The column of ones adds 1 to every dot product.
    for _ in range(steps):
        c -= learning_rate * (2 / rows) * (products @ c - y)
    return np.append(c @ X, c.sum())
