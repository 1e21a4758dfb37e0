"""What `LinearRegression`, `Ridge` and `RidgeCV` share: the choice of solver and the fitted state."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from fastml._core.beside import target_columns_beside, weights_beside
from fastml._core.parameters import check_flag, check_number
from fastml._core.sparse import SparseRows
from fastml._core.table import Table
from fastml._core.threads import check_n_jobs
from fastml._core.types import Data
from fastml._primitives.gram import Gram
from fastml._primitives.root import Root, merge_roots
from fastml._primitives.row_gram import is_wide, whole_if_wide
from fastml.linear_model._conjugate_gradient import solve_iteratively
from fastml.linear_model._linear import LinearRegressor
from fastml.linear_model._normal_equations import (
    Problem,
    Solution,
    Summaries,
    as_root,
    beside_kernels,
    solve_root,
)
from fastml.linear_model._single_precision import solve_single, suits_single
from fastml.linear_model._wide import RowSystem

# Beyond this, factorising the Gram matrix of sparse columns takes longer than iterating.
MOST_DIRECT_SPARSE_COLUMNS = 1000
# The share of a float32 column's centred length that a few roundings account for.
SINGLE_ROUNDING = 4 * float(np.finfo(np.float32).eps)


def solve(problem: Problem, max_iter: int | None = None, *, with_singular: bool = False) -> Solution:
    """Solve by the method that suits the data's form and shape."""
    problem = problem._replace(table=whole_if_wide(problem.table))
    X, solution = problem.X, None
    if isinstance(X, SparseRows) and X.shape[1] > MOST_DIRECT_SPARSE_COLUMNS:
        if problem.positive:
            raise ValueError(
                f"positive=True needs dense X, or at most {MOST_DIRECT_SPARSE_COLUMNS} sparse columns."
            )
        return solve_iteratively(problem, max_iter)
    if isinstance(X, np.ndarray) and not problem.positive:
        with beside_kernels(min(X.shape)):
            if is_wide(X):
                solution = RowSystem(problem).solve(problem, with_singular=with_singular)
            elif suits_single(problem):
                solution = solve_single(problem)
    return solution or Summaries(problem).solve(problem)


def read_problem(
    table: Table, y: Data, sample_weight: Data, centred: Any, n_jobs: Any
) -> tuple[Problem, int]:
    """Return the unpenalised problem and the number of dimensions that `y` came with."""
    (columns, y_ndim), weights = (
        target_columns_beside(table.values, y),
        weights_beside(table.values, sample_weight),
    )
    check_n_jobs(n_jobs)
    return Problem(
        table, columns, weights, np.zeros(columns.shape[1]), check_flag("fit_intercept", centred), n_jobs
    ), y_ndim


def coefficients(problem: Problem, solution: Solution, y_ndim: int, *, flat: bool) -> dict[str, Any]:
    """Return `coef_` and `intercept_` in X's dtype. One target's `coef_` is 1-D if `flat`."""
    dtype = problem.X.dtype
    points = solution.points.astype(dtype)
    coef, intercept = points[:, :-1].copy(), points[:, -1].copy()
    if not np.isfinite(points).all():
        raise ValueError(f"The coefficients overflow {dtype}. Rescale X or y.")
    return {
        "coef_": coef[0] if flat else coef,
        "intercept_": 0.0 if not problem.centred else intercept[0] if y_ndim == 1 else intercept,
    }


def load_summary(stored: dict[str, Any]) -> Gram | Root:
    """Return the summary whose `_asdict()` a model holds."""
    return (Root if "factor" in stored else Gram)(**stored)


class _LeastSquares(MultiOutputMixin, LinearRegressor):
    _accepts_chunks = True
    fit_intercept: bool
    copy_X: bool
    positive: bool
    tol: float | None
    #: Sums over the rows seen, or None where the solver made none.
    _summary_: dict[str, Any] | None

    def _problem(self, table: Table, y: Data, sample_weight: Data) -> tuple[Problem, int]:
        check_flag("copy_X", self.copy_X)
        problem, y_ndim = read_problem(table, y, sample_weight, self.fit_intercept, self.n_jobs)
        tol = None if self.tol is None else check_number("tol", self.tol, at_least=0)
        rank_tol = SINGLE_ROUNDING if tol is None and problem.X.dtype == np.float32 else tol
        positive = check_flag("positive", self.positive)
        return problem._replace(tol=tol, rank_tol=rank_tol, positive=positive), y_ndim

    def _state(self, problem: Problem, solution: Solution, y_ndim: int) -> dict[str, Any]:
        raise NotImplementedError

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Add rows to those seen so far. The result is that of one fit on them all, to rounding."""
        fitted = self.__sklearn_is_fitted__()
        table = self._check_input(X) if fitted else self._check_table(X)
        problem, y_ndim = self._problem(table, y, sample_weight)
        if fitted and self._summary_ is None:
            raise ValueError(
                "A fit on wide data keeps no sums to add to. Use partial_fit from the first rows on."
            )
        summary = Summaries(problem).root
        if fitted and self._summary_ is not None:
            earlier = as_root(load_summary(self._summary_), self.n_features_in_)
            if len(earlier.origin) != len(summary.origin):
                n_targets = len(earlier.origin) - self.n_features_in_
                raise ValueError(f"y has {problem.y.shape[1]} targets, but earlier rows had {n_targets}.")
            summary = merge_roots(earlier, summary)
        state = self._state(problem, solve_root(problem, summary, all_rows=not fitted), y_ndim)
        if fitted:
            self._update_fitted(_summary_=summary._asdict(), **state)
        else:
            self._set_fitted(table, _summary_=summary._asdict(), **state)
        return self

    def _finish(self, problem: Problem, solution: Solution, y_ndim: int) -> Self:
        summary = solution.summary and solution.summary._asdict()
        self._set_fitted(problem.table, _summary_=summary, **self._state(problem, solution, y_ndim))
        return self
