"""The compiled loops behind `gram`."""

from typing import Any

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.access import load, store
from fastml._primitives.chunks import copy_shifted, prefetch_part
from fastml._primitives.lanes import convert, width, zeros
from fastml._primitives.rows import add_scaled
from fastml._primitives.tile import TILE_REGISTERS, TILE_ROWS, dot_tile

# A chunk of 50 columns fits a 32 kB first-level cache, and adding a tile to the sums costs under a tenth.
CHUNK_ROWS = 64
# A block is summed again, about its mean, if centring would cancel more than this factor.
MOST_CANCELLATION = 64.0


@kernel
def fill_chunk(
    X: Matrix, y: Matrix, weights: Vector, origin: Vector, chunk: Matrix, first: int, count: int
) -> None:
    """Write `count` rows of sqrt(weight) * [X - origin, y - origin, 1] to `chunk`, as `copy_shifted` does."""
    _fill_chunk(X, y, weights, origin, chunk, first, count)


@helper
def _fill_chunk(
    X: Matrix, y: Matrix, weights: Vector, origin: Vector, chunk: Matrix, first: int, count: int
) -> None:
    n_columns, size = X.shape[1], X.shape[1] + y.shape[1]
    copy_shifted(X, first, count, origin, chunk)
    for target in range(y.shape[1]):
        for row in range(count):
            chunk[row, n_columns + target] = y[first + row, target] - origin[n_columns + target]
    for row in range(count):
        chunk[row, size] = 1
    if len(weights):
        like = zeros(chunk.dtype, 1)
        for row in range(count):
            root = np.sqrt(weights[first + row])
            for column in range(0, size + 1, width(like)):
                store(chunk, (row, column), load(chunk, (row, column), like) * root)


@kernel
def add_by_tiles(
    X: Matrix, y: Matrix, weights: Vector, origin: Vector, chunk: Matrix, sums: Matrix, start: int, stop: int
) -> None:
    """Add the products of the columns that `fill_chunk` makes to the upper triangle of `sums`."""
    size = X.shape[1] + y.shape[1] + 1
    wide = width(zeros(chunk.dtype, TILE_REGISTERS))
    n_tiles = 0
    for row in range(0, size, TILE_ROWS):
        n_tiles += (size - row + wide - 1) // wide
    for first in range(start, stop, CHUNK_ROWS):
        count = min(CHUNK_ROWS, stop - first)
        _fill_chunk(X, y, weights, origin, chunk, first, count)
        filled, done = chunk[:count], 0
        for row in range(0, size, TILE_ROWS):
            for column in range(row, size, wide):
                prefetch_part(X, first + CHUNK_ROWS, CHUNK_ROWS, done, n_tiles)
                done += 1
                tile = dot_tile(filled.T, row, filled, column)
                for i in range(TILE_ROWS):
                    products = convert(tile[i], np.float64)
                    store(sums, (row + i, column), load(sums, (row + i, column), products) + products)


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
            add_scaled(sums[columns[i]], weight * values[i], (values[i:count], columns[i:count]))


@kernel
def centre(sums: Matrix, offset: Vector, scatter: Matrix, cancels: Array) -> bool:
    """Turn sums about an origin into an offset and sums about the mean; True if any column `cancels`."""
    size = len(offset)
    weight = sums[size, size]
    found = False
    for i in range(size):
        offset[i] = sums[i, size] / weight if weight else 0.0
    for i in range(size):
        for j in range(i, size):
            scatter[i, j] = scatter[j, i] = sums[i, j] - sums[i, size] * offset[j]
        cancels[i] = sums[i, i] > MOST_CANCELLATION * scatter[i, i]
        found |= cancels[i]
    return found
