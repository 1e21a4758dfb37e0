"""Finding nearest centres by dot products, which are quick but cancel.

A filter marks a row only if its nearest centre wins by more than rounding can explain. It moves the
other rows to the front of the list and returns their number, for a more exact method to settle.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.compile import by_type, helper, kernel
from fastml._core.sparse import SparseRows
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.access import entry, load, store
from fastml._primitives.chunks import transpose_four
from fastml._primitives.distance import EIGHT_LANES
from fastml._primitives.lanes import (
    bits,
    convert,
    fma,
    lowest_bit,
    maximum,
    minimum,
    repeat,
    select,
    sqrt,
    width,
    zeros,
)
from fastml._primitives.panels import LARGEST_NORM, Frame
from fastml._primitives.tile import TILE_REGISTERS, TILE_ROWS, dot_tile
from fastml.cluster._exact import Centres, Marks, mark, prefetch_ends, squared_gap

# A centre too far out to be placed is further than FAR from every row whose squared norm is under NEAR.
NEAR, FAR = LARGEST_NORM / 100, LARGEST_NORM / 10
# Listed rows that lie closer than this are fetched ahead by the processor itself.
STREAMED_ENTRIES = 32
# One walk along a sparse row serves a cache line of centres.
SPARSE_LANES = 8
EPSILON = float(np.finfo(np.float64).eps)
# A distance from dot products is returned as it is when it has this relative accuracy.
ACCURATE = 1e-11


class Placed(NamedTuple):
    """Centres in a frame as the tile's `A`, their squared norms less the rounding bound, and that bound."""

    frame: Frame
    values: Matrix
    norms: Vector
    relative: float
    floor: float


class Batch(NamedTuple):
    """Room for one panel of rows, as they come and as placed, and for what is found of them."""

    raw: Matrix
    panel: Matrix
    labels: Indices
    margins: Vector


@helper
def at_least(score: Any, norm: Any, placed: Placed) -> Any:
    """Return the least squared distance that a score allows, for a row with this squared norm."""
    return score + (norm * (1 - placed.relative) - placed.floor)


@helper
def at_most(score: Any, norm: Any, placed: Placed) -> Any:
    """Return the greatest. The centre's share of the error follows from |c|² <= 2 |x|² + 2 |x - c|²."""
    return (score + norm * (1 + 5 * placed.relative) + placed.floor) * (1 / max(0.0, 1 - 4 * placed.relative))


@by_type
def _copy_by_registers(X: Any, four: Any, raw: Any, lane: Any) -> Any:
    """Copy `four` rows into the columns of `raw` from `lane` on, as far as whole loads go; return how far."""

    def by_rows(X: Matrix, four: tuple[int, ...], raw: Matrix, lane: int) -> int:
        like, column = zeros(X.dtype, 1), 0
        while column + width(like) <= X.shape[1]:
            columns = transpose_four(
                load(X, (four[0], column), like),
                load(X, (four[1], column), like),
                load(X, (four[2], column), like),
                load(X, (four[3], column), like),
            )
            for i in range(len(columns)):
                store(raw, (column + i, lane), columns[i])
            column += width(like)
        return column

    return by_rows if X.layout == "C" else lambda X, four, raw, lane: 0


@helper
def _gather(X: Matrix, rows: Indices, frame: Frame, raw: Matrix, panel: Matrix) -> Any:
    """Place `rows` in the frame as the columns of `panel`; return their squared norms."""
    norms = zeros(panel.dtype, TILE_REGISTERS)
    for lane in range(0, len(rows), 4):
        last = len(rows) - 1
        r0, r1 = entry(rows, lane), entry(rows, min(lane + 1, last))
        r2, r3 = entry(rows, min(lane + 2, last)), entry(rows, min(lane + 3, last))
        for column in range(_copy_by_registers(X, (r0, r1, r2, r3), raw, lane), X.shape[1]):
            out = raw[column, lane:]
            out[0], out[1] = entry(X, (r0, column)), entry(X, (r1, column))
            out[2], out[3] = entry(X, (r2, column)), entry(X, (r3, column))
    wide = convert(norms, frame.centre.dtype)
    for column in range(X.shape[1]):
        placed = convert((load(raw, (column, 0), wide) - frame.centre[column]) * frame.scale, panel.dtype)
        store(panel, (column, 0), placed)
        norms = fma(placed, placed, norms)
    return norms


@helper
def _keep_two(ranking: tuple[Any, Any, Any], dots: Any, norms: Vector, centre: int) -> tuple[Any, Any, Any]:
    """Enter one centre in each lane's (label, best, second) of |c|² - 2 x·c. Padding is NaN, and loses."""
    label, best, second = ranking
    score = fma(dots, -2.0, entry(norms, centre))
    return select(score < best, centre, label), minimum(score, best), minimum(maximum(best, score), second)


@kernel
def filter_dense(X: Matrix, rows: Indices, placed: Placed, marks: Marks, room: Batch) -> int:
    """Filter `rows` on the tile. Each has a lane, so finding its nearest centre never crosses lanes."""
    panel, lanes, unsure = room.panel, len(room.labels), 0
    for first in range(0, len(rows), lanes):
        batch = rows[first : first + lanes]
        norms = _gather(X, batch, placed.frame, room.raw, panel)
        if (entry(batch, len(batch) - 1) - entry(batch, 0)) * X.shape[1] > STREAMED_ENTRIES * lanes:
            for row in rows[first + lanes : first + 2 * lanes]:
                prefetch_ends(X, row)
        far = repeat(FAR, norms)
        ranking = convert(zeros(panel.dtype, TILE_REGISTERS), np.int32), far, far
        for centre in range(0, len(placed.values), TILE_ROWS):
            d0, d1, d2, d3, d4, d5 = dot_tile(placed.values, centre, panel, 0)
            ranking = _keep_two(ranking, d0, placed.norms, centre)
            ranking = _keep_two(ranking, d1, placed.norms, centre + 1)
            ranking = _keep_two(ranking, d2, placed.norms, centre + 2)
            ranking = _keep_two(ranking, d3, placed.norms, centre + 3)
            ranking = _keep_two(ranking, d4, placed.norms, centre + 4)
            ranking = _keep_two(ranking, d5, placed.norms, centre + 5)
        labels, best, second = ranking
        margins = sqrt(at_least(second, norms, placed)) - sqrt(at_most(best, norms, placed))
        margins = select(norms < NEAR, margins, 0.0)
        store(room.margins, 0, margins)
        store(room.labels, 0, labels)
        for lane in range(len(batch)):  # The mark of an unsure row is overwritten later.
            mark(marks, entry(batch, lane), entry(room.labels, lane), entry(room.margins, lane))
        sure = bits(margins > 0)
        for lane in range(lowest_bit(~sure), len(batch)):
            rows[unsure] = batch[lane]
            unsure += 1 - (sure >> lane & 1)
    return unsure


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
def filter_sparse(
    X: SparseRows, rows: Indices, centres: Centres, by_column: Matrix, marks: Marks, dots: Vector
) -> int:
    """Filter `rows` against the transposed centres, where a stored entry meets them all in a few loads."""
    unsure = 0
    for row in rows:
        norm, relative = sparse_dots(X, row, by_column, dots)
        label, best, second = 0, np.inf, np.inf
        for centre in range(len(centres.values)):
            lower = (norm + centres.squares[centre, 0]) * (1 - relative) - 2 * dots[centre]
            label = centre if lower < best else label
            best, second = min(best, lower), min(second, max(best, lower))
        upper = best + 2 * relative * (norm + centres.squares[label, 0])
        if second > upper:
            mark(marks, row, label, np.sqrt(min(second, 1e300)) - np.sqrt(upper))
        else:
            rows[unsure] = row
            unsure += 1
    return unsure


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
