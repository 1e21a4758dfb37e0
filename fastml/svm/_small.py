"""Newton's method in one compiled call, for tables so small that Python would take longer than the sums."""

import numpy as np

from fastml._core.compile import helper, kernel
from fastml._core.types import Matrix, Vector
from fastml.svm._springs import CURVATURE, PULL, advance, pull

#: The most rows times columns squared, and the most steps in a call, so that Ctrl-C is seen.
SMALL_WORK, CALL_STEPS = 2_000_000, 100
# A pivot with less than this share of its diagonal entry has too few digits.
LEAST_PIVOT = 1e-11


@helper(reassociate=True, inline=False)
def _dot(a: Vector, b: Vector, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@helper
def _solve(
    columns: Matrix, springs: Matrix, point: Vector, factor: Matrix, step: Vector, spare: Vector
) -> bool:
    """Write the Newton step, making the Hessian and its Cholesky factor together; say if it could be made."""
    size, n_rows = columns.shape
    for i in range(size):
        for row in range(n_rows):
            spare[row] = springs[CURVATURE, row] * columns[i, row]
        penalty = 1.0 if i else 0.0
        for j in range(i):
            factor[i, j] = (_dot(spare, columns[j], n_rows) - _dot(factor[i], factor[j], j)) / factor[j, j]
        diagonal = _dot(spare, columns[i], n_rows) + (1.0 if i or not columns[0, 0] else 0.0)
        pivot = diagonal - _dot(factor[i], factor[i], i)
        if not pivot > LEAST_PIVOT * diagonal:
            return False
        factor[i, i] = np.sqrt(pivot)
        descent = _dot(springs[PULL], columns[i], n_rows) - penalty * point[i]
        step[i] = (descent - _dot(factor[i], step, i)) / factor[i, i]
    for i in range(size - 1, -1, -1):
        step[i] /= factor[i, i]
        for j in range(i):
            step[j] -= step[i] * factor[i, j]
    return True


@kernel
def minimise_small(
    columns: Matrix, springs: Matrix, point: Vector, tol: float, most: int, work: Matrix, change: Vector
) -> tuple[int, bool]:
    """Take up to `most` steps, or stop at one that needs more care; return their count, and if converged.

    `columns[0]` is the intercept's: ones, or zeros for none. `work` has a row more than `point` is long.
    """
    size, step = len(point), work[len(point)]
    for done in range(most):
        objective = pull(springs) + _dot(point[1:], point[1:], size - 1) / 2
        if not _solve(columns, springs, point, work, step, change):
            return done, False
        for row in range(len(change)):
            change[row] = 0.0
        for i in range(size):
            for row in range(len(change)):
                change[row] += step[i] * columns[i, row]
        along, bend = _dot(point[1:], step[1:], size - 1), _dot(step[1:], step[1:], size - 1)
        length, gain = advance(springs, change, along, bend, np.inf)
        for i in range(size):
            point[i] += length * step[i]
        if gain <= tol * objective:
            return done + 1, True
    return most, False
