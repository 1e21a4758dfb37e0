"""What pandas, polars and Arrow each call their columns, dtypes and chunks. None of them is imported.

Their own conversions to one array are used only where they are right: given mixed columns, polars turns
dates into numbers, and pandas and Arrow fill in a missing category.
"""

import sys
from contextlib import suppress
from functools import cache

import numpy as np

from fastml._core.types import Array, Data, Indices

# From this many rows, a column takes longer to copy than pandas takes to hand it over.
LONG_FRAME = 2**14
# Up to this many, converting a frame cell by cell takes less than going through its columns.
SHORT_FRAME = 16
# Columns in shorter chunks than this, on average, are joined: each chunk costs microseconds.
SHORTEST_CHUNK = 2000
FRAMES = {("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "Table"), ("pyarrow", "RecordBatch")}
SERIES = {("pandas", "Series"), ("polars", "Series"), ("pyarrow", "Array"), ("pyarrow", "ChunkedArray")}
SINGLE = {"float32", "float"}
FIT_IN_SINGLE = SINGLE | {"float16", "halffloat", "int8", "int16", "uint8", "uint16"}
# What polars converts as it should, missing cells included.
POLARS_NUMBERS = {"float64", "float32", "int64", "int32"}


def libraries(data: Data) -> tuple[str | None, str | None]:
    """Return the library of which `data` is a frame, and the one of which it is a column."""
    return _libraries_of(data.__class__)


@cache
def _libraries_of(kind: type) -> tuple[str | None, str | None]:
    bases = {(base.__module__.partition(".")[0], base.__name__) for base in kind.__mro__}
    return min(bases & FRAMES, default=[None])[0], min(bases & SERIES, default=[None])[0]


def column_names(data: Data, argument: str) -> list[str] | None:
    """Return the names of a table's columns, if they are strings."""
    if type(data).__name__ == "LazyFrame":
        raise TypeError(f"{argument} is a LazyFrame, which holds no rows yet. Pass {argument}.collect().")
    columns = getattr(data, "column_names" if libraries(data)[0] == "pyarrow" else "columns", None)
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


def _dtype_names(frame: Data) -> set[str]:
    library = libraries(frame)[0]
    if library == "polars":
        return {kind.__name__.lower() for kind in set(map(type, frame.dtypes))}
    return set(map(str, set(frame.schema.types if library == "pyarrow" else frame.dtypes)))


def float_type(frame: Data) -> type:
    """Return float32 for a frame, Dask's too, that has such columns and none that needs more."""
    return _float_type(_dtype_names(frame))


def _float_type(names: set[str]) -> type:
    return np.float32 if names & SINGLE and names <= FIT_IN_SINGLE else np.float64


def as_one_array(frame: Data) -> Array | None:
    """Return a frame of numbers as an array, or None if it is better read by `column_chunks`."""
    library = libraries(frame)[0]
    return (
        _pandas_array(frame) if library == "pandas" else _polars_array(frame) if library == "polars" else None
    )


def _polars_array(frame: Data) -> Array | None:
    names, n_rows = _dtype_names(frame), len(frame)
    if 0 < n_rows <= SHORT_FRAME and names & {"float64", "float32"} and names <= POLARS_NUMBERS | {"boolean"}:
        return np.array(frame.rows(), _float_type(names))
    if len(names) == 1 and names <= POLARS_NUMBERS:
        with suppress(RuntimeError):
            return frame.to_numpy(allow_copy=n_rows < LONG_FRAME)
    return None


def _pandas_array(frame: Data) -> Array | None:
    n_rows, n_columns = frame.shape
    if n_rows <= SHORT_FRAME and n_columns > 1:
        with suppress(FloatingPointError), np.errstate(invalid="raise"):  # From a missing category.
            values = frame.to_numpy()
            if values.dtype.kind in "iuf":
                return values.astype(float_type(frame), copy=False) if values.dtype == np.float32 else values
            if values.dtype == object and set(map(type, values.flat)) <= {float, int, bool}:
                return values.astype(np.float64)
    dtypes = set(frame.dtypes.tolist())
    if not dtypes or any(dtype.kind not in "biuf" for dtype in dtypes):
        return None
    if not all(isinstance(dtype, np.dtype) for dtype in dtypes):
        by_columns = n_rows >= LONG_FRAME or n_columns == 1
        return None if by_columns else frame.to_numpy(np.float64, na_value=np.nan)
    if n_rows >= LONG_FRAME and (len(dtypes) > 1 or not _is_one_block(frame)):
        return None
    dtype = np.result_type(*dtypes)
    return frame.to_numpy(float_type(frame) if dtype == np.float32 and len(dtypes) > 1 else dtype)


def _is_one_block(frame: Data) -> bool:
    head = frame.iloc[:1]
    return np.may_share_memory(head.to_numpy(), head.to_numpy())


def column_chunks(frame: Data) -> list[list[Array]]:
    """Return each column as arrays that lie end to end: the frame's own memory where it holds floats.

    Only a column of floats has several, all contiguous and of one dtype.
    """
    library = libraries(frame)[0]
    if library == "pandas":
        return [_pandas_chunks(column) for _, column in frame.items()]
    if library == "polars":
        return list(map(_polars_chunks, frame.get_columns()))
    return list(map(_arrow_chunks, frame.columns))


def _pandas_chunks(column: Data) -> list[Array]:
    if hasattr(column.dtype, "pyarrow_dtype"):
        return _arrow_chunks(column.array.__arrow_array__())
    return [column.to_numpy()]


def _polars_chunks(column: Data) -> list[Array]:
    dtype = column.dtype
    if dtype.is_float():
        if 1 < column.n_chunks() <= len(column) // SHORTEST_CHUNK:
            return [chunk.to_numpy() for chunk in column.get_chunks()]
    elif dtype.is_decimal() or str(dtype) in ("Int128", "UInt128"):
        column = column.cast(float)
    elif dtype.is_nested():
        return [np.fromiter(column.to_list(), object)]
    return [column.to_numpy()]


def _arrow_chunks(column: Data) -> list[Array]:
    types = sys.modules["pyarrow"].types
    if types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    n_chunks = getattr(column, "num_chunks", 1)
    apart = types.is_floating(column.type) and 1 < n_chunks <= len(column) // SHORTEST_CHUNK
    return [chunk.to_numpy(zero_copy_only=False) for chunk in (column.chunks if apart else [column])]


def joined(chunks: list[Array]) -> Array:
    """Return a column's chunks as one array."""
    return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)


def frame_to_array(frame: Data) -> Array:
    """Return a frame's cells as they are: as objects, if its columns are not all numbers or all alike."""
    values = as_one_array(frame)
    if values is not None:
        return values
    columns = list(map(joined, column_chunks(frame)))
    kinds = {column.dtype.kind for column in columns}
    if len(kinds) > 1 and not kinds <= set("biuf"):
        columns = [np.fromiter(column, object) for column in columns]
    return np.array(columns).reshape(frame.shape[::-1]).T


def series_to_array(series: Data) -> Array:
    """Return one column's cells."""
    if libraries(series)[1] == "pyarrow":
        return joined(_arrow_chunks(series))
    coded = text_codes(series)
    return np.asarray(series) if coded is None else coded[0][coded[1]]


def text_codes(data: Data) -> tuple[Array, Indices] | None:
    """Return the distinct cells of a long column of text or categories, and each row's place among them.

    NumPy would build a new string for every row. None for anything else, and if a cell is missing.
    """
    library = libraries(data)[1]
    if library is None or len(data) < SHORTEST_CHUNK:
        return None
    if library == "pandas" and not isinstance(data.dtype, np.dtype) and data.dtype.kind in "OU":
        codes, distinct = data.factorize()
        return (np.asarray(distinct), codes) if codes.min() >= 0 else None
    if library == "polars":
        polars = sys.modules["polars"]
        if data.dtype in (polars.String, polars.Categorical, polars.Enum) and not data.has_nulls():
            distinct = data.unique()
            codes = data.cast(polars.String).cast(polars.Enum(distinct.cast(polars.String))).to_physical()
            return np.asarray(distinct), codes.to_numpy()
    return None
