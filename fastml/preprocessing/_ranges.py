"""Each column's range alone, which takes a fraction of the arithmetic of its moments."""

from typing import Any

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.columns import Columns, column_of, reading_columns
from fastml._core.compile import helper, kernel
from fastml._core.table import Table
from fastml._core.types import Matrix, Vector
from fastml._primitives.access import load
from fastml._primitives.lanes import largest, maximum, minimum, smallest, width, zeros
from fastml._primitives.moments import Moments
from fastml.preprocessing._rescale import JOINED_ROWS, SHORT_ROW


def column_ranges(table: Table, n_jobs: int | None) -> Moments:
    """Return moments with only the weight and the range filled in, skipping NaN and refusing infinity."""
    n_rows, n_columns = table.values.shape
    low, high = reduce_blocks(_summarise, _merge, (table.values,), n_columns / 2, n_jobs)
    if np.isinf(low).any() or np.isinf(high).any():
        table.require_finite(n_jobs, allow_nan=True)
    unused = np.zeros(n_columns)
    return Moments(
        float(n_rows) * (low <= high), unused, unused, unused, low.astype(float), high.astype(float)
    )


@reading_columns
def _summarise(X: Any, start: int, stop: int) -> tuple[Vector, Vector]:
    by_rows = not isinstance(X, Columns) and X.flags.c_contiguous
    # Short rows are read several as one, so that they fill vectors.
    shape = (JOINED_ROWS if by_rows and X.shape[1] <= SHORT_ROW else 1, X.shape[1])
    low, high = np.full(shape, np.inf, X.dtype), np.full(shape, -np.inf, X.dtype)
    if by_rows:
        whole = stop - (stop - start) % len(low)
        _widen_by_rows(X[start:whole].reshape(-1, low.size), low.ravel(), high.ravel())
        _widen_by_rows(X[whole:stop], low[0], high[0])
    else:
        _widen_by_columns(X, low[0], high[0], start, stop)
    return low.min(axis=0), high.max(axis=0)


def _merge(first: tuple[Vector, Vector], second: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
    return np.minimum(first[0], second[0]), np.maximum(first[1], second[1])


@kernel
def _widen_by_columns(X: Any, low: Vector, high: Vector, start: int, stop: int) -> None:
    like = zeros(low.dtype, 4)
    whole = stop - (stop - start) % width(like)
    for column in range(len(low)):
        values, lows, highs = column_of(X, column), like + np.inf, like - np.inf
        for row in range(start, whole, width(like)):
            x = load(values, row, like)
            lows, highs = minimum(x, lows), maximum(x, highs)
        least, most = smallest(lows), largest(highs)
        for row in range(whole, stop):
            least, most = _include(values[row], least, most)
        low[column], high[column] = least, most


@kernel
def _widen_by_rows(X: Matrix, low: Vector, high: Vector) -> None:
    # Four rows at a time, so that `low` and `high` are written a quarter as often.
    last = len(X) - 1
    for row in range(0, len(X), 4):
        a, b, c, d = X[row], X[min(row + 1, last)], X[min(row + 2, last)], X[min(row + 3, last)]
        for column in range(len(low)):
            least, most = low[column], high[column]
            least, most = _include(a[column], least, most)
            least, most = _include(b[column], least, most)
            least, most = _include(c[column], least, most)
            low[column], high[column] = _include(d[column], least, most)


@helper
def _include(x: float, low: float, high: float) -> tuple[float, float]:
    return x if x < low else low, x if x > high else high
