"""Ask for a row some turns before it is needed, and carry on without waiting."""

import numpy as np

from fastml._core.compile import kernel
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.access import prefetch
from fastml._primitives.rows import prefetch_row
from fastml.ladders.perceptron.orders import epoch_orders

PARENT = "numba_fastmath"
# The time that memory takes to answer, over the time that a row takes, with some to spare.
ROWS_AHEAD = 12


@kernel(reassociate=True)
def epoch(X: Matrix, y: Indices, order: Indices, weights: Vector) -> None:
    columns = X.shape[1]
    for place in range(len(order)):
        later = order[min(place + ROWS_AHEAD, len(order) - 1)]
        prefetch_row(X, later)
        prefetch(y, later)
        i = order[place]
        score = weights[columns]
        for j in range(columns):
            score += X[i, j] * weights[j]
        error = y[i] - (1 if score > 0 else 0)
        if error:
            for j in range(columns):
                weights[j] += error * X[i, j]
            weights[columns] += error


def run(X: Matrix, y: Indices, epochs: int, seed: int | None) -> Vector:
    weights = np.zeros(X.shape[1] + 1)
    for order in epoch_orders(len(X), epochs, seed):
        epoch(X, y, order, weights)
    return weights
