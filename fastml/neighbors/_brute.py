"""Brute force as a cascade of filters, each slower and sharper than the last.

Costs are nanoseconds on one core of a 3 GHz CPU. They only choose among methods that give the same
answer, so rough figures do.
"""

import math
import threading
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from fastml._core.cpu import REGISTER_BYTES
from fastml._core.types import Indices, Matrix
from fastml._primitives.distance import Chebyshev, Cosine, Euclidean, Manhattan, Metric, Minkowski
from fastml._primitives.integer import HAS_BYTE_PRODUCTS, HAS_VNNI
from fastml._primitives.metric import frame_for
from fastml._primitives.panels import Frame
from fastml._primitives.tile import TILE_ROWS, round_up
from fastml.neighbors._blocks import Plan, dense_block
from fastml.neighbors._cells import Cells
from fastml.neighbors._centres import find_centres
from fastml.neighbors._codes import MOST_COLUMNS, TOP
from fastml.neighbors._direct import direct_scan
from fastml.neighbors._found import Found, Nearest, start_again
from fastml.neighbors._packed import Packed, chunk_length, scattered
from fastml.neighbors._survivors import MOST_RANKED

STAGES = ("codes", "float32", "float64", "direct")
# The direct scan's chunks fill the first-level cache.
DIRECT_ENTRIES, LONGEST_DIRECT = 8_192, 256
#: The longest that one call of a kernel should take, so that Ctrl-C is seen.
LONGEST_CALL = 20e6
# A filter may waste this share of the next one's whole cost before it is given up.
PATIENCE = 0.03
# A query that is alone in its tile costs as much as this many in a full one.
LONE_QUERY = 2.5
# Cells are kept if they leave at most this share of the scatter, and then skip about this share of the scan.
MOST_SCATTER, SKIPPED_SHARE = 0.56, 0.6
# They are tried if they would save this many times their cost.
CELLS_REPAID = 1.2
FEWEST_CELLS, MOST_CELLS, QUERIES_PER_CELL = 8, 48, 48
# Stages that gave way are tried again once the queries have grown by this factor: those may have been odd.
FORGIVEN_AFTER = 8


class Brute:
    """Search C-ordered rows with the first of `stages`, moving on when it rules out too little."""

    def __init__(self, X: Matrix, metric: Metric) -> None:
        self.X, self.metric = X, metric
        n_columns = X.shape[1]
        exact = 5 + {Cosine: 3, Minkowski: 150}.get(type(metric), 1) * n_columns / 6
        gaps = 2.2 + n_columns * X.itemsize / 64
        tile = (n_columns + 7) / REGISTER_BYTES * (1.2 if isinstance(metric, Manhattan) else 0.75)
        #: The cost of one pair.
        self.costs = {
            "codes": ((n_columns + 16) * 0.18 if HAS_VNNI else (n_columns + 32) * 0.23) / REGISTER_BYTES,
            "float32": tile,
            "float64": 2 * tile,
            "direct": max(gaps, 2.5 * tile)
            if isinstance(metric, Euclidean | Manhattan | Chebyshev)
            else exact,
        }
        self.recheck_cost = 30 + n_columns / 8 + exact
        self.stages: tuple[str, ...] = STAGES[1:]
        if isinstance(metric, Euclidean | Cosine) and HAS_BYTE_PRODUCTS and n_columns <= MOST_COLUMNS:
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
        (n_rows, n_columns), saving = self.X.shape, SKIPPED_SHARE * len(self.X) * self.costs[stage]
        if stage not in ("codes", "float32") or saving <= wanted:
            return False
        # Sorting holds a float32 for each row and cell for a moment: keep that to about the rows' own size.
        room = max(2 * FEWEST_CELLS, (self.X.nbytes + 2**25) // (4 * n_rows))
        n_cells = min(MOST_CELLS, room, math.isqrt(n_rows) // 4, n_queries // QUERIES_PER_CELL)
        cost = 2e6 + 10_000 * n_columns + n_rows * (80 + 1.6 * n_columns)
        if (
            self._may_try_cells
            and n_cells >= FEWEST_CELLS
            and n_queries * (saving - wanted) > CELLS_REPAID * cost
        ):
            self._may_try_cells = False
            centres, scatter = find_centres(self.X, self.frame, n_cells)
            if scatter <= MOST_SCATTER:
                self.cells, self.packed = Cells(self.X, self.frame, centres, n_jobs), None
        # A group of queries must share a cell, so a few are better off together, visiting all rows.
        return self.cells is not None and n_queries >= TILE_ROWS * self.cells.count

    def working_stages(self, n_queries: int) -> list[str]:
        """Count more queries, and return the stages that have not given way lately."""
        if self._queries_seen >= self._forgiven_at:
            self.failed = set()
        self._queries_seen += n_queries
        return [stage for stage in self.stages if stage not in self.failed]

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
        packed = self._pack(stage, n_jobs)
        planned = packed and packed.chunks
        if by_cell and packed and packed.cells:
            order = packed.cells.order(queries, n_jobs)
        saved = [0.0]

        def search(block: Any, found: Found, part: int, n_parts: int) -> Iterator[object]:
            block = dense_block(block)
            while packed := self._pack(stage, n_jobs):
                # Another packing cuts the rows in its own way, so there each part takes them all.
                chunks = planned[part::n_parts].copy() if packed.chunks is planned else packed.chunks
                if (yield from self._filter(packed, block, found, chunks, order is not None, saved)):
                    return
                self.failed.add(packed.stage)
                self._forgiven_at, saved[0] = FORGIVEN_AFTER * self._queries_seen, 0.0
                start_again(found)
            yield from self._search_directly(block, found, *((part, n_parts) if planned is None else (0, 1)))

        return Plan(search, self.query_cost(stage, k, n_queries), len(self._direct_chunks), order)

    def _filter(
        self,
        packed: Packed,
        queries: Matrix,
        found: Found,
        chunks: Indices,
        by_cell: bool,
        saved: list[float],
    ) -> Any:
        """Search through one filter, and return whether it held. `saved[0]` is what earlier blocks saved."""
        own, following = (self.costs[stage] for stage in self.stages[self.stages.index(packed.stage) :][:2])
        # All in rechecks. Until a query has its first neighbours, some rows pass any filter.
        earned = TILE_ROWS * packed.lanes * (following - own) / self.recheck_cost
        k = found.distances.shape[1] if isinstance(found, Nearest) else 0
        unavoidable = 64 + 4 * k + (k > MOST_RANKED) * packed.longest * packed.lanes
        start = saved[0] + len(queries) * (
            PATIENCE * len(self.X) * following / self.recheck_cost + unavoidable
        )
        credit = start
        for credit in packed.search(queries, found, chunks, by_cell, start, earned, LONGEST_CALL / following):
            if credit < 0:
                return False
            yield
        saved[0] = min(max(0, saved[0] + credit - start), 5 * LONGEST_CALL / self.recheck_cost)
        return True

    def _search_directly(self, queries: Matrix, found: Found, part: int, n_parts: int) -> Iterator[None]:
        X, chunks = self.X, self._direct_chunks
        step = 1 + int(LONGEST_CALL * len(chunks) / (len(queries) * len(X) * self.recheck_cost))
        chunks = chunks if n_parts == 1 else chunks[part::n_parts].copy()
        targets, moved = np.empty(queries.shape, X.dtype), np.empty(len(queries))
        for first in range(0, len(chunks), step):
            direct_scan(X, queries, self.metric, found, chunks[first : first + step], targets, moved)
            yield

    def query_cost(self, stage: str, k: int, n_queries: int) -> float:
        """Return the cost of one query among `n_queries`, if the stage's filter works."""
        n_rows, n_columns = self.X.shape
        # Of a first chunk only the best are measured, if they can be ranked. Later rows replace some.
        chunk = k if stage == "direct" else max(k, min(n_rows, chunk_length(stage, n_columns)))
        ranked = stage != "direct" and k <= MOST_RANKED and 2 * k <= chunk
        kept = k * (1.2 + math.log(n_rows / (chunk if ranked else k)))
        heap = kept * ((5 if ranked else 20) + 8 * math.log2(k))
        if stage == "direct":
            return n_rows * self.costs[stage] + kept * self.recheck_cost / 3 + heap
        padded = round_up(n_queries, TILE_ROWS) if n_queries > 1 else LONE_QUERY
        # With more columns, distances crowd together while the codes' error grows: more rows are in doubt.
        doubt = min(5, math.exp(math.sqrt(n_columns * math.log(n_rows / k)) / TOP))
        rechecks = min(n_rows, kept * (doubt if stage == "codes" else 1) + (0 if ranked else chunk))
        scan = n_rows * padded / n_queries * self.costs[stage] + 0.15 * chunk
        return (
            (70 + n_columns) * (1.3 if stage == "codes" else 1) + scan + rechecks * self.recheck_cost + heap
        )

    def packing_cost(self, stage: str) -> float:
        """Return what remains to be paid before a stage can start."""
        if stage == "direct" or (self.packed is not None and self.packed.stage == stage):
            return 0
        # Counted double, since threads share out a search better than the first touch of new memory.
        return 100_000 + 2 * len(self.X) * (self.X.shape[1] + (25 if stage == "codes" else 12))
