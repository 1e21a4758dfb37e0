"""Exercise: one pass over a column-major table, as a DataFrame holds it.

Walking along a row of such a table touches one cache line for each number. Take BLOCK rows at a time
instead, and go down each column of the block: once for the errors, and again, while the block is still
in the cache, for the gradient. The second half is missing, and the first forgets some rows.
"""

import numpy as np
from numba import njit

from fastml._core.types import Matrix, Vector

PARENT = "numba_fastmath"
BLOCK = 1024


@njit(fastmath={"reassoc", "contract"})
def run(X: Matrix, y: Vector, weights: Vector) -> Vector:
    rows, columns = X.shape
    gradient = np.zeros(columns)
    errors = np.empty(BLOCK)
    for start in range(0, rows - BLOCK + 1, BLOCK):
        count = BLOCK
        for i in range(count):
            errors[i] = -y[start + i]
        for j in range(columns):
            column = X.T[j][start : start + count]
            weight = weights[j]
            for i in range(count):
                errors[i] += column[i] * weight
        # Your turn: add this block's share to each gradient[j].
    return gradient * (2 / rows)
