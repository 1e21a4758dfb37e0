"""Ridge regression that chooses its own penalty."""

from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin

from fastml._core.memory import require_memory
from fastml._core.parameters import check_choice, check_flag
from fastml._core.sparse import SparseRows
from fastml._core.types import Array, Data, Matrix, Vector
from fastml.linear_model._least_squares_base import coefficients, read_problem, solve
from fastml.linear_model._leave_one_out import LeaveOneOut
from fastml.linear_model._linear import LinearRegressor
from fastml.linear_model._normal_equations import Problem, beside_kernels
from fastml.linear_model._ridge import Ridge, check_alphas


class _Predicted(RegressorMixin, BaseEstimator):
    """Lets a scorer judge predictions that are already made: they are passed to it as X."""

    def predict(self, X: Array) -> Array:
        return X


class RidgeCV(MultiOutputMixin, LinearRegressor):
    """`Ridge` with the best of `alphas`, by default judged on exact leave-one-out errors.

    Parameters
    ----------
    alphas : array of positive numbers
    fit_intercept : bool
    scoring : str or callable, optional
        A scikit-learn scorer. By default minus the mean squared error, or R² with `cv`.
    cv : int, splitter or list of splits, optional
        Use these folds instead of leaving out each row.
    gcv_mode : {"auto", "svd", "eigen"}, optional
        A hint, which does not change the result.
    store_cv_results : bool
        Keep each row's weighted squared error (with `scoring`, its prediction) in `cv_results_`.
    alpha_per_target : bool
        Choose a penalty for each target.
    n_jobs : int, optional
        Threads; all cores by default.

    Attributes
    ----------
    alpha_, best_score_ : float, or array of shape (n_targets,) with `alpha_per_target`
    coef_ : array of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or array of shape (n_targets,)
    cv_results_ : array of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)

    Examples
    --------
    >>> RidgeCV(alphas=[0.01, 1, 100]).fit([[0], [1], [2], [3]], [0.0, 1.1, 1.9, 3.0]).alpha_
    0.01
    """

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None) -> Self:
        """Choose the penalty and fit all the rows with it. `groups` go to the splitter in `cv`."""
        check_choice("gcv_mode", self.gcv_mode, (None, "auto", "svd", "eigen"))
        for name in ("store_cv_results", "alpha_per_target"):
            if check_flag(name, getattr(self, name)) and self.cv is not None:
                raise ValueError(f"cv!=None and {name}=True are incompatible.")
        if groups is not None and self.cv is None:
            raise ValueError("groups needs a splitter in cv, such as GroupKFold.")
        alphas = check_alphas("alphas", self.alphas, **{"above" if self.cv is None else "at_least": 0})
        problem, y_ndim = read_problem(
            self._check_table(X), y, sample_weight, self.fit_intercept, self.n_jobs
        )
        finish: Any = solve
        state = {}
        with beside_kernels(min(problem.X.shape)):
            if self.cv is None:
                left_out = LeaveOneOut(problem)
                finish = left_out.solve
                scores, results = self._leave_one_out(left_out, alphas, y_ndim)
                if self.store_cv_results:
                    state["cv_results_"] = (results[:, 0] if y_ndim == 1 else results).astype(problem.X.dtype)
            else:
                scores = self._cross_validate(problem, alphas, groups)[None]
            best = np.where(np.isnan(scores), -np.inf, scores).argmax(axis=1)
            chosen, best_scores = alphas[best], scores[np.arange(len(best)), best]
            state["alpha_"] = chosen if len(best) > 1 else float(chosen[0])
            state["best_score_"] = best_scores if len(best) > 1 else float(best_scores[0])
            solution = finish(problem._replace(alphas=problem.alphas + chosen))
        state |= coefficients(problem, solution, y_ndim, flat=len(solution.points) == 1)
        self._set_fitted(problem.table, **state)
        return self

    def _leave_one_out(self, left_out: LeaveOneOut, alphas: Vector, y_ndim: int) -> tuple[Matrix, Any]:
        """Return each alpha's score, in one row or one per target, and what `cv_results_` would hold."""
        y, weights = left_out.problem.y, left_out.problem.weights
        results: Any = None
        if self.store_cv_results or self.scoring is not None:
            require_memory(16 * y.size * len(alphas), "Keeping every row's result", "Use fewer alphas.")
            results = np.zeros((*y.shape, len(alphas)))
        totals = left_out.squared_errors(alphas, results)
        if self.scoring is None:
            if self.store_cv_results:
                results *= results if weights is None else results * weights[:, None, None]
            totals = totals if self.alpha_per_target else totals.mean(axis=0, keepdims=True)
            return -totals / len(y), results
        np.subtract(y[:, :, None], results, out=results)

        from sklearn.metrics import get_scorer  # Slow to import, and seldom needed.

        scorer, options = get_scorer(self.scoring), {} if weights is None else {"sample_weight": weights}
        parts: Any = range(y.shape[1]) if self.alpha_per_target or y_ndim == 1 else [slice(None)]
        with config_context(enable_metadata_routing=False):
            scores = [
                [scorer(_Predicted(), results[:, part, i], y[:, part], **options) for i in range(len(alphas))]
                for part in parts
            ]
        return np.array(scores), results

    def _cross_validate(self, problem: Problem, alphas: Vector, groups: Data) -> Vector:
        from sklearn.model_selection import GridSearchCV  # Slow to import, and seldom needed.

        problem.table.require_finite(self.n_jobs)
        X = problem.X.to_scipy() if isinstance(problem.X, SparseRows) else problem.X
        y = problem.y[:, 0] if problem.y.shape[1] == 1 else problem.y
        model = Ridge(fit_intercept=self.fit_intercept, n_jobs=self.n_jobs)
        search = GridSearchCV(
            model, {"alpha": alphas}, scoring=self.scoring, cv=self.cv, refit=False, error_score="raise"
        )
        options = {} if problem.weights is None else {"sample_weight": problem.weights}
        with config_context(enable_metadata_routing=False):
            return search.fit(X, y, groups=groups, **options).cv_results_["mean_test_score"]
