"""The map that both scalers apply to each column, and its inverse, which has the same form."""

from functools import partial
from operator import and_
from typing import Any

import numpy as np
from numba import types
from scipy.sparse import csr_array, csr_matrix, isspmatrix

from fastml._core.blocks import reduce_blocks
from fastml._core.compile import by_type, helper, kernel
from fastml._core.cpu import MOST_LANES
from fastml._core.sparse import SparseRows, row_cost
from fastml._core.table import Table, check_table
from fastml._core.types import Array, Data, Matrix, Vector
from fastml._primitives.access import load, load_first, store
from fastml._primitives.lanes import bits, convert, maximum, width, zeros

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
    padded = np.ones((4, X.shape[1] + MOST_LANES))
    per_column = padded[:, :-MOST_LANES]
    per_column[SHIFT], per_column[DIVISOR], per_column[FACTOR], per_column[OFFSET] = steps
    sparse = isinstance(X, SparseRows)
    values = X.data if sparse else X
    in_place = (
        in_place and type(given) is np.ndarray and given.flags.writeable and np.may_share_memory(given, X)
    )
    if in_place:
        table.require_finite(n_jobs, allow_nan=True)
    out = given if in_place else np.empty_like(values) if table.copy is None else table.copy
    finite = True
    for part_steps, part, target in _lengthen_rows(padded, X, out):
        work = partial(_rescale, part_steps, target)
        finite &= reduce_blocks(work, and_, (part,), COST_OF_VALUE * row_cost(part), n_jobs)
    if not (finite or in_place):
        # The table's own copy has been overwritten by now.
        (table if table.copy is None else check_table(given)).require_finite(n_jobs, allow_nan=True)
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
    joined = (
        np.tile(steps[:, :n_columns], JOINED_ROWS),
        X[:whole].reshape(-1, length),
        out[:whole].reshape(-1, length),
    )
    return [joined, (steps, X[whole:], out[whole:])]


@helper
def _map(x: Any, shift: Any, divisor: Any, factor: Any, offset: Any) -> Any:
    # Subtracting first, in float64, keeps the digits of a column that is far from zero.
    return (x - shift) / divisor * factor + offset


@helper
def _map_run(source: Vector, target: Vector, steps: Any) -> bool:
    """Map a row or a part of a column; return whether it holds infinity.

    The vectors are explicit, since the compiler's own are not used where `source` is `target`.
    """
    largest = like = zeros(np.float64, 1)
    whole = len(source) - len(source) % width(like)
    for place in range(0, whole, width(like)):
        x = load(source, place, like)
        largest = maximum(abs(x), largest)
        store(target, place, convert(_map(x, *_steps_at(steps, place, like)), target.dtype))
    if whole < len(source):
        x = load_first(source, whole, like, len(source) - whole)
        largest, mapped = maximum(abs(x), largest), _map(x, *_steps_at(steps, whole, like))
        for lane in range(len(source) - whole):
            target[whole + lane] = mapped[lane]
    return bits(largest == np.inf) != 0


@by_type
def _steps_at(steps: Any, place: Any, like: Any) -> Any:
    """Return the four steps for the lanes from `place` on. A tuple holds those of one column."""

    def along_a_row(steps: Matrix, place: int, like: Any) -> tuple[Any, ...]:
        shift, divisor = load(steps, (SHIFT, place), like), load(steps, (DIVISOR, place), like)
        return shift, divisor, load(steps, (FACTOR, place), like), load(steps, (OFFSET, place), like)

    return along_a_row if isinstance(steps, types.Array) else lambda steps, place, like: steps


@kernel
def _rescale(steps: Matrix, out: Array, X: Any, start: int, stop: int) -> bool:
    """Map rows start..stop into `out`; return whether they hold no infinity."""
    return not _map_rows(steps, X, out, start, stop)


@by_type
def _map_rows(steps: Any, X: Any, out: Any, start: Any, stop: Any) -> Any:
    def by_rows(steps: Matrix, X: Matrix, out: Matrix, start: int, stop: int) -> bool:
        infinite = False
        for row in range(start, stop):
            infinite |= _map_run(X[row], out[row], steps)
        return infinite

    def by_columns(steps: Matrix, X: Matrix, out: Matrix, start: int, stop: int) -> bool:
        infinite = False
        for column in range(X.shape[1]):
            own = (steps[SHIFT, column], steps[DIVISOR, column], steps[FACTOR, column], steps[OFFSET, column])
            infinite |= _map_run(X.T[column][start:stop], out.T[column][start:stop], own)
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
