"""NumPy for the loops along a row. The loop over the rows stays in Python."""

import numpy as np

from fastml._core.types import Indices, Matrix, Vector
from fastml.ladders.perceptron.orders import epoch_orders

PARENT = "python_loops"


def epoch(X: Matrix, y: Indices, order: Indices, weights: Vector) -> None:
    slopes = weights[:-1]
    for i in order:
        error = y[i] - (1 if X[i] @ slopes + weights[-1] > 0 else 0)
        if error:
            slopes += error * X[i]
            weights[-1] += error


def run(X: Matrix, y: Indices, epochs: int, seed: int | None) -> Vector:
    weights = np.zeros(X.shape[1] + 1)
    for order in epoch_orders(len(X), epochs, seed):
        epoch(X, y, order, weights)
    return weights
