"""Each column's weighted mean, deviation and range, from one pass that does not copy X.

A block sums distances from one of its own rows, and means are held as that origin plus a small offset,
so timestamps lose no digits. A constant column is known by its range, with no tolerance.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import types

from fastml._core.blocks import reduce_blocks
from fastml._core.columns import Columns, column_of, reading_columns
from fastml._core.compile import by_type, helper, kernel
from fastml._core.cpu import MOST_LANES
from fastml._core.sparse import SparseRows, row_cost
from fastml._core.table import Table, read_only
from fastml._core.types import Matrix, Vector
from fastml._primitives.access import entry, load, load_first, prefetch, store
from fastml._primitives.lanes import (
    fma,
    largest,
    maximum,
    minimum,
    repeat,
    select,
    smallest,
    total,
    width,
    zeros,
)
from fastml._primitives.tile import aligned_zeros, round_up

# The rows of a kernel's `sums`: five results, the frame that it is given, and the weight of stored entries.
WEIGHT, FIRST, SECOND, LOW, HIGH, ORIGIN, SCALE, STORED = range(8)
# Rows that are summed in registers. Wide rows are that many streams, which the cache must hold.
CHUNK_ROWS = 16
# A block is summed again, about its mean, if centring would cancel more than this factor.
MOST_CANCELLATION = 1024.0
# It is also summed again, scaled, if a range is further than this power of two from 1: squares may not fit.
SAFE_EXPONENT = 300
# Finishing and merging a summary costs as much as this many dense rows.
SUMMARY_ROWS = 128
# A sparse column's sums are asked for this early, which covers the last cache's latency.
ENTRIES_AHEAD = 24
NO_WEIGHTS = read_only(np.empty(0))


class Moments(NamedTuple):
    """One entry per column in each field. A column of weight zero has offset and deviation zero."""

    weight: Vector
    origin: Vector
    offset: Vector
    #: The population's: the root of the weighted mean of squared distances from the mean.
    deviation: Vector
    #: Over the rows of weight above zero.
    low: Vector
    high: Vector

    @property
    def mean(self) -> Vector:
        return self.origin + self.offset

    @property
    def variance(self) -> Vector:
        with np.errstate(over="ignore"):
            return self.deviation**2


def column_moments(
    table: Table, weights: Vector | None, n_jobs: int | None, *, skip_nan: bool = False
) -> Moments:
    """Summarise the columns of a dense or sparse table, refusing infinity, and NaN unless `skip_nan`."""
    X = table.values
    summarise = reading_columns(partial(summarise_moments, skip_nan=skip_nan))
    multiple = even_length(X.shape[0], SUMMARY_ROWS * X.shape[1] / row_cost(X), CHUNK_ROWS)
    moments = reduce_blocks(summarise, merge_moments, (X, weights), row_cost(X), n_jobs, multiple)
    if not np.isfinite(moments.deviation).all():
        table.require_finite(n_jobs, allow_nan=skip_nan)
        raise ValueError(f"The weighted sums of {table.argument} overflow. Divide it by a large number.")
    return moments


def even_length(n_rows: int, shortest: float, multiple: int) -> int:
    """Return a block length, from `shortest` to twice that, of which threads can take equal shares."""
    count = 2 ** int(math.log2(max(1, n_rows / shortest)))
    return round_up(-(-n_rows // count), multiple)


def summarise_moments(
    X: Any, weights: Vector | None, start: int, stop: int, skip_nan: bool = False
) -> Moments:
    """Return the summary of rows start..stop. Infinity, or NaN that is not skipped, shows in `deviation`."""
    n_columns, sparse = X.shape[1], isinstance(X, SparseRows)
    # A sparse entry touches one column's sums, which should then share a cache line.
    padded = aligned_zeros((n_columns, 8), np.float64).T if sparse else np.zeros((8, n_columns + MOST_LANES))
    sums, summary = padded[:, :n_columns], np.empty((len(Moments._fields), n_columns))
    if not sparse:
        sums[ORIGIN] = dense_row(X, start if weights is None else start + int(weights[start:stop].argmax()))
    sums[SCALE] = 1
    weights = NO_WEIGHTS if weights is None else read_only(weights)
    for _ in range(3):  # At worst once to find the scale, and once more to find the origin.
        if _summarise(X, weights, 0.0 if skip_nan else np.nan, padded, summary, start, stop):
            break
    return Moments(*summary)


def dense_row(X: Matrix | Columns, row: int) -> Vector:
    """Return `X[row]`."""
    if not isinstance(X, Columns):
        return X[row]
    values = np.empty(X.shape[1])
    _read_row(X, row, values)
    return values


@kernel
def _read_row(X: Columns, row: int, values: Vector) -> None:
    for column in range(len(values)):
        values[column] = column_of(X, column)[row]


def merge_moments(first: Moments, second: Moments) -> Moments:
    """Return the summary of both sets of rows."""
    both = np.array((first, second), np.float64)
    _merge(both[0], both[1])
    return Moments(*both[0])


@helper
def merge_means(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    """Join two of (weight, origin, offset). A fourth value, squared, is the variance between the two means.

    Python can call this too, with vectors for the origins and offsets.
    """
    heavy, light = (first, second) if first[0] >= second[0] else (second, first)
    if not light[0]:
        return heavy[0], heavy[1], heavy[2], 0.0 * heavy[2]
    weight = heavy[0] + light[0]
    gap, share = (light[1] - heavy[1]) + (light[2] - heavy[2]), light[0] / weight
    return weight, heavy[1], heavy[2] + gap * share, gap * np.sqrt(share * (1 - share))


@kernel
def _merge(first: Matrix, second: Matrix) -> None:
    """Merge `second` into `first`. Each has a row for each field of `Moments`."""
    for i in range(first.shape[1]):
        weight, origin, offset, between = merge_means(
            (first[0, i], first[1, i], first[2, i]), (second[0, i], second[1, i], second[2, i])
        )
        one = first[3, i] * np.sqrt(first[0, i] / (weight or 1.0))
        other = second[3, i] * np.sqrt(second[0, i] / (weight or 1.0))
        unit = max(one, other, abs(between)) or 1.0  # Squares in this unit cannot overflow.
        one, other, between = one / unit, other / unit, between / unit
        first[0, i], first[1, i], first[2, i] = weight, origin, offset
        first[3, i] = unit * np.sqrt(one * one + other * other + between * between)
        first[4, i], first[5, i] = min(first[4, i], second[4, i]), max(first[5, i], second[5, i])


@kernel
def _summarise(
    X: Any, weights: Vector, for_nan: float, sums: Matrix, summary: Matrix, start: int, stop: int
) -> bool:
    """Fill `summary`. Return whether it is accurate; if not, `sums` holds a better frame to try."""
    for column in range(X.shape[1]):
        sums[WEIGHT, column] = sums[FIRST, column] = sums[SECOND, column] = sums[STORED, column] = 0.0
        sums[LOW, column], sums[HIGH, column] = np.inf, -np.inf
        if not abs(sums[ORIGIN, column]) < np.inf:
            sums[ORIGIN, column] = 0.0
    _add_rows(X, weights, for_nan, sums, start, stop)
    accurate = True
    for column in range(X.shape[1]):
        weight, origin, scale = sums[WEIGHT, column], sums[ORIGIN, column], sums[SCALE, column]
        low, high, second = sums[LOW, column], sums[HIGH, column], sums[SECOND, column]
        offset = sums[FIRST, column] / weight
        variance = second / weight - offset * offset
        deviation = np.sqrt(abs(variance)) / scale
        offset /= scale
        if not low < high and second == second and high < np.inf and low > -np.inf:
            origin, offset, deviation = low if weight else 0.0, 0.0, 0.0
        elif not 2.0**-SAFE_EXPONENT < (high - low) * scale < 2.0**SAFE_EXPONENT:
            accurate = False
            sums[SCALE, column] = (
                2.0 ** (2 * SAFE_EXPONENT) if high - low < 1 else 2.0 ** (-2 * SAFE_EXPONENT)
            )
        elif second > MOST_CANCELLATION * weight * variance:
            accurate = False
            sums[ORIGIN, column] += offset
        for field, value in enumerate((weight, origin, offset, deviation, low, high)):
            summary[field, column] = value
    return accurate


@helper
def _add_values(sums: tuple[Any, ...], x: Any, weight: Any, origin: Any, scale: Any, for_nan: float) -> Any:
    """Return the five sums with one more value in each lane. NaN counts as `for_nan` with weight zero."""
    present = x == x
    weight = select(present, weight, 0.0)
    distance = select(present, (x - origin) * scale, for_nan)
    weighted = weight * distance
    counted = select(weight > 0.0, x, np.nan)  # `minimum` and `maximum` pass over NaN.
    return (
        sums[WEIGHT] + weight,
        sums[FIRST] + weighted,
        fma(weighted, distance, sums[SECOND]),
        minimum(counted, sums[LOW]),
        maximum(counted, sums[HIGH]),
    )


@by_type
def _add_rows(X: Any, weights: Any, for_nan: Any, sums: Any, start: Any, stop: Any) -> Any:
    if isinstance(X, types.Array):
        return _add_by_rows if X.layout == "C" else _add_by_columns
    return _add_by_columns if X.instance_class is Columns else _add_sparse


def _add_by_rows(X: Matrix, weights: Vector, for_nan: float, sums: Matrix, start: int, stop: int) -> None:
    like = zeros(np.float64, 1)
    for first in range(start, stop, CHUNK_ROWS):
        for column in range(0, X.shape[1], width(like)):
            origin, scale = load(sums, (ORIGIN, column), like), load(sums, (SCALE, column), like)
            held = (like, like, like, load(sums, (LOW, column), like), load(sums, (HIGH, column), like))
            for row in range(first, min(first + CHUNK_ROWS, stop)):
                prefetch(X, (row + CHUNK_ROWS, column))
                x = load_first(X, (row, column), like, X.shape[1] - column)
                weight = repeat(entry(weights, row) if len(weights) else 1.0, like)
                held = _add_values(held, x, weight, origin, scale, for_nan)
            for field in range(len(held)):
                before = load(sums, (field, column), like) if field < LOW else like
                store(sums, (field, column), before + held[field])


def _add_by_columns(X: Matrix, weights: Vector, for_nan: float, sums: Matrix, start: int, stop: int) -> None:
    like = zeros(np.float64, 1)
    for column in range(X.shape[1]):
        values, origin, scale = column_of(X, column), sums[ORIGIN, column], sums[SCALE, column]
        held = (like, like, like, like + np.inf, like - np.inf)
        whole = stop - (stop - start) % width(like)
        for row in range(start, whole, width(like)):
            weight = load(weights, row, like) if len(weights) else like + 1.0
            held = _add_values(held, load(values, row, like), weight, origin, scale, for_nan)
        for row in range(whole, stop):  # Each fills all the lanes, which share its weight.
            weight = like + (weights[row] if len(weights) else 1.0) / width(like)
            held = _add_values(held, like + values[row], weight, origin, scale, for_nan)
        for field in range(LOW):
            sums[field, column] = total(held[field])
        sums[LOW, column], sums[HIGH, column] = smallest(held[LOW]), largest(held[HIGH])


def _add_sparse(X: Any, weights: Vector, for_nan: float, sums: Matrix, start: int, stop: int) -> None:
    all_rows, last = 0.0, len(X.indices) - 1
    for row in range(start, stop):
        weight = weights[row] if len(weights) else 1.0
        all_rows += weight
        for stored in range(X.indptr[row], X.indptr[row + 1]):
            prefetch(sums, (0, entry(X.indices, min(stored + ENTRIES_AHEAD, last))))
            own, x = sums[:, entry(X.indices, stored)], np.float64(entry(X.data, stored))
            own[STORED] += weight
            if x == x:
                _add_entry(own, x, weight)
            else:
                own[SECOND] += for_nan
    for column in range(X.shape[1]):
        own = sums[:, column]
        _add_entry(own, 0.0, all_rows - own[STORED])


@helper
def _add_entry(sums: Vector, x: float, weight: float) -> None:
    distance = (x - sums[ORIGIN]) * sums[SCALE]
    sums[WEIGHT] += weight
    sums[FIRST] += weight * distance
    sums[SECOND] += weight * distance * distance
    if weight > 0:
        sums[LOW], sums[HIGH] = x if x < sums[LOW] else sums[LOW], x if x > sums[HIGH] else sums[HIGH]
