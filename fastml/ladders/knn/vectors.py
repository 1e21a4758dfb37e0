"""Say which numbers live in vector registers: the sums never go to memory."""

from typing import Any

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.cpu import REGISTER_BYTES
from fastml._core.types import Array, Indices, Matrix
from fastml._primitives.access import load
from fastml._primitives.lanes import bits, fma, lowest_bit, zeros
from fastml.ladders.knn.numba_top_k import empty_lists, insert
from fastml.ladders.knn.panels import pack

PARENT = "numba_panels"
REGISTERS = 4
WIDTH = REGISTERS * REGISTER_BYTES // 4


@helper
def offer(best: Matrix, nearest: Indices, q: int, distances: Any, first_row: int) -> None:
    """Insert the lanes that beat query q's k-th best. One comparison tests them all."""
    closer = bits(distances < best[q, -1])
    while closer:
        lane = lowest_bit(closer)
        closer ^= 1 << lane
        if distances[lane] < best[q, -1]:
            insert(best, nearest, q, distances[lane], first_row + lane)


@kernel
def search(panels: Array, queries: Matrix, best: Matrix, nearest: Indices) -> None:
    count, columns, width = panels.shape
    for p in range(count):
        for q in range(len(queries)):
            distances = zeros(np.float32, REGISTERS)
            for j in range(columns):
                difference = load(panels, (p, j, 0), distances) - queries[q, j]
                distances = fma(difference, difference, distances)
            offer(best, nearest, q, distances, p * width)


def run(X: Matrix, queries: Matrix, k: int) -> Indices:
    best, nearest = empty_lists(len(queries), k)
    search(pack(X, WIDTH), queries, best, nearest)
    return nearest
