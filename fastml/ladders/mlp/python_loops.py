"""Backpropagation as the textbook states it: one row, one unit and one weight at a time."""

import math
import random

import numpy as np

from fastml._core.types import Indices, Matrix

PARENT = None

#: A list of weights for each unit. The last is its bias.
Layer = list[list[float]]


def forward(layers: list[Layer], row: list[float]) -> tuple[list[float], list[float], list[float]]:
    inputs = [*row, 1.0]
    values = [max(0.0, sum(w * x for w, x in zip(unit, inputs, strict=True))) for unit in layers[0]] + [1.0]
    return inputs, values, [sum(w * v for w, v in zip(unit, values, strict=True)) for unit in layers[1]]


def add_gradient(layers: list[Layer], gradients: list[Layer], row: list[float], label: int) -> None:
    inputs, values, sums = forward(layers, row)
    powers = [math.exp(value - max(sums)) for value in sums]
    errors = [power / sum(powers) - (k == label) for k, power in enumerate(powers)]
    for j, value in enumerate(values):
        blame = 0.0
        for k, error in enumerate(errors):
            gradients[1][k][j] += error * value
            blame += error * layers[1][k][j]
        if value > 0 and j < len(layers[0]):
            for i, x in enumerate(inputs):
                gradients[0][j][i] += blame * x


def run(
    X: Matrix, y: Indices, queries: Matrix, hidden: int, epochs: int, batch_size: int, rate: float
) -> Indices:
    chance, cases = random.Random(0), list(zip(X.tolist(), y.tolist(), strict=True))
    shapes = [(hidden, X.shape[1] + 1), (int(y.max()) + 1, hidden + 1)]
    layers = [[[chance.gauss(0, n**-0.5) for _ in range(n)] for _ in range(units)] for units, n in shapes]

    def zeros() -> list[Layer]:
        return [[[0.0] * n for _ in range(units)] for units, n in shapes]

    velocities, squares, step = zeros(), zeros(), 0
    for _ in range(epochs):
        chance.shuffle(cases)
        for start in range(0, len(cases), batch_size):
            batch, gradients, step = cases[start : start + batch_size], zeros(), step + 1
            for row, label in batch:
                add_gradient(layers, gradients, row, label)
            size = rate * math.sqrt(1 - 0.999**step) / (1 - 0.9**step)
            for layer in zip(layers, velocities, squares, gradients, strict=True):
                for weights, velocity, square, gradient in zip(*layer, strict=True):
                    for i in range(len(weights)):
                        velocity[i] += 0.1 * (gradient[i] / len(batch) - velocity[i])
                        square[i] += 0.001 * ((gradient[i] / len(batch)) ** 2 - square[i])
                        weights[i] -= size * velocity[i] / (math.sqrt(square[i]) + 1e-8)
    scores = [forward(layers, query)[2] for query in queries.tolist()]
    return np.array([row.index(max(row)) for row in scores])
