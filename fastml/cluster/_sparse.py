"""Sparse rows against all the centres at once, by dot products. What those leave in doubt is measured."""

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.sparse import SparseRows
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.access import entry, load, store
from fastml._primitives.distance import EIGHT_LANES
from fastml._primitives.lanes import fma, width, zeros
from fastml._primitives.tile import aligned_zeros, round_up
from fastml.cluster._exact import (
    GREATEST_MARGIN,
    LEAST_MARGIN,
    SHRINK,
    Centres,
    Marks,
    nearest,
    squared_gap,
    wear,
)

# One walk along a sparse row serves a cache line of centres.
SPARSE_LANES = 8
EPSILON = float(np.finfo(np.float64).eps)
# A distance from dot products is returned as it is when it has this relative accuracy.
ACCURATE = 1e-11


def transposed(rows: Matrix) -> Matrix:
    """Return float64 `rows` as the `by_column` of `sparse_dots`."""
    by_column = aligned_zeros((rows.shape[1], round_up(len(rows), SPARSE_LANES)), np.float64)
    by_column[:, : len(rows)] = rows.T
    return by_column


@helper
def sparse_dots(X: SparseRows, row: int, by_column: Matrix, dots: Vector) -> tuple[float, float]:
    """Set `dots` to `X[row] @ by_column`; return the row's squared norm and a relative rounding bound."""
    start, stop = X.indptr[row], X.indptr[row + 1]
    like = zeros(np.float64, EIGHT_LANES)
    norm = 0.0
    for first in range(0, by_column.shape[1], width(like)):
        sums, norm = like, 0.0
        for stored in range(start, stop):
            value = np.float64(entry(X.data, stored))
            sums = fma(value, load(by_column, (entry(X.indices, stored), first), like), sums)
            norm += value * value
        store(dots, first, sums)
    return norm, 2 * (stop - start + 8) * EPSILON


@kernel
def sweep_sparse(
    X: SparseRows,
    centres: Centres,
    by_column: Matrix,
    marks: Marks,
    every: Indices,
    dots: Vector,
    start: int,
    stop: int,
) -> bool:
    """Renew the labels and margins of rows start..stop; return whether those measured were finite."""
    finite = True
    for row in range(start, stop):
        if len(marks.margins):
            marks.margins[row] = wear(marks.margins[row], marks.losses[marks.labels[row]])
            if marks.margins[row] > LEAST_MARGIN:
                continue
        norm, relative = sparse_dots(X, row, by_column, dots)
        label, best, second = 0, np.inf, np.inf
        for centre in range(len(every)):
            lower = (norm + centres.squares[centre, 0]) * (1 - relative) - 2 * dots[centre]
            label = centre if lower < best else label
            best, second = min(best, lower), min(second, max(best, lower))
        upper = best + 2 * relative * (norm + centres.squares[label, 0])
        if second > upper:
            margin = min(np.sqrt(second) - np.sqrt(upper), GREATEST_MARGIN) * SHRINK
        else:
            label, margin = nearest(X, row, dots, centres, every)
            finite &= margin == margin
        marks.labels[row] = label
        if len(marks.margins):
            marks.margins[row] = margin
    return finite


@kernel
def sparse_distances(
    X: SparseRows, centres: Centres, by_column: Matrix, dots: Vector, distances: Matrix, start: int, stop: int
) -> None:
    """Write the distances from rows start..stop to every centre, measuring again any that cancelled."""
    for row in range(start, stop):
        norm, relative = sparse_dots(X, row, by_column, dots)
        for centre in range(len(centres.values)):
            norms = norm + centres.squares[centre, 0]
            squared = norms - 2 * dots[centre]
            if not squared * ACCURATE > relative * norms:
                squared = squared_gap(X, row, dots, centres, centre)
            distances[row, centre] = np.sqrt(squared)
