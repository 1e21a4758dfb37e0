"""From a user's array, list or frame to the float matrix that kernels read."""

import sys
from functools import partial
from operator import add
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastml._core.blocks import reduce_blocks
from fastml._core.chunked import Chunked, is_dask
from fastml._core.compile import kernel
from fastml._core.mapped import MappedRows
from fastml._core.sparse import SparseRows, to_sparse_rows
from fastml._core.types import Array, Data, Matrix, Vector

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


class Table:
    """Checked input: `values` is a read-only float32 or float64 matrix in C or Fortran order, or
    `SparseRows` or `Chunked` for a caller that asked for those.

    Nobody has looked for NaN yet. A pass that reads every value calls `require_finite` if its result
    is not finite; anything else calls it first.
    """

    __slots__ = ("argument", "names", "values")

    def __init__(self, values: Any, names: list[str] | None, argument: str) -> None:
        self.values, self.names, self.argument = values, names, argument

    def column(self, index: int) -> str:
        """Return how messages refer to a column."""
        return f"column {index}" if self.names is None else f"column {self.names[index]!r}"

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
    chunks: bool = False,
) -> Table:
    """Return `data` as a Table, without a copy if it already holds floats in C or Fortran order.

    1-D data are refused unless `one_dimension` says whether they are a "column" or a "row".
    """
    names = None
    if type(data) is np.ndarray:
        values = data
    elif sparse and issparse(data):
        _require_rows_and_columns(data.shape, argument)
        return Table(to_sparse_rows(data, argument), None, argument)
    elif chunks and (is_dask(data) or isinstance(data, MappedRows) or _needs_converting(data)):
        return _chunked_table(data, argument)
    else:
        names = _column_names(data, argument)
        values = to_array(data, argument)
    if values.ndim == 1 and one_dimension is not None:
        values = values[:, None] if one_dimension == "column" else values[None, :]
    _require_rows_and_columns(values.shape, argument)
    table = Table(values, names, argument)
    if values.dtype not in FLOATS:
        values = _to_floats(table)
    if not (values.flags.forc and values.flags.aligned):
        values = values.copy(order="K")
    table.values = read_only(values)
    return table


def _needs_converting(data: Data) -> bool:
    return isinstance(data, np.memmap) and not (
        data.dtype in FLOATS and data.flags.forc and data.flags.aligned
    )


def dask_rows(data: Data) -> Chunked:
    """Return a Dask collection's rows as they are, unchecked."""
    from fastml._core.distributed import DaskRows  # Dask is optional.

    return DaskRows(data)


def _chunked_table(data: Data, argument: str) -> Table:
    rows: Chunked
    if isinstance(data, MappedRows):
        rows, data = data, data.source
    else:
        rows = dask_rows(data) if is_dask(data) else MappedRows(data)
    _require_rows_and_columns(rows.shape, argument)
    dtype = np.float32 if rows.dtype.type is np.float32 else np.float64
    values = rows.then(partial(_chunk_values, argument, dtype), rows.shape[1:], dtype)
    return Table(values, _column_names(data, argument), argument)


def _chunk_values(argument: str, dtype: Any, chunk: Data) -> Matrix:
    return read_only(check_table(chunk, argument).values.astype(dtype, copy=False))


def to_array(data: Data, argument: str) -> Array:
    """Return any dense container as an ndarray, refusing those that would lose something on the way."""
    if isinstance(data, np.ndarray):
        if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
            raise ValueError(
                f"{argument} has masked entries. Drop or fill them, as with {argument}.filled(...)."
            )
        return np.asarray(data)
    if data is None:
        raise ValueError(f"Expected array-like (array or non-string sequence) for {argument}, got None.")
    if issparse(data):
        raise TypeError(f"{argument} is sparse, but dense data is required here. Pass {argument}.toarray().")
    if is_dask(data):
        raise TypeError(
            f"{argument} is a Dask collection, not supported here. If it fits, pass {argument}.compute()."
        )
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(data, pandas.DataFrame):
        return _frame_to_array(data)
    try:
        return np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{argument} is not a table with rows of equal length: {error}") from None


def _frame_to_array(frame: Any) -> Array:
    first_row = frame.iloc[:1].to_numpy() if len(frame) > 1000 else frame.to_numpy()
    if first_row.dtype == object and all(dtype.kind in "biuf" for dtype in frame.dtypes):
        # Nullable or boolean columns: pandas would box every cell unless told the type.
        return frame.to_numpy(dtype=np.float64, na_value=np.nan)
    return first_row if len(first_row) == len(frame) else frame.to_numpy()


def _column_names(data: Data, argument: str) -> list[str] | None:
    columns = getattr(data, "column_names", None) if type(data).__name__ == "Table" else None
    columns = getattr(data, "columns", None) if columns is None else columns
    if columns is None:
        return None
    names = columns.tolist() if hasattr(columns, "tolist") else list(columns)
    text = sum(isinstance(name, str) for name in names)
    if 0 < text < len(names):
        raise TypeError(
            f"{argument} has column names that are strings and others that are not. "
            f"Make them all strings: {argument}.columns = {argument}.columns.astype(str)."
        )
    return names if text else None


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


def _to_floats(table: Table) -> Matrix:
    values = table.values
    if values.dtype.kind in "biuf":
        return values.astype(np.float32 if values.dtype.type is np.float32 else np.float64)
    floats = np.empty(values.shape, order="F")
    for index in range(values.shape[1]):
        floats[:, index] = to_numbers(values[:, index], f"{table.argument}, {table.column(index)},")
    return floats


def to_numbers(cells: Array, place: str) -> Vector:
    """Return cells of any dtype as float64, with missing ones as NaN. `place` names them in errors."""
    if cells.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {place} has dtype {cells.dtype}.")
    if cells.dtype.kind in "Mm":
        raise ValueError(f"{place} holds dates or durations. Convert them to numbers, such as seconds.")
    pandas = sys.modules.get("pandas")
    if cells.dtype == object and pandas is not None:
        cells = np.where(pandas.isna(cells), np.nan, cells)
    try:
        return cells.astype(np.float64)
    except ValueError as error:
        raise ValueError(
            f"{place} holds text ({error}). Drop it, or encode it with sklearn.preprocessing.OneHotEncoder."
        ) from None
    except (TypeError, OverflowError) as error:
        raise TypeError(f"{place} holds something that is not a number: {error}") from None
