"""Sort the rows along one column, and measure only a slab of them around each query."""

import numpy as np

from fastml._core.types import Indices, Matrix

PARENT = "python_loops"
# Rows on each side of a query from which its k-th distance is first bounded.
GUESS = 256


def run(X: Matrix, queries: Matrix, k: int) -> Indices:
    order = np.argsort(X[:, 0])
    columns = np.array(X[order].T, np.float64, order="C")
    nearest = np.empty((len(queries), k), np.intp)
    for place, query in enumerate(queries.astype(np.float64)[:, :, None]):
        middle = columns[0].searchsorted(query[0, 0])
        close = columns[:, max(0, middle - GUESS - k) : middle + GUESS + k]
        radius = np.sqrt(np.partition(((close - query) ** 2).sum(axis=0), k - 1)[k - 1]) * (1 + 1e-9)
        start = columns[0].searchsorted(query[0, 0] - radius)
        stop = columns[0].searchsorted(query[0, 0] + radius, "right")
        distances = ((columns[:, start:stop] - query) ** 2).sum(axis=0)
        best = np.argpartition(distances, k - 1)[:k]
        nearest[place] = order[start + best[np.argsort(distances[best])]]
    return nearest
