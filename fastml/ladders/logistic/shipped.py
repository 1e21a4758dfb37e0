"""fastml's fit: a start and a Hessian from a sample, then a few fused passes over all the rows."""

import numpy as np

from fastml._core.types import Indices, Matrix, Vector
from fastml.linear_model import LogisticRegression

PARENT = "numpy_newton"


def run(X: Matrix, y: Indices) -> Vector:
    model = LogisticRegression().fit(X, y)
    return np.column_stack([model.coef_, model.intercept_]).ravel()
