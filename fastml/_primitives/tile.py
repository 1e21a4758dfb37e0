"""The dot-product tile: a small block of a matrix product, summed entirely in registers."""

import math
from typing import Any

import numpy as np

from fastml._core.compile import helper
from fastml._core.cpu import CACHE_LINE_BYTES, REGISTER_BYTES, REGISTER_COUNT
from fastml._core.types import Array, Matrix
from fastml._primitives.access import entry, load
from fastml._primitives.lanes import fma, zeros

TILE_ROWS = 6
# Six rows of sums, one row of B and one repeated entry of A: 15 of 16 registers, or 29 of 32.
TILE_REGISTERS = REGISTER_COUNT // 8
TILE_BYTES = TILE_REGISTERS * REGISTER_BYTES


def tile_columns(dtype: Any) -> int:
    """Return the tile's width in entries of `dtype`."""
    return TILE_BYTES // np.dtype(dtype).itemsize


def round_up(count: int, multiple: int) -> int:
    """Return the first multiple of `multiple` that is at least `count`."""
    return -(-count // multiple) * multiple


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Return zeros that start on a cache line, so that no load of a tile's row straddles two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(n_bytes + CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % CACHE_LINE_BYTES)


def weight_panels(weights: Matrix, width: int) -> Array:
    """Return `weights.T` in panels of `width` columns, each a `B` for the tile. Zeros fill the last."""
    panels = aligned_zeros((-(-len(weights) // width), weights.shape[1], width), weights.dtype)
    for panel, first in zip(panels, range(0, len(weights), width), strict=True):
        panel[:, : len(weights) - first] = weights[first : first + width].T
    return panels


@helper
def dot_tile(A: Matrix, row: int, B: Matrix, column: int) -> tuple[Any, ...]:
    """Return `A[row : row + 6] @ B[:, column : column + tile_columns]` as six rows of lanes.

    A and B have one float dtype. B is C-ordered; A has any layout, so pass `A.T` for a transposed
    product. Both must be padded to whole tiles. Index the result with constants to keep it in registers.
    """
    return fold_tile(fma, zeros(B.dtype, TILE_REGISTERS), A, row, B, column, 0, A.shape[1])


@helper
def fold_tile(
    step: Any, start: Any, A: Matrix, row: int, B: Matrix, column: int, first: int, last: int
) -> tuple[Any, ...]:
    """Run `dot_tile` over rows first..last of B, with sums that begin at `start` and any multiply-add.

    `step(a, b, sums)` is a helper or an intrinsic. It is part of the type, so it is inlined.
    """
    c0 = c1 = c2 = c3 = c4 = c5 = start
    for k in range(first, last):
        b = load(B, (k, column), start)
        c0 = step(entry(A, (row, k)), b, c0)
        c1 = step(entry(A, (row + 1, k)), b, c1)
        c2 = step(entry(A, (row + 2, k)), b, c2)
        c3 = step(entry(A, (row + 3, k)), b, c3)
        c4 = step(entry(A, (row + 4, k)), b, c4)
        c5 = step(entry(A, (row + 5, k)), b, c5)
    return c0, c1, c2, c3, c4, c5
