"""Sparse input, in the one form that kernels read."""

from functools import partial
from operator import and_
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastml._core.blocks import reduce_blocks
from fastml._core.compile import kernel
from fastml._core.types import Array, Indices, Matrix, Vector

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
    if not (matrix.format == "csr" and _is_tidy(matrix)):
        matrix = _tidy_copy(matrix, argument)
    data: Vector = np.ascontiguousarray(matrix.data, _float_type(matrix)).view()
    indices = np.ascontiguousarray(matrix.indices, np.int32).view(np.uint32)
    indptr = matrix.indptr.astype(np.int64)
    for array in (data, indices, indptr):
        array.setflags(write=False)
    return SparseRows(data, indices, indptr, (int(matrix.shape[0]), int(matrix.shape[1])))


def _float_type(matrix: Any) -> type:
    return np.float32 if matrix.dtype == np.float32 else np.float64


def _is_tidy(matrix: Any) -> bool:
    # SciPy's own flags go stale when a user edits the arrays, and its checks take two serial passes.
    (n_rows, n_columns), indptr = matrix.shape, matrix.indptr.astype(np.int64)
    if not (
        len(indptr) == n_rows + 1 and indptr[0] == 0 and indptr[-1] == len(matrix.indices) == len(matrix.data)
    ):
        return False
    check = partial(_rows_are_tidy, np.ascontiguousarray(matrix.indices), n_columns)
    return reduce_blocks(
        check, and_, (indptr[:-1], indptr[1:]), 4 + len(matrix.data) / max(1, 2 * n_rows), None
    )


@kernel
def _rows_are_tidy(
    indices: Array, n_columns: int, starts: Indices, stops: Indices, start: int, stop: int
) -> bool:
    """Return whether each row's columns are in range and strictly rising."""
    falls = 0
    for row in range(start, stop):
        first, last = starts[row], stops[row] - 1
        if not 0 <= first <= last + 1 <= len(indices):
            return False
        if first <= last:
            if indices[first] < 0 or indices[last] >= n_columns:
                return False
            falls -= first > starts[start] and indices[first] <= indices[first - 1]
    # One vectorised loop over the block; the falls from one row to the next were taken off above.
    block = indices[starts[start] : stops[stop - 1]]
    earlier, later = block[:-1], block[1:]
    for i in range(len(later)):
        falls += later[i] <= earlier[i]
    return falls == 0


def _tidy_copy(matrix: Any, argument: str) -> Any:
    try:
        matrix = matrix.copy()
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"{argument} is not a well-formed sparse matrix: {error}") from None
    matrix = matrix.astype(_float_type(matrix), copy=False).tocsr()
    matrix.has_sorted_indices = matrix.has_canonical_format = False
    matrix.sum_duplicates()
    return matrix
