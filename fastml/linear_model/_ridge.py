"""Ridge regression."""

from typing import Any, Self

import numpy as np

from fastml._core.mapped import streamed
from fastml._core.parameters import check_choice, check_integer, check_number
from fastml._core.table import Table
from fastml._core.types import Data, Vector
from fastml._primitives.root import Root
from fastml.linear_model._least_squares_base import _LeastSquares, coefficients, solve
from fastml.linear_model._normal_equations import Problem, Solution

SOLVERS = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")


def check_alphas(name: str, alphas: Any, **limits: Any) -> Vector:
    """Return one penalty or several as a vector."""
    listed = [alphas] if isinstance(alphas, float) else np.ravel(np.array(alphas, object)).tolist()
    if not listed:
        raise ValueError(f"{name} is empty; give at least one value.")
    return np.array([check_number(name, alpha, **limits) for alpha in listed])


class Ridge(_LeastSquares):
    """Least squares with a penalty: minimises Σ w (x·coef + intercept - y)² + alpha |coef|².

    Parameters
    ----------
    alpha : float or array of shape (n_targets,)
    fit_intercept : bool
    copy_X : bool
        X is never changed, whatever this says.
    max_iter, tol : optional
        For sparse X of over 1,000 columns, which is solved by conjugate gradients: the most iterations
        (10,000 by default) and the relative gradient to stop at (1e-8). Other data are solved directly.
    solver, random_state
        Hints, which do not change the result: the method follows from the data.
    positive : bool
        Allow no negative coefficient.
    n_jobs : int, optional
        Threads; all cores by default.

    Attributes
    ----------
    coef_ : array of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or array of shape (n_targets,)
    n_iter_ : array of shape (n_targets,)
        1 after a direct solution.
    solver_ : {"cholesky", "qr", "sparse_cg"}

    Examples
    --------
    >>> Ridge(alpha=2.0).fit([[0], [1], [2]], [0, 1, 2]).coef_
    array([0.5])
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float | None = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit to `y` of shape (n_samples,) or (n_samples, n_targets)."""
        problem, y_ndim = self._problem(self._check_table(streamed(X)), y, sample_weight)
        max_iter = None if self.max_iter is None else check_integer("max_iter", self.max_iter)
        return self._finish(problem, solve(problem, max_iter), y_ndim)

    def _problem(self, table: Table, y: Data, sample_weight: Data) -> tuple[Problem, int]:
        check_choice("solver", self.solver, SOLVERS)
        problem, y_ndim = super()._problem(table, y, sample_weight)
        alphas = check_alphas("alpha", self.alpha, at_least=0)
        if len(alphas) not in (1, len(problem.alphas)):
            raise ValueError(f"alpha has {len(alphas)} values, but y has {len(problem.alphas)} targets.")
        return problem._replace(alphas=problem.alphas + alphas, rank_tol=None), y_ndim

    def _state(self, problem: Problem, solution: Solution, y_ndim: int) -> dict[str, Any]:
        method = (
            "sparse_cg"
            if solution.n_iter is not None
            else "qr"
            if isinstance(solution.summary, Root)
            else "cholesky"
        )
        state = coefficients(problem, solution, y_ndim, flat=len(solution.points) == 1)
        return state | {
            "n_iter_": np.ones(len(solution.points), np.intp) if solution.n_iter is None else solution.n_iter,
            "solver_": method,
        }
