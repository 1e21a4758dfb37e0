"""Passes over the rows for one position of the centres: nearest centres, totals and distances."""

import math
import threading
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any, Self

import numpy as np

from fastml._core.blocks import for_blocks, reduce_blocks
from fastml._core.chunked import Chunked
from fastml._core.sparse import SparseRows, row_cost, to_sparse_rows
from fastml._core.table import Table, read_only
from fastml._core.threads import thread_count
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.panels import (
    LARGEST_NORM,
    Frame,
    choose_frame,
    place_rows,
    rounding_bound,
    write_panels,
)
from fastml._primitives.tile import TILE_ROWS, aligned_zeros, round_up, tile_columns
from fastml.cluster._bounds import PANEL, THREAT_PADDING, Bounds, find_threatened
from fastml.cluster._exact import (
    WEIGHT,
    Centres,
    Marks,
    Totals,
    add_moves,
    find_changed,
    find_expired,
    measure_own,
    settle,
    sum_squares,
)
from fastml.cluster._filters import SPARSE_LANES, Batch, Placed, filter_dense, filter_sparse, sparse_distances
from fastml.cluster._groups import filter_groups, new_strip

# Below this cost, measuring every pair exactly takes less time than setting up a filter.
WORTH_FILTERING = 40_000
# An exact distance costs about this many columns more than it has.
PAIR_OVERHEAD = 12
# The float64 tile runs, and is compiled, only if float32 leaves more than this share of a block unsure.
MANY_UNSURE = 0.02
# The cost of a block in which no row is skipped: short enough for Ctrl-C.
LONGEST_BLOCK = 20_000_000
# Entries in a block of which usually only a few rows move.
SHORTEST_MOVES = 2_000_000
# A list of this many rows stays in the second-level cache.
LISTED_ROWS = 32_768
UNWEIGHTED, NEVER = read_only(np.empty(0)), np.empty(0)


def new_marks(n_rows: int, n_clusters: int) -> Marks:
    """Return marks that have all expired."""
    return Marks(np.zeros(n_rows, np.int32), np.zeros(n_rows), np.zeros(n_clusters))


def transposed(rows: Matrix) -> Matrix:
    """Return float64 `rows` as the `by_column` of `sparse_dots`."""
    by_column = aligned_zeros((rows.shape[1], round_up(len(rows), SPARSE_LANES)), np.float64)
    by_column[:, : len(rows)] = rows.T
    return by_column


def scale_of(centres: Matrix) -> float:
    """Return a power of two that keeps the squares of the centres' differences in range."""
    exponent = math.frexp(np.abs(centres / 2 - centres[0] / 2).max())[1]
    return 1.0 if abs(exponent) < 200 else 2.0 ** -max(-1000, exponent)


def merge_totals(total: Totals, more: Totals) -> Totals:
    """Add `more` to `total`, in place."""
    np.add(total.offsets, more.offsets, total.offsets)
    np.add(total.tallies, more.tallies, total.tallies)
    return total


@cache
def _rounding(n_columns: int, dtype: Any) -> tuple[float, float]:
    relative, floor = rounding_bound(n_columns, dtype)
    return 2 * relative, 2 * floor  # Twice the bound, since the rows' norms are summed in `dtype` too.


def _narrowed(frame: Frame) -> Frame:
    """Return the frame in float32 if that holds it exactly: float32 rows are then placed with no widening."""
    centre = frame.centre.clip(-LARGEST_NORM, LARGEST_NORM).astype(np.float32)
    exact = 1 / LARGEST_NORM < frame.scale < LARGEST_NORM and (centre == frame.centre).all()
    return Frame(centre, frame.scale) if exact else frame


class Assigner:
    """The rows of X against C-ordered float64 centres, which may move if `renew` is then called.

    Distances are in the scale of `frame`; without one, in a scale chosen from the centres.
    """

    def __init__(self, X: Any, values: Matrix, frame: Frame | None, n_jobs: int | None) -> None:
        self.sparse = isinstance(X, SparseRows)
        self.X, self.frame, self.n_jobs = X, frame, n_jobs
        scale = 1.0 if self.sparse else scale_of(values) if frame is None else frame.scale
        self.centres = Centres(values, scale, np.empty((len(values) * self.sparse, 2)))
        self._batches: dict[tuple[int, Any], Batch] = {}
        self.renew()

    def renew(self) -> Self:
        """Take account of where the centres now stand."""
        vars(self).pop("_in_float64", None)
        if self.sparse:
            values, _, squares = self.centres
            for_blocks(sum_squares, (values, squares), 3 * values.shape[1], self.n_jobs)
        return self

    @cached_property
    def _frames(self) -> tuple[Frame, Frame]:
        """The frame of the filters, and the same as the float32 filter reads it."""
        frame = self.frame or choose_frame(self.centres.values)
        return frame, _narrowed(frame) if self.X.dtype == np.float32 else frame

    def _place(self, dtype: Any, order: Indices | None = None) -> Placed:
        values = read_only(self.centres.values if order is None else self.centres.values[order])
        frame, narrow = self._frames
        placed, norms = place_rows(
            values, frame, dtype, 0, len(values), TILE_ROWS if order is None else PANEL
        )
        frame = narrow if dtype is np.float32 else frame
        relative, floor = _rounding(values.shape[1], dtype)
        return Placed(frame, placed, (norms * (1 - relative)).astype(dtype), relative, floor)

    @cached_property
    def _in_float64(self) -> Placed:
        return self._place(np.float64)

    def _held(self) -> Vector:
        return np.empty(0 if self.sparse else self.X.shape[1])

    def _filter(self, prepared: Any, rows: Indices, marks: Marks) -> Indices:
        if self.sparse:
            dots = np.empty(prepared.shape[1])
            return rows[: filter_sparse(self.X, rows, self.centres, prepared, marks, dots)]
        return rows[: filter_dense(self.X, rows, prepared, marks, self._batch(prepared.values.dtype))]

    def _batch(self, dtype: Any) -> Batch:
        key = threading.get_ident(), dtype
        if key not in self._batches:
            shape = self.X.shape[1], tile_columns(dtype)
            # Aligned, or two threads' small arrays would share a cache line.
            found = aligned_zeros(shape[1:], np.int32), aligned_zeros(shape[1:], dtype)
            self._batches[key] = Batch(
                aligned_zeros(shape, self.X.dtype), aligned_zeros(shape, dtype), *found
            )
        return self._batches[key]

    def _filter_by_groups(
        self, placed: Placed, panels: Array, bounds: Bounds, rows: Indices, marks: Marks
    ) -> Indices:
        threats = np.empty(len(rows) + THREAT_PADDING, np.uint8)
        rows = rows[: find_threatened(rows, bounds, marks, threats)]
        strip = new_strip(self.X.shape[1], len(placed.values))
        return rows[: filter_groups(self.X, rows, threats, placed, panels, bounds, marks, strip)]

    def _first_filter(self, bounds: Bounds | None) -> Callable[[Indices, Marks], Indices] | None:
        X, values = self.X, self.centres.values
        if self.sparse:
            # With very few entries, transposing the centres is the larger job.
            return partial(self._filter, transposed(values)) if 4 * len(X.data) > X.shape[1] else None
        if bounds is None:
            return partial(self._filter, self._place(np.float32))
        placed = self._place(np.float32, bounds.order)
        panels = aligned_zeros((len(placed.values) // PANEL, X.shape[1], PANEL), np.float32)
        write_panels(panels, 0, placed.values)
        return partial(self._filter_by_groups, placed, panels, bounds)

    def assign(self, marks: Marks, bounds: Bounds | None = None, gaps: Vector | None = None) -> bool:
        """Renew the marks that have expired; return whether those rows were finite.

        `gaps` gets each row's scaled squared distance from its centre, while the row is still in cache.
        """
        X, n_clusters = self.X, len(self.centres.values)
        pair_cost = row_cost(X) + PAIR_OVERHEAD
        small = X.shape[0] * n_clusters * pair_cost <= WORTH_FILTERING
        first_filter = None if small else self._first_filter(bounds)
        skipping = len(marks.expiry) and not small

        def assign_block(_X: Any, start: int, stop: int) -> bool:
            rows = np.empty(stop - start, np.intp) if skipping else np.arange(start, stop)
            if skipping:
                rows = rows[: find_expired(marks, rows, start, stop)]
            if first_filter is not None:
                enough = max(MANY_UNSURE * len(rows), 4 * WORTH_FILTERING / (n_clusters * pair_cost))
                rows = first_filter(rows, marks)
                if not self.sparse and len(rows) > enough:
                    rows = self._filter(self._in_float64, rows, marks)
            finite = not len(rows) or settle(X, rows, self.centres, marks, self._held())
            if gaps is not None:
                measure_own(X, self.centres, marks.labels, self._held(), gaps, start, stop)
            return finite

        if small:
            return assign_block(X, 0, X.shape[0])
        cost = pair_cost * (1 + n_clusters / 16) / 2
        # Blocks of the usual size would leave the threads waiting for the GIL between short kernels.
        per_thread = 1 if X.shape[0] * cost < LONGEST_BLOCK / 2 else 3
        longest = LONGEST_BLOCK / cost if skipping else min(LONGEST_BLOCK / cost, LISTED_ROWS)
        shortest = math.ceil(min(X.shape[0] / (per_thread * thread_count(self.n_jobs)), longest))
        return reduce_blocks(assign_block, min, (X,), cost, self.n_jobs, shortest)

    def nearest(self, table: Table | None = None, gaps: Vector | None = None) -> Indices:
        """Return every row's nearest centre. Give X's `table` unless X is known to be finite."""
        marks = Marks(np.empty(self.X.shape[0], np.int32), NEVER, NEVER)
        if not self.assign(marks, None, gaps) and table is not None:
            table.require_finite(self.n_jobs)
        return marks.labels

    def _block_moves(
        self, X: Any, weights: Vector, labels: Indices, counted: Indices, start: int, stop: int
    ) -> Totals:
        rows = np.empty(stop - start, np.intp)
        rows = rows[: find_changed(labels, counted, rows, start, stop)]
        values = self.centres.values
        totals = Totals(np.zeros(values.shape), np.zeros((len(values), 4)))
        add_moves(X, weights, labels, counted, self.centres, self._held(), totals, rows)
        return totals

    def moves(self, weights: Vector | None, labels: Indices, counted: Indices) -> Totals:
        """Return the change in the totals as rows go from `counted` to `labels`, and update `counted`."""
        X, values = self.X, self.centres.values
        rows = X, UNWEIGHTED if weights is None else weights, labels, counted
        # Each block has sums of its own, so it must be much larger than they are.
        shortest = math.ceil(max(16 * values.size, SHORTEST_MOVES) / row_cost(X))
        totals = reduce_blocks(self._block_moves, merge_totals, rows, row_cost(X) / 4, self.n_jobs, shortest)
        if self.sparse:
            for centre in np.flatnonzero(totals.tallies[:, WEIGHT]):
                totals.offsets[centre] -= totals.tallies[centre, WEIGHT] * values[centre]
        return totals

    def totals(self, weights: Vector | None, labels: Indices) -> Totals:
        """Return the totals of the clusters, counted afresh."""
        return self.moves(weights, labels, np.full(len(labels), -1, np.int32))

    def far_rows(self, weights: Vector | None, labels: Indices, count: int) -> tuple[Vector, Matrix]:
        """Return the gaps and the values of up to `count` rows that lie furthest from their own centres."""
        gaps = np.empty(len(labels))

        def measure(X: Any, start: int, stop: int) -> None:
            measure_own(X, self.centres, labels, self._held(), gaps, start, stop)

        for_blocks(measure, (self.X,), 2 * row_cost(self.X), self.n_jobs)
        rows = farthest(gaps if weights is None else np.where(weights > 0, gaps, 0), count)
        return gaps[rows], take_rows(self.X, rows)

    def sparse_distances(self) -> Matrix:
        """Return the distance from every sparse row to every centre."""
        by_column = transposed(self.centres.values)
        distances = np.empty((self.X.shape[0], len(self.centres.values)))

        def measure(X: SparseRows, start: int, stop: int) -> None:
            sparse_distances(X, self.centres, by_column, np.empty(by_column.shape[1]), distances, start, stop)

        for_blocks(measure, (self.X,), row_cost(self.X) * (1 + distances.shape[1] / 16), self.n_jobs)
        return distances


def farthest(gaps: Vector, count: int) -> Indices:
    """Return the positions of up to `count` of the largest gaps above zero.

    Of equal gaps only the first is taken, so that a weight of two is the same as two rows.
    """
    left = gaps.copy()
    found: list[np.intp] = []
    while len(found) < count and len(left) and left[row := left.argmax()] > 0:
        found.append(row)
        left[left == left[row]] = 0
    return np.array(found, np.intp)


def pick_rows(X: Any, rows: Indices) -> Any:
    """Return a few rows in memory, as kernels read them."""
    if isinstance(X, SparseRows):
        return to_sparse_rows(X.to_scipy()[rows], "X")
    return read_only(np.ascontiguousarray(X.take(rows) if isinstance(X, Chunked) else X[rows]))


def take_rows(X: Any, rows: Indices) -> Matrix:
    """Return a few rows as a new C-ordered float64 matrix."""
    picked = pick_rows(X, rows)
    return np.array(picked.to_scipy().toarray() if isinstance(X, SparseRows) else picked, np.float64)
