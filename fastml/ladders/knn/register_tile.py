"""Six queries share each load of a panel, and the matrix-product trick halves the arithmetic."""

import numpy as np

from fastml._core.compile import kernel
from fastml._core.types import Array, Indices, Matrix
from fastml._primitives.access import load
from fastml._primitives.tile import TILE_ROWS, dot_tile, tile_columns
from fastml.ladders.knn.numba_top_k import empty_lists
from fastml.ladders.knn.panels import pack
from fastml.ladders.knn.vectors import offer

PARENT = "vectors"
FAILS_ON = ("rows far from the origin", "two tight clusters far apart")
WIDTH = tile_columns(np.float32)


@kernel
def search(panels: Array, half_norms: Matrix, queries: Matrix, best: Matrix, nearest: Indices) -> None:
    count, _, width = panels.shape
    for p in range(count):
        for q in range(0, len(queries), TILE_ROWS):
            dots = dot_tile(queries, q, panels[p], 0)
            norms = load(half_norms, (p, 0), dots[0])
            # Written out, since indexing the tile with a variable would move it to memory.
            offer(best, nearest, q, norms - dots[0], p * width)
            offer(best, nearest, q + 1, norms - dots[1], p * width)
            offer(best, nearest, q + 2, norms - dots[2], p * width)
            offer(best, nearest, q + 3, norms - dots[3], p * width)
            offer(best, nearest, q + 4, norms - dots[4], p * width)
            offer(best, nearest, q + 5, norms - dots[5], p * width)


def prepare(X: Matrix) -> tuple[Array, Matrix]:
    """Return the panels, and half of each row's squared norm in the same order."""
    panels = pack(X, WIDTH)
    return panels, np.einsum("pjl,pjl->pl", panels, panels) / 2


def find(panels: Array, half_norms: Matrix, queries: Matrix, k: int) -> Indices:
    """Search for any number of queries, by padding them to whole tiles."""
    padded = np.pad(queries, ((0, -len(queries) % TILE_ROWS), (0, 0)))
    best, nearest = empty_lists(len(padded), k)
    search(panels, half_norms, padded, best, nearest)
    return nearest[: len(queries)]


def run(X: Matrix, queries: Matrix, k: int) -> Indices:
    return find(*prepare(X), queries, k)
