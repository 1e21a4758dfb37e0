"""Sort each column, so that running counts score every cut at once."""

import numpy as np

from fastml._core.types import Array, Indices, Matrix
from fastml.ladders.tree.growing import grow

PARENT = "python_loops"


def best_split(X: Matrix, y: Indices, n_classes: int) -> tuple[int, float]:
    best, best_column, best_threshold = -1.0, -1, 0.0
    n_left = np.arange(1, len(y))[:, None]
    order = np.argsort(X, axis=0)
    values = np.take_along_axis(X, order, axis=0)
    counts = np.cumsum(y[order] == np.arange(n_classes)[:, None, None], axis=1)
    left, right = counts[:, :-1], counts[:, -1:] - counts[:, :-1]
    scores = (left**2).sum(axis=0) / n_left + (right**2).sum(axis=0) / n_left[::-1]
    scores[values[:-1] == values[1:]] = -1
    if scores.max() > best:
        position, best_column = divmod(int(scores.argmax()), X.shape[1])
        best_threshold = values[position, best_column]
    return best_column, best_threshold


def run(X: Matrix, y: Indices) -> tuple[Array, ...]:
    return grow(X, y, best_split)
