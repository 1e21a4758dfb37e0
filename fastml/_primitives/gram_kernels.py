"""The compiled loops behind `gram`."""

from typing import Any

from numba import types

from fastml._core.columns import column_of
from fastml._core.compile import by_type, kernel
from fastml._core.cpu import CACHE_LINE_BYTES
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.access import prefetch
from fastml._primitives.cross_products import LONG_SIDE, PANEL, SHORT_SIDE, add_tile
from fastml._primitives.rows import add_scaled
from fastml._primitives.transposed import fill_transposed

# A tile's seven columns fit the first-level cache, and adding up its lanes costs a few percent.
CHUNK_ROWS = 256
# A block is summed again, about its mean, if centring would cancel more than this factor.
MOST_CANCELLATION = 64.0
# The triangle is mirrored this many columns at a time, so that both sides are read in whole cache lines.
STRIP = 32


@kernel
def add_by_tiles(
    X: Matrix, y: Matrix, weights: Vector, origin: Vector, chunk: Matrix, sums: Matrix, start: int, stop: int
) -> None:
    """Add the products of the columns that `fill_transposed` makes to the lower triangle of `sums`."""
    size = X.shape[1] + y.shape[1] + 1
    fewest_tiles = 1 + size * size // (2 * LONG_SIDE * SHORT_SIDE)
    share = CHUNK_ROWS * X.shape[1] // fewest_tiles + 1
    for first in range(start, stop, CHUNK_ROWS):
        count, asked = min(CHUNK_ROWS, stop - first), 0
        fill_transposed(X, y, weights, origin, chunk, first, count)
        for low in range(0, size, 2 * PANEL):
            high = min(low + 2 * PANEL, size)
            for i in range(0, high, LONG_SIDE):
                # Only in the last panel may a tile reach past `high`.
                for j in range(max(low, i if high == size else i - i % SHORT_SIDE), high, SHORT_SIDE):
                    # Each tile asks for its share of the next chunk, so that memory works while tiles do.
                    asked = _prefetch(
                        X, first + CHUNK_ROWS, asked, min(asked + share, CHUNK_ROWS * X.shape[1])
                    )
                    add_tile(chunk, count, i, j, sums)


@by_type
def _prefetch(X: Any, first: Any, asked: Any, enough: Any) -> Any:
    """Ask for entries `asked` to `enough` of the chunk at row `first`, by lines. Return the next one."""
    is_array = isinstance(X, types.Array)
    per_line = CACHE_LINE_BYTES * 8 // (X if is_array else X[1]).dtype.bitwidth

    def by_rows(X: Matrix, first: int, asked: int, enough: int) -> int:
        while asked < enough:
            prefetch(X, (first, asked))
            asked += per_line
        return asked

    def by_columns(X: Any, first: int, asked: int, enough: int) -> int:
        while asked < enough:
            prefetch(column_of(X, asked // CHUNK_ROWS), first + asked % CHUNK_ROWS)
            asked += per_line
        return asked

    return by_rows if is_array and X.layout == "C" else by_columns


@kernel
def add_by_entries(
    X: Any,
    y: Matrix,
    weights: Vector,
    origin: Vector,
    shifted: Indices,
    values: Vector,
    columns: Array,
    sums: Matrix,
    start: int,
    stop: int,
) -> None:
    """As `add_by_tiles` for sparse rows. `shifted` lists X's shifted columns, y's, and the ones."""
    n_columns = X.shape[1]
    for row in range(start, stop):
        count, stored = 0, X.indptr[row]
        for column in shifted:
            while stored < X.indptr[row + 1] and X.indices[stored] < column:
                values[count], columns[count] = X.data[stored], X.indices[stored]
                count, stored = count + 1, stored + 1
            value = 0.0
            if column >= n_columns:
                value = y[row, column - n_columns] if column < shifted[-1] else 1.0
            elif stored < X.indptr[row + 1] and X.indices[stored] == column:
                value, stored = X.data[stored], stored + 1
            values[count], columns[count] = value - origin[column], column
            count += 1
        weight = weights[row] if len(weights) else 1.0
        for i in range(count):
            add_scaled(sums[columns[i]], weight * values[i], (values[: i + 1], columns[: i + 1]))


@kernel
def centre(sums: Matrix, offset: Vector, scatter: Matrix, cancels: Array) -> bool:
    """Turn sums about an origin into an offset and sums about the mean; True if any column `cancels`."""
    size = len(offset)
    weight = sums[size, size]
    found = False
    for i in range(size):
        offset[i] = sums[size, i] / weight if weight else 0.0
    for low in range(0, size, STRIP):
        for i in range(low, size):
            for j in range(low, min(low + STRIP, i + 1)):
                scatter[i, j] = scatter[j, i] = sums[i, j] - sums[size, i] * offset[j]
    for i in range(size):
        cancels[i] = sums[i, i] > MOST_CANCELLATION * scatter[i, i]
        found |= cancels[i]
    return found
