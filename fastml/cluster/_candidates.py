"""Squared distances from a few candidate seeds to every row of a sample, however far out both lie."""

from typing import Any

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.sparse import SparseRows
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.access import entry, store
from fastml._primitives.lanes import convert, fma, width, zeros
from fastml._primitives.panels import Frame
from fastml._primitives.tile import TILE_REGISTERS, TILE_ROWS, fold_tile
from fastml.cluster._gather import gather_eight
from fastml.cluster._sparse import sparse_dots

# A sparse pair whose squared distance is under this share of its squared norms is measured again.
CANCELLED = 1e-9


@helper
def _add_squared_gap(a: Any, b: Any, sums: Any) -> Any:
    return fma(b - a, b - a, sums)


@kernel
def pack(X: Matrix, rows: Indices, frame: Frame, panels: Array, norms: Vector) -> None:
    """Place the listed `rows` in `panels`, and their squared norms in `norms`."""
    lanes = panels.shape[2]
    for at in range(0, len(panels) * lanes, 8):
        store(norms, at, gather_eight(X, rows, at, frame, panels[at // lanes], at % lanes))


@kernel
def dense_gaps(panels: Array, chosen: Matrix, candidates: Indices, gaps: Matrix) -> None:
    """Fill `gaps[c, row]` for one tile of candidates, whose values are first copied into `chosen`."""
    lanes, start = panels.shape[2], zeros(panels.dtype, TILE_REGISTERS)
    for c in range(len(candidates)):
        panel, lane = candidates[c] // lanes, candidates[c] % lanes
        for column in range(panels.shape[1]):
            chosen[c, column] = entry(panels, (panel, column, lane))
    for panel in range(len(panels)):
        for lane in range(0, lanes, width(start)):
            tile = fold_tile(_add_squared_gap, start, chosen, 0, panels[panel], lane, 0, panels.shape[1])
            for c in range(TILE_ROWS):
                store(gaps, (c, panel * lanes + lane), convert(tile[c], np.float64))


@helper
def _sparse_gap(X: Any, one: int, other: int) -> float:
    """Return the squared distance between two sparse rows, walking along both."""
    a, b, squared = X.indptr[one], X.indptr[other], 0.0
    while a < X.indptr[one + 1] or b < X.indptr[other + 1]:
        column_a = X.indices[a] if a < X.indptr[one + 1] else X.shape[1]
        column_b = X.indices[b] if b < X.indptr[other + 1] else X.shape[1]
        in_a, in_b = column_a <= column_b, column_b <= column_a
        squared += ((X.data[a] if in_a else 0.0) - (X.data[b] if in_b else 0.0)) ** 2
        a, b = a + in_a, b + in_b
    return squared


@kernel
def sparse_gaps(X: SparseRows, norms: Vector, by_column: Matrix, candidates: Indices, gaps: Matrix) -> None:
    """As `dense_gaps`, given the rows' squared norms. `by_column` is zeros, with a spare last row."""
    for c in range(len(candidates)):
        for stored in range(X.indptr[candidates[c]], X.indptr[candidates[c] + 1]):
            by_column[X.indices[stored], c] = X.data[stored]
    for row in range(X.shape[0]):
        sparse_dots(X, row, by_column, by_column[-1])
        for c in range(len(candidates)):
            size = norms[row] + norms[candidates[c]]
            gap = size - 2 * by_column[-1, c]
            gaps[c, row] = gap if gap > CANCELLED * size else _sparse_gap(X, row, candidates[c])
    for c in range(len(candidates)):
        for stored in range(X.indptr[candidates[c]], X.indptr[candidates[c] + 1]):
            by_column[X.indices[stored], c] = 0
