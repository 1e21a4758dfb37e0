"""Sparse input, in the one form that kernels read."""

from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array

from fastml._core.blocks import for_blocks, reduce_blocks
from fastml._core.compile import kernel
from fastml._core.types import Array, Indices, Matrix, Vector

# Column numbers are 32 bits wide, which halves the memory traffic of the indices.
MOST_COLUMNS = 2**31 - 1
# An entry's value, its index, and the scattered read or write that it causes.
COST_OF_ENTRY = 4
COST_OF_SORTING = 20
#: For `np.require`. Asking for writable arrays keeps the sort to one compilation.
READABLE: Any = ("C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY")
WRITABLE: Any = (*READABLE, "WRITEABLE")
#: What is known of compressed rows: nothing, that kernels stay in bounds, or all that `SparseRows` promises.
UNCHECKED, IN_RANGE, TIDY = range(3)
# NumPy sorts a longer row faster than its entries can be compared with each other.
LONGEST_RANKED = 400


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


def to_sparse_rows(
    matrix: Any, argument: str, n_jobs: int | None = None, *, any_order: bool = False
) -> SparseRows:
    """Return a 2-D SciPy matrix or array as SparseRows, copying only what is not in that form already.

    With `any_order`, for a plain product, a row's columns may stay unsorted and repeated.
    """
    if matrix.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {argument} has dtype {matrix.dtype}.")
    if matrix.shape[1] > MOST_COLUMNS:
        raise ValueError(f"{argument} has {matrix.shape[1]:,} columns; the limit is {MOST_COLUMNS:,}.")
    state = _state_of(matrix, n_jobs) if matrix.format == "csr" else UNCHECKED
    if state == UNCHECKED:
        try:
            matrix = _checked_rows(matrix)
        except ValueError as error:
            raise ValueError(f"{argument} is not a well-formed sparse matrix: {error}") from None
        state = _state_of(matrix, n_jobs)
    if state != TIDY and (not any_order or matrix.dtype == bool):
        matrix = _tidy_copy(matrix, n_jobs)
    data: Vector = np.require(matrix.data, _float_type(matrix), READABLE).view()
    indices = np.require(matrix.indices, np.int32, READABLE).view(np.uint32)
    indptr = matrix.indptr.astype(np.int64)
    for array in (data, indices, indptr):
        array.setflags(write=False)
    return SparseRows(data, indices, indptr, (int(matrix.shape[0]), int(matrix.shape[1])))


def _float_type(matrix: Any) -> type:
    return np.float32 if matrix.dtype == np.float32 else np.float64


def _state_of(matrix: Any, n_jobs: int | None) -> int:
    # SciPy's own flags go stale when a user edits the arrays, and its checks take two serial passes.
    (n_rows, n_columns), indptr, indices = matrix.shape, matrix.indptr.astype(np.int64), matrix.indices
    if not (
        indptr.shape == (n_rows + 1,)
        and indptr[0] == 0
        and indices.shape == matrix.data.shape == (indptr[-1],)
        and indices.dtype in (np.int32, np.int64)
    ):
        return UNCHECKED
    check = partial(_state_of_rows, np.require(indices, None, READABLE), n_columns)
    return reduce_blocks(check, min, (indptr[:-1], indptr[1:]), 4 + len(indices) / max(1, 2 * n_rows), n_jobs)


@kernel
def _state_of_rows(
    indices: Array, n_columns: int, starts: Indices, stops: Indices, start: int, stop: int
) -> int:
    falls = 0
    for row in range(start, stop):
        first = starts[row]
        if not 0 <= first <= stops[row] <= len(indices):
            return UNCHECKED
        if starts[start] < first < stops[row]:
            falls -= indices[first] <= indices[first - 1]
    # One vectorised loop over the block; the falls from one row to the next were taken off above.
    block = indices[starts[start] : stops[stop - 1]]
    if not len(block):
        return TIDY
    earlier, later, low, high = block[:-1], block[1:], block[0], block[0]
    for i in range(len(later)):
        falls += later[i] <= earlier[i]
        low, high = min(low, later[i]), max(high, later[i])
    return UNCHECKED if low < 0 or high >= n_columns else IN_RANGE if falls else TIDY


def _checked_rows(matrix: Any) -> Any:
    """Return well-formed compressed rows, which may share the caller's arrays."""
    if matrix.format == "coo":
        matrix = coo_array((matrix.data, (matrix.row, matrix.col)), matrix.shape)  # This checks them.
    elif matrix.format not in ("csr", "csc", "bsr"):
        matrix = matrix.tocsr()
    matrix = copy(matrix)
    if matrix.format != "coo":
        # SciPy's conversions trust the indices, and its check passes over a matrix that claims no entries.
        if matrix.indices.dtype.kind not in "iu" or (matrix.indptr[1:] < matrix.indptr[:-1]).any():
            raise ValueError("indices must be whole numbers, and indptr must never fall")
        matrix.check_format(full_check=True)
    return matrix.tocsr()


def _tidy_copy(rows: Any, n_jobs: int | None) -> csr_array:
    """Return a copy with each row's columns sorted and distinct. Text vectorisers leave them unsorted."""
    indptr = rows.indptr.astype(np.int64)
    given = np.require(rows.data, _float_type(rows), WRITABLE), np.require(rows.indices, np.int32, WRITABLE)
    data, indices = np.empty_like(given[0]), np.full_like(given[1], -1)

    def sort(_starts: Indices, start: int, stop: int) -> None:
        _sort_short_rows(*given, indptr, data, indices, start, stop)
        for row in start + np.flatnonzero(np.diff(indptr[start : stop + 1]) > LONGEST_RANKED):
            entries = slice(indptr[row], indptr[row + 1])
            order = given[1][entries].argsort()
            data[entries], indices[entries] = given[0][entries][order], given[1][entries][order]

    for_blocks(sort, (indptr[:-1],), 4 + COST_OF_SORTING * len(data) / max(1, rows.shape[0]), n_jobs)
    tidy = SparseRows(data, indices, indptr, rows.shape).to_scipy()
    if _state_of(tidy, n_jobs) != TIDY:
        tidy.sum_duplicates()
        if rows.dtype == bool:  # True twice is still True, as in `toarray`.
            np.minimum(tidy.data, 1, out=tidy.data)
    return tidy


@kernel
def _sort_short_rows(
    data: Vector, indices: Array, indptr: Indices, new_data: Vector, new_indices: Array, start: int, stop: int
) -> None:
    """An entry's place is the count of those that go before it: more steps than a sort, but in vectors."""
    for row in range(start, stop):
        first, columns = indptr[row], indices[indptr[row] : indptr[row + 1]]
        for entry in range(len(columns) if len(columns) <= LONGEST_RANKED else 0):
            column, place = columns[entry], np.int32(0)
            for other in range(len(columns)):
                place = np.int32(place + (columns[other] < column))
            while new_indices[first + place] == column:  # A repeated column.
                place += 1
            new_data[first + place], new_indices[first + place] = data[first + entry], column
