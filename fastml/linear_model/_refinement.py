"""Iterative refinement of a least-squares fit, with residuals and gradients in pairs of floats."""

from functools import partial
from typing import Any

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.compile import kernel
from fastml._core.cpu import MOST_LANES
from fastml._core.table import read_only
from fastml._core.types import Array, Matrix, Vector
from fastml._primitives.access import load, store
from fastml._primitives.exact import add_product, two_sum
from fastml._primitives.gram import EPSILON
from fastml._primitives.lanes import repeat, total, width, zeros
from fastml._primitives.transposed import runs, transposed_rows
from fastml._primitives.triangle import Triangle

MOST_PASSES = 8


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
    # The error of a row is [x, 1] @ factors - y.
    factors = np.empty((2, width + 1))
    gradient = np.empty(size)
    previous: float = np.inf
    for _ in range(MOST_PASSES):
        for copy in range(copies):
            factors[:, copy * size : (copy + 1) * size] = point[:, :size]
        factors[:, width] = point[:, size]
        summarise = partial(_block_sums, factors, target)
        sums, squares = reduce_blocks(
            summarise, _merge, (X, problem.y, problem.weights), 4 * width + 40, problem.n_jobs
        )
        mean_error = _centre(sums, centre, gradient) / summary.weight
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
    sums, origin, squares = np.zeros((2, factors.shape[1], MOST_LANES)), np.zeros(X.shape[1]), 0.0
    for first, last in runs(start, stop, factors.shape[1]):
        columns = transposed_rows(X, None, None, origin, first, last)
        beside = np.zeros((2, columns.shape[1]))
        beside[0, : last - first] = y[first:last, target]
        beside[1, : last - first] = 1.0 if weights is None else weights[first:last]
        squares += _add_rows(columns, beside[0], beside[1], factors, sums)
    return sums, squares


def _merge(first: tuple[Matrix, float], second: tuple[Matrix, float]) -> tuple[Matrix, float]:
    high, error = two_sum(first[0][0], second[0][0])
    return np.array((high, error + first[0][1] + second[0][1])), first[1] + second[1]


@kernel
def _add_rows(columns: Matrix, y: Vector, weights: Vector, factors: Matrix, sums: Array) -> float:
    """Add weight * error * [x, 1] to the pairs in `sums`, lane by lane. Return the sum of weight * error²."""
    squares = like = zeros(np.float64, 1)
    for row in range(0, len(y), width(like)):
        high, low = -load(y, row, like), like
        for column in range(len(columns)):
            factor, factor_low = repeat(factors[0, column], like), repeat(factors[1, column], like)
            high, low = add_product(high, low, load(columns, (column, row), like), factor, factor_low)
        high, low = two_sum(high, low)
        error, error_low = add_product(like, like, load(weights, row, like), high, low)
        squares += error * high
        for column in range(len(columns)):
            high, low = load(sums, (0, column, 0), like), load(sums, (1, column, 0), like)
            high, low = add_product(high, low, load(columns, (column, row), like), error, error_low)
            high, low = two_sum(high, low)
            store(sums, (0, column, 0), high)
            store(sums, (1, column, 0), low)
    return total(squares)


@kernel
def _centre(sums: Array, centre: Matrix, gradient: Vector) -> float:
    """Write the sums of error * (x - mean) to `gradient`, and return the sum of the errors."""
    size, highs, lows = len(gradient), sums[0], sums[1]
    for column in range(len(highs)):
        for lane in range(1, highs.shape[1]):
            highs[column, 0], lost = two_sum(highs[column, 0], highs[column, lane])
            lows[column, 0] += lost + lows[column, lane]
    errors, errors_low = highs[-1, 0], lows[-1, 0]
    for column in range(size):
        high, low = highs[column, 0], lows[column, 0]
        for part in range(2):
            high, low = add_product(high, low, -centre[part, column], errors, errors_low)
        gradient[column] = high + (low + (highs[size + column, 0] if len(highs) > size + 1 else 0.0))
    return errors + errors_low
