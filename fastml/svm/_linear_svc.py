"""The linear support vector classifier."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._core.blas import serial_blas
from fastml._core.parameters import check_choice, check_flag, check_integer, check_number
from fastml._core.progress import Progress
from fastml._core.types import Data
from fastml.linear_model._linear import LinearClassifier
from fastml.svm._classes import weigh_classes
from fastml.svm._dual import Machine, Report, solve_each
from fastml.svm._primal import LinearProblem, PrimalSolver
from fastml.svm._springs import PRICE, REST, SIGN


class LinearSVC(LinearClassifier):
    """A linear support vector classifier, for dense or sparse data.

    It minimises `|w|² / 2 + C * sum(weight * max(0, 1 - y * (w·x + b))²)`; with more than two classes, for
    each against the rest. The intercept b is not penalised, so the origin of X does not matter.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        "l1" puts `sum(|w|)` in place of `|w|² / 2`. It needs the squared hinge.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        "hinge" leaves out the square.
    tol : float, default=1e-4
        Stop when the objective is estimated to be within `tol / 100` of its least value, relatively.
    C : float, default=1.0
        The price of a margin violation.
    multi_class : {"ovr"}, default="ovr"
        "crammer_singer" is refused.
    fit_intercept : bool, default=True
        Fit b.
    class_weight : dict or "balanced", optional
        Multiplies C for each class. Against the rest, it applies to the one class only.
    max_iter : int, default=1000
        The most Newton steps, or rounds of dual ascent, for one class.
    dual, intercept_scaling, random_state
        Hints for other solvers, which do not change the optimum.
    verbose : int, default=0
        Show progress.
    n_jobs : int, optional
        Threads; None uses all cores.

    Attributes
    ----------
    coef_ : array of shape (1, n_features) for two classes, else (n_classes, n_features)
        The weights w.
    intercept_ : array of shape (1,) or (n_classes,)
        The constants b.
    n_iter_ : int
        The most steps that a class took.

    Examples
    --------
    >>> from fastml.svm import LinearSVC
    >>> years = [[year] for year in range(2000, 2020)]
    >>> LinearSVC().fit(years, [0] * 10 + [1] * 10).predict([[2009], [2010]]).tolist()
    [0, 1]
    """

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the weights. A row's weight multiplies its C."""
        lasso = check_choice("penalty", self.penalty, ("l2", "l1")) == "l1"
        hinge = check_choice("loss", self.loss, ("squared_hinge", "hinge")) == "hinge"
        if lasso and hinge:
            raise ValueError("The combination of penalty='l1' and loss='hinge' is not supported.")
        check_choice("multi_class", self.multi_class, ("ovr",))
        check_choice("dual", self.dual, ("auto", True, False))
        check_number("intercept_scaling", self.intercept_scaling, above=0)
        C, tol = check_number("C", self.C, above=0), check_number("tol", self.tol, above=0)
        max_iter = check_integer("max_iter", self.max_iter, at_least=0)
        centred = check_flag("fit_intercept", self.fit_intercept)
        table = self._check_table(X)
        classes, codes, weights, by_class = weigh_classes(
            y, sample_weight, self.class_weight, table.values.shape[0]
        )

        def solve(index: int, report: Report) -> Machine:
            springs = np.zeros((REST + hinge, len(codes)))
            springs[SIGN], springs[PRICE] = -1, weights
            own = codes == (index if len(classes) > 2 else 1)
            np.copyto(springs[SIGN], 1, where=own)
            if len(classes) > 2 and self.class_weight is not None:
                np.divide(weights, by_class[codes], out=springs[PRICE], where=~own)
            springs[PRICE] *= C
            return PrimalSolver(problem, springs, tol / 100, max_iter, report).solve()

        problem = LinearProblem(table, weights, C, len(classes), lasso, centred, self.n_jobs)
        blas_order = 0 if problem.resident else table.values.shape[1]
        with Progress(self.verbose, "LinearSVC", None, "step") as progress, serial_blas(blas_order):
            fits = solve_each(solve, len(classes) if len(classes) > 2 else 1, problem.class_jobs, progress)
        coef, intercept, n_steps, converged = zip(*fits, strict=True)
        if not all(converged):
            message = f"LinearSVC did not reach tol={tol:g} in max_iter={max_iter} steps. Raise either."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self._set_fitted(
            table,
            classes_=classes,
            coef_=np.array(coef),
            intercept_=np.array(intercept),
            n_iter_=max(n_steps),
        )
        return self
