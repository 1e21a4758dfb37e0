"""Operations on one row of a C-ordered or sparse matrix. Sums are float64 whatever the row's dtype.

A kernel that reads its rows through `row_of` serves both kinds.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from fastml._core.compile import by_type
from fastml._core.cpu import CACHE_LINE_BYTES
from fastml._core.types import Matrix, Vector
from fastml._primitives.access import load, load_first, prefetch, store
from fastml._primitives.lanes import fma, total, width, zeros


def row_of(X: Any, row: int) -> Any:
    """Return `X[row]`; of `SparseRows`, the pair (values, columns)."""
    raise TypeError("row_of can only be called from compiled code")


# Pasted into its caller before compilation, since a helper cannot return an array.
@overload(row_of, inline="always", strict=False, jit_options={"_nrt": True})
def _row_of(X: Any, row: Any) -> Any:
    def sparse(X: Any, row: int) -> tuple[Vector, Vector]:
        start, stop = X.indptr[row], X.indptr[row + 1]
        return X.data[start:stop], X.indices[start:stop]

    return (lambda X, row: X[row]) if isinstance(X, types.Array) else sparse


@by_type
def dot(a: Any, b: Any) -> Any:
    """Return the dot product of the row `a` with the dense `b`, which may be longer."""
    return _dense_dot if isinstance(a, types.Array) else _sparse_dot


def _dense_dot(a: Vector, b: Vector) -> float:
    # Four registers of sums, since each multiply-add waits for the one before it in its register.
    wide, narrow = zeros(np.float64, 4), zeros(np.float64, 1)
    done = 0
    while done + width(wide) <= len(a):
        wide = fma(load(a, done, wide), load(b, done, wide), wide)
        done += width(wide)
    while done + width(narrow) <= len(a):
        narrow = fma(load(a, done, narrow), load(b, done, narrow), narrow)
        done += width(narrow)
    if done < len(a):
        left = len(a) - done
        narrow = fma(load_first(a, done, narrow, left), load_first(b, done, narrow, left), narrow)
    return total(wide) + total(narrow)


def _sparse_dot(a: tuple[Vector, Vector], b: Vector) -> float:
    values, columns = a
    even = odd = 0.0
    for pair in range(len(values) // 2):
        even += np.float64(values[2 * pair]) * b[columns[2 * pair]]
        odd += np.float64(values[2 * pair + 1]) * b[columns[2 * pair + 1]]
    if len(values) % 2:
        even += np.float64(values[-1]) * b[columns[-1]]
    return even + odd


@by_type
def add_scaled(sums: Any, scale: Any, row: Any) -> Any:
    """Add `scale * row` to the dense float64 `sums`."""
    return _add_dense if isinstance(row, types.Array) else _add_sparse


def _add_dense(sums: Vector, scale: float, row: Vector) -> None:
    like = zeros(np.float64, 1)
    done = 0
    while done + width(like) <= len(row):
        store(sums, done, fma(scale, load(row, done, like), load(sums, done, like)))
        done += width(like)
    while done < len(row):
        sums[done] += scale * row[done]
        done += 1


def _add_sparse(sums: Vector, scale: float, row: tuple[Vector, Vector]) -> None:
    values, columns = row
    for stored in range(len(values)):
        sums[columns[stored]] += scale * values[stored]


@by_type
def prefetch_row(X: Any, row: Any) -> Any:
    """Ask for every cache line of `X[row]`. A row past the last is harmless."""
    is_dense = isinstance(X, types.Array)
    # From the type, since `X.itemsize` would cost a division at run time.
    per_line = CACHE_LINE_BYTES * 8 // (X if is_dense else X[0]).dtype.bitwidth

    def dense(X: Matrix, row: int) -> None:
        column = 0
        while column < X.shape[1]:
            prefetch(X, (row, column))
            column += per_line
        prefetch(X, (row, X.shape[1] - 1))

    def sparse(X: Any, row: int) -> None:
        if row < X.shape[0]:
            stored = X.indptr[row]
            while stored < X.indptr[row + 1]:
                prefetch(X.data, stored)
                prefetch(X.indices, stored)
                stored += per_line

    return dense if is_dense else sparse
