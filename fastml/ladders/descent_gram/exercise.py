"""Exercise: the same iterates from the small side of a wide table.

Starting from zero, theta is always A'c for some c with one entry per row, where A is X with a column of
ones after it. So the steps can be taken on c, through the rows x rows matrix AA'. Work out that step,
and take this route whenever there are fewer rows than columns.
"""

import numpy as np

from fastml._core.types import Matrix, Vector
from fastml.ladders.descent_gram import numpy_gram

PARENT = "numpy_gram"


def run(X: Matrix, y: Vector, learning_rate: float, steps: int) -> Vector:
    rows, columns = X.shape
    if rows >= columns:
        return numpy_gram.run(X, y, learning_rate, steps)
    c = np.zeros(rows)
    # Your turn: form AA' without building A, and take the steps on c.
    return np.append(c @ X, c.sum())
