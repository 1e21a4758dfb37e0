"""Dask collections: each chunk is summarised where it lies, and only summaries travel.

Import this module only on meeting a Dask collection, since Dask is optional.
"""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial, reduce
from itertools import pairwise
from operator import call
from typing import Any

import dask
import dask.array
import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.chunked import Chunked, counting_from, prepare
from fastml._core.types import Array, Indices

# Summaries merged by one task: 100 chunks need two rounds.
FAN_IN = 16


def split_rows(data: Any) -> tuple[list[Any], Sequence[float]]:
    """Return a Dask array's or frame's chunks of whole rows, delayed, and their lengths (NaN if unknown)."""
    if not isinstance(data, dask.array.Array):
        return list(data.to_delayed()), [math.nan] * data.npartitions
    if not data.ndim or np.isnan(data.shape[1:]).any():
        raise ValueError(f"A Dask array of shape {data.shape} has no rows of known width.")
    blocks = data.to_delayed().reshape(data.numblocks[0], -1)
    return [row[0] if len(row) == 1 else dask.delayed(np.hstack)(list(row)) for row in blocks], data.chunks[0]


def join_rows(
    function: Callable[[Any], Array],
    chunks: Sequence[Any],
    lengths: Sequence[float],
    row_shape: tuple[int, ...],
    dtype: Any,
) -> Any:
    """Return `function` of each delayed chunk as one lazy array."""
    shared, empty = dask.delayed(function), np.empty((0, *row_shape), dtype)
    pieces = [dask.delayed(_apply)(shared, chunk, empty) for chunk in chunks]
    return dask.array.concatenate(
        [
            dask.array.from_delayed(piece, (length, *row_shape), meta=empty)
            for piece, length in zip(pieces, lengths, strict=True)
        ]
    )


def _apply(function: Callable[[Any], Array], chunk: Any, empty: Array) -> Array:
    with counting_from(None):
        return np.asarray(function(chunk), empty.dtype) if len(chunk) else empty


def merge_tree(merge: Callable[[Any, Any], Any], summaries: list[Any]) -> Any:
    """Return delayed summaries merged in order, still delayed."""
    while len(summaries) > 1:
        groups = [summaries[start : start + FAN_IN] for start in range(0, len(summaries), FAN_IN)]
        summaries = [dask.delayed(_merge_group)(merge, *group) for group in groups]
    return summaries[0]


def _merge_group(merge: Callable[[Any, Any], Any], *summaries: Any) -> Any:
    # Copies, since a merge may reuse its argument and Dask runs a task again when a worker is lost.
    return reduce(merge, map(deepcopy, summaries))


class DaskRows(Chunked):
    """The rows of a Dask array, frame or series. Chunk i, never empty, is rows bounds[i]..bounds[i + 1]."""

    def __init__(self, data: Any) -> None:
        chunks, lengths = split_rows(data)
        if np.isnan(lengths).any():
            lengths = dask.compute(*map(dask.delayed(len), chunks))
        self.chunks = [chunk for chunk, length in zip(chunks, lengths, strict=True) if length]
        self.bounds = np.cumsum([0, *filter(None, lengths)]).tolist()
        framed = data.ndim == 2 and not isinstance(data, dask.array.Array)
        self.shape = (self.bounds[-1], *((len(data.columns),) if framed else data.shape[1:]))
        dtypes = list(data.dtypes) if framed else [data.dtype]
        plain = dtypes and all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
        self.dtype = np.result_type(*dtypes) if plain else np.dtype(object)

    def between(self, start: int, stop: int) -> Any:
        """Return rows start..stop, prepared, as a delayed array."""
        first, last = np.searchsorted(self.bounds, [start, stop - 1], "right") - 1
        rows = slice(start - self.bounds[first], stop - self.bounds[first])
        return dask.delayed(partial(_cut, self.steps, rows, self.bounds[first : last + 1]))(
            *self.chunks[first : last + 1]
        )

    def parts(self) -> list[Any]:
        """Return each chunk, prepared, as a delayed array."""
        return [self.between(start, stop) for start, stop in pairwise(self.bounds)]

    def take(self, rows: Indices) -> Array:
        owners = np.searchsorted(self.bounds, rows, "right") - 1
        parts = self.parts()
        taken = [parts[owner][rows[owners == owner] - self.bounds[owner]] for owner in np.unique(owners)]
        return np.concatenate(dask.compute(*taken))[np.argsort(np.argsort(owners, kind="stable"))]

    def reduce(
        self,
        summarise: Callable[..., Any],
        merge: Callable[[Any, Any], Any],
        others: Sequence[Any],
        row_cost: float,
        n_jobs: int | None,
        multiple: int,
    ) -> Any:
        job = dask.delayed(partial(_summarise_chunk, summarise, merge, row_cost, multiple), traverse=False)
        summaries = [
            dask.delayed(call)(job, *(rows_between(rows, start, stop) for rows in (self, *others)))
            for start, stop in pairwise(self.bounds)
        ]
        return deepcopy(merge_tree(merge, summaries).compute())  # What came over the wire may be read-only.

    def map_rows(self, function: Callable[[Any], Array], row_shape: tuple[int, ...], dtype: Any) -> Any:
        return join_rows(function, self.parts(), np.diff(self.bounds).tolist(), row_shape, dtype)


def rows_between(rows: Any, start: int, stop: int) -> Any:
    """Return rows start..stop of what goes beside X: delayed for Dask rows, None for None."""
    if isinstance(rows, DaskRows):
        return rows.between(start, stop)
    return None if rows is None else rows[start:stop]


def _cut(steps: Sequence[Callable[[Any], Any]], rows: slice, starts: Sequence[int], *chunks: Any) -> Array:
    prepared = [prepare(chunk, steps, start) for chunk, start in zip(chunks, starts, strict=True)]
    return (prepared[0] if len(prepared) == 1 else np.concatenate(prepared))[rows]


def _summarise_chunk(
    summarise: Callable[..., Any],
    merge: Callable[[Any, Any], Any],
    row_cost: float,
    multiple: int,
    *rows: Any,
) -> Any:
    # One thread: Dask already gives each of a worker's cores a task.
    return reduce_blocks(summarise, merge, rows, row_cost, 1, multiple)
