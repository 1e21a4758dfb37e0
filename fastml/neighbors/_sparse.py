"""Exact search among sparse rows, through an inverted index.

A query adds its overlap with every row into float32 sums, walking only the columns that it has. Those
sums take the tile's place in the filter of `_floats`; the survivors are merged and measured exactly.
"""

import math
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastml._core.blocks import for_blocks
from fastml._core.compile import helper, kernel
from fastml._core.memory import require_memory
from fastml._core.sparse import SparseRows, row_cost, to_sparse_rows
from fastml._core.types import Indices, Vector
from fastml._primitives.access import load, store
from fastml._primitives.distance import (
    LARGEST_SAFE,
    SMALLEST_SAFE,
    Cosine,
    Euclidean,
    Manhattan,
    Metric,
    distance,
)
from fastml._primitives.lanes import bits, lowest_bit, reinterpret, repeat, width, zeros
from fastml._primitives.metric import reach
from fastml._primitives.panels import LARGEST_NORM, SAMPLE_ROWS, rounding_bound, scale_for
from fastml._primitives.tile import TILE_REGISTERS, round_up, tile_columns
from fastml.neighbors._blocks import Plan, Searchable
from fastml.neighbors._found import Found, limit_of, record

# Sums start at minus zero, and nothing that is added leaves them there: it marks rows with no overlap.
UNTOUCHED = -(2**31)
# Entries that one call of the kernel may visit, so that Ctrl-C is seen.
LONGEST_CALL = 10_000_000


class Placed(NamedTuple):
    """Rows, their values scaled for the filter, their exact sizes, and their halves."""

    rows: SparseRows
    values: Vector
    sizes: Vector
    halves: Vector


class Settings(NamedTuple):
    scale: float
    #: Whether rows are divided by their lengths: for the cosine.
    unit: bool
    manhattan: bool
    relative: float
    floor: float


@kernel
def _place(placed: Placed, settings: Settings, start: int, stop: int) -> None:
    data, indptr = placed.rows.data, placed.rows.indptr
    for row in range(start, stop):
        size, any_value = 0.0, False
        for i in range(indptr[row], indptr[row + 1]):
            value = np.float64(data[i])
            size += abs(value) if settings.manhattan else value * value
            any_value |= value != 0
        if any_value and not SMALLEST_SAFE < size < LARGEST_SAFE:
            size = np.nan
        factor = 1 / math.sqrt(size) if settings.unit and any_value else settings.scale
        scaled = size * factor * (1.0 if settings.manhattan else factor)
        tame = scaled <= LARGEST_NORM
        for i in range(indptr[row], indptr[row + 1]):
            placed.values[i] = data[i] * factor if tame else 0
        placed.sizes[row] = size
        placed.halves[row] = scaled * (1 - settings.relative) / 2 - settings.floor if tame else -np.inf


@helper
def _add_overlaps(asked: Placed, query: int, columns: SparseRows, manhattan: bool, sums: Vector) -> int:
    """Add the query's overlap with each row to `sums`, and return the number of entries visited."""
    visited, zero = 0, np.float32(0)
    for i in range(asked.rows.indptr[query], asked.rows.indptr[query + 1]):
        column, value = asked.rows.indices[i], asked.values[i]
        start, stop = columns.indptr[column], columns.indptr[column + 1]
        others, rows = columns.data[start:stop], columns.indices[start:stop]
        if manhattan:  # |a - b| = |a| + |b| - 2 overlap, where the overlap is what both have on one side.
            size, side = abs(value), np.float32(1 if value > 0 else -1)
            for j in range(len(rows)):
                sums[rows[j]] += max(zero, min(size, side * others[j])) + zero
        else:
            for j in range(len(rows)):
                sums[rows[j]] += value * others[j] + zero
        visited += len(rows)
    return visited


@helper(inline=False)
def _merged_distance(metric: Metric, A: SparseRows, a: int, B: SparseRows, b: int, merged: Any) -> float:
    """Lay out the columns that either row has as two dense rows, and return their exact distance."""
    i, j, count = A.indptr[a], B.indptr[b], 0
    while i < A.indptr[a + 1] or j < B.indptr[b + 1]:
        column_a = np.int64(A.indices[i]) if i < A.indptr[a + 1] else A.shape[1]
        column_b = np.int64(B.indices[j]) if j < B.indptr[b + 1] else A.shape[1]
        merged[0, count] = A.data[i] if column_a <= column_b else 0
        merged[1, count] = B.data[j] if column_b <= column_a else 0
        i, j, count = i + (column_a <= column_b), j + (column_b <= column_a), count + 1
    return distance(metric, merged[0][:count], merged[1][:count])


@helper
def _bar(asked: Placed, query: int, metric: Metric, settings: Settings, limit: float) -> float:
    farthest = settings.scale * reach(metric, limit, asked.rows.shape[1])
    return asked.halves[query] - (farthest if settings.manhattan else farthest * farthest) / 2


@kernel
def _search(
    known: Placed,
    columns: SparseRows,
    asked: Placed,
    metric: Metric,
    settings: Settings,
    found: Found,
    query: int,
    sums: Vector,
    merged: Any,
) -> int:
    """Search for some queries from `query` on, and return the next."""
    like = zeros(np.float32, TILE_REGISTERS)
    visited = 0
    while query < asked.rows.shape[0] and visited < LONGEST_CALL:
        visited += len(sums) + _add_overlaps(asked, query, columns, settings.manhattan, sums)
        bar = _bar(asked, query, metric, settings, limit_of(found, query))
        for first in range(0, len(sums), width(like)):
            overlaps = load(sums, first, like)
            store(sums, first, repeat(-0.0, like))
            passing = bits(overlaps - load(known.halves, first, like) >= bar)
            while passing:
                lane = lowest_bit(passing)
                passing ^= 1 << lane
                row = first + lane
                size = known.sizes[row] + asked.sizes[query]
                if reinterpret(overlaps, np.int32)[lane] == UNTOUCHED and size >= 0:
                    exact = 1.0 if settings.unit else size if settings.manhattan else math.sqrt(size)
                else:
                    exact = _merged_distance(metric, known.rows, row, asked.rows, query, merged)
                    visited += merged.shape[1]
                if record(found, query, exact, row):
                    bar = _bar(asked, query, metric, settings, limit_of(found, query))
        query += 1
    return query


class SparseIndex(Searchable):
    """Exact search among sparse, finite rows."""

    def __init__(self, X: SparseRows, metric: Metric) -> None:
        if not isinstance(metric, Euclidean | Manhattan | Cosine):
            raise ValueError("For sparse data, metric must be 'euclidean', 'manhattan' or 'cosine'.")
        require_memory(16 * X.shape[1], "An index of these columns", "Drop the columns that are empty.")
        self.X, self.metric = X, metric
        self._longest = int(np.diff(X.indptr).max())
        unit = isinstance(metric, Cosine)
        scale = 1.0 if unit else scale_for(np.abs(X.data[:: 1 + len(X.data) // SAMPLE_ROWS]))
        bound = rounding_bound(self._longest, np.float32)
        self._settings = Settings(scale, unit, isinstance(metric, Manhattan), *bound)
        self._inverted: tuple[Placed, SparseRows] | None = None
        self._lock = threading.Lock()

    def _placed(self, rows: SparseRows, n_jobs: int | None) -> Placed:
        halves = np.full(round_up(rows.shape[0], tile_columns(np.float32)), np.nan, np.float32)
        placed = Placed(rows, np.empty(len(rows.data), np.float32), np.empty(rows.shape[0]), halves)
        for_blocks(lambda _, *span: _place(placed, self._settings, *span), (rows,), row_cost(rows), n_jobs)
        return placed

    def _invert(self, n_jobs: int | None) -> tuple[Placed, SparseRows]:
        with self._lock:
            if self._inverted is None:
                known = self._placed(self.X, n_jobs)
                by_column = self.X._replace(data=known.values).to_scipy().tocsc()
                rows: Indices = by_column.indices.astype(np.int32, copy=False).view(np.uint32)
                columns = SparseRows(
                    by_column.data, rows, by_column.indptr.astype(np.int64), self.X.shape[::-1]
                )
                self._inverted = known._replace(values=columns.data), columns
        return self._inverted

    def plan(self, queries: Any, k: int, n_jobs: int | None) -> Plan:
        known, columns = self._invert(n_jobs)

        def search(block: Any, found: Found, _part: int, _n_parts: int) -> Iterator[object]:
            rows = block if isinstance(block, SparseRows) else to_sparse_rows(csr_array(block), "X")
            asked = self._placed(rows, 1)
            sums = np.full(len(known.halves), -0.0, np.float32)
            merged = np.empty((2, self._longest + np.diff(asked.rows.indptr).max()))
            done = 0
            while done < block.shape[0]:
                done = _search(known, columns, asked, self.metric, self._settings, found, done, sums, merged)
                yield done

        return Plan(search, self.X.shape[0] + 10 * k * row_cost(self.X))
