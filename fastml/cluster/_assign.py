"""Passes over the rows for one position of the centres: nearest centres, totals and distances."""

import math
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastml._core.blocks import LARGEST_BLOCK, for_blocks, reduce_blocks
from fastml._core.chunked import Chunked
from fastml._core.sparse import SparseRows, row_cost, to_sparse_rows
from fastml._core.table import Table, read_only
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.panels import Frame
from fastml._primitives.tile import round_up
from fastml.cluster._exact import (
    WEIGHT,
    Centres,
    Marks,
    Totals,
    follow_labels,
    measure_own,
    sum_squares,
    sweep_exactly,
)
from fastml.cluster._scores import Room, frame_for, new_placed, new_room
from fastml.cluster._sparse import sparse_distances, sweep_sparse, transposed
from fastml.cluster._sweep import WORD, sweep_dense

# Below this cost, measuring every pair exactly takes less time than setting up a filter.
WORTH_FILTERING = 40_000
# An exact distance costs about this many columns more than it has.
PAIR_OVERHEAD = 12
# The rounding bound of a float32 sum holds for this many terms.
MOST_FILTERED_COLUMNS = 500_000
# The cost of a block in which no row is skipped: short enough for Ctrl-C.
LONGEST_BLOCK = 40_000_000
# The cost of handing out a block, and of clearing and merging each entry of its totals.
BLOCK_OVERHEAD, TOTALS_COST = 30_000, 4
# Entries in a block of which usually only a few rows move.
SHORTEST_MOVES = 2_000_000
UNWEIGHTED, NO_GAPS, NO_MARGINS = read_only(np.empty(0)), np.empty(0), np.empty(0, np.float32)
NO_TOTALS = Totals(np.empty((0, 0)), np.empty((0, 0)))


def merge_totals(total: Totals, more: Totals) -> Totals:
    """Add `more` to `total`, in place."""
    np.add(total.offsets, more.offsets, total.offsets)
    np.add(total.tallies, more.tallies, total.tallies)
    return total


class Assigner:
    """The weighted rows of X against C-ordered float64 centres, which may move between calls.

    Distances are in the scale of `frame`; dense rows without one get it from the centres.
    """

    def __init__(
        self, X: Any, weights: Vector | None, values: Matrix, frame: Frame | None, n_jobs: int | None
    ) -> None:
        self.X, self.weights, self.n_jobs = X, UNWEIGHTED if weights is None else weights, n_jobs
        self.sparse = isinstance(X, SparseRows)
        frame = None if self.sparse else frame or frame_for(values, X.dtype)
        scale = 1.0 if frame is None else frame.scale
        self.centres = Centres(values, scale, np.empty((len(values) * self.sparse, 3)))
        #: False once a row has been met that is not finite, or whose squared distances overflow.
        self.finite = True
        self._every = np.arange(len(values), dtype=np.int32)
        self._rooms: dict[int, Room] = {}
        pair_cost = row_cost(X) + PAIR_OVERHEAD
        self._cost = pair_cost * (1 + len(values) / 16) / 2
        self._filtered = X.shape[0] * len(values) * pair_cost > WORTH_FILTERING and (
            # With very few entries, transposing the centres is the larger job.
            4 * len(X.data) > X.shape[1] if self.sparse else X.shape[1] <= MOST_FILTERED_COLUMNS
        )
        if self._filtered and frame is not None:
            self._placed, self._place = new_placed(values, frame, X.dtype)

    def _renew(self) -> None:
        values, _, squares = self.centres
        if self.sparse:
            for_blocks(sum_squares, (values, squares), 3 * values.shape[1], self.n_jobs)
        elif self._filtered:
            self._place()

    @property
    def _held(self) -> Vector:
        return np.empty(0 if self.sparse else self.X.shape[1])

    def _room(self) -> Room:
        """Return the calling thread's room."""
        thread = threading.get_ident()
        if thread not in self._rooms:
            self._rooms[thread] = new_room(self._placed, self.X.shape[1])
        return self._rooms[thread]

    def _sum_blocks(self, work: Callable[..., object], width: int, length: int) -> Totals:
        """Sum what `work(totals, start, stop)` adds to totals of `width`, on blocks of `length` rows."""
        values, (n_rows, n_columns) = self.centres.values, self.X.shape

        def block(_X: Any, start: int, stop: int) -> Totals:
            totals = (
                Totals(np.zeros((len(values), width)), np.zeros((len(values), 4))) if width else NO_TOTALS
            )
            work(totals, start, stop)
            return totals

        if length >= n_rows:
            totals = block(self.X, 0, n_rows)
        else:  # With so high a cost, `length` alone sets the blocks.
            totals = reduce_blocks(block, merge_totals, (self.X,), LARGEST_BLOCK, self.n_jobs, length)
        if width > n_columns:  # A row that lacks a column is offset by minus the centre there.
            offsets, present = np.hsplit(totals.offsets, 2)
            return Totals(offsets + (present - totals.tallies[:, [WEIGHT]]) * values, totals.tallies)
        if self.sparse and width:
            for centre in np.flatnonzero(totals.tallies[:, WEIGHT]):
                totals.offsets[centre] -= totals.tallies[centre, WEIGHT] * values[centre]
        return totals

    def _block_length(self, counting: bool) -> int:
        """Return a length that balances the overhead of each block against the wait for the last one."""
        n_rows, overhead = self.X.shape[0], BLOCK_OVERHEAD + counting * TOTALS_COST * self.centres.values.size
        count = 2 ** int(math.log(max(1, n_rows * self._cost / overhead), 4))
        return round_up(math.ceil(min(n_rows / count, LONGEST_BLOCK / self._cost)), WORD)

    def _sweep_block(self, marks: Marks, totals: Totals, start: int, stop: int) -> None:
        X, centres = self.X, self.centres
        if self._filtered:
            finite = sweep_dense(X, centres, self._placed, marks, self._room(), totals, start, stop)
        else:
            finite = sweep_exactly(X, centres, marks, self._held, self._every, totals, start, stop)
        if not finite:
            self.finite = False

    def sweep(self, marks: Marks, *, counting: bool) -> Totals:
        """Renew the marks. If `counting`, return the change in the totals."""
        self._renew()
        if self.sparse and self._filtered:
            totals = self._sweep_sparse(marks, counting)
        else:
            work = partial(self._sweep_block, marks)
            totals = self._sum_blocks(work, counting * self.X.shape[1], self._block_length(counting))
        if len(marks.gaps) and (self.sparse or not self._filtered):
            self._measure(marks)
        return totals

    def _sweep_sparse(self, marks: Marks, counting: bool) -> Totals:
        by_column, olds = transposed(self.centres.values), marks.labels.copy() if len(marks.margins) else None

        def block(X: SparseRows, start: int, stop: int) -> bool:
            dots = np.empty(by_column.shape[1])
            return sweep_sparse(X, self.centres, by_column, marks, self._every, dots, start, stop)

        self.finite &= reduce_blocks(block, min, (self.X,), self._cost, self.n_jobs)
        # Totals are far larger than one of those blocks, so the moves are counted in a pass of their own.
        return self._count_moves(olds, marks.labels, self.X.shape[1]) if counting else NO_TOTALS

    def _count_moves(self, olds: Indices | None, labels: Indices, width: int) -> Totals:
        marks = self._bare_marks(np.full_like(labels, len(self._every)) if olds is None else olds)

        def work(totals: Totals, start: int, stop: int) -> None:
            follow_labels(self.X, self.centres, marks, self._held, labels, totals, start, stop)

        # Each block has sums of its own, so it must be much larger than they are.
        entries = max(16 * self.centres.values.size, SHORTEST_MOVES)
        return self._sum_blocks(work, width, math.ceil(entries / row_cost(self.X)))

    def _measure(self, marks: Marks) -> None:
        def block(X: Any, start: int, stop: int) -> None:
            measure_own(X, self.centres, marks, self._held, start, stop)

        for_blocks(block, (self.X,), 2 * row_cost(self.X), self.n_jobs)

    def _bare_marks(self, labels: Indices, gaps: Vector = NO_GAPS) -> Marks:
        return Marks(labels, NO_MARGINS, NO_MARGINS, gaps, self.weights)

    def nearest(
        self, table: Table | None = None, gaps: Vector = NO_GAPS, *, counting: bool = False
    ) -> tuple[Indices, Totals]:
        """Return each row's nearest centre and, if `counting`, totals. Give `table` unless X is finite."""
        labels = np.empty(round_up(self.X.shape[0], WORD), np.int32)
        totals = self.sweep(self._bare_marks(labels, gaps), counting=counting)
        if not self.finite and table is not None:
            table.require_finite(self.n_jobs)
        return labels[: self.X.shape[0]], totals

    def totals(self, labels: Indices) -> Totals:
        """Return the totals of the clusters, counted afresh and to full accuracy."""
        self._renew()
        return self._count_moves(None, labels, self.X.shape[1] * (2 if self.sparse else 1))

    def far_rows(self, labels: Indices, count: int) -> tuple[Vector, Matrix]:
        """Return the gaps and the values of up to `count` rows that lie furthest from their own centres."""
        gaps = np.empty(self.X.shape[0])
        self._renew()
        self._measure(self._bare_marks(labels, gaps))
        rows = farthest(np.where(self.weights > 0, gaps, 0) if len(self.weights) else gaps, count)
        return gaps[rows], take_rows(self.X, rows)

    def sparse_distances(self) -> Matrix:
        """Return the distance from every sparse row to every centre."""
        self._renew()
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
    picked = X.to_scipy()[rows].toarray() if isinstance(X, SparseRows) else pick_rows(X, rows)
    return np.array(picked, np.float64)
