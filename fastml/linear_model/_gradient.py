"""One pass over the rows for the squared error and its gradient."""

from functools import partial
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from fastml._core.blocks import reduce_blocks
from fastml._core.compile import helper, kernel
from fastml._core.parameters import check_number
from fastml._core.sparse import SparseRows, row_cost
from fastml._core.table import check_table, read_only
from fastml._core.targets import check_targets, check_weights
from fastml._core.types import Data, Matrix, Vector
from fastml._primitives.access import entry, load, prefetch, store
from fastml._primitives.lanes import fma, total, width, zeros
from fastml._primitives.moments import NO_WEIGHTS
from fastml._primitives.rows import add_scaled, dot, row_of
from fastml._primitives.transposed import runs, transposed_rows

#: After one entry per column, the sums hold these three, each weighted.
ERROR, SQUARED_ERROR, WEIGHT = -3, -2, -1
Totals = tuple[float, float, float]
# Column-major rows are taken in runs that the second-level cache holds between their two uses.
RUN_BYTES, SHORTEST_RUN = 2**18, 256
# Columns whose mean is within this many deviations of zero lose too little to be worth shifting.
FARTHEST_UNSHIFTED = 100.0


class Gradient(NamedTuple):
    """The mean squared error, and its derivatives by the coefficients and by the intercept."""

    loss: float
    coef: Vector
    intercept: float


def squared_error_gradient(
    X: Data,
    y: Data,
    coef: Data,
    intercept: float = 0.0,
    *,
    sample_weight: Data = None,
    n_jobs: int | None = None,
) -> Gradient:
    """Return the mean of (X @ coef + intercept - y)² and its gradient, reading X once.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n_samples, n_features), or 1-D for one feature
    y : array of shape (n_samples,)
    coef : array of shape (n_features,)
    intercept : float
    sample_weight : array of shape (n_samples,), optional
    n_jobs : int, optional
        Threads; all cores by default.

    Examples
    --------
    >>> squared_error_gradient([1, 2, 3], [2, 4, 6], coef=[2], intercept=1)
    Gradient(loss=1.0, coef=array([4.]), intercept=2.0)
    """
    table = check_table(X, one_dimension="column", sparse=True)
    n_rows, n_columns = table.values.shape
    point = np.append(check_targets(coef, n_columns, "coef"), check_number("intercept", intercept))
    y, weights = check_targets(y, n_rows), check_weights(sample_weight, n_rows)
    sums = error_sums(table.values, y, point, weights, None, n_jobs)
    if not np.isfinite(sums[SQUARED_ERROR]):
        table.require_finite(n_jobs)
    means = sums / sums[WEIGHT]
    return Gradient(float(means[SQUARED_ERROR]), 2 * means[:ERROR], float(2 * means[ERROR]))


def error_sums(
    X: Any,
    y: Vector | None,
    point: Vector,
    weights: Vector | None,
    origin: Vector | None,
    n_jobs: int | None,
    shift: bool = False,
) -> Vector:
    """Return the weighted sums of e * (x - origin), e, e² and 1, where e = [x - origin, 1] @ point - y.

    A missing `y` counts as zero, which makes this a product with the Hessian. With `shift` the origin is
    subtracted from each dense row, which is slower but keeps the digits of columns that are far from zero.
    """
    if origin is not None and (not shift or isinstance(X, SparseRows)):
        moved = np.append(point[:-1], point[-1] - np.einsum("i,i", origin, point[:-1]))
        sums = error_sums(X, y, moved, weights, None, n_jobs)
        sums[:ERROR] -= sums[ERROR] * origin
        return sums
    # Each block has sums of its own, so it must be long enough to pay for clearing and merging them.
    cost = row_cost(X)
    shortest = max(1, int(32 * X.shape[1] / cost))
    return reduce_blocks(
        partial(_block_sums, origin, point), iadd, (X, y, weights), cost + 4, n_jobs, shortest
    )


def _block_sums(
    origin: Vector | None,
    point: Vector,
    X: Any,
    y: Vector | None,
    weights: Vector | None,
    start: int,
    stop: int,
) -> Vector:
    n_columns = X.shape[1]
    y, weights = NO_WEIGHTS if y is None else y, NO_WEIGHTS if weights is None else weights
    sums = np.zeros(n_columns + 3)
    if isinstance(X, SparseRows):
        _add_by_rows(X, y, weights, point, sums, start, stop)
    elif X.flags.c_contiguous and origin is None:
        _add_by_fours(X, y, weights, point, sums, start, stop)
    elif X.flags.c_contiguous and origin is not None:
        for first, last in runs(start, stop, n_columns):
            columns, rows = (
                read_only(transposed_rows(X, None, None, origin, first, last)[:-1]),
                slice(first, last),
            )
            errors, no_shift = np.empty(last - first), np.zeros(n_columns)
            _add_by_columns(columns, y[rows], weights[rows], no_shift, errors, point, sums, 0, len(errors))
    else:
        errors = np.empty(max(SHORTEST_RUN, min(2048, RUN_BYTES // (n_columns * X.itemsize))))
        origin = np.zeros(n_columns) if origin is None else origin
        _add_by_columns(X.T, y, weights, origin, errors, point, sums, start, stop)
    return sums


@kernel
def _add_by_rows(
    X: Any, y: Vector, weights: Vector, point: Vector, sums: Vector, start: int, stop: int
) -> None:
    """Add sparse rows start..stop to `sums`. An empty `y` is zeros and empty `weights` are ones."""
    totals = (0.0, 0.0, 0.0)
    for row in range(start, stop):
        x = row_of(X, row)
        error, totals = _weighted_error(dot(x, point), point[-1], y, weights, row, stop, totals)
        # The row is still in cache, so the second use costs no memory traffic.
        add_scaled(sums, error, x)
    sums[ERROR], sums[SQUARED_ERROR], sums[WEIGHT] = totals


@kernel(reassociate=True)
def _add_by_fours(
    X: Matrix, y: Vector, weights: Vector, point: Vector, sums: Vector, start: int, stop: int
) -> None:
    """As `_add_by_rows` for row-major data, taking one row from each quarter of the block at a time.

    The four share each load of `point` and `sums`, and four streams draw more from memory than one.
    """
    quarter, last = (stop - start + 3) // 4, stop - 1
    totals = (0.0, 0.0, 0.0)
    for i in range(start, start + quarter):
        j, k, m = i + quarter, i + 2 * quarter, i + 3 * quarter
        a, b, c, d = X[i], X[min(j, last)], X[min(k, last)], X[min(m, last)]
        ea = eb = ec = ed = 0.0
        for column in range(X.shape[1]):
            coef = point[column]
            ea, eb, ec, ed = (
                ea + a[column] * coef,
                eb + b[column] * coef,
                ec + c[column] * coef,
                ed + d[column] * coef,
            )
        ea, totals = _weighted_error(ea, point[-1], y, weights, i, stop, totals)
        eb, totals = _weighted_error(eb, point[-1], y, weights, j, stop, totals)
        ec, totals = _weighted_error(ec, point[-1], y, weights, k, stop, totals)
        ed, totals = _weighted_error(ed, point[-1], y, weights, m, stop, totals)
        for column in range(X.shape[1]):
            sums[column] += ea * a[column] + eb * b[column] + ec * c[column] + ed * d[column]
    sums[ERROR], sums[SQUARED_ERROR], sums[WEIGHT] = totals


@helper
def _weighted_error(
    product: float, intercept: float, y: Vector, weights: Vector, row: int, stop: int, totals: Totals
) -> tuple[float, Totals]:
    """Return a row's weight times its error, and `totals` with it added. Rows from `stop` on are absent."""
    if row >= stop:
        return 0.0, totals
    weight = entry(weights, row) if len(weights) else 1.0
    error = product + (intercept - (entry(y, row) if len(y) else 0.0))
    return weight * error, (
        totals[0] + weight * error,
        totals[1] + weight * error * error,
        totals[2] + weight,
    )


@kernel
def _add_by_columns(
    columns: Matrix,
    y: Vector,
    weights: Vector,
    origin: Vector,
    errors: Vector,
    point: Vector,
    sums: Vector,
    start: int,
    stop: int,
) -> None:
    """As `_add_by_rows` for column-major data: the errors of a run of rows, then each column's sum."""
    for first in range(start, stop, len(errors)):
        count = min(len(errors), stop - first)
        for row in range(count):
            errors[row] = point[-1] - (entry(y, first + row) if len(y) else 0.0)
        whole = len(columns) - len(columns) % 4
        for column in range(0, whole, 4):  # Four streams at once, as in `_add_by_fours`.
            _add_columns(
                errors[:count], columns, first, origin, point, (column, column + 1, column + 2, column + 3)
            )
        for column in range(whole, len(columns)):
            _add_columns(errors[:count], columns, first, origin, point, (column,))
        _weigh(errors[:count], weights[first : first + count], sums)
        for column in range(len(columns)):
            sums[column] += _shifted_dot(errors[:count], columns[column][first:], origin[column])


@helper
def _add_columns(
    errors: Vector, columns: Matrix, first: int, origin: Vector, point: Vector, chosen: tuple[int, ...]
) -> None:
    like = zeros(np.float64, 2)
    whole = len(errors) - len(errors) % width(like)
    for row in range(0, whole, width(like)):
        sums = load(errors, row, like)
        for i in range(len(chosen)):
            prefetch(columns, (chosen[i] + len(chosen), first + row))
            shifted = load(columns, (chosen[i], first + row), like) - entry(origin, chosen[i])
            sums = fma(shifted, entry(point, chosen[i]), sums)
        store(errors, row, sums)
    for row in range(whole, len(errors)):
        for column in chosen:
            errors[row] += (columns[column, first + row] - origin[column]) * point[column]


@helper(reassociate=True)
def _weigh(errors: Vector, weights: Vector, sums: Vector) -> None:
    summed = squares = total_weight = 0.0
    for row in range(len(errors)):
        weight = weights[row] if len(weights) else 1.0
        squares += weight * errors[row] * errors[row]
        errors[row] *= weight
        summed += errors[row]
        total_weight += weight
    sums[ERROR] += summed
    sums[SQUARED_ERROR] += squares
    sums[WEIGHT] += total_weight


@helper
def _shifted_dot(errors: Vector, values: Vector, shift: float) -> float:
    sums = zeros(np.float64, 4)
    whole = len(errors) - len(errors) % width(sums)
    for row in range(0, whole, width(sums)):
        sums = fma(load(values, row, sums) - shift, load(errors, row, sums), sums)
    result = total(sums)
    for row in range(whole, len(errors)):
        result += (values[row] - shift) * errors[row]
    return result
