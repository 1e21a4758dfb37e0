"""NumPy within a row. Each step needs the last, so the loop over rows stays in Python."""

import numpy as np

from fastml._core.types import Matrix, Vector
from fastml.ladders.perceptron.orders import epoch_orders

PARENT = "python_loops"


def run(X: Matrix, y: Vector, epochs: int) -> Vector:
    weights, intercept, t = np.zeros(X.shape[1]), 0.0, 0
    for order in epoch_orders(len(X), epochs, 0):
        for x, target in zip(X[order], y[order].tolist(), strict=True):
            t += 1
            step = 0.01 / t**0.25 * (target - intercept - x.dot(weights))
            weights += step * x
            intercept += step
    return np.append(weights, intercept)
