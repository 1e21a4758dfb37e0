"""The product of the data with a few weight vectors: `(X - origin) @ weights.T + offsets`."""

from functools import partial
from operator import and_
from typing import Any

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.columns import Columns, column_of, reading_columns
from fastml._core.compile import helper, kernel
from fastml._core.cpu import MOST_LANES
from fastml._core.sparse import SparseRows, row_cost
from fastml._core.table import read_only
from fastml._core.types import Array, Matrix, Vector
from fastml._primitives.access import entry, load, store
from fastml._primitives.lanes import bits, fma, four_totals, positions, select, width, zeros
from fastml._primitives.rows import dot, prefetch_row, row_of
from fastml._primitives.tile import TILE_REGISTERS, TILE_ROWS, aligned_zeros, dot_tile, round_up, tile_columns
from fastml._primitives.transposed import NO_TARGETS, ROW_MULTIPLE, fill_transposed, kernel_arguments

# Up to this many outputs, or rows, one dot product each beats padding them to a tile.
FEW_OUTPUTS, FEW_ROWS = 2, 16
# Starting a dot product, and packing weights for tiles, cost as much as this many multiply-adds.
COST_OF_DOT, COST_OF_PACKING = 16, 40_000
# Rows up to this long do not fill the widest register, and are done before its lanes could be added up.
FEW_COLUMNS = MOST_LANES - 1
CHUNK_ROWS = 8 * TILE_ROWS
# A chunk and its results: for the first-level cache by rows, the second-level by columns.
ENTRIES_BY_ROWS, ENTRIES_BY_COLUMNS, FEWEST_CHUNK_ROWS = 4096, 32_768, 32
# The hardware keeps up with shorter rows than this.
FEWEST_FETCHED = 24
# Up to this many outputs, results are copied out faster by columns than by rows.
SHORT_RESULT = 16
# Column-major input is read in runs of this many rows, long enough for the hardware to prefetch.
RUN_ROWS = 2048
# The hardware prefetches each sequential stream only so far ahead, so one stream leaves bandwidth unused.
STREAMS = 4


def multiply(
    X: Any, weights: Matrix, offsets: Vector, dtype: Any, n_jobs: int | None, origin: Vector | None = None
) -> tuple[Matrix, bool]:
    """Return `(X - origin) @ weights.T + offsets` in `dtype`, and whether X is sure to be finite.

    A NaN or infinity spoils every result of its row, so the check is free.
    `offsets` has one entry, or one per output. X may be sparse if there is no `origin`.
    """
    (n_rows, n_columns), n_outputs = X.shape, len(weights)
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
    if not small and not sparse and (n_outputs > FEW_OUTPUTS or origin is not None):
        padded = np.zeros((round_up(n_outputs, TILE_ROWS), n_columns + 1), dtype)
        padded[:n_outputs, :-1], padded[:n_outputs, -1] = weights, offsets
        shift = np.zeros(n_columns) if origin is None else np.array(origin, np.float64)
        by_tiles = reading_columns(partial(_block_by_tiles, padded, shift))
        cost = n_columns + n_outputs + n_columns * n_outputs / 8
        return out, reduce_blocks(by_tiles, and_, (X, out), cost, n_jobs, FEWEST_CHUNK_ROWS)
    if origin is not None:
        X = read_only(np.subtract(X, origin, dtype=np.float64, order="C"))
    arguments = read_only(np.ascontiguousarray(weights, np.float64)), offsets.astype(np.float64)
    work = reading_columns(partial(_block_by_layout, *arguments))
    return out, reduce_blocks(work, and_, (X, out), (row_cost(X) + 4) * n_outputs, n_jobs)


def _block_by_layout(weights: Matrix, offsets: Vector, X: Any, out: Matrix, start: int, stop: int) -> bool:
    if isinstance(X, SparseRows):
        return _by_sparse_rows(weights, offsets, X, out, start, stop)
    if isinstance(X, Columns) or not X.flags.c_contiguous:
        return _by_columns(weights, offsets, X, out, np.empty(RUN_ROWS), start, stop)
    by_rows = _by_short_rows if X.shape[1] <= FEW_COLUMNS else _by_four_rows
    return by_rows(weights, offsets, X, out, start, stop)


@kernel
def _by_sparse_rows(weights: Matrix, offsets: Vector, X: Any, out: Matrix, start: int, stop: int) -> bool:
    finite = True
    for row in range(start, stop):
        for output in range(len(weights)):
            value = dot(row_of(X, row), weights[output]) + offsets[min(output, len(offsets) - 1)]
            out[row, output] = value
            finite &= abs(value) < np.inf
    return finite


@kernel
def _by_four_rows(weights: Matrix, offsets: Vector, X: Matrix, out: Matrix, start: int, stop: int) -> bool:
    """Take one row from each quarter of the block at a time. Rows must fill at least one register.

    A row's last load overlaps the one before it, and the entries read twice get no weight the second time.
    """
    like, quarter, finite = zeros(np.float64, 1), (stop - start + 3) // 4, True
    last = X.shape[1] - width(like)
    unread = positions(like) >= -last % width(like)
    for output in range(len(weights)):
        last_coef = select(unread, load(weights, (output, last), like), 0.0)
        offset = offsets[min(output, len(offsets) - 1)]
        for i in range(start, start + quarter):
            j, k, m = (
                min(i + quarter, stop - 1),
                min(i + 2 * quarter, stop - 1),
                min(i + 3 * quarter, stop - 1),
            )
            a, b = load(X, (i, last), like) * last_coef, load(X, (j, last), like) * last_coef
            c, d = load(X, (k, last), like) * last_coef, load(X, (m, last), like) * last_coef
            column = 0
            while column < last:
                coef = load(weights, (output, column), like)
                a, b = fma(load(X, (i, column), like), coef, a), fma(load(X, (j, column), like), coef, b)
                c, d = fma(load(X, (k, column), like), coef, c), fma(load(X, (m, column), like), coef, d)
                column += width(like)
            values = four_totals(a, b, c, d) + offset
            out[np.uintp(i), output], out[np.uintp(j), output] = values[0], values[1]
            out[np.uintp(k), output], out[np.uintp(m), output] = values[2], values[3]
            finite &= bits(abs(values) < np.inf) == 0b1111
    return finite


@kernel
def _by_short_rows(weights: Matrix, offsets: Vector, X: Matrix, out: Matrix, start: int, stop: int) -> bool:
    finite = True
    for output in range(len(weights)):
        coef, offset = weights[output], offsets[min(output, len(offsets) - 1)]
        for row in range(start, stop):
            value = offset
            for column in range(FEW_COLUMNS):  # A constant bound, so that the loop is unrolled.
                if column < X.shape[1]:
                    value += entry(X, (row, column)) * coef[column]
            out[np.uintp(row), output] = value
            finite &= abs(value) < np.inf
    return finite


@kernel
def _by_columns(
    weights: Matrix, offsets: Vector, X: Any, out: Matrix, sums: Vector, start: int, stop: int
) -> bool:
    finite = True
    for first in range(start, stop, len(sums)):
        last = min(first + len(sums), stop)
        for output in range(len(weights)):
            for row in range(last - first):
                sums[row] = offsets[min(output, len(offsets) - 1)]
            for column in range(0, X.shape[1], STREAMS):
                _add_four_columns(sums, weights[output], X, column, first, last)
            for row in range(last - first):
                out[np.uintp(first + row), output] = sums[row]
                finite &= abs(sums[row]) < np.inf
    return finite


@helper
def _add_four_columns(sums: Vector, weights: Vector, X: Any, column: int, first: int, last: int) -> None:
    """Past the last column, that one is read again with weight zero."""
    top = len(weights) - 1
    a, b = column_of(X, column)[first:last], column_of(X, min(column + 1, top))[first:last]
    c, d = column_of(X, min(column + 2, top))[first:last], column_of(X, min(column + 3, top))[first:last]
    of_a, of_b = weights[column], weights[column + 1] if column + 1 <= top else 0.0
    of_c = weights[column + 2] if column + 2 <= top else 0.0
    of_d = weights[column + 3] if column + 3 <= top else 0.0
    for row in range(len(a)):
        sums[row] += (of_a * a[row] + of_b * b[row]) + (of_c * c[row] + of_d * d[row])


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
