"""Least squares and ridge with more columns than rows: the answer is a combination of the rows."""

import numpy as np
from scipy.linalg import eigvalsh
from scipy.linalg.lapack import dpocon, dpotrf, dpotrs

from fastml._core.types import Matrix, Vector
from fastml._primitives.row_gram import combine_rows, row_gram
from fastml.linear_model._normal_equations import Problem, Solution, by_alpha

# There is no refinement here, so this leaves about nine digits at the worst.
LARGEST_CONDITION = 1e7


def weighted_targets(problem: Problem) -> tuple[Matrix, Vector, Vector]:
    """Return sqrt(weight) * (y - mean), the mean (or zeros), and sqrt(weight)."""
    roots = np.ones(len(problem.y)) if problem.weights is None else np.sqrt(problem.weights)
    mean = np.average(problem.y, axis=0, weights=problem.weights) * problem.centred
    return roots[:, None] * (problem.y - mean), mean, roots


def solve_wide(problem: Problem, *, with_singular: bool) -> Solution | None:
    """Solve from the Gram matrix of the rows. Return None if it cannot be trusted."""
    products, mean = row_gram(problem.X, problem.weights, problem.centred)
    if products is None:
        return None
    (y, y_mean, roots), solution = weighted_targets(problem), Solution(problem)
    typical = products.trace() / np.count_nonzero(roots)
    # Centring, and each row of weight zero, leaves an empty direction. Filling it changes no answer.
    filled = products + np.outer(roots, roots * (problem.centred * typical / (roots @ roots)))
    diagonal = filled.diagonal() + typical * (roots == 0)
    factors = np.empty(y.shape)
    for alpha, targets in by_alpha(problem.alphas):
        np.fill_diagonal(filled, diagonal + alpha)
        upper, failed = dpotrf(filled)
        smallest = 0.0 if failed else dpocon(upper, diagonal.max() + alpha)[0]
        if not smallest > max(1 / LARGEST_CONDITION, (problem.rank_tol or 0) ** 2):
            return None
        factors[:, targets] = dpotrs(upper, y[:, targets])[0]
    coef = combine_rows(roots[:, None] * factors, problem.X, mean)
    solution.points[:, :-1], solution.points[:, -1] = coef, y_mean - coef @ mean
    solution.rank = int(np.count_nonzero(roots)) - problem.centred
    if with_singular:
        values = eigvalsh(products, lower=False, overwrite_a=True, check_finite=False)[::-1]
        solution.singular = np.sqrt(np.where(np.arange(len(values)) < solution.rank, values, 0.0))
    return solution
