"""Try every value as the threshold, and count both sides afresh."""

import numpy as np

from fastml._core.types import Array, Indices, Matrix
from fastml.ladders.tree.growing import grow

PARENT = None


def best_split(X: Matrix, y: Indices, n_classes: int) -> tuple[int, float]:
    best, best_column, best_threshold = -1.0, -1, 0.0
    for column in range(X.shape[1]):
        for threshold in X[:, column]:
            left, right = np.zeros(n_classes), np.zeros(n_classes)
            for row in range(len(y)):
                if X[row, column] <= threshold:
                    left[y[row]] += 1
                else:
                    right[y[row]] += 1
            if right.sum() > 0:
                score = (left**2).sum() / left.sum() + (right**2).sum() / right.sum()
                if score > best:
                    best, best_column, best_threshold = score, column, threshold
    return best_column, best_threshold


def run(X: Matrix, y: Indices) -> tuple[Array, ...]:
    return grow(X, y, best_split)
