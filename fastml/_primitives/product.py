"""The product of the data with a few weight vectors: `(X - origin) @ weights.T + offsets`."""

from functools import partial
from operator import and_
from typing import Any

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.columns import reading_columns
from fastml._core.compile import kernel
from fastml._core.sparse import SparseRows, row_cost
from fastml._core.table import read_only
from fastml._core.types import Array, Matrix, Vector
from fastml._primitives.access import entry, store
from fastml._primitives.dots import RUN_ROWS, block_by_dots
from fastml._primitives.lanes import width, zeros
from fastml._primitives.rows import prefetch_row
from fastml._primitives.tile import TILE_REGISTERS, TILE_ROWS, aligned_zeros, dot_tile, round_up, tile_columns
from fastml._primitives.transposed import NO_TARGETS, ROW_MULTIPLE, fill_transposed, kernel_arguments

# Up to this many outputs, or rows, one dot product each beats padding them to a tile.
FEW_OUTPUTS, FEW_ROWS = 2, 16
# Tiles need row-major data turned, which for this many columns costs one more dot product, up to a limit.
COLUMNS_PER_DOT, MOST_DOTS = 6, 8
# Starting a dot product, and packing weights for tiles, cost as much as this many multiply-adds.
COST_OF_DOT, COST_OF_PACKING = 16, 40_000
CHUNK_ROWS = 8 * TILE_ROWS
# A chunk and its results: for the first-level cache by rows, the second-level by columns.
ENTRIES_BY_ROWS, ENTRIES_BY_COLUMNS, FEWEST_CHUNK_ROWS = 4096, 32_768, 32
# The hardware keeps up with shorter rows than this.
FEWEST_FETCHED = 24
# Up to this many outputs, results are copied out faster by columns than by rows.
SHORT_RESULT = 16
# A whole number of tiles, and of the vectors that `fill_transposed` writes.
WIDENED_ROWS = 3 * ROW_MULTIPLE


def multiply(
    X: Any, weights: Matrix, offsets: Vector, dtype: Any, n_jobs: int | None, origin: Vector | None = None
) -> tuple[Matrix, bool]:
    """Return `(X - origin) @ weights.T + offsets` in `dtype`, and whether X is sure to be finite.

    A NaN or infinity spoils every result of its row, so the check is free.
    `offsets` has one entry, or one per output. X may be sparse if there is no `origin`.
    """
    (n_rows, n_columns), n_outputs = X.shape, len(weights)
    if origin is not None and np.shape(origin) != (n_columns,):
        raise ValueError(f"A mean of shape {np.shape(origin)} does not suit data with {n_columns} columns.")
    if weights.shape != (n_outputs, n_columns) or offsets.shape not in ((1,), (n_outputs,)):
        raise ValueError(
            f"Coefficients of shape {weights.shape} and intercepts of shape {offsets.shape} "
            f"do not suit data with {n_columns} columns."
        )
    out = np.empty((n_rows, n_outputs), dtype)
    if not n_outputs:
        return out, False
    sparse = isinstance(X, SparseRows)
    small = n_rows <= FEW_ROWS or n_rows * n_outputs * (n_columns + COST_OF_DOT) < COST_OF_PACKING
    row_major = isinstance(X, np.ndarray) and X.flags.c_contiguous
    few = n_outputs <= min(FEW_OUTPUTS + row_major * n_columns // COLUMNS_PER_DOT, MOST_DOTS)
    origin = None if origin is None else np.array(origin, np.float64)
    if not (small or sparse or (few and (row_major or origin is None))):
        widening = n_outputs > n_columns and n_outputs >= tile_columns(dtype)
        padded = np.zeros((n_outputs if widening else round_up(n_outputs, TILE_ROWS), n_columns + 1), dtype)
        padded[:n_outputs, :-1], padded[:n_outputs, -1] = weights, offsets
        shift = np.zeros(n_columns) if origin is None else origin
        block, packed = (
            (_block_widened, _overlapping_panels(padded)) if widening else (_block_by_tiles, padded)
        )
        by_tiles = reading_columns(partial(block, packed, shift))
        cost = n_columns + n_outputs + n_columns * n_outputs / 8
        return out, reduce_blocks(by_tiles, and_, (X, out), cost, n_jobs, FEWEST_CHUNK_ROWS)
    if origin is not None and not row_major:
        X = read_only(np.array(X, order="C"))
    arguments = read_only(np.ascontiguousarray(weights, np.float64)), offsets.astype(np.float64)
    work = reading_columns(partial(block_by_dots, *arguments, origin))
    return out, reduce_blocks(work, and_, (X, out), (row_cost(X) + 4) * n_outputs, n_jobs)


def pack_weights(
    weights: Matrix, offsets: Vector, origin: Vector | None, dtype: Any
) -> tuple[Array, Vector, Vector]:
    """Return the weights as panels one tile wide, and the offsets and origin padded to match."""
    (n_outputs, n_columns), wide = weights.shape, tile_columns(dtype)
    padded = np.zeros((round_up(n_outputs, wide), n_columns), dtype)
    padded[:n_outputs] = weights
    panels = aligned_zeros((len(padded) // wide, n_columns, wide), dtype)
    panels[:] = padded.reshape(-1, wide, n_columns).transpose(0, 2, 1)
    padded_offsets, padded_origin = np.zeros(len(padded), dtype), np.zeros(round_up(n_columns, wide))
    padded_offsets[:n_outputs] = offsets
    if origin is not None:
        padded_origin[:n_columns] = origin
    return panels, padded_offsets, padded_origin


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
    """Rows lie in the lanes, so that few columns or outputs waste none. The last weights are the offsets.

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
