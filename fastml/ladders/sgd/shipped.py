"""fastml's epochs: compiled steps, on rows that are fetched ahead of their turn."""

import numpy as np

from fastml._core.types import Matrix, Vector
from fastml.linear_model import SGDRegressor

PARENT = "numpy_rows"


def run(X: Matrix, y: Vector, epochs: int) -> Vector:
    model = SGDRegressor(penalty=None, max_iter=epochs, tol=None, random_state=0).fit(X, y)
    return np.append(model.coef_, model.intercept_)
