"""The multilayer perceptron for classes."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from fastml._core.row_wise import row_wise
from fastml._core.targets import check_rows, check_targets, encode_labels
from fastml._core.types import Array, Data, Matrix, Vector
from fastml.metrics import accuracy_score
from fastml.metrics._scored import Classifier
from fastml.neural_network._base import _MLP, Problem, learns_in_steps


class MLPClassifier(Classifier, _MLP):
    """A multilayer perceptron that predicts a class, or several labels at once.

    Each step lowers `(sum of weighted log losses + alpha / 2 * |W|²) / sum of weights` over a batch of
    rows, where W are the weights of the network on standardised inputs, without the biases.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int
        The number of units in each hidden layer.
    activation : {"relu", "tanh", "logistic", "identity"}
        The hidden units' function.
    solver : {"adam", "sgd", "lbfgs"}
        The first two step through batches. "lbfgs" uses all rows for each step, and suits small tables.
    alpha : float
        The strength of the L2 penalty.
    batch_size : int or "auto"
        Rows in a step; "auto" is 200.
    learning_rate : {"constant", "invscaling", "adaptive"}
        For "sgd": keep the rate, divide it by `rows seen ** power_t`, or divide it by 5 at each stall.
    learning_rate_init, power_t : float
        The first rate, and the exponent of "invscaling".
    max_iter, max_fun : int
        The most epochs; for "lbfgs", the most steps and evaluations.
    shuffle : bool
        Visit the rows in a new order in each epoch.
    random_state : int, RandomState, Generator or None
        Decides the first weights, the order of rows and the validation rows.
    tol : float
        The least improvement that counts; for "lbfgs", the size of gradient to stop at.
    n_iter_no_change : int
        Stop after more than this many epochs in a row without improvement.
    verbose : bool
        Show a progress bar.
    warm_start : bool
        Let `fit` go on from the fitted weights.
    momentum : float
        For "sgd": the share of a step that carries over to the next.
    nesterovs_momentum : bool
        For "sgd": use Nesterov's form.
    early_stopping : bool
        Judge epochs by the score on validation rows, and keep the best epoch's weights.
    validation_fraction : float
        The share of rows held back, unless `fit` is given `X_val`.
    beta_1, beta_2, epsilon : float
        Adam's two decay rates, and the term that keeps its divisor from zero.
    standardize : bool
        Centre and scale the columns inside the solver.
    n_jobs : int or None
        Threads; None is every core. The result does not depend on it.

    Attributes
    ----------
    classes_ : ndarray
        The labels, or for a matrix of labels, its column numbers.
    coefs_, intercepts_ : list of ndarray
        Each layer's weights and biases, for inputs in the user's units.
    bends_ : ndarray of shape (n_wild_columns, 4) or None
        A row (column, low, high, slope) for each column that held wild values. Before the first layer,
        the part of a value that lies beyond low or high is multiplied by slope.
    loss_curve_ : list of float
        The objective in each epoch; `loss_` is the last and `best_loss_` the lowest.
    validation_scores_ : list of float or None
        With early stopping, each epoch's score; `best_validation_score_` is the highest.
    n_iter_, t_ : int
        Epochs in the last call, and rows seen in all.
    n_layers_, n_outputs_ : int
        Layers, counting the input, and units in the last one.
    out_activation_ : str
        The last layer's function.

    Examples
    --------
    >>> from fastml.neural_network import MLPClassifier
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> MLPClassifier(max_iter=2000, random_state=0).fit(X, [0, 1, 1, 0]).predict(X)
    array([0, 1, 1, 0])
    """

    classes_: Array
    _multilabel_: bool

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        standardize: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.power_t = power_t
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change
        self.max_fun = max_fun
        self.standardize = standardize
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _problem(self, y: Data, n_rows: int, known: dict[str, Any], argument: str = "y") -> Problem:
        labels = check_rows(y, n_rows, argument, several=True)
        multilabel = labels.ndim == 2 and labels.shape[1] > 1
        if multilabel != known.get("_multilabel_", multilabel):
            raise ValueError(
                f"{argument} must be {'1-D' if multilabel else 'a matrix of labels'}, as before."
            )
        if multilabel:
            targets = check_targets(labels, n_rows, argument, several=True)
            if ((targets != 0) & (targets != 1)).any():
                raise ValueError(f"{argument} has several columns, so each must hold only 0 and 1.")
            fitted = {"classes_": np.arange(targets.shape[1]), "_multilabel_": True}
            return Problem(targets, targets.shape[1], "logistic", fitted)
        seen, codes = encode_labels(check_rows(labels, n_rows, argument), argument)
        classes = known.get("classes_", seen)
        if classes is not seen:
            place = {label: index for index, label in enumerate(classes.tolist())}
            if unknown := [label for label in seen.tolist() if label not in place]:
                raise ValueError(f"{argument} has classes {unknown} that are not in classes_, {list(place)}.")
            codes = np.array([place[label] for label in seen.tolist()])[codes]
        n_outputs, output = (len(classes), "softmax") if len(classes) > 2 else (1, "logistic")
        return Problem(codes[:, None], n_outputs, output, {"classes_": classes, "_multilabel_": False})

    @available_if(learns_in_steps)
    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None, classes: Data = None) -> Self:
        """Train for one epoch on these rows. The first call needs `classes`, all that will ever occur."""
        fitted = self.__sklearn_is_fitted__()
        known = self.__dict__ if fitted else {}
        if classes is not None:
            listed = encode_labels(check_rows(classes, None, "classes"), "classes")[0]
            if fitted and listed.tolist() != self.classes_.tolist():
                raise ValueError(f"classes is {listed.tolist()}, but was {self.classes_.tolist()} before.")
            known = known or {"classes_": listed}
        elif not fitted:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return self._train(X, y, sample_weight, None, known)

    def _merit(self, targets: Matrix, outputs: Matrix, weights: Vector | None) -> float:
        if targets.shape[1] > 1:
            return accuracy_score(targets > 0, outputs > 0.5, sample_weight=weights)
        return accuracy_score(targets[:, 0], _likeliest(outputs), sample_weight=weights)

    @row_wise
    def predict(self, X: Data) -> Array:
        """Return each row's likeliest class, or its labels as 0 and 1."""
        outputs = self._outputs(X)
        if self._multilabel_:
            return (outputs > 0.5).astype(np.int64)
        return self.classes_.take(_likeliest(outputs), mode="clip")  # There may be a single class.

    @row_wise
    def predict_proba(self, X: Data) -> Matrix:
        """Return the probability of each class, or of each label."""
        outputs = self._outputs(X)
        return np.concatenate([1 - outputs, outputs], axis=1) if outputs.shape[1] == 1 else outputs

    @row_wise
    def predict_log_proba(self, X: Data) -> Matrix:
        """Return the logarithm of `predict_proba`."""
        probabilities = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return np.log(probabilities, out=probabilities)


def _likeliest(outputs: Matrix) -> Array:
    return outputs.argmax(axis=1) if outputs.shape[1] > 1 else (outputs[:, 0] > 0.5).astype(np.intp)
