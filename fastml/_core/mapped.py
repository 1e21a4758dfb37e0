"""Rows on this machine that are converted one block at a time, so that no whole copy is made."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import starmap
from typing import Any

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.cells import is_readable
from fastml._core.chunked import Chunked, prepare
from fastml._core.columns import FrameRows
from fastml._core.frames import LONG_FRAME, as_one_array, column_names, libraries
from fastml._core.memory import require_memory
from fastml._core.types import Array, Data, Indices

# A smaller table is converted whole: its copy stays in cache.
FEWEST_ENTRIES = 2**19
# At most 32 MB as float64, which the allocator still reuses from one slab to the next.
SLAB_ENTRIES = 4_000_000
# A summary can hold columns² numbers, and it takes this many rows for each column to repay making one.
ROWS_PER_COLUMN = 8


class MappedRows(Chunked):
    """The rows of a frame, or of an array, which may be a mapped file."""

    def __init__(self, source: Array | FrameRows, names: list[str] | None = None) -> None:
        self.source = source if isinstance(source, FrameRows) else np.asarray(source)
        self.shape, self.dtype, self.names = source.shape, source.dtype, names
        self._width = self.size // max(1, len(self))

    @property
    def is_bare_frame(self) -> bool:
        """Whether these are a frame's own values, which no step has changed."""
        return isinstance(self.source, FrameRows) and not self.steps

    def take(self, rows: Indices) -> Array:
        return prepare(self.source[rows], self.steps, None)

    def _slabs(self, length: int, start: int, stop: int) -> Iterator[tuple[int, Array]]:
        for first in range(start, stop, length):
            yield first, prepare(self.source[first : min(first + length, stop)], self.steps, first)

    def reduce(
        self,
        summarise: Callable[..., Any],
        merge: Callable[[Any, Any], Any],
        others: Sequence[Any],
        row_cost: float,
        n_jobs: int | None,
        multiple: int,
    ) -> Any:
        source: Any = self.source
        length = max(SLAB_ENTRIES // self._width, 1)
        length = max(length, min(multiple, ROWS_PER_COLUMN * self._width))
        in_place = hasattr(summarise, "reads_columns") and self.is_bare_frame and source.all_floats

        def of_slab(first: int, X: Any) -> Any:
            beside = [None if rows is None else rows[first : first + X.shape[0]] for rows in others]
            return summarise(X, *beside, 0, X.shape[0])

        def of_block(source: Any, start: int, stop: int) -> Any:
            slabs = source.runs(start, stop) if in_place else self._slabs(length, start, stop)
            return reduce(merge, starmap(of_slab, slabs))

        cost = row_cost if in_place else max(row_cost, 2 * self._width)
        return reduce_blocks(of_block, merge, (source,), cost, n_jobs, multiple)

    def map_rows(self, function: Callable[[Any], Array], row_shape: tuple[int, ...], dtype: Any) -> Array:
        row_bytes = int(np.prod(row_shape)) * np.dtype(dtype).itemsize
        require_memory(len(self) * row_bytes, "The result", "Pass a slice of the rows at a time.")
        out, length = np.empty((len(self), *row_shape), dtype), max(SLAB_ENTRIES // self._width, 1)
        for first, result in self.then(function, row_shape, dtype)._slabs(length, 0, len(self)):
            out[first : first + length] = result
        return out


def streamed(X: Data) -> Data:
    """Return X, for work that reads it in order: as `MappedRows` if that saves a large copy."""
    if type(X) is np.ndarray:
        return MappedRows(X) if X.size > FEWEST_ENTRIES and _is_long(X) and _is_copied(X) else X
    if not (libraries(X)[0] and _is_long(X) and len(X) * X.shape[1] > FEWEST_ENTRIES):
        return X
    names, values = column_names(X, "X"), as_one_array(X)
    if values is None:
        return MappedRows(FrameRows(X, names, "X"), names)
    return MappedRows(values, names) if _is_copied(values) else X


def _is_long(X: Data) -> bool:
    return len(X) >= LONG_FRAME and len(X.shape) == 2 and len(X) >= ROWS_PER_COLUMN * X.shape[1]


def _is_copied(values: Array) -> bool:
    return values.dtype.kind in "biuf" and not is_readable(values)
