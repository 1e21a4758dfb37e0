"""Running a search over blocks of queries, on all cores, whatever the method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastml._core.memory import require_memory
from fastml._core.sparse import SparseRows, to_sparse_rows
from fastml._core.table import read_only
from fastml._core.threads import run_tasks, thread_count
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.distance import Metric
from fastml._primitives.tile import TILE_ROWS, round_up
from fastml._primitives.top_k import empty_heaps, sort_heaps
from fastml.neighbors._found import Found, Nearest, Within

# In nanoseconds: less work is not worth waking a thread, and WANTED_WORK hides Python's cost per block.
THREADED_WORK, WANTED_WORK = 500_000, 3_000_000
# This many queries share each read of the training rows, if their codes and their results fit the cache.
SHARING_QUERIES, BLOCK_ENTRIES, BLOCK_RESULTS = 384, 400_000, 60_000
# A radius search sizes its buffers, and refuses what cannot fit, from the count for this many queries.
COUNTED_QUERIES, SPARE_ROOM = 12, 30_000


class Plan(NamedTuple):
    """How one call will be searched."""

    #: `search(queries, found, part, n_parts)` covers one part of the rows, and yields where it may stop.
    search: Callable[[Any, Found, int, int], Iterator[object]]
    #: Nanoseconds for one query.
    cost: float
    most_parts: int = 1
    #: The order in which to take the queries, if not as given.
    order: Indices | None = None


def take_rows(X: Any, rows: slice | Indices) -> Any:
    """Return some rows of a matrix or of SparseRows."""
    if not isinstance(X, SparseRows):
        return X[rows] if isinstance(rows, slice) or not X.flags.c_contiguous else X.take(rows, axis=0)
    if not isinstance(rows, slice) or rows.step:
        return to_sparse_rows(X.to_scipy()[rows], "X")
    start, stop, _ = rows.indices(X.shape[0])
    entries = slice(X.indptr[start], X.indptr[stop])
    indptr = read_only(X.indptr[start : stop + 1] - entries.start)
    return SparseRows(X.data[entries], X.indices[entries], indptr, (stop - start, X.shape[1]))


def dense_block(block: Any) -> Matrix:
    """Return what `take_rows` gave in the one form that the dense kernels are compiled for."""
    values = block if isinstance(block, np.ndarray) else block.to_scipy().toarray()
    return read_only(np.ascontiguousarray(values, np.float64))


def best_places(distances: Matrix, indices: Indices, k: int) -> tuple[Indices, Indices]:
    """Return what selects each row's k best pairs, in order, from the results of several searches."""
    queries, order = np.arange(len(indices))[:, None], np.lexsort((indices, distances))
    ranked = indices[queries, order]
    repeated = np.zeros(ranked.shape, bool)  # Two searches may have covered the same rows.
    repeated[:, 1:] = ranked[:, 1:] == ranked[:, :-1]
    return queries, order[queries, repeated.argsort(kind="stable")[:, :k]]


def _cut(queries: Any, k: float, plan: Plan, n_jobs: int | None) -> tuple[list[slice | Indices], int]:
    """Return the rows of each block of queries, and into how many parts to cut the training rows."""
    n_queries, n_columns = queries.shape
    largest = min(max(4 * TILE_ROWS, BLOCK_ENTRIES // n_columns), TILE_ROWS + BLOCK_RESULTS // k)
    if n_queries * plan.cost < THREADED_WORK and n_queries <= largest:
        return [slice(None)], 1
    threads = thread_count(n_jobs)
    wanted = min(largest, max(SHARING_QUERIES, WANTED_WORK / plan.cost))
    count = -(-n_queries // int(wanted))
    n_parts = min(threads, plan.most_parts) if n_queries < 8 * TILE_ROWS * threads else 1
    if n_parts == 1:
        count = round_up(count, threads)
    length = round_up(-(-n_queries // count), TILE_ROWS)
    spans = [slice(start, start + length) for start in range(0, n_queries, length)]
    return [span if plan.order is None else plan.order[span] for span in spans], n_parts


def _run(task: Callable[[int], Iterator[object]], count: int, n_jobs: int | None) -> None:
    """Run tasks that may be long. After an error or Ctrl-C, each stops where it next yields."""
    stopped = False

    def run(index: int) -> None:
        nonlocal stopped
        try:
            for _ in task(index):
                if stopped:
                    return
        except BaseException:
            stopped = True
            raise

    try:
        run_tasks(run, count, n_jobs)
    finally:
        stopped = True


class Searchable(ABC):
    """Training rows `X` that can make a `Plan`. Queries must be finite."""

    X: Any
    metric: Metric

    @abstractmethod
    def plan(self, queries: Any, k: int, n_jobs: int | None) -> Plan:
        """Choose a method for these queries, and build what it needs."""

    def _checked_plan(self, queries: Any, k: int, n_jobs: int | None) -> Plan:
        if queries.shape[1] != self.X.shape[1]:
            raise ValueError(f"queries has {queries.shape[1]} columns, but X has {self.X.shape[1]}.")
        return self.plan(queries, k, n_jobs)

    def nearest(self, queries: Any, k: int, n_jobs: int | None = None) -> tuple[Matrix, Indices]:
        """Return the distances and indices of each query's k nearest rows, by (distance, index)."""
        n_queries = queries.shape[0]
        require_memory(16 * n_queries * k, "The table of neighbours", "Ask for fewer, or in batches.")
        plan = self._checked_plan(queries, k, n_jobs)
        blocks, n_parts = _cut(queries, k, plan, n_jobs)
        if len(blocks) == n_parts == 1 and isinstance(blocks[0], slice):  # A few queries skip the machinery.
            found = Nearest(*empty_heaps(n_queries, k))
            list(plan.search(queries, found, 0, 1))
            distances, indices = sort_heaps(*found)
            return distances.copy(), indices.copy()
        distances, indices = np.empty((n_queries, n_parts * k)), np.empty((n_queries, n_parts * k), np.intp)

        def task(number: int) -> Iterator[object]:
            rows, part = blocks[number // n_parts], number % n_parts
            block = take_rows(queries, rows)
            found = Nearest(*empty_heaps(block.shape[0], k))
            yield from plan.search(block, found, part, n_parts)
            own = rows, slice(part * k, (part + 1) * k)
            distances[own], indices[own] = sort_heaps(*found)

        _run(task, len(blocks) * n_parts, n_jobs)
        if n_parts == 1:
            return distances, indices
        best = best_places(distances, indices, k)
        return distances[best], indices[best]

    def within(
        self, queries: Any, radius: float | Vector, by_distance: bool, n_jobs: int | None = None
    ) -> tuple[Vector, Indices, Indices]:
        """Return the rows within `radius` of each query as compressed rows: distances, indices, starts.

        A query's rows are in order of index, or of (distance, index). Each may have its own `radius`.
        """
        n_queries, n_rows = queries.shape[0], self.X.shape[0]
        plan = self._checked_plan(queries, min(10, n_rows), n_jobs)

        radii = np.broadcast_to(np.asarray(radius, np.float64), n_queries)

        def empty(own: slice | Indices, room: int) -> Within:
            asking, rows = np.empty((2, room), np.intp)
            return Within(radii[own].copy(), np.zeros(1, np.intp), asking, rows, np.empty(room))

        expected = 0.0
        if n_queries > 16 * COUNTED_QUERIES:
            sampled = slice(0, None, n_queries // COUNTED_QUERIES)
            sample, counted = take_rows(queries, sampled), empty(sampled, 0)
            list(plan.search(sample, counted, 0, 1))
            expected = counted.total[0] / sample.shape[0]
        remedy = "Use a smaller radius, or fewer queries at a time."
        require_memory(int(32 * expected * n_queries), "The list of neighbours", remedy)
        blocks, _ = _cut(
            queries, 1 + expected, plan._replace(cost=plan.cost + 50 * expected, most_parts=1), n_jobs
        )
        results: list[Any] = [None] * len(blocks)
        starts = np.zeros(n_queries + 1, np.intp)

        def task(number: int) -> Iterator[object]:
            block = take_rows(queries, blocks[number])
            found = empty(blocks[number], int((4 * expected + 64) * block.shape[0]) + SPARE_ROOM)
            yield from plan.search(block, found, 0, 1)
            count = int(found.total[0])
            if count > len(found.rows):
                require_memory(48 * count, "The list of neighbours", remedy)
                found = empty(blocks[number], count)
                yield from plan.search(block, found, 0, 1)
            asking, rows, distances = found.queries[:count], found.rows[:count], found.distances[:count]
            order = np.argsort(asking * n_rows + rows)
            if by_distance:
                order = order[np.lexsort((distances[order], asking[order]))]
            results[number] = distances[order], rows[order]
            starts[1:][blocks[number]] = np.bincount(asking, minlength=block.shape[0])

        _run(task, len(blocks), n_jobs)
        starts.cumsum(out=starts)
        if len(blocks) == 1 and isinstance(blocks[0], slice):
            return results[0][0], results[0][1], starts
        counts = np.diff(starts)
        distances, indices = np.empty(starts[-1]), np.empty(starts[-1], np.intp)
        for rows in reversed(blocks):
            own = counts[rows]
            places = np.repeat(starts[:-1][rows] - (np.cumsum(own) - own), own) + np.arange(own.sum())
            distances[places], indices[places] = results.pop()
        return distances, indices, starts
