"""Read one number from each cache line of the next rows, so that their misses overlap."""

import numpy as np
from numba import njit

from fastml._core.types import Indices, Matrix, Vector
from fastml.ladders.perceptron.orders import epoch_orders

PARENT = "numba_fastmath"
# Rows fetched together: more lines than a core can wait for at once, and well within its first cache.
BATCH = 32


@njit(cache=True, fastmath={"reassoc", "contract"})
def epoch(X: Matrix, y: Indices, order: Indices, weights: Vector) -> float:
    columns = X.shape[1]
    touched = 0.0
    for place in range(len(order)):
        if place % BATCH == 0:
            for i in order[place : place + BATCH]:
                touched += y[i] + X[i, columns - 1]
                for j in range(0, columns, 8):
                    touched += X[i, j]
        i = order[place]
        score = weights[columns]
        for j in range(columns):
            score += X[i, j] * weights[j]
        error = y[i] - (1 if score > 0 else 0)
        if error:
            for j in range(columns):
                weights[j] += error * X[i, j]
            weights[columns] += error
    return touched  # Or the compiler would remove the reads.


def run(X: Matrix, y: Indices, epochs: int, seed: int | None) -> Vector:
    weights = np.zeros(X.shape[1] + 1)
    for order in epoch_orders(len(X), epochs, seed):
        epoch(X, y, order, weights)
    return weights
