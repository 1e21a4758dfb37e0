"""Select the k smallest scores, and sort only those."""

import numpy as np

from fastml._core.types import Indices, Matrix

PARENT = "numpy_matmul"
FAILS_ON = ("rows far from the origin", "two tight clusters far apart")
# Queries in one product: enough for BLAS to reach its speed, without a queries x rows matrix.
BATCH = 128


def run(X: Matrix, queries: Matrix, k: int) -> Indices:
    half_norms = np.einsum("ij,ij->i", X, X) / 2
    nearest = np.empty((len(queries), k), np.intp)
    for start in range(0, len(queries), BATCH):
        # Half the squared distance, less |q|²/2, which is the same for all rows and changes no order.
        scores = queries[start : start + BATCH] @ X.T
        np.subtract(half_norms, scores, out=scores)
        for place, row in enumerate(scores, start):
            best = np.argpartition(row, k - 1)[:k]
            nearest[place] = best[np.argsort(row[best])]
    return nearest
