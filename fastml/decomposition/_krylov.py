"""A few principal axes of a large table, found in a block Krylov space with one pass per round."""

from functools import partial
from operator import iadd

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.compile import kernel
from fastml._core.types import Array, Matrix, Vector
from fastml._primitives.access import load, store
from fastml._primitives.chunks import copy_shifted
from fastml._primitives.eigen import SMALLEST_SHARE
from fastml._primitives.tile import TILE_ROWS, aligned_zeros, dot_tile, round_up, tile_columns, weight_panels

# The fewest spare vectors in a block. They speed up the last wanted ones.
SPARE_VECTORS = 3
# Iteration is tried if this many rounds cost less than the Gram matrix and its eigenvectors.
FEWEST_ROUNDS, MOST_ROUNDS = 10, 40
# A residual of this share of its eigenvalue leaves that eigenvalue right to about twice the digits.
RESIDUAL = 1e-7
# Noise has eigenvalues up to this many times their mean, too close together to be told apart quickly.
NOISE_EDGE = 4
CHUNK_ROWS = 8 * TILE_ROWS


def _block_size(count: int) -> int:
    return round_up(count + SPARE_VECTORS, tile_columns(np.float64))


def affordable_rounds(shape: tuple[int, ...], count: int) -> int:
    """Return how many rounds cost as much as a direct solution, or 0 if that is too few to try."""
    (shorter, longer), block = sorted(shape), _block_size(count)
    # In operations per entry of X. Copying an entry counts as 20.
    rounds = min(int(shorter * (1 + shorter / longer / 2) / (4 * block + 20)), shorter // (4 * block))
    return min(rounds, MOST_ROUNDS) if rounds >= FEWEST_ROUNDS else 0


def random_rows(count: int, size: int) -> Matrix:
    """Return rows that favour no direction, the same every time."""
    return np.random.default_rng(0).standard_normal((count, size))


def extend_basis(basis: Matrix, vectors: Matrix) -> Matrix:
    """Return orthonormal rows for what `vectors` add to the orthonormal rows of `basis`."""
    for _ in range(2):  # The second round removes the rounding of the first.
        vectors = np.linalg.qr((vectors - vectors @ basis.T @ basis).T)[0].T
    return vectors


def leading_axes(
    X: Matrix, mean: Vector, count: int, rounds: int, total: float, n_jobs: int | None
) -> tuple[Vector, Matrix] | None:
    """Return `count` singular values and directions of X - mean, or None if `rounds` will not be enough.

    `total` is the sum of all the squared values.
    """
    block, size = _block_size(count), X.shape[1]
    basis, images = np.empty((2, rounds * block, size))
    projected = np.zeros((len(basis), len(basis)))
    latest, previous = random_rows(block, size), np.inf
    for left in reversed(range(rounds)):
        end = (rounds - left) * block
        new = slice(end - block, end)
        basis[new] = extend_basis(basis[: new.start], latest)
        latest = images[new] = _scatter_times(X, mean, basis[new], n_jobs)
        projected[new, :end] = images[new] @ basis[:end].T
        squares, mixtures = np.linalg.eigh(projected[:end, :end])
        squares, mixtures = squares[::-1][:count], mixtures.T[::-1][:count].copy()
        if not squares[-1] > SMALLEST_SHARE * squares[0]:
            return None
        directions = mixtures @ basis[:end]
        residual = np.linalg.norm(mixtures @ images[:end] / squares[:, None] - directions, axis=1).max()
        if residual <= RESIDUAL:
            return np.sqrt(squares), directions
        if end >= 3 * block and squares[-1] < NOISE_EDGE * total / min(X.shape):
            return None
        if end >= 5 * block and residual * min(1, residual / previous) ** (2 * left) > RESIDUAL:
            return None  # Not even twice the present pace would get there.
        previous = residual
    return None


def _scatter_times(X: Matrix, mean: Vector, vectors: Matrix, n_jobs: int | None) -> Matrix:
    """Return `vectors @ Z.T @ Z`, where Z = X - mean."""
    wide = tile_columns(np.float64)
    panels, origin = weight_panels(vectors, wide), np.pad(mean.astype(np.float64), (0, -len(mean) % wide))
    # A block clears and merges as many sums as the vectors have entries, so it takes several chunks.
    cost, rows = X.shape[1] * (1 + len(vectors) / 8), CHUNK_ROWS * (4 if len(X) >= 16 * CHUNK_ROWS else 1)
    return reduce_blocks(partial(_block_sums, panels, origin), iadd, (X,), cost, n_jobs, rows).T


def _block_sums(panels: Array, origin: Vector, X: Matrix, start: int, stop: int) -> Matrix:
    # Rows are an odd number of cache lines long, so that a column spreads over all the cache's sets.
    chunk = aligned_zeros((CHUNK_ROWS, round_up(len(origin) + TILE_ROWS, 8) | 8), np.float64)
    scores = aligned_zeros((CHUNK_ROWS, len(panels) * panels.shape[2]), np.float64)
    sums = aligned_zeros((chunk.shape[1], scores.shape[1]), np.float64)
    _add_rows(panels, origin, X, chunk, scores, sums, start, stop)
    return sums[: X.shape[1]]


@kernel
def _add_rows(
    panels: Array,
    origin: Vector,
    X: Matrix,
    chunk: Matrix,
    scores: Matrix,
    sums: Matrix,
    start: int,
    stop: int,
) -> None:
    """Add Z' (Z V) to `sums`, for Z = X[start:stop] - origin. Each chunk is used twice while in cache."""
    wide = panels.shape[2]
    for first in range(start, stop, CHUNK_ROWS):
        count = min(CHUNK_ROWS, stop - first)
        copy_shifted(X, first, count, origin, chunk)
        for panel in range(len(panels)):
            for row in range(0, count, TILE_ROWS):
                tile = dot_tile(chunk[:, : X.shape[1]], row, panels[panel], 0)
                for i in range(TILE_ROWS):
                    store(scores, (row + i, panel * wide), tile[i])
        for column in range(0, X.shape[1], TILE_ROWS):
            for vector in range(0, scores.shape[1], wide):
                tile = dot_tile(chunk[:count].T, column, scores, vector)
                for i in range(TILE_ROWS):
                    store(sums, (column + i, vector), load(sums, (column + i, vector), tile[i]) + tile[i])
