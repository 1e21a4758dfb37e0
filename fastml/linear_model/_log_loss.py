"""The log loss of a linear model and its gradient, from one pass over the rows.

A few rows at a time are scored, turned into residuals, and added to the gradient while still in cache.
"""

from typing import Any

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.cpu import MOST_LANES, REGISTER_BYTES
from fastml._core.sparse import SparseRows, row_cost
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.access import entry, load, prefetch, store
from fastml._primitives.chunks import copy_shifted
from fastml._primitives.lanes import fma, total, width, zeros
from fastml._primitives.moments import NO_WEIGHTS
from fastml._primitives.rows import add_scaled, dot, row_of
from fastml._primitives.tile import TILE_ROWS, aligned_zeros, fold_tile, round_up
from fastml.linear_model._residuals import INTERCEPTS, LEAST_EXPONENT, Pass, to_residuals

# Values between two uses of a row: for the first-level cache by rows, the second-level by columns.
VALUES_BY_ROWS, VALUES_BY_COLUMNS = 1600, 32_768
TILE_CHUNK_ROWS = 8 * TILE_ROWS
# The narrowest tile that keeps the multipliers busy, since classes are padded to its width.
REGISTERS = 2
# A page of memory.
LONG_ROW = 512
NOT_KEPT = np.empty((0, 0))
Four = tuple[int, int, int, int]


def pass_cost(X: Any, n_outputs: int) -> float:
    """Return the `row_cost` of `summarise_loss` in double precision."""
    share = n_outputs if isinstance(X, SparseRows) or n_outputs == 1 else 1.5 + n_outputs / 4
    return row_cost(X) * share + 10 * n_outputs


def summarise_loss(
    coef: Matrix,
    intercept: Vector,
    origin: Vector | None,
    X: Any,
    codes: Indices,
    weights: Vector | None,
    start: int,
    stop: int,
    kept: Matrix = NOT_KEPT,
    curvatures: bool = False,
) -> tuple[Vector, Matrix]:
    """Return the totals and the gradient of rows start..stop, scored as `(X - origin) @ coef.T + intercept`.

    Arithmetic is in the dtype of `coef`, which without an origin must hold X's. Sparse X takes no origin.
    """
    (n_outputs, n_columns), dtype = coef.shape, coef.dtype
    totals, weights = np.zeros(INTERCEPTS + n_outputs), NO_WEIGHTS if weights is None else weights
    job = Pass(
        intercept, codes, weights, totals, kept, curvatures, LEAST_EXPONENT[dtype.itemsize], start, stop
    )
    sparse, lanes = isinstance(X, SparseRows), MOST_LANES * 8 // dtype.itemsize
    if sparse or (n_outputs == 1 and origin is None):
        gradient = np.zeros(coef.shape, dtype)
        if sparse or X.flags.c_contiguous:
            rows = round_up(int(1 + VALUES_BY_ROWS / (row_cost(X) + 8)), lanes)
            by_rows = _by_sparse_rows if sparse else _by_rows
            by_rows(X, coef, gradient, np.zeros((n_outputs + 2, rows), dtype), job)
        else:
            rows = round_up(min(max(VALUES_BY_COLUMNS // n_columns, 256), 2048, stop - start), lanes)
            _by_columns(X.T, coef, gradient, np.zeros((3, rows), dtype), job)
        return totals, gradient.astype(np.float64, copy=False)
    wide, tall = REGISTERS * REGISTER_BYTES // dtype.itemsize, round_up(n_outputs, TILE_ROWS)
    panel = aligned_zeros((n_columns, round_up(n_outputs, wide)), dtype)
    shift = np.zeros(round_up(n_columns, wide))
    panel[:, :n_outputs], shift[:n_columns] = coef.T, 0 if origin is None else origin
    both = aligned_zeros((tall + TILE_CHUNK_ROWS, len(shift)), dtype)
    products, scores = np.empty((TILE_ROWS, wide), dtype), np.zeros((tall + 2, TILE_CHUNK_ROWS), dtype)
    _by_tiles(X, shift, panel, both[tall:], products, both[:tall], scores, job)
    return totals, both[:n_outputs, :n_columns].astype(np.float64)


def merge_losses(first: tuple[Vector, Matrix], second: tuple[Vector, Matrix]) -> tuple[Vector, Matrix]:
    """Return the summary of both sets of rows."""
    return first[0] + second[0], first[1] + second[1]


@kernel
def _by_rows(X: Matrix, coef: Matrix, gradient: Matrix, scores: Matrix, job: Pass) -> None:
    # Memory is idle while rows are used again. Long rows are left to the hardware, which is better at them.
    ahead = scores.shape[1] if X.shape[1] < LONG_ROW else 0
    for first in range(job.start, job.stop, scores.shape[1]):
        count = min(scores.shape[1], job.stop - first)
        for row in range(0, count, 4):
            _score_four(X, _four_rows(first + row, job.stop), coef[0], scores[0][row:])
        to_residuals(scores, job, first, count)
        for row in range(0, count, 4):
            _add_four(X, _four_rows(first + row, job.stop), scores[0][row:], gradient[0], ahead)


@helper
def _four_rows(row: int, stop: int) -> Four:
    """Return four rows, which share each load of the coefficients. Repeats of the last get weight zero."""
    return row, min(row + 1, stop - 1), min(row + 2, stop - 1), min(row + 3, stop - 1)


@helper
def _score_four(X: Matrix, rows: Four, coef: Vector, scores: Vector) -> None:
    a = b = c = d = like = zeros(coef.dtype, 1)
    whole = len(coef) - len(coef) % width(like)
    for column in range(0, whole, width(like)):
        w = load(coef, column, like)
        a, b = fma(load(X, (rows[0], column), like), w, a), fma(load(X, (rows[1], column), like), w, b)
        c, d = fma(load(X, (rows[2], column), like), w, c), fma(load(X, (rows[3], column), like), w, d)
    for i, product in enumerate((total(a), total(b), total(c), total(d))):
        for column in range(whole, len(coef)):
            product += entry(X, (rows[i], column)) * entry(coef, column)
        scores[i] = product


@helper
def _add_four(X: Matrix, rows: Four, residuals: Vector, gradient: Vector, ahead: int) -> None:
    like, four = zeros(gradient.dtype, 1), (residuals[0], residuals[1], residuals[2], residuals[3])
    whole = len(gradient) - len(gradient) % width(like)
    for column in range(0, whole, width(like)):
        sums = load(gradient, column, like)
        for i in range(4):
            prefetch(X, (rows[i] + ahead, column))
            sums = fma(four[i], load(X, (rows[i], column), like), sums)
        store(gradient, column, sums)
    for column in range(whole, len(gradient)):
        last = entry(gradient, column)
        for i in range(4):
            last += four[i] * entry(X, (rows[i], column))
        gradient[column] = last


@kernel
def _by_sparse_rows(X: Any, coef: Matrix, gradient: Matrix, scores: Matrix, job: Pass) -> None:
    for first in range(job.start, job.stop, scores.shape[1]):
        count = min(scores.shape[1], job.stop - first)
        for k in range(len(coef)):
            for row in range(count):
                scores[k, row] = dot(row_of(X, first + row), coef[k])
        to_residuals(scores, job, first, count)
        for k in range(len(coef)):
            for row in range(count):
                add_scaled(gradient[k], scores[k, row], row_of(X, first + row))


@kernel(reassociate=True)
def _by_columns(columns: Matrix, coef: Matrix, gradient: Matrix, scores: Matrix, job: Pass) -> None:
    for first in range(job.start, job.stop, scores.shape[1]):
        count = min(scores.shape[1], job.stop - first)
        own = scores[0]
        for row in range(count):
            own[row] = 0.0
        for column in range(len(columns)):
            weight = coef[0, column]
            for row in range(count):
                own[row] += weight * entry(columns, (column, first + row))
        to_residuals(scores, job, first, count)
        for column in range(len(columns)):
            sums = gradient[0, column]
            for row in range(count):
                sums += own[row] * entry(columns, (column, first + row))
            gradient[0, column] = sums


@kernel
def _by_tiles(
    X: Matrix,
    origin: Vector,
    panel: Matrix,
    chunk: Matrix,
    products: Matrix,
    gradient: Matrix,
    scores: Matrix,
    job: Pass,
) -> None:
    like, n_outputs, zero = zeros(chunk.dtype, REGISTERS), len(job.intercept), np.intp(0)
    for first in range(job.start, job.stop, len(chunk)):
        count = min(len(chunk), job.stop - first)
        copy_shifted(X, first, count, origin, chunk)
        for output in range(0, n_outputs, width(like)):
            for row in range(0, count, TILE_ROWS):
                tile = fold_tile(fma, like, chunk, row, panel, output, zero, len(panel))
                for i in range(TILE_ROWS):
                    store(products, (i, 0), tile[i])
                for k in range(min(width(like), n_outputs - output)):
                    for i in range(TILE_ROWS):
                        scores[np.uintp(output + k), np.uintp(row + i)] = entry(products, (i, k))
        to_residuals(scores, job, first, count)
        for column in range(0, chunk.shape[1], width(like)):
            for output in range(0, len(gradient), TILE_ROWS):
                tile = fold_tile(fma, like, scores, output, chunk, column, zero, count)
                for i in range(TILE_ROWS):
                    place = (output + i, column)
                    store(gradient, place, load(gradient, place, like) + tile[i])
