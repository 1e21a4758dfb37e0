"""Distances from one matrix product, and sums from another."""

import numpy as np

from fastml._core.types import Matrix

PARENT = "python_loops"


def run(X: Matrix, start: Matrix, steps: int) -> Matrix:
    centres = start.copy()
    for _ in range(steps):
        # |x|² is the same for every centre, so the nearest has the greatest x·c - |c|²/2.
        scores = X @ centres.T
        scores -= (centres**2).sum(axis=1) / 2
        members = np.zeros_like(scores)
        members[np.arange(len(X)), scores.argmax(axis=1)] = 1
        counts = members.sum(axis=0)[:, None]
        np.divide(members.T @ X, counts, out=centres, where=counts > 0)
    return centres
