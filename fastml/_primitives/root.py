"""The R of a QR factorisation of centred, weighted columns: a Gram matrix's square root, without squaring.

It takes several times as long as `gram`, and keeps twice the digits of nearly dependent columns.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import svd
from scipy.linalg.lapack import dgeqrt

from fastml._core.blocks import reduce_blocks
from fastml._core.memory import require_memory
from fastml._core.table import Table
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.gram import heaviest_row
from fastml._primitives.moments import merge_means
from fastml._primitives.transposed import kernel_arguments, transposed_rows

# Columns that LAPACK factorises at a time.
PANEL = 32
# Columns further apart than this in length need the slower SVD that keeps small values' digits.
WIDEST_EVEN_RANGE = 1e5


class Root(NamedTuple):
    """As `Gram`, with `factor.T @ factor` in place of the scatter."""

    weight: float
    origin: Vector
    offset: Vector
    factor: Matrix
    n_rows: int

    @property
    def mean(self) -> Vector:
        return self.origin + self.offset

    def select(self, columns: Indices) -> "Root":
        """Return the summary of some columns."""
        return Root(
            self.weight, self.origin[columns], self.offset[columns], self.factor[:, columns], self.n_rows
        )

    def about_zero(self) -> Matrix:
        """Return a factor of the uncentred columns."""
        return np.vstack((np.sqrt(self.weight) * self.mean, self.factor))


def finite_root(table: Table, y: Array | None, weights: Vector | None) -> Root:
    """Summarise a table with the columns of `y`, if any, after it, refusing NaN and infinity."""
    X = table.values
    size = X.shape[1] + (0 if y is None else y.size // len(y))
    rows = min(X.shape[0], 4 * size)
    require_memory(4 * 8 * rows * size, f"The QR factorisation of {size:,} columns", "Use fewer columns.")
    # One thread, since LAPACK brings its own.
    summary = reduce_blocks(summarise_root, merge_roots, (X, y, weights), size * (8 + size / 4), 1, rows)
    if not (np.isfinite(summary.factor).all() and np.isfinite(summary.mean).all()):
        table.require_finite()
        raise ValueError("The data are too large: sums of their values overflow. Rescale them.")
    return summary


@np.errstate(all="ignore")
def summarise_root(X: Any, y: Array | None, weights: Vector | None, start: int, stop: int) -> Root:
    """Return the summary of rows start..stop."""
    origin = heaviest_row(X, *kernel_arguments(y, weights), start, stop)[:-1]
    # With the column of ones first, the first reflection centres the others.
    columns = np.roll(transposed_rows(X, y, weights, origin, start, stop)[:, : stop - start], 1, axis=0).T
    n_rows = int(np.count_nonzero(columns[:, 0]))
    upper = _upper_factor(columns)
    offset = upper[0, 1:] / (upper[0, 0] or 1.0)
    weight = float(n_rows if weights is None else weights[start:stop].sum())
    return Root(weight, origin, offset, upper[1:, 1:], n_rows)


@np.errstate(all="ignore")
def merge_roots(first: Root, second: Root) -> Root:
    """Return the summary of both sets of rows."""
    weight, origin, offset, gap = merge_means(first[:3], second[:3])
    factor = _upper_factor(np.vstack((first.factor, second.factor, np.sqrt(weight) * gap)))
    return Root(weight, origin, offset, factor, first.n_rows + second.n_rows)


def _upper_factor(matrix: Matrix) -> Matrix:
    count = min(matrix.shape)
    return np.triu(dgeqrt(min(PANEL, count), matrix, overwrite_a=True)[0][:count])


def lengths(matrix: Matrix) -> Vector:
    """Return each column's length, even where its square would overflow or underflow."""
    largest = np.abs(matrix).max(axis=0, initial=np.finfo(np.float64).tiny)
    return largest * np.linalg.norm(matrix / largest, axis=0)


def graded_svd(matrix: Matrix) -> tuple[Matrix, Vector, Matrix]:
    """Return the thin SVD, accurate in its small values too when columns are in very different units."""
    sizes = lengths(matrix)
    if sizes.max() <= WIDEST_EVEN_RANGE * sizes.min(where=sizes > 0, initial=np.inf):
        return svd(matrix, full_matrices=False, check_finite=False)
    order = np.argsort(-sizes, kind="stable")
    left, values, right = svd(
        matrix[:, order], full_matrices=False, check_finite=False, lapack_driver="gesvd"
    )
    return left, values, right[:, np.argsort(order)]
