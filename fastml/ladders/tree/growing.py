"""The loop over nodes, which the first versions share: they differ only in how they find a split."""

from collections.abc import Callable

import numpy as np

from fastml._core.types import Array, Indices, Matrix


def grow(X: Matrix, y: Indices, best_split: Callable[..., tuple[int, float]]) -> tuple[Array, ...]:
    """`best_split(X, y, n_classes)` returns a column, or -1 if there is no cut, and a threshold."""
    n_classes = y.max() + 1
    members, nodes = [np.arange(len(y))], []
    for rows in members:
        labels = y[rows]
        column, threshold = best_split(X[rows], labels, n_classes) if (labels != labels[0]).any() else (-1, 0)
        if column < 0:
            nodes.append((-1, 0.0, -1, -1))
        else:
            nodes.append((column, threshold, len(members), len(members) + 1))
            goes_left = X[rows, column] <= threshold
            members += [rows[goes_left], rows[~goes_left]]
    return tuple(np.array(entries) for entries in zip(*nodes, strict=True))
