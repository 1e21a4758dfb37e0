"""Exercise: do not read a row that is skipped.

`skip_by_bounds` still adds every row to the sums in every step. Keep the sums from step to step, and
touch them only when a row changes cluster. Here a row joins its new cluster, but never leaves its old one.
"""

from typing import Any

import numpy as np
from numba import njit

from fastml._core.types import Indices, Matrix, Vector
from fastml.ladders.threads import map_blocks

PARENT = "skip_by_bounds"


@njit(fastmath={"reassoc", "contract"})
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


@njit(nogil=True)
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
            # Your turn. Before the first step, `old` is -1.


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
