"""Columns whose deviation is set by wild values, such as 999999 for "unknown", and says nothing of the rest.

The ordinary values of a column are judged by the median of its distinct values in a sample of the rows, and
their median distance from it. A code for "unknown" then counts once, however many rows hold it.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._core.sparse import SparseRows
from fastml._core.table import read_only
from fastml._core.types import Array, Indices, Matrix, Vector
from fastml._primitives.moments import Moments

#: Ordinary values lie within this many spreads of their centre: over five deviations, if they are normal.
REACH = 8.0
# A column is wild if its values lie this many spreads from the centre, as a root mean square.
WILD = 6.0
# The furthest that an ordinary value can be, in median distances, and the room left for those not sampled.
LONGEST_TAIL, MARGIN = 40.0, 1.25
# Two values can lie close together by chance, so they need this many times more. More values need less.
BY_CHANCE = 1e4
# In spreads. The square of a value further out would overflow.
FURTHEST = 1e140
# A glance clears most columns. The others get a sample that costs little beside an epoch, then a full one.
GLANCE_ROWS, ROWS_PER_SAMPLED, FEWEST_SAMPLED, MOST_SAMPLED = 32, 8, 128, 1024


class Bulk(NamedTuple):
    """Where the ordinary values of some columns lie."""

    columns: Indices
    centre: Vector
    spread: Vector

    def distance(self, moments: Moments) -> Vector:
        """Return the root mean square distance from the centre of the values that `moments` describe."""
        return np.hypot(moments.deviation[self.columns], moments.mean[self.columns] - self.centre)

    def where(self, chosen: Array) -> "Bulk":
        return Bulk(*(field[chosen] for field in self))


def is_wild(bulk: Bulk, n_values: Array | int, moments: Moments) -> Array:
    """Return which columns of `bulk`, found from `n_values` ordinary values, `moments` show to be wild."""
    return (bulk.spread > 0) & (bulk.distance(moments) / (WILD * BY_CHANCE ** (2 / n_values)) > bulk.spread)


def wild_columns(X: Any, rows: Indices, moments: Moments) -> Bulk:
    """Return the wild columns of `X[rows]`, whose moments are given. Of sparse X, only well-filled ones."""
    glance = _evenly(rows, GLANCE_ROWS)
    columns = np.flatnonzero(moments.deviation)
    if isinstance(X, SparseRows):
        stored, counts = np.unique(X.to_scipy()[glance].indices, return_counts=True)
        columns = stored[4 * counts > len(glance)].astype(np.intp)
    values = _take(X, glance, columns)
    values.sort(axis=0)
    gaps = values[1:] / 2 - values[:-1] / 2
    wide = (gaps > moments.deviation[columns] / (WILD * GLANCE_ROWS / 2)).sum(axis=0)
    columns = columns[(wide < 3) | (3 * wide < 2 * (gaps > 0).sum(axis=0))]
    with np.errstate(over="ignore"):  # A spread that overflows is not that of a wild column.
        if len(columns) and len(rows) > FEWEST_SAMPLED:
            few = min(max(len(rows) // ROWS_PER_SAMPLED, FEWEST_SAMPLED), MOST_SAMPLED)
            columns = _judge(X, _evenly(rows, few), columns, moments).columns
        return _judge(X, _evenly(rows, MOST_SAMPLED), columns, moments)


def _judge(X: Any, rows: Indices, columns: Indices, moments: Moments) -> Bulk:
    """Return those of `columns` that are wild, going by `rows` and each column's extremes."""
    if not len(columns):
        return Bulk(columns, np.empty(0), np.empty(0))
    values, low, high = _take(X, rows, columns), moments.low[columns], moments.high[columns]
    several = ((values > low) & (values < high)).any(axis=0)
    values, columns = np.column_stack([values.T[several], low[several], high[several]]), columns[several]
    values.sort()
    repeated = np.diff(values, prepend=-np.inf) == 0
    centre = _median(values, repeated)
    distances = np.abs(values - centre[:, None])
    bulk = Bulk(columns, centre, _median(distances, repeated))
    wild = is_wild(bulk, (distances <= REACH * bulk.spread[:, None]).sum(axis=1), moments)
    # The spread is then set so that its reach just covers the ordinary values, a long tail included.
    limit = (bulk.distance(moments) / 2).clip(REACH * bulk.spread, LONGEST_TAIL * bulk.spread)
    furthest = np.where(distances <= limit[:, None], distances, 0).max(axis=1)
    return bulk._replace(spread=furthest * MARGIN / REACH).where(wild)


def tame(X: Any, moments: Moments, weights: Vector | None) -> tuple[Moments, Vector] | None:
    """Return moments that leave out wild values, and row weights that offset their size. None without any."""
    rows = np.arange(X.shape[0])
    bulk = wild_columns(X, rows if weights is None else np.flatnonzero(weights), moments)
    if not len(bulk.columns):
        return None
    columns, centre, spread = bulk.where(bulk.distance(moments) / FURTHEST < bulk.spread)
    tamed = Moments(*np.array(moments))
    tamed.origin[columns], tamed.offset[columns], tamed.deviation[columns] = centre, 0, spread
    sizes = np.abs((_take(X, rows, columns) - centre) / spread).max(axis=1, initial=0)
    return tamed, read_only((1 if weights is None else weights) / np.where(sizes > REACH, sizes, 1))


def _take(X: Any, rows: Indices, columns: Indices) -> Matrix:
    """Return a dense copy of some rows and columns."""
    if isinstance(X, SparseRows):
        return X.to_scipy()[rows][:, columns].toarray()
    return X[rows].take(columns, axis=1) if 2 * len(columns) > X.shape[1] else X[rows[:, None], columns]


def _evenly(rows: Indices, count: int) -> Indices:
    """Return `count` of the rows, or all. The golden ratio keeps the picks out of step with any period."""
    if len(rows) <= count:
        return rows
    return rows[(np.arange(count) * 0.6180339887498949 % 1 * len(rows)).astype(np.intp)]


def _median(values: Matrix, skipped: Array) -> Vector:
    """Return the upper median of what is not skipped in each row."""
    kept = np.where(skipped, np.inf, values)
    kept.sort()
    return kept[np.arange(len(kept)), (~skipped).sum(axis=1) // 2]
