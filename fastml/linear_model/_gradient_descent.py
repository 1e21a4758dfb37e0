"""Batch gradient descent as an estimator and as a function."""

from typing import Any, Self

from fastml._core.mapped import streamed
from fastml._core.table import check_table
from fastml._core.types import Data
from fastml.linear_model._descent import Descent, descend
from fastml.linear_model._linear import LinearRegressor


class GradientDescentRegressor(LinearRegressor):
    """Linear regression by plain batch gradient descent.

    Minimises (Σ w (x·coef + intercept - y)² + alpha |coef|²) / Σ w, whose optimum is that of `Ridge(alpha)`.

    Parameters
    ----------
    learning_rate : float or "auto"
        "auto" is one over the largest curvature, which cannot diverge. A rate that does diverge raises
        `DivergenceError`, which suggests another and carries the loss curve so far.
    max_iter : int
        The most steps to take.
    tol : float or None
        Stop when the gradient's norm is this share of its first value (the intercept's part of that value
        aside), or when steps are lost in rounding. None takes exactly `max_iter` steps.
    standardize : bool
        Step as if each column had mean 0 and deviation 1. X is not copied; results are in its units.
    cost : {"mse", "half_mse"}
        "half_mse" halves the loss and its gradient.
    alpha : float
        The ridge penalty, on the coefficients in the units of X.
    fit_intercept : bool
    keep_path : bool
        Keep the parameters after every step, in `path_`.
    method : {"auto", "rows", "gram"}
        Read the rows at every step, or once to make the Gram matrix. The iterates are the same.
    n_jobs : int, optional
        Threads; all cores by default.
    verbose : bool
        Show progress.

    Attributes
    ----------
    coef_ : array of shape (n_features,)
    intercept_ : float
    loss_curve_ : array of shape (n_iter_,)
        The loss before each step.
    path_ : array of shape (n_iter_ + 1, 1 + n_features), or None
        [intercept, *coef] at the start and after each step.
    learning_rate_ : float
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> model = GradientDescentRegressor().fit([[50], [100], [150]], [170, 320, 470])
    >>> round(model.intercept_, 4), model.coef_.round(4)
    (20.0, array([3.]))
    """

    _accepts_chunks = True

    def __init__(
        self,
        learning_rate: float | str = "auto",
        *,
        max_iter: int = 100_000,
        tol: float | None = 1e-8,
        standardize: bool = True,
        cost: str = "mse",
        alpha: float = 0.0,
        fit_intercept: bool = True,
        keep_path: bool = False,
        method: str = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.standardize = standardize
        self.cost = cost
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.keep_path = keep_path
        self.method = method
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        coef_init: Data = None,
        intercept_init: float | None = None,
    ) -> Self:
        """Descend from `coef_init` and `intercept_init`, which are in the units of X and zero by default."""
        table = self._check_table(X if self.method == "rows" else streamed(X))
        result = descend(table, y, sample_weight, coef_init, intercept_init, self)
        self._set_fitted(table, **{f"{name}_": value for name, value in result._asdict().items()})
        return self


def gradient_descent(
    X: Data,
    y: Data,
    learning_rate: float | str = "auto",
    *,
    sample_weight: Data = None,
    coef_init: Data = None,
    intercept_init: float | None = None,
    **parameters: Any,
) -> Descent:
    """Fit y = X @ coef + intercept by batch gradient descent on the mean squared error.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n_samples, n_features), or 1-D for one feature
    y : array of shape (n_samples,)
    learning_rate : float or "auto"
    sample_weight : array of shape (n_samples,), optional
    coef_init, intercept_init : optional
        The starting point; zero by default.
    **parameters
        `max_iter`, `tol`, `standardize`, `cost`, `alpha`, `fit_intercept`, `keep_path`, `method`, `n_jobs`
        and `verbose`, as in `GradientDescentRegressor`.

    Returns
    -------
    Descent
        A named tuple of `coef`, `intercept`, `loss_curve`, `learning_rate`, `n_iter`, `converged` and `path`.

    Examples
    --------
    >>> line = gradient_descent([1, 2, 3, 4], [3, 5, 7, 9], learning_rate=0.1)
    >>> line.coef.round(4), round(line.intercept, 4), line.converged
    (array([2.]), 1.0, True)
    """
    options = GradientDescentRegressor(learning_rate, **parameters)
    table = check_table(X, one_dimension="column", sparse=True)
    return descend(table, y, sample_weight, coef_init, intercept_init, options)
