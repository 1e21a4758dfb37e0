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
from fastml._core.types import Array, Data, Matrix, Vector
from fastml.linear_model._linear import LinearClassifier
from fastml.linear_model._logistic_fit import LogisticSolver, Weights
from fastml.linear_model._probabilities import softmax

SOLVERS = ("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")
# Minus this is the score of a class that has no weight. Any dtype holds it exactly.
NEVER = 2.0**100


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
        present = np.ones(len(classes), bool)
        if weights is not None:
            present = class_totals(X, codes, weights, len(classes)) > 0
        if not present.all():
            codes = _renumbered(codes, present)
        n_outputs = int(present.sum()) if present.sum() > 2 else 1
        warm = check_flag("warm_start", self.warm_start) and self.__sklearn_is_fitted__()
        start = self._warm_weights(present, X.shape[1]) if warm else None
        alone = present.sum() == 1  # Nothing is left to fit, though X is still checked.
        with Progress(self.verbose, "Logistic regression", None, "step") as bar, serial_blas():
            settings = (C, l1_ratio, fit_intercept, tol, 0 if alone else max_iter, self.n_jobs, bar)
            solver = LogisticSolver(codes, weights, n_outputs, *settings)
            coef, intercept = solver.solve(table, start)
        if not (solver.converged or alone):
            message = (
                f"LogisticRegression did not converge in {solver.n_iter} steps. Raise max_iter, or lower C."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        intercept = intercept - intercept.mean() if n_outputs > 1 else intercept
        if not present.all():
            coef, intercept = _with_absent_classes(coef, intercept, present)
        n_iter = np.array([solver.n_iter], np.int32)
        self._set_fitted(table, coef_=coef, intercept_=intercept, classes_=classes, n_iter_=n_iter)
        return self

    def _warm_weights(self, present: Array, n_columns: int) -> Weights | None:
        """Return the fitted coefficients and intercepts, as those of a model of the `present` classes."""
        if np.shape(self.coef_) != (len(present) if len(present) > 2 else 1, n_columns):
            raise ValueError(f"warm_start needs data that suit coef_, of shape {np.shape(self.coef_)}.")
        both = np.c_[self.coef_, np.broadcast_to(self.intercept_, len(self.coef_))]
        if present.sum() < 2 or (np.abs(both[:, -1]) >= NEVER).any():
            return None
        if len(both) > 1:
            both = both[present] if present.sum() > 2 else np.diff(both[present], axis=0)
        return both[:, :-1], both[:, -1]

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


def _renumbered(codes: Any, present: Array) -> Any:
    """Return each row's position among the `present` classes. Other rows have no weight, and take any."""
    positions = (np.cumsum(present) - 1).clip(0)
    return codes.then(positions.take, (), np.intp) if isinstance(codes, Chunked) else positions[codes]


def _with_absent_classes(coef: Matrix, intercept: Vector, present: Array) -> Weights:
    """Return a model of all the classes, in which those that are not `present` have probability zero."""
    whole = np.zeros((len(present), coef.shape[1] + 1), coef.dtype)
    whole[~present, -1] = -NEVER
    whole[present] = np.c_[coef, intercept] * ([[-0.5], [0.5]] if present.sum() == 2 else 1)
    whole = whole if len(present) > 2 else np.diff(whole, axis=0)
    return whole[:, :-1].copy(), whole[:, -1].copy()
