"""Columns with a few values, such as a code for "missing", that dwarf all the others.

While such a row has any chance of the wrong class, its curvature hides what the other rows say about that
column: the objective looks flat long before its minimum. The mean, far from nearly every row, is no centre.
"""

from typing import Any

import numpy as np

from fastml._core.chunked import Chunked
from fastml._core.sparse import SparseRows
from fastml._core.types import Indices, Vector
from fastml._primitives.moments import Moments

SAMPLE_ROWS = 24
# A column has outliers if its range is this many times the spread of most of its values.
FAR = 1e5


def spread_out(n_rows: int, stride: int) -> Indices:
    """Return one row from each `stride` rows, at places that periodic data will not follow."""
    starts = np.arange(0, n_rows - stride + 1, stride)
    return starts + (np.arange(len(starts)) * 0.6180339887 % 1 * stride).astype(np.intp)


def find_outliers(X: Any, moments: Moments) -> tuple[Indices, Vector, Vector]:
    """Return the columns that have outliers, with the centre and the spread of most of their values."""
    chosen, columns = spread_out(X.shape[0], max(1, X.shape[0] // SAMPLE_ROWS)), np.arange(X.shape[1])
    if isinstance(X, SparseRows):
        rows = X.to_scipy()[chosen]
        columns = np.unique(rows.indices)
        rows = rows[:, columns].toarray()
    else:
        rows = X.take(chosen) if isinstance(X, Chunked) else X[chosen]
    low, high = moments.low[columns], moments.high[columns]
    rows = np.sort(rows.clip(low, high), axis=0)  # Only rows of weight zero lie outside.
    quarter = len(rows) // 4
    spread = rows[-1 - quarter] - rows[quarter]
    spread = np.where(spread, spread, rows[-1] - rows[0])
    found = (spread > 0) & (high - low > FAR * spread)
    return columns[found], rows[len(rows) // 2, found], spread[found]
