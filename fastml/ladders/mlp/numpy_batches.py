"""A batch at a time, so that each layer is one matrix product."""

import math

import numpy as np

from fastml._core.types import Indices, Matrix

PARENT = "python_loops"


def run(
    X: Matrix, y: Indices, queries: Matrix, hidden: int, epochs: int, batch_size: int, rate: float
) -> Indices:
    random = np.random.default_rng(0)
    shapes = [(X.shape[1], hidden), (hidden,), (hidden, y.max() + 1), (y.max() + 1,)]
    weights = [random.normal(0, shape[0] ** -0.5, shape).astype(X.dtype) for shape in shapes]
    velocities, squares = [np.zeros_like(w) for w in weights], [np.zeros_like(w) for w in weights]
    first, first_bias, second, second_bias = weights
    step = 0
    for _ in range(epochs):
        order = random.permutation(len(X))
        for start in range(0, len(X), batch_size):
            batch = order[start : start + batch_size]
            inputs = X[batch]
            values = np.maximum(inputs @ first + first_bias, 0)
            sums = values @ second + second_bias
            errors = np.exp(sums - sums.max(axis=1, keepdims=True))
            errors /= errors.sum(axis=1, keepdims=True)
            errors[np.arange(len(batch)), y[batch]] -= 1
            errors /= len(batch)
            blame = (errors @ second.T) * (values > 0)
            gradients = [inputs.T @ blame, blame.sum(axis=0), values.T @ errors, errors.sum(axis=0)]
            step += 1
            size = rate * math.sqrt(1 - 0.999**step) / (1 - 0.9**step)
            for weight, velocity, square, gradient in zip(
                weights, velocities, squares, gradients, strict=True
            ):
                velocity += 0.1 * (gradient - velocity)
                square += 0.001 * (gradient * gradient - square)
                weight -= size * velocity / (np.sqrt(square) + 1e-8)
    return (np.maximum(queries @ first + first_bias, 0) @ second + second_bias).argmax(axis=1)
