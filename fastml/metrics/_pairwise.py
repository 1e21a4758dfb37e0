"""Tables of distances, free of the cancellation in |a|² + |b|² - 2 a·b."""

import math
from typing import Any

import numpy as np

from fastml._core.blocks import for_blocks
from fastml._core.compile import kernel
from fastml._core.memory import require_memory
from fastml._core.parameters import check_choice
from fastml._core.table import check_table, read_only
from fastml._core.threads import check_n_jobs
from fastml._core.types import Array, Data, Indices, Matrix, Vector
from fastml._primitives.access import load, store, store_first
from fastml._primitives.distance import Cosine, Euclidean, Metric, Minkowski, distance
from fastml._primitives.lanes import bits, fma, lowest_bit, sqrt, width
from fastml._primitives.metric import NAMED, check_metric, frame_for
from fastml._primitives.panels import pack_panels, pieces, place_rows
from fastml._primitives.tile import TILE_ROWS, dot_tile, tile_columns

# A squared distance from the tile is used if it is above this share of the squared norms: it has
# then lost at most ten bits. Nearer pairs are measured again, and so are squares near underflow.
TRUSTED_SHARE, SMALLEST_SQUARE = 2.0**-10, 1e-250
# With fewer rows on either side, or fewer entries in all, packing costs more than the tile saves.
TILED_FROM_ROWS, TILED_FROM_ENTRIES = 16, 200_000
# From this cost of a pair on, copying it across the diagonal is quicker than working it out again.
MIRRORED_FROM_COST = 9
# A span of Y fits the cache. A call takes several, so that threads seldom wait for their turn at Python.
SPANS_AT_ONCE = 8
_EUCLIDEAN_OPTIONS = ("squared", "X_norm_squared", "Y_norm_squared")
OPTIONS = {"minkowski": ("p",), "euclidean": _EUCLIDEAN_OPTIONS, "l2": _EUCLIDEAN_OPTIONS}


@kernel
def _measure(X: Matrix, Y: Matrix, metric: Metric, out: Matrix, origin: int, spans: Indices) -> None:
    """Write the exact distances to each span of Y's rows. The first column of `out` is for row `origin`."""
    for span in range(len(spans)):
        for row in range(len(X)):
            for other in range(spans[span, 0], spans[span, 1]):
                out[row, other - origin] = distance(metric, X[row], Y[other])


@kernel
def _measure_by_tile(
    X: Matrix,
    Y: Matrix,
    metric: Metric,
    out: Matrix,
    origin: int,
    spans: Indices,
    placed: tuple[Matrix, Vector],
    packed: tuple[Array, Vector],
    scale: float,
    halve_squares: bool,
) -> None:
    """As `_measure`, but through the float64 tile wherever its answer can be trusted."""
    (A, norms), (panels, other_norms) = placed, packed
    lanes, unit, n_groups = panels.shape[2], 1 / scale, len(A) // TILE_ROWS
    for step in range(len(spans) * n_groups):
        first, last, group = (
            spans[step // n_groups, 0],
            spans[step // n_groups, 1],
            step % n_groups * TILE_ROWS,
        )
        for column in range(first, last, lanes):
            tile = dot_tile(A, group, panels[column // lanes], 0)
            for member in range(min(TILE_ROWS, len(X) - group)):
                row, dots = group + member, tile[member]
                sizes = load(other_norms, column, dots) + norms[row]
                squares = fma(dots, -2.0, sizes)
                values = squares * (unit / 2) * unit if halve_squares else sqrt(squares) * unit
                if column + width(dots) <= last:
                    store(out, (row, column - origin), values)
                else:
                    store_first(out, (row, column - origin), values, last - column)
                doubtful = bits(squares <= fma(sizes, TRUSTED_SHARE, SMALLEST_SQUARE))
                doubtful &= (1 << min(lanes, last - column)) - 1
                while doubtful:
                    other = column + lowest_bit(doubtful)
                    doubtful ^= 1 << lowest_bit(doubtful)
                    out[row, other - origin] = distance(metric, X[row], Y[other])


class DistanceBlocks:
    """Distances to the finite rows of Y, for a block of rows at a time out of `n_rows` in all."""

    def __init__(self, Y: Matrix, metric: Metric, n_rows: int, n_jobs: int | None) -> None:
        self.Y, self.metric = read_only(np.ascontiguousarray(Y)), metric
        self.tiled = (
            isinstance(metric, Euclidean | Cosine)
            and min(n_rows, len(Y)) >= TILED_FROM_ROWS
            and n_rows * len(Y) * (Y.shape[1] + 16) >= TILED_FROM_ENTRIES
        )
        #: In the units of `fastml._core.blocks`.
        self.pair_cost = 4 + Y.shape[1] * (
            1 / 8 if self.tiled else 40 if isinstance(metric, Minkowski) else 1 / 2
        )
        if self.tiled:
            self.frame = frame_for(Y, metric)
            self.packed = pack_panels(self.Y, self.frame, np.float64, n_jobs)

    def fill(self, X: Matrix, others: range, out: Matrix, origin: int) -> None:
        """Write the distances from X to some rows of Y, of which the first must start a tile.

        `out` is C-ordered float64, and its first column stands for row `origin` of Y.
        """
        Y, X = self.Y, read_only(np.ascontiguousarray(X))
        measure, extras = _measure, ()
        if self.tiled:
            placed = place_rows(X, self.frame, np.float64, 0, len(X))
            measure, extras = _measure_by_tile, (placed, self.packed, self.frame.scale, self.frame.unit)  # type: ignore[assignment]
        spans = np.array(pieces(others.start, others.stop, 2 * Y.shape[1], tile_columns(np.float64)))
        for first in range(0, len(spans), SPANS_AT_ONCE):
            measure(X, Y, self.metric, out, origin, spans[first : first + SPANS_AT_ONCE], *extras)


def distance_table(X: Matrix, Y: Matrix | None, metric: Metric, squared: bool, n_jobs: int | None) -> Matrix:
    """Return the distances from finite rows to those of Y, or without Y to each other."""
    others = X if Y is None else Y
    blocks = DistanceBlocks(others, metric, len(X), n_jobs)
    out = np.empty((len(X), len(others)))
    mirrored = Y is None and blocks.pair_cost >= MIRRORED_FROM_COST

    def fill(X: Matrix, start: int, stop: int) -> None:
        first = start if mirrored else 0
        blocks.fill(X[start:stop], range(first, len(others)), out[start:stop], 0)
        if squared:
            np.square(out[start:stop, first:], out=out[start:stop, first:])
        if mirrored:
            out[stop:, start:stop] = out[start:stop, stop:].T

    multiple = math.lcm(8 * TILE_ROWS, tile_columns(np.float64)) if blocks.tiled else 1
    for_blocks(fill, (X,), len(others) * blocks.pair_cost, n_jobs, multiple)
    if Y is None:
        np.fill_diagonal(out, 0)  # Also for a row of zeros, whose cosine distance is otherwise 1.
    return out


def pairwise_distances(
    X: Data,
    Y: Data = None,
    metric: str = "euclidean",
    *,
    n_jobs: int | None = None,
    ensure_all_finite: bool = True,
    **kwds: Any,
) -> Matrix:
    """Return the distance from each row of X to each row of Y, in float64.

    Each is right to rounding relative to its own size, however near the rows or far the origin; equal
    rows are at distance 0.

    Parameters
    ----------
    X : array of shape (n_rows, n_columns)
    Y : array of shape (n_others, n_columns), or None for X
    metric : {"euclidean", "sqeuclidean", "manhattan", "cosine", "chebyshev", "minkowski"}
    n_jobs : int or None
        Threads; None uses all cores.
    ensure_all_finite : True
        NaN and infinity are always refused.
    **kwds
        `p` for "minkowski"; `squared` for "euclidean", which accepts `X_norm_squared` and
        `Y_norm_squared` too but has no use for them.

    Examples
    --------
    >>> from fastml.metrics import pairwise_distances
    >>> pairwise_distances([[1e9, 0], [1e9 + 3, 4]])
    array([[0., 5.],
           [5., 0.]])
    """
    check_n_jobs(n_jobs)
    check_choice("ensure_all_finite", ensure_all_finite, (True,))
    check_choice("metric", metric, ("sqeuclidean", "minkowski", *NAMED))
    if unknown := sorted(kwds.keys() - OPTIONS.get(metric, ())):
        raise ValueError(f"metric={metric!r} does not take {', '.join(unknown)}.")
    squared = metric == "sqeuclidean" or kwds.get("squared", False)
    measure = check_metric("euclidean" if squared else metric, kwds.get("p", 2))
    tables = [check_table(X)] if Y is None else [check_table(X), check_table(Y, "Y")]
    rows, others = tables[0].values, tables[-1].values
    if rows.shape[1] != others.shape[1]:
        raise ValueError(
            f"Incompatible dimension: X has {rows.shape[1]} columns, but Y has {others.shape[1]}."
        )
    require_memory(
        8 * len(rows) * len(others), "The table of distances", "Use fastml.knn_search, or batches."
    )
    for table in tables:
        table.require_finite(n_jobs)
    return distance_table(rows, None if Y is None or Y is X else others, measure, squared, n_jobs)
