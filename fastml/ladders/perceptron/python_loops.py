"""Rosenblatt's rule, one number at a time."""

import numpy as np

from fastml._core.types import Indices, Matrix, Vector
from fastml.ladders.perceptron.orders import epoch_orders

PARENT = None


def epoch(X: Matrix, y: Indices, order: Indices, weights: Vector) -> None:
    columns = X.shape[1]
    for place in range(len(order)):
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
