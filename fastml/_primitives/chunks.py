"""Copying a few rows of X, in any layout and float dtype, into a C-ordered buffer that stays in cache."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from fastml._core.compile import by_type
from fastml._core.types import Matrix, Vector
from fastml._primitives.access import entry, load, load_first, store
from fastml._primitives.lanes import Lanes, convert, shuffle, width, zeros


@intrinsic
def transpose_four(_typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return a tuple that holds (a[i], b[i], c[i], d[i]) for each lane i."""
    result = types.UniTuple(Lanes(a.dtype, 4), a.count)

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        # Neighbouring lanes are paired first, since that shuffle is the cheap one.
        count, rows = a.count, []
        for lane in range(count):
            order = [pair + lane % 2 + side for pair in range(0, count, 2) for side in (0, count)]
            left, right = (
                shuffle(builder, values[0], values[1], order),
                shuffle(builder, values[2], values[3], order),
            )
            pair = lane - lane % 2
            rows.append(shuffle(builder, left, right, [pair, pair + 1, count + pair, count + pair + 1]))
        return context.make_tuple(builder, result, rows)

    return result(a, b, c, d), generate


@by_type
def copy_shifted(X: Any, first: Any, count: Any, origin: Any, chunk: Any) -> Any:
    """Set `chunk[:count]` to `X[first : first + count] - origin`, subtracting in float64.

    Rows of `chunk` and `origin` are padded to whole registers; the padding of `chunk` is overwritten.
    """

    def by_rows(X: Matrix, first: int, count: int, origin: Vector, chunk: Matrix) -> None:
        like = zeros(np.float64, 1)
        whole = X.shape[1] - X.shape[1] % width(like)
        for row in range(count):
            for column in range(0, whole, width(like)):
                shifted = load(X, (first + row, column), like) - load(origin, column, like)
                store(chunk, (row, column), convert(shifted, chunk.dtype))
            if whole < X.shape[1]:
                rest = load_first(X, (first + row, whole), like, X.shape[1] - whole)
                store(chunk, (row, whole), convert(rest - load(origin, whole, like), chunk.dtype))

    def by_columns(X: Matrix, first: int, count: int, origin: Vector, chunk: Matrix) -> None:
        like, columns = zeros(np.float64, 1), X.T
        whole_rows, whole_columns = count - count % width(like), X.shape[1] - X.shape[1] % 4
        for column in range(0, whole_columns, 4):
            for row in range(0, whole_rows, width(like)):
                rows = transpose_four(
                    load(columns, (column, first + row), like),
                    load(columns, (column + 1, first + row), like),
                    load(columns, (column + 2, first + row), like),
                    load(columns, (column + 3, first + row), like),
                )
                shift = load(origin, column, rows[0])
                for i in range(len(rows)):
                    store(chunk, (row + i, column), convert(rows[i] - shift, chunk.dtype))
        for column in range(X.shape[1]):
            for row in range(whole_rows if column < whole_columns else 0, count):
                chunk[row, column] = entry(X, (first + row, column)) - entry(origin, column)

    return by_rows if X.layout == "C" else by_columns
