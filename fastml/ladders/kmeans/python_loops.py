"""Every row against every centre, in plain Python."""

from typing import Any

import numpy as np

from fastml._core.types import Matrix, Vector

PARENT = None


def nearest(x: Vector, centres: Matrix) -> int:
    label, best = 0, np.inf
    for centre in range(len(centres)):
        squared: Any = np.float32(0)
        for j in range(len(x)):
            squared += (x[j] - centres[centre, j]) ** 2
        if squared < best:
            label, best = centre, squared
    return label


def add_rows(X: Matrix, centres: Matrix, sums: Matrix) -> None:
    """Add each row to its nearest centre's sums; the last column counts them."""
    for i in range(len(X)):
        label = nearest(X[i], centres)
        for j in range(X.shape[1]):
            sums[label, j] += X[i, j]
        sums[label, -1] += 1


def run(X: Matrix, start: Matrix, steps: int) -> Matrix:
    centres = start.copy()
    for _ in range(steps):
        sums = np.zeros((len(centres), X.shape[1] + 1))
        add_rows(X, centres, sums)
        np.divide(sums[:, :-1], sums[:, -1:], out=centres, where=sums[:, -1:] > 0)
    return centres
