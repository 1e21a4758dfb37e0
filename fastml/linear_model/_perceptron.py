"""Rosenblatt's perceptron, as an estimator and as a function."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._core.parameters import check_flag, check_integer, check_number
from fastml._core.progress import Progress
from fastml._core.table import Table, check_table, read_only
from fastml._core.targets import check_classes, check_rows, check_weights, class_weights, encode_labels
from fastml._core.types import Array, Data, Indices, Vector
from fastml._primitives.moments import Moments
from fastml._primitives.wild import tame
from fastml.linear_model._epochs import Learner
from fastml.linear_model._linear import LinearClassifier, linear_scores
from fastml.linear_model._online import OnlineModel
from fastml.linear_model._step_rules import Rosenblatt

# Epochs on few rows are cheap and say little, so "auto" waits for about this many rows, within limits.
PATIENCE_ROWS, LEAST_PATIENCE, MOST_PATIENCE = 1500, 5, 50


class Perceptron(LinearClassifier, OnlineModel):
    """Rosenblatt's rule: the output is 1 if `w . x + b > 0`, and `w += eta0 * (target - output) * x`.

    Training stops at an epoch without mistakes. If progress ends first, the weights with the fewest
    training errors are kept, with a warning. More than two classes are learnt one against the rest.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet"}, optional
        Shrinks the coefficients, taken in the user's units.
    alpha : float, default=0.0001
        The penalty's strength.
    l1_ratio : float, default=0.15
        The L1 share of "elasticnet".
    fit_intercept : bool, default=True
    max_iter : int, default=1000
        The most epochs.
    tol : float or None, default=0.001
        The fall in the share of mistakes that counts as progress. With None, only a clean epoch or
        `max_iter` ends the fit, the last weights are kept, and there is no warning.
    shuffle : bool, default=True
        Visit the rows in a new order in each epoch.
    verbose : int, default=0
        Show a progress bar.
    eta0 : float, default=1.0
        The learning rate.
    n_jobs : int, optional
        Threads; all cores by default. The epochs use at most two.
    random_state : int, RandomState, Generator or None, default=0
    early_stopping : bool, default=False
        Judge progress and the best weights on held-out rows.
    validation_fraction : float, default=0.1
        Their share.
    n_iter_no_change : int or "auto", default="auto"
        Epochs in a row without progress that end the fit. "auto" is 5, or up to 50 on few rows.
    class_weight : dict or "balanced", optional
        Multiplies the step for the rows of each class.
    warm_start : bool, default=False
        Start `fit` from the fitted weights.
    standardize : bool, default=True
        Run the rule on standardised columns. The weights are reported in the user's units either way.
    average : bool or int, default=False
        Report the mean of the weights over all steps, or from this step on.
    keep_path : bool, default=False
        Record the weights after each epoch.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    classes_ : ndarray
    mistakes_ : ndarray of shape (n_iter_,)
        Updates made in each epoch, summed over the classes.
    converged_ : bool
        Whether every class reached a clean epoch.
    coef_path_, intercept_path_ : ndarray
        With `keep_path`: `coef_` and `intercept_` after each epoch, along a first axis.
    n_iter_ : int
    t_ : float
        One more than the number of rows visited.

    Examples
    --------
    >>> from fastml.linear_model import Perceptron
    >>> gate = Perceptron(shuffle=False, standardize=False)
    >>> gate.fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]).mistakes_
    array([1, 3, 3, 2, 1, 0])
    >>> gate.coef_, gate.intercept_
    (array([[2., 1.]]), array([-2.]))
    """

    mistakes_: Array
    converged_: bool
    coef_path_: Array
    intercept_path_: Array

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 0.0001,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | str = "auto",
        class_weight: Any = None,
        warm_start: bool = False,
        standardize: bool = True,
        average: bool | int = False,
        keep_path: bool = False,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.eta0 = eta0
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.standardize = standardize
        self.average = average
        self.keep_path = keep_path

    def fit(
        self,
        X: Data,
        y: Data,
        coef_init: Data = None,
        intercept_init: Data = None,
        sample_weight: Data = None,
    ) -> Self:
        """Learn the weights, from zero unless a start is given in the user's units."""
        table = self._check_table(X)
        classes, codes = check_classes(y, table.values.shape[0])
        return self._learn(table, classes, codes, sample_weight, (coef_init, intercept_init))

    def partial_fit(self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None) -> Self:
        """Run one epoch on these rows. The first call needs `classes`: every label that will occur."""
        fitted = self.__sklearn_is_fitted__()
        table = self._check_input(X) if fitted else self._check_table(X)
        if classes is None and not fitted:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        known = self.classes_ if classes is None else check_classes(classes, len(classes))[0]
        if fitted and known.tolist() != self.classes_.tolist():
            raise ValueError(f"classes={known.tolist()} is not the same as before: {self.classes_.tolist()}.")
        if isinstance(self.class_weight, str):
            raise ValueError(
                f"class_weight={self.class_weight!r} is not supported for partial_fit, which does not see "
                "all the labels. Pass a dict."
            )
        present, codes = encode_labels(check_rows(y, table.values.shape[0]))
        position = {label: index for index, label in enumerate(known.tolist())}
        if unknown := [label for label in present.tolist() if label not in position]:
            raise ValueError(f"y has labels {unknown} that are not among the classes {known.tolist()}.")
        codes = np.array([position[label] for label in present.tolist()], np.intp)[codes]
        return self._learn(table, known, codes, sample_weight, None)

    def _learn(self, table: Table, classes: Array, codes: Indices, sample_weight: Data, start: Any) -> Self:
        """Fit from `start`, or if that is None, run one epoch of `partial_fit`."""
        partial = start is None
        resume = partial and self.__sklearn_is_fitted__()
        settings = self._settings(partial)
        rule = Rosenblatt(check_number("eta0", self.eta0, above=0), int(len(classes) == 2))
        keep_path = check_flag("keep_path", self.keep_path)
        if self.n_iter_no_change == "auto":
            patience = min(max(PATIENCE_ROWS // len(codes), LEAST_PATIENCE), MOST_PATIENCE)
        else:
            patience = check_integer("n_iter_no_change", self.n_iter_no_change)
        weights = check_weights(sample_weight, len(codes))
        moments = self._moments(table, weights, resume) if self.standardize else None
        if self.class_weight is not None:
            per_row = class_weights(self.class_weight, classes, codes, weights)[codes]
            weights = read_only(per_row if weights is None else per_row * weights)
        max_iter, tol = (1, None) if partial else (self.max_iter, self.tol)
        # On data that no line separates the weights wander for ever, and the last are no better than others.
        # So each epoch also counts the errors of the weights it started from. An average is steady enough.
        check = tol is not None and not (settings.average_from or settings.held_out)

        def attempt(moments: Moments | None, weights: Vector | None) -> tuple[Learner, Vector]:
            learner = self._learner(table, codes, weights, moments, settings, len(classes) - rule.first_class)
            if resume:
                self._resume(learner)
            elif not partial:
                self._start(learner, *start)
            with Progress(self.verbose, "Perceptron", max_iter, "epoch") as bar:
                return learner, learner.train(rule, max_iter, tol, patience, bar, check, keep_path)

        learner, mistakes = attempt(moments, weights)
        # Wild values hide the rest of their column, which is for the best unless that column matters.
        failed = tol is not None and not learner.converged
        if failed and moments is not None and (tamed := tame(table.values, moments, weights)):
            second, its_mistakes = attempt(*tamed)
            if _errors(second, weights) < _errors(learner, weights):
                learner, mistakes, moments = second, its_mistakes, tamed[0]
        if (
            tol is not None
            and not learner.converged
            and not (self.early_stopping and len(mistakes) < max_iter)
        ):
            reason = "it reached max_iter" if len(mistakes) == max_iter else "it stopped making progress"
            warnings.warn(
                f"The perceptron did not converge: {reason} after {len(mistakes)} epochs. The classes may "
                "not be linearly separable; LogisticRegression does not need that. "
                "To train for longer, raise max_iter and n_iter_no_change.",
                ConvergenceWarning,
                stacklevel=3,
            )
        fitted = {
            "classes_": classes,
            "mistakes_": mistakes.astype(np.int64),
            "converged_": learner.converged,
        }
        fitted["coef_"], fitted["intercept_"] = learner.to_user(learner.best(), table.values.dtype)
        if keep_path:
            fitted["coef_path_"], fitted["intercept_path_"] = learner.to_user(np.array(learner.path))
        self._store(learner, moments, resume, n_iter_=len(mistakes), **fitted)
        return self


def _errors(learner: Learner, weights: Vector | None) -> float:
    """Return the weight of the rows that the learner's best weights get wrong."""
    scores = linear_scores(learner.table, *learner.to_user(learner.best()), learner.settings.n_jobs)
    codes = scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] > 0
    return float(np.average(codes != learner.y, weights=weights))


class PerceptronFit(NamedTuple):
    """What `perceptron_train` found. For two classes there is no axis over the classes."""

    coef: Array
    intercept: Any
    #: Updates made in each epoch.
    mistakes: Array
    classes: Array
    converged: bool
    #: With `keep_path`, [intercept, coef...] after each epoch; else None.
    path: Array | None


def perceptron_train(X: Data, y: Data, *, sample_weight: Data = None, **parameters: Any) -> PerceptronFit:
    """Train a perceptron. With two classes, `X @ coef + intercept > 0` then predicts `classes[1]`.

    Parameters
    ----------
    X : array of shape (n_rows, n_features), or (n_rows,) for one feature
    y : array of shape (n_rows,)
        Class labels.
    sample_weight : array of shape (n_rows,), optional
    **parameters
        Those of `fastml.linear_model.Perceptron`, such as `max_iter`, `tol`, `shuffle` and `standardize`.

    Returns
    -------
    PerceptronFit
        `coef`, `intercept`, `mistakes`, `classes`, `converged` and `path`.

    Examples
    --------
    >>> import fastml
    >>> years = range(2000, 2020)
    >>> fit = fastml.perceptron_train(years, [year >= 2010 for year in years])
    >>> fit.converged, int(-fit.intercept / fit.coef[0])
    (True, 2009)
    """
    table = check_table(X, one_dimension="column", sparse=True)
    classes, codes = check_classes(y, table.values.shape[0])
    model = Perceptron(**parameters)._learn(table, classes, codes, sample_weight, (None, None))
    coef, intercept, path = model.coef_, model.intercept_, None
    if model.keep_path:
        path = np.concatenate([model.intercept_path_[..., None], model.coef_path_], axis=-1)
    if len(classes) == 2:
        coef, intercept, path = coef[0], float(intercept[0]), None if path is None else path[:, 0]
    return PerceptronFit(coef, intercept, model.mistakes_, classes, model.converged_, path)
