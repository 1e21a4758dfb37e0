"""Centre a copy, and let BLAS make the Gram matrix."""

import numpy as np

from fastml._core.types import Matrix, Vector

PARENT = "python_loops"


def run(X: Matrix, y: Vector) -> Vector:
    mean = np.ones(len(X)) @ X / len(X)
    centred = X - mean
    coef = np.linalg.solve(centred.T @ centred, (y - y.mean()) @ centred)
    return np.append(y.mean() - mean @ coef, coef)
