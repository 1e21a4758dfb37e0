"""Least squares in a polynomial basis, with the penalty and the shortest solution in the user's units."""

from decimal import Context, Decimal, localcontext

import numpy as np

from fastml._core.table import Table
from fastml._core.types import Array, Matrix
from fastml._primitives.gram import EPSILON
from fastml._primitives.root import lengths
from fastml._primitives.triangle import from_root, triangle_of
from fastml.linear_model._normal_equations import Problem, Solution, Summaries, solve_full_rank
from fastml.linear_model._polynomial_basis import DIGITS, Basis, to_decimals

# A penalised solve in floats that may be further off than this is done in decimals.
LARGEST_ERROR = 1e-11


def expand_problem(problem: Problem, basis: Basis) -> Problem:
    """Return the problem with the basis's terms as its columns."""
    X = problem.X
    if problem.weights is not None:  # The powers of an absent row must not overflow.
        X = np.where(problem.weights[:, None] > 0, X, basis.centre)
    expanded = problem._replace(table=Table(basis.expand(X, problem.n_jobs), None, "X"))
    return expanded._replace(low_parts=basis.low_parts(X, expanded.X)) if expanded.is_polished else expanded


def fit_polynomial(summaries: Summaries, basis: Basis, alpha: float) -> Solution:
    """Fit the terms of `basis`, which are the first columns of an expanded problem."""
    size, problem = len(basis.terms) - 1, summaries.problem
    if size < problem.X.shape[1]:
        problem = problem._replace(table=Table(problem.X[:, :size], None, "X"), low_parts=None)
    solution = summaries.solve(problem)
    if alpha or solution.rank != size:
        assert solution.summary is not None
        triangle, coef = triangle_of(solution.summary, True, size, None), solution.points[:, :-1].T
        to_raw = basis.conversion()[1:, 1:]
        if alpha:
            moved, low_parts = _penalised(triangle.factor(), coef, to_raw, alpha)
        else:
            free, rounded = triangle.null_space(), _to_floats(to_raw)
            moved, low_parts = coef + free @ solve_full_rank(rounded @ free, -rounded @ coef), 0 * coef
        solution.points[:, -1] -= solution.summary.mean[:size] @ (moved - coef)
        solution.points[:, :-1], solution.low_parts[:, :-1] = moved.T, low_parts.T
    return solution


def _to_floats(decimals: Array) -> Matrix:
    floats = decimals.astype(np.float64)
    if not np.isfinite(floats).all():
        raise ValueError(
            "The polynomial's coefficients overflow in the units of X. Rescale X or lower the degree."
        )
    return floats


def _penalised(factor: Matrix, coef: Matrix, to_raw: Array, alpha: float) -> tuple[Matrix, Matrix]:
    """Return the c that minimises |factor (c - coef)|² + alpha |to_raw c|², and its low parts."""
    size = len(coef)
    stacked = np.vstack((factor, np.sqrt(alpha) * _to_floats(to_raw)))
    targets = np.pad(factor @ coef, ((0, size), (0, 0)))
    triangle, rotated = from_root(stacked, targets, lengths(stacked), EPSILON, None)
    if triangle.rank == size and triangle.error < LARGEST_ERROR:
        return triangle.back_substitute(rotated), 0 * coef
    # Far from the origin the penalty's rows are nearly parallel and span many orders of magnitude.
    exponents = [0, Decimal(alpha).adjusted() // 2, *(entry.adjusted() for entry in to_raw.flat if entry)]
    with localcontext(Context(DIGITS + 4 * (max(exponents) - min(exponents)))):
        exact = to_decimals(factor)
        products = exact.T @ exact
        system = np.hstack((products + Decimal(alpha) * (to_raw.T @ to_raw), products @ to_decimals(coef)))
        for pivot in range(size):  # Gauss-Jordan elimination; a positive definite matrix needs no swaps.
            row = system[pivot, pivot:] / system[pivot, pivot]
            system[:, pivot:] -= system[:, pivot, None] * row
            system[pivot, pivot:] = row
        high = _to_floats(system[:, size:])
        return high, _to_floats(system[:, size:] - to_decimals(high))
