"""The product of the data with a few weight vectors: `(X - origin) @ weights.T + offsets`."""

from functools import partial
from operator import and_
from typing import Any

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.columns import reading_columns
from fastml._core.sparse import SparseRows, row_cost
from fastml._core.table import read_only
from fastml._core.types import Matrix, Vector
from fastml._primitives.dots import block_by_dots
from fastml._primitives.product_tiles import FEWEST_CHUNK_ROWS, tile_work

# Up to this many outputs, or rows, one dot product each beats padding them to a tile.
FEW_OUTPUTS, FEW_ROWS = 2, 16
# Tiles need row-major data turned, which for this many columns costs one more dot product, up to a limit.
COLUMNS_PER_DOT, MOST_DOTS = 6, 8
# Starting a dot product, and packing weights for tiles, cost as much as this many multiply-adds.
COST_OF_DOT, COST_OF_PACKING = 16, 40_000


def multiply(
    X: Any, weights: Matrix, offsets: Vector, dtype: Any, n_jobs: int | None, origin: Vector | None = None
) -> tuple[Matrix, bool]:
    """Return `(X - origin) @ weights.T + offsets` in `dtype`, and whether X is sure to be finite.

    A NaN or infinity spoils every result of its row, so the check is free.
    `offsets` has one entry, or one per output. X may be sparse if there is no `origin`.
    """
    (n_rows, n_columns), n_outputs = X.shape, len(weights)
    if origin is not None and np.shape(origin) != (n_columns,):
        raise ValueError(f"A mean of shape {np.shape(origin)} does not suit data with {n_columns} columns.")
    if weights.shape != (n_outputs, n_columns) or offsets.shape not in ((1,), (n_outputs,)):
        raise ValueError(
            f"Coefficients of shape {weights.shape} and intercepts of shape {offsets.shape} "
            f"do not suit data with {n_columns} columns."
        )
    out = np.empty((n_rows, n_outputs), dtype)
    if not n_outputs:
        return out, False
    sparse = isinstance(X, SparseRows)
    small = n_rows <= FEW_ROWS or n_rows * n_outputs * (n_columns + COST_OF_DOT) < COST_OF_PACKING
    row_major = isinstance(X, np.ndarray) and X.flags.c_contiguous
    few = n_outputs <= min(FEW_OUTPUTS + row_major * n_columns // COLUMNS_PER_DOT, MOST_DOTS)
    origin = None if origin is None else np.array(origin, np.float64)
    if not (small or sparse or (few and (row_major or origin is None))):
        joined = np.empty((n_outputs, n_columns + 1), dtype)
        joined[:, :-1], joined[:, -1] = weights, offsets
        by_tiles = reading_columns(tile_work(X, joined, origin))
        cost = n_columns + n_outputs + n_columns * n_outputs / 8
        return out, reduce_blocks(by_tiles, and_, (X, out), cost, n_jobs, FEWEST_CHUNK_ROWS)
    if origin is not None and not row_major:
        X = read_only(np.array(X, order="C"))
    arguments = read_only(np.ascontiguousarray(weights, np.float64)), offsets.astype(np.float64)
    work = reading_columns(partial(block_by_dots, *arguments, origin))
    return out, reduce_blocks(work, and_, (X, out), (row_cost(X) + 4) * n_outputs, n_jobs)
