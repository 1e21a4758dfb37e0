"""The Gram matrix of centred, weighted rows, for data with more columns than rows. X is not copied whole."""

from typing import Any

import numpy as np
from scipy.linalg.blas import dgemm

from fastml._core.cells import require_room
from fastml._core.mapped import MappedRows
from fastml._core.memory import require_memory
from fastml._core.table import Table, read_only
from fastml._core.types import Matrix, Vector
from fastml._primitives.cross_products import cross_products
from fastml._primitives.gram import LARGEST_VALUE
from fastml._primitives.product import multiply
from fastml._primitives.transposed import ROW_MULTIPLE

# Wide enough for BLAS to run at full speed.
FEWEST_COLUMNS, BLOCK_ENTRIES = 512, 2**18
# A mean within this many times a row's distance from it can be subtracted after the sum.
FARTHEST_UNSHIFTED = 1000.0


def is_wide(X: Any) -> bool:
    """Return whether the rows' Gram matrix is the one to use. For few columns either is quick."""
    return X.shape[1] > max(X.shape[0] - 1, 100)


def whole_if_wide(table: Table) -> Table:
    """Convert a wide mapped file in one piece, since a summary of its columns would be larger than that."""
    X = table.values
    if not (isinstance(X, MappedRows) and is_wide(X)):
        return table
    require_room(X.shape, X.dtype, table.argument)
    return Table(read_only(X.map_rows(np.asarray, X.shape[1:], X.dtype)), table.names, table.argument)


@np.errstate(all="ignore")
def row_gram(
    X: Matrix, weights: Vector | None, centred: bool, n_jobs: int | None = None
) -> tuple[Matrix | None, Vector]:
    """Return Z Z' in an upper triangle, where Z = sqrt(weight) * (X - mean), and the mean (or zeros).

    The matrix is None if a value is not finite or its square is out of range.
    """
    n_rows = len(X)
    require_memory(4 * 8 * n_rows**2, f"The Gram matrix of {n_rows:,} rows", "Use fewer rows.")
    shares = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
    mean = X[shares.argmax()].astype(np.float64) if centred else np.zeros(X.shape[1])

    @np.errstate(all="ignore")
    def fill(chunk: Matrix, first: int, count: int) -> None:
        columns, block = slice(first, first + count), chunk[:n_rows, :count]
        np.subtract(X[:, columns], mean[columns], out=block)
        if centred:
            offset = np.einsum("i,ij->j", shares, block)
            block -= offset
            mean[columns] += offset
        if weights is not None:
            block *= np.sqrt(weights)[:, None]
        chunk[:, count : count + -count % ROW_MULTIPLE] = 0

    products = cross_products(fill, n_rows, X.shape[1], np.float64, n_jobs)[:n_rows, :n_rows].T
    return products if LARGEST_VALUE**-2 < products.trace() < LARGEST_VALUE**2 else None, mean


def combine_rows(factors: Matrix, X: Matrix, mean: Vector, n_jobs: int | None) -> Matrix:
    """Return `factors.T @ (X - mean)`."""
    factors = np.asfortranarray(factors)
    # Any row that takes part shows how far the columns spread, at the least.
    sizes = np.abs(factors).sum(axis=1)
    reach = np.abs(X[sizes.argsort()[-min(4, int(np.count_nonzero(sizes))) :]] - mean).max(axis=0)
    if (np.abs(mean) <= FARTHEST_UNSHIFTED * reach).all():
        if X.dtype == np.float32:  # BLAS would need a float64 copy.
            sums = multiply(X.T, factors.T, np.zeros(1), np.float64, n_jobs)[0]
        else:
            sums = dgemm(1.0, X.T, factors) if X.flags.c_contiguous else dgemm(1.0, X, factors, trans_a=True)
        return sums.T - np.outer(factors.sum(axis=0), mean)
    combined = np.empty((factors.shape[1], X.shape[1]))
    step = max(FEWEST_COLUMNS, BLOCK_ENTRIES // len(X))
    for first in range(0, X.shape[1], step):
        columns = slice(first, first + step)
        block = np.subtract(X[:, columns], mean[columns], order="C")
        combined[:, columns] = dgemm(1.0, block.T, factors).T
    return combined
