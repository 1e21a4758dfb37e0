"""Kernel support vector regression."""

from typing import Any, Self

import numpy as np

from fastml._core.parameters import check_number
from fastml._core.row_wise import row_wise
from fastml._core.targets import check_targets, check_weights
from fastml._core.types import Data, Vector
from fastml.metrics._scored import Regressor
from fastml.svm._base import KernelMachine
from fastml.svm._dual import first_state
from fastml.svm._one_against_one import Pairs


class SVR(Regressor, KernelMachine):
    """Support vector regression with a kernel.

    It minimises `|w|² / 2 + C * sum(weight * max(0, |y - w·φ(x) - b| - epsilon))`.

    Parameters
    ----------
    C : float, default=1.0
        The price of an error beyond `epsilon`.
    epsilon : float, default=0.1
        Errors up to this size cost nothing.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        exp(-gamma |a - b|²), a·b, (gamma a·b + coef0)**degree, or tanh(gamma a·b + coef0). With
        "precomputed", X holds kernel values against the training rows. A callable maps two tables to them.
    degree, coef0 : int and float, default=3 and 0.0
        As in the formulas above.
    gamma : float, "scale" or "auto", default="scale"
        "scale" is 1 / (n_features * X.var()), over rows whose weight is not zero; "auto" is 1 / n_features.
    tol : float, default=1e-3
        The largest violation of the optimality conditions that may remain.
    shrinking : bool, default=True
        Set aside rows that are firmly at a bound, and check them afterwards.
    cache_size : float, default=200
        The most memory for kept kernel rows, in MB.
    max_iter : int, default=-1
        The most steps for one machine; -1 is no limit.
    verbose : bool, default=False
        Show progress.
    n_jobs : int, optional
        Threads; None uses all cores. The result does not depend on it.

    Attributes
    ----------
    support_, support_vectors_ : arrays
        The support vectors' row numbers and values.
    dual_coef_ : array of shape (1, n_support_vectors)
        Their coefficients.
    intercept_ : array of shape (1,)
        The constant b.

    Examples
    --------
    >>> from fastml.svm import SVR
    >>> model = SVR(kernel="linear", C=100, epsilon=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[10]]).round(2).tolist()
    [21.0]
    """

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the machine. A row's weight multiplies its C."""
        C = check_number("C", self.C, above=0, infinite=True)
        epsilon = check_number("epsilon", self.epsilon, at_least=0)
        table = self._check_table(X)
        n_rows = len(table.values)
        targets, weights = check_targets(y, n_rows), check_weights(sample_weight, n_rows)
        rows = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
        bounds = np.full(n_rows, C) if weights is None else C * weights[rows]
        targets = targets[rows]
        origin, spread = np.median(targets), float(np.ptp(targets))
        state = first_state(targets - origin, -bounds, bounds)
        pair = Pairs.of(np.array([len(rows), 0]), state, state)
        # Targets in tiny units would all be within `tol` before the first step.
        unit = min(spread or 1.0, 1.0)
        fitted = self._solve(table, rows, pair, bounds.max(), epsilon, unit)
        used = np.flatnonzero(pair.coef)
        fitted["intercept_"] += origin
        fitted |= {"dual_coef_": pair.coef.take(used, axis=1), "n_support_": np.array([len(used)], np.int32)}
        self._keep(table, rows[used], n_iter_=int(pair.n_steps[0]), **fitted)
        return self

    @row_wise
    def predict(self, X: Data) -> Vector:
        """Return the predicted target of each row."""
        return self._decide(self._check_input(X)).ravel()
