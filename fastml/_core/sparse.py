"""Sparse input, in the one form that kernels read."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastml._core.types import Array, Matrix, Vector

# Column numbers are 32 bits wide, which halves the memory traffic of the indices.
MOST_COLUMNS = 2**31 - 1
# An entry's value, its index, and the scattered read or write that it causes.
COST_OF_ENTRY = 4


class SparseRows(NamedTuple):
    """Compressed rows as read-only arrays, with each row's columns in range, sorted and distinct.

    It is a tuple so that a kernel can take it: count rows with `shape[0]`, never with `len`.
    """

    data: Vector
    #: uint32: an unsigned index needs no test for a negative one.
    indices: Array
    #: int64, so that the number of entries has no limit.
    indptr: Array
    shape: tuple[int, int]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    def to_scipy(self) -> csr_array:
        """Return the matrix for SciPy, sharing its values."""
        indptr = self.indptr.astype(np.int32) if len(self.data) <= MOST_COLUMNS else self.indptr
        return csr_array((self.data, self.indices.view(np.int32), indptr), shape=self.shape)


def row_cost(X: Matrix | SparseRows) -> float:
    """Return the cost of one pass over an average row, in the units of `fastml._core.blocks`."""
    return 1 + COST_OF_ENTRY * len(X.data) / X.shape[0] if isinstance(X, SparseRows) else X.shape[1]


def to_sparse_rows(matrix: Any, argument: str) -> SparseRows:
    """Return a 2-D SciPy matrix or array as SparseRows, copying only what is not in that form already."""
    if matrix.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {argument} has dtype {matrix.dtype}.")
    if matrix.shape[1] > MOST_COLUMNS:
        raise ValueError(f"{argument} has {matrix.shape[1]:,} columns; the limit is {MOST_COLUMNS:,}.")
    try:
        if matrix.format in ("csr", "csc", "bsr"):
            # A new object over the same arrays: SciPy's check rebinds attributes, and its flags can be stale.
            matrix = type(matrix)((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
            matrix.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"{argument} is not a well-formed sparse matrix: {error}") from None
    if matrix.dtype not in (np.float32, np.float64):
        matrix = matrix.astype(np.float64)
    matrix = matrix.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    data, indices, indptr = (
        np.ascontiguousarray(matrix.data).view(),
        np.ascontiguousarray(matrix.indices, np.int32).view(np.uint32),
        matrix.indptr.astype(np.int64),
    )
    for array in (data, indices, indptr):
        array.setflags(write=False)
    return SparseRows(data, indices, indptr, (int(matrix.shape[0]), int(matrix.shape[1])))
