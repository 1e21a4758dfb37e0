"""Skipping panels unseen: rows are sorted into cells about a few centres, and so are the queries.

Take a query of cell a, a row of cell b, and the direction u = centre(b) - centre(a). By Cauchy-Schwarz
the row is within reach only if u·x <= u·q + reach |u|. The right side is the query's ceiling, and the
lowest u·x of a panel is its floor. This holds for any centres and any sorting; good ones make it bite.

A point's score for a centre c is x·c - |c|²/2. The nearest centre has the highest, and the difference
of two scores is u·x plus a constant that is the same on both sides.
"""

from typing import NamedTuple

import numpy as np

from fastml._core.blocks import for_blocks
from fastml._core.compile import kernel
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.access import entry, load, load_first, store
from fastml._primitives.lanes import bits, largest, lowest_bit, minimum, repeat, zeros
from fastml._primitives.panels import Frame, pieces, place_rows, rounding_bound
from fastml._primitives.tile import TILE_REGISTERS, TILE_ROWS, aligned_zeros, dot_tile, round_up, tile_columns
from fastml.neighbors._filter import ROUNDING

LANES = tile_columns(np.float32)
# A row's key is its cell, and then one of this many steps outwards.
STEPS = 256
# The kernel sorts a route's queries by insertion.
LONGEST_ROUTE = 240


class Route(NamedTuple):
    """How queries start..stop of a block, all of one cell, visit the rows."""

    start: int
    stop: int
    #: Each chunk's first and last panel and its cell, in the order of the visit.
    chunks: Indices
    #: For each panel.
    floors: Vector
    #: u·q for each query of the block and each cell, and |u| for each cell; both rounded up.
    heights: Matrix
    spans: Vector


class Centres(NamedTuple):
    #: One to a column, padded to whole tiles.
    columns: Matrix
    #: Half of each squared length; infinity for padding.
    halves: Vector
    #: The rounding in the difference of a row's two scores is at most `slope * |x| + least`.
    slope: float
    least: float


@kernel
def _score(
    placed: Matrix, norms: Vector, centres: Centres, scores: Matrix, keys: Indices, margins: Vector
) -> None:
    """Write each placed row's scores, their margin for rounding, and the key by which to sort it."""
    like = zeros(np.float32, TILE_REGISTERS)
    for row in range(0, len(placed), TILE_ROWS):
        for column in range(0, scores.shape[1], LANES):
            tile, halves = dot_tile(placed, row, centres.columns, column), load(centres.halves, column, like)
            for member in range(TILE_ROWS):
                store(scores, (row + member, column), tile[member] - halves)
    for row in range(len(keys)):
        best, cell = np.float32(-np.inf), 0
        for column in range(0, scores.shape[1], LANES):
            own = load(scores, (row, column), like)
            top = largest(own)
            cell, best = (column + lowest_bit(bits(own == top)), top) if top > best else (cell, best)
        # How far out a row is along its centre is a part of every u·x, so this evens out a panel.
        out = STEPS / 2 + STEPS / 4 * (best - centres.halves[cell]) / np.sqrt(2 * centres.halves[cell] + 1)
        keys[row] = STEPS * cell + np.intp(0.0 if out < 0 else out if out < STEPS - 1 else STEPS - 1.0)
        margins[row] = centres.slope * np.sqrt(norms[row]) + centres.least


@kernel
def _lay_floors(
    of_panel: Indices, ids: Indices, scores: Matrix, margins: Vector, floors: Matrix, start: int, stop: int
) -> None:
    """Write the floors of panels start..stop, as seen from each cell."""
    like = zeros(np.float32, TILE_REGISTERS)
    for panel in range(start, stop):
        for column in range(0, scores.shape[1], LANES):
            lowest = repeat(np.inf, like)
            for row in ids[panel * LANES : (panel + 1) * LANES]:
                own = entry(scores, (row, of_panel[panel])) - entry(margins, row)
                lowest = minimum(own - load_first(scores, (row, column), like, len(floors) - column), lowest)
            for lane in range(LANES):
                if column + lane < len(floors):
                    floors[column + lane, panel] = lowest[lane]


class Cells:
    """The order that sorts the rows by cell, each panel's cell, and its floor as seen from each cell."""

    def __init__(self, X: Matrix, frame: Frame, centres: Matrix, n_jobs: int | None) -> None:
        self.frame, self.count, exact = frame, len(centres), centres.astype(np.float64)
        self._spans = np.array([np.linalg.norm(exact - centre, axis=1) for centre in exact]) * (1 + ROUNDING)
        columns = aligned_zeros((X.shape[1], round_up(self.count, LANES)), np.float32)
        halves = np.full(columns.shape[1], np.inf, np.float32)
        columns[:, : self.count], halves[: self.count] = centres.T, np.square(exact).sum(axis=1) / 2
        # The addition covers rows so near the origin that placing them underflows.
        longest = np.linalg.norm(exact, axis=1).max() + 1e-18
        relative, floor = rounding_bound(X.shape[1], np.float32)
        self._centres = Centres(columns, halves, 2 * relative * longest, 2 * (relative * longest**2 + floor))
        scores, margins = np.empty((len(X), self.count), np.float32), np.empty(len(X))
        keys = self._keys(X, n_jobs, scores, margins)
        self.ids = keys.argsort(kind="stable")
        self.of_panel = keys[self.ids[::LANES]] // STEPS
        self._floors = np.empty((self.count, len(self.of_panel)), np.float32)
        arguments = self.of_panel, self.ids, scores, margins, self._floors
        for_blocks(_lay_floors, arguments, 2 * LANES * self.count, n_jobs)

    def _scored(self, X: Matrix, start: int, stop: int) -> tuple[Matrix, Indices, Vector]:
        placed, norms = place_rows(X, self.frame, np.float32, start, stop)
        scores = np.empty((len(placed), len(self._centres.halves)), np.float32)
        keys, margins = np.empty(stop - start, np.uint16), np.empty(stop - start)
        _score(placed, norms, self._centres, scores, keys, margins)
        return scores[: stop - start, : self.count], keys, margins

    def _keys(self, X: Matrix, n_jobs: int | None, *kept: Array) -> Indices:
        """Return each row's key. Its scores and their margin go to `kept`, if that is given."""
        keys = np.empty(len(X), np.uint16)

        def assign(X: Matrix, start: int, stop: int) -> None:
            for first, last in pieces(start, stop, 1 + X.shape[1] // 2, TILE_ROWS):
                scores, keys[first:last], margins = self._scored(X, first, last)
                if kept:
                    kept[0][first:last], kept[1][first:last] = scores, margins

        for_blocks(assign, (X,), (X.shape[1] + 16) * (1 + len(self._centres.halves) / 16), n_jobs)
        return keys

    def order(self, queries: Matrix, n_jobs: int | None) -> Indices:
        """Return the order that sorts queries by cell."""
        return self._keys(queries, n_jobs).argsort(kind="stable")

    def routes(self, queries: Matrix, chunks: Indices) -> list[Route]:
        """Return a route for each run of queries that share a cell, the nearest cells first."""
        scores, keys, margins = self._scored(queries, 0, len(queries))
        cells = keys // STEPS
        own = np.arange(len(cells)), cells
        heights = scores - (scores[own] - margins)[:, None]
        heights[own] = np.inf
        in_run = np.arange(len(cells)) % LONGEST_ROUTE > 0
        in_run[1:] &= cells[1:] == cells[:-1]
        starts = np.flatnonzero(~in_run).tolist()
        routes = []
        for start, stop in zip(starts, [*starts[1:], len(cells)], strict=True):
            floors, spans = self._floors[cells[start]], self._spans[cells[start]]
            nearest_first = chunks[spans[chunks[:, 2]].argsort(kind="stable")]
            routes.append(Route(start, stop, nearest_first, floors, heights, spans))
        return routes
