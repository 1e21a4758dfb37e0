"""Float64 work on one row and one centre, dense or sparse, and the kernels made of it."""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from fastml._core.compile import by_type, helper, kernel
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.access import entry, load, prefetch
from fastml._primitives.distance import squared_distance
from fastml._primitives.exact import two_sum
from fastml._primitives.lanes import bits, lowest_bit, width, zeros
from fastml._primitives.rows import add_scaled, row_of

# Far above the relative error of a float64 distance, so that a skipped row is one that it would not move.
SLACK = 1e-9
# Rows to an int64 of flags.
WORD = 64
# Scattered rows are asked for this far ahead: about one trip to memory.
ROWS_AHEAD = 8
#: The columns of `Totals.tallies`, which `_ledger.pyx` also names.
WEIGHT, INERTIA, MEMBERS, ARRIVALS = range(4)


class Centres(NamedTuple):
    """Centres as kernels read them. Differences are multiplied by `scale`, a power of two."""

    values: Matrix
    scale: float
    #: For sparse rows, whose scale is 1: each centre's sum of squares, and what its rounding lost.
    squares: Matrix


class Marks(NamedTuple):
    """Each row's cluster, which cannot change until `travelled[label]` reaches the row's `expiry`."""

    labels: Indices
    #: Empty when the centres will not move.
    expiry: Vector
    travelled: Vector


class Totals(NamedTuple):
    """For each cluster, the weighted sum of its rows' scaled offsets from the centre, and its tallies."""

    offsets: Matrix
    tallies: Matrix


@helper
def _add_exactly(high: float, low: float, term: float) -> tuple[float, float]:
    """Add `term` to `high`, and the rounding error of that sum to `low`."""
    high, error = two_sum(high, term)
    return high, low + error


@kernel
def sum_squares(values: Matrix, squares: Matrix, start: int, stop: int) -> None:
    """Fill `Centres.squares` for centres start..stop."""
    for centre in range(start, stop):
        high = low = 0.0
        for column in range(values.shape[1]):
            high, low = _add_exactly(high, low, entry(values, (centre, column)) ** 2)
        squares[centre, 0], squares[centre, 1] = high, low


@by_type
def prefetch_ends(X: Any, row: Any) -> Any:
    """Ask for the ends and middle of a dense row: all of a short one, and a start on a long one."""

    def dense(X: Matrix, row: int) -> None:
        prefetch(X, (row, 0))
        prefetch(X, (row, X.shape[1] >> 1))
        prefetch(X, (row, X.shape[1] - 1))

    return dense if isinstance(X, types.Array) else lambda X, row: None


@by_type
def _hold(X: Any, row: Any, held: Any) -> Any:
    """Copy a dense row that is not contiguous into `held`."""

    def dense(X: Matrix, row: int, held: Vector) -> None:
        for column in range(X.shape[1]):
            held[column] = entry(X, (row, column))

    return dense if isinstance(X, types.Array) and X.layout != "C" else lambda X, row, held: None


@by_type
def squared_gap(X: Any, row: Any, held: Any, centres: Any, centre: Any) -> Any:
    """Return the scaled squared distance from the held row to a centre."""

    def in_place(X: Matrix, row: int, held: Vector, centres: Centres, centre: int) -> float:
        return squared_distance(X[np.uintp(row)], centres.values[np.uintp(centre)], centres.scale)

    def copied(X: Matrix, row: int, held: Vector, centres: Centres, centre: int) -> float:
        return squared_distance(held, centres.values[centre], centres.scale)

    def sparse(X: Any, row: int, held: Vector, centres: Centres, centre: int) -> float:
        # The columns that the row lacks add the centre's squares there: all of them less those met.
        # Twice the digits keep that difference right when a large column, such as a date, is always met.
        met, high, low = 0.0, centres.squares[centre, 0], centres.squares[centre, 1]
        for stored in range(X.indptr[row], X.indptr[row + 1]):
            value = entry(centres.values, (centre, entry(X.indices, stored)))
            met += (entry(X.data, stored) - value) ** 2
            high, low = _add_exactly(high, low, -(value**2))
        return met + max(high + low, 0.0)

    return sparse if not isinstance(X, types.Array) else in_place if X.layout == "C" else copied


@by_type
def _add_offset(X: Any, row: Any, centres: Any, centre: Any, weight: Any, sums: Any) -> Any:
    """Add the row's weighted offset to `sums`. For a sparse row, the caller subtracts the centre."""

    def dense(X: Matrix, row: int, centres: Centres, centre: int, weight: float, sums: Vector) -> None:
        for column in range(len(sums)):
            sums[column] += weight * (
                (entry(X, (row, column)) - entry(centres.values, (centre, column))) * centres.scale
            )

    def sparse(X: Any, row: int, centres: Centres, centre: int, weight: float, sums: Vector) -> None:
        add_scaled(sums, weight, row_of(X, row))

    return dense if isinstance(X, types.Array) else sparse


@helper
def mark(marks: Marks, row: int, label: int, margin: float) -> None:
    """Record that the row is nearer to the centre `label` than to any other, by at least `margin`."""
    marks.labels[np.uintp(row)] = label
    if len(marks.expiry):
        marks.expiry[np.uintp(row)] = (margin + entry(marks.travelled, label)) * (1 - SLACK)


@helper
def without_lowest_bit(word: int) -> int:
    """Clear the lowest set bit. Unsigned, since the subtraction would overflow on the sign bit alone."""
    return np.int64(np.uint64(word) & (np.uint64(word) - np.uint64(1)))  # type: ignore[return-value]


@helper
def list_bits(word: int, first: int, listed: Indices, count: int) -> int:
    """Append `first + i` to `listed[:count]` for each set bit i of `word`; return the new count.

    Tests gathered into a word first cost one mispredicted branch for many rows, not one for each.
    """
    while word:
        listed[np.uintp(count)] = first + lowest_bit(word)
        word = without_lowest_bit(word)
        count += 1
    return count


@kernel
def find_expired(marks: Marks, rows: Indices, start: int, stop: int) -> int:
    """List in `rows` those of start..stop whose label may have changed; return how many."""
    count = 0
    for first in range(start, stop, WORD):
        word = 0
        for row in range(first, min(first + WORD, stop)):
            expired = not entry(marks.expiry, row) > entry(marks.travelled, entry(marks.labels, row))
            word |= int(expired) << (row - first)
        count = list_bits(word, first, rows, count)
    return count


@kernel
def find_changed(labels: Indices, counted: Indices, rows: Indices, start: int, stop: int) -> int:
    """List in `rows` those of start..stop whose two labels differ; return how many."""
    count, like = 0, zeros(np.int32, 4)
    whole = stop - (stop - start) % width(like)
    for first in range(start, whole, width(like)):
        count = list_bits(bits(load(labels, first, like) != load(counted, first, like)), first, rows, count)
    for row in range(whole, stop):
        count = list_bits(np.int64(labels[row] != counted[row]), row, rows, count)
    return count


@kernel
def settle(X: Any, rows: Indices, centres: Centres, marks: Marks, held: Vector) -> bool:
    """Mark `rows` with their nearest centre, the first among equals; return whether all were finite."""
    finite = True
    for row in rows:
        _hold(X, row, held)
        label, best, second = 0, np.inf, np.inf
        for centre in range(len(centres.values)):
            gap = squared_gap(X, row, held, centres, centre)
            label = centre if gap < best else label
            best, second = min(best, gap), min(second, max(best, gap))
        finite &= best < np.inf
        mark(marks, row, label, np.sqrt(min(second, 1e300)) * (1 - SLACK) - np.sqrt(best))
    return finite


@kernel
def measure_own(
    X: Any, centres: Centres, labels: Indices, held: Vector, gaps: Vector, start: int, stop: int
) -> None:
    """Write the scaled squared distance from each of rows start..stop to its own centre."""
    for row in range(start, stop):
        _hold(X, row, held)
        gaps[np.uintp(row)] = squared_gap(X, row, held, centres, entry(labels, row))


@kernel
def add_moves(
    X: Any,
    weights: Vector,
    labels: Indices,
    counted: Indices,
    centres: Centres,
    held: Vector,
    totals: Totals,
    rows: Indices,
) -> None:
    """Move each of `rows` from the totals of cluster `counted` (-1: none) to those of its label.

    Empty `weights` stand for ones.
    """
    for at, row in enumerate(rows):
        prefetch_ends(X, rows[min(at + ROWS_AHEAD, len(rows) - 1)])
        new, old = entry(labels, row), entry(counted, row)
        counted[row] = new
        weight = weights[row] if len(weights) else 1.0
        if weight == 0:
            continue
        _hold(X, row, held)
        totals.tallies[new, ARRIVALS] += 1
        for side in range(1 if old < 0 else 2):
            centre, sign = (old, -1.0) if side else (new, 1.0)
            tallies = totals.tallies[centre]
            tallies[WEIGHT] += sign * weight
            tallies[INERTIA] += sign * weight * squared_gap(X, row, held, centres, centre)
            tallies[MEMBERS] += sign
            _add_offset(X, row, centres, centre, sign * weight, totals.offsets[centre])
