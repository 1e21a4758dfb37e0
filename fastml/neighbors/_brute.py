"""Brute force as a cascade of filters, each slower and sharper than the last.

Costs are nanoseconds on one core of a 3 GHz CPU. They only choose among methods that give the same
answer, so rough figures do.
"""

import math
import threading
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastml._core.cpu import REGISTER_BYTES
from fastml._core.types import Indices, Matrix
from fastml._primitives.distance import Chebyshev, Cosine, Euclidean, Manhattan, Metric, Minkowski
from fastml._primitives.integer import HAS_BYTE_PRODUCTS
from fastml._primitives.panels import Frame, choose_frame
from fastml._primitives.tile import TILE_ROWS, round_up, tile_columns
from fastml.neighbors._codes import MOST_COLUMNS, code_queries, code_rows
from fastml.neighbors._direct import direct_scan
from fastml.neighbors._floats import float_queries, float_rows
from fastml.neighbors._found import Found, Nearest
from fastml.neighbors._scan import filtered_scan, limits_from_leaders, new_scratch

STAGES = ("codes", "float32", "float64", "direct")
# A chunk's codes fill half of a 32 kB first-level cache. Short chunks also keep sorted rows shuffled.
CHUNK_ENTRIES, LONGEST_CHUNK = 16_384, 256
#: The longest that one call of a kernel should take, so that Ctrl-C is seen.
LONGEST_CALL = 20e6
# A filter may waste this share of the next one's whole cost before it is given up.
PATIENCE = 0.03
# A recheck that changes the heap costs this many plain ones. Fewer neighbours in all do not repay the calls.
PREVIEW, FEWEST_PREVIEWED = 1.1, 100
# A leader's panel, of four rows or more, is noted in a float32.
MOST_PREVIEWED = 4 * 2**24
# A query that is alone in its tile costs as much as this many in a full one.
LONE_QUERY = 2.5
GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


class Brute:
    """Search C-ordered rows with the first of `stages`, moving on when it rules out too little."""

    def __init__(self, X: Matrix, metric: Metric) -> None:
        self.X, self.metric = X, metric
        n_columns = X.shape[1]
        exact = 5 + {Cosine: 3, Minkowski: 150}.get(type(metric), 1) * n_columns / 6
        gaps = 2.2 + n_columns * X.itemsize / 64
        tile = (n_columns + 4) / REGISTER_BYTES * (1.2 if isinstance(metric, Manhattan) else 0.75)
        #: The cost of one pair.
        self.costs = {
            "codes": (n_columns + 18) / REGISTER_BYTES * 0.22,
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
        self.packed: dict[str, Any] = {}
        self._lock = threading.Lock()

    @cached_property
    def frame(self) -> Frame:
        return choose_frame(self.X, unit=isinstance(self.metric, Cosine))

    @cached_property
    def chunks(self) -> Indices:
        """The chunks in a fixed, scattered order: on sorted rows each would otherwise beat the last."""
        n_rows, n_columns = self.X.shape
        length = round_up(min(LONGEST_CHUNK, CHUNK_ENTRIES // n_columns + 1), tile_columns(np.float32))
        if n_rows <= length:
            return np.array([[0, n_rows]])
        starts = length * np.argsort(np.arange(-(-n_rows // length)) * GOLDEN_RATIO % 1)
        return np.column_stack([starts, np.minimum(starts + length, n_rows)])

    def pack(self, stage: str, n_jobs: int | None) -> Any:
        """Return the rows as a stage reads them, packing them the first time."""
        with self._lock:
            if stage != "direct" and stage not in self.packed:
                self.packed[stage] = (
                    code_rows(self.X, self.frame, n_jobs)
                    if stage == "codes"
                    else float_rows(self.X, self.frame, self.metric, stage, n_jobs)
                )
        return self.packed.get(stage)

    def search(
        self, queries: Matrix, found: Found, stage: str, chunks: Indices, n_jobs: int | None
    ) -> Iterator[str]:
        """Search `chunks` from `stage` on, and yield the current stage after each call of a kernel."""
        X, metric, costs = self.X, self.metric, self.costs
        pairs = len(queries) * len(X) / len(self.chunks)
        first_stage = stage
        while stage != "direct":
            following = self.stages[self.stages.index(stage) + 1]
            rows, frame = self.pack(stage, n_jobs), self.frame
            asked = (
                code_queries(queries, frame)
                if stage == "codes"
                else float_queries(queries, frame, metric, stage)
            )
            lanes = rows.panels.shape[2]
            scratch = new_scratch(lanes, asked.allowances.dtype)
            scan = partial(filtered_scan, X, queries, metric, found, rows, asked, frame.scale, scratch)
            earned = pairs * (costs[following] - costs[stage]) / self.recheck_cost
            allowance = PATIENCE * len(chunks) * pairs * costs[following] / self.recheck_cost
            # Until a query has its first neighbours, whole panels pass any filter.
            credit = np.array([allowance + len(queries) * (2 * lanes + 32)])

            if stage == first_stage and isinstance(found, Nearest):
                n_slots, previewed = self._preview(stage, found.distances.shape[1], len(queries))
                if previewed:
                    leaders = np.zeros((len(asked.allowances), 2, n_slots), asked.allowances.dtype)
                    leaders[:, 0] = -np.inf
                    scan(chunks[: math.ceil(previewed / len(X) * len(chunks))], credit, 0.0, leaders)
                    ranks = np.sort(leaders[:, 0])
                    limits_from_leaders(X, queries, metric, leaders, lanes, ranks, found.distances)

            no_leaders = np.empty((0, 0, 0), asked.allowances.dtype)
            step = 1 + int(LONGEST_CALL / (pairs * costs[following]))
            while len(chunks) and credit[0] >= 0:
                chunks = chunks[scan(chunks[:step], credit, earned, no_leaders) :]
                yield stage
            if not len(chunks):
                return
            stage = following
        step = 1 + int(LONGEST_CALL / (pairs * self.recheck_cost))
        targets, moved = np.empty(queries.shape, X.dtype), np.empty(len(queries))
        for first in range(0, len(chunks), step):
            direct_scan(X, queries, metric, found, chunks[first : first + step], targets, moved)
            yield "direct"

    def _preview(self, stage: str, k: int, n_queries: int) -> tuple[int, float]:
        """Return the slots for leaders, and the rows to score for a first limit: 0 if that cannot pay.

        A scan that starts with no limit rechecks about k ln(n / k) rows. Scoring s rows twice makes that
        k ln(n / s), so s is best where scoring them costs as much as k rechecks.
        """
        n_rows = len(self.X)
        n_slots = max(tile_columns(np.float32), 1 << (2 * k - 1).bit_length())
        wanted = min(n_rows, k * PREVIEW * self.recheck_cost / self.costs[stage])
        pays = wanted >= 4 * n_slots and n_queries * k >= FEWEST_PREVIEWED and n_rows < MOST_PREVIEWED
        return n_slots, pays * wanted

    def query_cost(self, stage: str, k: int, n_queries: int) -> float:
        """Return the cost of one query among `n_queries`, if the stage's filter works."""
        n_rows, previewed = len(self.X), 0.0 if stage == "direct" else self._preview(stage, k, n_queries)[1]
        # So many rows are among the best when they are met.
        kept = k * (1.3 + math.log(n_rows / (previewed or k)))
        heap = kept * (20 + 8 * math.log2(k))
        if stage == "direct":
            return n_rows * self.costs[stage] + kept * self.recheck_cost / 3 + heap
        padded = round_up(n_queries, TILE_ROWS) if n_queries > 1 else LONE_QUERY
        scored = (n_rows + 2 * previewed) * padded / n_queries
        rechecks = kept * (1.6 if stage == "codes" else 1) + (k / 2 if previewed else 16)
        preparing = (100 + self.X.shape[1]) * (2 if stage == "codes" else 1)
        return preparing + scored * self.costs[stage] + rechecks * self.recheck_cost + heap

    def packing_cost(self, stage: str) -> float:
        """Return what remains to be paid before a stage can start."""
        if stage == "direct" or stage in self.packed:
            return 0
        return 100_000 + len(self.X) * (self.X.shape[1] + (35 if stage == "codes" else 12))
