"""The matrix-product trick on centred data as a filter, then a float64 recheck of the rows that it keeps."""

import numpy as np

from fastml._core.types import Indices, Matrix

PARENT = "numpy_partition"
BATCH = 128


def run(X: Matrix, queries: Matrix, k: int) -> Indices:
    centre = X.mean(axis=0)
    rows, targets = X - centre, queries - centre
    half_norms = np.einsum("ij,ij->i", rows, rows) / 2
    # A sum of n products is off by at most about n roundings of the sum of their sizes.
    rounding = (X.shape[1] + 4) * np.finfo(np.float32).eps
    slack = rounding * (2 * half_norms.max() + np.einsum("ij,ij->i", targets, targets))
    nearest = np.empty((len(queries), k), np.intp)
    for start in range(0, len(queries), BATCH):
        scores = targets[start : start + BATCH] @ rows.T
        np.subtract(half_norms, scores, out=scores)
        for place, row in enumerate(scores, start):
            kept = np.flatnonzero(row <= np.partition(row, k - 1)[k - 1] + 2 * slack[place])
            distances = ((X[kept].astype(np.float64) - queries[place]) ** 2).sum(axis=1)
            nearest[place] = kept[np.argsort(distances, kind="stable")[:k]]
    return nearest
