"""fastml's epochs: two threads take turns to fetch rows and to learn, and input checks ride along."""

import numpy as np

from fastml import perceptron_train
from fastml._core.types import Indices, Matrix, Vector

PARENT = "numba_prefetch"


def run(X: Matrix, y: Indices, epochs: int, seed: int | None) -> Vector:
    fit = perceptron_train(
        X, y, max_iter=epochs, tol=None, standardize=False, shuffle=seed is not None, random_state=seed
    )
    return np.append(fit.coef, fit.intercept)
