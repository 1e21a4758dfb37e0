"""Newton's method, summing the gradient and the Hessian one number at a time."""

import math

import numpy as np

from fastml._core.types import Indices, Matrix, Vector

PARENT = None


def run(X: Matrix, y: Indices) -> Vector:
    rows, size = [[*row, 1.0] for row in X.tolist()], X.shape[1] + 1
    theta = [0.0] * size
    while True:
        gradient = [*theta[:-1], 0.0]
        hessian = [[float(i == j < size - 1) for j in range(size)] for i in range(size)]
        for row, label in zip(rows, y.tolist(), strict=True):
            chance = 1 / (1 + math.exp(-sum(w * x for w, x in zip(theta, row, strict=True))))
            for i in range(size):
                gradient[i] += (chance - label) * row[i]
                for j in range(size):
                    hessian[i][j] += chance * (1 - chance) * row[i] * row[j]
        step = np.linalg.solve(hessian, gradient)
        theta = (theta - step).tolist()
        if step @ gradient < 1e-5 * len(rows):
            return np.array(theta)
