"""Sum the covariances in plain Python. The small eigenproblem is left to LAPACK in every version."""

import numpy as np

from fastml._core.types import Matrix, Vector

PARENT = None


def run(X: Matrix, count: int) -> Vector:
    rows, size = X.tolist(), X.shape[1]
    means = [sum(column) / len(rows) for column in zip(*rows, strict=True)]
    scatter = [[0.0] * size for _ in range(size)]
    for row in rows:
        for i in range(size):
            for j in range(size):
                scatter[i][j] += (row[i] - means[i]) * (row[j] - means[j])
    return np.linalg.eigvalsh(scatter)[::-1][:count] / (len(rows) - 1)
