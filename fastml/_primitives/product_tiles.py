"""The product of the data with many weight vectors, on the register tile.

In every `weights` here, the last column holds the offsets.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastml._core.compile import kernel
from fastml._core.cpu import REGISTER_BYTES
from fastml._core.types import Array, Matrix, Vector
from fastml._primitives.access import entry, load, store
from fastml._primitives.dots import RUN_ROWS
from fastml._primitives.lanes import fma, width, zeros
from fastml._primitives.rows import prefetch_row
from fastml._primitives.tile import (
    TILE_REGISTERS,
    TILE_ROWS,
    aligned_zeros,
    dot_tile,
    fold_tile,
    round_up,
    tile_columns,
    weight_panels,
)
from fastml._primitives.transposed import NO_TARGETS, ROW_MULTIPLE, fill_transposed, kernel_arguments

# A chunk and its results: for the first-level cache by rows, the second-level by columns.
ENTRIES_BY_ROWS, ENTRIES_BY_COLUMNS, FEWEST_CHUNK_ROWS = 4096, 32_768, 32
# The hardware keeps up with shorter rows than this.
FEWEST_FETCHED = 24
# Up to this many outputs, results are copied out faster by columns than by rows.
SHORT_RESULT = 16
# A whole number of tiles, and of the vectors that `fill_transposed` writes.
WIDENED_ROWS = 3 * ROW_MULTIPLE
# Outputs in the lanes of a tile no wider than a cache line leave few of them empty.
NARROW_REGISTERS = min(TILE_REGISTERS, 64 // REGISTER_BYTES)
# Rows are read in place for outputs that fill this share of those lanes, up to this many more outputs than
# columns, and up to this many in all.
LEAST_FILLED, MOST_SURPLUS, MOST_IN_PLACE = 0.5, 24, 128


def tile_work(X: Any, weights: Matrix, origin: Vector | None) -> Callable[..., bool]:
    """Return the quickest `work(X, out, start, stop)`. X has at least a tile's rows."""
    n_outputs, n_columns, dtype = len(weights), X.shape[1], weights.dtype
    narrow = NARROW_REGISTERS * REGISTER_BYTES // dtype.itemsize
    readable = origin is None and isinstance(X, np.ndarray) and X.flags.c_contiguous and X.dtype == dtype
    if readable and LEAST_FILLED * narrow <= n_outputs <= min(n_columns + MOST_SURPLUS, MOST_IN_PLACE):
        return partial(_block_in_place, weight_panels(weights, narrow))
    shift = np.zeros(n_columns) if origin is None else origin
    if n_outputs > n_columns and n_outputs >= tile_columns(dtype):
        return partial(_block_widened, _overlapping_panels(weights), shift)
    padding = np.zeros((-n_outputs % TILE_ROWS, n_columns + 1), dtype)
    return partial(_block_by_tiles, np.concatenate((weights, padding)), shift)


def _block_in_place(panels: Array, X: Matrix, out: Matrix, start: int, stop: int) -> bool:
    results = aligned_zeros((TILE_ROWS, len(panels) * panels.shape[2]), out.dtype)
    return _in_place(panels, X, out, results, start, stop)


@kernel
def _in_place(panels: Array, X: Matrix, out: Matrix, results: Matrix, start: int, stop: int) -> bool:
    """Outputs lie in the lanes, so that row-major X needs no copy. Its last tile overlaps the one before."""
    finite, like = True, zeros(out.dtype, NARROW_REGISTERS)
    for first in range(start, stop, TILE_ROWS):
        top = min(first, len(X) - TILE_ROWS)
        for panel in range(len(panels)):
            tile = fold_tile(fma, like, X, top, panels[panel], 0, 0, X.shape[1])
            offsets = load(panels, (panel, X.shape[1], 0), like)
            for i in range(TILE_ROWS):
                store(results, (i, panel * width(like)), tile[i] + offsets)
        for row in range(first, min(first + TILE_ROWS, stop)):
            source, target = results[row - top], out[row]
            for output in range(len(target)):
                target[output] = source[output]
            finite &= abs(source[0]) < np.inf
    return finite


def _block_by_tiles(weights: Matrix, origin: Vector, X: Any, out: Matrix, start: int, stop: int) -> bool:
    by_rows = isinstance(X, np.ndarray) and X.flags.c_contiguous
    entries, fewest = (ENTRIES_BY_ROWS, 1) if by_rows else (ENTRIES_BY_COLUMNS, 4 * FEWEST_CHUNK_ROWS)
    n_rows = min(max(entries // sum(weights.shape), fewest), RUN_ROWS, stop - start)
    n_rows = round_up(n_rows, max(FEWEST_CHUNK_ROWS, tile_columns(out.dtype)))
    # The extra entries spread the rows of each buffer over the cache's sets.
    chunk, results = (aligned_zeros((size, n_rows + ROW_MULTIPLE), out.dtype) for size in weights.shape[::-1])
    fetched = (X if X.shape[1] >= FEWEST_FETCHED else X[:0]) if by_rows else NO_TARGETS
    return _by_tiles(
        weights, origin, X, fetched, *kernel_arguments(None, None), out, chunk, results, start, stop
    )


@kernel
def _by_tiles(
    weights: Matrix,
    origin: Vector,
    X: Any,
    fetched: Matrix,
    no_targets: Matrix,
    no_weights: Vector,
    out: Matrix,
    chunk: Matrix,
    results: Matrix,
    start: int,
    stop: int,
) -> bool:
    """Rows lie in the lanes, so that few columns or outputs waste none.

    `fetched` is X if its next rows should be asked for while the tiles run, and otherwise empty.
    """
    finite, step, wide = True, chunk.shape[1] - ROW_MULTIPLE, width(zeros(chunk.dtype, TILE_REGISTERS))
    for first in range(start, stop, step):
        count = min(step, stop - first)
        fill_transposed(X, no_targets, no_weights, origin, chunk, first, count)
        for row in range(0, count, wide):
            for ahead in range(wide if len(fetched) else 0):
                prefetch_row(fetched, first + step + row + ahead)
            for output in range(0, len(weights), TILE_ROWS):
                tile = dot_tile(weights, output, chunk, row)
                for i in range(TILE_ROWS):
                    store(results, (output + i, row), tile[i])
        target = out[first : first + count]
        if out.shape[1] <= SHORT_RESULT:
            for output in range(out.shape[1]):
                for row in range(count):
                    target[row, output] = results[output, row]
        else:
            for row in range(count):
                for output in range(out.shape[1]):
                    target[row, output] = results[output, row]
        for row in range(count):
            finite &= abs(results[0, row]) < np.inf
    return finite


def _overlapping_panels(weights: Matrix) -> Array:
    """Return `weights.T` in panels one tile wide. The last overlaps its neighbour, so that it is full."""
    wide = tile_columns(weights.dtype)
    starts = np.minimum(np.arange(0, len(weights), wide), len(weights) - wide)
    panels = aligned_zeros((len(starts), weights.shape[1], wide), weights.dtype)
    panels[:] = weights[starts[:, None] + np.arange(wide)].transpose(0, 2, 1)
    return panels


def _block_widened(panels: Array, origin: Vector, X: Any, out: Matrix, start: int, stop: int) -> bool:
    chunk = aligned_zeros((panels.shape[1], WIDENED_ROWS), out.dtype)
    return _widen(panels, origin, X, *kernel_arguments(None, None), out, chunk, start, stop)


@kernel
def _widen(
    panels: Array,
    origin: Vector,
    X: Any,
    no_targets: Matrix,
    no_weights: Vector,
    out: Matrix,
    chunk: Matrix,
    start: int,
    stop: int,
) -> bool:
    """For more outputs than columns: outputs lie in the lanes, so that tiles go straight to `out`."""
    finite, wide = True, panels.shape[2]
    for first in range(start, stop, WIDENED_ROWS):
        count = min(WIDENED_ROWS, stop - first)
        fill_transposed(X, no_targets, no_weights, origin, chunk, first, count)
        for row in range(0, count, TILE_ROWS):
            for panel in range(len(panels)):
                tile = dot_tile(chunk.T, row, panels[panel], 0)
                for i in range(TILE_ROWS):
                    if row + i < count:
                        store(out, (first + row + i, min(panel * wide, out.shape[1] - wide)), tile[i])
        for row in range(first, first + count):
            finite &= abs(entry(out, (row, 0))) < np.inf
    return finite
