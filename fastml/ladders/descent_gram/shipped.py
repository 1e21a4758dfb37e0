"""fastml's fit: one pass builds the Gram matrix in register tiles, if that is the cheaper route."""

import numpy as np

from fastml import gradient_descent
from fastml._core.types import Matrix, Vector

PARENT = "numpy_threads"


def run(X: Matrix, y: Vector, learning_rate: float, steps: int) -> Vector:
    fit = gradient_descent(X, y, learning_rate=learning_rate, max_iter=steps, tol=None, standardize=False)
    return np.append(fit.coef, fit.intercept)
