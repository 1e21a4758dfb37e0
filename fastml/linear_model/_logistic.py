"""Logistic regression."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._core.beside import class_totals, classes_beside, weights_beside
from fastml._core.blas import serial_blas
from fastml._core.chunked import Chunked
from fastml._core.parameters import check_choice, check_flag, check_integer, check_number
from fastml._core.progress import Progress
from fastml._core.row_wise import row_wise
from fastml._core.targets import class_weights
from fastml._core.threads import check_n_jobs
from fastml._core.types import Array, Data, Matrix
from fastml.linear_model._linear import LinearClassifier
from fastml.linear_model._logistic_objective import standardised_objective
from fastml.linear_model._probabilities import softmax
from fastml.linear_model._quasi_newton import minimise

SOLVERS = ("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")


class LogisticRegression(LinearClassifier):
    """Minimise `C * sum(weight * log_loss) + l1_ratio * sum(|coef_|) + (1 - l1_ratio) * sum(coef_²) / 2`.

    More than two classes share one softmax. The solver works on standardised columns, so it reaches
    the optimum on unscaled data; the penalty and the results are in the user's units.

    Parameters
    ----------
    C : float, default=1.0
        The inverse of the penalty's strength; `numpy.inf` for none.
    l1_ratio : float, default=0.0
    dual, solver, random_state
        Hints that change nothing: the method follows the data's shape, and is deterministic.
    tol : float, default=0.0001
        Stop when the objective is estimated to be within a relative `tol**2` of its minimum.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        Must be 1: the intercept is never penalised.
    class_weight : dict or "balanced", optional
    max_iter : int, default=1000
    verbose : int, default=0
        Show a progress bar.
    warm_start : bool, default=False
        Start from the fitted weights.
    n_jobs : int, optional
        Threads; all cores by default.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    classes_ : ndarray
    n_iter_ : ndarray of shape (1,)
        Steps over all the rows.

    Examples
    --------
    >>> from fastml.linear_model import LogisticRegression
    >>> model = LogisticRegression().fit([[2000], [2005], [2015], [2020]], ["old", "old", "new", "new"])
    >>> model.predict_proba([[2010]]).round(3)
    array([[0.5, 0.5]])
    """

    _accepts_chunks = True

    def __init__(
        self,
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 1000,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Find the optimum of the objective."""
        C = check_number("C", self.C, above=0, infinite=True)
        l1_ratio = check_number("l1_ratio", self.l1_ratio, at_least=0, at_most=1)
        tol = check_number("tol", self.tol, at_least=0)
        max_iter = check_integer("max_iter", self.max_iter, at_least=0)
        fit_intercept = check_flag("fit_intercept", self.fit_intercept)
        check_flag("dual", self.dual)
        check_choice("solver", self.solver, SOLVERS)
        check_n_jobs(self.n_jobs)
        if self.intercept_scaling != 1:
            raise ValueError(
                "intercept_scaling must be 1: the intercept is never penalised, so it needs none."
            )
        table = self._check_table(X)
        X = table.values
        classes, codes = classes_beside(X, y)
        weights = weights_beside(X, sample_weight)
        if self.class_weight is not None:
            weights = self._row_weights(X, classes, codes, weights)
        objective, frame = standardised_objective(
            table, codes, weights, C, l1_ratio, fit_intercept, self.n_jobs
        )

        start = np.zeros((1 if len(classes) == 2 else len(classes), X.shape[1] + 1))
        warm = check_flag("warm_start", self.warm_start) and self.__sklearn_is_fitted__()
        if warm:
            if np.shape(self.coef_) != start[:, :-1].shape:
                raise ValueError(f"warm_start needs data that suit coef_, of shape {np.shape(self.coef_)}.")
            start[:, :-1], start[:, -1] = frame.from_user(self.coef_, self.intercept_ * fit_intercept)
            if len(start) > 1 and not objective.lasso:
                start -= start.mean(axis=0)
        with Progress(self.verbose, "Logistic regression", None, "step") as bar, serial_blas():
            point, n_iter, converged = minimise(
                objective, start, tol, max_iter, not warm and isinstance(X, np.ndarray), bar
            )
        if not converged:
            message = f"LogisticRegression did not converge in {n_iter} steps. Raise max_iter, or lower C."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        coef, intercept = frame.to_user(point[:, :-1], point[:, -1] * fit_intercept, X.dtype)
        intercept = intercept - intercept.mean() if len(point) > 1 else intercept
        self._set_fitted(
            table, coef_=coef, intercept_=intercept, classes_=classes, n_iter_=np.array([n_iter], np.int32)
        )
        return self

    def _row_weights(self, X: Any, classes: Array, codes: Any, weights: Any) -> Any:
        totals = class_totals(X, codes, weights, len(classes))
        per_class = class_weights(self.class_weight, classes, np.arange(len(classes)), totals)
        # Chunks become Dask arrays again, whose product lines up chunks of different lengths.
        factors = (
            codes.map_rows(per_class.take, (), float) if isinstance(codes, Chunked) else per_class[codes]
        )
        if weights is not None:
            factors = factors * (
                weights.map_rows(np.asarray, (), float) if isinstance(weights, Chunked) else weights
            )
        return weights_beside(X, factors)

    @row_wise
    def predict_proba(self, X: Data) -> Matrix:
        """Return each row's probability of each class, in the order of `classes_`."""
        return softmax(self._scores(X), False, self.n_jobs)

    @row_wise
    def predict_log_proba(self, X: Data) -> Matrix:
        """Return the logarithms of the probabilities, which stay finite where those round to zero."""
        return softmax(self._scores(X), True, self.n_jobs)
