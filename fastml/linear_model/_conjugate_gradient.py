"""Least squares and ridge by conjugate gradients, for sparse data whose Gram matrix would be too large."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._core.types import Vector
from fastml._primitives.conjugate import conjugate_gradients, inner
from fastml._primitives.gram import is_constant, out_of_range
from fastml._primitives.moments import column_moments
from fastml.linear_model._gradient import ERROR, error_sums
from fastml.linear_model._normal_equations import Problem, Solution
from fastml.linear_model._standard_rows import Frame, centre_far_columns

DEFAULT_TOL, DEFAULT_MAX_ITER = 1e-8, 10_000
# With no penalty, scaling a column changes which exact fit is shortest. So it is only done to columns
# whose length is this far from the usual one.
WIDEST_UNSCALED = 1e3


def solve_iteratively(problem: Problem, max_iter: int | None) -> Solution:
    """Solve with one fused pass over the rows per iteration. Columns are centred implicitly."""
    moments = column_moments(problem.table, problem.weights, problem.n_jobs)
    mean, variance = moments.mean, moments.variance
    if (extreme := out_of_range(mean, variance)).any():
        raise ValueError(
            f"X, {problem.table.column(int(extreme.argmax()))}, is too large or small to square."
        )
    origin = mean * problem.centred
    squares = moments.weight * (np.where(is_constant(mean, variance), 0, variance) + (mean - origin) ** 2)
    X, left = centre_far_columns(problem.X, Frame.of(moments, problem.centred))
    left = left + problem.centred * ((moments.origin - mean) + moments.offset)  # The mean's own rounding.
    sums = partial(error_sums, X, weights=problem.weights, origin=left, n_jobs=problem.n_jobs)
    solution = Solution(problem)
    solution.n_iter = np.zeros(len(problem.alphas), np.intp)
    for target, alpha in enumerate(problem.alphas):
        y = problem.y[:, target]
        y_mean = np.average(y, weights=problem.weights) * problem.centred
        y = y - y_mean
        y.setflags(write=False)
        coef, solution.n_iter[target] = _conjugate_gradient(
            partial(sums, None),
            -sums(y, np.zeros(len(mean) + 1))[:ERROR],
            squares,
            alpha,
            DEFAULT_TOL if problem.tol is None else problem.tol,
            max_iter or DEFAULT_MAX_ITER,
        )
        solution.points[target] = np.append(coef, y_mean - inner(origin, coef))
    return solution


def _conjugate_gradient(
    sums: Callable[[Vector], Vector],
    residual: Vector,
    squares: Vector,
    alpha: float,
    tol: float,
    max_iter: int,
) -> tuple[Vector, int]:
    """Solve (X'X + alpha) coef = `residual`, given X'X's product and diagonal; count the iterations."""
    varies = squares > 0
    # Progress is measured on scaled columns, so that one in large units cannot hide the others.
    measure = scaling = varies / np.where(varies, squares + alpha, 1)
    if not alpha and varies.any():
        usual = np.median(measure[varies])
        scaling = np.where(
            (measure < usual / WIDEST_UNSCALED**2) | (measure > usual * WIDEST_UNSCALED**2), measure, usual
        )

    def times(direction: Vector) -> Vector:
        return sums(np.append(direction, 0.0))[:ERROR] + alpha * direction

    coef, n_iter, converged = conjugate_gradients(
        times, residual, scaling, measure, max(tol, 1e-15), max_iter
    )
    if not converged:
        message = (
            f"Conjugate gradients did not reach tol={tol:g} in {max_iter:,} iterations. "
            "Raise tol, or use Ridge with a larger alpha or max_iter."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=5)
    return coef, n_iter
