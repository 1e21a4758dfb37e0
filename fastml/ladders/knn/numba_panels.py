"""Store blocks of rows column by column, so that a vector holds the same column of several rows."""

import numpy as np
from numba import njit

from fastml._core.types import Array, Indices, Matrix
from fastml.ladders.knn.numba_top_k import empty_lists, insert
from fastml.ladders.knn.panels import pack

PARENT = "numba_fastmath"
# Rows in a panel. At 32 columns it takes 16 KB, and stays in the first cache for all the queries.
WIDTH = 128


@njit(cache=True, fastmath={"contract"})
def search(panels: Array, queries: Matrix, best: Matrix, nearest: Indices) -> None:
    count, columns, width = panels.shape
    distances = np.empty(width, np.float32)
    for p in range(count):
        for q in range(len(queries)):
            distances[:] = 0
            for j in range(columns):
                value = queries[q, j]
                for lane in range(width):
                    difference = panels[p, j, lane] - value
                    distances[lane] += difference * difference
            limit, closer = best[q, -1], False
            for lane in range(width):  # With no branch in it, this loop is vectorised too.
                closer |= distances[lane] < limit
            if closer:
                for lane in range(width):
                    if distances[lane] < best[q, -1]:
                        insert(best, nearest, q, distances[lane], p * width + lane)


def run(X: Matrix, queries: Matrix, k: int) -> Indices:
    best, nearest = empty_lists(len(queries), k)
    search(pack(X, WIDTH), queries, best, nearest)
    return nearest
