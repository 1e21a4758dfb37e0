"""Least squares on float32 data from float32 products, which take half as long, and one float64 correction.

It is only tried where the products are most of the work, and only accepted if the correction is small.
"""

import numpy as np

from fastml._core.table import read_only
from fastml._core.types import Matrix, Vector
from fastml._primitives.gram import EPSILON, Gram, gram
from fastml._primitives.triangle import Triangle, from_gram
from fastml.linear_model._gradient import ERROR, FARTHEST_UNSHIFTED, SQUARED_ERROR, error_sums
from fastml.linear_model._normal_equations import Problem, Solution

# With fewer columns for each target, or fewer rows * columns², the correction costs more than it saves.
FEWEST_COLUMNS, FEWEST_PRODUCTS = 72, 80_000_000
# A solve's error is about 1e-8 times its condition number, and one correction squares it.
LARGEST_CONDITION, LARGEST_CORRECTION = 3e3, 1e-4
# Standard errors, which only a fit with no penalty has, can be off by a few times the correction.
LARGEST_UNPENALISED_CORRECTION = 3e-5
# Ill-conditioned data would waste the pass, so a sample is tried first: one column for each this many rows
# of the table, if there are so many, and this many rows for each column.
ROWS_PER_SAMPLED_COLUMN, SAMPLE_ROWS = 100, 4
# The whole table's condition is usually far worse than the sample's.
LARGEST_SAMPLE_CONDITION = 100.0
# The products of smaller values lose digits to underflow.
SMALLEST_VALUE = 1e-18


def suits_single(problem: Problem) -> bool:
    """Return whether `solve_single` is worth trying on a dense problem in memory."""
    X, alphas = problem.X, problem.alphas
    return (
        X.dtype == np.float32
        and X.shape[1] >= FEWEST_COLUMNS * len(alphas)
        and X.size * X.shape[1] >= FEWEST_PRODUCTS
        and problem.centred
        and (alphas == alphas[0]).all()
    )


@np.errstate(all="ignore")
def solve_single(problem: Problem) -> Solution | None:
    """Solve a problem that `suits_single`. Return None if float32 products have too few digits for it."""
    X, weights, alpha, (n_rows, size) = problem.X, problem.weights, problem.alphas[0], problem.X.shape
    count = min(size, 1 + n_rows // ROWS_PER_SAMPLED_COLUMN)
    rows, first = slice(None, None, max(1, n_rows // (SAMPLE_ROWS * count))), (size - count) // 2
    sample = read_only(X[rows, first : first + count].copy(order="K"))
    sampled = gram(
        sample, None, None if weights is None else weights[rows].copy(), problem.n_jobs, np.float32
    )
    if _factor(sampled, count, alpha * len(sample) / n_rows, LARGEST_SAMPLE_CONDITION) is None:
        return None
    summary = gram(X, problem.y, weights, problem.n_jobs, np.float32)
    triangle = _factor(summary, size, alpha, LARGEST_CONDITION)
    if triangle is None or (problem.rank_tol or 0) ** 2 * triangle.error > EPSILON:
        return None
    solution, mean = Solution(problem, summary), summary.mean[:size]
    far = bool((summary.weight * mean**2 > (FARTHEST_UNSHIFTED * triangle.scale) ** 2).any())
    largest = LARGEST_CORRECTION if alpha else LARGEST_UNPENALISED_CORRECTION
    for target, coef in enumerate(triangle.solve(summary.scatter[:size, size:]).T):
        y, level = read_only(np.ascontiguousarray(problem.y[:, target])), summary.mean[size + target]
        sums = error_sums(X, y, np.append(coef, level), weights, mean, problem.n_jobs, far)
        gradient, mean_error = sums[:ERROR] + alpha * coef, sums[ERROR] / summary.weight
        step = triangle.solve(gradient[:, None])[:, 0]
        if not abs(step * triangle.scale).max() <= largest * abs(coef * triangle.scale).max():
            return None
        solution.points[target] = np.append(coef - step, level - mean_error - mean @ (coef - step))
        solution.squared_errors[target] = max(
            0, sums[SQUARED_ERROR] - step @ gradient - mean_error * sums[ERROR]
        )
        _match_target(summary.scatter, size + target, coef - step, alpha, solution.squared_errors[target])
    solution.rank = size
    return solution


def _match_target(scatter: Matrix, column: int, coef: Vector, alpha: float, squared_error: float) -> None:
    """Rewrite a target's products so that they give exactly this solution and error.

    A later `partial_fit` then feels their rounding only as far as it moves the coefficients.
    """
    size = len(coef)
    products = np.einsum("ij,j->i", scatter[:size, :size], coef) + alpha * coef
    scatter[:size, column] = scatter[column, :size] = products
    scatter[column, column] = squared_error + coef @ (products + alpha * coef)


def _factor(summary: Gram, size: int, alpha: float, condition: float) -> Triangle | None:
    """Return the Cholesky factor of the first `size` columns if its `condition` is no worse."""
    triangle = from_gram(summary.scatter[:size, :size], summary, alpha) if summary.in_range() else None
    if triangle is None or triangle.scale.min() < SMALLEST_VALUE * summary.n_rows**0.5:
        return None
    return triangle if triangle.rank == size and triangle.error < condition * EPSILON else None
