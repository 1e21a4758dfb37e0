"""One row and one number at a time."""

import numpy as np

from fastml._core.types import Matrix, Vector
from fastml.ladders.perceptron.orders import epoch_orders

PARENT = None


def run(X: Matrix, y: Vector, epochs: int) -> Vector:
    rows, targets = X.tolist(), y.tolist()
    weights, intercept, t = [0.0] * X.shape[1], 0.0, 0
    for order in epoch_orders(len(rows), epochs, 0):
        for row in order:
            t += 1
            error = targets[row] - intercept - sum(w * x for w, x in zip(weights, rows[row], strict=True))
            step = 0.01 / t**0.25 * error
            weights = [w + step * x for w, x in zip(weights, rows[row], strict=True)]
            intercept += step
    return np.array([*weights, intercept])
