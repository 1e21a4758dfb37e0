"""A memory-mapped file, read one block at a time so that no conversion needs it whole."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.chunked import Chunked, prepare
from fastml._core.memory import require_memory
from fastml._core.types import Array, Indices

# 32 MB as float64: long enough to keep every thread busy.
SLAB_ENTRIES = 2**22


class MappedRows(Chunked):
    """The rows of a `numpy.memmap`."""

    def __init__(self, file: Array) -> None:
        self.file, self.shape, self.dtype = np.asarray(file), file.shape, file.dtype

    def take(self, rows: Indices) -> Array:
        return prepare(self.file[rows], self.steps, 0)

    def reduce(
        self,
        summarise: Callable[..., Any],
        merge: Callable[[Any, Any], Any],
        others: Sequence[Any],
        row_cost: float,
        n_jobs: int | None,
        multiple: int,
    ) -> Any:
        def convert_and_summarise(file: Array, start: int, stop: int) -> Any:
            beside = [None if rows is None else rows[start:stop] for rows in others]
            return summarise(prepare(file[start:stop], self.steps, start), *beside, 0, stop - start)

        cost = max(row_cost, self.file[0].size)
        return reduce_blocks(convert_and_summarise, merge, (self.file,), cost, n_jobs, multiple)

    def map_rows(self, function: Callable[[Any], Array], row_shape: tuple[int, ...], dtype: Any) -> Array:
        row_bytes = int(np.prod(row_shape)) * np.dtype(dtype).itemsize
        require_memory(len(self) * row_bytes, "The result", "Pass a slice of the rows at a time.")
        out = np.empty((len(self), *row_shape), dtype)
        length = max(1, SLAB_ENTRIES // self.file[0].size)
        for start in range(0, len(self), length):
            rows = slice(start, start + length)
            out[rows] = prepare(self.file[rows], (*self.steps, function), start)
        return out
