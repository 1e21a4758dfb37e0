"""The Gram matrix of centred, weighted columns, from one pass that does not copy X.

Raw sums of products lose a slope on timestamps to cancellation. So each block subtracts one of its own
rows first, and means are held as that row plus a small offset, which keeps merges accurate too.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.compile import helper, kernel
from fastml._core.cpu import CACHE_LINE_BYTES
from fastml._core.memory import require_memory
from fastml._core.table import read_only
from fastml._core.types import Array, Matrix, Vector
from fastml._primitives.access import load, store
from fastml._primitives.chunks import copy_shifted, prefetch_part
from fastml._primitives.lanes import convert, width, zeros
from fastml._primitives.tile import TILE_REGISTERS, TILE_ROWS, aligned_zeros, dot_tile, round_up, tile_columns

# A chunk of 50 columns fits a 32 kB first-level cache, and adding a tile to the sums costs under a tenth.
CHUNK_ROWS = 64
# With more columns the sums outgrow the second-level cache, and BLAS takes over on larger chunks.
MOST_TILED_COLUMNS, BLAS_CHUNK_ROWS = 256, 2048
# A block is summed again, about its mean, if centring would cancel more than this factor.
MOST_CANCELLATION = 64.0

NO_TARGETS, NO_WEIGHTS = read_only(np.empty((0, 0))), read_only(np.empty(0))


class Gram(NamedTuple):
    """A summary of the columns of Z = [X, y]: `scatter` is the sum of weight * (z - mean)(z - mean)'."""

    weight: float
    origin: Vector
    offset: Vector
    scatter: Matrix

    @property
    def mean(self) -> Vector:
        return self.origin + self.offset

    def about(self, point: Vector | float) -> Matrix:
        """Return the sum of weight * (z - point)(z - point)'."""
        gap = (self.origin - point) + self.offset
        return self.scatter + self.weight * gap[:, None] * gap


def gram(
    X: Matrix, y: Array | None, weights: Vector | None, n_jobs: int | None, dtype: Any = np.float64
) -> Gram:
    """Summarise X with the columns of `y`, if any, after it. NaN or infinity shows on the diagonal.

    With `dtype=np.float32` products are twice as fast and good to about seven digits.
    """
    size = X.shape[1] + (0 if y is None else y.size // len(y))
    summarise = partial(summarise_gram, dtype=dtype)
    if size <= MOST_TILED_COLUMNS:
        return reduce_blocks(summarise, merge_grams, (X, y, weights), gram_cost(size), n_jobs, CHUNK_ROWS)
    require_memory(5 * 8 * size**2, f"The Gram matrix of {size:,} columns", "Use fewer columns.")
    # BLAS brings its own threads.
    rows = BLAS_CHUNK_ROWS * max(1, 4096**2 // size**2)
    return reduce_blocks(summarise, merge_grams, (X, y, weights), gram_cost(size), 1, rows)


def gram_cost(size: int) -> float:
    """Return the `row_cost` of a Gram matrix with `size` columns."""
    return size + (size + 8) ** 2 / 24


def summarise_gram(
    X: Matrix, y: Array | None, weights: Vector | None, start: int, stop: int, dtype: Any = np.float64
) -> Gram:
    """Return the summary of rows start..stop. `y` and `weights` are C-ordered float64."""
    y = NO_TARGETS if y is None else read_only(y.reshape(len(y), -1))
    n_columns, size = X.shape[1], X.shape[1] + y.shape[1]
    heaviest = start if weights is None else start + int(weights[start:stop].argmax())
    weights = NO_WEIGHTS if weights is None else read_only(weights)
    # The column after the last holds ones, so that the same tiles sum the columns and the weights.
    # Rows are an odd number of cache lines long, so that a column spreads over all the cache's sets.
    line = CACHE_LINE_BYTES // np.dtype(dtype).itemsize
    padded = round_up(size + max(TILE_ROWS, tile_columns(dtype)), line) | line
    origin, offset, scatter = np.zeros(padded), np.empty(size), np.empty((size, size))
    origin[:n_columns] = X[heaviest]
    if y.size:
        origin[n_columns:size] = y[heaviest]
    for last_try in (False, True):
        sums = np.zeros((padded, padded))
        if size <= MOST_TILED_COLUMNS:
            _add_by_tiles(
                X, y, weights, origin, aligned_zeros((CHUNK_ROWS, padded), dtype), sums, start, stop
            )
        else:
            _add_by_blas(X, y, weights, origin, dtype, sums, start, stop)
        if _centre(sums, offset, scatter) or last_try:
            break
        origin[:size] += offset
    return Gram(float(sums[size, size]), origin[:size], offset, scatter)


def merge_grams(first: Gram, second: Gram) -> Gram:
    """Return the summary of both sets of rows, reusing `first.scatter`."""
    heavy, light = (first, second) if first.weight >= second.weight else (second, first)
    weight = first.weight + second.weight
    offset, scatter = heavy.offset, first.scatter
    with np.errstate(all="ignore"):  # The caller finds NaN on the diagonal.
        scatter += second.scatter
        if light.weight:
            gap = (light.origin - heavy.origin) + (light.offset - heavy.offset)
            offset = offset + gap * (light.weight / weight)
            gap *= np.sqrt(heavy.weight / weight * light.weight)
            scatter += gap[:, None] * gap
    return Gram(weight, heavy.origin, offset, scatter)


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
def _add_by_tiles(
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


def _add_by_blas(
    X: Matrix, y: Matrix, weights: Vector, origin: Vector, dtype: Any, sums: Matrix, start: int, stop: int
) -> None:
    chunk = np.zeros((min(BLAS_CHUNK_ROWS, stop - start), len(sums)), dtype)
    for first in range(start, stop, len(chunk)):
        filled = chunk[: stop - first]
        fill_chunk(X, y, weights, origin, filled, first, len(filled))
        with np.errstate(all="ignore"):
            sums += filled.T @ filled


@kernel
def _centre(sums: Matrix, offset: Vector, scatter: Matrix) -> bool:
    """Turn sums about an origin into the mean's offset and sums about the mean; False if digits cancel."""
    size = len(offset)
    weight = sums[size, size]
    accurate = True
    for i in range(size):
        offset[i] = sums[i, size] / weight if weight else 0.0
    for i in range(size):
        for j in range(i, size):
            scatter[i, j] = scatter[j, i] = sums[i, j] - sums[i, size] * offset[j]
        accurate &= not sums[i, i] > MOST_CANCELLATION * scatter[i, i]
    return accurate
