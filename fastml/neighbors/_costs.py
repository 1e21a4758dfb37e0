"""What brute force should cost, in nanoseconds on one core of a 3 GHz CPU.

Costs only choose among methods that give the same answer, so rough figures do.
"""

import math

from fastml._core.cpu import REGISTER_BYTES
from fastml._core.types import Matrix
from fastml._primitives.distance import Chebyshev, Cosine, Euclidean, Manhattan, Metric, Minkowski
from fastml._primitives.integer import HAS_WHOLE_SUMS
from fastml._primitives.tile import TILE_ROWS, round_up
from fastml.neighbors._codes import TOP
from fastml.neighbors._packed import chunk_length
from fastml.neighbors._survivors import MOST_RANKED

# A query that is alone in its tile costs as much as this many in a full one.
LONE_QUERY = 2.5
# Cells that are worth keeping skip about this share of a scan, and finding its way costs a query this much.
SKIPPED_SHARE, ROUTING = 0.6, 600


class Costs:
    """The costs of searching the rows of X, stage by stage."""

    def __init__(self, X: Matrix, metric: Metric) -> None:
        self.n_rows, self.n_columns = _, n_columns = X.shape
        exact = 5 + {Cosine: 3, Minkowski: 150}.get(type(metric), 1) * n_columns / 6
        tile = (n_columns + 7) / REGISTER_BYTES * (1.2 if isinstance(metric, Manhattan) else 0.75)
        gaps = max(2.2 + n_columns * X.itemsize / 64, 2.5 * tile)
        #: Of one pair.
        self.pair = {
            "codes": ((n_columns + 16) * 0.18 if HAS_WHOLE_SUMS else (n_columns + 32) * 0.23)
            / REGISTER_BYTES,
            "float32": tile,
            "float64": 2 * tile,
            "direct": gaps if isinstance(metric, Euclidean | Manhattan | Chebyshev) else exact,
        }
        self.recheck = 30 + n_columns / 8 + exact

    def query(self, stage: str, k: int, n_queries: int) -> float:
        """Return the cost of one query among `n_queries`, if the stage's filter works."""
        n_rows, n_columns = self.n_rows, self.n_columns
        # Of a first chunk only the best are measured, if they can be ranked. Later rows replace some.
        chunk = k if stage == "direct" else max(k, min(n_rows, chunk_length(stage, n_columns)))
        ranked = k <= MOST_RANKED and 2 * k <= chunk
        kept = k * (1.2 + math.log(n_rows / (chunk if ranked else k)))
        heap = kept * ((5 if ranked else 20) + 8 * math.log2(k))
        if stage == "direct":
            return n_rows * self.pair[stage] + kept * self.recheck / 3 + heap
        if stage == "codes":
            # With more columns, distances crowd together while the error grows: more rows are in doubt.
            kept *= min(5, math.exp(math.sqrt(n_columns * math.log(n_rows / k)) / TOP))
        padded = round_up(n_queries, TILE_ROWS) if n_queries > 1 else LONE_QUERY
        scan = n_rows * padded / n_queries * self.pair[stage] + 0.15 * chunk
        return 70 + n_columns + scan + min(n_rows, kept + (0 if ranked else chunk)) * self.recheck + heap

    def packing(self, stage: str) -> float:
        """Return the cost of packing, doubled: threads share out a search better than new memory."""
        row = 0.85 * self.n_columns + 19 if stage == "codes" else 1.1 * self.n_columns + 12
        return 100_000 + 2 * self.n_rows * row

    def sorting_into_cells(self) -> float:
        return 2e6 + 10_000 * self.n_columns + self.n_rows * (80 + 1.6 * self.n_columns)

    def saved_by_cells(self, stage: str) -> float:
        """Return what cells should save one query."""
        return SKIPPED_SHARE * self.n_rows * self.pair[stage] - ROUTING
