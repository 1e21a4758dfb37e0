"""Move weight between the two rows that violate optimality most, one kernel value at a time."""

import math

import numpy as np

from fastml._core.types import Matrix, Vector
from fastml.ladders.svm import SCORED_ROWS, TOL, bounds

PARENT = None


def run(X: Matrix, y: Vector, model: str) -> Vector:
    rows, gamma, everyone = X.tolist(), 1 / (X.shape[1] * X.var()), range(len(y))
    low, high, epsilon = bounds(y, model)
    coef, residual = [0.0] * len(y), y.tolist()

    def kernel(a: int, b: int) -> float:
        return math.exp(-gamma * sum((p - q) ** 2 for p, q in zip(rows[a], rows[b], strict=True)))

    while True:
        up, i = max(
            (residual[k] + (epsilon if coef[k] < 0 else -epsilon), k) for k in everyone if coef[k] < high[k]
        )
        down, j = min(
            (residual[k] - (epsilon if coef[k] > 0 else -epsilon), k) for k in everyone if coef[k] > low[k]
        )
        if up - down <= TOL:
            return (y - np.array(residual) + (up + down) / 2)[:SCORED_ROWS]
        room = min((high[i] if coef[i] >= 0 else 0) - coef[i], coef[j] - (low[j] if coef[j] <= 0 else 0))
        step = min((up - down) / max(2 - 2 * kernel(i, j), 1e-12), room)
        coef[i] += step
        coef[j] -= step
        for k in everyone:
            residual[k] -= step * (kernel(i, k) - kernel(j, k))
