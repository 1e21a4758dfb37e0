"""Keep each query's k best in a sorted list. Most rows then cost one comparison, and none is stored."""

import numpy as np
from numba import njit
from numba.extending import register_jitable

from fastml._core.types import Indices, Matrix

PARENT = "numba_loops"


def empty_lists(n_queries: int, k: int) -> tuple[Matrix, Indices]:
    """Return each query's k best distances and their rows, before any row has been seen."""
    return np.full((n_queries, k), np.inf, np.float32), np.zeros((n_queries, k), np.intp)


@register_jitable
def insert(best: Matrix, nearest: Indices, q: int, distance: float, row: int) -> None:
    """Put a row in its place in query q's list, dropping the last."""
    place = best.shape[1] - 1
    while place > 0 and distance < best[q, place - 1]:
        best[q, place], nearest[q, place] = best[q, place - 1], nearest[q, place - 1]
        place -= 1
    best[q, place], nearest[q, place] = distance, row


@njit(cache=True)
def search(X: Matrix, queries: Matrix, best: Matrix, nearest: Indices) -> None:
    rows, columns = X.shape
    for q in range(len(queries)):
        for i in range(rows):
            distance = np.float32(0)
            for j in range(columns):
                difference = X[i, j] - queries[q, j]
                distance += difference * difference
            if distance < best[q, -1]:
                insert(best, nearest, q, distance, i)


def run(X: Matrix, queries: Matrix, k: int) -> Indices:
    best, nearest = empty_lists(len(queries), k)
    search(X, queries, best, nearest)
    return nearest
