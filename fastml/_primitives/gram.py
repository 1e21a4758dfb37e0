"""The Gram matrix of centred, weighted columns, from one pass that does not copy X.

Raw sums of products lose a slope on timestamps to cancellation. So each block subtracts one of its own
rows first, and means are held as that row plus a small offset, which keeps merges accurate too.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.columns import reading_columns
from fastml._core.compile import helper, kernel
from fastml._core.mapped import MappedRows
from fastml._core.memory import require_memory
from fastml._core.sparse import SparseRows, row_cost
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.cross_products import cross_products, zero_chunks, zero_sums
from fastml._primitives.gram_kernels import CHUNK_ROWS, add_by_entries, add_by_tiles, centre
from fastml._primitives.moments import dense_row, even_length, merge_means
from fastml._primitives.transposed import fill_transposed, kernel_arguments

# With more columns, sums for each block of rows cost too much memory, and threads share one set.
MOST_SEPARATE_COLUMNS = 600
# They do so from this many columns on if the rows make only one block.
FEWEST_SHARED_COLUMNS = 100
# A block's cost must be this much, and this much for each of its sums, to pay for making and merging them.
LEAST_COST, LEAST_COST_PER_SUM = 400_000, 64
EPSILON = float(np.finfo(np.float64).eps)
# Squares of values up to this, or down to its inverse, can be summed and weighted safely.
LARGEST_VALUE = 1e120
# Where in a block rows are sampled for its origin, and how many values are dropped from each end.
SAMPLED_SHARES, TRIMMED = np.linspace(0.02, 0.98, 32), 3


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
    cost, n_rows = gram_row_cost(X, size), X.shape[0]
    rows = even_length(n_rows, (LEAST_COST + LEAST_COST_PER_SUM * size**2) / cost, 32)
    if size > FEWEST_SHARED_COLUMNS:
        require_memory(5 * 8 * size**2, f"The Gram matrix of {size:,} columns", "Use fewer columns.")
    summarise = partial(summarise_gram, dtype=dtype)
    most_separate = MOST_SEPARATE_COLUMNS if rows < n_rows else FEWEST_SHARED_COLUMNS
    if size > most_separate and not isinstance(X, SparseRows):
        rows, is_local = n_rows, isinstance(X, np.ndarray | MappedRows)
        summarise, n_jobs = partial(summarise, shared=True, n_jobs=n_jobs if is_local else 1), 1
    return reduce_blocks(reading_columns(summarise), merge_grams, (X, y, weights), cost, n_jobs, rows)


def gram_row_cost(X: Any, size: int) -> float:
    """Return the `row_cost` of the Gram matrix of `size` columns: those of X, and any targets."""
    if isinstance(X, SparseRows):
        return (row_cost(X) + 4 * (size - X.shape[1] + 1)) ** 2 / 8
    return 1 + size + size**2 / 22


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


def heaviest_row(X: Any, y: Matrix, weights: Vector, start: int, stop: int) -> Vector:
    """Return the row of [X, y] with the largest weight in start..stop, and a zero for the column of ones."""
    row = start + int(weights[start:stop].argmax()) if len(weights) else start
    values = np.zeros(X.shape[1] + y.shape[1] + 1)
    if isinstance(X, SparseRows):
        stored = slice(X.indptr[row], X.indptr[row + 1])
        values[X.indices[stored]] = X.data[stored]
    else:
        values[: X.shape[1]] = dense_row(X, row)
    if y.size:
        values[X.shape[1] : -1] = y[row]
    return values


def _typical_values(X: Matrix, weights: Vector, start: int, stop: int) -> Vector:
    """Return each column's trimmed mean over a few of rows start..stop, spread evenly by weight.

    About that, the roundings of repeated values cancel, and a column that is mostly one value is mostly zero.
    """
    if len(weights):
        reached = weights[start:stop].cumsum()
        rows = reached.searchsorted(SAMPLED_SHARES * reached[-1])
    else:
        rows = (SAMPLED_SHARES * (stop - start)).astype(np.intp)
    middle = np.sort(X[start + rows], axis=0)[TRIMMED:-TRIMMED]
    mean = middle.mean(axis=0, dtype=np.float64)
    return np.where((middle == middle.round()).all(axis=0), mean.round(), mean)  # Integers stay exact.


def summarise_gram(
    X: Any,
    y: Array | None,
    weights: Vector | None,
    start: int,
    stop: int,
    dtype: Any = np.float64,
    shared: bool = False,
    n_jobs: int | None = 1,
) -> Gram:
    """Return the summary of rows start..stop. `y` and `weights` are C-ordered float64.

    If `shared`, dense columns are shared out among `n_jobs` threads.
    """
    y, weights = kernel_arguments(y, weights)
    n_columns, size = X.shape[1], X.shape[1] + y.shape[1]
    # The column after the last holds ones, so that the same tiles sum the columns and the weights.
    origin = heaviest_row(X, y, weights, start, stop)
    offset, scatter, cancels = np.empty(size), np.empty((size, size)), np.empty(size, bool)
    if isinstance(X, SparseRows):
        origin[:n_columns] = 0  # Shifting fills a column in, so it waits until a column proves to need it.
    elif dtype == np.float32:
        origin[:n_columns] = _typical_values(X, weights, start, stop)  # No digits to spare for an odd row.
    for last_try in (False, True):
        if isinstance(X, SparseRows):
            sums, entries = zero_sums(size + 1), (np.empty(size + 1), np.empty(size + 1, np.uint32))
            shifted = np.append(np.flatnonzero(origin[:n_columns]), np.arange(n_columns, size + 1))
            add_by_entries(X, y, weights, origin, shifted, *entries, sums, start, stop)
        elif shared:
            sums = cross_products(
                partial(_fill, X, y, weights, origin, start), size + 1, stop - start, dtype, n_jobs
            )
        else:
            sums, chunk = zero_sums(size + 1), zero_chunks(1, size + 1, CHUNK_ROWS, dtype)[0]
            add_by_tiles(X, y, weights, origin, chunk, sums, start, stop)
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
    scatter += np.outer(np.sqrt(weight) * gap, np.sqrt(weight) * gap)
    return Gram(weight, origin, offset, scatter, first.n_rows + second.n_rows)


def _fill(
    X: Matrix, y: Matrix, weights: Vector, origin: Vector, start: int, chunk: Matrix, first: int, count: int
) -> None:
    fill_transposed(X, y, weights, origin, chunk, start + first, count)
