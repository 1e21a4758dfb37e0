"""The map that both scalers apply to each column, and its inverse, which has the same form."""

from functools import partial
from operator import and_
from typing import Any

import numpy as np
from numba import types
from scipy.sparse import csr_array, csr_matrix, isspmatrix

from fastml._core.blocks import reduce_blocks
from fastml._core.compile import by_type, helper, kernel
from fastml._core.sparse import SparseRows, row_cost
from fastml._core.table import Table
from fastml._core.types import Array, Data, Matrix
from fastml._primitives.access import entry

SHIFT, DIVISOR, FACTOR, OFFSET = range(4)
# Dividing and writing to fresh memory cost this many reads.
COST_OF_VALUE = 3
# Joined rows' steps fit the first-level cache. Joining repays its set-up from about a thousand rows.
SHORT_ROW, JOINED_ROWS, FEWEST_JOINED = 24, 32, 1024


def rescale(table: Table, given: Data, steps: tuple[Any, ...], in_place: bool, n_jobs: int | None) -> Any:
    """Return `(X - shift) / divisor * factor + offset` in X's dtype and layout, keeping NaN.

    `steps` holds those four, as scalars or one per column. `given` is what the table was made from;
    with `in_place` it is overwritten if the table is a view of it.
    """
    X = table.values
    per_column = np.empty((4, X.shape[1]))
    per_column[SHIFT], per_column[DIVISOR], per_column[FACTOR], per_column[OFFSET] = steps
    sparse = isinstance(X, SparseRows)
    values = X.data if sparse else X
    in_place = (
        in_place and type(given) is np.ndarray and given.flags.writeable and np.may_share_memory(given, X)
    )
    if in_place:
        table.require_finite(n_jobs, allow_nan=True)
    out = given if in_place else np.empty_like(values)
    finite = True
    for part_steps, part, target in _lengthen_rows(per_column, X, out):
        work = partial(_rescale, part_steps, target)
        finite &= reduce_blocks(work, and_, (part,), COST_OF_VALUE * row_cost(part), n_jobs)
    if not (finite or in_place):
        table.require_finite(n_jobs, allow_nan=True)
    if not sparse:
        return out
    pattern = X.to_scipy()
    kind = csr_matrix if isspmatrix(given) else csr_array
    return kind((out, pattern.indices.copy(), pattern.indptr.copy()), shape=X.shape)


def _lengthen_rows(steps: Matrix, X: Any, out: Array) -> list[tuple[Matrix, Any, Array]]:
    """Return (steps, X, out) in parts. Short rows are read several as one, so that they fill vectors."""
    n_rows, n_columns = X.shape
    if (
        isinstance(X, SparseRows)
        or not X.flags.c_contiguous
        or n_columns > SHORT_ROW
        or n_rows < FEWEST_JOINED
    ):
        return [(steps, X, out)]
    whole, length = n_rows - n_rows % JOINED_ROWS, JOINED_ROWS * n_columns
    joined = np.tile(steps, JOINED_ROWS), X[:whole].reshape(-1, length), out[:whole].reshape(-1, length)
    return [joined, (steps, X[whole:], out[whole:])]


@helper
def _map(steps: Matrix, column: int, x: float) -> float:
    # Subtracting first, in float64, keeps the digits of a column that is far from zero.
    scaled = (x - entry(steps, (SHIFT, column))) / entry(steps, (DIVISOR, column))
    return scaled * entry(steps, (FACTOR, column)) + entry(steps, (OFFSET, column))


@kernel
def _rescale(steps: Matrix, out: Array, X: Any, start: int, stop: int) -> bool:
    """Map rows start..stop into `out`; return whether they hold no infinity."""
    return not _map_rows(steps, X, out, start, stop)


@by_type
def _map_rows(steps: Any, X: Any, out: Any, start: Any, stop: Any) -> Any:
    def by_rows(steps: Matrix, X: Matrix, out: Matrix, start: int, stop: int) -> bool:
        infinite = False
        for row in range(start, stop):
            source, target = X[row], out[row]
            for column in range(len(source)):
                infinite |= abs(source[column]) == np.inf
                target[column] = _map(steps, column, source[column])
        return infinite

    def by_columns(steps: Matrix, X: Matrix, out: Matrix, start: int, stop: int) -> bool:
        infinite = False
        for column in range(X.shape[1]):
            source, target = X.T[column][start:stop], out.T[column][start:stop]
            for row in range(len(source)):
                infinite |= abs(source[row]) == np.inf
                target[row] = _map(steps, column, source[row])
        return infinite

    def by_entries(steps: Matrix, X: Any, out: Array, start: int, stop: int) -> bool:
        infinite = False
        first, last = X.indptr[start], X.indptr[stop]
        source, columns, target = X.data[first:last], X.indices[first:last], out[first:last]
        for stored in range(len(source)):
            infinite |= abs(source[stored]) == np.inf
            target[stored] = source[stored] / steps[DIVISOR, columns[stored]] * steps[FACTOR, columns[stored]]
        return infinite

    if not isinstance(X, types.Array):
        return by_entries
    return by_rows if X.layout == "C" else by_columns
