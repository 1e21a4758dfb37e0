"""From a user's array, list or frame to the float matrix that kernels read."""

from functools import partial
from operator import add
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastml._core.blocks import reduce_blocks
from fastml._core.cells import FLOATS as FLOATS
from fastml._core.cells import column_label, is_readable, to_floats
from fastml._core.chunked import Chunked, is_dask
from fastml._core.columns import gather
from fastml._core.compile import kernel
from fastml._core.frames import as_one_array, column_names, frame_to_array, libraries, series_to_array
from fastml._core.mapped import MappedRows
from fastml._core.sparse import SparseRows, to_sparse_rows
from fastml._core.types import Array, Data, Matrix, Vector


class Table:
    """Checked input: `values` is a read-only float32 or float64 matrix in C or Fortran order, or
    `SparseRows` or `Chunked` for a caller that asked for those.

    Nobody has looked for NaN yet. A pass that reads every value calls `require_finite` if its result
    is not finite; anything else calls it first.
    """

    __slots__ = ("argument", "copy", "names", "values")

    def __init__(
        self, values: Any, names: list[str] | None, argument: str, copy: Matrix | None = None
    ) -> None:
        self.values, self.names, self.argument = values, names, argument
        #: If the data had to be converted, `values` as a writable array, to keep or overwrite.
        self.copy = copy

    def column(self, index: int) -> str:
        """Return how messages refer to a column."""
        return column_label(self.names, index)

    def require_finite(self, n_jobs: int | None = None, *, allow_nan: bool = False) -> None:
        """Raise ValueError, naming the column and row, if a value is infinite or NaN."""
        values = self.values
        if isinstance(values, Chunked):
            check = partial(_require_finite, self.names, self.argument, allow_nan)
            checked = values.then(check, values.shape[1:], values.dtype)
            reduce_blocks(_count_rows, add, (checked,), values.shape[1], n_jobs)
            return
        flat = values.data if isinstance(values, SparseRows) else values.ravel(order="K")
        search = _first_infinite if allow_nan else _first_not_finite
        position = reduce_blocks(search, min, (flat,), 1, n_jobs)
        if position == flat.size:
            return
        if isinstance(values, SparseRows):
            row, column = np.searchsorted(values.indptr, position, "right") - 1, values.indices[position]
        else:
            row, column = np.unravel_index(position, values.shape, "C" if values.flags.c_contiguous else "F")
        place = f"in {self.column(int(column))}, row {row}"
        if np.isnan(flat[position]):
            raise ValueError(
                f"{self.argument} contains NaN (a missing value) {place}. "
                "Drop such rows, or fill them with sklearn.impute.SimpleImputer."
            )
        raise ValueError(f"{self.argument} contains infinity {place}. Drop or clip such values.")


def _require_finite(names: list[str] | None, argument: str, allow_nan: bool, chunk: Matrix) -> Matrix:
    Table(chunk, names, argument).require_finite(1, allow_nan=allow_nan)
    return chunk


def _count_rows(_chunk: Matrix, start: int, stop: int) -> int:
    return stop - start


@kernel
def _first_not_finite(values: Vector, start: int, stop: int) -> int:
    """Return the position of the first NaN or infinity in start..stop, else the length of `values`."""
    block = values[start:stop]
    found = False
    for i in range(len(block)):  # A loop with no early exit is vectorised.
        found |= not abs(block[i]) < np.inf
    if found:
        for i in range(len(block)):
            if not abs(block[i]) < np.inf:
                return start + i
    return len(values)


def _first_infinite(values: Vector, start: int, stop: int) -> int:
    infinite = np.isinf(values[start:stop])
    return start + int(infinite.argmax()) if infinite.any() else len(values)


def read_only(array: Array) -> Array:
    """Return a read-only view. It protects the caller's data, and both kinds then share one compilation."""
    view = array.view()
    view.setflags(write=False)
    return view


def check_table(
    data: Data,
    argument: str = "X",
    *,
    one_dimension: str | None = None,
    sparse: bool = False,
    any_order: bool = False,
    chunks: bool = False,
    n_jobs: int | None = None,
) -> Table:
    """Return `data` as a Table, without a copy if it already holds floats in C or Fortran order.

    1-D data are refused unless `one_dimension` says whether they are a "column" or a "row".
    `any_order` is that of `to_sparse_rows`.
    """
    names = copy = None
    if type(data) is np.ndarray:
        values = data
    elif libraries(data)[0]:
        names, whole = column_names(data, argument), as_one_array(data)
        if whole is None:
            _require_rows_and_columns(data.shape, argument)
            whole = copy = gather(data, names, argument, n_jobs)
        values = whole
    elif isinstance(data, Table):
        return data
    elif sparse and issparse(data):
        _require_rows_and_columns(data.shape, argument)
        return Table(to_sparse_rows(data, argument, n_jobs, any_order=any_order), None, argument)
    elif isinstance(data, MappedRows):
        return (Table if data.is_bare_frame else _chunked_table)(data, data.names, argument)
    elif chunks and (is_dask(data) or (isinstance(data, np.memmap) and not is_readable(data))):
        rows = dask_rows(data) if is_dask(data) else MappedRows(data)
        return _chunked_table(rows, column_names(data, argument), argument)
    else:
        names, values = column_names(data, argument), to_array(data, argument)
    if values.ndim == 1 and one_dimension is not None:
        values = values[:, None] if one_dimension == "column" else values[None, :]
    _require_rows_and_columns(values.shape, argument)
    if not is_readable(values):
        values = copy = to_floats(values, names, argument, n_jobs)
    return Table(read_only(values), names, argument, copy)


def dask_rows(data: Data) -> Chunked:
    """Return a Dask collection's rows as they are, unchecked."""
    from fastml._core.distributed import DaskRows  # Dask is optional.

    return DaskRows(data)


def _chunked_table(rows: Chunked, names: list[str] | None, argument: str) -> Table:
    _require_rows_and_columns(rows.shape, argument)
    dtype = np.float32 if rows.dtype.type is np.float32 else np.float64
    return Table(rows.then(partial(_chunk_values, argument, dtype), rows.shape[1:], dtype), names, argument)


def _chunk_values(argument: str, dtype: Any, chunk: Data) -> Matrix:
    return read_only(check_table(chunk, argument, n_jobs=1).values.astype(dtype, copy=False))


def to_array(data: Data, argument: str) -> Array:
    """Return any dense container as an ndarray, refusing those that would lose something on the way."""
    if isinstance(data, np.ndarray):
        _require_no_mask(data, argument)
        return np.asarray(data)
    if data is None:
        raise ValueError(f"Expected array-like (array or non-string sequence) for {argument}, got None.")
    if isinstance(data, list | tuple):
        return _list_to_array(data, argument)
    if issparse(data):
        raise TypeError(f"{argument} is sparse, but dense data is required here. Pass {argument}.toarray().")
    if is_dask(data):
        raise TypeError(
            f"{argument} is a Dask collection, not supported here. If it fits, pass {argument}.compute()."
        )
    frame, series = libraries(data)
    return frame_to_array(data) if frame else series_to_array(data) if series else np.asarray(data)


def _require_no_mask(data: Data, argument: str) -> None:
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise ValueError(f"{argument} has masked entries. Drop or fill them, as with {argument}.filled(...).")


def _list_to_array(data: Any, argument: str) -> Array:
    try:
        values = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{argument} is not a table with rows of equal length: {error}") from None
    if values.ndim == 2 and np.ma.MaskedArray in map(type, data):
        for row in data:
            _require_no_mask(row, argument)
    if values.ndim == 1 and values.dtype.kind == "U" and any(cell != cell for cell in set(data)):
        return np.array(data, object)  # NumPy has turned a missing label into the text "nan".
    return values


def _require_rows_and_columns(shape: tuple[int, ...], argument: str) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected 2D array for {argument}, got {len(shape)}D array of shape {shape}. Reshape your "
            f"data with {argument}.reshape(-1, 1) for one column or {argument}.reshape(1, -1) for one row."
        )
    if 0 in shape:
        kind = "feature(s)" if shape[0] else "sample(s)"
        raise ValueError(
            f"{argument} is empty: it has 0 {kind} (shape={shape}) while a minimum of 1 is required."
        )
