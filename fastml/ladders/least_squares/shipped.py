"""fastml's fit: shift 64 rows at a time into the cache, and sum their products in register tiles."""

import numpy as np

from fastml._core.types import Matrix, Vector
from fastml.linear_model import LinearRegression

PARENT = "numpy_gram"


def run(X: Matrix, y: Vector) -> Vector:
    model = LinearRegression().fit(X, y)
    return np.append(model.intercept_, model.coef_)
