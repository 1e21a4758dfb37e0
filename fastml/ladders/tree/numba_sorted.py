"""Move one row across at a time, and update the score in constant time."""

import numpy as np
from numba import njit

from fastml._core.types import Array, Indices, Matrix
from fastml.ladders.tree.growing import grow

PARENT = "numba_recount"


@njit(cache=True)
def best_split(X: Matrix, y: Indices, n_classes: int) -> tuple[int, float]:
    best, best_column, best_threshold = -1.0, -1, 0.0
    totals = np.bincount(y, minlength=n_classes)
    for column in range(X.shape[1]):
        order = np.argsort(X[:, column])
        left, right = np.zeros_like(totals), totals.copy()
        left_squares, right_squares = 0, (totals**2).sum()
        for i in range(len(y) - 1):
            label = y[order[i]]
            left_squares += 2 * left[label] + 1
            right_squares -= 2 * right[label] - 1
            left[label] += 1
            right[label] -= 1
            score = left_squares / (i + 1) + right_squares / (len(y) - i - 1)
            if score > best and X[order[i], column] < X[order[i + 1], column]:
                best, best_column, best_threshold = score, column, X[order[i], column]
    return best_column, best_threshold


def run(X: Matrix, y: Indices) -> tuple[Array, ...]:
    return grow(X, y, best_split)
