"""Dask collections: each chunk is summarised where it lies, and only summaries travel.

Import this module only on meeting a Dask collection, since Dask is optional.
"""

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial, reduce
from itertools import pairwise
from operator import call
from typing import Any

import dask
import dask.array
import numpy as np
from scipy.sparse import issparse

from fastml._core.blocks import reduce_blocks
from fastml._core.chunked import Chunked, counting_from, prepare
from fastml._core.frames import float_type
from fastml._core.table import to_array
from fastml._core.types import Array, Indices

# Summaries merged by one task: 100 chunks need two rounds.
FAN_IN = 16


def split_rows(data: Any) -> tuple[list[Any], Sequence[float]]:
    """Return a Dask array's or frame's chunks of whole rows, delayed, and their lengths (NaN if unknown)."""
    # Unoptimised, so that X and y still share the tasks of a common source. Optimised apart, each would
    # run its own copy of them, and a read or a shuffle need not give its rows in the same order twice.
    if not isinstance(data, dask.array.Array):
        chunks = list(data.to_delayed(optimize_graph=False))
        return chunks, [math.nan] * len(chunks)
    if not data.ndim or np.isnan(data.shape[1:]).any():
        raise ValueError(f"A Dask array of shape {data.shape} has no rows of known width.")
    blocks = data.to_delayed(optimize_graph=False).reshape(data.numblocks[0], -1)
    return [row[0] if len(row) == 1 else dask.delayed(_side_by_side)(*row) for row in blocks], data.chunks[0]


def _side_by_side(*blocks: Any) -> Array:
    return np.hstack([to_array(block, "chunk") for block in blocks])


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
        return np.asarray(function(chunk), empty.dtype) if issparse(chunk) or len(chunk) else empty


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
        plain = not framed and isinstance(data.dtype, np.dtype) and data.dtype.kind in "biuf"
        self.dtype = np.dtype(float_type(data) if framed else data.dtype if plain else object)
        self._row_shape = self.shape[1:]
        #: Prepared chunks, by steps and position, so that tasks that need the same one share it.
        self._prepared: dict[Any, Any] = {}
        #: By `id`, each array in memory that went with the last pass, and its pieces on the workers.
        self._sent: dict[int, tuple[Array, Sequence[Any]]] = {}

    def _part(self, index: int) -> Any:
        if (self.steps, index) not in self._prepared:
            start, stop = self.bounds[index : index + 2]
            steps: Any = partial(_require_shape, (stop - start, *self._row_shape)), *self.steps
            read = dask.delayed(partial(prepare, steps=steps, first_row=start), traverse=False)
            self._prepared[self.steps, index] = read(self.chunks[index])
        return self._prepared[self.steps, index]

    def between(self, start: int, stop: int) -> Any:
        """Return rows start..stop, prepared, as a delayed array."""
        first, last = bisect(self.bounds, start) - 1, bisect(self.bounds, stop - 1) - 1
        if [start, stop] == self.bounds[first : first + 2]:
            return self._part(first)
        cut = partial(_cut, start - self.bounds[first], stop - self.bounds[first])
        return dask.delayed(cut)(*map(self._part, range(first, last + 1)))

    def parts(self) -> list[Any]:
        """Return each chunk, prepared, as a delayed array."""
        return list(map(self._part, range(len(self.chunks))))

    def _beside(self, others: Sequence[Any]) -> list[Sequence[Any]]:
        """Return each of `others` cut as these rows are. An array is sent once, not with every pass."""
        pieces: list[Sequence[Any]] = []
        sent = {}
        for rows in others:
            if id(rows) in self._sent:
                cuts = self._sent[id(rows)][1]
            else:
                cuts = [rows_between(rows, start, stop) for start, stop in pairwise(self.bounds)]
                if isinstance(rows, np.ndarray):
                    cuts = dask.persist(*(dask.delayed(np.asarray)(cut) for cut in cuts))
            if isinstance(rows, np.ndarray):
                sent[id(rows)] = rows, cuts
            pieces.append(cuts)
        self._sent = sent
        return pieces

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
            dask.delayed(call)(job, *rows) for rows in zip(self.parts(), *self._beside(others), strict=True)
        ]
        return deepcopy(merge_tree(merge, summaries).compute())  # What came over the wire may be read-only.

    def map_rows(self, function: Callable[[Any], Array], row_shape: tuple[int, ...], dtype: Any) -> Any:
        return join_rows(function, self.parts(), np.diff(self.bounds).tolist(), row_shape, dtype)


def rows_between(rows: Any, start: int, stop: int) -> Any:
    """Return rows start..stop of what goes beside X: delayed for Dask rows, None for None."""
    if isinstance(rows, DaskRows):
        return rows.between(start, stop)
    return None if rows is None else rows[start:stop]


def _require_shape(shape: tuple[int, ...], chunk: Any) -> Any:
    if np.shape(chunk) != shape:
        raise ValueError(
            f"A Dask chunk has shape {np.shape(chunk)} where {shape} is expected. Call compute_chunk_sizes() "
            "after a step that changes an array's size, or persist() after one that is random."
        )
    return chunk


def _cut(start: int, stop: int, *chunks: Array) -> Array:
    return (chunks[0] if len(chunks) == 1 else np.concatenate(chunks))[start:stop]


def _summarise_chunk(
    summarise: Callable[..., Any],
    merge: Callable[[Any, Any], Any],
    row_cost: float,
    multiple: int,
    *rows: Any,
) -> Any:
    # One thread: Dask already gives each of a worker's cores a task.
    return reduce_blocks(summarise, merge, rows, row_cost, 1, multiple)
