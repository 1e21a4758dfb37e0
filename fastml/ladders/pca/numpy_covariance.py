"""Centre a copy, and let BLAS make the covariance matrix."""

import numpy as np

from fastml._core.types import Matrix, Vector

PARENT = "python_loops"


def run(X: Matrix, count: int) -> Vector:
    centred = X - np.ones(len(X)) @ X / len(X)
    return np.linalg.eigvalsh(centred.T @ centred)[::-1][:count] / (len(X) - 1)
