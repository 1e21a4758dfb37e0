"""Exercise: beat `numba_loops` without reordering any sum, by scoring two rows in one loop.

The two rows are fetched together and their sums do not wait for each other. But this draft learns other
weights than the rule does, and it loses the last row of an odd count. Mend both, then try four rows.
"""

import numpy as np
from numba import njit

from fastml._core.types import Indices, Matrix, Vector
from fastml.ladders.perceptron.orders import epoch_orders

PARENT = "numba_loops"


@njit(inline="always")
def learn(X: Matrix, i: int, label: int, score: float, weights: Vector) -> bool:
    """Apply the rule to one row, and return whether the weights changed."""
    error = label - (1 if score > 0 else 0)
    if error:
        for j in range(X.shape[1]):
            weights[j] += error * X[i, j]
        weights[X.shape[1]] += error
    return error != 0


@njit
def epoch(X: Matrix, y: Indices, order: Indices, weights: Vector) -> None:
    columns = X.shape[1]
    place = 0
    while place + 1 < len(order):
        a, b = order[place], order[place + 1]
        score_a = score_b = weights[columns]
        for j in range(columns):
            score_a += X[a, j] * weights[j]
            score_b += X[b, j] * weights[j]
        learn(X, a, y[a], score_a, weights)
        learn(X, b, y[b], score_b, weights)
        place += 2


def run(X: Matrix, y: Indices, epochs: int, seed: int | None) -> Vector:
    weights = np.zeros(X.shape[1] + 1)
    for order in epoch_orders(len(X), epochs, seed):
        epoch(X, y, order, weights)
    return weights
