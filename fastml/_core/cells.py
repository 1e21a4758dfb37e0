"""From cells of any dtype to floats, with errors that say what a column holds instead."""

import datetime
import sys
from typing import Any

import numpy as np

from fastml._core.blocks import for_blocks
from fastml._core.memory import require_memory
from fastml._core.types import Array, Matrix, Vector

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
# Converting a value and writing it to fresh memory cost this many reads.
COST_OF_COPY = 3


def is_readable(values: Array) -> bool:
    """Return whether kernels can read an array where it lies."""
    return values.dtype in FLOATS and values.flags.forc and values.flags.aligned


def column_label(names: list[str] | None, index: int) -> str:
    """Return how messages refer to a column."""
    return f"column {index}" if names is None else f"column {names[index]!r}"


def to_numbers(cells: Array, place: str) -> Vector:
    """Return cells of any dtype as float64, with missing ones as NaN. `place` names them in errors."""
    kinds = set(map(type, cells.flat)) if cells.dtype == object else {cells.dtype.type}
    if any(issubclass(kind, complex | np.complexfloating) for kind in kinds):
        raise ValueError(f"Complex data not supported: {place} holds complex numbers.")
    if any(issubclass(kind, TIMES) for kind in kinds):
        raise ValueError(f"{place} holds dates or durations. Convert them to numbers, such as seconds.")
    if any(issubclass(kind, list | tuple | np.ndarray | np.void) for kind in kinds):
        raise ValueError(f"{place} has several values in one cell. Give each its own column.")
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


def require_room(shape: tuple[int, ...], dtype: Any, argument: str) -> None:
    """Refuse to convert a table whose floats would not fit in memory."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    require_memory(size, f"{argument} as one array of floats", "Pass fewer rows at a time.")


def to_floats(values: Array, names: list[str] | None, argument: str, n_jobs: int | None) -> Matrix:
    """Return a contiguous copy of a 2-D array: float32 if it is that, else float64."""
    dtype = np.float32 if values.dtype.type is np.float32 else np.float64
    require_room(values.shape, dtype, argument)
    if values.dtype.kind in "biuf":
        floats = np.empty_like(values, dtype)
        for_blocks(_copy_rows, (floats, values), COST_OF_COPY * values.shape[1], n_jobs)
        return floats
    floats = np.empty(values.shape, order="F")
    for index in range(values.shape[1]):
        floats[:, index] = to_numbers(values[:, index], f"{argument}, {column_label(names, index)},")
    return floats


def _copy_rows(target: Matrix, source: Array, start: int, stop: int) -> None:
    target[start:stop] = source[start:stop]
