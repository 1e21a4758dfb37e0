"""Score two rows in one loop, and keep the second score only if the first row changed nothing."""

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
    while place < len(order):
        a, b = order[place], order[min(place + 1, len(order) - 1)]
        score_a = score_b = weights[columns]
        for j in range(columns):
            score_a += X[a, j] * weights[j]
            score_b += X[b, j] * weights[j]
        place += 1
        if not learn(X, a, y[a], score_a, weights) and place < len(order):
            learn(X, b, y[b], score_b, weights)
            place += 1


def run(X: Matrix, y: Indices, epochs: int, seed: int | None) -> Vector:
    weights = np.zeros(X.shape[1] + 1)
    for order in epoch_orders(len(X), epochs, seed):
        epoch(X, y, order, weights)
    return weights
