"""The Gram matrix of centred, weighted columns, from one pass that does not copy X.

Raw sums of products lose a slope on timestamps to cancellation. So each block subtracts one of its own
rows first, and means are held as that row plus a small offset, which keeps merges accurate too.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import dsyrk, ssyrk

from fastml._core.blocks import reduce_blocks
from fastml._core.compile import helper, kernel
from fastml._core.cpu import CACHE_LINE_BYTES
from fastml._core.memory import require_memory
from fastml._core.sparse import SparseRows, row_cost
from fastml._core.table import read_only
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.gram_kernels import CHUNK_ROWS, add_by_entries, add_by_tiles, centre, fill_chunk
from fastml._primitives.moments import NO_WEIGHTS, merge_means
from fastml._primitives.tile import TILE_ROWS, aligned_zeros, round_up, tile_columns

# With more columns the sums outgrow the second-level cache, and BLAS takes over on larger chunks.
MOST_TILED_COLUMNS, BLAS_CHUNK_ROWS = 256, 2048
EPSILON = float(np.finfo(np.float64).eps)
# Squares of values up to this, or down to its inverse, can be summed and weighted safely.
LARGEST_VALUE = 1e120

NO_TARGETS = read_only(np.empty((0, 0)))


class Gram(NamedTuple):
    """A summary of the columns of Z = [X, y]: `scatter` is the sum of weight * (z - mean)(z - mean)'."""

    weight: float
    origin: Vector
    offset: Vector
    scatter: Matrix
    #: Rows whose weight is not zero.
    n_rows: int = 0

    @property
    def mean(self) -> Vector:
        return self.origin + self.offset

    def in_range(self) -> bool:
        """Return whether every column is finite, with squares far from overflow and underflow."""
        return _all_in_range(self.origin, self.offset, self.scatter, self.weight)

    def select(self, columns: Indices) -> "Gram":
        """Return the summary of some columns."""
        scatter = self.scatter[columns[:, None], columns]
        return Gram(self.weight, self.origin[columns], self.offset[columns], scatter, self.n_rows)

    def about(self, point: Vector | float) -> Matrix:
        """Return the sum of weight * (z - point)(z - point)'."""
        gap = (self.origin - point) + self.offset
        return self.scatter + self.weight * gap[:, None] * gap


def gram(
    X: Any, y: Array | None, weights: Vector | None, n_jobs: int | None, dtype: Any = np.float64
) -> Gram:
    """Summarise X with the columns of `y`, if any, after it. NaN or infinity shows on the diagonal.

    With `dtype=np.float32` products are nearly twice as fast and good to about seven digits.
    """
    size = X.shape[1] + (0 if y is None else y.size // len(y))
    cost, rows = gram_row_cost(X, size), CHUNK_ROWS
    if size > MOST_TILED_COLUMNS:
        require_memory(5 * 8 * size**2, f"The Gram matrix of {size:,} columns", "Use fewer columns.")
    if isinstance(X, SparseRows):
        rows = int(1 + 32 * size**2 / cost)  # Enough to pay for clearing and merging the sums.
    elif size > MOST_TILED_COLUMNS:
        rows, n_jobs = BLAS_CHUNK_ROWS * max(1, 4096**2 // size**2), 1  # BLAS brings its own threads.
    return reduce_blocks(
        partial(summarise_gram, dtype=dtype), merge_grams, (X, y, weights), cost, n_jobs, rows
    )


def gram_cost(size: int) -> float:
    """Return the `row_cost` of the Gram matrix of `size` dense columns."""
    return size + (size + 8) ** 2 / 24


def gram_row_cost(X: Any, size: int) -> float:
    """As `gram_cost`, for X in any form. `size` counts the targets too."""
    return (
        (row_cost(X) + 4 * (size - X.shape[1] + 1)) ** 2 / 8 if isinstance(X, SparseRows) else gram_cost(size)
    )


@helper
def is_constant(mean: Vector, variance: Vector) -> Array:
    """Return which columns vary by no more than the rounding of their values."""
    return variance <= (EPSILON * mean) ** 2


@helper
def out_of_range(mean: Vector, variance: Vector) -> Array:
    """Return which columns are not finite, or have squares near overflow or underflow."""
    size = np.abs(mean) + np.sqrt(np.abs(variance))
    return ~(size < LARGEST_VALUE) | ((size < 1 / LARGEST_VALUE) & (size > 0))


@kernel
def _all_in_range(origin: Vector, offset: Vector, scatter: Matrix, weight: float) -> bool:
    extreme = False
    for i in range(len(origin)):
        # The mean can cancel to zero while the squares underflow. Weights can take them out of range too.
        size = abs(origin[i]) + abs(offset[i])
        extreme |= out_of_range(size, scatter[i, i] / weight)
        extreme |= out_of_range(size * np.sqrt(weight), scatter[i, i])
    return not extreme


def kernel_arguments(y: Array | None, weights: Vector | None) -> tuple[Matrix, Vector]:
    """Return targets and weights as `fill_chunk` takes them: one type each, empty if absent."""
    return (
        NO_TARGETS if y is None else read_only(y.reshape(len(y), -1)),
        NO_WEIGHTS if weights is None else read_only(weights),
    )


def heaviest_row(X: Any, y: Matrix, weights: Vector, start: int, stop: int, length: int) -> Vector:
    """Return the row of [X, y] with the largest weight in start..stop, padded with zeros to `length`."""
    row = start + int(weights[start:stop].argmax()) if len(weights) else start
    values = np.zeros(length)
    if isinstance(X, SparseRows):
        stored = slice(X.indptr[row], X.indptr[row + 1])
        values[X.indices[stored]] = X.data[stored]
    else:
        values[: X.shape[1]] = X[row]
    if y.size:
        values[X.shape[1] : X.shape[1] + y.shape[1]] = y[row]
    return values


def filled_rows(X: Any, y: Matrix, weights: Vector, origin: Vector, start: int, stop: int) -> Matrix:
    """Return rows start..stop of sqrt(weight) * [X - origin, y - origin, 1] as float64."""
    size = X.shape[1] + y.shape[1]
    padded = np.zeros(round_up(size + 1, 8))
    padded[:size] = origin
    rows = np.zeros((stop - start, len(padded)))
    fill_chunk(X, y, weights, padded, rows, start, stop - start)
    return rows[:, : size + 1]


def summarise_gram(
    X: Any, y: Array | None, weights: Vector | None, start: int, stop: int, dtype: Any = np.float64
) -> Gram:
    """Return the summary of rows start..stop. `y` and `weights` are C-ordered float64."""
    y, weights = kernel_arguments(y, weights)
    n_columns, size = X.shape[1], X.shape[1] + y.shape[1]
    # The column after the last holds ones, so that the same tiles sum the columns and the weights.
    # Rows are an odd number of cache lines long, so that a column spreads over all the cache's sets.
    line = CACHE_LINE_BYTES // np.dtype(dtype).itemsize
    padded = round_up(size + max(TILE_ROWS, tile_columns(dtype)), line) | line
    origin = heaviest_row(X, y, weights, start, stop, padded)
    offset, scatter, cancels = np.empty(size), np.empty((size, size)), np.empty(size, bool)
    if isinstance(X, SparseRows):
        origin[:n_columns] = 0  # Shifting fills a column in, so it waits until a column proves to need it.
    for last_try in (False, True):
        sums = np.zeros((padded, padded))
        if isinstance(X, SparseRows):
            shifted = np.append(np.flatnonzero(origin[:n_columns]), np.arange(n_columns, size + 1))
            entries = np.empty(size + 1), np.empty(size + 1, np.uint32)
            add_by_entries(X, y, weights, origin, shifted, *entries, sums, start, stop)
        elif size <= MOST_TILED_COLUMNS:
            add_by_tiles(X, y, weights, origin, aligned_zeros((CHUNK_ROWS, padded), dtype), sums, start, stop)
        else:
            _add_by_blas(X, y, weights, origin, dtype, sums, start, stop)
        if not centre(sums, offset, scatter, cancels) or last_try:
            break
        origin[:size][cancels] += offset[cancels]
    n_rows = int(np.count_nonzero(weights[start:stop])) if len(weights) else stop - start
    return Gram(float(sums[size, size]), origin[:size], offset, scatter, n_rows)


@np.errstate(all="ignore")  # The caller finds NaN on the diagonal.
def merge_grams(first: Gram, second: Gram) -> Gram:
    """Return the summary of both sets of rows, reusing `first.scatter`."""
    weight, origin, offset, gap = merge_means(first[:3], second[:3])
    scatter = first.scatter
    scatter += second.scatter
    scatter += weight * gap[:, None] * gap
    return Gram(weight, origin, offset, scatter, first.n_rows + second.n_rows)


def _add_by_blas(
    X: Matrix, y: Matrix, weights: Vector, origin: Vector, dtype: Any, sums: Matrix, start: int, stop: int
) -> None:
    chunk = np.zeros((min(BLAS_CHUNK_ROWS, stop - start), len(sums)), dtype)
    for first in range(start, stop, len(chunk)):
        filled = chunk[: stop - first]
        fill_chunk(X, y, weights, origin, filled, first, len(filled))
        # SciPy's BLAS, as the factorisation that follows is. NumPy's has its own threads, which would spin.
        if dtype == np.float64:
            dsyrk(1.0, filled.T, 1.0, sums.T, lower=True, overwrite_c=True)
        else:
            with np.errstate(all="ignore"):
                sums += ssyrk(1.0, filled.T, lower=True).T
