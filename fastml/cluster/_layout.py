"""The form in which a fit holds its rows."""

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.chunked import Chunked
from fastml._core.compile import kernel
from fastml._core.mapped import MappedRows
from fastml._core.table import Table, read_only
from fastml._core.types import Data, Matrix, Vector
from fastml._primitives.chunks import copy_shifted

# Beyond this many rows of a mapped file, a fit keeps only their labels.
MOST_MAPPED_ROWS = 8_000_000
# Columns are read in runs of this many rows, whose copies stay in the second-level cache.
RUN_ROWS = 256
# NumPy turns fewer entries quickly enough, with nothing to compile.
FEWEST_TURNED = 30_000


def arrange(given: Data, table: Table, n_jobs: int | None) -> Table:
    """Return the table that was made of `given`, as Lloyd's steps read it best.

    They pick out single rows, so anything in memory that is not row-major is copied once.
    """
    X = table.values
    if isinstance(given, np.memmap):
        X = MappedRows(X) if len(given) > MOST_MAPPED_ROWS and not isinstance(X, Chunked) else X
    elif isinstance(X, MappedRows) or (isinstance(X, np.ndarray) and not X.flags.c_contiguous):
        rows = np.empty(X.shape, X.dtype)
        reduce_blocks(_copy, lambda *_: None, (X, rows), 4 * X.shape[1], n_jobs, RUN_ROWS)
        X = read_only(rows)
    return Table(X, table.names, table.argument)


def _copy(X: Matrix, rows: Matrix, start: int, stop: int) -> None:
    if X.flags.c_contiguous or X.size < FEWEST_TURNED:
        rows[start:stop] = X[start:stop]
    else:
        _turn(X, np.zeros(X.shape[1]), rows, start, stop)


@kernel
def _turn(X: Matrix, zeros: Vector, rows: Matrix, start: int, stop: int) -> None:
    for first in range(start, stop, RUN_ROWS):
        copy_shifted(X, first, min(RUN_ROWS, stop - first), zeros, rows[first:])
