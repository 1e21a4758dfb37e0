"""Rows on this machine that are converted one block at a time, so that no whole copy is made."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.chunked import Chunked, is_dask, prepare
from fastml._core.memory import require_memory
from fastml._core.threads import run_tasks
from fastml._core.types import Array, Data, Indices

# 16 MB as float64: enough to keep threads busy, and small enough that the allocator reuses the memory.
SLAB_ENTRIES = 2**21
# A slab of a wider frame has too few rows to repay the Python that handles each column.
MOST_STREAMED_COLUMNS = 256


class MappedRows(Chunked):
    """The rows of an array, which may be a mapped file, or of a pandas or polars frame."""

    def __init__(self, source: Data) -> None:
        self.source = np.asarray(source) if isinstance(source, np.ndarray) else source
        self._rows = getattr(self.source, "iloc", self.source)
        self.shape, self.dtype = source.shape, np.asarray(self._rows[:1]).dtype
        self._row_size = self.size // max(1, len(self))

    def take(self, rows: Indices) -> Array:
        return prepare(self._rows[rows], self.steps, None)

    def reduce(
        self,
        summarise: Callable[..., Any],
        merge: Callable[[Any, Any], Any],
        others: Sequence[Any],
        row_cost: float,
        n_jobs: int | None,
        multiple: int,
    ) -> Any:
        def convert_and_summarise(_source: Data, start: int, stop: int) -> Any:
            beside = [None if rows is None else rows[start:stop] for rows in others]
            return summarise(prepare(self._rows[start:stop], self.steps, start), *beside, 0, stop - start)

        cost = max(row_cost, 2 * self._row_size)
        return reduce_blocks(convert_and_summarise, merge, (self.source,), cost, n_jobs, multiple)

    def map_rows(
        self, function: Callable[[Any], Array], row_shape: tuple[int, ...], dtype: Any, n_jobs: int | None = 1
    ) -> Array:
        row_bytes = int(np.prod(row_shape)) * np.dtype(dtype).itemsize
        require_memory(len(self) * row_bytes, "The result", "Pass a slice of the rows at a time.")
        out = np.empty((len(self), *row_shape), dtype)
        starts = range(0, len(self), max(1, SLAB_ENTRIES // self._row_size))

        def fill(slab: int) -> None:
            rows = slice(starts[slab], starts[slab] + starts.step)
            out[rows] = prepare(self._rows[rows], (*self.steps, function), rows.start)

        run_tasks(fill, len(starts), n_jobs)
        return out


def streamed(X: Data) -> Data:
    """Return X, for work that reads it once or twice: as `MappedRows` if that saves a large copy.

    A frame whose columns are separate arrays, as from `read_csv`, takes longer to gather than to fit.
    """
    shape: Any = () if is_dask(X) else getattr(X, "shape", ())
    if len(shape) != 2 or shape[0] * shape[1] <= 2 * SLAB_ENTRIES or shape[1] > MOST_STREAMED_COLUMNS:
        return X
    if type(X) is np.ndarray:
        copied = X.dtype.kind in "biu"
    elif hasattr(X, "iloc"):
        first = X.iloc[:2]
        copied = not np.may_share_memory(first.to_numpy(), first.iloc[:, 0].to_numpy())
    else:
        copied = type(X).__module__.startswith("polars")
    return MappedRows(X) if copied else X
