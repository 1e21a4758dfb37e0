"""Give up on a row as soon as its partial sum passes the k-th best distance."""

import numpy as np
from numba import njit

from fastml._core.types import Indices, Matrix
from fastml.ladders.knn.numba_top_k import empty_lists, insert

PARENT = "numba_top_k"


@njit(cache=True)
def search(X: Matrix, queries: Matrix, best: Matrix, nearest: Indices) -> None:
    rows, columns = X.shape
    for q in range(len(queries)):
        for i in range(rows):
            distance = np.float32(0)
            for j in range(columns):
                difference = X[i, j] - queries[q, j]
                distance += difference * difference
                if distance >= best[q, -1]:
                    break
            if distance < best[q, -1]:
                insert(best, nearest, q, distance, i)


def run(X: Matrix, queries: Matrix, k: int) -> Indices:
    best, nearest = empty_lists(len(queries), k)
    search(X, queries, best, nearest)
    return nearest
