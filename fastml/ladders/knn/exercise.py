"""Exercise: make the matrix-product trick exact, by using it only as a filter.

A float32 score is within `slack` of the true one. So a true neighbour's score is at most the k-th smallest
score plus twice the slack. Keep every such row, measure those again by subtraction in float64, and return
the k nearest. Then count the rows kept when the data are far from the origin, and find a way to keep fewer.
"""

import numpy as np

from fastml._core.types import Indices, Matrix

PARENT = "numpy_partition"
BATCH = 128


def run(X: Matrix, queries: Matrix, k: int) -> Indices:
    half_norms = np.einsum("ij,ij->i", X, X) / 2
    # A sum of n products is off by at most about n roundings of the sum of their sizes.
    rounding = (X.shape[1] + 4) * np.finfo(np.float32).eps
    slack = rounding * (2 * half_norms.max() + np.einsum("ij,ij->i", queries, queries))
    nearest = np.empty((len(queries), k), np.intp)
    for start in range(0, len(queries), BATCH):
        scores = queries[start : start + BATCH] @ X.T
        np.subtract(half_norms, scores, out=scores)
        for place, row in enumerate(scores, start):
            kept = np.flatnonzero(row <= np.partition(row, k - 1)[k - 1] + 0 * slack[place])
            # Your turn: replace the 0 above, and order the kept rows by their true distances.
            nearest[place] = kept[:k]
    return nearest
