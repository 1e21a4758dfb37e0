"""Ordinary least squares."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from fastml._core.mapped import streamed
from fastml._core.types import Data, Vector
from fastml._primitives.root import graded_svd
from fastml._primitives.triangle import Triangle, triangle_of
from fastml.linear_model._inference import Inference, infer
from fastml.linear_model._least_squares_base import _LeastSquares, coefficients, load_summary, solve
from fastml.linear_model._normal_equations import Problem, Solution


class LinearRegression(_LeastSquares):
    """Least squares: minimises Σ w (x·coef + intercept - y)², in any units and about any origin.

    Where columns are dependent, `coef_` is the shortest of the solutions.

    Parameters
    ----------
    fit_intercept : bool
    copy_X : bool
        X is never changed, whatever this says.
    tol : float, optional
        Treat a column as dependent when the others leave less than this share of its centred length.
        By default only rounding error is discounted: 5e-7 for float32. For sparse X of over 1,000 columns
        it is instead the relative gradient at which iteration stops, 1e-8 by default.
    n_jobs : int, optional
        Threads; all cores by default.
    positive : bool
        Allow no negative coefficient.

    Attributes
    ----------
    coef_ : array of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or array of shape (n_targets,)
    rank_ : int
        The rank of centred X; None if it was solved by iteration.
    singular_ : array of shape (min(n_samples, n_features),)
        Its singular values, worked out on first use.

    Examples
    --------
    >>> seconds = [[1.7e9], [1.7e9 + 1], [1.7e9 + 2]]
    >>> LinearRegression().fit(seconds, [1.0, 1.5, 2.0]).coef_
    array([0.5])
    """

    _details_: dict[str, Any]
    rank_: int | None

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float | None = None,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit to `y` of shape (n_samples,) or (n_samples, n_targets)."""
        problem, y_ndim = self._problem(self._check_table(streamed(X)), y, sample_weight)
        return self._finish(problem, solve(problem, with_singular=True), y_ndim)

    def _state(self, problem: Problem, solution: Solution, y_ndim: int) -> dict[str, Any]:
        details = {
            "centred": problem.centred,
            "tol": problem.rank_tol,
            "positive": problem.positive,
            "squared_errors": solution.squared_errors,
            "singular": solution.singular,
        }
        return coefficients(problem, solution, y_ndim, flat=y_ndim == 1) | {
            "rank_": solution.rank,
            "_details_": details,
        }

    def _triangle(self, stored: dict[str, Any]) -> Triangle:
        return triangle_of(
            load_summary(stored), self._details_["centred"], self.n_features_in_, self._details_["tol"]
        )

    @cached_property
    def singular_(self) -> Vector | None:
        self._require_fitted()
        if self._summary_ is None:
            return self._details_["singular"]
        triangle = self._triangle(self._summary_)
        values = np.zeros(min(self._summary_["n_rows"], self.n_features_in_), self.coef_.dtype)
        if triangle.rank:
            values[: triangle.rank] = graded_svd(triangle.factor())[1]
        return values

    def inference(self, confidence: float = 0.95, *, weights: str = "frequency") -> Inference:
        """Return standard errors, t-values, p-values and confidence intervals, from stored sums.

        Parameters
        ----------
        confidence : float
            The intervals' coverage.
        weights : {"frequency", "precision"}
            Whether sample weights counted repeated rows, or were inverse variances.
        """
        self._require_fitted()
        if self._details_["positive"]:
            raise ValueError("These statistics do not hold for a fit with positive=True.")
        if self._summary_ is None:
            raise ValueError(
                "Inference needs more rows than columns, and at most 1,000 columns if they are sparse."
            )
        terms = list(getattr(self, "feature_names_in_", (f"x{i}" for i in range(self.n_features_in_))))
        estimate = np.array(self.coef_, np.float64)
        if self._details_["centred"]:
            terms, estimate = ["intercept", *terms], np.insert(estimate, 0, self.intercept_, axis=-1)
        summary, triangle = load_summary(self._summary_), self._triangle(self._summary_)
        return infer(
            terms, estimate, self._details_["squared_errors"], summary, triangle, confidence, weights
        )
