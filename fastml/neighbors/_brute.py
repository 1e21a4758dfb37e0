"""Brute force as a cascade of filters, each slower and sharper than the last."""

import math
import threading
from collections.abc import Generator, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from fastml._core.table import read_only
from fastml._core.types import Indices, Matrix
from fastml._primitives.distance import Chebyshev, Cosine, Euclidean, Metric, Minkowski
from fastml._primitives.integer import HAS_BYTE_PRODUCTS
from fastml._primitives.metric import frame_for
from fastml._primitives.panels import Frame
from fastml._primitives.tile import TILE_ROWS, round_up, tile_columns
from fastml._primitives.top_k import empty_heaps
from fastml.neighbors._blocks import Plan, dense_block
from fastml.neighbors._cells import Cells
from fastml.neighbors._centres import find_centres
from fastml.neighbors._codes import MOST_COLUMNS
from fastml.neighbors._costs import SKIPPED_SHARE, Costs
from fastml.neighbors._direct import direct_scan
from fastml.neighbors._found import Found, Nearest, start_again
from fastml.neighbors._packed import Packed, scattered
from fastml.neighbors._survivors import MOST_RANKED

STAGES = ("codes", "float32", "float64", "direct")
# The direct scan's chunks fill the first-level cache.
DIRECT_ENTRIES, LONGEST_DIRECT = 8_192, 256
#: The longest that one call of a kernel should take, so that Ctrl-C is seen.
LONGEST_CALL = 20e6
# A filter may waste this share of the next one's whole cost before it is given up.
PATIENCE = 0.03
# Cells are tried if they repay this many times their cost, and kept if they leave this much scatter.
CELLS_REPAID, MOST_SCATTER = 1.2, 0.56
FEWEST_CELLS, MOST_CELLS, QUERIES_PER_CELL = 8, 48, 48
# Before a long scan, codes are tried on a sample: packing them in vain could cost a third of the search.
TRIED_FROM_COST, TRIED_ROWS, TRIED_QUERIES = 10e6, 2048, 18
# Stages that gave way are tried again once the queries have grown by this factor: those may have been odd.
FORGIVEN_AFTER = 8


class Brute:
    """Search C-ordered rows with the first of `stages`, moving on when it rules out too little."""

    def __init__(self, X: Matrix, metric: Metric) -> None:
        self.X, self.metric, self.costs = X, metric, Costs(X, metric)
        self.stages: tuple[str, ...] = STAGES[1:]
        if isinstance(metric, Euclidean | Cosine) and HAS_BYTE_PRODUCTS and X.shape[1] <= MOST_COLUMNS:
            self.stages = STAGES
        elif isinstance(metric, Chebyshev | Minkowski):  # The bound is loose; more digits cannot help.
            self.stages = ("float32", "direct")
        #: The stages that gave way, and the one packed copy.
        self.failed: set[str] = set()
        self.packed: Packed | None = None
        self._queries_seen = self._forgiven_at = 0
        self.cells: Cells | None = None
        self._may_try_cells = isinstance(metric, Euclidean | Cosine)
        self._lock = threading.Lock()

    @cached_property
    def frame(self) -> Frame:
        return frame_for(self.X, self.metric)

    @cached_property
    def _direct_chunks(self) -> Indices:
        n_rows, n_columns = self.X.shape
        length = round_up(min(LONGEST_DIRECT, DIRECT_ENTRIES // n_columns + 1), 4)
        if n_rows <= length:
            return np.array([[0, n_rows]])
        return scattered(np.append(np.arange(0, n_rows, length), n_rows))

    def gains_from_cells(self, wanted: float, n_queries: int, stage: str, n_jobs: int | None) -> bool:
        """Return whether cells should save a query more than `wanted`; if so, sort the rows into them."""
        n_rows, gain = len(self.X), self.costs.saved_by_cells(stage) - wanted
        if stage not in ("codes", "float32") or gain <= 0:
            return False
        # Sorting holds a float32 for each row and cell for a moment: keep that to about the rows' own size.
        room = max(2 * FEWEST_CELLS, (self.X.nbytes + 2**25) // (4 * n_rows))
        n_cells = min(MOST_CELLS, room, math.isqrt(n_rows) // 4, n_queries // QUERIES_PER_CELL)
        repaid = n_queries * gain > CELLS_REPAID * self.costs.sorting_into_cells()
        if self._may_try_cells and n_cells >= FEWEST_CELLS and repaid:
            self._may_try_cells = False
            centres, scatter = find_centres(self.X, self.frame, n_cells)
            if scatter <= MOST_SCATTER:
                self.cells, self.packed = Cells(self.X, self.frame, centres, n_jobs), None
        # A group of queries must share a cell, so a few are better off together, visiting all rows.
        return self.cells is not None and n_queries >= TILE_ROWS * self.cells.count

    def working_stages(self, queries_seen: int) -> list[str]:
        """Return the stages that have not given way lately, given the count of all queries so far."""
        if self._queries_seen >= self._forgiven_at:
            self.failed = set()
        self._queries_seen = queries_seen
        return [stage for stage in self.stages if stage not in self.failed]

    def holds(self, stage: str) -> bool:
        """Return whether the rows are packed for this stage."""
        packed = self.packed
        return packed is not None and packed.stage == stage

    def _give_way(self, stage: str) -> None:
        self.failed.add(stage)
        self._forgiven_at = FORGIVEN_AFTER * self._queries_seen

    def _earned(self, stage: str) -> tuple[float, float]:
        """Return a pair's cost in the next stage, and the rechecks that a tile of this one saves over it."""
        costs, following = self.costs, self.costs.pair[self.stages[self.stages.index(stage) + 1]]
        pairs = TILE_ROWS * tile_columns("float32" if stage == "codes" else stage)
        return following, pairs * (following - costs.pair[stage]) / costs.recheck

    def _try_codes(self, queries: Matrix, k: int, share: float) -> None:
        """Give up codes if, on a sample, they waste more than they save on the `share` that is scanned."""
        stride = len(self.X) // TRIED_ROWS
        if stride < 4 or len(queries) * len(self.X) * self.costs.pair["codes"] < TRIED_FROM_COST:
            return
        trial = Packed(read_only(self.X[::stride].copy()), self.metric, self.frame, "codes", None, 1)
        sample, k = dense_block(queries[:: -(-len(queries) // TRIED_QUERIES)]), -(-k // stride)
        found, earned = Nearest(*empty_heaps(len(sample), k)), share * self._earned("codes")[1]
        # Enough credit to finish, since only the balance at the end counts.
        start = float(len(sample) * len(trial.X))
        *_, credit = trial.search(sample, found, trial.chunks, False, start, earned, start)
        if start - credit > len(sample) * (2 * k + 2):
            self._give_way("codes")

    def _pack(self, stage: str, n_jobs: int | None) -> Packed | None:
        """Return the rows packed for the first stage from `stage` on that has not failed; None if direct."""
        with self._lock:
            while stage in self.failed:
                stage = self.stages[self.stages.index(stage) + 1]
            if stage == "direct":
                return None
            packed = self.packed
            if packed is None or packed.stage != stage:
                self.packed = packed = None  # Free the old copy first.
                cells = None if stage == "float64" else self.cells  # Their bounds are float32.
                self.packed = packed = Packed(self.X, self.metric, self.frame, stage, cells, n_jobs)
            return packed

    def plan(self, queries: Any, k: int, stage: str, n_jobs: int | None) -> Plan:
        """Pack the rows for `stage`, and return the plan that starts from it."""
        n_queries, order = queries.shape[0], None
        by_cell = isinstance(queries, np.ndarray) and self.gains_from_cells(0, n_queries, stage, n_jobs)
        if stage == "codes" and isinstance(queries, np.ndarray) and not self.holds(stage):
            self._try_codes(queries, k, 1 - SKIPPED_SHARE * by_cell)
        packed = self._pack(stage, n_jobs)
        planned = packed.chunks if packed else self._direct_chunks
        if by_cell and packed and packed.cells:
            order = packed.cells.order(queries, n_jobs)
        saved = [0.0]

        def search(block: Any, found: Found, part: int, n_parts: int) -> Iterator[object]:
            def own_share(chunks: Indices) -> Indices:
                # Another stage cuts the rows in its own way, so there each part takes them all.
                return chunks[part::n_parts].copy() if n_parts > 1 and chunks is planned else chunks

            block = dense_block(block)
            while packed := self._pack(stage, n_jobs):
                chunks = own_share(packed.chunks)
                if (yield from self._filter(packed, block, found, chunks, order is not None, saved)):
                    return
                self._give_way(packed.stage)
                saved[0] = 0.0
                start_again(found)
            yield from self._search_directly(block, found, own_share(self._direct_chunks))

        return Plan(search, self.costs.query(stage, k, n_queries), len(planned), order)

    def _filter(
        self,
        packed: Packed,
        queries: Matrix,
        found: Found,
        chunks: Indices,
        by_cell: bool,
        saved: list[float],
    ) -> Generator[None, None, bool]:
        """Search through one filter, and return whether it held. `saved[0]` is what earlier blocks saved."""
        costs, (following, earned) = self.costs, self._earned(packed.stage)
        # Credit is counted in rechecks. Until a query has its first neighbours, some rows pass any filter.
        k = found.distances.shape[1] if isinstance(found, Nearest) else 0
        unavoidable = 64 + 4 * k + (k > MOST_RANKED) * packed.longest * packed.lanes
        allowed = unavoidable + PATIENCE * len(self.X) * following / costs.recheck
        credit = start = saved[0] + len(queries) * allowed
        for credit in packed.search(queries, found, chunks, by_cell, start, earned, LONGEST_CALL / following):
            if credit < 0:
                return False
            yield None
        saved[0] = min(max(0, saved[0] + credit - start), 5 * LONGEST_CALL / costs.recheck)
        return True

    def _search_directly(self, queries: Matrix, found: Found, chunks: Indices) -> Iterator[None]:
        X = self.X
        step = 1 + int(LONGEST_CALL * len(self._direct_chunks) / (len(queries) * len(X) * self.costs.recheck))
        targets, moved = np.empty(queries.shape, X.dtype), np.empty(len(queries))
        for first in range(0, len(chunks), step):
            direct_scan(X, queries, self.metric, found, chunks[first : first + step], targets, moved)
            yield
