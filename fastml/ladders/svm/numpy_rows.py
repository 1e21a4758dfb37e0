"""Compute whole kernel rows with a matrix product, and keep them."""

from functools import cache

import numpy as np

from fastml._core.types import Matrix, Vector
from fastml.ladders.svm import SCORED_ROWS, TOL, bounds

PARENT = "python_loops"


def run(X: Matrix, y: Vector, model: str) -> Vector:
    norms, gamma = (X**2).sum(axis=1), 1 / (X.shape[1] * X.var())
    low, high, epsilon = bounds(y, model)
    coef, residual = np.zeros(len(y)), y.copy()

    @cache
    def kernel(row: int) -> Vector:
        return np.exp(gamma * (2 * (X @ X[row]) - norms - norms[row]))

    while True:
        up = np.where(coef < high, residual + np.where(coef < 0, epsilon, -epsilon), -np.inf)
        down = np.where(coef > low, residual - np.where(coef > 0, epsilon, -epsilon), np.inf)
        i, j = up.argmax(), down.argmin()
        if up[i] - down[j] <= TOL:
            return (y - residual + (up[i] + down[j]) / 2)[:SCORED_ROWS]
        room = min((high[i] if coef[i] >= 0 else 0) - coef[i], coef[j] - (low[j] if coef[j] <= 0 else 0))
        step = min((up[i] - down[j]) / max(2 - 2 * kernel(i)[j], 1e-12), room)
        coef[i] += step
        coef[j] -= step
        residual -= step * (kernel(i) - kernel(j))
