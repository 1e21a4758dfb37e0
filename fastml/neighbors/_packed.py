"""The training rows packed for one filter, and the search of a block of queries through it."""

import math
from collections.abc import Iterator

import numpy as np

from fastml._core.blocks import for_blocks
from fastml._core.table import read_only
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.distance import Metric
from fastml._primitives.panels import Frame, pieces, place_rows, write_panels
from fastml._primitives.tile import aligned_zeros, round_up, tile_columns
from fastml.neighbors._cells import Cells, Route
from fastml.neighbors._codes import SUMS, code_shape, encode, write_starts
from fastml.neighbors._filter import Asked, Rows
from fastml.neighbors._floats import float_terms
from fastml.neighbors._found import Found, Nearest
from fastml.neighbors._scan import filtered_scan, new_line
from fastml.neighbors._survivors import new_survivors

# The longer a chunk, the fewer rows are measured only to be pushed out; but each group of queries reads it.
CHUNK_BYTES, SHORTEST_CHUNK, LONGEST_CHUNK = 2**20, 512, 4096
# Threads take turns at Python between the steps of packing, so each step must be long.
PIECES_AT_ONCE = 4
GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def scattered(bounds: Indices) -> Indices:
    """Return the ranges between `bounds` in a fixed, scattered order, so that sorted rows do no harm."""
    order = (np.arange(len(bounds) - 1) * GOLDEN_RATIO % 1).argsort()
    return np.column_stack([bounds[order], bounds[order + 1]])


def chunk_length(stage: str, n_columns: int) -> int:
    """Return the most rows of a chunk."""
    row_bytes = n_columns * {"codes": 1, "float32": 4, "float64": 8}[stage]
    return min(LONGEST_CHUNK, max(SHORTEST_CHUNK, CHUNK_BYTES // row_bytes))


class Packed:
    """Rows as "codes", "float32" or "float64"; in the order of `cells`, if given."""

    def __init__(
        self, X: Matrix, metric: Metric, frame: Frame, stage: str, cells: Cells | None, n_jobs: int | None
    ) -> None:
        self.X, self.metric, self.frame, self.stage = X, metric, frame, stage
        self.dtype = np.dtype("float32" if stage == "codes" else stage)
        self.lanes = lanes = tile_columns(self.dtype)
        n_panels = -(-len(X) // lanes)
        self.longest = min(n_panels, -(-chunk_length(stage, X.shape[1]) // lanes))
        self.cells = cells
        self._no_floors = np.zeros(n_panels, np.float32)
        ids, of_panel = (cells.ids, cells.of_panel) if cells else (np.arange(len(X)), self._no_floors)
        if cells is None and n_panels == self.longest:
            self.chunks = np.array([[0, n_panels, 0]])
        else:
            in_cell = np.arange(n_panels) - of_panel.searchsorted(of_panel)
            ranges = scattered(np.append(np.flatnonzero(in_cell % self.longest == 0), n_panels))
            self.chunks = np.column_stack([ranges, of_panel[ranges[:, 0]].astype(np.intp)])
        self.rows = self._pack(ids, n_panels, n_jobs)

    def _encode(self, placed: Matrix, norms: Vector, *, are_queries: bool) -> tuple[Matrix, Matrix]:
        if self.stage == "codes":
            return encode(placed, norms, are_queries=are_queries)
        return placed, float_terms(placed, norms, self.metric)

    def _pack(self, ids: Indices, n_panels: int, n_jobs: int | None) -> Rows:
        lanes, cells, coded, n_columns = self.lanes, self.cells, self.stage == "codes", self.X.shape[1]
        n_values, n_segments = code_shape(n_columns) if coded else (n_columns, 0)
        panels = aligned_zeros((n_panels, n_values, lanes), np.int32 if coded else self.dtype)
        starts = aligned_zeros((n_panels, n_segments, lanes), np.int32)
        terms = aligned_zeros((3, n_panels * lanes), self.dtype)

        def pack(X: Matrix, start: int, stop: int) -> None:
            for first, last in pieces(start, stop, 1 + n_columns // PIECES_AT_ONCE, lanes):
                end = round_up(last, lanes)
                if cells is None:
                    placed, norms = place_rows(X, self.frame, self.dtype, first, last, lanes)
                else:
                    taken = read_only(X.take(ids[first:last], axis=0))
                    placed, norms = place_rows(taken, self.frame, self.dtype, 0, len(taken), lanes)
                values, terms[:, first:end] = self._encode(placed, norms, are_queries=False)
                write_panels(panels, first, values[:, :n_values])
                if coded:
                    write_starts(panels[first // lanes : end // lanes], starts[first // lanes : end // lanes])

        for_blocks(pack, (self.X,), 4 * n_columns + 40, n_jobs, lanes)
        np.negative(starts.view(SUMS), out=starts.view(SUMS))
        return Rows(panels, starts, terms[0], terms[1], terms[2], ids)

    def search(
        self,
        queries: Matrix,
        found: Found,
        chunks: Indices,
        by_cell: bool,
        credit: float,
        earned: float,
        pairs_per_call: float,
    ) -> Iterator[float]:
        """Search `chunks`, and yield the credit after each call of the kernel. Stop if it is negative."""
        n_queries = len(queries)
        placed, norms = place_rows(queries, self.frame, self.dtype, 0, n_queries, 1)
        values, terms = self._encode(placed, norms, are_queries=True)
        reaches, allowances = np.empty((2, n_queries), self.dtype)
        asked = Asked(values, terms[0], terms[1], terms[2], reaches, allowances, self.frame.scale)
        k = found.distances.shape[1] if isinstance(found, Nearest) else 0
        scratch = new_line(asked), new_survivors(n_queries, self.longest, k, self.dtype)
        if by_cell and self.cells is not None:
            routes = self.cells.routes(queries, chunks)
        else:
            heights = np.full((n_queries, 1 if self.cells is None else self.cells.count), np.inf)
            routes = [Route(0, n_queries, chunks, self._no_floors, heights, np.zeros(heights.shape[1]))]
        for route in routes:
            step = 1 + int(pairs_per_call / ((route.stop - route.start) * self.longest * self.lanes))
            for first in range(0, len(chunks), step):
                leg = (
                    route._replace(chunks=route.chunks[first : first + step]) if step < len(chunks) else route
                )
                credit = filtered_scan(
                    self.X, queries, self.metric, found, self.rows, asked, leg, *scratch, credit, earned
                )
                yield credit
