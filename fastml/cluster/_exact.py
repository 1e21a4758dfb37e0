"""Float64 work on one row and one centre, dense or sparse, and the kernels made of it."""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from fastml._core.compile import by_type, helper, kernel
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.access import entry, load, store
from fastml._primitives.distance import squared_distance
from fastml._primitives.exact import two_sum
from fastml._primitives.gather import keep_rolled
from fastml._primitives.lanes import fma, total, width, zeros
from fastml._primitives.rows import add_scaled, row_of

# Far above the relative error of a float64 distance, so that a skipped row is one that it would not move.
SLACK = 1e-9
# Margins are float32. Each is shrunk by this for its roundings, and counts only within that type's range.
SHRINK, LEAST_MARGIN, GREATEST_MARGIN = np.float32(1 - 2.0**-21), np.float32(1e-30), 1e30
#: The columns of `Totals.tallies`, which `_ledger.pyx` also names.
WEIGHT, INERTIA, MEMBERS, ARRIVALS = range(4)


class Centres(NamedTuple):
    """Centres as kernels read them. Differences are multiplied by `scale`, a power of two."""

    values: Matrix
    scale: float
    #: For sparse rows, whose scale is 1: each centre's sum of squares, its rounding error, and its nonzeros.
    squares: Matrix


class Marks(NamedTuple):
    """What a sweep reads and writes for each row. An array that is not wanted is empty."""

    #: The number of centres stands for no cluster yet.
    labels: Indices
    #: How much nearer the row is to its centre than to any other, at least. Empty: old labels are not read.
    margins: Vector
    #: For each label, the most that the centres' latest moves can have taken from a margin.
    losses: Vector
    #: The scaled squared distance from the row's centre.
    gaps: Vector
    weights: Vector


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
        high, low, count = 0.0, 0.0, 0
        for column in range(values.shape[1]):
            value = entry(values, (centre, column))
            high, low = _add_exactly(high, low, value * value)
            count += value != 0
        squares[centre, 0], squares[centre, 1], squares[centre, 2] = high, low, count


@by_type
def hold(X: Any, row: Any, held: Any) -> Any:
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
        met, high, low, count = 0.0, centres.squares[centre, 0], centres.squares[centre, 1], 0
        for stored in range(X.indptr[row], X.indptr[row + 1]):
            value = entry(centres.values, (centre, entry(X.indices, stored)))
            met += (entry(X.data, stored) - value) ** 2
            high, low = _add_exactly(high, low, -(value**2))
            count += value != 0
        if count == centres.squares[centre, 2]:
            return met
        return met + max(high + low, 0.0) if centres.squares[centre, 0] < np.inf else np.inf

    return sparse if not isinstance(X, types.Array) else in_place if X.layout == "C" else copied


@helper
def _add_dense_offset(x: Vector, centre: Vector, scale: float, weight: float, sums: Vector) -> float:
    squares = zeros(np.float64, 1)
    whole = len(x) & -width(squares)
    for column in range(0, whole, width(squares)):
        keep_rolled()
        offsets = (load(x, column, squares) - load(centre, column, squares)) * scale
        store(sums, column, fma(offsets, weight, load(sums, column, squares)))
        squares = fma(offsets, offsets, squares)
    gap = total(squares)
    for column in range(whole, len(x)):
        keep_rolled()
        offset = (entry(x, column) - entry(centre, column)) * scale
        sums[np.uintp(column)] += weight * offset
        gap += offset * offset
    return gap


@by_type
def _add_offset(X: Any, row: Any, held: Any, centres: Any, centre: Any, weight: Any, sums: Any) -> Any:
    """Add the held row's weighted offset to `sums`, and return its squared length.

    A sparse row adds itself, and the caller subtracts the centre. That can cancel, so `sums` may be twice as
    long instead: its first half then gets the offsets in the row's own columns, and its second their weight.
    """

    def in_place(X: Any, row: int, held: Any, centres: Any, centre: int, weight: float, sums: Any) -> float:
        return _add_dense_offset(X[np.uintp(row)], centres.values[centre], centres.scale, weight, sums)

    def copied(X: Any, row: int, held: Any, centres: Any, centre: int, weight: float, sums: Any) -> float:
        return _add_dense_offset(held, centres.values[centre], centres.scale, weight, sums)

    def sparse(X: Any, row: int, held: Any, centres: Any, centre: int, weight: float, sums: Any) -> float:
        if len(sums) == X.shape[1]:
            add_scaled(sums, weight, row_of(X, row))
        else:
            for stored in range(X.indptr[row], X.indptr[row + 1]):
                column = entry(X.indices, stored)
                sums[column] += weight * (entry(X.data, stored) - entry(centres.values, (centre, column)))
                sums[X.shape[1] + column] += weight
        return squared_gap(X, row, held, centres, np.intp(centre))

    return sparse if not isinstance(X, types.Array) else in_place if X.layout == "C" else copied


@helper
def _count(
    X: Any, row: int, held: Vector, centres: Centres, centre: int, weight: float, totals: Totals
) -> None:
    """Add the held row to a cluster's totals, or with a negative weight take it out."""
    tallies = totals.tallies[centre]
    tallies[INERTIA] += weight * _add_offset(X, row, held, centres, centre, weight, totals.offsets[centre])
    tallies[WEIGHT] += weight
    tallies[MEMBERS] += 1.0 if weight > 0 else -1.0
    tallies[ARRIVALS] += weight > 0


@helper
def relabel(
    X: Any, row: int, held: Vector, centres: Centres, old: int, new: int, marks: Marks, totals: Totals
) -> None:
    """Move the held row from cluster `old` to `new`, in the labels and in any totals."""
    marks.labels[np.uintp(row)] = new
    weight = entry(marks.weights, row) if len(marks.weights) else 1.0
    if len(totals.tallies) and weight > 0:
        _count(X, row, held, centres, np.uintp(new), weight, totals)
        if old < len(centres.values):
            _count(X, row, held, centres, np.uintp(old), -weight, totals)


@helper
def nearest(X: Any, row: int, held: Vector, centres: Centres, among: Indices) -> tuple[Any, Any]:
    """Return the held row's nearest of some centres, the first among equals, and its margin over the rest.

    The margin is NaN if the row is not finite, or too far from all of them.
    """
    label, best, second = np.intp(entry(among, 0)), np.inf, np.inf
    for at in range(len(among)):
        centre = np.intp(entry(among, at))
        gap = squared_gap(X, row, held, centres, centre)
        label = centre if gap < best else label
        best, second = min(best, gap), min(second, max(best, gap))
    margin = min(np.sqrt(second) * (1 - SLACK) - np.sqrt(best), GREATEST_MARGIN) * SHRINK
    return label, margin if best < np.inf else np.nan


@helper
def wear(margins: Any, losses: Any) -> Any:
    """Return what is left of margins, as numbers or lanes. They hold while they exceed LEAST_MARGIN."""
    return (margins - losses) * SHRINK


@kernel
def sweep_exactly(
    X: Any,
    centres: Centres,
    marks: Marks,
    held: Vector,
    every: Indices,
    totals: Totals,
    start: int,
    stop: int,
) -> bool:
    """Measure rows start..stop against `every` centre; return whether all were finite."""
    finite = True
    for row in range(start, stop):
        hold(X, row, held)
        old = np.intp(entry(marks.labels, row)) if len(marks.margins) else len(every)
        new, margin = nearest(X, row, held, centres, every)
        finite &= margin == margin
        if new != old:
            relabel(X, row, held, centres, old, new, marks, totals)
    return finite


@helper
def measure_rows(X: Any, centres: Centres, marks: Marks, held: Vector, start: int, stop: int) -> None:
    """Fill the `gaps` of rows start..stop from their labels."""
    for row in range(start, stop):
        hold(X, row, held)
        marks.gaps[np.uintp(row)] = squared_gap(X, row, held, centres, np.intp(entry(marks.labels, row)))


@kernel
def measure_own(X: Any, centres: Centres, marks: Marks, held: Vector, start: int, stop: int) -> None:
    """Run `measure_rows` from Python."""
    measure_rows(X, centres, marks, held, start, stop)


@kernel
def follow_labels(
    X: Any,
    centres: Centres,
    marks: Marks,
    held: Vector,
    labels: Indices,
    totals: Totals,
    start: int,
    stop: int,
) -> None:
    """Move each of rows start..stop from the cluster of its mark to that in `labels`."""
    for row in range(start, stop):
        old, new = np.intp(entry(marks.labels, row)), np.intp(entry(labels, row))
        if new != old:
            hold(X, row, held)
            relabel(X, row, held, centres, old, new, marks, totals)
