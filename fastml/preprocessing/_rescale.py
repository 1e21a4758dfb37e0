"""The map that both scalers apply to each column, and its inverse, which has the same form."""

from functools import partial
from operator import or_
from typing import Any

import numpy as np
from numba import types
from scipy.sparse import csr_array, csr_matrix, isspmatrix

from fastml._core.blocks import reduce_blocks
from fastml._core.columns import FrameRows, column_of
from fastml._core.compile import by_type, helper, kernel
from fastml._core.cpu import MOST_LANES
from fastml._core.mapped import MappedRows, streamed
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


def ungathered(X: Data) -> Data:
    """Return X for `rescale`: a large frame of floats as `MappedRows`, so that it is read where it lies."""
    rows = streamed(X)
    is_frame = isinstance(rows, MappedRows) and isinstance(rows.source, FrameRows)
    return rows if is_frame and rows.source.all_floats else X


def rescale(table: Table, given: Data, steps: tuple[Any, ...], in_place: bool, n_jobs: int | None) -> Any:
    """Return `(X - shift) / divisor * factor + offset` in X's dtype and layout, keeping NaN.

    `steps` holds those four, as scalars or one per column. `given` is what the table was made from;
    with `in_place` it is overwritten if the table is a view of it.
    """
    X = table.values
    padded = np.ones((4, X.shape[1] + MOST_LANES))
    per_column = padded[:, :-MOST_LANES]
    per_column[SHIFT], per_column[DIVISOR], per_column[FACTOR], per_column[OFFSET] = steps
    if X.dtype == np.float32:  # Multiplying is faster, and the difference is lost in rounding to float32.
        per_column[FACTOR], per_column[DIVISOR] = per_column[FACTOR] / per_column[DIVISOR], 1
    if in_place and type(given) is np.ndarray and given.flags.writeable and np.may_share_memory(given, X):
        table.require_finite(n_jobs, allow_nan=True)
        out = given
    elif isinstance(X, MappedRows):
        out = np.empty(X.shape, X.dtype, order="F")
    else:
        out = np.empty_like(X.data if isinstance(X, SparseRows) else X) if table.copy is None else table.copy
    work, rows = partial(_block, padded, out), X.source if isinstance(X, MappedRows) else X
    if reduce_blocks(work, or_, (rows,), COST_OF_VALUE * row_cost(X), n_jobs):
        # The table's own copy has been overwritten by now.
        (table if table.copy is None else check_table(given)).require_finite(n_jobs, allow_nan=True)
    if not isinstance(X, SparseRows):
        return out
    pattern = X.to_scipy()
    kind = csr_matrix if isspmatrix(given) else csr_array
    return kind((out, pattern.indices.copy(), pattern.indptr.copy()), shape=X.shape)


def _block(steps: Matrix, out: Array, X: Any, start: int, stop: int) -> bool:
    """Map rows start..stop into `out`; return whether they hold infinity, as each kernel does."""
    if isinstance(X, SparseRows):
        return _by_entries(steps, X, out, start, stop)
    if isinstance(X, FrameRows):
        return any(
            _by_columns(steps, run, out.T, first, 0, run.shape[0]) for first, run in X.runs(start, stop)
        )
    if not X.flags.c_contiguous:
        return _by_columns(steps, X, out.T, 0, start, stop)
    if X.shape[1] > SHORT_ROW or stop - start < FEWEST_JOINED:
        return _by_rows(steps, X[start:stop], out[start:stop])
    # Short rows are read several as one, so that they fill vectors.
    whole, shape = stop - (stop - start) % JOINED_ROWS, (-1, JOINED_ROWS * X.shape[1])
    joined = X[start:whole].reshape(shape), out[start:whole].reshape(shape)
    infinite = _by_rows(steps.take(np.arange(shape[1]) % X.shape[1], axis=1), *joined)
    return infinite or _by_rows(steps, X[whole:stop], out[whole:stop])


@kernel
def _by_rows(steps: Matrix, X: Matrix, out: Matrix) -> bool:
    infinite = False
    for row in range(len(X)):
        infinite |= _map_run(X[row], out[row], steps)
    return infinite


@kernel
def _by_columns(steps: Matrix, X: Any, out: Matrix, first: int, start: int, stop: int) -> bool:
    """`out` is transposed, and the rows of X begin at its entry `first`."""
    infinite = False
    for column in range(X.shape[1]):
        own = (steps[SHIFT, column], steps[DIVISOR, column], steps[FACTOR, column], steps[OFFSET, column])
        infinite |= _map_run(column_of(X, column)[start:stop], out[column][first + start :], own)
    return infinite


@kernel
def _by_entries(steps: Matrix, X: SparseRows, out: Vector, start: int, stop: int) -> bool:
    infinite = False
    first, last = X.indptr[start], X.indptr[stop]
    source, columns, target = X.data[first:last], X.indices[first:last], out[first:last]
    for stored in range(len(source)):
        infinite |= abs(source[stored]) == np.inf
        target[stored] = source[stored] / steps[DIVISOR, columns[stored]] * steps[FACTOR, columns[stored]]
    return infinite


@helper
def _map(x: Any, divide: bool, shift: Any, divisor: Any, factor: Any, offset: Any) -> Any:
    # Subtracting first, in float64, keeps the digits of a column that is far from zero.
    return ((x - shift) / divisor if divide else x - shift) * factor + offset


@helper
def _map_run(source: Vector, target: Vector, steps: Any) -> bool:
    """Map a row or a part of a column; return whether it holds infinity.

    The vectors are explicit, since the compiler's own are not used where `source` is `target`.
    """
    largest = like = zeros(np.float64, 1)
    whole, divide = len(source) - len(source) % width(like), source.itemsize == 8
    for place in range(0, whole, width(like)):
        x = load(source, place, like)
        largest = maximum(abs(x), largest)
        store(target, place, convert(_map(x, divide, *_steps_at(steps, place, like)), target.dtype))
    if whole < len(source):
        x = load_first(source, whole, like, len(source) - whole)
        largest, mapped = maximum(abs(x), largest), _map(x, divide, *_steps_at(steps, whole, like))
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
