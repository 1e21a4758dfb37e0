"""The product of the data with few weight vectors, as one float64 dot product for each result."""

from typing import Any

import numpy as np

from fastml._core.columns import Columns, column_of
from fastml._core.compile import helper, kernel
from fastml._core.cpu import MOST_LANES
from fastml._core.sparse import SparseRows
from fastml._core.types import Matrix, Vector
from fastml._primitives.access import entry, load
from fastml._primitives.lanes import bits, fma, four_totals, positions, select, width, zeros
from fastml._primitives.rows import dot, row_of

# Rows up to this long do not fill the widest register, and are done before its lanes could be added up.
FEW_COLUMNS = MOST_LANES - 1
# Column-major input is read in runs of this many rows, long enough for the hardware to prefetch.
RUN_ROWS = 2048
# The hardware prefetches each sequential stream only so far ahead, so one stream leaves bandwidth unused.
STREAMS = 4
# Row-major entries that stay in the first-level cache while each output reads them.
SPAN_ENTRIES = 4096


def block_by_dots(
    weights: Matrix, offsets: Vector, origin: Vector | None, X: Any, out: Matrix, start: int, stop: int
) -> bool:
    """Write rows start..stop of the product; return whether they are finite. An `origin` needs C order."""
    if isinstance(X, SparseRows):
        return _by_sparse_rows(weights, offsets, X, out, start, stop)
    if isinstance(X, Columns) or not X.flags.c_contiguous:
        return _by_columns(weights, offsets, X, out, np.empty(RUN_ROWS), start, stop)
    by_rows = _by_short_rows if X.shape[1] <= FEW_COLUMNS else _by_four_rows
    return by_rows(weights, offsets, origin, X, out, start, stop)


@kernel
def _by_sparse_rows(weights: Matrix, offsets: Vector, X: Any, out: Matrix, start: int, stop: int) -> bool:
    finite = True
    for row in range(start, stop):
        for output in range(len(weights)):
            value = dot(row_of(X, row), weights[output]) + offsets[min(output, len(offsets) - 1)]
            out[row, output] = value
            finite &= abs(value) < np.inf
    return finite


@kernel
def _by_four_rows(
    weights: Matrix, offsets: Vector, origin: Vector | None, X: Matrix, out: Matrix, start: int, stop: int
) -> bool:
    """Take one row from each quarter of the block at a time. Rows must fill at least one register.

    A row's last load overlaps the one before it, and the entries read twice get no weight the second time.
    """
    like, quarter, finite = zeros(np.float64, 1), (stop - start + 3) // 4, True
    end, last = stop - 1, X.shape[1] - width(like)
    unread = positions(like) >= -last % width(like)
    span = 1 + SPAN_ENTRIES // (4 * X.shape[1])
    for first in range(start, start + quarter, span):
        for output in range(len(weights)):
            last_coef = select(unread, load(weights, (output, last), like), 0.0)
            offset = offsets[min(output, len(offsets) - 1)]
            for i in range(first, min(first + span, start + quarter)):
                rows = (i, min(i + quarter, end), min(i + 2 * quarter, end), min(i + 3 * quarter, end))
                sums, column = _add_four_rows((like, like, like, like), last_coef, origin, X, rows, last), 0
                while column < last:
                    coef = load(weights, (output, column), like)
                    sums = _add_four_rows(sums, coef, origin, X, rows, column)
                    column += width(like)
                values = four_totals(*sums) + offset
                for lane in range(4):
                    out[np.uintp(rows[lane]), output] = values[lane]
                finite &= bits(abs(values) < np.inf) == 0b1111
    return finite


@helper
def _add_four_rows(
    sums: tuple[Any, ...], coef: Any, origin: Vector | None, X: Matrix, rows: tuple[int, ...], column: int
) -> tuple[Any, ...]:
    shift = zeros(np.float64, 1) if origin is None else load(origin, column, coef)
    return (
        fma(load(X, (rows[0], column), coef) - shift, coef, sums[0]),
        fma(load(X, (rows[1], column), coef) - shift, coef, sums[1]),
        fma(load(X, (rows[2], column), coef) - shift, coef, sums[2]),
        fma(load(X, (rows[3], column), coef) - shift, coef, sums[3]),
    )


@kernel
def _by_short_rows(
    weights: Matrix, offsets: Vector, origin: Vector | None, X: Matrix, out: Matrix, start: int, stop: int
) -> bool:
    finite = True
    for output in range(len(weights)):
        coef, offset = weights[output], offsets[min(output, len(offsets) - 1)]
        for row in range(start, stop):
            value = offset
            for column in range(FEW_COLUMNS):  # A constant bound, so that the loop is unrolled.
                if column < X.shape[1]:
                    shift = 0.0 if origin is None else entry(origin, column)
                    value += (entry(X, (row, column)) - shift) * coef[column]
            out[np.uintp(row), output] = value
            finite &= abs(value) < np.inf
    return finite


@kernel
def _by_columns(
    weights: Matrix, offsets: Vector, X: Any, out: Matrix, sums: Vector, start: int, stop: int
) -> bool:
    finite = True
    for first in range(start, stop, len(sums)):
        last = min(first + len(sums), stop)
        for output in range(len(weights)):
            for row in range(last - first):
                sums[row] = offsets[min(output, len(offsets) - 1)]
            for column in range(0, X.shape[1], STREAMS):
                _add_four_columns(sums, weights[output], X, column, first, last)
            for row in range(last - first):
                out[np.uintp(first + row), output] = sums[row]
                finite &= abs(sums[row]) < np.inf
    return finite


@helper
def _add_four_columns(sums: Vector, weights: Vector, X: Any, column: int, first: int, last: int) -> None:
    """Past the last column, that one is read again with weight zero."""
    top = len(weights) - 1
    a, b = column_of(X, column)[first:last], column_of(X, min(column + 1, top))[first:last]
    c, d = column_of(X, min(column + 2, top))[first:last], column_of(X, min(column + 3, top))[first:last]
    of_a, of_b = weights[column], weights[column + 1] if column + 1 <= top else 0.0
    of_c = weights[column + 2] if column + 2 <= top else 0.0
    of_d = weights[column + 3] if column + 3 <= top else 0.0
    for row in range(len(a)):
        sums[row] += (of_a * a[row] + of_b * b[row]) + (of_c * c[row] + of_d * d[row])
