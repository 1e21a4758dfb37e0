"""One matrix product for all distances, and a partial sort of each row."""

import numpy as np

from fastml._core.types import Matrix, Vector

PARENT = "python_loops"


def run(X: Matrix, k: int) -> Vector:
    norms = (X * X).sum(axis=1)
    table = X @ (-2 * X.T)
    table += norms
    np.fill_diagonal(table, np.inf)
    indices = np.argpartition(table, k - 1, axis=1)[:, :k]
    distances = np.sqrt(np.take_along_axis(table, indices, axis=1) + norms[:, None])
    reaches = np.maximum(distances, distances.max(axis=1)[indices]).mean(axis=1)
    return (reaches[:, None] / reaches[indices]).mean(axis=1)
