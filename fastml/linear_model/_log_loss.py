"""The log loss of a linear model and its gradient, from one pass over the rows.

A few rows at a time are scored, turned into residuals with vector `exp` and `log`, and added to the
gradient while they are still in cache. One output means two classes; more mean a softmax.
"""

from typing import Any

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.cpu import MOST_LANES
from fastml._core.sparse import SparseRows, row_cost
from fastml._core.types import Indices, Matrix, Vector
from fastml._primitives.access import entry, load, prefetch, store
from fastml._primitives.chunks import copy_shifted
from fastml._primitives.elementary import exp, log1p
from fastml._primitives.lanes import fma, maximum, select, total, width, zeros
from fastml._primitives.moments import NO_WEIGHTS
from fastml._primitives.rows import add_scaled, dot, row_of
from fastml._primitives.tile import TILE_ROWS, dot_tile, round_up, tile_columns

#: The entries of `totals`. The intercepts' gradients follow them.
LOSS, CURVATURE, INTERCEPTS = range(3)
# Values between two uses of a row: for the first-level cache by rows, the second-level by columns.
VALUES_BY_ROWS, VALUES_BY_COLUMNS = 1600, 32_768
TILE_CHUNK_ROWS = 8 * TILE_ROWS
# A page of memory.
LONG_ROW = 512
NOT_KEPT = np.empty((0, 0))
Four = tuple[int, int, int, int]


def pass_cost(X: Any, n_outputs: int) -> float:
    """Return the `row_cost` of `summarise_loss`."""
    share = n_outputs if isinstance(X, SparseRows) or n_outputs == 1 else 1 + n_outputs / 4
    return row_cost(X) * share + 12 * n_outputs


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
) -> tuple[Vector, Matrix]:
    """Return the totals and the gradient of rows start..stop, scored as `(X - origin) @ coef.T + intercept`.

    Sparse X takes no origin. If `kept` is given, it receives weight * (probability - truth) for each output.
    """
    (n_outputs, n_columns), sparse = coef.shape, isinstance(X, SparseRows)
    totals = np.zeros(INTERCEPTS + n_outputs)
    shared = (intercept, codes, NO_WEIGHTS if weights is None else weights, totals, kept, start, stop)
    if sparse or (n_outputs == 1 and origin is None):
        gradient = np.zeros(coef.shape)
        if sparse or X.flags.c_contiguous:
            rows = round_up(int(1 + VALUES_BY_ROWS / (row_cost(X) + 8)), MOST_LANES)
            by_rows = _by_sparse_rows if sparse else _by_rows
            by_rows(X, coef, gradient, np.zeros((n_outputs + 2, rows)), *shared)
        else:
            rows = round_up(min(max(VALUES_BY_COLUMNS // n_columns, 256), 2048, stop - start), MOST_LANES)
            _by_columns(X.T, coef, gradient, np.zeros((3, rows)), *shared)
        return totals, gradient
    wide, tall = tile_columns(np.float64), round_up(n_outputs, TILE_ROWS)
    panel, shift = np.zeros((n_columns, round_up(n_outputs, wide))), np.zeros(round_up(n_columns, wide))
    panel[:, :n_outputs], shift[:n_columns] = coef.T, 0 if origin is None else origin
    gradient, chunk = np.zeros((tall, len(shift))), np.zeros((TILE_CHUNK_ROWS, len(shift)))
    products, scores = np.empty((TILE_ROWS, wide)), np.zeros((tall + 2, TILE_CHUNK_ROWS))
    _by_tiles(X, shift, panel, chunk, products, gradient, scores, *shared)
    return totals, gradient[:n_outputs, :n_columns]


def merge_losses(first: tuple[Vector, Matrix], second: tuple[Vector, Matrix]) -> tuple[Vector, Matrix]:
    """Return the summary of both sets of rows."""
    return first[0] + second[0], first[1] + second[1]


@helper(inline=False)
def _to_residuals(
    scores: Matrix,
    intercept: Vector,
    codes: Indices,
    weights: Vector,
    totals: Vector,
    kept: Matrix,
    first: int,
    count: int,
    start: int,
) -> None:
    """Turn one row of `scores` per output into residuals, adding to `totals`. Two more rows are scratch."""
    n_outputs, like, scratch = len(intercept), zeros(np.float64, 1), len(scores) - 2
    for row in range(count):
        scores[scratch, row] = entry(codes, first + row)
        scores[scratch + 1, row] = entry(weights, first + row) if len(weights) else 1.0
    for row in range(count, scores.shape[1]):
        # The residual too: `_add_four` reads past the last vector where a register has two lanes.
        scores[scratch + 1, row] = scores[0, row] = 0.0
    losses = curvatures = like
    for row in range(0, count, width(like)):
        code, weight = load(scores, (scratch, row), like), load(scores, (scratch + 1, row), like)
        if n_outputs == 1:
            sign = 1.0 - 2.0 * code
            against = sign * (load(scores, (0, row), like) + intercept[0])
            rest, gap = exp(-abs(against)), maximum(0.0, against)
            likelier = 1.0 / (1.0 + rest)
            store(scores, (0, row), weight * sign * select(against > 0.0, likelier, rest * likelier))
            curvatures += weight * rest * likelier * likelier
        else:
            top, truth, rest, ties = like - np.inf, like, like, like - 1.0
            for k in range(n_outputs):
                score = load(scores, (k, row), like) + intercept[k]
                top, truth = maximum(top, score), select(code == k, score, truth)
            for k in range(n_outputs):
                below = load(scores, (k, row), like) + intercept[k] - top
                # Odds below e**-200 change nothing, and their products would be slow subnormal numbers.
                odds = exp(maximum(-200.0, below))
                store(scores, (k, row), odds)
                # Without the largest term, which is 1, the sum keeps the digits of a confident row's loss.
                rest, ties = rest + select(below == 0.0, 0.0, odds), select(below == 0.0, ties + 1.0, ties)
            rest, gap = rest + ties, top - truth
            scale = 1.0 / (1.0 + rest)
            for k in range(n_outputs):
                chance = load(scores, (k, row), like) * scale
                store(scores, (k, row), weight * select(code == k, chance - 1.0, chance))
                curvatures += weight * chance * (1.0 - chance)
        losses += weight * (gap + log1p(rest))
    totals[LOSS] += total(losses)
    totals[CURVATURE] += total(curvatures)
    for k in range(n_outputs):
        sums = like
        for row in range(0, count, width(like)):
            sums += load(scores, (k, row), like)
        totals[INTERCEPTS + k] += total(sums)
    for k in range(len(kept)):
        for row in range(count):
            kept[k, first - start + row] = scores[k, row]


@kernel
def _by_rows(
    X: Matrix,
    coef: Matrix,
    gradient: Matrix,
    scores: Matrix,
    intercept: Vector,
    codes: Indices,
    weights: Vector,
    totals: Vector,
    kept: Matrix,
    start: int,
    stop: int,
) -> None:
    # Memory is idle while rows are used again. Long rows are left to the hardware, which is better at them.
    ahead = scores.shape[1] if X.shape[1] < LONG_ROW else 0
    for first in range(start, stop, scores.shape[1]):
        count = min(scores.shape[1], stop - first)
        for row in range(0, count, 4):
            _score_four(X, _four_rows(first + row, stop), coef[0], scores[0][row:])
        _to_residuals(scores, intercept, codes, weights, totals, kept, first, count, start)
        for row in range(0, count, 4):
            _add_four(X, _four_rows(first + row, stop), scores[0][row:], gradient[0], ahead)


@helper
def _four_rows(row: int, stop: int) -> Four:
    """Return four rows, which share each load of the coefficients. Repeats of the last get weight zero."""
    return row, min(row + 1, stop - 1), min(row + 2, stop - 1), min(row + 3, stop - 1)


@helper
def _score_four(X: Matrix, rows: Four, coef: Vector, scores: Vector) -> None:
    a = b = c = d = like = zeros(np.float64, 1)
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
    like, four = zeros(np.float64, 1), (residuals[0], residuals[1], residuals[2], residuals[3])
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
def _by_sparse_rows(
    X: Any,
    coef: Matrix,
    gradient: Matrix,
    scores: Matrix,
    intercept: Vector,
    codes: Indices,
    weights: Vector,
    totals: Vector,
    kept: Matrix,
    start: int,
    stop: int,
) -> None:
    for first in range(start, stop, scores.shape[1]):
        count = min(scores.shape[1], stop - first)
        for k in range(len(coef)):
            for row in range(count):
                scores[k, row] = dot(row_of(X, first + row), coef[k])
        _to_residuals(scores, intercept, codes, weights, totals, kept, first, count, start)
        for k in range(len(coef)):
            for row in range(count):
                add_scaled(gradient[k], scores[k, row], row_of(X, first + row))


@kernel
def _by_columns(
    columns: Matrix,
    coef: Matrix,
    gradient: Matrix,
    scores: Matrix,
    intercept: Vector,
    codes: Indices,
    weights: Vector,
    totals: Vector,
    kept: Matrix,
    start: int,
    stop: int,
) -> None:
    for first in range(start, stop, scores.shape[1]):
        count = min(scores.shape[1], stop - first)
        for row in range(count):
            scores[0, row] = 0.0
        for column in range(len(columns)):
            add_scaled(scores[0], coef[0, column], columns[column][first : first + count])
        _to_residuals(scores, intercept, codes, weights, totals, kept, first, count, start)
        for column in range(len(columns)):
            gradient[0, column] += dot(columns[column][first : first + count], scores[0])


@kernel
def _by_tiles(
    X: Matrix,
    origin: Vector,
    panel: Matrix,
    chunk: Matrix,
    products: Matrix,
    gradient: Matrix,
    scores: Matrix,
    intercept: Vector,
    codes: Indices,
    weights: Vector,
    totals: Vector,
    kept: Matrix,
    start: int,
    stop: int,
) -> None:
    wide = products.shape[1]
    for first in range(start, stop, len(chunk)):
        count = min(len(chunk), stop - first)
        copy_shifted(X, first, count, origin, chunk)
        for row in range(0, count, TILE_ROWS):
            for output in range(0, len(intercept), wide):
                tile = dot_tile(chunk[:, : len(panel)], row, panel, output)
                for i in range(TILE_ROWS):
                    store(products, (i, 0), tile[i])
                for k in range(min(wide, len(intercept) - output)):
                    for i in range(TILE_ROWS):
                        scores[np.uintp(output + k), np.uintp(row + i)] = products[i, k]
        _to_residuals(scores, intercept, codes, weights, totals, kept, first, count, start)
        for column in range(0, chunk.shape[1], wide):
            for output in range(0, len(gradient), TILE_ROWS):
                tile = dot_tile(scores[:, :count], output, chunk, column)
                for i in range(TILE_ROWS):
                    store(
                        gradient,
                        (output + i, column),
                        load(gradient, (output + i, column), tile[i]) + tile[i],
                    )
