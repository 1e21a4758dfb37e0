"""Score many rows at once, and throw away the scores after the first mistake."""

import numpy as np

from fastml._core.types import Indices, Matrix, Vector
from fastml.ladders.perceptron.orders import epoch_orders

PARENT = "numpy_rows"
# Enough rows to pay for a few NumPy calls, and few enough to waste little.
WINDOW = 128


def epoch(X: Matrix, y: Indices, order: Indices, weights: Vector) -> None:
    slopes = weights[:-1]
    place = 0
    while place < len(order):
        ahead = order[place : place + WINDOW]
        wrong = (X.take(ahead, axis=0) @ slopes > -weights[-1]) != y.take(ahead)
        first = wrong.argmax()
        if wrong[first]:
            i = ahead[first]
            error = 2 * y[i] - 1
            slopes += error * X[i]
            weights[-1] += error
            place += first + 1
        else:
            place += WINDOW


def run(X: Matrix, y: Indices, epochs: int, seed: int | None) -> Vector:
    weights = np.zeros(X.shape[1] + 1)
    for order in epoch_orders(len(X), epochs, seed):
        epoch(X, y, order, weights)
    return weights
