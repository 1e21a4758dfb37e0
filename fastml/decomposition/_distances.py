"""Weighted squared distances of rows along a few orthonormal components, and away from them."""

from functools import partial
from operator import and_
from typing import Any

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.compile import kernel
from fastml._core.types import Matrix, Vector
from fastml._primitives.access import load, store
from fastml._primitives.lanes import fma, width, zeros
from fastml._primitives.tile import TILE_REGISTERS, TILE_ROWS, aligned_zeros, dot_tile, round_up
from fastml._primitives.transposed import fill_transposed, kernel_arguments

# Whole tiles on any CPU, and an odd multiple of that, so that a tile's lines spread over the cache's sets.
CHUNK_ROWS = 96


def squared_distances(
    X: Any, mean: Vector, components: Matrix, along: Vector, across: float, n_jobs: int | None
) -> tuple[Vector, bool]:
    """Return each row's squared coordinates times `along` plus its squared residual times `across`.

    Also return whether X is sure to be finite.
    """
    count, size = components.shape
    if mean.shape != (size,) or size != X.shape[1] or len(along) != count:
        raise ValueError(f"components_ of shape {components.shape} do not suit mean_, the variances or X.")
    padded = np.zeros((round_up(count, TILE_ROWS), round_up(size, TILE_ROWS)))
    padded[:count, :size] = components
    out = np.empty(X.shape[0], np.result_type(X.dtype, components))
    work = partial(_block, np.array(mean, np.float64), padded, np.array(along, np.float64), across)
    return out, reduce_blocks(work, and_, (X, out), 4 + size * (2 + count / 4), n_jobs, CHUNK_ROWS)


def _block(
    mean: Vector, padded: Matrix, along: Vector, across: float, X: Matrix, out: Vector, start: int, stop: int
) -> bool:
    room = aligned_zeros((len(mean) + 1 + len(padded) + 1, CHUNK_ROWS), np.float64)
    _fill_distances(X, kernel_arguments(None, None), mean, padded, along, across, room, out, start, stop)
    return bool(np.isfinite(out[start:stop]).all())


@kernel
def _fill_distances(
    X: Matrix,
    unweighted: tuple[Matrix, Vector],
    mean: Vector,
    components: Matrix,
    along: Vector,
    across: float,
    room: Matrix,
    out: Vector,
    start: int,
    stop: int,
) -> None:
    """Each row has a lane. Residuals are formed outright, since a difference of squared lengths cancels."""
    size, count, like = X.shape[1], len(along), zeros(np.float64, TILE_REGISTERS)
    chunk, coordinates, results = room[: size + 1], room[size + 1 : -1], room[-1]
    for first in range(start, stop, CHUNK_ROWS):
        n_rows = min(CHUNK_ROWS, stop - first)
        fill_transposed(X, unweighted[0], unweighted[1], mean, chunk, first, n_rows)
        for lane in range(0, n_rows, width(like)):
            for component in range(0, count, TILE_ROWS):
                tile = dot_tile(components[:, :size], component, chunk, lane)
                for i in range(TILE_ROWS):
                    store(coordinates, (component + i, lane), tile[i])
            inside = outside = like
            for component in range(count):
                coordinate = load(coordinates, (component, lane), like)
                inside = fma(coordinate * along[component], coordinate, inside)
            for column in range(0, size if across else 0, TILE_ROWS):
                tile = dot_tile(components[:count].T, column, coordinates, lane)
                for i in range(TILE_ROWS):
                    if column + i < size:
                        residual = load(chunk, (column + i, lane), like) - tile[i]
                        outside = fma(residual, residual, outside)
            store(results, lane, fma(outside, across, inside))
        for row in range(n_rows):
            out[np.uintp(first + row)] = results[row]
