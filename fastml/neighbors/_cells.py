"""Skipping panels unseen: rows are sorted into cells about a few centres, and so are the queries.

Take a query of cell a, a row of cell b, and the direction u = centre(b) - centre(a). By Cauchy-Schwarz
the row is within reach only if u·x <= u·q + reach |u|. The right side is the query's ceiling, and the
lowest u·x of a panel is its floor. This holds for any centres and any sorting; good ones make it bite.

A point's score for a centre c is x·c - |c|²/2. The nearest centre has the highest, and the difference
of two scores is u·x plus a constant that is the same on both sides.
"""

from typing import NamedTuple

import numpy as np

from fastml._core.blas import serial_blas
from fastml._core.blocks import for_blocks
from fastml._core.table import read_only
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.panels import Frame, pieces, place_rows, rounding_bound
from fastml._primitives.tile import round_up, tile_columns

LANES = tile_columns(np.float32)
# Sampled rows for each centre: to choose it, and to move it.
SEEDING_ROWS, MOVING_ROWS, LLOYD_STEPS = 12, 48, 2
# Each new centre is the row at this rank of distance from the others: in a new cluster, but no outlier.
FAR = 0.98
# Centres are dropped once that squared distance is within this factor of its last value: they split clusters.
NEARLY_DONE = 1.12
# In the frame, a typical row's largest entry is near 1. Centres beyond this would only widen the rounding.
FARTHEST_CENTRE = 16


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


def _squares(rows: Matrix) -> Vector:
    return np.einsum("ij,ij->i", rows, rows)


def _scores(placed: Matrix, centres: Matrix) -> Matrix:
    scores = placed @ centres.T
    scores -= _squares(centres) / 2
    return scores


def _spread_out(sample: Matrix, count: int) -> Matrix:
    """Return up to `count` rows of the sample, each far from those before it."""
    norms, nearest = _squares(sample), np.full(len(sample), np.inf, np.float32)
    rows, gaps, rank = [0], np.empty(count), int(FAR * len(sample))
    for step in range(count):
        np.minimum(nearest, norms + norms[rows[-1]] - sample @ (2 * sample[rows[-1]]), out=nearest)
        rows.append(nearest.argpartition(rank)[rank])
        gaps[step] = nearest[rows[-1]]
    return sample[rows[: 1 + np.count_nonzero(gaps > NEARLY_DONE * max(0, gaps[-1]))]]


@serial_blas()
def find_centres(X: Matrix, frame: Frame, most: int) -> tuple[Matrix, float]:
    """Return rough k-means centres in the frame, and the share of a typical squared norm that they leave."""
    chosen = read_only(X.take(np.random.default_rng(0).integers(len(X), size=MOVING_ROWS * most), axis=0))
    sample = place_rows(chosen, frame, np.float32, 0, len(chosen), 1)[0]
    sample.clip(-FARTHEST_CENTRE, FARTHEST_CENTRE, out=sample)
    centres = _spread_out(sample[: SEEDING_ROWS * most], most)
    for _ in range(LLOYD_STEPS):
        members = _scores(sample, centres).argmax(axis=1) == np.arange(len(centres))[:, None]
        members = members[members.any(axis=1)].astype(np.float32)
        centres = members @ sample / members.sum(axis=1, keepdims=True)
    norms, left = _squares(sample), _squares(centres) @ members
    return centres, float(1 - left.sum() / (norms.sum() or 1))


class Cells:
    """The order that sorts the rows by cell, each panel's cell, and its floor as seen from each cell."""

    def __init__(self, X: Matrix, frame: Frame, centres: Matrix, n_jobs: int | None) -> None:
        self.frame, self.centres = frame, centres
        exact = centres.astype(np.float64)
        self._longest = np.sqrt(_squares(exact).max())
        self._spans = np.sqrt([_squares(exact - centre) for centre in exact]) * (1 + 2.0**-20)
        self.ids, cells, scores, margins = self.sort(X, n_jobs)
        self.of_panel = cells[self.ids[::LANES]]
        self._floors = np.empty((len(centres), len(self.of_panel)), np.float32)
        members = np.pad(self.ids, (0, round_up(len(X), LANES) - len(X)), "edge").reshape(-1, LANES)

        def lay_floors(members: Indices, start: int, stop: int) -> None:
            for first, last in pieces(start, stop, LANES * len(centres), 1):
                rows = members[first:last].T
                gaps = scores.take(rows, axis=0)
                np.subtract(gaps[:, np.arange(last - first), self.of_panel[first:last], None], gaps, out=gaps)
                self._floors[:, first:last] = gaps.min(axis=0).T - margins[rows].max(axis=0)

        for_blocks(lay_floors, (members,), 2 * LANES * len(centres), n_jobs)

    def _margins(self, norms: Vector) -> Vector:
        """Return a bound on the rounding in the difference of two scores of each placed row."""
        relative, floor = rounding_bound(self.centres.shape[1], np.float32)
        return (2 * relative * self._longest + floor) * (np.sqrt(norms) + self._longest + 1e-18) + 2 * floor

    @serial_blas()
    def sort(self, X: Matrix, n_jobs: int | None) -> tuple[Indices, Indices, Matrix, Vector]:
        """Return the order that sorts rows by cell, and each row's cell, scores and their margin."""
        centres, keys, margins = self.centres, np.empty(len(X), np.uint16), np.empty(len(X))
        scores, squares = np.empty((len(X), len(centres)), np.float32), _squares(centres)

        def assign(X: Matrix, start: int, stop: int) -> None:
            for first, last in pieces(start, stop, X.shape[1] + len(centres), 1):
                placed, norms = place_rows(X, self.frame, np.float32, first, last, 1)
                scores[first:last] = own = _scores(placed, centres)
                cells, margins[first:last] = own.argmax(axis=1), self._margins(norms)
                # Within a cell, by how far out a row is along its centre: every u has a part of that.
                out = (own[np.arange(len(own)), cells] - squares[cells] / 2) / np.sqrt(squares + 1)[cells]
                keys[first:last] = 256 * cells + (128 + 64 * out).clip(0, 255).astype(np.intp)

        for_blocks(assign, (X,), (X.shape[1] + 32) * (2 + len(centres) / 16), n_jobs)
        return keys.argsort(kind="stable"), keys // 256, scores, margins

    @serial_blas()
    def routes(self, placed: Matrix, norms: Vector, chunks: Indices) -> list[Route]:
        """Return a route for each run of placed queries that share a cell, the nearest cells first."""
        scores, queries = _scores(placed, self.centres), np.arange(len(placed))
        cells = scores.argmax(axis=1)
        heights = scores - (scores[queries, cells] - self._margins(norms))[:, None]
        heights[queries, cells] = np.inf
        starts = [0, *(np.flatnonzero(cells[1:] != cells[:-1]) + 1).tolist()]
        routes = []
        for start, stop in zip(starts, [*starts[1:], len(cells)], strict=True):
            floors, spans = self._floors[cells[start]], self._spans[cells[start]]
            nearest_first = chunks[spans[chunks[:, 2]].argsort(kind="stable")]
            routes.append(Route(start, stop, nearest_first, floors, heights, spans))
        return routes
