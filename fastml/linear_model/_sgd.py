"""Regression by stochastic gradient descent."""

import math
import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._core.parameters import check_choice, check_integer, check_number
from fastml._core.progress import Progress
from fastml._core.table import Table
from fastml._core.targets import check_targets, check_weights
from fastml._core.types import Data, Matrix
from fastml._primitives.moments import Moments, column_moments, merge_moments
from fastml.linear_model._epoch_kernel import CURRENT, LATEST
from fastml.linear_model._epochs import Learner
from fastml.linear_model._linear import LinearRegressor
from fastml.linear_model._online import OnlineModel
from fastml.linear_model._row_steps import BIAS
from fastml.linear_model._step_rules import Regression

LOSSES = ("squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive")
SCHEDULES = ("auto", "constant", "optimal", "invscaling", "adaptive", "pa1", "pa2")
# The "auto" rate holds for about this many rows per column, which well-conditioned data need to be fitted.
ROWS_PER_COLUMN = 4.0
# Of y. With less, the losses round to zero and no step is taken.
SMALLEST_SPREAD = 1e-145


class SGDRegressor(LinearRegressor, OnlineModel):
    """Minimise `mean(weight * loss(y - X @ coef_ - intercept_)) + alpha * penalty(coef_)`, row by row.

    The steps are taken on standardised columns, and none overshoots its row, so the fit cannot diverge.
    The objective and the results are in the user's units.

    Parameters
    ----------
    loss : {"squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"}
        The default is half the squared error.
    penalty : {"l2", "l1", "elasticnet"} or None, default="l2"
        "l2" is half the sum of squares.
    alpha : float, default=0.0001
    l1_ratio : float, default=0.15
        The L1 share of "elasticnet".
    fit_intercept : bool, default=True
    max_iter : int, default=1000
        The most epochs.
    tol : float or None, default=0.001
        The relative fall in the objective that counts as progress. None runs `max_iter` epochs.
    shuffle : bool, default=True
    verbose : int, default=0
        Show a progress bar.
    epsilon : float, default=0.1
        Where "huber" turns linear, or the error that the insensitive losses ignore, in the units of y.
    random_state : int, RandomState, Generator or None
    learning_rate : str, default="auto"
        "auto" starts at `eta0`, falls as 1 / sqrt(t), and halves after each epoch without progress.
        "constant" is `eta0`; "invscaling" `eta0 / t**power_t`; "optimal" `1 / (alpha * (t + t0))`.
        "adaptive" divides `eta0` by 5 whenever progress ends. "pa1" and "pa2" are the passive-aggressive
        rules for "epsilon_insensitive", with `eta0` as their C.
    eta0 : float or "auto", default="auto"
        "auto" follows the rows' length and the spread of y.
    power_t : float, default=0.25
    early_stopping : bool, default=False
        Judge progress on held-out rows.
    validation_fraction : float, default=0.1
        Their share.
    n_iter_no_change : int, default=5
        Epochs in a row without progress that end the fit.
    warm_start : bool, default=False
        Start `fit` from the fitted weights.
    average : bool or int, default=False
        Report the mean of the weights over all steps, or from this step on.
    standardize : bool, default=True
        With False, the steps are taken on the raw columns, from an intercept of zero.
    n_jobs : int, optional
        Threads; all cores by default. The epochs use at most two.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    loss_curve_ : ndarray of shape (n_iter_,)
        The objective in each epoch, with each row's loss taken just before its step.
    n_iter_ : int
    t_ : float
        One more than the number of rows visited.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.linear_model import SGDRegressor
    >>> x = np.arange(50.0, 250.0)
    >>> model = SGDRegressor(random_state=0).fit(x[:, None], 3 * x + 20)
    >>> model.coef_.round(3), model.intercept_.round(3)
    (array([3.]), array([20.]))
    """

    _target_moments_: Matrix

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: Any = None,
        learning_rate: str = "auto",
        eta0: float | str = "auto",
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
        standardize: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.average = average
        self.standardize = standardize
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Data,
        y: Data,
        coef_init: Data = None,
        intercept_init: Data = None,
        sample_weight: Data = None,
    ) -> Self:
        """Run epochs until progress ends, from the mean of y unless a start is given in the user's units."""
        return self._learn(X, y, sample_weight, (coef_init, intercept_init))

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Run one epoch on these rows."""
        return self._learn(X, y, sample_weight, None)

    def _learn(self, X: Data, y: Data, sample_weight: Data, start: Any) -> Self:
        """Fit from `start`, or if that is None, run one epoch of `partial_fit`."""
        partial = start is None
        resume = partial and self.__sklearn_is_fitted__()
        settings = self._settings(partial)
        table = self._check_input(X) if resume else self._check_table(X)
        y = check_targets(y, table.values.shape[0])
        weights = check_weights(sample_weight, len(y))
        moments = self._moments(table, weights, resume)
        target = column_moments(Table(y[:, None], None, "y"), weights, self.n_jobs)
        if resume:
            target = merge_moments(Moments(*self._target_moments_), target)
        if 0 < target.deviation[0] < SMALLEST_SPREAD:
            raise ValueError(
                "y is so small that its squared errors underflow. Multiply it by a large number."
            )
        learner = self._learner(table, y, weights, moments, settings, 1)
        if resume:
            self._resume(learner)
        elif (partial or not self._start(learner, *start)) and self.standardize and self.fit_intercept:
            learner.state[CURRENT, :, BIAS] = target.mean
        rule = self._rule(learner, moments, target)
        max_iter, tol = (1, None) if partial else (self.max_iter, self.tol)
        patience = check_integer("n_iter_no_change", self.n_iter_no_change)
        with Progress(self.verbose, "SGD", max_iter, "epoch") as bar:
            curve = learner.train(rule, max_iter, tol, patience, bar)
        if tol is not None and not learner.converged:
            message = f"SGD reached max_iter={max_iter} while it was still making progress. Raise max_iter."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        coef, intercept = learner.to_user(learner.state[LATEST], table.values.dtype)
        fitted = {"coef_": coef[0], "intercept_": intercept, "loss_curve_": curve, "n_iter_": len(curve)}
        self._store(learner, moments, resume, _target_moments_=np.array(target), **fitted)
        return self

    def _rule(self, learner: Learner, moments: Moments, target: Moments) -> Regression:
        loss, schedule = check_choice("loss", self.loss, LOSSES), self.learning_rate
        check_choice("learning_rate", schedule, SCHEDULES)
        epsilon = check_number("epsilon", self.epsilon, at_least=0)
        if schedule in ("pa1", "pa2") and loss != "epsilon_insensitive":
            raise ValueError(f"learning_rate={schedule!r} only works with loss='epsilon_insensitive'.")
        tube, curvature, steepest = {
            "squared_error": (0.0, 1.0, math.inf),
            "huber": (0.0, 1.0, epsilon),
            "epsilon_insensitive": (epsilon, math.inf, 1.0),
            "squared_epsilon_insensitive": (epsilon, 2.0, math.inf),
        }["squared_epsilon_insensitive" if schedule == "pa2" else loss]
        if self.eta0 == "auto":
            # A typical row should have half of a typical error corrected.
            frame = learner.frame
            sizes = np.hypot(moments.deviation, moments.mean - frame.mean) * frame.gain
            length = float((sizes * sizes).sum()) + self.fit_intercept or 1.0
            error = math.hypot(target.deviation[0], 0 if self.fit_intercept else target.mean[0]) or 1.0
            rate = 0.5 / length if schedule in ("auto", "pa1", "pa2") else min(0.5 / length, 0.01)
            rate *= (
                error
                / (min(curvature * error, steepest) or error)
                * len(learner.order)
                / learner.total_weight
            )
        else:
            rate = check_number("eta0", self.eta0, above=0)
        delay, power = 0.0, 0.0
        if schedule == "auto":
            delay, power = ROWS_PER_COLUMN * (np.count_nonzero(learner.frame.gain) + 1), 0.5
            rate *= math.sqrt(delay)
        elif schedule == "invscaling":
            power = check_number("power_t", self.power_t)
        elif schedule == "optimal":
            alpha = check_number("alpha, with learning_rate='optimal',", self.alpha, above=0)
            rate, delay, power = 1 / alpha, alpha**-0.75 - 1, 1.0
        kinds = (schedule == "pa2", schedule == "auto", schedule == "adaptive")
        return Regression(float(rate), float(delay), power, tube, curvature, steepest, *kinds)
