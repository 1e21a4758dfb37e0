"""Numba's own threads, each with a share of the queries."""

from numba import njit, prange

from fastml._core.types import Array, Indices, Matrix
from fastml.ladders.knn.numba_panels import WIDTH, search
from fastml.ladders.knn.numba_top_k import empty_lists
from fastml.ladders.knn.panels import pack

PARENT = "numba_panels"
OWN_PROCESS = True
BLOCKS = 8


@njit(cache=True, parallel=True)
def search_blocks(panels: Array, queries: Matrix, best: Matrix, nearest: Indices) -> None:
    for block in prange(BLOCKS):
        start, stop = len(queries) * block // BLOCKS, len(queries) * (block + 1) // BLOCKS
        search(panels, queries[start:stop], best[start:stop], nearest[start:stop])


def run(X: Matrix, queries: Matrix, k: int) -> Indices:
    best, nearest = empty_lists(len(queries), k)
    search_blocks(pack(X, WIDTH), queries, best, nearest)
    return nearest
