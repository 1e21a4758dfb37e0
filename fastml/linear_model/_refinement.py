"""Iterative refinement of a least-squares fit, with residuals and gradients in pairs of floats."""

from functools import partial
from typing import Any

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.compile import kernel
from fastml._core.table import read_only
from fastml._core.types import Matrix, Vector
from fastml._primitives.access import load, store
from fastml._primitives.chunks import copy_shifted
from fastml._primitives.exact import add_product, two_product, two_sum
from fastml._primitives.gram import EPSILON, kernel_arguments
from fastml._primitives.lanes import repeat, total, width, zeros
from fastml._primitives.tile import round_up
from fastml._primitives.triangle import Triangle

MOST_PASSES = 8
# Rows are worked on in groups, so that one row's chain of additions overlaps the next one's.
CHUNK_ROWS = 32


def refine(
    problem: Any, target: int, alpha: float, triangle: Triangle, summary: Any, coef: Vector, intercept: float
) -> tuple[Matrix, float]:
    """Return [coef, intercept] as two rows, high and low parts, and the weighted sum of squared errors."""
    X, size = problem.X, len(coef)
    if problem.low_parts is not None:
        X = read_only(np.hstack((X, problem.low_parts)))
    width, copies = X.shape[1], X.shape[1] // size
    point = np.zeros((2, size + 1))
    point[0, :size], point[0, size] = coef, intercept
    mean = summary.mean[:size] if problem.centred else np.zeros(size)
    centre = np.array((summary.origin[:size], summary.offset[:size])) * problem.centred
    # The error of a row is [x, y, 1] @ factors.
    factors = np.zeros((2, round_up(width + 2, 8)))
    factors[0, width] = -1
    gradient = np.empty(size)
    previous: float = np.inf
    for _ in range(MOST_PASSES):
        for copy in range(copies):
            factors[:, copy * size : (copy + 1) * size] = point[:, :size]
        factors[:, width + 1] = point[:, size]
        summarise = partial(_block_sums, factors, target)
        sums, squares = reduce_blocks(
            summarise, _merge, (X, problem.y, problem.weights), 4 * width + 40, problem.n_jobs
        )
        mean_error = _centre(sums, centre, width, gradient) / summary.weight
        gradient += alpha * point[0, :size]
        step = triangle.solve(gradient[:, None])[:, 0]
        gain = float(step @ gradient)
        if not gain < previous:
            break
        share = _move(point, step, mean, mean_error * problem.centred, triangle.scale)
        if not alpha:  # The sum was taken before the step.
            squares = max(0.0, squares - gain - problem.centred * summary.weight * mean_error**2)
        if not triangle.error * share > EPSILON**1.5:
            break
        previous = gain
    return point, squares


@kernel
def _move(point: Matrix, step: Vector, mean: Vector, mean_error: float, scale: Vector) -> float:
    """Take `step` from the coefficients and move the intercept to match. Return the step's relative size."""
    shift, moved, length = mean_error, 0.0, 0.0
    for i in range(len(step) + 1):
        high, error = two_sum(point[0, i], -step[i] if i < len(step) else -shift)
        point[0, i], point[1, i] = two_sum(high, point[1, i] + error)
        if i < len(step):
            shift -= mean[i] * step[i]
            moved, length = max(moved, abs(step[i]) * scale[i]), max(length, abs(high) * scale[i])
    return moved / length


def _block_sums(
    factors: Matrix, target: int, X: Any, y: Matrix, weights: Vector | None, start: int, stop: int
) -> tuple[Matrix, float]:
    targets, weights = kernel_arguments(np.ascontiguousarray(y[start:stop, target]), weights)
    sums, chunk = np.zeros(factors.shape), np.zeros((CHUNK_ROWS + 1, factors.shape[1]))
    errors = np.empty((CHUNK_ROWS, 2))
    return sums, _add_rows(X, targets, weights, factors, chunk, errors, sums, start, stop)


def _merge(first: tuple[Matrix, float], second: tuple[Matrix, float]) -> tuple[Matrix, float]:
    high, error = two_sum(first[0][0], second[0][0])
    return np.array((high, error + first[0][1] + second[0][1])), first[1] + second[1]


@kernel
def _add_rows(
    X: Any,
    y: Matrix,
    weights: Vector,
    factors: Matrix,
    chunk: Matrix,
    errors: Matrix,
    sums: Matrix,
    start: int,
    stop: int,
) -> float:
    """Add weight * error * [x, y, 1] to the pairs in `sums`; return the weighted squared errors.

    `y` holds only the rows from `start` on.
    """
    squares = 0.0
    for first in range(start, stop, CHUNK_ROWS):
        count = min(CHUNK_ROWS, stop - first)
        copy_shifted(X, first, count, chunk[CHUNK_ROWS], chunk)  # The last row stays zero.
        for row in range(count):
            chunk[row, X.shape[1]], chunk[row, X.shape[1] + 1] = y[first - start + row, 0], 1.0
        squares += _find_errors(chunk, factors, weights[first : first + count], errors[:count])
        _add_products(chunk, errors[:count], sums)
    return squares


@kernel
def _find_errors(chunk: Matrix, factors: Matrix, weights: Vector, errors: Matrix) -> float:
    squares = 0.0
    for row in range(len(errors)):
        highs = lows = zeros(np.float64, 1)
        for column in range(0, chunk.shape[1], width(highs)):
            factor, factor_low = load(factors, (0, column), highs), load(factors, (1, column), highs)
            highs, lows = add_product(highs, lows, load(chunk, (row, column), highs), factor, factor_low)
        high, low = highs[0], total(lows)
        for lane in range(1, width(highs)):
            high, lost = two_sum(high, highs[lane])
            low += lost
        high, low = two_sum(high, low)
        weight = weights[row] if len(weights) else 1.0
        errors[row, 0], lost = two_product(weight, high)
        errors[row, 1] = lost + weight * low
        squares += errors[row, 0] * high
    return squares


@kernel
def _add_products(chunk: Matrix, errors: Matrix, sums: Matrix) -> None:
    like = zeros(np.float64, 1)
    for column in range(0, chunk.shape[1], width(like)):
        highs, lows = load(sums, (0, column), like), load(sums, (1, column), like)
        for row in range(len(errors)):
            error, error_low = repeat(errors[row, 0], like), repeat(errors[row, 1], like)
            highs, lows = add_product(highs, lows, load(chunk, (row, column), like), error, error_low)
        highs, lows = two_sum(highs, lows)
        store(sums, (0, column), highs)
        store(sums, (1, column), lows)


@kernel
def _centre(sums: Matrix, centre: Matrix, width: int, gradient: Vector) -> float:
    """Write the sums of error * (x - mean) to `gradient`, and return the sum of the errors."""
    size = len(gradient)
    errors, errors_low = sums[0, width + 1], sums[1, width + 1]
    for column in range(size):
        high, low = sums[0, column], sums[1, column]
        for part in range(2):
            high, low = add_product(high, low, -centre[part, column], errors, errors_low)
        gradient[column] = high + (low + (sums[0, size + column] if width > size else 0.0))
    return errors + errors_low
