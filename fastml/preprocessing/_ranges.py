"""Each column's range alone, which takes a fraction of the arithmetic of its moments."""

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.compile import helper, kernel
from fastml._core.table import Table
from fastml._core.types import Matrix, Vector
from fastml._primitives.moments import Moments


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


def _summarise(X: Matrix, start: int, stop: int) -> tuple[Vector, Vector]:
    block = X[start:stop]
    if not X.flags.c_contiguous:
        return np.fmin.reduce(block, initial=np.inf), np.fmax.reduce(block, initial=-np.inf)
    low, high = np.full(X.shape[1], np.inf, X.dtype), np.full(X.shape[1], -np.inf, X.dtype)
    _widen(block, low, high)
    return low, high


def _merge(first: tuple[Vector, Vector], second: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
    return np.minimum(first[0], second[0]), np.maximum(first[1], second[1])


@kernel
def _widen(X: Matrix, low: Vector, high: Vector) -> None:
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
