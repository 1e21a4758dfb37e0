"""Least squares and ridge with more columns than rows: the answer is a combination of the rows."""

import numpy as np
from scipy.linalg import eigvalsh
from scipy.linalg.blas import dsyr
from scipy.linalg.lapack import dpocon, dpotrf, dpotrs
from scipy.sparse import csr_array

from fastml._core.memory import require_memory
from fastml._core.sparse import SparseRows
from fastml._core.types import Matrix
from fastml._primitives.row_gram import combine_rows, row_gram
from fastml.linear_model._normal_equations import Problem, Solution, by_alpha

# There is no refinement here, so this leaves about nine digits at the worst.
LARGEST_CONDITION = 1e7


class RowSystem:
    """The equations (Z Z' + alpha) factors = y, where Z = sqrt(weight) * (X - mean), and y is likewise.

    `products` is the upper triangle of Z Z', or None if it is out of range. `lost` is the size of the
    sums that it was left from, which for sparse rows are not centred.
    """

    @np.errstate(all="ignore")
    def __init__(self, problem: Problem) -> None:
        X, weights = problem.X, problem.weights
        self.roots = np.ones(X.shape[0]) if weights is None else np.sqrt(weights)
        self.y_mean = np.average(problem.y, axis=0, weights=weights) * problem.centred
        self.y = self.roots[:, None] * (problem.y - self.y_mean)
        #: The direction that centring empties, or zeros.
        self.constant = problem.centred * self.roots / np.linalg.norm(self.roots)
        self.products: Matrix | None
        if isinstance(X, SparseRows):
            products = self.sparse_products(X.to_scipy())
            self.lost = products.trace()
            products -= np.outer(self.constant, self.constant @ products)
            products -= np.outer(products @ self.constant, self.constant)
            self.products = products if np.isfinite(self.lost) else None
        else:
            (self.products, self.mean), self.lost = row_gram(X, weights, problem.centred, problem.n_jobs), 0.0
        #: The eigenvalue given to empty directions, which changes no answer.
        self.filling = 0.0 if self.products is None else self.products.trace() / np.count_nonzero(self.roots)

    def sparse_products(self, matrix: csr_array) -> Matrix:
        """Return the weighted products of uncentred sparse rows."""
        n_rows = len(self.roots)
        require_memory(8 * 8 * n_rows**2, f"Leaving out each of {n_rows:,} rows", "Pass cv=5.")
        matrix = matrix.astype(np.float64)
        return (matrix @ matrix.T).toarray() * self.roots * self.roots[:, None]

    def filled(self, alpha: float) -> Matrix:
        """Return the upper triangle of Z Z' + alpha, filled along `constant` and rows of weight zero."""
        matrix = dsyr(self.filling, self.constant, a=self.products)  # A column-major copy, for LAPACK.
        np.fill_diagonal(matrix, matrix.diagonal() + self.filling * (self.roots == 0) + alpha)
        return matrix

    def factor(self, alpha: float, tol: float = 0.0) -> Matrix | None:
        """Return the Cholesky factor of `filled(alpha)`, or None if it cannot be trusted."""
        if self.products is None:
            return None
        matrix = self.filled(alpha)
        least = max(matrix.diagonal().max(), self.lost / len(matrix)) * max(1 / LARGEST_CONDITION, tol**2)
        upper, failed = dpotrf(matrix, overwrite_a=True)
        return upper if not failed and (alpha > least or dpocon(upper, 1.0)[0] > least) else None

    def solve(self, problem: Problem, *, with_singular: bool = False) -> Solution | None:
        """Solve a problem on the same dense rows, with any penalties. Return None if it cannot be trusted."""
        solution, factors = Solution(problem), np.empty(self.y.shape)
        for alpha, targets in by_alpha(problem.alphas):
            upper = self.factor(alpha, problem.rank_tol or 0.0)
            if upper is None:
                return None
            factors[:, targets] = dpotrs(upper, self.y[:, targets])[0]
        coef = combine_rows(self.roots[:, None] * factors, problem.X, self.mean, problem.n_jobs)
        solution.points[:, :-1], solution.points[:, -1] = coef, self.y_mean - coef @ self.mean
        solution.rank = int(np.count_nonzero(self.roots)) - problem.centred
        if with_singular:
            values = eigvalsh(self.products, lower=False, check_finite=False)[::-1]
            solution.singular = np.sqrt(np.where(np.arange(len(values)) < solution.rank, values, 0.0))
        return solution
