"""Keep the sums between steps, and move only the rows that change cluster."""

from typing import Any

import numpy as np
from numba import njit

from fastml._core.types import Indices, Matrix, Vector
from fastml.ladders.threads import map_blocks

PARENT = "skip_by_bounds"


@njit(cache=True, fastmath={"reassoc", "contract"})
def nearest(x: Vector, centres: Matrix) -> tuple[int, float]:
    """Return the nearest centre, and how much further the next one is."""
    label, best, second = 0, np.inf, np.inf
    for centre in range(len(centres)):
        squared: Any = np.float32(0)
        for j in range(len(x)):
            squared += (x[j] - centres[centre, j]) ** 2
        second = min(second, max(best, squared))
        if squared < best:
            label, best = centre, squared
    return label, np.sqrt(second) - np.sqrt(best)


@njit(cache=True, nogil=True)
def add_rows(
    X: Matrix, centres: Matrix, sums: Matrix, labels: Indices, margins: Vector, losses: Vector
) -> None:
    """Record in `sums` the rows that change cluster; the last column counts them."""
    for i in range(len(X)):
        margins[i] -= losses[labels[i]]
        if margins[i] > 0:
            continue
        old = labels[i]
        labels[i], margins[i] = nearest(X[i], centres)
        if labels[i] != old:
            for j in range(X.shape[1]):
                sums[labels[i], j] += X[i, j]
            sums[labels[i], -1] += 1
            if old >= 0:
                for j in range(X.shape[1]):
                    sums[old, j] -= X[i, j]
                sums[old, -1] -= 1


def run(X: Matrix, start: Matrix, steps: int) -> Matrix:
    centres = start.copy()
    labels, margins, losses = np.full(len(X), -1), np.zeros(len(X)), np.zeros(len(centres))
    sums = np.zeros((len(centres), X.shape[1] + 1))

    def work(block: slice) -> Matrix:
        changes = np.zeros_like(sums)
        add_rows(X[block], centres, changes, labels[block], margins[block], losses)
        return changes

    for _ in range(steps):
        sums += np.sum(map_blocks(work, len(X)), axis=0)
        before = centres.copy()
        np.divide(sums[:, :-1], sums[:, -1:], out=centres, where=sums[:, -1:] > 0)
        # At worst a row's own centre moved away from it, and the fastest centre towards it.
        shifts = np.linalg.norm(centres - before, axis=1)
        losses[:] = shifts + shifts.max()
    return centres
