"""Columns with a few values, such as a code for "missing", that dwarf all the others.

While such a row has any chance of the wrong class, its curvature hides what the other rows say about that
column: the objective looks flat long before its minimum. The mean, far from nearly every row, is no centre.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastml._core.chunked import Chunked
from fastml._core.mapped import MappedRows
from fastml._core.sparse import SparseRows
from fastml._core.table import read_only
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.moments import Moments

SAMPLE_ROWS = 24
# A column has outliers if its range is this many times the spread of most of its values.
FAR = 1e5
# A row this many spreads out already holds a coefficient to one side of zero, to within the tolerance.
# One that is much further out would leave no digits of the Hessian for the other rows.
REACH, WILD = 1e9, 1e11
# A Newton step moves an outlier's score by about 1 until it has settled.
SETTLED_SCORE = 0.01


@dataclass
class Outliers:
    """Columns, with the centre and the spread of most of their values, and the range of all."""

    columns: Indices
    centre: Vector
    spread: Vector
    range: Vector

    def __bool__(self) -> bool:
        return bool(self.columns.size)

    @property
    def are_wild(self) -> bool:
        return bool(self) and bool((self.range > WILD * self.spread).any())

    @property
    def longest_plateau(self) -> float:
        """The most steps without gain that an outlier can cause: each divides its curvature by 2 or more."""
        return np.inf if self.are_wild else 2 * float(np.log2(self.range / self.spread).max(initial=0))

    def scaled(self, gain: Vector) -> "Outliers":
        """Return the same in standardised coordinates."""
        own = gain[self.columns]
        return Outliers(self.columns, 0 * own, self.spread * own, self.range * own)

    def hide_a_fall(self, slope: Matrix, least: float, newton: Matrix | None) -> bool:
        """Return whether the slope is above `least` in one of these columns, on its other rows' scale.

        If the `newton` step is known and leaves the outliers' scores alone, that slope is their rounding.
        The step cannot show what the differences between several wild columns would gain.
        """
        if not self:
            return False
        steep = np.abs(slope[:, self.columns]) > least * self.spread
        if newton is not None and (len(self.columns) == 1 or not self.are_wild):
            moves = newton[:, self.columns] * self.range
            steep &= (np.ptp(moves, axis=0) if len(moves) > 1 else np.abs(moves)) > SETTLED_SCORE
        return bool(steep.any())

    def tame(self, X: Any) -> Any:
        """Return X with each row that is beyond `REACH` drawn in to there, along its own direction."""
        centre, reach = np.zeros(X.shape[1]), np.full(X.shape[1], np.inf)
        centre[self.columns], reach[self.columns] = self.centre, REACH * self.spread
        if isinstance(X, SparseRows):
            far = np.flatnonzero(np.abs(X.data - centre[X.indices]) > reach[X.indices])
            data, rows, columns = X.data.copy(), X.indptr.searchsorted(far, "right") - 1, X.indices[far]
            data[far] = _draw_in(data[far], rows, centre[columns], reach[columns])
            return X._replace(data=read_only(data))
        chunks = X if isinstance(X, Chunked) else MappedRows(X)
        return chunks.then(partial(_tame_chunk, centre, reach), X.shape[1:], X.dtype)


NO_OUTLIERS = Outliers(np.empty(0, np.intp), np.empty(0), np.empty(0), np.empty(0))


def _tame_chunk(centre: Vector, reach: Vector, chunk: Matrix) -> Matrix:
    (rows, columns), chunk = np.nonzero(np.abs(chunk - centre) > reach), np.array(chunk, order="C")
    chunk[rows, columns] = _draw_in(chunk[rows, columns], rows, centre[columns], reach[columns])
    return read_only(chunk)


def _draw_in(values: Vector, rows: Indices, centres: Vector, reaches: Vector) -> Vector:
    factors = np.ones(rows.max(initial=0) + 1)
    np.minimum.at(factors, rows, reaches / np.abs(values - centres))
    return centres + (values - centres) * factors[rows]


def spread_out(n_rows: int, stride: int) -> Indices:
    """Return one row from each `stride` rows, at places that periodic data will not follow."""
    starts = np.arange(0, n_rows - stride + 1, stride)
    return starts + (np.arange(len(starts)) * 0.6180339887 % 1 * stride).astype(np.intp)


def find_outliers(X: Any, moments: Moments) -> Outliers:
    """Return the columns that have outliers, judging from a few rows."""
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
    # A code that fills over a quarter of the rows is the column's least or greatest value.
    inside = (low < rows) & (rows < high)
    least, most = np.where(inside, rows, high).min(axis=0), np.where(inside, rows, low).max(axis=0)
    coded = (least < most) & (most - least < spread / FAR)
    centre, spread = np.where(coded, least, rows[len(rows) // 2]), np.where(coded, most - least, spread)
    found = (spread > 0) & (high - low > FAR * spread)
    return Outliers(columns[found], centre[found], spread[found], (high - low)[found])
