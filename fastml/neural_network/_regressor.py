"""The multilayer perceptron for numbers."""

from collections.abc import Sequence
from typing import Any, Self

from sklearn.base import MultiOutputMixin
from sklearn.utils.metaestimators import available_if

from fastml._core.parameters import check_choice
from fastml._core.row_wise import row_wise
from fastml._core.targets import check_targets
from fastml._core.types import Array, Data, Matrix, Vector
from fastml.metrics import r2_score
from fastml.metrics._scored import Regressor
from fastml.neural_network._base import _MLP, Problem, learns_in_steps


class MLPRegressor(MultiOutputMixin, Regressor, _MLP):
    """A multilayer perceptron that predicts one number, or several.

    Each step lowers `(sum of weighted losses + alpha / 2 * |W|²) / sum of weights` over a batch of rows,
    with inputs and targets standardised, and W the weights without the biases. `coefs_`, `intercepts_` and
    `loss_curve_` are reported in the user's units.

    Parameters
    ----------
    loss : {"squared_error", "poisson"}
        Half the squared error, or for counts, half the Poisson deviance with an exponential output.

    Notes
    -----
    The other parameters and the attributes are those of `MLPClassifier`.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.neural_network import MLPRegressor
    >>> X = np.linspace(0, 5, 100)[:, None]
    >>> y = 300_000 + 50_000 * X[:, 0]
    >>> MLPRegressor(random_state=0).fit(X, y).score(X, y) > 0.99
    True
    """

    def __init__(
        self,
        loss: str = "squared_error",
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
        self.loss = loss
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
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags

    def _problem(self, y: Data, n_rows: int, known: dict[str, Any], argument: str = "y") -> Problem:
        targets = check_targets(y, n_rows, argument, several=True).reshape(n_rows, -1)
        counts = check_choice("loss", self.loss, ("squared_error", "poisson")) == "poisson"
        if counts and targets.min() < 0:
            raise ValueError(f"loss='poisson' needs {argument} to be 0 or more; got {targets.min()}.")
        return Problem(targets, targets.shape[1], "exp" if counts else "identity", {})

    @available_if(learns_in_steps)
    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train for one epoch on these rows."""
        return self._train(X, y, sample_weight, None, self.__dict__ if self.__sklearn_is_fitted__() else {})

    def _merit(self, targets: Matrix, outputs: Matrix, weights: Vector | None) -> float:
        return r2_score(targets, outputs, sample_weight=weights)

    @row_wise
    def predict(self, X: Data) -> Array:
        """Return the prediction for each row: a matrix if there are several targets."""
        outputs = self._outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs
