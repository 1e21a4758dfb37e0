"""Newton's method, with each sum as a matrix product."""

import numpy as np

from fastml._core.types import Indices, Matrix, Vector

PARENT = "python_loops"


def run(X: Matrix, y: Indices) -> Vector:
    A = np.column_stack([X, np.ones(len(X))])
    theta, penalised = np.zeros(A.shape[1]), np.append(np.ones(X.shape[1]), 0)
    while True:
        chances = 1 / (1 + np.exp(-(A @ theta)))
        gradient = (chances - y) @ A + penalised * theta
        weighted = A * np.sqrt(chances * (1 - chances))[:, None]
        step = np.linalg.solve(weighted.T @ weighted + np.diag(penalised), gradient)
        theta -= step
        if step @ gradient < 1e-5 * len(A):
            return theta
